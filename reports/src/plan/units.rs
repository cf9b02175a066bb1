//! Sizes and prices, rounded to the safe side.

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

pub(super) fn price(amount: f64) -> String {
    format!("{amount:.2}")
}
