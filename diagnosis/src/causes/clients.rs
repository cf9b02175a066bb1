//! Reads that fail, and writes that are denied.

use shardstorm_summary::diagnosis::{
    Certainty, Denial, DenialReason, Incident, IncidentKind, LongId, Unreadable,
};

use super::{Findings, has_gone_quiet};
use crate::episode::{Episode, agreed};
use crate::sign::{Detail, Kind};

/// In seconds. The quota centre repeats its warning every 30 s.
const PAUSE: f64 = 35.0;

type Naming = fn(Unreadable) -> Incident;

pub(super) fn find(findings: &mut Findings<'_>) {
    let evidence = findings.evidence;
    let is_over = |episode: &Episode<'_>| has_gone_quiet(evidence, episode);
    let of_reads: [(&[Kind], Naming); 2] = [
        (&[Kind::SegmentLacks, Kind::ViewBroken], Incident::SegmentLacks),
        (&[Kind::NoLeader], Incident::NoShardLeader),
    ];
    for (kinds, cause) in of_reads {
        let signs = evidence.of_any(kinds);
        let kind = cause(Unreadable::default()).kind();
        let Some(episode) = findings.alarm(kind, Episode::split(signs, PAUSE), is_over) else {
            continue;
        };
        let anchor = episode.signs().find(|sign| sign.channel.is_some()).unwrap_or(episode.first());
        let ids = episode.ids_around(anchor);
        let figures = Unreadable {
            collection: ids.collection.map(LongId),
            channel: anchor.channel.as_deref().map(str::to_owned),
            node: ids.node,
            segment: ids.segment.map(LongId),
        };
        let proof = episode.proof(anchor);
        findings.add(cause(figures), Certainty::Symptom, episode, proof);
    }
    let episodes = Episode::split(evidence.of(Kind::WritesDenied), PAUSE);
    if let Some(episode) = findings.alarm(IncidentKind::WriteDenied, episodes, is_over) {
        denial(findings, episode);
    }
}

fn denial<'a>(findings: &mut Findings<'a>, episode: Episode<'a>) {
    let with_figures =
        episode.signs().find(|sign| matches!(sign.detail, Detail::Usage(_) | Detail::Delay { .. }));
    let anchor = with_figures.unwrap_or(episode.first());
    let mut figures = Denial {
        node: anchor.ids.node,
        collection: anchor.ids.collection.map(LongId),
        channel: anchor.channel.as_deref().map(str::to_owned),
        ..Denial::default()
    };
    match &anchor.detail {
        Detail::Usage(usage) => {
            figures.reason = Some(DenialReason::Memory);
            figures.used_mib = usage.used;
            figures.total_mib = usage.total;
        }
        Detail::Delay { delay, limit } => {
            figures.reason = Some(DenialReason::TimeTickDelay);
            figures.delay_seconds = delay.map(|time| time.as_secs_f64());
            figures.limit_seconds = limit.map(|time| time.as_secs_f64());
        }
        _ => {
            figures.reason = agreed(episode.signs().filter_map(|sign| match sign.detail {
                Detail::Denial(reason) => Some(reason),
                _ => None,
            }));
        }
    }
    let proof = episode.proof(anchor);
    findings.add(Incident::WriteDenied(figures), Certainty::Stated, episode, proof);
}
