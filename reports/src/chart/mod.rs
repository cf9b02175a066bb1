//! The figures of a page. No user's text goes through plotters: legends are HTML.
//!
//! Lines and text are drawn in [`INK`], which the style sheet replaces in dark mode.

mod grid;
mod metric;
mod plan;
mod timeline;
mod trend;

use std::ops::Range;

use maud::{Markup, PreEscaped, html};
use plotters::coord::Shift;
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, ValueFormatter};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

pub(crate) use self::grid::{grid, scenario_anchor};
pub(crate) use self::metric::{histogram, percentile_curve};
pub(crate) use self::plan::{by_size, courses, shares};
pub(crate) use self::timeline::{timeline, timeline_file};
pub(crate) use self::trend::{figure_by_night, rate_by_night};
use crate::document::{Block, Text, markup, text};

const INK: RGBColor = RGBColor(0x20, 0x20, 0x20);
const GREY: RGBColor = RGBColor(0x88, 0x88, 0x88);
const ALARM: RGBColor = RGBColor(0xE0, 0x30, 0x30);
/// Okabe and Ito's colours, which most colour-blind readers can tell apart.
const PALETTE: [RGBColor; 6] = [
    RGBColor(0xE6, 0x9F, 0x00),
    RGBColor(0x00, 0x72, 0xB2),
    RGBColor(0x00, 0x9E, 0x73),
    RGBColor(0xCC, 0x79, 0xA7),
    RGBColor(0x56, 0xB4, 0xE9),
    RGBColor(0xD5, 0x5E, 0x00),
];

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<Axis, Axis>>;
type Drawn<T = ()> = Result<T, DrawingAreaErrorKind<std::io::Error>>;

pub(crate) fn colour(index: usize) -> RGBColor {
    PALETTE[index % PALETTE.len()]
}

fn hex(RGBColor(red, green, blue): RGBColor) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}

/// A colour, with what it stands for.
pub(crate) fn key(colour: RGBColor, meaning: impl Into<Text>) -> Text {
    text!("{}{}", Text::swatch(hex(colour)), meaning.into())
}

fn keys(all: impl IntoIterator<Item = (RGBColor, impl Into<Text>)>) -> Markup {
    html! { @for (colour, meaning) in all { span { (markup(&key(colour, meaning))) } } }
}

pub(crate) fn legend(all: impl IntoIterator<Item = (RGBColor, impl Into<Text>)>) -> Block {
    Block::Figure(html! { p.legend { (keys(all)) } })
}

/// Two large charts, side by side, each with its caption.
pub(crate) fn pair(charts: [(Markup, Text); 2]) -> Block {
    captioned("pair", charts)
}

/// Any number of small charts, each with its caption.
pub(crate) fn gallery(charts: impl IntoIterator<Item = (Markup, Text)>) -> Option<Block> {
    let mut charts = charts.into_iter().peekable();
    charts.peek().is_some().then(|| captioned("charts", charts))
}

fn captioned(class: &str, charts: impl IntoIterator<Item = (Markup, Text)>) -> Block {
    Block::Figure(html! {
        div.(class) { @for (chart, caption) in charts { figure { (chart) figcaption { (markup(&caption)) } } } }
    })
}

/// `description` is what a screen reader says.
fn svg(
    class: &str,
    description: &str,
    size: (u32, u32),
    draw: impl FnOnce(&Area) -> Drawn,
) -> Markup {
    let mut text = String::new();
    {
        let area = SVGBackend::with_string(&mut text, size).into_drawing_area();
        draw(&area).and_then(|()| area.present()).expect("drawing into a string cannot fail");
    }
    html! { div class=(class) role="img" aria-label=(description) { (PreEscaped(text)) } }
}

fn font(across: HPos) -> TextStyle<'static> {
    ("sans-serif", 14).into_font().color(&INK).pos(Pos::new(across, VPos::Center))
}

