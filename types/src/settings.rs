//! The Milvus configuration keys that the services read, with Milvus's names and units.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use strum::{Display, EnumString, FromRepr, VariantNames};

/// Milvus's default for `common.gracefulTime`: how old a read's data may be under bounded staleness.
pub const GRACEFUL_TIME: Duration = Duration::from_secs(5);

/// How a key's value is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Seconds,
    Milliseconds,
    /// A whole number.
    Count,
    Factor,
    Percent,
    /// `true` or `false`, which stand as 1 and 0 among the numbers here.
    Flag,
    /// One of [`Balancer`]'s names, which stands as its place among them.
    Balancer,
    /// One of [`Warmup`]'s names, likewise.
    Warmup,
}

/// When tiered storage fetches a part of a segment.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Display,
    EnumString,
    FromRepr,
    VariantNames,
    serde::Serialize,
    serde::Deserialize,
)]
#[strum(serialize_all = "lowercase")]
pub enum Warmup {
    /// During the load.
    Sync,
    /// Just after the load.
    Async,
    /// When a read first needs it.
    Disable,
}

/// The values of `queryCoord.balancer` that are modelled.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Display,
    EnumString,
    FromRepr,
    VariantNames,
    serde::Serialize,
    serde::Deserialize,
)]
pub enum Balancer {
    #[strum(serialize = "ScoreBasedBalancer")]
    ScoreBased,
    /// With enough nodes, each shard has nodes of its own.
    #[strum(serialize = "ChannelLevelScoreBalancer")]
    ChannelLevel,
}

/// One modelled key.
#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub name: &'static str,
    pub unit: Unit,
    /// The default release's, from its `milvus.yaml`, else from its code.
    pub default: f64,
    pub min: f64,
    pub max: f64,
    set: fn(&mut MilvusSettings, f64),
}

impl Key {
    /// Looks a key up as Milvus does, ignoring case, dots, underscores and slashes.
    pub fn find(name: &str) -> Option<&'static Self> {
        static BY_PLAIN_NAME: LazyLock<BTreeMap<String, &Key>> =
            LazyLock::new(|| KEYS.iter().map(|key| (Key::plain(key.name), key)).collect());
        BY_PLAIN_NAME.get(&Self::plain(name)).copied()
    }

    /// What is left of a name when Milvus compares it.
    pub fn plain(name: &str) -> String {
        name.to_lowercase().replace(['.', '_', '/'], "")
    }

    /// Sets this key to a value in its own unit, which the caller has checked against the bounds.
    pub fn set(&self, settings: &mut MilvusSettings, value: f64) {
        (self.set)(settings, value);
    }

    /// A value as files and options write it, without quotes.
    pub fn spell(&self, value: f64) -> String {
        match self.unit {
            Unit::Flag => (value != 0.0).to_string(),
            Unit::Balancer => Balancer::VARIANTS[value as usize].to_owned(),
            Unit::Warmup => Warmup::VARIANTS[value as usize].to_owned(),
            _ => value.to_string(),
        }
    }

    /// The reverse of [`Self::spell`]. `None` for a value that the key cannot have.
    pub fn read(&self, spelled: &str) -> Option<f64> {
        let value = match self.unit {
            Unit::Flag => spelled.parse::<bool>().ok()?.into(),
            Unit::Balancer => (spelled.parse::<Balancer>().ok()? as u8).into(),
            Unit::Warmup => (spelled.parse::<Warmup>().ok()? as u8).into(),
            _ => spelled.parse().ok()?,
        };
        (self.min..=self.max).contains(&value).then_some(value)
    }
}

/// A number for each of [`KEYS`], in its own unit. This is the form in which a profile has them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct KeyValues([f64; KEYS.len()]);

/// Every value has been checked against its key's bounds, so none is NaN.
impl Eq for KeyValues {}

impl Default for KeyValues {
    fn default() -> Self {
        Self(std::array::from_fn(|place| KEYS[place].default))
    }
}

impl KeyValues {
    pub fn iter(&self) -> impl Iterator<Item = (&'static Key, f64)> + use<> {
        KEYS.iter().zip(self.0)
    }

    /// `name` is a [`Key::name`].
    pub fn get(&self, name: &str) -> f64 {
        self.0[Self::place_of(name)]
    }

