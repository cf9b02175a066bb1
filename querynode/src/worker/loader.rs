//! Loads: they reserve memory, take time, and share the node's bandwidth.

use std::sync::Arc;
use std::time::Duration;

use shardstorm_platform::{Hang, first_of, wait_until};
use shardstorm_proto::event::NodeEvent;
use shardstorm_proto::{Bytes, ChannelId, ErrorCode, IndexId, Result, SegmentId, Version, pb};
use tokio::time::{Instant, sleep};

use crate::node::{Node, State};

/// Keeps a sleep within what the timer can hold, however slow a fault makes the work.
const LONGEST_SLEEP_MS: f64 = 86_400_000.0;

impl Node {
    /// A load cannot be interrupted, so it goes on if its caller gives up.
    pub(crate) async fn load(self: &Arc<Self>, request: pb::LoadSegmentsRequest) -> Result<()> {
        let node = self.clone();
        self.platform.detach(async move { node.stamped(node.load_unstamped(request)).await }).await
    }

    async fn load_unstamped(&self, request: pb::LoadSegmentsRequest) -> Result<()> {
        let scope = request.scope();
        let info = request.info.ok_or_else(|| ErrorCode::ParameterInvalid.because("no segment"))?;
        let (channel, segment) = (ChannelId::from_wire(info.channel), SegmentId(info.segment_id));
        if scope == pb::LoadScope::Delta {
            let is_loaded = self.state.lock().segments.has(segment);
            return is_loaded
                .then_some(())
                .ok_or_else(|| ErrorCode::SegmentNotLoaded.because(segment));
        }
        if scope == pb::LoadScope::Full && self.platform.failpoints().segment_not_found(channel) {
            return Err(ErrorCode::SegmentNotFound.because(segment));
        }
        // A second load of a segment waits for the first, and then mostly finds nothing to do.
        let to_fetch = wait_until(&self.changed, || {
            let state = self.state.lock();
            let to_fetch = bytes_to_fetch(&state, &info, scope);
            (to_fetch.is_none() || !state.loading.contains(&segment)).then_some(to_fetch)
        });
        let Some(bytes) = to_fetch.await else { return Ok(()) };
        let whole_request: Bytes = info.indexes.iter().map(|index| Bytes(index.bytes)).sum();
        let need = bytes.max(whole_request).scaled(self.config.load_peak);
        self.admit(channel, segment, need)?;
        self.platform.failpoints().hang(Hang::Load, channel).await;
        self.transfer(channel, segment, bytes).await;
        self.update(|state| {
            state.loading.remove(&segment);
            state.ledger.memory.reserved -= need;
            state.events.push(NodeEvent::Unreserved { segment });
            let State { segments, ledger, events, .. } = state;
            match scope {
                pb::LoadScope::Full => {
                    segments.insert(&info, Version(request.version), ledger, events)
                }
                pb::LoadScope::Reopen => {
                    let is_unlisted = |index: &IndexId| !request.index_ids.contains(&index.0);
                    let unlisted: Vec<_> = segments.indexes(segment).filter(is_unlisted).collect();
                    unlisted
                        .into_iter()
                        .for_each(|index| segments.detach(segment, index, ledger, events));
                }
                pb::LoadScope::Index | pb::LoadScope::Delta => {}
            }
            info.indexes
                .iter()
                .try_for_each(|index| segments.attach(segment, index, ledger, events))
        })
    }

    fn admit(&self, channel: ChannelId, segment: SegmentId, need: Bytes) -> Result<()> {
        self.update(|state| {
            let admitted = state.ledger.reserve(need);
            state.events.push(match &admitted {
                Ok(()) => {
                    state.loading.insert(segment);
                    NodeEvent::Reserved { channel, segment, bytes: need }
                }
                Err(error) => NodeEvent::LoadRefused { channel, segment, need, error: error.code },
            });
            admitted
        })
    }

    async fn transfer(&self, channel: ChannelId, segment: SegmentId, bytes: Bytes) {
        self.platform.emit(NodeEvent::TransferBegan { segment });
        let slowdown = || self.platform.failpoints().load_slowdown(channel);
        self.spend(self.config.load_overhead.as_secs_f64(), slowdown).await;
        self.count_transfer(1);
        let seconds_alone = bytes.0 as f64 / self.config.load_speed.0 as f64;
        self.spend(seconds_alone, || slowdown() * f64::from(self.state.lock().transfers)).await;
        self.count_transfer(-1);
    }

    fn count_transfer(&self, change: i32) {
        let mut state = self.state.lock();
        state.transfers = state.transfers.saturating_add_signed(change);
        self.transfers_changed.notify_waiters();
    }

    /// Works for `seconds` at full pace. `slowdown` says how many times as long work takes at
    /// present, and is asked again whenever a fault or another transfer begins or ends.
    pub(super) async fn spend(&self, seconds: f64, slowdown: impl Fn() -> f64) {
        let mut work_ms = seconds * 1000.0;
        // Rounding must not leave a sliver of work that costs another wake-up.
        while work_ms > 1e-9 {
            let pace_changed =
                first_of(self.platform.failpoints().changed(), self.transfers_changed.notified());
            let (slowdown, began) = (slowdown(), Instant::now());
            let rest = Duration::from_millis(
                (work_ms * slowdown).ceil().clamp(1.0, LONGEST_SLEEP_MS) as u64,
            );
            first_of(sleep(rest), pace_changed).await;
            work_ms -= began.elapsed().as_millis() as f64 / slowdown;
        }
    }
}

/// `None` if the load would change nothing.
fn bytes_to_fetch(
    state: &State,
    info: &pb::SegmentLoadInfo,
    scope: pb::LoadScope,
) -> Option<Bytes> {
    let segment = SegmentId(info.segment_id);
    let is_missing =
        |index: &&pb::IndexInfo| !state.segments.has_index(segment, IndexId(index.index_id));
    let mut missing =
        info.indexes.iter().filter(is_missing).map(|index| Bytes(index.bytes)).peekable();
    match (scope, state.segments.has(segment)) {
        (pb::LoadScope::Full, false) => Some(Bytes(info.bytes) + missing.sum()),
        (pb::LoadScope::Index, true) if missing.peek().is_some() => Some(missing.sum()),
        (pb::LoadScope::Reopen, true) => Some(missing.sum()),
        _ => None,
    }
}
