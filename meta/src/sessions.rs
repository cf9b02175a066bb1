//! Registrations and their leases.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use shardstorm_platform::Disk;
use shardstorm_proto::pb;
use shardstorm_types::{ErrorCode, NodeId, Result, Timestamp, whole_millis};

use crate::logs::Hosts;
use crate::table::{Counter, Table};

#[derive(Serialize, Deserialize)]
struct Session {
    address: String,
    role: i32,
    token: u64,
    stopping: bool,
    resource_group: String,
}

pub(crate) struct Sessions {
    ttl: Duration,
    sessions: Table<NodeId, Session>,
    deadlines: BTreeMap<NodeId, Timestamp>,
    /// The streaming nodes that are overdue with a renewal.
    silent: BTreeSet<NodeId>,
    last_id: Counter,
    revision: Counter,
}

impl Sessions {
    /// As in etcd, a restart gives every lease its full time again.
    pub(crate) fn open(disk: &Arc<dyn Disk>, ttl: Duration, now: Timestamp) -> Self {
        let sessions: Table<NodeId, Session> = Table::open(disk, "sessions");
        Self {
            ttl,
            deadlines: sessions.keys().map(|&node| (node, now + ttl)).collect(),
            sessions,
            silent: BTreeSet::new(),
            last_id: Counter::open(disk, "last-node-id"),
            revision: Counter::open(disk, "sessions-revision"),
        }
    }

    pub(crate) fn register(
        &mut self,
        request: pb::RegisterRequest,
        now: Timestamp,
    ) -> Result<NodeId> {
        let pb::RegisterRequest { address, role, token, takes_over, resource_group } = request;
        let node = match self.sessions.iter().find(|(_, session)| session.token == token) {
            Some((&node, _)) => node,
            None => {
                let coord = i32::from(pb::Role::Coord);
                let active =
                    self.sessions.iter().find(|(_, own)| role == coord && own.role == coord);
                match active {
                    Some((&old, session)) if takes_over && session.address == address => {
                        self.remove(old)
                    }
                    Some(_) => {
                        return Err(
                            ErrorCode::ServiceNotReady.because("another coordinator is active")
                        );
                    }
                    None => {}
                }
                let node = NodeId(self.last_id.increment());
                self.sessions.insert(
                    node,
                    Session { address, role, token, stopping: false, resource_group },
                );
                self.revision.increment();
                node
            }
        };
        self.renew(node, now);
        Ok(node)
    }

    fn renew(&mut self, node: NodeId, now: Timestamp) {
        self.deadlines.insert(node, now + self.ttl);
        self.silent.remove(&node);
    }

    pub(crate) fn address(&self, node: NodeId) -> Result<&str> {
        let session =
            self.sessions.get(&node).ok_or_else(|| ErrorCode::NodeNotFound.because(node))?;
        Ok(&session.address)
    }

    pub(crate) fn keep_alive(
        &mut self,
        node: NodeId,
        stopping: bool,
        now: Timestamp,
    ) -> Result<()> {
        self.address(node)?;
        self.renew(node, now);
        if stopping && !self.sessions[&node].stopping {
            self.sessions.update(&node, |session| session.stopping = true);
            self.revision.increment();
        }
        Ok(())
    }

    pub(crate) fn remove(&mut self, node: NodeId) {
        if self.deadlines.remove(&node).is_some() {
            self.sessions.remove(&node);
            self.silent.remove(&node);
            self.revision.increment();
        }
    }

    /// Removes and returns the sessions whose leases have ended, and notes who has fallen silent.
    pub(crate) fn expire(&mut self, now: Timestamp) -> Vec<NodeId> {
        let ended = self.deadlines.iter().filter(|&(_, &deadline)| deadline <= now);
        let ended: Vec<_> = ended.map(|(&node, _)| node).collect();
        for &node in &ended {
            self.remove(node);
        }
        let overdue: Vec<_> = self.silent_from().filter(|&(_, at)| at <= now).collect();
        self.silent.extend(overdue.into_iter().map(|(node, _)| node));
        ended
    }

    /// How long after its last renewal a node counts as silent. The next is due a third of the way.
    pub(crate) fn patience(&self) -> Duration {
        self.ttl / 2
    }

