use std::time::Duration;

use TaskKind::{DropIndex, Load, LoadIndex, MoveChannel, MoveSegment, Release};
use shardstorm_types::{Behavior, Profile, ReplicaId, SegmentId};

use super::*;
use crate::fixture::{CH1, Fixture, channel_move, channel_task, task};
use crate::policy::Policy;

fn fixture(profile: Profile) -> Fixture {
    fixture_with(profile.behavior())
}

fn fixture_with(behavior: Behavior) -> Fixture {
    let mut fixture = Fixture::new(&[&[1, 2]]);
    let settings = MilvusSettings {
        segment_task_timeout: Duration::from_millis(20),
        channel_task_timeout: Duration::from_millis(50),
        task_parallelism_factor: 1.0,
        ..Default::default()
    };
    fixture.scheduler = Scheduler::new(Arc::new(settings), Policy::from(behavior).tasks);
    fixture
}

impl Fixture {
    fn admits(&mut self, kind: TaskKind, segment: u64) -> bool {
        self.add(task(kind, segment, 1)).is_some()
    }

    fn dispatch(&mut self, node: u64, millis: u64) -> Dispatch {
        self.scheduler.dispatch(NodeId(node), &self.cluster, Timestamp(millis))
    }

    /// Dispatches, answers every order, and returns their actions.
    fn execute(&mut self, node: u64, error: Option<ErrorCode>) -> Vec<Action> {
        let orders = self.dispatch(node, 0).orders;
        orders.iter().for_each(|order| self.scheduler.answer(order, error));
        orders.iter().map(|order| order.action).collect()
    }

    fn ends(&self) -> Vec<TaskEnd> {
        let end = |event: &CoordEvent| match event {
            CoordEvent::TaskEnded { end, .. } => Some(*end),
            _ => None,
        };
        self.scheduler.events.iter().filter_map(end).collect()
    }
}

#[test]
fn a_registered_drop_keeps_out_a_duplicate_and_a_load_of_its_segment_only() {
    let mut fixture = fixture(Profile::PROPOSED);
    assert!(fixture.admits(DropIndex, 7));
    let later = [(DropIndex, 7), (LoadIndex, 7), (LoadIndex, 8)];
    assert_eq!(later.map(|(kind, segment)| fixture.admits(kind, segment)), [false, false, true]);
}

#[test]
fn an_unregistered_drop_keeps_nothing_out_but_is_itself_kept_out() {
    let mut fixture = fixture(Profile::MILVUS_2_6);
    let offers = [DropIndex, DropIndex, LoadIndex, DropIndex];
    assert_eq!(offers.map(|kind| fixture.admits(kind, 7)), [true, true, true, false]);
}

#[test]
fn a_drop_frees_its_key_however_it_ends() {
    let endings: [fn(&mut Fixture); 4] = [
        |fixture| _ = (fixture.execute(2, None), fixture.dispatch(2, 0)),
        |fixture| _ = (fixture.execute(2, Some(ErrorCode::Segcore)), fixture.dispatch(2, 0)),
        |fixture| _ = (fixture.cluster.nodes.remove(&NodeId(2)), fixture.dispatch(1, 0)),
        |fixture| _ = (fixture.dispatch(2, 0), fixture.scheduler.remove_node(NodeId(2))),
    ];
    let mut ends = Vec::new();
    for (ending, later) in endings.into_iter().zip([DropIndex, LoadIndex].into_iter().cycle()) {
        let mut fixture = fixture(Profile::PROPOSED);
        fixture.add(task(DropIndex, 7, 2)).unwrap();
        ending(&mut fixture);
        assert!(fixture.admits(later, 7));
        ends.extend(fixture.ends());
    }
    let expected = [
        TaskEnd::Succeeded,
        TaskEnd::Failed(ErrorCode::Segcore),
        TaskEnd::Cancelled(ErrorCode::NodeNotFound),
        TaskEnd::Cancelled(ErrorCode::NodeOffline),
    ];
    assert_eq!(ends, expected);
}

#[test]
fn the_sweep_for_a_lost_node_misses_an_unregistered_drop() {
    let mut fixture = fixture(Profile::MILVUS_2_6);
    fixture.add(task(DropIndex, 7, 2)).unwrap();
    fixture.dispatch(2, 0);
    fixture.scheduler.remove_node(NodeId(2));
    assert_eq!(fixture.ends(), []);
}

#[test]
fn a_task_that_displaced_another_keeps_the_key_when_that_is_removed_again() {
    for (low, normal) in [(DropIndex, LoadIndex), (LoadIndex, DropIndex)] {
        let mut fixture = fixture(Profile::UPSTREAM);
        let old = fixture.add(task(low, 7, 1)).unwrap();
        fixture.scheduler.add_at(Priority::Normal, task(normal, 7, 1), &fixture.cluster).unwrap();
        assert_eq!(fixture.ends(), [TaskEnd::Cancelled(ErrorCode::ServiceInternal)]);
        fixture.scheduler.remove(old, TaskEnd::Succeeded);
        assert!(!fixture.admits(low, 7));
    }
}

