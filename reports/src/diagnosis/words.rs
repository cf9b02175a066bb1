//! Each cause that logs can show, in words: what happened, its figures, and what to do.

use shardstorm_summary::diagnosis::{
    Circle, Denial, DenialReason, Drain, EarlyRelease, Incident, IncidentKind, LoadReason,
    LossReason, LostNode, Refusal, StuckTarget, Timeout,
};
use shardstorm_types::Bytes;

use crate::wording::{joined, plural, time};

pub(super) struct Account {
    /// A clause that begins in lower case.
    pub(super) what: String,
    /// Whole sentences.
    pub(super) figures: Vec<String>,
    /// For a symptom, the log that would settle it.
    pub(super) to_do: &'static str,
}

fn account(
    what: impl Into<String>,
    figures: impl IntoIterator<Item = Option<String>>,
    to_do: &'static str,
) -> Account {
    Account { what: what.into(), figures: figures.into_iter().flatten().collect(), to_do }
}

fn size(mib: f64) -> Bytes {
    Bytes::mib(1).scaled(mib)
}

fn seconds(seconds: f64) -> String {
    time((seconds * 1000.0) as u64)
}

fn node(id: Option<u64>) -> String {
    id.map_or("a node".to_owned(), |id| format!("node {id}"))
}

pub(super) fn of(cause: &Incident) -> Account {
    match cause {
        Incident::MemoryRefusal(own) => refusal(
            own,
            "memory",
            "Add QueryNodes or memory, or load less: fewer replicas or partitions, mmap, or a smaller index.",
        ),
        Incident::DiskRefusal(own) => {
            refusal(own, "disk", "Give the QueryNodes more local disk, or add QueryNodes.")
        }
        Incident::NodeKilled(own)
        | Incident::NodeUnreachable(own)
        | Incident::ProcessPanicked(own) => lost(cause.kind(), own),
        Incident::TooFewNodes { replicas, nodes, .. } => account(
            "a load is refused, since there are too few QueryNodes for its replicas",
            [
                replicas.map(|count| format!("It asks for {}.", plural(count.into(), "replica"))),
                nodes.map(|count| {
                    format!("Its resource group has {}.", plural(count.into(), "node"))
                }),
            ],
            "Start a QueryNode for each replica in its resource group, or load fewer replicas.",
        ),
        Incident::ObjectMissing { http_status, .. } => account(
            "a segment cannot load, since one of its files is not in object storage",
            [http_status.map(|status| format!("The store answers {status}."))],
            "Check the bucket, its root path and its lifecycle rules. If the file is lost, restore it from a backup.",
        ),
        Incident::IndexMissing { .. } => account(
            "a collection cannot load, since its index is not found",
            [],
            "Create the index, wait until it is built, and load again.",
        ),
        Incident::EarlyRelease(own) => early_release(own),
        Incident::IndexStarvation { failed_loads, drops, period_seconds, .. } => account(
            "a new index fails to load again and again, since the old one is still there",
            [
                Some(format!(
                    "One segment has {} and {}.",
                    plural(*failed_loads, "failed load"),
                    plural(*drops, "drop")
                )),
                period_seconds.map(|period| format!("A load comes every {}.", seconds(period))),
            ],
            "Release the collection and load it again, which drops the old index.",
        ),
        Incident::TargetStuck(own) => stuck(own),
        Incident::DrainStuck(own) => drain(own),
        Incident::BalanceChurn(own) => circle(own),
        Incident::WriteDenied(own) => denial(own),
        Incident::LoadFailing { failed_loads, .. } => account(
            "a segment fails to load again and again, with an error that is not known",
            [Some(format!("It fails {failed_loads} times."))],
            "The `error` of these lines, and the log of the QueryNode that loads it, would say why.",
        ),
        Incident::LoadTimeout(own) => timeout(own),
        Incident::SegmentLacks(own) => account(
            format!(
                "{} lacks a segment that it needs to serve",
                own.node
                    .map_or("a delegator".to_owned(), |id| format!("the delegator on node {id}"))
            ),
            [],
            "The coordinator's log, from ten minutes before, would show a lost node, a refusal or a release.",
        ),
        Incident::NoShardLeader(own) => account(
            "reads fail, since a shard has no delegator that can be used",
            [own.node.map(|id| format!("The last one tried is on node {id}."))],
            "The coordinator's log, and `kubectl describe pod` of the QueryNodes, would say where it went.",
        ),
    }
}

