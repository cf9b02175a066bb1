//! A summary for people: the verdict, the findings, and then the numbers.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use shardstorm_chaos::sweep::{
    Distribution, FindingSummary, Percentile, Status, Summary, SweepResult, SweepVerdict,
};
use shardstorm_proto::{Bytes, Span};
use shardstorm_scenarios::printable;

use crate::command::rerun;
use crate::table::{HEADING, table};

const GOOD: Style = AnsiColor::Green.on_default().bold();
const BAD: Style = AnsiColor::Red.on_default().bold();
const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();

/// The summary of a `run` or a `compare`: one scenario, under one or more profiles.
pub fn terminal(summary: &Summary) -> String {
    let results = summary.results.as_slice();
    let mut blocks = vec![verdict(summary), warnings(results)];
    if results.len() > 1 {
        blocks.push(findings_side_by_side(results));
    }
    for result in results {
        let source = summary.sources.get(&result.scenario).unwrap_or(&result.scenario);
        let mut findings = Vec::from_iter(&result.findings);
        findings.sort_by_key(|finding| (finding.status != Status::New, u64::MAX - finding.runs));
        blocks.extend(findings.into_iter().map(|found| finding(found, result, source)));
    }
    blocks.extend([
        figures(results),
        counts("Reads", results, |result| {
            [("ok", result.reads.ok), ("failed", result.reads.failed)].into()
        }),
        counts("Faults that took effect", results, |result| result.faults.clone()),
        counts("Runs that reached a probe", results, |result| result.probes.clone()),
        footer(summary),
    ]);
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n")
}

fn verdict(summary: &Summary) -> String {
    let Some((last, others)) = summary.results.split_last() else { return String::new() };
    let (style, word) = match (summary.verdict, summary.partial) {
        (SweepVerdict::Fail, false) => (BAD, "FAIL"),
        (SweepVerdict::Fail, true) => (BAD, "INTERRUPTED"),
        (SweepVerdict::Pass, false) => (GOOD, "PASS"),
        (SweepVerdict::Pass, true) => (DOUBTFUL, "INTERRUPTED"),
    };
    let outcome = |result: &SweepResult| {
        let runs = plural(result.runs, "run");
        let is_foreseen = result.findings.iter().all(|finding| finding.status == Status::Expected);
        match result.failed_runs {
            0 => format!("no finding in {runs}"),
            failed if is_foreseen => format!("only expected findings, in {failed} of {runs}"),
            failed => format!("findings in {failed} of {runs}"),
        }
    };
    let (scenario, profile) = (printable(&last.scenario), printable(&last.profile));
    let mut text =
        format!("{style}{word}{style:#}: {scenario} under {profile} has {}.\n", outcome(last));
    for other in others {
        text += &format!("Under {} it has {}.\n", printable(&other.profile), outcome(other));
    }
    if !last.overrides.is_empty() {
        text += &format!("Set: {}\n", printable(&last.overrides.join(", ")));
    }
    text
}

fn warnings(results: &[SweepResult]) -> String {
    let mut lines = Vec::new();
    for (index, result) in results.iter().enumerate() {
        let profile = printable(&result.profile);
        for warning in &result.warnings {
            if !results.iter().all(|other| other.warnings.contains(warning)) {
                lines.push(format!("under {profile}, {}", printable(warning)));
            } else if index == 0 {
                lines.push(printable(warning));
            }
        }
        if let Some(twin) = results[..index].iter().find(|other| other.behavior == result.behavior)
        {
            lines.push(format!(
                "{} and {profile} ran with the same switches",
                printable(&twin.profile)
            ));
        }
    }
    lines.iter().map(|line| format!("{DOUBTFUL}warning{DOUBTFUL:#}: {line}\n")).collect()
}

fn findings_side_by_side(results: &[SweepResult]) -> String {
    counts("Runs with a finding", results, |result| {
        result.findings.iter().map(|finding| (finding.signature, finding.runs)).collect()
    })
}

fn finding(finding: &FindingSummary, result: &SweepResult, source: &str) -> String {
    let (style, status) = match finding.status {
        Status::New => (BAD, "new"),
        Status::Expected => (HEADING, "expected"),
    };
    let sizing = if finding.signature.is_sizing_result() { ", a sizing result" } else { "" };
    let time = match u64::try_from(finding.at_ms) {
        Ok(millis) => format!("at {}", time(millis)),
        Err(_) => "in the warm-up".to_owned(),
    };
    let waits = finding.waits.iter().map(|wait| format!("    - {}\n", printable(wait)));
    format!(
        "{style}{}{style:#} under {}: {} of {} ({}), {status}{sizing}\n  seed {}, {time}: {}\n{}  {}\n",
        finding.signature,
        printable(&result.profile),
        finding.runs,
        plural(result.runs, "run"),
        percentage(finding.runs, result.runs),
        finding.first_seed,
        printable(&finding.detail),
        String::from_iter(waits),
        rerun(source, result, finding.first_seed),
    )
}

