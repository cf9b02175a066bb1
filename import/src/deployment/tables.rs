//! The tables that `kubectl top pods` prints, and `kubectl get` of pods, Deployments or StatefulSets.

use shardstorm_scenarios::limits;
use shardstorm_scenarios::number::plain_size;
use shardstorm_types::Bytes;

use crate::Refusal;
use crate::facts::{Facts, Group, ListedPods, NoStreaming};

const COMPONENTS: [&str; 3] = ["querynode", "streamingnode", "standalone"];

/// Returns whether the text is such a table, with a node of Milvus in it.
pub(crate) fn read(text: &str, facts: &mut Facts) -> Refusal<bool> {
    let is_cores =
        |cell: &str| cell.strip_suffix('m').is_some_and(|count| count.parse::<u32>().is_ok());
    // Whoever filters the table with `grep` loses its heading.
    let is_row = |line: &str| {
        let cells: Vec<_> = line.split_whitespace().take(8).collect();
        let is_name = |cell: &&str| {
            cell.chars().all(|letter| letter.is_ascii_alphanumeric() || "-./".contains(letter))
        };
        let names = cells
            .iter()
            .take_while(|cell| is_name(cell) && !is_cores(cell) && ready_of(cell).is_none())
            .count();
        (1..=3).contains(&names)
            && cells.get(names).is_some_and(|cell| is_cores(cell) || ready_of(cell).is_some())
    };
    let mut lines = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with(['#', '$']));
    if !lines.next().is_some_and(|first| {
        ["NAME ", "NAMESPACE ", "POD "].iter().any(|own| first.replace('\t', " ").starts_with(own))
            || is_row(first)
    }) {
        return Ok(false);
    }
    let mut has_nodes = false;
    for (number, line) in (1..).zip(text.lines()) {
        let cells: Vec<_> = line.split_whitespace().collect();
        let Some((place, (installation, component))) = cells
            .iter()
            .take(2)
            .enumerate()
            .find_map(|(place, cell)| Some((place, component_in(cell)?)))
        else {
            continue;
        };
        if line.trim_start().starts_with(['#', '$']) {
            continue;
        }
        let (name, rest) =
            (cells[place].rsplit('/').next().unwrap_or_default(), &cells[place + 1..]);
        let mut row = ListedPods {
            is_streaming: component == "streamingnode",
            count: 1,
            is_owner: false,
            usage: None,
        };
        match rest {
            // With `--containers`, each sidecar has a row too.
            [container, cores, _]
                if is_cores(cores) && !["milvus", component].contains(container) =>
            {
                continue;
            }
            [cores, memory] | [_, cores, memory] if is_cores(cores) => {
                let usage = plain_size(memory).filter(|&size| size <= limits::SIZE);
                row.usage =
                    Some(usage.ok_or(format!(
                        "in line {number}, the memory is not a size such as 512Mi"
                    ))?);
            }
            [ready, status, ..]
                if ready_of(ready).is_some() && status.starts_with(char::is_alphabetic) =>
            {
                if ["Terminating", "Completed", "Evicted", "ContainerStatusUnknown"]
                    .contains(status)
                {
                    continue;
                }
            }
            [ready, ..] if ready_of(ready).is_some() => {
                (row.count, row.is_owner) = (ready_of(ready).unwrap_or(0), true)
            }
            // A Service or a ReplicaSet, in the output of `kubectl get all`.
            _ if cells[place].contains('/') => continue,
            _ => return Err(format!("line {number} is cut short, or is no row of this table")),
        }
        facts.one_cluster.has("the start of its pods' names", Some(installation))?;
        if component == "standalone" {
            facts.no_streaming = Some(NoStreaming::Standalone);
        }
        let known = facts.listed_pods.entry(name.to_owned()).or_insert(row);
        known.usage = row.usage.or(known.usage);
        has_nodes = true;
    }
    Ok(has_nodes)
}

/// The 6 of `5/6`.
fn ready_of(cell: &str) -> Option<u32> {
    let (ready, wanted) = cell.split_once('/')?;
    ready.parse::<u32>().ok().and(wanted.parse().ok()).filter(|&count| count <= limits::NODES)
}

/// What stands before the component in a name, and the component.
fn component_in(cell: &str) -> Option<(&str, &'static str)> {
    let name = cell.rsplit('/').next()?;
    COMPONENTS.into_iter().find_map(|component| {
        let (before, after) = name.rsplit_once(component)?;
        let is_whole = (before.is_empty() || before.ends_with('-'))
            && (after.is_empty() || after.starts_with('-'));
        // The chart's MinIO can be called standalone too.
        (is_whole && (component != "standalone" || before.ends_with("milvus-")))
            .then_some((before, component))
    })
}

/// The tables give the number of nodes, where no other file does, and never a limit.
pub(super) fn finish(facts: &mut Facts) {
    for (is_streaming, kind) in [(false, "QueryNodes"), (true, "streaming nodes")] {
        let rows = || facts.listed_pods.values().filter(|row| row.is_streaming == is_streaming);
        let count = |is_owner| {
            rows().filter(|row| row.is_owner == is_owner).map(|row| row.count).sum::<u32>()
        };
        let nodes = if count(true) > 0 { count(true) } else { count(false) };
        let mib = || rows().filter_map(|row| row.usage).map(|usage: Bytes| usage.0 >> 20);
        if let Some((least, most)) = mib().min().zip(mib().max()) {
            facts.notes.push(format!(
                "the {} {kind} use {least} to {most} MiB, which is no limit",
                mib().count()
            ));
        }
        let mut deployed: Vec<_> =
            facts.deployed.iter_mut().filter(|own| own.is_streaming == is_streaming).collect();
        match &mut deployed[..] {
            _ if nodes == 0 => {}
            [] => {
                facts.deployed.push(Group { is_streaming, nodes: Some(nodes), ..Group::default() })
            }
            [only] if only.is_default || only.nodes.is_none() => {
                (only.nodes, only.is_default) = (Some(nodes), false)
            }
            _ => {}
        }
    }
}
