//! What real Milvus can be made to do, and what can be seen of it.

use std::collections::BTreeSet;

use shardstorm_scenarios::schedule::{
    Action, Compaction, Fault, NotFoundMode, Place, Schedule, Start, Target, Workload,
};
use shardstorm_types::settings::{Key, KeyValues, Unit};
use shardstorm_types::{Behavior, Bytes, Check, Mechanism, Profile, Signature};

use crate::protocol::{Machine, Setup};

/// These need events that neither Milvus's API nor its log gives, or faults that are refused.
pub const UNMADE_CHECKS: [Signature; 11] = [
    Signature::by(Check::ReleasedInUse, Mechanism::PinnedRead),
    Signature::of(Check::RefreshOutsideObserver),
    Signature::by(Check::BadPromotion, Mechanism::KnownUnloadable),
    Signature::by(Check::BadPromotion, Mechanism::UncheckedVersion),
    Signature::of(Check::FalseDropSuccess),
    Signature::of(Check::MisroutedDrop),
    Signature::of(Check::ReportStale),
    Signature::of(Check::MemoryLeak),
    Signature::of(Check::OomKill),
    Signature::of(Check::StaleRead),
    Signature::of(Check::NeedlessExit),
];

pub fn can_check(signature: Signature) -> bool {
    !UNMADE_CHECKS.iter().any(|unmade| unmade.covers(signature))
}

/// The modelled keys that 2.3.5 has with the same meaning.
const KEYS: &[&str] = &[
    "common.gracefulStopTimeout",
    "common.session.ttl",
    "dataCoord.gc.dropTolerance",
    "dataCoord.gc.interval",
    "proxy.retryTimesOnReplica",
    "queryCoord.NextTargetSurviveTime",
    "queryCoord.UpdateNextTargetInterval",
    "queryCoord.autoBalance",
    "queryCoord.autoBalanceChannel",
    "queryCoord.brokerTimeout",
    "queryCoord.channelTaskTimeout",
    "queryCoord.checkIndexInterval",
    "queryCoord.checkNodeInReplicaInterval",
    "queryCoord.checkSegmentInterval",
    "queryCoord.distPullInterval",
    "queryCoord.globalRowCountFactor",
    "queryCoord.leaderViewUpdateInterval",
    "queryCoord.loadTimeoutSeconds",
    "queryCoord.overloadedMemoryThresholdPercentage",
    "queryCoord.reverseUnBalanceTolerationFactor",
    "queryCoord.scoreUnbalanceTolerationFactor",
    "queryCoord.segmentTaskTimeout",
    "quotaAndLimits.limitWriting.memProtection.enabled",
    "quotaAndLimits.limitWriting.memProtection.queryNodeMemoryHighWaterLevel",
    "quotaAndLimits.limitWriting.memProtection.queryNodeMemoryLowWaterLevel",
];

/// 2.3.5 reads the first for both checkers. Only while it is unset does each have its own default.
const CHANNEL_INTERVAL: &str = "queryCoord.checkChannelInterval";
const BALANCE_INTERVAL: &str = "queryCoord.checkBalanceInterval";

const MOST_NODES: u32 = 8;
/// Each has a topic of its own, and the broker is one thread.
const MOST_SHARDS: u32 = 16;
/// Each segment takes a flush and an index build, which is about a quarter of a second.
const MOST_SEGMENTS: usize = 256;
/// IVF_FLAT needs a few rows to be built, and the larger size is sealed whatever the rig asks.
const SEGMENT_SIZES: std::ops::RangeInclusive<Bytes> = Bytes(64 << 10)..=Bytes::mib(512);
/// Bytes a second that the broker's readers keep up with.
pub(crate) const FASTEST_WRITE: Bytes = Bytes::mib(10);
/// What Milvus's other roles, etcd and MinIO use when idle, and what a QueryNode does.
const SHARED_MEMORY: Bytes = Bytes::mib(2048);
const NODE_MEMORY: Bytes = Bytes::mib(400);

