//! `not-converged`: finds each collection that has stalled, and has it diagnosed.

use std::collections::BTreeSet;
use std::time::Duration;

use shardstorm_types::event::Phase;
use shardstorm_types::{Cause, CollectionId, Signature, Span, Subject};

use super::Oracle;
use crate::changes::{Change, Pending};
use crate::diagnosis::{Stall, Symptom};
use crate::exact::flaws;
use crate::model::Collection;

impl Oracle {
    /// Ends the present phase, with `not-converged` for each collection that has not reached its goal.
    pub fn judge_phase(&mut self) {
        self.end_instant();
        let up_to = if self.phase == Phase::Settle { Phase::Duration } else { self.phase };
        let mut symptoms = self.symptoms_of(|change| change.phase <= up_to);
        if self.phase != Phase::Settle {
            symptoms.extend(flaws(&self.model).map(|flaw| self.symptom(flaw, Duration::MAX)));
        }
        // A warm-up is only judged when it has stalled, which it can do before anything is loaded.
        let is_explained = self.model.collections.values().any(|each| each.is_given_up);
        if symptoms.is_empty() && self.phase == Phase::WarmUp && !is_explained {
            let flaw = (Subject::default(), "the cluster does not serve".to_owned());
            symptoms.push(self.symptom(flaw, Duration::MAX));
        }
        self.report_stalls(symptoms, &format!("{} ended", self.phase));
    }

    /// Returns whether a change or a drain has been open for longer than `limit`, which is then
    /// `not-converged`.
    pub fn judge_deadline(&mut self, limit: Duration) -> bool {
        let model = &self.model;
        let mut symptoms = self.symptoms_of(|change| model.now.since(change.opened_at) > limit);
        for (&id, node) in &model.nodes {
            let Some(age) =
                node.draining_since.map(|since| model.now.since(since)).filter(|&age| age > limit)
            else {
                continue;
            };
            let text = format!("{} has drained for {}", node.host, Span(age));
            symptoms.extend(node.channels().map(|channel| {
                self.symptom((Subject::channel(channel).on(id), text.clone()), age)
            }));
        }
        let is_late = !symptoms.is_empty();
        self.report_stalls(symptoms, &format!("the limit of {} passed", Span(limit)));
        is_late
    }

    /// Whether some collection waits for data that fits on none of its nodes.
    pub fn lacks_room(&self) -> bool {
        let (model, history) = (&self.model, &self.history);
        let mut seen = BTreeSet::new();
        self.symptoms_of(|_| true).iter().any(|symptom| {
            let id = symptom.subject.collection.unwrap_or_default();
            model.collections.get(&id).filter(|_| seen.insert(id)).is_some_and(|collection| {
                let stall = Stall { model, history, id, collection, symptom };
                stall.diagnose().cause == Cause::InsufficientCapacity
            })
        })
    }

    /// Finds the cause before the release frees the memory and ends the tasks that show it.
    pub(super) fn judge_given_up(&mut self, id: CollectionId) {
        let mut symptoms = self.symptoms_of(|_| true);
        symptoms.retain(|symptom| symptom.subject.collection == Some(id));
        let unfinished = (Subject::collection(id), format!("the load of {id} has not finished"));
        symptoms.push(self.symptom(unfinished, Duration::MAX));
        self.report_stalls(symptoms, &format!("the coordinator gave up the load of {id}"));
    }

    /// Of the oldest changes, for as long as they are late.
    fn symptoms_of(&self, is_late: impl Fn(&Change) -> bool) -> Vec<Symptom> {
        let model = &self.model;
        let late = self.changes.open().take_while(|change| is_late(change));
        let waits =
            late.flat_map(|change| change.all_pending(model).into_iter().map(move |p| (change, p)));
        let symptom = |(change, pending): (&Change, Pending)| Symptom {
            subject: pending.subject(),
            text: change.describe(pending, model),
            age: model.now.since(change.opened_at),
            pending: Some(pending),
            advanced_at: change.advanced_at,
            idle: model.time_without_loads().saturating_sub(change.idle_before),
        };
        waits.map(symptom).collect()
    }

    /// One that no open change accounts for.
    fn symptom(&self, (subject, text): (Subject, String), age: Duration) -> Symptom {
        let advanced_at = subject.collection.and_then(|id| self.history.advanced_at.get(&id));
        let advanced_at = advanced_at.copied().unwrap_or_default();
        Symptom { subject, text, age, pending: None, advanced_at, idle: Duration::ZERO }
    }

    /// Diagnoses each collection by its first symptom. `moment` is a clause, such as `settle ended`.
    fn report_stalls(&mut self, mut symptoms: Vec<Symptom>, moment: &str) {
        let (model, unknown, mut seen) = (&self.model, Collection::default(), BTreeSet::new());
        symptoms.retain(|symptom| seen.insert(symptom.subject.collection));
        for symptom in symptoms {
            let id = symptom.subject.collection.unwrap_or_default();
            let collection = model.collections.get(&id).unwrap_or(&unknown);
            let stall = Stall { model, history: &self.history, id, collection, symptom: &symptom };
            let mut diagnosis = stall.diagnose();
            let Symptom { subject, text, .. } = symptom;
            let detail = match (diagnosis.cause, diagnosis.waits.last()) {
                (Cause::Unknown, _) | (_, None) => format!("when {moment}, {text}"),
                (_, Some(root)) => format!("{moment} before the cluster converged: {root}"),
            };
            diagnosis.waits.insert(0, text);
            let signature = Signature::not_converged(diagnosis.cause);
            let subject = diagnosis.subject.unwrap_or(subject);
            self.findings.add_with_waits(signature, subject, detail, diagnosis.waits);
        }
    }
}
