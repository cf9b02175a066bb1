//! `[cluster]` and `[[cluster.pool]]`.

use std::collections::BTreeMap;
use std::time::Duration;

use shardstorm_types::{Bytes, Host, ResourceGroup};

use super::deployment::{Deployment, DeploymentPlan};
use crate::document::Node;
use crate::drawn::{Draw, Drawn, Draws};
use crate::error::{Origin, Result, quoted};
use crate::keys::fields::{at_most, blame, tables};
use crate::keys::forms::{count, flag, list_schema, number, rate, resource_group, size, time};
use crate::keys::ranges::{check_one_value, drawn, range};
use crate::keys::{Fields, Form, Format, Key, KeyList, Keys, Numbered, Pairs, inline, table};
use crate::limits;

table! {
    pub struct Cluster from ClusterPlan {
        /// Whether one process has every role. It is the only node, and a restart is an outage.
        is_standalone("standalone"): bool as bool = flag().or_neutral(false),
        /// The number of QueryNodes.
        nodes: u32 = drawn(count(1, limits::NODES)).or(4),
        /// They host all the delegators. If not given, there is one for each replica. A release before 2.6 has none.
        streaming_nodes: u32 = drawn(count(0, limits::NODES)).or_for_now(0),
        /// Describes each node whose kind has no pool.
        machine: Machine = inline::<MachinePlan>(),
        deployment: Deployment = inline::<DeploymentPlan>(),
        /// Groups of like nodes. If a kind of node has any, they hold all its nodes, in order.
        pools("pool"): Vec<Pool> as Vec<PoolPlan> = Pools,
        /// The object store's bytes a second, for all nodes together. Unlimited if not given.
        storage_speed: Option<Bytes> = drawn(rate(Bytes(1000))).optional(),
        /// The bounds between which each message's latency is drawn.
        latency: (Duration, Duration) = range(time())
            .or(Drawn::between(Duration::from_millis(1), Duration::from_millis(5))),
    }
}

table! {
    /// The keys that describe one node. A pool inherits them from `[cluster]`.
    #[derive(Copy)]
    pub struct Machine from MachinePlan {
        /// Each node's memory.
        memory: Bytes = drawn(size(Bytes::mib(1))).or(Bytes::gib(16)),
        /// What a node uses with nothing loaded.
        base_memory: Bytes = drawn(size(Bytes::ZERO)).or(Bytes::mib(512)),
        /// What a node's searches use, on top of `base_memory`.
        search_memory: Bytes = drawn(size(Bytes::ZERO)).or(Bytes::ZERO),
        /// What index builds and compactions use in a standalone. If not given, and if anything is
        /// written, it is what one build takes.
        build_memory: Option<Bytes> = drawn(size(Bytes::ZERO)).optional(),
        /// What a node uses for each collection of which it holds something.
        collection_overhead: Bytes = drawn(size(Bytes::ZERO)).or(Bytes::ZERO),
        cpus: u32 = drawn(count(1, 4096)).or(8),
        /// A node's bytes a second, split among its loads.
        load_speed: Bytes = drawn(rate(Bytes(1000))).or(Bytes(300_000_000)),
        /// Added to each segment's load.
        load_overhead: Duration = drawn(time()).or(Duration::from_millis(500)),
        /// How much loads slow each other. If not given, they only share `load_speed`.
        load_contention: Option<f64> = drawn(number(0.0, 100.0)).optional(),
        /// The multiple of a segment's size that its load reserves.
        load_peak: f64 = drawn(number(1.0, 100.0)).or(2.0),
        /// Holds the part of each segment that is not in memory. Unlimited if not given.
        disk: Option<Bytes> = drawn(size(Bytes::mib(1))).optional(),
    }
}

table! {
    pub struct Pool from PoolPlan {
        name: String as String = Numbered("pool"),
        /// Whether these are streaming nodes, and not QueryNodes.
        is_streaming("streaming"): bool as bool = flag().or(false),
        nodes: u32 = drawn(count(1, limits::NODES)).required(),
        /// The resource group that its QueryNodes begin in.
        resource_group: ResourceGroup as ResourceGroup =
            resource_group().or_neutral(ResourceGroup::default()),
        machine: Machine = inline::<MachinePlan>(),
    }
}

