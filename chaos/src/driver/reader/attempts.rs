//! Which leader each attempt of a shard's read asks, and when the read gives up.
//!
//! Models `ExecuteWithRetry` and `selectNode` in `proxy/shardclient/lb_policy.go`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use shardstorm_types::{ChannelId, ErrorCode, NodeId, Timestamp};

use super::rules::Rules;

#[derive(Clone, Copy)]
pub(super) struct Leader {
    pub(super) node: NodeId,
    pub(super) is_serviceable: bool,
}

/// Where a list of leaders comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    /// The list that the read began with.
    Start,
    /// The cache, or the coordinator if that has been dropped.
    Cache,
    Coord,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// Get the leaders, and pass them to [`Attempts::choose`].
    Look(Source),
    /// Call this leader, and pass an error to [`Attempts::fail`].
    Ask(NodeId),
    /// Wait, and go on with [`Attempts::begin`].
    Pause(Duration),
    GiveUp(ErrorCode),
}

/// What all reads know about the leaders.
#[derive(Default)]
pub(super) struct Experience {
    /// When each of a node's unanswered calls began, oldest first.
    calls: BTreeMap<NodeId, Vec<Timestamp>>,
    shunned_until: BTreeMap<(ChannelId, NodeId), Timestamp>,
}

impl Experience {
    pub(super) fn begin_call(&mut self, node: NodeId, now: Timestamp) {
        self.calls.entry(node).or_default().push(now);
    }

    pub(super) fn end_call(&mut self, node: NodeId, begun_at: Timestamp) {
        let calls = self.calls.get_mut(&node).expect("the call has begun");
        calls.remove(calls.partition_point(|&other| other < begun_at));
        if calls.is_empty() {
            self.calls.remove(&node);
        }
    }

    /// How long the node's oldest call has been unanswered.
    fn silence(&self, node: NodeId, now: Timestamp) -> Duration {
        self.calls.get(&node).map_or(Duration::ZERO, |calls| now.since(calls[0]))
    }

    fn shuns(&self, channel: ChannelId, node: NodeId, now: Timestamp) -> bool {
        self.shunned_until.get(&(channel, node)).is_some_and(|&until| now < until)
    }
}

/// One read of one shard.
pub(super) struct Attempts {
    rules: Rules,
    channel: ChannelId,
    /// Reads take the leaders in turn.
    turn: usize,
    limit: u32,
    failures: u32,
    left_out: BTreeSet<NodeId>,
    /// A leader's error says more than the lack of a leader that follows from it.
    leader_error: Option<ErrorCode>,
    look_error: ErrorCode,
}

impl Attempts {
    pub(super) fn new(rules: Rules, channel: ChannelId, leaders: usize, turn: usize) -> Self {
        Self {
            rules,
            channel,
            turn,
            limit: rules.attempts(leaders),
            failures: 0,
            left_out: BTreeSet::new(),
            leader_error: None,
            look_error: ErrorCode::ChannelNotAvailable,
        }
    }

    /// The first step of the next attempt.
    pub(super) fn begin(&self) -> Step {
        if self.failures == self.limit {
            Step::GiveUp(self.error())
        } else if self.rules.follows_cache() {
            Step::Look(Source::Cache)
        } else {
            Step::Look(Source::Start)
        }
    }

    pub(super) fn error(&self) -> ErrorCode {
        self.leader_error.unwrap_or(self.look_error)
    }

    pub(super) fn choose(
        &mut self,
        source: Source,
        found: Result<&[Leader], ErrorCode>,
        experience: &Experience,
        now: Timestamp,
    ) -> Step {
        let leaders = found.unwrap_or_default();
        let is_open = |leader: &&Leader| {
            !self.left_out.contains(&leader.node)
                && !experience.shuns(self.channel, leader.node, now)
        };
        let mut open: Vec<_> = leaders.iter().filter(is_open).collect();
        if open.is_empty() && source != Source::Coord {
            return Step::Look(Source::Coord);
        }
        if open.is_empty() && !leaders.is_empty() && self.rules.asks_twice() {
            self.left_out.clear();
            open.extend(leaders);
        }
        let rank = |leader: &Leader| {
            (!leader.is_serviceable, experience.silence(leader.node, now) > self.rules.patience())
        };
        let Some(best) = open.iter().map(|leader| rank(leader)).min() else {
            self.look_error = found.err().unwrap_or(ErrorCode::ChannelNotAvailable);
            return self.pause();
        };
        open.retain(|leader| rank(leader) == best);
        Step::Ask(open[(self.turn + self.failures as usize) % open.len()].node)
    }

    pub(super) fn fail(
        &mut self,
        node: NodeId,
        error: ErrorCode,
        experience: &mut Experience,
        now: Timestamp,
    ) -> Step {
        match self.rules.shun_time(error) {
            Some(time) => _ = experience.shunned_until.insert((self.channel, node), now + time),
            None => _ = self.left_out.insert(node),
        }
        self.leader_error = Some(error);
        self.pause()
    }

    /// Even the last failure is followed by a pause.
    fn pause(&mut self) -> Step {
        let pause = self.rules.pause(self.failures);
        self.failures += 1;
        Step::Pause(pause)
    }
}
