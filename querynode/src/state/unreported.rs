//! What has changed since the last report, so that the next need not list everything.

use std::collections::BTreeSet;

use shardstorm_types::event::NodeEvent;
use shardstorm_types::{ChannelId, SegmentId};

#[derive(Default)]
pub(crate) struct Unreported {
    pub(crate) last_report_id: u64,
    pub(crate) segments: BTreeSet<SegmentId>,
    pub(crate) channels: BTreeSet<ChannelId>,
    /// Whether something has been noted that the platform has not been told of.
    pub(crate) has_news: bool,
}

impl Unreported {
    pub(crate) fn note_channel(&mut self, channel: ChannelId) {
        self.channels.insert(channel);
        self.has_news = true;
    }

    pub(crate) fn note(&mut self, event: &NodeEvent) {
        use NodeEvent as E;
        match *event {
            E::SegmentLoaded { segment, .. }
            | E::SegmentReleased { segment }
            | E::IndexLoaded { segment, .. }
            | E::IndexDropped { segment, .. } => _ = self.segments.insert(segment),
            E::DelegatorStarted { channel, .. }
            | E::DelegatorStopped { channel }
            | E::ViewChanged { channel, .. }
            | E::RouteSet { channel, .. }
            | E::RouteRemoved { channel, .. }
            | E::ServiceableChanged { channel, .. }
            | E::GrowingChanged { channel, .. }
            | E::GrowingReleased { channel, .. } => _ = self.channels.insert(channel),
            // These change the list of fetches, which every answer has.
            E::TransferBegan { .. } | E::Unreserved { .. } => {}
            _ => return,
        }
        self.has_news = true;
    }
}
