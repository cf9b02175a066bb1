//! One delegator: its routes, its readable view, its growing segments and its pinned reads.
//!
//! Models `querynodev2/delegator/distribution.go`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use shardstorm_proto::pb;
use shardstorm_types::event::{NodeEvent, RouteLoss};
use shardstorm_types::{
    Bytes, ChannelId, ErrorCode, NodeId, OfflineRoutes, PartialReads, Position, ROW_BYTES, ReadId,
    Result, RowDigest, RowSource, SegmentId, Timestamp, Version,
};

use super::deletes::Deletes;
use super::ledger::Ledger;
use crate::policy::ViewPolicy;

type Events = Vec<NodeEvent>;
type Requests = BTreeMap<NodeId, Vec<SegmentId>>;

pub(crate) struct Delegator {
    channel: ChannelId,
    policy: ViewPolicy,
    watch_version: Version,
    view: View,
    /// A watch supplies a view too, but only an UpdateVersion makes it readable.
    is_synced: bool,
    routes: BTreeMap<SegmentId, Route>,
    /// How many of the view's segments have no online route.
    unrouted: usize,
    was_serviceable: bool,
    /// What a read asks of each worker. It is kept until the view or one of its routes changes.
    requests: Option<Arc<Requests>>,
    growing: BTreeMap<SegmentId, Range<u64>>,
    /// What it takes whatever it holds, and what growing segments take beside their rows.
    fixed_memory: Bytes,
    growing_overhead: Bytes,
    /// The next row to take from the stream.
    consumed: u64,
    is_catching_up: bool,
    /// When the stream last advanced, while its log has no working owner.
    pub(crate) stalled_at: Option<Timestamp>,
    deletes: Deletes,
    pinned: BTreeSet<ReadId>,
}

#[derive(Default)]
struct View {
    version: Version,
    /// In order.
    sealed: Vec<SegmentId>,
    /// The sealed segments hold the rows before this, so growing ones before it are redundant.
    checkpoint: Position,
}

#[derive(Clone, Copy)]
struct Route {
    /// `None` once the worker has proved unreachable.
    worker: Option<NodeId>,
    version: Version,
}

/// What one read covers. Later changes to the delegator do not touch it.
#[derive(Debug)]
pub(crate) struct Snapshot {
    pub(crate) sealed: Arc<Requests>,
    pub(crate) growing: RowDigest,
    pub(crate) position: Position,
}

fn size_of(rows: &Range<u64>) -> Bytes {
    Bytes((rows.end - rows.start) * ROW_BYTES)
}

impl Delegator {
    pub(crate) fn new(
        channel: ChannelId,
        watch_version: Version,
        view: pb::TargetView,
        policy: ViewPolicy,
        events: &mut Events,
    ) -> Self {
        let backlog = view.backlog.unwrap_or_default();
        let mut delegator = Self {
            channel,
            policy,
            watch_version,
            view: View::default(),
            is_synced: false,
            routes: BTreeMap::new(),
            unrouted: 0,
            was_serviceable: false,
            requests: None,
            growing: BTreeMap::new(),
            fixed_memory: Bytes(backlog.fixed_bytes),
            growing_overhead: Bytes(backlog.growing_overhead_bytes),
            consumed: 0,
            is_catching_up: true,
            stalled_at: None,
            deletes: Deletes::default(),
            pinned: BTreeSet::new(),
        };
        delegator.replace_view(view, events);
        delegator
    }

    pub(crate) fn is_serviceable(&self) -> bool {
        self.is_synced && self.unrouted == 0
    }

    fn report_serviceability(&mut self, events: &mut Events) {
        let serviceable = self.is_serviceable();
        if std::mem::replace(&mut self.was_serviceable, serviceable) != serviceable {
            events.push(NodeEvent::ServiceableChanged { channel: self.channel, serviceable });
        }
    }

    pub(crate) fn worker_of(&self, segment: SegmentId) -> Option<NodeId> {
        self.routes.get(&segment)?.worker
    }

