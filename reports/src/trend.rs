//! The document of a trend, and its CSV file.

use std::collections::BTreeMap;
use std::path::Path;

use shardstorm_summary::trend::{Rate, Series, SignatureTrend, Trend, TrendSummary};
use shardstorm_summary::{MetricName, Movement, Percentile, SweepVerdict};
use strum::IntoEnumIterator;

use crate::command::{Next, on_case};
use crate::document::{
    Block, Fold, Headline, Shape, Style, Table, Text, Tone, blocks, detail, folded, gist,
    paragraph, row, section, text,
};
use crate::spreadsheet::{self, name};
use crate::wording::{percentage, plural};
use crate::{chart, drift};

/// How many of the last nights have a column in the table of signatures.
const RECENT: usize = 7;
/// With more series than this, only the figures that moved get a chart.
const FEW_SERIES: usize = 12;

/// A stored trend has no `series`, which only the charts need.
pub(crate) fn document(trend: &TrendSummary, series: &[Series]) -> Block {
    let figures = trend.figures.iter();
    let figures =
        figures.map(|own| (format!("{} under {}", own.scenario, own.setup), &own.compared));
    let legend = chart::legend((0..).map(chart::colour).zip(Percentile::COMPARED));
    let charts: Block = series.iter().map(|own| percentiles(trend, own, series.len())).collect();
    let origin =
        text!("trend.csv has every figure of every night. Made by shardstorm {}.", &trend.version);
    blocks![
        headline(trend),
        section("Findings", findings(trend)),
        section("Percentiles", blocks![drift::table(figures), detail(blocks![legend, charts])]),
        detail(section("The nights", blocks![nights(trend), paragraph(Style::Faint.of(origin))])),
    ]
}

pub(crate) fn brief(trend: &TrendSummary) -> Block {
    let moved = trend.figures.iter();
    let moved = moved.map(|own| (format!("{} under {}", own.scenario, own.setup), &own.compared));
    let news: Vec<_> = trend.signatures.iter().filter(|own| own.rising || !own.expected).collect();
    blocks![headline(trend), drift::moved(moved), rates(trend, &news).shaped(Shape::Long)]
}

pub(crate) fn next(trend: &TrendSummary) -> Next {
    let last = trend.nights.last().map_or("", |night| &night.folder);
    Next { why: "to read the last night", command: on_case("report", Path::new(last)) }
}

pub(crate) fn page(trend: &Trend) -> String {
    let title = format!("{}: shardstorm trend", headline(&trend.summary).word);
    document(&trend.summary, &trend.series).page(&title)
}

fn headline(trend: &TrendSummary) -> Headline {
    let has = |movement| trend.figures.iter().any(|figure| figure.compared.movement == movement);
    let (word, tone) = match trend.has_drifted() {
        true => ("DRIFT", Tone::Bad),
        false if has(Movement::Steady) => ("NO DRIFT", Tone::Good),
        false => ("INCONCLUSIVE", Tone::Doubtful),
    };
    let span = match trend.nights.first().zip(trend.nights.last()) {
        Some((first, last)) if first.date != last.date => {
            format!(", from {} to {}", first.date, last.date)
        }
        ends => ends.map(|(night, _)| format!(", on {}", night.date)).unwrap_or_default(),
    };
    let mut more = vec![match trend.nights.len() {
        ..2 => text!("It takes two nights to tell drift."),
        _ => text!(
            "The first third of the nights against the last: {}",
            drift::conclusion(trend.figures.iter().map(|figure| &figure.compared))
        ),
    }];
    let rising = trend.signatures.iter().filter(|signature| signature.rising).count() as u64;
    if rising > 0 {
        more.push(text!("{} became more common, beyond chance.", plural(rising, "finding")));
    }
    let partial = trend.nights.iter().filter(|night| night.partial).count() as u64;
    if partial > 0 {
        more.push(text!("{} did not do all the work.", plural(partial, "night")));
    }
    let sentence = text!("{}{}.", plural(trend.nights.len() as u64, "night"), span);
    Headline { word, tone, sentence, more }
}

fn status(signature: &SignatureTrend) -> String {
    let kind = if signature.expected { "expected" } else { "not expected" };
    format!("{kind}{}", if signature.rising { ", rising" } else { "" })
}

/// The page folds away the findings that are expected, and not rising.
fn findings(trend: &TrendSummary) -> Block {
    let all: Vec<_> = trend.signatures.iter().collect();
    let (routine, news): (Vec<_>, Vec<_>) = all.iter().partition(|own| own.expected && !own.rising);
    let drawn = |signatures: &[&SignatureTrend]| {
        let charts = signatures.iter().map(|each| {
            let caption = text!("{}, {}", each.signature, status(each));
            (chart::rate_by_night(&trend.nights, &each.rates), caption)
        });
        blocks![rates(trend, signatures), chart::gallery(charts)]
    };
    let none = "No night had a finding that its scenarios do not expect.";
    let full = blocks![
        if news.is_empty() { paragraph(none) } else { drawn(&news) },
        folded(plural(routine.len() as u64, "expected finding"), rates(trend, &routine)),
    ];
    blocks![gist(rates(trend, &all).shaped(Shape::Long)), detail(full)]
}

