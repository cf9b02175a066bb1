//! The delegator's side of the RPCs: it follows the stream, and passes work on to workers.
//!
//! Models `querynodev2/delegator/delegator.go` and `delegator_data.go`.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use shardstorm_platform::time::{sleep, timeout};
use shardstorm_platform::{Hang, Latch, wait_until};
use shardstorm_proto::pb;
use shardstorm_proto::pb::sync_distribution_request::Action;
use shardstorm_types::event::{DelegatorLoad, NodeEvent, RouteLoss};
use shardstorm_types::settings::GRACEFUL_TIME;
use shardstorm_types::{
    Bytes, ChannelId, ErrorCode, NodeId, ROW_BYTES, Result, RowDigest, SegmentId, StalledReads,
    Timestamp, Version, ViewSync,
};

use crate::node::{Node, Worker};
use crate::policy::ServedCopies;
use crate::state::{Delegator, Deletes, Ledger};
use crate::worker::loader;
use crate::{hardened, log};

/// How often a delegator tries a worker during one read.
const READ_ATTEMPTS: u32 = 3;

const STREAM_RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Milvus's default for `queryNode.waitTsafeStallTimeout`.
const STALL_TIMEOUT: Duration = Duration::from_secs(3);

/// With nothing to load there is no admission, so even a full node takes an empty channel.
fn admit(
    channel: ChannelId,
    what: DelegatorLoad,
    need: Bytes,
    ledger: &Ledger,
    events: &mut Vec<NodeEvent>,
) -> Result<()> {
    if need == Bytes::ZERO {
        return Ok(());
    }
    let admitted = ledger.admit(need);
    if admitted.is_err() {
        events.push(NodeEvent::DelegatorRefused { channel, what, need });
    }
    admitted
}

impl Node {
    fn update_delegator<T>(
        &self,
        channel: ChannelId,
        change: impl FnOnce(&mut Delegator, &mut Ledger, &mut Vec<NodeEvent>) -> T,
    ) -> Result<T> {
        self.update(|state| match state.delegators.get_mut(&channel) {
            Some(delegator) => Ok(change(delegator, &mut state.ledger, &mut state.events)),
            None => Err(ErrorCode::ChannelNotFound.because(channel)),
        })
    }

    fn require_delegator(&self, channel: ChannelId) -> Result<()> {
        self.update_delegator(channel, |_, _, _| ())
    }

    /// A repeated watch succeeds and changes nothing.
    pub(crate) async fn watch(
        self: &Arc<Self>,
        request: pb::WatchDmChannelsRequest,
        abandoned: &Latch,
    ) -> Result<()> {
        let channel = ChannelId::from_wire(request.channel);
        if self.update(|state| {
            state.delegators.contains_key(&channel) || !state.subscribing.insert(channel)
        }) {
            return Ok(());
        }
        let hang = self.platform.failpoints().hang(Hang::Watch, channel);
        let waited = self.unless_abandoned(abandoned, hang).await;
        self.update(|state| {
            state.subscribing.remove(&channel);
            waited?;
            let view = request.view.unwrap_or_default();
            let events = &mut state.events;
            let backlog = view.backlog.unwrap_or_default();
            let need =
                Bytes(backlog.growing_rows * ROW_BYTES) + Deletes::default().load_need(backlog);
            admit(channel, DelegatorLoad::Watch, need, &state.ledger, events)?;
            let watch_version = Version(request.version);
            events.push(NodeEvent::DelegatorStarted { channel, watch_version });
            let mut delegator =
                Delegator::new(channel, watch_version, view, self.policy.view, events);
            delegator.change_deletes(|d| d.follow(backlog), &mut state.ledger, events);
            state.delegators.insert(channel, delegator);
            let consumer = self.platform.spawn(self.clone().follow_stream(channel));
            state.consumers.insert(channel, consumer);
            Ok(())
        })
    }

    /// Takes the growing segments along, and leaves the sealed ones where they are.
    pub(crate) async fn unsubscribe(&self, request: pb::UnsubDmChannelRequest) -> Result<()> {
        let channel = ChannelId::from_wire(request.channel);
        self.update(|state| {
            if let Some(consumer) = state.consumers.remove(&channel) {
                consumer.abort();
            }
            if let Some(delegator) = state.delegators.remove(&channel) {
                state.ledger.memory.data -= delegator.bytes();
                state.events.push(NodeEvent::DelegatorStopped { channel });
            }
        });
        Ok(())
    }