    /// Compares no versions, and does not ask whether the segments are routed.
    pub(crate) fn update_version(&mut self, view: pb::TargetView, events: &mut Events) {
        self.is_synced = true;
        self.replace_view(view, events);
    }

    /// `None` until the first UpdateVersion.
    pub(crate) fn synced_version(&self) -> Option<Version> {
        self.is_synced.then_some(self.view.version)
    }

    fn replace_view(&mut self, view: pb::TargetView, events: &mut Events) {
        let mut sealed: Vec<_> = view.sealed_ids.into_iter().map(SegmentId).collect();
        sealed.sort();
        sealed.dedup();
        let (version, segments) = (Version(view.target_version), sealed.clone());
        events.push(NodeEvent::ViewChanged { channel: self.channel, version, segments });
        let is_same = sealed == self.view.sealed;
        self.view = View { version, sealed, checkpoint: view.checkpoint.into() };
        if !is_same {
            self.unrouted = self.view.sealed.len() - self.routed().count();
            self.requests = None;
        }
        self.consumed = self.consumed.max(self.view.checkpoint.inserted);
        self.report_serviceability(events);
    }

    /// The view's segments that have an online route, each with its worker.
    fn routed(&self) -> impl Iterator<Item = (SegmentId, NodeId)> {
        let both = self.view.sealed.iter().merge_join_by(&self.routes, |own, (id, _)| own.cmp(id));
        both.filter_map(|pair| pair.both().and_then(|(&id, (_, route))| Some((id, route.worker?))))
    }

    fn put_route(
        &mut self,
        segment: SegmentId,
        route: Option<Route>,
        event: NodeEvent,
        events: &mut Events,
    ) {
        let was_online = self.worker_of(segment).is_some();
        match route {
            Some(route) => self.routes.insert(segment, route),
            None => self.routes.remove(&segment),
        };
        if self.has_in_view(segment) {
            self.requests = None;
            let is_online = self.worker_of(segment).is_some();
            self.unrouted = self.unrouted + usize::from(was_online) - usize::from(is_online);
        }
        events.push(event);
        self.report_serviceability(events);
    }

    /// Only a strictly higher version replaces a route.
    pub(crate) fn set_route(
        &mut self,
        segment: SegmentId,
        worker: NodeId,
        version: Version,
        events: &mut Events,
    ) {
        if self.routes.get(&segment).is_none_or(|old| old.version < version) {
            let event = NodeEvent::RouteSet { channel: self.channel, segment, worker };
            self.put_route(segment, Some(Route { worker: Some(worker), version }), event, events);
        }
    }

    pub(crate) fn has_in_view(&self, segment: SegmentId) -> bool {
        self.view.sealed.binary_search(&segment).is_ok()
    }

    /// If the view has the segment, the delegator stops being serviceable.
    pub(crate) fn release_route(
        &mut self,
        segment: SegmentId,
        worker: NodeId,
        events: &mut Events,
    ) {
        if self.worker_of(segment) == Some(worker) {
            self.lose_route(segment, RouteLoss::Released, events);
        }
    }

    pub(crate) fn lose_route(&mut self, segment: SegmentId, why: RouteLoss, events: &mut Events) {
        if self.routes.contains_key(&segment) {
            let left = (why == RouteLoss::Offline)
                .then_some(Route { worker: None, version: Version::NONE });
            let event = NodeEvent::RouteRemoved { channel: self.channel, segment, why };
            self.put_route(segment, left, event, events);
        }
    }

    pub(crate) fn workers(&self) -> BTreeSet<NodeId> {
        self.routes.values().filter_map(|route| route.worker).collect()
    }

    /// Takes all the routes to the worker offline.
    pub(crate) fn lose_worker(&mut self, worker: NodeId, events: &mut Events) {
        let all: Vec<_> = self.routes.keys().copied().collect();
        self.lose_read(worker, &all, OfflineRoutes::SameWorker, events);
    }

