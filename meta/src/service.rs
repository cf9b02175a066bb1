//! The gRPC shell and the background loops.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use shardstorm_platform::grpc::{Answer, ack, answer, serve_meta};
use shardstorm_platform::time::{sleep, timeout};
use shardstorm_platform::{Platform, Ticker, wait_until};
use shardstorm_proto::pb;
use shardstorm_types::event::{Exit, MetaEvent};
use shardstorm_types::{
    AuditBudget, Behavior, Bytes, ChannelId, CollectionId, ErrorCode, MilvusSettings, NodeId,
    Result, SegmentId, Timestamp, whole_millis,
};
use tokio::sync::Notify;
use tonic::Request;

use crate::catalogue::Catalogue;
use crate::log;
use crate::logs::Logs;
use crate::quota::Quotas;
use crate::records::Records;
use crate::sessions::Sessions;
use crate::storage::Storage;
use crate::stream_waiters::StreamWaiters;
use crate::table::Table;

/// How long a watch waits for news before it answers without any.
const LONG_POLL: Duration = Duration::from_secs(60);
/// The same for a stream read. Each delegator has one, and an idle stream costs Milvus no calls.
const STREAM_WAIT: Duration = Duration::from_mins(30);

/// How often rows are appended to the insert stream.
const WRITE_INTERVAL: Duration = Duration::from_secs(1);

struct Meta {
    platform: Platform,
    settings: Arc<MilvusSettings>,
    catalogue: Mutex<Catalogue>,
    quotas: Mutex<Quotas>,
    sessions: Mutex<Sessions>,
    logs: Mutex<Logs>,
    storage: Mutex<Storage>,
    records: Mutex<Records>,
    /// The sequence number of the last workload request, and whether it took effect.
    last_applied: Mutex<Table<(), (u64, bool)>>,
    sessions_changed: Notify,
    operation_applied: Notify,
    stream_waiters: StreamWaiters,
    audits: Mutex<AuditBudget>,
}

/// Runs the metadata service until it is asked to stop. `storage_speed` is per second.
pub async fn run(
    platform: Platform,
    settings: Arc<MilvusSettings>,
    behavior: Behavior,
    storage_speed: Option<Bytes>,
) {
    let disk = platform.disk();
    let meta = Arc::new(Meta {
        catalogue: Mutex::new(Catalogue::open(&disk, settings.clone(), behavior.compaction_slots)),
        quotas: Mutex::new(Quotas::new(&settings)),
        sessions: Mutex::new(Sessions::open(&disk, settings.session_ttl, platform.now())),
        logs: Mutex::new(Logs::open(&disk)),
        storage: Mutex::new(Storage::new(storage_speed)),
        records: Mutex::new(Records::open(&disk)),
        last_applied: Mutex::new(Table::open(&disk, "last-applied")),
        sessions_changed: Notify::new(),
        operation_applied: Notify::new(),
        stream_waiters: StreamWaiters::default(),
        audits: Mutex::default(),
        platform: platform.clone(),
        settings,
    });
    serve_meta(&platform, meta.clone()).await;
    platform.spawn(meta.clone().expire_leases());
    platform.spawn(meta.clone().follow_log_faults());
    platform.spawn(meta.clone().append_rows());
    platform.spawn(meta.collect_garbage());
    platform.stop_signal().wait().await;
    platform.exit(Exit::Stopped);
}

impl Meta {
    /// Every change to the catalogue goes through here, so none goes unannounced.
    fn change_catalogue<T>(&self, change: impl FnOnce(&mut Catalogue) -> T) -> T {
        let mut catalogue = self.catalogue.lock();
        let result = change(&mut catalogue);
        for topic in catalogue.take_changed_topics() {
            self.platform.announce(topic);
        }
        for event in catalogue.events.drain(..) {
            log::emit(&self.platform, event);
        }
        if self.audits.lock().allows(|| catalogue.item_count()) {
            catalogue.audit();
        }
        result
    }

    fn change_sessions<T>(&self, change: impl FnOnce(&mut Sessions) -> T) -> T {
        let mut sessions = self.sessions.lock();
        let (revision, silent) = (sessions.revision(), sessions.silent_count());
        let result = change(&mut sessions);
        let has_news = sessions.revision() != revision;
        let has_other_hosts = has_news || sessions.silent_count() != silent;
        drop(sessions);
        if has_news {
            self.sessions_changed.notify_waiters();
        }
        if has_other_hosts {
            self.assign_logs(None);
        }
        result
    }

    /// Gives the logs their owners, and tells the shards' delegators and the coordinator. With
    /// `added`, only those shards have changed since the last call.
    fn assign_logs(&self, added: Option<Vec<ChannelId>>) {
        let (mut sessions, mut logs) = (self.sessions.lock(), self.logs.lock());
        let have_moved = logs.assign(sessions.log_hosts());
        if have_moved {
            sessions.advance_revision();
            self.sessions_changed.notify_waiters();
        }
        let now = self.platform.now();
        let heard_at = Timestamp(now.0.saturating_sub(whole_millis(sessions.patience())));
        let mut changed = Vec::new();
        for channel in added.filter(|_| !have_moved).unwrap_or_else(|| logs.channels()) {
            let is_withheld = || self.platform.failpoints().withholds_log(channel);
            if let Some(state) = logs.follow_owner(channel, is_withheld, heard_at, now) {
                log::emit(&self.platform, MetaEvent::LogChanged { channel, state });
                changed.push(channel);
            }
        }
        self.stream_waiters.wake(&changed);
    }

