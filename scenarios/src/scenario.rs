//! A checked scenario, which is the crate's main type.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use shardstorm_types::{Behavior, EngineKind, MilvusVersion, Seed, StepKind};

use crate::behaviors::Behaviors;
use crate::document::{Entry, Node};
use crate::error::{Origin, Problem, quoted, suggestion};
use crate::format1::{self, Dropped};
use crate::overrides::SWARM_PATH;
use crate::plan::{Plan, TableId};
use crate::provenance::ListedInputs;
use crate::source::Source;
use crate::tables::collection::CollectionPlan;
use crate::{
    Error, Expansion, Expect, FileKind, Input, Override, Schedule, Setup, engine, expand, library,
    overrides, provenance, read, swarm,
};

#[derive(Clone, Debug)]
pub struct Scenario {
    file: Arc<File>,
    overrides: Vec<Override>,
    plan: Arc<Plan>,
    behaviors: Behaviors,
    engine: EngineKind,
    added_streaming_nodes: u32,
}

/// The part that overrides leave alone.
#[derive(Debug)]
struct File {
    source: Source,
    document: Node,
    name: String,
    description: String,
    expects: Vec<Expect>,
    listed: ListedInputs,
    dropped: Vec<Dropped>,
}

impl Scenario {
    /// Takes a built-in name or a path. A name wins, so that it means the same in every folder.
    pub fn open(name_or_path: &Path) -> Result<Self, Error> {
        if Self::is_name(name_or_path) {
            return Self::built_in(&name_or_path.to_string_lossy());
        }
        Self::read(Source::read(name_or_path, FileKind::Scenario)?)
    }

    /// Whether this is meant as a built-in name, even if none is spelled so.
    pub(crate) fn is_name(name_or_path: &Path) -> bool {
        let name = name_or_path.to_string_lossy();
        let is_bare_word = !name.contains(['/', '\\', '.']);
        library::text_of(&name).is_some() || (is_bare_word && !name_or_path.exists())
    }

    pub fn built_in(name: &str) -> Result<Self, Error> {
        let text = library::text_of(name).ok_or_else(|| {
            let help = suggestion(name, &library::built_in_names().collect::<Vec<_>>());
            Error::new(&format!("no scenario is called {}", quoted(name)), Some(&help))
        })?;
        Self::parse(name, text)
    }

    /// `path` names the file in messages, and the scenario if it gives no `name`.
    pub fn parse(path: &str, contents: impl AsRef<[u8]>) -> Result<Self, Error> {
        Self::read(Source::decode(path, contents.as_ref(), FileKind::Scenario)?)
    }

    pub(crate) fn read(source: Source) -> Result<Self, Error> {
        let locate = |problem: Problem| source.refusal(problem, FileKind::Scenario);
        let mut document = Node::parse_file(&source.text).map_err(locate)?;
        let dropped = format1::upgrade_scenario(&mut document);
        let (name, description) = read::heading(&document).map_err(locate)?;
        let plan = Arc::new(read::plan(&document).map_err(locate)?);
        let behaviors = read::behaviors(&document).map_err(locate)?;
        let expects = read::expects(&document, &plan).map_err(locate)?;
        let listed = ListedInputs::from_document(&document).map_err(locate)?;
        let name = name.unwrap_or_else(|| {
            Path::new(&source.path).file_stem().unwrap_or_default().to_string_lossy().into_owned()
        });
        let file = Arc::new(File { source, document, name, description, expects, listed, dropped });
        let (overrides, engine) = (Vec::new(), EngineKind::DEFAULT);
        Ok(Self { file, overrides, plan, behaviors, engine, added_streaming_nodes: 0 })
    }

    /// This scenario with more overrides. Of two for one path, the later wins.
    ///
    /// Each replica needs a streaming node. Nobody chose their number in a built-in scenario, so there
    /// it grows with the replicas. [`Self::added_streaming_nodes`] tells the caller, who must say so.
    pub fn with(&self, more: &[Override]) -> Result<Self, Error> {
        if more.is_empty() {
            return Ok(self.clone());
        }
        let all = [&self.overrides, more].concat();
        let changed = self.reread(&all).or_else(|problem| {
            let grown = self.is_built_in().then(|| self.reread_with_more_streaming_nodes(&all));
            grown.flatten().ok_or(problem)
        });
        let changed = changed.map_err(|mut problem| {
            // The file was valid by itself, so the options are the cause and must be named.
            if let Origin::File(_) = problem.origin {
                let options: Vec<_> = all.iter().map(Override::without_value).collect();
                problem.message = format!("with `{}`: {}", options.join(" "), problem.message);
            }
            problem.in_file(&self.file.source)
        })?;
        Self { overrides: all, ..changed }.on(self.engine)
    }

