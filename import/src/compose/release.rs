//! Writes `[behavior]`, whose profile is the cluster's release.

use shardstorm_types::{MilvusVersion, Profile, Streaming};

use super::Composer;
use crate::facts::NoStreaming;
use crate::layout::Layout;

const KEY: &str = "behavior.profile";
const LAST_WITHOUT_STREAMING: MilvusVersion = MilvusVersion::Line(2, 5);

/// What the release and the files together say of streaming nodes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StreamingNodes {
    /// The cluster has some, whether or not a file shows them.
    Present,
    /// The release has them, and this deployment has none.
    Absent,
    /// Or it is a standalone.
    NotInRelease,
}

impl Composer<'_> {
    pub(super) fn release(&mut self, layout: &Layout) -> StreamingNodes {
        let facts = self.facts;
        // One node with everything on it is a standalone, of any release.
        let is_alone = layout.groups.iter().filter_map(|group| group.nodes).sum::<u32>() == 1;
        let seen = if is_alone { NoStreaming::Standalone } else { NoStreaming::OldCluster };
        let stated = self.options.fleet.is_standalone.then_some(NoStreaming::Standalone);
        let no_streaming =
            stated.or(facts.no_streaming).or(layout.has_delegators_on_workers.then_some(seen));
        let has_nodes = !facts.deployed.is_empty() || !layout.groups.is_empty();
        self.is_standalone = no_streaming == Some(NoStreaming::Standalone)
            || (!has_nodes && self.defaults.cluster.is_standalone);
        let (version, label) = match facts.version() {
            Some(version) => {
                if facts.stated_version.is_none() {
                    self.inputs.measured.insert(KEY.to_owned());
                }
                (version, "")
            }
            None if self.base_states(KEY) => (self.base.version(), ""),
            None => {
                let is_old = no_streaming == Some(NoStreaming::OldCluster);
                let likely = is_old.then_some(LAST_WITHOUT_STREAMING).or(facts.default_version);
                let version = likely.unwrap_or(self.base.version());
                self.inputs.notes.push(format!(
                    "no file names the release of Milvus, so {version} is assumed; \
                     --milvus-version sets it"
                ));
                (version, self.take_from_base(KEY))
            }
        };
        self.version = version;
        self.inputs.notes.extend(version.notice());
        self.line(&format!("\n[behavior]\nprofile = \"{}\"{label}", Profile::of(version)));
        match (version.behavior().streaming, no_streaming) {
            _ if self.is_standalone => StreamingNodes::NotInRelease,
            (Streaming::Off, _) => StreamingNodes::NotInRelease,
            (Streaming::On, Some(_)) => StreamingNodes::Absent,
            (Streaming::On, None) => StreamingNodes::Present,
        }
    }
}
