//! The segment checker: it loads what next lacks, and releases what no target wants.
//!
//! Models `querycoordv2/checkers/segment_checker.go`.

use std::collections::{BTreeMap, BTreeSet};

use shardstorm_types::event::{CoordEvent, TaskFacts, TaskKey, TaskKind};
use shardstorm_types::{CollectionId, InUseTest, LoadBatch, Release, SegmentId, Version};

use super::placement::Placer;
use super::{Checker, Decision, Round};
use crate::cluster::{Cluster, InOrder, LeaderView, ReplicaDist, Subscriber};
use crate::policy::SegmentPolicy;

pub(super) struct SegmentChecker {
    policy: SegmentPolicy,
    /// For each collection, how many unwanted copies are kept for a delegator ahead of current.
    withheld: BTreeMap<CollectionId, u32>,
    /// The collections that lacked more than the last round could take.
    cut_short: BTreeSet<CollectionId>,
}

impl SegmentChecker {
    pub(super) fn new(policy: SegmentPolicy) -> Self {
        Self { policy, withheld: BTreeMap::new(), cut_short: BTreeSet::new() }
    }
}

impl Checker for SegmentChecker {
    const NAME: &str = "segment checker";
    const SUBSCRIBER: Subscriber = Subscriber::SegmentChecker;

    fn check(&mut self, round: &mut Round<'_>) -> Decision {
        let (mut decision, mut stray) = (Decision::default(), Vec::new());
        for &id in std::mem::take(&mut self.cut_short).union(round.changed) {
            let mut unwanted = None;
            for replica in round.cluster.replicas(id) {
                let unwanted = unwanted.get_or_insert_with(Unwanted::default);
                decision.tasks.extend(lacks(&replica, self.policy, round, &mut self.cut_short));
                decision.tasks.extend(release_unwanted(&replica, self.policy, unwanted));
                decision.tasks.extend(duplicates(&replica, self.policy.in_use_test));
                decision.tasks.extend(spent_growing(&replica));
                let has_growing = replica.dist.shares.values().any(|share| share.growing_rows > 0);
                if unwanted.copies > 0 || has_growing || replica.collection.next.is_none() {
                    decision.follows_versions.insert(id);
                }
            }
            if let Some(Unwanted { withheld: copies, .. }) = unwanted
                && self.withheld.insert(id, copies).unwrap_or(0) != copies
            {
                decision.events.push(CoordEvent::ReleasesWithheld { collection: id, copies });
            }
            stray.extend(strays(round.cluster, id));
        }
        stray.sort_by_key(|task| (task.node, task.key));
        decision.tasks.extend(stray);
        decision
    }

    fn has_unfinished_work(&self) -> bool {
        !self.cut_short.is_empty()
    }
}

/// Counts of one collection's copies that are in neither target.
#[derive(Default)]
struct Unwanted {
    copies: u32,
    /// Those that are kept for a delegator ahead of current.
    withheld: u32,
}

/// Only next is loaded: a segment that is in current alone is never loaded again.
fn lacks(
    replica: &ReplicaDist<'_>,
    policy: SegmentPolicy,
    round: &mut Round<'_>,
    cut_short: &mut BTreeSet<CollectionId>,
) -> Vec<TaskFacts> {
    let mut tasks = Vec::new();
    let mut placer = None;
    let Some(next) = &replica.collection.next else { return tasks };
    let all_lacking = replica.lacks(next);
    if all_lacking.is_empty() {
        return tasks;
    }
    for (&channel, wanted) in &next.channels {
        let mut all_lacking = InOrder::new(&all_lacking);
        let is_lacking = |&segment: &SegmentId| all_lacking.get(segment).is_some();
        let mut lacking: Vec<_> = wanted.sealed.iter().copied().filter(is_lacking).collect();
        let is_skipped = !policy.loads_during_move
            && round.scheduler.move_source(replica.replica.id, channel).is_some();
        let has_task =
            |&segment: &SegmentId| round.scheduler.rejects_load(replica.replica.id, segment);
        if lacking.iter().all(has_task)
            || replica.delegators(channel).next().is_none()
            || is_skipped
        {
            continue;
        }
        round.random.shuffle(&mut lacking);
        // The batch may well be of segments that have their tasks already.
        let batch = round.settings.balance_segment_batch_size as usize;
        if policy.load_batch == LoadBatch::Limited && lacking.len() > batch {
            lacking.truncate(batch);
            cut_short.insert(replica.id);
        }
        let placed = placer
            .get_or_insert_with(|| Placer::new(policy.placement, replica, round))
            .place(channel, lacking);
        let load = |(id, node)| replica.segment_task(TaskKind::Load, channel, id, node);
        tasks.extend(placed.into_iter().map(load));
    }
    tasks
}

