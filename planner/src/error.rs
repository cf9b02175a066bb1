//! Why there is no plan.

use shardstorm_chaos::Interrupted;
use shardstorm_scenarios::limits;
use shardstorm_types::{EngineKind, Seed};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    #[error("{0} never took effect, so a plan would leave out what it costs; fix it or remove it")]
    IdleWorkload(String),
    #[error(
        "no collection is ever loaded, so any size would pass; remove `loaded = false`, or add a `load` workload"
    )]
    NothingLoaded,
    #[error("a standalone has one node; use --vary memory, or --vary shape")]
    OneNode,
    #[error("the scenario has no pool `{0}`")]
    NoSuchPool(String),
    #[error("--growth takes the data past the limit of {} segments, or of 1 PiB", limits::SEGMENTS)]
    TooMuchGrowth,
    #[error("the rig itself failed; `run --engine {engine} --seed {seed}` may show how")]
    Rig { seed: Seed, engine: EngineKind },
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
}
