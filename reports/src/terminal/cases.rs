//! What `replay` and `regress` print.

use std::path::Path;

use shardstorm_chaos::cases::{Regression, Replay, Replayed};
use shardstorm_scenarios::{Case, CaseStatus, printable};

use super::{lines, styled};
use crate::wording::{self, Tone, plural};

/// `case` is the one that ran, and `folder` is where the run's own cases were saved.
pub fn replay(case: &Case, replay: &Replay, folder: Option<&Path>) -> String {
    let (claim, setup, comparison) = (case.claim.main(), &case.setup, replay.comparison);
    let why = match comparison.varied {
        true => "the options changed the run".to_owned(),
        false if !case.schedule.engine.is_deterministic() => {
            "no run in real time repeats".to_owned()
        }
        false => format!("this build runs it differently from {}, which saved it", case.version),
    };
    let (tone, word, sentence) = match comparison.outcome {
        Replayed::Identical => {
            (Tone::Bad, "IDENTICAL", format!("every event is as it was saved, and so is {claim}."))
        }
        Replayed::AnotherPath => {
            (Tone::Bad, "SAME FINDING", format!("{claim} comes by another path: {why}."))
        }
        Replayed::OtherFindings => {
            (Tone::Bad, "OTHER FINDINGS", format!("{claim} is gone, and the run still fails."))
        }
        Replayed::NoLongerFailing if case.status == CaseStatus::Fixed && comparison.same_events => {
            (Tone::Good, "NO LONGER FAILING", format!("{claim} stays fixed, by the saved events."))
        }
        Replayed::NoLongerFailing => {
            (Tone::Good, "NO LONGER FAILING", format!("{claim} is gone, and the run is clean."))
        }
        Replayed::ProbeNotReached => {
            (Tone::Doubtful, "NOT REACHED", format!("the run does not reach {claim}: {why}."))
        }
    };
    let top = [sentence, format!("Behaviour: {setup}")];
    let summary = super::summary(&replay.dossier.summary, folder);
    format!("{}: {}\n{summary}", styled(tone, word), lines(top))
}

pub fn regression(regression: &Regression) -> String {
    let mut text = String::new();
    for case in &regression.cases {
        let tone = if case.result.is_sound() { Tone::Good } else { Tone::Bad };
        let result = styled(tone, &format!("{:<9}", case.result));
        text += &format!("{result} {}: {}\n", printable(&case.case), printable(&case.detail));
        for warning in &case.warnings {
            text += &format!("  {}: {}\n", styled(Tone::Doubtful, "warning"), printable(warning));
        }
    }
    let (word, tone) = wording::verdict_word(regression.verdict, regression.partial);
    let sound = regression.cases.iter().filter(|case| case.result.is_sound()).count();
    let checked = plural(regression.cases.len() as u64, "case");
    format!("{text}\n{}: {sound} of {checked} hold.\n", styled(tone, word))
}
