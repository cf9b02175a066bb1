//! What every CSV has in common, whatever it lists.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use csv::{ReaderBuilder, StringRecord, Trim};
use shardstorm_scenarios::number::DecimalMark;

/// The lines that are searched for the header, since a title and blank rows may come first.
pub(crate) const HEADER_WITHIN: usize = 20;

/// The labels that spreadsheets and their users give to a row that sums up the others.
const SUMMARY_WORDS: &str = "total totals subtotal subtotals sum all overall average avg mean median \
    min max count gesamt gesamtsumme gesamtergebnis ergebnis summe zwischensumme insgesamt somme \
    sous-total totale totales totaal eindtotaal totalt suma summa soma razem celkem toplam yhteensä \
    összesen итого итог всего 合计 总计 小计 汇总 合計 總計 総計 小計 집계 합계 총합계";

pub(crate) fn records(
    text: &str,
    delimiter: u8,
) -> impl Iterator<Item = csv::Result<StringRecord>> {
    let mut reader = ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
    reader.from_reader(text.as_bytes()).into_records()
}

pub(crate) fn is_blank_or_a_comment(record: &StringRecord) -> bool {
    let mut cells = record.iter().filter(|cell| !cell.is_empty());
    let Some(first) = cells.next() else { return true };
    first.starts_with('#') && (cells.next().is_some() || !is_formula_error(first))
}

/// As in `#DIV/0!` or `#N/A`. It stands where a value should.
fn is_formula_error(cell: &str) -> bool {
    let is_shouted = !cell.contains(|letter: char| letter.is_lowercase() || letter == ' ');
    is_shouted && (cell.ends_with(['!', '?']) || ["#N/A", "#NV", "#N/D"].contains(&cell))
}

/// As in `Total:`, `Summe`, or a pivot table's `docs Total`.
pub(crate) fn names_a_summary(label: &str) -> bool {
    static KNOWN: LazyLock<BTreeSet<&str>> = LazyLock::new(|| SUMMARY_WORDS.split(' ').collect());
    // `TOTAL_GB` is a label, and `total_sales` a collection.
    let is_capitalised = label.starts_with(char::is_uppercase);
    let label = label.to_lowercase();
    let mut words =
        label.split(|letter| " :(*".contains(letter) || is_capitalised && letter == '_');
    words.any(|word| KNOWN.contains(word))
}

/// A spreadsheet separates cells with semicolons where the comma is taken for decimals.
pub(crate) fn usual_decimal_mark(delimiter: u8) -> DecimalMark {
    if delimiter == b';' { DecimalMark::Comma } else { DecimalMark::Point }
}
