//! Runs `shardstorm` as a user would, and reads what the run cost.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use shardstorm_chaos::Stopwatch;
use shardstorm_summary::Elapsed;

pub(crate) struct Cost {
    pub(crate) wall_s: f64,
    pub(crate) peak_mib: f64,
    /// Null for a command that prints no JSON.
    pub(crate) summary: Value,
}

impl Cost {
    /// It leaves out the rendering of reports.
    pub(crate) fn cpu_s(&self) -> f64 {
        self.summary["timing"]["cpu_s"].as_f64().expect("a summary has its CPU time")
    }

    /// Simulated seconds for each second of CPU.
    pub(crate) fn pace(&self) -> f64 {
        let simulated_ms = self.summary["results"][0]["simulated_ms"].as_f64();
        simulated_ms.expect("a sweep has its simulated time") / 1e3 / self.cpu_s()
    }
}

pub(crate) struct Program {
    pub(crate) name: &'static str,
    path: PathBuf,
}

impl Program {
    pub(crate) fn this() -> Self {
        Self { name: "this build", path: env!("CARGO_BIN_EXE_shardstorm").into() }
    }

    /// This build, and then the baseline if there is one.
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let path = std::env::var_os("SHARDSTORM_BASELINE").map(std::fs::canonicalize);
        let baseline =
            path.map(|path| Self { name: "baseline", path: path.expect("the baseline exists") });
        [Self::this()].into_iter().chain(baseline)
    }

    /// `line` is what follows `shardstorm run`. The cost includes the warm-ups.
    pub(crate) fn run(&self, line: &str) -> Cost {
        self.summarise(&format!("run {line} --recheck 0 --jobs 1"))
    }

    /// The results stay in the folder `out` until the next call.
    pub(crate) fn summarise(&self, line: &str) -> Cost {
        _ = std::fs::remove_dir_all(folder().join("out"));
        self.measure(&format!("{line} --json --out out"))
    }

    pub(crate) fn measure(&self, line: &str) -> Cost {
        let printed = folder().join("printed");
        let mut command = Command::new(&self.path);
        command.current_dir(folder()).args(line.split_whitespace()).stderr(Stdio::null());
        command.stdout(File::create(&printed).expect("the folder is writable"));
        let stopwatch = Stopwatch::starting_at(Elapsed::default());
        let (mut child, mut peak) = (command.spawn().expect("the program starts"), f64::NAN);
        let status = loop {
            peak = peak.max(peak_mib(child.id()));
            match child.try_wait().expect("it is our child") {
                Some(status) => break status,
                None => std::thread::sleep(Duration::from_millis(10)),
            }
        };
        // Exit 1 only says that there are findings.
        assert!(matches!(status.code(), Some(0 | 1)), "`shardstorm {line}` ended with {status}");
        let printed = std::fs::read(printed).expect("it was created");
        Cost {
            wall_s: stopwatch.read().wall_s,
            peak_mib: peak,
            summary: serde_json::from_slice(&printed).unwrap_or_default(),
        }
    }
}

/// Not a number anywhere but on Linux.
fn peak_mib(process: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let kib =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    kib.and_then(|kib| kib.parse().ok()).unwrap_or(f64::NAN) / 1024.0
}

fn folder() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR"))
}

/// Puts a file where the programs run.
pub(crate) fn write_input(name: &str, text: &str) {
    std::fs::write(folder().join(name), text).expect("the folder is writable");
}
