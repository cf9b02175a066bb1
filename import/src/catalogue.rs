//! Collections, their indexes and their rows, as pymilvus, the REST API and the web UI describe them.

use std::collections::BTreeMap;

use serde_json::Value;
use shardstorm_scenarios::limits;
use shardstorm_scenarios::schedule::{Metric, Precision, VectorIndex, VectorType};

use crate::Refusal;
use crate::description::{Described, Field, Index, Scalars};
use crate::tree::{self, child, list, text, whole, word};

/// Text of up to this many bytes a row is taken at its limit. Longer text is seldom near it.
const SHORT_TEXT: u64 = 512;
/// What a field of unknown size gets until the user says.
const GUESSED_BYTES: u64 = 256;

#[derive(Default)]
pub(crate) struct Catalogue {
    collections: Vec<Described>,
    indexes: Vec<ListedIndex>,
    row_counts: Vec<u64>,
    /// What `autoIndex.params.build` says.
    pub(crate) auto_index: Option<Index>,
}

#[derive(Clone, PartialEq)]
struct ListedIndex {
    collection: Option<String>,
    field: Option<String>,
    /// `None` for an index on scalars, or one that is not modelled.
    index: Option<Index>,
    rows: Option<u64>,
}

enum FieldType {
    Vector(VectorType),
    Fixed(u64),
    /// Text, JSON or an array.
    Varying,
}

/// `names` gets each collection's name by its id.
pub(crate) fn read(
    document: &Value,
    catalogue: &mut Catalogue,
    names: &mut BTreeMap<String, String>,
) -> Refusal<Option<&'static str>> {
    let body =
        child(document, "data").filter(|_| child(document, "code").is_some()).unwrap_or(document);
    let mut kind = None;
    for item in body.as_array().map_or(std::slice::from_ref(body), Vec::as_slice) {
        let parameters = parameters(item);
        let fields = [list(item, "fields"), list(item, "schema.fields")].concat();
        kind = Some(if fields.iter().any(|field| matches!(type_of(field), FieldType::Vector(_))) {
            let read = collection(item, &fields)?;
            names.extend(read.id.clone().zip(read.name.clone()));
            catalogue
                .collections
                .retain(|known| (&known.id, &known.name) != (&read.id, &read.name));
            catalogue.collections.push(read);
            "a collection's schema"
        } else if parameters.contains_key("index_type") {
            let named = |keys: [&str; 2]| keys.into_iter().find_map(|key| text(item, key));
            let (collection, field) =
                (named(["collection", "collection_name"]), named(["field_name", "field"]));
            let read = ListedIndex {
                collection,
                field,
                index: index(item)?,
                rows: whole(item, "total_rows")?,
            };
            if !catalogue.indexes.contains(&read) {
                catalogue.indexes.push(read);
            }
            "an index"
        } else if let Some(rows) = whole(item, "row_count")? {
            catalogue.row_counts.push(rows);
            "a collection's rows"
        } else {
            continue;
        });
    }
    Ok(kind)
}

/// An object's plain values with those of its parameters, however they are nested. Case counts, since
/// `M` and `m` differ.
fn parameters(owner: &Value) -> BTreeMap<String, String> {
    const NESTS: [&str; 6] =
        ["params", "type_params", "index_param", "index_params", "indexParams", "properties"];
    let (mut found, mut open) = (BTreeMap::new(), vec![owner.clone()]);
    while let Some(value) = open.pop() {
        let pairs: Vec<(String, Value)> = match value {
            Value::Object(entries) => entries.into_iter().collect(),
            Value::Array(items) => items
                .iter()
                .filter_map(|item| Some((text(item, "key")?, child(item, "value")?.clone())))
                .collect(),
            Value::String(json) => {
                open.extend(tree::json(&json).ok().into_iter().flatten().filter(Value::is_object));
                continue;
            }
            _ => continue,
        };
        for (key, value) in pairs {
            let key = match key.as_str() {
                "indexType" => "index_type".to_owned(),
                "metricType" => "metric_type".to_owned(),
                _ => key,
            };
            match NESTS.contains(&key.as_str()) {
                true => open.push(value),
                false => found.extend(tree::scalar(&value).map(|value| (key, value))),
            }
        }
    }
    found
}

