//! The moves that one collection needs.
//!
//! Models `querycoordv2/balance/stopping_balancer.go`, `score_based_balancer.go` and
//! `channel_level_score_balancer.go`.

use std::collections::{BTreeMap, BTreeSet};

use shardstorm_types::event::{TaskFacts, TaskKind};
use shardstorm_types::{
    BalanceBatch, BalanceGate, ChannelId, CollectionId, NodeId, SegmentId, ShardBalance,
};

use crate::checkers::Round;
use crate::checkers::scores::{self, Scores};
use crate::cluster::{ByNode, DelegatorHosts, Holding, Pool, ReplicaDist};
use crate::policy::BalancePolicy;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    Drain,
    Even,
}

/// See [`Scores::slack`].
pub(super) struct Slack {
    pub(super) rows: f64,
    pub(super) delegators: f64,
}

/// A move that still needs its destination.
#[derive(Clone, Copy)]
struct Candidate {
    from: NodeId,
    channel: ChannelId,
    /// With none, the channel itself moves.
    segment: Option<SegmentId>,
    score: f64,
}

/// By the node that they are on.
type Sources = BTreeMap<NodeId, Vec<Candidate>>;

/// The replica that is being balanced, in one round.
struct Subject<'a> {
    replica: ReplicaDist<'a>,
    policy: BalancePolicy,
    round: &'a Round<'a>,
}

impl Subject<'_> {
    fn segment_scores(&self, nodes: &BTreeSet<NodeId>) -> Scores {
        let scores = Scores::of_segments(nodes, &self.replica, self.policy.scores, self.round);
        scores.among(|node| !self.round.cluster.nodes[&node].is_stopping)
    }

    fn channel_scores(&self, nodes: &BTreeSet<NodeId>) -> Scores {
        let scores = Scores::of_channels(nodes, &self.replica, self.policy.scores, self.round);
        scores.among(|node| !self.round.cluster.nodes[&node].is_stopping)
    }

    fn is_exhausted(&self, node: NodeId) -> bool {
        self.round
            .cluster
            .nodes
            .get(&node)
            .is_some_and(|node| self.round.now < node.exhausted_until)
    }

    /// See [`Scores::slack`]. An exhausted node changes the shares, which that does not allow for.
    fn slack(&self, scores: &Scores, items: impl Iterator<Item = (NodeId, f64)>) -> f64 {
        if self.replica.replica.nodes().any(|node| self.is_exhausted(node)) {
            return 0.0;
        }
        scores.slack(items, self.round.settings)
    }

    /// The most moves in one plan.
    fn batch(&self, candidate: &Candidate) -> usize {
        let setting = match candidate.segment {
            Some(_) => self.round.settings.balance_segment_batch_size as usize,
            None => self.round.settings.balance_channel_batch_size as usize,
        };
        match (self.policy.batch, candidate.segment) {
            (BalanceBatch::SegmentsOnly, None) => usize::MAX,
            (BalanceBatch::OneOver, _) => setting + 1,
            (BalanceBatch::Exact | BalanceBatch::SegmentsOnly, _) => setting,
        }
    }
}

/// A replica moves segments only if it has no channel to move.
pub(super) fn plan(
    goal: Goal,
    id: CollectionId,
    policy: BalancePolicy,
    round: &Round<'_>,
) -> (Vec<TaskFacts>, Slack) {
    let (mut segments, mut channels) = (Vec::new(), Vec::new());
    let mut slack = Slack { rows: f64::INFINITY, delegators: f64::INFINITY };
    let waits_for = |kind| {
        policy.gate == BalanceGate::OtherMoves
            && round.scheduler.open_tasks_of(id).any(|task| task.kind == kind)
    };
    let may_move_channels = !waits_for(TaskKind::MoveSegment);
    let may_move_segments = !waits_for(TaskKind::MoveChannel);
    for replica in round.cluster.all_replicas(id) {
        let subject = Subject { replica, policy, round };
        let moves = match goal {
            _ if !may_move_channels => Vec::new(),
            Goal::Drain => drain_channels(&subject),
            Goal::Even => even_channels(&subject, &mut slack),
        };
        match goal {
            _ if !moves.is_empty() || !may_move_segments => channels.extend(moves),
            Goal::Drain => segments.extend(drain_segments(&subject)),
            Goal::Even => {
                for pool in subject.replica.replica.pools() {
                    segments.extend(even_segments(pool, &subject, &mut slack));
                }
            }
        }
    }
    segments.extend(channels);
    (segments, slack)
}

