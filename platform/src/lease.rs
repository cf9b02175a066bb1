//! A process's registration with the metadata service.

use std::sync::Arc;
use std::time::Duration;

use shardstorm_proto::pb;
use shardstorm_types::event::Exit;
use shardstorm_types::{ErrorCode, NodeId};
use tokio::sync::Notify;

use crate::grpc::MetaClient;
use crate::time::{Instant, sleep, sleep_until, timeout};
use crate::{Latch, Platform, first_of, within};

const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// A registration that is kept alive in the background. The process exits if it is lost.
pub struct Lease {
    pub node: NodeId,
    meta: MetaClient,
    ttl: Duration,
    stopping: Latch,
    /// Opens when the process gives the lease up.
    leaving: Latch,
    renew_now: Notify,
}

impl Lease {
    /// Fills in the address and the token, and tries until it is registered. A coordinator thus waits for its predecessor's lease to end,
    /// unless it `takes_over`. If the process is asked to stop meanwhile, this ends it and returns `None`.
    pub async fn acquire(
        platform: &Platform,
        meta: &MetaClient,
        ttl: Duration,
        request: pb::RegisterRequest,
    ) -> Option<Arc<Self>> {
        let meta = meta.with_attempts(1);
        let request = pb::RegisterRequest {
            address: platform.address().0,
            token: platform.seed().0,
            ..request
        };
        let node = loop {
            if platform.stop_signal().is_open() {
                platform.exit(Exit::Stopped);
                return None;
            }
            match within(ttl, meta.register(request.clone())).await {
                Ok(reply) => break NodeId(reply.node_id),
                Err(_) => sleep(RETRY_PAUSE).await,
            }
        };
        let lease = Arc::new(Self {
            node,
            meta,
            ttl,
            stopping: Latch::default(),
            leaving: Latch::default(),
            renew_now: Notify::new(),
        });
        let (kept, process) = (lease.clone(), platform.clone());
        platform.spawn(async move {
            first_of(kept.leaving.wait(), kept.keep_alive()).await;
            if !kept.leaving.is_open() {
                process.exit(Exit::LeaseLost);
            }
        });
        Some(lease)
    }

    /// Returns once the lease has ended, or may have, as etcd's client does.
    async fn keep_alive(&self) {
        let mut renewed_at = Instant::now();
        loop {
            first_of(sleep_until(renewed_at + self.ttl / 3), self.renew_now.notified()).await;
            let left = self.ttl.saturating_sub(renewed_at.elapsed());
            if left.is_zero() || timeout(left, self.renew()).await != Ok(true) {
                return;
            }
            renewed_at = Instant::now();
        }
    }

    /// Whether the registration still exists.
    async fn renew(&self) -> bool {
        loop {
            let request =
                pb::KeepAliveRequest { node_id: self.node.0, stopping: self.stopping.is_open() };
            match self.meta.keep_alive(request).await {
                Ok(_) => return true,
                Err(error) if error.code == ErrorCode::NodeNotFound => return false,
                Err(_) => sleep(RETRY_PAUSE).await,
            }
        }
    }

    pub fn mark_stopping(&self) {
        self.stopping.open();
        self.renew_now.notify_one();
    }

    /// Ends the registration and the process. If the first fails, the lease runs out by itself.
    pub async fn exit(&self, platform: &Platform, exit: Exit) {
        self.leaving.open();
        let request = pb::SessionRequest { node_id: self.node.0 };
        let _ = within(self.ttl / 3, self.meta.deregister(request)).await;
        platform.exit(exit);
    }
}
