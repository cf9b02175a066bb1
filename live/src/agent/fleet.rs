//! The processes under test: QueryCoord and the QueryNodes.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;

use rustix::process::Signal;
use shardstorm_types::Host;
use shardstorm_types::event::{Exit, RigEvent};

use super::bystanders::Bystanders;
use super::process::Process;
use super::rpc::Server;
use super::{Agent, config, gate};
use crate::protocol::Result;

/// Each process gets these plus the number of those before it. Both stay below the ephemeral ports.
const FIRST_NODE_PORT: u16 = 22000;
const FIRST_METRICS_PORT: u16 = 10000;

pub(super) struct Fleet {
    pub(super) bystanders: Bystanders,
    pub(super) members: BTreeMap<Host, Member>,
    started: u16,
}

pub(super) struct Member {
    pub(super) process: Process,
    pub(super) server: Server,
    pub(super) is_paused: bool,
    /// Only such a process may lose its lease.
    was_paused: bool,
    is_stopping: bool,
}

impl Fleet {
    pub(super) fn new(bystanders: Bystanders) -> Self {
        Self { bystanders, members: BTreeMap::new(), started: 0 }
    }

    pub(super) async fn start(&mut self, agent: &Arc<Agent>, host: Host) -> Result<()> {
        self.started += 1;
        let role = if host == Host::Coord { "querycoord" } else { "querynode" };
        let mut config = config::of_role(role, &agent.setup, &self.bystanders.broker);
        let mut server = Server::QueryCoord;
        if host != Host::Coord {
            let port = FIRST_NODE_PORT + self.started;
            server = Server::QueryNode { port };
            config.insert("queryNode.port".to_owned(), port.to_string());
            let gate_port = gate::open(agent.clone(), host).await?;
            config.insert("minio.port".to_owned(), gate_port.to_string());
        }
        let memory = agent.change(|state| state.translator.started(host));
        let name = format!("{}.{}", host.address(), self.started);
        let process =
            Process::milvus(&name, role, FIRST_METRICS_PORT + self.started, config, memory)?;
        let member =
            Member { process, server, is_paused: false, was_paused: false, is_stopping: false };
        self.members.insert(host, member);
        Ok(())
    }

    pub(super) fn kill(&mut self, agent: &Agent, host: Host) -> Result<()> {
        if let Some(member) = self.members.get_mut(&host) {
            member.process.kill();
            self.remove(agent, host, Exit::Killed)?;
        }
        Ok(())
    }

    pub(super) fn stop(&mut self, agent: &Agent, host: Host) {
        // A second signal would end Milvus at once.
        if let Some(member) = self.members.get_mut(&host).filter(|member| !member.is_stopping) {
            member.is_stopping = true;
            member.process.signal(Signal::TERM);
            agent.change(|state| state.translator.stopping(host));
        }
    }

    pub(super) fn set_paused(&mut self, agent: &Agent, host: Host, paused: bool) {
        if let Some(member) =
            self.members.get_mut(&host).filter(|member| member.is_paused != paused)
        {
            member.is_paused = paused;
            member.was_paused = true;
            member.process.signal(if paused { Signal::STOP } else { Signal::CONT });
            agent.change(|state| state.translator.paused(host, paused));
        }
    }

    /// Takes note of the processes that have ended by themselves.
    pub(super) fn reap(&mut self, agent: &Agent) -> Result<()> {
        self.bystanders.check()?;
        for host in self.members.keys().copied().collect::<Vec<_>>() {
            let member = self.members.get_mut(&host).expect("only its own turn removes a member");
            let Some(status) = member.process.exit() else { continue };
            let was_asked = status.success() || status.signal() == Some(Signal::TERM.as_raw());
            let exit = match member.process.panic() {
                Some(message) => {
                    let panicked = RigEvent::Panicked { message };
                    agent.change(|state| state.translator.events.push(host, panicked));
                    Exit::Panicked
                }
                None if member.is_stopping && was_asked => {
                    // It has ended once the looks that are still to be applied have been.
                    if !agent.change(|state| state.translator.leave(host)) {
                        continue;
                    }
                    Exit::Stopped
                }
                None if member.was_paused => Exit::LeaseLost,
                None => return Err(member.process.unexpected_end(status)),
            };
            self.remove(agent, host, exit)?;
        }
        Ok(())
    }

    fn remove(&mut self, agent: &Agent, host: Host, exit: Exit) -> Result<()> {
        let lines = self.members.remove(&host).map(|mut member| member.process.new_lines());
        agent.change(|state| {
            state.faults.forget_loads(|own, _| own == host);
            state.translator.read_log(host, &lines.unwrap_or_default())?;
            state.translator.ended(host, exit);
            Ok(())
        })
    }
}
