//! Writes `[cluster]` and its pools.

use std::collections::BTreeSet;

use shardstorm_scenarios::schedule::{Deployer, Deployment, PodCount};
use shardstorm_scenarios::syntax::{rate, size, text, time, time_range};
use shardstorm_types::Bytes;

use super::Composer;
use super::release::StreamingNodes;
use crate::description::{Described, Fleet, first_guess};
use crate::facts::{Group, NodeSize};
use crate::layout::Layout;

impl Composer<'_> {
    /// A key of `[cluster]` or of a pool: as it was found, or else as the base has it.
    fn key(&mut self, key: &str, found: Option<String>, usual: String) {
        self.key_of("cluster", key, found, usual);
    }

    /// `table` begins its name among the inputs.
    fn key_of(&mut self, table: &str, key: &str, found: Option<String>, usual: String) {
        let name = format!("{table}.{key}");
        let line = match found {
            Some(value) => {
                if !self.stated.contains(&name) {
                    self.inputs.measured.insert(name);
                }
                format!("{key} = {value}")
            }
            None if self.inputs.to_find.contains(&name) => {
                format!("{key} = {usual} # a first guess; `plan` finds it")
            }
            None if self.inputs.unknown.contains(&name) => format!("{key} = {usual} # unknown"),
            None => format!("{key} = {usual}{}", self.take_from_base(&name)),
        };
        self.line(&line);
    }

    /// Says what is lacking of the QueryNodes, and returns what stands in for their number and memory.
    /// Where nothing at all is known of them, they are yet to be bought.
    fn stand_ins(&mut self, groups: &[Group], data: Bytes, replicas: u32) -> (u32, Bytes) {
        let workers = || groups.iter().filter(|group| !group.is_streaming);
        let usual = &self.defaults.cluster;
        let (usual_nodes, usual_memory) = (usual.nodes.max(replicas), usual.machine.memory);
        let lacks_nodes =
            workers().any(|own| own.nodes.is_none()) && !self.base_states("cluster.nodes");
        let lacks_memory =
            workers().any(|own| own.size.memory.is_none()) && !self.base_states("cluster.memory");
        let is_seen = !self.facts.deployed.is_empty() || !self.facts.listings.is_empty();
        let names = [("cluster.nodes", lacks_nodes), ("cluster.memory", lacks_memory)];
        if !is_seen && (lacks_nodes || lacks_memory) && data > Bytes::ZERO {
            self.inputs
                .to_find
                .extend(names.iter().filter(|own| own.1).map(|own| own.0.to_owned()));
            self.inputs.notes.push("no file has the nodes, so `plan` says what to buy; --nodes and --memory describe those that you have".to_owned());
            return first_guess(
                data,
                replicas,
                Fleet { is_standalone: self.is_standalone, ..self.options.fleet },
            );
        }
        if lacks_nodes {
            self.inputs
                .notes
                .push("no file gives the number of QueryNodes; add --nodes".to_owned());
        }
        if lacks_memory {
            self.inputs.unknown.insert("cluster.memory".to_owned());
            self.inputs.notes.push(
                "no file gives the nodes' limit of memory, so no plan passes; add --memory"
                    .to_owned(),
            );
        }
        let used = self.usage().into_iter().max().filter(|_| lacks_memory).unwrap_or_default();
        (usual_nodes, usual_memory.max(Bytes(used.scaled(1.25).0.next_power_of_two())))
    }

    /// How the pods are replaced. What the files lack is as the base has it.
    fn rollout(&mut self) {
        if self.is_standalone {
            self.inputs.notes.push(
                "it is a standalone: one process has every role, and a restart is an outage"
                    .to_owned(),
            );
            return self.line("standalone = true");
        }
        let (found, usual) = (self.facts.rollout, self.defaults.cluster.deployment);
        let quoted = |deployer: Deployer| text(&deployer.to_string());
        self.stated.extend(self.options.fleet.deployer.map(|_| "cluster.deployed_by".to_owned()));
        let deployer = self.options.fleet.deployer.or(found.deployer);
        if deployer.or(usual.deployer).is_none() {
            self.inputs.notes.push("no file says what deploys it, so the operator is assumed; Helm's upgrade is harsher, and --deployed-by sets it".to_owned());
        }
        self.key(
            "deployed_by",
            deployer.map(quoted),
            quoted(usual.deployer.unwrap_or(Deployer::Operator)),
        );
        let pods = |count: Option<PodCount>| count.map(|own| own.to_string());
        let standby = |has: bool| has.then(|| true.to_string());
        let of_deployer = Deployment { deployer, ..usual }.pod_grace();
        let keys = [
            ("grace", found.grace.map(time), of_deployer.map(time)),
            ("max_surge", pods(found.max_surge), pods(usual.max_surge)),
            ("max_unavailable", pods(found.max_unavailable), pods(usual.max_unavailable)),
            ("coordinator_standby", standby(found.has_standby), standby(usual.coordinator_standby)),
        ];
        for (key, found, usual) in
            keys.into_iter().filter(|(_, found, usual)| found.is_some() || usual.is_some())
        {
            self.key(key, found, usual.unwrap_or_default());
        }
    }

    /// What the cluster reports about its nodes wins over what a deployment file asks for.
    fn groups(&self, layout: &Layout) -> Vec<Group> {
        let mut groups = Vec::new();
        for is_streaming in [false, true] {
            let of_kind = |all: &[Group]| {
                all.iter().filter(|g| g.is_streaming == is_streaming).cloned().collect::<Vec<_>>()
            };
            let (observed, deployed) = (of_kind(&layout.groups), of_kind(&self.facts.deployed));
            groups.extend(match (&observed[..], &deployed[..]) {
                _ if !self.facts.nodes.is_empty() => observed,
                // A distribution shows only the nodes that hold something, and not their size.
                ([observed], [deployed]) => vec![Group {
                    nodes: observed.nodes.max(deployed.nodes),
                    is_default: false,
                    ..deployed.clone()
                }],
                (_, []) => observed,
                _ => deployed,
            });
        }
        groups.retain(|group| group.nodes != Some(0));
        if groups.iter().all(|group| group.is_streaming) {
            groups.insert(0, Group::default());
        }
        groups
    }

    /// Puts the options over the groups of QueryNodes.
    fn apply_options(&mut self, groups: &mut Vec<Group>) {
        let fleet = self.options.fleet;
        if let Some(nodes) = fleet.nodes.or(self.is_standalone.then_some(1)) {
            let Group { size, has_no_limit, .. } =
                *groups.iter().find(|own| !own.is_streaming).expect("there is one");
            let first = Group { nodes: Some(nodes), size, has_no_limit, ..Group::default() };
            if groups.iter().filter(|group| !group.is_streaming).count() > 1 {
                let note = "--nodes makes one pool of the QueryNodes, all like those of the first";
                self.inputs.notes.push(note.to_owned());
            }
            groups.retain(|group| group.is_streaming);
            groups.insert(0, first);
        }
        for group in groups.iter_mut().filter(|group| !group.is_streaming) {
            group.has_no_limit &= fleet.memory.is_none();
            group.size.memory = fleet.memory.or(group.size.memory);
            group.size.cpus = fleet.cpus.or(group.size.cpus);
        }
        let given = [
            fleet.nodes.map(|_| "cluster.nodes"),
            fleet.memory.map(|_| "cluster.memory"),
            fleet.cpus.map(|_| "cluster.cpus"),
        ];
        self.stated.extend(given.into_iter().flatten().map(str::to_owned));
    }

    /// Returns its groups of nodes, each with its number.
    pub(super) fn cluster(
        &mut self,
        layout: &Layout,
        described: &[Described],
        streaming: StreamingNodes,
    ) -> Vec<Group> {
        let mut groups = self.groups(layout);
        self.apply_options(&mut groups);
        let replicas = self.most_replicas(layout, described);
        let data = described
            .iter()
            .filter(|own| own.lacking().is_empty())
            .map(|own| own.memory(self.version));
        let (nodes, memory) = self.stand_ins(&groups, data.sum(), replicas);
        (self.defaults.cluster.nodes, self.defaults.cluster.machine.memory) = (nodes, memory);
        let usual = self.defaults.cluster.clone();
        // A cluster that has these replicas cannot have been left at a default of fewer nodes.
        let is_whole = |own: &&mut Group| own.resource_group.is_default();
        for group in groups
            .iter_mut()
            .filter(is_whole)
            .filter(|own| own.is_default && own.nodes < Some(replicas))
        {
            group.nodes = None;
        }
        let is_stated = self.facts.deployed.is_empty()
            && layout.groups.is_empty()
            && self.base_states("cluster.streaming_nodes");
        let streaming = match streaming {
            StreamingNodes::Present if is_stated && usual.streaming_nodes == 0 => {
                StreamingNodes::Absent
            }
            other => other,
        };
        if streaming == StreamingNodes::NotInRelease {
            groups.retain(|group| !group.is_streaming);
        } else if streaming == StreamingNodes::Present && !groups.iter().any(|own| own.is_streaming)
        {
            groups.push(Group { is_streaming: true, ..Group::default() });
        }
        let usual_nodes = |group: &Group| match group.is_streaming {
            true if is_stated => usual.streaming_nodes.max(replicas),
            true => replicas,
            false => usual.nodes.max(replicas),
        };
        self.line("\n[cluster]");
        self.rollout();
        if streaming == StreamingNodes::Absent && !groups.iter().any(|group| group.is_streaming) {
            self.key("streaming_nodes", Some(0.to_string()), String::new());
        }
        let pools = match &groups[..] {
            [only] if only.resource_group.is_default() => {
                self.group(only, usual_nodes(only));
                &[][..]
            }
            [workers, streaming]
                if streaming.is_streaming
                    && workers.resource_group.is_default()
                    && streaming.size == NodeSize::default() =>
            {
                self.group(workers, usual_nodes(workers));
                self.comment("No file gives their size, so they are like the QueryNodes.");
                let found = streaming.nodes.map(|count| count.to_string());
                self.key("streaming_nodes", found, usual_nodes(streaming).to_string());
                self.inputs
                    .assumed
                    .extend(streaming.is_default.then(|| "cluster.streaming_nodes".to_owned()));
                self.inputs.assumed.insert("cluster.pool.streaming.memory".to_owned());
                &[]
            }
            _ => {
                let most = groups.iter().filter_map(|group| group.size.memory).max();
                let most = size(most.unwrap_or_default().max(usual.machine.memory));
                self.line(&format!("memory = {most} # Each pool has its own."));
                &groups
            }
        };
        self.shared_keys(layout, &groups);
        self.pools(pools, usual_nodes);
        let counted = |group: &Group| Group {
            nodes: group.nodes.or(Some(usual_nodes(group))),
            ..group.clone()
        };
        groups.iter().map(counted).collect()
    }

    fn pools(&mut self, pools: &[Group], usual_nodes: impl Fn(&Group) -> u32) {
        let mut names = BTreeSet::new();
        for (group, number) in pools.iter().zip(1..) {
            let kind = if group.is_streaming { "streaming" } else { "query" };
            let is_alone =
                pools.iter().filter(|other| other.is_streaming == group.is_streaming).count() == 1;
            let named = group.name.as_ref().map(|name| {
                if group.is_streaming { format!("streaming-{name}") } else { name.clone() }
            });
            let wished = named.or(is_alone.then(|| kind.to_owned()));
            let name = wished.filter(|name| names.insert(name.clone()));
            let name = name.unwrap_or(format!("{kind}-{number}"));
            self.line(&format!("\n[[cluster.pool]]\nname = {}", text(&name)));
            if group.is_streaming {
                self.line("streaming = true");
            } else if !group.resource_group.is_default() {
                self.line(&format!("resource_group = {}", text(&group.resource_group.to_string())));
            }
            self.group(group, usual_nodes(group));
        }
    }

    fn most_replicas(&self, layout: &Layout, described: &[Described]) -> u32 {
        let listed = layout.collections.iter().map(|each| each.replicas).max();
        let of_base = || self.defaults.collections.iter().map(|each| each.replicas).max();
        (listed.max(described.iter().map(|own| own.replicas.unwrap_or(1)).max()))
            .or(self.options.data.replicas)
            .or_else(|| of_base().max(self.facts.configured_replicas()))
            .unwrap_or(1)
    }

    /// The keys that every node has alike.
    fn shared_keys(&mut self, layout: &Layout, groups: &[Group]) {
        let cluster = self.defaults.cluster.clone();
        let usual = cluster.machine;
        let sizes = groups.iter().map(|group| group.size.memory.unwrap_or(usual.memory));
        let smallest = sizes.min().unwrap_or(usual.memory);
        let gap = self.unexplained_memory(layout).filter(|&gap| gap < smallest);
        self.key("base_memory", gap.map(size), size(usual.base_memory.min(smallest.scaled(0.5))));
        let if_any = |bytes: Bytes| (bytes > Bytes::ZERO).then(|| size(bytes));
        let keys = [
            ("load_speed", Some(rate(usual.load_speed))),
            ("load_overhead", Some(time(usual.load_overhead))),
            ("load_peak", Some(usual.load_peak.to_string())),
            ("latency", Some(time_range(cluster.latency))),
            ("storage_speed", cluster.storage_speed.map(rate)),
            ("load_contention", usual.load_contention.map(|factor| factor.to_string())),
            ("search_memory", if_any(usual.search_memory)),
            ("collection_overhead", if_any(usual.collection_overhead)),
        ];
        for (key, value) in keys {
            if let Some(value) = value {
                self.key(key, None, value);
            }
        }
    }

    fn group(&mut self, group: &Group, usual_nodes: u32) {
        let (NodeSize { memory, cpus, disk }, usual) = (group.size, self.defaults.cluster.machine);
        let table = if group.is_streaming { "cluster.pool.streaming" } else { "cluster" };
        // No file states a default of the chart's, and a request is no limit.
        let nodes = group.nodes.map(|count| count.to_string());
        let stand_in = nodes.clone().unwrap_or(usual_nodes.to_string());
        self.key_of(table, "nodes", nodes.filter(|_| !group.is_default), stand_in);
        let limit = memory.filter(|_| !group.has_no_limit);
        self.key_of(table, "memory", limit.map(size), size(memory.unwrap_or(usual.memory)));
        self.key_of(table, "cpus", cpus.map(|count| count.to_string()), usual.cpus.to_string());
        if let Some(any) = disk.or(usual.disk) {
            self.key_of(table, "disk", disk.map(size), size(any));
        }
    }

    /// What the median node uses beyond its segments. No export gives a segment's true memory, so
    /// this also absorbs the error in their sizes.
    fn unexplained_memory(&mut self, layout: &Layout) -> Option<Bytes> {
        let mut gaps = Vec::new();
        for &(number, used, held) in &layout.usage {
            self.comment(&format!(
                "querynode:{number} uses {used}, and its segments come to {held}."
            ));
            gaps.push(used.0 as i128 - held.0 as i128);
        }
        gaps.sort_unstable();
        let gap = *gaps.get(gaps.len() / 2)?;
        let amount = Bytes(gap.unsigned_abs() as u64);
        self.inputs.notes.push(match gap {
            0.. => format!(
                "the middle node uses {amount} more than its segments come to, \
                 which is taken for `base_memory`"
            ),
            _ => format!(
                "the middle node uses {amount} less than its segments come to; \
                 if they are mapped, set `resident_fraction`"
            ),
        });
        (gap >= 0).then_some(amount)
    }
}
