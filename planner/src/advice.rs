//! Finds the smallest change with which the checks pass.
//!
//! Remedies can need each other, as a grace period and a node may. So the search begins with all that
//! buy no node, finds the least size with them, and then drops each one that is not needed. Every run
//! has the very overrides that are printed.
//!
//! Most events pass at any size that the others allow, and an upgrade or a cold start takes long to run.
//! So the search asks only those that have shown that they decide, and the rest confirm its answer.

use std::collections::BTreeSet;
use std::time::Duration;

use shardstorm_scenarios::{Basis, Input};
use shardstorm_summary::plan::{Advice, Event, PlanSummary, Remedy};
use shardstorm_types::{Bytes, Seed};

use crate::PlanError;
use crate::axis::{Dimension, SearchAxis};
use crate::remedies::{self, Change, overrides};
use crate::sizing::{self, Sizing};
use crate::trials::TrialCache;

/// Beside the checks' own seeds, advice must pass this many that did not choose it.
const FRESH_SEEDS: u64 = 2;
/// After so many misses on fresh seeds, there is no advice.
const MOST_ROUNDS: u64 = 4;
/// The search gives up at this multiple of today's size, or of the arithmetic's.
const REACH: u32 = 3;
const GRACE_PERIODS: [Duration; 3] =
    [Duration::from_mins(5), Duration::from_mins(10), Duration::from_mins(20)];
/// The arithmetic is seldom far off, and runs of a cluster that is much too small take the longest.
const FIRST_STEP: f64 = 1.02;
/// A window is this much longer than the longest restart, and then whole minutes.
const WINDOW_MARGIN: f64 = 1.25;

/// Where the search for a size begins.
#[derive(Clone, Copy)]
pub(crate) enum Start {
    Today,
    /// The cluster is yet to be bought, so it may be smaller than the scenario's guess.
    Nothing,
    /// A search has found this size, and only the remedies are open.
    Found(Sizing),
}

struct Adviser<'a> {
    cache: &'a TrialCache<'a>,
    /// The one that failed last comes first, as does the seed.
    events: Vec<Event>,
    /// Those of `events` that have a say in the search.
    deciding: BTreeSet<Event>,
    seeds: Vec<Seed>,
}

#[derive(Clone, Copy)]
enum Asked {
    All,
    Deciding,
    Only(Event),
}

/// `free` are the changes that buy no node. `None` if nothing that was tried cures any failure.
pub(crate) fn advise(
    cache: &TrialCache,
    summary: &PlanSummary,
    start: Start,
    free: &[Change],
) -> Result<Option<Advice>, PlanError> {
    let request = cache.request;
    let own_checks = summary.checks.iter().take(request.events.len());
    let failing: Vec<_> =
        own_checks.filter(|own| !own.passes && !own.is_note).map(|own| own.event).collect();
    let mut events: Vec<_> =
        request.events.iter().copied().filter(|own| !request.notes.contains(own)).collect();
    events.sort_by_key(|event| !failing.contains(event));
    let checked = request.check_runs.get();
    let needs = |&event: &Event| cache.arithmetic.nodes(Sizing::default(), event, 1.0);
    let most_demanding =
        events.iter().copied().rev().max_by_key(|own| needs(own).unwrap_or(u32::MAX));
    let deciding = failing.iter().copied().chain(most_demanding).collect();
    let mut adviser = Adviser { cache, events, deciding, seeds: request.seeds(0, checked) };
    for round in 0..MOST_ROUNDS {
        let changes = loop {
            let asked = adviser.deciding.len();
            if let Some(changes) = adviser.smallest(start, free)? {
                if adviser.passes(&changes, Asked::All)? || adviser.deciding.len() == asked {
                    break changes;
                }
                continue;
            }
            // Nothing cures the event that failed last, and the others may still be helped.
            adviser.events.remove(0);
            if !matches!(start, Start::Today)
                || !adviser.events.iter().any(|own| failing.contains(own))
            {
                return Ok(None);
            }
        };
        adviser.seeds.extend(request.seeds(checked + round * FRESH_SEEDS, FRESH_SEEDS));
        if adviser.passes(&changes, Asked::All)? {
            return adviser.describe(changes);
        }
    }
    Ok(None)
}

