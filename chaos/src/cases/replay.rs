//! Runs a case again, and compares the run with the one that was saved.

use std::collections::BTreeMap;

use serde::Serialize;
use shardstorm_scenarios::{Case, CaseFile, CaseStatus, Claim, Override, Terms};
use xxhash_rust::xxh3::xxh3_64;

use super::{Bench, is_clean, shows};
use crate::sweep::{
    Dossier, Kind, Origin, Part, Request, Seeds, Stopwatch, Subject, Summary, SweepResult, Timing,
};
use crate::{Outcome, Recording};

#[derive(Clone, Debug)]
pub struct Replay {
    /// Of the one run.
    pub dossier: Dossier,
    pub comparison: Comparison,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Comparison {
    pub outcome: Replayed,
    /// Whether the digest is the saved one.
    pub same_events: bool,
    /// Whether options changed the behaviour or the schedule.
    pub varied: bool,
}

/// It speaks of the case's finding, or of its probe if it has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Replayed {
    Identical,
    AnotherPath,
    /// The saved finding is gone, and the run still fails.
    OtherFindings,
    NoLongerFailing,
    ProbeNotReached,
}

impl Bench {
    /// `case` is the file's, with `changes` and any other profile applied.
    pub fn replay(
        &self,
        file: &CaseFile,
        case: &Case,
        changes: &[Override],
        recording: Recording,
        origin: Origin,
    ) -> Replay {
        let (saved, stopwatch) = (file.case(), Stopwatch::going_on_from(Timing::default()));
        let outcome = self.run_with(&case.schedule, &case.setup, recording);
        let same_events = outcome.digest == saved.digest;
        let claim = case.claim.main();
        let replayed = match (shows(claim, &outcome), claim) {
            (true, _) if same_events => Replayed::Identical,
            (true, _) => Replayed::AnotherPath,
            (false, Claim::Probe(_)) => Replayed::ProbeNotReached,
            (false, _) if is_clean(&outcome) => Replayed::NoLongerFailing,
            (false, _) => Replayed::OtherFindings,
        };
        let varied = case.setup.behavior != saved.setup.behavior || case.schedule != saved.schedule;
        let mut result =
            SweepResult::named(&case.scenario, case.schedule.engine, &case.setup, changes);
        result.add_run(&case.schedule, &outcome);
        let sources = [(case.scenario.clone(), file.name().to_owned())].into();
        let summary = Summary::new(origin, sources, request_of(case), vec![result]);
        let summary = Summary { partial: false, timing: stopwatch.read(), ..summary };
        let mut dossier = Dossier { summary, cases: BTreeMap::new() };
        dossier.conclude(|_, found| {
            let (setup, schedule) = (case.setup.clone(), case.schedule.clone());
            Some(Case::new(&case.scenario, found.claim, setup, schedule, found.digest))
        });
        let comparison = Comparison { outcome: replayed, same_events, varied };
        Replay { dossier, comparison, outcome }
    }
}

fn request_of(case: &Case) -> Request {
    // What an open case was saved for is expected.
    let allow = Vec::from_iter(case.claim.finding().filter(|_| case.status == CaseStatus::Open));
    let expects = vec![Terms { allow, ..Terms::default() }];
    Request {
        kind: Kind::Replay,
        seeds: Seeds::only(case.schedule.seed),
        parts: Part::WHOLE.into(),
        recheck: 0.0,
        until: None,
        subjects: vec![Subject { fingerprint: xxh3_64(case.to_string().as_bytes()), expects }],
        rules: None,
    }
}
