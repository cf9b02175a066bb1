//! How loaded each of a replica's nodes is, against the share that it should carry.
//!
//! Models `querycoordv2/assign/assign_policy_score.go`.

use std::collections::{BTreeMap, BTreeSet};

use shardstorm_types::{BalanceTolerance, MilvusSettings, NodeId};

use crate::checkers::Round;
use crate::cluster::{ReplicaDist, Share};

/// The replica that is being balanced, in one round.
pub(super) struct Subject<'a> {
    pub(super) replica: ReplicaDist<'a>,
    pub(super) tolerance: BalanceTolerance,
    pub(super) round: &'a Round<'a>,
}

/// What a node carries.
struct NodeScore {
    score: f64,
    /// The part of its share that it is charged on top.
    overhead: f64,
}

#[derive(Clone)]
pub(super) struct Scores {
    /// Each node's score less its share.
    ranks: BTreeMap<NodeId, f64>,
    /// For each node, the smallest gap that is worth a move onto it. Empty if the tolerance is void.
    least_gaps: BTreeMap<NodeId, f64>,
    /// The most that a rank, or the gap between two, can move when some node gains or loses one row
    /// or one delegator of another collection.
    sensitivity: f64,
}

impl Scores {
    /// A score is this collection's rows, plus all rows times `globalRowCountFactor`.
    pub(super) fn of_segments(nodes: &BTreeSet<NodeId>, subject: &Subject<'_>) -> Self {
        let Subject { replica, round, .. } = subject;
        let (pending, global_factor) = (round.pending(), round.settings.global_row_count_factor);
        let score = |node, share: Share| {
            let own = share.sealed_rows
                + share.growing_rows
                + pending.of_collection(replica.id, node).rows;
            let all = round.cluster.nodes[&node].dist.rows + pending.total(node).rows;
            // Each delegator leaves room on its node for the growing segments to come.
            let overhead = share.delegators as f64 * round.settings.delegator_overload_factor;
            NodeScore { score: own as f64 + global_factor * all as f64, overhead }
        };
        Self::ranked(nodes, subject, global_factor, score)
    }

    /// An open task of the collection counts twice, however much a delegator of it weighs.
    pub(super) fn of_channels(subject: &Subject<'_>) -> Self {
        let Subject { replica, round, .. } = subject;
        let (cluster, pending) = (round.cluster, round.pending());
        let score = |node, share: Share| {
            let others = cluster.nodes[&node].dist.delegators.len() as i64 - share.delegators;
            let open =
                pending.total(node).delegators + pending.of_collection(replica.id, node).delegators;
            let own = share.delegators as f64 * round.settings.collection_channel_factor;
            NodeScore { score: own + (others + open) as f64, overhead: 0.0 }
        };
        let hosts = replica.replica.delegator_nodes(cluster.delegator_hosts);
        Self::ranked(&hosts.rw, subject, 1.0, score)
    }

    /// Shares go by memory, or are equal if any node's is unknown.
    /// `foreign_weight` is what another collection's unit scores.
    fn ranked(
        nodes: &BTreeSet<NodeId>,
        subject: &Subject<'_>,
        foreign_weight: f64,
        score: impl Fn(NodeId, Share) -> NodeScore,
    ) -> Self {
        let Subject { replica, tolerance, round } = subject;
        let describe = |&id: &NodeId| {
            let node = replica.cluster.nodes.get(&id).filter(|node| !node.is_stopping)?;
            let NodeScore { score, overhead } =
                score(id, replica.dist.shares.get(&id).copied().unwrap_or_default());
            Some((id, score, overhead, node.dist.memory.0 as f64))
        };
        let usable: Vec<_> = nodes.iter().filter_map(describe).collect();
        let all_known = usable.iter().all(|&(.., memory)| memory > 0.0);
        let weight = |memory: f64| if all_known { memory } else { 1.0 };
        let all_weight: f64 = usable.iter().map(|&(.., memory)| weight(memory)).sum();
        let per_weight = usable.iter().map(|&(_, score, ..)| score).sum::<f64>() / all_weight;
        let mut largest_part: f64 = 0.0;
        let ranks = usable.iter().map(|&(id, score, overhead, memory)| {
            largest_part = largest_part.max((weight(memory) * (1.0 - overhead)).abs() / all_weight);
            (id, score - per_weight * weight(memory) * (1.0 - overhead))
        });
        let ranks = ranks.collect();
        let tolerance = (*tolerance == BalanceTolerance::OfShare)
            .then_some(round.settings.unbalance_toleration_factor);
        let least_gaps = usable
            .iter()
            .filter_map(|&(id, .., memory)| Some((id, tolerance? * per_weight * weight(memory))))
            .collect();
        let sensitivity = foreign_weight * (1.0 + 2.0 * largest_part + tolerance.unwrap_or(0.0));
        Self { ranks, least_gaps, sensitivity }
    }

