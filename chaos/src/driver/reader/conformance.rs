//! A comment names the test in 2.6.20's `internal/proxy/shardclient/lb_policy_test.go`. The tests
//! with no such name follow the source of the release that they run.

use std::time::Duration;

use shardstorm_types::ErrorCode::{
    ChannelNotAvailable, ChannelNotFound, CollectionNotLoaded, ServiceInternal, ServiceNotReady,
    ServiceUnavailable,
};
use shardstorm_types::{ChannelId, CollectionId, ErrorCode, MilvusVersion, NodeId, Timestamp};

use super::attempts::{Attempts, Experience, Leader, Source, Step};
use super::rules::Rules;

/// One shard's proxy, with a clock that only pauses move.
struct Proxy {
    rules: Rules,
    cached: Vec<Leader>,
    fresh: Result<Vec<Leader>, ErrorCode>,
    experience: Experience,
    now: Timestamp,
    turn: usize,
    /// The nodes that the last read asked.
    asked: Vec<u64>,
    fetches: u32,
}

fn leaders(nodes: &[u64]) -> Vec<Leader> {
    nodes.iter().map(|&node| Leader { node: NodeId(node), is_serviceable: true }).collect()
}

impl Proxy {
    fn of(release: &str, retries: Option<u32>, nodes: &[u64]) -> Self {
        let behavior = release.parse::<MilvusVersion>().unwrap().behavior();
        let mut settings = behavior.milvus.settings();
        settings.retries_on_replica = retries.unwrap_or(settings.retries_on_replica);
        Self {
            rules: Rules::new(behavior.client, &settings),
            cached: leaders(nodes),
            fresh: Ok(leaders(nodes)),
            experience: Experience::default(),
            now: Timestamp(0),
            turn: 0,
            asked: Vec::new(),
            fetches: 0,
        }
    }

    fn new(retries: u32, nodes: &[u64]) -> Self {
        Self::of("2.6.20", Some(retries), nodes)
    }

    /// `error_of` takes the number of the call, from 1, and its node. Returns the node that answered.
    fn read(
        &mut self,
        error_of: impl Fn(usize, u64) -> Option<ErrorCode>,
    ) -> Result<u64, ErrorCode> {
        let (channel, first) = (ChannelId::new(CollectionId(1), 1), self.cached.clone());
        let mut attempts = Attempts::new(self.rules, channel, first.len(), self.turn);
        self.turn += 1;
        self.asked.clear();
        let mut step = attempts.begin();
        loop {
            step = match step {
                Step::Look(source) => {
                    let found = match source {
                        Source::Start => Ok(&first[..]),
                        Source::Cache => Ok(&self.cached[..]),
                        Source::Coord => {
                            self.fetches += 1;
                            self.cached = self.fresh.clone().unwrap_or(self.cached.clone());
                            self.fresh.as_deref().map_err(|&error| error)
                        }
                    };
                    attempts.choose(source, found, &self.experience, self.now)
                }
                Step::Ask(node) => {
                    self.asked.push(node.0);
                    let Some(error) = error_of(self.asked.len(), node.0) else { return Ok(node.0) };
                    attempts.fail(node, error, &mut self.experience, self.now)
                }
                Step::Pause(pause) => {
                    self.now = self.now + pause;
                    attempts.begin()
                }
                Step::GiveUp(error) => return Err(error),
            };
        }
    }
}

fn first_calls_fail(count: usize) -> impl Fn(usize, u64) -> Option<ErrorCode> {
    move |call, _| (call <= count).then_some(ServiceUnavailable)
}

fn node_fails(bad: u64, error: ErrorCode) -> impl Fn(usize, u64) -> Option<ErrorCode> {
    move |_, node| (node == bad).then_some(error)
}

/// `TestExecuteWithRetry`, its first case.
#[test]
fn a_good_read_asks_one_cached_leader() {
    let mut proxy = Proxy::new(5, &[1, 2, 3, 4, 5]);
    assert_eq!(proxy.read(|_, _| None), Ok(1));
    assert_eq!((proxy.asked.len(), proxy.fetches, proxy.now), (1, 0, Timestamp(0)));
}

