//! What runs inside the namespaces: it owns Milvus's processes, and is their only client.

mod bystanders;
mod config;
mod data;
mod faults;
mod fleet;
mod gate;
mod logs;
mod messages;
mod namespace;
mod process;
mod rpc;
mod stream;
mod translate;
mod watch;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use shardstorm_types::event::RigEvent;
use shardstorm_types::{ChannelId, Host};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use self::bystanders::Bystanders;
use self::data::Data;
use self::faults::{Faults, Passage};
use self::fleet::Fleet;
use self::messages::{Empty, Version};
use self::rpc::{Rpc, Server};
use self::stream::Stream;
use self::translate::Translator;
use crate::protocol::{
    Answer, Context, Failure, FromAgent, Order, Request, Result, Setup, ToAgent, line,
};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

struct Agent {
    setup: Setup,
    rpc: Rpc,
    state: Mutex<State>,
    /// Held during a look at the cluster, so that no signal falls in the middle of one.
    fleet: tokio::sync::Mutex<Fleet>,
}

struct State {
    translator: Translator,
    faults: Faults,
    streams: BTreeMap<ChannelId, Stream>,
}

impl State {
    /// `segment` is Milvus's own id.
    fn passage(&mut self, host: Host, segment: u64) -> Passage {
        let Some((id, sealed)) = self.translator.catalogue.sealed_as(segment) else {
            return Passage::Open;
        };
        let machine = self.translator.machine;
        let fetch = Duration::from_secs_f64(sealed.bytes().0 as f64 / machine.load_speed.0 as f64);
        let usual = machine.load_overhead + fetch;
        self.faults.passage((host, id), sealed.channel, usual, Instant::now())
    }
}

impl Agent {
    /// The events that the change makes go to the driver as one instant.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *self.state.lock();
        let result = change(state);
        let effects = state.faults.unreported.drain(..);
        let mut events: Vec<_> =
            effects.map(|(host, step)| (host, RigEvent::StepTookEffect { step }.into())).collect();
        events.append(&mut state.translator.events.0);
        if !events.is_empty() {
            stream::follow(&mut state.streams, &events);
            send(&FromAgent::Events(events));
        }
        result
    }

    async fn carry_out(self: &Arc<Self>, order: Order) -> Result<()> {
        match order {
            Order::Arm(host, step, failpoint) => {
                self.change(|state| state.faults.arm(host, step, failpoint))
            }
            Order::Heal(step) => self.change(|state| state.faults.heal(step)),
            // The bystanders stand for the metadata service, and are running already.
            Order::Start(Host::Meta) => {}
            Order::Start(host) => self.fleet.lock().await.start(self, host).await?,
            // A look comes first, so that what happened before an order is reported before it.
            Order::Kill(host) => {
                let fleet = &mut *self.fleet.lock().await;
                watch::look(self, fleet).await?;
                fleet.kill(self, host)?;
            }
            Order::Stop(host) => {
                let fleet = &mut *self.fleet.lock().await;
                watch::look(self, fleet).await?;
                fleet.stop(self, host);
            }
            Order::Pause(host, paused) => {
                let fleet = &mut *self.fleet.lock().await;
                watch::catch_up(self, fleet).await?;
                fleet.set_paused(self, host, paused);
            }
        }
        Ok(())
    }

    async fn answer(&self, data: &Arc<Data>, request: Request) -> Result<Answer> {
        Ok(Answer::Done(match request {
            Request::Create { collection, shards, segments } => {
                data.create(collection, shards, &segments).await?
            }
            Request::Import { collection, shard, segments } => {
                data.import(collection, shard, &segments).await?
            }
            Request::Write { collection, shard, rate, flush_at, over } => {
                let data = data.clone();
                spawn_checked(
                    async move { data.write(collection, shard, rate, flush_at, over).await },
                );
                true
            }
            Request::StopWrites(collection) => data.stop_writes(collection).await,
            Request::Compact(collection) => data.compact(collection).await?,
            Request::Collect(collection, segment) => data.collect(collection, segment).await?,
            Request::Load { collection, replicas } => data.load(collection, replicas).await?,
            Request::Read(collection) => return Ok(Answer::Read(data.read(collection).await?)),
            Request::Logs => return logs::archive().map(Answer::Logs).cannot("pack the logs"),
            Request::Version => {
                let reply: Version = self.rpc.ask(Server::Proxy, "GetVersion", Empty {}).await?;
                return Ok(Answer::Version(reply.version));
            }
        }))
    }
}

/// Serves the driver on standard input and output, and exits when the driver has gone.
pub fn serve() -> ! {
    std::panic::set_hook(Box::new(|panic| fail(Failure(format!("the agent {panic}")))));
    namespace::furnish().unwrap_or_else(|failure| fail(failure));
    let (sender, lines) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        io::stdin().lines().map_while(Result::ok).for_each(|text| _ = sender.send(text));
        std::process::exit(0)
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let ended = runtime.cannot("start the agent").and_then(|runtime| runtime.block_on(run(lines)));
    fail(ended.err().unwrap_or(Failure("the driver has gone".to_owned())))
}

async fn run(mut lines: mpsc::UnboundedReceiver<String>) -> Result<()> {
    let first = lines.recv().await.unwrap_or_default();
    let setup: Setup = serde_json::from_str(&first).cannot("understand the driver")?;
    let fleet = Fleet::new(Bystanders::start(&setup).await?).into();
    let state = State {
        translator: Translator::new(&setup),
        faults: Faults::default(),
        streams: BTreeMap::new(),
    };
    let agent = Arc::new(Agent { setup, rpc: Rpc::default(), state: Mutex::new(state), fleet });
    let data = Arc::new(Data::new(agent.clone()));
    spawn_checked(watch::keep_looking(agent.clone()));
    while let Some(text) = lines.recv().await {
        match serde_json::from_str(&text).cannot("understand the driver")? {
            ToAgent::Order(order) => agent.carry_out(order).await?,
            ToAgent::Request(id, request) => {
                let (agent, data) = (agent.clone(), data.clone());
                spawn_checked(async move {
                    send(&FromAgent::Answer(id, agent.answer(&data, request).await?));
                    Ok(())
                });
            }
        }
    }
    Ok(())
}

fn send(message: &FromAgent) {
    if io::stdout().write_all(line(message).as_bytes()).is_err() {
        std::process::exit(0);
    }
}

fn fail(failure: Failure) -> ! {
    send(&FromAgent::Failed(failure));
    std::process::exit(1)
}

#[expect(
    clippy::disallowed_methods,
    reason = "the agent runs in real time, and is no simulated process"
)]
fn spawn(task: impl Future<Output = ()> + Send + 'static) {
    tokio::spawn(task);
}

fn spawn_checked(task: impl Future<Output = Result<()>> + Send + 'static) {
    spawn(async { task.await.unwrap_or_else(|failure| fail(failure)) });
}

/// A wait that is a failure of the rig if it lasts too long.
struct Patience<'a> {
    /// As in `etcd to start`.
    awaited: &'a str,
    limit: Duration,
    began: Instant,
}

impl<'a> Patience<'a> {
    fn new(awaited: &'a str, limit: Duration) -> Self {
        Self { awaited, limit, began: Instant::now() }
    }

    /// Call it between two looks at what is awaited.
    async fn pause(&self) -> Result<()> {
        if self.began.elapsed() > self.limit {
            let seconds = self.limit.as_secs();
            return Err(Failure(format!("waited {seconds} s in vain for {}", self.awaited)));
        }
        sleep(POLL_INTERVAL).await;
        Ok(())
    }
}
