//! `histograms.hlog`, in HdrHistogram's interval log format.

use std::time::{Duration, SystemTime};

use hdrhistogram::Histogram;
use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};
use itertools::Itertools;
use shardstorm_summary::{Distribution, MetricName, Summary};
use strum::IntoEnumIterator;

/// A year, which no run lasts. Leaving the censored out would lower every percentile.
const NEVER_MS: u64 = 365 * 86_400_000;

pub(crate) fn hlog(summary: &Summary) -> Vec<u8> {
    let mut text = Vec::new();
    let mut serializer = V2DeflateSerializer::new();
    let mut log = IntervalLogWriterBuilder::new()
        .add_comment("[Histogram log format version 1.3]")
        .add_comment(&format!("A change that never converged is recorded as {NEVER_MS} ms."))
        .with_start_time(SystemTime::UNIX_EPOCH)
        .begin_log_with(&mut text, &mut serializer)
        .expect("a vector takes any bytes");
    let results = summary.results.iter().enumerate();
    let entries = results.cartesian_product(MetricName::iter());
    // The later figures come after all the others, for scripts that read the log by position.
    for ((index, result), name) in entries.sorted_by_key(|(_, name)| !name.is_in_every_summary()) {
        let Some(metric) = result.metric(name) else { continue };
        let tag = format!("{index}/{}/{}/{name}", word(&result.scenario), word(&result.profile));
        let length = Duration::from_millis(result.simulated_ms);
        log.write_histogram(&whole(metric), Duration::ZERO, length, Tag::new(&tag))
            .expect("counts stay below 2^63");
    }
    text
}

fn whole(metric: &Distribution) -> Histogram<u64> {
    let finite = metric.finite();
    let mut whole = Histogram::new_with_max(finite.max().max(NEVER_MS), finite.sigfig())
        .expect("the bounds are those of a histogram that exists");
    whole.add(finite).expect("it has room for the largest sample");
    if metric.censored() > 0 {
        whole.saturating_record_n(NEVER_MS, metric.censored());
    }
    whole
}

/// A tag ends at a comma or a space.
fn word(name: &str) -> String {
    name.replace(|letter: char| !letter.is_ascii_alphanumeric() && !".-".contains(letter), "_")
}

#[cfg(test)]
mod tests {
    use hdrhistogram::serialization::interval_log::{IntervalLogIterator, LogEntry};

    use super::*;
    use crate::fixture::named;

    #[test]
    fn each_metric_has_a_tag_whatever_the_names() {
        let log = hlog(&named("a, b\n"));
        let tags = IntervalLogIterator::new(&log).filter_map(|entry| match entry.unwrap() {
            LogEntry::Interval(interval) => Some(interval.tag().unwrap().as_str()),
            _ => None,
        });
        let tags = tags.collect::<Vec<_>>();
        assert_eq!(tags[5], "1/a__b_/a__b_/convergence_ms");
        // Of the later figures, these results have measured only one.
        assert_eq!(tags[10..], ["0/a__b_/a__b_/outage_ms", "1/a__b_/a__b_/outage_ms"]);
    }

    #[test]
    fn the_censored_stay_counted() {
        let histogram = whole(&named("a").results[0].convergence_ms);
        assert_eq!((histogram.len(), histogram.count_at(NEVER_MS)), (7, 3));
    }
}