/// Says why real Milvus cannot run the schedule, on a machine with this much memory to spare.
pub fn refusal(schedule: &Schedule, behavior: &Behavior, spare: Bytes) -> Option<String> {
    let own = Behavior { milvus: behavior.milvus, ..Profile::MILVUS_2_3.behavior() };
    if *behavior != own {
        return Some("switches other than its own; use `--profile milvus-2.3`".to_owned());
    }
    let schedule = &schedule.clone().under(behavior);
    let steps = schedule.steps.iter().filter_map(|step| match &step.action {
        Action::Workload(workload) => unmade_workload(workload),
        Action::Fault { fault, .. } => unmade_fault(fault),
    });
    let unmade: BTreeSet<_> = (unmade_shapes(schedule).chain(steps))
        .chain(unknown_settings(schedule, behavior))
        .chain(excesses(schedule, spare))
        .collect();
    (!unmade.is_empty()).then(|| unmade.into_iter().collect::<Vec<_>>().join("; "))
}

fn unmade_shapes(schedule: &Schedule) -> impl Iterator<Item = String> {
    let (cluster, collections) = (&schedule.cluster, || schedule.collections.iter());
    let is_cold = schedule.phases.start == Start::Cold;
    let is_mapped = collections().any(|own| own.resident_fraction < 1.0);
    let is_placed = collections().flat_map(|own| &own.places).any(|at| *at != Place::default());
    let uses = [
        ("`cluster.standalone`", cluster.is_standalone),
        ("`cluster.deployed_by`", cluster.deployment.deployer.is_some()),
        ("a collection's `partitions`", collections().any(|own| own.partitions > 1)),
        ("`cluster.pool`", !cluster.pools.is_empty()),
        ("`cluster.storage_speed`", cluster.storage_speed.is_some()),
        ("`cluster.disk`", cluster.machine.disk.is_some()),
        ("`cluster.load_contention`", cluster.machine.load_contention.is_some()),
        ("`cluster.collection_overhead`", cluster.machine.collection_overhead > Bytes::ZERO),
        ("`run.start = \"cold\"` (use `loaded = false` and a `load`)", is_cold),
        ("a collection's `indexes`", collections().any(|own| !own.indexes.is_empty())),
        ("a collection's `resident_fraction`", is_mapped),
        ("a collection's `replica_nodes`", collections().any(|own| !own.replica_nodes.is_empty())),
        ("a `shard` or `nodes` in a `segment_list`", is_placed),
    ];
    uses.into_iter().filter(|&(_, is_used)| is_used).map(|(what, _)| what.to_owned())
}

fn unmade_workload(workload: &Workload) -> Option<String> {
    use Workload as W;
    let what = match *workload {
        W::Insert { flush_lag, .. } if !flush_lag.is_zero() => "`insert` with a `flush_lag`",
        W::Insert { rate, .. } if rate > FASTEST_WRITE => "`insert` at over 10 MiB/s",
        W::Compact { build_time, .. } if !build_time.is_zero() => "`compact` with a `build_time`",
        W::Compact { compaction: Compaction::Rewrite { shard: None, fraction: 1.0 }, .. } => {
            return None;
        }
        W::Compact { .. } => "`compact` of part of a collection (use `fraction = 1.0`)",
        W::Insert { .. } | W::Import { .. } | W::Load { .. } | W::Release { .. } => return None,
        W::Scale { .. } | W::RollingRestart { .. } => return None,
        _ => return Some(format!("`{}`", workload.kind())),
    };
    Some(what.to_owned())
}

fn unmade_fault(fault: &Fault) -> Option<String> {
    use Fault as F;
    let kind = fault.kind();
    match *fault {
        F::MemoryPressure { other_process: true, .. } => {
            Some(format!("`{kind}` by another process"))
        }
        F::Crash { target } | F::Stop { target, .. } | F::Pause { target } => {
            (target == Target::Meta).then(|| format!("`{kind}` on `meta`"))
        }
        F::SegmentNotFound { mode: NotFoundMode::Spurious, .. } => {
            Some(format!("`{kind}` in the mode `spurious`"))
        }
        F::SegmentNotFound { .. } | F::StaleWorker { .. } => None,
        F::MemoryLimit { .. } | F::MemoryPressure { .. } => None,
        F::SlowLoad { .. } | F::HangLoad { .. } => None,
        _ => Some(format!("`{kind}`")),
    }
}

