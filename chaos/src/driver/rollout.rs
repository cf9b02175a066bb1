//! Scaling, and the plain rolling restart of a cluster that names no deployer.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use shardstorm_platform::time::sleep;
use shardstorm_scenarios::schedule::Tier;
use shardstorm_types::Host;

use super::context::{ActiveStep, Context, POLL_INTERVAL};
use super::fleet::Fleet;

/// How long a run waits for each new node of a rollout, before it goes on to its last phase.
const START_PATIENCE: Duration = Duration::from_mins(10);

/// Lets a rolling restart that starts new nodes reach its last node, since half an upgrade
/// proves little. Returns whether one was under way.
pub(super) async fn finish(context: &Context, fleet: &Fleet) -> bool {
    let was_rolling = fleet.is_rolling();
    let each = START_PATIENCE + context.settings.graceful_stop_timeout;
    if was_rolling {
        context.wait_for(each * fleet.nodes().len() as u32, || !fleet.is_rolling()).await;
    }
    was_rolling
}

pub(super) struct Rollout<'a> {
    pub(super) context: &'a Context,
    pub(super) fleet: &'a Arc<Fleet>,
    pub(super) step: ActiveStep,
    /// How long a node may drain before it is killed.
    pub(super) grace: Option<Duration>,
}

impl Rollout<'_> {
    pub(super) async fn scale(&self, target: Option<Tier>, nodes: u32) {
        let (fleet, before) = (self.fleet, self.fleet.counts());
        let after = before.scaled(target, nodes);
        if after == before || self.context.workload_over.is_open() {
            return;
        }
        self.context.note_effect(self.step, true);
        fleet.set_counts(after);
        let removed = before.hosts().filter(|&place| !after.has(place));
        join_all(removed.map(|place| fleet.stop(fleet.host_in(place), self.grace))).await;
        for added in after.hosts().filter(|&place| !before.has(place)) {
            self.wait_for_member(fleet.host_in(added)).await;
        }
    }

    /// Replaces `surge` nodes at a time. With none, the cluster runs one node short meanwhile.
    pub(super) async fn restart(&self, tier: Tier, surge: u32) {
        let mut hosts = self.fleet.nodes();
        hosts.retain(|&host| tier.has(host));
        self.fleet.set_rolling(surge > 0);
        for batch in hosts.chunks(surge.max(1) as usize) {
            join_all(batch.iter().map(|&host| self.replace(host, surge > 0))).await;
        }
        self.fleet.set_rolling(false);
    }

    async fn replace(&self, old: Host, starts_first: bool) {
        if !self.context.engine.is_running(old) || self.context.workload_over.is_open() {
            return;
        }
        self.context.note_effect(self.step, true);
        if starts_first {
            let new = self.fleet.add_successor(self.fleet.place_or_own(old));
            // A fault may hold the new one down, and then the rollout waits, as a real one does.
            let may_go_on = || self.is_member(new) || self.context.workload_over.is_open();
            while !self.context.wait_for(START_PATIENCE, may_go_on).await {}
            if !self.is_member(new) {
                return self.fleet.retire(new);
            }
            self.fleet.retire(old);
        }
        self.fleet.stop(old, self.grace).await;
        self.wait_for_member(old).await;
    }

    pub(super) fn is_member(&self, host: Host) -> bool {
        self.context.ask(|oracle| oracle.is_member(host))
    }

    async fn wait_for_member(&self, host: Host) {
        while self.fleet.should_run(host) && !self.is_member(host) {
            sleep(POLL_INTERVAL).await;
        }
    }
}
