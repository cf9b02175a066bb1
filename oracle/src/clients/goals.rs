//! `missed-goal`. It asks only what clients suffered, so no excuse applies.

use std::time::Duration;

use shardstorm_types::{
    Check, Class, CollectionId, Finding, Goals, Mechanism, Signature, Span, Subject, Timestamp,
};

use super::ClientRecord;
use super::outages::Outage;

impl ClientRecord {
    /// `found` has the run's other findings. Where the scenario states no goals, an outage is not
    /// told a second time beside a defect that has harmed the run.
    pub(crate) fn missed_goals(
        &self,
        stated: Option<Goals>,
        found: &[Finding],
        now: Timestamp,
    ) -> Vec<Finding> {
        let is_defect = |finding: &Finding| {
            finding.signature.class() == Class::Harm && !finding.signature.is_sizing_result()
        };
        let goals = stated.unwrap_or_default();
        let (mut missed, has_defect) = (Vec::new(), found.iter().any(is_defect));
        if stated.is_some() || !has_defect {
            missed.extend(self.never_served(now));
            missed.extend(self.worst_outage(goals, has_defect));
        }
        missed.extend(self.too_many_failed_reads(goals));
        missed.extend(self.too_many_denied_writes(goals));
        missed
    }

    fn never_served(&self, now: Timestamp) -> Option<Finding> {
        let (subject, detail) = match self.unserved.first() {
            Some(&id) => (Subject::collection(id), format!("the first load of {id} never ended")),
            None if self.has_served => return None,
            None => (Subject::default(), "no collection was ever loaded".to_owned()),
        };
        Some(miss(Mechanism::NeverServed, now, subject, format!("{detail}, so reads never began")))
    }

    /// Beside a defect, an outage that never ends counts only by its length.
    fn worst_outage(&self, goals: Goals, has_defect: bool) -> Option<Finding> {
        let missed = self.outages.iter().filter_map(|&(id, outage)| {
            let outage = Outage { is_endless: outage.is_endless && !has_defect, ..outage };
            Some((id, outage, describe_excess(id, outage, goals)?))
        });
        let (id, outage, detail) =
            missed.max_by_key(|(_, outage, _)| (outage.is_endless, outage.lasted))?;
        Some(miss(
            Mechanism::Outage,
            outage.began_at + outage.lasted,
            Subject::collection(id),
            detail,
        ))
    }

    fn too_many_failed_reads(&self, goals: Goals) -> Option<Finding> {
        let (failed, all) = (self.reads.failed, self.reads.ok + self.reads.failed);
        let limit = goals.failed_reads.filter(|&limit| failed as f64 > limit * all as f64)?;
        let (at, id) = self.first_failed_read?;
        let detail =
            format!("{failed} of {all} reads failed, and the goal allows {}", at_most(limit));
        Some(miss(Mechanism::FailedReads, at, Subject::collection(id), detail))
    }

    fn too_many_denied_writes(&self, goals: Goals) -> Option<Finding> {
        let denied = self.planned_writes.denied;
        let all = self.planned_writes.accepted + denied;
        let is_missed = denied.0 as f64 > goals.denied_writes * all.0 as f64;
        let (at, channel) = self.first_denied_write.filter(|_| is_missed)?;
        let detail = format!(
            "with no fault in force, {denied} of {all} of writes were denied, and the goal allows {}",
            at_most(goals.denied_writes)
        );
        Some(miss(Mechanism::DeniedWrites, at, Subject::channel(channel), detail))
    }
}

/// `None` if the outage is within the goals.
fn describe_excess(id: CollectionId, outage: Outage, goals: Goals) -> Option<String> {
    let goal = |limit: Duration| match limit.is_zero() {
        true => "none".to_owned(),
        false => Span(limit).to_string(),
    };
    let lasted = Span(outage.lasted);
    if outage.is_endless {
        Some(format!("reads of {id} failed or hung for the last {lasted} of the run"))
    } else if outage.planned > goals.planned_outage {
        Some(format!(
            "with no fault in force, reads of {id} failed or hung for {}, and the goal allows {}",
            Span(outage.planned),
            goal(goals.planned_outage)
        ))
    } else {
        let limit =
            goals.longest_outage.filter(|&limit| outage.met_fault && outage.lasted > limit)?;
        Some(format!(
            "after a fault, reads of {id} failed or hung for {lasted}, and the goal allows {}",
            goal(limit)
        ))
    }
}

fn at_most(share: f64) -> String {
    if share == 0.0 { "none".to_owned() } else { format!("a share of {share}") }
}

fn miss(mechanism: Mechanism, at: Timestamp, subject: Subject, detail: String) -> Finding {
    let signature = Signature::by(Check::MissedGoal, mechanism);
    Finding { signature, at, subject, detail, waits: Vec::new() }
}
