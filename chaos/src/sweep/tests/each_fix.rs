//! `compare --each-fix`, and what a comparison says of a fix's cost.

use shardstorm_types::{Refresh, Release};

use super::*;

/// The release rule cures the findings, and the refresh rule triples the median but not the slowest.
fn two_fixes(schedule: &Schedule, behavior: Behavior, recording: Recording) -> Outcome {
    let mut outcome = made_up(schedule, behavior, recording);
    outcome.verdict.findings.retain(|_| behavior.release == Release::BehindCurrent);
    let convergence = &mut outcome.verdict.metrics.convergence_ms;
    *convergence = Default::default();
    convergence.record(if behavior.refresh == Refresh::Periodic { 200 } else { 600 }, 4);
    convergence.record(2000, 1);
    outcome
}

fn summary_of(sweep: &Sweep) -> Summary {
    stored(run_with(sweep, &runner(2, two_fixes)).unwrap()).summary
}

#[test]
fn each_fix_runs_alone_and_is_left_out_and_the_last_profile_still_decides() {
    let summary = summary_of(&comparison(scope(0, 20)).with_each_fix().unwrap());
    assert_eq!((summary.results.len(), summary.named_results().len()), (16, 2));
    assert_eq!(summary.verdict, SweepVerdict::Pass);
    let failed =
        |fix: &EachFix| [fix.alone, fix.without].map(|index| summary.results[index].failed_runs);
    assert_eq!(summary.fixes[0].fix, "release=any-difference");
    assert_eq!([failed(&summary.fixes[0]), failed(&summary.fixes[1])], [[0, 5], [5, 0]]);
    let without = &summary.results[summary.fixes[0].without];
    assert_eq!(without.setup(), "proposed with release=behind-current");
}

#[test]
fn bugs_and_settings_count_as_fixes_and_no_behaviour_runs_twice() {
    let own = "[profiles.mine]; bugs = ['release-wait-timeout', 'no-failover']; \
        milvus.'common.session.ttl' = 99";
    let sweep = |profiles| sweep_of(Kind::Compare, own, profiles, scope(0, 1)).with_each_fix();
    let summary = summary_of(&sweep(&["mine", "milvus-2.6"]).unwrap());
    let [setting, bug] = summary.fixes.as_slice() else { panic!("{:?}", summary.fixes) };
    assert!(setting.fix.starts_with("milvus.common.session.ttl="));
    assert_eq!((bug.fix.as_str(), bug.alone), ("bugs=[release-wait-timeout]", setting.without));
    assert_eq!(summary.results.len(), 4);
    assert!(sweep(&["mine", "mine"]).is_none() && sweep(&["mine"]).is_none());
}

#[test]
fn a_slower_median_shows_although_the_slowest_change_is_the_same() {
    let summary = summary_of(&comparison(scope(0, 4)));
    let of = |measure| summary.differences.iter().find(|paired| paired.measure == measure).unwrap();
    assert_eq!(of(Measure::SlowestConvergenceMs).mean, Some(0.0));
    assert_eq!(of(Measure::MedianConvergenceMs).means(), Some((200.0, 600.0)));
}
