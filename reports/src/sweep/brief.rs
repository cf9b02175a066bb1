//! A run, a comparison or a night in a few lines, and the command to give next.

use std::cmp::Reverse;
use std::path::Path;

use itertools::Itertools;
use shardstorm_summary::night::{AlarmKind, Night, State};
use shardstorm_summary::{FindingSummary, Kind, Status, Summary, SweepResult};
use shardstorm_types::{Behavior, Switch};

use super::headline::headline;
use super::{clients, comparison, fix, night, phrases, warnings};
use crate::command::{Next, command_line, on_case, on_scenario, option};
use crate::document::{Block, Style, Text, Tone, blocks, lines, name, text, tight};
use crate::wording::plural;
use crate::{drift, evidence, plain};

const MOST_FINDINGS: usize = 4;
const MOST_WARNINGS: usize = 2;

pub(crate) fn brief(summary: &Summary) -> Block {
    let results = summary.named_results();
    let body = match (&summary.night, &summary.judgement, results.as_slice()) {
        (Some(own), ..) => of_night(summary, own),
        (_, Some(judgement), _) => {
            return blocks![headline(summary), fix::answer(summary, judgement)];
        }
        _ if !summary.fixes.is_empty() => comparison::each_fix_in_brief(summary),
        (.., [only]) => blocks![of_run(only), clients::table(&results, |_| String::new())],
        _ => blocks![
            comparison::findings(summary),
            clients::table(&results, |own| own.profile.clone())
        ],
    };
    let warnings = warnings::in_brief(summary).into_iter().take(MOST_WARNINGS);
    let notes =
        warnings.filter(|_| summary.night.is_none()).chain([evidence::limits(summary).into()]);
    blocks![headline(summary), body, lines(notes)]
}

/// Those that fail a run first, and then the new and the common ones.
pub(super) fn by_weight(result: &SweepResult) -> impl Iterator<Item = &FindingSummary> {
    let all = result.findings.iter();
    all.sorted_by_key(|own| (!result.is_failed_by(own), own.status, own.class, Reverse(own.runs)))
}

/// Two lines for each of the first findings, which come with where they were.
fn told<'a>(all: Vec<(&'a SweepResult, &'a FindingSummary, String)>) -> Block {
    let rest = all.len().saturating_sub(MOST_FINDINGS) as u64;
    let first = all.into_iter().take(MOST_FINDINGS).flat_map(|(result, found, place)| {
        let words = plain::capitalized(plain::finding(found.signature));
        let (words, remark) = match found.status {
            _ if !result.is_failed_by(found) => (words.into(), ", which fails no run"),
            Status::New => (Tone::Bad.of(words), ""),
            Status::Known => (words.into(), ", known"),
            Status::Expected => (words.into(), ", expected"),
        };
        let rate = phrases::rate(found, result);
        [
            text!(
                "{}: {}{}{}. {}",
                words,
                rate,
                place,
                remark,
                Style::Faint.of(name(found.signature))
            ),
            text!("  {}", phrases::first_sighting(found, result)),
        ]
    });
    lines(first.chain((rest > 0).then(|| text!("And {}.", plural(rest, "other finding")))))
}

fn of_run(result: &SweepResult) -> Block {
    let reached = result.until.as_ref().zip(result.reached());
    let reached = reached.map(|(until, run)| {
        text!("Seed {} is the first to reach {}.", run.seed, name(until.probe))
    });
    let findings = by_weight(result).map(|found| (result, found, String::new()));
    tight(blocks![lines(reached), told(findings.collect())])
}

fn of_night(summary: &Summary, own: &Night) -> Block {
    let states = summary.finding_states();
    let new = own.groups.iter().filter(|group| group.status == Status::New).filter_map(|group| {
        let result = &summary.results[group.from];
        let state = states.iter().find(|state| state.signature == group.signature)?.state;
        let place = format!(" of {} under {}, {state}", result.scenario, result.setup());
        Some((result, result.finding(group.signature)?, place))
    });
    let new = new.sorted_by_key(|(result, found, _)| !result.is_failed_by(found));
    let is_of_finding = |topic| matches!(topic, AlarmKind::NewFinding | AlarmKind::Sizing);
    let others = own.alarms.iter().filter(|alarm| !is_of_finding(alarm.topic));
    let others = others.take(MOST_FINDINGS - 1).map(|alarm| night::alarm(summary, alarm));
    let figures = own.baseline.iter().flat_map(|baseline| &baseline.figures).flatten();
    let figures = figures.map(|each| (summary.results[each.result].title(), &each.compared));
    let listed = |state: State| {
        let all = states.iter().filter(|each| each.state == state);
        let mut words: Vec<_> = all.map(|each| plain::finding(each.signature)).unique().collect();
        let rest = words.split_off(words.len().min(2)).len();
        let rest = if rest > 0 { format!("; and {rest} more") } else { String::new() };
        let title = plain::capitalized(&state.to_string());
        (!words.is_empty()).then(|| text!("{}: {}{}.", title, words.join("; "), rest))
    };
    let notes = [
        listed(State::Known),
        listed(State::Gone),
        night::self_tests(summary, own),
        not_tested(summary),
    ];
    blocks![
        tight(blocks![told(new.collect()), lines(others)]),
        drift::moved(figures),
        night::releases(summary, own),
        lines(notes.into_iter().flatten()),
    ]
}