/// Whether the delegator counts as using a segment that is in neither target.
fn keeps(rule: Release, view: &LeaderView, segment: SegmentId, current: Version) -> bool {
    let version = view.target_version;
    match rule {
        Release::BehindCurrent => version != Version::NONE && version < current,
        Release::AnyDifference => version != current,
        Release::AnySyncedDifference => version != Version::NONE && version != current,
        Release::ServingSet => view.worker(segment).is_some() && !view.idle.contains(&segment),
    }
}

fn release_unwanted(
    replica: &ReplicaDist<'_>,
    policy: SegmentPolicy,
    unwanted: &mut Unwanted,
) -> Vec<TaskFacts> {
    let mut tasks = Vec::new();
    if replica.collection.next.is_none() && !policy.releases_without_next {
        return tasks;
    }
    let mut wanted = replica.collection.sizes_in_order();
    for holding in replica.holdings().filter(|holding| wanted(holding.segment).is_none()) {
        unwanted.copies += 1;
        let current = replica.collection.current_version_of(holding.channel);
        let views = || replica.asked_delegators(holding.channel, policy.in_use_test);
        let keepers = views().filter(|view| keeps(policy.release, view, holding.segment, current));
        match keepers.map(|view| view.target_version).max() {
            Some(keeper) => unwanted.withheld += u32::from(keeper > current),
            None if views().next().is_none() => {}
            None => tasks.push(replica.copy_task(TaskKind::Release, holding)),
        }
    }
    tasks
}

/// Every copy but the newest goes, once no delegator that is asked routes to it.
fn duplicates(replica: &ReplicaDist<'_>, test: InUseTest) -> Vec<TaskFacts> {
    let older = replica.by_segment().flat_map(|copies| &copies[..copies.len() - 1]);
    let unrouted = older.filter(|holding| {
        let mut delegators = replica.asked_delegators(holding.channel, test).peekable();
        delegators.peek().is_some()
            && delegators.all(|view| view.worker(holding.segment) != Some(holding.node))
    });
    unrouted.map(|&holding| replica.copy_task(TaskKind::ReleaseDuplicate, holding)).collect()
}

/// Growing segments that the current target holds as sealed or dropped, on delegators synced to that target.
fn spent_growing(replica: &ReplicaDist<'_>) -> Vec<TaskFacts> {
    let collection = replica.collection;
    let (Some(current), Some(_)) = (&collection.current, &collection.next) else {
        return Vec::new();
    };
    let mut tasks = Vec::new();
    for (node, channel, view) in replica.all_delegators() {
        let Some(current) = current.channels.get(&channel) else { continue };
        let sealed_up_to = current.seek_position.inserted;
        for (&segment, rows) in &view.growing {
            let is_flushed = rows.start < sealed_up_to || current.dropped.contains(&segment);
            let is_spent = is_flushed && !collection.wants_growing(channel, segment);
            if is_spent && view.target_version == current.version {
                tasks.push(replica.segment_task(TaskKind::ReleaseGrowing, channel, segment, node));
            }
        }
    }
    tasks
}