fn is_on(parameters: &BTreeMap<String, String>, key: &str) -> bool {
    parameters.get(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

/// `None` if it is no vector index that a scenario knows. Only numbers and known words are kept.
pub(crate) fn index(owner: &Value) -> Refusal<Option<Index>> {
    let given = parameters(owner);
    let Some(kind) = given.get("index_type").and_then(|name| name.parse::<VectorIndex>().ok())
    else {
        return Ok(None);
    };
    let mut keys = Vec::new();
    let counts =
        |key: &&str| kind.has_parameter(key) && (*key != "refine_type" || is_on(&given, "refine"));
    for (key, value) in VectorIndex::PARAMETERS
        .into_iter()
        .filter(counts)
        .filter_map(|key| Some((key, given.get(key)?)))
    {
        let value = match key {
            "with_raw_data" => Some(is_on(&given, key).to_string()),
            "sq_type" | "refine_type" => value
                .to_uppercase()
                .replace("FLAT", "FP32")
                .parse()
                .ok()
                .map(|own: Precision| format!("\"{own}\"")),
            _ => value.parse::<u32>().ok().map(|number| number.to_string()),
        };
        keys.push((
            key,
            value.ok_or_else(|| format!("the index's `{key}` has a value that it cannot have"))?,
        ));
    }
    if is_on(&given, "refine")
        && kind.has_parameter("refine_type")
        && !given.contains_key("refine_type")
    {
        keys.push(("refine_type", format!("\"{}\"", Precision::Fp32)));
    }
    let metric = given.get("metric_type").and_then(|name| name.parse::<Metric>().ok());
    Ok(Some(Index {
        name: kind.to_string(),
        metric: metric.map(|own| own.to_string()),
        keys,
        is_mapped: is_on(&given, "mmap.enabled"),
    }))
}

/// By its name or by its number in Milvus's `DataType`.
fn type_of(field: &Value) -> FieldType {
    let name = text(field, "type").or(text(field, "data_type")).unwrap_or_default();
    match name.to_lowercase().replace('_', "").trim_start_matches("datatype.") {
        "binaryvector" | "100" => FieldType::Vector(VectorType::Binary),
        "floatvector" | "101" => FieldType::Vector(VectorType::Float32),
        "float16vector" | "102" => FieldType::Vector(VectorType::Float16),
        "bfloat16vector" | "103" => FieldType::Vector(VectorType::Bfloat16),
        "sparsefloatvector" | "104" => FieldType::Vector(VectorType::Sparse),
        "int8vector" | "105" => FieldType::Vector(VectorType::Int8),
        "bool" | "1" | "int8" | "2" => FieldType::Fixed(1),
        "int16" | "3" => FieldType::Fixed(2),
        "int32" | "4" | "float" | "10" => FieldType::Fixed(4),
        "int64" | "5" | "double" | "11" | "timestamptz" | "26" => FieldType::Fixed(8),
        _ => FieldType::Varying,
    }
}

fn collection(item: &Value, fields: &[Value]) -> Refusal<Described> {
    let count = |keys: [&str; 2], most: u32| -> Refusal<Option<u32>> {
        let found = whole(item, keys[0])?.or(whole(item, keys[1])?).filter(|&count| count > 0);
        let within = |count: u64| u32::try_from(count).ok().filter(|&count| count <= most);
        found
            .map(|count| within(count).ok_or(format!("`{}` is past the limit of {most}", keys[0])))
            .transpose()
    };
    let mut own = Described {
        id: text(item, "collection_id"),
        name: text(item, "collection_name"),
        shards: count(["num_shards", "shards_num"], limits::SHARDS)?,
        partitions: count(["num_partitions", "partitions_num"], limits::PARTITIONS)?,
        is_mapped: is_on(&parameters(item), "mmap.enabled"),
        ..Described::default()
    };
    let (mut fixed, mut text_limits) = (0, Vec::new());
    for (number, field) in (1..).zip(fields) {
        let number_in = |key: &str| {
            let read = |text: &String| {
                text.parse::<u32>()
                    .map_err(|_| format!("in field {number}, `{key}` is not a whole number"))
            };
            parameters(field).get(key).map(read).transpose()
        };
        let is_key = ["is_primary", "primary_key", "is_primary_key"]
            .iter()
            .any(|key| word(field, key) == "true");
        let name = text(field, "name");
        match type_of(field) {
            FieldType::Vector(kind) => {
                let dim = number_in("dim")?.filter(|_| kind != VectorType::Sparse);
                own.fields.push(Field {
                    name,
                    vector_type: Some(kind.to_string()),
                    dim,
                    ..Field::default()
                });
            }
            // Every row's overhead has a key of this size, and the fields that Milvus adds.
            FieldType::Fixed(_)
                if is_key
                    || ["RowID", "Timestamp"].contains(&name.as_deref().unwrap_or_default()) => {}
            FieldType::Fixed(bytes) => fixed += bytes,
            FieldType::Varying if name.as_deref() == Some("$meta") => {}
            FieldType::Varying => {
                let is_array = child(field, "element_type").is_some_and(|own| {
                    !["0", "None"].contains(&tree::scalar(own).unwrap_or_default().as_str())
                });
                text_limits.push(
                    number_in("max_length")?.filter(|_| !is_array).map_or(u64::MAX, u64::from),
                );
            }
        }
    }
    let longest = text_limits.iter().fold(0, |sum: u64, &own| sum.saturating_add(own));
    own.scalars = match longest {
        0 if word(item, "enable_dynamic_field") != "true" => Scalars::Known(fixed),
        ..=SHORT_TEXT => Scalars::Assumed(fixed + longest),
        _ => Scalars::Unknown(
            fixed + text_limits.iter().map(|&own| own.min(GUESSED_BYTES)).sum::<u64>(),
        ),
    };
    Ok(own)
}

impl Catalogue {
    /// Whether every vector index that the files name keeps its data on disk. `None` if they name none.
    pub(crate) fn is_on_disk(&self) -> Option<bool> {
        let mut indexes = self.indexes.iter().filter_map(|own| own.index.as_ref()).peekable();
        indexes.peek().is_some().then(|| indexes.all(Index::is_on_disk))
    }

    /// Each collection with its indexes and rows. Those answers seldom name their collection, so where
    /// several could be meant, they must come in the collections' order.
    pub(crate) fn collections(&self) -> Refusal<Vec<Described>> {
        let mut all = self.collections.clone();
        if all.is_empty() && !(self.indexes.is_empty() && self.row_counts.is_empty()) {
            let of_vectors = self.indexes.iter().filter(|own| own.index.is_some());
            let field = |own: &ListedIndex| Field { name: own.field.clone(), ..Field::default() };
            all.push(Described { fields: of_vectors.map(field).collect(), ..Described::default() });
        }
        for (place, listed) in
            self.indexes.iter().enumerate().filter(|(_, own)| own.index.is_some())
        {
            let is_its_field = |field: &Field| listed.field.is_none() || field.name == listed.field;
            let may_own = |own: &&mut Described| {
                listed
                    .collection
                    .as_ref()
                    .zip(own.name.as_ref())
                    .is_none_or(|(one, other)| one == other)
                    && own.fields.iter().any(is_its_field)
            };
            let is_alike = |own: &&ListedIndex| {
                own.index.is_some()
                    && (&own.collection, &own.field) == (&listed.collection, &listed.field)
            };
            let (alike, earlier) = (
                self.indexes.iter().filter(is_alike).count(),
                self.indexes[..place].iter().filter(is_alike).count(),
            );
            let mut owners: Vec<_> = all.iter_mut().filter(may_own).collect();
            if owners.len() != alike {
                return Err(unmatched("indexes", alike, owners.len()));
            }
            let owner = &mut owners[earlier];
            owner.rows = owner.rows.max(listed.rows);
            let field = owner
                .fields
                .iter_mut()
                .find(|own| is_its_field(own))
                .expect("it was chosen for that field");
            field.index.clone_from(&listed.index);
        }
        if !self.row_counts.is_empty() && self.row_counts.len() != all.len() {
            return Err(unmatched("counts of rows", self.row_counts.len(), all.len()));
        }
        all.iter_mut().zip(&self.row_counts).for_each(|(own, &rows)| own.rows = Some(rows));
        if let [only] = &mut all[..] {
            only.rows = only.rows.or(self.indexes.iter().find_map(|own| own.rows));
        }
        Ok(all)
    }
}

fn unmatched(what: &str, count: usize, collections: usize) -> String {
    format!(
        "the files have {count} of some {what}, and {collections} of the collections that those could be of; \
         give each collection its own, in the same order"
    )
}
