//! The schedule's changes of data, as calls to Milvus.

mod read;
mod table;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use shardstorm_types::event::MetaEvent;
use shardstorm_types::{Bytes, ChannelId, CollectionId, Host, ROW_BYTES, SegmentId};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use self::table::{Table, WORK_LIMIT};
use super::messages::{Compact, Empty, GetFlushState};
use super::rpc::Server;
use super::stream::{ROWS_KEPT, Stream};
use super::{Agent, Patience, watch};
use crate::protocol::Result;

const BATCH_ROWS: u64 = 512;
const WRITE_INTERVAL: Duration = Duration::from_millis(250);
/// What the proxy's refusal says while a node is past a water level.
const THROTTLED: [&str; 3] = ["rate limit", "quota exceeded", "deny to write"];

pub(super) struct Data {
    agent: Arc<Agent>,
    /// The collections whose writes have been stopped. It is held for the length of each change,
    /// since a flush seals every growing segment.
    turn: Mutex<BTreeSet<CollectionId>>,
    /// The collections whose last request was a release.
    released: parking_lot::Mutex<BTreeSet<CollectionId>>,
}

impl Data {
    pub(super) fn new(agent: Arc<Agent>) -> Self {
        Self { agent, turn: Mutex::default(), released: Default::default() }
    }

