//! `wrong-read` and `stale-read`.

use std::collections::{BTreeMap, VecDeque};

use shardstorm_types::event::{MetaEvent, RigEvent, RowsRead};
use shardstorm_types::{
    ChannelId, Check, Event, Host, Record, RowDigest, RpcMethod, Span, Subject, Timestamp,
};

use super::Findings;
use crate::model::{ClusterModel, LOOK_BACK};

#[derive(Default)]
pub(super) struct ReadChecks {
    /// For each shard, the recent sizes of its stream, oldest first.
    streams: BTreeMap<ChannelId, VecDeque<(Timestamp, u64)>>,
}

impl ReadChecks {
    pub(super) fn observe(&mut self, record: &Record, model: &ClusterModel, out: &mut Findings) {
        match record.event {
            Event::Meta(MetaEvent::RowsInserted { channel, total }) => {
                let sizes = self.streams.entry(channel).or_default();
                while sizes.get(1).is_some_and(|&(at, _)| record.at.since(at) > LOOK_BACK) {
                    sizes.pop_front();
                }
                sizes.push_back((record.at, total));
            }
            Event::Rig(RigEvent::ReadEnded { begun_at, ref shards, .. }) => {
                for (channel, read) in
                    shards.iter().filter_map(|s| Some((s.channel, s.result.ok()?)))
                {
                    check_rows(channel, read, model, out);
                    self.check_age(channel, read, begun_at, model, out);
                }
            }
            _ => {}
        }
    }

    /// A delegator is excused while it is new, or while a fault is between it and the stream.
    fn check_age(
        &self,
        channel: ChannelId,
        read: RowsRead,
        begun_at: Timestamp,
        model: &ClusterModel,
        out: &mut Findings,
    ) {
        let sizes = self.streams.get(&channel).into_iter().flatten();
        let missed = sizes.copied().find(|&(_, total)| total > read.position.inserted);
        let (Some((inserted_at, _)), Some(delegator)) =
            (missed, model.delegator(read.delegator, channel))
        else {
            return;
        };
        let host = model.nodes[&read.delegator].host;
        let cut_off_at =
            model.faults.on_call((host, Host::Meta, RpcMethod::ConsumeStream), model.now);
        let could_have_at = inserted_at.max(delegator.started_at).max(cut_off_at);
        if begun_at.since(could_have_at) > model.timers.staleness
            && model.now.since(begun_at) < LOOK_BACK
        {
            let detail = format!(
                "a read of {channel} on {host} lacked rows that had been in the stream for {}",
                Span(begun_at.since(inserted_at))
            );
            out.add(Check::StaleRead, Subject::channel(channel).on(read.delegator), detail);
        }
    }
}

fn check_rows(channel: ChannelId, read: RowsRead, model: &ClusterModel, out: &mut Findings) {
    let wanted = RowDigest::up_to(read.position);
    if read.rows != wanted {
        let detail = format!(
            "a read of {channel} on {} returned {} rows that are not the shard's {}",
            model.name(read.delegator),
            read.rows.count,
            wanted.count
        );
        out.add(Check::WrongRead, Subject::channel(channel).on(read.delegator), detail);
    }
}
