//! What `replay` and `regress` print.

use std::path::Path;

use shardstorm_chaos::cases::{Replay, ReplayOutcome};
use shardstorm_chaos::summary::{Confidence, Regression};
use shardstorm_scenarios::{Case, CaseStatus, printable};

use super::{lines, styled};
use crate::evidence;
use crate::explain::trust;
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
    let doubt = wording::never_reached(&replay.output.summary);
    let (tone, word, sentence) = match comparison.outcome {
        ReplayOutcome::Identical => {
            (Tone::Bad, "IDENTICAL", format!("every event is as it was saved, and so is {claim}."))
        }
        ReplayOutcome::AnotherPath => {
            (Tone::Bad, "SAME FINDING", format!("{claim} comes by another path: {why}."))
        }
        ReplayOutcome::OtherFindings => {
            (Tone::Bad, "OTHER FINDINGS", format!("{claim} is gone, and the run still fails."))
        }
        ReplayOutcome::NoLongerFailing if doubt.is_some() => {
            let sentence = format!("the run is clean, but {}.", doubt.unwrap_or_default());
            (Tone::Doubtful, "NO LONGER FAILING", sentence)
        }
        ReplayOutcome::NoLongerFailing
            if case.status == CaseStatus::Fixed && comparison.same_events =>
        {
            (
                Tone::Good,
                "NO LONGER FAILING",
                format!("{claim} stays fixed, and every event is as it was saved."),
            )
        }
        ReplayOutcome::NoLongerFailing => {
            (Tone::Good, "NO LONGER FAILING", format!("{claim} is gone, and the run is clean."))
        }
        ReplayOutcome::Stale => {
            let elsewhere =
                if replay.recurs_in_stale_case() { ", but a retimed run has it" } else { "" };
            let sentence = format!(
                "the upgraded case does not show {claim}{elsewhere}. That is no cure: mend it with `regress --refresh`."
            );
            (Tone::Doubtful, "STALE", sentence)
        }
        ReplayOutcome::ProbeNotReached => {
            (Tone::Doubtful, "NOT REACHED", format!("the run does not reach {claim}: {why}."))
        }
    };
    let was_cured =
        comparison.outcome == ReplayOutcome::NoLongerFailing && case.status == CaseStatus::Open;
    let check = replay.output.summary.clean_run.as_ref().and_then(|run| run.cure);
    let holds = check.is_some_and(|check| check.confidence() == Confidence::Holds);
    let tone = if was_cured && !holds { Tone::Doubtful } else { tone };
    let top = [sentence]
        .into_iter()
        .chain(was_cured.then(|| trust(check)))
        .chain([format!("Behaviour: {setup}")]);
    let summary = super::summary(&replay.output.summary, folder);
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
    let engines = lines(evidence::of_cases(&regression.cases));
    format!("{text}\n{engines}{}: {sound} of {checked} hold.\n", styled(tone, word))
}
