//! Made-up summaries for this crate's tests.

use shardstorm_oracle::Metric;
use shardstorm_summary::{
    CheckedTime, ConfirmedOn, Distribution, Elapsed, FindingSummary, Kind, Origin, Part,
    ReadCounts, Request, ResultSpec, Seeds, ShardTimeSums, Status, Summary, SweepResult,
    SweepVerdict, TaskCounts,
};
use shardstorm_types::{Cause, FaultKind, Probe, Seed, Signature};

fn distribution(samples: &[u64], censored: u64) -> Distribution {
    let mut all = Distribution::default();
    for (&sample, seed) in samples.iter().zip(0..) {
        let mut run = Metric { censored: u64::from(seed < censored), ..Metric::default() };
        run.record(sample, 1);
        all.add(Seed(seed), &run);
    }
    all
}

pub(crate) fn clean(profile: &str) -> SweepResult {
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
        outage_ms: Some(Distribution::default()),
        tasks: Some(TaskCounts { load: 40, release: 12, ..TaskCounts::default() }),
        checked: CheckedTime { shard_time: Some(ShardTimeSums { total_ms: 800, checked_ms: 720 }) },
        reads: ReadCounts { ok: 960, failed: 0 },
        faults: [(FaultKind::SlowLoad, 4)].into(),
        warnings: vec!["[[fault]] 2 (pause, line 9) never took effect".to_owned()],
        ..SweepResult::default()
    }
}

pub(crate) fn churning(profile: &str) -> SweepResult {
    let signature = Signature::not_converged(Cause::TargetChurn);
    let finding = FindingSummary {
        check: signature.check,
        cause: signature.cause,
        signature,
        class: signature.class(),
        status: Status::New,
        note: None,
        runs: 3,
        first_seed: Seed(0),
        first_digest: 7,
        at_ms: 2_400_000,
        detail: "A compaction was still open.".to_owned(),
        waits: vec!["the change waits for a promotion".to_owned(), "next was replaced".to_owned()],
        case: Some("cases/churn.toml".to_owned()),
        confirmed_on: ConfirmedOn::TurmoilNet,
        confirmation: None,
    };
    SweepResult {
        failed_runs: 3,
        findings: vec![finding],
        convergence_ms: distribution(&[900, 21_000, 48_000, 30_000], 3),
        outage_ms: Some(distribution(&[5000, 295_000], 0)),
        reads: ReadCounts { ok: 900, failed: 60 },
        probes: [(Probe::NextExpired, 4)].into(),
        ..clean(profile)
    }
}

pub(crate) fn summary(results: Vec<SweepResult>) -> Summary {
    let passed = results.last().unwrap().failed_runs == 0;
    Summary {
        version: "0.1.0".to_owned(),
        verdict: if passed { SweepVerdict::Pass } else { SweepVerdict::Fail },
        partial: false,
        sources: [("example".to_owned(), "my files/example.toml".to_owned())].into(),
        origin: Origin::default(),
        request: Request {
            kind: Kind::Compare,
            seeds: Seeds { first: Seed(0), last: Seed(3) },
            parts: Part::WHOLE.into(),
            recheck: 0.0,
            until: None,
            subjects: vec![ResultSpec::default(); results.len()],
            fix: Vec::new(),
            rules: None,
        },
        results,
        differences: Vec::new(),
        unreached: None,
        fixes: Vec::new(),
        judgement: None,
        clean_run: None,
        night: None,
        timing: Elapsed { wall_s: 1.25, cpu_s: 2.5, began_ms: None },
    }
}

/// With `text` in each place that a user's text can reach.
pub(crate) fn named(text: &str) -> Summary {
    let mut result = churning(text);
    result.scenario = text.to_owned();
    result.overrides = vec![text.to_owned()];
    result.warnings = vec![text.to_owned()];
    result.findings[0].detail = text.to_owned();
    result.findings[0].waits = vec![text.to_owned()];
    let mut summary = summary(vec![result.clone(), result]);
    summary.origin.command = vec![text.to_owned()];
    summary
}
