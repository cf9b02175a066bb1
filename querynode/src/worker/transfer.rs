//! How long a load takes to fetch its data. Milvus has no such file: it really fetches.
//!
//! With `load_contention`, this is the model that Milvus's engineers fitted to production clusters.
//!
//! A node fetches five segments for each core at a time, and the others wait with their memory
//! reserved. With n running, each gets `load_speed / (1 + load_contention * (n - 1) / cpus) / n`.
//! The engineers fitted an overhead of 0.3 s and 45 MiB/s for each core. The contention was 0 for
//! most clusters, and 1.5 to 3 for two.

use std::sync::Arc;
use std::time::Duration;

use shardstorm_platform::first_of;
use shardstorm_platform::time::{Instant, sleep};
use shardstorm_proto::pb;
use shardstorm_types::event::NodeEvent;
use shardstorm_types::{Bytes, ChannelId, SegmentId, Timestamp};
use tokio::sync::Notify;

use crate::config::NodeConfig;
use crate::node::Node;
use crate::state::{Bandwidth, Outlook, Share};

/// These two are from the fitted model.
const FASTEST_LOAD: Bytes = Bytes::mib(400);
const SIZE_SIGMA: f64 = 0.45;

/// Keeps a sleep within what the timer can hold, however slow a fault makes the work.
const LONGEST_SLEEP_MS: f64 = 86_400_000.0;
const STORAGE_RETRY_PAUSE: Duration = Duration::from_secs(1);

pub(super) async fn transfer(node: &Node, channel: ChannelId, segment: SegmentId, bytes: Bytes) {
    let (config, platform) = (&node.config, &node.platform);
    node.update(|state| {
        state.events.push(NodeEvent::TransferBegan { segment });
        state.fetching.insert(segment, channel);
    });
    let slowdown = || platform.failpoints().load_slowdown(channel);
    // A warm-up has its loads take no time.
    if slowdown() == 0.0 {
        return;
    }
    let (_thread, work) = match config.load_contention {
        None => (None, bytes),
        Some(_) => {
            let mut random = platform.random(&format!("load of {segment} at {}", platform.now()));
            (node.load_pool.acquire().await.ok(), bytes.scaled(random.log_normal(SIZE_SIGMA)))
        }
    };
    let began = Instant::now();
    simulate_work(node, config.load_overhead.as_secs_f64(), slowdown).await;
    let stored_until = ask_storage(node, bytes).await;
    fetch(node, segment, work.0 as f64 / config.load_speed.0 as f64, slowdown).await;
    check_load_time(config, work, began.elapsed());
    if let Some(until) = stored_until {
        sleep(until.since(platform.now())).await;
    }
}

/// Faults and other loads only ever slow a load.
fn check_load_time(config: &NodeConfig, bytes: Bytes, took: Duration) {
    let fetching = (took + Duration::from_millis(1)).checked_sub(config.load_overhead);
    let could_fetch = fetching.map(|time| config.load_speed.scaled(time.as_secs_f64()));
    assert!(could_fetch.is_some_and(|most| bytes.0 <= most.0 + 1), "{bytes} loaded in {took:?}");
}

/// The factor by which a load is slower, with `loads` in flight, than with all of `load_speed`.
fn crowding(config: &NodeConfig, loads: usize) -> f64 {
    let loads = loads as f64;
    let Some(contention) = config.load_contention else { return loads };
    let shared = loads * (1.0 + contention * (loads - 1.0) / f64::from(config.cpus));
    shared.max(config.load_speed.0 as f64 / FASTEST_LOAD.0 as f64)
}

/// When storage will have sent the bytes, if its speed is limited.
async fn ask_storage(node: &Node, Bytes(bytes): Bytes) -> Option<Timestamp> {
    if !node.config.shares_storage {
        return None;
    }
    loop {
        match node.meta.read_object(pb::ReadObjectRequest { bytes }).await {
            Ok(reply) => return Some(node.platform.now() + Duration::from_millis(reply.wait_ms)),
            Err(_) => sleep(STORAGE_RETRY_PAUSE).await,
        }
    }
}

