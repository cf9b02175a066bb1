//! The lanes of a timeline: the targets, each shard's version, the faults and the failed reads.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use itertools::Itertools;
use shardstorm_chaos::StepFate;
use shardstorm_oracle::Versions;
use shardstorm_scenarios::{printable, step_in_brief};
use shardstorm_types::event::RigEvent;
use shardstorm_types::{Event, FaultKind, StepKind, Version};

use super::samples::{COLUMNS, column_start, end_of};
use crate::story::{Account, Place, VersionNames, scenario_time};
use crate::wording::plural;

const MOST_SHARDS: usize = 8;

pub(crate) struct Lane {
    pub(crate) name: String,
    pub(crate) bands: Vec<Band>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Band {
    pub(crate) time: Range<i64>,
    pub(crate) shade: Shade,
    /// The longest first. The first that fits is shown.
    pub(crate) labels: Vec<String>,
    /// The times within it at which one version gave way to another.
    pub(crate) seams: Vec<i64>,
    /// Whether its shard could not be read.
    pub(crate) is_down: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shade {
    /// A version that the story names, by its number.
    Named(usize),
    Unnamed,
    Fault,
    FailedReads,
    /// The run was over.
    Ended,
}

impl Band {
    pub(crate) fn new(time: Range<i64>, shade: Shade, labels: Vec<String>) -> Self {
        Self { time, shade, labels, seams: Vec::new(), is_down: false }
    }
}

pub(super) fn all(account: &Account, versions: &[Versions], window: &Range<i64>) -> Vec<Lane> {
    let lane = |name: String, pick: &dyn Fn(&Versions) -> Option<(Version, bool)>| {
        let columns: Vec<_> = versions.iter().map(pick).collect();
        Lane { name, bands: version_bands(&columns, &account.story.names, window) }
    };
    let mut lanes = vec![
        lane("current target".to_owned(), &|at| Some((at.current, true))),
        lane("next target".to_owned(), &|at| Some((at.next, true))),
    ];
    let shards: BTreeSet<_> =
        versions.iter().flat_map(|at| &at.shards).map(|s| (s.shard, s.replica)).collect();
    let has_replicas = shards.iter().any(|&(_, replica)| replica > 1);
    for &(shard, replica) in shards.iter().take(MOST_SHARDS) {
        let name = if has_replicas {
            format!("ch{shard}/r{replica} reads")
        } else {
            format!("ch{shard} reads")
        };
        lanes.push(lane(name, &|at| {
            let own =
                at.shards.iter().find(|each| (each.shard, each.replica) == (shard, replica))?;
            Some((own.version, own.is_serviceable))
        }));
    }
    if versions.len() < COLUMNS {
        let time = end_of(account)..window.end;
        let ended = Band::new(time, Shade::Ended, labels(["the run has ended", "ended"]));
        lanes.iter_mut().for_each(|lane| lane.bands.push(ended.clone()));
    }
    lanes.extend(faults(account, window));
    lanes.push(Lane { name: "failed reads".to_owned(), bands: failed_reads(account, window) });
    lanes
}

fn labels<const N: usize>(labels: [&str; N]) -> Vec<String> {
    labels.map(str::to_owned).into()
}

/// The versions between two that have names make one band. Each column has a version, and whether
/// it could be read.
fn version_bands(
    columns: &[Option<(Version, bool)>],
    names: &VersionNames,
    window: &Range<i64>,
) -> Vec<Band> {
    let kind = |column: &Option<(Version, bool)>| {
        let (version, is_serviceable) = column.filter(|&state| state != (Version::NONE, true))?;
        Some(((version != Version::NONE).then(|| names.place(version)), is_serviceable))
    };
    let mut end = 0;
    let bands = columns.chunk_by(|one, other| kind(one) == kind(other)).filter_map(|same| {
        let first = end;
        end += same.len();
        let (place, is_serviceable) = kind(&same[0])?;
        let seams = (1..same.len()).filter(|&at| same[at - 1] != same[at]);
        let seams = seams.map(|at| column_start(window, first + at)).collect();
        let (shade, mut labels) = match place {
            None => (Shade::Unnamed, labels(["not synced", "none"])),
            Some(Place::At(number)) => (Shade::Named(number), vec![format!("V{number}")]),
            Some(Place::Before(first)) => {
                (Shade::Unnamed, vec![format!("before V{first}"), format!("<V{first}")])
            }
            Some(Place::After(last)) => {
                (Shade::Unnamed, vec![format!("after V{last}"), format!("V{last}+")])
            }
        };
        if !is_serviceable {
            labels.insert(0, format!("{}, unserviceable", labels[0]));
        }
        let time = column_start(window, first)..column_start(window, end);
        Some(Band { time, shade, labels, seams, is_down: !is_serviceable })
    });
    bands.collect()
}

/// Joins the spans that overlap or share a column, and gives each result what its spans carried.
fn join_close<T>(
    mut spans: Vec<(Range<i64>, T)>,
    window: &Range<i64>,
) -> Vec<(Range<i64>, Vec<T>)> {
    let gap = (window.end - window.start) / COLUMNS as i64;
    spans.sort_by_key(|(span, _)| span.start);
    let mut joined = Vec::<(Range<i64>, Vec<T>)>::new();
    for (span, item) in spans {
        match joined.last_mut().filter(|(last, _)| span.start <= last.end + gap) {
            Some((last, items)) => {
                last.end = last.end.max(span.end);
                items.push(item);
            }
            None => joined.push((span, vec![item])),
        }
    }
    joined
}

/// A lane for each kind of fault that took effect.
fn faults(account: &Account, window: &Range<i64>) -> Vec<Lane> {
    let schedule = &account.case.schedule;
    let outcome = account.outcome;
    let mut spans = BTreeMap::new();
    let end = window.end.min(end_of(account));
    let timed =
        outcome.events.iter().map(|record| (scenario_time(record.at, outcome), &record.event));
    for (at, event) in timed.take_while(|&(at, _)| at <= end) {
        match *event {
            Event::Rig(RigEvent::StepBegan { step, kind: StepKind::Fault(kind), .. })
                if outcome.steps[step.0 as usize - 1] == StepFate::TookEffect =>
            {
                spans.insert(step, (kind, at..end));
            }
            Event::Rig(RigEvent::StepEnded { step }) => {
                spans.entry(step).and_modify(|(_, span)| span.end = at);
            }
            _ => {}
        }
    }
    let mut kinds = BTreeMap::<FaultKind, Vec<_>>::new();
    for (step, (kind, span)) in spans {
        kinds.entry(kind).or_default().push((span, &schedule.steps[step.0 as usize - 1]));
    }
    let lanes = kinds.into_iter().map(|(kind, spans)| {
        let bands = join_close(spans, window).into_iter().map(|(time, steps)| {
            let briefs = steps.iter().take(3).map(|step| printable(&step_in_brief(step, schedule)));
            Band::new(time, Shade::Fault, fault_labels(&briefs.collect::<Vec<_>>(), steps.len()))
        });
        Lane { name: kind.to_string(), bands: bands.collect() }
    });
    lanes.collect()
}

/// `briefs` are those of the first few of `count` steps.
fn fault_labels(briefs: &[String], count: usize) -> Vec<String> {
    // The lane gives the kind, and the band the length.
    let words = |brief: &'_ String| -> Vec<String> {
        let says_something = |word: &&str| !word.starts_with("for=") && !word.ends_with(":all");
        brief.split(' ').skip(1).filter(says_something).map(str::to_owned).collect()
    };
    let more = if count > briefs.len() { "; ..." } else { "" };
    let listed = |pick: fn(Vec<String>) -> String| {
        briefs.iter().map(|brief| pick(words(brief))).dedup().join("; ") + more
    };
    let all = [
        briefs.join("; ") + more,
        listed(|words| words.join(" ")),
        listed(|words| {
            let first = words.first().map_or("", String::as_str);
            first.trim_start_matches("target=").trim_start_matches("method=").to_owned()
        }),
        plural(count as u64, "fault"),
        count.to_string(),
    ];
    all.into_iter().filter(|label| !label.trim_matches([';', ' ', '.']).is_empty()).collect()
}

/// A band for each stretch in which some collection's reads keep failing.
fn failed_reads(account: &Account, window: &Range<i64>) -> Vec<Band> {
    let outcome = account.outcome;
    let mut last_failures = BTreeMap::new();
    let mut spans = Vec::new();
    for record in &outcome.events {
        let at = scenario_time(record.at, outcome);
        let Event::Rig(RigEvent::ReadEnded { collection, shards, .. }) = &record.event else {
            continue;
        };
        if window.contains(&at) && shards.iter().any(|shard| shard.result.is_err()) {
            spans.push((last_failures.insert(collection, at).unwrap_or(at)..at, ()));
        } else {
            last_failures.remove(collection);
        }
    }
    let bands = join_close(spans, window).into_iter().map(|(time, reads)| {
        let labels = vec![plural(reads.len() as u64, "failed read"), reads.len().to_string()];
        Band::new(time, Shade::FailedReads, labels)
    });
    bands.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_close_spans_are_drawn_as_one() {
        let spans = vec![(0..50, 'a'), (63..70, 'd'), (10..20, 'b'), (52..60, 'c')];
        let window = 0..2 * COLUMNS as i64;
        assert_eq!(join_close(spans, &window), [(0..60, vec!['a', 'b', 'c']), (63..70, vec!['d'])]);
    }

    #[test]
    fn versions_with_no_name_make_one_band_that_still_has_a_label() {
        let columns = [
            Some((Version(1), true)),
            Some((Version(2), true)),
            None,
            Some((Version::NONE, false)),
        ];
        let bands = version_bands(&columns, &VersionNames::default(), &(0..COLUMNS as i64));
        let told: Vec<_> = bands
            .iter()
            .map(|band| (band.time.clone(), band.labels[0].as_str(), band.seams.len()))
            .collect();
        assert_eq!(told, [(0..2, "before V1", 1), (3..4, "not synced, unserviceable", 0)]);
    }

    #[test]
    fn a_fault_has_ever_shorter_labels() {
        let briefs = ["crash target=querynode:2 for=5s".to_owned()];
        assert_eq!(
            fault_labels(&briefs, 1)[1..],
            ["target=querynode:2", "querynode:2", "1 fault", "1"]
        );
    }
}