/// The replica's delegators of which `is_picked` holds.
fn delegators(subject: &Subject<'_>, is_picked: impl Fn(NodeId, ChannelId) -> bool) -> Sources {
    let (score, mut by_node) = (subject.round.settings.collection_channel_factor, Sources::new());
    for (from, channel, _) in subject.replica.all_delegators() {
        if is_picked(from, channel) {
            let candidate = Candidate { from, channel, segment: None, score };
            by_node.entry(from).or_default().push(candidate);
        }
    }
    by_node
}

fn drain_channels(subject: &Subject<'_>) -> Vec<TaskFacts> {
    let replica = subject.replica.replica;
    let hosts = &replica.delegator_nodes(subject.round.cluster.delegator_hosts).rw;
    let by_node = delegators(subject, |node, _| !replica.is_rw(node));
    empty_nodes(by_node, &subject.channel_scores(hosts), subject)
}

/// Where QueryNodes run the delegators, a shard with nodes of its own only brings its delegator there.
fn even_channels(subject: &Subject<'_>, slack: &mut Slack) -> Vec<TaskFacts> {
    let Subject { replica, round, .. } = subject;
    let hosts = round.cluster.delegator_hosts;
    if hosts == DelegatorHosts::QueryNodes && replica.replica.pools().any(|p| p.shard.is_some()) {
        let gather = |pool: Pool<'_>| {
            let outside = delegators(subject, |node, channel| {
                pool.serves(channel) && !pool.nodes.contains(&node)
            });
            empty_nodes(outside, &subject.channel_scores(pool.nodes), subject)
        };
        return replica.replica.pools().flat_map(gather).collect();
    }
    if !round.settings.auto_balance_channel {
        return Vec::new();
    }
    let scores = subject.channel_scores(&replica.replica.delegator_nodes(hosts).rw);
    let mut by_node = delegators(subject, |_, _| true);
    let items = by_node.keys().map(|&node| (node, round.settings.collection_channel_factor));
    slack.delegators = slack.delegators.min(subject.slack(&scores, items));
    // A delegator's first choice is its log's node, so one that is there has nowhere to go.
    for candidates in by_node.values_mut() {
        candidates.retain(|each| round.cluster.log_owner(each.channel) != Some(each.from));
    }
    let mut candidates = select(by_node, &scores);
    candidates.retain(|candidate| replica.delegators(candidate.channel).count() == 1);
    place(candidates, scores, subject)
}

/// The replica's copies that some target wants, of those that are picked.
fn movable(
    Subject { replica, round, .. }: &Subject<'_>,
    is_picked: impl Fn(&Holding) -> bool,
) -> impl Iterator<Item = Candidate> {
    let mut sizes = replica.collection.movable_sizes_in_order();
    let holdings = replica.holdings().filter(is_picked);
    holdings.filter_map(move |Holding { segment, node, channel, .. }| {
        let score = scores::of_rows(sizes(segment)?.rows, round.settings);
        Some(Candidate { from: node, channel, segment: Some(segment), score })
    })
}

/// A drain may use any of the replica's nodes, even one that belongs to another shard.
fn drain_segments(subject: &Subject<'_>) -> Vec<TaskFacts> {
    let (workers, mut by_node) = (&subject.replica.replica.workers, Sources::new());
    let is_read_only = ByNode::set_of(workers.ro.iter());
    for candidate in movable(subject, |each| is_read_only[each.node]) {
        by_node.entry(candidate.from).or_default().push(candidate);
    }
    empty_nodes(by_node, &subject.segment_scores(&workers.rw), subject)
}

/// Whether the shard has nodes of its own, and Milvus waits for its delegator to come to those.
fn awaits_delegator(pool: Pool<'_>, Subject { replica, policy, round }: &Subject<'_>) -> bool {
    let is_awaited = round.cluster.delegator_hosts == DelegatorHosts::QueryNodes
        || policy.shards == ShardBalance::Blocked;
    let is_outside = |shard| {
        let mut delegators = replica.delegators(ChannelId::new(replica.id, shard));
        delegators.any(|(node, _)| !pool.nodes.contains(&node))
    };
    is_awaited && pool.shard.is_some_and(is_outside)
}

