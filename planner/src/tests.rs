//! Plans over made-up runs, which need 1 GiB on each node.

use std::time::Duration;

use shardstorm_chaos::{Outcome, Simulator};
use shardstorm_scenarios::{Case, Scenario, Schedule};
use shardstorm_summary::ConfirmedOn;
use shardstorm_types::{Bytes, Cause, Finding, Profile, Seed, Signature};

use super::*;

/// On `turmoil-net`, a small cluster fails only with the timing of `failing_seed`.
fn made_up(schedule: &Schedule, failing_seed: u64) -> Outcome {
    let is_direct = schedule.engine == EngineKind::Direct;
    let fails = schedule.cluster.machine.memory < Bytes::gib(1)
        && (is_direct || schedule.seed == Seed(failing_seed));
    let mut outcome = Outcome { digest: if is_direct { 1 } else { 2 }, ..Outcome::default() };
    if fails {
        outcome.verdict.findings.push(Finding {
            signature: Signature::not_converged(Cause::InsufficientCapacity),
            at: Default::default(),
            subject: Default::default(),
            detail: String::new(),
            waits: Vec::new(),
        });
    }
    outcome
}

fn plan_with(runner: &Runner) -> PlanOutput {
    let scenario = Scenario::parse("made-up.toml", "format = 1\n[[collection]]\n").unwrap();
    let request = PlanRequest {
        notes: Vec::new(),
        scenario: scenario.on(EngineKind::Direct).unwrap(),
        setups: vec![Profile::PROPOSED.into()],
        events: vec![Event::Scenario],
        vary: Some(Vary::Memory),
        prices: None,
        growth: None,
        tunes: false,
        is_large: false,
        within: Duration::from_secs(60),
        pool: None,
        first_seed: Seed(0),
        runs: 3.try_into().unwrap(),
        check_runs: 2.try_into().unwrap(),
    };
    plan(&request, estimate(&request, Origin::default()), &Trials::default(), runner, &()).unwrap()
}

#[test]
fn a_witness_moves_to_turmoil_net_only_if_a_retimed_run_there_fails_too() {
    let outcomes: [(Simulator, _); 2] = [
        (|s, _, _| made_up(s, 5), (ConfirmedOn::TurmoilNet, EngineKind::TurmoilNet, Seed(5), 2)),
        (|s, _, _| made_up(s, 500), (ConfirmedOn::Unconfirmed, EngineKind::Direct, Seed(0), 1)),
    ];
    for (simulator, expected) in outcomes {
        let PlanOutput { summary, cases } = plan_with(&Runner::new(None).with_simulator(simulator));
        let answer = &summary.plans[0];
        let Case { schedule, digest, .. } = &cases[answer.witness.as_ref().unwrap()];
        assert_eq!((answer.confirmed_on, schedule.engine, schedule.seed, *digest), expected);
        assert!((Bytes::gib(1)..Bytes::mib(1045)).contains(&answer.memory_bytes.unwrap()));
        assert_eq!(answer.limit.unwrap().0.memory, schedule.cluster.machine.memory);
        assert_eq!(summary.sensitivity.unwrap().seed, Seed(0));
    }
}

#[test]
fn an_abandoned_run_passes_no_size() {
    let runner = Runner::new(None).with_simulator(|s, _, _| made_up(s, 0));
    runner.interrupt().abandon_runs();
    let summary = plan_with(&runner).summary;
    assert_eq!((summary.partial, summary.plans, summary.recommended), (true, vec![], None));
}