/// The behaviour's keys, with the schedule's own on top.
fn key_values(schedule: &Schedule, behavior: &Behavior) -> KeyValues {
    schedule.milvus.iter().fold(behavior.milvus, |values, (name, &value)| values.with(name, value))
}

/// The keys that give 2.3.5 these values. It has the others by default, or not at all.
fn passed_keys(values: &KeyValues) -> Vec<&'static str> {
    let is_shared = values.get(CHANNEL_INTERVAL) == values.get(BALANCE_INTERVAL);
    KEYS.iter().copied().chain(is_shared.then_some(CHANNEL_INTERVAL)).collect()
}

fn unknown_settings(schedule: &Schedule, behavior: &Behavior) -> impl Iterator<Item = String> {
    let values = key_values(schedule, behavior);
    let passed = passed_keys(&values);
    let changed = values.changes_from(&Profile::MILVUS_2_3.behavior().milvus);
    changed.filter_map(move |(&Key { name, unit, .. }, value)| {
        let is_fraction =
            matches!(unit, Unit::Seconds | Unit::Milliseconds) && value.fract() != 0.0;
        let read_as = if name == BALANCE_INTERVAL { CHANNEL_INTERVAL } else { name };
        if passed.contains(&read_as) {
            is_fraction.then(|| format!("a `{name}` that is not a whole number"))
        } else if read_as == CHANNEL_INTERVAL {
            Some(format!("`{CHANNEL_INTERVAL}` apart from `{BALANCE_INTERVAL}` (set both alike)"))
        } else {
            Some(format!("the setting `{name}`"))
        }
    })
}

fn excesses(schedule: &Schedule, spare: Bytes) -> impl Iterator<Item = String> {
    let mut sizes: Vec<_> =
        schedule.collections.iter().flat_map(|c| &c.segments).copied().collect();
    let (mut segments, mut live) = (sizes.len(), sizes.iter().copied().sum::<Bytes>());
    let (mut stored, mut nodes) = (live, schedule.cluster.nodes);
    let mut replicas = schedule.collections.iter().map(|own| own.replicas).max().unwrap_or(1);
    for step in &schedule.steps {
        let Action::Workload(workload) = &step.action else { continue };
        let before = live;
        match *workload {
            Workload::Import { segments: ref added, .. } => {
                sizes.extend(added);
                segments += added.len();
                live += added.iter().copied().sum();
            }
            Workload::Insert { rate, flush_at, over, .. } => {
                let written = rate.scaled(over.as_secs_f64());
                sizes.push(flush_at);
                segments += (written.0 / flush_at.0) as usize;
                live += written;
            }
            Workload::Compact { .. } => stored += live,
            Workload::Scale { nodes: more, .. } => nodes = nodes.max(more),
            Workload::Load { replicas: more, .. } => replicas = replicas.max(more.unwrap_or(0)),
            _ => {}
        }
        stored += live - before;
    }
    // The object store is in memory, and keeps each segment twice: as rows and as an index. A node
    // holds a compaction's inputs beside its outputs, and a rollout adds one node.
    let need = SHARED_MEMORY
        + NODE_MEMORY.scaled((nodes + 1).into())
        + (stored + live.scaled(replicas.into())).scaled(2.0);
    let shards: u32 = schedule.collections.iter().map(|own| own.shards).sum();
    let (least, most) = (SEGMENT_SIZES.start(), SEGMENT_SIZES.end());
    [
        (nodes > MOST_NODES).then(|| format!("{nodes} nodes (the limit is {MOST_NODES})")),
        (shards > MOST_SHARDS)
            .then(|| format!("{shards} shards in all (the limit is {MOST_SHARDS})")),
        (segments > MOST_SEGMENTS)
            .then(|| format!("{segments} segments (the limit is {MOST_SEGMENTS})")),
        (sizes.iter().any(|size| !SEGMENT_SIZES.contains(size)))
            .then(|| format!("a segment that is not between {least} and {most}")),
        (need > spare).then(|| {
            format!("data that needs {need} of memory (this machine has {spare} to spare)")
        }),
    ]
    .into_iter()
    .flatten()
}

