//! Typed ids. On the wire each is a plain integer.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Timestamp;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident, $prefix:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, concat!($prefix, "{}"), self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    };
}

id!(
    /// One registration. A restarted process gets a new one.
    NodeId, "node "
);
id!(
    /// A scenario's collections count from 1, in the order of the file.
    CollectionId, "collection "
);
id!(
    /// Unique over all collections, and never used again.
    ReplicaId, "replica "
);
id!(
    /// A growing segment keeps its id when it is flushed.
    SegmentId, "segment "
);
id!(
    /// A write-ahead log, which is one physical channel. Several shards may share it.
    LogId, "log "
);
id!(
    /// A replacement index gets a new id.
    IndexId, "index "
);
id!(
    /// A collection's indexed fields count from 1.
    FieldId, "field "
);
id!(
    /// Unique within one coordinator process.
    TaskId, "task "
);
id!(
    /// Unique within one node.
    ReadId, "read "
);
id!(
    /// A step's place in its schedule, from 1.
    StepId, "step "
);
id!(
    /// A target, load or watch version, or a node's last-modified stamp. 0 stands for none.
    Version, "v"
);

impl StepId {
    /// Arms the failpoints of a warm-up, which are no step of the schedule.
    pub const WARM_UP: Self = Self(0);
}

impl Version {
    pub const NONE: Self = Self(0);

    /// Moves on to a version that is newer than this one and no older than the clock.
    ///
    /// Simulated time stands still while tasks run, so the clock alone would give equal versions.
    /// Counting in microseconds leaves room for those without running ahead of a later process.
    pub fn advance(&mut self, now: Timestamp) -> Self {
        self.0 = (now.0 * 1000).max(self.0 + 1);
        *self
    }
}

/// One shard of one collection.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ChannelId {
    pub collection: CollectionId,
    /// Counts from 1.
    pub shard: u32,
}

impl ChannelId {
    pub fn new(collection: CollectionId, shard: u32) -> Self {
        Self { collection, shard }
    }

    pub fn to_wire(self) -> u64 {
        self.collection.0 << 32 | u64::from(self.shard)
    }

    pub fn from_wire(value: u64) -> Self {
        Self::new(CollectionId(value >> 32), value as u32)
    }

    /// Every channel that a collection could have, for range look-ups in ordered maps.
    pub fn all_of(collection: CollectionId) -> std::ops::RangeInclusive<Self> {
        Self::new(collection, 0)..=Self::new(collection, u32::MAX)
    }
}

impl fmt::Display for ChannelId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ch{} of {}", self.shard, self.collection)
    }
}

impl fmt::Debug for ChannelId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_differ_while_the_clock_stands_still() {
        let mut clock = Version::NONE;
        let first = clock.advance(Timestamp(7));
        let second = clock.advance(Timestamp(7));
        assert!(first < second);
        let restarted = Version::default().advance(Timestamp(8));
        assert!(second < restarted);
    }

    #[test]
    fn a_channel_survives_the_wire() {
        let channel = ChannelId::new(CollectionId(3), 16);
        assert_eq!(ChannelId::from_wire(channel.to_wire()), channel);
    }
}
