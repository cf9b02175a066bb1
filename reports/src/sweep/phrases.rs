//! What several parts of a sweep's document say, and its JUnit file too.

use itertools::Itertools;
use shardstorm_summary::night::{AlarmKind, Notice};
use shardstorm_summary::{FindingSummary, Status, Summary, SweepResult, Unreached};
use shardstorm_types::{EngineKind, Seed};

use crate::document::{Style, Text, Tone, text};
use crate::evidence;
use crate::wording::{percentage, plural, time, total};

/// As in `never reached delegator-ahead, which released-in-use/view-ahead needs`.
pub(crate) fn never_reached(summary: &Summary) -> Option<String> {
    // Several profiles may have the same finding.
    let missed = summary.unreached.iter().flatten().map(Unreached::describe);
    let missed = missed.sorted().dedup().join(", or ");
    (!missed.is_empty()).then(|| format!("never reached {missed}"))
}

pub(super) fn notice(summary: &Summary, notice: &Notice) -> Text {
    // The other topics quote the names and reasons that a user wrote.
    let is_ours = notice.topic == AlarmKind::Coverage;
    let text = if is_ours { Text::marked(&notice.text) } else { Text::from(&notice.text) };
    match notice.result {
        Some(index) => text!("{}: {}", summary.results[index].title(), text),
        None => text,
    }
}

/// As in `3 of 4 runs (75%)`.
pub(crate) fn rate(finding: &FindingSummary, result: &SweepResult) -> String {
    let share = percentage(finding.runs, result.runs);
    format!("{} of {} ({share})", finding.runs, plural(result.runs, "run"))
}

/// As in `seed 3`. If the result mixes engines, it names the one that runs this seed.
pub(super) fn seed_of(result: &SweepResult, seed: Seed) -> String {
    match result.turmoil_net_runs {
        Some(_) => format!("seed {seed} on {}", result.engine_of(seed)),
        None => format!("seed {seed}"),
    }
}

/// As in `seed 3, at 1m10s: what happened`.
pub(crate) fn first_sighting(finding: &FindingSummary, result: &SweepResult) -> String {
    let when = u64::try_from(finding.at_ms)
        .map_or("in the warm-up".to_owned(), |millis| format!("at {}", time(millis)));
    format!("{}, {when}: {}", seed_of(result, finding.first_seed), finding.detail)
}

/// As in `new; confirmed on turmoil-net`.
pub(crate) fn status(summary: &Summary, finding: &FindingSummary) -> Text {
    // In a night, a finding that is neither expected nor known need not be new.
    let states = if finding.status == Status::New { summary.finding_states() } else { Vec::new() };
    let state = states.iter().find(|state| state.signature == finding.signature);
    let word = state.map_or(finding.status.to_string(), |state| state.state.to_string());
    let tone = match finding.status {
        Status::New => Tone::Bad,
        Status::Known => Tone::Doubtful,
        Status::Expected => Tone::Reproduced,
    };
    let sizing = if finding.signature.is_sizing_result() { ", a sizing result" } else { "" };
    let note = finding.note.as_ref().map(|note| format!(" ({note})")).unwrap_or_default();
    let confirmed = evidence::of_finding(finding).map(|words| format!("; {words}"));
    text!("{}{}{}{}", Style::Badge(tone).of(word), sizing, note, confirmed.unwrap_or_default())
}

pub(super) fn work_done(summary: &Summary) -> String {
    let seeds = match (&summary.night, summary.results[0].seeds.as_slice()) {
        (Some(_), _) => format!("seeds from {}", summary.request.seeds.first),
        (None, []) => "no seed".to_owned(),
        (None, ranges) => ranges.iter().join(", "),
    };
    let runs = plural(total(summary, |result| result.runs), "run");
    let wall = time((summary.timing.wall_s * 1000.0) as u64);
    if summary.results[0].main_engine() == EngineKind::Milvus {
        return format!("{runs} on {seeds} took {wall}.");
    }
    let rechecked = match total(summary, |result| result.rechecked_runs) {
        0 => String::new(),
        runs => format!(" {runs} ran twice and agreed."),
    };
    format!(
        "{runs} on {seeds} simulated {} and {} in {wall}.{rechecked}",
        time(total(summary, |result| result.simulated_ms)),
        plural(total(summary, |result| result.rpcs), "RPC"),
    )
}

/// A table's row, with a cell for each result.
pub(super) fn by_result<T: Into<Text>>(
    label: impl Into<Text>,
    results: &[&SweepResult],
    cell: impl Fn(&SweepResult) -> T,
) -> Vec<Text> {
    [label.into()].into_iter().chain(results.iter().map(|result| cell(result).into())).collect()
}