pub(crate) fn setup(schedule: &Schedule, behavior: &Behavior) -> Setup {
    let mut values = key_values(schedule, behavior);
    let erases = |action: &Action| {
        matches!(action, Action::Fault { fault: Fault::SegmentNotFound { .. }, .. })
    };
    if schedule.steps.iter().any(|step| erases(&step.action)) {
        // Only Milvus's garbage collector can erase a segment, and it reads these once.
        values = values.with("dataCoord.gc.interval", 1.0).with("dataCoord.gc.dropTolerance", 1.0);
    }
    let passed = passed_keys(&values);
    let known = values.iter().filter(|(key, _)| passed.contains(&key.name));
    let (settings, machine) = (values.settings(), schedule.cluster.machine);
    Setup {
        settings: known.map(|(key, value)| (key.name.to_owned(), key.spell(value))).collect(),
        shards: schedule.collections.iter().map(|own| own.shards).sum(),
        machine: Machine {
            memory: machine.memory,
            fixed_memory: machine.fixed_memory(),
            load_overhead: machine.load_overhead,
            load_speed: machine.load_speed,
        },
        dist_pull_interval: settings.dist_pull_interval,
        graceful_stop_timeout: settings.graceful_stop_timeout,
    }
}

#[cfg(test)]
mod tests {
    use shardstorm_scenarios::Scenario;
    use shardstorm_types::Seed;

    use super::*;

    const SMALL: &str = "format = 1\n[run]\nduration = '30s'\n[[collection]]\nsegments = 4\nsegment_size = '1MiB'\n";

    fn refused(more: &str, profile: Profile, spare: Bytes) -> Option<String> {
        let scenario =
            Scenario::parse("test", format!("{SMALL}{}", more.replace("; ", "\n"))).unwrap();
        refusal(&scenario.schedule(Seed(0)), &profile.behavior(), spare)
    }

    #[test]
    fn whatever_cannot_be_made_is_refused_by_name() {
        assert_eq!(refused("", Profile::MILVUS_2_3, Bytes::gib(8)), None);
        for (more, named) in [
            ("[[fault]]; kind = 'partition'", "`partition`"),
            ("[[fault]]; kind = 'crash'; target = 'meta'", "`crash` on `meta`"),
            ("[[workload]]; kind = 'upsert'", "`upsert`"),
            ("[[workload]]; kind = 'compact'; inputs = 2", "`compact` of part"),
            ("[[workload]]; kind = 'import'; size = '2GiB'", "not between"),
            ("[cluster]; storage_speed = '1GB/s'", "`cluster.storage_speed`"),
            ("[milvus]; 'queryCoord.dispatchInterval' = 100", "`queryCoord.dispatchInterval`"),
            ("[milvus]; 'common.session.ttl' = 2.5", "not a whole number"),
            ("[milvus]; 'queryCoord.checkChannelInterval' = 500", "set both alike"),
            ("[milvus]; 'queryCoord.checkBalanceInterval' = 500", "set both alike"),
        ] {
            let why = refused(more, Profile::MILVUS_2_3, Bytes::gib(64)).unwrap();
            assert!(why.contains(named), "{why}");
        }
        assert!(refused("", Profile::PROPOSED, Bytes::gib(8)).unwrap().contains("milvus-2.3"));
        assert!(refused("", Profile::MILVUS_2_3, Bytes::gib(2)).unwrap().contains("to spare"));
    }

    #[test]
    fn the_key_that_also_paces_the_balancer_is_passed_on_only_if_both_checkers_have_its_value() {
        let passed = |more: &str| {
            let schedule =
                Scenario::parse("test", format!("{SMALL}{more}")).unwrap().schedule(Seed(0));
            let behavior = Profile::MILVUS_2_3.behavior();
            assert_eq!(refusal(&schedule, &behavior, Bytes::gib(8)), None);
            setup(&schedule, &behavior).settings
        };
        let by_default = passed("");
        assert_eq!(by_default.get(CHANNEL_INTERVAL), None);
        assert_eq!(by_default["queryCoord.autoBalance"], "true");
        assert_eq!(
            passed(&format!("[milvus]\n'{BALANCE_INTERVAL}' = 1000"))[CHANNEL_INTERVAL],
            "1000"
        );
    }

    #[test]
    fn every_key_that_is_passed_on_is_a_modelled_one() {
        assert!(KEYS.iter().all(|&name| Key::find(name).is_some_and(|key| key.name == name)));
    }
}
