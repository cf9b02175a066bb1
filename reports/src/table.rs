//! Columns of text.

use anstyle::Style;

pub(crate) const HEADING: Style = Style::new().bold();

/// Lays rows out under the first, which is the heading. The first `labels` columns are aligned
/// left, and the rest, which hold numbers, right.
pub(crate) fn table(rows: &[Vec<String>], labels: usize) -> String {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let width = |column| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells.map(|cell: &String| cell.chars().count()).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..columns).map(width).collect();
    let line = |(index, row): (usize, &Vec<String>)| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            if column < labels { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
        });
        let style = if index == 0 { HEADING } else { Style::new() };
        format!("{style}{}{style:#}\n", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().enumerate().map(line).collect()
}
