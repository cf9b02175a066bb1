//! Draws a timeline: lanes of labelled bands, and below them each node's memory.
//!
//! It is not drawn with plotters, which fixes every pixel. Here each place along the time axis is a
//! percentage, so the style sheet can zoom the drawing with no script, and its text keeps its size.

use std::collections::BTreeMap;
use std::ops::Range;

use maud::{Markup, html};
use plotters::prelude::RGBColor;
use shardstorm_types::Bytes;

use super::{ALARM, Axis, GREY, INK, PALETTE, colour, hex, keys};
use crate::document::Block;
use crate::timeline::{Band, COLUMNS, Lane, Mark, RunTimeline, Shade, Timeline, Usage};
use crate::wording::{clock, plural};

const MEMORY: [(&str, RGBColor); 3] =
    [("needed", PALETTE[4]), ("retained", PALETTE[0]), ("reserved by loads", PALETTE[3])];
const TITLE: u32 = 22;
const LANE: u32 = 20;
const AXIS: u32 = 22;
const NODE_NAME: u32 = 16;
const NODE: u32 = 36;
const NAMES_WIDTH: u32 = 128;
/// The widths of plot for which a page has labels and ticks. The style sheet shows the set that fits.
const PAGE_WIDTHS: [f64; 5] = [210.0, 630.0, 850.0, 2000.0, 6000.0];
const FILE_WIDTH: u32 = 760;
/// Of a letter at the size of the labels, on the safe side.
const LETTER: f64 = 7.0;

/// For a page, with its zoom and its legend.
pub(crate) fn timeline(timeline: &Timeline) -> Block {
    let Drawing { names, plot, height } = Canvas { timeline, widths: &PAGE_WIDTHS }.draw();
    Block::Figure(html! {
        figure.timeline {
            // Each form is a group of its own, so all can use one name.
            form.zoom {
                "Zoom "
                @for factor in [1, 3, 9, 27] {
                    label { input type="radio" name="zoom" value=(factor) checked[factor == 1]; (factor) "\u{d7}" }
                }
            }
            div.drawing role="img" aria-label="Timeline of the run" {
                svg.names width=(NAMES_WIDTH) height=(height) { (names) }
                div.pan tabindex="0" { div.plot { svg width="100%" height=(height) { (plot) } } }
            }
            @if timeline.memory_scale > Bytes::ZERO { figcaption {
                div.legend {
                    (keys(MEMORY.map(|(name, colour)| (colour, name))))
                    span { "\u{2500} admission line" }
                    (keys([(ALARM, "failed reads, unserviceable shards")]))
                }
                "Versions that a story names are in colour. Point at a band, or zoom in, for its full label. "
                "All nodes have one memory scale."
                @if timeline.nodes_left_out > 0 {
                    " " (plural(timeline.nodes_left_out as u64, "emptier node")) " left out."
                }
            } }
        }
    })
}

/// A file of its own, on white, since it cannot know the page that will show it.
pub(crate) fn timeline_file(timeline: &Timeline) -> String {
    let Drawing { names, plot, height } = Canvas { timeline, widths: &[FILE_WIDTH.into()] }.draw();
    let (width, whole_height) = (NAMES_WIDTH + FILE_WIDTH + 16, height + 24);
    let file = html! {
        svg xmlns="http://www.w3.org/2000/svg" width=(width) height=(whole_height) viewBox={ "0 0 " (width) " " (whole_height) } {
            rect width="100%" height="100%" fill="#fff" {}
            (names)
            svg x=(NAMES_WIDTH) width=(FILE_WIDTH) height=(height) { (plot) }
            (text_group(html! {
                @for (index, (name, colour)) in (0..).zip(MEMORY) {
                    @let x = NAMES_WIDTH + index * 90;
                    rect x=(x) y=(height + 4) width="11" height="11" fill=(hex(colour)) {}
                    text x=(x + 15) y=(height + 14) { (name) }
                }
                text x=(NAMES_WIDTH + 330) y=(height + 14) { "\u{2500} admission line." }
            }))
        }
    };
    file.into_string() + "\n"
}

fn text_group(inner: Markup) -> Markup {
    html! { g font-family="sans-serif" font-size="12" fill=(hex(INK)) { (inner) } }
}