    /// A read has asked the worker for these segments, and has found that it is gone.
    pub(crate) fn lose_read(
        &mut self,
        worker: NodeId,
        asked: &[SegmentId],
        rule: OfflineRoutes,
        events: &mut Events,
    ) {
        for &segment in asked {
            let is_lost = match rule {
                OfflineRoutes::OnDelete => false,
                OfflineRoutes::Asked => true,
                OfflineRoutes::SameWorker => self.worker_of(segment) == Some(worker),
            };
            if is_lost {
                self.lose_route(segment, RouteLoss::Offline, events);
            }
        }
    }

    /// It waits for news once the delegator has reached the stream's end.
    pub(crate) fn stream_request(&self) -> pb::ConsumeStreamRequest {
        pb::ConsumeStreamRequest {
            channel: self.channel.to_wire(),
            from: self.consumed,
            wait: !self.is_catching_up,
            deletes_from: self.deletes.consumed(),
            is_stalled: self.stalled_at.is_some(),
        }
    }

    /// Takes in rows that reach to the stream's end. Returns the memory that they take.
    pub(crate) fn consume(&mut self, ranges: &[pb::RowRange], events: &mut Events) -> Bytes {
        self.is_catching_up = false;
        let mut added = Bytes::ZERO;
        for range in ranges {
            // A sync may have moved the checkpoint past these rows while they were on their way.
            let new = range.start.max(self.consumed)..range.end;
            if new.is_empty() {
                continue;
            }
            let segment = SegmentId(range.segment_id);
            let rows = self.growing.entry(segment).or_insert(new.start..new.start);
            let before = size_of(rows);
            rows.end = new.end;
            self.consumed = new.end;
            let bytes = size_of(rows);
            added += bytes - before;
            events.push(NodeEvent::GrowingChanged { channel: self.channel, segment, bytes });
        }
        added
    }

    /// Returns the memory that this frees.
    pub(crate) fn release_growing(&mut self, segment: SegmentId, events: &mut Events) -> Bytes {
        let Some(rows) = self.growing.remove(&segment) else { return Bytes::ZERO };
        events.push(NodeEvent::GrowingReleased { channel: self.channel, segment });
        size_of(&rows)
    }

    /// What it takes beside [`Self::bytes`].
    pub(crate) fn overhead(&self) -> Bytes {
        self.fixed_memory
            + if self.growing.is_empty() { Bytes::ZERO } else { self.growing_overhead }
    }

    /// What its growing segments and deletes take.
    pub(crate) fn bytes(&self) -> Bytes {
        self.growing.values().map(size_of).sum::<Bytes>() + self.deletes.bytes()
    }

    pub(crate) fn deletes(&self) -> Deletes {
        self.deletes
    }

    pub(crate) fn change_deletes(
        &mut self,
        change: impl FnOnce(&mut Deletes),
        ledger: &mut Ledger,
        events: &mut Events,
    ) {
        let before = self.deletes.bytes();
        change(&mut self.deletes);
        let bytes = self.deletes.bytes();
        if bytes != before {
            ledger.memory.data = ledger.memory.data + bytes - before;
            events.push(NodeEvent::DeletesChanged { channel: self.channel, bytes });
        }
    }

    /// Whether it would take a read. One that answers in part refuses only over a lost worker.
    fn takes_reads(&self) -> bool {
        match self.policy.partial_reads {
            PartialReads::Refused => self.is_serviceable(),
            PartialReads::Answered => self.routes.values().all(|route| route.worker.is_some()),
        }
    }

    pub(crate) fn pin(&mut self, read: ReadId, events: &mut Events) -> Result<Snapshot> {
        if !self.takes_reads() {
            return Err(ErrorCode::ChannelNotAvailable.because(self.channel));
        }
        let sealed = if self.is_synced { self.requests() } else { Arc::default() };
        let readable =
            self.growing.values().filter(|rows| rows.start >= self.view.checkpoint.inserted);
        let growing = readable.map(|rows| RowDigest::of(RowSource::Inserted, rows.clone())).sum();
        self.pinned.insert(read);
        events.push(NodeEvent::ReadPinned { channel: self.channel, read });
        let position = Position { inserted: self.consumed, ..self.view.checkpoint };
        Ok(Snapshot { sealed, growing, position })
    }