impl ClusterPlan {
    pub(crate) fn from_document(document: &Node, format: Format) -> Result<Self> {
        let fields = Fields::section(document, "cluster", format, Self::describe)?;
        check_memory(&fields.read()?, fields)?;
        let mut cluster: Self = fields.read()?;
        if cluster.is_standalone {
            cluster.check_is_alone(fields)?;
            cluster.nodes = 1.into();
        }
        cluster.nodes = node_count(fields, "nodes", &cluster.nodes, &cluster.pools, false)?;
        cluster.streaming_nodes =
            node_count(fields, "streaming_nodes", &cluster.streaming_nodes, &cluster.pools, true)?;
        let nodes = cluster.nodes.most() + cluster.streaming_nodes.most();
        check_all_nodes(nodes, blame(fields.table, &["streaming_nodes", "pool"]))?;
        Ok(cluster)
    }

    fn check_is_alone(&self, fields: Fields<'_>) -> Result<()> {
        let of_a_cluster = [
            ("nodes", fields.has("nodes") && self.nodes.most() > 1),
            ("streaming_nodes", self.streaming_nodes.most() > 0),
            ("pool", !self.pools.is_empty()),
        ];
        let Some((key, _)) = of_a_cluster.into_iter().find(|&(_, is_so)| is_so) else {
            return Ok(());
        };
        let problem = fields.problem(&[key], "a standalone is one process, and has no other nodes");
        Err(problem.help(format!("leave out `{key}`, or `standalone`")))
    }

    pub(crate) fn draw(&self, draws: Draws) -> Cluster {
        let mut cluster: Cluster = draws.table(self);
        cluster.count_pools();
        cluster
    }
}

pub(crate) fn check_all_nodes(all: u32, origin: &Origin) -> Result<()> {
    let limit = limits::NODES;
    if all > limit {
        return Err(origin.problem(format!("{all} nodes in all are past the limit of {limit}")));
    }
    Ok(())
}

fn check_memory(machine: &MachinePlan, fields: Fields<'_>) -> Result<()> {
    let (base, memory) = (machine.base_memory.most(), machine.memory.least());
    if base >= memory {
        let message = format!("a `base_memory` of {base} leaves nothing of a `memory` of {memory}");
        return Err(fields.problem(&["base_memory", "memory"], message));
    }
    let searches = machine.search_memory.most();
    if base + searches >= memory {
        let message =
            format!("a `search_memory` of {searches} leaves nothing of a `memory` of {memory}");
        return Err(fields.problem(&["search_memory", "memory"], message));
    }
    Ok(())
}

/// Where a kind of node has pools, they decide its number, and `key` may only repeat their sum.
fn node_count(
    fields: Fields<'_>,
    key: &str,
    given: &Drawn<u32>,
    pools: &[PoolPlan],
    is_streaming: bool,
) -> Result<Drawn<u32>> {
    let own = pools.iter().filter(|pool| pool.is_streaming == is_streaming);
    let sum = |end: fn(&Drawn<u32>) -> u32| own.clone().map(|pool| end(&pool.nodes)).sum::<u32>();
    let (pooled, most) = (Drawn::between(sum(Drawn::least), sum(Drawn::most)), sum(Drawn::most));
    if most == 0 {
        return Ok(given.clone());
    }
    if fields.has(key) && *given != pooled {
        let message = format!("the pools have {most} of these nodes, and decide their number");
        let help = format!("leave `{key}` out, and change `cluster.pool.NAME.nodes`");
        return Err(fields.problem(&[key], message).help(help));
    }
    Ok(pooled)
}

struct Pools;

impl Key for Pools {
    type Plan = Vec<PoolPlan>;

    fn describe(&self, name: &'static str, list: &mut KeyList) {
        list.add(name, || list_schema(KeyList::schema(PoolPlan::describe)));
    }

    fn read(&self, name: &'static str, cluster: Fields<'_>) -> Result<Self::Plan> {
        let tables = at_most(tables(cluster.table, name)?, limits::NODES, "nodes")?;
        let mut pools = Vec::<PoolPlan>::new();
        for (table, number) in tables.iter().zip(1..) {
            // A case's pools have defaults too, since those come from its own `[cluster]`.
            let own = Fields::new(table, "[[cluster.pool]]", Format::Scenario, PoolPlan::describe)?;
            if cluster.is_case() {
                table.entries()?.iter().try_for_each(|entry| check_one_value(&entry.node))?;
            }
            if !own.has("nodes") {
                return Err(own.lacks("nodes"));
            }
            let pool: PoolPlan = Fields { parent: Some(cluster.table), number, ..own }.read()?;
            check_memory(&pool.machine, own)?;
            if pools.iter().any(|earlier| earlier.name == pool.name) {
                let message = format!("two pools are called {}", quoted(&pool.name));
                return Err(own.problem(&["name"], message));
            }
            pools.push(pool);
        }
        Ok(pools)
    }

