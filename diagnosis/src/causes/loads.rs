//! Loads that are refused, fail or time out.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use shardstorm_summary::diagnosis::{
    Certainty, Incident, IncidentKind, LoadReason, LongId, Refusal, Timeout,
};

use super::Findings;
use crate::episode::{Episode, grouped, period};
use crate::evidence::Evidence;
use crate::sign::{Detail, Kind, Sign, agree};

/// In seconds. A node that has refused a load is spared for 30 s, and a load may take minutes to fail.
const PAUSE: f64 = 300.0;
/// A load is cancelled after 600 s with no progress.
const UNTIL_CANCELLED: f64 = 660.0;

/// Reads a cause's figures from its episode, around the most telling sign.
type Figures = fn(&Evidence, &Episode<'_>, &Sign) -> Incident;

pub(super) fn find(findings: &mut Findings<'_>) {
    let evidence = findings.evidence;
    let rules: [(Kind, IncidentKind, Figures); 5] = [
        (Kind::MemoryRefused, IncidentKind::MemoryRefusal, |all, own, anchor| {
            Incident::MemoryRefusal(refusal(all, own, anchor))
        }),
        (Kind::DiskRefused, IncidentKind::DiskRefusal, |all, own, anchor| {
            Incident::DiskRefusal(refusal(all, own, anchor))
        }),
        (Kind::ObjectMissing, IncidentKind::ObjectMissing, missing),
        (Kind::IndexMissing, IncidentKind::IndexMissing, missing),
        (Kind::TooFewNodes, IncidentKind::TooFewNodes, missing),
    ];
    for (kind, cause, figures) in rules {
        let episodes = Episode::split(evidence.of(kind), PAUSE);
        if let Some(episode) = findings.alarm(cause, episodes, |own| has_loaded(evidence, own)) {
            let anchor = most_telling(&episode);
            let proof = episode.proof(anchor);
            findings.add(figures(evidence, &episode, anchor), Certainty::Stated, episode, proof);
        }
    }
    starved_index(findings);
    failing(findings);
    timeouts(findings);
}

/// The first line with both figures and ids, or else with the most of them.
fn most_telling<'a>(episode: &Episode<'a>) -> &'a Sign {
    let worth = |sign: &&Sign| {
        let has_figures =
            !matches!(sign.detail, Detail::None | Detail::Replicas { replicas: None, .. });
        (has_figures, sign.ids.node.is_some() && sign.ids.segment.is_some())
    };
    episode.signs().rev().max_by_key(worth).unwrap_or(episode.first())
}

/// Whether what failed last has been loaded since, with no load cancelled meanwhile.
fn has_loaded(evidence: &Evidence, episode: &Episode<'_>) -> bool {
    let (last, ids) = (episode.last(), episode.ids_around(episode.last()));
    let is_ours = |sign: &Sign| agree(sign.ids.collection, ids.collection);
    let cancelled = evidence.near(Kind::LoadTimedOut, episode.first(), 0.0, UNTIL_CANCELLED);
    let is_complete = |sign: &Sign| is_ours(sign) && sign.detail == Detail::Percent(100);
    let is_done = |sign: &Sign| ids.segment.is_some() && sign.ids.segment == ids.segment;
    !cancelled.iter().any(is_ours)
        && (evidence.after(Kind::Promoted, last).iter().any(is_ours)
            || evidence.after(Kind::LoadProgress, last).iter().any(is_complete)
            || evidence.after(Kind::LoadDone, last).iter().any(is_done))
}

fn refusal(evidence: &Evidence, episode: &Episode<'_>, anchor: &Sign) -> Refusal {
    let (ids, usage) = (episode.ids_around(anchor), anchor.usage().unwrap_or_default());
    let segments: BTreeSet<_> = episode.signs().filter_map(|sign| sign.ids.segment).collect();
    let limit = usage.total.zip(usage.threshold).map(|(total, threshold)| total * threshold);
    let latest = |kind| {
        let is_ours =
            |sign: &&Sign| ids.collection.is_some() && sign.ids.collection == ids.collection;
        evidence.before(kind, episode.last()).iter().rfind(is_ours)
    };
    let is_output = |sign: &Sign| sign.ids.segment.is_some_and(|id| segments.contains(&id));
    let during =
        match (latest(Kind::LoadProgress), latest(Kind::LoadRequested), latest(Kind::Promoted)) {
            _ if evidence.of(Kind::Compacted).iter().any(is_output) => Some(LoadReason::Compaction),
            (Some(progress), ..) if progress.detail != Detail::Percent(100) => {
                Some(LoadReason::FirstLoad)
            }
            (Some(_), ..) | (.., Some(_)) => Some(LoadReason::Growth),
            (_, Some(_), _) => Some(LoadReason::FirstLoad),
            _ => None,
        };
    Refusal {
        node: ids.node,
        delegator_node: ids.leader,
        collection: ids.collection.map(LongId),
        segment: ids.segment.map(LongId),
        needed_mib: usage.needed(),
        used_mib: usage.used,
        predicted_mib: usage.predicted,
        total_mib: usage.total,
        threshold: usage.threshold,
        available_mib: limit.zip(usage.used).map(|(limit, used)| limit - used),
        segments_refused: Some(segments.len() as u64).filter(|&count| count > 0),
        during,
    }
}

