//! What arithmetic alone says. It is printed first, and is where each search begins.

use std::collections::{BTreeMap, BTreeSet};

use shardstorm_scenarios::schedule::{Action, Cluster, Compaction, Machine, Workload};
use shardstorm_scenarios::{Expansion, Schedule};
use shardstorm_summary::plan::{Estimate, Event, Need};
use shardstorm_types::settings::Balancer;
use shardstorm_types::{Behavior, Bytes, CollectionId, Host, MilvusSettings, ResourceGroup};

use crate::PlanRequest;
use crate::sizing::{self, Sizing};

/// One replica of the collections that have the same numbers of replicas and of shards, in bytes.
#[derive(Clone, Copy, Default)]
struct Data {
    segments: f64,
    indexes: f64,
    /// Only where the QueryNodes run them.
    delegators: f64,
    disk: f64,
}

/// The fullest node, in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Load {
    data: f64,
    /// What it uses, or must keep free for a load, however much data it has.
    fixed: f64,
    /// The level at which loads are refused.
    limit: f64,
    disk: f64,
    disk_limit: f64,
}

impl Load {
    /// The multiple of its data that would just fit.
    pub(crate) fn capacity(self) -> f64 {
        let in_memory = (self.limit - self.fixed).max(0.0) / self.data.max(1.0);
        in_memory.min(self.disk_limit / self.disk.max(1.0))
    }
}

pub(crate) struct Arithmetic {
    /// Today's cluster with no data or steps, on which a size can be tried cheaply.
    empty: Schedule,
    pool: Option<String>,
    settings: MilvusSettings,
    at_start: Data,
    page_cache: f64,
    /// By resource group, the replicas in it and shards, with all that the workloads add.
    data: BTreeMap<(ResourceGroup, u32, u32), Data>,
    /// The most that any collection has.
    replicas: u32,
    /// How many collections have each number of copies of segments.
    copies: BTreeMap<u64, u32>,
    /// In memory.
    largest_segment: f64,
    /// The most that one load reserves.
    largest_load: f64,
    /// The largest share of the data that one of the scenario's own compactions rewrites.
    rewritten: f64,
}

impl Arithmetic {
    pub(crate) fn of(request: &PlanRequest) -> Self {
        let behavior = &request.setups[0].behavior;
        let Expansion { schedule, footprints, .. } =
            request.scenario.expand(request.first_seed, behavior);
        let loaded = footprints.iter().zip(&schedule.collections).filter(|(_, own)| own.loaded);
        let cached = loaded
            .flat_map(|(own, _)| own)
            .map(|own| own.segment.page_cache * f64::from(own.segments));
        let page_cache = cached.sum::<f64>() * (1.0 + request.growth.unwrap_or(0.0));
        let today = request.today().under(behavior);
        Self { page_cache, ..Self::new(&today, behavior, request.pool.as_deref()) }
    }

    fn new(schedule: &Schedule, behavior: &Behavior, pool: Option<&str>) -> Self {
        let (cluster, settings) = (&schedule.cluster, schedule.settings(behavior));
        let has_disk_limit = !behavior.evicts(&settings);
        let reserve_factor =
            behavior.load_reserve.factor(cluster.machine_of(Host::QueryNode(1)).load_peak);
        let mut own = Self {
            empty: Schedule {
                collections: Vec::new(),
                steps: Vec::new(),
                cluster: schedule.cluster.clone(),
                milvus: BTreeMap::new(),
                ..*schedule
            },
            pool: pool.map(str::to_owned),
            settings,
            at_start: Data::default(),
            page_cache: 0.0,
            data: BTreeMap::new(),
            replicas: 1,
            largest_load: 0.0,
            copies: BTreeMap::new(),
            largest_segment: 0.0,
            rewritten: 0.0,
        };
        let changes = own.changes(schedule);
        for (id, collection) in schedule.collection_ids().zip(&schedule.collections) {
            let Change { added, rewritten, replicas } =
                changes.get(&id).copied().unwrap_or_default();
            if !collection.loaded && replicas == 0 {
                continue;
            }
            let (share, count) = (collection.resident_fraction, collection.segments.len());
            let bytes = collection.segments.iter().map(|size| size.0 as f64).sum::<f64>();
            let index = collection.indexes.iter().map(|index| index.size.0 as f64).sum::<f64>();
            let add = |data: &mut Data, bytes: f64| {
                data.segments += bytes * share;
                data.disk += if has_disk_limit { bytes * (1.0 - share) } else { 0.0 };
                data.indexes += index * count as f64;
            };
            let replicas = replicas.max(collection.replicas);
            add(&mut own.at_start, bytes);
            let all = bytes * (1.0 + rewritten) + added;
            let groups = ResourceGroup::of_replicas(&collection.resource_groups, replicas);
            for group in groups.iter().collect::<BTreeSet<_>>() {
                let (group, in_group) =
                    (group.clone(), groups.iter().filter(|&own| own == group).count());
                let data = own.data.entry((group, in_group as u32, collection.shards)).or_default();
                add(data, all);
                if cluster.streaming_nodes == 0 {
                    data.delegators +=
                        collection.costs.delegator_memory.0 as f64 * f64::from(collection.shards);
                }
            }
            own.replicas = own.replicas.max(replicas);
            *own.copies.entry(count as u64 * u64::from(replicas)).or_default() += 1;
            let largest = collection.segments.iter().max().map_or(0.0, |size| size.0 as f64);
            own.largest_segment = own.largest_segment.max(largest * share + index);
            let of_size = collection.costs.load_estimate.unwrap_or(share * reserve_factor);
            let load =
                largest * of_size + collection.costs.load_buffer.0 as f64 + index * reserve_factor;
            own.largest_load = own.largest_load.max(load);
        }
        own
    }

