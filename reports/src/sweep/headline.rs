//! The verdict of a run, a comparison or a night, with its doubts.

use itertools::Itertools;
use shardstorm_summary::night::{AlarmKind, Night, State};
use shardstorm_summary::{ENOUGH_RUNS, Status, Summary, SweepResult, SweepVerdict};
use strum::IntoEnumIterator;

use super::phrases::never_reached;
use super::{clients, comparison, fix, night};
use crate::document::{Headline, Text, Tone, text};
use crate::wording::{UNKNOWN, plural, total, verdict_word};

const EMPTY_PASS: &str =
    "The pass does not show that this defect is fixed, only that it had no chance to occur.";

pub(super) fn headline(summary: &Summary) -> Headline {
    let (word, tone) = verdict_word(summary.verdict, summary.partial);
    let mut headline = Headline { word, tone, sentence: Text::default(), more: Vec::new() };
    match (&summary.night, &summary.judgement) {
        (Some(own), _) => of_night(&mut headline, summary, own),
        (_, Some(judgement)) => fix::headline(&mut headline, summary, judgement),
        _ => of_sweep(&mut headline, summary),
    }
    let more = &mut headline.more;
    let parts = &summary.request.parts;
    if !parts.missing().is_empty() {
        let held = Text::join(&parts.held, ", ");
        more.push(text!("This is only part {} of {}; `merge` joins them all.", held, parts.of));
    }
    if summary.partial {
        more.push("Not all the work was done, so the verdict covers only what ran.".into());
    }
    if summary.has_rig_failed() {
        more.push("The rig itself panicked. Those runs say nothing about the cluster.".into());
    }
    headline
}

fn of_sweep(headline: &mut Headline, summary: &Summary) {
    let named = summary.named_results();
    let (last, others) = named.split_last().expect("a summary has a result");
    let other = |one: &&SweepResult| text!("Under {} it has {}.", &one.profile, outcome(one));
    headline.more.extend(others.iter().map(other));
    if let unknown @ [_, ..] = summary.unknown_sizes() {
        if last.failed_runs == 0 {
            (headline.word, headline.tone) = (UNKNOWN, Tone::Doubtful);
        }
        headline.more.push(text!("Its size is a guess until it has {}.", unknown.join(", ")));
    }
    let doubt = never_reached(summary).map(|words| format!(", but {words}"));
    if headline.tone == Tone::Good {
        let (luck, is_all_luck) = comparison::luck(summary);
        if doubt.is_some() || is_all_luck {
            headline.tone = Tone::Doubtful;
        }
        if doubt.is_some() {
            headline.more.push(EMPTY_PASS.into());
        }
        headline.more.extend(luck.map(Text::from));
    }
    headline.more.extend(comparison::cost(summary).map(Text::from));
    headline.more.extend(clients::cut_drains(last).map(Text::from));
    if !last.overrides.is_empty() {
        let is_switch = |change: &String| change.starts_with("behavior.");
        let hint = match !others.is_empty() && last.overrides.iter().any(is_switch) {
            true => text!(", on every side. `--fix` changes only the second."),
            false => Text::default(),
        };
        headline.more.push(text!("Set: {}{}", last.overrides.join(", "), hint));
    }
    let doubt = doubt.unwrap_or_default();
    headline.sentence = text!(
        "{} under {} has {}{}.{}",
        &last.scenario,
        &last.profile,
        outcome(last),
        doubt,
        clients::outage_sentence(&[last])
    );
}

fn outcome(result: &SweepResult) -> String {
    let runs = plural(result.runs, "run");
    let is_foreseen = result.findings.iter().all(|finding| finding.status == Status::Expected);
    match result.failed_runs {
        0 if !result.findings.is_empty() => format!("no harm in {runs}, only broken rules"),
        0 => format!("no finding in {runs}"),
        failed if is_foreseen => format!("only expected findings, in {failed} of {runs}"),
        failed => format!("findings in {failed} of {runs}"),
    }
}

fn of_night(headline: &mut Headline, summary: &Summary, night: &Night) {
    let states = summary.finding_states();
    let mut counts = State::iter().map(|state| {
        format!("{} {state}", states.iter().filter(|each| each.state == state).count())
    });
    let alarms = |topic| night.alarms.iter().filter(|alarm| alarm.topic == topic).count() as u64;
    let others = [
        (alarms(AlarmKind::SavedCase), "failed saved case"),
        (alarms(AlarmKind::Expectation), "missed expectation"),
        (alarms(AlarmKind::Drift), "worse figure"),
    ];
    let others = others.into_iter().filter(|&(count, _)| count > 0);
    let others = others.map(|(count, noun)| format!("; {}", plural(count, noun)));
    headline.sentence = text!(
        "{}{}, in {} of {} and {}.{}",
        counts.join(", "),
        others.collect::<String>(),
        plural(total(summary, |result| result.runs), "run"),
        plural(summary.sources.len() as u64, "scenario"),
        plural(night.cases.len() as u64, "saved case"),
        clients::outage_sentence(&night::of_milvus(summary)),
    );
    let mut doubts = Vec::new();
    let short = summary.short_results().len();
    if short > 0 {
        let all = plural(summary.results.len() as u64, "expectation");
        doubts.push(format!("The night was too short to prove what it should: {short} of {all} had fewer than {ENOUGH_RUNS} runs."));
        if summary.verdict == SweepVerdict::Pass && !summary.partial {
            headline.word = "INCONCLUSIVE";
        }
    }
    let unaccepted = states.iter().filter(|each| each.state < State::Known);
    let sizing = unaccepted.filter(|each| each.signature.is_sizing_result()).count();
    if sizing > 0 && alarms(AlarmKind::Sizing) == 0 {
        doubts.push(format!(
            "The count has {}. Those fail a night only with --fail-on sizing.",
            plural(sizing as u64, "sizing result")
        ));
    }
    let moved = night.baseline.iter().flat_map(|baseline| baseline.worse()).count() as u64;
    if moved > 0 && alarms(AlarmKind::Drift) == 0 {
        doubts.push(format!(
            "{} got worse since the baseline. That fails a night only with --fail-on drift.",
            plural(moved, "percentile")
        ));
    }
    if !doubts.is_empty() && headline.tone == Tone::Good {
        headline.tone = Tone::Doubtful;
    }
    headline.more.extend(doubts.into_iter().map(Text::from));
    if night.baseline.is_none() && states.iter().any(|each| each.state == State::FirstSeen) {
        headline
            .more
            .push("With no earlier night, every finding counts as first seen tonight.".into());
    }
}
