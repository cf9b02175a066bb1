//! Tells a client that polls whether its next poll could get another answer.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use shardstorm_platform::grpc::{PollTopic, TopicWatch};
use shardstorm_platform::time::SimulatedClock;
use shardstorm_platform::{Latch, ProcessApi, first_of, wait_until};

use super::connection::Connection;

pub(super) struct Watch {
    connection: Arc<Connection>,
    announced: Arc<Latch>,
    disturbances: usize,
}

impl Watch {
    /// `None` unless a call would now be answered, and in the usual time.
    pub(super) fn begin(connection: &Arc<Connection>, topic: PollTopic) -> Option<Self> {
        let (network, server) =
            (&connection.network, connection.server.lock().as_ref()?.server.clone());
        let process = server.process()?;
        let links = [connection.to_server, connection.to_client];
        let is_healthy = process.is_running()
            && !process.failpoints().can_lose_calls()
            && network.with_wire(|wire| !links.iter().any(|&link| wire.is_impaired(link)))?;
        is_healthy.then(|| Self {
            connection: connection.clone(),
            announced: server.next_announcement(topic),
            disturbances: connection.disturbances.lock().len(),
        })
    }
}

impl TopicWatch for Watch {
    fn has_changed(&self) -> bool {
        self.announced.is_open()
            || self.connection.disturbances.lock().len() != self.disturbances
            || self.connection.server.lock().is_none()
    }

    fn changed(&self) -> BoxFuture<'_, Duration> {
        Box::pin(async {
            let ended =
                wait_until(&self.connection.watches_ended, || self.has_changed().then_some(()));
            first_of(self.announced.wait(), ended).await;
            let now = SimulatedClock::now();
            // The polls that were left out would have been answered, and so have put off the ping.
            self.connection.client.lock().heard_at = now;
            let disturbances = self.connection.disturbances.lock();
            disturbances.get(self.disturbances).map_or(Duration::ZERO, |&at| now.since(at))
        })
    }

    fn draw_latency(&self) -> Duration {
        let Connection { network, to_server, .. } = &*self.connection;
        network.with_wire(|wire| wire.draw_latency(*to_server)).unwrap_or_default()
    }

    fn backdate_next_request(&self, remaining: Duration) {
        self.connection.client.lock().next_latency = Some(remaining);
    }
}
