//! Every `[[expect]]` of the built-in scenarios, and that this test can fail.
//!
//! A cap on a `rare` finding takes the many seeds of a night to judge. The seeds here are few and
//! fixed, so a snapshot says which of them have which finding. After a change to the model, rewrite
//! it with `INSTA_UPDATE=always`, and read the difference.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use shardstorm_chaos::sweep::Sweep;
use shardstorm_chaos::{Runner, ThreadPool};
use shardstorm_scenarios::{Expect, Scenario, built_in_names, everyday_names};
use shardstorm_summary::{Kind, Origin, Seeds, Unmet, judge};
use shardstorm_types::{Check, EngineKind, Seed, Signature};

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

/// So few seeds say little about a cap, or about a rate that is nearly met. All else must hold.
fn counts(miss: &Unmet, runs: u64) -> bool {
    match miss {
        Unmet::TooCommon { .. } => false,
        Unmet::TooRare { .. } => {
            miss.is_beyond_chance(runs) || rate_far_missed(miss, runs).is_some()
        }
        _ => true,
    }
}

struct Trial {
    misses: Vec<String>,
    /// Which seeds have which finding, for the snapshot.
    findings: String,
}

fn trial(scenario: &Scenario, expect: &Expect) -> Trial {
    let scenario = scenario.for_expect(expect);
    let runner = Runner::new(Some(NonZeroUsize::MIN));
    let sweep = |last| {
        let seeds = Seeds { first: Seed(0), last: Seed(last) };
        Sweep::new(Kind::Run, &scenario, std::slice::from_ref(&expect.profile), seeds.into())
            .unwrap()
    };
    let mut output = sweep(0).begin(Origin::default());
    let mut seeds_with = BTreeMap::<Signature, Vec<u64>>::new();
    loop {
        // A summary only counts runs, so seeds are added one by one to see which raises a count.
        let seed = output.summary.results[0].runs;
        sweep(seed).run(&runner, &mut output, &()).unwrap();
        let result = &output.summary.results[0];
        for finding in &result.findings {
            let seeds = seeds_with.entry(finding.signature).or_default();
            if finding.runs > seeds.len() as u64 {
                seeds.push(seed);
            }
        }
        let runs = result.runs;
        let missed = judge(result, &expect.expectation);
        let mut rates = missed.iter().filter_map(|miss| rate_far_missed(miss, runs));
        let is_decided = rates.all(|rate| rate * runs as f64 >= PROMISED_HITS);
        if runs >= MOST_RUNS || (runs.is_multiple_of(BATCH) && is_decided) {
            let title = format!("{}, {runs} runs", result.title());
            let counted = missed.iter().filter(|miss| counts(miss, runs));
            let lines = seeds_with.iter().map(|(found, seeds)| format!("\n    {found}: {seeds:?}"));
            return Trial {
                misses: counted.map(|miss| format!("{title}: {miss}")).collect(),
                findings: title + &lines.collect::<String>(),
            };
        }
    }
}

#[test]
fn built_in_scenarios_meet_their_expectations() {
    let scenarios: Vec<_> = everyday_names()
        .map(|name| Scenario::built_in(name).unwrap().on(EngineKind::Direct).unwrap())
        .collect();
    let expects: Vec<_> = scenarios
        .iter()
        .flat_map(|scenario| scenario.expects().iter().map(move |expect| (scenario, expect)))
        .collect();
    let trials = ThreadPool::new(None).map(&expects, |(scenario, expect)| trial(scenario, expect));
    let misses: Vec<_> = trials.iter().flat_map(|trial| trial.misses.clone()).collect();
    assert!(misses.is_empty(), "{}", misses.join("\n"));
    let findings: Vec<_> = trials.into_iter().map(|trial| trial.findings).collect();
    insta::assert_snapshot!("seeds_with_each_finding", findings.join("\n"));
}

#[test]
fn each_cap_names_a_full_signature() {
    let scenarios = built_in_names().map(|name| Scenario::built_in(name).unwrap());
    let mut caps = 0;
    for scenario in scenarios {
        for (pattern, _) in scenario.expects().iter().flat_map(|each| each.expectation.caps()) {
            let check = pattern.check;
            let has_kinds = check == Check::NotConverged || !check.mechanisms().is_empty();
            let is_bare = has_kinds && pattern == Signature::of(check);
            assert!(!is_bare, "{} caps every kind of {pattern}", scenario.name());
            caps += 1;
        }
    }
    assert!(caps > 0);
}

/// A tiny scenario in which a node runs out of memory in this share of the runs.
fn killing(run_share: f64, at_least: f64) -> Vec<String> {
    let text = format!(
        "format = 1; [cluster]; nodes = 1; [[collection]]; shards = 1; segments = 1; \
         [run]; duration = '5s'; \
         [[fault]]; kind = 'memory-limit'; memory = '520MiB'; at = '1s'; run_share = {run_share}; \
         [[expect]]; find = ['oom-kill']; at_least = {at_least}"
    );
    let scenario = Scenario::parse("tiny.toml", text.replace("; ", "\n")).unwrap();
    let scenario = scenario.on(EngineKind::Direct).unwrap();
    trial(&scenario, &scenario.expects()[0]).misses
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
