//! Checks a case file.
//!
//! A case has no ranges, and no defaults for what a run needs: a default that changed in a later
//! release would change what the file means.

mod batches;
mod step;
mod totals;

use std::collections::BTreeSet;

use itertools::Itertools;
use shardstorm_types::{MilvusVersion, Profile};

pub(crate) use self::batches::Batches;
use super::header::Header;
use super::{Case, Claim};
use crate::behaviors::profile_help;
use crate::document::Node;
use crate::drawn::Draws;
use crate::error::{Origin, Result, quoted};
use crate::expand::fit;
use crate::format1::{self, Dropped};
use crate::keys::fields::{at_most, blame, past_limit, tables};
use crate::keys::forms::text;
use crate::keys::{Fields, Format, KeyList, Keys};
use crate::read::{behavior, check_format, milvus};
use crate::schedule::{Collection, Schedule};
use crate::setup::VERSION_KEY;
use crate::tables::cluster::ClusterPlan;
use crate::tables::goals::GoalKeys;
use crate::tables::run::PhasesPlan;
use crate::{FileKind, Setup, limits};

const KEYS: &[&str] = &[
    "format",
    "case",
    "behavior",
    "passes_with",
    "cluster",
    "collection",
    "milvus",
    "run",
    "goals",
    "schedule",
];

/// A whole case in today's format, whose values have not been checked.
pub(super) struct Document<'a> {
    /// It lacks the early steps of a long list.
    pub(super) tree: Node,
    batches: Batches<'a>,
    is_format_1: bool,
}

impl Document<'_> {
    fn steps(&self) -> Result<impl Iterator<Item = Result<Node>>> {
        let last = tables(table(&self.tree, "schedule")?, "steps")?;
        let all = self.batches.early_steps().flatten_ok().chain(last.iter().cloned().map(Ok));
        Ok(all.map_ok(|mut step| {
            if self.is_format_1 {
                format1::upgrade_step(&mut step);
            }
            step
        }))
    }
}

/// Parses the text, makes sure that it is a whole case, and upgrades it to today's format.
pub(super) fn document(text: &str) -> Result<(Document<'_>, Vec<Dropped>)> {
    let batches = Batches::of(text);
    let end = text.trim_end().len();
    let cut_short = || {
        Origin::at(end)
            .problem("the case is cut short")
            .help("a whole case ends with `[schedule]`, `steps = [`, its steps and a closing `]`")
    };
    let last_line = text[..end].rfind('\n').map_or(0, |at| at + 1);
    let mut document = batches.document().map_err(|problem| match &problem.origin {
        Origin::File(span) if span.end >= last_line && text[last_line..end].trim() != "]" => {
            cut_short()
        }
        _ if problem.help.is_none()
            && FileKind::of(text) == Some(FileKind::Case)
            && !text[..end].ends_with(']') =>
        {
            problem.help("the case may be cut short, since it does not end with `]`")
        }
        _ => problem,
    })?;
    let format = check_format(&document)?;
    Fields::with_keys(&document, "a case", Format::Case, KEYS)?;
    let describe = |list: &mut KeyList| list.add("steps", Default::default);
    if !Fields::section(&document, "schedule", Format::Case, describe)?.has("steps") {
        return Err(cut_short());
    }
    let Some(format) = format else {
        let problem = document.origin.problem("the case has no `format`");
        return Err(problem.help(format!("begin the file with `format = {}`", limits::FORMAT)));
    };
    let dropped = if format == 1 { format1::upgrade_case(&mut document)? } else { Vec::new() };
    Ok((Document { tree: document, batches, is_format_1: format == 1 }, dropped))
}

pub(super) fn case(whole: &Document) -> Result<Case> {
    let document = &whole.tree;
    let fields = Fields::new(table(document, "case")?, "[case]", Format::Case, Header::describe)?;
    let header: Header = fields.read()?;
    let claim = match (header.finding, header.probe) {
        (Some(signature), None) => Claim::Finding(signature),
        (Some(signature), Some(probe)) => Claim::Both(signature, probe),
        (None, Some(probe)) => Claim::Probe(probe),
        (None, None) => return Err(fields.problem(&[], "a case needs a `finding` or a `probe`")),
    };
    let own = setup(table(document, "behavior")?, None)?;
    let passes_with = document.get("passes_with").map(|table| setup(table, Some(&own)));
    Ok(Case {
        passes_with: passes_with.transpose()?,
        setup: own,
        schedule: schedule(whole, &header)?,
        scenario: header.scenario,
        version: header.version,
        status: header.status,
        claim,
        digest: header.digest,
    })
}

