//! Puts the findings into the form that is stored and shown.

use std::collections::BTreeSet;

use chrono::{DateTime, SecondsFormat};
use itertools::Itertools;
use shardstorm_logs::{LogTime, Role};
use shardstorm_summary::diagnosis::{
    Activity, Diagnosis, Found, Line, Logs, LongId, Passed, Stretch,
};
use shardstorm_types::MilvusVersion;

use crate::causes::Finding;
use crate::episode::Episode;
use crate::evidence::Evidence;
use crate::release::known_issue;
use crate::sign::{Detail, Kind, Sign};

const MOST_LINES: usize = 5;
/// A lane of the timeline has no more stretches than this.
const MOST_STRETCHES: f64 = 200.0;

const LANES: [(Activity, &[Kind]); 10] = {
    use Kind::*;
    [
        (Activity::Promotions, &[Promoted]),
        (Activity::TargetLag, &[Lagging, LoadOutdated, RefreshForced]),
        (Activity::Compactions, &[Compacted]),
        (Activity::Loads, &[LoadDone]),
        (Activity::Moves, &[Moved]),
        (Activity::Drains, &[NodeStopping, Draining, DrainTimedOut]),
        (Activity::NodesDown, &[NodeDown, PullFailed, DialFailed, LeaseLost, Killed, Panicked]),
        (
            Activity::FailedLoads,
            &[
                MemoryRefused,
                DiskRefused,
                ObjectMissing,
                IndexMissing,
                IndexExists,
                TooFewNodes,
                SegmentNotFound,
                LoadTimedOut,
                LoadFailed,
            ],
        ),
        (Activity::FailedReads, &[SegmentLacks, NoLeader, ViewBroken]),
        (Activity::DeniedWrites, &[WritesDenied]),
    ]
};

pub(crate) fn diagnosis(
    evidence: &Evidence,
    (findings, passed): (&[Finding<'_>], Vec<Passed>),
    version: Option<MilvusVersion>,
) -> Diagnosis {
    let (start, end) = evidence.span.unwrap_or((LogTime(0), LogTime(0)));
    let since_start = |sign: &Sign| (sign.at.0.clamp(start.0, end.0) - start.0) as u64;
    let causes = findings.iter().map(|Finding { cause, certainty, episode, proof }| Found {
        cause: cause.clone(),
        evidence: *certainty,
        from_ms: episode.signs().find(|sign| sign.is_timed).map(since_start),
        lasted_ms: Episode::of(episode.signs().filter(|sign| sign.is_timed))
            .map_or(0, |own| (own.seconds() * 1000.0) as u64),
        known_issue: known_issue(cause, version),
        lines: lines(evidence, proof),
    });
    let span_ms = (end.0 - start.0) as u64;
    let timeline = LANES.into_iter().flat_map(|(activity, kinds)| {
        let signs = evidence.of_any(kinds).into_iter().filter(|sign| sign.is_timed);
        let pause = (span_ms as f64 / 1000.0 / MOST_STRETCHES).max(1.0);
        Episode::split(signs, pause).into_iter().map(move |own| Stretch {
            activity,
            from_ms: since_start(own.first()),
            to_ms: since_start(own.last()),
            lines: own.lines(),
        })
    });
    let progress = evidence.of(Kind::LoadProgress).last();
    let nodes = [Kind::NodeUp, Kind::NodeDown, Kind::LoadDone]
        .into_iter()
        .flat_map(|kind| evidence.of(kind));
    Diagnosis {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        milvus_version: version.map(|version| version.to_string()),
        milvus_range: evidence.clues.range(),
        logs: Logs {
            files: evidence.files.iter().filter(|file| file.tally.lines > 0).count() as u64,
            lines: evidence.lines,
            errors: evidence
                .files
                .iter()
                .map(|file| file.tally.errors)
                .chain(evidence.of(Kind::LoadFailed).iter().map(|sign| sign.count))
                .sum(),
            from: evidence.span.and_then(|_| rfc3339(start)),
            span_ms,
            nodes_involved: Vec::from_iter(BTreeSet::from_iter(
                nodes.filter_map(|sign| sign.ids.node),
            )),
            collection: progress.and_then(|sign| sign.ids.collection).map(LongId),
            load_percent: progress.and_then(|sign| match sign.detail {
                Detail::Percent(percent) => Some(percent),
                _ => None,
            }),
        },
        causes: causes.collect(),
        passed,
        timeline: timeline.collect(),
        ..Diagnosis::default()
    }
}

fn rfc3339(time: LogTime) -> Option<String> {
    Some(DateTime::from_timestamp_millis(time.0)?.to_rfc3339_opts(SecondsFormat::Millis, true))
}

fn lines(evidence: &Evidence, proof: &[&Sign]) -> Vec<Line> {
    let place = |sign: &&&Sign| (sign.at, sign.file, sign.line);
    let signs = proof
        .iter()
        .take(MOST_LINES)
        .sorted_by_key(place)
        .dedup_by(|one, other| place(one) == place(other));
    let line = |sign: &&Sign| {
        let mut ids = vec![
            ("node", sign.ids.node),
            ("segment", sign.ids.segment),
            ("collection", sign.ids.collection),
        ];
        match sign.detail {
            Detail::Move { from, to } => ids.extend([("from", Some(from)), ("to", Some(to))]),
            Detail::Versions { view, next } => ids.extend([("view", view), ("next", next)]),
            _ => {}
        }
        let role = sign.process.role.map(|role| match role {
            Role::QueryNode => "QueryNode",
            Role::StreamingNode => "streaming node",
            Role::Standalone => "standalone",
            Role::Coordinator => "coordinator",
            Role::Proxy => "proxy",
            Role::DataNode => "DataNode",
        });
        Line {
            file: evidence.files[sign.file].name.clone(),
            line: sign.line,
            role: role.map(str::to_owned),
            time: rfc3339(sign.at).filter(|_| sign.is_timed),
            message: sign.words.trim_end_matches([':', '=']).to_owned(),
            fields: ids
                .into_iter()
                .filter_map(|(key, id)| Some((key.to_owned(), LongId(id?))))
                .collect(),
        }
    };
    signs.map(line).collect()
}
