//! The forms of values: numbers, sizes, durations, names, and lists of those.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use serde_json::{Value as Json, json};
use shardstorm_types::{Bytes, ResourceGroup, Signature};
use strum::VariantNames;

use super::{Neutral, Optional, Required, WithDefault};
use crate::document::{Node, Value};
use crate::error::{Problem, Result, quoted};
use crate::limits;
use crate::number::{Number, NumberError, plain_size};
use crate::syntax::{self, exact_time, word};

/// The resolution of the simulated clock.
pub(crate) const TICK: Duration = Duration::from_millis(1);

/// How a value is read, written and described, bounds included.
pub(crate) trait Form: Copy {
    type Value;
    fn read(self, node: &Node) -> Result<Self::Value>;
    fn write(self, value: &Self::Value) -> String;
    fn schema(self) -> Json;

    /// Refuses what only a scenario may write.
    fn check_in_case(self, _node: &Node) -> Result<()> {
        Ok(())
    }

    fn required(self) -> Required<Self> {
        Required(self)
    }

    fn optional(self) -> Optional<Self> {
        Optional(self)
    }

    fn or<D: Into<Self::Value>>(self, default: D) -> WithDefault<Self, D> {
        WithDefault { form: self, default, is_placeholder: false }
    }

    fn or_neutral<D: Into<Self::Value>>(self, none: D) -> Neutral<Self, D> {
        Neutral(self.or(none))
    }

    /// For a default that follows from other tables, and is put in once those have been read.
    fn or_for_now<D: Into<Self::Value>>(self, placeholder: D) -> WithDefault<Self, D> {
        WithDefault { form: self, default: placeholder, is_placeholder: true }
    }
}

/// Makes a form from its three functions.
pub(crate) fn form<T>(
    read: impl Fn(&Node) -> Result<T> + Copy,
    write: impl Fn(&T) -> String + Copy,
    schema: impl Fn() -> Json + Copy,
) -> impl Form<Value = T> {
    Functions(read, write, schema)
}

#[derive(Clone, Copy)]
struct Functions<R, W, S>(R, W, S);

impl<T, R, W, S> Form for Functions<R, W, S>
where
    R: Fn(&Node) -> Result<T> + Copy,
    W: Fn(&T) -> String + Copy,
    S: Fn() -> Json + Copy,
{
    type Value = T;

    fn read(self, node: &Node) -> Result<T> {
        self.0(node)
    }

    fn write(self, value: &T) -> String {
        self.1(value)
    }

    fn schema(self) -> Json {
        self.2()
    }
}

/// `base` with one more test of each value that is read.
pub(crate) fn checked<F: Form>(
    base: F,
    check: impl Fn(&F::Value, &Node) -> Result<()> + Copy,
) -> impl Form<Value = F::Value> {
    let read = move |node: &Node| base.read(node).and_then(|v| check(&v, node).map(|()| v));
    form(read, move |value| base.write(value), move || base.schema())
}

/// Numbers may be in quotes, since Milvus's own files and templating tools often add them.
fn finite(node: &Node) -> Option<f64> {
    let number = match &node.value {
        Value::Number(number) => Some(*number),
        Value::Text(text) => Number::plain(text).map(Number::to_f64),
        _ => None,
    };
    number.filter(|number| number.is_finite())
}

/// `what` says in messages what the number is, as in `a number of seconds`.
pub(crate) fn number_of(what: &'static str, least: f64, most: f64) -> impl Form<Value = f64> {
    let read = move |node: &Node| match finite(node).ok_or_else(|| node.expected(what))? {
        number if number < least => Err(node.expected(&format!("{what} of at least {least}"))),
        number if number > most => Err(node.expected(&format!("{what} up to the limit of {most}"))),
        number => Ok(number),
    };
    let schema = move || json!({ "type": "number", "minimum": least, "maximum": most });
    form(read, f64::to_string, schema)
}

pub(crate) fn number(least: f64, most: f64) -> impl Form<Value = f64> {
    number_of("a number", least, most)
}

/// For a value that is seldom a fraction. Nobody ends decimals in a zero there, as in `30.000`.
pub(crate) fn check_no_thousands_mark(node: &Node) -> Result<()> {
    match &node.value {
        Value::Text(text)
            if text.ends_with('0') && Number::parse(text, None) == Err(NumberError::Ambiguous) =>
        {
            let message = format!("{} seems to have a thousands mark", quoted(text));
            Err(node.origin.problem(message).help("write only the digits"))
        }
        _ => Ok(()),
    }
}

/// A whole number that may be too large for a [`count`].
pub(crate) fn whole_number_of(what: &'static str, least: f64, most: f64) -> impl Form<Value = f64> {
    let number = number_of(what, least, most);
    let read = move |node: &Node| {
        check_no_thousands_mark(node)?;
        match number.read(node)? {
            number if number.fract() == 0.0 => Ok(number),
            _ => Err(node.expected("a whole number")),
        }
    };
    form(read, f64::to_string, move || number.schema())
}

