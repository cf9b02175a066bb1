//! Which collections are loaded, with which replicas. This is persisted before it takes effect.
//!
//! Models `querycoordv2/job/job_load.go`, `job_release.go`,
//! `querycoordv2/observers/replica_observer.go` and `collection_observer.go`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use shardstorm_platform::time::{Instant, sleep, sleep_until};
use shardstorm_platform::{Ticker, first_of, wait_until, within};
use shardstorm_proto::pb;
use shardstorm_types::event::CoordEvent;
use shardstorm_types::settings::Balancer;
use shardstorm_types::{
    CollectionId, ErrorCode, MilvusSettings, Movable, NodeId, ResourceGroup, Result, SegmentId,
};
use tokio::sync::{Mutex, Notify};

use crate::cluster::{
    Cluster, DelegatorHosts, LoadStatus, Replica, Subscriber, regroup, share_groups, share_nodes,
};
use crate::coord::{Coord, State};
use crate::observer::{LoadClock, TargetObserver};
use crate::resource_groups::ResourceGroups;
use crate::store::{LOADS, Load, LoadsHeader, OtherParts};

/// How often a first load is looked at. From 2.4, Milvus looks five times as often.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

/// The new load state of each changed collection. `None` releases it.
type Changed = Vec<(CollectionId, Option<Load>)>;

pub(crate) struct LoadManager {
    coord: Arc<Coord>,
    /// Held while a change is written.
    stored: Mutex<Stored>,
    committed: Notify,
    /// Of the first loads that are under way. A restart sets them back to zero.
    clocks: parking_lot::Mutex<BTreeMap<CollectionId, LoadClock>>,
    load_began: Notify,
}

/// As last persisted.
#[derive(Default)]
struct Stored {
    loads: BTreeMap<CollectionId, Load>,
    header: LoadsHeader,
    /// Whether the header has changed in a way that no changed load shows.
    has_new_groups: bool,
    /// The first write replaces everything, because an earlier process's write may have landed late.
    has_written: bool,
}

impl Stored {
    fn follow_groups(&mut self, cluster: &Cluster) {
        let before = self.header.groups.clone();
        let workers = cluster.available(pb::Role::QueryNode).into_iter();
        self.header
            .groups
            .follow(&workers.map(|node| (node, &cluster.nodes[&node].label)).collect());
        self.has_new_groups |= self.header.groups != before;
    }
}

impl LoadManager {
    pub(crate) fn new(coord: Arc<Coord>) -> Self {
        Self {
            coord,
            stored: Mutex::default(),
            committed: Notify::new(),
            clocks: Default::default(),
            load_began: Notify::new(),
        }
    }

    pub(crate) async fn restore(&self, header: LoadsHeader, loads: BTreeMap<CollectionId, Load>) {
        self.coord
            .update(|state| loads.iter().for_each(|(&id, load)| self.apply(state, id, Some(load))));
        *self.stored.lock().await = Stored { loads, header, ..Stored::default() };
    }

    /// No load or release happens while the result is held.
    pub(crate) async fn freeze(&self) -> impl Sized {
        self.stored.lock().await
    }

