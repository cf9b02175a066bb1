//! `late-detection` and `needless-exit`: leases must end when their processes do, and not before.

use std::collections::BTreeMap;

use shardstorm_types::event::{Exit, MetaEvent, RigEvent};
use shardstorm_types::{Check, Event, Host, NodeId, Record, RpcMethod, Span, Subject, Timestamp};

use super::Findings;
use crate::model::ClusterModel;

#[derive(Default)]
pub(super) struct LeaseChecks {
    /// The nodes that are gone and that the coordinator may still count on, with their hosts and ends.
    gone: BTreeMap<NodeId, (Host, Timestamp)>,
}

impl LeaseChecks {
    pub(super) fn observe(&mut self, record: &Record, model: &ClusterModel, out: &mut Findings) {
        let lost = model.node_lost_in(record).map(|node| (node, model.nodes[&node].host));
        self.gone.extend(lost.map(|(node, host)| (node, (host, record.at))));
        let host = match (&record.event, lost) {
            (Event::Meta(MetaEvent::LeaseExpired { .. }), Some((_, host))) => host,
            // Any other node lost its lease earlier, and has been judged then.
            (Event::Rig(RigEvent::ProcessEnded { exit: Exit::LeaseLost }), _)
                if lost.is_some() || !record.host.is_node() =>
            {
                record.host
            }
            _ => return,
        };
        let (timers, now) = (&model.timers, record.at);
        let cut_off_at = [RpcMethod::KeepAlive, RpcMethod::Register]
            .map(|method| model.faults.on_call((host, Host::Meta, method), now));
        // A renewal has two thirds of the lease, and may have to dial first.
        let has_time = timers.latency * 12 < model.settings.session_ttl;
        let is_long_past = |at| at == Timestamp::default() || now.since(at) > timers.detection;
        if has_time && cut_off_at.into_iter().all(is_long_past) {
            let detail = format!("{host} lost its lease, and no fault kept it from renewing");
            let subject = Subject { node: lost.map(|(node, _)| node), ..Subject::default() };
            out.add(Check::NeedlessExit, subject, detail);
        }
    }

    pub(super) fn tick(&mut self, model: &ClusterModel, out: &mut Findings) {
        let (faults, now) = (&model.faults, model.now);
        self.gone.retain(|&node, &mut (host, ended_at)| {
            // A renewal that a fault held up still renews, and a restarted service renews every lease.
            let renewed_at = faults.on_call((host, Host::Meta, RpcMethod::KeepAlive), now);
            let deaf_at = faults.on_call((Host::Coord, Host::Meta, RpcMethod::WatchSessions), now);
            let from = ended_at.max(renewed_at).max(deaf_at).max(model.coord.ready_at);
            if !model.coord.is_ready || now.since(from) <= model.timers.detection {
                return true;
            }
            if model.coord.nodes.contains_key(&node) {
                let detail = format!(
                    "the coordinator still counts on {host}, {} after it ended",
                    Span(now.since(ended_at))
                );
                out.add(Check::LateDetection, Subject::default().on(node), detail);
            }
            false
        });
    }
}
