//! Runs every `[[expect]]` of every built-in scenario.
//!
//! A few seeds by default. `SHARDSTORM_SEEDS=200` judges the stated rates exactly, and
//! `SHARDSTORM_SCENARIOS=a,b` narrows the run. `--nocapture` shows what was found.

use std::env;

use shardstorm_chaos::sweep::{Seeds, Sweep, Tolerance, judge};
use shardstorm_proto::Seed;
use shardstorm_scenarios::{Scenario, built_in_names};

const FEW_SEEDS: u64 = 4;

#[test]
fn built_in_scenarios_meet_their_expectations() {
    let asked = env::var("SHARDSTORM_SEEDS").ok().map(|count| count.parse().unwrap());
    let tolerance = asked.map_or(Tolerance::Sampling, |_| Tolerance::Exact);
    let seeds = Seeds { first: Seed(0), last: Seed(asked.unwrap_or(FEW_SEEDS) - 1) };
    let only = env::var("SHARDSTORM_SCENARIOS").ok();
    let is_wanted =
        |name: &&str| only.as_ref().is_none_or(|list| list.split(',').any(|n| n == *name));

    let (mut judged, mut misses) = (0, Vec::new());
    for name in built_in_names().filter(is_wanted) {
        let scenario = Scenario::built_in(name).unwrap();
        for (number, expect) in (1..).zip(scenario.expects()) {
            let summary = Sweep::of_expect(&scenario, expect, seeds).run().unwrap();
            let result = &summary.results[0];
            let found = result.findings.iter().map(|f| format!("{} {}", f.signature, f.runs));
            println!("{name}, expectation {number}: {:?}", Vec::from_iter(found));
            let missed = judge(result, expect, tolerance);
            misses
                .extend(missed.iter().map(|miss| format!("{name}, expectation {number}: {miss}")));
            misses.extend(result.warnings.iter().map(|warning| format!("{name}: {warning}")));
            judged += 1;
        }
    }
    assert!(judged > 0, "no scenario has that name");
    assert!(misses.is_empty(), "{}", misses.join("\n"));
}
