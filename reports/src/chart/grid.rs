//! A night at a glance: scenarios by profiles.

use itertools::Itertools;
use maud::html;
use shardstorm_scenarios::printable;
use shardstorm_summary::night::Night;
use shardstorm_summary::{Status, Summary};
use strum::{EnumIter, IntoEnumIterator};

use crate::document::{Block, Tone};
use crate::wording::plural;

/// How one result went. The first that applies counts.
#[derive(Clone, Copy, Debug, EnumIter, PartialEq, Eq, PartialOrd, Ord)]
enum Cell {
    Alarm,
    Accepted,
    TooShort,
    Reproduced,
    Clean,
}

impl Cell {
    fn of(summary: &Summary, night: &Night, short: &[usize], index: usize) -> Self {
        let findings = &summary.results[index].findings;
        match () {
            () if night.alarms.iter().any(|alarm| alarm.result == Some(index)) => Self::Alarm,
            () if findings.iter().any(|finding| finding.status != Status::Expected) => {
                Self::Accepted
            }
            () if short.contains(&index) => Self::TooShort,
            () if !findings.is_empty() => Self::Reproduced,
            () => Self::Clean,
        }
    }

    /// Each has a sign as well as a colour, for readers who cannot tell the colours apart.
    fn look(self) -> (Tone, &'static str, &'static str) {
        match self {
            Self::Alarm => (Tone::Bad, "\u{2717}", "fails the night"),
            Self::Accepted => (Tone::Doubtful, "!", "a known finding, or a sizing result"),
            Self::TooShort => (Tone::Doubtful, "?", "too few runs"),
            Self::Reproduced => (Tone::Reproduced, "\u{25cf}", "only expected findings"),
            Self::Clean => (Tone::Good, "\u{2713}", "no finding"),
        }
    }
}

/// Where the grid's link for a scenario leads, by the scenario's place in the night.
pub(crate) fn scenario_anchor(place: usize) -> String {
    format!("scenario-{place}")
}

/// The worst come first. A cell has a sign and a number of runs for each expectation. A result that
/// `is_left_out` shows only if its scenario has an alarm.
pub(crate) fn grid(summary: &Summary, own: &Night, is_left_out: &[bool]) -> Block {
    const SHOWN: usize = 14;
    let short = summary.short_results();
    let cells = (0..summary.results.len()).map(|index| Cell::of(summary, own, &short, index));
    let cells: Vec<_> = summary.results.iter().zip(cells).collect();
    let mut rows: Vec<_> =
        cells.chunk_by(|one, other| one.0.scenario == other.0.scenario).enumerate().collect();
    let left_out: Vec<_> = cells
        .iter()
        .zip(is_left_out)
        .filter(|own| *own.1)
        .map(|(own, _)| &own.0.scenario)
        .collect();
    rows.retain(|(_, row)| {
        !left_out.contains(&&row[0].0.scenario) || row.iter().any(|(_, cell)| *cell == Cell::Alarm)
    });
    let shown = rows.iter().flat_map(|(_, row)| *row);
    let profiles: Vec<_> = shown.map(|(result, _)| &result.profile).unique().collect();
    rows.sort_by_key(|(_, row)| row.iter().map(|(_, cell)| *cell.min(&Cell::Reproduced)).min());
    // A long grid is cut into two halves that stand side by side.
    let half = if rows.len() > SHOWN { rows.len().div_ceil(2) } else { rows.len() };
    Block::Figure(html! {
        div.grid { @for rows in rows.chunks(half) { div.scroll { table {
            tr { th.label { "runs" } @for profile in &profiles { th.label { (printable(profile)) } } }
            @for (number, row) in rows { tr {
                td.label { a href={ "#" (scenario_anchor(*number)) } { (printable(&row[0].0.scenario)) } }
                @for &profile in &profiles { td.label {
                    @for (result, cell) in row.iter().filter(|(result, _)| result.profile == *profile) {
                        @let (tone, sign, meaning) = cell.look();
                        @let title = format!("{}, {}: {meaning}", result.setup(), plural(result.runs, "run"));
                        span.chip.(tone.class()) title=(printable(&title)) { (sign) small { (result.runs) } } " "
                    }
                } }
            } }
        } } } }
        p.legend { @for (tone, sign, meaning) in Cell::iter().map(Cell::look) {
            span { b.(tone.class()) { (sign) } " " (meaning) }
        } }
    })
}
