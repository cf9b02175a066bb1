//! The only test that `scripts/score-mutants` gives a mutant: a sweep of `chaos` under `hardened`.
//!
//! It fails as a night would: on a finding that the scenario does not expect, on a rare one that is
//! far too common, or on a probe that no run reaches. Otherwise it prints the sweep's digest, which
//! tells a mutant that survived from one that changed nothing.

use std::num::NonZeroUsize;
use std::process::ExitCode;

use shardstorm_chaos::Runner;
use shardstorm_chaos::sweep::Sweep;
use shardstorm_scenarios::Scenario;
use shardstorm_summary::{Kind, Origin, Seeds, judge};
use shardstorm_types::{EngineKind, Profile, Seed};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SEEDS: u64 = 200;

fn main() -> ExitCode {
    let chaos = Scenario::built_in("chaos").and_then(|chaos| chaos.on(EngineKind::Direct));
    let (chaos, profiles) = (chaos.expect("it is built in"), [Profile::HARDENED.to_string()]);
    let expect = chaos.expects().iter().find(|each| each.profile == profiles[0]);
    let expectation = &expect.expect("`chaos` says what it expects of `hardened`").expectation;
    let sweep = |runs: u64| {
        let seeds = Seeds { first: Seed(0), last: Seed(runs - 1) };
        Sweep::new(Kind::Run, &chaos, &profiles, seeds.into()).expect("the profile is built in")
    };
    let (runner, mut output) =
        (Runner::new(Some(NonZeroUsize::MIN)), sweep(1).begin(Origin::default()));
    for runs in 1..=SEEDS {
        sweep(runs).run(&runner, &mut output, &()).expect("nothing is written");
        let result = &output.summary.results[0];
        let mut signatures = result.findings.iter().map(|finding| finding.signature);
        if let Some(found) = signatures.find(|&found| !expectation.allows(found)) {
            println!("sweep found: {found} on seed {}", runs - 1);
            return ExitCode::FAILURE;
        }
    }
    let result = &output.summary.results[0];
    if let Some(miss) = judge(result, expectation).iter().find(|miss| miss.is_beyond_chance(SEEDS))
    {
        println!("sweep found: {miss}");
        return ExitCode::FAILURE;
    }
    println!("sweep digest: {:016x}", result.digest);
    ExitCode::SUCCESS
}