pub(crate) fn count(least: u32, most: u32) -> impl Form<Value = u32> {
    let number = whole_number_of("a whole number", least.into(), most.into());
    let read = move |node: &Node| number.read(node).map(|number| number as u32);
    let schema = move || json!({ "type": "integer", "minimum": least, "maximum": most });
    form(read, u32::to_string, schema)
}

pub(crate) fn share() -> impl Form<Value = f64> {
    let read = |node: &Node| {
        let share = finite(node).filter(|share| (0.0..=1.0).contains(share));
        share.ok_or_else(|| node.expected("a share from 0 to 1").help("a quarter is 0.25"))
    };
    form(read, f64::to_string, || number(0.0, 1.0).schema())
}

pub(crate) fn positive_share() -> impl Form<Value = f64> {
    let read = |node: &Node| {
        let share = Some(share().read(node)?).filter(|&share| share > 0.0);
        share.ok_or_else(|| node.expected("a share above 0"))
    };
    form(read, f64::to_string, || json!({ "type": "number", "exclusiveMinimum": 0, "maximum": 1 }))
}

pub(crate) fn flag() -> impl Form<Value = bool> {
    let read = |node: &Node| {
        let flag = match &node.value {
            Value::Flag(flag) => Some(*flag),
            Value::Text(text) => text.trim().to_lowercase().parse().ok(),
            _ => None,
        };
        flag.ok_or_else(|| node.expected("`true` or `false`"))
    };
    form(read, bool::to_string, || json!({ "type": "boolean" }))
}

/// JSON Schema cannot bound a quantity with a unit, so the bounds go into its title.
fn quantity_schema(example: &str, least: &str, most: &str) -> Json {
    json!({ "type": "string", "title": format!("From {least} to {most}"), "examples": [example] })
}

pub(crate) fn size(least: Bytes) -> impl Form<Value = Bytes> {
    let read = move |node: &Node| {
        let size = match &node.value {
            Value::Text(text) => plain_size(text),
            Value::Number(number) => plain_size(&number.to_string()),
            _ => None,
        };
        let size = size.ok_or_else(|| {
            node.expected("a size with a unit, such as \"512MiB\"")
                .help("the units are B, KiB, MiB, GiB and TiB, or kB, MB, GB and TB")
        })?;
        check_size(node, size, least)
    };
    let schema = move || quantity_schema("256MiB", &syntax::size(least), "\"1PiB\"");
    form(read, |&size| syntax::size(size), schema)
}

pub(crate) fn rate(least: Bytes) -> impl Form<Value = Bytes> {
    let read = move |node: &Node| {
        let amount = node.text().ok().and_then(|text| {
            let (amount, per) = text.split_once('/')?;
            // `Mb/s` and `Gb/s` usually mean bits, and a guess could be wrong eightfold.
            let is_bits = ["Kb", "Mb", "Gb", "Tb"].iter().any(|unit| amount.trim().ends_with(unit));
            (per.trim().eq_ignore_ascii_case("s") && !is_bits).then(|| plain_size(amount))?
        });
        let amount = amount.ok_or_else(|| node.expected("bytes a second, such as \"300MB/s\""))?;
        check_size(node, amount, least)
    };
    let schema = move || quantity_schema("300MB/s", &syntax::rate(least), "\"1PiB/s\"");
    form(read, |&rate| syntax::rate(rate), schema)
}

fn check_size(node: &Node, size: Bytes, least: Bytes) -> Result<Bytes> {
    match size {
        size if size < least => Err(node.expected(&format!("at least {least}"))),
        size if size > limits::SIZE => Err(node.expected("a size up to the limit of 1 PiB")),
        size => Ok(size),
    }
}

pub(crate) fn duration(least: Duration) -> impl Form<Value = Duration> {
    let read = move |node: &Node| {
        let duration = match &node.value {
            Value::Number(0.0) => Some(Duration::ZERO),
            // A capital `M` would be read as months.
            Value::Text(text) if !text.contains('M') => {
                let words: Vec<_> = text.split_whitespace().collect();
                humantime::parse_duration(&words.join(" ")).ok()
            }
            _ => None,
        };
        match duration {
            None => Err(node
                .expected("a duration with a unit, such as \"90s\" or \"1m30s\"")
                .help("the units are ms, s, m, h and d")),
            Some(time) if time > limits::TIME => {
                Err(node.expected("a duration up to the limit of 30 days"))
            }
            Some(time) if time.subsec_nanos() % 1_000_000 != 0 => {
                Err(node.expected("whole milliseconds").help("the simulated clock is no finer"))
            }
            Some(time) if time < least => {
                Err(node.expected(&format!("at least {}", exact_time(least))))
            }
            Some(time) => Ok(time),
        }
    };
    let schema = move || quantity_schema("30s", &syntax::time(least), "\"30d\"");
    form(read, |&time| syntax::time(time), schema)
}

