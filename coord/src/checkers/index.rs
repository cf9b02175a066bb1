//! The index checker: it compares each copy's indexes with the collection's. It does not
//! consult the targets, and makes at most one task of each kind for a segment in a replica.
//!
//! Models `querycoordv2/checkers/index_checker.go`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use shardstorm_platform::{Ticker, within};
use shardstorm_proto::pb;
use shardstorm_types::event::{TaskFacts, TaskKey, TaskKind};
use shardstorm_types::{CollectionId, IndexId, IndexOrder, Result, SegmentId};

use crate::cluster::Cluster;
use crate::coord::Coord;

const INDEX_INFO_BATCH: usize = 1024;

pub(super) async fn run(coord: Arc<Coord>, order: IndexOrder) {
    let mut ticker =
        Ticker::new(&coord.platform, "index checker", coord.settings.check_index_interval);
    loop {
        ticker.tick().await;
        let collections: Vec<_> = coord.state.lock().cluster.collections.keys().copied().collect();
        let mut tasks = Vec::new();
        for collection in collections {
            // After an error, the next round asks again.
            tasks.extend(check(&coord, collection, order).await.unwrap_or_default());
        }
        super::offer(&coord, &mut coord.state.lock(), tasks);
    }
}

async fn check(
    coord: &Coord,
    collection: CollectionId,
    order: IndexOrder,
) -> Result<Vec<TaskFacts>> {
    let Coord { state, settings, meta, .. } = coord;
    let request = pb::ListIndexesRequest { collection_id: collection.0 };
    let reply = within(settings.broker_timeout, meta.list_indexes(request)).await?;
    let listed: Vec<_> = reply.indexes.iter().map(|index| IndexId(index.index_id)).collect();
    let survey = survey(&state.lock().cluster, collection, &listed, order);
    let mut built = BTreeMap::new();
    for batch in survey.segments_to_ask_about().chunks(INDEX_INFO_BATCH) {
        let request =
            pb::GetIndexInfoRequest { segment_ids: batch.iter().map(|id| id.0).collect() };
        let reply = within(settings.broker_timeout, meta.get_index_info(request)).await?;
        for info in reply.segments {
            let ids = info.built_index_ids.into_iter().map(IndexId).collect();
            built.insert(SegmentId(info.segment_id), ids);
        }
    }
    Ok(survey.tasks(&built))
}

/// The tasks that dist calls for, before it is known which indexes are built.
#[derive(Default)]
struct Survey {
    /// Each with the indexes that its copy misses.
    loads: BTreeMap<TaskKey, (TaskFacts, Vec<IndexId>)>,
    drops: BTreeMap<TaskKey, TaskFacts>,
}

fn survey(cluster: &Cluster, id: CollectionId, listed: &[IndexId], order: IndexOrder) -> Survey {
    let mut survey = Survey::default();
    let (load_kind, drop_kind) = match order {
        IndexOrder::NeverDrops => (TaskKind::LoadIndex, None),
        IndexOrder::LoadFirst | IndexOrder::DropFirst => {
            (TaskKind::LoadIndex, Some(TaskKind::DropIndex))
        }
        IndexOrder::Reopen => (TaskKind::Reopen, Some(TaskKind::Reopen)),
    };
    let lacking_in = |all: &[IndexId], known: &[IndexId]| -> Vec<_> {
        all.iter().copied().filter(|index| !known.contains(index)).collect()
    };
    if cluster.dist(id).holdings.all_have_just(listed) {
        return survey;
    }
    for replica in cluster.all_replicas(id) {
        for holding in replica.holdings().filter(|holding| replica.replica.is_rw(holding.node)) {
            let held =
                cluster.copy(holding.node, holding.segment).map_or(&[][..], |copy| &copy.indexes);
            let missing = lacking_in(listed, held);
            if !missing.is_empty() {
                let task = replica.copy_task(load_kind, holding);
                survey.loads.insert(task.key, (task, missing));
            }
            let redundant = lacking_in(held, listed);
            if let Some(drop_kind) = drop_kind.filter(|_| !redundant.is_empty()) {
                let task =
                    TaskFacts { indexes: redundant, ..replica.copy_task(drop_kind, holding) };
                survey.drops.insert(task.key, task);
            }
        }
    }
    if order != IndexOrder::LoadFirst {
        survey.loads.retain(|key, _| !survey.drops.contains_key(key));
    }
    survey
}

