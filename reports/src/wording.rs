//! The words and numbers that every kind of report shares.

use std::time::Duration;

use shardstorm_summary::{Summary, SweepResult, SweepVerdict};
use shardstorm_types::Span;

use crate::document::{Text, Tone, text};

pub(crate) const DISCLAIMER: &str =
    "The services model Milvus's behaviour. They are not Milvus's binaries.";

/// How much a command prints.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Brief,
    Verbose,
}

/// Work that is not finished never says `PASS`.
/// In place of `PASS`, while a size is a guess.
pub(crate) const UNKNOWN: &str = "UNKNOWN";

pub(crate) fn verdict_word(verdict: SweepVerdict, partial: bool) -> (&'static str, Tone) {
    match (verdict, partial) {
        (SweepVerdict::Fail, false) => ("FAIL", Tone::Bad),
        (SweepVerdict::Fail, true) => ("PARTIAL", Tone::Bad),
        (SweepVerdict::Pass, false) => ("PASS", Tone::Good),
        (SweepVerdict::Pass, true) => ("PARTIAL", Tone::Doubtful),
    }
}

pub(crate) fn warning(text: impl Into<Text>) -> Text {
    text!("{}: {}", Tone::Doubtful.of("warning"), text.into())
}

pub(crate) fn total(summary: &Summary, select: fn(&SweepResult) -> u64) -> u64 {
    summary.results.iter().map(select).fold(0, u64::saturating_add)
}

pub(crate) fn time(millis: u64) -> String {
    Span(Duration::from_millis(millis)).to_string()
}

/// Scenario time, as `12:03.5`.
pub(crate) fn clock(at_ms: i64) -> String {
    let (sign, millis) = (if at_ms < 0 { "-" } else { "" }, at_ms.unsigned_abs());
    match millis / 60_000 {
        minutes @ ..600 => {
            format!("{sign}{minutes}:{:02}.{}", millis / 1000 % 60, millis / 100 % 10)
        }
        _ => format!("{sign}{}", Span(Duration::from_millis(millis))),
    }
}

pub(crate) fn plural(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// As in `a, b and c`.
pub(crate) fn joined(items: impl Iterator<Item = String>) -> String {
    Text::listed(items).plain()
}

/// Never rounds some runs to none, or most runs to all.
pub(crate) fn percentage(part: u64, whole: u64) -> String {
    match part as f64 * 100.0 / whole as f64 {
        percent if percent < 1.0 && part > 0 => "under 1%".to_owned(),
        percent if percent > 99.0 && part < whole => "over 99%".to_owned(),
        percent => format!("{percent:.0}%"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentage_keeps_rare_and_near_certain_apart_from_none_and_all() {
        let shown = [0, 1, 500, 999, 1000].map(|part| percentage(part, 1000));
        assert_eq!(shown, ["0%", "under 1%", "50%", "over 99%", "100%"]);
    }
}
