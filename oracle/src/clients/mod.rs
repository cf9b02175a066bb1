//! What clients suffered, from scenario time 0: failed reads, outages and denied writes.
//!
//! A client waits for the first load of a collection, and stops reading one that it has released.
//! So a read that fails before or after counts for nothing.

mod goals;
mod outages;

use std::collections::BTreeMap;
use std::time::Duration;

use shardstorm_types::event::{CoordEvent, MetaEvent, Phase, RigEvent};
use shardstorm_types::{
    Bytes, ChannelId, CollectionId, Event, ROW_BYTES, Record, Timestamp, whole_millis,
};

use self::outages::{Fate, Outage, Outages, Read};
use crate::changes::Changes;
use crate::model::ClusterModel;
use crate::{Metric, Reads, Writes};

#[derive(Default)]
pub(crate) struct Clients {
    /// Those that the driver has asked to have loaded.
    collections: BTreeMap<CollectionId, Service>,
    /// The rows in each stream.
    inserted: BTreeMap<ChannelId, u64>,
    record: ClientRecord,
}

enum Service {
    /// Its first load was asked for at this time.
    Loading(Timestamp),
    /// The reads that begin from this time on count.
    Serving(Timestamp, Outages),
}

#[derive(Default)]
pub(crate) struct ClientRecord {
    pub(crate) reads: Reads,
    pub(crate) writes: Writes,
    /// The longest that a first load took, outside the warm-up.
    pub(crate) first_load: Duration,
    outages: Vec<(CollectionId, Outage)>,
    first_failed_read: Option<(Timestamp, CollectionId)>,
    /// The part of `writes` that came while no fault was in force or being repaired.
    planned_writes: Writes,
    first_denied_write: Option<(Timestamp, ChannelId)>,
    has_served: bool,
    /// Those whose first load never ended.
    unserved: Vec<CollectionId>,
}

impl Clients {
    /// `model` is the state just before the event.
    pub(crate) fn observe(
        &mut self,
        record: &Record,
        model: &ClusterModel,
        changes: &Changes,
        phase: Phase,
    ) {
        let now = record.at;
        let read = |begun_at, fate| Read {
            begun_at,
            ended_at: now,
            fate,
            met_fault: changes.has_met_fault(begun_at, model),
        };
        let is_long = |begun_at| now.since(begun_at) > model.timers.read_patience;
        match record.event {
            Event::Rig(RigEvent::LoadChangeAsked { collection, replicas: 0 }) => {
                if let Some(Service::Serving(_, outages)) = self.collections.remove(&collection) {
                    self.record.add_outages(collection, outages.finish(now, true));
                }
            }
            Event::Rig(RigEvent::LoadChangeAsked { collection, .. }) => {
                self.collections.entry(collection).or_insert(Service::Loading(now));
            }
            Event::Coord(CoordEvent::Promoted { collection, .. }) => {
                if let Some(service) = self.collections.get_mut(&collection)
                    && let Service::Loading(asked_at) = *service
                {
                    // The coordinator names a leader only once it has heard that it serves.
                    let from = now + model.timers.report + model.timers.round;
                    *service = Service::Serving(from, Outages::default());
                    self.record.has_served = true;
                    if phase != Phase::WarmUp {
                        self.record.first_load = self.record.first_load.max(now.since(asked_at));
                    }
                }
            }
            _ if phase == Phase::WarmUp => {}
            Event::Rig(RigEvent::ReadEnded { collection, begun_at, ref shards, was_retried }) => {
                let is_ok = shards.iter().all(|shard| shard.result.is_ok());
                let fate = match was_retried {
                    _ if !is_ok || is_long(begun_at) => Fate::Lost,
                    true => Fate::AnsweredOnRetry,
                    false => Fate::Answered,
                };
                self.count_read(collection, read(begun_at, fate), is_ok);
            }
            Event::Rig(RigEvent::ReadAbandoned { collection, begun_at }) if is_long(begun_at) => {
                self.count_read(collection, read(begun_at, Fate::Hung), false);
            }
            Event::Meta(MetaEvent::RowsInserted { channel, total }) => {
                let before = self.inserted.insert(channel, total).unwrap_or(0);
                let accepted = Bytes((total - before) * ROW_BYTES);
                self.record.writes.accepted += accepted;
                if !changes.has_met_fault(now, model) {
                    self.record.planned_writes.accepted += accepted;
                }
            }
            Event::Meta(MetaEvent::WritesLimited { channel, denied, .. }) => {
                self.record.writes.denied += denied;
                // A cluster that is still starting has no owner for any log.
                let is_starting = !self.record.has_served && model.is_stalled(channel);
                if !is_starting && !changes.has_met_fault(now, model) {
                    self.record.planned_writes.denied += denied;
                    self.record.first_denied_write.get_or_insert((now, channel));
                }
            }
            _ => {}
        }
    }

    fn count_read(&mut self, id: CollectionId, read: Read, is_ok: bool) {
        self.record.reads.ok += u64::from(is_ok);
        if let Some(Service::Serving(from, outages)) = self.collections.get_mut(&id)
            && read.begun_at >= *from
        {
            outages.add(read);
            if !is_ok {
                self.record.reads.failed += 1;
                self.record.first_failed_read.get_or_insert((read.ended_at, id));
            }
        }
    }

    pub(crate) fn finish(mut self, model: &ClusterModel) -> ClientRecord {
        for (id, service) in self.collections {
            match service {
                Service::Loading(_) => self.record.unserved.push(id),
                Service::Serving(_, outages) => {
                    let is_repaired = model.channels(id).all(|c| model.is_reachable_by_clients(c));
                    self.record.add_outages(id, outages.finish(model.now, is_repaired));
                }
            }
        }
        self.record
    }
}

impl ClientRecord {
    fn add_outages(&mut self, id: CollectionId, outages: Vec<Outage>) {
        self.outages.extend(outages.into_iter().map(|outage| (id, outage)));
    }

    /// A collection that never served counts as an outage that never ended.
    pub(crate) fn outage_ms(&self) -> Metric {
        let mut metric = Metric { censored: self.unserved.len() as u64, ..Metric::default() };
        for (_, outage) in &self.outages {
            match outage.is_endless {
                true => metric.censored += 1,
                false => metric.record(whole_millis(outage.lasted), 1),
            }
        }
        metric
    }

    pub(crate) fn is_unserved(&self) -> bool {
        !self.has_served || !self.unserved.is_empty()
    }
}
