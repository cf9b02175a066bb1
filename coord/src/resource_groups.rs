//! Which resource group each QueryNode is in.
//!
//! Models `querycoordv2/meta/resource_manager.go`. A transfer only changes what two groups ask for.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use shardstorm_types::{NodeId, ResourceGroup};

/// While no group has been asked for and no node has a label, it is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ResourceGroups {
    pub(crate) requests: BTreeMap<ResourceGroup, u32>,
    /// A node that is not here is in the default group.
    members: BTreeMap<NodeId, ResourceGroup>,
}

impl ResourceGroups {
    pub(crate) fn nodes_in(
        &self,
        group: &ResourceGroup,
        available: &BTreeSet<NodeId>,
    ) -> BTreeSet<NodeId> {
        let is_in =
            |node: &NodeId| self.members.get(node).map_or(group.is_default(), |own| own == group);
        available.iter().copied().filter(is_in).collect()
    }

    /// `labels` has every QueryNode that may be given work. A new one joins the group of its label.
    pub(crate) fn follow(&mut self, labels: &BTreeMap<NodeId, &ResourceGroup>) {
        if self.requests.is_empty() && labels.values().all(|label| label.is_default()) {
            return self.members.clear();
        }
        self.members.retain(|node, _| labels.contains_key(node));
        for (&node, &label) in labels {
            self.members.entry(node).or_insert_with(|| label.clone());
        }
        while let Some((node, group)) = self.next_move(labels) {
            self.members.insert(node, group);
        }
    }

    /// A group that lacks a node takes one from the largest surplus, its own if there is one. A node
    /// that no group needs goes home, which undoes the loans of a start in which it was early.
    fn next_move(
        &self,
        labels: &BTreeMap<NodeId, &ResourceGroup>,
    ) -> Option<(NodeId, ResourceGroup)> {
        let mut surplus: BTreeMap<_, _> =
            self.requests.iter().map(|(group, &nodes)| (group, -i64::from(nodes))).collect();
        self.members.values().for_each(|group| *surplus.entry(group).or_default() += 1);
        let mut spare = self.members.iter().filter(|(_, group)| surplus[group] > 0);
        match surplus.iter().filter(|&(_, &own)| own < 0).min_by_key(|&(_, &own)| own) {
            Some((&lacking, _)) => {
                let best =
                    spare.max_by_key(|&(node, group)| (labels[node] == lacking, surplus[group]));
                best.map(|(&node, _)| (node, lacking.clone()))
            }
            None => {
                let (node, _) = spare.find(|&(node, group)| labels[node] != group)?;
                Some((*node, labels[node].clone()))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a node's label or its group, by id.
    fn follow(groups: &mut ResourceGroups, requests: &[(&str, u32)], labels: &str) -> String {
        groups.requests =
            requests.iter().map(|&(name, nodes)| (ResourceGroup::named(name), nodes)).collect();
        let labels: Vec<_> = labels.split(' ').map(ResourceGroup::named).collect();
        groups.follow(&(1..).map(NodeId).zip(&labels).collect());
        groups.members.values().map(ResourceGroup::to_string).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_transfer_moves_only_the_surplus() {
        let groups = &mut ResourceGroups::default();
        assert_eq!(follow(groups, &[("a", 3), ("b", 1)], "a a a b"), "a a a b");
        assert_eq!(follow(groups, &[("a", 2), ("b", 2)], "a a a b"), "a a b b");
        assert_eq!(follow(groups, &[("a", 2), ("b", 2)], "a a a"), "a a b");
    }

    #[test]
    fn a_group_borrows_from_the_default_one_until_its_own_node_is_there() {
        let groups = &mut ResourceGroups::default();
        assert_eq!(follow(groups, &[("a", 2)], "default a"), "a a");
        assert_eq!(follow(groups, &[("a", 2)], "default a a"), "default a a");
    }

    #[test]
    fn a_successor_joins_a_full_group() {
        assert_eq!(follow(&mut ResourceGroups::default(), &[("a", 1), ("b", 1)], "a b a"), "a b a");
    }
}