    fn write(&self, name: &'static str, pools: &Self::Plan, out: &mut Pairs) {
        let tables = pools.iter().map(|pool| format!("\n[[cluster.{name}]]\n{}", pool.pairs()));
        out.subtables.extend(tables);
    }
}

impl Draw<Vec<Pool>> for Vec<PoolPlan> {
    /// A pool's machine uses the cluster's own streams, so that all pools that inherit a range get
    /// the same value from it.
    fn draw_key(&self, key: &str, draws: Draws) -> Vec<Pool> {
        let nodes = |pool: &PoolPlan| draws.of(key).value(&pool.name, &pool.nodes);
        self.iter().map(|pool| Pool { nodes: nodes(pool), ..draws.table(pool) }).collect()
    }

    fn exactly(pools: &Vec<Pool>) -> Self {
        pools.iter().map(PoolPlan::exactly).collect()
    }
}

impl Machine {
    /// What it uses with nothing loaded.
    pub fn fixed_memory(&self) -> Bytes {
        self.base_memory + self.search_memory + self.build_memory.unwrap_or_default()
    }
}

impl Cluster {
    pub fn pools_of(&self, is_streaming: bool) -> impl Iterator<Item = &Pool> + Clone {
        self.pools.iter().filter(move |pool| pool.is_streaming == is_streaming)
    }

    /// A node that a `scale` adds is in the last pool. `None` if its kind has no pools.
    pub fn pool_of(&self, host: Host) -> Option<&Pool> {
        let (pools, number) = match host {
            Host::QueryNode(number) => (self.pools_of(false), number),
            Host::StreamingNode(number) => (self.pools_of(true), number),
            _ => return None,
        };
        let mut last_number = 0;
        let own = pools.clone().find(|pool| {
            last_number += pool.nodes;
            number <= last_number
        });
        own.or(pools.last())
    }

    pub fn machine_of(&self, host: Host) -> Machine {
        self.pool_of(host).map_or(self.machine, |pool| pool.machine)
    }

    pub fn group_of(&self, host: Host) -> ResourceGroup {
        self.pool_of(host).map(|pool| pool.resource_group.clone()).unwrap_or_default()
    }

    /// How many QueryNodes each resource group begins with.
    pub fn groups(&self) -> BTreeMap<ResourceGroup, u32> {
        let mut groups = BTreeMap::new();
        for number in 1..=self.nodes {
            *groups.entry(self.group_of(Host::QueryNode(number))).or_default() += 1;
        }
        groups
    }

    pub fn has_resource_groups(&self) -> bool {
        self.pools_of(false).any(|pool| !pool.resource_group.is_default())
    }

    /// Gives it this many QueryNodes. Resource groups keep their proportions, since each must hold its
    /// own replicas. Without them, the last pools take the change.
    pub fn resize(&mut self, nodes: u32) {
        if !self.has_resource_groups() {
            self.nodes = nodes;
            return self.fit_pools();
        }
        let mut pools: Vec<_> = self.pools.iter_mut().filter(|pool| !pool.is_streaming).collect();
        let weights: Vec<_> =
            pools.iter_mut().map(|pool| std::mem::replace(&mut pool.nodes, 1)).collect();
        for _ in pools.len() as u32..nodes {
            let share = |&at: &usize| f64::from(pools[at].nodes) / f64::from(weights[at]);
            let neediest = (0..pools.len()).min_by(|a, b| share(a).total_cmp(&share(b)));
            pools[neediest.expect("a group has a pool")].nodes += 1;
        }
        self.count_pools();
    }

    /// Takes the numbers of nodes from the pools, for each kind that has any.
    pub fn count_pools(&mut self) {
        let count = |is_streaming| {
            self.pools_of(is_streaming).map(|pool| pool.nodes).reduce(u32::saturating_add)
        };
        let (nodes, streaming_nodes) = (count(false), count(true));
        self.nodes = nodes.unwrap_or(self.nodes);
        self.streaming_nodes = streaming_nodes.unwrap_or(self.streaming_nodes);
    }

    /// Makes the pools agree with numbers of nodes that were changed, from the last pool back.
    pub(crate) fn fit_pools(&mut self) {
        for (is_streaming, mut left) in [(false, self.nodes), (true, self.streaming_nodes)] {
            let mut own =
                self.pools.iter_mut().filter(|pool| pool.is_streaming == is_streaming).peekable();
            while let Some(pool) = own.next() {
                pool.nodes = if own.peek().is_some() { pool.nodes.min(left) } else { left };
                left -= pool.nodes;
            }
        }
        self.pools.retain(|pool| pool.nodes > 0);
    }
}
