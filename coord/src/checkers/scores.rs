//! How loaded each of a replica's nodes is, against the share that it should carry.
//!
//! Models `querycoordv2/assign/assign_policy_score.go`.

use std::collections::{BTreeMap, BTreeSet};

use shardstorm_types::{BalanceTolerance, MilvusSettings, NodeId};

use super::Round;
use crate::cluster::{ReplicaDist, Share};
use crate::policy::ScorePolicy;

/// What a node carries, and what it should.
#[derive(Clone, Copy)]
struct NodeScore {
    score: f64,
    /// The part of its share that it is charged on top.
    overhead: f64,
    /// 0 if it is unknown, or plays no part.
    memory: f64,
    /// The fraction of all scores that it should carry.
    part: f64,
    share: f64,
}

impl NodeScore {
    fn excess(self) -> f64 {
        self.score + self.share * self.overhead - self.share
    }

    fn rank(self) -> f64 {
        self.excess().ceil()
    }
}

#[derive(Clone)]
pub(super) struct Scores {
    nodes: BTreeMap<NodeId, NodeScore>,
    tolerance: BalanceTolerance,
    /// What a row or a delegator of another collection scores.
    foreign_weight: f64,
}

/// What a segment of so many rows adds to its node's score.
pub(super) fn of_rows(rows: u64, settings: &MilvusSettings) -> f64 {
    rows as f64 * (1.0 + settings.global_row_count_factor)
}

impl Scores {
    /// A score is this collection's rows, plus all rows times `globalRowCountFactor`.
    pub(super) fn of_segments(
        nodes: &BTreeSet<NodeId>,
        replica: &ReplicaDist<'_>,
        policy: ScorePolicy,
        round: &Round<'_>,
    ) -> Self {
        let (pending, global_factor) = (round.pending(), round.settings.global_row_count_factor);
        let score = |node, share: Share| {
            let own = share.sealed_rows
                + share.growing_rows
                + pending.of_collection(replica.id, node).counted_rows(policy.open_tasks);
            let all = round.cluster.nodes[&node].dist.rows
                + pending.total(node).counted_rows(policy.open_tasks);
            // Each delegator leaves room on its node for the growing segments to come.
            let overhead = share.delegators as f64 * round.settings.delegator_overload_factor;
            (own as f64 + (global_factor * all as f64).trunc(), overhead)
        };
        Self::new(nodes, replica, policy, global_factor, score)
    }

    /// An open task of the collection counts twice, however much a delegator of it weighs.
    pub(super) fn of_channels(
        nodes: &BTreeSet<NodeId>,
        replica: &ReplicaDist<'_>,
        policy: ScorePolicy,
        round: &Round<'_>,
    ) -> Self {
        let (cluster, pending) = (round.cluster, round.pending());
        let score = |node, share: Share| {
            let others = cluster.nodes[&node].dist.delegators.len() as i64 - share.delegators;
            let open =
                pending.total(node).delegators + pending.of_collection(replica.id, node).delegators;
            let own = share.delegators as f64 * round.settings.collection_channel_factor;
            (own.trunc() + (others + open) as f64, 0.0)
        };
        Self::new(nodes, replica, policy, 1.0, score)
    }

    /// `score` gives a node's score and its overhead.
    fn new(
        nodes: &BTreeSet<NodeId>,
        replica: &ReplicaDist<'_>,
        policy: ScorePolicy,
        foreign_weight: f64,
        score: impl Fn(NodeId, Share) -> (f64, f64),
    ) -> Self {
        let describe = |&id: &NodeId| {
            let memory = replica.cluster.nodes.get(&id)?.dist.memory.0 as f64;
            let memory = if policy.weighs_memory { memory } else { 0.0 };
            let (score, overhead) =
                score(id, replica.dist.shares.get(&id).copied().unwrap_or_default());
            Some((id, NodeScore { score, overhead, memory, part: 0.0, share: 0.0 }))
        };
        let nodes = nodes.iter().filter_map(describe).collect();
        Self { nodes, tolerance: policy.tolerance, foreign_weight }.shared_out()
    }

    /// Shares go by memory, or are equal if any node's is unknown.
    fn shared_out(mut self) -> Self {
        let all_known = self.nodes.values().all(|node| node.memory > 0.0);
        let weight = |node: &NodeScore| if all_known { node.memory } else { 1.0 };
        let all_weight: f64 = self.nodes.values().map(weight).sum();
        let per_weight = self.nodes.values().map(|node| node.score).sum::<f64>() / all_weight;
        for node in self.nodes.values_mut() {
            node.part = weight(node) / all_weight;
            node.share = per_weight * weight(node);
        }
        self
    }