    /// `groups` has one for each replica.
    pub(crate) async fn load(
        &self,
        id: CollectionId,
        groups: Vec<ResourceGroup>,
        layout: pb::Layout,
    ) -> Result<()> {
        let shards = self.exclusive_shards(id).await?;
        let mut stored = self.stored.lock().await;
        let before = stored.loads.get(&id).cloned();
        let (is_new, mut load) = (before.is_none(), before.unwrap_or_default());
        // Milvus queues a load behind the release job, which waits until dist shows nothing.
        if is_new && !self.coord.state.lock().cluster.dist(id).shares.is_empty() {
            return Err(ErrorCode::ServiceUnavailable.because("it is still being released"));
        }
        self.check_nodes(&mut stored, &groups, load.replicas.len())?;
        regroup(&mut load.replicas, groups, || {
            stored.header.last_replica.0 += 1;
            let shard_nodes = vec![BTreeSet::new(); shards];
            Replica { id: stored.header.last_replica, shard_nodes, ..Replica::default() }
        });
        for (replica, nodes) in load.replicas.iter_mut().zip(&layout.replicas).filter(|_| is_new) {
            replica.workers.rw.extend(nodes.node_ids.iter().copied().map(NodeId));
        }
        if is_new && !layout.segments.is_empty() {
            let shard_nodes = shard_nodes_in(&layout, shards).unwrap_or_default();
            load.replicas.iter_mut().for_each(|replica| replica.shard_nodes = shard_nodes.clone());
        }
        self.commit(&mut stored, vec![(id, Some(load))]).await;

        let holders = layout.segments.into_iter().map(|segment| {
            (SegmentId(segment.segment_id), segment.node_ids.into_iter().map(NodeId).collect())
        });
        if let Some(collection) = self.coord.state.lock().cluster.collections.get_mut(&id) {
            collection.layout.extend(holders);
        }
        Ok(())
    }

    /// Only a first load looks at the groups. A loaded replica can be moved to one that is empty.
    fn check_nodes(
        &self,
        stored: &mut Stored,
        groups: &[ResourceGroup],
        replicas_now: usize,
    ) -> Result<()> {
        let cluster = &self.coord.state.lock().cluster;
        let refuse = |nodes: usize, replicas: usize| {
            Err(ErrorCode::ServiceUnavailable
                .because(format_args!("{nodes} nodes for {replicas} replicas")))
        };
        let nodes = most_replicas(cluster);
        if groups.len() > nodes.max(replicas_now) {
            return refuse(nodes, groups.len());
        }
        stored.follow_groups(cluster);
        let workers = cluster.available(pb::Role::QueryNode);
        for group in groups.iter().filter(|_| replicas_now == 0).collect::<BTreeSet<_>>() {
            let nodes = stored.header.groups.nodes_in(group, &workers).len();
            let replicas = groups.iter().filter(|&own| own == group).count();
            if replicas > nodes {
                return refuse(nodes, replicas);
            }
        }
        Ok(())
    }

    pub(crate) async fn request_nodes(&self, requests: BTreeMap<ResourceGroup, u32>) {
        let mut stored = self.stored.lock().await;
        stored.header.groups.requests = requests;
        stored.has_new_groups = true;
        let all = stored.loads.iter().map(|(&id, load)| (id, Some(load.clone()))).collect();
        self.commit(&mut stored, all).await;
    }

    /// How many shards may get nodes of their own. A lone shard counts: it has all the nodes
    /// anyway, but is then balanced as a shard.
    async fn exclusive_shards(&self, id: CollectionId) -> Result<usize> {
        let Coord { settings, meta, .. } = &*self.coord;
        if settings.balancer != Balancer::ChannelLevel {
            return Ok(0);
        }
        let describe =
            meta.describe_collection(pb::DescribeCollectionRequest { collection_id: id.0 });
        match within(settings.broker_timeout, describe).await {
            Ok(reply) => Ok(reply.shards as usize),
            Err(error) if error.code == ErrorCode::CollectionNotFound => Ok(0),
            Err(error) => Err(error),
        }
    }

    pub(crate) async fn release(&self, id: CollectionId) {
        self.commit(&mut *self.stored.lock().await, vec![(id, None)]).await;
    }

    pub(crate) async fn give_up_stalled_loads(self: Arc<Self>) {
        loop {
            wait_until(&self.load_began, || (!self.clocks.lock().is_empty()).then_some(())).await;
            sleep(LOOK_INTERVAL).await;
            let mut stored = self.stored.lock().await;
            let mut released = Changed::new();
            for collection in self.take_stalled() {
                self.coord.emit(CoordEvent::LoadGivenUp { collection });
                released.push((collection, None));
            }
            self.commit(&mut stored, released).await;
        }
    }

