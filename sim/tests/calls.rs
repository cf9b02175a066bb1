//! gRPC calls under each fault. `direct` must show its callers and handlers what `turmoil-net` does.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use shardstorm_platform::grpc::{Answer, MetaClient, serve_meta};
use shardstorm_platform::time::{Instant, sleep, timeout};
use shardstorm_platform::{Parking, Platform};
use shardstorm_proto::pb;
use shardstorm_sim::{Engine, EngineConfig, Impairment, LinkEffect, Program, run};
use shardstorm_types::{EngineKind, Host, Seed, StepId};

const SERVER: Host = Host::Meta;
const STEP: StepId = StepId(1);
const LATENCY: Duration = Duration::from_millis(5);
/// A handler that is asked to work for this long panics instead.
const POISON: u64 = 666;

/// What happened, each with the milliseconds since the test began.
#[derive(Clone)]
struct Log(Arc<Mutex<(Instant, Vec<String>)>>);

impl Log {
    fn note(&self, what: &str) {
        let (began, lines) = &mut *self.0.lock();
        lines.push(format!("{} {what}", began.elapsed().as_millis()));
    }
}

/// Answers KeepAlive after `node_id` milliseconds.
struct Server(Log);

/// Notes that a handler was dropped before it had finished.
struct Unfinished(Option<Log>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        self.0.iter().for_each(|log| log.note("cancelled"));
    }
}

#[tonic::async_trait]
impl pb::meta_server::Meta for Server {
    async fn keep_alive(&self, request: tonic::Request<pb::KeepAliveRequest>) -> Answer<pb::Ack> {
        let (log, millis) = (self.0.clone(), request.get_ref().node_id);
        assert_ne!(millis, POISON);
        log.note("began");
        let mut unfinished = Unfinished(Some(log));
        if millis > 0 {
            sleep(Duration::from_millis(millis)).await;
        }
        unfinished.0 = None;
        Ok(tonic::Response::new(pb::Ack::default()))
    }
}

struct Rig {
    engine: Arc<dyn Engine>,
    client: MetaClient,
    log: Log,
}

fn client_of(platform: &Platform) -> MetaClient {
    MetaClient::new(platform, &Arc::default()).with_attempts(1)
}

fn work(millis: u64) -> pb::KeepAliveRequest {
    pb::KeepAliveRequest { node_id: millis, stopping: false }
}

async fn wait(millis: u64) {
    sleep(Duration::from_millis(millis)).await;
}

impl Rig {
    fn start_server(&self) {
        let server = Arc::new(Server(self.log.clone()));
        self.engine.start(
            SERVER,
            Program::new(async |platform: Platform| serve_meta(&platform, server).await),
        );
    }

    async fn call(&self, millis: u64) {
        let reply = self.client.keep_alive(work(millis)).await;
        self.log.note(if reply.is_ok() { "ok" } else { "failed" });
    }

    async fn give_up_after(&self, limit: u64, millis: u64) {
        assert!(timeout(Duration::from_millis(limit), self.call(millis)).await.is_err());
    }

    /// Does `fault` while a call is under way.
    async fn call_and(&self, millis: u64, after: u64, fault: impl FnOnce(&dyn Engine)) {
        let strike = async {
            wait(after).await;
            fault(&*self.engine);
        };
        futures_util::future::join(self.call(millis), strike).await;
    }

    fn impair(&self, from: Host, to: Host, effect: LinkEffect) {
        self.engine.impair(Impairment { step: STEP, from: [from].into(), to: [to].into(), effect });
    }
}

const ENGINES: [EngineKind; 2] = [EngineKind::TurmoilNet, EngineKind::Direct];

/// The test begins on a connection that has carried one call.
fn log_of(
    kind: EngineKind,
    seed: Seed,
    varies_timing: bool,
    test: impl AsyncFnOnce(&Rig) + 'static,
) -> Vec<String> {
    let plain = EngineConfig::plain(seed, vec![SERVER, Host::Coord], (LATENCY, LATENCY));
    let config = EngineConfig { parking: Parking::On, varies_timing, ..plain };
    run(kind, config, async move |engine| {
        let log = Log(Arc::new(Mutex::new((Instant::now(), Vec::new()))));
        let rig = Rig { client: client_of(&engine.platform()), engine, log };
        rig.start_server();
        wait(100).await;
        rig.call(0).await;
        *rig.log.0.lock() = (Instant::now(), Vec::new());
        test(&rig).await;
        wait(1000).await;
        rig.log.0.lock().1.clone()
    })
}

#[track_caller]
fn on_both(expected: &[&str], test: impl AsyncFnOnce(&Rig) + Copy + 'static) {
    for kind in ENGINES {
        assert_eq!(log_of(kind, Seed(1), false, test), expected, "on {kind}");
    }
}

