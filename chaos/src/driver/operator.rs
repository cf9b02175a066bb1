//! Carries out what users and operators do. It runs on the driver's host, which no fault touches.

use std::sync::Arc;
use std::time::Duration;

use shardstorm_proto::pb;
use shardstorm_proto::pb::apply_request::Operation;
use shardstorm_scenarios::schedule::{Action, Compaction, Pick, Workload};
use shardstorm_types::event::RigEvent;
use shardstorm_types::{
    Bytes, CollectionId, Host, IndexOrder, StepId, Streaming, WorkloadKind, whole_millis,
};

use super::catalogue::{Catalogue, sizes};
use super::context::{ActiveStep, Context};
use super::deployer;
use super::fleet::Fleet;
use super::loads::{LoadChange, Loads};
use super::queue::{Job, Lane, Queues};
use super::rollout::Rollout;

pub(super) struct Operator {
    context: Arc<Context>,
    pub(super) fleet: Arc<Fleet>,
    pub(super) catalogue: Arc<Catalogue>,
    pub(super) loads: Arc<Loads>,
    queues: Queues,
}

impl Operator {
    pub(super) fn new(context: &Arc<Context>, fleet: &Arc<Fleet>) -> Self {
        Self {
            context: context.clone(),
            fleet: fleet.clone(),
            catalogue: Arc::new(Catalogue::new(context)),
            loads: Arc::new(Loads::new(context)),
            queues: Queues::default(),
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.queues.is_empty()
    }

    pub(super) fn is_changing_data(&self) -> bool {
        self.queues.has_jobs(Lane::Catalogue)
    }

    /// Whether `settle` must go on for a step: one that is under way, or one that is to bring a
    /// released collection back.
    pub(super) fn has_work_left(&self) -> bool {
        !self.is_idle() || self.loads.is_reload_to_come()
    }

    pub(super) fn requests_answered(&self) -> u64 {
        self.catalogue.requests_answered() + self.loads.requests_answered()
    }

    pub(super) fn enqueue(&self, step: StepId, kind: WorkloadKind) {
        self.queues.push(Lane::of(kind), Job::Step(step));
    }

    /// Starts the processes, then creates the collections and loads them, ahead of any step.
    pub(super) fn start_cluster(self: &Arc<Self>) {
        self.fleet.start();
        for id in self.context.schedule.collection_ids() {
            self.queues.push(Lane::Catalogue, Job::Create(id));
        }
        self.queues.push(Lane::Loads, Job::FirstLoad);
        for lane in Lane::ALL {
            let operator = self.clone();
            self.context.platform.spawn(async move {
                loop {
                    operator.run_job(operator.queues.first(lane).await).await;
                    operator.queues.finish_first(lane);
                }
            });
        }
    }

    async fn run_job(&self, job: Job) {
        match job {
            Job::Create(id) => self.catalogue.create(id).await,
            Job::FirstLoad => {
                self.catalogue.created.wait().await;
                self.loads.load_all(&self.fleet.nodes()).await;
            }
            Job::Step(id) => {
                if let (step, Action::Workload(workload)) = self.context.step(id) {
                    self.perform(step, workload.clone()).await;
                }
                self.context.platform.emit(RigEvent::StepEnded { step: id });
            }
            Job::StopWrites(id) => {
                _ = self.catalogue.apply(id, Operation::StopWrites(pb::StopWrites {})).await
            }
        }
    }

    pub(super) fn stop_writes(&self) {
        for id in self.context.schedule.collection_ids() {
            self.queues.push(Lane::Catalogue, Job::StopWrites(id));
        }
    }

    fn rollout(&self, step: ActiveStep, grace: Option<Duration>) -> Rollout<'_> {
        let grace = grace.or(self.context.schedule.cluster.deployment.pod_grace());
        Rollout { context: &self.context, fleet: &self.fleet, step, grace }
    }

    /// With many partitions, Milvus's limits on all growing segments together flush them before they
    /// are full. So does the end of a write of `written` bytes.
    fn flush_size(&self, id: CollectionId, flush_at: Bytes, written: Option<Bytes>) -> Bytes {
        let Context { schedule, settings, .. } = &*self.context;
        let (cluster, collection) = (&schedule.cluster, schedule.collection(id));
        if collection.partitions == 1 {
            return flush_at;
        }
        let of_shard = |all: Bytes, shards: u32| all.scaled(1.0 / f64::from(shards));
        let by_node = (self.fleet.behavior.streaming == Streaming::On).then(|| {
            let memory = cluster.machine_of(Host::StreamingNode(1)).memory;
            let on_one_node = collection.shards.div_ceil(cluster.streaming_nodes.max(1));
            of_shard(memory.scaled(settings.flush_growing_level), on_one_node)
        });
        let limits = by_node.into_iter().chain(written.map(|all| of_shard(all, collection.shards)));
        let most = limits.fold(Bytes::mib(settings.most_growing_mib.into()), Bytes::min);
        flush_at.min(Bytes(most.0.div_ceil(collection.partitions.into())))
    }

