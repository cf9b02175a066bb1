//! The top-level keys of a scenario file, and its JSON Schema.
//!
//! The schema comes from the same definitions as the reader, so it knows every key, name, bound
//! and default. Only the reader knows which values clash with each other.

use std::fmt::Display;
use std::str::FromStr;

use serde_json::{Value as Json, json};
use shardstorm_types::StepKind;
use strum::{EnumMessage, IntoEnumIterator, VariantNames};

use super::{behavior, expect, milvus};
use crate::keys::forms::{count, label, list_schema, name, text};
use crate::keys::{Form, KeyList, Keys};
use crate::provenance::ListedInputs;
use crate::tables::cluster::ClusterPlan;
use crate::tables::collection;
use crate::tables::goals::GoalKeys;
use crate::tables::run::PhasesPlan;
use crate::{limits, steps};

pub fn schema() -> Json {
    let mut schema = KeyList::schema(describe);
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    schema["title"] = json!("A shardstorm scenario");
    schema
}

pub(crate) fn describe(list: &mut KeyList) {
    list.add("format", || count(1, limits::FORMAT).schema());
    list.add("name", || label().schema());
    list.add("description", || text().schema());
    list.add("cluster", || KeyList::schema(ClusterPlan::describe));
    list.add("collection", || list_schema(KeyList::schema(collection::describe)));
    list.add("milvus", milvus::schema);
    list.add("behavior", || KeyList::schema(behavior::describe("profile")));
    list.add("profiles", || {
        let profile = KeyList::schema(behavior::describe_whole("base"));
        json!({ "type": "object", "additionalProperties": profile })
    });
    list.add("run", || KeyList::schema(PhasesPlan::describe));
    list.add("goals", || KeyList::schema(GoalKeys::describe));
    list.add("workload", || steps_schema(StepKind::Workload));
    list.add("fault", || steps_schema(StepKind::Fault));
    list.add("expect", || list_schema(KeyList::schema(expect::describe)));
    list.add("inputs", || KeyList::schema(ListedInputs::describe));
    list.require("format");
    list.require("collection");
}

/// A step's `kind` decides which other keys it takes.
fn steps_schema<K>(step_kind: fn(K) -> StepKind) -> Json
where
    K: IntoEnumIterator + VariantNames + EnumMessage + Display + FromStr,
{
    let of_kind = K::iter().map(|kind| {
        let name = json!({ "const": kind.to_string(), "description": kind.get_documentation() });
        let mut keys = KeyList::schema(|list| steps::describe(step_kind(kind), list));
        keys["properties"]["kind"] = name.clone();
        json!({ "if": { "properties": { "kind": name }, "required": ["kind"] }, "then": keys })
    });
    list_schema(json!({
        "type": "object",
        "required": ["kind"],
        "properties": { "kind": name::<K>("kind").schema() },
        "allOf": of_kind.collect::<Vec<_>>(),
    }))
}