    /// `name` is a [`Key::name`].
    pub fn with(mut self, name: &str, value: f64) -> Self {
        self.0[Self::place_of(name)] = value;
        self
    }

    fn place_of(name: &str) -> usize {
        KEYS.iter().position(|key| key.name == name).expect("the name is that of a key")
    }

    pub fn changes_from(&self, base: &Self) -> impl Iterator<Item = (&'static Key, f64)> + use<> {
        let values = self.iter().zip(base.0);
        values.filter(|&((_, own), base)| own != base).map(|(changed, _)| changed)
    }

    pub fn settings(&self) -> MilvusSettings {
        let mut settings = MilvusSettings::default();
        self.iter().for_each(|(key, value)| key.set(&mut settings, value));
        settings
    }
}

macro_rules! convert {
    (Seconds, $value:expr) => {
        Duration::from_millis(($value * 1000.0_f64).round() as u64)
    };
    (Milliseconds, $value:expr) => {
        Duration::from_millis(f64::round($value) as u64)
    };
    (Count, $value:expr) => {
        $value as u32
    };
    (Factor, $value:expr) => {
        $value
    };
    (Percent, $value:expr) => {
        $value / 100.0
    };
    (Flag, $value:expr) => {
        $value != 0.0
    };
    (Balancer, $value:expr) => {
        Balancer::from_repr($value as usize).expect("the key's bounds are those of the names")
    };
    (Warmup, $value:expr) => {
        Warmup::from_repr($value as usize).expect("the key's bounds are those of the names")
    };
}

/// The type of a field, by the name of its key's [`Unit`].
mod field_type {
    pub(super) type Seconds = std::time::Duration;
    pub(super) type Milliseconds = std::time::Duration;
    pub(super) type Count = u32;
    pub(super) type Factor = f64;
    pub(super) type Percent = f64;
    pub(super) type Flag = bool;
    pub(super) type Balancer = super::Balancer;
    pub(super) type Warmup = super::Warmup;
}

macro_rules! settings {
    ($($field:ident: $name:literal, $unit:ident, $default:literal, $min:literal..=$max:expr;)+) => {
        /// A value for every modelled key. Percentages are held as fractions.
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        pub struct MilvusSettings { $(pub $field: field_type::$unit,)+ }

        impl Default for MilvusSettings {
            fn default() -> Self {
                Self { $($field: convert!($unit, $default),)+ }
            }
        }

        pub const KEYS: &[Key] = &[$(Key {
            name: $name,
            unit: Unit::$unit,
            default: $default,
            min: $min,
            max: $max,
            set: |settings, value| settings.$field = convert!($unit, value),
        },)+];
    };
}

const MONTH_S: f64 = 30.0 * 86_400.0;
const MONTH_MS: f64 = MONTH_S * 1000.0;

