//! A run's events as a file, for `jq` or for Perfetto.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::Path;

use serde_json::{Value, json};
use shardstorm_chaos::{Outcome, Recording};
use shardstorm_scenarios::{Schedule, step_in_brief};
use shardstorm_types::event::{CoordEvent, NodeEvent, RigEvent};
use shardstorm_types::{Event, Host, NodeId, Record, Timestamp};

use crate::node_names::NodeNames;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TraceFormat {
    JsonLines,
    Chrome,
}

impl TraceFormat {
    /// A name that ends in `.json` gets one JSON document, which is the Chrome trace.
    pub fn of(path: &Path) -> Self {
        let is_json = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json"));
        if is_json { Self::Chrome } else { Self::JsonLines }
    }

    pub fn recording(self) -> Recording {
        match self {
            Self::JsonLines => Recording::On,
            Self::Chrome => Recording::WithCalls,
        }
    }

    pub fn write(self, schedule: &Schedule, outcome: &Outcome, out: impl Write) -> io::Result<()> {
        match self {
            Self::JsonLines => json_lines(outcome, out),
            Self::Chrome => chrome(schedule, outcome, out),
        }
    }
}

/// Events keep their ids, which tell a host's processes apart. `nodes` has the host of each id.
fn json_lines(outcome: &Outcome, mut out: impl Write) -> io::Result<()> {
    #[derive(serde::Serialize)]
    struct Line<'a> {
        #[serde(flatten)]
        record: &'a Record,
        #[serde(skip_serializing_if = "BTreeMap::is_empty")]
        nodes: BTreeMap<u64, Host>,
    }
    let names = NodeNames::of_run(&outcome.events);
    outcome.events.iter().try_for_each(|record| {
        let mut nodes = BTreeMap::new();
        for_each_node_id(&mut json!(record.event), false, &mut |id, _| {
            nodes.extend(names.host_of(id).map(|host| (id.0, host)));
        });
        serde_json::to_writer(&mut out, &Line { record, nodes })?;
        out.write_all(b"\n")
    })
}

/// The fields of events that hold a node's id, or a list of them.
const NODE_FIELDS: [&str; 8] =
    ["node", "nodes", "worker", "workers", "source", "delegator", "delegator_hosts", "leaders"];

fn for_each_node_id(value: &mut Value, is_node: bool, visit: &mut impl FnMut(NodeId, &mut Value)) {
    match value {
        Value::Object(fields) => {
            for (key, field) in fields {
                for_each_node_id(field, NODE_FIELDS.contains(&key.as_str()), visit);
            }
        }
        Value::Array(items) => {
            items.iter_mut().for_each(|item| for_each_node_id(item, is_node, visit))
        }
        _ => {
            if let Some(id) = value.as_u64().filter(|_| is_node) {
                visit(NodeId(id), value);
            }
        }
    }
}

/// The threads that hold one host's spans of one kind.
#[derive(Default)]
struct Lanes {
    free: BTreeSet<usize>,
    /// Each with the time at which its span ends.
    busy: BTreeSet<(Timestamp, usize)>,
}

impl Lanes {
    /// The lowest thread that is free at this time. Times must not go back.
    fn take_free(&mut self, now: Timestamp) -> Option<usize> {
        let ended = self.busy.extract_if(..=(now, usize::MAX), |_| true);
        self.free.extend(ended.map(|(_, tid)| tid));
        self.free.pop_first()
    }
}

struct Span {
    host: Host,
    kind: &'static str,
    name: String,
    from: Timestamp,
    to: Timestamp,
    detail: Value,
}