    fn changes(&mut self, schedule: &Schedule) -> BTreeMap<CollectionId, Change> {
        let (mut changes, duration) = (BTreeMap::<_, Change>::new(), schedule.phases.duration);
        for step in schedule.steps.iter().take_while(|step| step.at <= duration) {
            let Action::Workload(workload) = &step.action else { continue };
            match *workload {
                Workload::Insert { collection, rate, over, .. } => {
                    let time = over.min(duration - step.at).as_secs_f64();
                    changes.entry(collection).or_default().added += rate.0 as f64 * time;
                }
                Workload::Import { collection, ref segments, .. } => {
                    let bytes = segments.iter().map(|size| size.0 as f64).sum::<f64>();
                    changes.entry(collection).or_default().added += bytes;
                }
                Workload::Upsert { collection, fraction, .. } => {
                    changes.entry(collection).or_default().rewritten += fraction;
                }
                Workload::Compact { compaction: Compaction::Rewrite { fraction, .. }, .. } => {
                    self.rewritten = self.rewritten.max(fraction);
                }
                Workload::Load { collection, replicas, .. } => {
                    let own = &mut changes.entry(collection).or_default().replicas;
                    *own = replicas.unwrap_or(1).max(*own);
                }
                Workload::SetReplicas { collection, replicas, .. } => {
                    let own = &mut changes.entry(collection).or_default().replicas;
                    *own = replicas.max(*own);
                }
                _ => {}
            }
        }
        changes
    }

    pub(crate) fn sized(&self, sizing: Sizing) -> Schedule {
        let mut schedule = self.empty.clone();
        sizing.apply(&mut schedule, self.pool.as_deref());
        schedule
    }

    /// Each resource group that has data, with its fullest node.
    fn loads(&self, sizing: Sizing, event: Event) -> Vec<(&ResourceGroup, Option<Load>)> {
        let cluster = self.sized(sizing).cluster;
        let groups: BTreeSet<_> = self.data.keys().map(|(group, ..)| group).collect();
        groups.into_iter().map(|group| (group, self.load_in(group, &cluster, event))).collect()
    }

    fn tightest(&self, sizing: Sizing, event: Event) -> Option<(&ResourceGroup, Option<Load>)> {
        let room = |(_, load): &(_, Option<Load>)| load.map_or(-1.0, Load::capacity);
        self.loads(sizing, event).into_iter().min_by(|a, b| room(a).total_cmp(&room(b)))
    }

    pub(crate) fn tightest_group(&self, sizing: Sizing) -> ResourceGroup {
        self.tightest(sizing, Event::NodeLoss).map(|(group, _)| group.clone()).unwrap_or_default()
    }

    /// `None` if the nodes are too few for the replicas. Uneven nodes count as their mean.
    pub(crate) fn load(&self, sizing: Sizing, event: Event) -> Option<Load> {
        self.tightest(sizing, event)?.1
    }