/// An object, an index or nodes.
fn missing(_: &Evidence, episode: &Episode<'_>, anchor: &Sign) -> Incident {
    let ids = episode.ids_around(anchor);
    let (collection, segment) = (ids.collection.map(LongId), ids.segment.map(LongId));
    match &anchor.detail {
        Detail::Object { path, http_status } => {
            let object = path.as_deref().map(str::to_owned);
            Incident::ObjectMissing { collection, segment, object, http_status: *http_status }
        }
        &Detail::Replicas { replicas, nodes } => {
            Incident::TooFewNodes { collection, replicas, nodes }
        }
        detail => {
            let collection_name = match detail {
                Detail::Name(name) => Some(name.to_string()),
                _ => None,
            };
            Incident::IndexMissing { collection, collection_name, segment, node: ids.node }
        }
    }
}

/// The new index fails to attach in each round, because the old one is never dropped.
fn starved_index(findings: &mut Findings<'_>) {
    let evidence = findings.evidence;
    let is_over = |episode: &Episode<'_>| {
        let (last, ids) = (episode.last(), episode.ids_around(episode.last()));
        let later = [Kind::LoadDone, Kind::IndexDropped].map(|kind| evidence.after(kind, last));
        later.into_iter().flatten().any(|sign| sign.may_match(ids))
    };
    let episodes = Episode::split(evidence.of(Kind::IndexExists), PAUSE);
    let Some(episode) = findings.alarm(IncidentKind::IndexStarvation, episodes, is_over) else {
        return;
    };
    let anchor = most_telling(&episode);
    let ids = episode.ids_around(anchor);
    let of_segment = episode.signs().filter(|sign| sign.may_match(ids));
    let rounds: Vec<_> = Episode::split(of_segment, 2.0).iter().map(Episode::first).collect();
    let drops = evidence.near(Kind::IndexDropped, episode.first(), 0.0, episode.seconds());
    let drops = drops.iter().filter(|sign| sign.may_match(ids)).filter_map(|sign| sign.ids.task);
    let cause = Incident::IndexStarvation {
        collection: ids.collection.map(LongId),
        segment: ids.segment.map(LongId),
        node: ids.node,
        field: if let Detail::Field(field) = anchor.detail { Some(field) } else { None },
        failed_loads: rounds.len() as u64,
        drops: drops.collect::<BTreeSet<_>>().len() as u64,
        period_seconds: period(&rounds),
    };
    let certainty = if rounds.len() > 1 { Certainty::Inferred } else { Certainty::Symptom };
    let proof = episode.proof(anchor);
    findings.add(cause, certainty, episode, proof);
}

/// One segment fails again and again, with an error that is not known.
fn failing(findings: &mut Findings<'_>) {
    let evidence = findings.evidence;
    let rounds = |episode: &Episode<'_>| Episode::split(episode.signs(), 2.0).len();
    let by_segment = grouped(evidence.of(Kind::LoadFailed), |sign| sign.ids.segment).into_values();
    let episodes = by_segment.flat_map(|signs| Episode::split(signs, PAUSE));
    let repeated = episodes.filter(|own| rounds(own) >= 3 || own.lines() >= 10).collect();
    let Some(episode) =
        findings.alarm(IncidentKind::LoadFailing, repeated, |own| has_loaded(evidence, own))
    else {
        return;
    };
    let ids = episode.ids_around(episode.first());
    let cause = Incident::LoadFailing {
        collection: ids.collection.map(LongId),
        segment: ids.segment.map(LongId),
        node: ids.node,
        failed_loads: episode
            .signs()
            .filter_map(|sign| sign.ids.task)
            .collect::<BTreeSet<_>>()
            .len()
            .max(rounds(&episode)) as u64,
    };
    let proof = episode.proof(episode.first());
    findings.add(cause, Certainty::Symptom, episode, proof);
}

fn timeouts(findings: &mut Findings<'_>) {
    let evidence = findings.evidence;
    let Some(episode) = Episode::split(evidence.of(Kind::LoadTimedOut), 3600.0).pop() else {
        return;
    };
    let elapsed = |sign: &Sign| match sign.detail {
        Detail::Elapsed(time) => Some(time.as_secs_f64()),
        _ => None,
    };
    let by_collection = grouped(episode.signs(), |sign| sign.ids.collection);
    let times = by_collection.values().map(|signs| signs.iter().find_map(|sign| elapsed(sign)));
    let first = episode.first();
    let during = |kind| {
        let signs = evidence.near(kind, first, -elapsed(first).unwrap_or(UNTIL_CANCELLED), 0.0);
        signs.iter().filter(|sign| agree(sign.ids.collection, first.ids.collection))
    };
    let mut open: BTreeMap<_, _> =
        during(Kind::LoadSent).map(|sign| (sign.ids.segment, sign)).collect();
    // Once the evidence is thinned, a load's end may be among what was dropped.
    let is_whole = !open.is_empty() && during(Kind::LoadDone).all(|sign| sign.count == 1);
    for done in during(Kind::LoadDone) {
        open.remove(&done.ids.segment);
    }
    let cause = Incident::LoadTimeout(Timeout {
        collections: by_collection.keys().copied().map(LongId).collect(),
        load_seconds: times.collect(),
        unfinished_loads: is_whole.then_some(open.len() as u64),
        slowest_load_seconds: during(Kind::LoadDone).filter_map(elapsed).max_by(f64::total_cmp),
    });
    let unfinished = open.into_values().filter(|_| is_whole).take(2);
    let proof = episode.signs().take(2).chain(unfinished).collect_vec();
    findings.add(cause, Certainty::Symptom, episode, proof);
}
