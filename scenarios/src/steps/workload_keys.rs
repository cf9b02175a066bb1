//! The fields of workloads that are more than one plain key.

use shardstorm_types::{Bytes, FieldId};

use super::{Occurrence, Reference, StepFields, StepKey, describe_shard};
use crate::drawn::{Drawn, Sample};
use crate::error::{Problem, Result};
use crate::keys::forms::{checked, count, list, positive_share, size, text, unknown};
use crate::keys::ranges::drawn;
use crate::keys::{Fields, Form, Format, KeyList, Keys, Pairs, keys};
use crate::limits::{self, SMALLEST_SEGMENT};
use crate::tables::collection::Collection;
use crate::tables::segments::sizes;

fn empty_list(fields: Fields<'_>, key: &str) -> Problem {
    fields.problem(&[key], format!("`{key}` needs at least one value"))
}

/// The segments of an `import`. A scenario draws their sizes, and a case lists them as `sizes`.
pub(super) struct ImportKeys;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ImportPlan {
    Drawn(DrawnImport),
    Listed(Vec<Bytes>),
}

keys! {
    pub(crate) struct DrawnImport {
        segments: Drawn<u32> = drawn(count(1, limits::SEGMENTS)).or(1),
        /// Drawn for each segment. The collection's `segment_size` if not given.
        size: Option<Drawn<Bytes>> = drawn(size(SMALLEST_SEGMENT)).optional(),
    }
}

impl StepKey<Vec<Bytes>> for ImportKeys {
    type Plan = ImportPlan;

    fn describe(&self, _: &'static str, list: &mut KeyList) {
        match list.format {
            Format::Scenario => DrawnImport::describe(list),
            Format::Case => list.add("sizes", || sizes().schema()),
        }
    }

    fn read(&self, _: &'static str, step: &StepFields<'_>) -> Result<ImportPlan> {
        if !step.fields.is_case() {
            return step.fields.read().map(ImportPlan::Drawn);
        }
        match step.fields.required("sizes", sizes())? {
            sizes if sizes.is_empty() => Err(empty_list(step.fields, "sizes")),
            sizes => Ok(ImportPlan::Listed(sizes)),
        }
    }

    fn draw(&self, _: &'static str, plan: &ImportPlan, at: &Occurrence<'_>) -> Vec<Bytes> {
        match plan {
            ImportPlan::Listed(sizes) => sizes.clone(),
            ImportPlan::Drawn(DrawnImport { segments, size }) => {
                let size = size.as_ref().or(at.segment_size).expect("a scenario has a default");
                at.draws.values("size", size, at.draws.value("segments", segments))
            }
        }
    }

