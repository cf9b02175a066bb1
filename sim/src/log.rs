//! Logs what the rig does to the cluster. Each service logs its own events.

use shardstorm_types::event::RigEvent;
use shardstorm_types::{Host, Timestamp};
use tracing::{debug, trace};

pub(crate) fn rig_event(at: Timestamp, host: Host, event: &RigEvent) {
    use RigEvent as E;
    match event {
        E::PhaseBegan { phase } => debug!(%at, %host, %phase, "phase began"),
        E::StepBegan { step, kind, .. } => debug!(%at, %host, step = step.0, %kind, "step began"),
        E::StepTookEffect { step } => debug!(%at, %host, step = step.0, "step took effect"),
        E::StepEnded { step } => debug!(%at, %host, step = step.0, "step ended"),
        E::LoadChangeAsked { collection, replicas } => {
            debug!(%at, %host, collection = collection.0, replicas, "load change requested")
        }
        E::LoadChangeAccepted { collection } => {
            debug!(%at, %host, collection = collection.0, "load change accepted")
        }
        E::ProcessStarted {} => debug!(%at, %host, "process started"),
        E::ProcessEnded { exit } => debug!(%at, %host, ?exit, "process ended"),
        E::ProcessPaused { paused: true } => debug!(%at, %host, "process paused"),
        E::ProcessPaused { paused: false } => debug!(%at, %host, "process resumed"),
        E::FaultAimed { step, aim } => debug!(%at, %host, step = step.0, ?aim, "fault aimed"),
        E::LeadersCached { collection, .. } => {
            debug!(%at, %host, collection = collection.0, "cached new shard leaders")
        }
        E::Panicked { message } => debug!(%at, %host, panic = message, "process panicked"),
        E::Spun {} => debug!(%at, %host, "process is spinning"),
        E::ReadAbandoned { collection, .. } => {
            debug!(%at, %host, collection = collection.0, "read never ended")
        }
        E::ReadEnded { collection, shards, .. } => {
            let collection = collection.0;
            match shards.iter().find_map(|read| Some((read.channel.shard, read.result.err()?))) {
                Some((shard, error)) => {
                    debug!(%at, %host, collection, shard, %error, "read failed")
                }
                None => trace!(%at, %host, collection, "read succeeded"),
            }
        }
    }
}
