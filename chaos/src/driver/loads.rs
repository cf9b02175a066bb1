//! Asks the coordinator to load and release collections, and remembers which are loaded.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use shardstorm_platform::grpc::CoordClient;
use shardstorm_platform::time::sleep;
use shardstorm_proto::pb;
use shardstorm_scenarios::schedule::{Action, Workload};
use shardstorm_types::event::RigEvent;
use shardstorm_types::{CollectionId, Host, ResourceGroup, SegmentId, StepId};

use super::context::Context;

/// How long a first load waits for all nodes to register, which a fault may prevent.
const NODES_PATIENCE: Duration = Duration::from_secs(60);

const LOAD_RETRY_PAUSE: Duration = Duration::from_secs(1);

/// A change to which collections are loaded.
#[derive(Clone)]
pub(super) enum LoadChange {
    /// The load that a run begins with, of a collection whose segments count from this one.
    First(SegmentId),
    /// What it leaves out is as the collection last had it.
    Load(Option<u32>, Vec<ResourceGroup>),
    /// Does nothing to a collection that is not loaded.
    SetReplicas(u32, Vec<ResourceGroup>),
    Release,
}

pub(super) struct Loads {
    context: Arc<Context>,
    coord: CoordClient,
    /// The group of each replica that each collection had last.
    last_replicas: Mutex<BTreeMap<CollectionId, Vec<ResourceGroup>>>,
    /// How many QueryNodes each resource group is to have.
    group_nodes: Mutex<BTreeMap<ResourceGroup, u32>>,
    /// Each collection's last `load` step.
    last_loads: BTreeMap<CollectionId, StepId>,
    /// The loaded collections, with their numbers of replicas.
    loaded: Mutex<BTreeMap<CollectionId, u32>>,
    answered: AtomicU64,
}

impl Loads {
    pub(super) fn new(context: &Arc<Context>) -> Self {
        let schedule = &context.schedule;
        let replicas =
            schedule.collection_ids().map(|id| (id, schedule.collection(id).replica_groups()));
        let loads =
            (1..).map(StepId).zip(&schedule.steps).filter_map(|(id, step)| match step.action {
                Action::Workload(Workload::Load { collection, .. }) => Some((collection, id)),
                _ => None,
            });
        Self {
            context: context.clone(),
            coord: CoordClient::new(&context.platform, &context.settings).with_attempts(1),
            last_replicas: Mutex::new(replicas.collect()),
            group_nodes: Mutex::new(schedule.cluster.groups()),
            last_loads: loads.collect(),
            loaded: Mutex::default(),
            answered: AtomicU64::new(0),
        }
    }

    pub(super) fn requests_answered(&self) -> u64 {
        self.answered.load(Ordering::Relaxed)
    }

    /// `None` if the collection is not loaded.
    pub(super) fn replicas(&self, id: CollectionId) -> Option<u32> {
        self.loaded.lock().get(&id).copied()
    }

    /// The first loaded collection from `from` on that passes `test`.
    pub(super) fn first_loaded(
        &self,
        from: CollectionId,
        test: impl Fn(CollectionId) -> bool,
    ) -> Option<CollectionId> {
        self.loaded.lock().range(from..).map(|(&id, _)| id).find(|&id| test(id))
    }

    /// Whether a step that is not due yet will load a collection that is released now.
    pub(super) fn is_reload_to_come(&self) -> bool {
        self.last_loads
            .iter()
            .any(|(&id, &step)| self.replicas(id).is_none() && !self.context.journal.is_due(step))
    }

    /// Loads the collections that the run begins with, once `nodes` have registered.
    pub(super) async fn load_all(&self, nodes: &[Host]) {
        // A load that found only some of the nodes would start out lopsided.
        let have_registered =
            || self.context.ask(|oracle| nodes.iter().all(|&host| oracle.is_member(host)));
        self.context.wait_for(NODES_PATIENCE, have_registered).await;
        if self.context.schedule.has_resource_groups() {
            self.request_nodes().await;
        }
        // The catalogue numbers segments as it gets them, and gets the collections first.
        let mut first_segment = SegmentId(1);
        for id in self.context.schedule.collection_ids() {
            let collection = self.context.schedule.collection(id);
            if collection.loaded {
                self.change(id, LoadChange::First(first_segment)).await;
            }
            first_segment.0 += collection.segments.len() as u64;
        }
    }

    /// Returns whether there was a node to transfer.
    pub(super) async fn transfer_nodes(
        &self,
        from: Option<ResourceGroup>,
        to: ResourceGroup,
        nodes: u32,
    ) -> bool {
        let mut left = nodes;
        {
            let (mut groups, replicas) = (self.group_nodes.lock(), self.last_replicas.lock());
            let is_source = |group: &ResourceGroup| {
                *group != to && from.as_ref().is_none_or(|from| from == group)
            };
            let mut sources: Vec<_> =
                groups.iter_mut().filter(|(group, _)| is_source(group)).collect();
            sources
                .sort_by_cached_key(|(group, _)| replicas.values().any(|own| own.contains(group)));
            for (_, has) in sources {
                let taken = left.min(*has);
                (*has, left) = (*has - taken, left - taken);
            }
            *groups.entry(to.clone()).or_default() += nodes - left;
        }
        self.request_nodes().await;
        left < nodes
    }