    fn load_in(&self, group: &ResourceGroup, cluster: &Cluster, event: Event) -> Option<Load> {
        let hosts = (1..=cluster.nodes)
            .map(Host::QueryNode)
            .filter(|&host| cluster.group_of(host) == *group);
        let mut machines: Vec<_> = hosts.map(|host| cluster.machine_of(host)).collect();
        if event == Event::NodeLoss && !cluster.is_standalone {
            machines.sort_by_key(|machine| machine.memory);
            machines.pop();
        }
        let nodes = machines.len() as u32;
        let mean =
            |of: fn(&Machine) -> f64| machines.iter().map(of).sum::<f64>() / f64::from(nodes);
        // A compaction's inputs stay until all its outputs are loaded.
        let overlap = self.rewritten.max(match event {
            Event::Compact10 => 0.1,
            Event::CompactAll => 1.0,
            _ => 0.0,
        });
        let indexes = 1.0 + if event == Event::ReplaceIndex { 1.0 } else { overlap };
        let (mut data, mut disk) = (0.0, 0.0);
        for (&(_, replicas, shards), own) in self.data.iter().filter(|((own, ..), _)| own == group)
        {
            let sharing = f64::from(self.nodes_that_share(nodes / replicas, shards)?);
            data +=
                (own.segments * (1.0 + overlap) + own.indexes * indexes + own.delegators) / sharing;
            disk += own.disk * (1.0 + overlap) / sharing;
        }
        let held = |(&copies, &count): (&u64, &u32)| {
            f64::from(count) * (copies as f64 / f64::from(nodes)).min(1.0)
        };
        let collections: f64 = self.copies.iter().map(held).sum();
        // Whole segments do not divide evenly, so some node has one more than its share.
        let spare = self.largest_load.max(self.largest_segment)
            - if nodes > 1 { 0.0 } else { self.largest_segment };
        let load = Load {
            data,
            fixed: mean(|own| own.fixed_memory().0 as f64)
                + mean(|own| own.collection_overhead.0 as f64) * collections
                + spare,
            limit: mean(|own| own.memory.0 as f64) * self.settings.overloaded_memory_threshold,
            disk,
            disk_limit: mean(|own| own.disk.map_or(f64::INFINITY, |disk| disk.0 as f64))
                * self.settings.max_disk_usage,
        };
        (nodes > 0).then_some(load)
    }

    /// Where each shard has nodes of its own, the shard with the fewest fills them first.
    fn nodes_that_share(&self, in_replica: u32, shards: u32) -> Option<u32> {
        let is_exclusive = self.is_exclusive(in_replica / shards);
        let nodes = if is_exclusive { in_replica / shards * shards } else { in_replica };
        (nodes > 0).then_some(nodes)
    }

    /// The fewest nodes that have room for this multiple of the data.
    pub(crate) fn nodes(&self, sizing: Sizing, event: Event, multiple: f64) -> Option<u32> {
        let (_, most, _) = sizing::bounds(&self.empty, self.pool.as_deref());
        let fits = |&nodes: &u32| {
            let load = self.load(Sizing { nodes: Some(nodes), ..sizing }, event);
            load.is_some_and(|load| load.capacity() >= multiple)
        };
        // A list of shapes can have many that never fit, and counting up to the limit is slow.
        fits(&most).then(|| (1..=most).find(fits))?
    }

    /// The fewest nodes with which each shard that has nodes of its own can lose one, and still hold
    /// its data. With fewer, a node changes shard and brings its old data along. The balancer would
    /// move that away, but it waits for the shard to be served, and the shard waits for the room.
    pub(crate) fn safe_nodes(&self, sizing: Sizing, event: Event) -> Option<u32> {
        if event != Event::NodeLoss || self.empty.cluster.has_resource_groups() {
            return None;
        }
        let least = self.nodes(sizing, event, 1.0)?;
        let (&(_, replicas, shards), _) =
            self.data.iter().max_by(|a, b| a.1.segments.total_cmp(&b.1.segments))?;
        let each_shard = (least - 1) / replicas / shards;
        let safe = (each_shard + 1) * shards * replicas;
        (shards > 1 && self.is_exclusive(each_shard) && safe > least).then_some(safe)
    }

    fn is_exclusive(&self, nodes_for_each_shard: u32) -> bool {
        self.settings.balancer == Balancer::ChannelLevel
            && nodes_for_each_shard >= self.settings.channel_exclusive_factor
    }

    pub(crate) fn memory(&self, sizing: Sizing, event: Event) -> Option<Bytes> {
        let load = self.load(sizing, event)?;
        let mean = (load.data + load.fixed) / self.settings.overloaded_memory_threshold;
        Some(Bytes(mean.ceil() as u64))
    }

