//! Runs an incident's scenario, and then the changes that may cure it.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use shardstorm_chaos::{Interrupted, Outcome, Progress, ProgressListener, Runner};
use shardstorm_scenarios::schedule::Cluster;
use shardstorm_scenarios::{Basis, Case, Claim, Error, Override, Scenario, syntax};
use shardstorm_summary::diagnosis::{Advice, Diagnosis, DiagnosisOutput, Reproduction, SavedSeed};
use shardstorm_summary::{CASES_FOLDER, plan};
use shardstorm_types::{Bytes, Check, Host, MilvusVersion, Profile, Seed};

use crate::draft::{Draft, Remedy};

const SEEDS: [Seed; 6] = [Seed(0), Seed(1), Seed(2), Seed(3), Seed(4), Seed(5)];
const MOST_ADVICE: usize = 2;
/// By which a size is raised in turn.
const GROWTH: [f64; 5] = [1.25, 1.5, 2.0, 3.0, 4.0];

/// A scenario that has not been run yet.
pub struct Incident {
    text: String,
    draft: Draft,
}

impl Incident {
    pub(crate) fn new(text: String, draft: Draft) -> Self {
        Self { text, draft }
    }

    /// `file` is where it is to be saved.
    pub fn scenario(&self, file: &str) -> Result<Scenario, Error> {
        Scenario::parse(file, &self.text)
    }

    /// Adds to the diagnosis what the runs show.
    pub fn reproduce(
        &self,
        scenario: &Scenario,
        mut summary: Diagnosis,
        runner: &Runner,
        listener: &impl ProgressListener,
    ) -> Result<DiagnosisOutput, Interrupted> {
        let setup = scenario.setup(scenario.default_profile()).expect("it is the scenario's own");
        let outcomes =
            runner.pool().try_map(&SEEDS, |&seed| runner.run(scenario.schedule(seed), &setup))?;
        let signatures = |outcome: &Outcome| {
            Vec::from_iter(outcome.verdict.findings.iter().map(|own| own.signature))
        };
        // The reason for a stall says the most, and after it what clients saw.
        let matching = outcomes.iter().zip(SEEDS).filter_map(|(outcome, seed)| {
            let found = signatures(outcome).into_iter().filter(|&own| (self.draft.shows)(own));
            Some((
                seed,
                found.min_by_key(|own| (own.cause.is_none(), own.check != Check::MissedGoal))?,
                outcome.digest,
            ))
        });
        let matching: Vec<_> = matching.collect();
        let mut cases = BTreeMap::new();
        let saved = matching.first().map(|&(seed, finding, digest)| {
            let claim = Claim::Finding(finding);
            let path = format!("{CASES_FOLDER}/{}-{seed}.toml", claim.slug());
            let case =
                Case::new(scenario.name(), claim, setup.clone(), scenario.schedule(seed), digest);
            cases.insert(path.clone(), case);
            SavedSeed { seed, finding, case: path }
        });
        if saved.is_some() {
            summary.advice = self.advice(scenario, runner, listener)?;
        }
        summary.reproduced = Some(saved.is_some());
        summary.scenario = Some(Reproduction {
            file: scenario.path().to_owned(),
            profile: scenario.default_profile().to_owned(),
            assumed: assumed(scenario),
            runs: SEEDS.len() as u64,
            matching_runs: matching.len() as u64,
            findings: Vec::from_iter(BTreeSet::from_iter(outcomes.iter().flat_map(signatures))),
            saved,
        });
        Ok(DiagnosisOutput { summary, cases })
    }

    fn advice(
        &self,
        scenario: &Scenario,
        runner: &Runner,
        listener: &impl ProgressListener,
    ) -> Result<Vec<Advice>, Interrupted> {
        let (remedies, mut advice) = (&self.draft.remedies, Vec::new());
        for (done, remedy) in remedies.iter().enumerate() {
            if listener.progress(Progress::Remedies { done, total: remedies.len() }).is_break() {
                return Err(Interrupted);
            }
            // Settings that have passed need no more beside them.
            let is_repeat = matches!(remedy, Remedy::Settings(_)) && !advice.is_empty();
            if advice.len() < MOST_ADVICE && !is_repeat {
                advice.extend(first_that_passes(scenario, changes(remedy, scenario), runner)?);
            }
        }
        // An old release may have a second defect, which the remedy for this one leaves.
        let first = remedies.first().filter(|own| advice.is_empty() && **own != Remedy::Upgrade);
        if let Some(remedy) = first {
            let pairs = changes(remedy, scenario)
                .into_iter()
                .cartesian_product(changes(&Remedy::Upgrade, scenario));
            let both = pairs.map(|(change, upgrade)| together(&change, &upgrade));
            advice.extend(first_that_passes(scenario, both.collect(), runner)?);
        }
        Ok(advice)
    }
}

fn assumed(scenario: &Scenario) -> Vec<String> {
    let is_standalone = scenario.schedule(Seed(0)).cluster.is_standalone;
    let inputs = scenario.inputs().into_iter();
    let doubted = inputs.filter(|own| !matches!(own.basis, Basis::Measured | Basis::Stated));
    doubted.map(|own| own.name).filter(|name| !(is_standalone && name == "cluster.nodes")).collect()
}