/// Releases the copies that belong to no replica.
fn strays(cluster: &Cluster, id: CollectionId) -> Vec<TaskFacts> {
    let nodes = cluster.stray_nodes(id);
    if nodes.is_empty() {
        return Vec::new();
    }
    let stray =
        cluster.dist(id).holdings.all().iter().filter(|holding| nodes.contains(&holding.node));
    stray
        .map(|h| {
            TaskFacts::new(TaskKey::Sealed(None, h.segment), h.channel, TaskKind::Release, h.node)
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use Release::{AnyDifference, AnySyncedDifference, BehindCurrent};

    use super::*;
    use crate::fixture::{Fixture, summary};

    const CURRENT: u64 = 20;

    fn tasks(fixture: &Fixture) -> Vec<TaskFacts> {
        SegmentChecker::new(fixture.policy.segments).check(&mut fixture.round()).tasks
    }

    /// Whether segment 9, which is in neither target, is released with delegators at `versions`.
    fn releases(rule: Release, versions: &[u64]) -> bool {
        let mut fixture = Fixture::new(&[&[1, 2]]);
        fixture.policy.segments.release = rule;
        fixture.current(CURRENT, &[]).next(CURRENT + 5, &[]).copy(1, 9);
        (1..).zip(versions).for_each(|(node, &version)| _ = fixture.delegator(node, version, &[]));
        summary(&tasks(&fixture)) == ["release segment 9 on node 1"]
    }

    #[test]
    fn every_rule_keeps_a_segment_with_no_delegator_or_one_behind_current() {
        for rule in [BehindCurrent, AnyDifference, AnySyncedDifference] {
            assert!(!releases(rule, &[]));
            assert!(!releases(rule, &[CURRENT - 1]));
            assert!(!releases(rule, &[CURRENT - 1, CURRENT]));
            assert!(releases(rule, &[CURRENT]));
        }
    }

    #[test]
    fn only_the_old_rule_releases_under_a_delegator_ahead_of_current() {
        assert!(releases(BehindCurrent, &[CURRENT + 1]));
        assert!(!releases(AnyDifference, &[CURRENT + 1]));
        assert!(!releases(AnySyncedDifference, &[CURRENT, CURRENT + 1]));
    }

    #[test]
    fn only_the_reports_rule_keeps_a_segment_for_a_delegator_at_version_0() {
        assert!(releases(BehindCurrent, &[CURRENT, 0]));
        assert!(releases(AnySyncedDifference, &[CURRENT, 0]));
        assert!(!releases(AnyDifference, &[CURRENT, 0]));
    }

    #[test]
    fn until_2_4_only_the_first_delegator_can_keep_a_copy() {
        let released = |release, read_only: &[u64]| {
            let mut fixture = Fixture::of_release(release, &[&[1, 2]]);
            fixture.current(CURRENT, &[7]).next(CURRENT + 1, &[7]).copy(1, 7).copy(2, 7).copy(1, 9);
            fixture.delegator(1, CURRENT, &[(7, 2)]);
            fixture.delegator(2, CURRENT - 1, &[(7, 1), (9, 1)]);
            read_only.iter().for_each(|&node| _ = fixture.read_only(node));
            summary(&tasks(&fixture))
        };
        assert_eq!(
            released("2.4.18", &[]),
            ["release segment 9 on node 1", "release-duplicate segment 7 on node 1"]
        );
        assert!(released("2.4.18", &[2]).is_empty() && released("2.5.27", &[]).is_empty());
    }

    #[test]
    fn the_serving_set_goes_by_the_view_and_not_by_its_version() {
        let releases = |version, idle: &[u64]| {
            let mut fixture = Fixture::new(&[&[1]]);
            fixture.policy.segments.release = Release::ServingSet;
            fixture.current(CURRENT, &[]).next(CURRENT + 5, &[]).copy(1, 9);
            let idle = idle.iter().copied().map(SegmentId).collect();
            fixture.delegator(1, version, &[(9, 1)]).idle = idle;
            !tasks(&fixture).is_empty()
        };
        assert!(releases(CURRENT + 1, &[9]));
        assert!(!releases(CURRENT, &[]));
    }

    #[test]
    fn nothing_is_released_without_a_next_target_or_from_current() {
        let mut fixture = Fixture::new(&[&[1]]);
        fixture.current(CURRENT, &[8]).copy(1, 8).copy(1, 9).delegator(1, CURRENT, &[]);
        assert_eq!(tasks(&fixture), []);
        fixture.next(CURRENT + 1, &[]);
        assert_eq!(summary(&tasks(&fixture)), ["release segment 9 on node 1"]);
    }

    #[test]
    fn an_older_duplicate_stays_while_the_route_points_to_it() {
        let mut fixture = Fixture::new(&[&[1, 2]]);
        fixture.next(CURRENT, &[7]).copy(1, 7).copy(2, 7).delegator(1, CURRENT, &[(7, 1)]);
        assert_eq!(tasks(&fixture), []);
        fixture.delegator(1, CURRENT, &[(7, 2)]);
        assert_eq!(summary(&tasks(&fixture)), ["release-duplicate segment 7 on node 1"]);
    }

    #[test]
    fn lacks_of_next_wait_for_a_delegator_and_start_at_the_emptiest_node() {
        let mut fixture = Fixture::new(&[&[1, 2]]);
        fixture.current(CURRENT, &[5]).next(CURRENT + 1, &[6, 7]).copy(1, 6);
        assert_eq!(tasks(&fixture), []);
        fixture.delegator(1, CURRENT, &[]);
        assert_eq!(summary(&tasks(&fixture)), ["load segment 7 on node 2"]);
    }

    #[test]
    fn a_growing_copy_goes_only_when_its_delegator_is_at_current() {
        let released_at = |version| {
            let mut fixture = Fixture::new(&[&[1]]);
            fixture.current(CURRENT, &[7]).next(CURRENT + 1, &[7]).copy(1, 7);
            fixture.delegator(1, version, &[(7, 1)]).growing = [(SegmentId(7), 0..10)].into();
            summary(&tasks(&fixture))
        };
        assert_eq!(released_at(CURRENT), ["release-growing segment 7 on node 1"]);
        assert!(released_at(CURRENT + 1).is_empty());
    }

    #[test]
    fn a_copy_on_a_node_of_no_replica_is_released_under_no_replica() {
        let mut fixture = Fixture::new(&[&[1]]);
        fixture.node(2);
        fixture.next(CURRENT, &[7]).copy(2, 7);
        let keys: Vec<_> = tasks(&fixture).iter().map(|task| task.key).collect();
        assert_eq!(keys, [TaskKey::Sealed(None, SegmentId(7))]);
    }

    #[test]
    fn a_limited_round_takes_five_missing_segments_and_leaves_work_for_the_next() {
        let round_of = |load_batch| {
            let mut fixture = Fixture::new(&[&[1]]);
            let mut checker =
                SegmentChecker::new(SegmentPolicy { load_batch, ..fixture.policy.segments });
            fixture.next(1, &Vec::from_iter(1..=8)).delegator(1, 1, &[]);
            (checker.check(&mut fixture.round()).tasks.len(), checker.has_unfinished_work())
        };
        assert_eq!(
            [LoadBatch::Limited, LoadBatch::Unlimited].map(round_of),
            [(5, true), (8, false)]
        );
    }

    #[test]
    fn each_replica_loads_what_it_lacks_if_it_has_a_read_write_node() {
        let mut fixture = Fixture::new(&[&[1], &[2]]);
        fixture.next(1, &[7, 8]).copy(1, 7).copy(2, 8).delegator(1, 1, &[]);
        fixture.delegator(2, 1, &[]);
        assert_eq!(
            summary(&tasks(&fixture)),
            ["load segment 8 on node 1", "load segment 7 on node 2"]
        );
        fixture.read_only(1);
        assert_eq!(summary(&tasks(&fixture)), ["load segment 7 on node 2"]);
    }
}