    fn reread(&self, changes: &[Override]) -> Result<Self, Problem> {
        let mut document = self.file.document.clone();
        for change in changes.iter().filter(|change| change.path() != SWARM_PATH) {
            overrides::apply(&mut document, &change.to_entry()?)?;
        }
        // The swarm comes last, since it is scaled to the cluster that the others make.
        if let Some(asked) = changes.iter().rfind(|change| change.path() == SWARM_PATH) {
            swarm::add(&mut document, asked)?;
        }
        let (plan, behaviors) = (Arc::new(read::plan(&document)?), read::behaviors(&document)?);
        Ok(Self { plan, behaviors, added_streaming_nodes: 0, ..self.clone() })
    }

    /// The number goes before `changes`, so that one that the user has set still wins.
    fn reread_with_more_streaming_nodes(&self, changes: &[Override]) -> Option<Self> {
        let with = |count: u32| {
            let first = format!("cluster.streaming_nodes={count}").parse().ok()?;
            self.reread(&[&[first], changes].concat()).ok()
        };
        let needed = with(0)?.plan.most_replicas();
        let written = self.reread(&[]).ok()?.plan.cluster.streaming_nodes.most();
        let added_streaming_nodes = needed.checked_sub(written).filter(|&added| added > 0)?;
        Some(Self { added_streaming_nodes, ..with(needed)? })
    }

    /// How many the overrides' replicas have added to a built-in scenario.
    pub fn added_streaming_nodes(&self) -> u32 {
        self.added_streaming_nodes
    }

    /// This scenario on an engine, which must be able to make its faults.
    pub fn on(self, engine: EngineKind) -> Result<Self, Error> {
        engine::check_plan(&self.plan, engine, self.path())?;
        Ok(Self { engine, ..self })
    }

    pub fn engine(&self) -> EngineKind {
        self.engine
    }

    /// The file with the `set` of one of its own expectations, in place of any other overrides.
    pub fn for_expect(&self, expect: &Expect) -> Self {
        Self {
            file: Arc::clone(&self.file),
            overrides: expect.set.clone(),
            plan: Arc::clone(&expect.plan),
            behaviors: expect.behaviors.clone(),
            engine: self.engine,
            added_streaming_nodes: 0,
        }
    }

    pub fn name(&self) -> &str {
        &self.file.name
    }

    pub fn dropped(&self) -> &[Dropped] {
        &self.file.dropped
    }

    pub fn description(&self) -> &str {
        &self.file.description
    }

    /// The built-in name or the path that opens this scenario again.
    pub fn path(&self) -> &str {
        &self.file.source.path
    }

    /// A built-in scenario has none.
    pub fn file(&self) -> Option<&Path> {
        (!self.is_built_in()).then(|| Path::new(self.path()))
    }

    /// The file as written, without the overrides.
    pub fn text(&self) -> &str {
        &self.file.source.text
    }

    pub fn overrides(&self) -> &[Override] {
        &self.overrides
    }

    /// Whether `--faults chaos` has added its faults.
    pub fn has_swarm(&self) -> bool {
        self.overrides.contains(&Override::swarm())
    }

    pub fn default_profile(&self) -> &str {
        &self.behaviors.default
    }

    /// A built-in profile or one of the file's, with the file's and the overrides' switches on top.
    pub fn setup(&self, profile: &str) -> Result<Setup, Error> {
        self.behaviors.resolve(profile).ok_or_else(|| {
            let help = self.behaviors.help_for(profile);
            Error::new(&format!("unknown profile {}", quoted(profile)), Some(&help))
        })
    }

    pub fn behavior(&self, profile: &str) -> Result<Behavior, Error> {
        self.setup(profile).map(|setup| setup.behavior)
    }

    /// The release of its default profile.
    pub fn version(&self) -> MilvusVersion {
        self.behaviors.version
    }

    /// All of the file's `[[expect]]` tables. They apply to the file as it is written.
    pub fn expects(&self) -> &[Expect] {
        &self.file.expects
    }

    /// The tables that apply to exactly this behaviour and this scenario's overrides.
    pub fn expects_for(&self, behavior: Behavior) -> impl Iterator<Item = &Expect> {
        let matches =
            move |expect: &&Expect| expect.behavior == behavior && expect.plan == self.plan;
        self.expects().iter().filter(matches)
    }

    pub fn is_built_in(&self) -> bool {
        library::text_of(self.path()).is_some()
    }

    /// The file's `[[section]]` tables, without the overrides.
    pub fn written_tables(&self, section: &str) -> Vec<WrittenTable> {
        let tables = self.file.document.get(section).and_then(|tables| tables.list().ok());
        let entries = tables.unwrap_or_default().iter().map(|table| table.entries());
        entries.map(|entries| written(entries.unwrap_or_default())).collect()
    }

