//! `--faults chaos`: adds the faults of the built-in swarm to a document, scaled to its cluster.

use std::time::Duration;

use shardstorm_types::{Bytes, Host};

use crate::document::{Node, Value};
use crate::drawn::Draws;
use crate::error::{Origin, Result, quoted};
use crate::keys::Form;
use crate::keys::forms::{size, time};
use crate::{Override, library, limits, read};

const NAME: &str = "chaos";
/// What the swarm's sizes and times were chosen for.
const OWN_MEMORY: Bytes = Bytes::gib(16);
const OWN_DURATION: Duration = Duration::from_mins(6);
const SHORTEST_DURATION: Duration = Duration::from_secs(10);

/// `document` has all its other overrides.
pub(crate) fn add(document: &mut Node, asked: &Override) -> Result<()> {
    let origin = Origin::Option(format!("--faults {NAME}").into());
    if asked.value() != NAME {
        return Err(origin.problem(format!("{} is no set of faults", quoted(asked.value()))));
    }
    let plan = read::plan(document)?;
    let duration = plan.phases.duration.least();
    if duration < SHORTEST_DURATION {
        let problem = origin.problem("`run.duration` leaves no time for faults");
        return Err(problem.help("make it at least 10s, as with `--set run.duration=6m`"));
    }
    let cluster = plan.cluster.draw(Draws::NONE);
    let memory = cluster.machine_of(Host::QueryNode(1)).memory;
    let is_even =
        cluster.streaming_nodes == 0 || cluster.machine_of(Host::StreamingNode(1)).memory == memory;
    let mut swarm = Node::parse_file(library::text_of(NAME).expect("it is built in"))?;
    let Some(Node { value: Value::List(mut faults), .. }) = swarm.take("fault") else {
        unreachable!("the swarm has faults");
    };
    for fault in &mut faults {
        for key in ["memory", "bytes"] {
            let Some(amount) = fault.get_mut(key) else { continue };
            scale_sizes(amount, memory.0 as f64 / OWN_MEMORY.0 as f64);
            // A size that suits a QueryNode would mean nothing on a streaming node of another size.
            if !is_even {
                fault.take("target");
            }
        }
        for key in ["at", "every"] {
            if let Some(times) = fault.get_mut(key) {
                scale_times(times, duration.div_duration_f64(OWN_DURATION).min(1.0));
            }
        }
        each_node(fault, &|node| node.origin = origin.clone());
    }
    let own = match document.take("fault") {
        Some(Node { value: Value::List(own), .. }) => own,
        _ => Vec::new(),
    };
    document.push("fault", Value::List([own, faults].concat()));
    lift_goals(document);
    Ok(())
}

/// The swarm's faults can themselves last minutes, so a night holds outages against its baseline.
fn lift_goals(document: &mut Node) {
    let Some(goals) = document.get_mut("goals") else { return };
    for key in ["longest_outage", "planned_outage", "failed_reads"] {
        goals.take(key);
    }
    goals.push("planned_outage", Value::Text(format!("{}s", limits::TIME.as_secs())));
}

fn scale_sizes(node: &mut Node, factor: f64) {
    each_node(node, &|node| {
        if let Ok(amount) = size(Bytes::ZERO).read(node) {
            node.value = Value::Text(format!("{}MiB", (amount.scaled(factor).0 >> 20).max(1)));
        }
    });
}

fn scale_times(node: &mut Node, factor: f64) {
    each_node(node, &|node| {
        if let Ok(time) = time().read(node) {
            node.value = Value::Text(format!("{}ms", time.mul_f64(factor).as_millis()));
        }
    });
}

fn each_node(node: &mut Node, change: &dyn Fn(&mut Node)) {
    change(node);
    match &mut node.value {
        Value::List(items) => items.iter_mut().for_each(|item| each_node(item, change)),
        Value::Table(entries) => {
            for entry in entries {
                each_node(&mut entry.node, change);
                entry.key_origin = entry.node.origin.clone();
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use shardstorm_types::Seed;

    use super::*;
    use crate::Scenario;
    use crate::schedule::{Action, Fault};

    fn swarmed(tables: &str) -> std::result::Result<Scenario, crate::Error> {
        let text = format!("format = 1; {tables}; [[collection]]").replace("; ", "\n");
        Scenario::parse("ours.toml", text)?.with(&[Override::swarm()])
    }

    #[test]
    fn sizes_follow_the_nodes_and_times_the_duration() {
        let scenario = swarmed("[cluster]; memory = '128GiB'; [run]; duration = '30s'").unwrap();
        let steps = (0..200).flat_map(|seed| scenario.schedule(Seed(seed)).steps);
        let limits = steps.filter_map(|step| match step.action {
            Action::Fault { fault: Fault::MemoryLimit { memory, .. }, .. } => Some(memory),
            _ => None,
        });
        let limits: Vec<_> = limits.collect();
        assert!(limits.len() > 10);
        assert!(limits.iter().all(|limit| (Bytes::gib(8)..=Bytes::gib(24)).contains(limit)));
    }

    #[test]
    fn only_the_goals_for_reads_are_lifted() {
        let scenario = swarmed("[goals]; longest_outage = '1s'; denied_writes = 0.5").unwrap();
        let goals = scenario.schedule(Seed(0)).goals.unwrap();
        assert_eq!((goals.longest_outage, goals.denied_writes), (None, 0.5));
    }

    #[test]
    fn a_run_with_no_time_for_faults_is_refused() {
        let error = swarmed("[run]; duration = '1s'").unwrap_err().to_string();
        assert!(error.contains("--faults chaos") && error.contains("run.duration"), "{error}");
    }
}