#[test]
fn a_failed_task_holds_its_key_until_the_next_dispatch() {
    let mut fixture = fixture(Profile::MILVUS_2_6);
    fixture.admits(Load, 7);
    fixture.execute(1, Some(ErrorCode::SegmentNotFound));
    assert!(!fixture.admits(Load, 7));
    assert_eq!(fixture.dispatch(1, 0).failed, [(task(Load, 7, 1), ErrorCode::SegmentNotFound)]);
    assert!(fixture.admits(Load, 7));
}

#[test]
fn on_stall_a_load_times_out_only_once_it_has_stopped_fetching() {
    let mut fixture = fixture(Profile::HARDENED);
    fixture.admits(Load, 7);
    let mut ends_after = |millis, fetching: &[SegmentId]| {
        fixture.node(1).fetching = fetching.to_vec();
        fixture.dispatch(1, millis);
        fixture.ends().len()
    };
    let ends = [
        ends_after(0, &[]),
        ends_after(99, &[SegmentId(7)]),
        ends_after(119, &[]),
        ends_after(120, &[]),
    ];
    assert_eq!(ends, [0, 0, 0, 1]);
}

#[test]
fn an_unanswered_drop_times_out_only_where_timeouts_are_enforced() {
    for (task_timeouts, times_out) in [(TaskTimeouts::Enforced, true), (TaskTimeouts::Off, false)] {
        let mut fixture = fixture_with(Behavior { task_timeouts, ..Profile::PROPOSED.behavior() });
        fixture.admits(DropIndex, 7);
        fixture.dispatch(1, 1000);
        fixture.dispatch(1, 1020);
        assert_eq!(fixture.ends(), []);
        fixture.dispatch(1, 1021);
        assert_eq!(fixture.ends() == [TaskEnd::Cancelled(ErrorCode::DeadlineExceeded)], times_out);
        assert_eq!(fixture.admits(DropIndex, 7), times_out);
    }
}

#[test]
fn eight_cpus_give_five_segment_slots_and_priority_decides_who_gets_them() {
    let mut fixture = fixture(Profile::MILVUS_2_6);
    assert!(fixture.admits(LoadIndex, 99));
    (1..=5).for_each(|segment| assert!(fixture.admits(Load, segment)));
    let orders = fixture.dispatch(1, 0).orders;
    assert_eq!(orders.iter().map(|order| order.action).collect::<Vec<_>>(), [Action::Grow; 5]);
    assert!(fixture.dispatch(1, 0).orders.is_empty());
    fixture.scheduler.answer(&orders[0], None);
    assert_eq!(fixture.execute(1, None), [Action::LoadIndex]);
}

#[test]
fn a_move_reduces_only_after_dist_shows_the_new_copy() {
    let mut fixture = fixture(Profile::MILVUS_2_6);
    let moving = TaskFacts { source: Some(NodeId(1)), ..task(MoveSegment, 7, 2) };
    assert_eq!(fixture.add(moving.clone()), None);
    fixture.copy(1, 7).delegator(1, 1, &[]);
    fixture.add(moving).unwrap();
    assert_eq!(fixture.execute(2, None), [Action::Grow]);
    assert_eq!((fixture.execute(2, None), fixture.execute(1, None)), (vec![], vec![]));
    fixture.copy(2, 7);
    assert_eq!(fixture.execute(1, None), [Action::Reduce]);
    fixture.lose_copy(1, 7);
    fixture.dispatch(1, 0);
    assert_eq!(fixture.ends(), [TaskEnd::Succeeded]);
}

#[test]
fn a_channel_move_repeats_its_watch_until_the_new_delegator_leads() {
    let mut fixture = fixture(Profile::MILVUS_2_6);
    fixture.delegator(1, 1, &[]);
    fixture.add(channel_move(1, 2)).unwrap();
    assert_eq!(fixture.execute(2, None), [Action::Watch]);
    fixture.delegator(2, 1, &[]).serviceable = false;
    assert_eq!([2, 1].map(|node| fixture.execute(node, None)), [[Action::Watch]; 2]);
    fixture.delegator(2, 1, &[]);
    assert_eq!(fixture.execute(1, None), [Action::Unsubscribe]);
}

#[test]
fn in_2_3_a_channel_move_waits_for_routes_to_current_and_not_for_next() {
    let mut fixture = fixture(Profile::MILVUS_2_3);
    fixture.current(1, &[1]).next(2, &[2]).copy(1, 1).delegator(1, 1, &[(1, 1)]);
    fixture.add(channel_move(1, 2)).unwrap();
    fixture.delegator(2, 2, &[]);
    assert_eq!(fixture.execute(1, None), [Action::Watch]);
    fixture.delegator(2, 2, &[(1, 1)]).serviceable = false;
    assert_eq!(fixture.execute(1, None), [Action::Unsubscribe]);
}

