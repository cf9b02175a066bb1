//! What each value of the switch `client` means to the proxy.

use std::time::Duration;

use shardstorm_types::{Client, ErrorCode, MilvusSettings};

/// The pause after a first failure. It doubles after each further one, up to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// The default of Milvus's retry package.
const FETCH_ATTEMPTS: u32 = 10;

/// Three health probes, each of which times out after 3 s.
const PROBES_TIME: Duration = Duration::from_secs(9);

/// Milvus's default for `proxy.replicaBlacklistDuration`.
const SHUN_TIME: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub(super) struct Rules {
    client: Client,
    retries: u32,
}

impl Rules {
    pub(super) fn new(client: Client, settings: &MilvusSettings) -> Self {
        Self { client, retries: settings.retries_on_replica.max(1) }
    }

    /// A shard's attempts, given how many leaders it had when the read began.
    pub(super) fn attempts(self, leaders: usize) -> u32 {
        let leaders = leaders as u32;
        match self.client {
            Client::TwoRounds => 2 * leaders.max(1),
            Client::Bare | Client::OnceEach | Client::PerLeader => self.retries * leaders.max(1),
            Client::FixedCount => self.retries.max(leaders),
            Client::Proxy | Client::Shunning => self.retries + leaders,
        }
    }

    /// The pause that follows a failure, given how many came before it.
    pub(super) fn pause(self, failures: u32) -> Duration {
        match self.client {
            Client::TwoRounds => Duration::ZERO,
            _ => FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(failures)).min(LONGEST_PAUSE),
        }
    }

    /// The pause before the coordinator is asked for leaders again. With `None`, it is not.
    pub(super) fn pause_before_refetch(self, failures: u32, error: ErrorCode) -> Option<Duration> {
        let retries = !matches!(self.client, Client::TwoRounds | Client::Bare)
            && error != ErrorCode::CollectionNotLoaded;
        (retries && failures + 1 < FETCH_ATTEMPTS).then(|| self.pause(failures))
    }

    /// Whether one attempt is as many calls as `grpc.client.maxMaxAttempts` allows, or just one.
    pub(super) fn repeats_calls(self) -> bool {
        !matches!(self.client, Client::TwoRounds | Client::Proxy | Client::Shunning)
    }

    /// Whether a read goes back to the leaders that have failed it, once there is no other.
    pub(super) fn asks_twice(self) -> bool {
        !matches!(self.client, Client::Bare | Client::OnceEach)
    }

    /// Whether each attempt looks at the cache. Otherwise a read keeps the leaders that it began
    /// with, and drops the cache when those have all failed.
    pub(super) fn follows_cache(self) -> bool {
        !matches!(self.client, Client::Bare | Client::OnceEach | Client::PerLeader)
    }

    pub(super) fn takes_unserviceable_leaders(self) -> bool {
        matches!(self.client, Client::FixedCount | Client::Proxy | Client::Shunning)
    }

    /// Whether the coordinator tells the proxy when the leaders change.
    pub(super) fn hears_of_changes(self) -> bool {
        self.client != Client::Bare
    }

    /// How long a call may be unanswered before other reads avoid its node.
    pub(super) fn patience(self) -> Duration {
        match self.client {
            // It picks by the number of calls in flight every time. Later ones mostly take turns.
            Client::Bare => Duration::ZERO,
            _ => PROBES_TIME,
        }
    }

    /// How long all reads of the shard leave out a leader that has failed in this way.
    pub(super) fn shun_time(self, error: ErrorCode) -> Option<Duration> {
        // ServiceUnavailable stands for a failure of the transport, which Milvus does not class.
        let is_passing = error.is_retriable() && error != ErrorCode::ServiceUnavailable;
        (self.client == Client::Shunning && !is_passing).then_some(SHUN_TIME)
    }
}

/// Whether the call itself failed, which drops the cached leaders of the whole collection. A
/// delegator's refusal does not.
pub(super) fn drops_cache(error: ErrorCode) -> bool {
    error.is_retriable() || matches!(error, ErrorCode::NodeNotFound | ErrorCode::NodeNotMatch)
}