/// A shard with nodes of its own first gathers its segments on those.
fn even_segments(pool: Pool<'_>, subject: &Subject<'_>, slack: &mut Slack) -> Vec<TaskFacts> {
    let (replica, collection) = (&subject.replica, subject.replica.collection);
    let scores = subject.segment_scores(pool.nodes);
    // For each node that holds something: its smallest score, and its candidates if it is a source.
    let is_outside = |node| pool.shard.is_some() && !pool.nodes.contains(&node);
    let holder = |&node: &NodeId| {
        (node, f64::INFINITY, (is_outside(node) || scores.is_above_share(node)).then(Vec::new))
    };
    let mut holders: Vec<_> = replica.dist.shares.keys().map(holder).collect();
    let mut place_of = ByNode::for_nodes(replica.dist.shares.keys());
    holders.iter().enumerate().for_each(|(at, &(node, ..))| place_of[node] = at);
    let has_stand_ins = collection.has_stand_ins();
    for candidate in movable(subject, |each| pool.serves(each.channel)) {
        // A stand-in may have been erased, and the failed load would make next stale.
        let stands_in = |segment| collection.is_stand_in(candidate.channel, segment);
        if !(has_stand_ins && candidate.segment.is_some_and(stands_in)) {
            let (_, smallest, candidates) = &mut holders[place_of[candidate.from]];
            *smallest = smallest.min(candidate.score);
            if let Some(candidates) = candidates {
                candidates.push(candidate);
            }
        }
    }
    holders.retain(|(_, smallest, _)| smallest.is_finite());
    let evening_slack =
        subject.slack(&scores, holders.iter().map(|&(node, least, _)| (node, least)));
    let sources = holders.into_iter().filter_map(|(node, _, candidates)| Some((node, candidates?)));
    let (outside, inside): (Sources, Sources) = sources.partition(|&(node, _)| is_outside(node));
    if !outside.is_empty() {
        return empty_nodes(outside, &scores, subject);
    }
    if awaits_delegator(pool, subject) {
        return Vec::new();
    }
    slack.rows = slack.rows.min(evening_slack);
    let mut candidates = select(inside, &scores);
    candidates.retain(|each| each.segment.is_some_and(|id| replica.copies_of(id).len() == 1));
    place(candidates, scores, subject)
}

/// Each node gets a batch of its own, which does not see those of the others.
fn empty_nodes(by_node: Sources, scores: &Scores, subject: &Subject<'_>) -> Vec<TaskFacts> {
    let moves = |candidates| place(candidates, scores.clone(), subject);
    by_node.into_values().flat_map(moves).collect()
}

/// From each node above its share, the smallest items until it would be at or below that.
fn select(mut by_node: Sources, scores: &Scores) -> Vec<Candidate> {
    let mut selected = Vec::new();
    for (node, mut excess) in scores.excesses() {
        let mut candidates = by_node.remove(&node).unwrap_or_default();
        // At most `excess / least` candidates are taken, so only that many need sorting.
        let least = candidates.iter().map(|each| each.score).fold(f64::INFINITY, f64::min);
        let enough = ((excess / least) as usize).saturating_add(1);
        if enough < candidates.len() {
            let mut scores: Vec<_> = candidates.iter().map(|each| each.score).collect();
            let (_, &mut limit, _) = scores.select_nth_unstable_by(enough, f64::total_cmp);
            candidates.retain(|each| each.score <= limit);
        }
        candidates.sort_by(|a, b| a.score.total_cmp(&b.score));
        selected.extend(candidates.into_iter().take_while(|candidate| {
            let is_needed = excess > 0.0;
            excess -= candidate.score;
            is_needed
        }));
    }
    selected
}

/// Gives the largest candidates first to the node with the lowest rank. An exhausted node has no
/// rank, so it takes nothing, and what it gives up need not be worth the move.
fn place(mut candidates: Vec<Candidate>, scores: Scores, subject: &Subject<'_>) -> Vec<TaskFacts> {
    let Subject { replica, round, .. } = subject;
    let Some(batch) = candidates.first().map(|first| subject.batch(first)) else {
        return Vec::new();
    };
    let mut scores = scores.among(|node| !subject.is_exhausted(node));
    // Of equal segments, the one from the fuller node goes first.
    let fullness = |each: &Candidate| each.segment.and(scores.rank(each.from)).unwrap_or(0.0);
    candidates
        .sort_by(|a, b| b.score.total_cmp(&a.score).then(fullness(b).total_cmp(&fullness(a))));
    let assign = |Candidate { from, channel, segment, score }| {
        let to = scores.lowest()?;
        scores.is_worth_moving(from, to, score, round.settings).then(|| {
            scores.add(from, -score);
            scores.add(to, score);
            let task = match segment {
                Some(segment) => replica.segment_task(TaskKind::MoveSegment, channel, segment, to),
                None => replica.channel_task(TaskKind::MoveChannel, channel, to),
            };
            TaskFacts { source: Some(from), ..task }
        })
    };
    candidates.into_iter().filter_map(assign).take(batch).collect()
}
