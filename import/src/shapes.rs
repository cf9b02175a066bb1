//! A CSV of machine shapes and their prices.

use std::collections::BTreeSet;
use std::ops::Range;

use csv::StringRecord;
use shardstorm_scenarios::number::{DecimalMark, Number, NumberError, split_unit};
use shardstorm_scenarios::{Period, PriceList, PriceUnit, Shape, limits};
use shardstorm_types::Bytes;

use crate::Refusal;
use crate::spreadsheet::{
    HEADER_WITHIN, is_blank_or_a_comment, names_a_summary, records, usual_decimal_mark,
};

const MOST_SHAPES: usize = 10_000;
const NEEDED: [&str; 4] = ["name", "cpus", "memory", "price"];
const CURRENCIES: [char; 4] = ['$', '€', '£', '¥'];
const CODES: [&str; 12] =
    ["aud", "brl", "cad", "chf", "cny", "hkd", "inr", "jpy", "krw", "rmb", "sek", "sgd"];
const NO_PRICE: &str = "`price` is not a number above 0, such as 1.25";
/// In dollars, euros or pounds, a GiB costs about 0.01 for an hour and 5 for a month.
const HOURLY_GIB: Range<f64> = 0.0005..0.06;
const MONTHLY_GIB: Range<f64> = 0.6..25.0;
/// Twice what the machines with the most memory have. A bare number above it is not of GiB.
const MOST_MEMORY_PER_CPU: Bytes = Bytes::gib(128);
/// A bare number outside these is of TB or of MiB.
const USUAL_DISKS: (Bytes, Bytes) = (Bytes::gib(16), Bytes::gib(64 << 10));

struct Columns {
    delimiter: u8,
    /// In lower case.
    headings: Vec<String>,
}

/// How the numbers of one file are written.
struct Notation {
    of_sizes: Option<DecimalMark>,
    of_prices: Option<DecimalMark>,
}

impl Columns {
    /// A heading may have more after its name, as `memory (GiB)` has.
    fn place(&self, name: &str) -> Option<usize> {
        let exact = self.headings.iter().position(|heading| heading == name);
        exact.or(self.headings.iter().position(|heading| heading.starts_with(name)))
    }

    fn cell<'a>(&self, record: &'a StringRecord, name: &str) -> Option<&'a str> {
        record.get(self.place(name)?).filter(|cell| !cell.is_empty())
    }

    fn price<'a>(&self, record: &'a StringRecord) -> Option<&'a str> {
        let cell = self.cell(record, "price")?;
        Some(cell.trim_matches(|letter: char| {
            letter.is_alphabetic() || CURRENCIES.contains(&letter) || " /".contains(letter)
        }))
    }

    /// The currencies and the periods that the price's heading and its cell name.
    fn units(&self, record: &StringRecord) -> Refusal<(BTreeSet<String>, BTreeSet<Period>)> {
        let heading = self.place("price").map_or("", |place| &self.headings[place]);
        let cell = self.cell(record, "price").unwrap_or("").to_lowercase();
        let (mut currencies, mut periods) = (BTreeSet::new(), BTreeSet::new());
        for (text, is_cell) in [(heading, false), (&cell, true)] {
            currencies.extend(text.matches(CURRENCIES).map(str::to_owned));
            for word in text.split(|letter: char| !letter.is_alphabetic()) {
                match word {
                    "h" | "hr" | "hour" | "hourly" => _ = periods.insert(Period::Hour),
                    "day" | "daily" => _ = periods.insert(Period::Day),
                    "mo" | "month" | "monthly" => _ = periods.insert(Period::Month),
                    "yr" | "year" | "yearly" | "annual" => _ = periods.insert(Period::Year),
                    "usd" => _ = currencies.insert("$".to_owned()),
                    "eur" => _ = currencies.insert("€".to_owned()),
                    "gbp" => _ = currencies.insert("£".to_owned()),
                    _ if CODES.contains(&word) => _ = currencies.insert(word.to_uppercase()),
                    "" | "per" | "a" | "an" | "e" => {}
                    _ if is_cell => return Err(NO_PRICE.to_owned()),
                    _ => {}
                }
            }
        }
        Ok((currencies, periods))
    }

    fn notation(&self, records: &[StringRecord]) -> Notation {
        let prices = records.iter().filter_map(|record| self.price(record));
        let sizes = records.iter().flat_map(|own| ["memory", "disk"].map(|at| self.cell(own, at)));
        let numbers = sizes.flatten().map(|cell| split_unit(cell).0).chain(prices.clone());
        let shown = BTreeSet::from_iter(numbers.filter_map(DecimalMark::shown_by));
        let agreed = shown.first().copied().filter(|_| shown.len() == 1);
        // Hourly prices have three decimals. Beside a price such as 736, they are monthly ones.
        let is_in_the_hundreds =
            |price: &str| price.len() >= 3 && price.chars().all(|letter| letter.is_ascii_digit());
        let are_hourly = shown.is_empty() && !prices.clone().any(is_in_the_hundreds);
        let usual = are_hourly.then(|| usual_decimal_mark(self.delimiter));
        Notation { of_sizes: agreed, of_prices: agreed.or(usual) }
    }

    /// A bare number has its heading's unit. Without one it is in GiB, as the clouds list memory, if
    /// that gives a size within `usual`.
    fn size(
        &self,
        cell: &str,
        name: &str,
        mark: Option<DecimalMark>,
        usual: (Bytes, Bytes),
    ) -> Refusal<Bytes> {
        let (number, unit) = split_unit(cell);
        let heading = self.place(name).map_or("", |place| &self.headings[place][name.len()..]);
        let units = [unit, heading.trim_matches(|letter: char| !letter.is_alphabetic())];
        let unit = units.into_iter().find(|unit| !unit.is_empty());
        match Number::parse(number, mark).and_then(|number| number.to_size(unit.unwrap_or("GiB"))) {
            Err(why @ NumberError::Ambiguous) => Err(format!("`{name}` {why}")),
            Ok(size) if unit.is_none() && !(usual.0..=usual.1).contains(&size) => Err(format!(
                "`{name}` has no unit, and in GiB it would be {size}; \
                 write the unit there, or in the heading, as in `{name} (MiB)`"
            )),
            Ok(size) if (Bytes::mib(1)..=limits::SIZE).contains(&size) => Ok(size),
            _ => Err(format!("`{name}` is not a size such as 64GiB")),
        }
    }

    fn shape(&self, record: &StringRecord, notation: &Notation) -> Refusal<Shape> {
        if record.iter().skip(self.headings.len()).any(|cell| !cell.is_empty()) {
            return Err(
                "there are more cells than headings; put numbers with commas in quotes".to_owned()
            );
        }
        let cell = |name| self.cell(record, name).ok_or_else(|| format!("`{name}` is empty"));
        let name = cell("name")?;
        if name.split(' ').all(|word| names_a_summary(word) || word.eq_ignore_ascii_case("grand")) {
            return Err("the `name` is that of a total; delete the line, or rename it".to_owned());
        }
        let cpus = Number::parse(cell("cpus")?, notation.of_sizes).ok().and_then(Number::to_whole);
        let cpus = cpus.filter(|cpus| (1..=4096).contains(cpus));
        let cpus = cpus.ok_or("`cpus` is not a whole number from 1 to 4096")?;
        let usual_memory = (Bytes::mib(256), MOST_MEMORY_PER_CPU.scaled(cpus as f64));
        let memory = self.size(cell("memory")?, "memory", notation.of_sizes, usual_memory)?;
        let disk = self.cell(record, "disk");
        let disk = disk.map(|disk| self.size(disk, "disk", notation.of_sizes, USUAL_DISKS));
        let price = Number::parse(self.price(record).unwrap_or(""), notation.of_prices);
        let price = match price.map(Number::to_f64) {
            Err(why @ NumberError::Ambiguous) => return Err(format!("`price` {why}")),
            Ok(price) if price > 0.0 && price.is_finite() => price,
            _ => return Err(NO_PRICE.to_owned()),
        };
        let disk = disk.transpose()?;
        Ok(Shape { name: name.to_owned(), cpus: cpus as u32, memory, disk, price })
    }
}

