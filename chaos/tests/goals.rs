//! Judges generated scenarios a second way, from nothing but the client's record of reads and writes.
//!
//! `GOAL_SCENARIOS` sets how many there are, and `GOAL_FIRST_SEED` where they begin.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use shardstorm_chaos::{Outcome, Recording, ThreadPool, run};
use shardstorm_scenarios::schedule::Action;
use shardstorm_scenarios::{Scenario, Schedule};
use shardstorm_types::event::{MetaEvent, RigEvent};
use shardstorm_types::{Check, EngineKind, Event, ROW_BYTES, Random, Seed, Signature, Timestamp};

/// A little more than the oracle allows a read, so that no doubtful one decides.
const HANGS: Duration = Duration::from_millis(6500);

struct Generated {
    text: String,
    /// Whether it has memory to spare, no fault, and nothing that cuts a drain short.
    is_easy: bool,
}

fn pick<T: Copy>(random: &mut Random, choices: &[T]) -> T {
    *random.choose(choices).unwrap()
}

fn generate(seed: Seed) -> Generated {
    let r = &mut seed.stream("scenario");
    let (is_tight, has_faults, is_rushed) = (r.chance(0.2), r.chance(0.5), r.chance(0.15));
    let mut text = format!(
        "format = 1; [behavior]; profile = '{}'
         [cluster]; nodes = [3, 5]; streaming_nodes = 3; memory = '{}'
         [[collection]]; shards = [1, 3]; replicas = [1, 2]; segments = [4, 16]
         [run]; start = '{}'; duration = '3m'; settle = '15m'; quiet = '10m'; read_every = '{}'
         [goals]; planned_outage = '{}'; denied_writes = {}{}{}",
        pick(
            r,
            &["milvus-2.4", "milvus-2.5", "milvus-2.6.11", "milvus-2.6", "milvus-3.0", "hardened"]
        ),
        if is_tight { pick(r, &["1200MiB", "2GiB"]) } else { "32GiB" },
        pick(r, &["loaded", "loaded", "loaded", "cold"]),
        pick(r, &["1s", "5s"]),
        pick(r, &["0s", "0s", "20s"]),
        pick(r, &["0", "0", "0.3"]),
        pick(
            r,
            &["", "; longest_outage = '5s'", "; longest_outage = '30s'", "; longest_outage = '2m'"]
        ),
        pick(r, &["", "", "; failed_reads = 0", "; failed_reads = 0.05"]),
    );
    let grace = if is_rushed { "; grace = '2s'" } else { "" };
    let workloads = [
        "'insert'; rate = ['200KB/s', '4MB/s']",
        "'auto-compact'",
        "'import'; every = ['30s', '90s']; until = '3m'",
        "'compact'; at = ['10s', '2m']; fraction = [0.1, 0.6]",
        "'scale'; at = ['10s', '2m']; nodes = [3, 6]",
        &format!("'rolling-restart'; at = ['10s', '1m']{grace}"),
    ];
    for workload in workloads.iter().filter(|_| r.chance(0.35)) {
        write!(text, "; [[workload]]; kind = {workload}").unwrap();
    }
    let faults = [
        "'crash'",
        "'crash'; target = 'delegator'",
        "'partition'",
        "'pause'",
        "'stop'",
        "'log-unavailable'",
    ];
    for _ in 0..if has_faults { r.between(1, 2) } else { 0 } {
        write!(
            text,
            "; [[fault]]; kind = {}; at = ['40s', '150s']; for = ['2s', '90s']",
            pick(r, &faults)
        )
        .unwrap();
    }
    Generated { text: text.replace("; ", "\n"), is_easy: !is_tight && !has_faults && !is_rushed }
}

#[derive(Default)]
struct ClientRecord {
    /// When each read began and ended, and whether it was answered. Cold reads are left out.
    reads: Vec<(Timestamp, Timestamp, bool)>,
    accepted: u64,
    denied: u64,
}

impl ClientRecord {
    fn of(outcome: &Outcome) -> Self {
        let (mut own, mut rows) = (Self::default(), BTreeMap::new());
        for record in outcome.events.iter().filter(|record| record.at >= outcome.time_zero) {
            match record.event {
                Event::Rig(RigEvent::ReadEnded { begun_at, ref shards, .. }) => {
                    own.reads.push((begun_at, record.at, shards.iter().all(|s| s.result.is_ok())));
                }
                Event::Rig(RigEvent::ReadAbandoned { begun_at, .. })
                    if record.at.since(begun_at) > HANGS =>
                {
                    own.reads.push((begun_at, record.at, false));
                }
                Event::Meta(MetaEvent::RowsInserted { channel, total }) => {
                    _ = rows.insert(channel, total)
                }
                Event::Meta(MetaEvent::WritesLimited { denied, .. })
                    if own.reads.iter().any(|read| read.2) =>
                {
                    own.denied += denied.0;
                }
                _ => {}
            }
        }
        own.accepted = rows.values().sum::<u64>() * ROW_BYTES;
        own.reads.sort();
        let first_good =
            own.reads.iter().position(|&read| !is_lost(read)).unwrap_or(own.reads.len());
        own.reads.drain(..first_good);
        own
    }

