//! Measures the real time that a command takes.

use std::time::{Duration, Instant, SystemTime};

use cpu_time::ProcessTime;
use shardstorm_summary::Elapsed;
use shardstorm_types::whole_millis;

pub struct Stopwatch {
    before: Elapsed,
    wall: Instant,
    cpu: ProcessTime,
}

impl Stopwatch {
    /// `before` is the time that resumed work has already taken.
    #[expect(clippy::disallowed_methods, reason = "no run sees this clock")]
    pub fn starting_at(before: Elapsed) -> Self {
        let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).ok();
        let before = Elapsed { began_ms: before.began_ms.or(now.map(whole_millis)), ..before };
        Self { before, wall: Instant::now(), cpu: ProcessTime::now() }
    }

    pub(crate) fn wall_s(&self) -> f64 {
        self.before.wall_s + self.wall.elapsed().as_secs_f64()
    }

    pub fn read(&self) -> Elapsed {
        let add =
            |before: f64, time: Duration| ((before + time.as_secs_f64()) * 1000.0).round() / 1000.0;
        Elapsed {
            wall_s: add(self.before.wall_s, self.wall.elapsed()),
            cpu_s: add(self.before.cpu_s, self.cpu.elapsed()),
            ..self.before
        }
    }
}
