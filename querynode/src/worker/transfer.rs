//! How long a load takes to fetch its data. Milvus has no such file: it really fetches.
//!
//! With `load_contention`, this is the model that Milvus's engineers fitted to production clusters.
//!
//! A node fetches five segments for each core at a time, and the others wait with their memory
//! reserved. With n running, each gets `load_speed / (1 + load_contention * (n - 1) / cpus) / n`.
//! The engineers fitted an overhead of 0.3 s and 45 MiB/s for each core. The contention was 0 for
//! most clusters, and 1.5 to 3 for two.

use std::time::Duration;

use shardstorm_platform::first_of;
use shardstorm_proto::pb;
use shardstorm_types::event::NodeEvent;
use shardstorm_types::{Bytes, ChannelId, SegmentId, Timestamp};
use tokio::time::{Instant, sleep};

use crate::config::NodeConfig;
use crate::node::Node;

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
    let sharing = Sharing::begin(node);
    let seconds_alone = work.0 as f64 / config.load_speed.0 as f64;
    simulate_work(node, seconds_alone, || slowdown() * crowding(config, node.state().transfers))
        .await;
    drop(sharing);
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
fn crowding(config: &NodeConfig, loads: u32) -> f64 {
    let loads = f64::from(loads);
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

/// One of the loads that share the node's bandwidth, until it ends or is cancelled.
struct Sharing<'a>(&'a Node);

impl<'a> Sharing<'a> {
    fn begin(node: &'a Node) -> Self {
        node.change(|state| state.transfers += 1);
        node.transfers_changed.notify_waiters();
        Self(node)
    }
}

impl Drop for Sharing<'_> {
    fn drop(&mut self) {
        self.0.change(|state| state.transfers -= 1);
        self.0.transfers_changed.notify_waiters();
    }
}

/// Works for `seconds` at full pace. `slowdown` says how many times as long work takes at
/// present, and is asked again whenever a fault or another transfer begins or ends.
pub(super) async fn simulate_work(node: &Node, seconds: f64, slowdown: impl Fn() -> f64) {
    let mut work_ms = seconds * 1000.0;
    // Rounding must not leave a sliver of work that costs another wake-up.
    while work_ms > 1e-9 {
        let pace_changed =
            first_of(node.platform.failpoints().changed(), node.transfers_changed.notified());
        let slowdown = slowdown();
        let began = Instant::now();
        let rest =
            Duration::from_millis((work_ms * slowdown).ceil().clamp(1.0, LONGEST_SLEEP_MS) as u64);
        first_of(sleep(rest), pace_changed).await;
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
