//! How long the operator of `operator.toml` waits for each answer.

use shardstorm_chaos::Stopwatch;
use shardstorm_summary::Elapsed;

use crate::program;
use crate::runs::write_operator;

pub(crate) fn waits() {
    write_operator();
    for options in ["--estimate", "", "--vary nodes --stress node-loss,rolling-restart"] {
        let line = format!("plan operator.toml --jobs 2 {options}");
        let stopwatch = Stopwatch::starting_at(Elapsed::default());
        let cpu_s = program::measure(&line).cpu_s;
        println!("{line}: {:.1} s, with {cpu_s:.0} s of CPU", stopwatch.read().wall_s);
    }
}
