//! Runs a case again, and compares the run with the one that was saved.

use std::collections::BTreeMap;

use serde::Serialize;
use shardstorm_scenarios::{Case, CaseFile, CaseStatus, Claim, Expectation, Override};
use shardstorm_summary::{
    CASES_FOLDER, CleanRun, CureCheck, Elapsed, Kind, Origin, Part, Request, ResultSpec, Seeds,
    Summary, SweepOutput, SweepResult,
};
use shardstorm_types::EngineKind;
use xxhash_rust::xxh3::xxh3_64;

use super::{Controls, is_clean, is_stale, shows, unreached};
use crate::outcome::unchecked_on;
use crate::{Interrupted, Outcome, Recording, Runner, Stopwatch};

#[derive(Clone, Debug)]
pub struct Replay {
    /// A summary of the one run.
    pub output: SweepOutput,
    pub comparison: Comparison,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Comparison {
    pub outcome: ReplayOutcome,
    /// Whether the digest is the saved one.
    pub same_events: bool,
    /// Whether options changed the behaviour or the schedule.
    pub varied: bool,
}

/// What became of the case's finding, or of its probe if it has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReplayOutcome {
    Identical,
    AnotherPath,
    /// The saved finding is gone, and the run still fails.
    OtherFindings,
    NoLongerFailing,
    /// The case lost its finding when it was upgraded, so the run says nothing of a cure.
    Stale,
    ProbeNotReached,
}

impl Replay {
    /// Whether the finding of a stale case, which this run lacks, is there with another timing.
    pub fn recurs_in_stale_case(&self) -> bool {
        let check = self.output.summary.clean_run.as_ref().and_then(|run| run.cure);
        self.comparison.outcome == ReplayOutcome::Stale && check.is_some_and(|check| check.recurs)
    }
}

/// `case` is the file's, with `changes` and any other profile applied.
pub fn replay(
    runner: &Runner,
    file: &CaseFile,
    case: &Case,
    changes: &[Override],
    recording: Recording,
    origin: Origin,
) -> Result<Replay, Interrupted> {
    let (saved, stopwatch) = (file.case(), Stopwatch::starting_at(Elapsed::default()));
    let outcome = runner.record(case.schedule.clone(), &case.setup, recording)?;
    let same_events = outcome.digest == saved.digest;
    let claim = case.claim.main();
    let varied = case.setup.behavior != saved.setup.behavior || case.schedule != saved.schedule;
    let replayed = match (shows(claim, &outcome), claim) {
        (true, _) if same_events => ReplayOutcome::Identical,
        (true, _) => ReplayOutcome::AnotherPath,
        (false, Claim::Probe(_)) => ReplayOutcome::ProbeNotReached,
        (false, _) if is_stale(runner, file)? => ReplayOutcome::Stale,
        (false, _) if is_clean(&outcome) => ReplayOutcome::NoLongerFailing,
        (false, _) => ReplayOutcome::OtherFindings,
    };
    let mut missed = unreached(saved, None, (&case.setup, &outcome));
    // The saved run is repeated only when there is a doubt that it can clear up.
    if varied && missed.is_some() && saved.schedule.engine != EngineKind::Milvus {
        let failing = runner.run(saved.schedule.clone(), &saved.setup)?;
        missed = unreached(saved, Some(&failing), (&case.setup, &outcome));
    }
    let engine = case.schedule.engine;
    let mut result =
        SweepResult::named(&case.scenario, engine, &case.setup, changes, unchecked_on(engine));
    result.add_run(&case.schedule, outcome.as_run());
    let sources = [(case.scenario.clone(), file.name().to_owned())].into();
    let summary = Summary::new(origin, sources, request_of(case), vec![result]);
    let unreached = Some(missed.into_iter().collect());
    let summary = Summary { partial: false, unreached, ..summary };
    let mut output = SweepOutput { summary, cases: BTreeMap::new() };
    if is_clean(&outcome) {
        let status = match replayed {
            ReplayOutcome::NoLongerFailing => CaseStatus::Fixed,
            _ => CaseStatus::Open,
        };
        let clean = Case { status, ..case.clone() }.stamped(outcome.digest);
        keep_clean_run(runner, saved, &clean, &mut output);
    }
    output.summary.timing = stopwatch.read();
    output.conclude(|_, found| {
        let (setup, schedule) = (case.setup.clone(), case.schedule.clone());
        Some(Case::new(&case.scenario, found.claim, setup, schedule, found.digest))
    });
    let comparison = Comparison { outcome: replayed, same_events, varied };
    Ok(Replay { output, comparison, outcome })
}

/// A run with no finding has no case of a finding, so it gets one here for its timeline.
fn keep_clean_run(runner: &Runner, saved: &Case, replayed: &Case, output: &mut SweepOutput) {
    let claim = replayed.claim.main();
    let was_failing = saved.status == CaseStatus::Open && claim.finding().is_some();
    // The replay has its result already, so an interrupt costs only this check.
    let (original, cure) = match was_failing && replayed.schedule.engine.is_deterministic() {
        true => check_cure(runner, saved, replayed).map_or((None, None), |(o, c)| (o, Some(c))),
        false => (None, None),
    };
    let mut keep = |name, case| {
        let path = format!("{CASES_FOLDER}/{name}.toml");
        output.cases.insert(path.clone(), case);
        path
    };
    let case = keep("replayed", Case { claim, passes_with: None, ..replayed.clone() });
    let original = original.map(|original| keep("original", original));
    output.summary.clean_run = Some(CleanRun { case, original, cure });
}

/// Returns the saved case on the replay's engine, if it still fails there, and the check.
fn check_cure(
    runner: &Runner,
    saved: &Case,
    replayed: &Case,
) -> Result<(Option<Case>, CureCheck), Interrupted> {
    let mut original = saved.clone();
    original.schedule.engine = replayed.schedule.engine;
    let controls = Controls::of(runner, &original)?;
    if (original.setup.behavior, &original.schedule)
        == (replayed.setup.behavior, &replayed.schedule)
    {
        // Only the build or the engine differs, so a retimed run that fails has the "cure" too.
        return Ok((None, CureCheck { recurs: controls.passed.failing > 0, ..controls.passed }));
    }
    let check = controls.check(runner, &replayed.schedule, &replayed.setup)?;
    let run = runner.run(original.schedule.clone(), &original.setup)?;
    Ok((shows(original.claim.main(), &run).then(|| original.stamped(run.digest)), check))
}

fn request_of(case: &Case) -> Request {
    // What an open case was saved for is expected.
    let allow =
        case.claim.finding().filter(|_| case.status == CaseStatus::Open).into_iter().collect();
    let expects = vec![Expectation { allow, ..Expectation::default() }];
    Request {
        kind: Kind::Replay,
        seeds: Seeds::only(case.schedule.seed),
        parts: Part::WHOLE.into(),
        recheck: 0.0,
        until: None,
        subjects: vec![ResultSpec {
            cautions: Vec::new(),
            unknown_sizes: Vec::new(),
            fingerprint: xxh3_64(case.to_string().as_bytes()),
            expects,
            ..ResultSpec::default()
        }],
        fix: Vec::new(),
        rules: None,
    }
}
