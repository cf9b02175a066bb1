//! The document of a capacity plan, and its CSV file.

mod advice;
mod checks;
mod tables;
pub(crate) mod tuning;
mod units;

use shardstorm_summary::plan::PlanSummary;

pub(crate) use self::checks::line as check_line;
pub(crate) use self::tables::csv;
use crate::chart;
use crate::command::command_line;
use crate::document::{
    Block, Style, blocks, detail, gist, lines, list, listing, paragraph, section, text, tight,
};
use crate::wording::DISCLAIMER;

/// Short text has the parts in the order in which they become known. A page begins with the verdict.
pub(crate) fn document(summary: &PlanSummary) -> Block {
    let checks: Block = summary.checks.iter().map(|check| check_line(summary, check)).collect();
    blocks![gist(arithmetic(summary)), gist(tight(checks)), conclusion(summary)]
}

pub(crate) fn page(summary: &PlanSummary) -> String {
    document(summary).page("shardstorm plan")
}

pub(crate) fn arithmetic(summary: &PlanSummary) -> Block {
    blocks![lines(advice::data(summary)), tables::estimate(summary)]
}

pub(crate) fn conclusion(summary: &PlanSummary) -> Block {
    let (verdict, tone) = advice::recommendation(summary);
    let cost =
        blocks![tables::fleets(summary), tables::plans(summary), detail(tables::estimate(summary))];
    blocks![
        tight(blocks![
            Block::Title(tone.of(verdict)),
            detail(lines(advice::data(summary))),
            list(advice::caveats(summary)),
        ]),
        detail(section("Today's size", checks::cards(summary))),
        advice::streaming(summary).map(|answer| Block::RunIn("Streaming nodes".into(), answer)),
        section("Settings", summary.tuning.as_ref().map(tuning::settings)),
        section("Cost and headroom", cost),
        section("The runs", blocks![tables::witnesses(summary), tables::today(summary)]),
        section("Where the memory goes", fullest_node(summary)),
        section("Around the answer", sensitivity(summary)),
        section("How far to trust it", provenance(summary)),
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
