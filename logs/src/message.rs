//! The messages that are understood, in the wording of each release from 2.3 to 3.0.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, Anchored, Input, MatchKind, StartKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Message {
    TaskAdded,
    TaskRemoved,
    TaskFailed,
    LoadOutdated,
    ActionSent,
    LoadSent,
    LoadDone,
    LoadFailed,
    SyncFailed,
    SegmentInfoFailed,
    NodePenalised,
    IndexDropSent,
    NodeUp,
    NodeStopping,
    NodeDown,
    PullFailed,
    DialFailed,
    HeartbeatLate,
    LoadRequested,
    LoadRequestFailed,
    LoadTargets,
    LoadProgress,
    LoadTimedOut,
    PartitionsTimedOut,
    Released,
    NextPulled,
    NextRefreshed,
    RefreshForced,
    Promoting,
    Promoted,
    DelegatorChecked,
    LeaderLacks,
    BalancePlanned,
    SegmentMove,
    ChannelMove,
    Compacted,
    LoadPredicted,
    Reserved,
    NodeLoadEnded,
    IndexLoadFailed,
    ViewUpdated,
    ServiceabilityChanged,
    Draining,
    DrainTimedOut,
    LeaseLost,
    HighWater,
    WritesDenied,
    TimeTickLate,
}

/// A row that ends in a colon is the start of its message. Lines are matched by their message alone,
/// since their files and line numbers change with each release.
const ROWS: &[(&str, Message)] = {
    use Message::*;
    &[
        // QueryCoord's scheduler and executor.
        ("task added", TaskAdded),
        ("task removed", TaskRemoved),
        ("task scheduler recordSegmentTaskError", TaskFailed),
        ("task stale due to the segment to load not exists in targets", LoadOutdated),
        ("execute the action of task", ActionSent),
        ("load segments...", LoadSent),
        ("load segments done", LoadDone),
        ("failed to load segment", LoadFailed),
        ("failed to subscribe channel", LoadFailed),
        ("failed to sync distribution", SyncFailed),
        ("failed to get segment info from DataCoord", SegmentInfoFailed),
        ("mark resource exhaustion for node", NodePenalised),
        ("drop index...", IndexDropSent),
        ("drop index done", IndexDropSent),
        ("failed to drop index", IndexDropSent),
        // Its nodes.
        ("add executor for new QueryNode", NodeUp),
        ("start dist handler", NodeUp),
        ("HandleNodeUp:", NodeUp),
        ("stopping the node", NodeStopping),
        ("a node down, remove it", NodeDown),
        ("failed to get data distribution", PullFailed),
        ("fail to get grpc client", DialFailed),
        ("node last heart beat time lag too behind", HeartbeatLate),
        // Its collections.
        ("load collection request received", LoadRequested),
        ("received load partitions request", LoadRequested),
        ("failed to load collection", LoadRequestFailed),
        ("failed to load partitions", LoadRequestFailed),
        ("partition targets", LoadTargets),
        ("load status updated", LoadProgress),
        ("collection load status updated", LoadProgress),
        ("load collection timeout, cancel it", LoadTimedOut),
        ("collection timeout due to all partition removed", LoadTimedOut),
        ("load partition timeout, cancel it", PartitionsTimedOut),
        ("load partitions timeout, cancel it", PartitionsTimedOut),
        ("release collection request received", Released),
        // Its targets. The two that begin with `finish` are at DEBUG.
        ("finish to update next targets for collection", NextPulled),
        ("finish to update current target for collection", Promoted),
        ("observer trigger update next target", NextRefreshed),
        ("observer trigger update current target", Promoting),
        ("segment in target has been cleaned, trigger force update next target", RefreshForced),
        ("check delegator", DelegatorChecked),
        ("leader is not available due to lack of segment", LeaderLacks),
        ("segment not ready", LeaderLacks),
        // Its balancer.
        ("Balance-Plans:", BalancePlanned),
        ("create segment task", SegmentMove),
        ("create channel task", ChannelMove),
        // DataCoord.
        ("meta update: alter in memory meta after compaction - complete", Compacted),
        // A QueryNode.
        ("predict memory and disk usage while loading (in MiB)", LoadPredicted),
        ("request resource for loading segments (unit in MiB)", Reserved),
        ("load segment done", NodeLoadEnded),
        ("load segment failed when load data into memory", NodeLoadEnded),
        ("failed to load index", IndexLoadFailed),
        ("Update readable segment version", ViewUpdated),
        ("Update channel query view", ViewUpdated),
        ("channel distribution serviceable changed", ServiceabilityChanged),
        ("migrate data...", Draining),
        ("migrate data timed out", DrainTimedOut),
        ("Query Node disconnected from etcd, process will exit", LeaseLost),
        // RootCoord.
        ("QuotaCenter: QueryNode memory to high water level", HighWater),
        ("QuotaCenter force to deny writing", WritesDenied),
        ("QuotaCenter force deny writing due to long timeTick delay", TimeTickLate),
    ]
};

static STARTS: LazyLock<AhoCorasick> = LazyLock::new(|| {
    AhoCorasick::builder()
        .kind(Some(AhoCorasickKind::DFA))
        .start_kind(StartKind::Anchored)
        .match_kind(MatchKind::LeftmostLongest)
        .build(ROWS.iter().map(|(words, _)| words))
        .expect("the table is small")
});

/// The row of the message that `rest` begins with.
pub(crate) fn find(rest: &[u8]) -> Option<(&'static str, Message)> {
    let found = STARTS.find(Input::new(rest).anchored(Anchored::Yes))?;
    let row = ROWS[found.pattern()];
    (row.0.ends_with(':') || matches!(rest.get(found.end()), Some(b'"' | b']'))).then_some(row)
}