fn not_tested(summary: &Summary) -> Option<Text> {
    if summary.results.iter().all(|result| result.faults.is_empty()) {
        return Some(text!("Not tested: faults, since none struck. `--faults chaos` adds them."));
    }
    let warnings = summary.night.as_ref()?.warnings.len() as u64;
    (warnings > 0).then(|| text!("`--verbose` has {}.", plural(warnings, "warning")))
}

pub(crate) fn next(summary: &Summary, folder: Option<&Path>) -> Next {
    let explain = |case: Option<&String>| {
        let path = folder?.join(case?);
        Some(Next { why: "to see why", command: on_case("explain", &path) })
    };
    let failing = |result: &SweepResult| {
        explain(by_weight(result).find(|own| result.is_failed_by(own))?.case.as_ref())
    };
    let (first, last) = (&summary.results[0], &summary.results[summary.results.len() - 1]);
    let own = match (&summary.night, &summary.judgement) {
        _ if summary.partial && summary.request.parts.held.len() == 1 => resumed(summary),
        (Some(night), _) => {
            let new = night.groups.iter().filter(|group| group.status == Status::New);
            let mut new =
                new.filter(|group| night.alarms.iter().any(|own| own.result == Some(group.from)));
            new.next().and_then(|group| explain(Some(&group.case)))
        }
        (_, Some(_)) => {
            let mut broken = summary.sides().flat_map(|(before, after)| after.broken_since(before));
            broken.next().and_then(|found| explain(found.case.as_ref())).or_else(|| failing(first))
        }
        _ => judged_as_fix(summary, first, last)
            .or_else(|| failing(last))
            .or_else(|| explain(last.reached()?.case.as_ref()))
            .or_else(|| with_swarm(summary, last)),
    };
    own.unwrap_or_else(|| match folder {
        Some(folder) => {
            Next { why: "for all the figures", command: on_case("report --verbose", folder) }
        }
        None => Next { why: "to run it again", command: command_line(&summary.origin.command) },
    })
}

fn resumed(summary: &Summary) -> Option<Next> {
    let given = summary.origin.command.iter().filter(|word| *word != "--resume").cloned();
    let command = command_line(&given.chain(["--resume".to_owned()]).collect::<Vec<_>>());
    Some(Next { why: "to go on", command })
}

/// A comparison of two profiles on one release does not tell what the second breaks elsewhere.
fn judged_as_fix(summary: &Summary, first: &SweepResult, last: &SweepResult) -> Option<Next> {
    let [before, after] = [first, last].map(SweepResult::ran_under);
    let patches = after.built_in_profile().and_then(|profile| profile.patches());
    let patches = patches.filter(|own| own.on(before.behavior) == after.behavior);
    let is_patch = |&(switch, value): &(Switch, &str)| switch.is_patch(value);
    let is_fix = |after: Behavior| after.changes_from(&before.behavior).iter().any(is_patch);
    let changes =
        patches.map_or(after.behavior.options_from(&before.behavior), |own| vec![own.to_string()]);
    let applies =
        first.failed_runs > 0 && before.version == after.version && is_fix(after.behavior);
    let options: String = changes.iter().map(|change| option("fix", change)).collect();
    let command =
        on_scenario("compare", summary, first) + &option("profiles", &first.profile) + &options;
    applies.then_some(Next { why: "to see what the fix breaks and costs elsewhere", command })
}

fn with_swarm(summary: &Summary, result: &SweepResult) -> Option<Next> {
    let is_calm = summary.request.kind == Kind::Run && result.faults.is_empty();
    let command = on_scenario("run", summary, result) + &option("profile", &result.profile);
    is_calm.then(|| Next { why: "to try it under faults", command: command + " --faults chaos" })
}
