//! Which of the waiting compactions start, and on which DataNode.
//!
//! Models `schedule` in `datacoord/compaction_inspector.go`, and `datacoord/task/global_scheduler.go`.

use std::collections::BTreeSet;

use shardstorm_types::{Bytes, ChannelId, CompactionSlots, MilvusSettings};

/// Milvus's default for `dataNode.compaction.maxConcurrency`, and before 2.6 for
/// `dataCoord.compaction.maxParallelTaskNum`.
const MOST_AT_ONCE: usize = 10;

/// Where slots follow a DataNode's size, it has this many for each 2 cores and 8 GiB.
const SLOT_UNIT: u64 = 16;

/// There, `l0DeleteCompactionUsage` is the slots for so many deletes.
const DELETES_PER_USAGE: u64 = 1000;

/// All the DataNodes, which are alike.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(super) struct DataNodes {
    pub(super) count: u32,
    pub(super) cpus: u32,
    pub(super) memory: Bytes,
}

#[derive(Clone, Copy)]
pub(super) struct Task {
    pub(super) channel: ChannelId,
    /// What an L0 compaction applies. With `None`, it is a merge.
    pub(super) deletes: Option<u64>,
    /// With `None`, it waits.
    pub(super) node: Option<u32>,
}

pub(super) struct Scheduler<'a> {
    pub(super) rule: CompactionSlots,
    pub(super) settings: &'a MilvusSettings,
    pub(super) nodes: DataNodes,
}

#[derive(Clone, Copy)]
struct Room {
    slots: u64,
    tasks: usize,
}

impl Scheduler<'_> {
    pub(super) fn slots_of_node(&self) -> u64 {
        let DataNodes { cpus, memory, .. } = self.nodes;
        match self.rule {
            CompactionSlots::Fixed => self.settings.data_node_slots.into(),
            CompactionSlots::BySize => {
                SLOT_UNIT * u64::from(cpus / 2).min(memory.0 / Bytes::gib(8).0).max(1)
            }
        }
    }

    /// One that is larger than a node takes the whole node.
    fn slots_of(&self, task: &Task) -> u64 {
        let usage = u64::from(self.settings.level_zero_slots);
        let slots = match (task.deletes, self.rule) {
            (None, _) => self.settings.mix_slots.into(),
            (Some(_), CompactionSlots::Fixed) => usage,
            (Some(deletes), CompactionSlots::BySize) => {
                usage.saturating_mul(deletes) / DELETES_PER_USAGE
            }
        };
        slots.clamp(1, self.slots_of_node())
    }

    /// Takes the tasks in the order of planning. Returns the place and the node of each that starts.
    pub(super) fn starts(&self, tasks: &[Task]) -> Vec<(usize, u32)> {
        let empty = Room { slots: self.slots_of_node(), tasks: 0 };
        let mut rooms = vec![empty; self.nodes.count as usize];
        let take = |room: &mut Room, task| {
            room.slots = room.slots.saturating_sub(self.slots_of(task));
            room.tasks += 1;
        };
        // An L0 compaction and a merge never have one shard at the same time.
        let mut claims = BTreeSet::new();
        for task in tasks {
            if let Some(node) = task.node {
                claims.insert((task.channel, task.deletes.is_some()));
                // The DataNodes can have become fewer since it started.
                take(&mut rooms[(node % self.nodes.count) as usize], task);
            }
        }
        let mut starts = Vec::new();
        for (place, task) in tasks.iter().enumerate().filter(|(_, task)| task.node.is_none()) {
            if claims.contains(&(task.channel, task.deletes.is_none())) {
                continue;
            }
            claims.insert((task.channel, task.deletes.is_some()));
            let Some(node) = self.pick(&rooms, self.slots_of(task)) else { break };
            take(&mut rooms[node], task);
            starts.push((place, node as u32));
        }
        starts
    }

    fn pick(&self, rooms: &[Room], need: u64) -> Option<usize> {
        let open = rooms.iter().enumerate().filter(|(_, room)| room.tasks < MOST_AT_ONCE);
        let (node, room) = open.max_by_key(|(_, room)| room.slots)?;
        let fits = match self.rule {
            CompactionSlots::Fixed => {
                room.slots >= need
                    && rooms.iter().map(|room| room.tasks).sum::<usize>() < MOST_AT_ONCE
            }
            // A task that fits nowhere takes whatever is free.
            CompactionSlots::BySize => room.slots > 0,
        };
        fits.then_some(node)
    }
}
