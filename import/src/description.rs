//! A collection that is described by its rows, and what the user states of a cluster.

use std::collections::BTreeSet;

use shardstorm_scenarios::schedule::{Deployer, VectorIndex, VectorType};
use shardstorm_scenarios::syntax::text;
use shardstorm_scenarios::{Scenario, Shape, quoted};
use shardstorm_types::{Bytes, MilvusVersion, Profile, Seed};

/// What the options say of the collection.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Data {
    pub rows: Option<u64>,
    pub dim: Option<u32>,
    pub index: Option<String>,
    pub metric: Option<String>,
    pub vector_type: Option<String>,
    /// Of a sparse field.
    pub nonzeros: Option<u32>,
    pub scalar_bytes: Option<u64>,
    pub replicas: Option<u32>,
    pub shards: Option<u32>,
    pub partitions: Option<u32>,
}

/// What they say of the QueryNodes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fleet {
    pub nodes: Option<u32>,
    pub memory: Option<Bytes>,
    pub cpus: Option<u32>,
    pub is_standalone: bool,
    pub deployer: Option<Deployer>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Described {
    /// The cluster's own.
    pub(crate) id: Option<String>,
    pub(crate) name: Option<String>,
    pub(crate) rows: Option<u64>,
    pub(crate) fields: Vec<Field>,
    pub(crate) scalars: Scalars,
    pub(crate) shards: Option<u32>,
    pub(crate) partitions: Option<u32>,
    pub(crate) replicas: Option<u32>,
    pub(crate) is_mapped: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Field {
    pub(crate) name: Option<String>,
    pub(crate) vector_type: Option<String>,
    /// For a sparse field, its values that are not zero.
    pub(crate) dim: Option<u32>,
    pub(crate) index: Option<Index>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Index {
    pub(crate) name: String,
    pub(crate) metric: Option<String>,
    /// Its parameters, as TOML.
    pub(crate) keys: Vec<(&'static str, String)>,
    pub(crate) is_mapped: bool,
}

/// The bytes of each row's other fields.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Scalars {
    Known(u64),
    Assumed(u64),
    /// It has long text or JSON, so this is a guess that no plan may pass on.
    Unknown(u64),
}

impl Default for Scalars {
    fn default() -> Self {
        Self::Assumed(0)
    }
}

/// The lists of a scenario's `[inputs]`. A value that is in none of them counts as stated.
#[derive(Default)]
pub(crate) struct Inputs {
    pub(crate) measured: BTreeSet<String>,
    pub(crate) assumed: BTreeSet<String>,
    pub(crate) to_find: BTreeSet<String>,
    pub(crate) unknown: BTreeSet<String>,
    pub(crate) not_modelled: BTreeSet<String>,
    /// What the user should check, or supply.
    pub(crate) notes: Vec<String>,
}

impl Inputs {
    pub(crate) fn table(&self) -> String {
        // Several pools share a name, and one that was assumed is enough to take the word back.
        let doubted = [&self.assumed, &self.to_find, &self.unknown];
        let measured =
            self.measured.iter().filter(|name| !doubted.iter().any(|list| list.contains(*name)));
        let lists = [
            ("measured", &measured.cloned().collect()),
            ("assumed", &self.assumed),
            ("to_find", &self.to_find),
            ("unknown", &self.unknown),
            ("not_modelled", &self.not_modelled),
        ];
        let mut table = "\n# `plan` repeats these in its report. Remove a name once you have checked its value.\n[inputs]\n".to_owned();
        for (key, names) in lists.into_iter().filter(|(_, names)| !names.is_empty()) {
            let lines: String = names.iter().map(|name| format!("  {},\n", text(name))).collect();
            table += &format!("{key} = [\n{lines}]\n");
        }
        table
    }
}

impl Index {
    pub(crate) fn is_on_disk(&self) -> bool {
        matches!(self.name.parse(), Ok(VectorIndex::Diskann))
    }
}

impl Field {
    fn is_sparse(&self) -> bool {
        self.vector_type.as_ref().is_some_and(|own| own.parse() == Ok(VectorType::Sparse))
            || self.index.as_ref().is_some_and(|own| own.name.to_uppercase().starts_with("SPARSE"))
    }
}

impl Described {
    pub(crate) fn name(&self) -> &str {
        self.name.as_deref().unwrap_or("main")
    }

    /// Takes in what the options say. With `wins`, that replaces what files say too.
    pub(crate) fn add(&mut self, data: &Data, wins: bool) {
        fn put<T: Clone>(own: &mut Option<T>, given: &Option<T>, wins: bool) {
            if given.is_some() && (wins || own.is_none()) {
                own.clone_from(given);
            }
        }
        put(&mut self.rows, &data.rows, wins);
        put(&mut self.shards, &data.shards, wins);
        put(&mut self.partitions, &data.partitions, wins);
        put(&mut self.replicas, &data.replicas, wins);
        if let Some(bytes) =
            data.scalar_bytes.filter(|_| wins || !matches!(self.scalars, Scalars::Known(_)))
        {
            self.scalars = Scalars::Known(bytes);
        }
        if self.fields.is_empty() {
            self.fields.push(Field { vector_type: data.vector_type.clone(), ..Field::default() });
        }
        if data.nonzeros.is_some() && !self.fields.iter().any(Field::is_sparse) {
            self.fields.push(Field {
                vector_type: Some(VectorType::Sparse.to_string()),
                ..Field::default()
            });
        }
        let has_dense = self.fields.iter().any(|field| !field.is_sparse());
        let wins = wins && self.fields.iter().filter(|field| !field.is_sparse()).count() <= 1;
        for field in &mut self.fields {
            if field.is_sparse() {
                put(&mut field.dim, &data.nonzeros, wins);
                if has_dense {
                    continue;
                }
            } else {
                put(&mut field.dim, &data.dim, wins);
                put(&mut field.vector_type, &data.vector_type, wins);
            }
            let is_other = |name: &&String| {
                field.index.as_ref().is_none_or(|own| !own.name.eq_ignore_ascii_case(name))
            };
            let index = data
                .index
                .as_ref()
                .filter(is_other)
                .map(|name| Index { name: name.clone(), ..Index::default() });
            put(&mut field.index, &index, wins);
            if let Some(index) = &mut field.index {
                put(&mut index.metric, &data.metric, wins);
            }
        }
    }

    /// The options that would make it more than a placeholder.
    pub(crate) fn lacking(&self) -> Vec<&'static str> {
        let dense = || self.fields.iter().filter(|field| !field.is_sparse());
        let facts = [
            ("--rows", self.rows.is_none_or(|rows| rows == 0)),
            ("--dim", dense().any(|field| field.dim.is_none())),
            ("--index", dense().any(|field| field.index.is_none())),
        ];
        facts.into_iter().filter(|&(_, lacks)| lacks).map(|(option, _)| option).collect()
    }

    /// The keys that give its segments. Where a fact is lacking, they have a stand-in.
    fn size_keys(&self, inputs: &mut Inputs) -> String {
        let mut assumed = |key: &str| {
            inputs.assumed.insert(format!("collection.{}.{key}", self.name()));
        };
        let mut fields = Vec::new();
        for field in &self.fields {
            let index = field
                .index
                .clone()
                .unwrap_or(Index { name: VectorIndex::Autoindex.to_string(), ..Index::default() });
            let (kind, width) = match field.is_sparse() {
                true => (
                    Some(VectorType::Sparse.to_string()),
                    field.dim.map(|count| ("nonzeros", count.to_string())),
                ),
                false => {
                    (field.vector_type.clone(), Some(("dim", field.dim.unwrap_or(768).to_string())))
                }
            };
            let mut keys = Vec::from_iter(width);
            keys.push(("vector_index", text(&index.name)));
            keys.push((
                "vector_type",
                text(&kind.clone().unwrap_or(VectorType::Float32.to_string())),
            ));
            keys.extend(index.metric.as_deref().map(|metric| ("metric", text(metric))));
            let has = |key: &str| index.keys.iter().any(|(own, _)| *own == key);
            let parsed = index.name.parse::<VectorIndex>().ok();
            let doubts = [
                ("vector_type", kind.is_none()),
                ("M", parsed.is_some_and(|own| own.has_parameter("M")) && !has("M")),
                ("nlist", parsed == Some(VectorIndex::IvfPq) && !has("nlist")),
                ("metric", parsed == Some(VectorIndex::IvfPq) && index.metric.is_none()),
            ];
            doubts.into_iter().filter(|&(_, is_so)| is_so).for_each(|(key, _)| assumed(key));
            let mut lines: Vec<_> = keys
                .into_iter()
                .chain(index.keys.clone())
                .map(|(key, value)| format!("{key} = {value}"))
                .collect();
            if self.fields.len() == 1 {
                lines[usize::from(field.dim.is_some() || !field.is_sparse()) + 1] +=
                    if kind.is_none() { " # assumed" } else { "" };
                let usual = doubts
                    .into_iter()
                    .zip(["", "M = 30", "nlist = 128", "metric = \"L2\""])
                    .skip(1);
                lines.extend(
                    usual
                        .filter(|((_, is_so), _)| *is_so)
                        .map(|(_, line)| format!("{line} # assumed")),
                );
            }
            fields.push(lines);
        }
        let fields = match &fields[..] {
            [only] => only.join("\n"),
            _ => format!(
                "vectors = [\n{}]",
                fields
                    .iter()
                    .map(|own| format!("  {{ {} }},\n", own.join(", ")))
                    .collect::<String>()
            ),
        };
        let scalars = match self.scalars {
            Scalars::Known(bytes) => bytes.to_string(),
            Scalars::Assumed(bytes) => {
                assumed("scalar_bytes");
                format!("{bytes} # assumed")
            }
            Scalars::Unknown(bytes) => format!("{bytes} # unknown"),
        };
        format!("rows = {}\n{fields}\nscalar_bytes = {scalars}\n", self.rows.unwrap_or(0).max(1))
    }

    pub(crate) fn table(&self, inputs: &mut Inputs) -> String {
        let (name, shown) = (self.name(), quoted(self.name()));
        let mut table =
            format!("[[collection]]\nname = {}\n{}", text(name), self.size_keys(inputs));
        for (key, given) in [("shards", self.shards), ("replicas", self.replicas)] {
            table += &format!(
                "{key} = {}\n",
                given.map_or("1 # assumed".to_owned(), |count| count.to_string())
            );
        }
        table.extend(
            self.partitions
                .filter(|&count| count > 1)
                .map(|count| format!("partitions = {count}\n")),
        );
        if let Scalars::Unknown(_) = self.scalars {
            inputs.unknown.insert(format!("collection.{name}.scalar_bytes"));
            inputs.notes.push(format!("{shown} has text or JSON of unknown size; give a row's other fields with --scalar-bytes"));
        }
        if self.fields.iter().any(|field| field.is_sparse() && field.dim.is_none()) {
            inputs.notes.push(format!("{shown} has a sparse field of unknown size; give its values in a row with --nonzeros"));
        }
        if let lacking @ [_, ..] = &self.lacking()[..] {
            table += &format!("{PLACEHOLDER}\n");
            inputs.notes.push(format!(
                "{shown} is a placeholder, so `plan` refuses it; add {}",
                lacking.join(", ")
            ));
        }
        table
    }

    /// What one replica takes in memory. It is 0 if a scenario would refuse the description.
    pub(crate) fn memory(&self, version: MilvusVersion) -> Bytes {
        let (profile, keys) = (Profile::of(version), self.size_keys(&mut Inputs::default()));
        let file =
            format!("format = 1\n[behavior]\nprofile = \"{profile}\"\n[[collection]]\n{keys}");
        let Ok(scenario) = Scenario::parse("", file) else { return Bytes::ZERO };
        let collection = &scenario.schedule(Seed(0)).collections[0];
        collection.segments.iter().copied().sum::<Bytes>().scaled(collection.resident_fraction)
    }
}

pub(crate) const PLACEHOLDER: &str =
    "placeholder = true # Describe the real data, and then delete this line.";

/// A first guess at the nodes for so much data, from which `plan` searches. Their size is the one that
/// Milvus's sizing tool would choose.
pub(crate) fn first_guess(data: Bytes, replicas: u32, fleet: Fleet) -> (u32, Bytes) {
    const FILL: f64 = 0.7;
    let all = data.scaled(f64::from(replicas) / FILL);
    let usual = match fleet.nodes.or(fleet.is_standalone.then_some(1)) {
        Some(nodes) => Bytes((all.0 / u64::from(nodes)).next_power_of_two()).max(Bytes::gib(8)),
        None => Shape::usual_memory(all),
    };
    let memory = fleet.memory.unwrap_or(usual);
    let in_each_replica = data.scaled(1.0 / FILL).0.div_ceil(memory.0.max(1)).clamp(1, 256) as u32;
    (
        fleet.nodes.unwrap_or(if fleet.is_standalone { 1 } else { in_each_replica * replicas + 1 }),
        memory,
    )
}

/// Faults that a user wrote can last any time, so no limit is assumed beside those.
pub(crate) fn goals(has_faults: bool) -> String {
    let mark = if has_faults { "# " } else { "" };
    format!(
        r#"# What clients may suffer. Planned work may fail no read and deny no write.
[goals]
# While a fault is in force or being repaired.
{mark}longest_outage = "1m" # assumed
"#
    )
}
