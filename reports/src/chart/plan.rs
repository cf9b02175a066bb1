//! The charts of a capacity plan.

use maud::html;
use plotters::prelude::*;
use shardstorm_summary::plan::{Course, Sample};
use shardstorm_types::Bytes;

use super::{ALARM, Axis, GREY, PALETTE, colour, frame, gallery, key, keys, pair, svg};
use crate::document::{Block, Text, text};

/// For the parts of a node's memory, in order. Those that a timeline has too keep their colours.
const PARTS: [RGBColor; 6] = [PALETTE[4], PALETTE[1], PALETTE[0], PALETTE[3], PALETTE[2], GREY];

/// One bar, with its legend.
pub(crate) fn shares(parts: [(&str, Bytes); 6]) -> Block {
    const SIZE: (u32, u32) = (980, 40);
    let scale = f64::from(SIZE.0) / parts.iter().map(|part| part.1.0 as f64).sum::<f64>().max(1.0);
    let bar = svg("bar", "The fullest node's memory", SIZE, |area| {
        let mut left = 0.0;
        parts.iter().zip(PARTS).try_for_each(|((_, bytes), colour)| {
            let from = left as i32;
            left += bytes.0 as f64 * scale;
            area.draw(&Rectangle::new([(from, 0), (left as i32, SIZE.1 as i32)], colour.filled()))
        })
    });
    let names = PARTS.into_iter().zip(parts.map(|(name, _)| name));
    Block::Figure(html! { figure { (bar) figcaption.legend { (keys(names)) } } })
}

/// Today's run and that with the advice, as far as there are any.
type Sides = [Option<Course>; 2];

/// Reads during the upgrade, and memory against the level at which loads are refused.
pub(crate) fn courses(upgrade: &Sides, (memory, caption): (&Sides, Text)) -> Option<Block> {
    const SIDES: [(RGBColor, &str); 2] = [(PALETTE[5], "today"), (PALETTE[1], "after")];
    let chart = |sides: &Sides,
                 caption: Text,
                 limit: Option<u8>,
                 line: fn(&Course) -> Vec<Option<u8>>| {
        let end = sides
            .iter()
            .flatten()
            .map(|own| own.step_ms * own.fullest_percent.len() as u64)
            .max()? as f64;
        let description =
            if limit.is_some() { "Memory over time" } else { "Answered reads over time" };
        let figure = svg("chart", description, (380, 150), |area| {
            let mut chart = frame(
                area,
                (50, 24),
                Axis::of_time(0.0..end, 5),
                Axis::of_share(105.0, 5, &[25.0]),
            )?;
            let limit = limit
                .map(|level| PathElement::new([(0.0, level.into()), (end, level.into())], ALARM));
            chart.draw_series(limit)?;
            // Today's line is the wider, so that it shows where the two agree.
            for ((course, (colour, _)), width) in sides.iter().zip(SIDES).zip([4, 2]) {
                let Some(course) = course else { continue };
                let point = |(step, value): (u64, Option<u8>)| {
                    Some(((step * course.step_ms) as f64, f64::from(value?)))
                };
                let points: Vec<_> = (0..).zip(line(course)).filter_map(point).collect();
                chart.draw_series([PathElement::new(points, colour.stroke_width(width))])?;
            }
            Ok(())
        });
        let shown =
            SIDES.into_iter().zip(sides).filter(|(_, own)| own.is_some()).map(|(side, _)| side);
        let names =
            shown.chain(limit.map(|_| (ALARM, "limit"))).map(|(colour, name)| key(colour, name));
        Some((figure, text!("{}. {}", caption, Text::join(names, " "))))
    };
    let limit = memory.iter().flatten().next().map(|own| own.limit_percent);
    let reads = chart(upgrade, "Reads answered during the upgrade".into(), None, |own| {
        own.answered_percent.clone()
    });
    let memory = chart(memory, caption, limit, |own| {
        own.fullest_percent.iter().copied().map(Some).collect()
    });
    match (reads, memory) {
        (Some(reads), Some(memory)) => Some(pair([reads, memory])),
        (reads, memory) => gallery(reads.or(memory)),
    }
}

/// Success, and p99 convergence, along whichever of nodes and memory differs.
pub(crate) fn by_size(curve: &[Sample]) -> Option<Block> {
    let [first, .., last] = curve else { return None };
    let is_of_nodes = first.size.nodes != last.size.nodes;
    let place = |sample: &Sample| {
        if is_of_nodes { sample.size.nodes.into() } else { sample.size.memory.0 as f64 }
    };
    let range = place(first) * 0.9..place(last) * 1.05 + 0.1;
    let powers = (0..10).map(|power| f64::from(1 << power));
    let (x, along) = match is_of_nodes {
        true => (Axis::stepped(range, 8, powers, |n| n.to_string()), "nodes"),
        false => (Axis::of_size(range, 5), "memory of each node"),
    };
    let chart = |caption: String, y: Axis, height: &dyn Fn(&Sample) -> Option<f64>| {
        let figure = svg("chart", &caption, (380, 190), |area| {
            let mut chart = frame(area, (50, 24), x.clone(), y)?;
            let points =
                curve.iter().filter_map(|sample| Some((sample, (place(sample), height(sample)?))));
            let line: Vec<_> = points.clone().map(|(_, at)| at).collect();
            chart.draw_series([PathElement::new(line, colour(1))])?;
            let dots = points.map(|(sample, at)| {
                let fill = if sample.passed == sample.runs { colour(1) } else { ALARM };
                Circle::new(at, 4, fill.filled())
            });
            chart.draw_series(dots).map(drop)
        });
        (figure, caption.into())
    };
    let slowest = curve.iter().filter_map(|sample| sample.p99_convergence_ms);
    let slowest = slowest.fold(1000, u64::max) as f64;
    let never = slowest * 1.3;
    let mut times = Axis::of_time(0.0..slowest * 1.1, 5);
    times.range.end = slowest * 1.4;
    times.ticks.push((never, "never".to_owned()));
    let passing = |own: &Sample| Some(own.passed as f64 * 100.0 / own.runs as f64);
    let p99 = |own: &Sample| {
        own.p99_convergence_ms.map(|ms| ms as f64).or((own.passed < own.runs).then_some(never))
    };
    Some(pair([
        chart(format!("Runs that pass, by {along}"), Axis::of_share(105.0, 5, &[25.0]), &passing),
        chart(format!("p99 convergence, by {along}"), times, &p99),
    ]))
}
