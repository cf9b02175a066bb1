//! The few events of a run that bear on one subject, in words.

mod accounts;
mod narrator;
mod parting;
mod selection;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;
use shardstorm_chaos::Outcome;
use shardstorm_chaos::cases::{Moment, RecordedFailure};
use shardstorm_oracle::{Oracle, Versions};
use shardstorm_scenarios::{Case, Schedule, printable};
use shardstorm_types::event::{CoordEvent, MetaEvent, NodeEvent};
use shardstorm_types::{CollectionId, Event, Record, Subject, Timestamp, Version};

pub(crate) use self::accounts::{Account, Accounts};
use self::narrator::Narrator;
use self::selection::{Line, Relevance};

const MOST_SHARDS: usize = 8;
/// A placeholder in a line's text for a version, whose name is known only once the lines have been
/// selected. A user's text cannot contain it, because control characters are escaped first.
const VERSION: char = '\u{1}';

/// Short names for the few versions that matter, in their order: V1, V2...
#[derive(Clone, Debug, Default)]
pub(crate) struct VersionNames {
    numbers: BTreeMap<Version, usize>,
    /// The highest number in use, here or in the other run of a pair.
    highest: usize,
}

/// Where a version stands among those with names, by their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    At(usize),
    After(usize),
    Before(usize),
}

impl VersionNames {
    pub(crate) fn place(&self, version: Version) -> Place {
        match self.numbers.range(..=version).next_back() {
            Some((&named, &number)) if named == version => Place::At(number),
            Some((_, &number)) => Place::After(number),
            None => Place::Before(self.numbers.values().next().copied().unwrap_or(1)),
        }
    }

    fn name(&self, version: Version) -> String {
        self.numbers.get(&version).map_or("none".to_owned(), |number| format!("V{number}"))
    }

    fn add(&mut self, version: Version) {
        self.numbers.entry(version).or_insert_with(|| {
            self.highest += 1;
            self.highest
        });
    }

