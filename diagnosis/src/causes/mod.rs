//! Finds the causes in the evidence, and puts the first failure before its effects.
//!
//! A healthy cluster logs errors all day. So a failure is an alarm only if it lasts, or if the logs
//! do not show it to be over.

mod balance;
mod clients;
mod loads;
mod nodes;
mod targets;

use std::cmp::Reverse;
use std::mem::discriminant;

use itertools::Itertools;
use shardstorm_summary::diagnosis::{Certainty, Incident, IncidentKind, Passed};

use crate::episode::Episode;
use crate::evidence::Evidence;
use crate::sign::Sign;

/// A failure that goes on for this many seconds is an alarm, even if it then ends.
const LASTING: f64 = 60.0;
/// Failures with no more seconds than this between them are one incident.
const ONE_INCIDENT: f64 = 900.0;

#[derive(Debug)]
pub(crate) struct Finding<'a> {
    pub(crate) cause: Incident,
    pub(crate) certainty: Certainty,
    pub(crate) episode: Episode<'a>,
    /// The lines to show, of which the first is the most telling.
    pub(crate) proof: Vec<&'a Sign>,
}

pub(crate) struct Findings<'a> {
    evidence: &'a Evidence,
    found: Vec<Finding<'a>>,
    passed: Vec<Passed>,
}

/// One finding of each kind at most, and the failures that were soon over.
pub(crate) fn find(evidence: &Evidence) -> (Vec<Finding<'_>>, Vec<Passed>) {
    let mut findings = Findings { evidence, found: Vec::new(), passed: Vec::new() };
    for rules in [loads::find, nodes::find, targets::find, balance::find, clients::find] {
        rules(&mut findings);
    }
    let Findings { found, mut passed, .. } = findings;
    let found = ranked(found);
    passed.retain(|own| found.iter().all(|finding| finding.cause.kind() != own.cause));
    (found, passed)
}

impl<'a> Findings<'a> {
    fn add(
        &mut self,
        cause: Incident,
        certainty: Certainty,
        episode: Episode<'a>,
        proof: Vec<&'a Sign>,
    ) {
        self.found.push(Finding { cause, certainty, episode, proof });
    }

    fn note_passed(&mut self, cause: IncidentKind, episode: &Episode<'_>) {
        let longest_ms = (episode.seconds() * 1000.0) as u64;
        match self.passed.iter_mut().find(|own| own.cause == cause) {
            Some(own) => {
                own.times += 1;
                own.longest_ms = own.longest_ms.max(longest_ms);
            }
            None => self.passed.push(Passed { cause, times: 1, longest_ms }),
        }
    }

    /// The latest episode that is an alarm. One with times says more than a client's error.
    fn alarm(
        &mut self,
        cause: IncidentKind,
        episodes: Vec<Episode<'a>>,
        is_over: impl Fn(&Episode<'a>) -> bool,
    ) -> Option<Episode<'a>> {
        let has_passed = |episode: &Episode<'a>| {
            episode.signs().all(|sign| sign.is_timed)
                && episode.seconds() < LASTING
                && is_over(episode)
        };
        let (passed, alarms): (Vec<_>, Vec<_>) = episodes.into_iter().partition(has_passed);
        passed.iter().for_each(|episode| self.note_passed(cause, episode));
        alarms.into_iter().max_by_key(|episode| (episode.is_timed(), episode.last().at))
    }
}

/// For a failure whose end is never logged. It is over if the logs go on without it, and a blip
/// at their very end is no alarm either. A paste of the errors alone shows neither.
fn has_gone_quiet(evidence: &Evidence, episode: &Episode<'_>) -> bool {
    const QUIET: f64 = 15.0;
    const BLIP: f64 = 10.0;
    let Some((first, last)) = evidence.span else { return false };
    let after = (last.0 - episode.last().at.0) as f64 / 1000.0;
    let before = (episode.first().at.0 - first.0) as f64 / 1000.0;
    !is_paste(evidence) && (after >= QUIET || (episode.seconds() < BLIP && before >= QUIET))
}

/// Even an idle process logs more than this in a minute or two, so someone has picked these lines.
fn is_paste(evidence: &Evidence) -> bool {
    evidence.lines < 100
}

/// These follow from other failures, even where their first line is the earlier.
fn is_effect(cause: IncidentKind) -> bool {
    use IncidentKind::*;
    matches!(cause, TargetStuck | DrainStuck | BalanceChurn | WriteDenied | LoadTimeout)
}

fn ranked(mut found: Vec<Finding<'_>>) -> Vec<Finding<'_>> {
    found.sort_by_key(|finding| finding.episode.first().at);
    let (mut incident, mut latest) = (0, None::<&Sign>);
    let mut keyed = Vec::new();
    for finding in found {
        let (first, last) = (finding.episode.first(), finding.episode.last());
        incident += u32::from(latest.is_some_and(|end| first.seconds_after(end) > ONE_INCIDENT));
        latest = latest.into_iter().chain([last]).max_by_key(|sign| sign.at);
        let kind = finding.cause.kind();
        // A killed process logs nothing, so a kill with no time is taken to come first.
        let start = Some(first.at).filter(|_| first.is_timed || kind != IncidentKind::NodeKilled);
        let is_symptom = finding.certainty == Certainty::Symptom;
        let is_read = matches!(kind, IncidentKind::SegmentLacks | IncidentKind::NoShardLeader);
        keyed.push((
            (is_symptom, Reverse(incident), is_read, is_effect(kind), start, kind),
            finding,
        ));
    }
    keyed.sort_by_key(|(key, _)| *key);
    keyed
        .into_iter()
        .map(|(_, finding)| finding)
        .unique_by(|own| discriminant(&own.cause))
        .collect()
}
