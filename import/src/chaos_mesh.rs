//! Chaos Mesh objects, as faults.

use std::time::Duration;

use serde_json::{Map, Value};
use shardstorm_scenarios::syntax::{size, time, time_range, word as quote};
use shardstorm_scenarios::{limits, quoted};

use crate::Refusal;
use crate::facts::{Facts, FaultTable};
use crate::tree::{self, child, get, part, text, word};

const BEGINS: Duration = Duration::from_secs(60);
/// How long a killed pod takes to come back.
const RESTART: Duration = Duration::from_secs(10);

/// A scenario's name for every node, streaming nodes too.
pub(crate) const ALL_NODES: &str = "querynode:all";

type Keys = Vec<(&'static str, String)>;

/// The faults of one object, or why it has none.
type Modelled = Result<Vec<Keys>, String>;

pub(crate) fn read(object: &Value, facts: &mut Facts) -> Refusal<Option<&'static str>> {
    if !word(object, "apiVersion").starts_with("chaos-mesh.org")
        && !word(object, "kind").ends_with("chaos")
    {
        return Ok(None);
    }
    let name = quoted(&text(object, "metadata.name").unwrap_or_default());
    let title = format!("the {} {name}", text(object, "kind").unwrap_or_default());
    let mut spec = part(object, "spec");
    let (mut kind, mut schedule) = (word(object, "kind"), text(spec, "scheduler.cron"));
    let may_overlap = word(spec, "concurrencyPolicy") == "allow";
    if kind == "schedule" {
        kind = word(spec, "type");
        schedule = text(spec, "schedule");
        spec = child(spec, &kind).unwrap_or(&Value::Null);
    }
    let annotation = get(object, "metadata.annotations")
        .and_then(|all| child(all, "experiment.chaos-mesh.org/pause"));
    let lasts = duration(spec, "duration").map_err(|why| format!("in {title}, {why}"))?;
    let modelled = match kind.as_str() {
        _ if annotation.and_then(tree::scalar).is_some_and(|paused| paused == "true") => {
            Ok(Err("it is paused".to_owned()))
        }
        "podchaos" => pod(spec),
        "networkchaos" => network(spec),
        "stresschaos" => stress(spec, &title, facts),
        _ => Ok(Err("it is no PodChaos, NetworkChaos or StressChaos".to_owned())),
    };
    let modelled = modelled.map_err(|why| format!("in {title}, {why}"))?;
    let every = schedule.map(|cron| {
        period(&cron).ok_or("its schedule is not a plain period of up to a day".to_owned())
    });
    match every.transpose().and_then(|every| Ok((modelled?, every))) {
        Err(why) => drop(facts.not_modelled.insert(format!("{title}: {why}"))),
        Ok((faults, every)) => facts.faults.extend(faults.into_iter().map(|mut keys| {
            let is_timed = keys.iter().any(|(key, _)| *key == "for");
            // By default, a Schedule skips its turn for as long as its last experiment is running.
            let every = match (every, lasts) {
                (every, _) if may_overlap || is_timed => every,
                (Some(every), Some(lasts)) => {
                    Some(every * (lasts.div_duration_f64(every) as u32 + 1))
                }
                _ => None,
            };
            keys.push(every.map_or(("at", time(BEGINS)), |every| ("every", time(every))));
            keys.extend(lasts.filter(|_| !is_timed).map(|lasts| ("for", time(lasts))));
            let needs = every.unwrap_or(BEGINS) + lasts.unwrap_or(BEGINS);
            let spares_streaming_nodes = hosts(spec) == Ok(Some(vec![ALL_NODES.to_owned()]));
            FaultTable { comment: format!("From {title}."), keys, spares_streaming_nodes, needs }
        })),
    }
    Ok(Some("Chaos Mesh"))
}

fn duration(spec: &Value, path: &str) -> Refusal<Option<Duration>> {
    let read = |text: String| -> Refusal<Duration> {
        let time = humantime::parse_duration(&text).ok().filter(|&time| time <= limits::TIME);
        let time =
            time.ok_or_else(|| format!("`{path}` is not a time such as 2m, of up to 30 days"))?;
        Ok(Duration::from_millis(time.as_millis() as u64))
    };
    Ok(text(spec, path).map(read).transpose()?.filter(|time| !time.is_zero()))
}