    /// The names that another run inherits: those of the versions from before its events differ.
    fn shared(&self, own: &Outcome, other: &Outcome) -> Self {
        let common = own.events.iter().zip(&other.events).take_while(|(one, other)| one == other);
        let installed = common.filter_map(|(record, _)| match record.event {
            Event::Coord(CoordEvent::NextInstalled { version, .. }) => {
                Some((version, *self.numbers.get(&version)?))
            }
            _ => None,
        });
        Self { numbers: installed.collect(), highest: self.highest }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct StoryEvent {
    /// In scenario time.
    pub(crate) at_ms: i64,
    pub(crate) text: String,
}

pub(crate) struct Story {
    pub(crate) events: Vec<StoryEvent>,
    /// As in `current V1, ch1 V2, next V3`, where the story ends.
    pub(crate) versions: Option<String>,
    pub(crate) names: VersionNames,
    pub(crate) subject: Subject,
    /// Where it ends, in scenario time. For a failure, that is its moment.
    pub(crate) at_ms: i64,
}

/// Negative in the warm-up.
pub(crate) fn scenario_time(at: Timestamp, outcome: &Outcome) -> i64 {
    at.0 as i64 - outcome.time_zero.0 as i64
}

pub(crate) fn fresh_oracle(case: &Case) -> Oracle {
    let settings = case.schedule.settings(&case.setup.behavior);
    Oracle::new(Arc::new(settings), case.schedule.cluster.latency.1)
}

fn oracle_after(case: &Case, events: &[Record]) -> Oracle {
    let mut oracle = fresh_oracle(case);
    for record in events {
        oracle.observe(record);
    }
    oracle
}

fn narrate(case: &Case, outcome: &Outcome, events: &[Record], subject: Subject) -> Vec<Line> {
    let mut narrator = Narrator::new(&case.schedule, outcome, subject);
    events.iter().filter_map(|record| narrator.tell(record)).collect()
}

impl Story {
    pub(crate) fn of_failure(case: &Case, recorded: &RecordedFailure) -> Self {
        let outcome = &recorded.outcome;
        let events = &outcome.events[..recorded.events_before];
        let oracle = oracle_after(case, events);
        let (mut subject, at) = match &recorded.moment {
            Moment::Finding(finding) => (finding.subject, finding.at),
            Moment::Probe(_) => {
                events.last().map(|last| (subject_of(last), last.at)).unwrap_or_default()
            }
        };
        if subject.segment.is_none() {
            subject.segment = subject.channel.and_then(|shard| oracle.unreadable_segment(shard));
        }
        let lines = narrate(case, outcome, events, subject);
        Self::of((case, outcome), lines, &oracle, (subject, at), VersionNames::default())
    }

    /// What became of a failure's subject in a run that lacks the failure. A segment is followed to
    /// its last event, since a cure often only puts its release off.
    pub(crate) fn of_cure(case: &Case, outcome: &Outcome, failing: Option<&Account>) -> Self {
        let names = failing.map(|failing| failing.story.names.shared(failing.outcome, outcome));
        let failure = failing.map(|failing| &failing.story);
        let subject = failure.map_or(Subject::collection(CollectionId(1)), |story| story.subject);
        let mut lines = narrate(case, outcome, &outcome.events, subject);
        let last = lines.iter().rfind(|line| line.is_of_segment);
        let moment =
            failure.map(|story| Timestamp(outcome.time_zero.0.saturating_add_signed(story.at_ms)));
        let end = Timestamp(0) + outcome.simulated;
        let until = last.map(|line| line.at).max(moment).map_or(end, |until| until.min(end));
        lines.retain(|line| {
            line.at <= until && (line.relevance != Relevance::Background || failure.is_none())
        });
        let events = &outcome.events[..outcome.events.partition_point(|record| record.at <= until)];
        let oracle = oracle_after(case, events);
        Self::of((case, outcome), lines, &oracle, (subject, until), names.unwrap_or_default())
    }

    fn of(
        (case, outcome): (&Case, &Outcome),
        lines: Vec<Line>,
        oracle: &Oracle,
        (subject, at): (Subject, Timestamp),
        mut names: VersionNames,
    ) -> Self {
        let versions = oracle.versions(subject.collection.unwrap_or(CollectionId(1)));
        let lines = selection::select(lines);
        let shards = versions.shards.iter().take(MOST_SHARDS).map(|shard| shard.version);
        let mentioned = lines.iter().flat_map(|line| line.versions.iter().copied());
        let mut named: BTreeSet<_> =
            mentioned.chain(shards).chain([versions.current, versions.next]).collect();
        named.remove(&Version::NONE);
        named.into_iter().for_each(|version| names.add(version));
        let events = lines.into_iter().map(|line| {
            let named = |text: String, &version| text.replacen(VERSION, &names.name(version), 1);
            let text = line.versions.iter().fold(line.text, named);
            StoryEvent { at_ms: scenario_time(line.at, outcome), text: tidy(&text, &case.schedule) }
        });
        Self {
            events: events.collect(),
            versions: describe_versions(&versions, &names),
            names,
            subject,
            at_ms: scenario_time(at, outcome),
        }
    }
}

/// A probe has no subject of its own, so the event that fired it gives one.
fn subject_of(record: &Record) -> Subject {
    use CoordEvent as C;
    use NodeEvent as N;
    match record.event {
        Event::Coord(
            C::NextInstalled { collection, .. }
            | C::RefreshFailed { collection, .. }
            | C::ReleasesWithheld { collection, .. }
            | C::CurrentRestored { collection, .. },
        ) => Subject::collection(collection),
        Event::Coord(C::SegmentNotFoundSeen { collection, segment }) => {
            Subject { segment: Some(segment), ..Subject::collection(collection) }
        }
        Event::Coord(C::TaskAdmitted { ref task, .. } | C::DropRejected { ref task, .. }) => {
            Subject { segment: task.key.segment(), ..Subject::channel(task.channel) }
        }
        Event::Node(
            N::LoadRefused { channel, segment, .. }
            | N::GrowingReleased { channel, segment }
            | N::RouteRemoved { channel, segment, .. },
        ) => Subject::segment(channel, segment),
        Event::Node(N::DelegatorRefused { channel, .. })
        | Event::Meta(MetaEvent::WritesLimited { channel, .. }) => Subject::channel(channel),
        Event::Node(N::TransferBegan { segment } | N::DropFailed { segment, .. }) => {
            Subject { segment: Some(segment), ..Subject::collection(CollectionId(1)) }
        }
        _ => Subject::collection(CollectionId(1)),
    }
}

/// Makes a line printable. With one collection, `ch2 of collection 1` says no more than `ch2`.
pub(crate) fn tidy(line: &str, schedule: &Schedule) -> String {
    match schedule.collections.len() {
        1 => printable(line).replace(" of collection 1", "").replace(" in collection 1", ""),
        _ => printable(line),
    }
}

fn describe_versions(versions: &Versions, names: &VersionNames) -> Option<String> {
    let has_replicas = versions.shards.iter().any(|shard| shard.replica > 1);
    let shards = versions.shards.iter().take(MOST_SHARDS).map(|shard| {
        let replica = if has_replicas { format!("/r{}", shard.replica) } else { String::new() };
        let state = if shard.is_serviceable { "" } else { " (unserviceable)" };
        format!(" ch{}{replica} {}{state},", shard.shard, names.name(shard.version))
    });
    let current = names.name(versions.current);
    let next = names.name(versions.next);
    (*versions != Versions::default())
        .then(|| format!("current {current},{} next {next}", shards.collect::<String>()))
}
