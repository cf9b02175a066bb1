//! A night: the saved cases, then every expectation on fresh seeds, and then confirming and
//! shrinking what those found.

mod confirm;
mod stages;
#[cfg(test)]
mod tests;

use shardstorm_scenarios::{CaseFile, Error, Expectation, Override, Scenario};
use shardstorm_summary::night::{Night, NightRules, rejudge};
use shardstorm_summary::{Kind, Origin, Summary, SweepOutput};
use shardstorm_types::EngineKind;

use self::stages::Stages;
use crate::sweep::{RigFailure, Scope, Search, Sweep, Variant};
use crate::{ProgressListener, Runner, Stopwatch};

/// Which engines run a night's seeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engines {
    /// `direct`, and `turmoil-net` for a small share of the seeds.
    Mixed,
    Only(EngineKind),
}

impl Engines {
    pub fn main(self) -> EngineKind {
        match self {
            Self::Mixed => EngineKind::Direct,
            Self::Only(engine) => engine,
        }
    }
}

/// What a night is to run, and the rules by which it is judged.
#[derive(Clone, Debug)]
pub struct Nightly {
    sweep: Sweep,
    engines: Engines,
    rules: NightRules,
}

impl Nightly {
    /// Runs what each `[[expect]]` table of the scenarios describes, or only those of one
    /// `profile`, with `changes` on top. A scenario with no such table must have no finding.
    pub fn new(
        scenarios: &[Scenario],
        profile: Option<&str>,
        changes: &[Override],
        engines: Engines,
        scope: Scope,
        rules: NightRules,
    ) -> Result<Self, Error> {
        // What a scenario expects holds for its own faults only.
        let (mut variants, is_swarm) = (Vec::new(), changes.contains(&Override::swarm()));
        for scenario in scenarios {
            let mut wanted: Vec<_> = (scenario.expects().iter())
                .filter(|expect| !is_swarm && profile.is_none_or(|name| name == expect.profile))
                .map(|e| (scenario.for_expect(e), e.profile.as_str(), e.expectation.clone()))
                .collect();
            if wanted.is_empty() {
                let profile = profile.unwrap_or(scenario.default_profile());
                wanted.push((scenario.clone(), profile, Expectation::default()));
            }
            for (scenario, profile, expectation) in wanted {
                let scenario = scenario.with(changes)?.on(engines.main())?;
                let variant = Variant::new(&scenario, scenario.setup(profile)?);
                variants.push(Variant { expects: vec![expectation], ..variant });
            }
        }
        let sweep =
            Sweep { kind: Kind::Nightly, variants, scope, fixes: Vec::new(), fix: Vec::new() };
        Ok(Self { sweep, engines, rules })
    }

    /// An output with no run in it.
    pub fn begin(&self, origin: Origin) -> SweepOutput {
        let mut output = self.sweep.begin(origin);
        let summary = &mut output.summary;
        summary.request.rules = Some(self.rules.clone());
        summary.night = Some(Night::default());
        for result in &mut summary.results {
            result.turmoil_net_runs = (self.engines == Engines::Mixed).then_some(0);
        }
        self.sweep.conclude(&mut output);
        output
    }

    /// Does the work that `output` lacks. It holds what was done, even after an error.
    pub fn run(
        &self,
        runner: &Runner,
        output: &mut SweepOutput,
        cases: &[CaseFile],
        baseline: Option<&Summary>,
        listener: &impl ProgressListener,
    ) -> Result<(), RigFailure> {
        let stopwatch = &Stopwatch::starting_at(output.summary.timing);
        let search = Search { sweep: &self.sweep, runner, stopwatch, listener };
        let flow = Stages { search, budget_s: self.rules.budget_s }.run(output, cases)?;
        output.summary.partial = flow.is_break();
        output.summary.timing = stopwatch.read();
        rejudge(output, baseline);
        Ok(())
    }
}
