//! `save_current=on-promotion`: a crash does not lose the current targets.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use shardstorm_types::CollectionId;
use tokio::sync::Notify;

/// The collections whose saved current target is out of date.
#[derive(Default)]
pub(crate) struct UnsavedTargets {
    collections: Mutex<BTreeSet<CollectionId>>,
    promoted: Notify,
}

impl UnsavedTargets {
    pub(crate) fn note_promotion(&self, id: CollectionId) {
        self.collections.lock().insert(id);
        self.promoted.notify_one();
    }

    /// Its target is deleted along with the next save.
    pub(crate) fn note_release(&self, id: CollectionId) {
        self.collections.lock().insert(id);
    }

    pub(crate) async fn take_after_promotion(&self) -> BTreeSet<CollectionId> {
        self.promoted.notified().await;
        std::mem::take(&mut self.collections.lock())
    }
}
