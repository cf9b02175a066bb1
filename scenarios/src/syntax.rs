//! How values are spelled in scenario and case files. Every value reads back exactly.

use std::fmt::Display;
use std::time::Duration;

use shardstorm_types::Bytes;

use crate::error::controls_terminal;

/// A TOML string on one line, with escapes for the characters that could control a terminal.
pub fn text(text: &str) -> String {
    let escaped = text.chars().map(|character| match character {
        '"' | '\\' => format!("\\{character}"),
        _ if controls_terminal(character) => format!("\\u{:04X}", u32::from(character)),
        _ => character.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

/// One of the format's own names, which need no escapes.
pub fn word(name: impl Display) -> String {
    format!("\"{name}\"")
}

pub fn list(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", items.collect::<Vec<_>>().join(", "))
}

pub fn time(time: Duration) -> String {
    word(exact_time(time))
}

/// Without quotes. Reports round their times, but a message that compares two must not.
pub(crate) fn exact_time(time: Duration) -> String {
    humantime::format_duration(time).to_string().replace(' ', "")
}

pub fn time_range((low, high): (Duration, Duration)) -> String {
    list([low, high].into_iter().map(time))
}

pub fn size(bytes: Bytes) -> String {
    word(in_whole_units(bytes))
}

pub fn rate(bytes: Bytes) -> String {
    format!("\"{}/s\"", in_whole_units(bytes))
}

fn in_whole_units(Bytes(bytes): Bytes) -> String {
    const UNITS: [(u64, &str); 6] = [
        (1 << 30, "GiB"),
        (1_000_000_000, "GB"),
        (1 << 20, "MiB"),
        (1_000_000, "MB"),
        (1 << 10, "KiB"),
        (1000, "kB"),
    ];
    let fitting = UNITS.into_iter().find(|&(unit, _)| bytes > 0 && bytes.is_multiple_of(unit));
    let (unit, name) = fitting.unwrap_or((1, "B"));
    format!("{}{name}", bytes / unit)
}
