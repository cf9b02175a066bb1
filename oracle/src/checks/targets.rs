//! `progressing-target-replaced`, `refresh-outside-observer` and `bad-promotion`.

use std::collections::BTreeMap;
use std::time::Duration;

use shardstorm_types::event::{CoordEvent, RefreshReason};
use shardstorm_types::{
    Check, CollectionId, Event, Mechanism, Record, SegmentId, Span, Subject, Timestamp, Version,
};

use super::Findings;
use crate::model::{ClusterModel, Next};

#[derive(Default)]
pub(super) struct TargetChecks(BTreeMap<CollectionId, Notes>);

#[derive(Default)]
struct Notes {
    /// Whether only the timer can account for the last refresh, whatever reason it gave.
    is_by_timer: bool,
    /// When the last refresh began, and the last that brought a target.
    began_at: Timestamp,
    pulled_at: Timestamp,
    /// When a load last got ErrSegmentNotFound.
    error_at: Option<Timestamp>,
    /// How long before the timer's last refresh began next had made progress. A pull can take
    /// long, and progress during it is not held against the decision.
    progress_before_expiry: Option<Duration>,
    /// A version of next, and a segment of it that a load could not find.
    not_found: Option<(Version, SegmentId)>,
    /// The version that the observer last checked, and what was known not to load by then.
    checked: (Version, Option<SegmentId>),
}

impl TargetChecks {
    pub(super) fn observe(&mut self, record: &Record, model: &ClusterModel, out: &mut Findings) {
        let Event::Coord(event) = &record.event else { return };
        let settings = &model.settings;
        match *event {
            CoordEvent::RefreshBegan { collection, reason } => {
                let (next, notes) = (model.next(collection), self.notes(collection));
                notes.is_by_timer = match reason {
                    RefreshReason::Expired => true,
                    RefreshReason::Missing => next.is_some(),
                    RefreshReason::Stale => notes.error_at.is_none_or(|at| at < notes.pulled_at),
                    _ => false,
                };
                notes.began_at = record.at;
                notes.progress_before_expiry =
                    next.and_then(Next::rose_at).map(|at| record.at.since(at));
            }
            CoordEvent::NextInstalled {
                collection,
                reason: RefreshReason::Expired | RefreshReason::Missing | RefreshReason::Stale,
                ref segments,
                ..
            } => {
                let notes = self.notes(collection);
                notes.pulled_at = notes.began_at;
                // A first load goes on undisturbed if it is given the same segments again.
                let is_same_load = model.collections.get(&collection).is_some_and(|own| {
                    !own.has_served
                        && own.next.as_ref().is_some_and(|next| next.segments == *segments)
                });
                let window = settings
                    .next_target_survive_time
                    .saturating_sub(settings.update_next_target_interval);
                if let Some(ago) = notes
                    .progress_before_expiry
                    .filter(|&ago| notes.is_by_timer && ago < window && !is_same_load)
                {
                    let detail = format!(
                        "the timer replaced the next target of {collection} {} after more of it had loaded",
                        Span(ago)
                    );
                    let subject = Subject::collection(collection);
                    out.add(Check::ProgressingTargetReplaced, subject, detail);
                }
            }
            CoordEvent::NextInstalled { collection, reason: RefreshReason::Scheduler, .. } => {
                let detail = format!(
                    "the scheduler, not the observer, replaced the next target of {collection}"
                );
                out.add(Check::RefreshOutsideObserver, Subject::collection(collection), detail);
            }
            CoordEvent::SegmentNotFoundSeen { collection, segment } => {
                self.notes(collection).error_at = Some(record.at);
                if let Some(next) = model.next(collection).filter(|next| next.contains(segment)) {
                    self.notes(collection).not_found = Some((next.version, segment));
                }
            }
            CoordEvent::ReadinessChecked { collection, version } => {
                let notes = self.notes(collection);
                notes.checked =
                    (version, notes.not_found.filter(|seen| seen.0 == version).map(|seen| seen.1));
            }
            CoordEvent::Promoted { collection, version } => {
                self.check_promotion(collection, version, |_| true, model, out)
            }
            CoordEvent::ShardsPromoted { collection, version, ref channels } => {
                let is_promoted = |id: &SegmentId| {
                    model.segments.get(id).is_some_and(|s| channels.contains(&s.channel))
                };
                self.check_promotion(collection, version, is_promoted, model, out)
            }
            _ => {}
        }
    }

    fn notes(&mut self, collection: CollectionId) -> &mut Notes {
        self.0.entry(collection).or_default()
    }

    fn check_promotion(
        &mut self,
        collection: CollectionId,
        version: Version,
        is_promoted: impl Fn(&SegmentId) -> bool,
        model: &ClusterModel,
        out: &mut Findings,
    ) {
        let (checked, segment) = self.notes(collection).checked;
        let mut segment = segment.filter(&is_promoted);
        let (mechanism, what) = match segment {
            _ if checked != version => {
                (Mechanism::UncheckedVersion, "the observer had checked another version".to_owned())
            }
            Some(segment) => (
                Mechanism::KnownUnloadable,
                format!("a load of its {segment} had got ErrSegmentNotFound"),
            ),
            None => {
                segment = absent_segments(collection, model).find(is_promoted);
                let Some(segment) = segment else { return };
                (Mechanism::NotResident, format!("no node holds its {segment}"))
            }
        };
        let detail = format!("a target of {collection} became current although {what}");
        let subject = Subject { segment, ..Subject::collection(collection) };
        out.add_by(Check::BadPromotion, mechanism, subject, detail);
    }
}

/// The segments of next that no node holds. One that a node did hold counts as long as dist has it,
/// since the coordinator cannot know better. Other checks limit how long that is.
fn absent_segments(id: CollectionId, model: &ClusterModel) -> impl Iterator<Item = SegmentId> {
    let named = model.next(id).into_iter().flat_map(|next| &next.segments);
    let mut held = model.locations.copies(id).map(|(segment, _)| segment).peekable();
    named.copied().filter(move |&segment| {
        while held.next_if(|&other| other < segment).is_some() {}
        let was_loaded = || model.segments.get(&segment).is_some_and(|known| known.was_loaded);
        held.peek() != Some(&segment) && !(model.coord.is_reported(segment) && was_loaded())
    })
}
