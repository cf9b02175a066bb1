//! Orders the assumptions by what happens to a cluster that passes, if each is wrong.

use shardstorm_scenarios::Basis;
use shardstorm_summary::plan::{Event, Weight};

use crate::PlanError;
use crate::sizing::{self, Sizing, WHOLE};
use crate::trials::TrialCache;

/// One way in which an input may be wrong.
struct Doubt {
    input: &'static str,
    change: &'static str,
    sizing: Sizing,
    set: Vec<String>,
    /// Those that it can make worse, beside the scenario itself.
    events: &'static [Event],
}

fn doubts(cache: &TrialCache) -> Vec<Doubt> {
    const OF_MEMORY: &[Event] = &[Event::NodeLoss, Event::Compact10];
    let (request, same) = (cache.request, Sizing::default());
    let (today, inputs) = (request.today(), request.scenario.inputs());
    let is_assumed =
        |name: &str| inputs.iter().any(|input| input.basis == Basis::Assumed && input.name == name);
    let doubt =
        |input, change, sizing, events| Doubt { input, change, sizing, set: Vec::new(), events };
    let searches =
        sizing::size_of(&today, None).memory.scaled(0.1) + today.cluster.machine.search_memory;
    let is_gentle = !today.cluster.is_standalone
        && (today.cluster.deployment.deployer.is_none() || is_assumed("cluster.deployed_by"));
    let all = [
        (
            request.scenario.has_sizes_by_release() && sizing::most_growth(&today) > 1.15,
            doubt(
                "collection",
                "the data takes 15% more",
                Sizing { thinning: Some(WHOLE * 100 / 115), ..same },
                OF_MEMORY,
            ),
        ),
        (
            is_assumed("cluster.load_speed"),
            doubt(
                "cluster.load_speed",
                "a node loads half as fast",
                Sizing { speed: -1, ..same },
                &[Event::NodeLoss, Event::RollingRestart, Event::ColdStart],
            ),
        ),
        (
            is_assumed("cluster.base_memory"),
            Doubt {
                set: vec![format!("cluster.search_memory={}B", searches.0)],
                ..doubt(
                    "cluster.search_memory",
                    "searches use a tenth of each node",
                    same,
                    OF_MEMORY,
                )
            },
        ),
        (
            is_assumed("workload") && today.workloads().next().is_some(),
            doubt("workload", "twice as much is written", Sizing { churn: 1, ..same }, &[]),
        ),
        (
            is_gentle && request.events.contains(&Event::RollingRestart),
            Doubt {
                set: vec!["cluster.deployed_by=helm".to_owned()],
                ..doubt(
                    "cluster.deployed_by",
                    "Helm makes the upgrade",
                    same,
                    &[Event::RollingRestart],
                )
            },
        ),
    ];
    all.into_iter().filter_map(|(applies, own)| applies.then_some(own)).collect()
}

/// `passing` are the events that the cluster gets through as it is.
pub(crate) fn weigh(cache: &TrialCache, passing: &[Event]) -> Result<Vec<Weight>, PlanError> {
    let seed = cache.request.first_seed;
    let weigh_one = |doubt: &Doubt| {
        cache.with(&doubt.set, |changed| {
            let (input, change) = (doubt.input.to_owned(), doubt.change.to_owned());
            let mut weight = Weight { input, change, fails: Vec::new(), slower: 0.0, fuller: 0.0 };
            let events =
                passing.iter().filter(|own| **own == Event::Scenario || doubt.events.contains(own));
            for &event in events {
                let series = changed.series(0, event);
                if !series.is_sound(doubt.sizing, seed)? {
                    weight.fails.push(event);
                    continue;
                }
                let (old, new) = (
                    cache.series(0, event).trial(Sizing::default(), seed)?,
                    series.trial(doubt.sizing, seed)?,
                );
                let growth = |old: u64, new: u64| new as f64 / old.max(1) as f64 - 1.0;
                weight.slower =
                    weight.slower.max(growth(old.slowest_ms().max(1000), new.slowest_ms()));
                weight.fuller = weight.fuller.max(growth(old.peak_resident.0, new.peak_resident.0));
            }
            Ok(weight)
        })
    };
    let weights = cache.runner.pool().try_map(&doubts(cache), weigh_one)?;
    let mut weights: Vec<_> = weights.into_iter().flatten().collect();
    let heaviness = |own: &Weight| (own.fails.len(), own.slower.max(own.fuller));
    weights.sort_by(|a, b| heaviness(b).partial_cmp(&heaviness(a)).expect("no figure is NaN"));
    Ok(weights)
}