#[test]
fn a_thawed_server_mostly_starts_a_request_that_was_given_up() {
    // The longer freeze outlasts the ping, so the caller has closed the connection too.
    for (kind, frozen_for) in ENGINES.into_iter().flat_map(|kind| [(kind, 300), (kind, 60_000)]) {
        let test = async move |rig: &Rig| {
            rig.engine.set_paused(SERVER, true);
            let _ = timeout(Duration::from_millis(frozen_for - 100), rig.call(0)).await;
            wait(100).await;
            rig.engine.set_paused(SERVER, false);
        };
        let began = |seed| log_of(kind, Seed(seed), true, test).concat().contains("began");
        let started = (0..20).filter(|&seed| began(seed)).count();
        assert!(started >= 8, "{started} on {kind} after {frozen_for} ms");
    }
}

#[test]
fn varied_timing_delays_some_handlers_a_little() {
    for kind in ENGINES {
        let test = async |rig: &Rig| {
            for _ in 0..100 {
                rig.call(1).await;
            }
        };
        let end = |seed, varies| {
            let log = log_of(kind, Seed(seed), varies, test);
            log.last().unwrap().trim_end_matches(" ok").parse::<u64>().unwrap()
        };
        let (plain, varied) = (end(0, false), (0..8).map(|seed| end(seed, true)).max().unwrap());
        assert!(plain < varied && varied < plain * 2, "{plain} and {varied} on {kind}");
    }
}

#[test]
fn a_call_takes_two_latencies_and_a_delay_adds_to_one() {
    on_both(&["5 began", "10 ok", "15 began", "127 ok"], async |rig| {
        rig.call(0).await;
        rig.impair(SERVER, Host::Driver, LinkEffect::Delay(LATENCY * 20, LATENCY * 20));
        rig.call(7).await;
    });
}

#[test]
fn a_caller_that_gives_up_cancels_its_handler() {
    on_both(&["5 began", "105 cancelled"], async |rig| rig.give_up_after(100, 500).await);
}

#[test]
fn a_one_way_partition_holds_requests_or_replies_until_it_heals() {
    on_both(&["305 began", "310 ok", "315 began", "615 ok"], async |rig| {
        for (from, to) in [(Host::Driver, SERVER), (SERVER, Host::Driver)] {
            rig.impair(from, to, LinkEffect::Cut);
            rig.call_and(0, 300, |engine| engine.heal(STEP)).await;
        }
    });
}

#[test]
fn a_request_that_was_given_up_behind_a_partition_meets_its_cancellation() {
    on_both(&["205 began", "205 cancelled"], async |rig| {
        rig.impair(Host::Driver, SERVER, LinkEffect::Cut);
        rig.give_up_after(100, 500).await;
        wait(100).await;
        rig.engine.heal(STEP);
    });
}

#[test]
fn a_silent_connection_fails_its_calls_after_the_ping_and_a_slow_server_does_not() {
    on_both(&["5 began", "60010 ok", "90010 failed"], async |rig| {
        rig.call(60_000).await;
        rig.impair(Host::Driver, SERVER, LinkEffect::Cut);
        rig.call(0).await;
    });
}

#[test]
fn a_call_on_a_long_idle_connection_pings_at_once() {
    on_both(&["80000 failed"], async |rig| {
        wait(60_000).await;
        rig.impair(Host::Driver, SERVER, LinkEffect::Cut);
        rig.call(0).await;
    });
}

#[test]
fn a_reset_fails_the_call_and_the_next_one_dials_again() {
    on_both(&["5 failed", "20 began", "25 ok"], async |rig| {
        rig.impair(Host::Driver, SERVER, LinkEffect::Reset(1.0));
        rig.call(0).await;
        rig.engine.heal(STEP);
        rig.call(0).await;
    });
}

#[test]
fn a_frozen_server_answers_when_it_thaws_and_answers_no_ping() {
    on_both(&["300 began", "305 ok", "30305 failed"], async |rig| {
        rig.engine.set_paused(SERVER, true);
        rig.call_and(0, 300, |engine| engine.set_paused(SERVER, false)).await;
        rig.engine.set_paused(SERVER, true);
        rig.call(0).await;
    });
}

#[test]
fn a_killed_server_fails_its_calls_and_refuses_dials_until_it_has_a_successor() {
    on_both(
        &["5 began", "100 cancelled", "105 failed", "115 failed", "131 began", "136 ok"],
        async |rig| {
            rig.call_and(500, 100, |engine| engine.kill(SERVER)).await;
            rig.call(0).await;
            rig.start_server();
            wait(1).await;
            rig.call(0).await;
        },
    );
}

#[test]
fn a_killed_caller_cancels_its_handler() {
    on_both(&["15 began", "105 cancelled"], async |rig| {
        let call =
            async |platform: Platform| drop(client_of(&platform).keep_alive(work(500)).await);
        rig.engine.start(Host::Coord, Program::new(call));
        wait(100).await;
        rig.engine.kill(Host::Coord);
    });
}

#[test]
fn a_dial_behind_a_partition_times_out() {
    on_both(&["200 failed"], async |rig| {
        rig.impair(SERVER, Host::Driver, LinkEffect::Cut);
        let fresh = client_of(&rig.engine.platform());
        Rig { engine: rig.engine.clone(), client: fresh, log: rig.log.clone() }.call(0).await;
    });
}

#[test]
fn a_panic_in_a_handler_ends_its_process() {
    on_both(&["10 failed"], async |rig| {
        rig.call(POISON).await;
        assert!(!rig.engine.is_running(SERVER));
    });
}
