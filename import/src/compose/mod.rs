//! Writes what the files say as a scenario, and marks what had to be assumed.

mod cluster;
mod collections;
mod release;

use std::collections::BTreeSet;
use std::time::Duration;

use shardstorm_scenarios::schedule::{Deployer, USUAL_GRACE};
use shardstorm_scenarios::syntax::{text, time};
use shardstorm_scenarios::{Basis, Input, Scenario, Schedule, WrittenTable, limits, printable};
use shardstorm_types::MilvusVersion;
use shardstorm_types::Seed;
use shardstorm_types::settings::Key;

use crate::chaos_mesh::ALL_NODES;
use crate::config::{OTHER_BALANCER, UNMODELLED_KEYS};
use crate::description::{Described, Inputs};
use crate::facts::{Facts, Group};
use crate::layout::{Collection, Sizes, layout};
use crate::{DEFAULT_BASE, Options, Refusal, churn, description};

struct Composer<'a> {
    facts: &'a Facts,
    base: &'a Scenario,
    options: &'a Options,
    /// What the base gives, with its defaults filled in.
    defaults: Schedule,
    out: String,
    inputs: Inputs,
    /// What the options give.
    stated: BTreeSet<String>,
    version: MilvusVersion,
    is_standalone: bool,
}

/// The scenario's text, and notes for whoever asked for it.
pub(crate) fn compose(
    facts: Facts,
    base: &Scenario,
    options: &Options,
) -> Refusal<(String, Vec<String>)> {
    let sizes = Sizes::new(&facts, options);
    let mut layout = layout(&facts, &sizes, options);
    // Today's placement says nothing of another number of nodes.
    for collection in layout.collections.iter_mut().filter(|_| options.fleet.nodes.is_some()) {
        collection.replica_nodes.clear();
        collection.segments.iter_mut().for_each(|(_, place)| place.nodes.clear());
    }
    let segments: usize = layout.collections.iter().map(|each| each.segments.len()).sum();
    if segments > limits::SEGMENTS as usize {
        return Err(format!("the files are past the limit of {} segments", limits::SEGMENTS));
    }
    let notes = [facts.notes.clone(), std::mem::take(&mut layout.notes)].concat();
    let not_modelled = facts.not_modelled.clone();
    let mut composer = Composer {
        facts: &facts,
        base,
        options,
        defaults: base.schedule(Seed(0)),
        out: String::new(),
        inputs: Inputs { not_modelled, notes, ..Inputs::default() },
        stated: BTreeSet::new(),
        version: base.version(),
        is_standalone: false,
    };
    composer.line("format = 1\ndescription = \"Imported from a real cluster's files.\"");
    let release = composer.release(&layout);
    let described = composer.describe(&mut layout)?;
    let groups = composer.cluster(&layout, &described, release);
    let has_base_collections =
        layout.collections.is_empty() && described.is_empty() && composer.usage().is_empty();
    composer.settings();
    composer.goals();
    composer.run();
    match churn::workloads(&facts, &layout.collections, &sizes, options)? {
        Some(tables) => {
            composer.out += &tables;
            composer.inputs.measured.insert("workload".to_owned());
        }
        None if base.path() == DEFAULT_BASE => {
            composer.steady_writes(&layout.collections, &described)
        }
        None => composer.steps_of_base("workload", has_base_collections),
    }
    composer.faults(has_base_collections, &groups);
    let middle = std::mem::take(&mut composer.out);
    composer.collections(&layout.collections, &described, &groups);
    let Composer { out: collections, mut inputs, .. } = composer;
    let mut notes = std::mem::take(&mut inputs.notes);
    notes.insert(0, format!("assumed: {}", Vec::from_iter(inputs.assumed.clone()).join(", ")));
    notes.extend(inputs.not_modelled.iter().map(|what| format!("not modelled: {what}")));
    notes.push("mixed versions and QueryView are outside the model".to_owned());
    // The segments come last, since there can be thousands.
    Ok(([middle, inputs.table(), collections].concat(), notes))
}

