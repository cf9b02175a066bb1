//! Injects each fault, and heals it when it ends.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use shardstorm_platform::time::sleep;
use shardstorm_platform::{Armed, Failpoint, first_of};
use shardstorm_proto::pb;
use shardstorm_proto::pb::apply_request::Operation;
use shardstorm_scenarios::schedule::{Fault, Lasts, Link, NodeCounts, NotFoundMode, Target};
use shardstorm_sim::{Impairment, LinkEffect};
use shardstorm_types::event::{Aim, RigEvent};
use shardstorm_types::{Host, Random, ShardFilter};

use super::catalogue::Catalogue;
use super::context::{ActiveStep, Context};
use super::fleet::{Fleet, STANDALONE};

/// Well below the time between a pull of the next target and the first load for it.
const COLLECT_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The ways in which a fault is made.
enum Injection {
    Failpoint(Vec<Host>, Failpoint),
    Link(Link, LinkEffect),
    Crash(Vec<Host>),
    Stop(Vec<Host>, Option<Duration>),
    /// The same for nodes whose successors start at once.
    Delete(Vec<Host>, Option<Duration>),
    Pause(Vec<Host>),
    ReplaceWorker(Target),
    Collect(ShardFilter, f64),
}

/// `None` for a fault on memory, which the oracle sees in the node's ledger.
fn aim_of(failpoint: Failpoint, hosts: &[Host]) -> Option<Aim> {
    use Failpoint as P;
    match failpoint {
        P::MemoryLimit(_) | P::MemoryPressure(_) | P::Neighbour(_) => None,
        P::RpcError { method, .. } => Some(Aim::Calls { hosts: hosts.to_vec(), method }),
        P::SegmentNotFound { shards, .. }
        | P::DropIndexError { shards, .. }
        | P::SlowLoad { shards, .. }
        | P::SlowRead { shards, .. }
        | P::HangLoad { shards, .. }
        | P::HangWatch { shards, .. } => Some(Aim::Work { shards }),
        P::LogUnavailable { shards } => Some(Aim::Logs { shards }),
    }
}

pub(super) struct FaultInjector {
    pub(super) context: Arc<Context>,
    pub(super) fleet: Arc<Fleet>,
    pub(super) catalogue: Arc<Catalogue>,
}

impl FaultInjector {
    /// Returns when the fault has ended.
    pub(super) async fn inject(&self, step: ActiveStep, fault: Fault, lasts: Lasts) {
        let random = &mut step.seed.stream("target");
        let end = async {
            match lasts {
                Lasts::For(time) => first_of(sleep(time), self.context.faults_over.wait()).await,
                Lasts::Duration => self.context.faults_over.wait().await,
                Lasts::Forever => std::future::pending().await,
            }
        };
        let any_running =
            |hosts: &[Host]| hosts.iter().any(|&host| self.context.engine.is_running(host));
        match self.plan(fault, random) {
            Injection::Failpoint(hosts, failpoint) => {
                self.announce(step, aim_of(failpoint, &hosts));
                let armed = Armed::new(step.id, failpoint, step.seed);
                hosts.into_iter().for_each(|host| self.context.engine.arm(host, armed.clone()));
                end.await;
                self.context.engine.heal(step.id);
            }
            Injection::Link(link, effect) => {
                self.impair(step, link, effect, random);
                end.await;
                self.context.engine.heal(step.id);
            }
            Injection::Crash(hosts) => {
                self.context.note_effect(step, any_running(&hosts));
                for &host in hosts.iter() {
                    self.fleet.kill(host);
                }
                self.hold_down_until(&hosts, end).await;
            }
            Injection::Stop(hosts, grace) => {
                self.context.note_effect(step, any_running(&hosts));
                // A coordinator that is stopping answers no client.
                let refusing = Aim::Calls { hosts: vec![Host::Coord], method: None };
                self.announce(step, hosts.contains(&Host::Coord).then_some(refusing));
                for &host in &hosts {
                    // A drain goes on past the fault's end, and the process returns after it.
                    let fleet = self.fleet.clone();
                    self.context.platform.spawn(async move { fleet.stop(host, grace).await });
                }
                self.hold_down_until(&hosts, end).await;
            }
            Injection::Delete(hosts, grace) => {
                self.context.note_effect(step, any_running(&hosts));
                for (host, place) in
                    hosts.into_iter().filter_map(|own| Some((own, self.fleet.place_of(own)?)))
                {
                    self.fleet.add_successor(place);
                    self.fleet.retire(host);
                    let fleet = self.fleet.clone();
                    self.context.platform.spawn(async move { fleet.stop(host, grace).await });
                }
                end.await;
            }
            Injection::Pause(hosts) => {
                self.context.note_effect(step, any_running(&hosts));
                hosts.iter().for_each(|&host| self.fleet.freeze(host, 1));
                end.await;
                hosts.iter().for_each(|&host| self.fleet.freeze(host, -1));
            }
            Injection::ReplaceWorker(target) => self.replace_worker(step, target, random),
            Injection::Collect(shards, probability) => {
                let end = first_of(end, self.context.faults_over.wait());
                self.collect_one(step, shards, probability, end).await;
            }
        }
    }

