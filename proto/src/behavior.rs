//! The switches that choose between Milvus's behaviour and its proposed fixes.

use strum::{
    Display, EnumIter, EnumMessage, EnumString, IntoEnumIterator, IntoStaticStr, VariantNames,
};

macro_rules! switches {
    ($(
        #[doc = $about:literal]
        $field:ident: $switch:ident { $($(#[$doc:meta])* $value:ident,)+ }
    )+) => {
        $(
            #[doc = $about]
            #[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr, VariantNames)]
            #[strum(serialize_all = "kebab-case")]
            pub enum $switch { $($(#[$doc])* $value,)+ }
        )+

        /// A value for every switch.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct Behavior { $(pub $field: $switch,)+ }

        /// The name of a switch, for files and command lines.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[derive(Display, EnumIter, EnumMessage, EnumString, IntoStaticStr, VariantNames)]
        #[strum(serialize_all = "snake_case")]
        pub enum Switch { $(#[doc = $about] $switch,)+ }

        impl Switch {
            pub fn values(self) -> &'static [&'static str] {
                match self { $(Self::$switch => $switch::VARIANTS,)+ }
            }
        }

        impl Behavior {
            pub fn get(&self, switch: Switch) -> &'static str {
                match switch { $(Switch::$switch => self.$field.into(),)+ }
            }

            /// Fails unless `value` is one of [`Switch::values`].
            pub fn set(&mut self, switch: Switch, value: &str) -> Result<(), strum::ParseError> {
                match switch { $(Switch::$switch => self.$field = value.parse()?,)+ }
                Ok(())
            }
        }
    };
}

switches! {
    /// Which delegators keep a segment that is in neither target from being released.
    release: Release {
        /// Those behind current.
        BehindCurrent,
        /// Those at any version but current's.
        AnyDifference,
        /// Those at any version but current's and 0.
        AnySyncedDifference,
    }
    /// When the timer replaces a next target that has not been promoted.
    refresh: Refresh {
        /// At every expiry.
        Periodic,
        /// After a whole period with no segment loaded, and never once a delegator is synced.
        OnProgress,
        /// At an expiry that finds neither loaded segments nor ready channels at a new high.
        HighWater,
    }
    /// What follows a load that fails with ErrSegmentNotFound.
    not_found: NotFound {
        /// The scheduler pulls a new next target itself.
        SchedulerRefreshes,
        /// The scheduler marks next stale, and the observer replaces it.
        MarkStale,
    }
    /// How the index checker replaces an index.
    index_order: IndexOrder {
        /// It offers the load and then the drop.
        LoadFirst,
        /// It offers only the drop until the old index is gone.
        DropFirst,
        /// One task swaps the old index for the new.
        Reopen,
    }
    /// Whether a DropIndex task holds its conflict key.
    drop_registration: DropRegistration {
        Unregistered,
        Registered,
    }
    /// Where a DropIndex request goes.
    drop_routing: DropRouting {
        /// To the shard leader, which tries every worker that its node has cached.
        CachedWorkers,
        /// To the node that reports the index.
        Holder,
    }
    /// Whether a node tells its caller that a drop failed.
    drop_errors: DropErrors {
        Ignored,
        Reported,
    }
    /// Whether segmentTaskTimeout and channelTaskTimeout have any effect.
    task_timeouts: TaskTimeouts {
        Off,
        Enforced,
    }
}

/// A built-in set of switch values. The meaning of these never changes.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Display,
    EnumIter,
    EnumMessage,
    EnumString,
    VariantNames,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Profile {
    /// Milvus 2.6 as the two bug reports found it.
    #[default]
    #[strum(serialize = "milvus-2.6")]
    Milvus26,
    /// The fixes as the two reports describe them.
    Proposed,
    /// The fixes as the pull requests make them.
    Upstream,
}

impl Profile {
    pub fn behavior(self) -> Behavior {
        match self {
            Self::Milvus26 => Behavior {
                release: Release::BehindCurrent,
                refresh: Refresh::Periodic,
                not_found: NotFound::SchedulerRefreshes,
                index_order: IndexOrder::LoadFirst,
                drop_registration: DropRegistration::Unregistered,
                drop_routing: DropRouting::CachedWorkers,
                drop_errors: DropErrors::Ignored,
                task_timeouts: TaskTimeouts::Off,
            },
            Self::Proposed => Behavior {
                release: Release::AnyDifference,
                refresh: Refresh::OnProgress,
                not_found: NotFound::MarkStale,
                index_order: IndexOrder::DropFirst,
                drop_registration: DropRegistration::Registered,
                drop_routing: DropRouting::Holder,
                drop_errors: DropErrors::Reported,
                task_timeouts: TaskTimeouts::Off,
            },
            Self::Upstream => Behavior {
                release: Release::AnySyncedDifference,
                refresh: Refresh::HighWater,
                task_timeouts: TaskTimeouts::Enforced,
                ..Self::Proposed.behavior()
            },
        }
    }
}

impl Behavior {
    /// The switches, with this behaviour's values, on which it differs from `base`.
    pub fn changes_from(&self, base: &Self) -> Vec<(Switch, &'static str)> {
        Switch::iter()
            .filter(|&switch| self.get(switch) != base.get(switch))
            .map(|switch| (switch, self.get(switch)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_switch_changes_alone() {
        let base = Profile::Milvus26.behavior();
        for switch in Switch::iter() {
            for &value in &switch.values()[1..] {
                let mut changed = base;
                changed.set(switch, value).unwrap();
                assert_eq!(changed.changes_from(&base), [(switch, value)]);
            }
        }
    }

    #[test]
    fn upstream_differs_from_proposed_in_three_switches() {
        let changes = Profile::Upstream.behavior().changes_from(&Profile::Proposed.behavior());
        let expected = [
            (Switch::Release, "any-synced-difference"),
            (Switch::Refresh, "high-water"),
            (Switch::TaskTimeouts, "enforced"),
        ];
        assert_eq!(changes, expected);
    }
}
