//! The document of a capacity plan, and its CSV file.

mod checks;
mod decision;
mod paste;
mod tables;
pub(crate) mod tuning;
mod units;
mod verdict;

use std::collections::BTreeSet;
use std::path::Path;

use itertools::Itertools;
use shardstorm_summary::plan::{Event, EventCheck, PlanSummary, Streaming};
use shardstorm_types::Check;

pub(crate) use self::checks::line as check_line;
pub(crate) use self::tables::csv;
use crate::chart;
use crate::command::{Next, command_line, on_case};
use crate::document::{
    Block, Headline, Style, blocks, detail, folded, gist, lines, list, listing, paragraph, section,
    text, tight,
};
use crate::wording::DISCLAIMER;

pub(crate) fn brief(summary: &PlanSummary) -> Block {
    let answers = match summary.checks.is_empty() {
        true => blocks![lines(verdict::data(summary)), tables::estimate(summary)],
        false => blocks![checks::lines(summary), tables::plans(summary)],
    };
    // A search for a pool's size is the answer, and arithmetic would only contradict it.
    let is_short =
        |own: &Streaming| summary.pool.is_none() && own.needed_bytes > Some(own.memory_bytes);
    let streaming =
        verdict::streaming(summary).filter(|_| summary.streaming.as_ref().is_some_and(is_short));
    let notes = verdict::other_findings(summary).into_iter().chain(verdict::caveats(summary));
    blocks![
        verdict::headline(summary),
        decision::brief(summary),
        answers,
        summary.tuning.as_ref().map(tuning::settings),
        streaming.map(|answer| Block::RunIn("Streaming nodes".into(), answer)),
        list(notes),
    ]
}

pub(crate) fn next(summary: &PlanSummary, folder: &Path) -> Next {
    let given = &summary.origin.command;
    let again = |left_out: &str, added: &[&str]| {
        let words = given.iter().map(String::as_str).filter(|word| *word != left_out);
        command_line(&words.chain(added.iter().copied()).map(str::to_owned).collect::<Vec<_>>())
    };
    let is_too_small = |check: &EventCheck| {
        !check.is_note && check.today.finding.is_some_and(|found| found.check != Check::MissedGoal)
    };
    let failed = summary
        .checks
        .iter()
        .filter(|own| is_too_small(own) && !checks::is_inconclusive(&own.today));
    let failed: BTreeSet<_> = failed.map(|check| check.event).collect();
    // A search always plans for the scenario itself.
    let events = failed.iter().filter(|&&event| event != Event::Scenario).join(",");
    let search = ["--vary", "nodes", "--stress", &events];
    let search = &search[..if events.is_empty() { 2 } else { 4 }];
    let witness = summary.recommended.map(|index| &summary.plans[index]).or(summary.plans.last());
    let (why, command) = match witness.and_then(|plan| plan.witness.as_ref()) {
        _ if summary.partial => ("to go on", again("--resume", &["--resume"])),
        _ if summary.checks.is_empty() => ("to check that with runs", again("--estimate", &[])),
        _ if !summary.unknowns().is_empty() => {
            ("for all the figures", on_case("report --verbose", folder))
        }
        Some(case) => ("to see why less will not do", on_case("explain", &folder.join(case))),
        None if summary.vary.is_none()
            && summary.advice.is_empty()
            && !summary.standalone
            && !failed.is_empty() =>
        {
            ("to find a size that passes", again("--resume", search))
        }
        None => ("for all the figures", on_case("report --verbose", folder)),
    };
    Next { why, command }
}

pub(crate) fn page(summary: &PlanSummary) -> String {
    document(summary).page("shardstorm plan")
}

pub(crate) fn document(summary: &PlanSummary) -> Block {
    let cost = blocks![tables::fleets(summary), tables::plans(summary), tables::estimate(summary)];
    let details = blocks![
        tight(blocks![
            lines(verdict::data(summary)),
            list(verdict::other_findings(summary).into_iter().chain(verdict::caveats(summary))),
        ]),
        gist(tight(
            summary.checks.iter().map(|check| check_line(summary, check)).collect::<Block>()
        )),
        detail(section("Each check", checks::cards(summary))),
        verdict::streaming(summary).map(|answer| Block::RunIn("Streaming nodes".into(), answer)),
        section("Cost and headroom", cost),
        section("The runs", blocks![tables::witnesses(summary), tables::today(summary)]),
        section("Where the memory goes", fullest_node(summary)),
        section("Around the answer", sensitivity(summary)),
        section("How far to trust it", provenance(summary)),
    ];
    blocks![
        Headline { more: decision::what_to_do(summary), ..verdict::headline(summary) },
        decision::sheet(summary),
        section("Settings", summary.tuning.as_ref().map(tuning::settings)),
        // With no run, the arithmetic is all that there is.
        if summary.checks.is_empty() {
            details
        } else {
            blocks![detail(folded("The arithmetic and the runs", details.clone())), gist(details)]
        },
    ]
}

fn fullest_node(summary: &PlanSummary) -> Option<Block> {
    let parts = tables::parts(summary.plans[summary.recommended?].fullest_node?);
    Some(blocks![chart::shares(parts), tables::fullest_node(parts)])
}

fn sensitivity(summary: &PlanSummary) -> Option<Block> {
    let own = summary.sensitivity.as_ref()?;
    let charts = chart::by_size(&own.curve);
    Some(blocks![charts, tables::curve(own), tables::map(own), tables::input_changes(own)])
}

fn provenance(summary: &PlanSummary) -> Block {
    let build = text!("shardstorm {}, build {}.", &summary.version, &summary.origin.build);
    blocks![
        tables::formula(summary),
        tables::inputs(summary),
        paragraph(Style::Faint.of(DISCLAIMER)),
        detail(blocks![listing("sh", [command_line(&summary.origin.command)]), paragraph(build)]),
    ]
}
