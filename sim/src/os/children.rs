//! The rig's child processes, and the one log to which they all append.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};
use std::sync::{Arc, mpsc};

use rustix::process::{Pid, Signal, kill_process};
use shardstorm_platform::{Armed, Disk, MemoryDisk};
use shardstorm_types::event::{Exit, RigEvent};
use shardstorm_types::{Call, Event, Host, StepId};

use super::backend::Os;
use super::messages::{Batch, Order, Start, line};

pub(super) struct Children {
    os: Arc<Os>,
    pub(super) machines: BTreeMap<Host, Machine>,
    /// Every child's standard output. It has no name, so nothing is left of it after a run.
    log: File,
    unread: BufReader<File>,
    /// The start of a line that is still being written.
    partial: Vec<u8>,
    pub(super) rpcs: u64,
    pub(super) calls: Vec<Call>,
}

#[derive(Default)]
pub(super) struct Machine {
    child: Option<Child>,
    pub(super) starts: u32,
    pub(super) disk: MemoryDisk,
    armed: Vec<Armed>,
}

struct Child {
    process: std::process::Child,
    /// A thread writes these, since a frozen child takes none.
    input: mpsc::Sender<String>,
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Children {
    pub(super) fn new(os: Arc<Os>) -> io::Result<Self> {
        let file = tempfile::NamedTempFile::new()?;
        let log = OpenOptions::new().append(true).open(file.path())?;
        let unread = BufReader::new(file.reopen()?);
        Ok(Self {
            os,
            machines: BTreeMap::new(),
            log,
            unread,
            partial: Default::default(),
            rpcs: 0,
            calls: Vec::new(),
        })
    }

    pub(super) fn is_running(&self, host: Host) -> bool {
        self.machines.get(&host).is_some_and(|machine| machine.child.is_some())
    }

    pub(super) fn start(&mut self, arguments: &[String], mut start: Start) -> io::Result<()> {
        let mut process = Command::new(std::env::current_exe()?)
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(self.log.try_clone()?)
            // Ctrl-C at the terminal is for the rig, and must not look like a fault.
            .process_group(0)
            .spawn()?;
        let (mut pipe, (input, lines)) =
            (process.stdin.take().expect("it is piped"), mpsc::channel());
        std::thread::spawn(move || {
            lines.iter().try_for_each(|line: String| pipe.write_all(line.as_bytes()))
        });
        let machine = self.machines.entry(start.host).or_default();
        let names = self.os.names().into_iter().map(|(name, to)| Order::Resolve(name, Some(to)));
        start.orders = names.chain(machine.armed.iter().cloned().map(Order::Arm)).collect();
        let _ = input.send(line(&start));
        machine.child = Some(Child { process, input });
        Ok(())
    }

    pub(super) fn signal(&self, host: Host, signal: Signal) {
        if let Some(child) = self.machines.get(&host).and_then(|machine| machine.child.as_ref()) {
            // This fails only if the child has ended, which the next poll detects.
            let _ = kill_process(Pid::from_child(&child.process), signal);
        }
    }

    /// Returns once the process is dead. What it has logged is still to be read.
    pub(super) fn kill(&mut self, host: Host) {
        if let Some(child) = self.machines.get_mut(&host).and_then(|m| m.child.as_mut()) {
            let _ = child.process.kill().and_then(|()| child.process.wait());
        }
    }

    pub(super) fn arm(&mut self, host: Host, armed: Armed) {
        let machine = self.machines.entry(host).or_default();
        machine.tell(&Order::Arm(armed.clone()));
        machine.armed.push(armed);
    }

    pub(super) fn disarm(&mut self, step: StepId) {
        for machine in self.machines.values_mut() {
            if machine.armed.extract_if(.., |armed| armed.step() == step).count() > 0 {
                machine.tell(&Order::Disarm(step));
            }
        }
    }

    /// What the children have done since the last call, in order.
    pub(super) fn news(&mut self) -> Vec<(Host, Event)> {
        // Exits are checked first, so that the log already holds all that those children wrote.
        let ended: Vec<_> = self
            .machines
            .iter_mut()
            .filter_map(|(&host, machine)| {
                Some((host, machine.child.as_mut()?.process.try_wait().ok()??))
            })
            .collect();
        let mut news = Vec::new();
        while let Some((host, batch)) = self.next_batch() {
            self.take_in(host, batch, &mut news);
        }
        for (host, status) in
            ended.into_iter().filter(|&(host, _)| self.is_running(host)).collect::<Vec<_>>()
        {
            let exit = match status.signal().and_then(Signal::from_named_raw) {
                Some(Signal::KILL) => Exit::Killed,
                // It was asked to stop before it had a handler, and so before it had any data.
                Some(Signal::TERM) => Exit::Stopped,
                _ => panic!("the process of {host} ended with {status}, and did not say why"),
            };
            let events = vec![RigEvent::ProcessEnded { exit }.into()];
            self.take_in(host, Batch { events, ..Batch::default() }, &mut news);
        }
        news
    }

    fn next_batch(&mut self) -> Option<(Host, Batch)> {
        loop {
            self.unread.read_until(b'\n', &mut self.partial).expect("the log can be read");
            self.partial.last().filter(|&&last| last == b'\n')?;
            // A line that does not parse is empty, or was cut short by a kill.
            if let Ok(batch) = serde_json::from_slice(&std::mem::take(&mut self.partial)) {
                return Some(batch);
            }
        }
    }

    fn take_in(&mut self, host: Host, batch: Batch, news: &mut Vec<(Host, Event)>) {
        let machine = self.machines.get_mut(&host).expect("only a child writes to the log");
        for (key, value) in batch.writes {
            match value {
                Some(value) => machine.disk.put(&key, value),
                None => machine.disk.delete(&key),
            }
        }
        let is_end = |event: &Event| matches!(event, Event::Rig(RigEvent::ProcessEnded { .. }));
        if batch.events.iter().any(is_end) {
            machine.child = None;
            self.announce(host, None);
        } else if batch.listens_on.is_some() {
            self.announce(host, batch.listens_on);
        }
        self.rpcs += batch.rpcs;
        self.calls.extend(batch.calls);
        news.extend(batch.events.into_iter().map(|event| (host, event)));
    }

    /// Each process gets whatever port is free, and is dialled by its host's name.
    fn announce(&self, host: Host, port: Option<SocketAddr>) {
        self.os.resolve(host.address(), port);
        self.machines
            .values()
            .for_each(|machine| machine.tell(&Order::Resolve(host.address(), port)));
    }
}

impl Machine {
    fn tell(&self, order: &Order) {
        self.child.iter().for_each(|child| _ = child.input.send(line(order)));
    }
}
