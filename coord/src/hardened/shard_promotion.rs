//! `promotion=shard`: a shard that is ready becomes current without waiting for the others.

use std::sync::Arc;

use shardstorm_types::ChannelId;

use crate::cluster::{Collection, Target};

impl Collection {
    /// Makes these channels' parts of `checked` current, and says whether it could. A first
    /// load is promoted whole, since clients need every shard.
    pub(crate) fn promote_shards(&mut self, checked: &Target, channels: &[ChannelId]) -> bool {
        let is_still_next = self.next.as_ref().is_some_and(|next| next.version == checked.version);
        if !is_still_next
            || self.tracker.is_stale()
            || self.current.is_none()
            || channels.is_empty()
        {
            return false;
        }
        for &channel in channels {
            self.retire(channel, checked);
            if let Some(current) = &mut self.current {
                Arc::make_mut(current).take_channel(channel, checked);
            }
        }
        self.tracker.note_promotion(channels);
        true
    }

    /// Keeps the sizes of the segments that leave both targets when this part of `next` is promoted.
    pub(crate) fn retire(&mut self, channel: ChannelId, next: &Target) {
        for input in next.channels[&channel].swaps.iter().flat_map(|swap| &swap.inputs) {
            let size = self.current.as_ref().and_then(|current| current.sizes.get(input));
            if let Some(size) = size {
                self.retired.insert(*input, size.resident);
            }
        }
    }
}
