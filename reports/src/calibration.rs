//! The document of `calibrate`.

use shardstorm_chaos::calibration::{Calibration, PROFILE, Row};
use strum::EnumMessage;

use crate::document::{Block, Headline, Table, Text, Tone, blocks, lines, row, text};
use crate::wording::plural;

pub(crate) fn document(calibration: &Calibration) -> Block {
    let Calibration { milvus_version, real_runs, simulated_runs, load_overhead_ms, rows, .. } =
        calibration;
    let agreeing = rows.iter().filter(|row| row.agrees).count();
    let (word, tone) =
        if agreeing == rows.len() { ("AGREE", Tone::Good) } else { ("DISAGREE", Tone::Bad) };
    let sentence = text!("{} of {} medians agree within 25% or 2 s.", agreeing, rows.len());
    let heading = row!["Figure", "real", "range", "simulated", "range", "agrees"];
    let runs = text!(
        "Each scenario had {} on Milvus {}, and {} in simulation under {}.",
        plural(*real_runs, "run"),
        milvus_version,
        simulated_runs,
        PROFILE
    );
    let fitted = text!(
        "`cluster.load_overhead` is fitted to the cold load, at {} ms. Nothing else is fitted.",
        load_overhead_ms
    );
    blocks![
        Headline { word, tone, sentence, more: Vec::new() },
        Table::new(heading, 1, rows.iter().map(cells)),
        lines([runs, fitted]),
    ]
}

fn cells(row: &Row) -> Vec<Text> {
    let number =
        |value: f64| if value.is_finite() { format!("{value:.1}") } else { "never".to_owned() };
    let unit = if row.name.is_ratio() { "\u{d7}" } else { " s" };
    let median = |value: f64| number(value) + if value.is_finite() { unit } else { "" };
    let range = |ends: [f64; 2]| ends.map(number).join(" to ");
    row![
        row.name.get_documentation().unwrap_or_default(),
        median(row.real),
        range(row.real_range),
        median(row.simulated),
        range(row.simulated_range),
        if row.agrees { "yes" } else { "no" },
    ]
}