impl Survey {
    fn segments_to_ask_about(&self) -> Vec<SegmentId> {
        let segments: BTreeSet<_> = self.loads.keys().filter_map(|key| key.segment()).collect();
        segments.into_iter().collect()
    }

    /// All loads of built indexes, and then all drops.
    fn tasks(self, built: &BTreeMap<SegmentId, Vec<IndexId>>) -> Vec<TaskFacts> {
        let loads = self.loads.into_values().filter(|(task, missing)| {
            let built = task.key.segment().and_then(|segment| built.get(&segment));
            built.is_some_and(|built| missing.iter().any(|index| built.contains(index)))
        });
        loads.map(|(task, _)| task).chain(self.drops.into_values()).collect()
    }
}

#[cfg(test)]
mod conformance;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::{DOCS, Fixture, summary};

    const OLD: IndexId = IndexId(1000);
    const NEW: IndexId = IndexId(1001);

    /// The tasks and the number of segments asked about, with `NEW` listed.
    fn round(fixture: &Fixture, order: IndexOrder, built: &[IndexId]) -> (Vec<String>, usize) {
        let survey = survey(&fixture.cluster, DOCS, &[NEW], order);
        let asked = survey.segments_to_ask_about().len();
        (summary(&survey.tasks(&[(SegmentId(7), built.to_vec())].into())), asked)
    }

    fn with_old_index() -> Fixture {
        let mut fixture = Fixture::new(&[&[1, 2]]);
        fixture.indexed_copy(1, 7, &[OLD]);
        fixture
    }

    #[test]
    fn load_first_offers_the_load_ahead_of_the_drop_once_the_replacement_is_built() {
        let fixture = with_old_index();
        let (drop, load) = ("drop-index segment 7 on node 1", "load-index segment 7 on node 1");
        assert_eq!(round(&fixture, IndexOrder::LoadFirst, &[]).0, [drop]);
        assert_eq!(round(&fixture, IndexOrder::LoadFirst, &[NEW]).0, [load, drop]);
    }

    #[test]
    fn drop_first_only_drops_and_asks_nothing_while_any_copy_has_the_old_index() {
        let mut fixture = with_old_index();
        let only_the_drop = (vec!["drop-index segment 7 on node 1".to_owned()], 0);
        for _ in 0..3 {
            assert_eq!(round(&fixture, IndexOrder::DropFirst, &[NEW]), only_the_drop);
        }
        fixture.indexed_copy(2, 7, &[]);
        assert_eq!(round(&fixture, IndexOrder::DropFirst, &[NEW]), only_the_drop);
        let drops =
            survey(&fixture.cluster, DOCS, &[NEW], IndexOrder::DropFirst).tasks(&BTreeMap::new());
        assert_eq!(drops[0].indexes, [OLD]);
    }

    #[test]
    fn drop_first_loads_once_dist_has_lost_the_old_index_and_then_rests() {
        let mut fixture = with_old_index();
        fixture.indexed_copy(1, 7, &[]);
        assert_eq!(
            round(&fixture, IndexOrder::DropFirst, &[NEW]).0,
            ["load-index segment 7 on node 1"]
        );
        fixture.indexed_copy(1, 7, &[NEW]);
        assert_eq!(round(&fixture, IndexOrder::DropFirst, &[NEW]), (vec![], 0));
    }

    #[test]
    fn reopen_is_one_task_that_does_not_wait_for_the_replacement() {
        for built in [&[][..], &[NEW]] {
            assert_eq!(
                round(&with_old_index(), IndexOrder::Reopen, built).0,
                ["reopen segment 7 on node 1"]
            );
        }
    }

    #[test]
    fn never_drops_offers_only_the_load() {
        let tasks = |built| round(&with_old_index(), IndexOrder::NeverDrops, built).0;
        assert!(tasks(&[]).is_empty());
        assert_eq!(tasks(&[NEW]), ["load-index segment 7 on node 1"]);
    }

    #[test]
    fn a_draining_node_is_skipped() {
        let mut fixture = with_old_index();
        fixture.read_only(1);
        assert_eq!(round(&fixture, IndexOrder::LoadFirst, &[NEW]), (vec![], 0));
    }
}