impl Adviser<'_> {
    /// No seed of an event that decides nothing has chosen the advice, so it needs no fresh ones.
    fn seeds_of(&self, event: Event) -> Vec<Seed> {
        let request = self.cache.request;
        match self.deciding.contains(&event) {
            true => self.seeds.clone(),
            false => request.seeds(0, request.check_runs.get().max(FRESH_SEEDS)),
        }
    }

    fn passes(&mut self, changes: &[Change], asked: Asked) -> Result<bool, PlanError> {
        let events = self.events.iter().copied().filter(|event| match asked {
            Asked::All => true,
            Asked::Deciding => self.deciding.contains(event),
            Asked::Only(only) => only == *event,
        });
        let runs_of = |event| self.seeds_of(event).into_iter().map(move |seed| (event, seed));
        let runs: Vec<_> = events.flat_map(runs_of).collect();
        let first_failure = self.cache.with(&overrides(changes), |cache| {
            cache.runner.pool().try_find(&runs, |&(event, seed)| {
                Ok((!cache.series(0, event).is_sound(Sizing::default(), seed)?)
                    .then_some((event, seed)))
            })
        })?;
        if let Some(Some((_, (event, seed)))) = first_failure {
            self.deciding.insert(event);
            self.events.sort_by_key(|&own| own != event);
            self.seeds.sort_by_key(|&own| own != seed);
        }
        Ok(matches!(first_failure, Some(None)))
    }

    fn smallest(
        &mut self,
        start: Start,
        free: &[Change],
    ) -> Result<Option<Vec<Change>>, PlanError> {
        let replica = remedies::second_replica(self.cache.request);
        let mut found = match start {
            Start::Found(sizing) => {
                let changes = [&[self.resize(sizing)], free].concat();
                self.passes(&changes, Asked::Deciding)?.then_some(changes)
            }
            _ => {
                // Past the nodes that two replicas need, the replica is the smaller change.
                let limit = replica.as_ref().and_then(|_| self.needed_nodes(2.0));
                match (self.least_size(start, free, limit)?, replica.clone()) {
                    (None, Some(replica)) => {
                        self.least_size(start, &[&[replica], free].concat(), None)?
                    }
                    (found, _) => found,
                }
            }
        };
        if let Some(changes) = &mut found {
            let replica = replica.filter(|own| changes.contains(own));
            for change in free.iter().rev().chain(&replica) {
                let fewer: Vec<_> = changes.iter().filter(|&own| own != change).cloned().collect();
                self.deciding.extend(change.is_for_restarts().then_some(Event::RollingRestart));
                if self.passes(&fewer, change.only_for.map_or(Asked::Deciding, Asked::Only))? {
                    *changes = fewer;
                }
            }
            self.narrow_grace(changes)?;
            self.narrow_window(changes)?;
        }
        Ok(found)
    }

    /// By arithmetic, for this multiple of the data. `None` if no number is enough.
    fn needed_nodes(&self, multiple: f64) -> Option<u32> {
        let of_event = |&event| self.cache.arithmetic.nodes(Sizing::default(), event, multiple);
        self.events.iter().map(of_event).try_fold(0, |most, own| Some(own?.max(most)))
    }

    fn resize(&self, sizing: Sizing) -> Change {
        let arithmetic = &self.cache.arithmetic;
        let [today, after] = [Sizing::default(), sizing].map(|own| arithmetic.sized(own));
        remedies::resize(&today, &after, self.cache.request.pool.as_deref())
    }

    /// The sizes to try in order, and the place of the one to begin with.
    fn sizes(&self, start: Start, others: &[Change], limit: Option<u32>) -> (Vec<Sizing>, usize) {
        let (arithmetic, pool) = (&self.cache.arithmetic, self.cache.request.pool.as_deref());
        let schedule = self.cache.request.today();
        let (today, (fewest, most, _)) =
            (sizing::size_of(&schedule, pool), sizing::bounds(&schedule, pool));
        let is_new = matches!(start, Start::Nothing);
        let has_replica = others.iter().any(|own| own.remedies.contains(&Remedy::SecondReplica));
        let needed = self.needed_nodes(if has_replica { 2.0 } else { 1.0 });
        let is_open = |input: &Input| input.basis == Basis::ToFind && input.name == "cluster.nodes";
        let has_fixed_nodes = schedule.cluster.is_standalone
            || (is_new && !self.cache.request.scenario.inputs().iter().any(is_open));
        if let Some(needed) = needed.filter(|_| !has_fixed_nodes) {
            let first = if is_new { fewest } else { today.nodes };
            let last = limit.unwrap_or((needed.max(today.nodes) * REACH).min(most)).max(first);
            let sizes =
                (first..=last).map(|nodes| Sizing { nodes: Some(nodes), ..Sizing::default() });
            return (sizes.collect(), needed.saturating_sub(first) as usize);
        }
        // Its number of nodes is fixed, or its segments are too large for any number of today's.
        let needs = arithmetic.estimate(self.events.iter().copied()).events;
        let needed =
            needs.iter().filter_map(|need| need.memory_bytes).max().unwrap_or(today.memory);
        let lack =
            needs.iter().map(|need| need.disk_short_bytes).max().filter(|&lack| lack > Bytes::ZERO);
        let disk = schedule
            .cluster
            .machine
            .disk
            .zip(lack)
            .map(|(has, lack)| Bytes::gib((has + lack).scaled(1.1).0.div_ceil(1 << 30)));
        let larger = remedies::machine_sizes().filter(|&size| is_new || size > today.memory);
        let larger =
            larger.take_while(|&size| size <= needed.max(today.memory).scaled(REACH.into()));
        let memories: Vec<_> =
            (!is_new).then_some(today.memory).into_iter().chain(larger).collect();
        let first = memories.partition_point(|&size| size < needed);
        (
            memories
                .into_iter()
                .map(|size| Sizing { memory: Some(size), disk, ..Sizing::default() })
                .collect(),
            first,
        )
    }

    fn least_size(
        &mut self,
        start: Start,
        others: &[Change],
        limit: Option<u32>,
    ) -> Result<Option<Vec<Change>>, PlanError> {
        let (sizes, first) = self.sizes(start, others, limit);
        let with = |adviser: &Self, place: u64| {
            [&[adviser.resize(sizes[place as usize - 1])], others].concat()
        };
        let axis = SearchAxis { base: Sizing::default(), dimension: Dimension::Nodes };
        let least =
            axis.least(&(1..=sizes.len() as u64), first as u64 + 1, FIRST_STEP, |place| {
                self.passes(&with(self, place), Asked::Deciding)
            })?;
        Ok(least.map(|place| with(self, place)))
    }

    /// The search gives a drain all the time that Milvus would. This asks for twice a time that passes,
    /// since a longer grace period costs nothing, and drains grow with the data.
    fn narrow_grace(&mut self, changes: &mut [Change]) -> Result<(), PlanError> {
        let Some(place) = changes.iter().position(Change::is_grace) else { return Ok(()) };
        for length in GRACE_PERIODS {
            let [Some(half), Some(whole)] =
                [length / 2, length].map(|own| remedies::grace(self.cache.request, own))
            else {
                continue;
            };
            let mut tried = changes.to_vec();
            tried[place] = half;
            if self.passes(&tried, Asked::Deciding)? {
                changes[place] = whole;
                break;
            }
        }
        Ok(())
    }

    /// The search allows a standalone any outage that ends in time. This asks for what its restarts take.
    fn narrow_window(&self, changes: &mut [Change]) -> Result<(), PlanError> {
        let Some(place) = changes.iter().position(Change::is_window) else { return Ok(()) };
        let longest = self.cache.with(&overrides(changes), |cache| {
            self.events.iter().try_fold(0, |most: u64, &event| {
                let sample =
                    cache.series(0, event).sample(Sizing::default(), &self.seeds_of(event))?;
                Ok(most.max(sample.longest_outage_ms.unwrap_or(0)))
            })
        })?;
        let minutes = (longest.unwrap_or(0) as f64 * WINDOW_MARGIN / 60_000.0).ceil();
        changes[place] = remedies::window(Duration::from_mins(minutes as u64));
        Ok(())
    }

    fn describe(&self, changes: Vec<Change>) -> Result<Option<Advice>, PlanError> {
        let (request, set) = (self.cache.request, overrides(&changes));
        let remedies: Vec<_> = changes.into_iter().flat_map(|change| change.remedies).collect();
        let text = remedies.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ");
        self.cache.with(&set.clone(), |cache| {
            let check = |&event: &Event| {
                let series = cache.series(0, event);
                series.check(&match self.events.contains(&event) {
                    true => self.seeds_of(event),
                    false => series.check_seeds(),
                })
            };
            // A note decides nothing, and its runs take the longest.
            let counted = request.events.iter().filter(|own| !request.notes.contains(own));
            let checks = counted.map(check).collect::<Result<_, _>>()?;
            let after = cache.arithmetic.sized(Sizing::default());
            let (size, pools) = (sizing::size_of(&after, None), sizing::pools_of(&after, None));
            Ok(Advice { text, set, remedies, size, pools, checks })
        })
    }
}