    /// Each with its end, and the least time that it can have lasted.
    fn outages(&self) -> impl Iterator<Item = (Timestamp, Duration)> {
        let stretches = self.reads.split(|&read| !is_lost(read)).filter(|own| !own.is_empty());
        stretches.map(|own| {
            let longest = own.iter().map(|(begun, ended, _)| ended.since(*begun)).max().unwrap();
            let last = own[own.len() - 1];
            (last.1, last.0.since(own[0].0).max(longest).max(Duration::from_millis(1)))
        })
    }

    fn missed_goal(&self, schedule: &Schedule, zero: Timestamp) -> Option<&'static str> {
        let goals = schedule.goals.unwrap();
        let faults =
            schedule.steps.iter().filter(|step| matches!(step.action, Action::Fault { .. }));
        let first_fault = faults.map(|step| zero + step.at).min();
        let is_too_long = |(ended_at, lasted): (Timestamp, Duration)| match first_fault {
            Some(at) if at <= ended_at => {
                goals.longest_outage.is_some_and(|limit| lasted > limit.max(goals.planned_outage))
            }
            _ => lasted > goals.planned_outage,
        };
        let failed = self.reads.iter().filter(|read| !read.2).count() as f64;
        let writes = (self.accepted + self.denied) as f64;
        let misses = [
            ("no read was answered", self.reads.is_empty()),
            ("an outage", self.outages().any(is_too_long)),
            (
                "failed reads",
                goals
                    .failed_reads
                    .is_some_and(|most| failed > most * self.reads.len() as f64 + 0.5),
            ),
            (
                "denied writes",
                first_fault.is_none() && self.denied as f64 > goals.denied_writes * writes,
            ),
        ];
        misses.into_iter().find(|&(_, is_missed)| is_missed).map(|(what, _)| what)
    }
}

fn is_lost((begun, ended, is_answered): (Timestamp, Timestamp, bool)) -> bool {
    !is_answered || ended.since(begun) > HANGS
}

/// What kind of run it was, or why its verdict is wrong.
fn judge(seed: Seed) -> Result<&'static str, String> {
    let Generated { text, is_easy } = generate(seed);
    let scenario = Scenario::parse("generated.toml", &text).unwrap();
    let schedule = Schedule { engine: EngineKind::Direct, ..scenario.schedule(seed) };
    let behavior = scenario.behavior(scenario.default_profile()).unwrap();
    let outcome = run(&schedule, behavior, Recording::On);
    let missed = ClientRecord::of(&outcome).missed_goal(&schedule, outcome.time_zero);
    let all = outcome.verdict.findings.iter().map(|finding| finding.signature);
    let harm: Vec<Signature> = all.filter(|found| found.fails(true)).collect();
    let mut defects = harm.iter().filter(|found| found.check != Check::MissedGoal).peekable();
    let is_documented =
        defects.peek().is_some() && defects.all(|&own| behavior.documents(own).is_some());
    let wrong =
        |why: &str| Err(format!("seed {seed}: {why}: {:?}\n{text}", outcome.verdict.findings));
    match (outcome.verdict.fails(), missed) {
        (false, Some(what)) => wrong(&format!("it passes with {what}")),
        (false, None) if is_easy => Ok("easy, and passes"),
        (false, None) => Ok("passes"),
        (true, _) if is_easy && is_documented => Ok("easy, and harmed by a documented defect"),
        (true, _) if is_easy => wrong("it is easy, and fails"),
        (true, Some(_)) => Ok("fails, and misses a goal by the client's record"),
        (true, None) => Ok("fails for harm that the client's record does not prove"),
    }
}

#[test]
fn no_pass_misses_a_goal_and_no_easy_cluster_fails_without_a_documented_defect() {
    let number = |name, usual| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let first = number("GOAL_FIRST_SEED", 0);
    let seeds: Vec<_> = (first..first + number("GOAL_SCENARIOS", 40)).map(Seed).collect();
    let (mut kinds, mut wrong) = (BTreeMap::<_, u32>::new(), Vec::new());
    for judged in ThreadPool::new(None).map(&seeds, |&seed| judge(seed)) {
        match judged {
            Ok(kind) => *kinds.entry(kind).or_default() += 1,
            Err(why) => wrong.push(why),
        }
    }
    println!("{kinds:#?}");
    assert!(wrong.is_empty(), "{} wrong verdicts:\n{}", wrong.len(), wrong.join("\n\n"));
    for kind in ["easy, and passes", "passes", "fails, and misses a goal by the client's record"] {
        assert!(kinds.contains_key(kind), "no run {kind}");
    }
}
