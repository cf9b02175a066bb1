//! Whether to merge a fix: what it cures, breaks, costs and leaves.

use itertools::Itertools;
use shardstorm_summary::{Confidence, Cost, Judgement, Proportion, Summary, SweepResult};
use shardstorm_types::{Bug, Signature};
use strum::IntoEnumIterator;

use super::{clients, comparison, phrases};
use crate::document::{
    Block, Headline, Table, Text, Tone, blocks, code, lines, name, row, section, text,
};
use crate::explain::go;
use crate::plain;
use crate::wording::{percentage, plural};

const MOST_ROWS: usize = 4;

pub(super) fn headline(headline: &mut Headline, summary: &Summary, judgement: &Judgement) {
    let (before, after) = (&summary.results[0], &summary.results[1]);
    let (tone, what) = match judgement {
        Judgement { breaks, cures, .. } if !breaks.is_empty() => match cures.is_empty() {
            true => (Tone::Bad, "cures nothing, and breaks something"),
            false => (Tone::Bad, "has a cure, but breaks something"),
        },
        Judgement { cures, .. } if cures.is_empty() => (Tone::Bad, "cures nothing"),
        Judgement { costs, .. } if !costs.is_empty() => (Tone::Doubtful, "has a cure, at a cost"),
        _ => (headline.tone, "has a cure, and no cost"),
    };
    headline.tone = tone;
    headline.sentence = text!(
        "in {} under {}, {} {}.{}",
        &before.scenario,
        &before.profile,
        Text::listed(summary.request.fix.iter().map(name)),
        what,
        clients::outage_sentence(&[after])
    );
    let gone = before.findings.iter().map(|found| (found, before.cure_by(after, found)));
    let mut lucky = gone.filter(|(_, check)| check.confidence() == Confidence::MayBeLuck);
    if let Some(doubt) = phrases::never_reached(summary) {
        headline.more.push(text!("With the change, the runs {}. That is no cure.", doubt));
    } else if let Some((found, _)) = lucky.find(|_| judgement.cures.is_empty()) {
        headline.more.push(text!(
            "{} is gone, but only {} had it, so that may be luck. Use more `--runs`.",
            name(found.signature),
            plural(found.runs, "run")
        ));
    }
}

/// One table, so that its columns line up. Each group's word stands on its first row.
pub(super) fn answer(summary: &Summary, judgement: &Judgement) -> Block {
    let (before, after) = (&summary.results[0], &summary.results[1]);
    let of_named = |all: &[Signature]| {
        let all = all.iter().sorted_by_key(|found| found.class());
        all.map(|&found| of_finding(found, before, after)).collect()
    };
    let broken = summary.sides().flat_map(|(before, after)| {
        let own = after.broken_since(before).into_iter();
        own.map(move |found| of_finding(found.signature, before, after))
    });
    let failed = [before, after].map(|own| Text::from(own.reads.failed));
    let reads = [row!["Failed reads", "", &before.scenario], failed.into()].concat();
    let groups: [(&str, Vec<Vec<Text>>); 5] = [
        ("Cures", of_named(&judgement.cures)),
        (
            "Clients",
            Vec::from_iter((before.reads.failed + after.reads.failed > 0).then_some(reads)),
        ),
        ("Breaks", broken.collect()),
        ("Costs", worst_costs(judgement).map(of_cost).collect()),
        ("Leaves", of_named(&judgement.leaves)),
    ];
    let rows = groups.into_iter().flat_map(|(word, mut rows)| {
        let rest = rows.split_off(rows.len().min(MOST_ROWS)).len();
        rows.extend((rest > 0).then(|| row![text!("And {} more", rest), "", "", "", ""]));
        let words = [word].into_iter().chain(std::iter::repeat(""));
        words.zip(rows).map(|(word, row)| [row![word], row].concat())
    });
    let table = Table::new(row!["", "", "", "in", "before", "after"], 4, rows);
    blocks![table, lines([reach(summary, judgement), caveat(before, after)])]
}

fn of_finding(found: Signature, before: &SweepResult, after: &SweepResult) -> Vec<Text> {
    let [old, new] = [before, after].map(|own| text!("{} of {}", own.runs_with(found), own.runs));
    row![plain::capitalized(plain::finding(found)), name(found), &before.scenario, old, new]
}

/// For each measure, the scenario in which it grows most. The largest multiples come first.
fn worst_costs(judgement: &Judgement) -> impl Iterator<Item = &Cost> {
    let by_growth = judgement
        .costs
        .iter()
        .sorted_by(|a, b| (b.after - b.before).total_cmp(&(a.after - a.before)));
    let multiple = |cost: &Cost| cost.after / cost.before.max(1.0);
    by_growth
        .unique_by(|cost| comparison::title(cost.measure))
        .sorted_by(move |a, b| multiple(b).total_cmp(&multiple(a)))
}

fn of_cost(cost: &Cost) -> Vec<Text> {
    let [before, after] =
        [cost.before, cost.after].map(|own| comparison::amount(cost.measure, own));
    row![
        plain::capitalized(comparison::title(cost.measure)),
        "mean of the runs",
        &cost.scenario,
        before,
        after
    ]
}

/// How rare a new failure could have gone unseen.
fn reach(summary: &Summary, judgement: &Judgement) -> Text {
    let runs = summary.sides().map(|(_, after)| after.runs).min().unwrap_or(0);
    let bound = Proportion { hits: 0, runs }.upper_bound(0.05);
    text!(
        "It breaks nothing{} in {} each of {}. A failure in under {} of runs could be missed.",
        if judgement.breaks.is_empty() { "" } else { " else" },
        plural(runs, "run"),
        Text::listed(summary.sides().map(|(before, _)| &before.scenario)),
        percentage((bound * 1000.0).ceil() as u64, 1000)
    )
}

fn caveat(before: &SweepResult, after: &SweepResult) -> Text {
    let [old, new] = [before, after].map(SweepResult::switches);
    let of_switches = new.changes_from(&old).into_iter().filter_map(|(own, _)| go::of_switch(own));
    let of_bugs =
        Bug::iter().filter(|&bug| old.bugs.has(bug) != new.bugs.has(bug)).filter_map(go::of_bug);
    let functions: Vec<_> = of_switches.chain(of_bugs).unique_by(|own| own.function).collect();
    let places = match functions.as_slice() {
        [] => Text::default(),
        [only] => text!(" in {}, {}", code(only.function), name(only.file)),
        all => text!(" in {}", Text::listed(all.iter().map(|own| code(own.function)))),
    };
    text!("This tests a model of the fix. Check that the patch does the same{}.", places)
}

/// Every finding and every cost, of every scenario.
pub(super) fn in_full(summary: &Summary, judgement: &Judgement) -> Block {
    let rows = summary.sides().flat_map(|(before, after)| {
        let all = before.findings.iter().chain(&after.findings).map(|found| found.signature);
        all.sorted().dedup().map(move |found| of_finding(found, before, after))
    });
    let heading = |first| row![first, "", "in", "before", "after"];
    section(
        "Every scenario",
        blocks![
            Table::new(heading("Runs with a finding"), 3, rows),
            Table::new(heading("Costs"), 3, judgement.costs.iter().map(of_cost)),
        ],
    )
}