/// The period of a cron line with five or six fields, if it has a constant one.
fn period(cron: &str) -> Option<Duration> {
    let day = Duration::from_secs(86_400);
    match cron {
        "@hourly" => return Some(day / 24),
        "@daily" | "@midnight" => return Some(day),
        _ => {}
    }
    if let Some(time) = cron.strip_prefix("@every") {
        return humantime::parse_duration(time.trim())
            .ok()
            .filter(|time| (1..=86_400).contains(&time.as_secs()));
    }
    let fields: Vec<_> = cron.split_whitespace().collect();
    let units =
        [1, 60, 3600].get(6_usize.checked_sub(fields.len()).filter(|&skipped| skipped < 2)?..)?;
    let fixed =
        fields.iter().take(units.len()).take_while(|field| field.parse::<u8>().is_ok()).count();
    let is_any = |fields: &[&str]| fields.iter().all(|field| ["*", "?"].contains(field));
    let Some(unit) = units.get(fixed) else { return is_any(&fields[fixed..]).then_some(day) };
    let step = match fields[fixed].split_once('/') {
        Some(("*" | "0", step)) => step.parse::<u8>().ok().filter(|&step| step > 0)?,
        _ => is_any(&fields[fixed..=fixed]).then_some(1)?,
    };
    // A step that does not divide its unit leaves a shorter gap at the end of each minute, hour or day.
    let is_even = (if *unit == 3600 { 24_u8 } else { 60 }).is_multiple_of(step);
    (is_even && is_any(&fields[fixed + 1..])).then(|| Duration::from_secs(unit * u64::from(step)))
}

/// Whether the selector may pick fewer pods than its namespace, release and component hold.
fn is_narrowed(side: &Value) -> bool {
    const LABELS: [&str; 5] = ["component", "name", "instance", "release", "managed-by"];
    let keys = |path| get(side, path).and_then(Value::as_object).into_iter().flat_map(Map::keys);
    let is_usual =
        |label: &String| LABELS.contains(&label.trim_start_matches("app.kubernetes.io/"));
    keys("selector").any(|key| key != "namespaces" && key != "labelSelectors")
        || !keys("selector.labelSelectors").all(is_usual)
}

/// The hosts that a selector and a mode pick. `None` stands for every pod.
fn hosts(side: &Value) -> Result<Option<Vec<String>>, String> {
    let label = |key: &str| {
        let labels = get(side, "selector.labelSelectors")?;
        child(labels, key).and_then(tree::scalar).map(|value| value.to_lowercase())
    };
    let name = label("app.kubernetes.io/name");
    let component = label("component").or_else(|| label("app.kubernetes.io/component"));
    if is_narrowed(side) {
        return Err("it selects pods by more than their component".to_owned());
    }
    let one = |host: &str| Ok(Some(vec![host.to_owned()]));
    let takes_all = ["all", ""].contains(&word(side, "mode").as_str());
    let nodes = match (name.as_deref(), component.as_deref()) {
        (Some("etcd"), _) | (Some("milvus") | None, None) if !takes_all => {
            return Err("it takes only some pods of a group that is one here".to_owned());
        }
        (Some("etcd"), _) => return one("meta"),
        (_, Some("querycoord" | "mixcoord")) => return one("coord"),
        (_, Some("proxy")) => return one("proxy"),
        (_, Some(nodes @ ("querynode" | "streamingnode"))) => nodes,
        (Some("milvus"), None) => {
            return Ok(Some(["coord", "querynode:all", "proxy"].map(str::to_owned).into()));
        }
        (None, None) => return Ok(None),
        _ => return Err("it selects pods that have no counterpart here".to_owned()),
    };
    match (word(side, "mode").as_str(), word(side, "value").parse::<u32>()) {
        ("one", _) | ("fixed", Ok(1)) => one(nodes),
        ("all", _) if nodes == "querynode" => one(ALL_NODES),
        ("fixed", Ok(count @ 2..=limits::NODES)) => {
            Ok(Some((1..=count).map(|n| format!("{nodes}:{n}")).collect()))
        }
        _ => Err("its mode is not `one`, `fixed` or, for QueryNodes, `all`".to_owned()),
    }
}

/// The same keys for each process that the object picks.
fn on_processes(spec: &Value, only_nodes: bool, keys: Keys) -> Modelled {
    let hosts = hosts(spec)?.ok_or("it selects every pod")?;
    if hosts.iter().any(|host| host == "proxy" || only_nodes && !host.contains("node")) {
        return Err("this fault cannot be aimed at those pods".to_owned());
    }
    Ok(hosts.iter().map(|host| [keys.clone(), vec![("target", quote(host))]].concat()).collect())
}

fn pod(spec: &Value) -> Refusal<Modelled> {
    let grace =
        tree::whole(spec, "gracePeriod")?.filter(|&seconds| seconds > 0).map(Duration::from_secs);
    let keys = match (word(spec, "action").as_str(), grace) {
        // It swaps the image, so the kubelet stops the container. `compose` adds the pods' grace period.
        ("pod-failure", _) => vec![("kind", quote("stop"))],
        ("pod-kill", Some(grace)) if grace <= limits::TIME => {
            vec![
                ("kind", quote("stop")),
                ("grace", time(grace)),
                ("replaced", true.to_string()),
                ("for", time(RESTART)),
            ]
        }
        ("pod-kill" | "container-kill", _) => {
            vec![("kind", quote("crash")), ("for", time(RESTART))]
        }
        _ => return Ok(Err("its action is no kill or failure".to_owned())),
    };
    Ok(on_processes(spec, false, keys))
}