fn first_that_passes(
    scenario: &Scenario,
    changes: Vec<Advice>,
    runner: &Runner,
) -> Result<Option<Advice>, Interrupted> {
    for advice in changes {
        let overrides: Vec<Override> =
            advice.set.iter().map(|own| own.parse().expect("each has its `=`")).collect();
        // The change may be one that this cluster cannot have.
        let Ok(changed) = scenario.with(&overrides) else { continue };
        let Ok(setup) = changed.setup(changed.default_profile()) else { continue };
        let failure = runner.pool().try_find(&SEEDS, |&seed| {
            let outcome = runner.run(changed.schedule(seed), &setup)?;
            Ok::<_, Interrupted>(outcome.verdict.findings.first().map(|_| ()))
        })?;
        if failure.is_none() {
            return Ok(Some(advice));
        }
    }
    Ok(None)
}

fn together(one: &Advice, other: &Advice) -> Advice {
    Advice {
        text: format!("{} {}", one.text, other.text),
        set: [&one.set[..], &other.set].concat(),
    }
}

/// The overrides of a key that each pool of QueryNodes has, if there are pools.
fn of_query_nodes(cluster: &Cluster, key: &str, value: &str) -> Vec<String> {
    let pools = cluster.pools.iter().zip(1..).filter(|(pool, _)| !pool.is_streaming);
    let tables =
        pools.map(|(pool, number)| format!("cluster.pool.{}", Override::label(&pool.name, number)));
    let tables = Some(tables.collect::<Vec<_>>()).filter(|own| !own.is_empty());
    let value = value.replace('"', "");
    tables
        .unwrap_or(vec!["cluster".to_owned()])
        .iter()
        .map(|table| format!("{table}.{key}={value}"))
        .collect()
}

/// The smallest first.
fn changes(remedy: &Remedy, scenario: &Scenario) -> Vec<Advice> {
    let cluster = scenario.schedule(Seed(0)).cluster;
    let machine = cluster.machine_of(Host::QueryNode(1));
    let advice = |remedy: plan::Remedy, set| Advice { text: remedy.to_string(), set };
    let larger = |today: Bytes| {
        let whole_gib = GROWTH.map(|factor| Bytes::gib(today.scaled(factor).0.div_ceil(1 << 30)));
        BTreeSet::from(whole_gib).into_iter()
    };
    let with_nodes = |to: u32| {
        let added = to - cluster.nodes
            + cluster.pools_of(false).next().map_or(cluster.nodes, |pool| pool.nodes);
        let set = of_query_nodes(&cluster, "nodes", &added.to_string()).into_iter().take(1);
        advice(plan::Remedy::Nodes { from: cluster.nodes, to }, set.collect())
    };
    match remedy {
        Remedy::Nodes => {
            let counts = GROWTH.map(|factor| (f64::from(cluster.nodes) * factor).ceil() as u32);
            BTreeSet::from_iter(counts.into_iter().chain([cluster.nodes + 1]))
                .into_iter()
                .map(with_nodes)
                .collect()
        }
        Remedy::Memory => larger(machine.memory)
            .map(|to_bytes| {
                advice(
                    plan::Remedy::Memory { to_bytes },
                    of_query_nodes(&cluster, "memory", &syntax::size(to_bytes)),
                )
            })
            .collect(),
        Remedy::Disk => machine
            .disk
            .into_iter()
            .flat_map(larger)
            .map(|to_bytes| {
                advice(
                    plan::Remedy::Disk { to_bytes },
                    of_query_nodes(&cluster, "disk", &syntax::size(to_bytes)),
                )
            })
            .collect(),
        Remedy::SecondReplica => {
            let tables = scenario.tables_with_one_replica();
            let set = tables.iter().map(|table| format!("collection.{table}.replicas=2")).collect();
            let alone = advice(plan::Remedy::SecondReplica, set);
            let both = together(&alone, &with_nodes(cluster.nodes * 2));
            if tables.is_empty() { Vec::new() } else { vec![alone, both] }
        }
        Remedy::Settings(settings) => {
            let sentences = settings.iter().map(|(key, to)| {
                plan::Remedy::Setting { key: (*key).to_owned(), to: to.to_string() }.to_string()
            });
            let set = settings.iter().map(|(key, to)| format!("milvus.{key}={to}")).collect();
            vec![Advice { text: sentences.collect::<Vec<_>>().join(" "), set }]
        }
        Remedy::PauseBetweenIndexes => vec![Advice {
            text: "Leave a minute between dropping an index and creating its successor.".to_owned(),
            set: vec!["workload.replace-index.build_time=1m".to_owned()],
        }],
        Remedy::Patches => vec![Advice {
            text: "Apply the fixes that Milvus issue 51564 proposes.".to_owned(),
            set: vec![format!("behavior.profile={}+proposed", scenario.default_profile())],
        }],
        Remedy::Upgrade => {
            let lines = [(2, 4), (2, 5), (2, 6), (3, 0)]
                .map(|(major, minor)| MilvusVersion::Line(major, minor).modelled());
            let later = lines.into_iter().filter(|&own| own > scenario.version().modelled());
            let to = |own| Advice {
                text: format!("Upgrade to Milvus {own}."),
                set: vec![format!("behavior.profile={}", Profile::of(own))],
            };
            later.map(to).collect()
        }
    }
}