/// A linear axis whose ticks are chosen for it, since round times and sizes are not round numbers.
#[derive(Clone)]
struct Axis {
    range: Range<f64>,
    ticks: Vec<(f64, String)>,
}

impl Axis {
    /// With at most `most` ticks, at multiples of the least of `steps` that allows that.
    fn stepped(
        range: Range<f64>,
        most: u32,
        mut steps: impl Iterator<Item = f64>,
        label: fn(f64) -> String,
    ) -> Self {
        let length = range.end - range.start;
        let step = steps.find(|step| length / step < f64::from(most)).unwrap_or(length);
        let places = (range.start / step).ceil() as i64..=(range.end / step).floor() as i64;
        let ticks = places.map(|place| place as f64 * step).map(|at| (at, label(at))).collect();
        Self { range, ticks }
    }

    fn of_time(range: Range<f64>, most: u32) -> Self {
        Self::stepped(range, most, round_times(), short_time)
    }

    fn of_size(range: Range<f64>, most: u32) -> Self {
        Self::stepped(range, most, round_sizes(), short_size)
    }

    /// From 0 to `top` percent.
    fn of_share(top: f64, most: u32, steps: &[f64]) -> Self {
        Self::stepped(0.0..top, most, steps.iter().copied(), |share| format!("{share}%"))
    }
}

/// In milliseconds.
fn round_times() -> impl Iterator<Item = f64> + Clone {
    let seconds = [0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 30.0];
    let minutes = [1.0, 2.0, 5.0, 10.0, 20.0, 30.0, 60.0, 120.0, 240.0, 480.0];
    let days = (0..8).map(|power| f64::from(86_400 << power));
    seconds.into_iter().chain(minutes.map(|count| count * 60.0)).chain(days).map(|s| s * 1000.0)
}

fn round_sizes() -> impl Iterator<Item = f64> + Clone {
    (20..64).map(|power| 2f64.powi(power))
}

fn short(value: f64, units: &[(f64, &str)]) -> String {
    let fitting = units.iter().find(|(unit, _)| value.abs() >= *unit && value % unit == 0.0);
    match fitting.or(units.last()) {
        Some((unit, name)) if value != 0.0 => {
            format!("{}{name}", (value / unit * 10.0).round() / 10.0)
        }
        _ => "0".to_owned(),
    }
}

fn short_time(millis: f64) -> String {
    short(millis, &[(86_400e3, "d"), (3_600e3, "h"), (60e3, "m"), (1e3, "s")])
}

fn short_size(bytes: f64) -> String {
    let units = [(40, " TiB"), (30, " GiB"), (20, " MiB")];
    short(bytes, &units.map(|(power, name)| (2f64.powi(power), name)))
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (from, to): (i32, i32)) -> i32 {
        let share = (value - self.range.start) / (self.range.end - self.range.start);
        from + (f64::from(to - from) * share.clamp(0.0, 1.0)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let wanted = if hint.weight().allow_light_points() { 0 } else { self.ticks.len() };
        self.ticks.iter().take(wanted).map(|tick| tick.0).collect()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        let tick = self.ticks.iter().find(|tick| tick.0 == *value);
        tick.map(|tick| tick.1.clone()).unwrap_or_default()
    }
}

/// With a grid, and with room for labels at the left and, if `bottom` is above 0, below.
fn frame<'a, 'b>(
    area: &'a Area<'b>,
    (left, bottom): (u32, u32),
    x: Axis,
    y: Axis,
) -> Drawn<Chart<'a, 'b>> {
    let mut chart = ChartBuilder::on(area)
        .margin_top(6)
        .margin_right(16)
        .y_label_area_size(left)
        .x_label_area_size(bottom)
        .build_cartesian_2d(x, y)?;
    chart
        .configure_mesh()
        .bold_line_style(GREY.mix(0.2))
        .axis_style(GREY)
        .set_all_tick_mark_size(3)
        .label_style(font(HPos::Center))
        .draw()?;
    Ok(chart)
}