    /// The scores as if the replica had only these nodes. The others' data counts in no share.
    pub(super) fn among(mut self, is_kept: impl Fn(NodeId) -> bool) -> Self {
        let before = self.nodes.len();
        self.nodes.retain(|&node, _| is_kept(node));
        if self.nodes.len() < before { self.shared_out() } else { self }
    }

    /// How many rows or delegators of other collections can come and go before a move of one of these
    /// items, each given by its node and its score, could become worthwhile.
    pub(super) fn slack(
        &self,
        items: impl Iterator<Item = (NodeId, f64)>,
        settings: &MilvusSettings,
    ) -> f64 {
        let least_of = |of: &dyn Fn(NodeScore) -> f64| {
            self.nodes.values().map(|&node| of(node)).fold(f64::INFINITY, f64::min)
        };
        let lowest = least_of(&NodeScore::excess);
        let (tolerated, tolerance) = match self.tolerance {
            BalanceTolerance::Void => (0.0, 0.0),
            _ => (
                least_of(&|node| self.tolerated_gap(node, settings)),
                settings.unbalance_toleration_factor,
            ),
        };
        let reverse = settings.reverse_toleration_factor;
        let margins = items.filter_map(|(node, score)| {
            let excess = self.nodes.get(&node)?.excess();
            // `is_worth_moving` accepts no smaller gap than this, and its ranks round by under 1.
            let least_gap = (2.0 * score.trunc() * reverse / (1.0 + reverse)).max(tolerated) - 1.0;
            Some((least_gap - (excess - lowest)).max(-excess))
        });
        // The most that an excess, or a margin, can move when one node's score moves by 1.
        let largest_part = -least_of(&|node| -(node.part * (1.0 - node.overhead)).abs());
        let sensitivity = 1.0 + 2.0 * largest_part + tolerance;
        // Each score is cut to a whole number, so it can move by up to 1 more than its rows say.
        let cuts = if self.foreign_weight.fract() == 0.0 { 0 } else { self.nodes.len() };
        let margin = margins.fold(f64::INFINITY, f64::min);
        (margin / sensitivity - cuts as f64) / self.foreign_weight
    }

    pub(super) fn is_above_share(&self, node: NodeId) -> bool {
        self.nodes.get(&node).is_some_and(|node| node.excess() > 0.0)
    }

    /// The nodes above their shares, and by how much.
    pub(super) fn excesses(&self) -> impl Iterator<Item = (NodeId, f64)> {
        let all = self.nodes.iter().map(|(&id, node)| (id, node.excess()));
        all.filter(|&(_, excess)| excess > 0.0)
    }

    /// A node's score less its share, rounded up.
    pub(super) fn rank(&self, node: NodeId) -> Option<f64> {
        self.nodes.get(&node).map(|node| node.rank())
    }

    /// Of those with the lowest rank, the first.
    pub(super) fn lowest_of(&self, nodes: impl Iterator<Item = NodeId>) -> Option<NodeId> {
        // Adding 0 turns the -0 that rounding can give into 0.
        let ranked = nodes.filter_map(|node| Some((node, self.rank(node)? + 0.0)));
        ranked.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(node, _)| node)
    }

    pub(super) fn lowest(&self) -> Option<NodeId> {
        self.lowest_of(self.nodes.keys().copied())
    }

    pub(super) fn add(&mut self, node: NodeId, score: f64) {
        self.nodes.entry(node).and_modify(|node| node.score += score);
    }

    /// A smaller gap than this is worth no move onto the node.
    fn tolerated_gap(&self, node: NodeScore, settings: &MilvusSettings) -> f64 {
        let baseline = match self.tolerance {
            BalanceTolerance::OfShare => node.share,
            BalanceTolerance::OfScore => node.score,
            BalanceTolerance::Void => node.rank(),
        };
        baseline * settings.unbalance_toleration_factor
    }

    /// Whether a move closes enough of the gap. One off a node with no score always does.
    pub(super) fn is_worth_moving(
        &self,
        from: NodeId,
        to: NodeId,
        score: f64,
        settings: &MilvusSettings,
    ) -> bool {
        let Some(source) = self.rank(from) else { return true };
        let gap = source - self.nodes[&to].rank();
        let reversed_gap = 2.0 * score.trunc() - gap;
        gap >= self.tolerated_gap(self.nodes[&to], settings)
            && from != to
            && (reversed_gap <= 0.0 || reversed_gap * settings.reverse_toleration_factor < gap)
    }
}

#[cfg(test)]
mod tests {
    use shardstorm_types::event::TaskKind;
    use shardstorm_types::{Bytes, OpenTasks, SegmentId};

    use super::*;
    use crate::fixture::{Fixture, LOGS, channel_task, task};

    /// For segments and for channels.
    fn scores(fixture: &Fixture) -> [Scores; 2] {
        let (round, replica) = (&fixture.round(), &fixture.replica());
        let (workers, policy) = (&replica.replica.workers.rw, fixture.policy.balance.scores);
        [Scores::of_segments, Scores::of_channels].map(|of| of(workers, replica, policy, round))
    }

