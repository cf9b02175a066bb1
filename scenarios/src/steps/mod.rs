//! The definitions of the workloads and the faults.
//!
//! To add one, give it a name and a description in `shardstorm_types`, and a variant in
//! `workloads` or `faults`; `keys` explains the notation. That gives its variant in the schedule,
//! its table in scenarios and `--set`, its line in cases, its JSON Schema and its milder form.

pub(crate) mod faults;
pub(crate) mod hosts;
mod key;
mod macros;
pub(crate) mod target;
mod workload_keys;
pub(crate) mod workloads;

use std::time::Duration;

use shardstorm_types::{CollectionId, CollectionRange, Probe, ShardFilter, StepKind};

use self::faults::{Fault, FaultPlan};
pub(crate) use self::key::{Occurrence, Reference, StepFields, StepKey};
use self::target::Target;
use self::workloads::{Workload, WorkloadPlan};
use crate::document::Node;
use crate::drawn::{Drawn, Sample};
use crate::error::{Problem, Result};
use crate::keys::forms::{TICK, count, duration, form, name, share, text, time};
use crate::keys::ranges::{choice_schema, drawn};
use crate::keys::{Fields, Form, Format, KeyList, Keys, keys};
use crate::{limits, syntax};

/// One occurrence of a workload or a fault.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// In scenario time.
    pub at: Duration,
    /// Delays the step until this probe next fires after `at`.
    pub when: Option<Probe>,
    /// Seeds the step's own choices during the run, so that removing other steps leaves them alone.
    pub salt: u32,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Workload(Workload),
    Fault { fault: Fault, lasts: Lasts },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lasts {
    /// This long from when it begins, and no longer than the `duration` phase.
    For(Duration),
    /// Until the `duration` phase ends.
    Duration,
    Forever,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ActionPlan {
    Workload(WorkloadPlan),
    /// With no `lasts`, until the `duration` phase ends.
    Fault {
        fault: FaultPlan,
        lasts: Option<Drawn<Lasts>>,
    },
}

keys! {
    /// The keys that every `[[workload]]` and `[[fault]]` of a scenario has.
    pub(crate) struct CommonKeys {
        /// When a step that does not repeat happens.
        at: Drawn<Duration> = drawn(time()).or(Duration::ZERO),
        /// Makes the step repeat. It first comes one `every` after `from`.
        every: Option<Drawn<Duration>> = drawn(duration(TICK)).optional(),
        /// When a repeating step's time begins.
        from: Drawn<Duration> = drawn(time()).or(Duration::ZERO),
        /// When a repeating step's time ends: by default with `settle` for a workload, and with
        /// `duration` for a fault.
        until: Option<Drawn<Duration>> = drawn(time()).optional(),
        /// Each occurrence waits from its time until this probe next fires.
        when: Option<Drawn<Probe>> = drawn(name::<Probe>("probe")).optional(),
        /// The share of seeds that have this table.
        run_share: Drawn<f64> = drawn(share()).or(1.0),
    }
}

keys! {
    /// The keys that every step of a case has.
    pub(crate) struct CaseStepKeys {
        at: Duration = time().required(),
        when: Option<Probe> = name::<Probe>("probe").optional(),
        salt: Option<u32> = count(0, u32::MAX).optional(),
    }
}

/// All the keys of one kind of step.
pub(crate) fn describe(kind: StepKind, list: &mut KeyList) {
    match kind {
        StepKind::Workload(kind) => WorkloadPlan::describe(kind, list),
        StepKind::Fault(kind) => {
            FaultPlan::describe(kind, list);
            list.add("for", || drawn(lasts()).schema());
            // On any fault, these two can choose among the delegators.
            describe_collection(list);
            describe_shard(list);
            if list.format == Format::Case {
                list.add("through", || text().schema());
            }
        }
    }
    list.add("kind", || serde_json::json!({ "const": kind.to_string() }));
    match list.format {
        Format::Scenario => CommonKeys::describe(list),
        Format::Case => CaseStepKeys::describe(list),
    }
}

fn describe_collection(list: &mut KeyList) {
    list.add("collection", || choice_schema(text().schema()));
}

fn describe_shard(list: &mut KeyList) {
    list.add("shard", || drawn(shard_number()).schema());
}

pub(crate) fn shard_number() -> impl Form<Value = u32> {
    count(1, limits::SHARDS)
}

/// Whether this kind of step acts on collections, and not on whole hosts or the whole cluster.
pub(crate) fn acts_on_collections(kind: StepKind) -> bool {
    let own_keys = KeyList::names(Format::Scenario, |list| match kind {
        StepKind::Workload(kind) => WorkloadPlan::describe(kind, list),
        StepKind::Fault(kind) => FaultPlan::describe(kind, list),
    });
    own_keys.contains(&"collection")
}

pub(crate) fn no_such_shard(fields: Fields<'_>, shard: u32, most: u32) -> Problem {
    let problem = fields.problem(&["shard"], format!("there is no shard {shard}"));
    problem.help(format!("shards count from 1 to {most} here"))
}

pub(crate) fn not_narrowable(kind: StepKind, fields: Fields<'_>) -> Problem {
    let message =
        format!("`{kind}` acts on a whole host, so a collection or shard cannot narrow it");
    let problem = fields.problem(&["shard", "collection"], message);
    problem.help("with `target = \"delegator\"` they choose the host")
}

/// The value of `for`.
pub(crate) fn lasts() -> impl Form<Value = Lasts> {
    let read = |node: &Node| match node.text() {
        Ok("forever") => Ok(Lasts::Forever),
        Ok(word) if word.starts_with(char::is_alphabetic) => {
            Err(node.expected("a duration or \"forever\""))
        }
        _ => duration(TICK).read(node).map(Lasts::For),
    };
    let write = |lasts: &Lasts| match *lasts {
        Lasts::For(time) => syntax::time(time),
        Lasts::Forever => syntax::word("forever"),
        Lasts::Duration => unreachable!("a file says this by leaving `for` out"),
    };
    form(read, write, || serde_json::json!({ "type": "string", "examples": ["30s", "forever"] }))
}

impl Sample for Lasts {
    const HAS_RANGES: bool = true;

    fn ascends(low: Self, high: Self) -> Option<bool> {
        match (low, high) {
            (Self::For(low), Self::For(high)) => Some(low <= high),
            _ => None,
        }
    }

    fn between(low: Self, high: Self, random: &mut shardstorm_types::Random) -> Self {
        match (low, high) {
            (Self::For(low), Self::For(high)) => Self::For(random.duration(low, high)),
            _ => low,
        }
    }
}

impl ActionPlan {
    pub(crate) fn read(step: &StepFields<'_>) -> Result<Self> {
        Ok(match step.kind {
            StepKind::Workload(kind) => Self::Workload(WorkloadPlan::read(kind, step)?),
            StepKind::Fault(kind) => Self::Fault {
                fault: FaultPlan::read(kind, step)?,
                lasts: step.fields.value("for", drawn(lasts()))?,
            },
        })
    }

    pub(crate) fn draw(&self, at: &Occurrence<'_>) -> Action {
        match self {
            Self::Workload(workload) => Action::Workload(workload.draw(at)),
            Self::Fault { fault, lasts } => Action::Fault {
                fault: fault.draw(at),
                lasts: at.draws.optional("for", lasts).unwrap_or(Lasts::Duration),
            },
        }
    }
}

impl Action {
    pub fn kind(&self) -> StepKind {
        match self {
            Self::Workload(workload) => StepKind::Workload(workload.kind()),
            Self::Fault { fault, .. } => StepKind::Fault(fault.kind()),
        }
    }

    /// Makes the step milder for the shrinker, if it has a milder form.
    ///
    /// Values are halved and not searched for their edge: a case that only just fails would go
    /// stale with the next change to the services. Probabilities stay for the same reason.
    pub fn weaken(&mut self) {
        match self {
            Self::Workload(workload) => workload.weaken(),
            Self::Fault { fault, .. } => fault.weaken(),
        }
    }

    pub(crate) fn visit(&mut self, visitor: &mut dyn FnMut(Reference<'_>)) {
        match self {
            Self::Workload(workload) => workload.visit(visitor),
            Self::Fault { fault, .. } => fault.visit(visitor),
        }
    }

    /// The collections and the shard that the step names, if any.
    pub fn filter(&self) -> ShardFilter {
        let mut filter = ShardFilter::default();
        self.clone().visit(&mut |reference| match reference {
            Reference::Collection(&mut id) => filter.collections = Some(CollectionRange::from(id)),
            Reference::Shard(&mut shard) => filter.shard = Some(shard),
            Reference::Shards(shards) | Reference::Host(Target::Delegator(shards)) => {
                filter = *shards;
            }
            Reference::Host(_) => {}
        });
        filter
    }

    /// Renumbers the collections and the shard that the step names.
    pub(crate) fn set_filter(&mut self, filter: ShardFilter) {
        let first: Option<CollectionId> = filter.collections.map(|range| range.first);
        self.visit(&mut |reference| match reference {
            Reference::Collection(id) => *id = first.unwrap_or(*id),
            Reference::Shard(shard) => *shard = filter.shard.unwrap_or(*shard),
            Reference::Shards(shards) | Reference::Host(Target::Delegator(shards)) => {
                *shards = filter;
            }
            Reference::Host(_) => {}
        });
    }
}