fn figures(results: &[SweepResult]) -> String {
    type Figure =
        (&'static str, fn(&SweepResult) -> &Distribution, fn(u64) -> String, fn(u64) -> String);
    let (size, count) = (|bytes| Bytes(bytes).to_string(), |count: u64| count.to_string());
    let figures: [Figure; 5] = [
        ("convergence", |result| &result.convergence_ms, time, count),
        ("recovery", |result| &result.recovery_ms, time, count),
        // It has a sample for each simulated millisecond, so its count is a time.
        ("retained", |result| &result.retained_bytes, size, time),
        ("peak retained", |result| &result.peak_retained_bytes, size, count),
        ("peak node", |result| &result.peak_node_bytes, size, count),
    ];
    let heading = ["Figure", "profile", "count", "never", "p50", "p90", "p99", "max", "max seed"];
    let mut rows = vec![Vec::from(heading.map(str::to_owned))];
    for (name, select, show_value, show_count) in figures {
        for (index, result) in results.iter().enumerate() {
            let figure = select(result);
            let absent = if figure.count() == 0 { "-" } else { "never" };
            let value = |percentile| figure.value(percentile).map_or(absent.to_owned(), show_value);
            let name = if index == 0 { format!("  {name}") } else { String::new() };
            let mut row = vec![name, printable(&result.profile)];
            row.extend([show_count(figure.count()), figure.censored().to_string()]);
            row.extend(Percentile::ALL.map(value));
            row.push(
                figure
                    .seed_reaching(Percentile::Max)
                    .map_or("-".to_owned(), |seed| seed.to_string()),
            );
            rows.push(row);
        }
    }
    if results.len() > 1 {
        return table(&rows, 2);
    }
    for row in &mut rows {
        row.remove(1);
    }
    table(&rows, 1)
}

/// A row for each name that any result counts, and a column for each result.
fn counts<K: Ord + Display>(
    heading: &str,
    results: &[SweepResult],
    select: impl Fn(&SweepResult) -> BTreeMap<K, u64>,
) -> String {
    let columns = Vec::from_iter(results.iter().map(select));
    let names = BTreeSet::from_iter(columns.iter().flat_map(BTreeMap::keys));
    if names.is_empty() {
        return String::new();
    }
    // One width for the first column of all these tables lines their numbers up.
    let row = |label: String, cells: Vec<String>| [vec![format!("{label:<38}")], cells].concat();
    let profiles = results.iter().map(|result| printable(&result.profile));
    let mut rows = vec![row(heading.to_owned(), profiles.collect())];
    for name in names {
        let cells = columns.iter().map(|column| column.get(name).unwrap_or(&0).to_string());
        rows.push(row(format!("  {name}"), cells.collect()));
    }
    table(&rows, 1)
}

fn footer(summary: &Summary) -> String {
    let total = |select: fn(&SweepResult) -> u64| summary.results.iter().map(select).sum::<u64>();
    let ranges = summary.results.first().into_iter().flat_map(|result| &result.seeds);
    let seeds = ranges.map(|seeds| match seeds.count() {
        1 => format!("seed {}", seeds.first),
        _ => format!("seeds {} to {}", seeds.first, seeds.last),
    });
    let rechecked = match total(|result| result.rechecked_runs) {
        0 => String::new(),
        runs => format!(" {runs} ran twice and agreed."),
    };
    format!(
        "{} on {} simulated {} and {} in {:.1}s.{rechecked}\n\
         The services model Milvus's behaviour. They are not Milvus's binaries.\n",
        plural(total(|result| result.runs), "run"),
        Vec::from_iter(seeds).join(", "),
        time(total(|result| result.simulated_ms)),
        plural(total(|result| result.rpcs), "RPC"),
        summary.timing.wall_s,
    )
}

fn time(millis: u64) -> String {
    Span(Duration::from_millis(millis)).to_string()
}

fn plural(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Never rounds some runs to none, or most runs to all.
fn percentage(part: u64, whole: u64) -> String {
    match part as f64 * 100.0 / whole as f64 {
        percent if percent < 1.0 => "under 1%".to_owned(),
        percent if percent > 99.0 && part < whole => "over 99%".to_owned(),
        percent => format!("{percent:.0}%"),
    }
}

#[cfg(test)]
mod tests;