    async fn follow_log_faults(self: Arc<Self>) {
        loop {
            let changed = self.platform.failpoints().changed();
            self.assign_logs(None);
            changed.await;
        }
    }

    async fn expire_leases(self: Arc<Self>) {
        loop {
            let now = self.platform.now();
            for node in self.change_sessions(|sessions| sessions.expire(now)) {
                log::emit(&self.platform, MetaEvent::LeaseExpired { node });
            }
            let deadline = self.sessions.lock().next_deadline(now);
            sleep(deadline.since(now)).await;
        }
    }

    async fn append_rows(self: Arc<Self>) {
        let mut ticker = Ticker::new(&self.platform, "writes", WRITE_INTERVAL);
        loop {
            ticker.tick_when(&self.operation_applied, || self.catalogue.lock().is_busy()).await;
            let now = self.platform.now();
            let share_of = |channel: ChannelId| match self.logs.lock().stalled_at(channel) {
                Some(_) => 0.0,
                None => self.quotas.lock().write_share(channel.collection, now),
            };
            let written = self.change_catalogue(|catalogue| catalogue.advance(now, share_of));
            self.stream_waiters.wake(&written);
        }
    }

    async fn collect_garbage(self: Arc<Self>) {
        let settings = &self.settings;
        let mut ticker = Ticker::new(&self.platform, "gc", settings.gc_interval);
        loop {
            ticker.tick().await;
            let now = self.platform.now();
            self.change_catalogue(|catalogue| {
                catalogue.collect_garbage(settings.gc_drop_tolerance, now)
            });
        }
    }

    fn apply_once(&self, request: pb::ApplyRequest) -> Result<bool> {
        let collection = CollectionId(request.collection_id);
        // An operation can change a shard's backlog with no event.
        self.change_catalogue(|catalogue| catalogue.touch(collection));
        let mut last_applied = self.last_applied.lock();
        if let Some(&(sequence, took_effect)) = last_applied.get(&())
            && request.sequence <= sequence
        {
            return Ok(took_effect);
        }
        let operation =
            request.operation.ok_or_else(|| ErrorCode::ParameterInvalid.because("no operation"))?;
        let now = self.platform.now();
        let new_shards = match &operation {
            pb::apply_request::Operation::Create(create) => create.shards,
            _ => 0,
        };
        let took_effect =
            self.change_catalogue(|catalogue| catalogue.apply(collection, operation, now))?;
        if new_shards > 0 {
            let added: Vec<_> = (1..=new_shards).map(|n| ChannelId::new(collection, n)).collect();
            added.iter().for_each(|&channel| self.logs.lock().add_shard(channel));
            self.assign_logs(Some(added));
        }
        last_applied.insert((), (request.sequence, took_effect));
        self.operation_applied.notify_waiters();
        Ok(took_effect)
    }
}

#[tonic::async_trait]
#[deny(clippy::missing_trait_methods)]
impl pb::meta_server::Meta for Meta {
    async fn get_recovery_info_v2(
        &self,
        request: Request<pb::GetRecoveryInfoRequest>,
    ) -> Answer<pb::GetRecoveryInfoResponse> {
        let pb::GetRecoveryInfoRequest { collection_id, known_ids } = request.into_inner();
        let id = CollectionId(collection_id);
        let now = self.platform.now();
        // The end of a build changes the answer with no event, so the caller must keep asking.
        if self.catalogue.lock().is_building(id, now) {
            self.change_catalogue(|catalogue| catalogue.touch(id));
        }
        let catalogue = self.catalogue.lock();
        let channels = catalogue.recovery_info(id, now);
        answer(channels.map(|mut channels| {
            for info in &mut channels {
                info.log_id = self.logs.lock().log_of(ChannelId::from_wire(info.channel)).0;
            }
            if self.audits.lock().allows(|| catalogue.item_count()) {
                catalogue.audit_target(&channels);
            }
            let lineages = catalogue.lineages(&channels, &known_ids);
            pb::GetRecoveryInfoResponse { status: None, channels, lineages }
        }))
    }

    async fn get_segment_info(
        &self,
        request: Request<pb::GetSegmentInfoRequest>,
    ) -> Answer<pb::GetSegmentInfoResponse> {
        let segment = SegmentId(request.get_ref().segment_id);
        answer(self.catalogue.lock().segment_info(segment, self.platform.now()))
    }

    async fn get_index_info(
        &self,
        request: Request<pb::GetIndexInfoRequest>,
    ) -> Answer<pb::GetIndexInfoResponse> {
        let (catalogue, now) = (self.catalogue.lock(), self.platform.now());
        let ids = request.get_ref().segment_ids.iter();
        let segments = ids.filter_map(|&id| catalogue.index_info(SegmentId(id), now)).collect();
        answer(Ok(pb::GetIndexInfoResponse { status: None, segments }))
    }

