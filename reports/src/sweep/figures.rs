//! The percentiles and their charts, and what the runs went through.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use itertools::Itertools;
use shardstorm_summary::{
    Distribution, Measure, MetricName, Percentile, Summary, SweepResult, TaskCounts,
};
use strum::IntoEnumIterator;

use super::phrases::{by_result, seed_of};
use crate::chart;
use crate::document::{
    self, Block, Fold, Shape, Style, Table, Text, blocks, detail, folded, gist, row, text,
};
use crate::wording::{percentage, plural, time};

/// `differences` come after the percentiles.
pub(super) fn section(summary: &Summary, differences: Block) -> Block {
    let results = summary.named_results();
    let coverage = coverage(&results, |result| result.profile.clone());
    let rest = blocks![each_figure(&results), coverage.clone()];
    let page = blocks![
        charts(summary, &results),
        folded("Every figure, and what the runs went through", rest)
    ];
    document::section(
        "Figures",
        blocks![gist(blocks![overview(&results), differences, coverage]), detail(page)],
    )
}

/// A night or a fix has too many for the short outputs.
pub(super) fn by_scenario(summary: &Summary) -> Block {
    let results = summary.named_results();
    let scenarios = results.chunk_by(|one, other| one.scenario == other.scenario);
    let charts: Block = scenarios.clone().map(|own| charts(summary, own)).collect();
    let folds = scenarios.enumerate().map(|(index, own)| {
        let runs = own.iter().map(|result| result.runs).fold(0, u64::saturating_add);
        let runs = Style::Faint.of(plural(runs, "run"));
        let title = text!("{} {}", Style::Strong.of(&own[0].scenario), runs);
        let body = blocks![each_figure(own), coverage(own, SweepResult::setup)];
        Block::Folded(Fold::new(title, body).anchored(chart::scenario_anchor(index)))
    });
    detail(document::section(
        "Figures",
        blocks![charts, folded("Every figure", folds.collect::<Block>())],
    ))
}

/// Whether the figure differs beyond chance in a scenario: from the first side, or since the baseline.
/// Where nothing is compared, the main figures of a lone scenario are drawn.
fn is_drawn(summary: &Summary, scenario: &str, name: MetricName) -> bool {
    let is_own = |result: usize| summary.results[result].scenario == scenario;
    if let Some(baseline) = summary.night.as_ref().and_then(|night| night.baseline.as_ref()) {
        return baseline.drift.iter().any(|drift| drift.figure == name && is_own(drift.result));
    }
    if summary.differences.is_empty() {
        let is_main = matches!(name, MetricName::ConvergenceMs | MetricName::RetainedBytes);
        return is_main && summary.sources.len() == 1;
    }
    summary.differences.iter().any(|paired| {
        let figure = match paired.measure {
            Measure::PeakRetainedBytes => MetricName::RetainedBytes,
            Measure::PeakNodeBytes => MetricName::PeakNodeBytes,
            Measure::RecoveryMs => MetricName::RecoveryMs,
            Measure::LongestOutageMs => MetricName::OutageMs,
            Measure::Failed => return false,
            _ => MetricName::ConvergenceMs,
        };
        // A fix has many scenarios, so only its costs are drawn.
        let has_moved = match summary.judgement {
            Some(_) => paired.cost().is_some(),
            None => paired.is_beyond_chance(),
        };
        figure == name && is_own(paired.result) && has_moved
    })
}

/// `results` are those of one scenario.
fn charts(summary: &Summary, results: &[&SweepResult]) -> Block {
    let scenario = &results[0].scenario;
    let drawn = MetricName::iter().filter(|&name| is_drawn(summary, scenario, name));
    let charts = drawn.filter_map(|name| {
        let metrics: Vec<_> =
            sampled(name, results).into_iter().map(|(_, metric)| metric).collect();
        let (heading, samples) = about(name);
        (!metrics.is_empty()).then(|| {
            chart::pair([
                (
                    chart::histogram(name, &metrics),
                    text!("{}, in {}: share of {}", heading, scenario, samples),
                ),
                (chart::percentile_curve(name, &metrics), text!("Percentiles")),
            ])
        })
    });
    let charts: Vec<_> = charts.collect();
    let keys = results.iter().enumerate().map(|(index, own)| (chart::colour(index), own.setup()));
    blocks![(!charts.is_empty()).then(|| chart::legend(keys)), Block::Many(charts)]
}

/// Each result with this figure, or nothing if none of them has a sample of it.
fn sampled<'a>(
    name: MetricName,
    results: &[&'a SweepResult],
) -> Vec<(&'a SweepResult, &'a Distribution)> {
    let all = results.iter().map(|&result| Some((result, result.metric(name)?)));
    let all = all.collect::<Option<Vec<_>>>();
    all.filter(|all| all.iter().any(|(_, metric)| metric.count() > 0)).unwrap_or_default()
}

fn value(name: MetricName, metric: &Distribution, percentile: Percentile) -> Text {
    if metric.count() == 0 { "-".into() } else { name.show(metric.value(percentile)).into() }
}

fn sample_count(name: MetricName, metric: &Distribution) -> Text {
    match name {
        // It has a sample for each simulated millisecond.
        MetricName::RetainedBytes => time(metric.count()).into(),
        _ => metric.count().into(),
    }
}

