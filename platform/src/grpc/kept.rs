//! Answers a poll with its last answer, on an engine that can tell that this still holds.
//!
//! The caller waits as long as it would for a call, and learns of each change at the same time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use shardstorm_proto::pb;
use shardstorm_types::{CollectionId, Result};

use super::channel::Channel;
use super::{PollTopic, TopicWatch};
use crate::time::sleep;
use crate::{Parking, Skipped};

#[derive(Default)]
pub(super) struct KeptIndexLists(Mutex<BTreeMap<CollectionId, Arc<Kept>>>);

struct Kept {
    /// Taken just before the call.
    watch: Box<dyn TopicWatch>,
    answer: pb::ListIndexesResponse,
}

impl KeptIndexLists {
    /// Makes the `call`, unless its answer is known.
    pub(super) async fn answer(
        &self,
        channel: &Channel,
        id: CollectionId,
        call: impl Future<Output = Result<pb::ListIndexesResponse>>,
    ) -> Result<pb::ListIndexesResponse> {
        let parking = channel.parking();
        let kept = self.0.lock().get(&id).cloned();
        if let (Parking::On, Some(kept)) = (&parking, &kept)
            && stays_unchanged(&*kept.watch).await
        {
            return Ok(kept.answer.clone());
        }
        let watch = channel.watch(PollTopic::Indexes(id));
        let answer = call.await;
        if let (Parking::Audit(audit), Some(kept)) = (&parking, &kept)
            && !kept.watch.has_changed()
        {
            audit.check(Skipped::IndexList, answer.as_ref().is_ok_and(|new| *new == kept.answer));
        }
        if let (Some(watch), Ok(answer)) = (watch, &answer) {
            self.0.lock().insert(id, Arc::new(Kept { watch, answer: answer.clone() }));
        }
        answer
    }
}

/// Takes as long as a call. If it returns false, the call must be made at once.
async fn stays_unchanged(watch: &dyn TopicWatch) -> bool {
    if watch.has_changed() {
        return false;
    }
    sleep(watch.draw_latency()).await;
    if watch.has_changed() {
        watch.backdate_next_request(Duration::ZERO);
        return false;
    }
    sleep(watch.draw_latency()).await;
    true
}
