//! Plans over made-up runs.

use std::time::Duration;

use shardstorm_chaos::{Outcome, Simulator};
use shardstorm_scenarios::schedule::Start;
use shardstorm_scenarios::{Case, Scenario, Schedule};
use shardstorm_summary::ConfirmedOn;
use shardstorm_types::{Bytes, Cause, Finding, Profile, Seed, Signature};

use super::*;

/// Each node needs 1 GiB. On `turmoil-net`, a small cluster fails only with the timing of
/// `failing_seed`.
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

fn request() -> PlanRequest {
    let scenario = Scenario::parse("made-up.toml", "format = 1\n[[collection]]\n").unwrap();
    PlanRequest {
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
    }
}

fn plan_of(request: &PlanRequest, runner: &Runner) -> PlanOutput {
    plan(request, estimate(request, Origin::default()), &Trials::default(), runner, &()).unwrap()
}

fn plan_with(runner: &Runner) -> PlanOutput {
    plan_of(&request(), runner)
}

#[test]
fn advice_gives_way_to_an_event_that_fails_only_at_the_size_that_the_search_found() {
    // A lost node needs six nodes. A cold start passes with today's four, and fails with six.
    let runner = Runner::new(None).with_simulator(|schedule, _, _| {
        let (nodes, mut schedule) = (schedule.cluster.nodes, schedule.clone());
        let fails = match schedule.phases.start {
            Start::Cold => nodes == 6,
            _ => !schedule.steps.is_empty() && nodes < 6,
        };
        schedule.cluster.machine.memory = Bytes::gib(u64::from(!fails));
        made_up(&schedule, 0)
    });
    let events = vec![Event::Scenario, Event::NodeLoss, Event::ColdStart];
    let summary = plan_of(&PlanRequest { events, vary: None, ..request() }, &runner).summary;
    let passes: Vec<_> = summary.checks.iter().map(|check| check.passes).collect();
    assert_eq!(passes, [true, false, true]);
    assert_eq!(summary.advice[0].set, ["cluster.nodes=7"]);
    assert!(summary.advice[0].checks.iter().all(|check| check.passes));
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
