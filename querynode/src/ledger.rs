//! A node's memory, and the admission of loads.

use shardstorm_proto::event::Memory;
use shardstorm_proto::{Bytes, ErrorCode, Result};

pub(crate) struct Ledger {
    pub(crate) memory: Memory,
    /// The share of the capacity up to which loads are admitted.
    admission_share: f64,
}

impl Ledger {
    pub(crate) fn new(capacity: Bytes, overhead: Bytes, admission_share: f64) -> Self {
        Self { memory: Memory { capacity, overhead, ..Memory::default() }, admission_share }
    }

    /// Sets `need` aside for a load, or refuses it at once: nothing queues or is evicted.
    pub(crate) fn reserve(&mut self, need: Bytes) -> Result<()> {
        let (in_use, capacity) = (self.memory.total(), self.memory.capacity);
        let code = if in_use >= capacity {
            ErrorCode::ServiceMemoryLimitExceeded
        } else if in_use + need > capacity.scaled(self.admission_share) {
            ErrorCode::SegmentRequestResourceFailed
        } else {
            self.memory.reserved += need;
            return Ok(());
        };
        Err(code.because(format_args!("{need} needed, {in_use} of {capacity} in use")))
    }

    pub(crate) fn is_overdrawn(&self) -> bool {
        self.memory.total() > self.memory.capacity
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(ledger: &mut Ledger, need: u64) -> Option<ErrorCode> {
        ledger.reserve(Bytes(need)).err().map(|error| error.code)
    }

    #[test]
    fn loads_are_admitted_up_to_the_line_counting_those_in_flight() {
        let mut ledger = Ledger::new(Bytes(1000), Bytes(100), 0.9);
        assert_eq!(refusal(&mut ledger, 500), None);
        assert_eq!(refusal(&mut ledger, 301), Some(ErrorCode::SegmentRequestResourceFailed));
        assert_eq!(refusal(&mut ledger, 300), None);
        assert_eq!(ledger.memory.reserved, Bytes(800));
    }

    #[test]
    fn a_full_node_refuses_with_the_other_code_and_is_not_yet_overdrawn() {
        let mut ledger = Ledger::new(Bytes(1000), Bytes(1000), 0.9);
        assert_eq!(refusal(&mut ledger, 1), Some(ErrorCode::ServiceMemoryLimitExceeded));
        assert!(!ledger.is_overdrawn());
        ledger.memory.data = Bytes(1);
        assert!(ledger.is_overdrawn());
    }
}
