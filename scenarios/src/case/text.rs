//! Writes a case in today's format. Every value reads back exactly.
//!
//! The list of steps comes last and ends in a bracket, so a truncated file is either not TOML or
//! lacks that list. Each step is one line, which a user can delete.

use std::fmt::{self, Formatter};

use shardstorm_types::{Behavior, Bugs, MilvusVersion, ShardFilter, Switch};
use strum::IntoEnumIterator;

use super::Case;
use super::header::Header;
use crate::drawn::Draw;
use crate::file_kind::CASE_HEADING;
use crate::keys::{Form, Keys, Pairs};
use crate::read::milvus;
use crate::schedule::{Action, Lasts, Schedule, Step};
use crate::setup::VERSION_KEY;
use crate::syntax::{list, text, time, word};
use crate::tables::cluster::ClusterPlan;
use crate::tables::goals::GoalKeys;
use crate::tables::run::PhasesPlan;
use crate::{Setup, limits, steps};

impl fmt::Display for Case {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let schedule = &self.schedule;
        let header = Header {
            scenario: self.scenario.clone(),
            finding: self.claim.finding(),
            probe: self.claim.probe(),
            status: self.status,
            seed: schedule.seed,
            digest: self.digest,
            engine: schedule.engine,
            warm_up: schedule.warm_up,
            version: self.version.clone(),
        };
        writeln!(f, "{CASE_HEADING}\nformat = {}", limits::FORMAT)?;
        write!(f, "\n[case]\n{}", header.pairs())?;
        writeln!(f, "\n[behavior]\nprofile = {}", text(&self.setup.profile))?;
        write_version(f, &self.setup, MilvusVersion::default())?;
        write_behavior(f, "behavior", &self.setup.behavior, &[])?;
        if let Some(cure) = &self.passes_with {
            write_cure(f, cure, &self.setup)?;
        }
        write!(f, "\n[cluster]\n{}", ClusterPlan::exactly(&schedule.cluster).pairs())?;
        for collection in &schedule.collections {
            write!(f, "\n[[collection]]\n{}", collection.to_case())?;
        }
        if !schedule.milvus.is_empty() {
            writeln!(f, "\n[milvus]")?;
        }
        for (&name, &value) in &schedule.milvus {
            write_setting(f, name, value)?;
        }
        write!(f, "\n[run]\n{}", PhasesPlan::exactly(&schedule.phases).pairs())?;
        if let Some(goals) = schedule.goals {
            write!(f, "\n[goals]\n{}", GoalKeys::from(goals).pairs())?;
        }
        writeln!(f, "\n[schedule]\nsteps = [")?;
        for step in &schedule.steps {
            let mut line = step_pairs(step, schedule);
            line.pairs.splice(..0, [("at", time(step.at)), ("kind", word(step.action.kind()))]);
            line.put("salt", step.salt.to_string());
            writeln!(f, "  {},", line.on_one_line())?;
        }
        writeln!(f, "]")
    }
}

/// `assumed` is the release that a reader takes if neither the profile's name nor this key gives one.
fn write_version(f: &mut Formatter<'_>, setup: &Setup, assumed: MilvusVersion) -> fmt::Result {
    let read = Setup::built_in(&setup.profile, assumed).map_or(assumed, |read| read.version);
    if read != setup.version {
        writeln!(f, "{VERSION_KEY} = {}", text(&setup.version.to_string()))?;
    }
    Ok(())
}

fn write_cure(f: &mut Formatter<'_>, cure: &Setup, own: &Setup) -> fmt::Result {
    writeln!(f, "\n[passes_with]")?;
    if cure.profile != own.profile {
        writeln!(f, "profile = {}", text(&cure.profile))?;
    }
    write_version(f, cure, own.version)?;
    let bases = own.under(&cure.profile).map_or(Vec::new(), |base| vec![own.behavior, base]);
    write_behavior(f, "passes_with", &cure.behavior, &bases)
}

/// Writes the values in which `own` differs from any of the `bases`, or with no base all of them.
fn write_behavior(
    f: &mut Formatter<'_>,
    table: &str,
    own: &Behavior,
    bases: &[Behavior],
) -> fmt::Result {
    let is_listed =
        |differs: &dyn Fn(&Behavior) -> bool| bases.is_empty() || bases.iter().any(differs);
    for switch in Switch::iter() {
        if is_listed(&|base| base.get(switch) != own.get(switch)) {
            writeln!(f, "{switch} = {}", word(own.get(switch)))?;
        }
    }
    if is_listed(&|base| base.bugs != own.bugs) {
        writeln!(f, "{} = {}", Bugs::KEY, list(own.bugs.iter().map(word)))?;
    }
    let settings = own.milvus.iter();
    let mut settings = settings
        .filter(|&(key, value)| is_listed(&|base| base.milvus.get(key.name) != value))
        .peekable();
    if settings.peek().is_some() {
        writeln!(f, "\n[{table}.milvus]")?;
    }
    settings.try_for_each(|(key, value)| write_setting(f, key.name, value))
}

fn write_setting(f: &mut Formatter<'_>, name: &str, value: f64) -> fmt::Result {
    writeln!(f, "\"{name}\" = {}", milvus::write(name, value))
}

/// For people, as in `slow-load shard=2 factor=500 for=15m`. Uninformative values are left out.
pub fn step_in_brief(step: &Step, schedule: &Schedule) -> String {
    let words = step_pairs(step, schedule).pairs.into_iter().filter_map(|(key, value)| {
        let value = value.replace('"', "");
        match (key, value.as_str()) {
            ("collection", _) if schedule.collections.len() == 1 => None,
            ("probability", "1") | ("one_way", "false") | ("target", "all") => None,
            ("build_time" | "flush_lag", "0s") => None,
            ("sizes", _) => Some(format!(" segments={}", value.split(',').count())),
            _ => Some(format!(" {key}={value}")),
        }
    });
    format!("{}{}", step.action.kind(), words.collect::<String>())
}

/// All of a step's keys but `at`, `kind` and `salt`.
fn step_pairs(step: &Step, schedule: &Schedule) -> Pairs {
    let ShardFilter { collections, shard } = step.action.filter();
    let first = collections.map(|range| schedule.collection(range.first));
    let several = collections.filter(|range| range.first != range.last);
    let common = [
        ("when", step.when.map(word)),
        ("collection", first.map(|collection| text(&collection.name))),
        ("through", several.map(|range| text(&schedule.collection(range.last).name))),
        ("shard", shard.map(|shard| shard.to_string())),
    ];
    let mut out = Pairs::default();
    out.pairs.extend(common.into_iter().filter_map(|(key, value)| Some((key, value?))));
    match &step.action {
        Action::Workload(workload) => workload.write(first, &mut out),
        Action::Fault { fault, lasts } => {
            fault.write(first, &mut out);
            if *lasts != Lasts::Duration {
                out.put("for", steps::lasts().write(lasts));
            }
        }
    }
    // These keys go first, so that a line says where the step acts before it says how much.
    let leading = ["when", "target", "peer"];
    out.pairs
        .sort_by_key(|(key, _)| leading.iter().position(|k| k == key).unwrap_or(leading.len()));
    out
}
