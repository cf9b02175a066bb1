//! Makes items of one file's lines. A broken line is joined again first.

use memchr::memmem;
use shardstorm_types::{Bytes, MilvusVersion};

use crate::head::{Head, Level, LogTime, Stamp};
use crate::names::{in_prefix, is_milvus};
use crate::phrase::{self, Phrase};
use crate::pod::{Container, Description, version_in};
use crate::record::Record;
use crate::wrapping;

/// A line is joined from no more pieces than this. A cut one is followed by any text.
const MOST_PIECES: u32 = 64;

#[derive(Debug)]
pub enum Item<'a> {
    Record(Record<'a>),
    /// This and the next are from the banner that a process prints as it starts.
    Version(MilvusVersion),
    TotalMemory(Bytes),
    Container(Container),
    Panic,
}

#[derive(Debug)]
pub struct Entry<'a> {
    /// Counted from 1.
    pub line: u64,
    /// The pod or the container, if the line has its name.
    pub process: Option<&'a str>,
    /// The item's own time, or else that of the last line before it.
    pub time: Option<LogTime>,
    pub item: Item<'a>,
}

/// Of all the lines of Milvus's in a file, with those that say nothing of note.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub lines: u64,
    /// Those at ERROR or worse, with clients' errors.
    pub errors: u64,
    pub first: Option<LogTime>,
    pub last: Option<LogTime>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pending {
    Nothing,
    /// Only more pieces could make it of note.
    Dull,
    Record,
    Fragment,
}

pub(crate) struct Lines<F> {
    emit: F,
    tally: Tally,
    number: u64,
    time: Option<LogTime>,
    /// The last line that more pieces may follow, with its number and where Milvus's text begins.
    held: Vec<u8>,
    held_number: u64,
    held_start: usize,
    pieces: u32,
    pending: Pending,
    description: Description,
}

