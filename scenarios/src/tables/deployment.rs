//! The keys of `[cluster]` that say how its pods are replaced.

use std::fmt;
use std::time::Duration;

use serde_json::json;
use strum::{Display, EnumString, VariantNames};

use crate::document::Node;
use crate::drawn::Sample;
use crate::keys::forms::{count, flag, form, name, time};
use crate::keys::ranges::drawn;
use crate::keys::{Form, table};
use crate::{limits, syntax};

/// What Kubernetes gives a pod whose owner asks for nothing else.
pub const USUAL_GRACE: Duration = Duration::from_secs(30);
/// The chart's `readinessProbe.initialDelaySeconds`.
const HELM_READY_AFTER: Duration = Duration::from_secs(90);

table! {
    #[derive(Copy)]
    pub struct Deployment from DeploymentPlan {
        /// What makes a `rolling-restart`. If not given, the step's own `surge` decides, and `plan`
        /// takes the operator.
        deployer("deployed_by"): Option<Deployer> = drawn(name::<Deployer>("deployer")).optional(),
        /// The pods' `terminationGracePeriodSeconds`: 30 s under Helm, and no limit under the operator.
        grace: Option<Duration> = drawn(time()).optional(),
        /// How many more pods than usual a pool may have in a rollout, as a number or as in "25%".
        max_surge: Option<PodCount> = drawn(pod_count()).optional(),
        /// How many fewer may be ready.
        max_unavailable: Option<PodCount> = drawn(pod_count()).optional(),
        /// Whether a new coordinator is waiting when the old one stops. The operator always has one.
        coordinator_standby: bool = drawn(flag()).or_neutral(false),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Deployer {
    Helm,
    Operator,
    StatefulSet,
}

impl Sample for Deployer {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodCount {
    Pods(u32),
    Percent(u32),
}

impl Sample for PodCount {}

impl PodCount {
    /// As Kubernetes writes it.
    pub fn parse(text: &str) -> Option<Self> {
        match text.strip_suffix('%') {
            Some(percent) => percent.parse().ok().filter(|&own| own <= 100).map(Self::Percent),
            None => text.parse().ok().filter(|&own| own <= limits::NODES).map(Self::Pods),
        }
    }

    fn of(self, pods: u32, round: fn(f64) -> f64) -> u32 {
        match self {
            Self::Pods(count) => count.min(pods),
            Self::Percent(percent) => round(f64::from(pods * percent) / 100.0) as u32,
        }
    }
}

/// As TOML.
impl fmt::Display for PodCount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pods(count) => count.fmt(f),
            Self::Percent(percent) => f.write_str(&syntax::text(&format!("{percent}%"))),
        }
    }
}

fn pod_count() -> impl Form<Value = PodCount> {
    let read = |node: &Node| match node.text() {
        Ok(text) => PodCount::parse(text)
            .ok_or_else(|| node.expected("a number of pods, or a percentage such as \"25%\"")),
        Err(_) => count(0, limits::NODES).read(node).map(PodCount::Pods),
    };
    form(
        read,
        PodCount::to_string,
        || json!({ "type": ["integer", "string"], "examples": ["1", "25%"] }),
    )
}

/// How the pods of one pool are replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strategy {
    pub surge: u32,
    pub unavailable: u32,
    /// A new pod counts as ready no sooner, however early its node has registered.
    pub ready_after: Duration,
    /// Whether a pod that is stopping still counts, and so holds the next one back.
    pub waits_for_exit: bool,
}

impl Deployment {
    /// How long a pod may drain before it is killed. With `None`, only Milvus's own limit applies.
    pub fn pod_grace(&self) -> Option<Duration> {
        let is_limited = matches!(self.deployer, Some(Deployer::Helm | Deployer::StatefulSet));
        self.grace.or(is_limited.then_some(USUAL_GRACE))
    }

    pub fn has_standby(&self) -> bool {
        self.coordinator_standby || self.deployer == Some(Deployer::Operator)
    }

    pub fn strategy(&self, pods: u32) -> Strategy {
        let is_helm = self.deployer == Some(Deployer::Helm);
        let (surge, unavailable) = match self.deployer {
            Some(Deployer::Helm) => (PodCount::Percent(25), PodCount::Percent(25)),
            Some(Deployer::StatefulSet) => (PodCount::Pods(0), PodCount::Pods(1)),
            Some(Deployer::Operator) | None => (PodCount::Pods(1), PodCount::Pods(0)),
        };
        let surge = self.max_surge.unwrap_or(surge).of(pods, f64::ceil);
        let unavailable = self.max_unavailable.unwrap_or(unavailable).of(pods, f64::floor);
        Strategy {
            surge,
            // Kubernetes does this too, since the rollout could not begin otherwise.
            unavailable: unavailable.max(u32::from(surge == 0)),
            ready_after: if is_helm { HELM_READY_AFTER } else { Duration::ZERO },
            waits_for_exit: !is_helm,
        }
    }
}

#[cfg(test)]
mod tests {
    use shardstorm_types::Seed;

    use crate::Scenario;

    fn moves(keys: &str, pods: u32) -> (u32, u32) {
        let text = format!("format = 1; [cluster]; {keys}; [[collection]]").replace("; ", "\n");
        let cluster = Scenario::parse("ours.toml", text).unwrap().schedule(Seed(0)).cluster;
        let strategy = cluster.deployment.strategy(pods);
        (strategy.surge, strategy.unavailable)
    }

    #[test]
    fn helm_rounds_its_surge_up_and_its_unavailable_pods_down() {
        let helm = [1, 3, 4, 8, 9].map(|pods| moves("deployed_by = 'helm'", pods));
        assert_eq!(helm, [(1, 0), (1, 0), (1, 1), (2, 2), (3, 2)]);
        assert_eq!(moves("deployed_by = 'operator'", 9), (1, 0));
        assert_eq!(
            moves("deployed_by = 'helm'; max_surge = 0; max_unavailable = '10%'", 3),
            (0, 1)
        );
    }
}