    /// The file's `[section]`, with dotted keys and without the overrides.
    pub fn written_table(&self, section: &str) -> WrittenTable {
        let entries = self.file.document.get(section).and_then(|table| table.flattened().ok());
        written(&entries.unwrap_or_default())
    }

    /// Where each value comes from that a capacity plan depends on.
    pub fn inputs(&self) -> Vec<Input> {
        provenance::inputs(&self.file.document, &self.plan, &self.file.listed, &self.overrides)
    }

    /// Whether the file itself has a table such as `workload`, or a key such as `cluster.memory`.
    pub fn is_written(&self, path: &str) -> bool {
        provenance::is_written(&self.file.document, path)
    }

    /// The keys of its collections that nobody has given, and without which their size is a guess.
    pub fn unknown_sizes(&self) -> Vec<String> {
        let unknown =
            self.inputs().into_iter().filter(|input| input.basis == provenance::Basis::Unknown);
        unknown.map(|input| input.name).filter(|name| name.starts_with("collection.")).collect()
    }

    /// What a user must know of its sizes and times, to trust a result under this behaviour.
    pub fn cautions(&self, behavior: &Behavior) -> Vec<String> {
        provenance::cautions(&self.plan, behavior)
    }

    /// How `--set` names each `[[collection]]` that has one replica, in whichever resource group.
    pub fn tables_with_one_replica(&self) -> Vec<String> {
        let tables = self.plan.collections.iter().zip(self.written_tables("collection")).zip(1..);
        let single = tables.filter(|((own, _), _)| own.keys.replicas.most() == 1);
        let label = |((own, written), number): ((&CollectionPlan, WrittenTable), usize)| {
            let is_named = written.iter().any(|(key, _)| key == "name");
            Override::label(if is_named { &own.keys.name } else { "" }, number)
        };
        single.map(label).collect()
    }

    /// Fails if the size of some collection is not known well enough to plan by.
    pub fn check_plannable(&self) -> Result<(), Error> {
        provenance::check_plannable(&self.file.document, &self.plan, &self.behaviors.usual())
            .map_err(|problem| problem.in_file(&self.file.source))
    }

    /// With the sizes of its default profile.
    pub fn schedule(&self, seed: Seed) -> Schedule {
        self.expand(seed, &self.behaviors.usual()).schedule
    }

    /// `behavior` decides only the sizes of collections that have `rows`.
    pub fn expand(&self, seed: Seed, behavior: &Behavior) -> Expansion {
        expand::expand(&self.plan, seed, self.engine, behavior)
    }

    /// Whether two behaviours can give one seed different schedules.
    pub fn has_sizes_by_release(&self) -> bool {
        self.plan.cluster.is_standalone
            || self.plan.collections.iter().any(|own| own.segments.vectors.is_some())
    }

    /// Every `[[workload]]` and then every `[[fault]]`.
    pub fn tables(&self) -> impl Iterator<Item = TableId> + use<> {
        (0..self.plan.steps.len()).map(TableId)
    }

    /// Whether its `run_share` leaves the table out of some runs, and not of all.
    pub fn is_optional(&self, id: TableId) -> bool {
        let share = &self.plan.steps[id.0].run_share;
        share.least() < 1.0 && share.most() > 0.0
    }

    pub fn table(&self, id: TableId) -> StepTable {
        let kind = self.plan.steps[id.0].kind;
        let section = read::section_of(kind);
        let earlier = &self.plan.steps[..id.0];
        let index = id.0 - earlier.partition_point(|step| read::section_of(step.kind) != section);
        let node =
            self.file.document.get(section).and_then(|tables| tables.list().ok()?.get(index));
        let line = node.and_then(|node| match &node.origin {
            Origin::File(span) => Some(self.file.source.line_of(span.start)),
            Origin::Option(_) => None,
        });
        StepTable { kind, number: index + 1, line }
    }
}

/// Each key of a table with its value as inline TOML, in the order of the file.
pub type WrittenTable = Vec<(String, String)>;

fn written(entries: &[Entry]) -> WrittenTable {
    entries.iter().map(|entry| (entry.key.clone(), entry.node.to_string())).collect()
}

/// How to find a table in its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StepTable {
    pub kind: StepKind,
    /// Among the workloads or among the faults, from 1.
    pub number: usize,
    /// `None` for one that `--faults` has added.
    pub line: Option<usize>,
}

impl fmt::Display for StepTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, number, line } = *self;
        let place = line.map_or("from --faults".to_owned(), |line| format!("line {line}"));
        write!(f, "[[{}]] {number} ({kind}, {place})", read::section_of(kind))
    }
}
