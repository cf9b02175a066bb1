//! Scenarios in which the nodes are as full as the one in the logs.

use shardstorm_scenarios::syntax::{rate, size};
use shardstorm_summary::diagnosis::{Denial, LoadReason, Refusal};
use shardstorm_types::{Bytes, Cause, Mechanism, Signature};

use super::{Draft, Remedy, USUAL_SIZE, base_memory, in_kib, set};
use crate::site::{Site, Value, from_mib};

/// Past this, a node's data is cut into fewer, larger segments.
const MOST_ON_A_NODE: u64 = 100;
const LOAD: &str = "[run]\nduration = \"1m\"\n\n[[workload]]\nkind = \"load\"\n";

pub(super) fn is_out_of_room(found: Signature) -> bool {
    matches!(
        found.cause,
        Some(Cause::InsufficientCapacity | Cause::CapacityDeadlock | Cause::BadPlacement)
    )
}

/// A full node: `held` segments of `size` on top of `base`, with no room for one more.
pub(super) struct Full {
    base: Bytes,
    size: Bytes,
    pub(super) held: u32,
}

impl Full {
    /// Without figures, the node is taken to be at its limit.
    fn new(used: Option<f64>, needed: Option<f64>, limit: Bytes, least_base: Bytes) -> Self {
        let used = used.map_or(limit, from_mib).min(limit);
        let data = used.saturating_sub(least_base);
        let needed = needed.map_or(USUAL_SIZE, from_mib).max(limit - used + Bytes(1024));
        let size = in_kib(needed.max(Bytes(data.0 / MOST_ON_A_NODE)) + Bytes(1023));
        let held = data.0 / size.0;
        Self { base: used - Bytes(held * size.0), size, held: held as u32 }
    }

    /// Writes a node's memory, and returns how it is filled.
    pub(super) fn of_memory(site: &Site, draft: &mut Draft) -> Self {
        let (usage, _) = site.refusal.unwrap_or_default();
        let threshold = usage.threshold.unwrap_or(0.9);
        let limit = site.memory.get().scaled(threshold);
        // Only a first load shows a node with nothing on it.
        let idle =
            site.least_used.filter(|&used| used < Bytes::gib(2)).unwrap_or(base_memory(site));
        // The figures of a node of another size say nothing of this one's use.
        let used = usage.used.filter(|_| usage.total.map(from_mib) == Some(site.memory.get()));
        let full = Self::new(used, usage.needed(), limit, idle);
        set(&mut draft.cluster, "base_memory", Value::Assumed(size(in_kib(full.base))));
        set(&mut draft.collection, "segment_size", Value::Assumed(size(full.size)));
        set(&mut draft.collection, "load_estimate", Value::Assumed(1));
        let percent = Value::or(usage.threshold, threshold).map(|own| (own * 100.0).round());
        set(&mut draft.milvus, "queryCoord.overloadedMemoryThresholdPercentage", percent);
        full
    }
}

pub(super) fn memory(site: &Site, during: Option<LoadReason>) -> Draft {
    let story = match during {
        Some(LoadReason::Compaction) => "A compaction's outputs have no room beside its inputs.",
        Some(LoadReason::Growth) => "New segments find no node with room.",
        Some(LoadReason::FirstLoad) | None => "A collection is loaded, and does not fit in memory.",
    };
    let mut draft = Draft::new(site, story, is_out_of_room, vec![Remedy::Nodes, Remedy::Memory]);
    let full = Full::of_memory(site, &mut draft);
    let nodes = site.nodes.get().div_ceil(site.replicas.unwrap_or(1));
    let (fitting, refused) = (nodes * full.held, site.refusal.map_or(1, |(_, count)| count));
    let run = "[run]\nduration = \"1m\"\nsettle = \"10m\"\n\n[[workload]]\n";
    let segments = match during {
        Some(LoadReason::Compaction) if fitting >= 4 => {
            draft.steps = format!("{run}kind = \"compact\"\nfraction = 1.0\nat = \"10s\"\n");
            fitting * 3 / 4
        }
        Some(LoadReason::Growth) if fitting >= 4 => {
            let added = refused + fitting / 4;
            draft.steps = format!("{run}kind = \"import\"\nsegments = {added}\nat = \"10s\"\n");
            fitting - fitting / 4
        }
        _ => {
            set(&mut draft.collection, "loaded", Value::or(during.map(|_| false), false));
            draft.steps = LOAD.to_owned();
            (fitting + refused).max(site.segments.filter(|_| during.is_some()).unwrap_or(0))
        }
    };
    set(
        &mut draft.collection,
        "segments",
        Value::or(site.segments.filter(|&own| own == segments), segments),
    );
    draft
}

pub(super) fn disk(site: &Site, refusal: &Refusal) -> Draft {
    let story = "A collection is loaded, and does not fit on the nodes' disks.";
    let mut draft = Draft::new(site, story, is_out_of_room, vec![Remedy::Disk, Remedy::Nodes]);
    let disk =
        Value::or(refusal.total_mib.filter(|&mib| mib >= 1.0).map(from_mib), Bytes::gib(100));
    let threshold = Value::or(refusal.threshold, 0.95);
    let full = Full::new(
        refusal.used_mib,
        refusal.needed_mib,
        disk.get().scaled(threshold.get()),
        Bytes::ZERO,
    );
    // What is left over belongs to the segments too, since a disk has no base.
    let each = in_kib(full.size + Bytes(full.base.0 / u64::from(full.held.max(1))));
    let nodes = site.nodes.get().div_ceil(site.replicas.unwrap_or(1));
    let refused = refusal.segments_refused.unwrap_or(1).min(2000) as u32;
    set(&mut draft.cluster, "disk", disk.map(size));
    set(
        &mut draft.milvus,
        "queryNode.maxDiskUsagePercentage",
        threshold.map(|own| (own * 100.0).round()),
    );
    set(&mut draft.collection, "segments", Value::Assumed(nodes * full.held + refused));
    set(&mut draft.collection, "segment_size", Value::Assumed(size(each)));
    set(&mut draft.collection, "resident_fraction", Value::Assumed(0));
    set(&mut draft.collection, "load_estimate", Value::Assumed(0));
    set(&mut draft.collection, "loaded", Value::Assumed(false));
    draft.steps = LOAD.to_owned();
    draft
}

pub(super) fn writes(site: &Site, denial: &Denial) -> Draft {
    let total = denial.total_mib.filter(|&mib| mib >= 64.0).map(from_mib);
    let site = &Site { memory: total.map_or(site.memory, Value::Known), ..*site };
    let story = "Rows are written to nodes that are nearly full, until writes are denied.";
    let shows = |found: Signature| found.mechanism == Some(Mechanism::DeniedWrites);
    let mut draft = Draft::new(site, story, shows, vec![Remedy::Memory]);
    let memory = site.memory.get();
    let segments = 20 * site.nodes.get() / site.replicas.unwrap_or(1);
    let each = in_kib(memory.scaled(0.84).saturating_sub(base_memory(site)).scaled(0.05));
    set(&mut draft.collection, "segments", Value::Assumed(segments));
    set(&mut draft.collection, "segment_size", Value::Assumed(size(each)));
    set(&mut draft.collection, "load_estimate", Value::Assumed(1));
    // In ten minutes, that is a fifth of the cluster's memory.
    let written = rate(in_kib(memory.scaled(f64::from(segments) / 20.0 / 3000.0)));
    draft.steps = format!(
        "[run]\nduration = \"10m\"\nsettle = \"10m\"\n\n[[workload]]\nkind = \"insert\"\nrate = {written}\nuntil = \"10m\"\n"
    );
    draft
}
