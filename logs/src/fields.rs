//! Splits a line into its keys and values, and finds those that are nested in a value.
//!
//! Values keep their escapes, since only numbers and known words are ever taken from them. A JSON
//! parser would not do: keys repeat, and a line may be cut.

use memchr::memchr2;

/// A key with its value. In the text format, the time, the level, the caller and the message have no key.
pub(crate) type Field<'a> = (&'a str, &'a str);

/// The text within the quotes that `text` begins with, and what follows them. If the line is cut
/// there, it is all that is left.
fn quoted(text: &str) -> Option<(&str, &str)> {
    let text = text.strip_prefix('"')?;
    let mut at = 0;
    while let Some(next) = text.as_bytes().get(at..).and_then(|rest| memchr2(b'"', b'\\', rest)) {
        at += next;
        if text.as_bytes()[at] == b'"' {
            return Some((&text[..at], &text[at + 1..]));
        }
        at += 2;
    }
    Some((text, ""))
}

/// A bare value with no end is dropped, as its last digits may be missing.
fn bare(text: &str, ends: [u8; 2]) -> Option<(&str, &str)> {
    Some(text.split_at(memchr2(ends[0], ends[1], text.as_bytes())?))
}

pub(crate) fn of_text(mut rest: &str) -> impl Iterator<Item = Field<'_>> {
    std::iter::from_fn(move || {
        let field = &rest[rest.bytes().position(|byte| byte == b'[')? + 1..];
        let (first, after) = quoted(field).or_else(|| bare(field, *b"=]"))?;
        let Some(value) = after.strip_prefix('=') else {
            rest = after;
            return Some(("", first));
        };
        let (value, after) = quoted(value).or_else(|| bare(value, *b"]]"))?;
        rest = after;
        Some((first, value))
    })
}

/// The keys of a nested object are taken as if they were the line's own.
pub(crate) fn of_json(mut rest: &str) -> impl Iterator<Item = Field<'_>> {
    std::iter::from_fn(move || {
        loop {
            let (key, after) = quoted(&rest[rest.bytes().position(|byte| byte == b'"')?..])?;
            rest = after;
            let Some(value) = after.strip_prefix(':').map(str::trim_start) else { continue };
            let (value, after) = match value.as_bytes().first()? {
                b'"' => quoted(value)?,
                b'{' => continue,
                b'[' => value.split_at(value.find(']')? + 1),
                _ => bare(value, *b",}")?,
            };
            rest = after;
            return Some((key, value));
        }
    })
}

/// The values of `key` in text such as `[id=7] [actions={[node=1]}, {[node=2]}]`.
pub fn values<'a>(text: &'a str, key: &str) -> impl Iterator<Item = &'a str> {
    let after_key =
        text.split('[').filter_map(move |part| part.strip_prefix(key)?.strip_prefix('='));
    after_key.filter_map(|rest| Some(rest.split_once(']')?.0))
}

/// The name, path or number after `label`. `None` if it runs to the end of the text, which may be cut.
pub fn word_after<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    let rest = text.split_once(label)?.1.trim_start();
    let end =
        rest.find(|letter: char| !letter.is_ascii_alphanumeric() && !"_-./+".contains(letter))?;
    Some(&rest[..end]).filter(|word| !word.is_empty())
}

/// As for `memUsage =` in `memUsage = 10.5 MB`.
pub fn number_after(text: &str, label: &str) -> Option<f64> {
    word_after(text, label)?.parse().ok().filter(|number: &f64| number.is_finite())
}
