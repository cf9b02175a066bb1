//! Brings a cluster with `start = "loaded"` to scenario time 0.
//!
//! A quick warm-up has a coordinator of its own do the first load, with ample slots and no defect, on
//! nodes whose loads take no time. In a large cluster a second one balances the result. Each stops
//! gracefully, and the run's coordinator takes over. Admission still applies, so data that does not
//! fit is still found.

use std::sync::Arc;
use std::time::Duration;

use shardstorm_platform::time::sleep;
use shardstorm_platform::{Armed, Failpoint};
use shardstorm_scenarios::Schedule;
use shardstorm_scenarios::schedule::WarmUp;
use shardstorm_types::{
    BalanceOrder, BalanceRest, Behavior, CollectionId, Host, LoadBatch, MilvusSettings, Profile,
    RestartPull, ShardBalance, ShardFilter, StepId, TaskTimeouts, WatchPlacement,
};

use super::context::Context;
use super::operator::Operator;

/// How long a warm-up may go without progress. By default the coordinator gives a load up sooner.
const PATIENCE: Duration = Duration::from_secs(630);
/// The limit for a quick warm-up whose data fits on no node. It is short, as each load is retried
/// every second or two.
const PATIENCE_WITH_REFUSALS: Duration = Duration::from_secs(20);
const LIMIT: Duration = Duration::from_secs(30 * 86_400);
/// The loads in flight on all nodes together. More would only cost memory.
const LOADS_IN_FLIGHT: f64 = 8192.0;
/// Milvus's balancer makes five moves in three seconds. Past either of these sizes, evening out the
/// first load could outlast the default `settle` and `quiet`.
const MOST_COPIES_LEFT_UNBALANCED: u32 = 2000;
const MOST_COLLECTIONS_LEFT_UNBALANCED: usize = 100;
/// The collections of one round do not see each other's moves, so large rounds would overshoot.
/// The warm-up makes many small ones.
const BALANCE_INTERVAL: Duration = Duration::from_millis(50);
/// A round walks over a whole collection, so it makes one move for every this many copies.
const COPIES_FOR_EACH_MOVE: u32 = 400;
/// A balancer that is not done by then may never be. The run's own takes over.
const BALANCE_LIMIT: Duration = Duration::from_secs(120);
/// For the timers that must not fire during the first load.
const NEVER: Duration = Duration::from_secs(10 * 365 * 86_400);

/// Each stage of a quick warm-up has a coordinator of its own.
#[derive(Clone, Copy)]
enum Stage {
    Load,
    Balance,
}

impl Stage {
    fn coordinator(
        self,
        schedule: &Schedule,
        own: &MilvusSettings,
        behavior: Behavior,
    ) -> (MilvusSettings, Behavior) {
        let loading = loader_settings(schedule, own);
        let largest = copies(schedule).max().unwrap_or(0);
        let settings = match self {
            Self::Load => loading,
            Self::Balance => MilvusSettings {
                auto_balance: true,
                auto_balance_channel: false,
                check_balance_interval: BALANCE_INTERVAL,
                auto_balance_interval: Duration::ZERO,
                balance_segment_batch_size: loading
                    .balance_segment_batch_size
                    .max(largest / COPIES_FOR_EACH_MOVE),
                ..loading
            },
        };
        // The profile decides where segments go, and so whether they fit.
        let unpaced = Behavior {
            placement: behavior.placement,
            // The balancer would have spread the delegators long ago.
            watch_placement: WatchPlacement::InTurn,
            task_timeouts: TaskTimeouts::Off,
            load_batch: LoadBatch::Unlimited,
            balance_rest: BalanceRest::AfterMoves,
            balance_order: BalanceOrder::ByRows,
            shard_balance: ShardBalance::Evened,
            ..Profile::PROPOSED.behavior()
        };
        (settings, unpaced)
    }
}