    fn requests(&mut self) -> Arc<Requests> {
        let requests = self.requests.take().unwrap_or_else(|| {
            let mut all = Requests::new();
            self.routed().for_each(|(id, worker)| all.entry(worker).or_default().push(id));
            Arc::new(all)
        });
        self.requests.insert(requests).clone()
    }

    pub(crate) fn unpin(&mut self, read: ReadId, events: &mut Events) {
        if self.pinned.remove(&read) {
            events.push(NodeEvent::ReadUnpinned { channel: self.channel, read });
        }
    }

    pub(crate) fn has_reads_up_to(&self, last: ReadId) -> bool {
        self.pinned.first().is_some_and(|&first| first <= last)
    }

    /// In Milvus the coordinator learns only the view's version, and not its segments.
    pub(crate) fn report(&self) -> pb::LeaderView {
        let idle = self.routes.keys().filter(|&&segment| !self.has_in_view(segment));
        let route = |(segment, route): (&SegmentId, &Route)| pb::Route {
            segment_id: segment.0,
            node_id: route.worker.map_or(0, |worker| worker.0),
            version: route.version.0,
        };
        let growing = |(segment, rows): (&SegmentId, &Range<u64>)| pb::RowRange {
            segment_id: segment.0,
            start: rows.start,
            end: rows.end,
        };
        pb::LeaderView {
            channel: self.channel.to_wire(),
            watch_version: self.watch_version.0,
            target_version: self.view.version.0,
            serviceable: self.takes_reads() && (self.is_synced || self.unrouted == 0),
            catching_up: self.is_catching_up,
            routes: self.routes.iter().map(route).collect(),
            growing: self.growing.iter().map(growing).collect(),
            idle_ids: match self.policy.reports_idle_segments {
                true => idle.map(|segment| segment.0).collect(),
                false => Vec::new(),
            },
        }
    }

    pub(super) fn view_size(&self) -> usize {
        self.view.sealed.len()
    }

    /// Its counts match its routes, and each row is in at most one growing segment.
    pub(super) fn audit(&self) {
        let channel = self.channel;
        let unrouted = self.view.sealed.iter().filter(|&&id| self.worker_of(id).is_none()).count();
        assert_eq!(self.unrouted, unrouted, "the unrouted segments of {channel}");
        assert_eq!(self.was_serviceable, self.is_serviceable(), "whether {channel} serves");
        let mut end = 0;
        for rows in self.growing.values() {
            assert!(
                end <= rows.start && rows.start < rows.end,
                "growing segments overlap, or are empty"
            );
            end = rows.end;
        }
        assert!(
            end.max(self.view.checkpoint.inserted) <= self.consumed,
            "rows are ahead of the stream"
        );
    }
}

#[cfg(test)]
mod tests {
    use shardstorm_types::CollectionId;

    use super::*;
    use crate::hardened::{check_view, refuse_if_served};

    const S: SegmentId = SegmentId(1);
    const A: NodeId = NodeId(1);
    const B: NodeId = NodeId(2);

    fn view(version: u64, sealed_ids: &[u64], inserted: u64) -> pb::TargetView {
        let checkpoint = Position { inserted, imported: 0 }.into();
        let sealed_ids = sealed_ids.to_vec();
        pb::TargetView { target_version: version, sealed_ids, checkpoint, backlog: None }
    }

    fn watching(sealed_ids: &[u64]) -> Delegator {
        let channel = ChannelId::new(CollectionId(1), 1);
        let policy =
            ViewPolicy { partial_reads: PartialReads::Refused, reports_idle_segments: true };
        Delegator::new(channel, Version(1), view(1, sealed_ids, 0), policy, &mut Vec::new())
    }

    fn serving_s_from_a() -> Delegator {
        let mut delegator = watching(&[1]);
        delegator.set_route(S, A, Version(10), &mut Vec::new());
        delegator.update_version(view(1, &[1], 0), &mut Vec::new());
        delegator
    }

