//! What the definitions in `tables` and `steps` are made of.
//!
//! A definition gives each key one line, such as `cpus: u32 = drawn(count(1, 4096)).or(8)`. There
//! `count(1, 4096)` is a [`Form`], which reads and writes one value. `drawn` lets the value be a
//! range or a choice, and `or` makes a [`Key`] with a default. The macros turn those lines into
//! the types, the readers of scenarios and cases, the case writer and the JSON Schema.
//!
//! serde's derives do not fit here. Errors must point into the file or at an override, suggest the
//! nearest name, and treat one key differently in a scenario and in a case.

pub(crate) mod fields;
pub(crate) mod forms;
mod macros;
pub(crate) mod ranges;

use std::fmt;
use std::marker::PhantomData;

use serde_json::{Map, Value as Json, json};

pub(crate) use self::fields::{Fields, Format};
pub(crate) use self::forms::Form;
pub(crate) use self::macros::{key_name, keys, plan_type, table};
use crate::error::Result;

/// How one field of a definition appears in a file. Most fields are one key, with the field's name.
pub(crate) trait Key {
    /// The value as it is read, with its ranges not yet drawn.
    type Plan;
    fn describe(&self, name: &'static str, list: &mut KeyList);
    fn read(&self, name: &'static str, fields: Fields<'_>) -> Result<Self::Plan>;
    /// Writes it into a case.
    fn write(&self, name: &'static str, plan: &Self::Plan, out: &mut Pairs);
}

/// All the keys of a table. The macros implement it.
pub(crate) trait Keys: Sized {
    fn describe(list: &mut KeyList);
    fn read(fields: Fields<'_>) -> Result<Self>;
    fn write(&self, out: &mut Pairs);

    fn pairs(&self) -> Pairs {
        let mut pairs = Pairs::default();
        self.write(&mut pairs);
        pairs
    }
}

pub(crate) struct Required<F>(F);

impl<F: Form> Key for Required<F> {
    type Plan = F::Value;

    fn describe(&self, name: &'static str, list: &mut KeyList) {
        list.add(name, || self.0.schema());
        list.require(name);
    }

    fn read(&self, name: &'static str, fields: Fields<'_>) -> Result<F::Value> {
        fields.required(name, self.0)
    }

    fn write(&self, name: &'static str, plan: &F::Value, out: &mut Pairs) {
        out.put(name, self.0.write(plan));
    }
}

pub(crate) struct Optional<F>(F);

impl<F: Form> Key for Optional<F> {
    type Plan = Option<F::Value>;

    fn describe(&self, name: &'static str, list: &mut KeyList) {
        list.add(name, || self.0.schema());
    }

    fn read(&self, name: &'static str, fields: Fields<'_>) -> Result<Self::Plan> {
        fields.value(name, self.0)
    }

    fn write(&self, name: &'static str, plan: &Self::Plan, out: &mut Pairs) {
        plan.iter().for_each(|plan| out.put(name, self.0.write(plan)));
    }
}

/// A key that a scenario may leave out. A case must give it, since a later release could change
/// the default and with it what the case means. So a new key needs a new format, whose upgrade gives
/// older cases the value that they ran with.
pub(crate) struct WithDefault<F, D> {
    form: F,
    default: D,
    is_placeholder: bool,
}

impl<F: Form, D: Clone + Into<F::Value>> Key for WithDefault<F, D> {
    type Plan = F::Value;

    fn describe(&self, name: &'static str, list: &mut KeyList) {
        list.add(name, || {
            let mut schema = self.form.schema();
            if !self.is_placeholder {
                let written = self.form.write(&self.default.clone().into());
                schema["default"] =
                    json!(written.parse::<toml::Value>().expect("forms write TOML"));
            }
            schema
        });
    }

    fn read(&self, name: &'static str, fields: Fields<'_>) -> Result<F::Value> {
        let default = (!fields.is_case()).then(|| self.default.clone().into());
        fields.value(name, self.form)?.or(default).ok_or_else(|| fields.lacks(name))
    }

    fn write(&self, name: &'static str, plan: &F::Value, out: &mut Pairs) {
        out.put(name, self.form.write(plan));
    }
}

/// A key whose absence means "none of that", in a case too. No release can change that meaning, so it
/// needs no new format, and a case has it only where it counts.
pub(crate) struct Neutral<F, D>(WithDefault<F, D>);

impl<F: Form<Value: PartialEq>, D: Clone + Into<F::Value>> Key for Neutral<F, D> {
    type Plan = F::Value;

    fn describe(&self, name: &'static str, list: &mut KeyList) {
        self.0.describe(name, list);
    }

    fn read(&self, name: &'static str, fields: Fields<'_>) -> Result<F::Value> {
        Ok(fields.value(name, self.0.form)?.unwrap_or_else(|| self.0.default.clone().into()))
    }

    fn write(&self, name: &'static str, plan: &F::Value, out: &mut Pairs) {
        if *plan != self.0.default.clone().into() {
            self.0.write(name, plan, out);
        }
    }
}

/// A name that defaults to this word and the table's number, as in `pool-2`.
pub(crate) struct Numbered(pub(crate) &'static str);

impl Key for Numbered {
    type Plan = String;

    fn describe(&self, name: &'static str, list: &mut KeyList) {
        forms::label().optional().describe(name, list);
    }

    fn read(&self, name: &'static str, fields: Fields<'_>) -> Result<String> {
        forms::label().or(format!("{}-{}", self.0, fields.number)).read(name, fields)
    }

    fn write(&self, name: &'static str, plan: &String, out: &mut Pairs) {
        out.put(name, forms::label().write(plan));
    }
}

/// The keys of another definition, written in the same table.
pub(crate) fn inline<K: Keys>() -> impl Key<Plan = K> {
    Inline(PhantomData)
}

struct Inline<K>(PhantomData<K>);

impl<K: Keys> Key for Inline<K> {
    type Plan = K;

    fn describe(&self, _: &'static str, list: &mut KeyList) {
        K::describe(list);
    }

    fn read(&self, _: &'static str, fields: Fields<'_>) -> Result<K> {
        K::read(fields)
    }

    fn write(&self, _: &'static str, plan: &K, out: &mut Pairs) {
        plan.write(out);
    }
}

/// Collects the keys that a table takes: only their names for a reader, or also their schemas.
pub(crate) struct KeyList {
    pub(crate) format: Format,
    /// The description of the keys that are added next.
    pub(crate) doc: &'static str,
    names: Vec<&'static str>,
    required: Vec<&'static str>,
    schemas: Option<Map<String, Json>>,
}

impl KeyList {
    pub(crate) fn names(format: Format, describe: impl FnOnce(&mut Self)) -> Vec<&'static str> {
        Self::collect(format, None, describe).names
    }

    /// The JSON Schema of a scenario's table.
    pub(crate) fn schema(describe: impl FnOnce(&mut Self)) -> Json {
        let list = Self::collect(Format::Scenario, Some(Map::new()), describe);
        let mut schema =
            json!({ "type": "object", "properties": list.schemas, "additionalProperties": false });
        if !list.required.is_empty() {
            schema["required"] = json!(list.required);
        }
        schema
    }

    fn collect(
        format: Format,
        schemas: Option<Map<String, Json>>,
        describe: impl FnOnce(&mut Self),
    ) -> Self {
        let mut list = Self { format, doc: "", names: Vec::new(), required: Vec::new(), schemas };
        describe(&mut list);
        list
    }

    /// A name that is already listed keeps its first schema.
    pub(crate) fn add(&mut self, name: &'static str, schema: impl FnOnce() -> Json) {
        if self.names.contains(&name) {
            return;
        }
        self.names.push(name);
        if let Some(schemas) = &mut self.schemas {
            let mut schema = schema();
            if !self.doc.is_empty() {
                schema["description"] = json!(self.doc.trim());
            }
            schemas.insert(name.to_owned(), schema);
        }
    }

    pub(crate) fn require(&mut self, name: &'static str) {
        self.required.push(name);
    }
}

/// A table of a case as it is being written. It displays with one key on each line.
#[derive(Default)]
pub(crate) struct Pairs {
    pub(crate) pairs: Vec<(&'static str, String)>,
    /// The text of the tables within this one, which TOML wants after all its keys.
    pub(crate) subtables: String,
}

impl Pairs {
    pub(crate) fn put(&mut self, key: &'static str, value: String) {
        self.pairs.push((key, value));
    }

    /// As an inline table.
    pub(crate) fn on_one_line(&self) -> String {
        let pairs = self.pairs.iter().map(|(key, value)| format!("{key} = {value}"));
        format!("{{ {} }}", pairs.collect::<Vec<_>>().join(", "))
    }
}

impl fmt::Display for Pairs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pairs.iter().try_for_each(|(key, value)| writeln!(f, "{key} = {value}"))?;
        f.write_str(&self.subtables)
    }
}