    fn announce(&self, step: ActiveStep, aim: Option<Aim>) {
        if let Some(aim) = aim {
            self.context.platform.emit(RigEvent::FaultAimed { step: step.id, aim });
        }
    }

    async fn hold_down_until(&self, hosts: &[Host], end: impl Future<Output = ()>) {
        hosts.iter().for_each(|&host| self.fleet.hold_down(host, 1));
        end.await;
        hosts.iter().for_each(|&host| self.fleet.hold_down(host, -1));
    }

    fn plan(&self, fault: Fault, random: &mut Random) -> Injection {
        use {Failpoint as P, Fault as F};
        let mut hosts = |target| self.resolve(target, &[], random);
        let (target, failpoint) = match fault {
            F::SegmentNotFound { mode: NotFoundMode::Collected, shards, probability, .. } => {
                return Injection::Collect(self.wrap(shards), probability);
            }
            F::StaleWorker { target } => return Injection::ReplaceWorker(target),
            F::Crash { target } => {
                return Injection::Crash(self.fleet.whole_processes(hosts(target)));
            }
            F::Stop { target, grace, replaced } => {
                let hosts = self.fleet.whole_processes(hosts(target));
                let grace = grace.or(self.context.schedule.cluster.deployment.pod_grace());
                return match replaced && hosts.iter().all(|host| host.is_node()) {
                    true => Injection::Delete(hosts, grace),
                    false => Injection::Stop(hosts, grace),
                };
            }
            F::Pause { target } => {
                return Injection::Pause(self.fleet.whole_processes(hosts(target)));
            }
            F::Partition { link } => return Injection::Link(link, LinkEffect::Cut),
            F::Delay { link, latency: (low, high) } => {
                return Injection::Link(link, LinkEffect::Delay(low, high));
            }
            F::Loss { link, probability } => {
                return Injection::Link(link, LinkEffect::Loss(probability));
            }
            F::Reset { link, probability } => {
                return Injection::Link(link, LinkEffect::Reset(probability));
            }
            F::RpcError { target, method, lose, probability } => {
                let servers = target.map_or_else(|| self.fleet.hosts.clone(), hosts);
                return Injection::Failpoint(servers, P::RpcError { method, lose, probability });
            }
            F::SegmentNotFound { target, shards, probability, .. } => {
                (target, P::SegmentNotFound { shards: self.wrap(shards), probability })
            }
            F::DropIndexError { target, shards, after, probability } => {
                (target, P::DropIndexError { shards: self.wrap(shards), after, probability })
            }
            F::MemoryLimit { target, memory } => (target, P::MemoryLimit(memory)),
            F::MemoryPressure { target, bytes, other_process: true } => {
                (target, P::Neighbour(bytes))
            }
            F::MemoryPressure { target, bytes, .. } => (target, P::MemoryPressure(bytes)),
            F::SlowLoad { target, shards, factor } => {
                (target, P::SlowLoad { shards: self.wrap(shards), factor })
            }
            F::SlowRead { target, shards, factor } => {
                (target, P::SlowRead { shards: self.wrap(shards), factor })
            }
            F::HangLoad { target, shards, count } => {
                (target, P::HangLoad { shards: self.wrap(shards), count })
            }
            F::HangWatch { target, shards, count } => {
                (target, P::HangWatch { shards: self.wrap(shards), count })
            }
            F::LogUnavailable { shards } => {
                (Target::Meta, P::LogUnavailable { shards: self.wrap(shards) })
            }
        };
        Injection::Failpoint(hosts(target), failpoint)
    }

    /// Brings the shard's number within those that the filter's collections have.
    fn wrap(&self, filter: ShardFilter) -> ShardFilter {
        let wrap = |shard| (shard - 1) % self.context.schedule.most_shards(filter.collections) + 1;
        ShardFilter { shard: filter.shard.map(wrap), ..filter }
    }