/// A duration that may be zero.
pub(crate) fn time() -> impl Form<Value = Duration> {
    duration(Duration::ZERO)
}

pub(crate) fn text() -> impl Form<Value = String> {
    let read = |node: &Node| node.text().map(str::to_owned);
    form(read, |text| syntax::text(text), || json!({ "type": "string" }))
}

/// A name that the user makes up.
pub(crate) fn label() -> impl Form<Value = String> {
    checked(text(), |text, node| match text.chars().count() {
        _ if text.trim().is_empty() => Err(node.origin.problem("a name cannot be empty")),
        ..=limits::NAME_LENGTH => Ok(()),
        _ => Err(node.origin.problem("this name is past the limit of 255 characters")),
    })
}

pub(crate) fn resource_group() -> impl Form<Value = ResourceGroup> {
    let read = |node: &Node| Ok(ResourceGroup::named(&label().read(node)?));
    form(read, |group| syntax::text(&group.to_string()), || text().schema())
}

/// One of an enum's names. `what` says in messages what they are names of.
pub(crate) fn name<T>(what: &'static str) -> impl Form<Value = T>
where
    T: FromStr + Display + VariantNames,
{
    let read = move |node: &Node| {
        let text = node.text()?;
        text.parse().map_err(|_| unknown(node, what, text, T::VARIANTS))
    };
    form(read, |name| word(name), || json!({ "enum": T::VARIANTS }))
}

pub(crate) fn signature() -> impl Form<Value = Signature> {
    let all = || Signature::all().map(String::from).collect::<Vec<_>>();
    let read = move |node: &Node| {
        let text = node.text()?;
        text.parse().map_err(|_| unknown(node, "finding", text, &all()))
    };
    form(read, |signature| word(signature), move || json!({ "enum": all() }))
}

pub(crate) fn unknown<S: AsRef<str>>(node: &Node, what: &str, given: &str, valid: &[S]) -> Problem {
    node.origin.problem(format!("unknown {what} {}", quoted(given))).suggest(given, valid)
}

pub(crate) fn list<F: Form>(item: F) -> impl Form<Value = Vec<F::Value>> {
    form(
        move |node| node.list()?.iter().map(|node| item.read(node)).collect(),
        move |items: &Vec<_>| syntax::list(items.iter().map(|value| item.write(value))),
        move || list_schema(item.schema()),
    )
}

pub(crate) fn list_schema(item: Json) -> Json {
    json!({ "type": "array", "items": item })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Origin;

    fn read<F: Form>(form: F, text: &str) -> Option<F::Value> {
        form.read(&Node::parse_option(text, &Origin::at(0), &Origin::at(0)).unwrap()).ok()
    }

    #[test]
    fn sizes_read_alike_in_every_spelling() {
        for text in ["8GiB", "8Gi", "8 GiB", "8gib", "8\u{a0}GiB", "8192MiB", "8589934592"] {
            assert_eq!(read(size(Bytes::ZERO), text), Some(Bytes::gib(8)), "{text}");
        }
        assert_eq!(read(size(Bytes::ZERO), "1.5GB"), Some(Bytes(1_500_000_000)));
    }

    #[test]
    fn doubtful_sizes_are_refused() {
        for text in ["16", "5m", "8s", "-1GiB", "1,5GiB", "2PiB", "8GiB/s", "nan", "1e30"] {
            assert_eq!(read(size(Bytes::ZERO), text), None, "{text}");
        }
    }

    #[test]
    fn a_rate_is_bytes_a_second() {
        assert_eq!(read(rate(Bytes(1)), "300 MB / s"), Some(Bytes(300_000_000)));
        for text in ["300MB", "300Mb/s", "300MB/m", "0MB/s"] {
            assert_eq!(read(rate(Bytes(1)), text), None, "{text}");
        }
    }

    #[test]
    fn durations_read_alike_in_every_spelling() {
        for text in ["90s", "1m30s", "1m 30s", "1.5m", "90 s", "90\u{a0}s", "90000ms", "0.025h"] {
            assert_eq!(read(time(), text), Some(Duration::from_secs(90)), "{text}");
        }
        assert_eq!(read(time(), "1.5h"), Some(Duration::from_secs(5400)));
    }

    #[test]
    fn doubtful_durations_are_refused() {
        for text in ["90", "0.5M", "-1s", "31d", "500us", "1GiB", "00:01:30", "1,5h"] {
            assert_eq!(read(time(), text), None, "{text}");
        }
    }
}