/// The column of names, which stays in place, and the plot, which is zoomed.
struct Drawing {
    names: Markup,
    plot: Markup,
    height: u32,
}

struct Canvas<'a> {
    timeline: &'a Timeline,
    widths: &'a [f64],
}

impl Canvas<'_> {
    fn draw(&self) -> Drawing {
        let mut rows = Vec::<(Markup, Markup)>::new();
        let mut y = 0;
        for run in &self.timeline.runs {
            let top = y;
            let title = html! { text x="2" y=(y + 15) font-weight="bold" { (run.title) } };
            rows.push((title, html! {}));
            y += TITLE;
            for lane in &run.lanes {
                rows.push(self.lane(lane, y));
                y += LANE;
            }
            rows.push((html! {}, self.axis(top + TITLE..y)));
            y += AXIS;
            for (host, usage) in &run.nodes {
                rows.push(self.node(&host.to_string(), usage, y));
                y += NODE_NAME + NODE;
            }
            rows.push((html! {}, self.marks(run, top..y)));
            y += TITLE / 2;
        }
        Drawing {
            names: text_group(html! { @for (name, _) in &rows { (name) } }),
            plot: text_group(html! { @for (_, plot) in &rows { (plot) } }),
            height: y,
        }
    }

    fn share(&self, at_ms: i64) -> f64 {
        let Range { start, end } = self.timeline.window;
        ((at_ms - start) as f64 / (end - start) as f64).clamp(0.0, 1.0)
    }

    /// The classes that show something at these of the widths. A file has only one, and needs none.
    fn classes(&self, levels: &[usize]) -> Option<String> {
        let own = levels.iter().map(|level| format!(" z{level}"));
        (levels.len() < self.widths.len()).then(|| format!("z{}", own.collect::<String>()))
    }

    fn lane(&self, lane: &Lane, y: u32) -> (Markup, Markup) {
        let name = html! { text x=(NAMES_WIDTH - 6) y=(y + 14) text-anchor="end" { (lane.name) } };
        (name, html! { @for band in &lane.bands { (self.band(band, y)) } })
    }

    fn band(&self, band: &Band, y: u32) -> Markup {
        let from = self.share(band.time.start);
        let length = (self.share(band.time.end) - from).max(1.0 / COLUMNS as f64);
        let (fill, opacity) = match band.shade {
            Shade::Named(number) => (colour(number - 1), 0.6),
            Shade::Unnamed => (GREY, 0.25),
            Shade::Fault => (GREY, 0.5),
            Shade::FailedReads => (ALARM, 0.6),
            Shade::Ended => (GREY, 0.08),
        };
        let mut shown = BTreeMap::<&String, Vec<usize>>::new();
        for (level, width) in self.widths.iter().enumerate() {
            let fits =
                |label: &&String| label.chars().count() as f64 * LETTER + 2.0 <= length * width;
            if let Some(label) = band.labels.iter().find(fits) {
                shown.entry(label).or_default().push(level);
            }
        }
        let (x, width) = (percent(from), percent(length));
        html! {
            g {
                title { (band.labels[0]) ", " (clock(band.time.start)) " to " (clock(band.time.end)) }
                rect x=(x) y=(y + 1) width=(width) height=(LANE - 2) fill=(hex(fill)) opacity=(opacity) {}
                @for seam in band.seams.iter().map(|&at| percent(self.share(at))) {
                    line x1=(seam) x2=(seam) y1=(y + 1) y2=(y + 5) stroke=(hex(GREY)) {}
                }
                @if band.is_down { rect x=(x) y=(y + LANE - 4) width=(width) height="3" fill=(hex(ALARM)) {} }
                @for (label, levels) in shown {
                    text class=[self.classes(&levels)] x=(percent(from + length / 2.0)) y=(y + 14) text-anchor="middle" { (label) }
                }
            }
        }
    }

    /// A grid over the lanes, with its times below them.
    fn axis(&self, lanes: Range<u32>) -> Markup {
        let Range { start, end } = self.timeline.window;
        html! {
            @for (level, width) in self.widths.iter().enumerate() {
                g class=[self.classes(&[level])] {
                    @for (at, _) in Axis::of_time(start as f64..end as f64, (width / 60.0).min(40.0) as u32 + 1).ticks {
                        @let (share, label) = (self.share(at as i64), clock(at as i64));
                        @let x = percent(share);
                        line x1=(x) x2=(x) y1=(lanes.start) y2=(lanes.end + 3) stroke=(hex(GREY)) opacity="0.25" {}
                        text x=(x) y=(lanes.end + 15) text-anchor=(anchor(share, 20.0 / width)) { (label.trim_end_matches(".0")) }
                    }
                }
            }
        }
    }

    fn node(&self, name: &str, usage: &[Option<Usage>], y: u32) -> (Markup, Markup) {
        let scale = self.timeline.memory_scale;
        let top = y + NODE_NAME;
        let highest_line = usage.iter().flatten().map(|usage| usage.admission_line).max();
        let line = highest_line.filter(|&line| line > scale);
        let names = html! {
            text x="2" y=(y + 12) { (name) }
            g text-anchor="end" font-size="10" {
                text x=(NAMES_WIDTH - 6) y=(top + 9) { (scale) }
                text x=(NAMES_WIDTH - 6) y=(top + NODE) { "0" }
            }
        };
        let layers: [fn(Usage) -> Bytes; 3] =
            [|u| u.needed, |u| u.needed + u.retained, Usage::total];
        let height =
            |bytes: Bytes| (100.0 - bytes.0 as f64 * 100.0 / scale.0 as f64).round() as i64;
        let plot = html! {
            @if let Some(line) = line { text x="2" y=(y + 13) font-size="10" { "admission line at " (line) } }
            svg y=(top) height=(NODE) width="100%" viewBox={ "0 0 " (COLUMNS) " 100" } preserveAspectRatio="none" {
                rect width=(COLUMNS) height="100" fill=(hex(GREY)) opacity="0.1" {}
                @for (layer, (_, fill)) in layers.into_iter().zip(MEMORY).rev() {
                    @let heights = stretches(usage, |usage| height(usage.map(layer).unwrap_or_default()));
                    path d={ "M0 100" @for (columns, y) in heights { "V" (y) "H" (columns.end) } "V100z" } fill=(hex(fill)) {}
                }
                @let lines = stretches(usage, |usage| usage.map(|usage| height(usage.admission_line)));
                path d={ "M0 0" @for (columns, y) in lines { @if let Some(y @ 0..) = y { "M" (columns.start) " " (y) "H" (columns.end) } } }
                    fill="none" stroke=(hex(INK)) vector-effect="non-scaling-stroke" {}
            }
        };
        (names, plot)
    }

    fn marks(&self, run: &RunTimeline, rows: Range<u32>) -> Markup {
        html! {
            @for Mark { at_ms, is_failure, label } in &run.marks {
                @let (share, ink) = (self.share(*at_ms), hex(if *is_failure { ALARM } else { INK }));
                @let x = percent(share);
                line x1=(x) x2=(x) y1=(rows.start + TITLE - 3) y2=(rows.end) stroke=(ink)
                    stroke-width=(if *is_failure { 2 } else { 1 }) stroke-dasharray=[(!is_failure).then_some("4 3")] {}
                @if let Some(label) = label {
                    text x=(x) y=(rows.start + 15) fill=(ink) text-anchor=(anchor(share, 0.32)) { (label) }
                }
            }
        }
    }
}

fn percent(share: f64) -> String {
    format!("{:.2}%", share * 100.0)
}

/// Keeps a text that is within `margin` of an edge inside the plot.
fn anchor(share: f64, margin: f64) -> &'static str {
    match share {
        _ if share < margin => "start",
        _ if share > 1.0 - margin => "end",
        _ => "middle",
    }
}

/// Each stretch of columns that have the same value.
fn stretches<T: Copy + PartialEq>(
    usage: &[Option<Usage>],
    value: impl Fn(Option<Usage>) -> T,
) -> Vec<(Range<usize>, T)> {
    let values = usage.iter().map(|&usage| value(usage)).collect::<Vec<_>>();
    let mut end = 0;
    let stretches = values.chunk_by(|one, other| one == other).map(|same| {
        end += same.len();
        (end - same.len()..end, same[0])
    });
    stretches.collect()
}
