//! Values over a series of nights.

use maud::Markup;
use plotters::prelude::*;
use shardstorm_summary::trend::{Rate, Series, TrendNight};
use shardstorm_summary::{MetricName, Percentile};

use super::{Axis, colour, frame, svg};

const SIZE: (u32, u32) = (380, 170);
const MOST_DATES: usize = 4;
/// With more nights than this, dots would only blur the line.
const MOST_DOTS: usize = 31;

/// Each line has a night's index and its value, and takes the colour of its place.
fn by_night(
    description: &str,
    nights: &[TrendNight],
    y: Axis,
    lines: &[Vec<(usize, f64)>],
) -> Markup {
    let is_one_day =
        nights.first().map(|night| &night.date) == nights.last().map(|night| &night.date);
    let label = |night: usize| {
        let day = nights[night].date.number() % 10_000;
        match is_one_day {
            true => format!("night {}", night + 1),
            false => format!("{:02}-{:02}", day / 100, day % 100),
        }
    };
    let labelled = (0..nights.len()).rev().step_by(nights.len().div_ceil(MOST_DATES).max(1));
    let ticks = labelled.map(|night| (night as f64, label(night))).collect();
    let x = Axis { range: -0.5..nights.len() as f64 - 0.5, ticks };
    svg("chart", description, SIZE, |area| {
        let mut chart = frame(area, (62, 24), x, y)?;
        for (index, line) in lines.iter().enumerate().rev() {
            let points: Vec<_> = line.iter().map(|&(night, value)| (night as f64, value)).collect();
            let dots = points.iter().filter(|_| points.len() <= MOST_DOTS);
            chart.draw_series(dots.map(|&at| Circle::new(at, 3, colour(index).filled())))?;
            chart.draw_series([PathElement::new(points, colour(index).stroke_width(2))])?;
        }
        Ok(())
    })
}

pub(crate) fn rate_by_night(nights: &[TrendNight], rates: &[Rate]) -> Markup {
    let line = rates.iter().enumerate().filter(|(_, rate)| rate.runs > 0);
    let line: Vec<_> = line
        .map(|(night, rate)| (night, rate.runs_with as f64 * 100.0 / rate.runs as f64))
        .collect();
    let top = line.iter().map(|point| point.1).fold(0.5, f64::max) * 1.1;
    let y = Axis::of_share(top, 5, &[0.25, 0.5, 1.0, 2.0, 5.0, 10.0, 25.0]);
    by_night("Share of runs, by night", nights, y, &[line])
}

/// A line for each of [`Percentile::COMPARED`]. A value that is `never` lies above the scale.
pub(crate) fn figure_by_night(nights: &[TrendNight], series: &Series, name: MetricName) -> Markup {
    let points = || {
        series.points.iter().filter_map(|(&night, point)| Some((night, point.figures.get(&name)?)))
    };
    let values = || points().flat_map(|(_, values)| values);
    let least = if name.is_time() { 1e3 } else { 2e6 };
    let top = values().flatten().map(|&value| value as f64).fold(least, f64::max) * 1.05;
    let mut y =
        if name.is_time() { Axis::of_time(0.0..top, 4) } else { Axis::of_size(0.0..top, 4) };
    let never = top * 1.2;
    if values().any(Option::is_none) {
        y.range.end = top * 1.25;
        y.ticks.push((never, "never".to_owned()));
    }
    let lines = (0..Percentile::COMPARED.len()).map(|place| {
        points()
            .map(|(night, values)| (night, values[place].map_or(never, |value| value as f64)))
            .collect()
    });
    let description = format!("Percentiles of {}, by night", name.title());
    by_night(&description, nights, y, &lines.collect::<Vec<_>>())
}