fn with_bandwidth<T>(node: &Node, work: impl FnOnce(&mut Bandwidth) -> T) -> T {
    node.change(|state| {
        state.bandwidth.advance(node.platform.now(), |loads| crowding(&node.config, loads));
        work(&mut state.bandwidth)
    })
}

/// One of the loads that share the node's bandwidth, until it ends or is cancelled.
struct Sharing<'a> {
    node: &'a Node,
    share: Share,
    signal: Arc<Notify>,
}

impl<'a> Sharing<'a> {
    fn begin(node: &'a Node, segment: SegmentId, work_ms: f64) -> Self {
        let signal = Arc::<Notify>::default();
        let share = with_bandwidth(node, |all| all.join(segment, work_ms, signal.clone()));
        Self { node, share, signal }
    }

    async fn end(&self) {
        let crowding = |loads| crowding(&self.node.config, loads);
        loop {
            let signal = self.signal.notified();
            match with_bandwidth(self.node, |all| all.outlook(self.share, crowding)) {
                Outlook::Done => return,
                Outlook::EndsNext { after_ms } => first_of(sleep(whole(after_ms)), signal).await,
                Outlook::Behind => signal.await,
            }
        }
    }
}

impl Drop for Sharing<'_> {
    fn drop(&mut self) {
        with_bandwidth(self.node, |all| all.leave(self.share));
    }
}

/// Like [`simulate_work`], and slower for each other load that fetches meanwhile.
async fn fetch(node: &Node, segment: SegmentId, seconds: f64, slowdown: impl Fn() -> f64) {
    let mut work_ms = seconds * 1000.0;
    while work_ms > 0.0 {
        let (pace_changed, slowdown) = (node.platform.failpoints().changed(), slowdown());
        let sharing = Sharing::begin(node, segment, work_ms * slowdown);
        first_of(sharing.end(), pace_changed).await;
        work_ms = with_bandwidth(node, |all| all.left_ms(sharing.share)) / slowdown;
    }
}

fn whole(millis: f64) -> Duration {
    Duration::from_millis(millis.ceil().clamp(1.0, LONGEST_SLEEP_MS) as u64)
}

/// Works for `seconds` at full pace. `slowdown` says how many times as long work takes at
/// present, and is asked again whenever a fault begins or ends.
pub(super) async fn simulate_work(node: &Node, seconds: f64, slowdown: impl Fn() -> f64) {
    let mut work_ms = seconds * 1000.0;
    // Rounding must not leave a sliver of work that costs another wake-up.
    while work_ms > 1e-9 {
        let pace_changed = node.platform.failpoints().changed();
        let slowdown = slowdown();
        let began = Instant::now();
        first_of(sleep(whole(work_ms * slowdown)), pace_changed).await;
        work_ms -= began.elapsed().as_millis() as f64 / slowdown;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contending_loads_get_the_rates_of_the_fitted_model() {
        let mib_each = |cpus: u32, load_contention, loads| {
            let config = NodeConfig {
                role: pb::Role::QueryNode,
                memory: Bytes::gib(32),
                base_memory: Bytes::ZERO,
                collection_overhead: Bytes::ZERO,
                cpus,
                load_speed: Bytes::mib(45).scaled(cpus.into()),
                load_overhead: Duration::ZERO,
                load_contention,
                load_peak: 2.0,
                disk: None,
                shares_storage: false,
                drains: true,
                resource_group: Default::default(),
            };
            45.0 * f64::from(cpus) / crowding(&config, loads)
        };
        assert_eq!(mib_each(16, None, 1), 720.0);
        assert_eq!(mib_each(16, Some(0.0), 1), 400.0);
        assert_eq!(mib_each(16, Some(0.0), 4), 180.0);
        assert_eq!(mib_each(8, Some(2.0), 5), 36.0);
    }
}
