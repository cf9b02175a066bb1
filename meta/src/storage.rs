//! Object storage, of which only the speed that all nodes share is modelled.

use std::time::Duration;

use shardstorm_types::{Bytes, Timestamp};

pub(crate) struct Storage {
    /// Per second. `None` is unlimited.
    speed: Option<Bytes>,
    /// When it will have served the reads so far, in seconds. Reads are served in turn.
    free_at_s: f64,
}

impl Storage {
    pub(crate) fn new(speed: Option<Bytes>) -> Self {
        Self { speed, free_at_s: 0.0 }
    }

    /// Returns how long until these bytes have been sent.
    pub(crate) fn read(&mut self, bytes: Bytes, now: Timestamp) -> Duration {
        let Some(speed) = self.speed else { return Duration::ZERO };
        let now_s = now.0 as f64 / 1000.0;
        self.free_at_s = self.free_at_s.max(now_s) + bytes.0 as f64 / speed.0 as f64;
        Duration::from_millis(((self.free_at_s - now_s) * 1000.0).round() as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_queue_and_idle_time_is_not_saved_up() {
        let mut storage = Storage::new(Some(Bytes(100)));
        let waits = [0, 500, 9000].map(|at| storage.read(Bytes(200), Timestamp(at)).as_millis());
        assert_eq!(waits, [2000, 3500, 2000]);
    }
}