fn loader_settings(schedule: &Schedule, own: &MilvusSettings) -> MilvusSettings {
    let (usual, cluster) = (MilvusSettings::default(), &schedule.cluster);
    let cpus: u32 =
        (1..=cluster.nodes).map(|number| cluster.machine_of(Host::QueryNode(number)).cpus).sum();
    MilvusSettings {
        task_parallelism_factor: (LOADS_IN_FLIGHT / f64::from(cpus)).max(1.0),
        auto_balance: false,
        next_target_survive_time: NEVER,
        load_timeout: NEVER,
        // Each pass over what is loaded already is wasted, and a larger cluster loads for longer.
        update_next_target_interval: (own.update_next_target_interval.min(Duration::from_secs(1)))
            .max(Duration::from_millis(10) * schedule.collections.len() as u32)
            .max(Duration::from_micros(50) * copies(schedule).sum()),
        check_index_interval: NEVER,
        // A scenario for a real-time engine has shortened these, and must not wait longer here.
        check_segment_interval: own.check_segment_interval.min(usual.check_segment_interval),
        check_channel_interval: own.check_channel_interval.min(usual.check_channel_interval),
        check_leader_interval: own.check_leader_interval.min(usual.check_leader_interval),
        dist_pull_interval: own.dist_pull_interval.min(usual.dist_pull_interval),
        dispatch_interval: own.dispatch_interval.min(usual.dispatch_interval),
        dist_request_timeout: own.dist_request_timeout.max(usual.dist_request_timeout),
        broker_timeout: own.broker_timeout.max(usual.broker_timeout),
        session_ttl: own.session_ttl,
        exhaustion_penalty: own.exhaustion_penalty,
        collection_channel_factor: own.collection_channel_factor,
        balancer: own.balancer,
        channel_exclusive_factor: own.channel_exclusive_factor,
        balance_collections_per_round: u32::MAX,
        check_replica_interval: own.check_replica_interval.min(Duration::from_secs(1)),
        ..usual
    }
}

/// The number of segment copies of each collection that the run begins with.
fn copies(schedule: &Schedule) -> impl Iterator<Item = u32> {
    let loaded = schedule.collections.iter().filter(|collection| collection.loaded);
    loaded.map(|collection| collection.segments.len() as u32 * collection.replicas)
}

/// Whether the first load is also evened out. A placement that the scenario gives is kept.
fn balances(schedule: &Schedule, settings: &MilvusSettings) -> bool {
    let is_large = copies(schedule).sum::<u32>() > MOST_COPIES_LEFT_UNBALANCED
        || copies(schedule).count() > MOST_COLLECTIONS_LEFT_UNBALANCED;
    settings.auto_balance && is_large && !is_placed(schedule)
}

fn is_placed(schedule: &Schedule) -> bool {
    let mut places = schedule.collections.iter().flat_map(|collection| &collection.places);
    places.any(|place| !place.nodes.is_empty())
}

/// Real Milvus has no quick way to load. Nor has a fleet of uneven nodes: Milvus places loads without
/// regard to room, so their pace decides whether a refused one finds a larger node.
pub(super) fn kind(schedule: &Schedule, is_real: bool) -> WarmUp {
    let mut sizes = schedule.cluster.pools_of(false).map(|pool| pool.machine.memory);
    let is_uneven = sizes.next().is_some_and(|first| sizes.any(|other| other != first));
    if is_real || (is_uneven && !is_placed(schedule)) { WarmUp::Paced } else { schedule.warm_up }
}

async fn wait_until_balanced(context: &Context) {
    let mut busy_at = context.platform.now();
    let is_balanced = || {
        let now = context.platform.now();
        if context.ask(|oracle| oracle.has_open_tasks()) {
            busy_at = now;
        }
        now.since(busy_at) > Duration::from_secs(1)
    };
    context.wait_for(BALANCE_LIMIT, is_balanced).await;
}