    fn table(&self, id: CollectionId) -> Table<'_> {
        Table { rpc: &self.agent.rpc, name: format!("c{}", id.0) }
    }

    fn channels(&self, id: CollectionId, shard: Option<u32>) -> Vec<ChannelId> {
        let streams = &self.agent.state.lock().streams;
        let all = streams.range(ChannelId::all_of(id)).map(|(&channel, _)| channel);
        all.filter(|channel| shard.is_none_or(|shard| shard == channel.shard)).collect()
    }

    fn most_unflushed(&self, id: CollectionId) -> u64 {
        let streams = &self.agent.state.lock().streams;
        let own = streams.range(ChannelId::all_of(id));
        own.map(|(_, stream)| stream.unflushed()).max().unwrap_or(0)
    }

    pub(super) async fn create(
        &self,
        id: CollectionId,
        shards: u32,
        segments: &[Bytes],
    ) -> Result<bool> {
        let described = self.table(id).create(shards).await?;
        self.agent.change(|state| {
            let streams =
                (1..=shards).map(|shard| (ChannelId::new(id, shard), Stream::new(shard, shards)));
            state.streams.extend(streams);
            state.translator.catalogue.create(id, &described, &mut state.translator.events);
        });
        self.import(id, None, segments).await
    }

    /// Inserts the segments' rows and flushes them, one segment of each shard at a time.
    pub(super) async fn import(
        &self,
        id: CollectionId,
        shard: Option<u32>,
        segments: &[Bytes],
    ) -> Result<bool> {
        let _turn = self.turn.lock().await;
        let mut rounds = Vec::<BTreeMap<ChannelId, u64>>::new();
        let live = |channel| {
            (self.agent.state.lock().translator.catalogue.live_in(channel).count(), channel)
        };
        let mut by_size: BTreeSet<_> = self.channels(id, shard).into_iter().map(live).collect();
        for bytes in segments {
            let (count, channel) = by_size.pop_first().expect("a collection has a shard");
            by_size.insert((count + 1, channel));
            let rows = bytes.0.div_ceil(ROW_BYTES);
            match rounds.last_mut() {
                Some(round) if !round.contains_key(&channel) => _ = round.insert(channel, rows),
                _ => rounds.push([(channel, rows)].into()),
            }
        }
        for (place, round) in rounds.iter().enumerate() {
            for (&channel, &rows) in round {
                let patience = Patience::new("Milvus to accept writes again", WORK_LIMIT);
                let mut left = rows;
                while left > 0 {
                    match self.insert(channel, left).await? {
                        0 => patience.pause().await?,
                        accepted => left -= accepted,
                    }
                }
            }
            let sealed = self.table(id).seal().await?;
            if place + 1 == rounds.len() || self.most_unflushed(id) >= ROWS_KEPT {
                self.finish_flush(id, sealed).await?;
            }
        }
        self.wait_until_indexed(id).await?;
        Ok(!segments.is_empty())
    }

    /// Returns how many rows were accepted. That is fewer only if memory protection turned some away.
    async fn insert(&self, channel: ChannelId, rows: u64) -> Result<u64> {
        let mut accepted = 0;
        while accepted < rows {
            let keys = self.agent.state.lock().streams[&channel]
                .next_keys(BATCH_ROWS.min(rows - accepted));
            match self.table(channel.collection).insert(&keys).await {
                Err(refusal) if THROTTLED.iter().any(|words| refusal.0.contains(words)) => break,
                inserted => inserted?,
            }
            accepted += keys.len() as u64;
            self.agent.change(|state| {
                let stream =
                    state.streams.get_mut(&channel).expect("it was created with its collection");
                stream.note_written(&keys);
                let inserted = MetaEvent::RowsInserted { channel, total: stream.written };
                state.translator.events.push(Host::Meta, inserted);
            });
        }
        Ok(accepted)
    }

    async fn finish_flush(&self, id: CollectionId, sealed: GetFlushState) -> Result<()> {
        self.table(id).wait_until_flushed(sealed).await?;
        let awaited = "DataCoord to list every flushed row; the broker may have lost some";
        let patience = Patience::new(awaited, WORK_LIMIT);
        let is_whole = || {
            let state = self.agent.state.lock();
            let listed = |channel| {
                state.translator.catalogue.live_in(channel).map(|(_, own)| own.rows).sum::<u64>()
            };
            let mut own = state.streams.range(ChannelId::all_of(id));
            own.all(|(&channel, stream)| listed(channel) == stream.written)
        };
        while !is_whole() {
            patience.pause().await?;
        }
        for (_, stream) in self.agent.state.lock().streams.range_mut(ChannelId::all_of(id)) {
            stream.flushed = stream.written;
        }
        Ok(())
    }

    fn flushed_rows(&self, id: CollectionId) -> u64 {
        let streams = &self.agent.state.lock().streams;
        streams.range(ChannelId::all_of(id)).map(|(_, own)| own.flushed).sum()
    }

    async fn wait_until_indexed(&self, id: CollectionId) -> Result<()> {
        self.table(id).wait_until_indexed(self.flushed_rows(id)).await
    }

    /// Writes for as long as `over`. When one shard has `flush_at` unflushed, all are flushed.
    pub(super) async fn write(
        &self,
        id: CollectionId,
        shard: Option<u32>,
        rate: Bytes,
        flush_at: Bytes,
        over: Duration,
    ) -> Result<()> {
        let (channels, began, mut offered) = (self.channels(id, shard), Instant::now(), 0);
        let due_by =
            |time: Duration| rate.scaled(time.as_secs_f64()).0 / ROW_BYTES / channels.len() as u64;
        while offered < due_by(over) {
            let turn = self.turn.lock().await;
            if turn.contains(&id) {
                break;
            }
            let room = flush_at.0.div_ceil(ROW_BYTES).saturating_sub(self.most_unflushed(id));
            let rows = (due_by(began.elapsed().min(over)) - offered).min(room);
            for &channel in &channels {
                let accepted = self.insert(channel, rows).await?;
                if accepted < rows {
                    let limited = MetaEvent::WritesLimited {
                        channel,
                        denied: Bytes((rows - accepted) * ROW_BYTES),
                        is_stopped: accepted == 0,
                    };
                    self.agent.change(|state| state.translator.events.push(Host::Meta, limited));
                }
            }
            offered += rows;
            if self.most_unflushed(id) * ROW_BYTES >= flush_at.0 {
                self.finish_flush(id, self.table(id).seal().await?).await?;
            }
            drop(turn);
            sleep(WRITE_INTERVAL).await;
        }
        Ok(())
    }

    pub(super) async fn stop_writes(&self, id: CollectionId) -> bool {
        self.turn.lock().await.insert(id)
    }

    /// Has each sealed segment rewritten, and returns when a next target would name none of them.
    pub(super) async fn compact(&self, id: CollectionId) -> Result<bool> {
        // Milvus passes over a segment that has no index yet.
        let turn = self.turn.lock().await;
        self.wait_until_indexed(id).await?;
        let live = || self.agent.state.lock().translator.catalogue.live_of(id);
        let inputs = live();
        let collection_id = self.agent.state.lock().translator.catalogue.real_id(id);
        let request = Compact { collection_id };
        self.agent.rpc.ask::<Empty>(Server::Proxy, "ManualCompaction", request).await?;
        drop(turn);
        let patience = Patience::new("a compaction", WORK_LIMIT);
        while !inputs.is_disjoint(&live()) {
            patience.pause().await?;
        }
        Ok(!inputs.is_empty())
    }

    /// Keeps the segment from being loaded while it is compacted. Milvus's garbage collector then erases it.
    pub(super) async fn collect(&self, id: CollectionId, segment: SegmentId) -> Result<bool> {
        self.agent.change(|state| state.faults.doomed.insert(segment));
        let took_effect = self.compact(id).await?;
        // The collector spares a segment that is newer than its shard's checkpoint. Only a flush
        // moves that sooner than once a minute.
        let _turn = self.turn.lock().await;
        self.finish_flush(id, self.table(id).seal().await?).await?;
        Ok(took_effect)
    }

    pub(super) async fn load(&self, id: CollectionId, replicas: u32) -> Result<bool> {
        match replicas {
            0 => self.released.lock().insert(id),
            _ => self.released.lock().remove(&id),
        };
        let is_accepted = self.table(id).load(replicas).await.is_ok();
        // The oracle must have heard of the new replicas by the time that the driver reports this.
        watch::look(&self.agent, &mut *self.agent.fleet.lock().await).await?;
        Ok(is_accepted)
    }
}