/// `TestExecuteWithRetry`, where the first call fails.
#[test]
fn a_failure_costs_a_pause_and_the_next_attempt_asks_another_leader() {
    let mut proxy = Proxy::new(5, &[1, 2, 3, 4, 5]);
    assert!(proxy.read(first_calls_fail(1)).is_ok_and(|node| node != proxy.asked[0]));
    assert_eq!((proxy.asked.len(), proxy.fetches, proxy.now), (2, 0, Timestamp(200)));
}

/// `TestExecuteWithRetry`, its last case.
#[test]
fn the_last_leaders_error_is_the_reads() {
    let error_of =
        |call, _| Some(if call == 1 { ServiceInternal } else { ErrorCode::DeadlineExceeded });
    assert_eq!(Proxy::new(5, &[1, 2, 3, 4, 5]).read(error_of), Err(ErrorCode::DeadlineExceeded));
}

/// `TestExecuteWithRetryRetriableErrorUsesRequestLevelRetry`
#[test]
fn a_third_call_follows_when_both_leaders_have_failed() {
    let mut proxy = Proxy::new(2, &[1, 2]);
    assert!(proxy.read(first_calls_fail(2)).is_ok());
    assert_eq!((&proxy.asked[..2], proxy.asked.len()), (&[1, 2][..], 3));
}

/// `TestExecuteWithRetryRetriableErrorRetriesAfterAllReplicasFail`
#[test]
fn the_second_sweep_also_asks_each_leader_once() {
    let mut proxy = Proxy::new(2, &[1, 2]);
    assert!(proxy.read(first_calls_fail(3)).is_ok());
    assert_eq!(proxy.asked, [1, 2, 1, 2]);
}

/// `TestExecuteWithRetryRetriableErrorRefreshesStaleShardLeaderCache`
#[test]
fn one_fetch_finds_the_leader_that_the_cache_lacks() {
    let mut proxy = Proxy { fresh: Ok(leaders(&[1, 2])), ..Proxy::new(2, &[1]) };
    assert_eq!(proxy.read(node_fails(1, ServiceUnavailable)), Ok(2));
    assert_eq!((proxy.asked, proxy.fetches), (vec![1, 2], 1));
}

/// `TestExecuteWithRetryNonRetriableErrorReturnsLastError`
#[test]
fn a_lone_leader_with_one_retry_is_asked_twice_whatever_its_error() {
    let mut proxy = Proxy::new(1, &[1]);
    assert_eq!(proxy.read(node_fails(1, ServiceInternal)), Err(ServiceInternal));
    assert_eq!(proxy.asked, [1, 1]);
}

/// `TestExecute`, where one of two shards fails.
#[test]
fn five_leaders_and_one_retry_make_six_calls() {
    let mut proxy = Proxy::new(1, &[1, 2, 3, 4, 5]);
    assert_eq!(proxy.read(|_, _| Some(ServiceInternal)), Err(ServiceInternal));
    assert_eq!(proxy.asked.len(), 6);
}

/// `TestSelectNode`, its last case.
#[test]
fn with_no_leader_the_coordinators_error_is_the_reads() {
    let mut proxy = Proxy { fresh: Err(CollectionNotLoaded), ..Proxy::new(1, &[]) };
    assert_eq!(proxy.read(|_, _| None), Err(CollectionNotLoaded));
}

/// `TestSelectNodeEdgeCases`, with empty lists.
#[test]
fn an_empty_list_is_fetched_again_and_fails_the_attempt() {
    let mut proxy = Proxy::new(1, &[]);
    assert_eq!((proxy.read(|_, _| None), proxy.fetches), (Err(ChannelNotAvailable), 1));
}

/// `TestSelectNodeEdgeCases`, with a single node.
#[test]
fn a_failed_leader_is_asked_again_only_after_a_fetch() {
    let mut proxy = Proxy::new(5, &[1]);
    assert_eq!((proxy.read(first_calls_fail(1)), proxy.fetches), (Ok(1), 1));
}

/// `TestSelectNodeEdgeCases`, with mixed nodes.
#[test]
fn an_unserviceable_leader_comes_after_the_serviceable_ones() {
    let mut proxy = Proxy::new(5, &[1, 2, 3]);
    proxy.cached[1].is_serviceable = false;
    assert_eq!(proxy.read(first_calls_fail(2)), Ok(2));
    assert_eq!((proxy.asked, proxy.fetches), (vec![1, 3, 2], 0));
}

