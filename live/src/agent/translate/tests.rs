use serde_json::json;
use shardstorm_types::SegmentId;
use shardstorm_types::event::{TaskFacts, TaskKey, TaskKind};

use super::*;
use crate::agent::messages::{Description, HeldSegment, LeaderView, Route, SegmentInfo};

const DOCS: CollectionId = CollectionId(1);
const HOSTS: [Host; 2] = [Host::QueryNode(1), Host::QueryNode(2)];
/// Milvus's own ids, and the version of the only target.
const COLLECTION: u64 = 500;
const SEGMENT: u64 = 700;
const VERSION: u64 = 1_000_500_000;

/// Two nodes with the ids 1 and 2, and a next target of one segment.
fn translator() -> Translator {
    let (memory, second) = (Bytes::gib(1), Duration::from_secs(1));
    let machine =
        Machine { memory, fixed_memory: Bytes::ZERO, load_overhead: second, load_speed: memory };
    let (dist_pull_interval, graceful_stop_timeout) = (second, second * 1000);
    let setup = Setup {
        settings: BTreeMap::new(),
        shards: 1,
        machine,
        dist_pull_interval,
        graceful_stop_timeout,
    };
    let mut own = Translator::new(&setup);
    let described = Description { collection_id: COLLECTION, channels: vec!["v0".to_owned()] };
    own.catalogue.create(DOCS, &described, &mut own.events);
    let info =
        SegmentInfo { id: SEGMENT, channel: "v0".to_owned(), rows: 1, compacted_from: Vec::new() };
    own.catalogue.update(DOCS, &[SEGMENT], &[info], &mut own.events);
    let pull = json!({
        "message": "finish to update next targets for collection",
        "time": "1970/01/01 00:00:01.000 +00:00",
        "collectionID": COLLECTION,
        "segments": [SEGMENT],
    });
    own.read_log(Host::Coord, &logged(pull)).unwrap();
    apply(&mut own, Look { came_up: HOSTS.into_iter().zip(1..).collect(), ..Look::default() });
    own
}

/// With the level and the time that every line has.
fn logged(mut line: serde_json::Value) -> [String; 1] {
    line["level"] = json!("INFO");
    if line["time"].is_null() {
        line["time"] = json!("1970/01/01 00:00:01.000 +00:00");
    }
    [line.to_string()]
}

fn apply(translator: &mut Translator, look: Look) -> Vec<Event> {
    translator.apply(look, &mut Faults::default(), &BTreeMap::new(), Instant::now()).unwrap();
    translator.events.0.drain(..).map(|(_, event)| event).collect()
}

/// The first node runs the delegator, which routes the segment to `worker`.
fn look(holders: &[u64], worker: u64) -> Look {
    let held =
        |id| holders.iter().filter(move |&&own| own == id).map(|_| HeldSegment { id: SEGMENT });
    let mut replies =
        [1, 2].map(|id| Distribution { segments: held(id).collect(), ..Distribution::default() });
    let routes = [(SEGMENT, Route { node_id: worker })].into();
    replies[0].views = vec![LeaderView {
        channel: "v0".to_owned(),
        routes,
        target_version: VERSION,
        ..LeaderView::default()
    }];
    Look { distributions: HOSTS.into_iter().zip(replies).collect(), ..Look::default() }
}

fn settled() -> Translator {
    let mut own = translator();
    let events: Vec<_> = (0..LOOKS_KEPT).flat_map(|_| apply(&mut own, look(&[1], 1))).collect();
    let channel = ChannelId::new(DOCS, 1);
    let view =
        NodeEvent::ViewChanged { channel, version: Version(1), segments: vec![SegmentId(1)] };
    assert!(events.contains(&view.into()));
    assert!(events.contains(&NodeEvent::ServiceableChanged { channel, serviceable: true }.into()));
    own
}

#[test]
fn a_move_is_told_in_its_true_order_although_a_poll_saw_the_release_first() {
    let mut own = settled();
    let looks = [look(&[2], 1), look(&[2], 2), look(&[2], 2)];
    let told =
        looks.into_iter().flat_map(|look| apply(&mut own, look)).filter_map(|event| match event {
            Event::Node(NodeEvent::SegmentLoaded { .. }) => Some("loaded"),
            Event::Node(NodeEvent::RouteSet { .. }) => Some("routed"),
            Event::Node(NodeEvent::SegmentReleased { .. }) => Some("released"),
            _ => None,
        });
    assert_eq!(told.collect::<Vec<_>>(), ["loaded", "routed", "released"]);
}

#[test]
fn a_task_is_read_from_its_printed_form() {
    let mut own = settled();
    let task = format!(
        "[id=9] [type=Move] [replicaID=44] [actions={{[type=Grow][node=2][streaming=false]}}, {{[type=Reduce][node=1]}}] [segmentID={SEGMENT}]"
    );
    own.read_log(Host::Coord, &logged(json!({ "message": "task added", "task": task }))).unwrap();
    let key = TaskKey::Sealed(Some(ReplicaId(1)), SegmentId(1));
    let facts = TaskFacts::new(key, ChannelId::new(DOCS, 1), TaskKind::MoveSegment, NodeId(2));
    let [(_, Event::Coord(CoordEvent::TaskAdmitted { task, .. }))] = &own.events.0[..] else {
        panic!()
    };
    assert_eq!(*task, TaskFacts { source: Some(NodeId(1)), ..facts });
}

#[test]
fn a_lease_lost_with_no_fault_is_a_failure_of_the_rig() {
    let down = |node| logged(json!({ "message": "a node down, remove it", "nodeID": node }));
    let mut own = settled();
    own.paused(HOSTS[0], true);
    assert_eq!(own.read_log(Host::Coord, &down(1)), Ok(()));
    let expired = MetaEvent::LeaseExpired { node: NodeId(1) };
    assert!(own.events.0.contains(&(Host::Meta, expired.into())));
    let failure = own.read_log(Host::Coord, &down(2)).unwrap_err();
    assert!(failure.0.contains("querynode:2 lost its lease"));
}
