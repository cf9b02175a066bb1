//! An upgrade as Helm, Milvus's operator or a StatefulSet makes it, or the restart of a standalone.
//!
//! Each pool is a Deployment. Helm rolls them all at once, with the coordinator. The operator rolls the
//! coordinator, then the streaming nodes, then the QueryNodes (`dependency_graph.go`).

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use futures_util::future::{join, join_all};
use shardstorm_platform::time::sleep;
use shardstorm_scenarios::schedule::{Deployer, Strategy, Tier};
use shardstorm_types::{Host, Timestamp};

use super::context::POLL_INTERVAL;
use super::fleet::STANDALONE;
use super::rollout::Rollout;

/// From a pod's creation to the start of its process, with the image at hand.
const POD_START: Duration = Duration::from_secs(10);

/// `surge` counts only for a cluster that names no deployer.
pub(super) async fn restart(rollout: &Rollout<'_>, tier: Tier, surge: u32) {
    let Rollout { context, fleet, step, .. } = *rollout;
    let cluster = &context.schedule.cluster;
    if !cluster.is_standalone && cluster.deployment.deployer.is_none() {
        return rollout.restart(tier, surge).await;
    }
    if context.workload_over.is_open() {
        return;
    }
    context.note_effect(step, true);
    fleet.set_rolling(true);
    let coordinator = async {
        if tier == Tier::All {
            let gap = if cluster.deployment.has_standby() { Duration::ZERO } else { POD_START };
            recreate(rollout, &[Host::Coord], gap).await;
        }
    };
    if cluster.is_standalone {
        recreate(rollout, &STANDALONE, POD_START).await;
    } else if cluster.deployment.deployer == Some(Deployer::Operator) {
        coordinator.await;
        for own in [Tier::StreamingNodes, Tier::QueryNodes] {
            roll_pools(rollout, |host| own.has(host) && tier.has(host)).await;
        }
    } else {
        join(coordinator, roll_pools(rollout, |host| tier.has(host))).await;
    }
    fleet.set_rolling(false);
}

/// Stops a process that has a coordinator, starts it `gap` later, and returns once that serves.
async fn recreate(rollout: &Rollout<'_>, hosts: &[Host], gap: Duration) {
    let Rollout { context, fleet, grace, .. } = *rollout;
    hosts.iter().for_each(|&host| fleet.hold_down(host, 1));
    for &host in hosts {
        fleet.stop(host, grace).await;
    }
    sleep(gap).await;
    hosts.iter().for_each(|&host| fleet.hold_down(host, -1));
    let is_back = || hosts.iter().all(|&host| !host.is_node() || rollout.is_member(host));
    while !(context.workload_over.is_open()
        || context.ask(|oracle| oracle.is_coord_ready()) && is_back())
    {
        sleep(POLL_INTERVAL).await;
    }
}

async fn roll_pools(rollout: &Rollout<'_>, is_rolled: impl Fn(Host) -> bool) {
    let (cluster, fleet) = (&rollout.context.schedule.cluster, rollout.fleet);
    let mut pools = BTreeMap::<_, VecDeque<_>>::new();
    for host in fleet.nodes().into_iter().filter(|&host| is_rolled(host)) {
        let pool = cluster.pool_of(fleet.place_or_own(host));
        pools
            .entry((Tier::QueryNodes.has(host), pool.map(|own| &own.name)))
            .or_default()
            .push_back(host);
    }
    join_all(pools.into_values().map(|hosts| roll(rollout, hosts))).await;
}

/// What a Deployment's controller sees.
#[derive(Clone, Copy)]
struct Pods {
    wanted: u32,
    old: u32,
    stopping: u32,
    new: u32,
    ready: u32,
}

impl Pods {
    fn may_create(self, strategy: Strategy) -> bool {
        let stopping = if strategy.waits_for_exit { self.stopping } else { 0 };
        self.new < self.wanted && self.old + stopping + self.new < self.wanted + strategy.surge
    }

    fn may_delete(self, strategy: Strategy) -> bool {
        self.old > 0 && self.old + self.ready + strategy.unavailable > self.wanted
    }
}

struct NewPod {
    place: Host,
    created_at: Timestamp,
    /// `None` until its process starts.
    host: Option<Host>,
}

/// No deadline ends it, since a passed one only sets a condition on a real Deployment.
async fn roll(rollout: &Rollout<'_>, mut old: VecDeque<Host>) {
    let Rollout { context, fleet, grace, .. } = *rollout;
    let places: Vec<_> = old.iter().map(|&host| fleet.place_or_own(host)).collect();
    let wanted = places.len() as u32;
    let strategy = context.schedule.cluster.deployment.strategy(wanted);
    let (mut new, stopping) = (Vec::<NewPod>::new(), Arc::new(AtomicU32::new(0)));
    while !context.workload_over.is_open() {
        let now = context.platform.now();
        for pod in new.iter_mut().filter(|pod| now.since(pod.created_at) >= POD_START) {
            pod.host.get_or_insert_with(|| fleet.add_successor(pod.place));
        }
        let is_ready = |pod: &&NewPod| {
            now.since(pod.created_at) >= strategy.ready_after
                && pod.host.is_some_and(|own| rollout.is_member(own))
        };
        let pods = Pods {
            wanted,
            old: old.len() as u32,
            stopping: stopping.load(Ordering::Relaxed),
            new: new.len() as u32,
            ready: new.iter().filter(is_ready).count() as u32,
        };
        if let Some(host) = old.pop_front_if(|_| pods.may_delete(strategy)) {
            fleet.retire(host);
            stopping.fetch_add(1, Ordering::Relaxed);
            let (fleet, stopping) = (fleet.clone(), stopping.clone());
            context.platform.spawn(async move {
                fleet.stop(host, grace).await;
                stopping.fetch_sub(1, Ordering::Relaxed);
            });
        } else if pods.may_create(strategy) {
            new.push(NewPod { place: places[new.len()], created_at: now, host: None });
        } else if pods.ready == wanted && pods.stopping == 0 {
            return;
        } else {
            sleep(POLL_INTERVAL).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HELM: Strategy =
        Strategy { surge: 2, unavailable: 2, ready_after: Duration::ZERO, waits_for_exit: false };
    const OPERATOR: Strategy = Strategy { surge: 1, unavailable: 0, waits_for_exit: true, ..HELM };

    /// Whether a pod may be created, and whether one may be deleted.
    fn moves(strategy: Strategy, [old, stopping, new, ready]: [u32; 4]) -> (bool, bool) {
        let pods = Pods { wanted: 8, old, stopping, new, ready };
        (pods.may_create(strategy), pods.may_delete(strategy))
    }

    #[test]
    fn helm_stops_a_quarter_at_once_and_waits_for_no_drain() {
        assert_eq!(moves(HELM, [7, 1, 0, 0]), (true, true));
        assert_eq!(moves(HELM, [6, 2, 3, 0]), (true, false));
        assert_eq!(moves(HELM, [6, 2, 4, 0]), (false, false));
        assert_eq!(moves(HELM, [6, 2, 4, 1]), (false, true));
    }

    #[test]
    fn the_operator_adds_one_and_waits_until_the_old_one_is_gone() {
        assert_eq!(moves(OPERATOR, [8, 0, 0, 0]), (true, false));
        assert_eq!(moves(OPERATOR, [8, 0, 1, 1]), (false, true));
        assert_eq!(moves(OPERATOR, [7, 1, 1, 1]), (false, false));
        assert_eq!(moves(OPERATOR, [7, 0, 1, 1]), (true, false));
    }
}
