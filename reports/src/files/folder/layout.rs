//! The names in an output folder, and what each kind of result puts under them.

use std::collections::BTreeSet;
use std::path::Path;
use std::{fs, io};

use serde::Serialize;
use shardstorm_scenarios::controls_terminal;
use shardstorm_summary::diagnosis::Diagnosis;
use shardstorm_summary::plan::PlanSummary;
use shardstorm_summary::{CASES_FOLDER, Regression, SweepOutput};

use crate::sweep::{self, Stories};
use crate::{diagnosis, hlog, junit, plan};

pub(super) const SUMMARY: &str = "summary.json";
pub(super) const REPORT: &str = "report.html";
pub(super) const JUNIT: &str = "junit.xml";
pub(super) const HISTOGRAMS: &str = "histograms.hlog";
pub(super) const MARKDOWN: &str = "summary.md";
pub(super) const PLAN_TABLE: &str = "plan.csv";
pub(super) const TREND_TABLE: &str = "trend.csv";
pub(super) const SETTINGS: &str = "user.yaml";
/// The runs of a plan that is not finished.
pub(super) const TRIALS: &str = "trials.json";
pub(super) const CHECKSUMS: &str = ".shardstorm-checksums";
/// The folder for a result that is to replace its own baseline, until it is whole.
pub(super) const SUCCESSOR: &str = "unfinished";
/// Copies of the files that were replaced although they had no checksums.
pub(super) const KEPT: &str = ".shardstorm-kept";
/// What is made from a sweep's summary and cases, and can be made again.
pub(super) const RENDERED: [&str; 4] = [JUNIT, HISTOGRAMS, MARKDOWN, REPORT];

/// Names with their contents, in the order in which they are written.
pub(super) type Files = Vec<(String, Vec<u8>)>;

fn files<const N: usize>(named: [(&str, Option<Vec<u8>>); N]) -> Files {
    named.into_iter().filter_map(|(name, text)| Some((name.to_owned(), text?))).collect()
}

pub(super) fn rendered_sweep(output: &SweepOutput, stories: &Stories) -> Files {
    let (markdown, page) = sweep::markdown_and_page(&output.summary, stories);
    files([
        (JUNIT, Some(junit::of_summary(&output.summary).into())),
        (HISTOGRAMS, Some(hlog::hlog(&output.summary))),
        (MARKDOWN, Some(markdown.into())),
        (REPORT, Some(page.into())),
    ])
}

pub(super) fn rendered_plan(summary: &PlanSummary) -> Files {
    files([
        (PLAN_TABLE, Some(plan::csv(summary))),
        (SETTINGS, summary.tuning.as_ref().and_then(plan::tuning::user_yaml).map(Vec::from)),
        (REPORT, Some(plan::page(summary).into())),
    ])
}

pub(super) fn rendered_diagnosis(summary: &Diagnosis, stories: &Stories) -> Files {
    files([(REPORT, Some(diagnosis::page(summary, stories).into()))])
}

pub(super) fn rendered_regression(regression: &Regression) -> Files {
    files([(JUNIT, Some(junit::of_regression(regression).into()))])
}

/// What is in the folder and in `cases/`.
pub(super) fn list(folder: &Path) -> io::Result<BTreeSet<String>> {
    let (mut files, mut folders) = (BTreeSet::new(), vec![String::new()]);
    while let Some(prefix) = folders.pop() {
        for entry in fs::read_dir(folder.join(&prefix))? {
            let entry = entry?;
            let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
            if entry.file_type()?.is_dir() && name == CASES_FOLDER {
                folders.push(name + "/");
            } else {
                files.insert(name);
            }
        }
    }
    Ok(files)
}

/// The text of `summary.json`.
pub fn json(summary: &impl Serialize) -> String {
    let text = serde_json::to_string_pretty(summary).expect("every key of a summary is text");
    // JSON lets these stand in a string as they are, but they could steer a terminal.
    let is_unsafe = |letter: char| letter != '\n' && controls_terminal(letter);
    let pieces = text.split_inclusive(is_unsafe).map(|piece| {
        match piece.strip_suffix(is_unsafe).zip(piece.chars().last()) {
            Some((start, last)) => format!("{start}\\u{:04x}", u32::from(last)),
            None => piece.to_owned(),
        }
    });
    pieces.collect::<String>() + "\n"
}
