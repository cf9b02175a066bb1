//! Finds the first decision at which a failing run and its cured twin part.

use std::collections::BTreeMap;

use shardstorm_chaos::Outcome;
use shardstorm_scenarios::Schedule;
use shardstorm_types::event::{
    CoordEvent, NodeEvent, RefreshReason, RouteLoss, TaskEnd, TaskFacts, TaskKind,
};
use shardstorm_types::{CollectionId, Event, Record, SegmentId, TaskId, Version};

use super::narrator::WITHHOLDS;
use super::{StoryEvent, scenario_time, tidy};
use crate::node_names::NodeNames;
use crate::wording::clock;

/// Two runs with one warm-up keep step until a switch matters, but for the time of a few calls.
const IN_STEP_MS: u64 = 2000;
/// Otherwise their loops are out of phase, the slowest of them by up to its period of 10 s.
const OUT_OF_STEP_MS: u64 = 15_000;

#[derive(Clone, Debug, PartialEq, Eq)]
struct Decision {
    at_ms: i64,
    /// What was decided, without the nodes, which any change in timing shuffles.
    key: String,
    text: String,
}

/// What must be remembered of a run to put its decisions into words.
#[derive(Default)]
struct Reader {
    names: NodeNames,
    tasks: BTreeMap<TaskId, TaskFacts>,
    next: BTreeMap<CollectionId, Vec<SegmentId>>,
    current: BTreeMap<CollectionId, Vec<SegmentId>>,
    withheld: BTreeMap<CollectionId, u32>,
}

impl Reader {
    /// The key and the text of the decision that an event is, if it is one.
    fn read(&mut self, record: &Record) -> Option<(String, String)> {
        self.names.observe(record);
        match &record.event {
            Event::Coord(event) => self
                .of_targets(event)
                .map(|text| (text.clone(), text))
                .or_else(|| self.of_tasks(event)),
            Event::Node(event) => {
                of_node(event).map(|what| (what.clone(), format!("{} {what}", record.host)))
            }
            _ => None,
        }
    }

    fn of_targets(&mut self, event: &CoordEvent) -> Option<String> {
        use CoordEvent as E;
        Some(match *event {
            E::NextInstalled { collection, reason, ref segments, .. } => {
                self.next.insert(collection, segments.clone());
                let who = match reason {
                    RefreshReason::Missing | RefreshReason::ShardsPromoted => return None,
                    RefreshReason::Expired => "the timer replaces the",
                    RefreshReason::Stale => "the observer replaces the stale",
                    RefreshReason::Scheduler => "the scheduler itself replaces the",
                    RefreshReason::Trimmed => "the observer cuts down the",
                };
                format!("{who} next target of {collection}")
            }
            E::NextMarkedStale { collection, .. } => {
                format!("the scheduler marks the next target of {collection} as stale")
            }
            E::Promoted { collection, .. } => {
                // An idle observer promotes the same segments again and again.
                let next = self.next.remove(&collection)?;
                (self.current.insert(collection, next.clone()) != Some(next))
                    .then(|| format!("a new target of {collection} becomes current"))?
            }
            E::ShardsPromoted { collection, .. } => {
                format!("some shards of {collection} are promoted without the others")
            }
            E::CurrentRestored { collection, version } => {
                let has = if version == Version::NONE { "no" } else { "the saved" };
                format!("the coordinator starts with {has} current target of {collection}")
            }
            E::ReleasesWithheld { collection, copies } => {
                (self.withheld.insert(collection, copies).unwrap_or(0) < copies)
                    .then(|| WITHHOLDS.to_owned())?
            }
            _ => return None,
        })
    }

    fn of_tasks(&mut self, event: &CoordEvent) -> Option<(String, String)> {
        let (task, verb, end) = match event {
            CoordEvent::TaskAdmitted { id, task } => {
                self.tasks.insert(*id, task.clone());
                (task.clone(), "admits", None)
            }
            CoordEvent::DropRejected { task, .. } => (task.clone(), "rejects", None),
            CoordEvent::TaskEnded { id, end } => match (self.tasks.remove(id)?, end) {
                (_, TaskEnd::Succeeded) => return None,
                (task, TaskEnd::Failed(error)) => (task, "fails", Some(error)),
                (task, TaskEnd::Cancelled(error)) => (task, "cancels", Some(error)),
            },
            _ => return None,
        };
        let why = end.map(|error| format!(", with {error}")).unwrap_or_default();
        let words = |task: String| format!("the scheduler {verb} a task to {task}{why}");
        let text = words(task.describe(|node| self.names.name(node)));
        // Where a drop is sent is a decision of its own.
        let is_drop = task.kind == TaskKind::DropIndex;
        Some((if is_drop { text.clone() } else { words(task.describe(|_| String::new())) }, text))
    }
}

