//! A next target that is never promoted, and the early release that can follow.
//!
//! The line for a promotion is rate-limited over all collections, so its absence for one proves
//! nothing while others are promoted.

use std::collections::BTreeSet;

use shardstorm_summary::diagnosis::{
    Certainty, EarlyRelease, Incident, IncidentKind, LongId, StuckTarget, Unreadable,
};

use super::{Findings, is_paste};
use crate::episode::{Episode, agreed, grouped};
use crate::evidence::Evidence;
use crate::sign::{Detail, Kind, Sign, agree};

/// In seconds. The timer replaces next after 300 s, so a stall this long has outlived two targets.
const LONG_STALL: f64 = 600.0;

pub(super) fn find(findings: &mut Findings<'_>) {
    stuck(findings);
    let evidence = findings.evidence;
    let by_view = evidence.of(Kind::ViewBroken).iter().filter_map(|broken| {
        let is_its = |sign: &&Sign| {
            sign.may_match(broken.ids) && (sign.channel.is_none() || sign.channel == broken.channel)
        };
        Some((evidence.near(Kind::Retired, broken, -30.0, 0.0).iter().rfind(is_its)?, broken))
    });
    // Before 2.6 a delegator does not log that it stops serving, but the failed read names the segment.
    let retired = grouped(evidence.of(Kind::Retired), |sign| sign.ids.segment);
    let by_read = evidence.of(Kind::SegmentLacks).iter().filter_map(|read| {
        let release = *retired.get(&read.ids.segment?)?.first()?;
        (0.0..=60.0).contains(&read.seconds_after(release)).then_some((release, read))
    });
    let found = by_view
        .chain(by_read)
        .find_map(|(release, effect)| early_release(evidence, release, effect));
    if let Some((figures, proof)) = found {
        let episode = Episode::of(proof.iter().copied().take(2)).expect("it has the release");
        findings.add(Incident::EarlyRelease(figures), Certainty::Inferred, episode, proof);
    }
}

fn versions(sign: &Sign) -> (Option<u64>, Option<u64>) {
    match sign.detail {
        Detail::Versions { view, next } => (view, next),
        _ => (None, None),
    }
}

fn stuck(findings: &mut Findings<'_>) {
    let evidence = findings.evidence;
    let kinds =
        [Kind::Lagging, Kind::LoadOutdated, Kind::SegmentNotFound, Kind::Promoted, Kind::Released];
    let signs = evidence.of_any(&kinds);
    let mut stalls = Vec::new();
    for signs in grouped(signs, |sign| Some(sign.ids.collection)).into_values() {
        let ends = |sign: &&Sign| matches!(sign.kind, Kind::Promoted | Kind::Released);
        for stretch in signs.split_inclusive(ends) {
            let has_ended = stretch.last().is_some_and(ends);
            for episode in
                Episode::split(stretch.iter().copied().filter(|sign| !ends(sign)), 1.5 * LONG_STALL)
            {
                let Some(figures) = stall(evidence, &episode) else { continue };
                // With no collection, any promotion may have been its end.
                let may_have_ended = figures.collection.is_none()
                    && !evidence.after(Kind::Promoted, episode.last()).is_empty();
                if (has_ended || may_have_ended) && episode.seconds() < LONG_STALL {
                    findings.note_passed(IncidentKind::TargetStuck, &episode);
                } else {
                    stalls.push((figures, episode));
                }
            }
        }
    }
    let latest = stalls
        .into_iter()
        .max_by_key(|(figures, own)| (figures.collection.is_some(), own.last().at));
    let Some((figures, episode)) = latest else { return };
    let first = episode.first();
    let refresh = evidence.near(Kind::NextRefreshed, first, 0.0, episode.seconds());
    let refresh = refresh.iter().find(|sign| sign.ids.collection == first.ids.collection);
    let proof = episode.proof(first).into_iter().chain(refresh).collect();
    if figures.replacements > 0 || figures.segment_not_found.is_some() {
        return findings.add(Incident::TargetStuck(figures), Certainty::Inferred, episode, proof);
    }
    let lacking = Unreadable {
        collection: figures.collection,
        channel: figures.channel,
        node: figures.delegator_node,
        segment: agreed(episode.signs().filter_map(|sign| sign.ids.segment)).map(LongId),
    };
    findings.add(Incident::SegmentLacks(lacking), Certainty::Symptom, episode, proof);
}