    /// When each streaming node that is not silent yet would be.
    fn silent_from(&self) -> impl Iterator<Item = (NodeId, Timestamp)> {
        let left = whole_millis(self.ttl - self.patience());
        let heard = self.streaming().filter(|(node, _)| !self.silent.contains(node));
        heard.map(move |(&node, _)| (node, Timestamp(self.deadlines[&node].0 - left)))
    }

    fn streaming(&self) -> impl Iterator<Item = (&NodeId, &Session)> {
        self.sessions.iter().filter(|(_, own)| own.role == i32::from(pb::Role::StreamingNode))
    }

    /// No lease ends and no node falls silent before this, not even one that registers later.
    pub(crate) fn next_deadline(&self, now: Timestamp) -> Timestamp {
        let times = self.deadlines.values().copied().chain(self.silent_from().map(|(_, at)| at));
        times.fold(now + self.patience(), Timestamp::min)
    }

    /// A node that is stopping has closed its logs.
    pub(crate) fn log_hosts(&self) -> Hosts {
        let staying = self.streaming().filter(|(_, own)| !own.stopping).map(|(&node, _)| node);
        let (silent, live) = staying.partition(|node| self.silent.contains(node));
        Hosts { live, silent }
    }

    pub(crate) fn silent_count(&self) -> usize {
        self.silent.len()
    }

    /// For a change to the logs' owners, which a watch reports with the sessions.
    pub(crate) fn advance_revision(&mut self) {
        self.revision.increment();
    }

    pub(crate) fn revision(&self) -> u64 {
        self.revision.get()
    }

    pub(crate) fn list(&self, log_owners: Vec<pb::LogOwner>) -> pb::WatchSessionsResponse {
        let describe = |(node, session): (&NodeId, &Session)| pb::Session {
            node_id: node.0,
            address: session.address.clone(),
            role: session.role,
            stopping: session.stopping,
            resource_group: session.resource_group.clone(),
        };
        let sessions = self.sessions.iter().map(describe).collect();
        pb::WatchSessionsResponse { status: None, revision: self.revision(), sessions, log_owners }
    }
}

#[cfg(test)]
mod tests {
    use shardstorm_platform::MemoryDisk;

    use super::*;

    const TTL: Duration = Duration::from_secs(15);

    fn request(role: pb::Role, token: u64) -> pb::RegisterRequest {
        pb::RegisterRequest { address: "a".into(), role: role.into(), token, ..Default::default() }
    }

    #[test]
    fn a_lease_ends_unless_it_is_renewed_and_survives_a_restart() {
        let disk: Arc<dyn Disk> = Arc::new(MemoryDisk::default());
        let mut sessions = Sessions::open(&disk, TTL, Timestamp(0));
        let idle = sessions.register(request(pb::Role::QueryNode, 1), Timestamp(0)).unwrap();
        let busy = sessions.register(request(pb::Role::QueryNode, 2), Timestamp(0)).unwrap();
        sessions.keep_alive(busy, false, Timestamp(10_000)).unwrap();
        assert_eq!(sessions.expire(Timestamp(14_999)), []);
        assert_eq!(sessions.expire(Timestamp(15_000)), [idle]);
        assert!(sessions.keep_alive(idle, false, Timestamp(15_001)).is_err());

        let mut restarted = Sessions::open(&disk, TTL, Timestamp(60_000));
        assert_eq!(restarted.expire(Timestamp(74_000)), []);
        let new = restarted.register(request(pb::Role::QueryNode, 3), Timestamp(74_000)).unwrap();
        assert!(new > busy);
    }

    #[test]
    fn a_second_coordinator_waits_and_a_repeated_request_does_not() {
        let disk: Arc<dyn Disk> = Arc::new(MemoryDisk::default());
        let mut sessions = Sessions::open(&disk, TTL, Timestamp(0));
        let first = sessions.register(request(pb::Role::Coord, 1), Timestamp(0));
        assert_eq!(sessions.register(request(pb::Role::Coord, 1), Timestamp(1)), first);
        assert!(sessions.register(request(pb::Role::Coord, 2), Timestamp(2)).is_err());
        sessions.expire(Timestamp(20_000));
        assert!(sessions.register(request(pb::Role::Coord, 2), Timestamp(20_000)).is_ok());
    }
}
