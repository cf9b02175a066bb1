//! Decides which of a night's results are alarms, and which are warnings.

use shardstorm_scenarios::Known;

use super::groups::regroup;
use super::known::why_idle;
use super::{AlarmKind, Baseline, FailOn, Night, NightRules, Notice};
use crate::statistics::Proportion;
use crate::{
    Documented, FindingSummary, MetricName, Percentile, ResultSpec, Status, Summary, SweepOutput,
    SweepResult, Unmet, judge,
};

/// Judges a stored night again, after its rules were changed or against a baseline.
pub fn rejudge(output: &mut SweepOutput, baseline: Option<&Summary>) {
    let compared = baseline.map(|earlier| Baseline::compare(earlier, &output.summary));
    if let Some(night) = &mut output.summary.night {
        night.baseline = compared;
    }
    output.conclude(|_, _| None);
}

/// Does nothing to the summary of another command.
pub(crate) fn conclude(summary: &mut Summary) {
    let Summary { night: Some(night), request, results, .. } = summary else { return };
    let Some(rules) = &request.rules else { return };
    night.alarms.clear();
    night.warnings.clear();
    let is_whole = request.parts.missing().is_empty();
    for (index, (result, subject)) in results.iter_mut().zip(&request.subjects).enumerate() {
        night.judge_findings(index, result, subject, rules);
        // What one part did not reach, another may have.
        if is_whole {
            night.judge_expectations(index, result, subject);
        }
    }
    night.judge_cases(rules);
    night.judge_baseline(rules, &request.subjects);
    for known in &rules.known {
        if let Some(why) = why_idle(known, results, &request.subjects) {
            let text = format!("the entry for {} can match nothing: {why}", known.signature);
            night.notice(false, AlarmKind::Known, None, text);
        }
    }
    night.groups = regroup(results, &night.groups);
    night.alarms.sort_by_key(|alarm| alarm.topic);
    night.warnings.sort_by_key(|warning| warning.topic);
    summary.derive_states();
}

impl Night {
    fn notice(&mut self, is_alarm: bool, topic: AlarmKind, result: Option<usize>, text: String) {
        let list = if is_alarm { &mut self.alarms } else { &mut self.warnings };
        list.push(Notice { topic, result, text });
    }

    fn judge_findings(
        &mut self,
        index: usize,
        result: &mut SweepResult,
        subject: &ResultSpec,
        rules: &NightRules,
    ) {
        let SweepResult { scenario, profile, runs, findings, has_goals, .. } = result;
        for finding in findings.iter_mut().filter(|finding| finding.status == Status::New) {
            let (signature, tally) =
                (finding.signature, Proportion { hits: finding.runs, runs: *runs });
            let entries = rules.known.iter().filter(|k| k.applies_to(signature, scenario, profile));
            let best = entries.max_by_key(|known| is_accepted(known, tally, rules));
            if let Some(known) = best {
                apply(known, finding, tally, rules);
            }
            let note = finding.note.as_ref().map(|note| format!(" ({note})")).unwrap_or_default();
            let text = format!("{signature} in {} of {runs} runs{note}", finding.runs);
            match finding.status {
                Status::New if !signature.fails(*has_goals) => {
                    self.notice(false, AlarmKind::Rule, Some(index), text);
                }
                Status::New if signature.is_sizing_result() => {
                    // The swarm takes memory away on purpose.
                    let is_harm = *has_goals && subject.documented != Documented::Always;
                    let is_alarm = is_harm || rules.fail_on.contains(&FailOn::Sizing);
                    self.notice(is_alarm, AlarmKind::Sizing, Some(index), text);
                }
                Status::New => self.notice(true, AlarmKind::NewFinding, Some(index), text),
                _ if best.is_some_and(|known| tally.share() > known.max_rate) => {
                    let text = format!("{text} is above its max_rate, but may be so by chance");
                    self.notice(false, AlarmKind::Known, Some(index), text);
                }
                _ => {}
            }
        }
    }

    fn judge_expectations(&mut self, index: usize, result: &SweepResult, subject: &ResultSpec) {
        let runs = result.runs;
        for miss in subject.expects.iter().flat_map(|expectation| judge(result, expectation)) {
            // `judge_findings` has reported these two already.
            if matches!(miss, Unmet::Unexpected { .. } | Unmet::TooCommon { .. }) {
                continue;
            }
            let is_sure = miss.is_beyond_chance(runs);
            let doubt = if is_sure { "" } else { ", too few to tell" };
            let text = format!("{miss} ({runs} ran{doubt})");
            self.notice(is_sure, AlarmKind::Expectation, Some(index), text);
        }
        for warning in &result.warnings {
            self.notice(false, AlarmKind::Coverage, Some(index), warning.clone());
        }
    }

    fn judge_cases(&mut self, rules: &NightRules) {
        for case in self.cases.clone() {
            if !case.result.is_sound() {
                let text = format!("the case {} is {}: {}", case.case, case.result, case.detail);
                self.notice(true, AlarmKind::SavedCase, None, text);
            }
            // The reader cannot edit a built-in case, so its warnings are left out.
            for warning in case.warnings.iter().filter(|_| !case.built_in) {
                self.notice(false, AlarmKind::SavedCase, None, format!("{}: {warning}", case.case));
            }
        }
        for known in rules.known.iter().filter(|known| known.expires < rules.date) {
            let text = format!("the entry for {} expired on {}", known.signature, known.expires);
            self.notice(false, AlarmKind::Known, None, text);
        }
    }

    /// Under the swarm, the baseline stands in for the goals.
    fn judge_baseline(&mut self, rules: &NightRules, subjects: &[ResultSpec]) {
        let Some(baseline) = self.baseline.clone() else { return };
        let is_swarm = |result: usize| subjects[result].documented == Documented::Always;
        for drift in baseline.worse() {
            let is_long_outage =
                drift.figure == MetricName::OutageMs && drift.percentile > Percentile::P50;
            let is_alarm = rules.fail_on.contains(&FailOn::Drift)
                || (is_long_outage && is_swarm(drift.result));
            self.notice(is_alarm, AlarmKind::Drift, Some(drift.result), drift.to_string());
        }
        for rise in baseline.rises.iter().filter(|rise| is_swarm(rise.result)) {
            self.notice(true, AlarmKind::Drift, Some(rise.result), rise.to_string());
        }
        for &index in &baseline.unmatched {
            let text = "the baseline has no such runs to compare with".to_owned();
            self.notice(false, AlarmKind::Coverage, Some(index), text);
        }
    }
}

fn is_accepted(known: &Known, tally: Proportion, rules: &NightRules) -> bool {
    rules.date <= known.expires && !tally.is_clearly_above(known.max_rate)
}

fn apply(known: &Known, finding: &mut FindingSummary, tally: Proportion, rules: &NightRules) {
    let Known { reason, expires, max_rate, .. } = known;
    finding.note = Some(if is_accepted(known, tally, rules) {
        finding.status = Status::Known;
        format!("known until {expires}: {reason}")
    } else if *expires < rules.date {
        format!("it was accepted only until {expires}")
    } else {
        format!("it is accepted only up to a rate of {max_rate}")
    });
}