    /// Streamed rows pass no admission. Only the limit on writes keeps them from filling the node.
    async fn follow_stream(self: Arc<Self>, channel: ChannelId) {
        let meta = self.meta.with_attempts(1);
        while let Ok(request) = self.update_delegator(channel, |d, _, _| d.stream_request()) {
            let is_catching_up = !request.wait;
            match meta.consume_stream(request).await {
                Ok(reply) => {
                    let ago = |millis| Timestamp(self.platform.now().0.saturating_sub(millis));
                    let _ = self.update_delegator(channel, |delegator, ledger, events| {
                        delegator.stalled_at = reply.stalled_ms.map(ago);
                        ledger.memory.data += delegator.consume(&reply.ranges, events);
                        delegator.change_deletes(|d| d.consume(reply.deletes), ledger, events);
                    });
                    // The first reply clears `catching_up`. No event marks that, so the change is noted here.
                    if is_catching_up {
                        self.change(|state| state.unreported.note_channel(channel));
                    }
                    if reply.deletes > request.deletes_from {
                        self.forward_deletes(channel).await;
                    }
                    if self.policy.stalls_stream {
                        return;
                    }
                }
                Err(_) => sleep(STREAM_RETRY_PAUSE).await,
            }
        }
    }

    pub(crate) async fn forward_load(
        self: &Arc<Self>,
        request: pb::LoadSegmentsRequest,
    ) -> Result<()> {
        let info = loader::info_of(&request)?;
        let channel = ChannelId::from_wire(info.channel);
        let segment = SegmentId(info.segment_id);
        let worker = NodeId(request.dst_node_id);
        let version = Version(request.version);
        let scope = request.scope();
        self.require_delegator(channel)?;
        let _forwarding = hardened::begin_forwarding(self, segment, worker);
        let request = pb::LoadSegmentsRequest {
            target_id: worker.0,
            need_transfer: false,
            delegator_id: self.id.0,
            ..request
        };
        match self.worker(worker).await? {
            Worker::Local => loader::load(self, request).await?,
            Worker::Remote(client) => drop(client.load_segments(request).await?),
        }
        if matches!(scope, pb::LoadScope::Index | pb::LoadScope::Reopen) {
            return Ok(());
        }
        self.update_delegator(channel, |d, _, events| d.set_route(segment, worker, version, events))
    }

    /// A worker's error is returned, and the route stays removed.
    pub(crate) async fn forward_release(&self, request: pb::ReleaseSegmentsRequest) -> Result<()> {
        let channel = ChannelId::from_wire(request.channel);
        let segment = SegmentId(request.segment_id);
        if request.scope() == pb::DataScope::Streaming {
            return self.update_delegator(channel, |delegator, ledger, events| {
                ledger.memory.data -= delegator.release_growing(segment, events);
            });
        }
        let worker = NodeId(request.node_id);
        self.update_delegator(channel, |delegator, _, events| {
            if self.policy.served_copies != ServedCopies::Unguarded {
                hardened::refuse_if_served(delegator, segment, worker)?;
            }
            delegator.release_route(segment, worker, events);
            Ok(())
        })??;
        let reads = self.drain_reads(channel);
        let has_readers = if let Some(limit) = self.policy.reader_wait {
            timeout(limit, reads).await.is_err()
        } else {
            reads.await;
            false
        };
        let request = pb::ReleaseSegmentsRequest {
            target_id: worker.0,
            need_transfer: false,
            has_readers,
            ..request
        };
        match self.worker(worker).await? {
            Worker::Local => self.release(request).await,
            Worker::Remote(client) => client.release_segments(request).await.map(drop),
        }
    }

    /// Waits, with no timeout, for the reads that have begun so far.
    async fn drain_reads(&self, channel: ChannelId) {
        let last = self.state().last_read;
        let is_over = || {
            let state = self.state();
            state.delegators.get(&channel).is_none_or(|d| !d.has_reads_up_to(last)).then_some(())
        };
        wait_until(&self.changed, is_over).await;
    }