/// `None` if the text has no header with the needed columns.
pub(crate) fn read(text: &str) -> Option<Refusal<PriceList>> {
    b",;\t|".iter().find_map(|&delimiter| {
        let mut rows = records(text, delimiter);
        let columns = rows.by_ref().take(HEADER_WITHIN).find_map(|record| {
            let headings = record.ok()?.iter().map(str::to_lowercase).collect();
            let columns = Columns { delimiter, headings };
            NEEDED.iter().all(|name| columns.place(name).is_some()).then_some(columns)
        })?;
        Some(shapes(&columns, rows))
    })
}

fn shapes(
    columns: &Columns,
    rows: impl Iterator<Item = csv::Result<StringRecord>>,
) -> Refusal<PriceList> {
    let rows = rows.filter(|row| !row.as_ref().is_ok_and(is_blank_or_a_comment));
    let records = rows.take(MOST_SHAPES + 1).collect::<Result<Vec<_>, _>>();
    let records = records.map_err(|error| format!("this is not a valid CSV: {error}"))?;
    match records.len() {
        0 => return Err("it has a heading and no shape".to_owned()),
        1..=MOST_SHAPES => {}
        _ => return Err(format!("it is past the limit of {MOST_SHAPES} shapes")),
    }
    let notation = columns.notation(&records);
    let (mut shapes, mut names, mut currencies) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    let mut periods = BTreeSet::new();
    for record in &records {
        let line = record.position().map_or(0, csv::Position::line);
        let shape =
            columns.shape(record, &notation).map_err(|why| format!("in line {line}, {why}"))?;
        if !names.insert(shape.name.clone()) {
            return Err(format!("in line {line}, an earlier shape has the same `name`"));
        }
        let (in_money, in_time) =
            columns.units(record).map_err(|why| format!("in line {line}, {why}"))?;
        currencies.extend(in_money);
        periods.extend(in_time);
        if currencies.len() > 1 {
            return Err(format!("in line {line}, `price` is in a second currency"));
        }
        if periods.len() > 1 {
            return Err(format!("in line {line}, `price` is for a second period"));
        }
        shapes.push(shape);
    }
    let (currency, stated) = (currencies.pop_first(), periods.pop_first());
    let is_familiar = currency.as_ref().is_none_or(|own| "$€£".contains(own.as_str()));
    let period = stated.or(likely_period(&shapes).filter(|_| is_familiar));
    Ok(PriceList {
        shapes,
        unit: PriceUnit { currency, period, is_period_assumed: period != stated },
    })
}

/// `None` unless every price is like those of one period.
fn likely_period(shapes: &[Shape]) -> Option<Period> {
    let of_gib = |shape: &Shape| shape.price / (shape.memory.0 as f64 / Bytes::gib(1).0 as f64);
    let all_within = |range: &Range<f64>| shapes.iter().all(|shape| range.contains(&of_gib(shape)));
    let usual = [(HOURLY_GIB, Period::Hour), (MONTHLY_GIB, Period::Month)];
    usual.into_iter().find(|(range, _)| all_within(range)).map(|(_, period)| period)
}