#[test]
fn in_2_3_a_channel_move_with_no_current_target_waits_only_for_its_watch() {
    let mut fixture = fixture(Profile::MILVUS_2_3);
    fixture.next(2, &[2]).delegator(1, 1, &[]);
    fixture.add(channel_move(1, 2)).unwrap();
    assert_eq!(fixture.execute(1, None), [Action::Watch]);
    fixture.delegator(2, 2, &[]).serviceable = false;
    assert_eq!(fixture.execute(1, None), [Action::Unsubscribe]);
}

#[test]
fn a_channel_can_move_back_to_an_older_delegator_once_that_is_serviceable() {
    let mut fixture = fixture(Profile::HARDENED);
    fixture.delegator(1, 1, &[]).serviceable = false;
    fixture.delegator(2, 1, &[]);
    fixture.add(channel_move(2, 1)).unwrap();
    assert_eq!(fixture.execute(2, None), [Action::Watch]);
    fixture.delegator(1, 1, &[]);
    assert_eq!(fixture.execute(2, None), [Action::Unsubscribe]);
}

#[test]
fn a_load_goes_stale_on_a_draining_node_or_if_it_is_needless_and_a_release_does_not() {
    let mut fixture = fixture(Profile::MILVUS_2_6);
    for offered in [task(Load, 7, 1), task(Load, 8, 2), task(Release, 9, 1)] {
        fixture.add(offered).unwrap();
    }
    fixture.read_only(1).copy(1, 8).copy(1, 9);
    assert_eq!(fixture.execute(1, None), [Action::Reduce]);
    let errors = [ErrorCode::NodeStateUnexpected, ErrorCode::SegmentReduplicate];
    assert_eq!(fixture.ends(), errors.map(TaskEnd::Cancelled));
}

#[test]
fn only_a_more_urgent_task_displaces_the_holder_of_its_key() {
    use TaskKind::{ReleaseDuplicate, RemoveRoute, Reopen, SetRoute, Unsubscribe, Watch};
    let displaces = |holder: TaskFacts, new| {
        let mut fixture = fixture(Profile::PROPOSED);
        fixture.add(holder.clone()).unwrap();
        fixture.add(TaskFacts { kind: new, ..holder }).is_some()
    };
    // What the targets call for comes before tidying up.
    let tidying =
        [ReleaseDuplicate, MoveSegment, SetRoute, RemoveRoute, LoadIndex, Reopen, DropIndex];
    for (low, normal) in tidying.into_iter().flat_map(|low| [(low, Load), (low, Release)]) {
        assert!(displaces(task(low, 7, 1), normal), "{normal} against {low}");
        assert!(!displaces(task(normal, 7, 1), low), "{low} against {normal}");
        assert!(!displaces(task(SetRoute, 7, 1), low) && !displaces(task(Load, 7, 1), normal));
    }
    // Only the removal of a stray gives way to another task of its channel.
    let on_channel =
        |replica, kind| TaskFacts::new(TaskKey::Channel(replica, CH1), CH1, kind, NodeId(1));
    for kind in [Watch, MoveChannel] {
        assert!(!displaces(on_channel(Some(ReplicaId(1)), kind), Unsubscribe));
        assert!(!displaces(on_channel(Some(ReplicaId(1)), Unsubscribe), kind));
        assert!(displaces(on_channel(None, Unsubscribe), kind));
    }
}

#[test]
fn three_tenths_of_the_slots_are_for_channels_and_each_pool_has_at_least_one() {
    let slots = |cpus| {
        let mut fixture = fixture(Profile::MILVUS_2_6);
        fixture.node(1).dist.cpus = cpus;
        fixture.scheduler.slots(NodeId(1), &fixture.cluster)
    };
    assert_eq!([1, 2, 8, 16].map(slots), [[1, 1], [1, 1], [5, 3], [11, 5]]);
}

#[test]
fn a_nodes_slots_follow_its_cpus_from_2_6_12_and_are_split_from_2_6_13() {
    let slots = |release| {
        let fixture = Fixture::of_release(release, &[&[1]]);
        fixture.scheduler.slots(NodeId(1), &fixture.cluster)
    };
    assert_eq!(
        ["2.5.27", "2.6.11", "2.6.12", "2.6.13"].map(slots),
        [[256, 0], [256, 0], [160, 0], [112, 48]]
    );
}

#[test]
fn a_channel_task_has_a_timeout_of_its_own() {
    let task_timeouts = TaskTimeouts::Enforced;
    let mut fixture = fixture_with(Behavior { task_timeouts, ..Profile::MILVUS_2_6.behavior() });
    fixture.add(channel_task(TaskKind::Watch, 1)).unwrap();
    fixture.dispatch(1, 0);
    fixture.dispatch(1, 50);
    assert_eq!(fixture.ends(), []);
    fixture.dispatch(1, 51);
    assert_eq!(fixture.ends(), [TaskEnd::Cancelled(ErrorCode::DeadlineExceeded)]);
}
