//! The reads that have begun and not ended.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use shardstorm_platform::Platform;
use shardstorm_types::event::RigEvent;
use shardstorm_types::{CollectionId, Timestamp};

#[derive(Default)]
pub(super) struct ReadsInFlight(Mutex<BTreeSet<(CollectionId, Timestamp)>>);

impl ReadsInFlight {
    pub(super) async fn during(
        &self,
        collection: CollectionId,
        begun_at: Timestamp,
        read: impl Future<Output = RigEvent>,
    ) -> RigEvent {
        self.0.lock().insert((collection, begun_at));
        let ended = read.await;
        self.0.lock().remove(&(collection, begun_at));
        ended
    }

    /// A read that hangs never has an event of its own end, so the end of the run gives it one.
    pub(super) fn abandon(&self, platform: &Platform) {
        let open = std::mem::take(&mut *self.0.lock());
        for (collection, begun_at) in open {
            platform.emit(RigEvent::ReadAbandoned { collection, begun_at });
        }
    }
}
