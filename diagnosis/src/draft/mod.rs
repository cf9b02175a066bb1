//! The scenario for a cause: the cluster as far as it is known, and the steps that bring the cause about.

mod room;
mod steps;

use std::fmt::Write;

use shardstorm_logs::Role;
use shardstorm_scenarios::syntax::{list, size, text};
use shardstorm_summary::diagnosis::{DenialReason, Drain, Incident, Timeout};
use shardstorm_types::{Bytes, Profile, Signature};

use crate::site::{Site, Value};

const USUAL_SEGMENTS: u32 = 24;
const USUAL_SIZE: Bytes = Bytes::mib(128);
/// The scenario's own default.
const USUAL_BASE: Bytes = Bytes::mib(512);

/// A kind of change that may help. Its overrides depend on the scenario as it is written in the end.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Remedy {
    Nodes,
    Memory,
    Disk,
    SecondReplica,
    Settings(Vec<(&'static str, u64)>),
    PauseBetweenIndexes,
    Upgrade,
    Patches,
}

type Keys = Vec<(&'static str, Value<String>)>;

pub(crate) struct Draft {
    /// What the scenario does, in a sentence.
    story: &'static str,
    cluster: Keys,
    collection: Keys,
    milvus: Keys,
    /// `[run]`, and the tables after it. The logs show none of it directly.
    steps: String,
    /// Whether a finding is the incident's.
    pub(crate) shows: fn(Signature) -> bool,
    /// The smallest change first.
    pub(crate) remedies: Vec<Remedy>,
}

/// `None` for a symptom, and for a cause that the model lacks.
pub(crate) fn of(cause: &Incident, site: &Site) -> Option<Draft> {
    Some(match cause {
        Incident::MemoryRefusal(refusal) => room::memory(site, refusal.during),
        Incident::DiskRefusal(refusal) => room::disk(site, refusal),
        Incident::WriteDenied(denial) if denial.reason == Some(DenialReason::Memory) => {
            room::writes(site, denial)
        }
        Incident::NodeKilled(lost)
        | Incident::NodeUnreachable(lost)
        | Incident::ProcessPanicked(lost)
            if lost
                .pod
                .as_deref()
                .and_then(Role::of)
                .is_some_and(|role| !role.holds_segments()) =>
        {
            return None;
        }
        Incident::NodeKilled(_) | Incident::ProcessPanicked(_) => steps::lost_node(site, "crash"),
        Incident::NodeUnreachable(_) => steps::lost_node(site, "pause"),
        Incident::EarlyRelease(_) => steps::early_release(site),
        Incident::IndexStarvation { .. } => steps::index_starvation(site),
        Incident::TargetStuck(stuck) if stuck.replacements > 0 => steps::churn(site),
        Incident::TargetStuck(stuck) if stuck.segment_not_found.is_some() => {
            steps::erased_segment(site)
        }
        Incident::DrainStuck(Drain { drain_seconds, timed_out, .. }) if !site.is_standalone => {
            steps::stuck_drain(site, drain_seconds.filter(|_| *timed_out))
        }
        Incident::BalanceChurn(_) if !site.is_standalone => steps::balance(site),
        Incident::LoadTimeout(Timeout { unfinished_loads: Some(count @ 1..), .. }) => {
            steps::hung_load(site, *count)
        }
        _ => return None,
    })
}

impl Draft {
    /// A cluster with room to spare. The data is as the logs have it, if that fits.
    fn new(
        site: &Site,
        story: &'static str,
        shows: fn(Signature) -> bool,
        remedies: Vec<Remedy>,
    ) -> Self {
        let mut draft = Self {
            story,
            cluster: Keys::new(),
            collection: Keys::new(),
            milvus: Keys::new(),
            steps: String::new(),
            shows,
            remedies,
        };
        match site.is_standalone {
            true => set(&mut draft.cluster, "standalone", Value::Known(true)),
            false => set(&mut draft.cluster, "nodes", site.nodes),
        }
        set(&mut draft.cluster, "memory", site.memory.map(size));
        set(&mut draft.cluster, "base_memory", Value::Assumed(size(base_memory(site))));
        set(&mut draft.collection, "shards", Value::or(site.shards, 1));
        set(&mut draft.collection, "replicas", Value::or(site.replicas, 1));
        let (segments, each) = roomy_data(site, site.segments.unwrap_or(USUAL_SEGMENTS));
        set(&mut draft.collection, "segments", Value::or(site.segments, segments));
        set(&mut draft.collection, "segment_size", Value::Assumed(size(each)));
        draft
    }

    pub(crate) fn heading(&self) -> String {
        format!(
            "# From an incident's logs. {}\n# Check the values that are marked as assumed.\n",
            self.story
        )
    }

    pub(crate) fn text(&self, site: &Site) -> String {
        let profile =
            vec![("profile", site.version.map(|own| text(&Profile::of(own).to_string())))];
        let mut out = format!("format = 1\ndescription = {}\n", text(self.story));
        let (mut measured, mut assumed) = (Vec::new(), vec!["collection".to_owned()]);
        let tables = [
            ("behavior", &profile),
            ("cluster", &self.cluster),
            ("[collection]", &self.collection),
            ("milvus", &self.milvus),
        ];
        for (table, keys) in tables.into_iter().filter(|(_, keys)| !keys.is_empty()) {
            writeln!(out, "\n[{table}]").expect("it is a string");
            for (key, value) in keys {
                let (names, mark) = match value {
                    Value::Known(_) => (&mut measured, ""),
                    Value::Assumed(_) => (&mut assumed, " # assumed"),
                };
                if ["behavior", "cluster"].contains(&table) {
                    names.push(format!("{table}.{key}"));
                }
                let key = if key.contains('.') { text(key) } else { (*key).to_owned() };
                writeln!(out, "{key} = {}{mark}", value.clone().get()).expect("it is a string");
            }
        }
        let steps = ["workload", "fault"]
            .into_iter()
            .filter(|kind| self.steps.contains(&format!("[[{kind}]]")));
        assumed.extend(steps.chain(["milvus"]).map(str::to_owned));
        let [measured, assumed] =
            [measured, assumed].map(|names| list(names.iter().map(|name| text(name))));
        out + &format!(
            "\n[inputs]\nmeasured = {measured}\nassumed = {assumed}\n\n# The rest is assumed: logs show what steps lead to, and not the steps.\n{}",
            self.steps
        )
    }
}

fn set(keys: &mut Keys, key: &'static str, value: Value<impl ToString>) {
    let value = value.map(|own| own.to_string());
    match keys.iter_mut().find(|own| own.0 == key) {
        Some(own) => own.1 = value,
        None => keys.push((key, value)),
    }
}

fn base_memory(site: &Site) -> Bytes {
    USUAL_BASE.min(site.memory.get().scaled(0.25))
}

/// So many segments, at a size with which one node could hold them eight times over, or at the logs' if that is less.
fn roomy_data(site: &Site, segments: u32) -> (u32, Bytes) {
    let room = site.memory.get().scaled(0.9).saturating_sub(base_memory(site));
    let most = room.scaled(
        f64::from(site.nodes.get()) / 8.0 / f64::from(segments * site.replicas.unwrap_or(1)),
    );
    (segments, in_kib(site.segment_size.unwrap_or(USUAL_SIZE).min(most)))
}

/// Rounded down, so that a file shows no odd number of bytes.
fn in_kib(Bytes(bytes): Bytes) -> Bytes {
    Bytes((bytes >> 10).max(1) << 10)
}