/// All the figures in one table.
fn overview(results: &[&SweepResult]) -> Table {
    let mut rows = Vec::new();
    for name in MetricName::iter() {
        for (index, (result, metric)) in sampled(name, results).into_iter().enumerate() {
            let title = if index == 0 { name.title() } else { "" };
            let profile = if results.len() > 1 { result.profile.as_str() } else { "" };
            let mut row = row![title, profile, sample_count(name, metric), metric.censored()];
            row.extend(Percentile::ALL.map(|percentile| value(name, metric, percentile)));
            row.push(metric.seed_reaching(Percentile::Max).map_or("-".into(), Text::from));
            rows.push(row);
        }
    }
    let heading =
        row!["Figure", "profile", "count", "never", "p50", "p90", "p99", "max", "max seed"];
    Table::new(heading, 2, rows).without_empty_columns()
}

fn each_figure(results: &[&SweepResult]) -> Block {
    let figures = MetricName::iter()
        .map(|name| document::section(about(name).0, percentiles(name, &sampled(name, results))));
    figures.collect()
}

/// A figure's heading, and what its samples are.
fn about(name: MetricName) -> (&'static str, &'static str) {
    match name {
        MetricName::ConvergenceMs => ("Time for a change to converge", "changes"),
        MetricName::RecoveryMs => ("Time to recover from the last fault", "runs"),
        MetricName::RetainedBytes => ("Retained memory, over the cluster", "time"),
        MetricName::PeakRetainedBytes => ("Peak of retained memory", "runs"),
        MetricName::PeakNodeBytes => ("Peak on the fullest node", "runs"),
        MetricName::PeakResidentBytes => ("Peak on the fullest node, without reservations", "runs"),
        MetricName::OutageMs => ("Time for which a collection's reads kept failing", "outages"),
        MetricName::DrainMs => ("Time for a node to drain", "drains"),
        MetricName::LoadTaskMs => ("Time to load a missing segment, from admission", "tasks"),
    }
}

fn percentiles(name: MetricName, results: &[(&SweepResult, &Distribution)]) -> Table {
    let rows = results.iter().map(|&(result, metric)| {
        let mut row = row![result.setup()];
        row.extend(Percentile::ALL.map(|percentile| {
            let seed = metric.seed_reaching(percentile).filter(|_| percentile > Percentile::P50);
            let seed = seed.map(|seed| text!(" {}", Style::Faint.of(seed_of(result, seed))));
            text!("{}{}", value(name, metric, percentile), seed.unwrap_or_default())
        }));
        let never = if name.is_time() { metric.censored().into() } else { Text::default() };
        [row, row![sample_count(name, metric), never]].concat()
    });
    let heading = row!["profile", "p50", "p90", "p99", "max", about(name).1, "never"];
    Table::new(heading, 1, rows).without_empty_columns()
}

fn coverage(results: &[&SweepResult], column: fn(&SweepResult) -> String) -> Block {
    let table = |heading, rows| {
        Table::new(by_result(heading, results, column), 1, rows).shaped(Shape::Counts)
    };
    let reads =
        |result: &SweepResult| [("ok", result.reads.ok), ("failed", result.reads.failed)].into();
    let tables = blocks![
        table("Reads", counts(results, reads)),
        table("Shard time", checked_share(results)),
        table("Tasks admitted", counts(results, admitted)),
        table("Faults that took effect", counts(results, |result| result.faults.clone())),
        table("Runs that reached a probe", counts(results, |result| result.probes.clone())),
        detail(settings(results)),
    ];
    document::section("What the runs went through", tables)
}

/// A row for each name that any result counts.
fn counts<K: Ord + Display>(
    results: &[&SweepResult],
    select: impl Fn(&SweepResult) -> BTreeMap<K, u64>,
) -> Vec<Vec<Text>> {
    let names: BTreeSet<_> = results.iter().flat_map(|result| select(result).into_keys()).collect();
    let row = |name| by_result(name, results, |own| select(own).get(name).copied().unwrap_or(0));
    names.iter().map(row).collect()
}

/// Only the kinds that occurred, as with faults and probes.
fn admitted(result: &SweepResult) -> BTreeMap<&'static str, u64> {
    let kinds = result.tasks.into_iter().flat_map(|tasks| {
        let TaskCounts { load, release, move_segment, move_channel } = tasks;
        [
            ("load", load),
            ("release", release),
            ("move segment", move_segment),
            ("move channel", move_channel),
        ]
    });
    kinds.filter(|&(_, count)| count > 0).collect()
}

/// One row, or none if no result knows it.
fn checked_share(results: &[&SweepResult]) -> Vec<Vec<Text>> {
    let share = |result: &SweepResult| {
        let sums = result.checked.shard_time.filter(|sums| sums.total_ms > 0)?;
        Some(percentage(sums.checked_ms, sums.total_ms))
    };
    if results.iter().all(|result| share(result).is_none()) {
        return Vec::new();
    }
    vec![by_result("checked", results, |result| share(result).unwrap_or("-".to_owned()))]
}

fn settings(results: &[&SweepResult]) -> Table {
    let switches: BTreeSet<_> = results.iter().flat_map(|result| result.behavior.keys()).collect();
    let switches = switches.into_iter().map(|switch| {
        by_result(switch, results, |own| own.behavior.get(switch).cloned().unwrap_or_default())
    });
    let seeds = by_result("seeds", results, |result| {
        result.seeds.iter().map(|range| format!("{} to {}", range.first, range.last)).join(", ")
    });
    let digest = by_result("digest", results, |result| format!("{:016x}", result.digest));
    let heading = by_result("Settings", results, SweepResult::setup);
    Table::new(heading, usize::MAX, switches.chain([seeds, digest]))
}
