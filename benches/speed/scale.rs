//! What ten times the collections, nodes, segments or time cost on `direct`, warm-up included.

use std::cell::Cell;

use crate::interleaved;
use crate::program::{Program, write_input};

/// One large collection under churn, beside any number of small ones.
const SCENARIO: &str = "format = 1
cluster = { nodes = 8, memory = '1TiB' }
run = { duration = '10m', read_every = '1m' }
collection = [
  { name = 'docs', shards = 2, segments = 1000, segment_size = ['16MiB', '48MiB'] },
  { name = 'small', count = 1, shards = 1, segments = 2, segment_size = '16MiB' },
]
workload = [
  { kind = 'import', collection = 'docs', every = '45s', segments = 3 },
  { kind = 'compact', collection = 'docs', every = '60s', inputs = 4, pick = 'random' },
]";

pub(crate) fn tenfold() {
    write_input("scale.toml", SCENARIO);
    println!("CPU for one run on direct, with ten times one quantity:");
    for (key, small, large, runs) in [
        ("collection.small.count", "500", "5000", 1),
        ("cluster.nodes", "8", "80", 5),
        ("collection.docs.segments", "10000", "100000", 1),
        ("run.duration", "10m", "100m", 5),
    ] {
        let cpu = |value, peak_mib: &Cell<f64>| {
            let line = format!("scale.toml --engine direct --runs {runs} --set {key}={value}");
            let cost = Program::this().run(&line);
            peak_mib.set(cost.peak_mib);
            cost.cpu_s() / f64::from(runs)
        };
        let peaks = [Cell::new(0.0), Cell::new(0.0)];
        let [small_s, large_s] =
            interleaved([&|| cpu(small, &peaks[0]), &|| cpu(large, &peaks[1])]);
        println!(
            "  {key} from {small} to {large}: {small_s:.2} s to {large_s:.2} s ({:.1}x), {:.0} to {:.0} MiB",
            large_s / small_s,
            peaks[0].get(),
            peaks[1].get()
        );
    }
}
