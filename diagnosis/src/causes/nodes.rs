//! Nodes that are killed, fall silent or cannot finish their drain.

use std::collections::BTreeMap;

use itertools::Itertools;
use shardstorm_logs::{Container, Role};
use shardstorm_summary::diagnosis::{
    Certainty, Drain, Incident, IncidentKind, LossReason, LostNode,
};

use super::{Findings, LASTING, ONE_INCIDENT, has_gone_quiet, is_paste};
use crate::episode::{Episode, agreed, grouped};
use crate::evidence::Evidence;
use crate::sign::{Detail, Kind, Sign, agree};

/// In seconds. A lease lasts 60 s at most by default, and its end is logged soon after.
const UNTIL_DOWN: f64 = 120.0;
/// The default of `gracefulStopTimeout`.
const LONGEST_DRAIN: f64 = 1800.0;
const DAY_MS: i64 = 86_400_000;

pub(super) fn find(findings: &mut Findings<'_>) {
    let evidence = findings.evidence;
    let stops = Stops::of(evidence);
    // An id goes down once, although overlapping logs may each have the line.
    let downs = evidence.of(Kind::NodeDown).iter().unique_by(|down| down.ids.node);
    let mut downs: Vec<_> =
        downs.filter(|down| !stops.explain(down) && is_abrupt(evidence, down)).collect();
    for kind in [Kind::Killed, Kind::Panicked, Kind::LeaseLost] {
        stated_end(findings, kind, &mut downs);
    }
    if let Some(episode) = Episode::split(downs, ONE_INCIDENT).pop() {
        unexplained_down(findings, episode.first());
    }
    silence(findings, &stops);
    drain(findings);
}

fn of_node<'a>(
    signs: &'a [Sign],
    sign: &Sign,
) -> impl DoubleEndedIterator<Item = &'a Sign> + use<'a> {
    let node = sign.ids.node;
    signs.iter().filter(move |own| node.is_some() && own.ids.node == node)
}

/// The first sign of each node's graceful stop.
struct Stops<'a>(BTreeMap<u64, &'a Sign>);

impl<'a> Stops<'a> {
    fn of(evidence: &'a Evidence) -> Self {
        let kinds = [Kind::NodeStopping, Kind::Draining, Kind::DrainTimedOut];
        let signs = evidence.of_any(&kinds);
        Self(
            grouped(signs, |sign| sign.ids.node)
                .into_iter()
                .map(|(node, own)| (node, own[0]))
                .collect(),
        )
    }

    /// The two lines of a node with nothing to drain can come in either order.
    fn explain(&self, sign: &Sign) -> bool {
        let stop = sign.ids.node.and_then(|node| self.0.get(&node));
        stop.is_some_and(|stop| stop.seconds_after(sign) <= 5.0)
    }
}

/// The calls that failed before the node was known to be down. A few fail as any node leaves.
fn unanswered<'a>(evidence: &'a Evidence, down: &Sign) -> Option<Episode<'a>> {
    let calls = [Kind::PullFailed, Kind::DialFailed]
        .map(|kind| evidence.near(kind, down, -UNTIL_DOWN, -2.0));
    // From 2.5, a failed pull does not name its node.
    Episode::of(calls.into_iter().flatten().filter(|call| agree(call.ids.node, down.ids.node)))
}

/// Logs that begin in the middle of a drain lack its `stopping the node`.
fn is_abrupt(evidence: &Evidence, down: &Sign) -> bool {
    let start = evidence.files[down.file].tally.first.unwrap_or(down.at);
    let would_show_stop = (down.at.0 - start.0) as f64 / 1000.0 > LONGEST_DRAIN
        || of_node(evidence.before(Kind::NodeUp, down), down).next().is_some();
    let was_drained = evidence.near(Kind::Moved, down, -UNTIL_DOWN, 0.0).iter().any(
        |moved| matches!(moved.detail, Detail::Move { from, .. } if Some(from) == down.ids.node),
    );
    would_show_stop || unanswered(evidence, down).is_some() || (is_paste(evidence) && !was_drained)
}

