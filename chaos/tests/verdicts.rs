//! Whole runs whose verdict or figure is easy to get wrong.

use shardstorm_chaos::{Recording, run};
use shardstorm_oracle::Verdict;
use shardstorm_scenarios::{Scenario, Schedule};
use shardstorm_types::{EngineKind, Profile, Seed};

/// `tables` has semicolons for line ends.
fn verdict(seed: u64, tables: &str) -> Verdict {
    let text = format!("format = 1\n{tables}").replace(';', "\n");
    let schedule = Scenario::parse("test.toml", text).unwrap().schedule(Seed(seed));
    let schedule = Schedule { engine: EngineKind::Direct, ..schedule };
    run(&schedule, Profile::PROPOSED.behavior(), Recording::Off).verdict
}

fn signatures(verdict: &Verdict) -> Vec<String> {
    verdict.findings.iter().map(|finding| finding.signature.to_string()).collect()
}

#[test]
fn an_observer_as_fast_as_the_checkers_still_lets_inputs_go() {
    for (seed, period) in (0..24).zip([1.0, 0.5, 0.25, 0.1].into_iter().cycle()) {
        let tables = format!(
            "[cluster]; nodes = 2; [[collection]]; segments = 6
             [milvus]; 'queryCoord.UpdateNextTargetInterval' = {period}
             [run]; duration = '5s'; settle = '2m'; quiet = '2m'
             [[workload]]; kind = 'compact'; inputs = 3"
        );
        assert_eq!(verdict(seed, &tables).findings, [], "every {period} s, seed {seed}");
    }
}

#[test]
fn a_drain_that_runs_out_its_time_is_a_finding_and_no_finite_sample() {
    let verdict = verdict(
        0,
        "[cluster]; nodes = 1; [[collection]]; segments = 3
         [milvus]; 'common.gracefulStopTimeout' = 120
         [run]; duration = '4m'; [[fault]]; kind = 'stop'; at = '5s'; for = '5s'",
    );
    assert_eq!(signatures(&verdict), ["drain-timeout/no-room"]);
    assert_eq!((verdict.metrics.drain_ms.censored, verdict.metrics.drain_ms.count()), (1, 1));
}

#[test]
fn the_warm_up_loads_uneven_nodes_as_a_cold_start_does() {
    let verdict = verdict(
        0,
        "[[cluster.pool]]; nodes = 1; memory = '4GiB'; [[cluster.pool]]; nodes = 1; memory = '64GiB'
         [[collection]]; shards = 1; segments = 10; segment_size = '1GiB'; [run]; duration = '1m'",
    );
    assert_eq!(verdict.findings, []);
}

#[test]
fn an_excused_outage_is_still_measured() {
    let verdict = verdict(
        0,
        "[cluster]; nodes = 3; [[collection]]; segments = 6
         [run]; duration = '3m'; read_every = '1s'
         [[fault]]; kind = 'crash'; target = 'querynode:all'; at = '10s'; for = '30s'",
    );
    assert_eq!(verdict.findings, []);
    assert!(verdict.metrics.outage_ms.percentile(100).unwrap() >= 30_000);
    assert!(verdict.metrics.recovery_ms.percentile(100).unwrap() > 0);
    assert!(verdict.shard_time.checked_ms < verdict.shard_time.total_ms);
}

#[test]
fn an_outage_that_retries_outlast_is_still_measured() {
    let verdict = verdict(
        0,
        "[cluster]; nodes = 3; streaming_nodes = 1; [[collection]]; segments = 6
         [run]; duration = '2m'; read_every = '1s'
         [[fault]]; kind = 'crash'; target = 'querynode:1'; at = '10s'; for = 'forever'",
    );
    let longest = verdict.metrics.outage_ms.percentile(100).unwrap();
    assert!((10_000..45_000).contains(&longest), "{longest} ms");
}

#[test]
fn a_slow_drain_under_compaction_is_not_taken_for_flapping() {
    for seed in 0..4 {
        let verdict = verdict(
            seed,
            "[cluster]; nodes = 3; load_speed = '4MB/s'; [[collection]]; segments = 12
             [run]; duration = '1m'; settle = '2m'; quiet = '1m'
             [[workload]]; kind = 'compact'; every = '20s'; inputs = 2
             [[workload]]; kind = 'rolling-restart'; at = '10s'",
        );
        let stalls: Vec<_> =
            signatures(&verdict).into_iter().filter(|s| s.starts_with("not-converged")).collect();
        assert_eq!(stalls, ["not-converged:too-slow"], "seed {seed}");
    }
}
