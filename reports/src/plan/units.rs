//! Sizes and prices, rounded to the safe side.

use shardstorm_scenarios::{Period, PriceUnit};
use shardstorm_summary::plan::Size;
use shardstorm_types::Bytes;

use crate::wording::{joined, plural};

/// Rounded up, since a size that was rounded down would be too small.
pub(super) fn memory(bytes: Bytes) -> String {
    match bytes.0.div_ceil(1 << 20) {
        mib @ ..1024 => format!("{mib} MiB"),
        mib => format!("{} GiB", (mib as f64 * 100.0 / 1024.0).ceil() / 100.0),
    }
}

pub(super) fn size(size: Size) -> String {
    format!("{} of {}", plural(size.nodes.into(), "node"), memory(size.memory))
}

/// `pools` has the nodes of each size, if they differ.
pub(super) fn sizes(all: Size, pools: &[Size]) -> String {
    if pools.is_empty() { size(all) } else { joined(pools.iter().copied().map(size)) }
}

/// Over all the nodes.
pub(super) fn total(all: Size, pools: &[Size]) -> Bytes {
    if pools.is_empty() { all.total() } else { pools.iter().map(|pool| pool.total()).sum() }
}

/// Rounded down, since it says how much more will fit.
pub(super) fn growth(share: f64) -> String {
    format!("{:+}%", (share * 100.0).floor())
}

/// As in `$6.05 an hour` or `4,415 CHF a month`, with as much as the price list says.
pub(super) fn money(amount: f64, unit: Option<&PriceUnit>) -> String {
    let digits = if amount < 100.0 { price(amount) } else { grouped(amount.round() as u64) };
    let priced = match unit.and_then(|unit| unit.currency.as_deref()) {
        Some(code) if code.chars().all(char::is_alphabetic) => format!("{digits} {code}"),
        sign => format!("{}{digits}", sign.unwrap_or_default()),
    };
    match unit.and_then(|unit| unit.period) {
        Some(Period::Hour) => format!("{priced} an hour"),
        Some(period) => format!("{priced} a {period}"),
        None => priced,
    }
}

fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

pub(super) fn price(amount: f64) -> String {
    format!("{amount:.2}")
}
