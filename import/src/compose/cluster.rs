//! Writes `[cluster]` and its pools.

use std::collections::BTreeSet;

use shardstorm_scenarios::syntax::{rate, size, text, time, time_range};
use shardstorm_types::Bytes;

use super::Composer;
use super::release::StreamingNodes;
use crate::facts::{Group, NodeSize};
use crate::layout::Layout;

impl Composer<'_> {
    /// A key of `[cluster]` or of a pool: as it was found, or else as the base has it.
    fn key(&mut self, key: &str, found: Option<String>, usual: String) {
        let name = format!("cluster.{key}");
        let line = match found {
            Some(value) => {
                if !self.stated.contains(&name) {
                    self.measured.insert(name);
                }
                format!("{key} = {value}")
            }
            None => format!("{key} = {usual}{}", self.take_from_base(&name)),
        };
        self.line(&line);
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
        if fleet.nodes.is_some() {
            let first =
                Group { name: None, nodes: fleet.nodes, is_default: false, ..groups[0].clone() };
            if groups.iter().filter(|group| !group.is_streaming).count() > 1 {
                let note = "--nodes makes one pool of the QueryNodes, all like those of the first";
                self.notes.push(note.to_owned());
            }
            groups.retain(|group| group.is_streaming);
            groups.insert(0, first);
        }
        for group in groups.iter_mut().filter(|group| !group.is_streaming) {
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

    /// Returns the number of QueryNodes, and whether there are streaming nodes.
    pub(super) fn cluster(&mut self, layout: &Layout, streaming: StreamingNodes) -> (u32, bool) {
        let (mut groups, usual) = (self.groups(layout), self.defaults.cluster.clone());
        self.apply_options(&mut groups);
        let replicas = self.most_replicas(layout);
        // A cluster that has these replicas cannot have been left at a default of fewer nodes.
        for group in groups.iter_mut().filter(|own| own.is_default && own.nodes < Some(replicas)) {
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
        let workers = groups.iter().filter(|group| !group.is_streaming);
        let shape = (
            workers.map(|group| group.nodes.unwrap_or(usual_nodes(group))).sum(),
            groups.iter().any(|group| group.is_streaming),
        );
        self.line("\n[cluster]");
        if streaming == StreamingNodes::Absent && !shape.1 {
            self.key("streaming_nodes", Some(0.to_string()), String::new());
        }
        let pools = match &groups[..] {
            [only] => {
                self.group(only, usual_nodes(only));
                &[][..]
            }
            [workers, streaming]
                if streaming.is_streaming && streaming.size == NodeSize::default() =>
            {
                self.group(workers, usual_nodes(workers));
                self.comment("No file gives their size, so they are like the QueryNodes.");
                let found = streaming.nodes.map(|count| count.to_string());
                self.key("streaming_nodes", found, usual_nodes(streaming).to_string());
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
        let mut names = BTreeSet::new();
        for (group, number) in pools.iter().zip(1..) {
            let kind = if group.is_streaming { "streaming" } else { "query" };
            let is_alone =
                groups.iter().filter(|other| other.is_streaming == group.is_streaming).count() == 1;
            let wished = group.name.clone().or(is_alone.then(|| kind.to_owned()));
            let name = wished.filter(|name| names.insert(name.clone()));
            let name = name.unwrap_or(format!("{kind}-{number}"));
            self.line(&format!("\n[[cluster.pool]]\nname = {}", text(&name)));
            if group.is_streaming {
                self.line("streaming = true");
            }
            self.group(group, usual_nodes(group));
        }
        shape
    }

    fn most_replicas(&self, layout: &Layout) -> u32 {
        let listed = layout.collections.iter().map(|each| each.replicas).max();
        let of_base = || self.defaults.collections.iter().map(|each| each.replicas).max();
        listed
            .or(self.options.data.as_ref().map(|data| data.replicas()))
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
        self.key("nodes", group.nodes.map(|count| count.to_string()), usual_nodes.to_string());
        self.key("memory", memory.map(size), size(usual.memory));
        self.key("cpus", cpus.map(|count| count.to_string()), usual.cpus.to_string());
        if let Some(any) = disk.or(usual.disk) {
            self.key("disk", disk.map(size), size(any));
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
        self.notes.push(match gap {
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