fn stress(spec: &Value, title: &str, facts: &mut Facts) -> Refusal<Modelled> {
    if get(spec, "stressors.cpu").is_some() {
        facts.not_modelled.insert(format!("{title}: its load on the CPU"));
    }
    if word(spec, "stressors.memory.size").ends_with('%') {
        let why = "its memory is a percentage; add a `memory-pressure` fault by hand";
        return Ok(Err(why.to_owned()));
    }
    let Some(bytes) = tree::quantity(spec, "stressors.memory.size")? else {
        return Ok(Err("it gives no size of memory".to_owned()));
    };
    Ok(on_processes(
        spec,
        true,
        vec![
            ("kind", quote("memory-pressure")),
            ("bytes", size(bytes)),
            ("other_process", true.to_string()),
        ],
    ))
}

fn network(spec: &Value) -> Refusal<Modelled> {
    if !tree::list(spec, "externalTargets").is_empty() {
        let why = "it is aimed outside the cluster; for the object store, add a `hang-load` or a `slow-load`";
        return Ok(Err(why.to_owned()));
    }
    let effect = match word(spec, "action").as_str() {
        "partition" => vec![("kind", quote("partition"))],
        "delay" => {
            let latency = duration(spec, "delay.latency")?.ok_or("there is no `delay.latency`")?;
            let jitter = duration(spec, "delay.jitter")?.unwrap_or_default();
            let bounds = (latency.saturating_sub(jitter), latency + jitter);
            vec![("kind", quote("delay")), ("latency", time_range(bounds))]
        }
        "loss" => {
            let percent = word(spec, "loss.loss").trim_end_matches('%').parse::<f64>().ok();
            let percent = percent.filter(|percent| (0.0..=100.0).contains(percent));
            let share = percent.ok_or("`loss.loss` is not a percentage")? / 100.0;
            vec![("kind", quote("loss")), ("probability", share.to_string())]
        }
        _ => return Ok(Err("its action is not `partition`, `delay` or `loss`".to_owned())),
    };
    Ok(links(spec)
        .map(|links| links.into_iter().map(|link| [effect.clone(), link].concat()).collect()))
}

fn links(spec: &Value) -> Modelled {
    let mut sides = [hosts(spec)?, get(spec, "target").map(hosts).transpose()?.flatten()];
    let direction = word(spec, "direction");
    let is_one_way = direction != "both";
    // When both directions are cut, the side with fewer hosts becomes the `target`.
    let breadth = |side: &Option<Vec<String>>| {
        side.as_ref().map_or(usize::MAX, |hosts| hosts.len() * 2 + usize::from(hosts[0] == "meta"))
    };
    if direction == "from" || !is_one_way && breadth(&sides[1]) < breadth(&sides[0]) {
        sides.reverse();
    }
    let [senders, receivers] = sides;
    if senders.is_none() && receivers.is_none() {
        return Err("it selects every pod".to_owned());
    }
    let senders =
        senders.unwrap_or(["meta", "coord", "querynode:all", "proxy"].map(str::to_owned).into());
    let receivers = receivers.map_or(vec![None], |hosts| hosts.into_iter().map(Some).collect());
    // Each table would draw its own node, so when there are several they all name node 1.
    let is_split = senders.len() * receivers.len() > 1;
    let named = |host: &str| {
        let number = if is_split && host.ends_with("node") { ":1" } else { "" };
        quote(format!("{host}{number}"))
    };
    let mut links = Vec::new();
    for from in &senders {
        let can_be_two = from.ends_with("node") || from.ends_with("all");
        for to in receivers.iter().filter(|to| can_be_two || to.as_ref() != Some(from)) {
            let mut keys = vec![("target", named(from))];
            keys.extend(to.as_deref().map(|to| ("peer", named(to))));
            keys.extend(is_one_way.then(|| ("one_way", "true".to_owned())));
            links.push(keys);
        }
    }
    if links.is_empty() { Err("it has the same host at both ends".to_owned()) } else { Ok(links) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cron_line_gives_its_period_or_nothing() {
        for (cron, seconds) in [
            ("*/5 * * * * *", Some(5)),
            ("*/5 * * * *", Some(300)),
            ("0 */2 * * * *", Some(120)),
            ("15 * * * *", Some(3600)),
            ("0 3 * * *", Some(86_400)),
            ("@every 90s", Some(90)),
            ("0 3 * * 1", None),
            ("1,7 * * * *", None),
            ("*/0 * * * *", None),
            ("*", None),
        ] {
            assert_eq!(period(cron).map(|time| time.as_secs()), seconds, "{cron}");
        }
    }
}
