//! The words by which an error is known, in whichever line or client's message it turns up.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};

/// Errors wrap each other, so a text may have several. The first here is the innermost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phrase {
    SessionExpired,
    IndexExists,
    MemoryRefused,
    DiskRefused,
    ObjectMissing,
    TooFewNodes,
    MemoryQuota,
    DiskQuota,
    TimeTickQuota,
    IndexNotFound,
    SegmentNotFound,
    SegmentLacks,
    NoLeader,
}

const ROWS: &[(&str, Phrase)] = {
    use Phrase::*;
    &[
        ("the session is expired without activing closing", SessionExpired),
        ("scalar index has been exist", IndexExists),
        ("OOM if load", MemoryRefused),
        ("resourceType=Memory", MemoryRefused),
        ("memory limit exceeded", MemoryRefused),
        ("disk space is not enough", DiskRefused),
        ("disk limit exceeded", DiskRefused),
        ("resourceType=Disk", DiskRefused),
        ("errcode:404", ObjectMissing),
        ("NoSuchKey", ObjectMissing),
        ("key does not exist", ObjectMissing),
        ("key not found[key=", ObjectMissing),
        ("node not enough", TooFewNodes),
        ("nodes not enough", TooFewNodes),
        ("memory quota ex", MemoryQuota),
        ("disk quota ex", DiskQuota),
        ("time tick long delay", TimeTickQuota),
        ("index not found", IndexNotFound),
        ("segment not found", SegmentNotFound),
        ("segment lacks", SegmentLacks),
        ("LackSegment", SegmentLacks),
        ("distribution is not serviceable", SegmentLacks),
        ("no available shard", NoLeader),
        ("is not available in any replica", NoLeader),
        ("channel not available", NoLeader),
        ("channel not subscribed", NoLeader),
        ("can not find client of node", NoLeader),
    ]
};

static PHRASES: LazyLock<AhoCorasick> = LazyLock::new(|| {
    AhoCorasick::builder()
        .kind(Some(AhoCorasickKind::DFA))
        .match_kind(MatchKind::LeftmostFirst)
        .build(ROWS.iter().map(|(words, _)| words))
        .expect("the table is small")
});

pub(crate) fn is_in(text: &[u8]) -> bool {
    PHRASES.is_match(text)
}

/// The row of the innermost phrase in any of `texts`.
pub(crate) fn innermost(texts: [&str; 2]) -> Option<(&'static str, Phrase)> {
    let found = texts.into_iter().flat_map(|text| PHRASES.find_iter(text));
    found.map(|found| ROWS[found.pattern()]).min_by_key(|&(_, phrase)| phrase)
}
