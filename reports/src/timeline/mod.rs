//! A run over time, as lanes of labelled bands and as each node's memory.

mod lanes;
mod samples;

use std::collections::BTreeMap;
use std::ops::Range;

use shardstorm_types::{Bytes, Host};

use self::samples::Samples;
use crate::story::{Account, Accounts};
use crate::wording::clock;
pub(crate) use lanes::{Band, Lane, Shade};
pub(crate) use samples::{COLUMNS, Usage};

const MOST_NODES: usize = 6;
/// The chart goes on past the moment for this long, or for half the time before it if that is more.
const AFTERMATH_MS: i64 = 60_000;

/// Times are milliseconds of scenario time, which is negative in a warm-up.
pub(crate) struct Timeline {
    pub(crate) window: Range<i64>,
    pub(crate) runs: Vec<RunTimeline>,
    /// The top of every node's chart, in every run. It is zero for logs, which have no such charts.
    pub(crate) memory_scale: Bytes,
    pub(crate) nodes_left_out: usize,
}

pub(crate) struct RunTimeline {
    pub(crate) title: &'static str,
    pub(crate) marks: Vec<Mark>,
    pub(crate) lanes: Vec<Lane>,
    /// The fullest nodes, with the one at fault. A column has no entry while its node is down.
    pub(crate) nodes: Vec<(Host, Vec<Option<Usage>>)>,
}

/// A line through all of a run's lanes.
pub(crate) struct Mark {
    pub(crate) at_ms: i64,
    pub(crate) is_failure: bool,
    /// Only one mark of a run has room for a label.
    pub(crate) label: Option<String>,
}

impl Timeline {
    /// Both runs have the same times, nodes and scale, so that they can be read against each other.
    pub(crate) fn all(accounts: &Accounts) -> Self {
        let window = window(accounts);
        let sides = [(&accounts.failing, true), (&accounts.cured, false)];
        let sides = sides.into_iter().filter_map(|(account, is_failing)| {
            let account = account.as_ref()?;
            Some((account, is_failing, Samples::of(account, &window)))
        });
        let sides: Vec<_> = sides.collect();
        let mut ranks = BTreeMap::<Host, (bool, Option<Bytes>)>::new();
        for (.., samples) in &sides {
            for (&host, usage) in &samples.nodes {
                let peak = usage.iter().flatten().map(|usage| usage.total()).max();
                let rank = ranks.entry(host).or_default();
                *rank = (samples.at_fault == Some(host), peak).max(*rank);
            }
        }
        let mut hosts: Vec<_> = ranks.keys().copied().collect();
        hosts.sort_by_key(|host| std::cmp::Reverse(ranks[host]));
        let nodes_left_out = hosts.split_off(hosts.len().min(MOST_NODES)).len();
        let runs = sides.into_iter().map(|(account, is_failing, samples)| RunTimeline {
            title: match (is_failing, &accounts.failing) {
                (true, _) if account.case.claim.finding().is_some() => "Failing run",
                (false, Some(_)) => "Cured run",
                _ => "The run",
            },
            marks: marks(accounts, account, is_failing),
            lanes: lanes::all(account, &samples.versions, &window),
            nodes: samples.nodes.into_iter().filter(|(host, _)| hosts.contains(host)).collect(),
        });
        let runs: Vec<_> = runs.collect();
        Self { window, memory_scale: memory_scale(&runs), runs, nodes_left_out }
    }
}

fn window(accounts: &Accounts) -> Range<i64> {
    let runs = || accounts.failing.iter().chain(&accounts.cured);
    let first = runs().next().expect("there is a run");
    let moment = first.story.at_ms;
    let start = if moment <= 0 { -(first.outcome.time_zero.0 as i64) } else { 0 };
    let aftermath = moment + AFTERMATH_MS.max((moment - start) / 2);
    // The cured run's story may end much later, and must not squeeze the failure into a corner.
    let told = runs()
        .map(|run| run.story.at_ms + AFTERMATH_MS / 4)
        .fold(0, i64::max)
        .min(start + (aftermath - start) * 2);
    let end = aftermath.max(told).min(runs().map(samples::end_of).fold(start, i64::max));
    start..end.max(start + COLUMNS as i64)
}

fn marks(accounts: &Accounts, account: &Account, is_failing: bool) -> Vec<Mark> {
    let parting = accounts.parting.iter().map(|parting| Mark {
        at_ms: parting.at_ms,
        is_failure: false,
        label: (!is_failing).then(|| format!("the runs part, {}", clock(parting.at_ms))),
    });
    let at_ms = account.story.at_ms;
    let what =
        if account.case.claim.finding().is_some() { "the rule breaks" } else { "the probe fires" };
    let failure =
        Mark { at_ms, is_failure: true, label: Some(format!("{what}, {}", clock(at_ms))) };
    is_failing.then_some(failure).into_iter().chain(parting).collect()
}

fn memory_scale(runs: &[RunTimeline]) -> Bytes {
    let all =
        || runs.iter().flat_map(|run| &run.nodes).flat_map(|(_, usage)| usage.iter().flatten());
    let used = all().map(|usage| usage.total()).max().unwrap_or_default();
    // An admission line far above the usage would flatten the charts, so it is named and not drawn.
    let near = all().map(|usage| usage.admission_line).filter(|&line| line <= used.scaled(3.0));
    near.fold(used, Bytes::max).max(Bytes::mib(1)).scaled(1.05)
}
