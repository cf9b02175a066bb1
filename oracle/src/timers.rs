//! How long a correct cluster may take, worked out from Milvus's settings.

use std::time::Duration;

use shardstorm_types::MilvusSettings;
use shardstorm_types::settings::GRACEFUL_TIME;

/// The proxy retries for longer than a dead node's lease, so most reads during an outage succeed in the
/// end. To its caller, a read that takes longer than this has met an outage all the same.
pub const READ_PATIENCE: Duration = Duration::from_secs(6);

#[derive(Clone, Copy, Default)]
pub(crate) struct Timers {
    /// From a node's change until the coordinator has heard of it.
    pub(crate) report: Duration,
    /// From one step of a task to the next: a pull, a checker and two dispatches.
    pub(crate) round: Duration,
    /// The waits in a whole change, without its loads: three passes of the observer and six rounds.
    pub(crate) reaction: Duration,
    /// From a node's death until the coordinator has noticed: its lease, and a retry.
    pub(crate) detection: Duration,
    /// How long a drained node may wait until it is given to another replica.
    pub(crate) regrouping: Duration,
    /// How old the newest row that a read lacks may be.
    pub(crate) staleness: Duration,
    /// A read that takes longer hangs. It allows for dials and a retry on a slow network.
    pub(crate) read_patience: Duration,
    /// A round trip that takes this long can make a dial fail.
    pub(crate) dial: Duration,
    /// A failed pull can take this long to give up.
    pub(crate) pull_timeout: Duration,
    /// A round trip that takes this long can close a connection.
    pub(crate) keep_alive: Duration,
    /// The longest time that a packet takes with no fault.
    pub(crate) latency: Duration,
}

impl Timers {
    pub(crate) fn new(settings: &MilvusSettings, latency: Duration) -> Self {
        let checker = (settings.check_segment_interval.max(settings.check_channel_interval))
            .max(settings.check_leader_interval)
            .max(settings.check_balance_interval);
        // Before 2.6.20 it is the pulls that dispatch.
        let dispatch = settings.dispatch_interval.max(settings.dist_pull_interval);
        let round = settings.dist_pull_interval + checker + dispatch * 2 + latency * 8;
        Self {
            report: settings.dist_pull_interval * 2 + latency * 4,
            round,
            reaction: settings.update_next_target_interval * 3 + round * 6,
            detection: settings.session_ttl + settings.grpc_max_backoff + round,
            regrouping: settings.check_replica_interval,
            staleness: GRACEFUL_TIME + latency * 8,
            read_patience: READ_PATIENCE + latency * 16,
            dial: settings.grpc_dial_timeout,
            pull_timeout: settings.dist_request_timeout,
            keep_alive: settings.grpc_keep_alive_timeout,
            latency,
        }
    }

    /// The waits between a node's death and the repair of its shards.
    pub(crate) fn recovery(&self) -> Duration {
        self.detection + self.reaction
    }
}