    pub(crate) fn estimate(&self, events: impl Iterator<Item = Event>) -> Estimate {
        let today = Sizing::default();
        let need = |event| {
            let load = self.load(today, event);
            // A node may fill only a share of what it is given.
            let lack = |share: f64, of: fn(Load) -> f64| {
                Bytes((load.map_or(0.0, of) / share).ceil() as u64)
            };
            Need {
                event,
                nodes: self.nodes(today, event, 1.0),
                safe_nodes: self.safe_nodes(today, event),
                memory_bytes: self.memory(today, event),
                short_bytes: lack(self.settings.overloaded_memory_threshold, |load| {
                    load.data + load.fixed - load.limit
                }),
                disk_short_bytes: lack(self.settings.max_disk_usage, |load| {
                    load.disk - load.disk_limit
                }),
                headroom: load.filter(|load| load.data > 0.0).map(|load| load.capacity() - 1.0),
            }
        };
        Estimate {
            data_bytes: Bytes(
                (self.at_start.segments + self.at_start.indexes - self.page_cache) as u64,
            ),
            page_cache_bytes: Bytes(self.page_cache as u64),
            disk_bytes: Bytes(self.at_start.disk as u64),
            replicas: self.replicas,
            events: events.map(need).collect(),
        }
    }
}

/// What the workloads of `duration` do to one collection.
#[derive(Clone, Copy, Default)]
struct Change {
    added: f64,
    /// The share of its rows that are written again, and keep their old room too.
    rewritten: f64,
    /// The most that a step asks for, or 0.
    replicas: u32,
}

#[cfg(test)]
mod tests {
    use shardstorm_scenarios::Scenario;
    use shardstorm_types::{Profile, Seed};

    use super::*;

    fn needs(cluster: &str, collection: &str, events: &[Event]) -> Estimate {
        let file = format!("format = 1; [cluster]; {cluster}; [[collection]]; {collection}");
        let scenario = Scenario::parse("ours.toml", file.replace("; ", "\n")).unwrap();
        let schedule = scenario.schedule(Seed(0));
        Arithmetic::new(&schedule, &Profile::MILVUS_2_6.behavior(), None)
            .estimate(events.iter().copied())
    }

    fn nodes(estimate: &Estimate) -> Vec<Option<u32>> {
        estimate.events.iter().map(|need| need.nodes).collect()
    }

    #[test]
    fn each_replica_needs_whole_nodes_and_a_loss_needs_one_more() {
        let vectors = "rows = 200_000_000; dim = 768; vector_index = 'HNSW'; M = 16; shards = 2; replicas = 2";
        let events = [Event::Scenario, Event::NodeLoss, Event::RollingRestart, Event::CompactAll];
        let estimate = needs("nodes = 12; memory = '128GiB'", vectors, &events);
        assert_eq!(nodes(&estimate), [12, 13, 12, 24].map(Some));
        assert_eq!(estimate.events[1].safe_nodes, Some(16));
        // Five nodes admit 115.2 GiB each, and must share some 610 GiB.
        assert!((Bytes::gib(7)..Bytes::gib(11)).contains(&estimate.events[1].short_bytes));
        assert_eq!(estimate.events[0].short_bytes, Bytes::ZERO);
        assert_eq!(estimate.disk_bytes, Bytes::ZERO);
    }

    #[test]
    fn a_node_that_no_shard_can_have_to_itself_adds_no_room() {
        let data = "shards = 2; segments = 90; segment_size = '1GiB'";
        assert_eq!(nodes(&needs("memory = '18GiB'", data, &[Event::Scenario])), [Some(8)]);
        let pooled = format!("{data}; [milvus]; 'queryCoord.balancer' = 'ScoreBasedBalancer'");
        assert_eq!(nodes(&needs("memory = '18GiB'", &pooled, &[Event::Scenario])), [Some(7)]);
    }

    #[test]
    fn each_resource_group_must_hold_its_own_replica() {
        let pool = |name| format!("[[cluster.pool]]; nodes = 2; resource_group = '{name}'");
        let data = "shards = 1; segments = 20; segment_size = '1GiB'; replicas = 2; resource_groups = ['a', 'b']";
        let estimate =
            needs(&[pool("a"), pool("b")].join("; "), data, &[Event::Scenario, Event::NodeLoss]);
        assert_eq!(nodes(&estimate), [Some(4), Some(6)]);
    }

    #[test]
    fn a_disk_can_set_the_number_and_a_huge_segment_leaves_none() {
        let mapped = "shards = 1; segments = 100; segment_size = '1GiB'; resident_fraction = 0.1";
        assert_eq!(nodes(&needs("disk = '20GiB'", mapped, &[Event::Scenario])), [Some(5)]);
        let huge = "segments = 2; segment_size = '10GiB'";
        assert_eq!(nodes(&needs("memory = '16GiB'", huge, &[Event::Scenario])), [None]);
    }
}
