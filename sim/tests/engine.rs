//! The engine's faults, seen from a client of a small echo server.

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use shardstorm_platform::time::{Instant, sleep, timeout};
use shardstorm_platform::{Connection, Platform};
use shardstorm_sim::{Engine, EngineConfig, Impairment, LinkEffect, Program, run};
use shardstorm_types::event::{Exit, RigEvent};
use shardstorm_types::{EngineKind, Event, Host, Seed, StepId};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const SERVER: Host = Host::Meta;
const STEP: StepId = StepId(1);
const LATENCY: Duration = Duration::from_millis(5);
const MINUTE: Duration = Duration::from_secs(60);

/// The echo server panics on this byte.
const POISON: u8 = 0xff;

fn echo() -> Program {
    let serve = async |platform: Platform| {
        let mut listener = platform.listen().await.unwrap();
        while let Ok(mut stream) = poll_fn(|cx| listener.poll_accept(cx)).await {
            platform.spawn(async move {
                while let Ok(byte) = stream.read_u8().await {
                    assert_ne!(byte, POISON, "poisoned");
                    let _ = stream.write_u8(byte).await;
                }
            });
        }
    };
    Program::new(serve)
}

trait Test: AsyncFnOnce(Arc<dyn Engine>, Box<dyn Connection>) + 'static {}
impl<T: AsyncFnOnce(Arc<dyn Engine>, Box<dyn Connection>) + 'static> Test for T {}

/// Runs a test that is connected to the server, and returns the events.
fn with_server(test: impl Test) -> Vec<Event> {
    with_server_on(EngineKind::TurmoilNet, test)
}

/// For what both simulations must do alike.
fn on_both(test: impl Test + Copy) -> [Vec<Event>; 2] {
    [EngineKind::TurmoilNet, EngineKind::Turmoil].map(|kind| with_server_on(kind, test))
}

fn with_server_on(kind: EngineKind, test: impl Test) -> Vec<Event> {
    let events = Arc::new(Mutex::new(Vec::new()));
    let seen = events.clone();
    let sink = Box::new(move |record: shardstorm_types::Record| seen.lock().push(record.event));
    let plain = EngineConfig::plain(Seed(1), vec![SERVER], (LATENCY, LATENCY));
    let config = EngineConfig { sink, ..plain };
    run(kind, config, async move |engine| {
        let stream = restart(&*engine).await;
        test(engine, stream).await;
    });
    std::mem::take(&mut *events.lock())
}

async fn restart(engine: &dyn Engine) -> Box<dyn Connection> {
    engine.start(SERVER, echo());
    sleep(LATENCY).await;
    engine.platform().dial(&SERVER.address()).await.unwrap()
}

async fn round_trip(stream: &mut Box<dyn Connection>) -> io::Result<Duration> {
    let began = Instant::now();
    stream.write_u8(7).await?;
    assert_eq!(stream.read_u8().await?, 7);
    Ok(began.elapsed())
}

fn towards_server(effect: LinkEffect) -> Impairment {
    Impairment { step: STEP, from: [Host::Driver].into(), to: [SERVER].into(), effect }
}

#[test]
fn a_round_trip_takes_two_latencies_and_a_delay_adds_to_one() {
    with_server(async |engine, mut stream| {
        assert_eq!(round_trip(&mut stream).await.unwrap(), LATENCY * 2);
        engine.impair(towards_server(LinkEffect::Delay(MINUTE, MINUTE)));
        assert_eq!(round_trip(&mut stream).await.unwrap(), LATENCY * 2 + MINUTE);
    });
}

#[test]
fn a_cut_link_holds_bytes_and_delivers_them_in_order_when_it_heals() {
    let both = on_both(async |engine, mut stream| {
        engine.impair(towards_server(LinkEffect::Cut));
        for byte in [1, 2] {
            stream.write_u8(byte).await.unwrap();
            assert!(timeout(MINUTE, stream.read_u8()).await.is_err());
        }
        engine.heal(STEP);
        assert_eq!(stream.read_u16().await.unwrap(), 0x0102);
    });
    for events in both {
        assert_eq!(events[1..], [RigEvent::StepTookEffect { step: STEP }.into()]);
    }
}

#[test]
fn loss_costs_time_and_no_bytes() {
    with_server(async |engine, mut stream| {
        engine.impair(towards_server(LinkEffect::Loss(0.5)));
        let mut times = Vec::new();
        for _ in 0..20 {
            times.push(round_trip(&mut stream).await.unwrap());
        }
        assert_eq!(times.iter().min(), Some(&(LATENCY * 2)));
        assert!(times.iter().max() >= Some(&Duration::from_millis(200)));
    });
}

#[test]
fn a_reset_ends_the_connection_and_not_the_server() {
    with_server(async |engine, mut stream| {
        engine.impair(towards_server(LinkEffect::Reset(1.0)));
        assert_eq!(
            round_trip(&mut stream).await.unwrap_err().kind(),
            io::ErrorKind::ConnectionReset
        );
        engine.heal(STEP);
        let mut fresh = engine.platform().dial(&SERVER.address()).await.unwrap();
        assert!(round_trip(&mut fresh).await.is_ok());
    });
}

#[test]
fn a_frozen_process_answers_when_it_thaws() {
    on_both(async |engine, mut stream| {
        engine.set_paused(SERVER, true);
        assert!(timeout(MINUTE, round_trip(&mut stream)).await.is_err());
        engine.set_paused(SERVER, false);
        assert_eq!(stream.read_u8().await.unwrap(), 7);
    });
}

#[test]
fn a_killed_process_closes_its_sockets_and_its_successor_has_its_address() {
    on_both(async |engine, mut stream| {
        engine.kill(SERVER);
        assert!(round_trip(&mut stream).await.is_err());
        assert!(engine.platform().dial(&SERVER.address()).await.is_err());
        assert!(round_trip(&mut restart(&*engine).await).await.is_ok());
    });
}

#[test]
fn a_panic_in_a_service_is_an_event_and_ends_only_that_process() {
    let events = with_server(async |engine, mut stream| {
        stream.write_u8(POISON).await.unwrap();
        assert!(stream.read_u8().await.is_err());
        assert!(!engine.is_running(SERVER));
    });
    assert!(
        matches!(&events[1], Event::Rig(RigEvent::Panicked { message }) if message.contains("poisoned"))
    );
    assert_eq!(events[2], RigEvent::ProcessEnded { exit: Exit::Panicked }.into());
}

#[test]
fn a_panic_in_the_rig_is_no_finding_and_leaves_the_thread_usable() {
    let failed = std::panic::catch_unwind(|| {
        with_server(async |engine, _stream| {
            engine.platform().spawn(async { panic!("the driver is broken") });
            sleep(MINUTE).await;
        })
    });
    assert!(failed.is_err());
    with_server(async |_, mut stream| assert!(round_trip(&mut stream).await.is_ok()));
}

#[test]
fn a_service_that_never_waits_is_ended_and_the_clock_moves_on() {
    let events = with_server(async |engine, _stream| {
        engine.kill(SERVER);
        let spin = poll_fn(|cx| {
            cx.waker().wake_by_ref();
            std::task::Poll::Pending
        });
        engine.start(SERVER, Program::new(|_| spin));
        sleep(MINUTE).await;
        assert!(!engine.is_running(SERVER));
    });
    assert!(events.contains(&RigEvent::Spun {}.into()));
}