fn drain(own: &Drain) -> Account {
    let how = if own.timed_out { "gives up its drain" } else { "stalls in its drain" };
    let channels =
        own.channels_left.filter(|&count| count > 0).map(|count| plural(count, "channel"));
    let left = joined([plural(own.segments_left, "segment")].into_iter().chain(channels));
    let after = own.drain_seconds.map(|own| format!(" after {}", seconds(own))).unwrap_or_default();
    account(
        format!("{} {how} before its data has moved", node(own.node)),
        [Some(format!("It still has {left}{after}."))],
        "Check that the other nodes have room and finish their loads, and start a new node before the old one stops.",
    )
}

fn early_release(own: &EarlyRelease) -> Account {
    account(
        "a segment was released while a delegator still read it",
        [
            own.lagging_channel.as_ref().map(|_| {
                "One shard held the current target back, and another read a later one.".to_owned()
            }),
            own.loaded_ratio.map(|ratio| {
                format!(
                    "The delegator was left with {:.0}% of its rows, and stopped serving.",
                    ratio * 100.0
                )
            }),
        ],
        "Find out why loads are slow. Until then, let the next target survive for longer than they take.",
    )
}

fn timeout(own: &Timeout) -> Account {
    let Timeout { collections, load_seconds, unfinished_loads, slowest_load_seconds } = own;
    account(
        match collections.len() {
            ..2 => "the load of a collection stands still, and is cancelled".to_owned(),
            count => format!("the loads of {count} collections stand still, and are cancelled"),
        },
        [
            load_seconds
                .iter()
                .flatten()
                .copied()
                .reduce(f64::max)
                .map(|own| format!("The longest had taken {}.", seconds(own))),
            unfinished_loads
                .filter(|&count| count > 0)
                .map(|count| format!("{} never loaded.", plural(count, "segment"))),
            slowest_load_seconds
                .map(|own| format!("The slowest segment that did load took {}.", seconds(own))),
        ],
        "The logs of the QueryNodes and of the coordinator, from the load's start, would say why.",
    )
}

fn circle(own: &Circle) -> Account {
    let Circle { segment, nodes_involved, moves, period_seconds, .. } = own;
    account(
        format!(
            "the balancer moves one {} back and forth",
            if segment.is_some() { "segment" } else { "channel" }
        ),
        [
            Some(format!(
                "It moves {moves} times between nodes {}.",
                joined(nodes_involved.iter().map(u64::to_string))
            )),
            period_seconds.map(|period| format!("A move comes every {}.", seconds(period))),
        ],
        "Set queryCoord.autoBalance to false for now, or raise queryCoord.scoreUnbalanceTolerationFactor.",
    )
}

fn refusal(own: &Refusal, what: &str, to_do: &'static str) -> Account {
    let need = own.needed_mib.zip(own.available_mib).map(|(needed, available)| {
        format!("The load needs {}, and {} is free.", size(needed), size(available.max(0.0)))
    });
    let limit = own
        .threshold
        .map(|share| format!(", and may use {:.0}%", share * 100.0))
        .unwrap_or_default();
    let usage = own
        .used_mib
        .zip(own.total_mib)
        .map(|(used, total)| format!("The node uses {} of {}{limit}.", size(used), size(total)));
    let lacking = usage.is_none().then(|| "The QueryNode's own log has the figures.".to_owned());
    let during = own.during.and_then(|reason| match reason {
        LoadReason::FirstLoad => Some("The collection is not loaded yet."),
        LoadReason::Compaction => {
            Some("It comes from a compaction, whose inputs stay until it has loaded.")
        }
        LoadReason::Growth => None,
    });
    let count = own
        .segments_refused
        .filter(|&count| count > 1)
        .map(|count| format!("{count} segments are refused."));
    account(
        format!("{} refuses a segment for lack of {what}", node(own.node)),
        [need, usage, lacking, during.map(str::to_owned), count],
        to_do,
    )
}