fn of_node(event: &NodeEvent) -> Option<String> {
    Some(match event {
        NodeEvent::SegmentReleased { segment } => format!("releases {segment}"),
        NodeEvent::DelegatorStopped { channel } => format!("stops its delegator of {channel}"),
        NodeEvent::DropForwardFailed { segment, error, .. } => {
            format!("forwards a drop for {segment} to a worker that answers {error}")
        }
        NodeEvent::RouteRemoved { segment, why: RouteLoss::Offline, .. } => {
            format!("takes the route of {segment} offline")
        }
        _ => return None,
    })
}

fn decisions(outcome: &Outcome) -> Vec<Decision> {
    let mut reader = Reader { names: NodeNames::of_run(&outcome.events), ..Reader::default() };
    let decisions = outcome.events.iter().filter_map(|record| {
        let (key, text) = reader.read(record)?;
        Some(Decision { at_ms: scenario_time(record.at, outcome), key, text })
    });
    decisions.collect()
}

/// When and how the runs part, if they do so by `failed_at_ms`.
pub(super) fn parting(
    schedule: &Schedule,
    failing: &Outcome,
    cured: &Outcome,
    failed_at_ms: i64,
) -> Option<StoryEvent> {
    let slack = if failing.time_zero == cured.time_zero { IN_STEP_MS } else { OUT_OF_STEP_MS };
    let (failing, cured) = (decisions(failing), decisions(cured));
    // A race may turn on less than the slack.
    let told = [slack, 0]
        .into_iter()
        .find_map(|slack| first_difference(&failing, &cured, failed_at_ms, slack))?;
    Some(StoryEvent { text: tidy(&told.text, schedule), ..told })
}

fn first_difference(
    failing: &[Decision],
    cured: &[Decision],
    until_ms: i64,
    slack: u64,
) -> Option<StoryEvent> {
    let span = if until_ms > 0 { 0 } else { i64::MIN }..=until_ms;
    let unmatched = |own: &[Decision], other: &[Decision]| {
        let mut times = BTreeMap::<&str, Vec<i64>>::new();
        other
            .iter()
            .for_each(|decision| times.entry(&decision.key).or_default().push(decision.at_ms));
        own.iter().filter(|decision| span.contains(&decision.at_ms)).find_map(|decision| {
            let times = times.get(decision.key.as_str()).map_or(&[][..], Vec::as_slice);
            let next =
                times.get(times.partition_point(|&at| at < decision.at_ms - slack as i64)).copied();
            next.is_none_or(|at| at.abs_diff(decision.at_ms) > slack)
                .then(|| (decision.clone(), next))
        })
    };
    let sides = [("failing", unmatched(failing, cured)), ("cured", unmatched(cured, failing))];
    let [mut first, mut second] = sides;
    let time =
        |side: &(&str, Option<(Decision, _)>)| side.1.as_ref().map_or(i64::MAX, |own| own.0.at_ms);
    if time(&second) < time(&first) {
        (first, second) = (second, first);
    }
    let (decision, later) = first.1?;
    let instead = second.1.filter(|(other, _)| {
        other.key != decision.key && other.at_ms.abs_diff(decision.at_ms) <= slack
    });
    let mut parts = [(first.0, decision.text), (second.0, "that does not happen".to_owned())];
    match (instead, later) {
        (Some((instead, _)), _) => {
            parts[1].1 = instead.text;
            parts.sort_by_key(|(run, _)| *run != "failing");
        }
        (None, Some(at_ms)) => parts[1].1 = format!("that waits until {}", clock(at_ms)),
        (None, None) => {}
    }
    let text = parts.map(|(run, what)| format!("In the {run} run, {what}.")).join(" ");
    Some(StoryEvent { at_ms: decision.at_ms, text })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(decisions: &[(i64, &str)]) -> Vec<Decision> {
        let decision = |&(at_ms, key): &(i64, &str)| Decision {
            at_ms,
            key: key.to_owned(),
            text: key.to_owned(),
        };
        decisions.iter().map(decision).collect()
    }

    #[test]
    fn a_shuffle_is_no_parting_and_a_decision_that_is_put_off_or_replaced_is() {
        let failing = run(&[(-9000, "warm"), (1000, "a"), (1100, "b"), (30_000, "release")]);
        let text = |cured: &[(i64, &str)]| {
            let cured = run(&[&[(1050, "b"), (1200, "a")], cured].concat());
            first_difference(&failing, &cured, 31_000, IN_STEP_MS)
                .map(|told| (told.at_ms, told.text))
        };
        let parted = |other| {
            Some((30_000, format!("In the failing run, release. In the cured run, {other}.")))
        };
        assert_eq!(text(&[(30_500, "release"), (40_000, "late")]), None);
        assert_eq!(text(&[]), parted("that does not happen"));
        assert_eq!(text(&[(90_000, "release")]), parted("that waits until 1:30.0"));
        assert_eq!(text(&[(30_000, "hold")]), parted("hold"));
        assert_eq!(
            text(&[(9000, "hold")]).unwrap().1,
            "In the cured run, hold. In the failing run, that does not happen."
        );
    }
}
