//! Passes that never came near the other profile's finding.

use shardstorm_types::Release;

use super::*;

/// Every run with the old release rule reaches `delegator-ahead` and `read-failed`. The others are
/// clean, and only that of seed 9 reaches `delegator-ahead`.
fn avoiding(schedule: &Schedule, behavior: Behavior, recording: Recording) -> Outcome {
    let mut outcome = made_up(schedule, behavior, recording);
    let Verdict { findings, probes, .. } = &mut outcome.verdict;
    if behavior.release == Release::BehindCurrent {
        probes.extend([Probe::DelegatorAhead, Probe::ReadFailed]);
    } else {
        findings.clear();
        if schedule.seed == Seed(9) {
            probes.insert(Probe::DelegatorAhead);
        }
    }
    outcome
}

fn doubts(summary: Summary) -> Vec<String> {
    summary.unreached.unwrap().iter().map(Unreached::describe).collect()
}

fn compared(rest: &str, runs: u64, simulator: Simulator) -> Vec<String> {
    let sweep = sweep_of(Kind::Compare, rest, &["milvus-2.6", "proposed"], scope(0, runs));
    doubts(run(&sweep, simulator).unwrap())
}

const DOUBT: [&str; 1] = ["delegator-ahead, which released-in-use/view-ahead needs"];

#[test]
fn a_pass_is_in_doubt_until_one_run_reaches_what_the_finding_needs() {
    assert_eq!(compared("", 9, avoiding), DOUBT);
    assert_eq!(compared("", 10, avoiding), [""; 0]);
}

#[test]
fn a_probe_that_the_failing_side_did_without_is_not_needed() {
    let without: Simulator = |schedule, behavior, recording| {
        let mut outcome = avoiding(schedule, behavior, recording);
        outcome.verdict.probes.remove(&Probe::DelegatorAhead);
        outcome
    };
    assert_eq!(compared("", 9, without), [""; 0]);
}

#[test]
fn a_finding_that_is_only_tolerated_beside_the_one_sought_raises_no_doubt() {
    let seeking = |find: &str| {
        compared(&format!("[[expect]]; allow = ['released-in-use']; find = [{find}]"), 9, avoiding)
    };
    assert_eq!(seeking("'released-in-use/stale-report'"), [""; 0]);
    for find in ["", "'oom-kill'", "'released-in-use/view-ahead'"] {
        assert_eq!(seeking(find), DOUBT, "{find}");
    }
}

#[test]
fn one_part_clears_the_doubt_of_another() {
    let parts = ["1/2", "2/2"].map(|part| {
        let sweep = comparison(part_of(part, 10));
        (part.to_owned(), stored(run_with(&sweep, &runner(1, avoiding)).unwrap()))
    });
    assert_eq!(doubts(parts[0].1.summary.clone()), DOUBT);
    assert_eq!(doubts(merge(parts.into()).unwrap().output.summary), [""; 0]);
}