/// Starts the cluster, and returns whether its collections came to serve.
pub(super) async fn run(context: &Context, operator: &Arc<Operator>) -> bool {
    if context.warm_up == WarmUp::Paced {
        operator.start_cluster();
        return wait_until_serving(context, operator).await;
    }
    let instant = Failpoint::SlowLoad { shards: ShardFilter::default(), factor: 0.0 };
    let instant = Armed::new(StepId::WARM_UP, instant, context.schedule.seed);
    operator.fleet.nodes().into_iter().for_each(|host| context.engine.arm(host, instant.clone()));
    set_stage(context, operator, Some(Stage::Load));
    operator.start_cluster();
    if !wait_until_serving(context, operator).await {
        return false;
    }
    if balances(&context.schedule, &context.settings) {
        if !hand_over(context, operator, Some(Stage::Balance)).await {
            return false;
        }
        wait_until_balanced(context).await;
    }
    context.engine.heal(StepId::WARM_UP);
    let serves = hand_over(context, operator, None).await;
    // The cluster is to begin as one that has run for a while, and so with a next target.
    if serves && operator.fleet.behavior.restart_pull == RestartPull::NextPass {
        sleep(context.settings.update_next_target_interval).await;
    }
    serves
}

fn set_stage(context: &Context, operator: &Operator, stage: Option<Stage>) {
    let fleet = &operator.fleet;
    let coordinator =
        |stage: Stage| stage.coordinator(&context.schedule, &context.settings, fleet.behavior);
    fleet.set_warm_up_coord(stage.map(coordinator));
}

/// Replaces the coordinator, and returns whether the collections came to serve again.
async fn hand_over(context: &Context, operator: &Operator, next: Option<Stage>) -> bool {
    set_stage(context, operator, next);
    operator.fleet.stop(Host::Coord, Some(PATIENCE)).await;
    wait_until_serving(context, operator).await
}

async fn wait_until_serving(context: &Context, operator: &Operator) -> bool {
    let mut best = 0;
    let mut progressed_at = context.platform.now();
    let mut serves = false;
    let mut first_unserved = CollectionId(0);
    let is_over = || {
        let now = context.platform.now();
        let (progress, is_fetching) = progress(context, operator);
        if progress > best || is_fetching {
            best = progress.max(best);
            progressed_at = now;
        }
        // The search resumes at the collection that last did not serve, so a poll is cheap.
        let unserved_from = |first| {
            context.ask(|oracle| operator.loads.first_loaded(first, |id| !oracle.serves(id)))
        };
        let mut all_serve = || {
            let unserved = unserved_from(first_unserved).or_else(|| unserved_from(CollectionId(0)));
            first_unserved = unserved.unwrap_or(first_unserved);
            unserved.is_none()
        };
        serves = operator.is_idle()
            && all_serve()
            && (context.warm_up == WarmUp::Paced || context.ask(|oracle| oracle.is_coord_ready()));
        let waited = now.since(progressed_at);
        serves || waited > patience(context) || is_hopeless(context, waited)
    };
    context.wait_for(LIMIT, is_over).await;
    serves
}

/// A count that rises as the first load goes on, and whether a load is fetching data.
fn progress(context: &Context, operator: &Operator) -> (u64, bool) {
    context.ask(|oracle| match context.warm_up {
        WarmUp::Paced => (oracle.load_progress() as u64, oracle.is_fetching()),
        WarmUp::Quick => (oracle.resident_count() as u64 + operator.requests_answered(), false),
    })
}

/// A load that only went to the wrong node finds another in time, as it would in a cold start.
fn is_hopeless(context: &Context, waited: Duration) -> bool {
    let is_refusing = |at| context.platform.now().since(at) < PATIENCE_WITH_REFUSALS;
    context.warm_up == WarmUp::Quick
        // A diagnosis needs a few tries, and a slow network stretches each.
        && waited > PATIENCE_WITH_REFUSALS + context.schedule.cluster.latency.1 * 100
        && context.ask(|oracle| oracle.refused_at().is_some_and(is_refusing) && oracle.lacks_room())
}

fn patience(context: &Context) -> Duration {
    let settings = &context.settings;
    match context.warm_up {
        WarmUp::Quick => PATIENCE,
        WarmUp::Paced => {
            let loops = [
                settings.update_next_target_interval,
                settings.dist_pull_interval,
                settings.dispatch_interval,
            ];
            PATIENCE
                .max(loops.into_iter().fold(settings.slowest_checker_interval(), Duration::max) * 5)
        }
    }
}