    async fn perform(&self, step: ActiveStep, workload: Workload) {
        let wrap = |id, shard: Option<u32>| {
            shard.map_or(0, |shard| (shard - 1) % self.context.schedule.collection(id).shards + 1)
        };
        let write = |id, shard, flush_at: Bytes, flush_lag, over| pb::Write {
            shard: wrap(id, shard),
            duration_ms: whole_millis(over),
            flush_at_bytes: flush_at.0,
            flush_lag_ms: whole_millis(flush_lag),
            ..pb::Write::default()
        };
        let apply = |id, operation| self.catalogue.apply(id, operation);
        let load = |id, change| self.loads.change(id, change);
        let took_effect = match workload {
            Workload::Insert { collection: id, shard, rate, flush_at, flush_lag, over } => {
                let flush_at = self.flush_size(id, flush_at, Some(rate.scaled(over.as_secs_f64())));
                let write = write(id, shard, flush_at, flush_lag, over);
                apply(id, Operation::Write(pb::Write { bytes_per_second: rate.0, ..write })).await
            }
            Workload::Upsert { collection: id, shard, fraction, flush_at, flush_lag, over } => {
                let write = write(id, shard, self.flush_size(id, flush_at, None), flush_lag, over);
                apply(id, Operation::Write(pb::Write { upsert_fraction: fraction, ..write })).await
            }
            Workload::Delete { collection: id, shard, fraction, over } => {
                let write = write(id, shard, Bytes::ZERO, Duration::ZERO, over);
                apply(id, Operation::Write(pb::Write { delete_fraction: fraction, ..write })).await
            }
            Workload::AutoCompact { collection: id, data_nodes, cpus, memory, speed, over } => {
                let (duration_ms, bytes_per_second) = (whole_millis(over), speed.0);
                let machine = &self.context.schedule.cluster.machine;
                let (cpus, memory_bytes) =
                    (cpus.unwrap_or(machine.cpus), memory.unwrap_or(machine.memory).0);
                let asked = pb::AutoCompact {
                    duration_ms,
                    data_nodes,
                    bytes_per_second,
                    cpus,
                    memory_bytes,
                };
                apply(id, Operation::AutoCompact(asked)).await
            }
            Workload::Import { collection: id, shard, segments } => {
                let import = pb::Import { shard: wrap(id, shard), segment_bytes: sizes(&segments) };
                apply(id, Operation::Import(import)).await
            }
            Workload::Compact { collection: id, compaction, pick, build_time } => {
                let (shard, inputs, outputs, fraction) = match compaction {
                    Compaction::Merge { shard, inputs, outputs } => {
                        (wrap(id, Some(shard)), inputs, outputs, 0.0)
                    }
                    Compaction::Rewrite { shard, fraction } => (wrap(id, shard), 0, 0, fraction),
                };
                let pick = pick_on_wire(pick).into();
                let seed = step.seed.0;
                let build_time_ms = whole_millis(build_time);
                let compact =
                    pb::Compact { shard, inputs, outputs, fraction, pick, seed, build_time_ms };
                apply(id, Operation::Compact(compact)).await
            }
            // The proxy of such a release refuses to drop an index of a loaded collection.
            Workload::ReplaceIndex { collection: id, .. }
                if self.fleet.behavior.index_order == IndexOrder::NeverDrops
                    && self.loads.replicas(id).is_some() =>
            {
                false
            }
            Workload::ReplaceIndex { collection: id, fields, build_time } => {
                let field_ids = fields.iter().map(|field| field.0).collect();
                let replace =
                    pb::ReplaceIndex { field_ids, build_time_ms: whole_millis(build_time) };
                apply(id, Operation::ReplaceIndex(replace)).await
            }
            Workload::Load { collection, replicas, resource_groups } => {
                load(collection, LoadChange::Load(replicas, resource_groups)).await
            }
            Workload::Release { collection } => load(collection, LoadChange::Release).await,
            Workload::SetReplicas { collection, replicas, resource_groups } => {
                load(collection, LoadChange::SetReplicas(replicas, resource_groups)).await
            }
            Workload::TransferNodes { from, to, nodes } => {
                self.loads.transfer_nodes(from, to, nodes).await
            }
            // These two take effect long before they end, and so say that themselves.
            Workload::Scale { nodes, grace, target } => {
                return self.rollout(step, grace).scale(target, nodes).await;
            }
            Workload::RollingRestart { grace, surge, target } => {
                return deployer::restart(&self.rollout(step, grace), target, surge).await;
            }
        };
        self.context.note_effect(step, took_effect);
    }
}

fn pick_on_wire(pick: Pick) -> pb::Pick {
    match pick {
        Pick::Oldest => pb::Pick::Oldest,
        Pick::Newest => pb::Pick::Newest,
        Pick::Random => pb::Pick::Random,
        Pick::Smallest => pb::Pick::Smallest,
    }
}
