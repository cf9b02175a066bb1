//! The moves that one collection needs.
//!
//! Models `querycoordv2/balance/stopping_balancer.go`, `score_based_balancer.go` and
//! `channel_level_score_balancer.go`.

use std::collections::BTreeMap;

use shardstorm_types::event::{TaskFacts, TaskKind};
use shardstorm_types::{BalanceTolerance, ChannelId, CollectionId, NodeId, SegmentId};

use super::scores::{Scores, Subject};
use crate::checkers::Round;
use crate::cluster::{Holding, Pool};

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

type ByNode = BTreeMap<NodeId, Vec<Candidate>>;

/// A replica moves segments only if it has no channel to move.
pub(super) fn plan(
    goal: Goal,
    id: CollectionId,
    tolerance: BalanceTolerance,
    round: &Round<'_>,
) -> (Vec<TaskFacts>, Slack) {
    let (mut segments, mut channels) = (Vec::new(), Vec::new());
    let mut slack = Slack { rows: f64::INFINITY, delegators: f64::INFINITY };
    for replica in round.cluster.all_replicas(id) {
        let subject = Subject { replica, tolerance, round };
        let moves = move_channels(goal, &subject, &mut slack);
        match goal {
            _ if !moves.is_empty() => channels.extend(moves),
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

fn move_channels(goal: Goal, subject: &Subject<'_>, slack: &mut Slack) -> Vec<TaskFacts> {
    let Subject { replica, round, .. } = subject;
    if goal == Goal::Even && !round.settings.auto_balance_channel {
        return Vec::new();
    }
    let score = round.settings.collection_channel_factor;
    let (scores, mut by_node) = (Scores::of_channels(subject), ByNode::new());
    for (from, channel, _) in replica.all_delegators() {
        by_node.entry(from).or_default().push(Candidate { from, channel, segment: None, score });
    }
    if goal == Goal::Drain {
        by_node.retain(|&node, _| !replica.replica.is_rw(node));
        return empty_nodes(by_node, &scores, u32::MAX, subject);
    }
    let items = by_node.keys().map(|&node| (node, score));
    slack.delegators = slack.delegators.min(scores.slack(items, round.settings));
    let mut candidates = select(by_node, &scores);
    candidates.retain(|candidate| replica.delegators(candidate.channel).count() == 1);
    place(candidates, scores, round.settings.balance_channel_batch_size, subject)
}

/// The replica's copies that some target wants.
fn movable(Subject { replica, round, .. }: &Subject<'_>) -> impl Iterator<Item = Candidate> {
    let (mut sizes, weight) =
        (replica.collection.sizes_in_order(), 1.0 + round.settings.global_row_count_factor);
    replica.holdings().filter(|each| replica.collection.may_move(each.segment)).filter_map(
        move |Holding { segment, node, channel, .. }| {
            let score = sizes(segment)?.rows as f64 * weight;
            Some(Candidate { from: node, channel, segment: Some(segment), score })
        },
    )
}

/// A drain may use any of the replica's nodes, even one that belongs to another shard.
fn drain_segments(subject: &Subject<'_>) -> Vec<TaskFacts> {
    let Subject { replica, round, .. } = subject;
    let (workers, mut by_node) = (&replica.replica.workers, ByNode::new());
    for candidate in movable(subject).filter(|each| workers.ro.contains(&each.from)) {
        by_node.entry(candidate.from).or_default().push(candidate);
    }
    let scores = Scores::of_segments(&workers.rw, subject);
    empty_nodes(by_node, &scores, round.settings.balance_segment_batch_size, subject)
}

/// A shard with nodes of its own first gathers its segments on those.
fn even_segments(pool: Pool<'_>, subject: &Subject<'_>, slack: &mut Slack) -> Vec<TaskFacts> {
    let Subject { replica, round, .. } = subject;
    let (collection, batch) = (replica.collection, round.settings.balance_segment_batch_size);
    let scores = Scores::of_segments(pool.nodes, subject);
    // For each node that holds something: its smallest score, and its candidates if it is a source.
    let is_outside = |node| pool.shard.is_some() && !pool.nodes.contains(&node);
    let holder = |&node: &NodeId| {
        (node, f64::INFINITY, (is_outside(node) || scores.is_above_share(node)).then(Vec::new))
    };
    let mut holders: Vec<_> = replica.dist.shares.keys().map(holder).collect();
    let has_stand_ins = collection.has_stand_ins();
    for candidate in movable(subject).filter(|each| pool.serves(each.channel)) {
        // A stand-in may have been erased, and the failed load would make next stale.
        let stands_in = |segment| collection.is_stand_in(candidate.channel, segment);
        if let Ok(at) = holders.binary_search_by_key(&candidate.from, |holder| holder.0)
            && !(has_stand_ins && candidate.segment.is_some_and(stands_in))
        {
            let (_, smallest, candidates) = &mut holders[at];
            *smallest = smallest.min(candidate.score);
            if let Some(candidates) = candidates {
                candidates.push(candidate);
            }
        }
    }
    holders.retain(|(_, smallest, _)| smallest.is_finite());
    let items = holders.iter().map(|&(node, smallest, _)| (node, smallest));
    slack.rows = slack.rows.min(scores.slack(items, round.settings));
    let sources = holders.into_iter().filter_map(|(node, _, candidates)| Some((node, candidates?)));
    let (outside, inside): (ByNode, ByNode) = sources.partition(|&(node, _)| is_outside(node));
    if !outside.is_empty() {
        // These moves need no gap, only a node that takes them.
        slack.rows = 0.0;
        return empty_nodes(outside, &scores, batch, subject);
    }
    let mut candidates = select(inside, &scores);
    candidates.retain(|each| each.segment.is_some_and(|id| replica.copies_of(id).len() == 1));
    place(candidates, scores, batch, subject)
}

/// Each node gets a batch of its own, which does not see those of the others.
fn empty_nodes(
    by_node: ByNode,
    scores: &Scores,
    batch: u32,
    subject: &Subject<'_>,
) -> Vec<TaskFacts> {
    let moves = |candidates| place(candidates, scores.clone(), batch, subject);
    by_node.into_values().flat_map(moves).collect()
}

/// From each node above its share, the smallest items until it would be at or below that.
fn select(mut by_node: ByNode, scores: &Scores) -> Vec<Candidate> {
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

/// Gives the largest candidates first to the node with the lowest rank.
fn place(
    mut candidates: Vec<Candidate>,
    mut scores: Scores,
    batch: u32,
    subject: &Subject<'_>,
) -> Vec<TaskFacts> {
    let Subject { replica, round, .. } = subject;
    candidates.sort_by(|a, b| b.score.total_cmp(&a.score));
    let assign = |Candidate { from, channel, segment, score }| {
        let to = scores.lowest(|node| round.cluster.nodes[&node].exhausted_until <= round.now)?;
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
    candidates.into_iter().filter_map(assign).take(batch as usize).collect()
}