    /// The hosts that a target means now. A drawn host is never one of `taken`.
    fn resolve(&self, target: Target, taken: &[Host], random: &mut Random) -> Vec<Host> {
        let NodeCounts { query: query_nodes, streaming: streaming_nodes } = self.fleet.counts();
        let hosts_in = |kind: fn(u32) -> Host, numbers: RangeInclusive<u32>| -> Vec<Host> {
            numbers.map(|number| self.fleet.host_in(kind(number))).collect()
        };
        let mut one_of = |mut hosts: Vec<Host>| {
            hosts.retain(|host| !taken.contains(host));
            random.choose(&hosts).copied().into_iter().collect()
        };
        match (target, streaming_nodes) {
            (Target::AnyQueryNode, _) | (Target::AnyStreamingNode, 0) => {
                one_of(hosts_in(Host::QueryNode, 1..=query_nodes))
            }
            (Target::QueryNode(number), _) | (Target::StreamingNode(number), 0) => {
                vec![self.fleet.host_in(Host::QueryNode((number - 1) % query_nodes + 1))]
            }
            (Target::AnyStreamingNode, _) => {
                one_of(hosts_in(Host::StreamingNode, 1..=streaming_nodes))
            }
            (Target::StreamingNode(number), _) => {
                vec![self.fleet.host_in(Host::StreamingNode((number - 1) % streaming_nodes + 1))]
            }
            (Target::AllQueryNodes, _) => {
                self.fleet.hosts.iter().copied().filter(|host| host.is_node()).collect()
            }
            (Target::Delegator(shards), _) => {
                one_of(self.context.ask(|oracle| oracle.delegator_hosts(self.wrap(shards))))
            }
            (Target::Worker, _) => {
                let busy =
                    self.context.ask(|oracle| oracle.delegator_hosts(ShardFilter::default()));
                let mut hosts = hosts_in(Host::QueryNode, 1..=query_nodes);
                hosts.retain(|host| !busy.contains(host));
                one_of(hosts)
            }
            (Target::Coord, _) => vec![Host::Coord],
            (Target::Meta, _) => vec![Host::Meta],
            (Target::Proxy, _) => vec![Host::Proxy],
        }
    }

    fn impair(&self, step: ActiveStep, link: Link, effect: LinkEffect, random: &mut Random) {
        let near = self.fleet.whole_processes(self.resolve(link.target, &[], random));
        let far = link
            .peer
            .map_or_else(|| self.fleet.hosts.clone(), |peer| self.resolve(peer, &near, random));
        let mut far = self.fleet.whole_processes(far);
        // No network lies within a standalone.
        if self.context.schedule.cluster.is_standalone && near.contains(&Host::Coord) {
            far.retain(|host| !STANDALONE.contains(host));
        }
        let aim = Aim::Link { near: near.clone(), far: far.clone(), harm: effect.harm() };
        self.announce(step, Some(aim));
        let near = near.into_iter().collect::<BTreeSet<_>>();
        let far = far.into_iter().collect::<BTreeSet<_>>();
        let impair =
            |from, to| self.context.engine.impair(Impairment { step: step.id, from, to, effect });
        if !link.one_way {
            // The last impairment covers near to far. These two cover the reverse direction, and
            // leave out the pairs that it has, so that no pair is impaired twice.
            let only_far = far.difference(&near).copied().collect();
            let only_near = near.difference(&far).copied().collect();
            let both = near.intersection(&far).copied().collect();
            impair(only_far, near.clone());
            impair(both, only_near);
        }
        impair(near, far);
    }

    /// Kills a worker that other nodes have cached, and lets a new one start in its place.
    fn replace_worker(&self, step: ActiveStep, target: Target, random: &mut Random) {
        let (cached, delegators) = self.context.ask(|oracle| {
            (oracle.remote_worker_hosts(), oracle.delegator_hosts(ShardFilter::default()))
        });
        let victims = if target == Target::AnyQueryNode {
            // A node's own cache dies with it, so one that runs no delegator is the better victim.
            let plain: Vec<_> =
                cached.iter().copied().filter(|host| !delegators.contains(host)).collect();
            let candidates = if plain.is_empty() { &cached } else { &plain };
            random.choose(candidates).copied().into_iter().collect()
        } else {
            self.resolve(target, &[], random)
        };
        for host in victims.into_iter().filter(|host| cached.contains(host)) {
            self.context.note_effect(step, self.fleet.kill(host));
        }
    }

    /// Waits until `end` for a segment of the next target that no node has begun to load, and erases it.
    async fn collect_one(
        &self,
        step: ActiveStep,
        shards: ShardFilter,
        probability: f64,
        end: impl Future<Output = ()>,
    ) {
        let find = async {
            let (mut random, mut spared) = (step.seed.stream("victim"), BTreeSet::new());
            loop {
                let mut candidates = self.context.ask(|oracle| oracle.unloaded_in_next(shards));
                candidates.retain(|&(_, segment)| spared.insert(segment));
                random.shuffle(&mut candidates);
                if let Some(victim) = candidates.into_iter().find(|_| random.chance(probability)) {
                    return Some(victim);
                }
                sleep(COLLECT_POLL_INTERVAL).await;
            }
        };
        let give_up = async {
            end.await;
            None
        };
        if let Some((collection, segment)) = first_of(find, give_up).await {
            let collect = Operation::Collect(pb::Collect { segment_id: segment.0 });
            self.context.note_effect(step, self.catalogue.apply(collection, collect).await);
        }
    }
}