    #[test]
    fn a_watch_is_no_sync() {
        let (mut delegator, events) = (watching(&[]), &mut Vec::new());
        let refusal = delegator.pin(ReadId(1), events).unwrap_err();
        assert_eq!(refusal.code, ErrorCode::ChannelNotAvailable);
        delegator.update_version(view(1, &[], 0), events);
        assert!(delegator.is_serviceable());
    }

    #[test]
    fn releasing_a_segment_of_the_view_stops_later_reads_only() {
        let (mut delegator, events) = (serving_s_from_a(), &mut Vec::new());
        let snapshot = delegator.pin(ReadId(1), events).unwrap();
        delegator.release_route(S, A, events);
        assert!(delegator.pin(ReadId(2), events).is_err());
        assert_eq!(snapshot.sealed[&A], [S]);
        assert!(delegator.has_reads_up_to(ReadId(2)));
        delegator.unpin(ReadId(1), events);
        assert!(!delegator.has_reads_up_to(ReadId(2)));
    }

    #[test]
    fn a_move_needs_a_higher_version_and_keeps_the_segment_readable() {
        let (mut delegator, events) = (serving_s_from_a(), &mut Vec::new());
        delegator.set_route(S, B, Version(10), events);
        assert_eq!(delegator.worker_of(S), Some(A));
        delegator.set_route(S, B, Version(11), events);
        delegator.release_route(S, A, events);
        assert_eq!(delegator.pin(ReadId(1), events).unwrap().sealed[&B], [S]);
    }

    #[test]
    fn an_offline_route_is_reported_and_any_load_replaces_it() {
        let (mut delegator, events) = (serving_s_from_a(), &mut Vec::new());
        delegator.lose_route(S, RouteLoss::Offline, events);
        assert_eq!((delegator.is_serviceable(), delegator.report().routes[0].node_id), (false, 0));
        delegator.set_route(S, B, Version(2), events);
        assert!(delegator.is_serviceable());
    }

    #[test]
    fn only_a_copy_that_a_read_would_use_is_defended_and_the_rest_is_reported_idle() {
        let (mut delegator, events) = (serving_s_from_a(), &mut Vec::new());
        delegator.set_route(SegmentId(2), A, Version(10), events);
        assert!(refuse_if_served(&delegator, S, A).is_err());
        assert_eq!(refuse_if_served(&delegator, S, B), Ok(()));
        assert_eq!(refuse_if_served(&delegator, SegmentId(2), A), Ok(()));
        assert_eq!(delegator.report().idle_ids, [2]);

        delegator.update_version(view(2, &[1, 3], 0), events);
        assert_eq!(refuse_if_served(&delegator, S, A), Ok(()));
    }

    #[test]
    fn a_checked_view_is_neither_older_nor_unrouted() {
        let delegator = serving_s_from_a();
        assert_eq!(check_view(&delegator, &view(2, &[1], 0)), Ok(()));
        assert!(check_view(&delegator, &view(2, &[1, 2], 0)).is_err());
        assert!(check_view(&delegator, &view(0, &[1], 0)).is_err());
        assert_eq!(check_view(&watching(&[1]), &view(2, &[1, 2], 0)), Ok(()));
    }

    #[test]
    fn a_sync_swaps_a_growing_segment_for_its_sealed_copy_in_one_step() {
        let (mut delegator, events) = (watching(&[]), &mut Vec::new());
        delegator.update_version(view(1, &[], 0), events);
        let range = |segment_id, start, end| pb::RowRange { segment_id, start, end };
        delegator.consume(&[range(1, 0, 10), range(2, 10, 14)], events);
        delegator.set_route(S, A, Version(1), events);
        let before = delegator.pin(ReadId(1), events).unwrap();
        assert_eq!((before.sealed.len(), before.growing.count), (0, 14));

        delegator.update_version(view(2, &[1], 10), events);
        let after = delegator.pin(ReadId(2), events).unwrap();
        assert_eq!((after.sealed.len(), after.growing.count), (1, 4));
        assert_eq!(delegator.release_growing(S, events), Bytes(10 * ROW_BYTES));
    }
}
