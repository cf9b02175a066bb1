//! What a comparison says of its profiles: what is cured, what that costs, and what each fix does.

use std::collections::BTreeSet;

use itertools::Itertools;
use shardstorm_summary::{
    Confidence, CureCheck, EachFix, FixEffect, Measure, Paired, Summary, SweepResult,
};
use shardstorm_types::{Bytes, Signature};

use super::phrases::by_result;
use crate::document::{
    Block, Card, Style, Table, Text, Tone, blocks, detail, folded, lines, name, paragraph, row,
    section, text,
};
use crate::explain::Trust;
use crate::plain;
use crate::wording::{joined, plural, time};

/// The findings on each side, each fix, and what the cure costs.
pub(super) fn opening(summary: &Summary) -> Option<Block> {
    let [first, .., last] = summary.results.as_slice() else { return None };
    let method = "Each profile faced the same schedules. Before and after are means over the pairs \
        of runs, and an interval that leaves out zero is beyond chance. A time leaves out the seeds \
        on which it never ended under either.";
    let costs = (!summary.differences.is_empty())
        .then(|| blocks![differences(summary), paragraph(Style::Faint.of(method))]);
    Some(blocks![
        findings(summary),
        section("Each fix", each_fix(summary, first, last)),
        detail(folded("What it costs, seed by seed", costs)),
    ])
}

/// The findings of the first profile that the last one lacks, perhaps by luck; and whether that is all.
pub(super) fn luck(summary: &Summary) -> (Option<String>, bool) {
    let [first, .., last] = summary.results.as_slice() else { return (None, false) };
    let gone = FixEffect::between(first, last).gone;
    let rare = gone.iter().filter(|(_, check)| check.confidence() == Confidence::MayBeLuck);
    let rare: Vec<_> = rare.map(|(signature, check)| (*signature, check.failing)).collect();
    let list = counted(&rare);
    let line =
        format!("It may be luck that {} lacks {list}: too few runs had it before.", last.profile);
    ((!rare.is_empty()).then_some(line), !rare.is_empty() && rare.len() == gone.len())
}

/// What the absence of a finding under the last profile is worth.
pub(super) fn trust(check: CureCheck) -> Trust {
    let failing = check.failing;
    let runs = plural(check.runs, "run");
    let sentence = match check.confidence() {
        Confidence::Holds => format!("It cures all {failing} of the {runs} that have the finding."),
        Confidence::MayBeLuck => {
            format!("It may be luck: only {failing} of {runs} had the finding.")
        }
        Confidence::Luck => {
            "That is luck, and no cure: other seeds still have the finding.".to_owned()
        }
    };
    Trust { sentence, holds: check.confidence() == Confidence::Holds }
}

/// In what the last profile is clearly worse than the first.
pub(super) fn cost(summary: &Summary) -> Option<String> {
    let last = summary.results.len() - 1;
    let costs = costs(summary, last);
    let profile = &summary.results[last].profile;
    (!costs.is_empty())
        .then(|| format!("{profile} costs more, in the mean over the seeds: {costs}."))
}

fn costs(summary: &Summary, result: usize) -> String {
    let own = summary.differences.iter().filter(|paired| paired.result == result);
    let mut worse = own.filter_map(|paired| {
        let (before, after) = paired.cost()?;
        let [before, after] = [before, after].map(|value| amount(paired.measure, value));
        Some(format!("{} from {before} to {after}", title(paired.measure)))
    });
    worse.join("; ")
}

/// A row for each finding, and a column for each profile.
pub(super) fn findings(summary: &Summary) -> Table {
    let results = summary.named_results();
    let signatures: BTreeSet<_> =
        results.iter().flat_map(|result| &result.findings).map(|f| f.signature).collect();
    let rows = signatures.into_iter().sorted_by_key(|found| found.class()).map(|signature| {
        let mut row =
            by_result(name(signature), &results, |result| match result.finding(signature) {
                Some(own) => {
                    Tone::Bad.of(Style::Strong.of(text!("{} of {}", own.runs, result.runs)))
                }
                None => text!("0 of {}", result.runs),
            });
        row.insert(0, Text::link("#findings", plain::capitalized(plain::finding(signature))));
        row
    });
    let heading = by_result("", &results, |result| result.profile.clone());
    Table::new([row!["Runs with a finding"], heading].concat(), 2, rows)
}

/// The paired differences.
pub(super) fn differences(summary: &Summary) -> Table {
    let shown = summary.differences.iter().filter(|paired| {
        // Many scenarios have no fault, and so nothing to recover from.
        summary.is_named(paired.result)
            && (paired.pairs > 0 || paired.measure != Measure::RecoveryMs)
    });
    let rows = shown.sorted_by_key(|paired| (paired.result, place(paired.measure))).map(|paired| {
        let Paired { measure, pairs, mean, interval, .. } = *paired;
        let signed = |value: f64| {
            format!("{}{}", if value < 0.0 { "-" } else { "+" }, amount(measure, value.abs()))
        };
        let before = paired.means().map(|(before, _)| amount(measure, before));
        let after = paired.means().map(|(_, after)| amount(measure, after));
        let interval = interval.map(|(low, high)| format!("{} to {}", signed(low), signed(high)));
        let mut row = row![title(measure), &summary.results[paired.result].profile, pairs];
        let values = [before, after, mean.map(signed), interval];
        row.extend(values.map(|cell| cell.map_or("-".into(), Text::from)));
        row
    });
    let from = text!("Difference from {}", &summary.results[0].profile);
    Table::new(row![from, "profile", "pairs", "before", "after", "mean", "95% interval"], 2, rows)
}

