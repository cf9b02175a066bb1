//! Which hosts and links the faults have reached, and until when. It all comes from the driver.

use std::collections::BTreeMap;
use std::time::Duration;

use shardstorm_types::event::{Aim, LinkHarm, RigEvent};
use shardstorm_types::{ChannelId, CollectionId, Host, RpcMethod, StepId, Timestamp};

use crate::timers::Timers;

/// No question is about a time further back than this and a recovery.
pub(crate) const LOOK_BACK: Duration = Duration::from_secs(60);

/// The caller, the server and the method.
pub(crate) type Call = (Host, Host, RpcMethod);

/// Each answer is the last time at which there was such a disturbance. That is `now` or later while
/// it lasts, and 0 if there was none.
#[derive(Default)]
pub(crate) struct Faults {
    /// Each with its end, once it has one.
    aimed: BTreeMap<StepId, (Aim, Option<Timestamp>)>,
    /// When the host's process was last frozen, or for the coordinator and the metadata service, down.
    /// `None` while that lasts.
    halted: BTreeMap<Host, Option<Timestamp>>,
    /// When the last of `aimed` ended, which outlasts forgetting it.
    ended_at: Timestamp,
}

impl Faults {
    pub(super) fn apply(&mut self, host: Host, event: &RigEvent, now: Timestamp, timers: &Timers) {
        match *event {
            RigEvent::FaultAimed { step, ref aim } => {
                let forgotten_after = timers.recovery() + LOOK_BACK;
                self.aimed
                    .retain(|_, (_, end)| end.is_none_or(|end| now.since(end) < forgotten_after));
                if !only_delays(aim, timers.dial, timers) {
                    self.aimed.insert(step, (aim.clone(), None));
                }
            }
            RigEvent::StepEnded { step } => {
                if let Some((aim, end)) = self.aimed.get_mut(&step) {
                    self.ended_at = now;
                    // The last delayed packet still holds up those behind it.
                    *end = Some(match *aim {
                        Aim::Link { harm: LinkHarm::Delays(delay), .. } => now + delay,
                        _ => now,
                    });
                }
            }
            RigEvent::ProcessPaused { paused: true } => _ = self.halted.insert(host, None),
            RigEvent::ProcessEnded { .. } if !host.is_node() => _ = self.halted.insert(host, None),
            RigEvent::ProcessPaused { paused: false }
            | RigEvent::ProcessStarted {}
            | RigEvent::ProcessEnded { .. } => {
                if let Some(end) = self.halted.get_mut(&host) {
                    end.get_or_insert(now);
                }
            }
            _ => {}
        }
    }

    fn last(
        &self,
        now: Timestamp,
        aimed: impl Fn(&Aim) -> bool,
        halted: impl Fn(Host) -> bool,
    ) -> Timestamp {
        let aimed = self.aimed.values().filter(|(aim, _)| aimed(aim)).map(|(_, end)| end);
        let halted = self.halted.iter().filter(|&(&host, _)| halted(host)).map(|(_, end)| end);
        aimed.chain(halted).map(|end| end.unwrap_or(now)).max().unwrap_or_default()
    }

    /// When the call could last fail.
    pub(crate) fn on_call(&self, call: Call, now: Timestamp) -> Timestamp {
        self.last(now, |aim| reaches(aim, call), |host| takes_part(host, call))
    }

    /// The same for a call that needs no dial. A delay only slows that, unless it outlasts a ping.
    pub(crate) fn on_connected_call(
        &self,
        call: Call,
        timers: &Timers,
        now: Timestamp,
    ) -> Timestamp {
        let fails = |aim: &Aim| reaches(aim, call) && !only_delays(aim, timers.keep_alive, timers);
        self.last(now, fails, |host| takes_part(host, call))
    }

    /// The same for a call whose connection has carried one so recently that no ping can have timed
    /// out. A cut or a frozen node only makes that wait.
    pub(crate) fn on_fresh_call(&self, call: Call, now: Timestamp) -> Timestamp {
        let fails = |aim: &Aim| {
            reaches(aim, call)
                && !matches!(aim, Aim::Link { harm: LinkHarm::Delays(_) | LinkHarm::Cuts, .. })
        };
        self.last(now, fails, |host| !host.is_node() && takes_part(host, call))
    }

    /// When something last stood in the way of work that needs these hosts. `ids` are the
    /// collections that it is on, or `None` for any.
    pub(super) fn on_work(
        &self,
        ids: Option<&[CollectionId]>,
        needs: impl Fn(Host) -> bool,
        now: Timestamp,
    ) -> Timestamp {
        let needs_any = |hosts: &[Host]| hosts.iter().any(|&host| needs(host));
        let reaches = |aim: &Aim| match aim {
            Aim::Link { near, far, .. } => needs_any(near) && needs_any(far),
            Aim::Calls { hosts, method } => {
                !matches!(method, Some(RpcMethod::Query | RpcMethod::GetShardLeaders))
                    && needs_any(hosts)
            }
            Aim::Work { shards } => (shards.collections.zip(ids))
                .is_none_or(|(range, ids)| ids.iter().any(|&id| range.contains(id))),
            Aim::Logs { .. } => false,
        };
        self.last(now, reaches, &needs)
    }

    pub(crate) fn on_any_work(&self, now: Timestamp) -> Timestamp {
        self.on_work(None, |host| host != Host::Proxy, now)
    }

    pub(super) fn was_any_since(&self, since: Timestamp) -> bool {
        self.ended_at >= since || self.on_anything(since) >= since
    }

    /// When a fault last kept the shard's log from having an owner.
    pub(crate) fn on_log(&self, channel: ChannelId, now: Timestamp) -> Timestamp {
        let reaches = |aim: &Aim| matches!(aim, Aim::Logs { shards } if shards.matches(channel));
        self.last(now, reaches, |_| false)
    }

    /// When there last was any fault at all.
    pub(crate) fn on_anything(&self, now: Timestamp) -> Timestamp {
        self.last(now, |_| true, |_| true)
    }
}

fn takes_part(host: Host, (caller, server, _): Call) -> bool {
    host == caller || host == server
}

fn reaches(aim: &Aim, (caller, server, method): Call) -> bool {
    match aim {
        Aim::Link { near, far, .. } => {
            let joins = |one, other| near.contains(&one) && far.contains(&other);
            joins(caller, server) || joins(server, caller)
        }
        Aim::Calls { hosts, method: aimed } => {
            hosts.contains(&server) && aimed.is_none_or(|aimed| aimed == method)
        }
        Aim::Work { .. } | Aim::Logs { .. } => false,
    }
}

/// Whether the fault loses nothing, and keeps every round trip shorter than `limit`.
fn only_delays(aim: &Aim, limit: Duration, timers: &Timers) -> bool {
    matches!(*aim, Aim::Link { harm: LinkHarm::Delays(delay), .. } if (timers.latency + delay) * 2 < limit)
}
