//! How many seeds of `chaos` it takes to find each known defect, with no hint of where it is.
//!
//! `cargo bench --bench blind-search -- [NAME...]` gives the figures in `docs/findings.md`.
//!
//! Each defect is put back alone into `proposed`. Two are missed. `shared-task-slots` needs enough
//! hung watches to fill one node's slots, and a `run.within`, which `chaos` does not set.
//! `leader-change-mid-move` needs a channel move to cross a segment move, which streaming nodes and
//! the balance gate probably make too rare.

use std::collections::{BTreeMap, BTreeSet};

use shardstorm_chaos::ThreadPool;
use shardstorm_chaos::{Recording, run};
use shardstorm_scenarios::{Scenario, Schedule};
use shardstorm_types::{Behavior, Bug, EngineKind, Profile, Release, Seed, Signature};
use strum::IntoEnumIterator;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SEEDS: u64 = 1000;
const BATCH: usize = 8;

/// A defect also shifts the timing of a run, which alone can bring out some other race. So the
/// schedule is run again with other timing, and the defect must make the finding clearly likelier.
const RETIMINGS: u64 = 16;
const LEAD: usize = 5;

struct Defect {
    name: String,
    with: Behavior,
    without: Behavior,
}

fn defects() -> Vec<Defect> {
    let (old, proposed) = (Profile::MILVUS_2_6.behavior(), Profile::PROPOSED.behavior());
    let reported = old.changes_from(&proposed).into_iter().map(|(switch, value)| {
        let mut with = proposed;
        with.set(switch, value).expect("a profile has this value");
        Defect { name: format!("{switch}={value}"), with, without: proposed }
    });
    let historical = Bug::iter().map(|bug| {
        // The later release rule protects the very delegators that this defect exposed.
        let release =
            if bug == Bug::ReleaseWithoutNext { Release::BehindCurrent } else { proposed.release };
        let without = Behavior { release, ..proposed };
        let with = Behavior { bugs: [bug].into_iter().collect(), ..without };
        Defect { name: bug.to_string(), with, without }
    });
    reported.chain(historical).collect()
}

fn findings(schedule: &Schedule, behavior: Behavior) -> BTreeSet<Signature> {
    let outcome = run(schedule, behavior, Recording::Off);
    outcome.verdict.findings.iter().map(|finding| finding.signature).collect()
}

struct Search {
    chaos: Scenario,
    pool: ThreadPool,
}

impl Search {
    /// What the seed has with the defect, and lacks without it.
    fn new_findings(&self, defect: &Defect, seed: Seed) -> BTreeSet<Signature> {
        let schedule = self.chaos.schedule(seed);
        let found = findings(&schedule, defect.with);
        if found.is_empty() { found } else { &found - &findings(&schedule, defect.without) }
    }

    /// How often each finding occurs when the seed's schedule is given other timing.
    fn retimed(&self, seed: Seed, behavior: Behavior) -> BTreeMap<Signature, usize> {
        let schedule = self.chaos.schedule(seed);
        let others: Vec<_> = (1..=RETIMINGS).map(|step| Seed(seed.0 + step)).collect();
        let runs = self
            .pool
            .map(&others, |&seed| findings(&Schedule { seed, ..schedule.clone() }, behavior));
        let mut counts = BTreeMap::new();
        runs.into_iter().flatten().for_each(|found| *counts.entry(found).or_default() += 1);
        counts
    }

    /// The table's cells, if one of the findings is the defect's own.
    fn confirm(&self, defect: &Defect, seed: Seed, new: &BTreeSet<Signature>) -> Option<String> {
        let mut with = self.retimed(seed, defect.with);
        with.retain(|found, count| new.contains(found) && *count >= LEAD);
        let without = (!with.is_empty()).then(|| self.retimed(seed, defect.without))?;
        with.into_iter().find_map(|(found, count)| {
            let anyway = without.get(&found).copied().unwrap_or(0);
            (count >= anyway + LEAD)
                .then(|| format!("{} | `{found}` | {count} against {anyway}", seed.0 + 1))
        })
    }

    fn find(&self, defect: &Defect) -> Option<String> {
        (0..SEEDS).map(Seed).collect::<Vec<_>>().chunks(BATCH).find_map(|seeds| {
            let new = self.pool.map(seeds, |&seed| self.new_findings(defect, seed));
            let mut candidates = seeds.iter().zip(&new).filter(|(_, new)| !new.is_empty());
            candidates.find_map(|(&seed, new)| self.confirm(defect, seed, new))
        })
    }
}

fn main() {
    let named: Vec<_> = std::env::args().skip(1).filter(|name| !name.starts_with('-')).collect();
    let chaos = Scenario::built_in("chaos").expect("it is built in");
    let chaos = chaos.on(EngineKind::Direct).expect("that engine has every fault");
    let search = Search { chaos, pool: ThreadPool::new(None) };
    println!("| Defect | Seeds | Finding | Of {RETIMINGS} retimed runs |\n|---|---|---|---|");
    for defect in defects().iter().filter(|each| named.is_empty() || named.contains(&each.name)) {
        let cells = search.find(defect).unwrap_or(format!("missed in {SEEDS} | |"));
        println!("| `{}` | {cells} |", defect.name);
    }
}
