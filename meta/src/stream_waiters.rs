//! The stream reads that wait for rows, so that a write wakes only those of its own channel.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use shardstorm_types::ChannelId;
use tokio::sync::oneshot;

#[derive(Default)]
pub(crate) struct StreamWaiters(Mutex<Waiters>);

#[derive(Default)]
struct Waiters {
    last_number: u64,
    by_channel: BTreeMap<ChannelId, Vec<(u64, oneshot::Sender<()>)>>,
}

impl StreamWaiters {
    /// Resolves once rows have been appended to the channel, or its log has changed, after this call.
    pub(crate) fn next_rows(&self, channel: ChannelId) -> impl Future<Output = ()> + use<> {
        let (sender, woken) = oneshot::channel();
        let Waiters { last_number, by_channel } = &mut *self.0.lock();
        *last_number += 1;
        let waiting = by_channel.entry(channel).or_default();
        waiting.retain(|(_, sender)| !sender.is_closed());
        waiting.push((*last_number, sender));
        async { _ = woken.await }
    }

    /// Wakes them in the order in which they began to wait.
    pub(crate) fn wake(&self, channels: &[ChannelId]) {
        let by_channel = &mut self.0.lock().by_channel;
        let mut woken: Vec<_> =
            channels.iter().filter_map(|channel| by_channel.remove(channel)).flatten().collect();
        woken.sort_by_key(|&(number, _)| number);
        for (_, sender) in woken {
            _ = sender.send(());
        }
    }
}