settings! {
    next_target_survive_time: "queryCoord.NextTargetSurviveTime", Seconds, 300.0, 0.1..=MONTH_S;
    update_next_target_interval: "queryCoord.UpdateNextTargetInterval", Seconds, 10.0, 0.05..=MONTH_S;
    need_segment_data_ready: "queryCoord.updateTargetNeedSegmentDataReady", Flag, 1.0, 0.0..=1.0;
    load_timeout: "queryCoord.loadTimeoutSeconds", Seconds, 600.0, 1.0..=MONTH_S;
    check_segment_interval: "queryCoord.checkSegmentInterval", Milliseconds, 1000.0, 10.0..=MONTH_MS;
    check_channel_interval: "queryCoord.checkChannelInterval", Milliseconds, 1000.0, 10.0..=MONTH_MS;
    check_index_interval: "queryCoord.checkIndexInterval", Milliseconds, 10000.0, 10.0..=MONTH_MS;
    check_balance_interval: "queryCoord.checkBalanceInterval", Milliseconds, 300.0, 10.0..=MONTH_MS;
    auto_balance_interval: "queryCoord.autoBalanceInterval", Milliseconds, 3000.0, 0.0..=MONTH_MS;
    check_leader_interval: "queryCoord.leaderViewUpdateInterval", Seconds, 1.0, 0.01..=MONTH_S;
    dist_pull_interval: "queryCoord.distPullInterval", Milliseconds, 500.0, 10.0..=MONTH_MS;
    dispatch_interval: "queryCoord.dispatchInterval", Milliseconds, 500.0, 10.0..=MONTH_MS;
    dist_request_timeout: "queryCoord.distRequestTimeout", Milliseconds, 5000.0, 10.0..=MONTH_MS;
    broker_timeout: "queryCoord.brokerTimeout", Milliseconds, 5000.0, 10.0..=MONTH_MS;
    segment_task_timeout: "queryCoord.segmentTaskTimeout", Milliseconds, 120000.0, 10.0..=MONTH_MS;
    channel_task_timeout: "queryCoord.channelTaskTimeout", Milliseconds, 60000.0, 10.0..=MONTH_MS;
    task_execution_cap: "queryCoord.taskExecutionCap", Count, 360.0, 1.0..=1e6;
    task_parallelism_factor: "queryCoord.queryNodeTaskParallelismFactor", Factor, 20.0, 0.01..=1000.0;
    channel_task_cap_fraction: "queryCoord.channelTaskCapFraction", Factor, 0.3, 0.0..=1.0;
    exhaustion_penalty: "queryCoord.resourceExhaustionPenaltyDuration", Seconds, 30.0, 0.0..=MONTH_S;
    overloaded_memory_threshold: "queryCoord.overloadedMemoryThresholdPercentage", Percent, 90.0, 1.0..=100.0;
    auto_balance: "queryCoord.autoBalance", Flag, 1.0, 0.0..=1.0;
    auto_balance_channel: "queryCoord.autoBalanceChannel", Flag, 1.0, 0.0..=1.0;
    enable_stopping_balance: "queryCoord.enableStoppingBalance", Flag, 1.0, 0.0..=1.0;
    global_row_count_factor: "queryCoord.globalRowCountFactor", Factor, 0.1, 0.0..=1000.0;
    delegator_overload_factor: "queryCoord.delegatorMemoryOverloadFactor", Factor, 0.1, 0.0..=1000.0;
    unbalance_toleration_factor: "queryCoord.scoreUnbalanceTolerationFactor", Factor, 0.05, 0.0..=1000.0;
    reverse_toleration_factor: "queryCoord.reverseUnBalanceTolerationFactor", Factor, 1.3, 0.0..=1000.0;
    collection_channel_factor: "queryCoord.collectionChannelCountFactor", Factor, 10.0, 1.0..=1e6;
    balance_segment_batch_size: "queryCoord.balanceSegmentBatchSize", Count, 5.0, 1.0..=1e6;
    balance_channel_batch_size: "queryCoord.balanceChannelBatchSize", Count, 1.0, 1.0..=1e6;
    balance_collections_per_round: "queryCoord.balanceCheckCollectionMaxCount", Count, 100.0, 1.0..=1e6;
    balancer: "queryCoord.balancer", Balancer, 1.0, 0.0..=1.0;
    channel_exclusive_factor: "queryCoord.channelExclusiveNodeFactor", Count, 3.0, 1.0..=1e6;
    check_replica_interval: "queryCoord.checkNodeInReplicaInterval", Seconds, 60.0, 0.01..=MONTH_S;
    retries_on_replica: "proxy.retryTimesOnReplica", Count, 5.0, 0.0..=100.0;
    limits_write_rates: "quotaAndLimits.dml.enabled", Flag, 0.0, 0.0..=1.0;
    insert_limit_mib: "quotaAndLimits.dml.insertRate.collection.max", Factor, -1.0, -1.0..=1e9;
    protects_memory: "quotaAndLimits.limitWriting.memProtection.enabled", Flag, 1.0, 0.0..=1.0;
    low_water_level: "quotaAndLimits.limitWriting.memProtection.queryNodeMemoryLowWaterLevel", Factor, 0.85, 0.01..=1.0;
    high_water_level: "quotaAndLimits.limitWriting.memProtection.queryNodeMemoryHighWaterLevel", Factor, 0.95, 0.01..=1.0;
    quota_interval: "quotaAndLimits.quotaCenterCollectInterval", Seconds, 3.0, 0.05..=65536.0;
    segment_max_mib: "dataCoord.segment.maxSize", Count, 1024.0, 1.0..=1e6;
    disk_segment_max_mib: "dataCoord.segment.diskSegmentMaxSize", Count, 2048.0, 1.0..=1e6;
    most_growing_mib: "dataCoord.sealPolicy.channel.growingSegmentsMemSize", Count, 4096.0, 1.0..=1e6;
    flush_memory_level: "streaming.flush.memoryThreshold", Factor, 0.6, 0.01..=1.0;
    flush_growing_level: "streaming.flush.growingSegmentBytesHwmThreshold", Factor, 0.2, 0.01..=1.0;
    small_proportion: "dataCoord.segment.smallProportion", Factor, 0.5, 0.0..=1.0;
    compactable_proportion: "dataCoord.segment.compactableProportion", Factor, 0.85, 0.0..=1.0;
    fewest_to_merge: "dataCoord.compaction.min.segment", Count, 3.0, 2.0..=4096.0;
    mix_trigger_interval: "dataCoord.compaction.mix.triggerInterval", Seconds, 60.0, 1.0..=MONTH_S;
    deleted_ratio_threshold: "dataCoord.compaction.single.ratio.threshold", Factor, 0.2, 0.001..=1.0;
    level_zero_trigger_interval: "dataCoord.compaction.levelzero.triggerInterval", Seconds, 10.0, 1.0..=MONTH_S;
    level_zero_min_bytes: "dataCoord.compaction.levelzero.forceTrigger.minSize", Count, 8388608.0, 1.0..=4e9;
    level_zero_min_logs: "dataCoord.compaction.levelzero.forceTrigger.deltalogMinNum", Count, 10.0, 1.0..=1e6;
    mix_slots: "dataCoord.slot.mixCompactionUsage", Count, 4.0, 1.0..=1e6;
    level_zero_slots: "dataCoord.slot.l0DeleteCompactionUsage", Count, 8.0, 1.0..=1e6;
    data_node_slots: "dataNode.slot.slotCap", Count, 16.0, 1.0..=1e6;
    max_disk_usage: "queryNode.maxDiskUsagePercentage", Percent, 95.0, 1.0..=100.0;
    maps_vectors: "queryNode.mmap.vectorField", Flag, 1.0, 0.0..=1.0;
    evicts: "queryNode.segcore.tieredStorage.evictionEnabled", Flag, 0.0, 0.0..=1.0;
    vector_index_warmup: "queryNode.segcore.tieredStorage.warmup.vectorIndex", Warmup, 0.0, 0.0..=2.0;
    vector_field_warmup: "queryNode.segcore.tieredStorage.warmup.vectorField", Warmup, 2.0, 0.0..=2.0;
    scalar_field_warmup: "queryNode.segcore.tieredStorage.warmup.scalarField", Warmup, 0.0, 0.0..=2.0;
    session_ttl: "common.session.ttl", Seconds, 15.0, 1.0..=MONTH_S;
    graceful_stop_timeout: "common.gracefulStopTimeout", Seconds, 1800.0, 0.0..=MONTH_S;
    reader_wait_timeout: "common.locks.maxWLockConditionalWaitTime", Seconds, 600.0, 0.1..=MONTH_S;
    gc_interval: "dataCoord.gc.interval", Seconds, 3600.0, 0.1..=MONTH_S;
    gc_drop_tolerance: "dataCoord.gc.dropTolerance", Seconds, 10800.0, 0.0..=MONTH_S;
    grpc_max_attempts: "grpc.client.maxMaxAttempts", Count, 10.0, 1.0..=1000.0;
    grpc_initial_backoff: "grpc.client.initialBackoff", Seconds, 0.2, 0.01..=3600.0;
    grpc_max_backoff: "grpc.client.maxBackoff", Seconds, 10.0, 0.01..=3600.0;
    grpc_dial_timeout: "grpc.client.dialTimeout", Milliseconds, 200.0, 1.0..=3.6e6;
    grpc_keep_alive_time: "grpc.client.keepAliveTime", Milliseconds, 10000.0, 100.0..=MONTH_MS;
    grpc_keep_alive_timeout: "grpc.client.keepAliveTimeout", Milliseconds, 20000.0, 100.0..=MONTH_MS;
}