/// `TestPreferredNodeHintFallback`
#[test]
fn reads_take_turns_among_the_serviceable_leaders() {
    let mut proxy = Proxy::new(5, &[1, 2, 3]);
    proxy.cached[1].is_serviceable = false;
    assert_eq!([(); 4].map(|()| proxy.read(|_, _| None).unwrap()), [1, 3, 1, 3]);
}

/// `TestGetShard`
#[test]
fn a_fetch_is_repeated_unless_the_collection_is_not_loaded() {
    let pauses = |release, error| {
        let rules = Proxy::of(release, None, &[]).rules;
        (0..).map_while(|failures| rules.pause_before_refetch(failures, error)).count()
    };
    assert_eq!(pauses("2.6.20", CollectionNotLoaded), 0);
    assert_eq!(pauses("2.6.20", ChannelNotAvailable), 9);
    assert_eq!(pauses("2.3.5", ChannelNotAvailable), 0);
}

#[test]
fn the_calls_and_the_time_until_a_read_fails_follow_the_release() {
    let failure = |release| {
        let mut proxy = Proxy::of(release, None, &[1, 2]);
        assert_eq!(proxy.read(|_, _| Some(ChannelNotAvailable)), Err(ChannelNotAvailable));
        (proxy.asked.len(), proxy.now.0 / 1000)
    };
    assert_eq!(
        ["2.3.5", "2.4.18", "2.5.27", "2.6.15", "2.6.17", "3.0.0"].map(failure),
        [(2, 3), (2, 3), (10, 21), (5, 6), (7, 12), (7, 12)]
    );
}

#[test]
fn in_2_3_a_leader_that_stumbles_once_is_lost_to_the_read() {
    let error_of = |call, node| (node == 2 || call == 1).then_some(ServiceInternal);
    let read = |release| Proxy::of(release, None, &[1, 2]).read(error_of);
    assert_eq!(["2.3.5", "2.5.27"].map(read), [Err(ServiceInternal), Ok(1)]);
}

/// Leader 1 was cached alone, and has moved to node 3. The other replica's leader, 2, cannot serve.
#[test]
fn in_2_3_a_stale_cache_leaves_too_few_attempts_to_reach_the_healthy_replica() {
    let error_of =
        |_, node| [Some(ChannelNotFound), Some(ServiceInternal), None][node as usize - 1];
    let reads = |release| {
        [0, 1].map(|turn| {
            let stale = Proxy::of(release, None, &[1]);
            Proxy { fresh: Ok(leaders(&[2, 3])), turn, ..stale }.read(error_of)
        })
    };
    assert_eq!(reads("2.3.5"), [Ok(3), Err(ServiceInternal)]);
    assert_eq!(reads("2.6.20"), [Ok(3), Ok(3)]);
}

#[test]
fn in_3_0_a_leader_is_shunned_for_30_s_unless_its_error_is_a_passing_one() {
    let answerers = |release, error| {
        let mut proxy = Proxy::of(release, None, &[1, 2]);
        assert_eq!(proxy.read(node_fails(1, error)), Ok(2));
        [29_999, 30_000].map(|at| {
            proxy.now = Timestamp(at);
            proxy.turn = 0;
            proxy.read(|_, _| None).unwrap()
        })
    };
    assert_eq!(answerers("3.0.0", ServiceUnavailable), [2, 1]);
    assert_eq!(answerers("3.0.0", ServiceNotReady), [1, 1]);
    assert_eq!(answerers("2.6.20", ServiceUnavailable), [1, 1]);
}

#[test]
fn a_node_that_has_not_answered_for_three_probes_is_avoided_until_it_does() {
    let mut proxy = Proxy::new(5, &[1, 2]);
    proxy.experience.begin_call(NodeId(1), Timestamp(0));
    let answerer = |proxy: &mut Proxy, seconds| {
        proxy.now = Timestamp(0) + Duration::from_secs(seconds);
        proxy.turn = 0;
        proxy.read(|_, _| None).unwrap()
    };
    assert_eq!([9, 10].map(|seconds| answerer(&mut proxy, seconds)), [1, 2]);
    proxy.experience.end_call(NodeId(1), Timestamp(0));
    assert_eq!(answerer(&mut proxy, 10), 1);
}