    fn write(&self, _: &'static str, value: &Vec<Bytes>, _: Option<&Collection>, out: &mut Pairs) {
        out.put("sizes", sizes().write(value));
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compaction {
    /// Merges segments of one shard, or as many as it has if that is fewer.
    Merge { shard: u32, inputs: u32, outputs: u32 },
    /// Rewrites a share of the segments, each on its own.
    Rewrite { shard: Option<u32>, fraction: f64 },
}

impl Compaction {
    pub(super) fn halve(&mut self) {
        if let Self::Merge { inputs, outputs, .. } = self {
            (*inputs, *outputs) = (inputs.div_ceil(2), outputs.div_ceil(2));
        }
    }
}

/// The keys of a merge or those of a rewrite, and `shard`.
pub(super) struct CompactionKeys;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum CompactionPlan {
    Merge(MergePlan),
    Rewrite { fraction: Drawn<f64> },
}

keys! {
    pub(crate) struct MergePlan {
        /// How many segments are merged.
        inputs: Drawn<u32> = drawn(count(1, limits::SEGMENTS)).or(4),
        /// How many segments they become.
        outputs: Drawn<u32> = drawn(count(1, limits::SEGMENTS)).or(1),
    }
}

impl StepKey<Compaction> for CompactionKeys {
    type Plan = CompactionPlan;

    fn describe(&self, _: &'static str, list: &mut KeyList) {
        MergePlan::describe(list);
        list.add("fraction", || drawn(positive_share()).schema());
        describe_shard(list);
    }

    fn read(&self, _: &'static str, step: &StepFields<'_>) -> Result<CompactionPlan> {
        let fields = step.fields;
        if fields.has("fraction") && (fields.has("inputs") || fields.has("outputs")) {
            return Err(fields
                .problem(&["fraction"], "`fraction` cannot go with `inputs` or `outputs`")
                .help("`fraction` rewrites segments one by one, and `inputs` merges them"));
        }
        if let Some(fraction) = fields.value("fraction", drawn(positive_share()))? {
            return Ok(CompactionPlan::Rewrite { fraction });
        }
        let merge = fields.read()?;
        if fields.is_case() && !fields.has("shard") {
            return Err(fields.lacks("shard"));
        }
        Ok(CompactionPlan::Merge(merge))
    }

    fn draw(&self, _: &'static str, plan: &CompactionPlan, at: &Occurrence<'_>) -> Compaction {
        let (draws, shard) = (at.draws, at.filter.shard);
        let shards = at.collection.map_or(1, |collection| collection.shards);
        match plan {
            CompactionPlan::Merge(MergePlan { inputs, outputs }) => Compaction::Merge {
                shard: shard
                    .unwrap_or_else(|| u32::between(1, shards, &mut draws.stream("any shard"))),
                inputs: draws.value("inputs", inputs),
                outputs: draws.value("outputs", outputs),
            },
            CompactionPlan::Rewrite { fraction } => {
                Compaction::Rewrite { shard, fraction: draws.value("fraction", fraction) }
            }
        }
    }

    fn write(&self, _: &'static str, value: &Compaction, _: Option<&Collection>, out: &mut Pairs) {
        match *value {
            Compaction::Merge { inputs, outputs, .. } => {
                MergePlan { inputs: inputs.into(), outputs: outputs.into() }.write(out);
            }
            Compaction::Rewrite { fraction, .. } => out.put("fraction", fraction.to_string()),
        }
    }

    fn visit(&self, value: &mut Compaction, visitor: &mut dyn FnMut(Reference<'_>)) {
        match value {
            Compaction::Merge { shard, .. } | Compaction::Rewrite { shard: Some(shard), .. } => {
                visitor(Reference::Shard(shard));
            }
            Compaction::Rewrite { shard: None, .. } => {}
        }
    }
}

/// Indexed fields, which files give by name and schedules by id.
pub(super) struct IndexedFields;

impl StepKey<Vec<FieldId>> for IndexedFields {
    /// With none, every indexed field.
    type Plan = Option<Vec<String>>;

    fn describe(&self, name: &'static str, keys: &mut KeyList) {
        keys.add(name, || list(text()).schema());
    }

    fn read(&self, name: &'static str, step: &StepFields<'_>) -> Result<Self::Plan> {
        let (fields, mut indexed) = (step.fields, (step.indexed_fields)());
        indexed.sort_unstable();
        indexed.dedup();
        if indexed.is_empty() && !fields.is_case() {
            let problem = fields.problem(&["collection", "kind"], "there is no index to replace");
            return Err(problem.help("give the collection `indexes = [{ field = \"price\" }]`"));
        }
        let field = checked(text(), |field, node| match indexed.binary_search(&field.as_str()) {
            Ok(_) => Ok(()),
            Err(_) => Err(unknown(node, "indexed field", field, &indexed)),
        });
        let names = fields.value(name, list(field))?;
        match names.as_deref() {
            None | Some([]) if fields.is_case() => Err(empty_list(fields, name)),
            Some([]) => Err(fields
                .problem(&[name], format!("`{name}` names no field"))
                .help("leave it out to replace every index")),
            _ => Ok(names),
        }
    }

    fn draw(&self, _: &'static str, names: &Self::Plan, at: &Occurrence<'_>) -> Vec<FieldId> {
        let indexes = at.collection.into_iter().flat_map(|collection| &collection.indexes);
        let is_named = |field| names.as_ref().is_none_or(|names| names.contains(field));
        let named = indexes.zip(1..).filter(|(index, _)| is_named(&index.field));
        named.map(|(_, id)| FieldId(id)).collect()
    }

    fn write(
        &self,
        name: &'static str,
        ids: &Vec<FieldId>,
        of: Option<&Collection>,
        out: &mut Pairs,
    ) {
        let indexes = &of.expect("a workload on fields names its collection").indexes;
        let names = ids.iter().map(|id| indexes[id.0 as usize - 1].field.clone());
        out.put(name, list(text()).write(&names.collect()));
    }
}
