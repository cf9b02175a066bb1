//! The metadata service's log, with one line for each event.

use shardstorm_platform::{Platform, log};
use shardstorm_types::event::MetaEvent;

/// Logs the event, and reports it to the rig.
pub(crate) fn emit(platform: &Platform, event: MetaEvent) {
    use MetaEvent as E;
    match &event {
        E::CollectionCreated { collection, shards, .. } => {
            log!(DEBUG, platform, collection = collection.0, shards, "created the collection")
        }
        E::SegmentsChanged { collection, kind, added, dropped, .. } => {
            let (collection, added, dropped) = (collection.0, added.len(), dropped.len());
            log!(DEBUG, platform, collection, added, dropped, "{kind} changed the segments");
        }
        E::SegmentsErased { segments } => {
            for segment in segments {
                log!(DEBUG, platform, segment = segment.0, "garbage collected the segment");
            }
        }
        E::IndexesReplaced { collection, replaced, .. } => {
            for (old, new) in replaced {
                let (collection, old, new) = (collection.0, old.0, new.0);
                log!(DEBUG, platform, collection, old, new, "replaced an index");
            }
        }
        E::RowsInserted { channel, total } => {
            let (collection, shard) = (channel.collection.0, channel.shard);
            log!(TRACE, platform, collection, shard, total, "inserted rows");
        }
        E::WritesLimited { channel, denied, is_stopped } => {
            let (collection, shard, denied) = (channel.collection.0, channel.shard, denied.0);
            log!(DEBUG, platform, collection, shard, denied, is_stopped, "turned writes away");
        }
        E::DeletesCompacted { channel, total } => {
            let (collection, shard) = (channel.collection.0, channel.shard);
            log!(DEBUG, platform, collection, shard, total, "compacted the L0 segments");
        }
        E::LogChanged { channel, state } => {
            let (collection, shard) = (channel.collection.0, channel.shard);
            log!(DEBUG, platform, collection, shard, state = ?state, "the write-ahead log changed");
        }
        E::LeaseExpired { node } => {
            log!(DEBUG, platform, node = %platform.name_of(*node), "lease expired")
        }
    }
    platform.emit(event);
}