/// Real Milvus keys about the query path that have no effect on these services.
pub const UNMODELLED_KEYS: &[&str] = &[
    "queryCoord.checkInterval",
    "queryCoord.heatbeatWarningLag",
    "queryCoord.heartbeatAvailableInterval",
    "queryNode.loadMemoryUsageFactor",
    "queryNode.segcore.interimIndex.memExpansionRate",
    "querynode.deltaDataExpansionRate",
    "proxy.partialResultRequiredDataRatio",
];

/// These tune the cache of tiered storage, whose hits and misses no run has. A scenario may set them,
/// since they come with the keys that do count.
pub const CACHE_KEYS: &[&str] = &[
    "queryNode.segcore.tieredStorage.warmup.scalarIndex",
    "queryNode.segcore.tieredStorage.memoryLowWatermarkRatio",
    "queryNode.segcore.tieredStorage.memoryHighWatermarkRatio",
    "queryNode.segcore.tieredStorage.diskLowWatermarkRatio",
    "queryNode.segcore.tieredStorage.diskHighWatermarkRatio",
    "queryNode.segcore.tieredStorage.evictableMemoryCacheRatio",
    "queryNode.segcore.tieredStorage.evictableDiskCacheRatio",
    "queryNode.segcore.tieredStorage.backgroundEvictionEnabled",
    "queryNode.segcore.tieredStorage.evictionIntervalMs",
    "queryNode.segcore.tieredStorage.cacheTtl",
    "queryNode.segcore.tieredStorage.storageUsageTrackingEnabled",
];