/// Each host is a process. Its first thread has the events, and the others hold spans.
fn chrome(schedule: &Schedule, outcome: &Outcome, mut out: impl Write) -> io::Result<()> {
    let mut separator = "{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n";
    let mut put = |entry: Value| write!(out, "{}{entry}", std::mem::replace(&mut separator, ",\n"));
    let hosts = outcome.events.iter().map(|record| record.host);
    let hosts = hosts.chain(outcome.calls.iter().map(|call| call.host)).chain([Host::Driver]);
    let mut pids = hosts.map(|host| (host, 0)).collect::<BTreeMap<_, _>>();
    let label = |what, pid: usize, tid: usize, name: String| json!({"ph": "M", "name": what, "pid": pid, "tid": tid, "args": {"name": name}});
    for (number, (host, pid)) in (1..).zip(&mut pids) {
        *pid = number;
        put(label("process_name", number, number, host.to_string()))?;
        put(label("thread_name", number, number, "events".to_owned()))?;
    }
    let instant = |host, at: Timestamp, scope, name: String, args: Value| {
        let pid = pids[&host];
        json!({"ph": "i", "s": scope, "name": name, "pid": pid, "tid": pid, "ts": at.0 * 1000, "args": args})
    };
    let mut names = NodeNames::of_run(&outcome.events);
    for record @ Record { at, host, event } in &outcome.events {
        names.observe(record);
        // Pulls that change nothing are left out. They are frequent, and each has its RPC span.
        if !matches!(event, Event::Coord(CoordEvent::DistPulled { report: None, .. })) {
            let (name, mut fields) = name_and_fields(event);
            for_each_node_id(&mut fields, false, &mut |id, value| *value = names.name(id).into());
            put(instant(*host, *at, "t", name, fields))?;
        }
    }
    for finding in &outcome.verdict.findings {
        let name = finding.signature.to_string();
        let detail = json!({"detail": finding.detail});
        put(instant(Host::Driver, finding.at, "g", name, detail))?;
    }
    // Spans on one thread must nest, so those that overlap go on threads of their own.
    let mut lanes = BTreeMap::<(Host, &str), Lanes>::new();
    let mut last_tid = pids.len();
    for Span { host, kind, name, from, to, detail } in spans(schedule, outcome) {
        let pid = pids[&host];
        let own = lanes.entry((host, kind)).or_default();
        let tid = match own.take_free(from) {
            Some(tid) => tid,
            None => {
                last_tid += 1;
                put(label("thread_name", pid, last_tid, kind.to_owned()))?;
                last_tid
            }
        };
        own.busy.insert((to, tid));
        let (ts, dur) = (from.0 * 1000, (to.0 - from.0) * 1000);
        put(
            json!({"ph": "X", "cat": kind, "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": detail}),
        )?;
    }
    out.write_all(b"\n]}\n")
}

/// An event is `{"source": {"name": {fields}}}`.
fn name_and_fields(event: &Event) -> (String, Value) {
    let only = |value: Value| match value {
        Value::Object(entries) => entries.into_iter().next(),
        _ => None,
    };
    only(json!(event)).and_then(|(_, inner)| only(inner)).unwrap_or_default()
}

/// In order of their start. What never ended lasts as long as its process, or the run.
fn spans(schedule: &Schedule, outcome: &Outcome) -> Vec<Span> {
    let end = Timestamp::default() + outcome.simulated;
    let mut spans = Vec::<Span>::new();
    let mut open = BTreeMap::<(Host, &str, u64), usize>::new();
    let mut names = NodeNames::of_run(&outcome.events);
    for record @ &Record { at, host, ref event } in &outcome.events {
        names.observe(record);
        let (kind, id, name, detail) = match event {
            Event::Coord(CoordEvent::TaskAdmitted { id, task }) => {
                ("task", id.0, Some(task.describe(|node| names.name(node))), json!({}))
            }
            Event::Coord(CoordEvent::TaskEnded { id, end }) => {
                ("task", id.0, None, json!({"end": end}))
            }
            Event::Node(NodeEvent::Reserved { segment, .. }) => {
                ("load", segment.0, Some(segment.to_string()), json!({}))
            }
            Event::Node(NodeEvent::Unreserved { segment }) => ("load", segment.0, None, json!({})),
            Event::Rig(RigEvent::StepBegan { step, .. }) => {
                let brief = step_in_brief(&schedule.steps[step.0 as usize - 1], schedule);
                ("step", step.0, Some(brief), json!({}))
            }
            Event::Rig(RigEvent::StepEnded { step }) => ("step", step.0, None, json!({})),
            Event::Rig(RigEvent::ProcessEnded { .. }) => {
                let own = open.extract_if(.., |key, _| key.0 == host);
                own.for_each(|(_, index)| spans[index].to = at);
                continue;
            }
            _ => continue,
        };
        if let Some(name) = name {
            open.insert((host, kind, id), spans.len());
            spans.push(Span { host, kind, name, from: at, to: end, detail });
        } else if let Some(index) = open.remove(&(host, kind, id)) {
            (spans[index].to, spans[index].detail) = (at, detail);
        }
    }
    spans.extend(outcome.calls.iter().map(|call| Span {
        host: call.host,
        kind: "rpc",
        name: call.method.clone(),
        from: call.began_at,
        to: call.ended_at,
        detail: json!({"peer": call.peer.0}),
    }));
    spans.sort_by_key(|span| (span.from, span.to));
    spans
}
