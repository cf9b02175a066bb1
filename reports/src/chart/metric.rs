//! One metric of several results, overlaid. Each takes the colour of its place in the list.

use maud::Markup;
use plotters::prelude::*;
use shardstorm_summary::{Distribution, MetricName};

use super::{ALARM, Axis, colour, frame, round_sizes, round_times, short_size, short_time, svg};

const SIZE: (u32, u32) = (380, 210);
const MOST_BINS: usize = 14;
/// The percentile curve ends at p99.9.
const NINES: f64 = 3.0;

fn largest(metrics: &[&Distribution]) -> f64 {
    metrics.iter().map(|metric| metric.finite().max()).max().unwrap_or(0) as f64
}

/// Bins end at round values that about double, because the tail is what matters.
pub(crate) fn histogram(name: MetricName, metrics: &[&Distribution]) -> Markup {
    let (mut edges, label): (Vec<f64>, fn(f64) -> String) = match name.is_time() {
        true => (round_times().collect(), short_time),
        false => (round_sizes().collect(), short_size),
    };
    edges.truncate(edges.partition_point(|&edge| edge < largest(metrics)) + 1);
    let smallest =
        metrics.iter().filter(|f| !f.finite().is_empty()).map(|f| f.finite().min()).min();
    let empty =
        edges.partition_point(|&edge| edge < smallest.unwrap_or(0) as f64).saturating_sub(1);
    edges.drain(..empty.max(edges.len().saturating_sub(MOST_BINS)));
    let bins = edges.len();
    let shares: Vec<_> = metrics.iter().map(|metric| shares_by_bin(metric, &edges)).collect();
    let stride = bins.div_ceil(if name.is_time() { 7 } else { 4 });
    let ticks = (0..bins).rev().step_by(stride).map(|bin| (bin as f64 + 1.0, label(edges[bin])));
    let mut x = Axis { range: 0.0..bins as f64, ticks: ticks.collect() };
    if name.is_time() {
        x.range.end += 2.0;
        x.ticks.push((bins as f64 + 1.5, "never".to_owned()));
    }
    let top = shares.iter().flatten().fold(1.0, |most: f64, &share| most.max(share));
    let y = Axis::of_share(top * 1.04, 6, &[1.0, 2.0, 5.0, 10.0, 25.0]);
    svg("chart", &format!("Histogram of {}", name.title()), SIZE, |area| {
        let mut chart = frame(area, (44, 24), x, y)?;
        if name.is_time() {
            let corners = [(bins as f64 + 1.0, top * 1.04), (bins as f64 + 2.0, 0.0)];
            chart.draw_series([Rectangle::new(corners, ALARM.mix(0.1).filled())])?;
        }
        let width = 0.84 / metrics.len() as f64;
        for (index, shares) in shares.iter().enumerate() {
            let bars = shares.iter().enumerate().filter(|(_, share)| **share > 0.0);
            chart.draw_series(bars.map(|(bin, &share)| {
                let left = bin as f64 + 0.08 + width * index as f64;
                // One sample in a million must still show.
                let height = share.max(top / 80.0);
                Rectangle::new([(left, height), (left + width, 0.0)], colour(index).filled())
            }))?;
        }
        Ok(())
    })
}

/// In percent. After the bins come a gap, and the share of the censored.
fn shares_by_bin(metric: &Distribution, edges: &[f64]) -> Vec<f64> {
    let mut counts = vec![0.0; edges.len()];
    for bucket in metric.finite().iter_recorded() {
        let value = metric.finite().lowest_equivalent(bucket.value_iterated_to()) as f64;
        let bin = edges.partition_point(|&edge| edge < value).min(edges.len() - 1);
        counts[bin] += bucket.count_at_value() as f64;
    }
    counts.extend([0.0, metric.censored() as f64]);
    counts.iter().map(|count| count * 100.0 / metric.count().max(1) as f64).collect()
}

/// A curve that reaches the censored samples leaves the scale, for a band above it.
pub(crate) fn percentile_curve(name: MetricName, metrics: &[&Distribution]) -> Markup {
    let top = largest(metrics).max(if name.is_time() { 1e3 } else { 1048576.0 }) * 1.02;
    let has_censored = metrics.iter().any(|metric| metric.censored() > 0);
    let mut y =
        if name.is_time() { Axis::of_time(0.0..top, 5) } else { Axis::of_size(0.0..top, 5) };
    let never = top * 1.14;
    if has_censored {
        y.range.end = top * 1.22;
        y.ticks.push((never, "never".to_owned()));
    }
    let nines = |share: f64| (-(1.0 - share).max(1e-9).log10()).min(NINES);
    let ticks = [0.0, 50.0, 90.0, 99.0, 99.9].map(|p: f64| (nines(p / 100.0), format!("p{p}")));
    let x = Axis { range: 0.0..NINES, ticks: ticks.into() };
    svg("chart", &format!("Percentiles of {}", name.title()), SIZE, |area| {
        let mut chart = frame(area, (60, 24), x, y)?;
        if has_censored {
            let corners = [(0.0, top * 1.22), (NINES, top * 1.06)];
            chart.draw_series([Rectangle::new(corners, ALARM.mix(0.1).filled())])?;
        }
        for (index, metric) in metrics.iter().enumerate().filter(|(_, metric)| metric.count() > 0) {
            let mut points = Vec::new();
            let mut seen = 0.0;
            let mut from = 0.0;
            for bucket in metric.finite().iter_recorded() {
                seen += bucket.count_at_value() as f64;
                let to = nines(seen / metric.count() as f64);
                let value = bucket.value_iterated_to() as f64;
                // Steps narrower than a pixel would only add bytes.
                if to - from > NINES / 300.0 {
                    points.extend([(from, value), (to, value)]);
                    from = to;
                }
            }
            points.extend([(from, never), (NINES, never)].iter().filter(|_| metric.censored() > 0));
            // Each is thinner than the one before, so that equal curves all show.
            let width = (metrics.len() - index).clamp(1, 3) as u32 + u32::from(metrics.len() < 3);
            chart.draw_series([PathElement::new(points, colour(index).stroke_width(width))])?;
        }
        Ok(())
    })
}