fn lost(kind: IncidentKind, own: &LostNode) -> Account {
    const OWN_LOG: &str = "The end of its own log (`kubectl logs --previous`) and `kubectl describe pod` would say why.";
    let (what, to_do) = match (kind, own.reason) {
        (_, Some(LossReason::OomKilled)) => (
            "was killed for using more memory than its limit",
            "Raise its limit. The end of its previous log shows whether loads, deletes or reads took the memory.",
        ),
        (_, Some(LossReason::LeaseLost)) => (
            "lost its lease in etcd, and exited",
            "Check etcd's disk and network, and whether the node was starved of CPU. A longer common.session.ttl rides out a stall.",
        ),
        (IncidentKind::ProcessPanicked, _) => {
            ("panicked", "Search Milvus's issues for the stack that follows the line.")
        }
        (IncidentKind::NodeKilled, None) => (
            "was killed",
            "Exit code 137 comes from the kernel for memory, from a failed probe, or at the end of a grace period. The host's events say which.",
        ),
        (IncidentKind::NodeKilled, _) => ("died without being stopped", OWN_LOG),
        (_, Some(_)) => ("does not answer the coordinator", OWN_LOG),
        (_, None) => ("went down without being stopped", OWN_LOG),
    };
    let figures = [
        own.total_mib.map(|limit| format!("Its limit is {}.", size(limit))),
        own.restarts
            .filter(|&count| count > 0)
            .map(|count| format!("It has had {}.", plural(count.into(), "restart"))),
        (own.reason == Some(LossReason::ConnectionsRefused))
            .then(|| "Its port refused connections.".to_owned()),
    ];
    let who = own.node.map_or("a process of Milvus".to_owned(), |id| node(Some(id)));
    account(format!("{who} {what}"), figures, to_do)
}

fn stuck(own: &StuckTarget) -> Account {
    let not_found =
        own.segment_not_found.map(|id| format!("DataCoord no longer has segment {id}."));
    match own.replacements {
        1.. => account(
            "new data is never served, since the next target is replaced before it has loaded",
            [
                Some(format!("It is replaced {} times with no promotion.", own.replacements)),
                not_found,
            ],
            "Let the next target survive for longer than its loads take, or make them faster.",
        ),
        0 => account(
            "new data is not served, since the next target waits for a segment that is gone",
            [not_found],
            "Wait until the timer replaces the next target, or release the collection and load it again.",
        ),
    }
}

fn denial(own: &Denial) -> Account {
    let (why, to_do) = match own.reason {
        Some(DenialReason::Memory) => (
            ", since a node's memory is past the high water level",
            "Add memory or nodes, or release a collection.",
        ),
        Some(DenialReason::Disk) => (
            ", since the data is past its quota",
            "Raise quotaAndLimits.limitWriting.diskProtection.diskQuota, or drop data.",
        ),
        Some(DenialReason::TimeTickDelay) => (
            ", since a node is far behind in the stream",
            "Check that node's CPU and the message queue, and write more slowly until it catches up.",
        ),
        Some(DenialReason::Forced) => {
            (" by a setting", "Set quotaAndLimits.limitWriting.forceDeny to false.")
        }
        None => ("", "The warnings of `QuotaCenter` in the coordinator's log have the reason."),
    };
    let figures = [
        own.used_mib
            .zip(own.total_mib)
            .map(|(used, total)| format!("It uses {} of {}.", size(used), size(total))),
        own.delay_seconds.zip(own.limit_seconds).map(|(delay, limit)| {
            format!("It is {} behind, and may be {}.", seconds(delay), seconds(limit))
        }),
        own.node.map(|id| format!("It is node {id}.")),
    ];
    account(format!("writes are denied{why}"), figures, to_do)
}

/// Why a cause gets no scenario.
pub(super) fn without_scenario(cause: &Incident) -> &'static str {
    match cause {
        Incident::ObjectMissing { .. } => "the model's object storage never loses a file",
        Incident::IndexMissing { .. } => "in the model, a collection always has its vector index",
        Incident::TooFewNodes { .. } => {
            "Milvus refuses that request at once, so there is no run to show"
        }
        Incident::NodeKilled(_) | Incident::NodeUnreachable(_) | Incident::ProcessPanicked(_) => {
            "the lost process holds no segments, and only such losses are made into scenarios"
        }
        Incident::WriteDenied(_) => "the model denies writes only for a QueryNode's memory",
        Incident::DrainStuck(_) | Incident::BalanceChurn(_) => {
            "a standalone has no other node to move data to"
        }
        _ => "these lines show an effect and not its reason, so any scenario would be a guess",
    }
}
