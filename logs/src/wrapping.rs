//! Takes off what a container's runtime, kubectl, Compose or Loki has put around a line.

use memchr::{memchr, memchr_iter, memmem};

use crate::head::Stamp;

/// A line of Docker's file, or any of Milvus's that is a string in some JSON.
pub(crate) struct Unquoted<'a> {
    pub(crate) text: String,
    /// An export can have many on one line.
    pub(crate) rest: &'a [u8],
}

const DOCKER: &[u8] = b"{\"log\":\"";

/// `None` unless the line is such a string. `stamp` is its first.
pub(crate) fn unquote(line: &[u8], stamp: Option<Stamp>) -> Option<Unquoted<'_>> {
    let start = match stamp {
        _ if line.starts_with(DOCKER) => DOCKER.len() - 1,
        Some(stamp) => open_quote(&line[..stamp.at])?,
        None => return None,
    };
    let mut strings = serde_json::Deserializer::from_slice(&line[start..]).into_iter::<String>();
    let (text, rest) = match strings.next()? {
        // A cell of a CSV doubles its quotes.
        Ok(_) if line.get(start + strings.byte_offset()) == Some(&b'"') => {
            (String::from_utf8_lossy(&line[start + 1..]).replace("\"\"", "\""), &[][..])
        }
        Ok(text) => (text, &line[start + strings.byte_offset()..]),
        Err(_) => (String::from_utf8_lossy(&line[start + 1..]).replace("\\\"", "\""), &[][..]),
    };
    Some(Unquoted { text, rest })
}

/// Where the string begins that is still open at the end of `before`.
fn open_quote(before: &[u8]) -> Option<usize> {
    if before.ends_with(b"\"\"") {
        return memmem::rfind(before, b"\"{\"\"");
    }
    // That is the time of Milvus's own JSON.
    if before.len() < 2 || (before.ends_with(b"\"") && !before.ends_with(b"\\\"")) {
        return None;
    }
    let quotes = memchr_iter(b'"', before).filter(|&at| !before[..at].ends_with(b"\\"));
    quotes.fold(None, |open, at| open.xor(Some(at)))
}

/// A line with no time of Milvus's, without its prefixes. One with a time needs none of this.
pub(crate) fn without_prefixes(mut line: &[u8]) -> &[u8] {
    // Compose's name comes first, and may be in colour.
    if let Some(bar) = memchr(b'|', &line[..line.len().min(120)])
        && line[..bar].ends_with(b" ")
        && matches!(line[..bar].trim_ascii_end(), name if !name.is_empty() && !name.contains(&b' '))
    {
        let rest = &line[bar + 1..];
        line = rest.strip_prefix(b" ").unwrap_or(rest);
    }
    loop {
        let Some(space) = memchr(b' ', line) else { return line };
        let (word, rest) = (&line[..space], &line[space + 1..]);
        let time = word.strip_prefix(b"[").unwrap_or(word);
        let is_time = time.len() >= 20 && [time[4], time[10], time[13]] == *b"-T:";
        line = match word {
            b"stdout" | b"stderr" if matches!(rest, [b'F' | b'P', b' ', ..]) => &rest[2..],
            _ if is_time || word.starts_with(b"[pod/") => rest,
            _ => return line,
        };
    }
}

/// Whether a line with no time is the rest of the line before it, which a terminal or a runtime has broken.
pub(crate) fn continues(before: &[u8], line: &[u8]) -> bool {
    let is_whole = matches!(before.trim_ascii_end().last(), Some(b']' | b'}' | b'>'));
    let quotes = memchr_iter(b'"', before).count() - memmem::find_iter(before, b"\\\"").count();
    let is_field = line.trim_ascii_start().starts_with(b"[") && line.contains(&b'=');
    !is_whole || quotes % 2 == 1 || is_field || matches!(line, [b' ', b'[', ..] | [b',', ..])
}
