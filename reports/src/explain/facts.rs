//! All that an explanation says. The JSON is this, and the document is made from it.

use std::collections::BTreeMap;

use serde::Serialize;
use shardstorm_chaos::cases::{Fix, Investigation, Moment};
use shardstorm_chaos::{Outcome, StepFate};
use shardstorm_scenarios::{Case, Schedule, Setup, printable, step_in_brief};
use shardstorm_summary::{CureCheck, FORMAT};
use shardstorm_types::{Bugs, EngineKind, Host, Probe, Seed, Signature, StepKind, whole_millis};
use strum::EnumMessage;

use super::cures::Cure;
use super::go::{self, GoFunction};
use crate::chart;
use crate::command::command_line;
use crate::story::{Account, Accounts, StoryEvent, tidy};
use crate::timeline::Timeline;
use crate::wording::plural;

/// What the reader is to call a case that comes with the explanation.
pub(super) const CASE_FILE: &str = "case.toml";

/// How the user named the case. It has no path, since an explanation is read elsewhere.
#[derive(Clone)]
pub struct Invocation {
    /// The name, if the case is built in and its failing run is the saved one.
    pub built_in: Option<String>,
    /// The `--profile` and `--set` that were given.
    pub options: Vec<String>,
}

#[derive(Serialize)]
pub struct Explanation {
    format: u32,
    pub(super) version: &'static str,
    pub(super) finding: Option<Signature>,
    pub(super) probe: Option<Probe>,
    pub(super) setup: Conditions,
    pub(super) failing: Option<Run>,
    pub(super) rule: Option<Rule>,
    pub(super) cured: Option<Run>,
    pub(super) parting: Option<StoryEvent>,
    /// The best first.
    pub(super) cures: Vec<Cure>,
    pub(super) changes_tried: usize,
    pub(super) go_functions: Vec<GoFunction>,
    pub(super) reproduce: Reproduction,
    pub(super) evidence: Evidence,
    /// Whether the cures come from a search, and not from the user's options.
    #[serde(skip)]
    pub(super) was_searched: bool,
}

#[derive(Serialize)]
pub(super) struct Conditions {
    pub(super) scenario: String,
    pub(super) seed: Seed,
    /// What the profile is, if it is built in.
    pub(super) profile_meaning: Option<String>,
    pub(super) cluster: String,
    /// Those that differ from Milvus 2.6's defaults.
    pub(super) settings: BTreeMap<String, String>,
    /// Those that took effect before the failure.
    pub(super) steps: Vec<Step>,
}

#[derive(Serialize)]
pub(super) struct Step {
    pub(super) at_ms: i64,
    pub(super) step: String,
    pub(super) meaning: &'static str,
}

#[derive(Serialize)]
pub(super) struct Run {
    pub(super) behavior: String,
    pub(super) story: Vec<StoryEvent>,
    pub(super) versions: Option<String>,
    pub(super) findings: Vec<Signature>,
    digest: String,
    /// Which run it is, and on what cluster.
    #[serde(skip)]
    pub(super) heading: [String; 2],
}

/// The rule that was broken, or the state that a probe stands for.
#[derive(Serialize)]
pub(super) struct Rule {
    pub(super) name: String,
    pub(super) text: &'static str,
    pub(super) at_ms: i64,
    pub(super) detail: String,
    pub(super) waits: Vec<String>,
    #[serde(skip)]
    pub(super) is_probe: bool,
}

