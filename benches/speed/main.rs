//! The figures of `docs/design.md`: `cargo bench --bench speed [PART...]`.
//!
//! If `SHARDSTORM_BASELINE` names another build, the parts that run the command measure that one too.
//! What is compared runs in turn, so that a change in the machine's pace affects all alike.

mod cases;
mod planning;
mod program;
mod runs;
mod scale;
mod workload;

use std::process::Command;
use std::time::Duration;

use cpu_time::ProcessTime;
use shardstorm_types::EngineKind;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROUNDS: usize = 3;

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let parts: [(&str, fn()); 11] = [
        ("scenarios", runs::scenarios),
        ("peers", peers),
        ("scale", scale::tenfold),
        ("clusters", runs::large_clusters),
        ("idle", runs::idle),
        ("day", runs::day),
        ("million", runs::million),
        ("planning", planning::checks),
        ("search", planning::search),
        ("shrinking", cases::shrinking),
        ("reading", cases::reading),
    ];
    for (name, part) in parts {
        if arguments.is_empty() || arguments.iter().any(|word| word == name) {
            part();
        }
    }
}

/// The median of each measure.
fn interleaved<const N: usize>(measures: [&dyn Fn() -> f64; N]) -> [f64; N] {
    let rounds = [(); ROUNDS].map(|()| measures.map(|measure| measure()));
    std::array::from_fn(|index| {
        let mut values = rounds.map(|round| round[index]);
        values.sort_by(f64::total_cmp);
        values[ROUNDS / 2]
    })
}

/// The numbers on the last line that the command prints.
fn numbers(command: &mut Command) -> Vec<f64> {
    let output = command.output().expect("the command starts");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let printed = String::from_utf8_lossy(&output.stdout);
    let words = printed.lines().last().unwrap_or_default().split_whitespace();
    words.map(|word| word.parse().expect("it prints numbers")).collect()
}

fn madsim_pace(nodes: u32, time: Duration) -> f64 {
    let root = env!("CARGO_MANIFEST_DIR");
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .current_dir(format!("{root}/benches/madsim-peer"))
        .env("CARGO_TARGET_DIR", format!("{root}/target/madsim-peer"))
        .env("RUSTFLAGS", "--cfg madsim")
        .args(["bench", "--locked", "--bench", "w", "--"])
        .args([nodes.to_string(), time.as_secs().to_string()]);
    time.as_secs_f64() / numbers(&mut cargo)[0]
}

fn peers() {
    println!("Workload W with every RPC sent, in simulated seconds for each second of CPU:");
    for nodes in [16, 64] {
        let time = Duration::from_secs(16_000 / u64::from(nodes));
        let on = |engine, time: Duration| {
            let began = ProcessTime::now();
            workload::simulate(engine, nodes, time);
            time.as_secs_f64() / began.elapsed().as_secs_f64()
        };
        let [direct, madsim, turmoil_net, turmoil] = interleaved([
            &|| on(EngineKind::Direct, time * 4),
            &|| madsim_pace(nodes, time * 4),
            &|| on(EngineKind::TurmoilNet, time),
            &|| on(EngineKind::Turmoil, time / (nodes * 2)),
        ]);
        println!(
            "  {nodes} nodes: direct {direct:.0}, madsim-tonic {madsim:.0} ({:.2}x), turmoil-net {turmoil_net:.0}, turmoil {turmoil:.1}",
            direct / madsim
        );
    }
}
