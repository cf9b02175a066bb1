//! One line of Milvus's, taken apart.

use std::str::FromStr;

use crate::fields::{self, Field};
use crate::head::{Format, Head, Level, LogTime, Stamp};
use crate::message::Message;
use crate::phrase::{self, Phrase};

#[derive(Debug)]
pub struct Record<'a> {
    /// A client's error has none, since its zone is unknown.
    pub time: Option<LogTime>,
    pub level: Level,
    /// As in `task/executor.go:300`. It is empty in a client's error.
    pub caller: &'a str,
    pub message: Option<Message>,
    pub phrase: Option<Phrase>,
    /// The message as the table has it, or else the phrase. It holds nothing of the user's.
    pub words: &'static str,
    /// The message as it was written.
    pub text: &'a str,
    pub error: &'a str,
    fields: Vec<Field<'a>>,
}

impl<'a> Record<'a> {
    /// `None` unless the line has a known message, or is a warning with a known phrase.
    pub fn parse(line: &'a str) -> Option<Self> {
        let stamp = Stamp::find(line.as_bytes())?;
        let head = Head::of(line.as_bytes(), stamp)?;
        if head.row.is_none() && head.level < Level::Warn {
            return None;
        }
        let mut fields = Vec::with_capacity(16);
        let (caller, text) = match head.format {
            Format::Text => {
                fields.extend(fields::of_text(&line[head.caller.end - 1..]));
                (&line[head.caller], fields.first().map(|field| field.1))
            }
            Format::Json => {
                fields.extend(fields::of_json(&line[head.start..]));
                let first = |key| fields.iter().find(|field| field.0 == key).map(|field| field.1);
                (first("caller").unwrap_or_default(), first("message"))
            }
        };
        // Phrases are sought nowhere else, since a filter or a name may hold any words.
        let text = text.unwrap_or_default();
        let error = fields.iter().rfind(|field| ["error", "err", "reason"].contains(&field.0));
        let error = error.map_or("", |field| field.1);
        let phrase = phrase::innermost([text, error]);
        Some(Self {
            time: Some(stamp.time),
            level: head.level,
            caller,
            message: head.row.map(|row| row.1),
            phrase: phrase.map(|row| row.1),
            words: head.row.map(|row| row.0).or(phrase.map(|row| row.0))?,
            text,
            error,
            fields,
        })
    }

    /// A client's error, or the end of a line whose start is cut off.
    pub(crate) fn of_fragment(text: &'a str) -> Option<Self> {
        let (words, phrase) = phrase::innermost([text, ""])?;
        Some(Self {
            time: None,
            level: Level::Error,
            caller: "",
            message: None,
            phrase: Some(phrase),
            words,
            text: "",
            error: text,
            fields: fields::of_text(text).collect(),
        })
    }

    /// Of a repeated key, the last is the line's own. The others come from its logger.
    pub fn value(&self, key: &str) -> Option<&'a str> {
        self.fields.iter().rfind(|field| field.0 == key).map(|field| field.1)
    }

    /// The first of `keys` that the line has with such a value.
    pub fn get<T: FromStr>(&self, keys: &[&str]) -> Option<T> {
        keys.iter().find_map(|key| self.value(key)?.parse().ok())
    }

    /// A list such as `[1,2]`.
    pub fn ids(&self, key: &str) -> impl Iterator<Item = u64> + use<'a> {
        let list = self.value(key).unwrap_or_default().trim_start_matches('[');
        // Each id must have its end, since the line may be cut.
        let ended = list.split_inclusive([',', ' ', ']']);
        ended.filter_map(|id| id.strip_suffix([',', ' ', ']'])?.parse().ok())
    }
}