    async fn list_indexes(
        &self,
        request: Request<pb::ListIndexesRequest>,
    ) -> Answer<pb::ListIndexesResponse> {
        let indexes = self.catalogue.lock().indexes(CollectionId(request.get_ref().collection_id));
        answer(indexes.map(|indexes| pb::ListIndexesResponse { status: None, indexes }))
    }

    async fn describe_collection(
        &self,
        request: Request<pb::DescribeCollectionRequest>,
    ) -> Answer<pb::DescribeCollectionResponse> {
        let shards =
            self.catalogue.lock().shard_count(CollectionId(request.get_ref().collection_id));
        answer(shards.map(|shards| pb::DescribeCollectionResponse { status: None, shards }))
    }

    async fn report_memory(&self, request: Request<pb::ReportMemoryRequest>) -> Answer<pb::Ack> {
        let share = self.settings.write_share(request.get_ref().water_level);
        self.quotas.lock().note(request.get_ref(), share, self.platform.now());
        ack(Ok(()))
    }

    async fn read_object(
        &self,
        request: Request<pb::ReadObjectRequest>,
    ) -> Answer<pb::ReadObjectResponse> {
        let wait = self.storage.lock().read(Bytes(request.get_ref().bytes), self.platform.now());
        answer(Ok(pb::ReadObjectResponse { status: None, wait_ms: whole_millis(wait) }))
    }

    async fn consume_stream(
        &self,
        request: Request<pb::ConsumeStreamRequest>,
    ) -> Answer<pb::ConsumeStreamResponse> {
        let pb::ConsumeStreamRequest { channel, from, wait, deletes_from, is_stalled } =
            request.into_inner();
        let channel = ChannelId::from_wire(channel);
        let read = || {
            let catalogue = self.catalogue.lock();
            let ranges = catalogue.stream_from(channel, from);
            let deletes = catalogue.deletes_in(channel);
            let stalled_at = self.logs.lock().stalled_at(channel);
            let stalled_ms = stalled_at.map(|at| whole_millis(self.platform.now().since(at)));
            pb::ConsumeStreamResponse { status: None, ranges, deletes, stalled_ms }
        };
        let news = async {
            loop {
                let reply = read();
                let has_rows = !reply.ranges.is_empty() || reply.deletes > deletes_from;
                if !wait || has_rows || reply.stalled_ms.is_some() != is_stalled {
                    return reply;
                }
                self.stream_waiters.next_rows(channel).await;
            }
        };
        answer(Ok(timeout(STREAM_WAIT, news).await.unwrap_or_else(|_| read())))
    }

    async fn register(
        &self,
        request: Request<pb::RegisterRequest>,
    ) -> Answer<pb::RegisterResponse> {
        let now = self.platform.now();
        let node = self.change_sessions(|sessions| sessions.register(request.into_inner(), now));
        answer(node.map(|node| pb::RegisterResponse { status: None, node_id: node.0 }))
    }

    async fn keep_alive(&self, request: Request<pb::KeepAliveRequest>) -> Answer<pb::Ack> {
        let pb::KeepAliveRequest { node_id, stopping } = request.into_inner();
        let now = self.platform.now();
        ack(self.change_sessions(|sessions| sessions.keep_alive(NodeId(node_id), stopping, now)))
    }

    async fn deregister(&self, request: Request<pb::SessionRequest>) -> Answer<pb::Ack> {
        self.change_sessions(|sessions| sessions.remove(NodeId(request.get_ref().node_id)));
        ack(Ok(()))
    }

    async fn get_session(
        &self,
        request: Request<pb::SessionRequest>,
    ) -> Answer<pb::GetSessionResponse> {
        let address =
            self.sessions.lock().address(NodeId(request.get_ref().node_id)).map(Into::into);
        answer(address.map(|address| pb::GetSessionResponse { status: None, address }))
    }

    async fn watch_sessions(
        &self,
        request: Request<pb::WatchSessionsRequest>,
    ) -> Answer<pb::WatchSessionsResponse> {
        let known = request.get_ref().revision;
        let has_news = || (self.sessions.lock().revision() != known).then_some(());
        let _ = timeout(LONG_POLL, wait_until(&self.sessions_changed, has_news)).await;
        let sessions = self.sessions.lock();
        answer(Ok(sessions.list(self.logs.lock().owners())))
    }

    async fn put_record(&self, request: Request<pb::PutRecordRequest>) -> Answer<pb::Ack> {
        self.records.lock().put(request.into_inner());
        ack(Ok(()))
    }

    async fn get_record(
        &self,
        request: Request<pb::GetRecordRequest>,
    ) -> Answer<pb::GetRecordResponse> {
        answer(Ok(self.records.lock().get(&request.get_ref().key)))
    }

    async fn apply(&self, request: Request<pb::ApplyRequest>) -> Answer<pb::ApplyResponse> {
        let applied = self.apply_once(request.into_inner());
        answer(applied.map(|took_effect| pb::ApplyResponse { status: None, took_effect }))
    }
}
