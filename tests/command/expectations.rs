//! Every `[[expect]]` of the built-in scenarios, and that this test can fail.

use shardstorm_chaos::Runner;
use shardstorm_chaos::sweep::Sweep;
use shardstorm_scenarios::{Expect, Scenario, everyday_names};
use shardstorm_summary::{Kind, Origin, Seeds, Unmet, judge};
use shardstorm_types::{EngineKind, Seed};

/// Seeds are added this many at a time, while a finding that must occur has too few hits.
const BATCH: u64 = 12;
/// They stop once `at_least` promises this many hits. Chance alone then gives none at all once in
/// 20,000 tries.
const PROMISED_HITS: f64 = 10.0;
/// A rate too low to show in this many runs cannot be tested here, and so fails.
const MOST_RUNS: u64 = 600;

/// The rate that a finding is far short of, with no hit or under half of the promised ones.
fn rate_far_missed(miss: &Unmet, runs: u64) -> Option<f64> {
    match *miss {
        Unmet::NeverFound { at_least, .. } => at_least,
        Unmet::TooRare { found, at_least, .. } => {
            Some(at_least).filter(|rate| (found as f64) < rate * runs as f64 / 2.0)
        }
        _ => None,
    }
}

/// So few seeds say little about a rate that is nearly met. All else must hold, as they are fixed.
fn counts(miss: &Unmet, runs: u64) -> bool {
    match miss {
        Unmet::TooRare { .. } | Unmet::TooCommon { .. } => {
            miss.is_beyond_chance(runs) || rate_far_missed(miss, runs).is_some()
        }
        _ => true,
    }
}

fn misses_of(scenario: &Scenario, expect: &Expect) -> Vec<String> {
    let (scenario, runner) = (scenario.for_expect(expect), Runner::new(None));
    let sweep = |runs: u64| {
        let seeds = Seeds { first: Seed(0), last: Seed(runs - 1) };
        Sweep::new(Kind::Run, &scenario, std::slice::from_ref(&expect.profile), seeds.into())
            .unwrap()
    };
    let mut output = sweep(BATCH).begin(Origin::default());
    loop {
        let runs = output.summary.results[0].runs + BATCH;
        sweep(runs).run(&runner, &mut output, &()).unwrap();
        let result = &output.summary.results[0];
        let missed = judge(result, &expect.expectation);
        let mut rates = missed.iter().filter_map(|miss| rate_far_missed(miss, runs));
        if runs >= MOST_RUNS || rates.all(|rate| rate * runs as f64 >= PROMISED_HITS) {
            let counted = missed.iter().filter(|miss| counts(miss, runs));
            return counted
                .map(|miss| format!("{}, {runs} runs: {miss}", result.title()))
                .collect();
        }
    }
}

fn misses(scenario: Scenario) -> Vec<String> {
    let scenario = scenario.on(EngineKind::Direct).unwrap();
    scenario.expects().iter().flat_map(|expect| misses_of(&scenario, expect)).collect()
}

#[test]
fn built_in_scenarios_meet_their_expectations() {
    let scenarios = everyday_names().map(|name| Scenario::built_in(name).unwrap());
    let misses = scenarios.flat_map(misses).collect::<Vec<_>>();
    assert!(misses.is_empty(), "{}", misses.join("\n"));
}

/// A tiny scenario in which a node runs out of memory in this share of the runs.
fn killing(run_share: f64, at_least: f64) -> Vec<String> {
    let text = format!(
        "format = 1; [cluster]; nodes = 1; [[collection]]; shards = 1; segments = 1; \
         [run]; duration = '5s'; \
         [[fault]]; kind = 'memory-limit'; memory = '520MiB'; at = '1s'; run_share = {run_share}; \
         [[expect]]; find = ['oom-kill']; at_least = {at_least}"
    );
    misses(Scenario::parse("tiny.toml", text.replace("; ", "\n")).unwrap())
}

#[test]
fn a_finding_that_never_occurs_is_reported_whatever_its_rate() {
    for (at_least, runs) in [(1.0, 12), (0.3, 36), (0.02, 504)] {
        let miss = format!("tiny under milvus-2.6 on direct, {runs} runs: no run found oom-kill");
        assert_eq!(killing(0.0, at_least), [miss]);
    }
}

#[test]
fn a_finding_that_is_far_too_rare_is_reported_and_one_at_its_low_rate_is_not() {
    let misses = killing(0.05, 0.3);
    assert!(matches!(&misses[..], [miss] if miss.ends_with("a share below 0.3")), "{misses:?}");
    assert_eq!(killing(0.05, 0.02), [""; 0]);
}
