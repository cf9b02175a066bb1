//! Reads and memory over the time of one run, for the page's charts.

use shardstorm_summary::plan::{Course, Event, EventCheck};

use crate::PlanError;
use crate::sizing::Sizing;
use crate::trials::{TrialCache, TrialSeries};

/// The event in which the nodes are fullest.
pub(crate) fn fullest(checks: &[EventCheck]) -> Option<Event> {
    let counted = checks.iter().filter(|check| !check.is_note);
    counted.max_by_key(|check| check.today.peak_resident_bytes).map(|check| check.event)
}

/// Gives the upgrade and the `fullest` event their courses. `checks` are of the first profile.
pub(crate) fn draw(
    cache: &TrialCache,
    checks: &mut [EventCheck],
    fullest: Option<Event>,
) -> Result<(), PlanError> {
    let is_drawn = |check: &&mut EventCheck| {
        check.event == Event::RollingRestart || Some(check.event) == fullest
    };
    for check in checks.iter_mut().filter(is_drawn) {
        check.course = of_worst_run(&cache.series(0, check.event))?;
    }
    Ok(())
}

fn of_worst_run(series: &TrialSeries) -> Result<Option<Course>, PlanError> {
    let (request, today) = (series.cache.request, Sizing::default());
    let mut worst = ((false, 0), request.first_seed);
    for seed in series.check_seeds() {
        let outage = series.trial(today, seed)?.longest_outage_ms.unwrap_or(u64::MAX);
        worst = worst.max(((!series.is_sound(today, seed)?, outage), seed));
    }
    Ok(series.trial(today, worst.1)?.seen.course.clone())
}
