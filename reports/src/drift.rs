//! Percentiles before and now, for a night against its baseline and for a trend.

use std::cmp::Reverse;

use itertools::Itertools;
use shardstorm_summary::{Compared, Movement};

use crate::document::{Shape, Table, row, text};
use crate::wording::{joined, plural};

/// A row for each figure: what moved first, and then the largest changes. The
/// percentiles of one figure must stand together, each with the title of its result.
pub(crate) fn table<'a>(all: impl Iterator<Item = (String, &'a Compared)>) -> Table {
    let all: Vec<_> = all.collect();
    let figures = all.chunk_by(|one, other| one.1.percentile < other.1.percentile);
    let rank = |own: &[(String, &Compared)]| {
        let moved = own.iter().any(|(_, each)| each.movement == Movement::Moved);
        (moved, (own[0].1.factor() * 100.0) as u64)
    };
    let rows = figures.sorted_by_key(|own| Reverse(rank(own))).map(|own| {
        let (title, first) = &own[0];
        let mut row = row![title, first.figure.title(), verdict(own)];
        row.extend(own.iter().map(|(_, each)| {
            text!("{} \u{2192} {}", each.figure.show(each.before), each.figure.show(each.now))
        }));
        row.push(text!("{} \u{2192} {}", first.runs.0, first.runs.1));
        row
    });
    let heading = row!["Before \u{2192} now", "figure", "verdict", "p50", "p90", "p99", "runs"];
    Table::new(heading, 3, rows).shaped(Shape::Long)
}

/// Only the figures that moved, the worse first, each by its highest percentile that did.
pub(crate) fn moved<'a>(all: impl Iterator<Item = (String, &'a Compared)>) -> Table {
    const MOST: usize = 4;
    let moved = all.filter(|(_, each)| each.movement == Movement::Moved);
    let moved = moved.sorted_by_key(|(_, each)| (!each.is_worse(), Reverse(each.percentile)));
    let rows = moved.unique_by(|(title, each)| (title.clone(), each.figure.title())).take(MOST);
    let rows = rows.map(|(title, each)| {
        let [before, now] = [each.before, each.now].map(|value| each.figure.show(value));
        let way = if each.is_worse() { "worse" } else { "better" };
        row![text!("{} {}", each.figure.title(), each.percentile), title, before, now, way]
    });
    Table::new(row!["Moved", "in", "before", "now", ""], 2, rows)
}

fn verdict(own: &[(String, &Compared)]) -> String {
    let with = |movement| {
        let own = own.iter().filter(|(_, each)| each.movement == movement);
        joined(own.map(|(_, each)| each.percentile.to_string()))
    };
    match [Movement::Moved, Movement::TooFewRuns, Movement::Steady].map(with) {
        [moved, ..] if !moved.is_empty() => format!("moved: {moved}"),
        [_, unsure, _] if unsure.is_empty() => "steady".to_owned(),
        [.., steady] if steady.is_empty() => "too few runs to tell".to_owned(),
        [_, unsure, _] => format!("too few runs to tell: {unsure}"),
    }
}

pub(crate) fn conclusion<'a>(all: impl Iterator<Item = &'a Compared> + Clone) -> String {
    let count = |movement| all.clone().filter(|each| each.movement == movement).count() as u64;
    let unsure = |count| format!("{} had too few runs to tell", plural(count, "percentile"));
    match [Movement::Moved, Movement::TooFewRuns, Movement::Steady].map(count) {
        [0, 0, 0] => "No figure could be compared.".to_owned(),
        [0, 0, _] => "No percentile moved by more than the seeds' own noise.".to_owned(),
        [0, _, 0] => "There are too few runs to tell whether any percentile moved.".to_owned(),
        [0, few, steady] => {
            format!("{}, and {steady} stayed within the seeds' own noise.", unsure(few))
        }
        [moved, few, _] => {
            let rest = if few > 0 { format!(", and {}", unsure(few)) } else { String::new() };
            let moved = plural(moved, "percentile");
            format!("{moved} moved by more than the seeds' own noise{rest}.")
        }
    }
}