impl MilvusSettings {
    /// The bytes a second that a collection may insert. By default there is no limit.
    pub fn insert_limit(&self) -> Option<f64> {
        (self.limits_write_rates && self.insert_limit_mib >= 0.0)
            .then_some(self.insert_limit_mib * f64::from(1 << 20))
    }

    /// Whether a node that is this full has any effect on writes.
    pub fn limits_writes_at(&self, water_level: f64) -> bool {
        let share = self.write_share(water_level);
        share == 0.0 || (share < 1.0 && self.insert_limit().is_some())
    }

    /// The share of its rate limit that a collection keeps while one of its nodes is this full. At 0
    /// its writes are denied, even if it has no limit.
    pub fn write_share(&self, water_level: f64) -> f64 {
        let (low, high) = (self.low_water_level, self.high_water_level);
        match water_level {
            _ if !self.protects_memory => 1.0,
            level if level >= high => 0.0,
            level if level <= low => 1.0,
            level => (high - level) / (high - low),
        }
    }

    /// The longest time between two rounds of any checker.
    pub fn slowest_checker_interval(&self) -> Duration {
        (self.check_segment_interval.max(self.check_channel_interval))
            .max(self.check_leader_interval)
            .max(self.check_index_interval)
            .max(self.check_balance_interval)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_match_as_in_milvus_and_keep_their_units() {
        let mut settings = MilvusSettings::default();
        Key::find("QUERYCOORD_CHECK_INDEX_INTERVAL").unwrap().set(&mut settings, 250.0);
        Key::find("querycoord.nexttargetsurvivetime").unwrap().set(&mut settings, 1.5);
        assert_eq!(settings.check_index_interval, Duration::from_millis(250));
        assert_eq!(settings.next_target_survive_time, Duration::from_millis(1500));
        assert!(Key::find("queryCoord.check-index-interval").is_none());
    }

    #[test]
    fn defaults_are_within_their_bounds() {
        for key in KEYS {
            assert!((key.min..=key.max).contains(&key.default), "{}", key.name);
        }
    }

    #[test]
    fn a_rate_limit_shrinks_from_the_low_water_level_and_is_gone_at_the_high() {
        let shares = |values: KeyValues| {
            [0.85, 0.9, 0.95].map(|level| (values.settings().write_share(level) * 100.0).round())
        };
        assert_eq!(shares(KeyValues::default()), [100.0, 50.0, 0.0]);
        let protects = "quotaAndLimits.limitWriting.memProtection.enabled";
        assert_eq!(shares(KeyValues::default().with(protects, 0.0)), [100.0; 3]);
    }
}
