use shardstorm_chaos::sweep::{ReadCounts, Seeds, Timing};
use shardstorm_oracle::Figure;
use shardstorm_proto::{Cause, FaultKind, Probe, Seed, Signature};

use super::*;

fn distribution(samples: &[u64], censored: u64) -> Distribution {
    let mut all = Distribution::default();
    for (&sample, seed) in samples.iter().zip(0..) {
        let mut run = Figure { censored: u64::from(seed < censored), ..Figure::default() };
        run.record(sample, 1);
        all.add(Seed(seed), &run);
    }
    all
}

fn clean(profile: &str) -> SweepResult {
    SweepResult {
        scenario: "example".to_owned(),
        profile: profile.to_owned(),
        behavior: [("release".to_owned(), profile.to_owned())].into(),
        overrides: vec!["cluster.memory=8 GiB".to_owned()],
        seeds: vec![Seeds { first: Seed(0), last: Seed(3) }],
        runs: 4,
        rechecked_runs: 1,
        simulated_ms: 7_200_000,
        rpcs: 5000,
        convergence_ms: distribution(&[900, 21_000, 48_000, 30_000], 0),
        peak_node_bytes: distribution(&[1 << 30, 3 << 30, 1 << 29, 1 << 31], 0),
        reads: ReadCounts { ok: 960, failed: 0 },
        faults: [(FaultKind::SlowLoad, 4)].into(),
        warnings: vec!["[[fault]] 2 (pause, line 9) never took effect".to_owned()],
        ..SweepResult::default()
    }
}

fn churning(profile: &str) -> SweepResult {
    let signature = Signature::not_converged(Cause::TargetChurn);
    let finding = FindingSummary {
        check: signature.check,
        cause: signature.cause,
        signature,
        status: Status::New,
        runs: 3,
        first_seed: Seed(0),
        at_ms: 2_400_000,
        detail: "A compaction was still open.".to_owned(),
        waits: vec!["the change waits for a promotion".to_owned(), "next was replaced".to_owned()],
        case: None,
    };
    SweepResult {
        failed_runs: 3,
        findings: vec![finding],
        convergence_ms: distribution(&[900, 21_000, 48_000, 30_000], 3),
        reads: ReadCounts { ok: 900, failed: 60 },
        probes: [(Probe::NextExpired, 4)].into(),
        ..clean(profile)
    }
}

fn summary(results: Vec<SweepResult>) -> Summary {
    let passed = results.last().unwrap().failed_runs == 0;
    Summary {
        format: 1,
        version: "0.1.0".to_owned(),
        verdict: if passed { SweepVerdict::Pass } else { SweepVerdict::Fail },
        partial: false,
        sources: [("example".to_owned(), "my files/example.toml".to_owned())].into(),
        results,
        timing: Timing { wall_s: 1.25, cpu_s: 2.5 },
    }
}

fn plain(summary: &Summary) -> String {
    anstream::adapter::strip_str(&terminal(summary)).to_string()
}

#[test]
fn a_failing_run() {
    insta::assert_snapshot!(plain(&summary(vec![churning("milvus-2.6")])));
}

#[test]
fn a_comparison_that_the_last_profile_passes() {
    insta::assert_snapshot!(plain(&summary(vec![churning("milvus-2.6"), clean("proposed")])));
}

#[test]
fn an_interrupted_sweep_never_says_pass() {
    let text = plain(&Summary { partial: true, ..summary(vec![clean("proposed")]) });
    assert!(text.starts_with("INTERRUPTED: example under proposed has no finding in 4 runs."));
}

#[test]
fn comparing_equal_behaviours_gets_a_warning() {
    let twin = SweepResult { profile: "mine".to_owned(), ..clean("proposed") };
    let text = plain(&summary(vec![clean("proposed"), twin]));
    assert!(text.contains("warning: proposed and mine ran with the same switches"));
}

#[test]
fn a_users_text_cannot_steer_the_terminal_or_forge_a_line() {
    let hostile = "\x1b[2J\x07\nPASS";
    let mut result = churning(hostile);
    result.scenario = hostile.to_owned();
    result.overrides = vec![hostile.to_owned()];
    result.findings[0].detail = hostile.to_owned();
    result.findings[0].waits = vec![hostile.to_owned()];
    let text = terminal(&summary(vec![result.clone(), result]));
    assert!(!text.contains("\x1b[2J") && !text.contains('\x07') && !text.contains("\nPASS"));
}

#[test]
fn a_percentage_keeps_rare_and_near_certain_apart_from_none_and_all() {
    let shown = [1, 500, 999, 1000].map(|part| percentage(part, 1000));
    assert_eq!(shown, ["under 1%", "50%", "over 99%", "100%"]);
}
