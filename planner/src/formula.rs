//! What Milvus's own sizing tool would say of the same data.

use shardstorm_scenarios::schedule::Footprint;
use shardstorm_scenarios::{Expansion, Shape};
use shardstorm_summary::plan::Formula;
use shardstorm_types::Bytes;

use crate::PlanRequest;

/// The tool puts this on vector indexes and on the room for loads, and not on scalars.
const MARGIN: f64 = 1.15;

/// The tool has no term for replicas, so each is sized as a cluster of its own.
pub(crate) fn formula(request: &PlanRequest) -> Formula {
    let expansion = request.scenario.expand(request.first_seed, &request.setups[0].behavior);
    of_data(&expansion, 1.0 + request.growth.unwrap_or(0.0))
}

fn of_data(Expansion { schedule, footprints, .. }: &Expansion, multiple: f64) -> Formula {
    let (mut total, mut for_loads) = (0.0, 0.0_f64);
    for (own, footprint) in
        schedule.collections.iter().zip(footprints).filter(|(own, _)| own.loaded)
    {
        let (count, replicas) = (own.segments.len() as f64, f64::from(own.replicas));
        let scalar_indexes = own.indexes.iter().map(|index| index.size.0 as f64).sum::<f64>();
        let (indexes, scalars, segment) = match footprint {
            Some(Footprint { segment, full_segment, is_on_disk, .. }) => {
                let full = if *is_on_disk { Bytes::ZERO } else { *full_segment };
                (segment.indexes_by_tool * count, segment.scalars_by_tool * count, full)
            }
            None => (
                own.segments.iter().copied().sum::<Bytes>().0 as f64 * own.resident_fraction,
                0.0,
                Bytes::gib(1),
            ),
        };
        total += (indexes * MARGIN + scalars + scalar_indexes * count) * replicas * multiple;
        for_loads = for_loads.max(2.0 * segment.0 as f64 * MARGIN * replicas);
    }
    let total_bytes = Bytes((total + for_loads) as u64);
    let memory_bytes = Shape::usual_memory(total_bytes);
    Formula { total_bytes, nodes: total_bytes.0.div_ceil(memory_bytes.0), memory_bytes }
}

#[cfg(test)]
mod tests {
    use shardstorm_scenarios::Scenario;
    use shardstorm_types::{Profile, Seed};

    use super::*;

    fn formula(keys: &str) -> Formula {
        let file = format!("format = 1\n[[collection]]\nrows = 100_000_000\ndim = 768\n{keys}");
        let scenario = Scenario::parse("new.toml", file).unwrap();
        of_data(&scenario.expand(Seed(0), &Profile::MILVUS_2_6.behavior()), 1.0)
    }

    #[test]
    fn a_hundred_million_rows_take_eleven_nodes_of_32() {
        let formula = formula("vector_index = 'HNSW'\nM = 16");
        assert_eq!(formula.total_bytes.0 >> 30, 345);
        assert_eq!((formula.nodes, formula.memory_bytes), (11, Bytes::gib(32)));
    }

    #[test]
    fn diskann_gets_no_room_for_loads_and_scalars_no_margin() {
        let gib = |keys| {
            (formula(keys).total_bytes.0 as f64 / f64::from(1 << 30) * 100.0).round() / 100.0
        };
        assert_eq!(gib("vector_index = 'DISKANN'"), 82.25);
        assert_eq!(gib("vector_index = 'DISKANN'\nscalar_bytes = 100"), 91.57);
    }
}
