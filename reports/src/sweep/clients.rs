//! What clients suffered in some results, for the first line and for a table.

use shardstorm_summary::{Distribution, MetricName, Percentile, SweepResult};
use shardstorm_types::Bytes;

use super::phrases::by_result;
use crate::document::{Table, Text};
use crate::plain;
use crate::wording::{percentage, time};

/// `None` if some result did not measure it.
fn longest_outage(results: &[&SweepResult]) -> Option<String> {
    let all: Vec<_> = results.iter().map(|own| own.outage_ms.as_ref()).collect::<Option<_>>()?;
    let mut sampled = all.into_iter().filter(|outages| outages.count() > 0);
    let longest = sampled.try_fold(0, |most, own| Some(own.value(Percentile::Max)?.max(most)));
    Some(plain::outage(longest))
}

/// As in ` Longest outage: 4m10s.`, to follow a sentence.
pub(super) fn outage_sentence(results: &[&SweepResult]) -> String {
    longest_outage(results).map(|words| format!(" Longest outage: {words}.")).unwrap_or_default()
}

/// The likeliest cause of an outage in planned work.
pub(super) fn cut_drains(result: &SweepResult) -> Option<String> {
    let drains = result.cut_drains.filter(|drains| drains.count > 0 && result.failed_runs > 0)?;
    Some(format!(
        "Drains were cut short, {} in all: a stopping node had at most {} to move its data.",
        drains.count,
        time(drains.longest_ms)
    ))
}

fn share(part: u64, whole: u64, show: fn(u64) -> String) -> String {
    match part {
        0 => format!("0 of {}", show(whole)),
        _ => format!("{} of {} ({})", show(part), show(whole), percentage(part, whole)),
    }
}

/// `column` names a result. A figure that no result has gets no row.
pub(super) fn table(results: &[&SweepResult], column: impl Fn(&SweepResult) -> String) -> Table {
    let at = |name: MetricName, percentile, own: &SweepResult| {
        let sampled = own.metric(name).filter(|all| all.count() > 0);
        sampled.map(|all: &Distribution| name.show(all.value(percentile)))
    };
    type Figure<'a> = &'a dyn Fn(&SweepResult) -> Option<String>;
    let figures: [(&str, Figure<'_>); 5] = [
        ("Failed reads", &|own| {
            let all = own.reads.failed.saturating_add(own.reads.ok);
            Some(share(own.reads.failed, all, |count| count.to_string()))
        }),
        ("Longest outage", &|own| longest_outage(&[own]).filter(|_| results.len() > 1)),
        ("Denied writes", &|own| {
            let writes = own.writes.filter(|writes| writes.denied_bytes > 0)?;
            let all = writes.denied_bytes.saturating_add(writes.accepted_bytes);
            Some(share(writes.denied_bytes, all, |bytes| Bytes(bytes).to_string()))
        }),
        ("Median time to settle", &|own| at(MetricName::ConvergenceMs, Percentile::P50, own)),
        ("Peak memory on a node", &|own| at(MetricName::PeakNodeBytes, Percentile::Max, own)),
    ];
    let had = figures.into_iter().filter(|(_, of)| results.iter().any(|own| of(own).is_some()));
    let rows = had
        .map(|(label, of)| by_result(label, results, |own| of(own).map_or("-".into(), Text::from)));
    Table::new(by_result("Clients and nodes", results, column), 1, rows)
}
