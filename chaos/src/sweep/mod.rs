//! Runs scenarios over many seeds, on many threads, and sums the runs up.
//!
//! Each outcome is folded in and dropped, so memory does not grow with the seeds. Every fold is
//! commutative, so the results do not depend on which thread finishes first, on how the seeds were
//! split among machines, or on how often the work was interrupted.

mod each_fix;
mod fix;
mod queue;
mod recheck;
mod search;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::BTreeMap;

use shardstorm_scenarios::{Case, Error, Expectation, Scenario, Schedule, Setup};
use shardstorm_summary::{
    Documented, EachFix, Kind, Origin, Part, Request, ResultSpec, Seeds, Summary, SweepOutput,
    SweepResult, Until,
};
use shardstorm_types::{EngineKind, Probe, Seed};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::outcome::unchecked_on;
use crate::{ProgressListener, Runner, Stopwatch};
pub use recheck::{Breakdown, Difference, RigFailure, RunError};
pub(crate) use search::Search;

/// Which seeds to run.
#[derive(Clone, Copy, Debug)]
pub struct Scope {
    pub seeds: Seeds,
    pub part: Part,
    /// The share of seeds that run twice to prove determinism.
    pub recheck: f64,
    /// Ends the sweep with the lowest seed that reaches this under the last profile.
    pub until: Option<Probe>,
}

impl From<Seeds> for Scope {
    fn from(seeds: Seeds) -> Self {
        Self { seeds, part: Part::WHOLE, recheck: 0.0, until: None }
    }
}

/// What to run: some variants of scenarios, over a range of seeds.
#[derive(Clone, Debug)]
pub struct Sweep {
    pub(crate) kind: Kind,
    /// One for each result.
    pub(crate) variants: Vec<Variant>,
    pub(crate) scope: Scope,
    pub(crate) fixes: Vec<EachFix>,
    /// The changes of `--fix`. With any, the variants are pairs of before and after.
    pub(crate) fix: Vec<String>,
}

/// One scenario under one behaviour, and what is expected of its runs.
#[derive(Clone, Debug)]
pub(crate) struct Variant {
    pub(crate) scenario: Scenario,
    pub(crate) setup: Setup,
    pub(crate) expects: Vec<Expectation>,
    /// The options by which `setup` differs from its profile, beyond the scenario's overrides.
    pub(crate) changes: Vec<String>,
}

impl Variant {
    /// With the `[[expect]]` tables that are for exactly this behaviour.
    pub(crate) fn new(scenario: &Scenario, setup: Setup) -> Self {
        let expects = scenario.expects_for(setup.behavior).map(|expect| expect.expectation.clone());
        Self { scenario: scenario.clone(), setup, expects: expects.collect(), changes: Vec::new() }
    }

    /// `engine` must be the scenario's own, or one that makes every fault.
    pub(crate) fn schedule(&self, seed: Seed, engine: EngineKind) -> Schedule {
        Schedule { engine, ..self.scenario.expand(seed, &self.setup.behavior).schedule }
    }
}

impl Sweep {
    /// One scenario, under profiles that all face the same schedules. With no `profiles`, it runs
    /// the scenario's default. Fails on an unknown profile.
    pub fn new(
        kind: Kind,
        scenario: &Scenario,
        profiles: &[String],
        scope: Scope,
    ) -> Result<Self, Error> {
        let default = [scenario.default_profile().to_owned()];
        let mut variants = Vec::new();
        for profile in if profiles.is_empty() { &default } else { profiles } {
            variants.push(Variant::new(scenario, scenario.setup(profile)?));
        }
        Ok(Self { kind, variants, scope, fixes: Vec::new(), fix: Vec::new() })
    }

    /// An output with no run in it.
    pub fn begin(&self, origin: Origin) -> SweepOutput {
        let Scope { seeds, part, recheck, until } = self.scope;
        let subjects = self.variants.iter().map(|Variant { scenario, setup, expects, .. }| {
            let name = xxh3_64(scenario.name().as_bytes());
            let fingerprint = xxh3_64_with_seed(scenario.text().as_bytes(), name);
            let documented = match self.kind {
                _ if scenario.has_swarm() => Documented::Always,
                Kind::Nightly if scenario.is_built_in() => Documented::IfRare,
                _ => Documented::Never,
            };
            let cautions = scenario.cautions(&setup.behavior);
            let unknown_sizes = scenario.unknown_sizes();
            ResultSpec {
                fingerprint,
                expects: expects.clone(),
                documented,
                cautions,
                unknown_sizes,
            }
        });
        let request = Request {
            kind: self.kind,
            seeds,
            parts: part.into(),
            recheck,
            until,
            subjects: subjects.collect(),
            fix: self.fix.clone(),
            rules: None,
        };
        let results = self.variants.iter().map(|variant| {
            let unchecked = unchecked_on(variant.scenario.engine());
            let mut result = SweepResult::empty(&variant.scenario, &variant.setup, unchecked);
            result.until = until.map(|probe| Until { probe, reached: None });
            result.overrides.extend(variant.changes.clone());
            result
        });
        let scenarios = self.variants.iter().map(|variant| &variant.scenario);
        let sources = scenarios.map(|each| (each.name().to_owned(), each.path().to_owned()));
        let summary = Summary::new(origin, sources.collect(), request, results.collect());
        let summary = Summary { fixes: self.fixes.clone(), ..summary };
        let mut output = SweepOutput { summary, cases: BTreeMap::new() };
        self.conclude(&mut output);
        output
    }

    /// Runs the seeds that `output` lacks. It holds the runs that ended, even after an error.
    pub fn run(
        &self,
        runner: &Runner,
        output: &mut SweepOutput,
        listener: &impl ProgressListener,
    ) -> Result<(), RigFailure> {
        let stopwatch = &Stopwatch::starting_at(output.summary.timing);
        let flow = Search { sweep: self, runner, stopwatch, listener }.run(output, |_| false)?;
        output.summary.partial = flow.is_break();
        Ok(())
    }

    /// Concludes the summary, and makes the cases that it names.
    pub(crate) fn conclude(&self, output: &mut SweepOutput) {
        output.conclude(|index, saved| {
            let variant = &self.variants[index];
            let drawn = variant.schedule(saved.drawn_from, saved.engine);
            let (setup, schedule) = (variant.setup.clone(), Schedule { seed: saved.seed, ..drawn });
            Some(Case::new(variant.scenario.name(), saved.claim, setup, schedule, saved.digest))
        });
    }
}