/// Those of the last nights.
fn rates(trend: &TrendSummary, signatures: &[&SignatureTrend]) -> Table {
    let first = trend.nights.len().saturating_sub(RECENT);
    let mut heading = row!["Share of runs", "status", "first night", "last night"];
    let dates = trend.nights[first..].iter().map(|night| night.date.to_string());
    heading.extend(dates.map(|date| Style::Whole.of(date.get(5..).unwrap_or_default())));
    let rows = signatures.iter().map(|each| {
        let labels = row![each.signature, status(each), &each.first_night, &each.last_night];
        let rates = each.rates.iter().skip(first).map(|&Rate { runs_with, runs }| match runs {
            0 => "-".into(),
            _ => percentage(runs_with, runs).into(),
        });
        labels.into_iter().map(|label| Style::Whole.of(label)).chain(rates).collect()
    });
    Table::new(heading, 4, rows)
}

/// The charts of one series, among `count` of them.
fn percentiles(trend: &TrendSummary, series: &Series, count: usize) -> Block {
    let has_moved = |name| {
        trend.figures.iter().any(|each| {
            (each.compared.figure, each.compared.movement) == (name, Movement::Moved)
                && (&each.scenario, &each.setup) == (&series.scenario, &series.setup)
        })
    };
    let mark = |moved| {
        if moved { text!(" {}", Style::Badge(Tone::Bad).of("moved")) } else { Text::default() }
    };
    let sampled = MetricName::iter()
        .filter(|name| series.points.values().any(|point| point.figures.contains_key(name)));
    let any_moved = sampled.clone().any(has_moved);
    let is_main = |name| {
        matches!(
            name,
            MetricName::OutageMs | MetricName::ConvergenceMs | MetricName::PeakRetainedBytes
        )
    };
    let shown = sampled.filter(|&name| has_moved(name) || (is_main(name) && count <= FEW_SERIES));
    let charts = shown.map(|name| {
        let caption = text!("{}{}", name.title(), mark(has_moved(name)));
        (chart::figure_by_night(&trend.nights, series, name), caption)
    });
    let title =
        text!("{} under {}{}", Style::Strong.of(&series.scenario), &series.setup, mark(any_moved));
    Block::Folded(Fold::new(title, chart::gallery(charts)).open_if(any_moved || count == 1))
}

/// The newest first.
fn nights(trend: &TrendSummary) -> Table {
    let rows = trend.nights.iter().rev().map(|night| {
        let verdict = match night.verdict {
            SweepVerdict::Fail => "failed",
            SweepVerdict::Pass if night.partial => "partial",
            SweepVerdict::Pass => "no alarm",
        };
        row![&night.date, &night.folder, verdict, &night.build, night.runs]
    });
    Table::new(row!["Night", "folder", "verdict", "build", "runs"], 4, rows).shaped(Shape::Long)
}

/// A row for each night of each series, and each finding that it has ever had or figure that it has.
pub(crate) fn csv(trend: &Trend) -> Vec<u8> {
    let summary = &trend.summary;
    let mut rows = Vec::new();
    for series in &trend.series {
        let mut firsts = BTreeMap::new();
        for (&night, point) in &series.points {
            for found in &point.findings {
                firsts.entry(found.0).or_insert(night);
            }
        }
        for (&night, point) in &series.points {
            let own = &summary.nights[night];
            let labels = [&own.date.to_string(), &own.folder, &series.scenario, &point.setup];
            let mut start = Vec::from(labels.map(|label| Text::from(name(label))));
            start.push(point.runs.into());
            for (&signature, &first) in &firsts {
                let found = point.findings.iter().find(|found| found.0 == signature);
                let status = found.map(|found| found.1.to_string()).unwrap_or_default();
                let runs = found.map_or(0, |found| found.2);
                let rate = format!("{:.6}", runs as f64 / point.runs as f64);
                let first = name(&summary.nights[first].date.to_string());
                let cells = row!["finding", signature, status, runs, rate, first, "", "", ""];
                rows.push([start.clone(), cells].concat());
            }
            for (figure, values) in &point.figures {
                let cells = row!["figure", figure, "", "", "", ""];
                let values = values.map(|value| value.map_or("never".into(), Text::from));
                rows.push([start.clone(), cells, values.into()].concat());
            }
        }
    }
    spreadsheet::csv(
        "date folder scenario profile runs kind name status runs_with rate first_night p50 p90 p99",
        rows,
    )
}
