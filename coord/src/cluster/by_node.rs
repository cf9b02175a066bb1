//! A value for each node, for a walk over a collection's segments that asks about each one's node.
//!
//! Milvus has no such file: this only saves the simulation time.

use std::ops::{Index, IndexMut};

use shardstorm_types::NodeId;

/// The metadata service numbers the nodes from 1, so their ids can be places in a list.
pub(crate) struct ByNode<T> {
    values: Vec<T>,
    /// For any node past the last.
    default: T,
}

impl<T: Clone + Default> ByNode<T> {
    /// Only the values of these nodes can be changed.
    pub(crate) fn for_nodes<'a>(mut in_order: impl DoubleEndedIterator<Item = &'a NodeId>) -> Self {
        let count = in_order.next_back().map_or(0, |last| last.0 as usize + 1);
        Self { values: vec![T::default(); count], default: T::default() }
    }
}

impl ByNode<bool> {
    pub(crate) fn set_of<'a>(
        in_order: impl DoubleEndedIterator<Item = &'a NodeId> + Clone,
    ) -> Self {
        let mut set = Self::for_nodes(in_order.clone());
        in_order.for_each(|&node| set[node] = true);
        set
    }
}

impl<T> Index<NodeId> for ByNode<T> {
    type Output = T;

    fn index(&self, node: NodeId) -> &T {
        self.values.get(node.0 as usize).unwrap_or(&self.default)
    }
}

impl<T> IndexMut<NodeId> for ByNode<T> {
    fn index_mut(&mut self, node: NodeId) -> &mut T {
        &mut self.values[node.0 as usize]
    }
}