    /// The excesses of the nodes in each of those, to one decimal place.
    fn ranks(fixture: &Fixture) -> [Vec<f64>; 2] {
        let rounded = |node: &NodeScore| (node.excess() * 10.0).round() / 10.0;
        scores(fixture).map(|scores| scores.nodes.values().map(rounded).collect())
    }

    /// Node 1 has three segments of 100 rows, and node 2 has one. They score 330 and 110.
    fn three_and_one() -> Fixture {
        let mut fixture = Fixture::new(&[&[1, 2]]);
        fixture.current(1, &[1, 2, 3, 4, 5]).copy(1, 1).copy(1, 2).copy(1, 3).copy(2, 4);
        fixture
    }

    #[test]
    fn a_row_scores_one_and_a_tenth_and_one_of_another_collection_a_tenth() {
        let mut fixture = three_and_one();
        assert_eq!(ranks(&fixture)[0], [110.0, -110.0]);
        // 330 and 150, against shares of 240.
        fixture.other_collection(LOGS, 2, &[11, 12, 13, 14]);
        assert_eq!(ranks(&fixture)[0], [90.0, -90.0]);
    }

    #[test]
    fn shares_go_by_memory_unless_that_of_some_node_is_unknown() {
        let with_memory = |memory| {
            let mut fixture = three_and_one();
            fixture.node(2).dist.memory = memory;
            ranks(&fixture)[0].clone()
        };
        // Shares of 110 and 330.
        assert_eq!(with_memory(Bytes::gib(3)), [220.0, -220.0]);
        assert_eq!(with_memory(Bytes::ZERO), [110.0, -110.0]);
    }

    #[test]
    fn plain_scores_are_compared_whatever_the_memory() {
        let mut fixture = three_and_one();
        fixture.node(2).dist.memory = Bytes::gib(3);
        fixture.policy.balance.scores.weighs_memory = false;
        assert_eq!(ranks(&fixture)[0], [110.0, -110.0]);
    }

    #[test]
    fn a_delegator_adds_its_growing_rows_and_a_tenth_of_a_share() {
        let mut fixture = three_and_one();
        fixture.delegator(2, 1, &[]).growing = [(SegmentId(9), 0..200)].into();
        // Both score 330, which is their share.
        assert_eq!(ranks(&fixture)[0], [0.0, 33.0]);
    }

    #[test]
    fn an_open_load_counts_not_at_all_or_until_dist_shows_it_or_twice_from_then() {
        let before_and_after_dist = |open_tasks| {
            let mut fixture = three_and_one();
            fixture.policy.balance.scores.open_tasks = open_tasks;
            fixture.add(task(TaskKind::Load, 5, 2)).unwrap();
            [ranks(&fixture)[0][0], ranks(fixture.copy(2, 5))[0][0]]
        };
        assert_eq!(before_and_after_dist(OpenTasks::Ignored), [110.0, 55.0]);
        assert_eq!(before_and_after_dist(OpenTasks::UntilShown), [55.0, 55.0]);
        assert_eq!(before_and_after_dist(OpenTasks::UntilEnded), [55.0, 0.0]);
    }

    #[test]
    fn a_score_is_cut_to_a_whole_number_and_a_rank_is_rounded_up() {
        let mut fixture = three_and_one();
        fixture.settings.global_row_count_factor = 0.005;
        // 301.5 and 100.5 become 301 and 100, against shares of 200.5.
        let [scores, _] = scores(&fixture);
        assert_eq!([1, 2].map(|node| scores.rank(NodeId(node)).unwrap()), [101.0, -100.0]);
    }

    #[test]
    fn a_channel_scores_ten_an_open_watch_two_and_a_channel_of_another_collection_one() {
        let mut fixture = three_and_one();
        fixture.add(channel_task(TaskKind::Watch, 2)).unwrap();
        assert_eq!(ranks(&fixture)[1], [-1.0, 1.0]);
        fixture.delegator(1, 1, &[]);
        assert_eq!(ranks(&fixture)[1], [4.0, -4.0]);
        fixture.other_collection(LOGS, 2, &[]);
        assert_eq!(ranks(&fixture)[1], [3.5, -3.5]);
    }

    #[test]
    fn a_move_may_reverse_a_gap_only_to_less_than_that_gap_over_1_3() {
        let fixture = three_and_one();
        let [scores, _] = scores(&fixture);
        let is_worth =
            |score| scores.is_worth_moving(NodeId(1), NodeId(2), score, &fixture.settings);
        // The gap is 220. These reverse it to 168 and to 170, and 220 / 1.3 is 169.2.
        assert_eq!([194.0, 195.0].map(is_worth), [true, false]);
    }
}
