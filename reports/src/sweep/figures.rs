//! The percentiles and their charts, and what the runs went through.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use itertools::Itertools;
use shardstorm_summary::{Distribution, MetricName, Percentile, Summary, SweepResult, TaskCounts};
use strum::IntoEnumIterator;

use super::phrases::{by_result, seed_of};
use crate::chart;
use crate::document::{
    self, Block, Fold, Shape, Style, Table, Text, blocks, detail, gist, row, text,
};
use crate::wording::{percentage, plural, time};

/// `differences` come after the percentiles.
pub(super) fn section(summary: &Summary, differences: Block) -> Block {
    let results = summary.named_results();
    let coverage = coverage(&results, |result| result.profile.clone());
    let figures = blocks![gist(overview(&results)), detail(each_figure(&results))];
    document::section("Figures", blocks![figures, differences, coverage])
}

/// A night has too many for the short outputs.
pub(super) fn by_scenario(summary: &Summary) -> Block {
    let results = summary.named_results();
    let scenarios = results.chunk_by(|one, other| one.scenario == other.scenario).enumerate();
    let folds = scenarios.map(|(index, own)| {
        let runs = own.iter().map(|result| result.runs).fold(0, u64::saturating_add);
        let runs = Style::Faint.of(plural(runs, "run"));
        let title = text!("{} {}", Style::Strong.of(&own[0].scenario), runs);
        let body = blocks![each_figure(own), coverage(own, SweepResult::setup)];
        Block::Folded(Fold::new(title, body).anchored(chart::scenario_anchor(index)))
    });
    detail(document::section("Figures", folds.collect::<Block>()))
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
    let figures = MetricName::iter().map(|name| {
        let rows = sampled(name, results);
        let (heading, samples) = about(name);
        let metrics: Vec<_> = rows.iter().map(|&(_, metric)| metric).collect();
        let is_drawn = matches!(name, MetricName::ConvergenceMs | MetricName::RetainedBytes);
        let charts = (is_drawn && !rows.is_empty()).then(|| {
            chart::pair([
                (chart::histogram(name, &metrics), text!("Share of {}", samples)),
                (chart::percentile_curve(name, &metrics), text!("Percentiles")),
            ])
        });
        document::section(heading, blocks![charts, percentiles(name, &rows)])
    });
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

/// It is the charts' legend too.
fn percentiles(name: MetricName, results: &[(&SweepResult, &Distribution)]) -> Table {
    let rows = results.iter().enumerate().map(|(index, &(result, metric))| {
        let mut row = vec![chart::key(chart::colour(index), result.setup())];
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