/// `None` if these signs of one collection, with no promotion among them, are those of ordinary loads.
fn stall(evidence: &Evidence, episode: &Episode<'_>) -> Option<StuckTarget> {
    let of = |kind| episode.signs().filter(move |sign| sign.kind == kind);
    let span = |signs: &[&Sign]| {
        signs.last().zip(signs.first()).map_or(0.0, |(last, first)| last.seconds_after(first))
    };
    // From 2.6: one delegator keeps its view while next takes new versions.
    let views = grouped(of(Kind::Lagging), |sign| {
        Some((&sign.channel, sign.ids.leader, versions(sign).0?))
    });
    let nexts =
        |signs: &[&Sign]| signs.iter().filter_map(|sign| versions(sign).1).collect::<BTreeSet<_>>();
    let view =
        views.values().filter(|signs| span(signs) >= 120.0).max_by_key(|signs| nexts(signs).len());
    let next_versions = view.map(|signs| nexts(signs)).unwrap_or_default();
    // In any release: wave after wave of loads is given up, since its target has gone.
    let waves = Episode::split(of(Kind::LoadOutdated), 2.0).len();
    let (first, collection) = (episode.first(), episode.first().ids.collection);
    let during = |kind| {
        let signs = evidence.near(kind, first, 0.0, episode.seconds()).iter();
        signs.filter(move |sign| agree(sign.ids.collection, collection))
    };
    let count = |kind| during(kind).map(|sign| sign.count).sum::<u64>();
    // While no collection at all is promoted, the rate limit hides none.
    let is_still = episode.seconds() >= LONG_STALL / 2.0
        && evidence.near(Kind::Promoted, first, 0.0, episode.seconds()).is_empty();
    let by_timer =
        if is_still && views.is_empty() { count(Kind::NextRefreshed) as usize } else { 0 };
    let replacements = next_versions.len().saturating_sub(1).max(waves).max(by_timer);
    let longest = |kind| {
        let by_segment = grouped(of(kind), |sign| sign.ids.segment).into_iter();
        by_segment
            .map(|(segment, signs)| (span(&signs), segment))
            .max_by(|one, other| one.0.total_cmp(&other.0))
    };
    let is_gone = longest(Kind::SegmentNotFound).is_some_and(|(seconds, _)| seconds >= 5.0);
    let is_held = longest(Kind::Lagging).is_some_and(|(seconds, _)| seconds >= LONG_STALL);
    if replacements < 2 && !is_gone && !is_held {
        return None;
    }
    let lagging = view.map(|signs| signs[0]).or(of(Kind::Lagging).next());
    let not_found = longest(Kind::SegmentNotFound).map(|(_, segment)| segment);
    Some(StuckTarget {
        collection: collection.map(LongId),
        channel: lagging.and_then(|sign| sign.channel.as_deref()).map(str::to_owned),
        delegator_node: lagging.and_then(|sign| sign.ids.leader),
        current_version: lagging.and_then(|sign| versions(sign).0).map(LongId),
        next_versions: next_versions.into_iter().map(LongId).collect(),
        replacements: if replacements < 2 { 0 } else { replacements as u64 },
        timer_refreshes: count(Kind::NextRefreshed),
        forced_refreshes: count(Kind::RefreshForced),
        segment_not_found: not_found
            .or_else(|| during(Kind::SegmentNotFound).find_map(|sign| sign.ids.segment))
            .map(LongId),
    })
}

/// `effect` is the view that broke, or the read that failed.
fn early_release<'a>(
    evidence: &'a Evidence,
    release: &'a Sign,
    effect: &'a Sign,
) -> Option<(EarlyRelease, Vec<&'a Sign>)> {
    let collection = release.ids.collection;
    let around = |kind, from, to| {
        let signs = evidence.near(kind, release, from, to).iter();
        signs.filter(move |sign| agree(sign.ids.collection, collection))
    };
    if around(Kind::NodeDown, -120.0, 5.0)
        .chain(around(Kind::Released, -120.0, 5.0))
        .next()
        .is_some()
    {
        return None;
    }
    let channel = effect.channel.as_ref().or(release.channel.as_ref());
    let checks = || around(Kind::Lagging, -LONG_STALL, 60.0);
    let own_check = checks().rfind(|sign| sign.channel.as_ref() == channel);
    let synced = around(Kind::ViewUpdated, -6.0 * LONG_STALL, 0.0)
        .rfind(|sign| sign.channel.as_ref() == channel);
    let view = synced.or(own_check).and_then(|sign| versions(sign).0);
    let is_behind = |sign: &&Sign| {
        sign.channel.as_ref() != channel && versions(sign).0.is_some_and(|own| Some(own) < view)
    };
    let lagging = checks().rfind(is_behind);
    // The delegator that a channel has just left loses its segments too, and nobody reads it.
    let failed_reads = around(Kind::SegmentLacks, 0.0, 300.0).count();
    if lagging.is_none() && failed_reads < 3 && !is_paste(evidence) {
        return None;
    }
    let name = |channel: Option<&Box<str>>| channel.map(ToString::to_string);
    let figures = EarlyRelease {
        collection: collection.map(LongId),
        channel: name(channel),
        lagging_channel: name(lagging.and_then(|sign| sign.channel.as_ref())),
        node: release.ids.node,
        delegator_node: own_check.and_then(|sign| sign.ids.leader),
        segment_released: release.ids.segment.map(LongId),
        segment_lacking: lagging.and_then(|sign| sign.ids.segment).map(LongId),
        current_version: lagging.and_then(|sign| versions(sign).0).map(LongId),
        view_version: view.map(LongId),
        next_version: checks()
            .filter_map(|sign| versions(sign).1)
            .max()
            .filter(|&next| Some(next) > view)
            .map(LongId),
        loaded_ratio: if let Detail::LoadedRatio(ratio) = effect.detail {
            Some(ratio)
        } else {
            None
        },
    };
    Some((figures, [Some(effect), Some(release), synced, lagging].into_iter().flatten().collect()))
}
