//! What is known of the cluster in which the incident took place.

use std::collections::BTreeSet;

use shardstorm_import::Options;
use shardstorm_logs::Role;
use shardstorm_scenarios::{Basis, Scenario};
use shardstorm_summary::diagnosis::{Incident, Refusal};
use shardstorm_types::{Bytes, Host, MilvusVersion, Seed};

use crate::causes::Finding;
use crate::evidence::Evidence;
use crate::sign::{Detail, Kind, Sign, Usage, agree};

const USUAL_MEMORY: Bytes = Bytes::gib(16);
/// More would only make the runs slow.
const MOST_SEGMENTS: u32 = 2000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Value<T> {
    Known(T),
    Assumed(T),
}

/// What the options and the imported files say.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Described {
    pub(crate) version: Option<MilvusVersion>,
    nodes: Option<u32>,
    memory: Option<Bytes>,
    is_standalone: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Site {
    pub(crate) version: Value<MilvusVersion>,
    pub(crate) is_standalone: bool,
    pub(crate) nodes: Value<u32>,
    pub(crate) memory: Value<Bytes>,
    pub(crate) shards: Option<u32>,
    pub(crate) replicas: Option<u32>,
    pub(crate) segments: Option<u32>,
    /// What a load reserves on average.
    pub(crate) segment_size: Option<Bytes>,
    /// The least that a node used as it admitted a load.
    pub(crate) least_used: Option<Bytes>,
    /// A node's memory as it last refused a load, and how many segments were refused.
    pub(crate) refusal: Option<(Usage, u32)>,
    /// Of the first cause.
    pub(crate) lasted_seconds: f64,
}

impl<T> Value<T> {
    pub(crate) fn or(known: Option<T>, assumed: T) -> Self {
        known.map_or(Self::Assumed(assumed), Self::Known)
    }

    pub(crate) fn get(self) -> T {
        let (Self::Known(value) | Self::Assumed(value)) = self;
        value
    }

    pub(crate) fn known(self) -> Option<T> {
        match self {
            Self::Known(value) => Some(value),
            Self::Assumed(_) => None,
        }
    }

    pub(crate) fn map<U>(self, change: impl FnOnce(T) -> U) -> Value<U> {
        match self {
            Self::Known(value) => Value::Known(change(value)),
            Self::Assumed(value) => Value::Assumed(change(value)),
        }
    }
}

pub(crate) fn from_mib(mib: f64) -> Bytes {
    Bytes::mib(1).scaled(mib)
}

impl Described {
    pub(crate) fn by_options(Options { version, fleet, .. }: &Options) -> Self {
        Self {
            version: *version,
            nodes: fleet.nodes,
            memory: fleet.memory,
            is_standalone: fleet.is_standalone,
        }
    }

    pub(crate) fn by(scenario: &Scenario, options: &Options) -> Self {
        let inputs = scenario.inputs();
        let is_known = |name: &str| {
            inputs
                .iter()
                .any(|own| own.name == name && matches!(own.basis, Basis::Measured | Basis::Stated))
        };
        let cluster = scenario.schedule(Seed(0)).cluster;
        Self {
            version: options.version.or(is_known("behavior.profile").then(|| scenario.version())),
            nodes: is_known("cluster.nodes").then_some(cluster.nodes),
            memory: is_known("cluster.memory")
                .then(|| cluster.machine_of(Host::QueryNode(1)).memory),
            is_standalone: cluster.is_standalone,
        }
    }
}

impl Site {
    pub(crate) fn of(
        evidence: &Evidence,
        first: &Finding<'_>,
        findings: &[Finding<'_>],
        described: Described,
        options: &Options,
    ) -> Self {
        let start = first.episode.first();
        let collection = first.episode.signs().find_map(|sign| sign.ids.collection);
        let ours = |kind| {
            evidence.of(kind).iter().filter(move |sign| agree(sign.ids.collection, collection))
        };
        let (segments, shards, replicas) = match ours(Kind::LoadTargets)
            .next_back()
            .map(|sign| &sign.detail)
        {
            Some(&Detail::Targets { segments, shards, replicas }) => (segments, shards, replicas),
            _ => (None, None, None),
        };
        let admitted = || ours(Kind::Admission).filter_map(Sign::usage);
        let sizes: Vec<_> = admitted().filter_map(Usage::needed).collect();
        let refusal = findings.iter().find_map(|finding| match &finding.cause {
            Incident::MemoryRefusal(Refusal { segments_refused, .. }) => {
                let last = finding
                    .episode
                    .signs()
                    .rev()
                    .filter_map(Sign::usage)
                    .find(|own| own.total.is_some());
                Some((
                    last.unwrap_or_default(),
                    segments_refused.unwrap_or(1).min(MOST_SEGMENTS.into()) as u32,
                ))
            }
            _ => None,
        });
        let total =
            refusal.and_then(|(usage, _)| usage.total).or_else(|| admitted().next_back()?.total);
        let in_logs = total.map(from_mib).or(evidence.limit_memory).or(evidence.banner_memory);
        let memory = options
            .fleet
            .memory
            .or(in_logs.filter(|&own| (Bytes::mib(64)..Bytes::gib(32 << 10)).contains(&own)));
        let is_standalone = described.is_standalone || evidence.roles.contains(&Role::Standalone);
        let is_of_room =
            matches!(first.cause, Incident::MemoryRefusal(_) | Incident::DiskRefusal(_));
        let replicas = options.data.replicas.or(replicas).map(|count| count.clamp(1, 64));
        let seen = nodes_seen(evidence, start)
            .max(if is_of_room { 1 } else { 2 })
            .max(replicas.unwrap_or(1));
        let nodes = if is_standalone {
            Value::Known(1)
        } else {
            Value::or(described.nodes, seen.min(1024))
        };
        Self {
            version: Value::or(described.version, evidence.clues.likely()),
            is_standalone,
            nodes,
            memory: Value::or(memory.or(described.memory), USUAL_MEMORY),
            shards: options.data.shards.or(shards).map(|count| count.clamp(1, 64)),
            replicas: replicas.filter(|&count| count <= nodes.get()),
            segments: segments.filter(|count| (1..=MOST_SEGMENTS).contains(count)),
            segment_size: (!sizes.is_empty())
                .then(|| from_mib(sizes.iter().sum::<f64>() / sizes.len() as f64)),
            least_used: admitted().filter_map(|own| own.used).min_by(f64::total_cmp).map(from_mib),
            refusal,
            lasted_seconds: first.episode.seconds(),
        }
    }
}

/// Those that took loads, and were up as the incident began. There may be more.
fn nodes_seen(evidence: &Evidence, start: &Sign) -> u32 {
    let nodes = |kind, until| {
        evidence.near(kind, start, f64::NEG_INFINITY, until).iter().filter_map(|sign| sign.ids.node)
    };
    let loading = [Kind::LoadSent, Kind::LoadDone, Kind::MemoryRefused, Kind::DiskRefused];
    let mut seen: BTreeSet<_> = loading.into_iter().flat_map(|kind| nodes(kind, 2.0)).collect();
    for node in nodes(Kind::NodeDown, -1.0) {
        seen.remove(&node);
    }
    seen.len() as u32
}