    fn take_stalled(&self) -> Vec<CollectionId> {
        let (cluster, now) = (&self.coord.state.lock().cluster, self.coord.platform.now());
        let mut clocks = self.clocks.lock();
        clocks.retain(|id, _| cluster.collections[id].status == LoadStatus::Loading);
        clocks.iter_mut().for_each(|(&id, clock)| clock.look(cluster, id, now));
        let timeout = self.coord.settings.load_timeout;
        clocks
            .extract_if(.., |_, clock| clock.has_run_out(timeout, now))
            .map(|(id, _)| id)
            .collect()
    }

    pub(crate) async fn keep_replicas_even(self: Arc<Self>) {
        let coord = &self.coord;
        let mut ticker =
            Ticker::new(&coord.platform, "replica observer", coord.settings.check_replica_interval);
        loop {
            let mut stored = self.stored.lock().await;
            let due = coord.state.lock().cluster.changes.take_due(Subscriber::ReplicaObserver);
            let loads = due
                .into_iter()
                .filter_map(|id| Some((id, Some(stored.loads.get(&id)?.clone()))))
                .collect();
            self.commit(&mut stored, loads).await;
            drop(stored);

            let tick = coord.tick_for(Subscriber::ReplicaObserver, false, &mut ticker);
            first_of(tick, coord.replicas_due.notified()).await;
        }
    }

    /// Frees the streaming nodes that have been drained, so that other replicas can have them. It
    /// looks when those nodes change, and then each time that a whole interval has passed.
    pub(crate) async fn free_streaming_nodes(self: Arc<Self>) {
        let coord = &self.coord;
        let interval = coord.settings.check_replica_interval;
        let is_draining = |load: &Load| load.replicas.iter().any(|r| !r.streaming.ro.is_empty());
        let mut changed_at = Instant::now();
        loop {
            let mut stored = self.stored.lock().await;
            let draining = stored.loads.iter().filter(|(_, load)| is_draining(load));
            let mut loads: Changed = draining.map(|(&id, load)| (id, Some(load.clone()))).collect();
            for (id, load) in &mut loads {
                let cluster = &coord.state.lock().cluster;
                for replica in load.iter_mut().flat_map(|load| &mut load.replicas) {
                    replica.streaming.free(|node| cluster.is_clear_of(node, *id));
                }
            }
            self.commit(&mut stored, loads).await;
            let is_idle = !stored.loads.values().any(is_draining);
            let committed = self.committed.notified();
            drop(stored);

            let next_check = async {
                if is_idle {
                    committed.await;
                }
                let passed = changed_at.elapsed().as_millis() / interval.as_millis();
                sleep_until(changed_at + interval.mul_f64((passed + 1) as f64)).await;
                changed_at
            };
            let change = async {
                coord.streaming_changed.notified().await;
                Instant::now()
            };
            changed_at = first_of(change, next_check).await;
        }
    }

    /// Brings the loads up to date with the nodes, persists those that differ, and applies them.
    async fn commit(&self, stored: &mut Stored, mut changed: Changed) {
        let coord = &self.coord;
        if !changed.is_empty() {
            let cluster = &coord.state.lock().cluster;
            stored.follow_groups(cluster);
            follow_nodes(&mut changed, cluster, &stored.header.groups, &coord.settings);
        }
        changed.retain(|(id, load)| stored.loads.get(id) != load.as_ref());
        if !std::mem::take(&mut stored.has_new_groups) && changed.is_empty() {
            return;
        }
        for (id, load) in &changed {
            match load {
                Some(load) => stored.loads.insert(*id, load.clone()),
                None => stored.loads.remove(id),
            };
        }
        if std::mem::replace(&mut stored.has_written, true) {
            LOADS.write(coord, &stored.header, &changed, OtherParts::Keep).await;
        } else {
            let all: Changed =
                stored.loads.iter().map(|(&id, load)| (id, Some(load.clone()))).collect();
            LOADS.write(coord, &stored.header, &all, OtherParts::Delete).await;
        }
        coord.update_and_trigger(|state| {
            changed.iter().for_each(|(id, load)| self.apply(state, *id, load.as_ref()))
        });
        self.committed.notify_waiters();
    }