    /// The default group asks for nothing, and so lends its nodes, unless a replica is in it.
    async fn request_nodes(&self) {
        let is_used = self.last_replicas.lock().values().flatten().any(ResourceGroup::is_default);
        let mut groups = self.group_nodes.lock().clone();
        let is_filled =
            |step: &Workload| matches!(step, Workload::TransferNodes { to, .. } if to.is_default());
        if !is_used && !self.context.schedule.workloads().any(is_filled) {
            groups.remove(&ResourceGroup::default());
        }
        let groups = groups
            .into_iter()
            .map(|(group, nodes)| pb::GroupRequest { name: group.to_wire(), nodes });
        let request = pb::UpdateResourceGroupsRequest { groups: groups.collect() };
        while self.coord.update_resource_groups(request.clone()).await.is_err() {
            sleep(LOAD_RETRY_PAUSE).await;
        }
    }

    /// Returns whether anything changed. The coordinator may be down, or short of nodes.
    pub(super) async fn change(&self, id: CollectionId, change: LoadChange) -> bool {
        let is_loaded =
            self.replicas(id).is_some() && !self.context.ask(|oracle| oracle.is_given_up(id));
        let last = self.last_replicas.lock()[&id].clone();
        let groups = |named: &[ResourceGroup], replicas: Option<u32>| {
            let named = if named.is_empty() { &last } else { named };
            ResourceGroup::of_replicas(named, replicas.unwrap_or(last.len() as u32))
        };
        let wanted = match &change {
            LoadChange::First(_) => Some(last.clone()),
            LoadChange::Load(replicas, named) => Some(groups(named, *replicas)),
            LoadChange::SetReplicas(replicas, named) => {
                is_loaded.then(|| groups(named, Some(*replicas)))
            }
            LoadChange::Release => None,
        };
        if wanted.as_ref() == is_loaded.then_some(&last) || self.context.workload_over.is_open() {
            return false;
        }
        let replicas = wanted.as_ref().map_or(0, |groups| groups.len() as u32);
        self.context.platform.emit(RigEvent::LoadChangeAsked { collection: id, replicas });
        let (coord, collection_id) = (&self.coord, id.0);
        let layout = match change {
            LoadChange::First(first_segment) => self.layout(id, first_segment),
            _ => None,
        };
        let is_accepted = async || match (&self.context.milvus, &wanted) {
            (Some(milvus), _) => milvus.load(id, replicas).await,
            (None, Some(groups)) => {
                let (layout, resource_groups) =
                    (layout.clone(), groups.iter().map(ResourceGroup::to_wire).collect());
                let request =
                    pb::LoadCollectionRequest { collection_id, replicas, layout, resource_groups };
                coord.load_collection(request).await.is_ok()
            }
            (None, None) => {
                let request = pb::ReleaseCollectionRequest { collection_id };
                coord.release_collection(request).await.is_ok()
            }
        };
        while !is_accepted().await {
            sleep(LOAD_RETRY_PAUSE).await;
        }
        self.context.platform.emit(RigEvent::LoadChangeAccepted { collection: id });
        let mut loaded = self.loaded.lock();
        loaded.remove(&id);
        loaded.extend(wanted.is_some().then_some((id, replicas)));
        self.answered.fetch_add(1, Ordering::Relaxed);
        self.last_replicas.lock().extend(wanted.map(|groups| (id, groups)));
        true
    }

    /// The schedule's placement of a collection, in the ids that nodes and segments now have.
    fn layout(&self, id: CollectionId, SegmentId(first): SegmentId) -> Option<pb::Layout> {
        let collection = self.context.schedule.collection(id);
        let ids = |numbers: &[u32]| {
            let id_of =
                |&number: &u32| self.context.ask(|oracle| oracle.node_on(Host::QueryNode(number)));
            numbers.iter().filter_map(id_of).map(|node| node.0).collect::<Vec<_>>()
        };
        let placed = (first..).zip(&collection.places).filter(|(_, place)| !place.nodes.is_empty());
        let segments = placed.map(|(segment_id, place)| pb::SegmentHolders {
            segment_id,
            node_ids: ids(&place.nodes),
            shard: place.shard.unwrap_or(0),
        });
        let replicas =
            collection.replica_nodes.iter().map(|nodes| pb::NodeList { node_ids: ids(nodes) });
        let layout = pb::Layout { replicas: replicas.collect(), segments: segments.collect() };
        (layout != pb::Layout::default()).then_some(layout)
    }
}