    pub(crate) async fn sync(self: &Arc<Self>, request: pb::SyncDistributionRequest) -> Result<()> {
        let channel = ChannelId::from_wire(request.channel);
        match request.action.ok_or_else(|| ErrorCode::ParameterInvalid.because("no action"))? {
            Action::Set(pb::Route { segment_id, node_id, version }) => {
                let info = pb::SegmentLoadInfo {
                    segment_id,
                    channel: request.channel,
                    ..Default::default()
                };
                self.forward_load(pb::LoadSegmentsRequest {
                    dst_node_id: node_id,
                    info: Some(info),
                    version,
                    scope: pb::LoadScope::Delta.into(),
                    ..Default::default()
                })
                .await
            }
            Action::RemoveSegmentId(id) => {
                self.update_delegator(channel, |delegator, _, events| {
                    let segment = SegmentId(id);
                    if self.policy.served_copies == ServedCopies::RefusesReleaseAndRemoval
                        && let Some(worker) = delegator.worker_of(segment)
                    {
                        hardened::refuse_if_served(delegator, segment, worker)?;
                    }
                    delegator.lose_route(segment, RouteLoss::Removed, events);
                    Ok(())
                })??;
                self.drain_reads(channel).await;
                Ok(())
            }
            Action::UpdateVersion(view) => {
                self.update_delegator(channel, |delegator, ledger, events| {
                    if self.policy.view_sync == ViewSync::Checked {
                        hardened::check_view(delegator, &view)?;
                    }
                    let backlog = view.backlog.unwrap_or_default();
                    // Before there were streaming nodes, a delegator loaded every L0 segment.
                    if self.config.role == pb::Role::QueryNode {
                        let need = delegator.deletes().load_need(backlog);
                        admit(channel, DelegatorLoad::LevelZero, need, ledger, events)?;
                    }
                    delegator.change_deletes(|d| d.follow(backlog), ledger, events);
                    delegator.update_version(view, events);
                    Ok(())
                })?
            }
        }
    }

    /// Tries every cached worker, whatever it holds, and stops at the first error.
    pub(crate) async fn forward_drop(&self, request: pb::DropIndexRequest) -> Result<()> {
        let channel = ChannelId::from_wire(request.channel);
        let segment = SegmentId(request.segment_id);
        self.require_delegator(channel)?;
        for (worker, client) in self.cached_workers() {
            let request = pb::DropIndexRequest {
                target_id: worker.0,
                need_transfer: false,
                ..request.clone()
            };
            let result = match client {
                Worker::Local => self.drop_indexes(request).await,
                Worker::Remote(client) => client.drop_index(request).await.map(drop),
            };
            if let Err(error) = result {
                let event =
                    NodeEvent::DropForwardFailed { channel, segment, worker, error: error.code };
                log::emit(&self.platform, event);
                return Err(error);
            }
        }
        self.drop_indexes(request).await
    }

    /// A read has Milvus's default consistency, so it waits only for a stream that is further
    /// behind than that allows.
    async fn wait_for_stream(&self, channel: ChannelId) -> Result<()> {
        let stalled_at = || self.state().delegators.get(&channel)?.stalled_at;
        if stalled_at().is_none_or(|at| self.platform.now().since(at) <= GRACEFUL_TIME) {
            return Ok(());
        }
        let resumed = wait_until(&self.changed, || stalled_at().is_none().then_some(()));
        match self.policy.stalled_reads {
            StalledReads::Wait => resumed.await,
            StalledReads::Fail => timeout(STALL_TIMEOUT, resumed)
                .await
                .map_err(|_| ErrorCode::ChannelTSafeStalled.because(channel))?,
        }
        Ok(())
    }

    pub(crate) async fn query(&self, request: pb::QueryRequest) -> Result<pb::QueryResponse> {
        let channel = ChannelId::from_wire(request.channel);
        self.wait_for_stream(channel).await?;
        let read = self.update(|state| {
            state.last_read.0 += 1;
            state.last_read
        });
        let snapshot =
            self.update_delegator(channel, |delegator, _, events| delegator.pin(read, events))??;
        self.change(|state| state.reads.insert(read, channel));
        let parts =
            snapshot.sealed.iter().map(|(&worker, ids)| self.query_worker(channel, worker, ids));
        let sealed: Result<RowDigest> = join_all(parts).await.into_iter().sum();
        self.change(|state| state.reads.remove(&read));
        // The delegator may have been unsubscribed by now. The read's result still stands.
        let _ =
            self.update_delegator(channel, |delegator, _, events| delegator.unpin(read, events));
        let rows = (sealed? + snapshot.growing).into();
        Ok(pb::QueryResponse { status: None, rows, position: snapshot.position.into() })
    }

    async fn query_worker(
        &self,
        channel: ChannelId,
        worker: NodeId,
        segments: &[SegmentId],
    ) -> Result<RowDigest> {
        let request = pb::QuerySegmentsRequest {
            target_id: worker.0,
            channel: channel.to_wire(),
            segment_ids: segments.iter().map(|segment| segment.0).collect(),
        };
        let result = match self.worker(worker).await {
            Ok(Worker::Local) => self.query_segments(request).await,
            Ok(Worker::Remote(client)) => {
                client.with_attempts(READ_ATTEMPTS).query_segments(request).await
            }
            Err(error) => Err(error),
        };
        let reply = result.map_err(|error| {
            self.note_failed_read(channel, worker, segments, error.code).because(error.reason)
        })?;
        Ok(reply.rows.into())
    }
}
