//! `junit.xml`. A test fails there only if it fails the command.

use itertools::Itertools;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use shardstorm_scenarios::printable;
use shardstorm_summary::{CaseReport, FindingSummary, Regression, Summary, SweepResult};
use shardstorm_types::Signature;

use crate::evidence;
use crate::sweep::phrases;

pub(crate) fn of_summary(summary: &Summary) -> String {
    let mut runs = TestSuite::new(summary.request.kind.to_string());
    runs.set_system_out(evidence::of_summary(summary));
    let short = summary.short_results();
    for (index, result) in summary.results.iter().enumerate() {
        let decides = index + 1 == summary.results.len();
        let failures = match &summary.night {
            Some(night) => {
                let own = night.alarms.iter().filter(|alarm| alarm.result == Some(index));
                own.map(|alarm| alarm.text.clone()).collect::<Vec<_>>()
            }
            None if summary.judgement.is_some() => failures_of_fix(summary, index),
            None => {
                let counted = |f: &&FindingSummary| {
                    (decides && result.is_failed_by(f)) || f.signature == Signature::RIG_PANIC
                };
                result.findings.iter().filter(counted).map(|f| brief(summary, f, result)).collect()
            }
        };
        let details = result.findings.iter().flat_map(|finding| {
            let case = finding.case.iter().map(|case| format!("  shardstorm replay {case}"));
            let sighting = format!("  {}", phrases::first_sighting(finding, result));
            [brief(summary, finding, result), sighting].into_iter().chain(case)
        });
        let doubt = phrases::never_reached(summary).filter(|_| decides);
        let is_short = short.contains(&index);
        let details: Vec<_> = details.chain(result.warnings.clone()).chain(doubt).collect();
        let mut test = test(&result.scenario, &result.setup(), &failures, &details);
        if is_short && failures.is_empty() {
            test.status = TestCaseStatus::skipped();
            test.status.set_message("too few runs to prove anything");
        }
        runs.add_test_case(test);
    }
    let cases = summary.night.iter().map(|night| suite_of(&night.cases));
    finish([runs].into_iter().chain(cases), summary.partial)
}

/// Only a result with the fix can fail, and those have the odd places.
fn failures_of_fix(summary: &Summary, index: usize) -> Vec<String> {
    let Some((before, after)) = summary.sides().nth(index / 2).filter(|_| index % 2 == 1) else {
        return Vec::new();
    };
    let is_idle = index == 1 && summary.judgement.as_ref().is_some_and(|own| own.cures.is_empty());
    let broken = after.broken_since(before).into_iter().map(|own| brief(summary, own, after));
    broken.chain(is_idle.then(|| "the fix cures nothing".to_owned())).collect()
}

pub(crate) fn of_regression(regression: &Regression) -> String {
    finish([suite_of(&regression.cases)].into_iter(), regression.partial)
}

fn brief(summary: &Summary, finding: &FindingSummary, result: &SweepResult) -> String {
    let status = phrases::status(summary, finding).plain();
    format!("{} in {}, {status}", finding.signature, phrases::rate(finding, result))
}

fn suite_of(cases: &[CaseReport]) -> TestSuite {
    let mut suite = TestSuite::new("cases");
    if let Some(engines) = evidence::of_cases(cases) {
        suite.set_system_out(engines);
    }
    for case in cases {
        let failure =
            (!case.result.is_sound()).then(|| format!("{}: {}", case.result, case.detail));
        let details = [std::slice::from_ref(&case.detail), &case.warnings].concat();
        suite.add_test_case(test("cases", &case.case, failure.as_slice(), &details));
    }
    suite
}

fn test(class: &str, name: &str, failures: &[String], details: &[String]) -> TestCase {
    let joined = |lines: &[String], by| lines.iter().map(|line| text(line)).join(by);
    let mut status = TestCaseStatus::success();
    if !failures.is_empty() {
        status = TestCaseStatus::non_success(NonSuccessKind::Failure);
        status.set_message(joined(failures, "; ")).set_description(joined(details, "\n"));
    }
    let mut test = TestCase::new(text(name), status);
    test.set_classname(text(class));
    if failures.is_empty() && !details.is_empty() {
        test.set_system_out(joined(details, "\n"));
    }
    test
}

/// XML has no way to write these two characters.
fn text(text: &str) -> String {
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn finish(suites: impl Iterator<Item = TestSuite>, is_partial: bool) -> String {
    let mut report = Report::new("shardstorm");
    report.add_test_suites(suites);
    if is_partial {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_message("not all the work was done");
        let mut suite = TestSuite::new("partial");
        suite.add_test_case(TestCase::new("finished", status));
        report.add_test_suite(suite);
    }
    report.to_string().expect("a string takes any XML")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{churning, clean, named, summary};

    #[test]
    fn only_the_last_profile_and_unfinished_work_fail() {
        let passed = summary(vec![churning("milvus-2.6"), clean("proposed")]);
        assert!(of_summary(&passed).contains(r#"failures="0" errors="0""#));
        assert!(of_summary(&Summary { partial: true, ..passed }).contains("<error"));
        let failed = summary(vec![clean("proposed"), churning("milvus-2.6")]);
        assert_eq!(of_summary(&failed).matches("<failure").count(), 1);
    }

    #[test]
    fn a_users_text_is_no_markup() {
        let xml = of_summary(&named("]]><x>\u{ffff}\0"));
        let escaped = "]]&gt;&lt;x&gt;\u{fffd}\\u{0}";
        assert!(xml.contains(&format!("classname=\"{escaped}\"")), "{xml}");
        assert!(!xml.contains("]]>") && !xml.contains("<x>") && !xml.contains(['\u{ffff}', '\0']));
    }
}
