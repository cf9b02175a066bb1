//! Warnings, with those of one kind under one title.

use shardstorm_summary::night::{AlarmKind, Notice};
use shardstorm_summary::{NEVER_TOOK_EFFECT, Summary};

use super::phrases;
use crate::document::{self, Block, Text, blocks, detail, folded, gist, list, text};
use crate::wording::warning;

/// A group of up to this many is told in full.
const FEW: usize = 3;

struct WarningGroup {
    /// What its warnings have in common.
    title: String,
    /// Each is a whole warning.
    lines: Vec<Text>,
}

pub(super) fn section(summary: &Summary) -> Block {
    let full =
        grouped(summary).into_iter().map(|WarningGroup { title, lines }| match lines.len() {
            ..=FEW => list(lines),
            times => folded(text!("{} times, {}", times, Text::marked(&title)), list(lines)),
        });
    document::section(
        "Warnings",
        blocks![gist(list(in_brief(summary))), detail(full.collect::<Block>())],
    )
}

pub(super) fn in_brief(summary: &Summary) -> Vec<Text> {
    let brief = grouped(summary).into_iter().flat_map(|WarningGroup { title, lines }| {
        if lines.len() <= FEW {
            return lines;
        }
        let times =
            text!("{} ({} times; report.html lists them)", Text::marked(&title), lines.len());
        vec![text!("{}. The first: {}", times, lines[0].clone())]
    });
    brief.map(warning).collect()
}

fn grouped(summary: &Summary) -> Vec<WarningGroup> {
    let titled: Vec<_> = match &summary.night {
        Some(night) => {
            let warnings = night.warnings.iter();
            warnings.map(|each| (title_of(each), phrases::notice(summary, each))).collect()
        }
        None => of_sweep(summary),
    };
    let mut groups = Vec::<WarningGroup>::new();
    for (title, line) in titled {
        match groups.iter_mut().find(|group| group.title == title) {
            Some(group) => group.lines.push(line),
            None => groups.push(WarningGroup { title, lines: vec![line] }),
        }
    }
    groups
}

fn title_of(notice: &Notice) -> String {
    match notice.topic {
        AlarmKind::Coverage => in_general(&notice.text),
        AlarmKind::Expectation => "an expectation was not met, in too few runs to tell".to_owned(),
        AlarmKind::Drift => "a percentile got worse".to_owned(),
        AlarmKind::Rule => "a run broke a rule, and harmed nobody by that".to_owned(),
        AlarmKind::Sizing | AlarmKind::NewFinding => "a run has a sizing result".to_owned(),
        AlarmKind::Known => "a known finding needs another look".to_owned(),
        AlarmKind::SavedCase => "a saved case passed without testing all that it should".to_owned(),
    }
}

/// A result's warning without the table that it names.
fn in_general(warning: &str) -> String {
    let reason = warning.split_once(NEVER_TOOK_EFFECT).map(|(_, reason)| reason);
    reason.map_or(warning.to_owned(), |reason| {
        format!("a workload or a fault{NEVER_TOOK_EFFECT}{reason}")
    })
}

fn of_sweep(summary: &Summary) -> Vec<(String, Text)> {
    let results = summary.named_results();
    let mut lines = Vec::new();
    for (index, result) in results.iter().enumerate() {
        for warning in &result.warnings {
            let line = Text::marked(warning);
            if !results.iter().all(|other| other.warnings.contains(warning)) {
                lines.push((in_general(warning), text!("under {}, {}", &result.profile, line)));
            } else if index == 0 {
                lines.push((in_general(warning), line));
            }
        }
        if let Some(twin) = results[..index].iter().find(|other| other.behavior == result.behavior)
        {
            let line =
                text!("{} and {} ran with the same switches", &twin.profile, &result.profile);
            lines.push(("two profiles ran with the same switches".to_owned(), line));
        }
    }
    lines
}
