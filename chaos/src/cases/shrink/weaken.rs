//! Makes one step shorter. [`Action::weaken`] makes it milder.
//!
//! Faults are halved, and not cut to the least that still fails. A case that only just fails would
//! go stale with the next change to the services.

use std::time::Duration;

use shardstorm_scenarios::schedule::{Action, Lasts, Phases, Step, Workload};

/// In whole seconds, and `None` for a time too short to be worth a run.
pub(super) fn half_of(time: Duration) -> Option<Duration> {
    (time.as_secs() >= 4).then(|| Duration::from_secs(time.as_secs() / 2))
}

pub(super) fn shorten(step: &mut Step, phases: Phases) {
    let left = phases.last_start(step.action.kind()).saturating_sub(step.at);
    match &mut step.action {
        Action::Fault { lasts, .. } => {
            *lasts = match *lasts {
                Lasts::Forever => Lasts::Duration,
                Lasts::Duration => half_of(left).map_or(*lasts, Lasts::For),
                Lasts::For(time) => half_of(time.min(left)).map_or(*lasts, Lasts::For),
            }
        }
        Action::Workload(Workload::Insert { over, .. }) => {
            *over = half_of(left.min(*over)).unwrap_or(*over);
        }
        Action::Workload(
            Workload::Compact { build_time, .. } | Workload::ReplaceIndex { build_time, .. },
        ) => *build_time = half_of(*build_time).unwrap_or_default(),
        Action::Workload(_) => {}
    }
}
