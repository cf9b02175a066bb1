//! What whole runs cost, from small clusters to large ones.

use crate::interleaved;
use crate::program::{Program, write_input};

pub(crate) fn scenarios() {
    println!("Simulated seconds for each second of CPU:");
    for line in ["steady --runs 10", "chaos --runs 30", "production-25 --runs 1"] {
        for program in Program::all() {
            let pace = |engine| program.run(&format!("{line} --engine {engine}")).pace();
            let [turmoil_net, direct] = interleaved([&|| pace("turmoil-net"), &|| pace("direct")]);
            println!(
                "  {line}, {}: turmoil-net {turmoil_net:.0}, direct {direct:.0}",
                program.name
            );
        }
    }
}

pub(crate) fn large_clusters() {
    write_input("operator.toml", include_str!("operator.toml"));
    write_input("many-collections.toml", include_str!("many-collections.toml"));
    for line in ["operator.toml", "many-collections.toml", "large"] {
        Program::all().for_each(|program| once(&program, line));
    }
}

pub(crate) fn idle() {
    let text = include_str!("idle.toml");
    write_input("idle.toml", text);
    write_input("calm.toml", text.split_once("[[fault]]").expect("it has a fault").0);
    for program in Program::all() {
        let cpu_s = |file| program.run(&format!("{file} --runs 1 --engine direct")).cpu_s();
        let [struck, calm] = interleaved([&|| cpu_s("idle.toml"), &|| cpu_s("calm.toml")]);
        println!(
            "idle.toml, {}: {struck:.2} s of CPU, and {calm:.2} s with no fault",
            program.name
        );
    }
}

pub(crate) fn day() {
    write_input("many-collections.toml", include_str!("many-collections.toml"));
    once(&Program::this(), "many-collections.toml --set run.duration=24h");
}

pub(crate) fn million() {
    write_input("million.toml", include_str!("million.toml"));
    once(&Program::this(), "million.toml");
}

fn once(program: &Program, line: &str) {
    let cost = program.run(&format!("{line} --runs 1 --engine direct"));
    println!(
        "{line}, {}: {:.1} s of CPU at a pace of {:.0}, in {:.0} MiB",
        program.name,
        cost.cpu_s(),
        cost.pace(),
        cost.peak_mib
    );
}
