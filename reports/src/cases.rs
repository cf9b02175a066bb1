//! The documents of `replay` and `regress`.

use std::path::Path;

use shardstorm_chaos::cases::{Replay, ReplayOutcome};
use shardstorm_scenarios::{Case, CaseStatus};
use shardstorm_summary::{CaseResult, Regression};

use crate::command::{Next, on_case};
use crate::document::{Block, Headline, Tone, blocks, lines, text, tight};
use crate::evidence;
use crate::explain::Trust;
use crate::sweep::phrases;
use crate::wording::{Detail, plural, verdict_word, warning};

/// `case` is the one that ran, and `run` tells of the run.
pub(crate) fn replay(case: &Case, replay: &Replay, run: Block) -> Block {
    let claim = case.claim.main();
    let comparison = replay.comparison;
    let why = match comparison.varied {
        true => "the options changed the run".to_owned(),
        false if !case.schedule.engine.is_deterministic() => {
            "no run in real time repeats".to_owned()
        }
        false => format!("this build runs it differently from {}, which saved it", case.version),
    };
    let doubt = phrases::never_reached(&replay.output.summary);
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
            let sentence = format!("{claim} stays fixed, and every event is as it was saved.");
            (Tone::Good, "NO LONGER FAILING", sentence)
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
    let trust = was_cured.then(|| Trust::of(check));
    let tone = if trust.as_ref().is_some_and(|trust| !trust.holds) { Tone::Doubtful } else { tone };
    let mut more = Vec::from_iter(trust.map(|trust| trust.sentence.into()));
    more.push(text!("Behaviour: {}", &case.setup));
    // The PASS of a stale case's clean run would read as a cure.
    let is_telling =
        comparison.outcome != ReplayOutcome::Stale || !replay.outcome.verdict.findings.is_empty();
    blocks![Headline { word, tone, sentence: sentence.into(), more }, is_telling.then_some(run),]
}

pub(crate) fn after_replay(name: &str, replay: &Replay) -> Next {
    let (why, command) = match replay.comparison.outcome {
        ReplayOutcome::Stale => ("to mend the case", "regress --refresh"),
        ReplayOutcome::NoLongerFailing => ("to check the case with its cure", "regress"),
        _ => ("to see why", "explain"),
    };
    Next { why, command: on_case(command, Path::new(name)) }
}

pub(crate) fn after_regression(regression: &Regression) -> Next {
    let (why, command) = match regression.cases.iter().find(|case| !case.result.is_sound()) {
        None => ("to look for new failures", "shardstorm nightly --budget 10m".to_owned()),
        Some(case) if case.result == CaseResult::Stale => {
            ("to mend the case", on_case("regress --refresh", Path::new(&case.case)))
        }
        Some(case) => ("to see the run", on_case("replay", Path::new(&case.case))),
    };
    Next { why, command }
}

pub(crate) fn regression(regression: &Regression, detail: Detail) -> Block {
    const FEW: usize = 8;
    let lists_all = detail == Detail::Verbose || regression.cases.len() <= FEW;
    let shown = regression.cases.iter().filter(|case| lists_all || case.result != CaseResult::Ok);
    let cases = shown.flat_map(|case| {
        let tone = if case.result.is_sound() { Tone::Good } else { Tone::Bad };
        let result = tone.of(format!("{:<9}", case.result));
        let warnings = case.warnings.iter().map(|own| text!("  {}", warning(own)));
        [text!("{} {}: {}", result, &case.case, &case.detail)].into_iter().chain(warnings)
    });
    let (word, tone) = verdict_word(regression.verdict, regression.partial);
    let sound = regression.cases.iter().filter(|case| case.result.is_sound()).count();
    let sentence = text!("{} of {} hold.", sound, plural(regression.cases.len() as u64, "case"));
    let verdict = Headline { word, tone, sentence, more: Vec::new() };
    blocks![tight(blocks![verdict, lines(evidence::of_cases(&regression.cases))]), lines(cases)]
}