/// A process's own log, or its pod, says how it ended. That explains the `downs` around it.
fn stated_end<'a>(findings: &mut Findings<'a>, kind: Kind, downs: &mut Vec<&'a Sign>) {
    let evidence = findings.evidence;
    // Kubernetes remembers a container's last end for as long as its pod lives.
    let is_old = |sign: &Sign| evidence.span.is_some_and(|(first, _)| first.0 - sign.at.0 > DAY_MS);
    // A process panics and is started again while etcd or the stream is not up yet.
    let is_at_start = |sign: &Sign| {
        let start = evidence.files[sign.file].tally.first.unwrap_or(sign.at);
        kind == Kind::Panicked
            && !is_paste(evidence)
            && evidence.end().0 - sign.at.0 > 60_000
            && sign.at.0 - start.0 < 180_000
            && evidence.before(Kind::Promoted, sign).is_empty()
    };
    let cause: fn(LostNode) -> Incident = match kind {
        Kind::Killed => Incident::NodeKilled,
        Kind::Panicked => Incident::ProcessPanicked,
        _ => Incident::NodeUnreachable,
    };
    let (past, ends): (Vec<_>, Vec<_>) =
        evidence.of(kind).iter().partition(|sign| is_old(sign) || is_at_start(sign));
    for episode in past.into_iter().filter_map(|sign| Episode::of([sign])) {
        findings.note_passed(cause(LostNode::default()).kind(), &episode);
    }
    let Some(episode) = Episode::split(ends.iter().copied(), ONE_INCIDENT).pop() else { return };
    let end = episode.first();
    let explains = |end: &Sign, down: &Sign| match end.ids.node {
        Some(node) => down.ids.node == Some(node),
        None => {
            end.process.role.is_none_or(Role::holds_segments)
                && (!end.is_timed || down.seconds_after(end).abs() <= UNTIL_DOWN)
        }
    };
    let own: Vec<_> = downs.iter().copied().filter(|down| explains(end, down)).collect();
    downs.retain(|down| !ends.iter().any(|end| explains(end, down)));
    let container = match &end.detail {
        Detail::Container(container) => (**container).clone(),
        _ => Container::default(),
    };
    let lost = LostNode {
        node: end.ids.node.or_else(|| agreed(own.iter().filter_map(|down| down.ids.node))),
        pod: end.process.pod.clone(),
        reason: match kind {
            Kind::LeaseLost => Some(LossReason::LeaseLost),
            _ => container.is_oom_killed.then_some(LossReason::OomKilled),
        },
        exit_code: container.exit_code,
        restarts: container.restarts,
        total_mib: container.memory_limit.map(|limit| limit.0 as f64 / f64::from(1 << 20)),
    };
    // A frozen node logs the loss of its lease only once it runs again.
    let earlier = own.first().and_then(|down| unanswered(evidence, down));
    let signs =
        episode.signs().chain(own.iter().copied()).chain(earlier.iter().map(Episode::first));
    let whole = Episode::of(signs.filter(|sign| sign.is_timed || own.is_empty()))
        .unwrap_or(episode.clone());
    let proof = episode.signs().take(2).chain(own.into_iter().take(1)).collect();
    findings.add(cause(lost), Certainty::Stated, whole, proof);
}

/// Only a dead process refuses connections. One that is frozen or cut off does not answer.
fn unexplained_down<'a>(findings: &mut Findings<'a>, down: &'a Sign) {
    let calls = unanswered(findings.evidence, down);
    let calls = || calls.iter().flat_map(Episode::signs);
    let refused = calls().find(|call| call.detail == Detail::ConnectionRefused);
    let lost = |reason| LostNode { node: down.ids.node, reason, ..LostNode::default() };
    let cause = match (refused, calls().next()) {
        (Some(_), _) => Incident::NodeKilled(lost(Some(LossReason::ConnectionsRefused))),
        (_, silent) => Incident::NodeUnreachable(lost(silent.map(|_| LossReason::NoAnswer))),
    };
    let proof: Vec<_> = [down].into_iter().chain(refused.or(calls().next())).collect();
    let episode = Episode::of(calls().chain([down])).expect("it has the down");
    findings.add(cause, Certainty::Inferred, episode, proof);
}

/// A node that the coordinator still counts on, and that does not answer it.
fn silence(findings: &mut Findings<'_>, stops: &Stops<'_>) {
    let evidence = findings.evidence;
    let is_counted_on = |pull: &&Sign| {
        let is_gone = |down: &Sign| pull.ids.node.is_none() || down.ids.node == pull.ids.node;
        !stops.explain(pull)
            && !evidence.near(Kind::NodeDown, pull, -UNTIL_DOWN, UNTIL_DOWN).iter().any(is_gone)
    };
    let episodes =
        Episode::split(evidence.of(Kind::PullFailed).iter().filter(is_counted_on), LASTING);
    let is_over = |episode: &Episode<'_>| has_gone_quiet(evidence, episode);
    let Some(episode) = findings.alarm(IncidentKind::NodeUnreachable, episodes, is_over) else {
        return;
    };
    let first = episode.first();
    let is_refused = first.detail == Detail::ConnectionRefused;
    let reason =
        Some(if is_refused { LossReason::ConnectionsRefused } else { LossReason::NoAnswer });
    let lost = LostNode { node: first.ids.node, reason, ..LostNode::default() };
    let proof = episode.proof(first);
    findings.add(Incident::NodeUnreachable(lost), Certainty::Stated, episode, proof);
}

fn drain(findings: &mut Findings<'_>) {
    let evidence = findings.evidence;
    let stalled = grouped(evidence.of(Kind::Draining), |sign| sign.ids.node)
        .into_values()
        .filter_map(|signs| {
            let last = *signs.last()?;
            let unchanged =
                Episode::of(signs.into_iter().rev().take_while(|sign| sign.detail == last.detail))?;
            // One large segment can take minutes, and the node leaves as soon as it has moved.
            let has_left = of_node(evidence.after(Kind::NodeDown, last), last).next().is_some();
            (unchanged.seconds() >= if has_left { 600.0 } else { LASTING }).then_some(unchanged)
        });
    let timed_out = Episode::of(evidence.of(Kind::DrainTimedOut).last());
    let Some(episode) = timed_out.or_else(|| stalled.max_by_key(|own| own.last().at)) else {
        return;
    };
    let last = episode.last();
    let Detail::Left { segments, channels } = last.detail else { return };
    let stop = of_node(evidence.before(Kind::NodeStopping, last), last).next();
    let timed_out = last.kind == Kind::DrainTimedOut;
    let cause = Incident::DrainStuck(Drain {
        node: last.ids.node,
        segments_left: segments,
        channels_left: channels,
        drain_seconds: stop.map(|stop| last.seconds_after(stop)),
        timed_out,
    });
    let proof = [last, episode.first()].into_iter().chain(stop).collect();
    let whole = Episode::of(episode.signs().chain(stop)).unwrap_or(episode);
    findings.add(
        cause,
        if timed_out { Certainty::Stated } else { Certainty::Inferred },
        whole,
        proof,
    );
}
