//! Writes a case as format 1. Every value reads back exactly.
//!
//! The list of steps comes last and ends in a bracket, so a file that is cut short anywhere is
//! either not TOML or lacks that list, while any one step is a line that can be deleted.

use std::fmt::{self, Formatter};
use std::time::Duration;

use shardstorm_proto::settings::{Key, Unit};
use shardstorm_proto::{Bytes, Switch};
use strum::IntoEnumIterator;

use super::step_text::step_in_full;
use super::{Case, Setup};
use crate::read::shown;
use crate::schedule::{Cluster, Collection, Phases};

const SIZES_PER_LINE: usize = 6;

impl fmt::Display for Case {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let schedule = &self.schedule;
        writeln!(f, "# A shardstorm case. `shardstorm replay FILE` runs it.\nformat = 1\n")?;
        writeln!(f, "[case]\nscenario = {}", text(&self.scenario))?;
        if let Some(signature) = self.claim.finding() {
            writeln!(f, "finding = \"{signature}\"")?;
        }
        if let Some(probe) = self.claim.probe() {
            writeln!(f, "probe = \"{probe}\"")?;
        }
        writeln!(f, "status = \"{}\"", self.status)?;
        // As text, because TOML's integers are signed.
        writeln!(f, "seed = \"{}\"\ndigest = \"{:016x}\"", schedule.seed, self.digest)?;
        writeln!(f, "version = {}", text(&self.version))?;
        setup(f, "behavior", &self.setup)?;
        if let Some(cure) = &self.passes_with {
            setup(f, "passes_with", cure)?;
        }
        cluster(f, &schedule.cluster)?;
        schedule.collections.iter().try_for_each(|each| collection(f, each))?;
        if !schedule.milvus.is_empty() {
            writeln!(f, "\n[milvus]")?;
        }
        for (&name, &value) in &schedule.milvus {
            match Key::find(name).map(|key| key.unit) {
                Some(Unit::Flag) => writeln!(f, "\"{name}\" = {}", value != 0.0)?,
                _ => writeln!(f, "\"{name}\" = {value}")?,
            }
        }
        phases(f, schedule.phases)?;
        writeln!(f, "\n[schedule]\nsteps = [")?;
        for step in &schedule.steps {
            writeln!(f, "  {},", step_in_full(step, schedule))?;
        }
        writeln!(f, "]")
    }
}

fn setup(f: &mut Formatter<'_>, table: &str, setup: &Setup) -> fmt::Result {
    writeln!(f, "\n[{table}]\nprofile = {}", text(&setup.profile))?;
    Switch::iter().try_for_each(|name| writeln!(f, "{name} = \"{}\"", setup.behavior.get(name)))
}

fn cluster(f: &mut Formatter<'_>, cluster: &Cluster) -> fmt::Result {
    writeln!(f, "\n[cluster]\nnodes = {}", cluster.nodes)?;
    writeln!(f, "streaming_nodes = {}", cluster.streaming_nodes)?;
    writeln!(f, "memory = {}", size(cluster.memory))?;
    writeln!(f, "base_memory = {}", size(cluster.base_memory))?;
    writeln!(f, "cpus = {}", cluster.cpus)?;
    writeln!(f, "load_speed = {}", rate(cluster.load_speed))?;
    writeln!(f, "load_overhead = {}", time(cluster.load_overhead))?;
    writeln!(f, "load_peak = {}", cluster.load_peak)?;
    writeln!(f, "latency = {}", bounds(cluster.latency))
}

fn collection(f: &mut Formatter<'_>, collection: &Collection) -> fmt::Result {
    let Collection { name, shards, replicas, loaded, segments, indexes } = collection;
    writeln!(f, "\n[[collection]]\nname = {}", text(name))?;
    writeln!(f, "shards = {shards}\nreplicas = {replicas}\nloaded = {loaded}")?;
    let indexes = indexes
        .iter()
        .map(|index| format!("{{ field = {}, size = {} }}", text(&index.field), size(index.size)));
    writeln!(f, "indexes = {}", list(indexes))?;
    if segments.len() <= SIZES_PER_LINE {
        return writeln!(f, "segment_sizes = {}", list(segments.iter().copied().map(size)));
    }
    writeln!(f, "segment_sizes = [")?;
    for line in segments.chunks(SIZES_PER_LINE) {
        writeln!(f, "  {},", Vec::from_iter(line.iter().copied().map(size)).join(", "))?;
    }
    writeln!(f, "]")
}

fn phases(f: &mut Formatter<'_>, phases: Phases) -> fmt::Result {
    let Phases { start, duration, settle, quiet, read_every } = phases;
    writeln!(f, "\n[run]\nstart = \"{start}\"\nduration = {}", time(duration))?;
    writeln!(f, "settle = {}\nquiet = {}", time(settle), time(quiet))?;
    writeln!(f, "read_every = {}", time(read_every))
}

/// Always on one line, and with nothing in it that could steer a terminal.
pub(super) fn text(text: &str) -> String {
    let escaped = text.chars().map(|character| match character {
        '"' | '\\' => format!("\\{character}"),
        _ if crate::error::steers_terminal(character) => format!("\\u{:04X}", u32::from(character)),
        _ => character.to_string(),
    });
    format!("\"{}\"", String::from_iter(escaped))
}

pub(super) fn list(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(", "))
}

pub(super) fn time(time: Duration) -> String {
    format!("\"{}\"", shown(time))
}

pub(super) fn bounds((low, high): (Duration, Duration)) -> String {
    list([low, high].into_iter().map(time))
}

pub(super) fn size(bytes: Bytes) -> String {
    format!("\"{}\"", in_whole_units(bytes))
}

pub(super) fn rate(bytes: Bytes) -> String {
    format!("\"{}/s\"", in_whole_units(bytes))
}

fn in_whole_units(Bytes(bytes): Bytes) -> String {
    const UNITS: [(u64, &str); 6] = [
        (1 << 30, "GiB"),
        (1_000_000_000, "GB"),
        (1 << 20, "MiB"),
        (1_000_000, "MB"),
        (1 << 10, "KiB"),
        (1000, "kB"),
    ];
    let fitting = UNITS.into_iter().find(|&(unit, _)| bytes > 0 && bytes.is_multiple_of(unit));
    let (unit, name) = fitting.unwrap_or((1, "B"));
    format!("{}{name}", bytes / unit)
}
