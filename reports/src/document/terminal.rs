//! A document as terminal text. A user's text can neither steer the terminal nor begin a line.

use anstyle::AnsiColor;
use itertools::Itertools;
use shardstorm_scenarios::printable;

use super::text::Span;
use super::{Block, Fold, Length, Shape, Style, Table, Text, Tone};

const HEADING: anstyle::Style = anstyle::Style::new().bold();
/// Of the first column of a [`Shape::Counts`] table.
const COUNTED_WIDTH: usize = 38;

pub(super) fn render(block: &Block, length: Length) -> String {
    spaced(block, length, "\n")
}

/// `gap` goes between blocks.
fn spaced(block: &Block, length: Length, gap: &str) -> String {
    if block.is_empty(length) {
        return String::new();
    }
    match block {
        Block::Title(text) => line(text),
        Block::RunIn(heading, text) => format!("{}: {}", inline(heading), line(text)),
        Block::Lines(lines) | Block::List(lines) => lines.iter().map(line).collect(),
        Block::Chain(items) => items.iter().map(|item| format!("  - {}", line(item))).collect(),
        Block::Table(table) => columns(table, length),
        Block::Code { lines, .. } => lines.iter().map(|line| printable(line) + "\n").collect(),
        Block::Cards(cards) => {
            let cards = cards.iter().map(|card| {
                let body: String = card.lines.iter().map(line).collect();
                line(&Style::Strong.of(card.title.clone())) + &indented(&body)
            });
            cards.collect()
        }
        Block::Folded(_) if length == Length::Short => String::new(),
        Block::Entry(Fold { title, body, .. }) | Block::Folded(Fold { title, body, .. }) => {
            line(title) + &indented(&spaced(body, length, ""))
        }
        Block::Figure(_) | Block::Image { .. } => String::new(),
        Block::Many(blocks) => {
            let parts = blocks.iter().map(|block| spaced(block, length, gap));
            parts.filter(|part| !part.is_empty()).join(gap)
        }
        Block::Tight(body) => spaced(body, length, ""),
        Block::Section(_, body) | Block::Only(_, body) => spaced(body, length, gap),
    }
}

fn indented(lines: &str) -> String {
    lines.lines().map(|line| format!("  {line}\n")).collect()
}

fn columns(whole: &Table, length: Length) -> String {
    let (shown, left_out) = match length {
        Length::Short => whole.split(),
        Length::Full => (&whole.rows[..], &[][..]),
    };
    let cells = |row: &[Text]| row.iter().map(|cell| printable(&cell.plain())).collect::<Vec<_>>();
    let mut heading = cells(&whole.heading);
    if whole.shape == Shape::Counts {
        heading[0] = format!("{:<COUNTED_WIDTH$}", heading[0]);
    }
    let mut rows = vec![heading];
    for row in shown {
        let mut row = cells(row);
        row[0].insert_str(0, "  ");
        rows.push(row);
    }
    let mut notes: String = whole.note.iter().map(line).collect();
    if !left_out.is_empty() {
        notes += &format!("report.html has {} more.\n", left_out.len());
    }
    aligned(&rows, whole.labels) + &indented(&notes)
}

/// The first row is the heading. The first `labels` columns are aligned left, and the rest right.
fn aligned(rows: &[Vec<String>], labels: usize) -> String {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let width = |column| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells.map(|cell: &String| cell.chars().count()).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..columns).map(width).collect();
    let line = |(index, row): (usize, &Vec<String>)| {
        let mut cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            if column < labels { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
        });
        let style = if index == 0 { HEADING } else { anstyle::Style::new() };
        format!("{style}{}{style:#}\n", cells.join("  ").trim_end())
    };
    rows.iter().enumerate().map(line).collect()
}

fn line(text: &Text) -> String {
    inline(text) + "\n"
}

fn inline(text: &Text) -> String {
    let spans = text.0.iter().map(|span| match span {
        Span::Styled(style, text) => {
            let style = ansi(*style);
            format!("{style}{}{style:#}", inline(text))
        }
        _ => printable(&span.plain()),
    });
    spans.collect()
}

fn ansi(style: Style) -> anstyle::Style {
    let colour = match style {
        Style::Strong => return HEADING,
        Style::Faint | Style::Whole | Style::Badge(_) => return anstyle::Style::new(),
        Style::Toned(Tone::Good) => AnsiColor::Green,
        Style::Toned(Tone::Bad) => AnsiColor::Red,
        Style::Toned(Tone::Doubtful) => AnsiColor::Yellow,
        Style::Toned(Tone::Reproduced) => AnsiColor::Magenta,
    };
    colour.on_default().bold()
}
