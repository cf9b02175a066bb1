//! The ids that most lines have. A name is taken only if it has the form of Milvus's own.

use shardstorm_logs::{Record, values, word_after};

use crate::sign::{Detail, Ids, Kind};

pub(super) const LONGEST_NAME: usize = 255;
pub(super) const MIB: f64 = (1 << 20) as f64;

/// A sign, without its place and its time.
pub(crate) struct Meaning<'a> {
    pub(crate) kind: Kind,
    pub(crate) ids: Ids,
    pub(crate) channel: Option<&'a str>,
    pub(crate) detail: Detail,
}

pub(super) fn base<'a>(record: &Record<'a>, kind: Kind) -> Meaning<'a> {
    let named = ["channelName", "channel", "shard", "vchannel"].into_iter();
    let channel =
        named.filter_map(|key| record.value(key)).find(|name| collection_of(name).is_some());
    let channel = channel.or_else(|| channel_in(record.error)).or_else(|| channel_in(record.text));
    let only = |key| {
        let mut ids = record.ids(key);
        ids.next().filter(|_| ids.next().is_none())
    };
    let segment = record.get(&["segmentID", "segment"]).or_else(|| only("segmentIDs"));
    let ids = Ids {
        collection: record
            .get(&["collectionID", "collection"])
            .or_else(|| collection_of(channel?))
            .or_else(|| only("collectionIDs")),
        segment: segment
            .or_else(|| values(record.error, "segment").next()?.parse().ok())
            .or_else(|| id_after(record.error, "(segmentID="))
            .or_else(|| id_after(record.text, "(segmentID=")),
        node: record.get(&["node", "workID", "workerID"]),
        leader: record.get(&["shardLeader", "leader", "leaderID"]),
        task: record.get(&["taskID"]),
    };
    Meaning { kind, ids, channel, detail: Detail::None }
}

/// A shard's channel ends in `_COLLECTIONvSHARD`.
pub(super) fn collection_of(channel: &str) -> Option<u64> {
    let (collection, shard) = channel.rsplit_once('_')?.1.split_once('v')?;
    let is_name = channel.len() <= LONGEST_NAME && channel.chars().all(is_in_a_name);
    shard.parse::<u16>().ok().filter(|_| is_name).and(collection.parse().ok())
}

pub(crate) fn is_in_a_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "-_.".contains(letter)
}

fn channel_in(text: &str) -> Option<&str> {
    let after = text.match_indices("channel").map(|(at, word)| &text[at + word.len()..]);
    let names = after.filter_map(|rest| word_after(rest.strip_prefix([' ', '='])?, ""));
    names.into_iter().find(|name| collection_of(name).is_some())
}

pub(super) fn id_after(text: &str, label: &str) -> Option<u64> {
    word_after(text, label)?.parse().ok()
}

/// Nothing that a machine has is negative, or past 32 TiB.
pub(super) fn amount(mib: Option<f64>) -> Option<f64> {
    mib.filter(|mib| (0.0..=f64::from(32 << 20)).contains(mib))
}