fn table<'a>(document: &'a Node, name: &str) -> Result<&'a Node> {
    let absent = || document.origin.problem(format!("the case has no `[{name}]` table"));
    document.get(name).ok_or_else(absent)
}

/// Reads `[behavior]`, or else `[passes_with]` as the changes to the case's `own` setup.
///
/// A switch or a setting that is newer than the file is absent from it, and so follows the profile.
fn setup(table: &Node, own: Option<&Setup>) -> Result<Setup> {
    let owner = if own.is_some() { "[passes_with]" } else { "[behavior]" };
    let describe = |keys: &mut KeyList| {
        behavior::describe_whole("profile")(keys);
        keys.add(VERSION_KEY, Default::default);
    };
    let fields = Fields::new(table, owner, Format::Case, describe)?;
    let profile = fields.value("profile", text())?.or(own.map(|own| own.profile.clone()));
    let profile = profile.ok_or_else(|| fields.lacks("profile"))?;
    let version = match fields.value(VERSION_KEY, text())? {
        Some(version) => version.parse::<MilvusVersion>().map_err(|help| {
            let message = format!("unknown version {}", quoted(&version));
            fields.problem(&[VERSION_KEY], message).help(help.to_string())
        })?,
        None => own.map(|own| own.version).unwrap_or_default(),
    };
    let built_in = Setup::built_in(&profile, version);
    let version = built_in.as_ref().map_or(version, |setup| setup.version);
    let base = own.map_or(built_in.map(|setup| setup.behavior), |own| own.under(&profile));
    // A scenario's own profile is not defined here, so the table must spell it out.
    let spelled_out = fields.has("milvus").then(|| Profile::of(version).behavior());
    let Some(base) = base.or(spelled_out) else {
        let message = format!("unknown profile {}", quoted(&profile));
        return Err(fields.problem(&["profile"], message).help(profile_help(&profile, [])));
    };
    Ok(Setup { profile, version, behavior: behavior::switches(fields)?.on_top_of(base) })
}

fn schedule(whole: &Document, header: &Header) -> Result<Schedule> {
    let document = &whole.tree;
    table(document, "cluster").and(table(document, "run"))?;
    let cluster = ClusterPlan::from_document(document, Format::Case)?.draw(Draws::NONE);
    let phases = Draws::NONE.table(&PhasesPlan::from_document(document, Format::Case)?);
    let milvus = milvus::fixed_settings(document)?;
    let mut schedule = Schedule {
        seed: header.seed,
        engine: header.engine,
        warm_up: header.warm_up,
        collections: collections(document, cluster.nodes)?,
        cluster,
        milvus,
        phases,
        goals: GoalKeys::from_document(document, Format::Case)?,
        steps: Vec::new(),
    };
    let mut reader = step::StepReader::new(&schedule);
    let read = |(table, number): (Result<Node>, u32)| match number <= limits::STEPS {
        true => reader.read(&table?),
        false => Err(past_limit(&table?, limits::STEPS, "steps")),
    };
    schedule.steps = whole.steps()?.zip(1..).map(read).collect::<Result<_>>()?;
    let step_table = |place| {
        let again = whole.steps().ok().and_then(|mut all| all.nth(place)?.ok());
        again.expect("the step has been read before")
    };
    totals::check(&schedule, tables(document, "collection")?, &step_table)?;
    Ok(schedule)
}

fn collections(document: &Node, nodes: u32) -> Result<Vec<Collection>> {
    let tables = at_most(tables(document, "collection")?, limits::COLLECTIONS, "collections")?;
    if tables.is_empty() {
        return Err(document.origin.problem("the case has no `[[collection]]`"));
    }
    let mut names = BTreeSet::new();
    let read = |table| {
        let mut collection = Collection::from_case(table)?;
        if !names.insert(collection.name.clone()) {
            let message = format!("two collections are called {}", quoted(&collection.name));
            return Err(blame(table, &["name"]).problem(message));
        }
        fit::places(&mut collection, nodes);
        Ok(collection)
    };
    tables.iter().map(read).collect()
}
