//! What the commands print, with ANSI styles: a brief, or with `--verbose` the whole text.

use std::path::Path;

use shardstorm_chaos::calibration::Calibration;
use shardstorm_chaos::cases::Replay;
use shardstorm_scenarios::Case;
use shardstorm_summary::diagnosis::Diagnosis;
use shardstorm_summary::plan::{EventCheck, PlanSummary};
use shardstorm_summary::trend::TrendSummary;
use shardstorm_summary::{Regression, Summary};

use crate::command::Next;
use crate::document::Length::Short;
use crate::document::{Block, blocks, listing, paragraph, text, tight};
use crate::sweep::Stories;
pub use crate::wording::Detail;
use crate::{calibration, cases, diagnosis, plan, sweep, trend};

/// With the next command, and a note or two on standard error, a command prints at most 25.
const MOST_LINES: usize = 21;

/// A command names the files that it wrote between the two parts.
#[derive(Clone, Debug)]
pub struct Printout {
    pub text: String,
    /// The command to give next, and why.
    pub next: String,
}

impl Printout {
    fn new(detail: Detail, brief: Block, whole: Block, next: impl Into<Option<Next>>) -> Self {
        let text = match detail {
            Detail::Brief => clamped(&brief.text(Short)),
            Detail::Verbose => whole.text(Short),
        };
        let next = next.into().map(|Next { why, command }| {
            let command = listing("sh", [format!("  {command}")]);
            tight(blocks![paragraph(text!("Next, {}:", why)), command]).text(Short)
        });
        Self { text, next: next.unwrap_or_default() }
    }
}

/// Blank lines go first, and then the last lines, which matter least.
fn clamped(text: &str) -> String {
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    if lines.len() > MOST_LINES {
        lines.retain(|line| !line.is_empty());
    }
    if lines.len() > MOST_LINES {
        lines.truncate(MOST_LINES - 1);
        lines.push("`--verbose` has the rest.".to_owned());
    }
    lines.into_iter().map(|line| line + "\n").collect()
}

/// `folder` is where its cases are, if they were saved.
pub fn summary(summary: &Summary, folder: Option<&Path>, detail: Detail) -> Printout {
    let whole = sweep::document(summary, folder, &Stories::new());
    Printout::new(detail, sweep::brief(summary), whole, sweep::next(summary, folder))
}

/// A comment for the pull request that `compare --fix` has judged. For another sweep, its brief.
pub fn markdown(summary: &Summary) -> String {
    sweep::comment(summary).markdown(Short)
}

/// `case` is the one that ran, `name` opens its file, and `folder` is where the run's own cases
/// were saved.
pub fn replay(
    (case, name): (&Case, &str),
    replay: &Replay,
    folder: Option<&Path>,
    detail: Detail,
) -> Printout {
    let summary = &replay.output.summary;
    let [brief, whole] = [sweep::brief(summary), sweep::document(summary, folder, &Stories::new())]
        .map(|run| cases::replay(case, replay, run));
    Printout::new(detail, brief, whole, cases::after_replay(name, replay))
}

pub fn regression(regression: &Regression, detail: Detail) -> Printout {
    let [brief, whole] = [Detail::Brief, detail].map(|own| cases::regression(regression, own));
    Printout::new(detail, brief, whole, cases::after_regression(regression))
}

pub fn trend(trend: &TrendSummary, detail: Detail) -> Printout {
    Printout::new(detail, trend::brief(trend), trend::document(trend, &[]), trend::next(trend))
}

/// `again` has the arguments that would read the same logs, if a scenario could be made of them.
pub fn diagnosis(
    summary: &Diagnosis,
    folder: &Path,
    again: Option<&[String]>,
    detail: Detail,
) -> Printout {
    let [brief, whole] = [Detail::Brief, detail].map(|own| diagnosis::document(summary, own));
    Printout::new(detail, brief, whole, diagnosis::next(summary, folder, again))
}

pub fn calibration(calibration: &Calibration) -> String {
    calibration::document(calibration).text(Short)
}

pub fn plan(summary: &PlanSummary, folder: &Path, detail: Detail) -> Printout {
    Printout::new(
        detail,
        plan::brief(summary),
        plan::document(summary),
        plan::next(summary, folder),
    )
}

/// What `plan --verbose` notes while it works.
pub fn plan_check(summary: &PlanSummary, check: &EventCheck) -> String {
    plan::check_line(summary, check).text(Short)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_brief_loses_its_blank_lines_before_any_words() {
        assert_eq!(clamped("a\n\nb\n"), "a\n\nb\n");
        assert_eq!(clamped(&"a\n\n".repeat(MOST_LINES)), "a\n".repeat(MOST_LINES));
        let cut = clamped(&"a\n".repeat(100));
        assert!(cut.lines().count() == MOST_LINES && cut.ends_with("has the rest.\n"));
    }
}
