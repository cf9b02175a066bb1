//! The start of a line: its time, its level and its message. Every line passes through here.

use std::ops::Range;

use chrono::NaiveDate;
use memchr::{memchr, memchr_iter, memmem};

use crate::message::{self, Message};

/// Milliseconds since 1970, in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogTime(pub i64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Debug,
    Info,
    Warn,
    /// Or worse.
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Text,
    Json,
}

/// Where a line's own time is, whatever comes before it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stamp {
    pub(crate) at: usize,
    pub(crate) time: LogTime,
}

pub(crate) struct Head {
    pub(crate) format: Format,
    /// Where Milvus's own text begins.
    pub(crate) start: usize,
    pub(crate) level: Level,
    pub(crate) caller: Range<usize>,
    pub(crate) row: Option<(&'static str, Message)>,
}

/// The length of `2026/03/04 10:00:00.795 +00:00`.
const STAMP: usize = 30;

impl LogTime {
    fn parse(text: &[u8; STAMP]) -> Option<Self> {
        if [text[7], text[10], text[13], text[19], text[23]] != *b"/ :. " {
            return None;
        }
        let number = |digits: Range<usize>| {
            let next = |sum, digit: &u8| Some(sum * 10 + char::from(*digit).to_digit(10)?);
            text[digits].iter().try_fold(0, next)
        };
        let date = NaiveDate::from_ymd_opt(number(0..4)? as i32, number(5..7)?, number(8..10)?)?;
        let zone = i64::from(number(25..27)? * 60 + number(28..30)?);
        let local = i64::from(date.to_epoch_days()) * 1440
            + i64::from(number(11..13)? * 60 + number(14..16)?);
        let minutes = if text[24] == b'-' { local + zone } else { local - zone };
        Some(Self(minutes * 60_000 + i64::from(number(17..19)? * 1000 + number(20..23)?)))
    }
}

impl Stamp {
    /// The time in a field follows `=`, and is passed over.
    pub(crate) fn find(line: &[u8]) -> Option<Self> {
        let stamp = |at: usize| {
            let before = &line[..at];
            let ends: [&[u8]; 5] =
                [b"[", br#""time":""#, br#""time": ""#, br#"\"time\":\""#, br#"""time"":"""#];
            if !ends.iter().any(|end| before.ends_with(end)) {
                return None;
            }
            Some(Self { at, time: LogTime::parse(line[at..].first_chunk()?)? })
        };
        if line.first() == Some(&b'[')
            && let Some(first) = stamp(1)
        {
            return Some(first);
        }
        memchr_iter(b'/', line).find_map(|slash| stamp(slash.checked_sub(4)?))
    }
}

impl Head {
    /// `None` if the line ends before its message.
    pub(crate) fn of(line: &[u8], stamp: Stamp) -> Option<Self> {
        if line[stamp.at - 1] == b'[' { Self::of_text(line, stamp) } else { Self::of_json(line) }
    }

    fn of_text(line: &[u8], stamp: Stamp) -> Option<Self> {
        let next = |from: usize| Some(from + memchr(b'[', line.get(from..)?)? + 1);
        let level = next(stamp.at + STAMP)?;
        let mut caller = next(level)?;
        let mut message = next(caller)?;
        // A named logger has its name before the caller.
        if memchr(b':', &line[caller..message]).is_none() {
            (caller, message) = (message, next(message)?);
        }
        let words = &line[message..];
        Some(Self {
            format: Format::Text,
            start: stamp.at - 1,
            level: level_at(&line[level..]),
            caller: caller..message,
            row: message::find(words.strip_prefix(b"\"").unwrap_or(words)),
        })
    }

    fn of_json(line: &[u8]) -> Option<Self> {
        let value = |key: &[u8]| {
            // A short search is quicker without the set-up of `memmem`.
            let quote = memchr_iter(b'"', line).find(|&quote| line[quote..].starts_with(key))?;
            let after = quote + key.len();
            Some(after + memchr(b'"', &line[after..])? + 1)
        };
        let (level, message) = (value(b"\"level\":")?, value(b"\"message\":")?);
        let start = match line[0] {
            b'{' => 0,
            _ => memmem::rfind(&line[..level.min(message)], b"{\"")?,
        };
        Some(Self {
            format: Format::Json,
            start,
            level: level_at(&line[level..]),
            caller: 0..0,
            row: message::find(&line[message..]),
        })
    }
}

fn level_at(word: &[u8]) -> Level {
    match word.first().map(u8::to_ascii_uppercase) {
        Some(b'D') => Level::Debug,
        Some(b'W') => Level::Warn,
        Some(b'E' | b'F' | b'P') => Level::Error,
        _ => Level::Info,
    }
}