#[derive(Serialize)]
pub(super) struct Reproduction {
    pub(super) failing: Option<String>,
    pub(super) cured: Option<String>,
    /// The text of [`CASE_FILE`], unless the case is built in.
    pub(super) case: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Evidence {
    pub(super) level: Level,
    pub(super) engine: EngineKind,
    pub(super) retimed: Option<Retimed>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Level {
    Search,
    Simulation,
}

#[derive(Serialize)]
pub(super) struct Retimed {
    pub(super) runs: u64,
    pub(super) failing: u64,
}

impl Explanation {
    pub fn of(found: &Investigation, invocation: &Invocation) -> Self {
        let case = found.case();
        let accounts = Accounts::of_investigation(found);
        let main = accounts.failing.as_ref().or(accounts.cured.as_ref()).expect("there is a run");
        let rule = found.failing.as_ref().map(|run| Rule::of(&run.recorded.moment, main));
        let cures = cures(found);
        let controls = found.trials.as_ref().map(|trials| trials.controls.passed);
        let check = controls.or(cures.first().map(|cure| cure.check));
        let engine = case.schedule.engine;
        Self {
            format: FORMAT,
            version: env!("CARGO_PKG_VERSION"),
            finding: case.claim.finding(),
            probe: case.claim.probe(),
            setup: Conditions::of(main),
            failing: accounts.failing.as_ref().map(Run::failing),
            rule,
            cured: accounts.cured.as_ref().map(Run::cured),
            changes_tried: found.trials.as_ref().map_or(cures.len(), |trials| trials.tried),
            cures,
            go_functions: go_functions(found),
            reproduce: Reproduction::of(found, invocation),
            evidence: Evidence {
                level: if engine == EngineKind::Direct { Level::Search } else { Level::Simulation },
                engine,
                retimed: check.map(|CureCheck { runs, failing, .. }| Retimed { runs, failing }),
            },
            was_searched: found.trials.is_some(),
            parting: accounts.parting,
        }
    }

    /// The length of the case that the reader needs, if it is not built in.
    pub fn case_bytes(&self) -> usize {
        self.reproduce.case.as_ref().map_or(0, String::len)
    }
}

/// The image that goes with the comment.
pub fn timeline_svg(found: &Investigation) -> String {
    chart::timeline_file(&Timeline::all(&Accounts::of_investigation(found)))
}

fn cures(found: &Investigation) -> Vec<Cure> {
    let case = found.case();
    if let Some(trials) = &found.trials {
        return trials.effects.iter().map(|(fix, effect)| Cure::of(*fix, effect, case)).collect();
    }
    let Some(cured) = &found.cured else { return Vec::new() };
    let has_same_values = cured.case.schedule == case.schedule;
    let setup = printable(&cured.case.setup.to_string());
    let cure = |effect| match changes(found).as_slice() {
        [fix] if has_same_values => Cure::of(*fix, effect, case),
        _ if has_same_values => Cure::named(setup.clone(), effect),
        _ => Cure::named(format!("{setup}, with the case's values changed"), effect),
    };
    cured.effect.iter().map(cure).collect()
}

/// The bugs and switches in which the cured run differs from the failing one.
fn changes(found: &Investigation) -> Vec<Fix> {
    let Some(cured) = &found.cured else { return Vec::new() };
    let (before, after) = (found.case().setup.behavior, cured.case.setup.behavior);
    let bugs = before.bugs.iter().filter(|&bug| !after.bugs.has(bug)).map(Fix::Without);
    let switches =
        after.changes_from(&before).into_iter().map(|(switch, value)| Fix::Switch(switch, value));
    bugs.chain(switches).collect()
}

/// That of the cure, if it is a single change, and then those of the finding.
fn go_functions(found: &Investigation) -> Vec<GoFunction> {
    let of_cure = match changes(found).as_slice() {
        [Fix::Without(bug)] => go::of_bug(*bug),
        [Fix::Switch(switch, _)] => go::of_switch(*switch),
        _ => None,
    };
    let of_finding = found.case().claim.finding().map_or(&[][..], go::of_finding);
    let others = of_finding.iter().copied().filter(|&each| Some(each) != of_cure);
    of_cure.into_iter().chain(others).collect()
}

impl Conditions {
    fn of(Account { case, outcome, story }: &Account) -> Self {
        let schedule = &case.schedule;
        let mut behavior = case.setup.behavior;
        for (name, &value) in &schedule.milvus {
            behavior.milvus = behavior.milvus.with(name, value);
        }
        let settings = behavior.milvus.changes_from(&case.setup.version.behavior().milvus);
        Self {
            scenario: case.scenario.clone(),
            seed: schedule.seed,
            profile_meaning: (case.setup.built_in_profile())
                .map(|profile| format!("That profile is {}", profile.meaning())),
            cluster: printable(&describe_cluster(&schedule.clone().under(&behavior))),
            settings: settings
                .map(|(key, value)| (key.name.to_owned(), key.spell(value)))
                .collect(),
            steps: steps(schedule, outcome).filter(|step| step.at_ms <= story.at_ms).collect(),
        }
    }
}

fn steps<'a>(schedule: &'a Schedule, outcome: &'a Outcome) -> impl Iterator<Item = Step> + 'a {
    let steps = schedule.steps.iter().zip(&outcome.steps);
    steps.filter(|(_, fate)| **fate == StepFate::TookEffect).map(|(step, _)| Step {
        at_ms: whole_millis(step.at) as i64,
        step: printable(&step_in_brief(step, schedule)),
        meaning: match step.action.kind() {
            StepKind::Workload(kind) => kind.get_documentation(),
            StepKind::Fault(kind) => kind.get_documentation(),
        }
        .unwrap_or_default(),
    })
}

fn describe_cluster(schedule: &Schedule) -> String {
    let cluster = &schedule.cluster;
    let collections = &schedule.collections;
    let mut nodes = plural(cluster.nodes.into(), "QueryNode");
    let first = cluster.machine_of(Host::QueryNode(1)).memory;
    if cluster.pools_of(false).all(|pool| pool.machine.memory == first) {
        nodes += &format!(" of {first}");
    }
    if cluster.streaming_nodes > 0 {
        nodes += &format!(", {}", plural(cluster.streaming_nodes.into(), "streaming node"));
    }
    let data = collections.iter().zip(1..=3).map(|(each, number)| {
        let counts = [
            (each.shards, "shard"),
            (each.replicas, "replica"),
            (each.segments.len() as u32, "segment"),
        ];
        let counts = counts.map(|(count, noun)| plural(count.into(), noun)).join(", ");
        format!("; collection {number} ({}): {counts}", each.name)
    });
    let more = (collections.len() > 3)
        .then(|| format!("; {}", plural(collections.len() as u64 - 3, "more collection")));
    format!("{nodes}{}.", data.chain(more).collect::<String>())
}

impl Run {
    pub(super) fn failing(account: &Account) -> Self {
        Self::of(account, &account.case.claim.to_string())
    }

    pub(super) fn cured(account: &Account) -> Self {
        let claim = account.case.claim.main();
        let word = if claim.finding().is_some() { "No" } else { "Without" };
        Self::of(account, &format!("{word} {claim}"))
    }

    fn of(Account { case, outcome, story }: &Account, what: &str) -> Self {
        let schedule = &case.schedule;
        let cluster = describe_cluster(&schedule.clone().under(&case.setup.behavior));
        let steps = plural(schedule.steps.len() as u64, "step");
        Self {
            heading: [
                format!("{what} under {} ({}, seed {})", case.setup, case.scenario, schedule.seed),
                format!("{cluster} It has {steps}, and runs on {}.", schedule.engine),
            ],
            behavior: case.setup.to_string(),
            story: story.events.clone(),
            versions: story.versions.clone(),
            findings: outcome.verdict.findings.iter().map(|finding| finding.signature).collect(),
            digest: format!("{:016x}", outcome.digest),
        }
    }
}

impl Rule {
    pub(super) fn of(moment: &Moment, Account { case, story, .. }: &Account) -> Self {
        let (name, text, detail, waits) = match moment {
            Moment::Probe(probe) => (probe.to_string(), probe.get_documentation(), "", &[][..]),
            Moment::Finding(finding) => {
                // The detail of a stall repeats the last of its waits.
                let detail = match finding.waits.last() {
                    Some(root) => finding
                        .detail
                        .trim_end_matches(root.as_str())
                        .trim_end_matches([':', ',', ' ']),
                    None => &finding.detail,
                };
                let check = finding.signature.check;
                (check.to_string(), check.get_documentation(), detail, finding.waits.as_slice())
            }
        };
        Self {
            name,
            text: text.unwrap_or_default(),
            is_probe: matches!(moment, Moment::Probe(_)),
            at_ms: story.at_ms,
            detail: tidy(detail, &case.schedule),
            waits: waits.iter().map(|wait| tidy(wait, &case.schedule)).collect(),
        }
    }
}

impl Reproduction {
    fn of(found: &Investigation, invocation: &Invocation) -> Self {
        let name = invocation.built_in.as_deref().unwrap_or(CASE_FILE);
        let replay = |options: &[String]| {
            command_line(&[&["replay".to_owned(), name.to_owned()], options].concat())
        };
        let cured = found.cured.as_ref().map(|cured| match cured.fix {
            Some(fix) => replay(&options_of(fix, &cured.case.setup)),
            // With no failing run, the case that goes with it has the options in it already.
            None if found.failing.is_none() && invocation.built_in.is_none() => replay(&[]),
            None => replay(&invocation.options),
        });
        let text = || Case { passes_with: None, ..found.case().clone() }.to_string();
        Self {
            failing: found.failing.as_ref().map(|_| replay(&[])),
            cured,
            case: invocation.built_in.is_none().then(text),
        }
    }
}

fn options_of(fix: Fix, cured: &Setup) -> [String; 2] {
    match fix {
        Fix::Without(_) => ["--set".to_owned(), format!("{}={}", Bugs::KEY, cured.behavior.bugs)],
        Fix::Switch(..) => ["--set".to_owned(), fix.to_string()],
        Fix::Profile(profile) => ["--profile".to_owned(), profile.to_string()],
    }
}
