//! The driver's end of the pipes to the agent.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use shardstorm_platform::Latch;
use shardstorm_proto::pb::apply_request::Operation;
use shardstorm_types::event::ShardRead;
use shardstorm_types::{Bytes, CollectionId, Event, Host, SegmentId};
use tokio::sync::{mpsc, oneshot};

use crate::Installation;
use crate::protocol::{
    Answer, Context, Failure, FromAgent, Order, Request, Result, Setup, ToAgent, line,
};

/// A real cluster. After a [`Failure`], no request is ever answered.
pub struct Cluster {
    agent: Mutex<Child>,
    asked: AtomicU64,
    waiting: Mutex<BTreeMap<u64, oneshot::Sender<Answer>>>,
    failure: OnceLock<Failure>,
    failed: Latch,
}

impl Cluster {
    /// The returned future takes in the agent's messages, and must run for as long as the cluster does.
    pub(crate) fn start(
        installation: &Installation,
        setup: &Setup,
        on_events: impl Fn(Vec<(Host, Event)>) + Send + 'static,
    ) -> Result<(Arc<Self>, impl Future<Output = ()> + Send + 'static)> {
        let mut command = installation.agent();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut agent = command.spawn().cannot("start the agent")?;
        let (output, errors) =
            agent.stdout.take().zip(agent.stderr.take()).expect("both are piped");
        let (sender, mut messages) = mpsc::unbounded_channel();
        std::thread::spawn(move || forward(output, errors, &sender));
        let cluster = Arc::new(Self {
            agent: Mutex::new(agent),
            asked: Default::default(),
            waiting: Default::default(),
            failure: Default::default(),
            failed: Default::default(),
        });
        cluster.write(&line(setup));
        let own = cluster.clone();
        let listener = async move {
            while let Some(message) = messages.recv().await {
                match message {
                    FromAgent::Events(events) => on_events(events),
                    FromAgent::Answer(id, answer) => {
                        _ = own.waiting.lock().remove(&id).map(|caller| caller.send(answer))
                    }
                    FromAgent::Failed(failure) => {
                        own.failure.get_or_init(|| failure);
                        own.failed.open();
                    }
                }
            }
        };
        Ok((cluster, listener))
    }

    fn write(&self, text: &str) {
        if let Some(input) = &mut self.agent.lock().stdin {
            // This fails only if the agent has ended, which its output reports.
            let _ = input.write_all(text.as_bytes());
        }
    }

    pub(crate) fn order(&self, order: Order) {
        self.write(&line(&ToAgent::Order(order)));
    }

    async fn ask(&self, request: Request) -> Answer {
        let (id, (caller, answer)) =
            (self.asked.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        self.waiting.lock().insert(id, caller);
        self.write(&line(&ToAgent::Request(id, request)));
        answer.await.expect("the caller stays listed until it is answered")
    }

    pub(crate) async fn failure(&self) -> Failure {
        self.failed.wait().await;
        self.failure.get().expect("it is set before the latch opens").clone()
    }

    /// Returns once every process in the namespaces has ended.
    pub(crate) fn shut_down(&self) {
        // Waiting closes the agent's input, on which it exits.
        let _ = self.agent.lock().wait();
    }

    /// Does what the metadata service would. Returns whether the operation found anything to do.
    pub async fn apply(&self, collection: CollectionId, operation: Operation) -> bool {
        let sizes = |bytes: Vec<u64>| bytes.into_iter().map(Bytes).collect();
        let named = |shard: u32| Some(shard).filter(|&shard| shard > 0);
        let request = match operation {
            Operation::Create(create) => Request::Create {
                collection,
                shards: create.shards,
                segments: sizes(create.segment_bytes),
            },
            Operation::Import(import) => Request::Import {
                collection,
                shard: named(import.shard),
                segments: sizes(import.segment_bytes),
            },
            Operation::Write(write) => Request::Write {
                collection,
                shard: named(write.shard),
                rate: Bytes(write.bytes_per_second),
                flush_at: Bytes(write.flush_at_bytes),
                over: Duration::from_millis(write.duration_ms),
            },
            Operation::StopWrites(_) => Request::StopWrites(collection),
            Operation::Compact(_) => Request::Compact(collection),
            Operation::Collect(collect) => {
                Request::Collect(collection, SegmentId(collect.segment_id))
            }
            Operation::ReplaceIndex(_) | Operation::AutoCompact(_) => {
                unreachable!("a schedule with such a step is refused for this engine")
            }
        };
        matches!(self.ask(request).await, Answer::Done(true))
    }

    /// With no replicas, it releases the collection. Returns whether Milvus accepted the request.
    pub async fn load(&self, collection: CollectionId, replicas: u32) -> bool {
        matches!(self.ask(Request::Load { collection, replicas }).await, Answer::Done(true))
    }

    /// Counts each shard's rows through Milvus's proxy.
    pub async fn read(&self, collection: CollectionId) -> Vec<ShardRead> {
        let Answer::Read(shards) = self.ask(Request::Read(collection)).await else {
            unreachable!("each request has its own kind of answer")
        };
        shards
    }

    pub async fn version(&self) -> String {
        let Answer::Version(version) = self.ask(Request::Version).await else {
            unreachable!("each request has its own kind of answer")
        };
        version
    }

    /// What Milvus has logged so far, as a `.tar.gz`.
    pub async fn logs(&self) -> Vec<u8> {
        let Answer::Logs(archive) = self.ask(Request::Logs).await else {
            unreachable!("each request has its own kind of answer")
        };
        archive
    }
}

fn forward(output: impl Read, mut errors: impl Read, to: &mpsc::UnboundedSender<FromAgent>) {
    for text in BufReader::new(output).lines().map_while(Result::ok) {
        let message = serde_json::from_str(&text).cannot("understand the agent");
        let _ = to.send(message.unwrap_or_else(FromAgent::Failed));
    }
    let mut said = String::new();
    let _ = errors.read_to_string(&mut said);
    let _ = to.send(FromAgent::Failed(Failure(format!("the agent ended: {}", said.trim()))));
}