    fn apply(&self, state: &mut State, id: CollectionId, load: Option<&Load>) {
        let (coord, cluster) = (&self.coord, &mut state.cluster);
        let Some(load) = load else {
            cluster.remove_collection(id);
            self.clocks.lock().remove(&id);
            if let Some(observer) = state.observers.remove(&id) {
                observer.abort();
            }
            coord.unsaved_targets.note_release(id);
            coord.emit(CoordEvent::ReplicasChanged { collection: id, replicas: Vec::new() });
            return;
        };
        let collection = cluster.collections.entry(id).or_default();
        if load.status == LoadStatus::Loaded {
            collection.status = LoadStatus::Loaded;
        } else {
            self.clocks.lock().entry(id).or_insert(LoadClock::starting(coord.platform.now()));
            self.load_began.notify_waiters();
        }
        collection.moves_need_both_targets = coord.policy.targets.movable == Movable::BothTargets;
        let built = match coord.policy.defects.one_replica_only {
            true => &load.replicas[..1],
            false => &load.replicas,
        };
        if collection.replicas != built {
            collection.replicas = built.to_vec();
            cluster.changes.note_setback(Some(id));
            let replicas =
                built.iter().map(|replica| replica.facts(cluster.delegator_hosts)).collect();
            coord.emit(CoordEvent::ReplicasChanged { collection: id, replicas });
        }
        cluster.changes.note_content(id);
        let observe = || coord.platform.spawn(TargetObserver::new(coord.clone(), id).run());
        state.observers.entry(id).or_insert_with(observe);
    }
}

/// The nodes of each shard in a given placement. `None` if shards share a node: the cluster that it
/// comes from does not keep them apart, and this one would otherwise move most of it.
fn shard_nodes_in(layout: &pb::Layout, shards: usize) -> Option<Vec<BTreeSet<NodeId>>> {
    let (mut sets, mut shard_of) = (vec![BTreeSet::new(); shards], BTreeMap::new());
    for segment in &layout.segments {
        for node in segment.node_ids.iter().copied().map(NodeId) {
            sets.get_mut((segment.shard as usize).checked_sub(1)?)?.insert(node);
            if *shard_of.entry(node).or_insert(segment.shard) != segment.shard {
                return None;
            }
        }
    }
    Some(sets)
}

/// Each replica needs a node of its own, and a streaming node if those run the delegators.
fn most_replicas(cluster: &Cluster) -> usize {
    let workers = cluster.available(pb::Role::QueryNode).len();
    match cluster.delegator_hosts {
        DelegatorHosts::QueryNodes => workers,
        DelegatorHosts::StreamingNodes => {
            workers.min(cluster.available(pb::Role::StreamingNode).len())
        }
    }
}

/// Catches up with the nodes that have come, gone or been drained, and with finished loads.
fn follow_nodes(
    loads: &mut Changed,
    cluster: &Cluster,
    groups: &ResourceGroups,
    settings: &MilvusSettings,
) {
    let workers = cluster.available(pb::Role::QueryNode);
    let streaming = cluster.available(pb::Role::StreamingNode);
    for (id, load) in loads {
        let Some(Load { status, replicas }) = load else { continue };
        *status = cluster.collections.get(id).map_or(*status, |collection| collection.status);
        for replica in replicas.iter_mut() {
            replica.workers.free(|node| cluster.is_clear_of(node, *id));
        }
        share_groups(replicas, |group| groups.nodes_in(group, &workers));
        share_nodes(replicas.iter_mut().map(|r| &mut r.streaming).collect(), &streaming);
        replicas.iter_mut().for_each(|replica| replica.share_among_shards(settings));
    }
}
