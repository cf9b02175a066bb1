//! The charts of a capacity plan.

use maud::html;
use plotters::prelude::*;
use shardstorm_summary::plan::Sample;
use shardstorm_types::Bytes;

use super::{ALARM, Axis, GREY, PALETTE, colour, frame, keys, pair, svg};
use crate::document::Block;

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
