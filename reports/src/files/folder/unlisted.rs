//! Which files of a result are unedited, in a folder that has no list of checksums.
//!
//! The releases up to 78caeb3 kept none. Their files are judged by their shape, and by the order in
//! which they were written: the cases, the summary, and then the rest.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use shardstorm_scenarios::{CaseFile, CaseStatus, has_comments};
use shardstorm_summary::Stored;

use super::layout::{HISTOGRAMS, JUNIT, MARKDOWN, PLAN_TABLE, RENDERED, REPORT, SETTINGS, SUMMARY};
use super::layout::{TREND_TABLE, TRIALS};
use super::read::read_summary;
use crate::document::{Length, paragraph};
use crate::evidence;
use crate::plan::tuning::user_yaml;

/// A copy gives the files new times, in any order.
const TIME_TO_COPY: Duration = Duration::from_secs(10);
/// A sweep's page was written last, after each of its cases had been run again.
const TIME_TO_DRAW: Duration = Duration::from_secs(300);

/// Each file that the folder's summary accounts for, with whether it is unedited.
pub(super) fn files(folder: &Path) -> BTreeMap<String, bool> {
    let Ok(stored) = read_summary(folder) else { return BTreeMap::new() };
    let is_sweep = matches!(stored, Stored::Sweep(_));
    let rendered: &[_] = match &stored {
        Stored::Sweep(_) => &RENDERED,
        Stored::Plan(_) => &[PLAN_TABLE, SETTINGS, REPORT],
        Stored::Regression(_) => &[JUNIT],
        Stored::Diagnosis(_) => &[REPORT],
        Stored::Trend(_) => &[TREND_TABLE, REPORT],
    };
    let time = |name: &str| folder.join(name).metadata().and_then(|file| file.modified()).ok();
    let is_by = |name: &str, moment: Option<SystemTime>, delay| {
        time(name).zip(moment).is_none_or(|(own, moment)| own <= moment + delay)
    };
    let mut times: Vec<_> = rendered.iter().filter_map(|name| time(name)).collect();
    // `report` may have written a sweep's files again, so they are timed against each other.
    if !is_sweep || times.len() < 2 {
        times.extend(time(SUMMARY));
    }
    let rendered_at = times.into_iter().min();
    let saved_at = rendered_at.min(time(SUMMARY));

    let mut files = BTreeMap::new();
    for name in stored.case_paths() {
        let is_in_shape = is_case_as_saved(&stored, folder, name);
        files.insert(name.to_owned(), is_in_shape && is_by(name, saved_at, TIME_TO_COPY));
    }
    for &name in rendered.iter().chain(&[SUMMARY]) {
        let text = fs::read_to_string(folder.join(name)).unwrap_or_default();
        let delay = if is_sweep && name == REPORT { TIME_TO_DRAW } else { TIME_TO_COPY };
        let is_in_shape = has_our_shape(&stored, name, &text);
        files.insert(name.to_owned(), is_in_shape && is_by(name, rendered_at, delay));
    }
    if let Stored::Plan(plan) = &stored {
        files.insert(TRIALS.to_owned(), plan.partial);
    }
    files
}

fn is_case_as_saved(stored: &Stored, folder: &Path, name: &str) -> bool {
    // Only the case of a replay that passed is saved as fixed.
    let may_be_fixed = matches!(stored, Stored::Sweep(summary)
        if summary.clean_run.as_ref().is_some_and(|run| run.case == name));
    CaseFile::open(&folder.join(name)).is_ok_and(|file| {
        !has_comments(file.text()) && (may_be_fixed || file.case().status == CaseStatus::Open)
    })
}

fn has_only_fields_of(written: &Value, known: &Value) -> bool {
    match (written, known) {
        (Value::Object(written), Value::Object(known)) => written.iter().all(|(key, value)| {
            known.get(key).map_or(value.is_null(), |known| has_only_fields_of(value, known))
        }),
        (Value::Array(written), Value::Array(known)) => {
            written.iter().zip(known).all(|(written, known)| has_only_fields_of(written, known))
        }
        _ => true,
    }
}

fn has_our_shape(stored: &Stored, name: &str, text: &str) -> bool {
    let last_line = text.trim_end().lines().next_back().unwrap_or_default();
    let is_markup_up_to = |end| last_line.ends_with(end) && !text.contains("<!--");
    match (name, stored) {
        (SUMMARY, _) => serde_json::from_str(text)
            .is_ok_and(|written| has_only_fields_of(&written, &json!(stored.clone().tagged()))),
        (REPORT, _) => is_markup_up_to("</html>"),
        (JUNIT, _) => is_markup_up_to("</testsuites>"),
        (HISTOGRAMS, _) => last_line.starts_with("Tag="),
        // It has a verdict for its title, and ends with the work that was done, or with its limits.
        (MARKDOWN, Stored::Sweep(summary)) => {
            let limits = paragraph(evidence::limits(summary)).markdown(Length::Short);
            let ends_with_work = last_line.contains(" run on ") || last_line.contains(" runs on ");
            text.starts_with("## ") && (ends_with_work || text.ends_with(&limits))
        }
        (SETTINGS, Stored::Plan(plan)) => {
            plan.tuning.as_ref().and_then(user_yaml).is_some_and(|own| own == text)
        }
        // The reader refuses a row that is longer or shorter than the others.
        (PLAN_TABLE | TREND_TABLE, _) => {
            csv::Reader::from_reader(text.as_bytes()).records().all(|row| row.is_ok())
        }
        _ => false,
    }
}
