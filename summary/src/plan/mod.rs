//! The result of `plan`.

mod advice;
mod answer;
mod estimate;
mod question;
mod tuning;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shardstorm_scenarios::{Basis, Case, Input};
use shardstorm_types::EngineKind;

use crate::{Elapsed, Origin, SweepVerdict, is_case_path};
pub use advice::{Advice, Cost, Remedy, Weight};
pub use answer::{
    Answer, Breakdown, Course, EventCheck, Fleet, InputChange, Sample, Sensitivity, Size,
};
pub use estimate::{Estimate, Formula, Need, Streaming};
pub use question::{Event, Vary};
pub use tuning::{Change, Figures, Tuning};

/// A plan with its witnesses: everything from which its output folder is made.
#[derive(Clone, Debug, PartialEq)]
pub struct PlanOutput {
    pub summary: PlanSummary,
    pub cases: BTreeMap<String, Case>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanSummary {
    pub version: String,
    /// A search fails if, for some profile and event, no size passes or a defect does harm. Without
    /// one, any check can fail it.
    pub verdict: SweepVerdict,
    pub partial: bool,
    #[serde(flatten)]
    pub origin: Origin,
    pub scenario: String,
    /// The engine of the search. Absent for `turmoil-net`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engine: Option<EngineKind>,
    /// Names the request and the build, so that only the same plan is resumed.
    pub question: String,
    pub vary: Option<Vary>,
    /// From `--growth`.
    pub assumed_growth: Option<f64>,
    pub pool: Option<String>,
    pub within_ms: u64,
    pub today: Size,
    /// Today's nodes of each size, if they differ.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub today_pools: Vec<Size>,
    /// `None` if the plan has only the answers of a search.
    pub estimate: Option<Estimate>,
    pub checks: Vec<EventCheck>,
    pub not_run: Vec<Event>,
    /// At most one, since it is the smallest change that passes.
    #[serde(default)]
    pub advice: Vec<Advice>,
    #[serde(default)]
    pub cost: Option<Cost>,
    /// The heaviest first.
    #[serde(default)]
    pub weights: Vec<Weight>,
    #[serde(default)]
    pub warnings: Vec<String>,
    #[serde(default)]
    pub standalone: bool,
    /// How the upgrade was made. Absent in a plan that knew of no deployer.
    #[serde(default)]
    pub deployed_by: Option<String>,
    pub streaming: Option<Streaming>,
    pub tuning: Option<Tuning>,
    /// The cheapest first.
    pub fleets: Vec<Fleet>,
    /// These three repeat the recommended plan's.
    pub shape: Option<String>,
    pub price: Option<f64>,
    pub growth: Option<f64>,
    pub plans: Vec<Answer>,
    /// The index of the plan that gets the first profile through every event.
    pub recommended: Option<usize>,
    /// How the sizes and the inputs around that plan do.
    #[serde(rename = "outlook")]
    pub sensitivity: Option<Sensitivity>,
    pub formula: Formula,
    pub inputs: Vec<Input>,
    pub timing: Elapsed,
}

impl PlanSummary {
    /// Whether the cluster is yet to be bought, so that today's size is only a first guess.
    pub fn is_new(&self) -> bool {
        self.inputs.iter().any(|input| input.basis == Basis::ToFind)
    }

    /// The sizes that nobody has given. With any, the plan does not pass.
    pub fn unknowns(&self) -> Vec<&str> {
        let unknown = self.inputs.iter().filter(|input| input.basis == Basis::Unknown);
        unknown.map(|input| input.name.as_str()).collect()
    }

    /// The index of the first profile's largest answer. Frontiers are compared at today's
    /// number of nodes, and of the shapes only the cheapest counts.
    pub fn most_demanding(&self) -> Option<usize> {
        let first = &self.plans.first()?.profile;
        let shape = self.fleets.iter().find(|fleet| fleet.was_searched).map(|fleet| &fleet.name);
        let is_own = |plan: &Answer| plan.profile == *first && plan.shape.as_ref() == shape;
        let own = self.plans.iter().enumerate().filter(|(_, plan)| is_own(plan));
        let mut events = own.clone().map(|(_, plan)| plan.event).collect::<Vec<_>>();
        events.dedup();
        let sized = |event| {
            let answers = own.clone().filter(move |(_, plan)| plan.event == event);
            answers.filter_map(|(index, plan)| Some((plan.size()?, index)))
        };
        // The nearest number at which every event has an answer.
        let is_shared =
            |nodes| events.iter().all(|&event| sized(event).any(|(size, _)| size.nodes == nodes));
        let counts =
            sized(*events.first()?).map(|(size, _)| size.nodes).filter(|&nodes| is_shared(nodes));
        let nodes = counts.min_by_key(|nodes| nodes.abs_diff(self.today.nodes));
        let of_event = |&event| {
            sized(event)
                .find(|(size, _)| self.vary != Some(Vary::Both) || Some(size.nodes) == nodes)
        };
        let needs = events.iter().map(of_event).collect::<Option<Vec<_>>>()?;
        let demand = |&(size, index): &(Size, usize)| {
            size.total().0 as f64 / (1.0 + self.plans[index].growth.unwrap_or(0.0))
        };
        let (_, index) = needs.into_iter().rev().max_by(|a, b| demand(a).total_cmp(&demand(b)))?;
        Some(index)
    }

    pub fn case_paths(&self) -> impl Iterator<Item = &str> {
        self.plans.iter().filter_map(|plan| plan.witness.as_deref())
    }

    /// Checks a summary that was read from a file, and describes the first thing wrong with it.
    pub fn inconsistency(&self) -> Option<&'static str> {
        let lacks_size = |index: usize| self.plans.get(index).and_then(Answer::size).is_none();
        if self.recommended.is_some_and(lacks_size) {
            return Some("it recommends a plan that it does not have");
        }
        (!self.case_paths().all(is_case_path)).then_some("it names a case outside `cases/`")
    }
}
