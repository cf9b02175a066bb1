//! How long the operator of `operator.toml` waits for each answer.

use crate::program::{Program, write_input};

pub(crate) fn checks() {
    ["--estimate", ""].into_iter().for_each(wait);
}

pub(crate) fn search() {
    wait("--vary nodes --stress node-loss,rolling-restart");
}

fn wait(options: &str) {
    write_input("operator.toml", include_str!("operator.toml"));
    let line = format!("plan operator.toml --jobs 2 {options}");
    for program in Program::all() {
        let cost = program.summarise(&line);
        let (wall_s, cpu_s) = (cost.wall_s, cost.cpu_s());
        println!("{line}, {}: {wall_s:.1} s, with {cpu_s:.0} s of CPU", program.name);
    }
}