impl<F: FnMut(Entry<'_>)> Lines<F> {
    pub(crate) fn new(emit: F) -> Self {
        Self {
            emit,
            tally: Tally::default(),
            number: 0,
            time: None,
            held: Vec::new(),
            held_number: 0,
            held_start: 0,
            pieces: 0,
            pending: Pending::Nothing,
            description: Description::default(),
        }
    }

    pub(crate) fn next_number(&self) -> u64 {
        self.number + 1
    }

    pub(crate) fn push(&mut self, line: &[u8]) {
        // A paste from a web page has spaces that do not break.
        if !line.is_ascii() && memmem::find(line, "\u{a0}".as_bytes()).is_some() {
            return self
                .unquote_and_read(String::from_utf8_lossy(line).replace('\u{a0}', " ").as_bytes());
        }
        self.unquote_and_read(line);
    }

    fn unquote_and_read(&mut self, mut line: &[u8]) {
        self.number += 1;
        let mut stamp = Stamp::find(line);
        let Some(mut unquoted) = wrapping::unquote(line, stamp) else {
            return self.read(line, stamp);
        };
        loop {
            let text = unquoted.text.trim_end_matches(['\n', '\r']).as_bytes();
            self.read(text, Stamp::find(text));
            line = unquoted.rest;
            stamp = Stamp::find(line);
            let Some(next) = stamp.and_then(|_| wrapping::unquote(line, stamp)) else { return };
            unquoted = next;
        }
    }

    pub(crate) fn finish(mut self) -> Tally {
        self.flush();
        let last = self.description.finish();
        self.emit_container(last, None);
        self.tally
    }

    fn read(&mut self, line: &[u8], stamp: Option<Stamp>) {
        let Some(stamp) = stamp else { return self.read_plain(line) };
        self.flush();
        self.time = Some(stamp.time);
        self.tally.lines += 1;
        self.tally.first = Some(self.tally.first.map_or(stamp.time, |own| own.min(stamp.time)));
        self.tally.last = self.tally.last.max(self.time);
        let head = Head::of(line, stamp);
        self.tally.errors += u64::from(head.as_ref().is_some_and(|own| own.level == Level::Error));
        let (pending, start) = match head {
            Some(head) if head.row.is_some() => (Pending::Record, head.start),
            Some(head) if head.level >= Level::Warn && phrase::is_in(line) => {
                (Pending::Record, head.start)
            }
            _ => (Pending::Dull, 0),
        };
        self.hold(pending, line, start);
    }

    fn hold(&mut self, pending: Pending, line: &[u8], start: usize) {
        self.held.clear();
        self.held.extend_from_slice(line);
        self.held_number = self.number;
        self.held_start = start;
        self.pieces = 1;
        self.pending = pending;
    }

    fn read_plain(&mut self, whole: &[u8]) {
        let without_colours;
        let whole = if whole.contains(&0x1b) {
            without_colours = anstream::adapter::strip_bytes(whole).into_vec();
            &without_colours
        } else {
            whole
        };
        let line = wrapping::without_prefixes(whole);
        let prefix = whole.len() - line.len();
        let is_from_segcore = matches!(
            line,
            [b'I' | b'W' | b'E' | b'F', b'2', b'0', _, _, _, _, _, _, b' ', _, _, b':', ..]
        );
        if is_from_segcore || line.trim_ascii().is_empty() {
            self.tally.lines += u64::from(is_from_segcore);
            return self.flush();
        }
        let is_from_client = memmem::find(line, b"MilvusException").is_some();
        let is_joined = self.pending != Pending::Nothing
            && !is_from_client
            && self.pieces < MOST_PIECES
            && wrapping::continues(&self.held, line);
        if is_joined {
            self.held.extend_from_slice(line);
            self.pieces += 1;
            if self.pending == Pending::Dull {
                self.pending = Pending::Record;
            }
        } else {
            self.flush();
            if is_from_client || is_error_of_milvus(line) {
                self.tally.lines += 1;
                self.tally.errors += 1;
                return self.hold(Pending::Fragment, whole, prefix);
            }
        }
        let prefix = String::from_utf8_lossy(&whole[..prefix]);
        self.read_notice(&String::from_utf8_lossy(line), in_prefix(&prefix));
    }

    /// What a process prints outside its log, and what Kubernetes or Compose says of it.
    fn read_notice(&mut self, text: &str, process: Option<&str>) {
        let ended = self.description.read(text, self.number);
        self.emit_container(ended, process);
        let first = text.split_whitespace().next().unwrap_or_default();
        let after_first = text.trim_start()[first.len()..].trim();
        let killed = |is_oom_killed, exit_code| {
            let pod = Some(first.to_owned());
            Some(Item::Container(Container {
                pod,
                is_oom_killed,
                exit_code,
                ..Container::default()
            }))
        };
        let item = match first {
            // A chart or a library may print its version too, but not with the banner's padding.
            "Version:" if text.starts_with("Version:   ") => {
                version_in(after_first).map(Item::Version)
            }
            "TotalMem:" => after_first.parse().ok().map(|bytes| Item::TotalMemory(Bytes(bytes))),
            "panic:" | "SIGSEGV:" | "SIGABRT:" if self.time.is_some() => Some(Item::Panic),
            _ if after_first.starts_with("exited with code 137") && is_milvus(first) => {
                killed(false, Some(137))
            }
            // A row of `kubectl get pods`.
            _ if after_first.split_whitespace().nth(1) == Some("OOMKilled") && is_milvus(first) => {
                killed(true, None)
            }
            _ => None,
        };
        if let Some(item) = item {
            self.tally.lines += 1;
            (self.emit)(Entry { line: self.number, process, time: self.time, item });
        }
    }

    fn emit_container(&mut self, ended: Option<(Container, u64)>, process: Option<&str>) {
        if let Some((container, line)) = ended {
            self.tally.lines += 1;
            let time = container.ended_at;
            (self.emit)(Entry { line, process, time, item: Item::Container(container) });
        }
    }

    fn flush(&mut self) {
        let pending = std::mem::replace(&mut self.pending, Pending::Nothing);
        if matches!(pending, Pending::Nothing | Pending::Dull) {
            return;
        }
        let text = match str::from_utf8(&self.held) {
            Ok(text) => text.into(),
            Err(_) => String::from_utf8_lossy(&self.held),
        };
        let (prefix, own) = text.split_at_checked(self.held_start).unwrap_or(("", &text));
        let record =
            if pending == Pending::Record { Record::parse(own) } else { Record::of_fragment(own) };
        if let Some(record) = record {
            let (line, time) = (self.held_number, record.time);
            (self.emit)(Entry {
                line,
                process: in_prefix(prefix),
                time,
                item: Item::Record(record),
            });
        }
    }
}

/// Whether it is the error of a client other than pymilvus, or a line whose start is cut off. The
/// phrases that any program may have are left out.
fn is_error_of_milvus(line: &[u8]) -> bool {
    if !phrase::is_in(line) {
        return false;
    }
    let text = String::from_utf8_lossy(line);
    let is_own = match phrase::innermost([&text, ""]) {
        Some((_, Phrase::IndexNotFound)) => text.contains("index not found["),
        Some((_, Phrase::ObjectMissing)) | None => false,
        Some(_) => true,
    };
    let marks = ["[error=", "code=", "\"code\":", "failed to ", "fail to ", "segment failed"];
    is_own && !text.trim_start().starts_with('#') && marks.iter().any(|mark| text.contains(mark))
}
