//! The `turmoil-net` engine: real gRPC bytes on turmoil-net's sockets.
//!
//! [`crate::executor`] runs every process. turmoil-net has no clock of its own, so
//! [`crate::wire`] decides when each packet arrives.

mod packets;
mod sockets;
mod streams;

use std::sync::Arc;

use shardstorm_platform::time::SimulatedClock;
use shardstorm_platform::{Connection, Listener};
use shardstorm_types::{Address, Host, StepId, Timestamp};

use self::sockets::Network;
use crate::core::{Backend, Core, Opening, Panic};
use crate::machines::Machines;
use crate::{Engine, EngineConfig, Impairment, executor};

pub(crate) fn run<T>(
    config: EngineConfig,
    driver: impl AsyncFnOnce(Arc<dyn Engine>) -> T,
) -> Result<T, Panic> {
    // Declared first, so that it is dropped after the tasks whose sockets it holds.
    let network = Network::enter(config.seed, &config.hosts, config.latency);
    executor::block_on(async {
        let backend = Arc::new(EventDriven { network: network.0.clone() });
        let core =
            Core::new(backend.clone(), config.sink, config.keeps_calls, config.varies_timing);
        let engine = Arc::new(Machines::new(core.clone(), config.seed, &config.hosts, None));
        let carried = core.clone();
        engine.platform().spawn(async move { packets::carry(&backend, &carried).await });
        core.drive(driver(engine)).await
    })
}

struct EventDriven {
    network: Arc<Network>,
}

impl Backend for EventDriven {
    fn now(&self) -> Timestamp {
        SimulatedClock::now()
    }

    fn has_own_executor(&self) -> bool {
        true
    }

    fn listen(&self, host: Host) -> Opening<dyn Listener> {
        Box::pin(self.network.clone().listen(host))
    }

    fn dial(&self, host: Host, address: &Address) -> Opening<dyn Connection> {
        Box::pin(self.network.clone().dial(host, address.clone()))
    }

    fn impair(&self, impairment: Impairment) {
        self.network.wire.lock().impair(impairment);
    }

    fn heal(&self, step: StepId) {
        self.network.wire.lock().heal(step, self.now());
        self.network.touch();
    }
}