/// Findings, then times, and then memory.
fn place(measure: Measure) -> u8 {
    match measure {
        Measure::Failed | Measure::Censored => 0,
        Measure::MedianConvergenceMs => 1,
        Measure::SlowestConvergenceMs | Measure::RecoveryMs | Measure::LongestOutageMs => 2,
        Measure::PeakRetainedBytes | Measure::PeakNodeBytes => 3,
    }
}

pub(super) fn title(measure: Measure) -> &'static str {
    match measure {
        Measure::Failed => "runs with a finding",
        Measure::Censored => "runs that never converged",
        Measure::MedianConvergenceMs => "median time to settle",
        Measure::SlowestConvergenceMs => "longest time to settle",
        Measure::RecoveryMs => "time to recover",
        Measure::LongestOutageMs => "longest outage",
        Measure::PeakRetainedBytes => "memory held for old segments",
        Measure::PeakNodeBytes => "peak memory on a node",
    }
}

pub(super) fn amount(measure: Measure, value: f64) -> String {
    match measure {
        Measure::Failed | Measure::Censored => format!("{:.0}%", value * 100.0),
        Measure::PeakRetainedBytes | Measure::PeakNodeBytes => {
            Bytes(value.round() as u64).to_string()
        }
        _ => time(value.round() as u64),
    }
}

/// What each fix does alone, and what is lost without it.
fn each_fix(summary: &Summary, first: &SweepResult, last: &SweepResult) -> Block {
    let line = |label: Text, words: String| text!("{} {}", Style::Faint.of(label), words);
    let cards = summary.fixes.iter().map(|fix| Card {
        tone: None,
        title: Text::from(&fix.fix),
        lines: vec![
            line(text!("Alone, on {}:", &first.profile), effect_alone(summary, fix)),
            line(text!("{} without it:", &last.profile), loss(summary, fix, last)),
        ],
    });
    Block::Cards(cards.collect())
}

pub(super) fn each_fix_in_brief(summary: &Summary) -> Block {
    let last = &summary.results[summary.results.len() - 1];
    lines(summary.fixes.iter().flat_map(|fix| {
        let alone = text!("{} alone: {}", Style::Strong.of(&fix.fix), effect_alone(summary, fix));
        [alone, text!("  Without it: {}", loss(summary, fix, last))]
    }))
}

fn counted(findings: &[(Signature, u64)]) -> String {
    joined(
        findings.iter().map(|(signature, runs)| format!("{signature} ({})", plural(*runs, "run"))),
    )
}

fn sentences(result: &SweepResult, parts: &[(&str, String)], otherwise: &str) -> String {
    let parts = parts.iter().filter(|(_, list)| !list.is_empty());
    let told = parts.map(|(start, list)| format!("{start} {list}.")).join(" ");
    let told = if told.is_empty() { otherwise } else { &told };
    format!("{} of {} fail. {told}", result.failed_runs, result.runs)
}

fn effect_alone(summary: &Summary, fix: &EachFix) -> String {
    let own = &summary.results[fix.alone];
    let avoided = summary.avoided_by(fix.alone);
    let FixEffect { gone, new, rarer, commoner } = FixEffect::between(&summary.results[0], own);
    let cured = gone
        .iter()
        .filter(|(signature, _)| !avoided.iter().any(|each| each.signature == *signature));
    let cured = joined(cured.map(|(signature, check)| match check.confidence() {
        Confidence::Holds => signature.to_string(),
        _ => format!("{signature} (may be luck)"),
    }));
    let avoided = joined(avoided.iter().map(|each| each.describe()));
    let parts = [
        ("Cures", cured),
        ("Never reaches", avoided),
        ("Has less of", counted(&rarer)),
        ("Has more of", counted(&commoner)),
        ("Brings", counted(&new)),
        ("Costs", costs(summary, fix.alone)),
    ];
    sentences(own, &parts, "It cures nothing here.")
}

fn loss(summary: &Summary, fix: &EachFix, last: &SweepResult) -> String {
    let own = &summary.results[fix.without];
    let FixEffect { new, commoner, .. } = FixEffect::between(last, own);
    // Only a fix that cures the finding by itself is left untested by the others' keeping away from it.
    let is_cured_alone = |signature| summary.results[fix.alone].finding(signature).is_none();
    let avoided = summary.avoided_by(fix.without);
    let avoided = avoided.iter().filter(|each| is_cured_alone(each.signature));
    let parts = [
        ("Has", counted(&new)),
        ("Has more of", counted(&commoner)),
        ("Not put to the test: it never reaches", joined(avoided.map(|each| each.describe()))),
    ];
    sentences(own, &parts, "No finding comes back.")
}
