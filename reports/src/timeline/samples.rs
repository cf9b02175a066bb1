//! The versions and the memory of a run, sampled into as many columns as a chart can show.

use std::collections::BTreeMap;
use std::ops::Range;

use shardstorm_oracle::{Oracle, Versions};
use shardstorm_types::event::{Memory, NodeEvent};
use shardstorm_types::{Bytes, CollectionId, Event, Host, Timestamp};

use crate::story::{Account, fresh_oracle, scenario_time};

pub(crate) const COLUMNS: usize = 480;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Usage {
    /// It includes what an empty node uses.
    pub(crate) needed: Bytes,
    pub(crate) retained: Bytes,
    /// The most during the column, since a load may be shorter than one.
    pub(crate) reserved: Bytes,
    pub(crate) admission_line: Bytes,
}

impl Usage {
    pub(crate) fn total(self) -> Bytes {
        self.needed + self.retained + self.reserved
    }
}

pub(super) struct Samples {
    /// At the end of each column, for as long as the run lasts.
    pub(super) versions: Vec<Versions>,
    pub(super) nodes: BTreeMap<Host, Vec<Option<Usage>>>,
    pub(super) at_fault: Option<Host>,
}

pub(super) fn column_start(window: &Range<i64>, column: usize) -> i64 {
    window.start + (window.end - window.start) * column as i64 / COLUMNS as i64
}

pub(super) fn end_of(account: &Account) -> i64 {
    scenario_time(Timestamp(0) + account.outcome.simulated, account.outcome)
}

impl Samples {
    pub(super) fn of(account: &Account, window: &Range<i64>) -> Self {
        let Account { case, outcome, story } = account;
        let threshold = case.schedule.settings(&case.setup.behavior).overloaded_memory_threshold;
        let mut oracle = fresh_oracle(case);
        let mut events = outcome.events.iter().peekable();
        let mut samples = Self { versions: Vec::new(), nodes: BTreeMap::new(), at_fault: None };
        for column in
            (0..COLUMNS).take_while(|&column| column_start(window, column) < end_of(account))
        {
            let until = column_start(window, column + 1);
            let mut peaks = BTreeMap::<Host, Memory>::new();
            while let Some(record) =
                events.next_if(|record| scenario_time(record.at, outcome) <= until)
            {
                oracle.observe(record);
                match record.event {
                    Event::Node(NodeEvent::MemoryChanged { memory })
                        if scenario_time(record.at, outcome) >= window.start =>
                    {
                        let peak = peaks.entry(record.host).or_insert(memory);
                        *peak = std::cmp::max_by_key(*peak, memory, |memory| memory.total());
                    }
                    Event::Node(NodeEvent::Registered { node })
                        if story.subject.node == Some(node) =>
                    {
                        samples.at_fault = Some(record.host);
                    }
                    _ => {}
                }
            }
            samples
                .versions
                .push(oracle.versions(story.subject.collection.unwrap_or(CollectionId(1))));
            for (host, usage) in usages(&oracle, &peaks, threshold) {
                samples.nodes.entry(host).or_insert_with(|| vec![None; COLUMNS])[column] =
                    Some(usage);
            }
        }
        samples
    }
}

/// A node that died in this column shows with its peak, which may be what killed it.
fn usages(
    oracle: &Oracle,
    peaks: &BTreeMap<Host, Memory>,
    threshold: f64,
) -> BTreeMap<Host, Usage> {
    let alive =
        oracle.node_memory().into_iter().map(|node| (node.host, node.memory, node.retained));
    let dead = peaks.iter().map(|(&host, &peak)| (host, peak, Bytes::ZERO));
    let usages = dead.chain(alive).map(|(host, now, retained)| {
        let held = now.resident();
        let peak = peaks.get(&host).unwrap_or(&now);
        let usage = Usage {
            needed: held.saturating_sub(retained),
            retained,
            reserved: now.reserved.max(peak.reserved.min(peak.total().saturating_sub(held))),
            admission_line: now.capacity.scaled(threshold),
        };
        (host, usage)
    });
    usages.collect()
}
