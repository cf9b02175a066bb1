//! Estimates how fast the data changes, from the compaction list or from two snapshots.

use std::collections::BTreeMap;
use std::time::Duration;

use shardstorm_scenarios::syntax::{rate, text, time};
use shardstorm_types::Bytes;

use crate::facts::{Compaction, Facts, Row};
use crate::layout::{Collection, Sizes, snapshots};
use crate::{Options, Refusal};

/// Smaller and more frequent steps would only slow a run down.
const SHORTEST_PERIOD: Duration = Duration::from_secs(5);
/// A longer period is cut to this, so that every run of a plan has the step.
const LONGEST_PERIOD: Duration = Duration::from_secs(300);

/// The text of `[[workload]]` tables, if the files say anything about churn.
pub(crate) fn workloads(
    facts: &Facts,
    collections: &[Collection],
    sizes: &Sizes,
    options: &Options,
) -> Refusal<Option<String>> {
    let (mut tables, mut is_measured) = (String::new(), false);
    let rows = facts.listings.iter().flat_map(|listing| &listing.rows);
    let owners: BTreeMap<_, _> = rows.filter_map(|row| Some((row.id?, &row.collection))).collect();
    let only_collection = if let [only] = collections { Some(&only.id) } else { None };
    let mut tasks = BTreeMap::<Option<&String>, Vec<&Compaction>>::new();
    for task in &facts.compactions {
        let by_input = task.inputs.iter().find_map(|id| owners.get(id).copied());
        let owner = task.collection.as_ref().or(by_input).or(only_collection);
        tasks.entry(owner).or_default().push(task);
    }
    let snapshots = snapshots_by_collection(facts);
    for collection in collections {
        let listed = tasks.get(&Some(&collection.id)).and_then(|own| compactions(own, collection));
        let dists = snapshots.get(collection.id.as_str()).map_or(&[][..], Vec::as_slice);
        let seen = match dists {
            [before, .., after] => Some(between(before, after, collection, sizes, options)?),
            _ => None,
        };
        is_measured |= listed.is_some() || seen.is_some();
        let (rewrites, inserts) = seen.unwrap_or_default();
        tables.extend(listed.or(rewrites).into_iter().chain(inserts));
    }
    Ok(is_measured.then_some(tables))
}

/// One collection's part of a snapshot of the distribution.
struct Snapshot<'a> {
    version: Option<u64>,
    segments: BTreeMap<Option<u64>, &'a Row>,
}

/// Each collection's snapshots, the oldest first.
fn snapshots_by_collection(facts: &Facts) -> BTreeMap<&str, Vec<Snapshot<'_>>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for dist in snapshots(facts) {
        let mut parts = BTreeMap::<_, BTreeMap<_, _>>::new();
        for row in &dist.rows {
            parts.entry(row.collection.as_str()).or_default().insert(row.id, row);
        }
        for (collection, segments) in parts {
            all.entry(collection).or_default().push(Snapshot { version: dist.version, segments });
        }
    }
    all
}

fn table(comment: &str, kind: &str, collection: &Collection, keys: &str) -> String {
    format!(
        "\n# {comment}\n[[workload]]\nkind = \"{kind}\"\ncollection = {}\n{keys}\n",
        text(&collection.name)
    )
}

fn every(period: Duration) -> String {
    let period =
        Duration::from_secs(period.clamp(Duration::from_secs(1), LONGEST_PERIOD).as_secs());
    let note = if period == LONGEST_PERIOD { " # Raised, so that each run has one." } else { "" };
    format!("every = {}{note}", time(period))
}

/// `tasks` are in order of time.
fn compactions(tasks: &[&Compaction], collection: &Collection) -> Option<String> {
    let [first, .., last] = tasks else { return None };
    let span = Some(last.began - first.began).filter(|span| !span.is_zero())?;
    let mean = |count: fn(&Compaction) -> usize| {
        (tasks.iter().map(|task| count(task)).sum::<usize>() + tasks.len() / 2) / tasks.len()
    };
    let (inputs, outputs) = (mean(|task| task.inputs.len()), mean(|task| task.outputs));
    let period = every(span / (tasks.len() - 1) as u32);
    let comment = format!("Measured: {} compactions began in {}s.", tasks.len(), span.as_secs());
    let keys = format!("inputs = {inputs}\noutputs = {outputs}\npick = \"random\"\n{period}");
    Some(table(&comment, "compact", collection, &keys))
}

/// The compactions and the inserts that lead from one snapshot to the other.
fn between(
    before: &Snapshot<'_>,
    after: &Snapshot<'_>,
    collection: &Collection,
    sizes: &Sizes,
    options: &Options,
) -> Refusal<(Option<String>, Option<String>)> {
    /// A target version is a time in nanoseconds. One from before 2001 must be something else.
    const YEAR_2001: u64 = 1_000_000_000_000_000_000;
    let versions =
        before.version.zip(after.version).filter(|&(old, new)| YEAR_2001 < old && old < new);
    let interval = options.interval.or(versions.map(|(old, new)| Duration::from_nanos(new - old)));
    let (old, new) = (&before.segments, &after.segments);
    let gone = old.keys().filter(|id| !new.contains_key(id)).count();
    if gone == 0 && old.len() == new.len() {
        return Ok((None, None));
    }
    let interval = interval.ok_or(
        "two snapshots of the distribution do not tell the time between them; give --interval",
    )?;
    let comment = format!(
        "Measured: {gone} of {} segments went in {}s, which is a lower bound.",
        old.len(),
        interval.as_secs()
    );
    let rewrites = (gone > 0).then(|| {
        let each = interval / gone as u32;
        let batch = SHORTEST_PERIOD.div_duration_f64(each).ceil().clamp(1.0, new.len() as f64);
        // A run rounds the share up to whole segments, so half a segment less gives `batch`.
        let fraction = (batch - 0.5) / new.len() as f64;
        let period = every(each.mul_f64(batch));
        let keys = format!("fraction = {fraction}\npick = \"random\"\n{period}");
        table(&comment, "compact", collection, &keys)
    });
    // The older snapshot's segments may have no sizes, so growth is measured in rows if possible.
    let rows = |segments: &BTreeMap<_, &Row>| {
        segments.values().map(|row| row.rows.map(|rows| rows as f64)).sum::<Option<f64>>()
    };
    let bytes = |segments: &BTreeMap<_, &Row>| {
        segments.values().map(|row| sizes.of(row)).sum::<Option<Bytes>>()
    };
    let now: Bytes = collection.segments.iter().filter_map(|(size, _)| *size).sum();
    let by_rows = rows(old).zip(rows(new)).map(|(old, new)| now.scaled(old / new));
    let grown = now
        .saturating_sub(by_rows.or(bytes(old)).unwrap_or(now))
        .scaled(1.0 / interval.as_secs_f64());
    let inserts = (grown >= Bytes(1000)).then(|| {
        let keys = format!("rate = {}", rate(Bytes(grown.0 / 1000 * 1000)));
        table("Measured: the growth between the two snapshots.", "insert", collection, &keys)
    });
    Ok((rewrites, inserts))
}
