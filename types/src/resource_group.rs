//! The name of a resource group.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The default group has the empty name, as it has on the wire.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ResourceGroup(String);

impl ResourceGroup {
    /// Milvus's own name for the default group is taken too.
    pub fn named(name: &str) -> Self {
        match name {
            "default" | "__default_resource_group" => Self::default(),
            _ => Self(name.to_owned()),
        }
    }

    pub fn is_default(&self) -> bool {
        self.0.is_empty()
    }

    pub fn to_wire(&self) -> String {
        self.0.clone()
    }

    /// The group of each replica. A load names no group, one for all, or one for each.
    pub fn of_replicas(named: &[Self], replicas: u32) -> Vec<Self> {
        let group = |place: usize| named.get(place % named.len().max(1)).cloned();
        (0..replicas as usize).map(|place| group(place).unwrap_or_default()).collect()
    }
}

impl fmt::Display for ResourceGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_default() { "default" } else { &self.0 })
    }
}
