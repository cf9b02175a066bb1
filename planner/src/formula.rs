//! What Milvus's own sizing tool would say of the same data.

use shardstorm_scenarios::{Scenario, Schedule};
use shardstorm_summary::plan::Formula;
use shardstorm_types::Bytes;

/// Up to each total, in GiB, the tool takes nodes of that many GiB.
const NODE_SIZES: [(u64, u64); 4] = [(8, 8), (96, 16), (512, 32), (2048, 64)];

/// The tool has no term for replicas, so each is sized as a cluster of its own.
pub(crate) fn formula(scenario: &Scenario, schedule: &Schedule) -> Formula {
    let counted = scenario.counted_by_sizing_tool();
    let loaded = schedule.collections.iter().filter(|each| each.loaded);
    let replicas = loaded.clone().map(|each| each.replicas).max().unwrap_or(1);
    let parts = loaded.map(|each| {
        let share = each.resident_fraction * counted.get(&each.name).unwrap_or(&1.0);
        let vectors = each.segments.iter().copied().sum::<Bytes>().scaled(share * 1.15);
        let indexes: Bytes = each.indexes.iter().map(|index| index.size).sum();
        let scalars = indexes.scaled(each.segments.len() as f64);
        (vectors + scalars).scaled(each.replicas.into())
    });
    let total_bytes = parts.sum::<Bytes>() + Bytes::gib(2).scaled(1.15 * f64::from(replicas));
    let fitting = NODE_SIZES.into_iter().find(|&(most, _)| total_bytes <= Bytes::gib(most));
    let memory_bytes = Bytes::gib(fitting.map_or(128, |(_, size)| size));
    Formula { total_bytes, nodes: total_bytes.0.div_ceil(memory_bytes.0), memory_bytes }
}

#[cfg(test)]
mod tests {
    use shardstorm_types::Seed;

    use super::*;

    #[test]
    fn a_hundred_million_rows_take_eleven_nodes_of_32() {
        let file = "format = 1\n[[collection]]\nrows = 100_000_000\ndim = 768\nvector_index = 'HNSW'\nM = 16";
        let scenario = Scenario::parse("new.toml", file).unwrap();
        let formula = formula(&scenario, &scenario.schedule(Seed(0)));
        assert_eq!(formula.total_bytes.0 >> 30, 345);
        assert_eq!((formula.nodes, formula.memory_bytes), (11, Bytes::gib(32)));
    }
}
