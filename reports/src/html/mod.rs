//! `report.html`: one file, with no script and nothing to fetch.

mod chart;
mod comparison;
mod findings;
mod metrics;
mod night;
pub(crate) mod plan;
mod story;
pub(crate) mod trend;

use std::collections::BTreeSet;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use shardstorm_chaos::Runner;
use shardstorm_chaos::summary::night::Topic;
use shardstorm_chaos::summary::{CaseReport, Summary, SweepOutput, SweepResult};
use shardstorm_scenarios::printable;

use crate::command::command_line;
use crate::evidence;
use crate::wording::{self, Headline, Tone, warnings};
pub(crate) use chart::timeline_file;

/// Even if a user's text got through unescaped, it could not run or fetch anything.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

pub(crate) fn report(output: &SweepOutput, runner: &Runner) -> String {
    let summary = &output.summary;
    let headline = wording::headline(summary);
    let body = html! {
        @match summary.night.as_ref().zip(summary.date()) {
            Some((own, date)) => (night::opening(summary, own, date, &headline)),
            None => { (verdict(&headline)) (comparison::opening(summary)) }
        }
        (alarms(summary))
        (findings::section(output, runner))
        (warning_groups(summary))
        (night::baseline(summary))
        (metrics::section(summary))
        @if let Some(night) = &summary.night { (saved_cases(&night.cases)) }
        (provenance(summary))
    };
    page(&format!("{}: shardstorm {}", headline.word, summary.request.kind), body)
}

fn verdict(Headline { word, tone, sentence, more }: &Headline) -> Markup {
    html! {
        h1 { span class=(class(*tone)) { (word) } ": " (printable(sentence)) }
        @for line in more { p { (printable(line)) } }
    }
}

fn class(tone: Tone) -> &'static str {
    match tone {
        Tone::Good => "good",
        Tone::Bad => "bad",
        Tone::Doubtful => "doubtful",
        Tone::Reproduced => "reproduced",
    }
}

fn page(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                link rel="icon" href="data:,";
                title { (title) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { (body) }
        }
    };
    page.into_string() + "\n"
}

fn alarms(summary: &Summary) -> Markup {
    let Some(night) = summary.night.as_ref().filter(|night| !night.alarms.is_empty()) else {
        return html! {};
    };
    html! {
        h2 { "What fails the night" }
        ul {
            @for alarm in &night.alarms {
                @let text = printable(&wording::notice(summary, alarm));
                @let is_finding = matches!(alarm.topic, Topic::NewFinding | Topic::Sizing);
                li {
                    span.status.bad { (wording::topic(alarm)) } " "
                    @if is_finding { a href="#findings" { (text) } } @else { (text) }
                }
            }
        }
    }
}

fn warning_groups(summary: &Summary) -> Markup {
    let groups = warnings::grouped(summary);
    let items = |lines: &[String]| html! { ul { @for line in lines { li { (printable(line)) } } } };
    html! {
        @if !groups.is_empty() { h2 { "Warnings" } }
        @for group in &groups {
            @if group.is_small() { (items(&group.lines)) } @else {
                details { summary { (group.lines.len()) " times, " (printable(&group.title)) } (items(&group.lines)) }
            }
        }
    }
}

/// A table whose first rows are shown, and whose others are folded away.
fn long_table(rows: &[Vec<String>], labels: usize) -> Markup {
    const SHOWN: usize = 12;
    let (first, rest) = rows.split_at(rows.len().min(SHOWN + 1));
    html! {
        div.stack { (table(first, labels)) }
        @if !rest.is_empty() {
            details.stack { summary { (rest.len()) " more" } (table(&[&rows[..1], rest].concat(), labels)) }
        }
    }
}

/// The first row is the heading, and the first `labels` columns are not numbers.
fn table(rows: &[Vec<String>], labels: usize) -> Markup {
    html! {
        @if let [heading, body @ ..] = rows { @if !body.is_empty() {
            div.scroll { table {
                tr { @for (column, cell) in heading.iter().enumerate() {
                    th.label[column < labels] { (printable(cell)) }
                } }
                @for row in body { tr { @for (column, cell) in row.iter().enumerate() {
                    td.label[column < labels] { (printable(cell)) }
                } } }
            } }
        } }
    }
}

fn saved_cases(cases: &[CaseReport]) -> Markup {
    let sound = cases.iter().filter(|case| case.result.is_sound()).count();
    let heading = ["Case", "result", "why"].map(str::to_owned).into();
    let rows = cases
        .iter()
        .map(|case| vec![case.case.clone(), case.result.to_string(), case.detail.clone()]);
    html! {
        @if !cases.is_empty() {
            h2 { "Saved cases" }
            p.faint { (evidence::of_cases(cases).unwrap_or_default()) }
            details open[sound < cases.len()] {
                summary { (sound) " of " (cases.len()) " hold" }
                (table(&[heading].into_iter().chain(rows).collect::<Vec<_>>(), 3))
            }
        }
    }
}

fn switches(results: &[&SweepResult]) -> Markup {
    let row = |label: &str, cell: &dyn Fn(&SweepResult) -> String| {
        [label.to_owned()]
            .into_iter()
            .chain(results.iter().map(|result| cell(result)))
            .collect::<Vec<_>>()
    };
    let mut rows = vec![row("Settings", &SweepResult::setup)];
    for switch in results.iter().flat_map(|result| result.behavior.keys()).collect::<BTreeSet<_>>()
    {
        rows.push(row(switch, &|result| result.behavior.get(switch).cloned().unwrap_or_default()));
    }
    rows.push(row("seeds", &|result| {
        let ranges = result.seeds.iter().map(|range| format!("{} to {}", range.first, range.last));
        ranges.collect::<Vec<_>>().join(", ")
    }));
    rows.push(row("digest", &|result| format!("{:016x}", result.digest)));
    table(&rows, usize::MAX)
}

fn provenance(summary: &Summary) -> Markup {
    html! {
        h2 { "Where this comes from" }
        p { (wording::work_done(summary)) " " (evidence::of_summary(summary)) " " (evidence::limits(summary)) }
        pre { (command_line(&summary.origin.command)) }
        p {
            "shardstorm " (printable(&summary.version)) ", build " (printable(&summary.origin.build))
            @if summary.request.parts.held.len() > 1 {
                ", merged from " (summary.request.parts.held.len()) " parts, of which this is the first's command"
            }
            @if let Some(rules) = &summary.request.rules { ", on " (printable(&rules.date.to_string())) }
            ". Each case holds its cluster and its Milvus settings in full."
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_is_shown_only_if_it_has_samples() {
        let output = SweepOutput { summary: crate::fixture::named("a"), cases: [].into() };
        let page = report(&output, &Runner::new(None));
        for shown in ["reads kept failing", "4m55s", "Tasks admitted", "90%"] {
            assert!(page.contains(shown), "{shown}");
        }
        assert!(!page.contains("to drain") && !page.contains("to recover"));
    }

    #[test]
    fn a_users_text_is_no_markup() {
        let output =
            SweepOutput { summary: crate::fixture::named("\"><script>"), cases: [].into() };
        let page = report(&output, &Runner::new(None));
        assert!(page.contains("&quot;&gt;&lt;script&gt;") && !page.contains("<script"));
    }
}