    /// How many rows or delegators of other collections can come and go before a move of one of these
    /// items, each given by its node and its score, could become worthwhile.
    pub(super) fn slack(
        &self,
        items: impl Iterator<Item = (NodeId, f64)>,
        settings: &MilvusSettings,
    ) -> f64 {
        let lowest = self.ranks.values().copied().fold(f64::INFINITY, f64::min);
        let reverse = settings.reverse_toleration_factor;
        let tolerated = self.least_gaps.values().copied().reduce(f64::min).unwrap_or(0.0);
        let margins = items.filter_map(|(node, score)| {
            let rank = self.ranks.get(&node)?;
            // `is_worth_moving` accepts no smaller gap than this.
            let least_gap = (2.0 * score * reverse / (1.0 + reverse)).max(tolerated);
            Some((least_gap - (rank - lowest)).max(-rank))
        });
        margins.fold(f64::INFINITY, f64::min) / self.sensitivity
    }

    pub(super) fn is_above_share(&self, node: NodeId) -> bool {
        self.ranks.get(&node).is_some_and(|&rank| rank > 0.0)
    }

    /// The nodes above their shares, and by how much.
    pub(super) fn excesses(&self) -> Vec<(NodeId, f64)> {
        self.ranks
            .iter()
            .map(|(&node, &rank)| (node, rank))
            .filter(|&(_, rank)| rank > 0.0)
            .collect()
    }

    pub(super) fn lowest(&self, is_usable: impl Fn(NodeId) -> bool) -> Option<NodeId> {
        let usable = self.ranks.iter().filter(|&(&node, _)| is_usable(node));
        usable.min_by(|a, b| a.1.total_cmp(b.1)).map(|(&node, _)| node)
    }

    pub(super) fn add(&mut self, node: NodeId, score: f64) {
        self.ranks.entry(node).and_modify(|rank| *rank += score);
    }

    /// Whether a move closes enough of the gap. One off a node with no score, which is a node
    /// being drained, always does.
    pub(super) fn is_worth_moving(
        &self,
        from: NodeId,
        to: NodeId,
        score: f64,
        settings: &MilvusSettings,
    ) -> bool {
        let Some(source) = self.ranks.get(&from) else { return true };
        let gap = source - self.ranks[&to];
        let reversed_gap = 2.0 * score - gap;
        let void = self.ranks[&to] * settings.unbalance_toleration_factor;
        gap >= self.least_gaps.get(&to).copied().unwrap_or(void)
            && from != to
            && (reversed_gap <= 0.0 || reversed_gap * settings.reverse_toleration_factor < gap)
    }
}

#[cfg(test)]
mod tests {
    use BalanceTolerance::OfShare;
    use shardstorm_types::event::TaskKind;
    use shardstorm_types::{Bytes, SegmentId};

    use super::*;
    use crate::fixture::{Fixture, LOGS, channel_task, task};

    /// For segments and for channels.
    fn scores(fixture: &Fixture) -> [Scores; 2] {
        let round = &fixture.round();
        let subject = Subject { replica: fixture.replica(), tolerance: OfShare, round };
        let workers = &subject.replica.replica.workers.rw;
        [Scores::of_segments(workers, &subject), Scores::of_channels(&subject)]
    }

    /// The ranks of the nodes in each of those, to one decimal place.
    fn ranks(fixture: &Fixture) -> [Vec<f64>; 2] {
        scores(fixture)
            .map(|scores| scores.ranks.values().map(|rank| (rank * 10.0).round() / 10.0).collect())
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
    fn a_delegator_adds_its_growing_rows_and_a_tenth_of_a_share() {
        let mut fixture = three_and_one();
        fixture.delegator(2, 1, &[]).growing = [(SegmentId(9), 0..200)].into();
        // Both score 330, which is their share.
        assert_eq!(ranks(&fixture)[0], [0.0, 33.0]);
    }

    #[test]
    fn an_open_load_counts_as_done_and_a_stopping_node_has_no_rank() {
        let mut fixture = three_and_one();
        fixture.add(task(TaskKind::Load, 5, 2)).unwrap();
        assert_eq!(ranks(&fixture)[0], [55.0, -55.0]);
        fixture.node(2).is_stopping = true;
        assert_eq!(ranks(&fixture)[0], [0.0]);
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