impl Composer<'_> {
    fn line(&mut self, line: &str) {
        self.out += line;
        self.out.push('\n');
    }

    fn comment(&mut self, comment: &str) {
        self.line(&format!("# {}", printable(comment)));
    }

    /// A base that someone wrote describes their cluster, and a built-in one does not.
    fn base_states(&self, name: &str) -> bool {
        let is_assumed = |input: &Input| input.name == name && input.basis == Basis::Assumed;
        !self.base.is_built_in()
            && self.base.is_written(name)
            && !self.base.inputs().iter().any(is_assumed)
    }

    /// Notes that a value is the base's, and returns the comment for its line.
    fn take_from_base(&mut self, name: &str) -> &'static str {
        if self.base_states(name) {
            return "";
        }
        self.inputs.assumed.insert(name.to_owned());
        " # assumed"
    }

    fn settings(&mut self) {
        let mut lines = Vec::new();
        for (name, (_, value)) in &self.facts.settings {
            if value == OTHER_BALANCER {
                self.inputs
                    .not_modelled
                    .insert(format!("this {name}; the default takes its place"));
            } else if Key::find(name).is_some() {
                lines.push(format!("\"{name}\" = {value}"));
            } else if UNMODELLED_KEYS.contains(name) && value != "false" {
                self.inputs.not_modelled.insert(format!("the setting {name} = {value}"));
            }
        }
        let label = if self.base_states("milvus") { "" } else { " # assumed" };
        if lines.is_empty() {
            self.take_from_base("milvus");
        } else {
            self.inputs.measured.insert("milvus".to_owned());
        }
        for (key, value) in self.base.written_table("milvus") {
            let name = Key::find(&key)
                .map(|key| key.name)
                .filter(|name| !self.facts.settings.contains_key(name));
            lines.extend(name.map(|name| format!("\"{name}\" = {value}{label}")));
        }
        self.line("\n# Keys that are not here have the defaults of that release.\n[milvus]");
        lines.iter().for_each(|line| self.line(line));
    }

    fn goals(&mut self) {
        if !self.base.is_written("goals") {
            let has_faults = !self.facts.faults.is_empty() || self.base.is_written("fault");
            return self.out += &format!("\n{}", description::goals(has_faults));
        }
        self.line("\n[goals]");
        for (key, value) in self.base.written_table("goals") {
            self.line(&format!("{key} = {value}"));
        }
    }

    /// As in `init`: writes to the largest collection, and the compactions that Milvus would make.
    fn steady_writes(&mut self, listed: &[Collection], described: &[Described]) {
        self.inputs.assumed.insert("workload".to_owned());
        self.line("\n# Assumed.\n[[workload]]\nkind = \"insert\"\nrate = \"2MB/s\"");
        let largest =
            listed.iter().max_by_key(|own| own.segments.len()).map(|own| own.name.as_str());
        if let Some(largest) =
            largest.or(described.iter().max_by_key(|own| own.rows).map(Described::name))
        {
            self.line(&format!("collection = {}", text(largest)));
        }
        self.line("\n# Milvus merges small segments by its own policy.");
        self.line("[[workload]]\nkind = \"auto-compact\"");
    }

    fn run(&mut self) {
        let phases = self.defaults.phases;
        let needed = self.facts.faults.iter().map(|fault| fault.needs);
        let duration = needed.fold(phases.duration.max(Duration::from_secs(360)), Duration::max);
        self.line(&format!("\n[run]\nduration = {}", time(duration)));
        self.line(&format!("settle = {}\nquiet = {}", time(phases.settle), time(phases.quiet)));
    }

    fn table_of_base(
        &mut self,
        section: &str,
        table: &WrittenTable,
        is_kept: impl Fn(&str) -> bool,
    ) {
        self.line(&format!("[[{section}]]"));
        for (key, value) in table.iter().filter(|(key, _)| is_kept(key)) {
            self.line(&format!("{key} = {value}"));
        }
    }

    fn steps_of_base(&mut self, section: &str, has_its_collections: bool) {
        for table in &self.base.written_tables(section) {
            let is_stated = self.take_from_base(section).is_empty();
            self.line(if is_stated { "" } else { "\n# Assumed." });
            self.table_of_base(section, table, |key| {
                has_its_collections || !["collection", "shard"].contains(&key)
            });
        }
    }

    fn faults(&mut self, has_base_collections: bool, groups: &[Group]) {
        let workers =
            groups.iter().filter(|group| !group.is_streaming).filter_map(|group| group.nodes);
        let query_nodes =
            groups.iter().any(|group| group.is_streaming).then(|| workers.sum::<u32>());
        if self.facts.faults.is_empty() {
            return self.steps_of_base("fault", has_base_collections);
        }
        for fault in &self.facts.faults {
            // A scenario's word for all nodes takes in the streaming nodes, which the object spares.
            let all = ("target", text(ALL_NODES));
            let targets: Vec<_> = match query_nodes.filter(|_| fault.spares_streaming_nodes) {
                Some(nodes) if fault.keys.contains(&all) => {
                    (1..=nodes).map(|number| Some(text(&format!("querynode:{number}")))).collect()
                }
                _ => vec![None],
            };
            for target in targets {
                self.line("");
                self.comment(&fault.comment);
                self.line("[[fault]]");
                for (key, value) in &fault.keys {
                    let value = target.as_ref().filter(|_| *key == "target").unwrap_or(value);
                    self.line(&format!("{key} = {value}"));
                }
                let has_grace = fault.keys.iter().any(|(key, _)| *key == "grace");
                if fault.keys.contains(&("kind", text("stop"))) && !has_grace {
                    let rollout = self.facts.rollout;
                    let usual =
                        (rollout.deployer != Some(Deployer::Operator)).then_some(USUAL_GRACE);
                    self.out.extend(
                        rollout.grace.or(usual).map(|grace| format!("grace = {}\n", time(grace))),
                    );
                }
            }
        }
    }
}
