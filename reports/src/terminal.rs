//! What the commands print: the short form of each document, with ANSI styles.

use std::path::Path;

use shardstorm_chaos::calibration::Calibration;
use shardstorm_chaos::cases::Replay;
use shardstorm_scenarios::Case;
use shardstorm_summary::plan::{EventCheck, PlanSummary};
use shardstorm_summary::trend::TrendSummary;
use shardstorm_summary::{Regression, Summary};

use crate::document::Length::Short;
use crate::sweep::Stories;
use crate::{calibration, cases, plan, sweep, trend};

/// `folder` is where its cases are, if they were saved.
pub fn summary(summary: &Summary, folder: Option<&Path>) -> String {
    sweep::document(summary, folder, &Stories::new()).text(Short)
}

/// `case` is the one that ran, and `folder` is where the run's own cases were saved.
pub fn replay(case: &Case, replay: &Replay, folder: Option<&Path>) -> String {
    cases::replay(case, replay, folder).text(Short)
}

pub fn regression(regression: &Regression) -> String {
    cases::regression(regression).text(Short)
}

pub fn trend(trend: &TrendSummary) -> String {
    trend::document(trend, &[]).text(Short)
}

pub fn calibration(calibration: &Calibration) -> String {
    calibration::document(calibration).text(Short)
}

/// The same text as its three parts below, which `plan` prints each as soon as it is known.
pub fn plan(summary: &PlanSummary) -> String {
    plan::document(summary).text(Short)
}

pub fn plan_estimate(summary: &PlanSummary) -> String {
    plan::arithmetic(summary).text(Short) + "\n"
}

pub fn plan_check(summary: &PlanSummary, check: &EventCheck) -> String {
    plan::check_line(summary, check).text(Short)
}

pub fn plan_conclusion(summary: &PlanSummary) -> String {
    let gap = if summary.checks.is_empty() { "" } else { "\n" };
    format!("{gap}{}", plan::conclusion(summary).text(Short))
}
