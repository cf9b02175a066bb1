//! The deletes that a delegator keeps in memory: its L0 segments and its delete buffer.
//!
//! It needs each delete for the segments that it has yet to load, until a view tells it that an L0
//! compaction has applied it. Models `querynodev2/delegator/deletebuffer`.

use shardstorm_proto::pb;
use shardstorm_types::{Bytes, DELETE_BYTES};

/// Each field is a count of the shard's deletes, from its first.
#[derive(Clone, Copy, Default)]
pub(crate) struct Deletes {
    compacted: u64,
    /// The end of the last L0 segment that a view has named.
    flushed: u64,
    consumed: u64,
}

impl Deletes {
    pub(crate) fn bytes(self) -> Bytes {
        Bytes((self.consumed - self.compacted) * DELETE_BYTES)
    }

    pub(crate) fn consumed(self) -> u64 {
        self.consumed
    }

    /// What loading the view's new L0 segments reserves, which is twice their size.
    pub(crate) fn load_need(self, view: pb::Backlog) -> Bytes {
        let new = view.deletes_flushed.saturating_sub(self.flushed.max(view.deletes_compacted));
        Bytes(2 * new * DELETE_BYTES)
    }

    pub(crate) fn consume(&mut self, total: u64) {
        self.consumed = self.consumed.max(total);
    }

    pub(crate) fn follow(&mut self, view: pb::Backlog) {
        self.compacted = self.compacted.max(view.deletes_compacted);
        self.flushed = self.flushed.max(view.deletes_flushed);
        self.consume(self.flushed.max(self.compacted));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deletes_stay_until_a_view_has_them_compacted() {
        let view = |deletes_compacted, deletes_flushed| pb::Backlog {
            deletes_compacted,
            deletes_flushed,
            ..Default::default()
        };
        let mut deletes = Deletes::default();
        assert_eq!(deletes.load_need(view(10, 40)), Bytes(2 * 30 * 16));
        deletes.follow(view(10, 40));
        deletes.consume(50);
        assert_eq!((deletes.bytes(), deletes.load_need(view(10, 40))), (Bytes(40 * 16), Bytes(0)));
        deletes.consume(45);
        assert_eq!(deletes.consumed(), 50);
        deletes.follow(view(40, 40));
        deletes.follow(view(10, 40));
        assert_eq!(deletes.bytes(), Bytes(10 * 16));
    }
}
