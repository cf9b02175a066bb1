//! A node's memory and disk, and the admission of loads.
//!
//! Models the resource checks of `querynodev2/segments/segment_loader.go`.

use shardstorm_types::event::Memory;
use shardstorm_types::{Bytes, ErrorCode, Result};

#[derive(Clone, Copy, Default)]
pub(crate) struct Ledger {
    pub(crate) memory: Memory,
    /// What other processes in its container use. Milvus sees only its own memory.
    pub(crate) neighbours: Bytes,
    /// The share of the capacity up to which loads are admitted.
    admission_share: f64,
    /// What is mapped, and what the loads in flight will map.
    pub(crate) disk: Bytes,
    /// The disk's size, and up to where loads are admitted. With `None`, the disk is unlimited.
    pub(crate) disk_limits: Option<(Bytes, Bytes)>,
}

impl Ledger {
    pub(crate) fn new(capacity: Bytes, overhead: Bytes, admission_share: f64) -> Self {
        let memory = Memory { capacity, overhead, ..Memory::default() };
        Self { memory, admission_share, ..Self::default() }
    }

    /// Whether `need` more would be admitted. Nothing queues or is evicted.
    pub(crate) fn admit(&self, need: Bytes) -> Result<()> {
        let (in_use, capacity) = (self.memory.total(), self.memory.capacity);
        let code = if in_use >= capacity {
            ErrorCode::ServiceMemoryLimitExceeded
        } else if in_use + need > capacity.scaled(self.admission_share) {
            ErrorCode::SegmentRequestResourceFailed
        } else {
            return Ok(());
        };
        // A full cluster refuses thousands of loads a second, and whole numbers are quick to write.
        let [need, in_use, capacity] =
            [need, in_use, capacity].map(|size| size.0.div_ceil(1 << 20));
        Err(code.because(format_args!("{need} MiB needed, {in_use} of {capacity} in use")))
    }

    /// Sets `need` aside for a load, and `mapped` on disk, or refuses it at once.
    pub(crate) fn reserve(&mut self, need: Bytes, mapped: Bytes) -> Result<()> {
        self.admit(need)?;
        if let Some((size, _)) = self.disk_limits.filter(|&(_, line)| self.disk + mapped > line) {
            let code = match self.disk >= size {
                true => ErrorCode::ServiceDiskLimitExceeded,
                false => ErrorCode::SegmentRequestResourceFailed,
            };
            return Err(code.because(format_args!("{mapped} of disk needed, {} in use", self.disk)));
        }
        self.disk += mapped;
        self.memory.reserved += need;
        Ok(())
    }

    /// What would be admitted with no load in flight.
    pub(crate) fn headroom(&self) -> Bytes {
        let line = self.memory.capacity.scaled(self.admission_share);
        line.saturating_sub(self.memory.overhead + self.memory.data)
    }

    /// A reservation is only a number in the loader, so the kernel does not count it.
    pub(crate) fn is_overdrawn(&self) -> bool {
        self.memory.resident() + self.neighbours > self.memory.capacity
    }

    /// The share of the capacity that is really in use.
    pub(crate) fn water_level(&self) -> f64 {
        self.memory.resident().0 as f64 / self.memory.capacity.0.max(1) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(ledger: &mut Ledger, need: u64) -> Option<ErrorCode> {
        ledger.reserve(Bytes(need), Bytes::ZERO).err().map(|error| error.code)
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
    fn the_headroom_is_what_an_idle_node_admits() {
        let mut ledger = Ledger::new(Bytes(1000), Bytes(100), 0.9);
        ledger.memory.data = Bytes(250);
        assert_eq!(ledger.headroom(), Bytes(550));
        assert_eq!(refusal(&mut ledger, 551), Some(ErrorCode::SegmentRequestResourceFailed));
        assert_eq!(refusal(&mut ledger, 550), None);
        assert_eq!(ledger.headroom(), Bytes(550), "a load in flight does not count");
    }

    /// From operators' logs in Milvus's issues 40364, 37239 and 32815, in MiB.
    #[test]
    fn loads_that_real_nodes_refused_are_refused_and_are_admitted_just_above_the_line() {
        let bytes = |mib: f64| Bytes::mib(1).scaled(mib);
        for (total, used, need) in
            [(14848.0, 11215.32, 2447.46), (12288.0, 11660.32, 1970.77), (8192.0, 4674.25, 2903.27)]
        {
            let admits = |total| {
                refusal(&mut Ledger::new(bytes(total), bytes(used), 0.9), bytes(need).0).is_none()
            };
            let line = (used + need) / 0.9;
            assert_eq!([total, line - 0.01, line + 0.01].map(admits), [false, false, true]);
        }
    }

    #[test]
    fn a_full_disk_refuses_what_memory_would_admit() {
        let mut ledger = Ledger::new(Bytes(1000), Bytes(0), 0.9);
        ledger.disk_limits = Some((Bytes(100), Bytes(95)));
        ledger.reserve(Bytes(1), Bytes(95)).unwrap();
        let refusal = ledger.reserve(Bytes(1), Bytes(1)).unwrap_err();
        assert_eq!(refusal.code, ErrorCode::SegmentRequestResourceFailed);
        assert_eq!(ledger.memory.reserved, Bytes(1));
    }

    #[test]
    fn a_full_node_refuses_with_the_other_code_and_is_not_yet_overdrawn() {
        let mut ledger = Ledger::new(Bytes(1000), Bytes(1000), 0.9);
        assert_eq!(refusal(&mut ledger, 1), Some(ErrorCode::ServiceMemoryLimitExceeded));
        ledger.memory.reserved = Bytes(1);
        assert!(!ledger.is_overdrawn());
        ledger.memory.data = Bytes(1);
        assert!(ledger.is_overdrawn());
    }
}
