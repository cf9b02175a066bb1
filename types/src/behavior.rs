//! The switches that choose between Milvus's behaviour and its proposed fixes.

use serde::{Deserialize, Serialize};
use strum::{
    Display, EnumIter, EnumMessage, EnumString, IntoEnumIterator, IntoStaticStr, VariantNames,
};

use crate::settings::{Key, KeyValues};
use crate::{Bug, Bugs};

/// Where a piece of behaviour comes from. A cure ranks by this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// A defect that was planted, or that Milvus has mended. Taking one out is the best cure, and
    /// putting one in is none.
    Defect,
    /// A change that somebody proposes.
    Patch(Proposer),
    /// What some release of Milvus does.
    Version,
}

/// Milvus's own proposals rank before ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Proposer {
    /// One of the two Milvus reports, by its number, with the number that it gives the fix.
    Report(u32, Option<u8>),
    PullRequest,
    Master,
    Hardened,
}

macro_rules! switches {
    ($(
        #[doc = $about:literal]
        $field:ident: $switch:ident { $($(#[$doc:meta])* $value:ident => $origin:expr,)+ }
    )+) => {
        $(
            #[doc = $about]
            #[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr, VariantNames)]
            #[derive(EnumMessage, Serialize, Deserialize)]
            #[strum(serialize_all = "kebab-case")]
            pub enum $switch { $($(#[$doc])* $value,)+ }
        )+

        /// A value for every switch and Milvus key, and the defects that are put back.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub struct Behavior {
            $(pub $field: $switch,)+
            pub bugs: Bugs,
            /// A scenario's own keys go on top of these, so a service is sent the result instead.
            #[serde(skip)]
            pub milvus: KeyValues,
        }

        /// The name of a switch, for files and command lines.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[derive(Display, EnumIter, EnumMessage, EnumString, IntoStaticStr, VariantNames)]
        #[strum(serialize_all = "snake_case")]
        pub enum Switch { $(#[doc = $about] $switch,)+ }

        impl Switch {
            pub fn values(self) -> &'static [&'static str] {
                match self { $(Self::$switch => $switch::VARIANTS,)+ }
            }

            /// What a value means, unless its name says it all.
            pub fn meaning_of(self, value: &str) -> Option<&'static str> {
                match self { $(Self::$switch => value.parse::<$switch>().ok()?.get_documentation(),)+ }
            }

            /// `value` is one of [`Self::values`].
            pub fn origin_of(self, value: &str) -> Origin {
                use {Origin::*, Proposer::*};
                match self {$(
                    Self::$switch => match value.parse().expect("the value is the switch's own") {
                        $($switch::$value => $origin,)+
                    },
                )+}
            }
        }

        impl Behavior {
            /// Each switch's first value, for a release to overwrite.
            pub(crate) fn blank() -> Self {
                let (bugs, milvus) = Default::default();
                Self { $($field: [$($switch::$value),+][0],)+ bugs, milvus }
            }

            pub fn get(&self, switch: Switch) -> &'static str {
                match switch { $(Switch::$switch => self.$field.into(),)+ }
            }

            /// Fails unless `value` is one of [`Switch::values`].
            pub fn set(&mut self, switch: Switch, value: &str) -> Result<(), strum::ParseError> {
                match switch { $(Switch::$switch => self.$field = value.parse()?,)+ }
                Ok(())
            }
        }
    };
}

switches! {
    /// Which delegators keep a segment that is in neither target from being released.
    release: Release {
        /// Those behind current.
        BehindCurrent => Version,
        /// Those at any version but current's.
        AnyDifference => Patch(Report(51564, Some(1))),
        /// Those at any version but current's and 0.
        AnySyncedDifference => Patch(PullRequest),
        /// Those that report it in their readable view. One that serves it also refuses.
        ServingSet => Patch(Hardened),
    }
    /// Which of a shard's delegators in a replica are asked before a copy is released.
    in_use_test: InUseTest {
        EveryDelegator => Version,
        /// One, even while a move leaves the shard with two. `release=serving-set` asks all.
        FirstDelegator => Defect,
    }
    /// When the timer replaces a next target that has not been promoted.
    refresh: Refresh {
        /// At every expiry.
        Periodic => Version,
        /// After a whole period with no segment loaded, and never once a delegator is synced.
        OnProgress => Patch(Report(51564, Some(2))),
        /// At an expiry that finds neither loaded segments nor ready channels at a new high.
        HighWater => Patch(PullRequest),
        /// After a whole period in which none of its segments was being fetched or reached dist.
        OnStall => Patch(Hardened),
    }
    /// What follows a load that fails with ErrSegmentNotFound.
    not_found: NotFound {
        /// The scheduler pulls a new next target itself.
        SchedulerRefreshes => Version,
        /// The scheduler marks next stale, and the observer replaces it.
        MarkStale => Patch(Report(51564, Some(3))),
        /// Nothing. The load is tried again until the timer replaces next.
        Ignored => Defect,
    }
    /// How the index checker replaces an index.
    index_order: IndexOrder {
        /// It offers the load and then the drop.
        LoadFirst => Version,
        /// It offers only the drop until the old index is gone.
        DropFirst => Patch(Report(53536, None)),
        /// One task swaps the old index for the new.
        Reopen => Patch(Master),
        /// It only loads. The proxy refuses to replace an index of a loaded collection.
        NeverDrops => Defect,
    }
    /// Whether a DropIndex task holds its conflict key.
    drop_registration: DropRegistration {
        Unregistered => Version,
        Registered => Patch(Report(53536, None)),
    }
    /// Where a DropIndex request goes.
    drop_routing: DropRouting {
        /// To the shard leader, which tries every worker that its node has cached.
        CachedWorkers => Version,
        /// To the node that reports the index.
        Holder => Patch(Report(53536, None)),
    }
    /// Whether a node tells its caller that a drop failed.
    drop_errors: DropErrors {
        Ignored => Version,
        Reported => Patch(Report(53536, None)),
    }
    /// Whether segmentTaskTimeout and channelTaskTimeout have any effect.
    task_timeouts: TaskTimeouts {
        Off => Version,
        Enforced => Version,
        /// A load's time counts only while its worker does not report that it is fetching.
        OnStall => Patch(Hardened),
    }
    /// How many calls of tasks a node is sent at a time.
    task_cap: TaskCap {
        /// Its CPUs times queryNodeTaskParallelismFactor, once it has reported them.
        PerCpu => Version,
        /// taskExecutionCap, whatever its CPUs.
        Fixed => Version,
    }
    /// When a node's tasks are advanced and sent.
    dispatch: Dispatch {
        /// Each dispatchInterval.
        Timer => Version,
        /// After each pull of its distribution that succeeds.
        AfterPull => Version,
    }
    /// Who must let go of a copy before its worker frees it.
    release_fence: ReleaseFence {
        /// The shard leader, through which the release comes.
        Leader => Version,
        /// Every delegator that has routed to the copy. The worker asks each, and any may refuse.
        AllRoutes => Patch(Hardened),
    }
    /// Whether a delegator takes any view that it is sent.
    view_sync: ViewSync {
        Unchecked => Version,
        /// It refuses an older view, and one that would make it unserviceable.
        Checked => Patch(Hardened),
    }
    /// What a channel move waits for before it removes the old delegator.
    channel_move: ChannelMove {
        /// The new one is the shard leader, which it also is while neither is serviceable.
        Leader => Version,
        /// The new one is serviceable. Until the move ends, its source supersedes no other.
        Serviceable => Patch(Hardened),
    }
    /// What is promoted together.
    promotion: Promotion {
        Collection => Version,
        Shard => Patch(Hardened),
    }
    /// How many compactions a next target takes.
    next_target: NextTarget {
        Whole => Version,
        /// Those whose outputs fit in free memory. The inputs of the others stay.
        Stepwise => Patch(Hardened),
    }
    /// What becomes of a replica that is behind current and has no room. `reload` needs `release=serving-set`.
    stuck_replica: StuckReplica {
        Wait => Version,
        /// While another serves the shard, it gives up its old view, and loads next from there.
        Reload => Patch(Hardened),
    }
    /// Where a missing segment is loaded.
    placement: Placement {
        RoundRobin => Version,
        /// The largest first, each on the node with the lowest score.
        ByScore => Version,
        /// In turn too, but passing over the nodes that have no room for it.
        FreeMemory => Patch(Hardened),
    }
    /// Where the missing delegators go whose logs' nodes are not in their replica.
    watch_placement: WatchPlacement {
        /// Each to the node with the fewest delegators, so those of one round go to the same node.
        EachAlone => Version,
        /// To the nodes in turn, from the one with the fewest.
        InTurn => Version,
    }
    /// When the current target is written to the metadata service.
    save_current: SaveCurrent {
        OnStop => Version,
        OnPromotion => Patch(Hardened),
        Never => Defect,
    }
    /// Which routes a delegator takes offline when a read finds that a worker is gone.
    offline_routes: OfflineRoutes {
        /// None. Only a delete does that. The coordinator lists no leader that routes to a lost node.
        OnDelete => Version,
        /// Those of the segments that the read asked it for, wherever they point by now.
        Asked => Version,
        /// Of those, the ones that still point to that worker.
        SameWorker => Patch(Hardened),
    }
    /// Whether the cluster has streaming nodes.
    streaming: Streaming {
        /// It has `cluster.streaming_nodes` of them, which take all delegators.
        On => Version,
        /// It has none, whatever the file says, and delegators run on the QueryNodes.
        Off => Version,
    }
    /// How long the rows of an open segment task count in its nodes' scores.
    open_tasks: OpenTasks {
        /// Until dist shows each step. Round-robin placement does not count them.
        UntilShown => Version,
        /// Until the task ends, so a copy that dist shows counts twice. Round-robin placement counts them too.
        UntilEnded => Version,
        Ignored => Version,
    }
    /// What keeps the balancer from looking at a collection.
    balance_gate: BalanceGate {
        /// An unserviceable delegator of it. A drain goes on.
        On => Version,
        Off => Version,
        /// Any open segment task in the cluster. A drain goes on.
        SegmentTasks => Version,
        /// Its segment moves and its channel moves wait for each other, in a drain too.
        OtherMoves => Version,
    }
    /// In which order the balancer looks at the collections.
    balance_order: BalanceOrder {
        /// That of a Go map, anew in each cycle.
        Shuffled => Version,
        /// The largest first.
        ByRows => Version,
        ById => Version,
    }
    /// How the two balance batch sizes limit one replica's plan.
    balance_batch: BalanceBatch {
        /// Its channel moves have no limit.
        SegmentsOnly => Version,
        Exact => Version,
        /// It may have one move more than the setting.
        OneOver => Version,
    }
    /// Whether the nodes that a shard has to itself are evened out while its delegator is on a streaming node.
    shard_balance: ShardBalance {
        /// No. The balancer takes that node for one that it must empty first.
        Blocked => Version,
        Evened => Version,
    }
    /// After which normal rounds the balancer rests for autoBalanceInterval.
    balance_rest: BalanceRest {
        EveryRound => Version,
        AfterMoves => Version,
    }
    /// When a round of the balancer hands its moves to the scheduler.
    balance_offer: BalanceOffer {
        /// Before it looks at the next collection, whose scores then count them.
        EachCollection => Version,
        /// At its end, so several collections may close the same gap, and overshoot. No normal round
        /// runs while a node is read-only.
        EachRound => Version,
        /// The same, but a normal round ends at the first collection with moves, and a drain takes all.
        OneCollection => Version,
    }
    /// Which gap between two nodes is too small to be worth a move.
    balance_tolerance: BalanceTolerance {
        /// One under scoreUnbalanceTolerationFactor times the emptier node's share.
        OfShare => Version,
        /// One under that factor times the emptier node's score. The nodes' memory plays no part.
        OfScore => Version,
        /// None. The factor is applied to that node's score less its share, which is negative.
        Void => Version,
    }
    /// How many of a shard's missing segments one round of the segment checker takes.
    load_batch: LoadBatch {
        /// As many as balanceSegmentBatchSize.
        Limited => Version,
        Unlimited => Version,
    }
    /// What a node does with a load or a watch whose caller has given up.
    abandoned_loads: AbandonedLoads {
        Cancelled => Version,
        Finished => Version,
    }
    /// How the read client retries.
    client: Client {
        /// With n leaders, a shard has n + retryTimesOnReplica attempts, each of one call to one leader.
        Proxy => Version,
        /// Two attempts for each leader, with no pause.
        TwoRounds => Version,
        /// As `once-each`. But a failed fetch of the leaders is not repeated, and nobody tells it of new ones.
        Bare => Version,
        /// As `per-leader`, but a read never asks a leader again that has failed it.
        OnceEach => Version,
        /// n times retryTimesOnReplica attempts, in each of which gRPC retries. Only serviceable leaders are listed.
        PerLeader => Version,
        /// The larger of n and retryTimesOnReplica attempts, in each of which gRPC retries.
        FixedCount => Version,
        /// As `proxy`, and all reads leave a leader out for 30 s after an error that is not a passing one.
        Shunning => Version,
    }
    /// Which delegators the observer syncs to next.
    sync_gate: SyncGate {
        /// Each one that is ready.
        EachReady => Version,
        /// None, until every replica is ready on every shard.
        AllReady => Version,
        /// The same, but while there is no current target, each new next goes to all of them.
        AllReadyIfCurrent => Version,
    }
    /// Which key limits the time that a sync may hold up the observer.
    sync_timeout: SyncTimeout {
        /// brokerTimeout.
        Broker => Version,
        /// segmentTaskTimeout.
        SegmentTask => Version,
    }
    /// When a restarted coordinator, having made its first next target current, pulls another.
    restart_pull: RestartPull {
        AtOnce => Version,
        /// After UpdateNextTargetInterval.
        NextPass => Version,
    }
    /// Which targets must have a segment for the balancer to move it, even off a draining node.
    movable: Movable {
        EitherTarget => Version,
        BothTargets => Version,
    }
    /// When a node that has registered may join replicas.
    node_join: NodeJoin {
        AtOnce => Version,
        /// Once every registered node answers a health check.
        AllAnswer => Version,
    }
    /// What a delegator does with a read while it lacks segments, or has never been synced.
    partial_reads: PartialReads {
        Refused => Version,
        /// It answers with the segments that it can read, and is offered to clients before its first sync.
        /// A channel move waits only until it has routes for the current target.
        Answered => Version,
    }
    /// What a delegator does with a read while its shard's log has no working owner.
    stalled_reads: StalledReads {
        /// It fails the read after three seconds.
        Fail => Version,
        /// It holds the read until the stream advances.
        Wait => Version,
    }
    /// When a coordinator that restarts at the same address may register.
    coord_takeover: CoordTakeover {
        /// Once its predecessor's lease has ended.
        AfterLease => Version,
        AtOnce => Version,
    }
    /// How much memory a load reserves.
    load_reserve: LoadReserve {
        /// The segment's size times the node's `load_peak`.
        Peak => Version,
        /// A quarter more, which makes 2.5 of the default `load_peak`.
        HighPeak => Version,
        Size => Version,
    }
    /// Whether the keys under `queryNode.segcore.tieredStorage` have any effect.
    tiered_storage: TieredStorage {
        On => Version,
        /// A load fetches all that it needs, and nothing is evicted.
        Off => Version,
    }
    /// What `AUTOINDEX` builds on float vectors.
    auto_index: AutoIndex {
        /// `HNSW_SQ`, with 4 bits for each dimension and a 16-bit copy to refine with.
        HnswSq => Version,
        Hnsw => Version,
    }
    /// How many compactions the DataNodes run at once.
    compaction_slots: CompactionSlots {
        /// A node has 16 slots for each 2 cores and 8 GiB, and runs at most 10.
        BySize => Version,
        /// A node has `dataNode.slot.slotCap` slots, and the cluster runs at most 10.
        Fixed => Version,
    }
    /// What becomes of the task to load a segment that has left both targets.
    stale_loads: StaleLoads {
        Kept => Version,
        Cancelled => Version,
    }
}

impl Switch {
    /// Whether anybody proposes to change it. Otherwise it only tells Milvus's releases apart.
    pub fn has_patch(self) -> bool {
        self.values().iter().any(|value| self.is_patch(value))
    }

    pub fn is_patch(self, value: &str) -> bool {
        matches!(self.origin_of(value), Origin::Patch(_))
    }
}

impl Behavior {
    /// Says so if a switch cannot do its job with the others' values.
    pub fn unmet_need(&self) -> Option<&'static str> {
        (self.stuck_replica == StuckReplica::Reload && self.release != Release::ServingSet)
            .then_some(
                "stuck_replica=reload frees no memory without release=serving-set: under any other \
             rule, the new delegator keeps the old segments from being released",
            )
    }

    /// The switches, with this behaviour's values, on which it differs from `base`.
    pub fn changes_from(&self, base: &Self) -> Vec<(Switch, &'static str)> {
        Switch::iter()
            .filter(|&switch| self.get(switch) != base.get(switch))
            .map(|switch| (switch, self.get(switch)))
            .collect()
    }

    /// What turns `base` into this behaviour, each as `NAME=VALUE`.
    pub fn options_from(&self, base: &Self) -> Vec<String> {
        let switches = self.changes_from(base).into_iter();
        let bugs = (self.bugs != base.bugs).then(|| format!("{}={}", Bugs::KEY, self.bugs));
        let settings = self.settings_from(base).map(|(path, value)| format!("{path}={value}"));
        let switches = switches.map(|(switch, value)| format!("{switch}={value}"));
        switches.chain(bugs).chain(settings).collect()
    }

    /// Sets one `NAME=VALUE` of [`Self::options_from`]. `None` if this build does not know it.
    pub fn with_option(mut self, name: &str, value: &str) -> Option<Self> {
        if name == Bugs::KEY {
            let names = value.trim_matches(['[', ']']).split_terminator(',');
            self.bugs = names.map(|name| name.parse::<Bug>().ok()).collect::<Option<_>>()?;
        } else if let Some(key) = name.strip_prefix("milvus.") {
            let key = Key::find(key)?;
            self.milvus = self.milvus.with(key.name, key.read(value)?);
        } else {
            self.set(name.parse().ok()?, value).ok()?;
        }
        Some(self)
    }

    /// The path and value of each Milvus key in which it differs from `base`.
    pub fn settings_from(&self, base: &Self) -> impl Iterator<Item = (String, String)> + use<> {
        let changed = self.milvus.changes_from(&base.milvus);
        changed.map(|(key, value)| (format!("milvus.{}", key.name), key.spell(value)))
    }
}

impl Behavior {
    /// Whether a node keeps its segments in a cache, from which it drops them when it is full.
    pub fn evicts(&self, settings: &crate::MilvusSettings) -> bool {
        self.tiered_storage == TieredStorage::On && settings.evicts
    }
}

impl LoadReserve {
    /// The multiple of an index's size that its load reserves.
    pub fn factor(self, load_peak: f64) -> f64 {
        match self {
            Self::Peak => load_peak,
            Self::HighPeak => load_peak * 1.25,
            Self::Size => 1.0,
        }
    }
}
