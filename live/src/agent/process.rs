//! One process in the namespace, with its folder and its log.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use shardstorm_types::event::Memory;

use super::config::Config;
use super::namespace::{PROGRAMS, WORK};
use crate::installation::MILVUS;
use crate::protocol::{Context, Failure, Result};

pub(super) const LOG: &str = "log";
/// Only Milvus's processes have this folder.
pub(super) const CONFIGS: &str = "configs";

pub(super) struct Process {
    name: String,
    child: Child,
    folder: PathBuf,
    unread: BufReader<File>,
    /// The start of a line that is still being written.
    partial: Vec<u8>,
}

impl Process {
    /// `program` is within the installation.
    pub(super) fn start(
        name: &str,
        program: &str,
        prepare: impl FnOnce(&mut Command, &Path) -> io::Result<()>,
    ) -> Result<Self> {
        let folder = Path::new(WORK).join(name);
        let start = || -> io::Result<_> {
            fs::create_dir(&folder)?;
            let log = File::options().create(true).append(true).open(folder.join(LOG))?;
            let mut command = Command::new(Path::new(PROGRAMS).join(program));
            // The user's environment may hold credentials, and Milvus reads settings from it too.
            command.env_clear().env("HOME", &folder).env("TZ", "UTC").current_dir(&folder);
            // The broker lives for as long as its input stays open.
            command.stdin(Stdio::piped()).stdout(log.try_clone()?).stderr(log);
            prepare(&mut command, &folder)?;
            Ok((command.spawn()?, BufReader::new(File::open(folder.join(LOG))?)))
        };
        let (child, unread) = start().cannot(&format!("start {name}"))?;
        Ok(Self { name: name.to_owned(), child, folder, unread, partial: Vec::new() })
    }

    /// With `memory`, it sees that in place of the machine's.
    pub(super) fn milvus(
        name: &str,
        role: &str,
        metrics_port: u16,
        mut config: Config,
        memory: Option<Memory>,
    ) -> Result<Self> {
        let process = Self::start(name, MILVUS, |command, folder| {
            config
                .insert("localStorage.path".to_owned(), folder.join("local").display().to_string());
            fs::create_dir(folder.join(CONFIGS))?;
            // JSON is YAML too.
            fs::write(folder.join(CONFIGS).join("milvus.yaml"), serde_json::to_vec(&config)?)?;
            let glog = "--logtostderr=true\n--minloglevel=2\n";
            fs::write(folder.join(CONFIGS).join("glog.conf"), glog)?;
            let libraries = Path::new(PROGRAMS).join(MILVUS).with_file_name("");
            command.args(["run", role]).env("LD_LIBRARY_PATH", libraries);
            command
                .env("METRICS_PORT", metrics_port.to_string())
                .env("AWS_EC2_METADATA_DISABLED", "true");
            if let Some(memory) = memory {
                let proc = folder.join("proc");
                fs::create_dir(&proc)?;
                for file in ["stat", "cpuinfo"] {
                    symlink(Path::new("/proc").join(file), proc.join(file))?;
                }
                write_capacity(&proc, memory)?;
                command.env("HOST_PROC", proc);
            }
            Ok(())
        })?;
        if let Some(memory) = memory {
            process.show_memory(memory)?;
        }
        Ok(process)
    }

    /// Milvus admits loads by these two files. They hold the scenario's sizes, since a real process's
    /// own use drifts by more than the small segments of a run weigh.
    pub(super) fn show_memory(&self, memory: Memory) -> Result<()> {
        let proc = self.folder.join("proc");
        let pages = memory.resident().0 / rustix::param::page_size() as u64;
        let own = proc.join(self.child.id().to_string());
        fs::create_dir_all(&own)
            .and_then(|()| replace(&own.join("statm"), &format!("{pages} {pages} 0 0 0 0 0\n")))
            .and_then(|()| write_capacity(&proc, memory))
            .cannot(&format!("set the memory of {}", self.name))
    }

    pub(super) fn signal(&self, signal: Signal) {
        // This fails only if it has ended, which the next look at `exit` shows.
        let _ = kill_process(Pid::from_child(&self.child), signal);
    }

    pub(super) fn kill(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }

    pub(super) fn exit(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// The whole lines that it has logged since the last call.
    pub(super) fn new_lines(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        while self.unread.read_until(b'\n', &mut self.partial).is_ok()
            && self.partial.ends_with(b"\n")
        {
            lines.push(String::from_utf8_lossy(&std::mem::take(&mut self.partial)).into_owned());
        }
        lines
    }

    fn whole_log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.join(LOG)).unwrap_or_default()).into_owned()
    }

    /// The first line of Go's report, if it has panicked.
    pub(super) fn panic(&self) -> Option<String> {
        self.whole_log().lines().find_map(|line| Some(line.strip_prefix("panic: ")?.to_owned()))
    }

    pub(super) fn unexpected_end(&self, status: ExitStatus) -> Failure {
        let last = || self.whole_log().lines().last().unwrap_or_default().to_owned();
        let said: String = self.panic().unwrap_or_else(last).chars().take(400).collect();
        let name = &self.name;
        Failure(format!("{name} ended with {status}, although no fault was aimed at it: {said}"))
    }
}

fn write_capacity(proc: &Path, memory: Memory) -> io::Result<()> {
    let lines = ["MemTotal", "MemFree", "MemAvailable"]
        .map(|name| format!("{name}: {} kB\n", memory.capacity.0 / 1024));
    replace(&proc.join("meminfo"), &lines.concat())
}

/// A reader never finds half a file.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let draft = path.with_extension("draft");
    fs::write(&draft, text).and_then(|()| fs::rename(&draft, path))
}
