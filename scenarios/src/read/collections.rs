//! Checks a scenario's `[[collection]]` tables against each other, and finds them by name.

use std::collections::BTreeMap;

use crate::document::Node;
use crate::error::{Result, quoted};
use crate::keys::Form;
use crate::keys::fields::{blame, tables};
use crate::keys::forms::{form, text, unknown};
use crate::plan::CollectionRef;
use crate::tables::collection::{CollectionPlan, split_member_name};
use crate::tables::footprint::Rules;
use crate::{limits, syntax};

pub(super) fn collections(document: &Node, rules: &Rules) -> Result<Vec<CollectionPlan>> {
    let tables = tables(document, "collection")?;
    let Some(first) = tables.first() else {
        let problem = document.origin.problem("the scenario has no collection");
        return Err(problem.help("add a `[[collection]]` table"));
    };
    if let Some(share) = first.get("run_share") {
        let problem = share.origin.problem("the first collection takes no `run_share`");
        return Err(problem.help("it is in every run, so that no run is empty"));
    }
    let (mut plans, mut total) = (Vec::new(), 0);
    for (table, number) in tables.iter().zip(1..) {
        let plan = CollectionPlan::from_table(table, number, rules)?;
        check_count(&plan, table, number == 1)?;
        total += plan.most().max(1);
        if total > limits::COLLECTIONS {
            let limit = limits::COLLECTIONS;
            let message = format!("this makes {total} collections, past the limit of {limit}");
            return Err(blame(table, &["count"]).problem(message));
        }
        plans.push(plan);
    }
    check_names(&plans, tables)?;
    Ok(plans)
}

fn check_count(plan: &CollectionPlan, table: &Node, is_first: bool) -> Result<()> {
    if is_first && plan.group.count.as_ref().is_some_and(|count| count.least() == 0) {
        let problem = blame(table, &["count"]).problem("the first `count` must be at least 1");
        return Err(problem.help("the first collection is in every run, so that no run is empty"));
    }
    if plan.member_name(plan.most()).chars().count() > limits::NAME_LENGTH {
        let limit = limits::NAME_LENGTH;
        let message = format!("with its number, this name is past the limit of {limit} characters");
        return Err(blame(table, &["name"]).problem(message));
    }
    Ok(())
}

/// A name must mean one thing: a table, or one collection of a table with a `count`.
fn check_names(plans: &[CollectionPlan], tables: &[Node]) -> Result<()> {
    let names = CollectionNames::new(plans);
    for (index, (plan, table)) in plans.iter().zip(tables).enumerate() {
        let clash = || {
            let message = format!("two collections are called {}", quoted(&plan.keys.name));
            blame(table, &["name"]).problem(message)
        };
        if names.tables[plan.keys.name.as_str()] != index {
            return Err(clash());
        }
        if let Some(member) = names.member(&plan.keys.name) {
            let other = quoted(&plans[member.table].keys.name);
            return Err(clash().help(format!("the `count` of {other} gives one that name")));
        }
    }
    Ok(())
}

/// Finds what a step's `collection` names.
pub(super) struct CollectionNames<'a> {
    plans: &'a [CollectionPlan],
    /// The index of the first table with each name.
    tables: BTreeMap<&'a str, usize>,
}

impl<'a> CollectionNames<'a> {
    pub(super) fn new(plans: &'a [CollectionPlan]) -> Self {
        let names =
            plans.iter().enumerate().rev().map(|(index, plan)| (plan.keys.name.as_str(), index));
        Self { plans, tables: names.collect() }
    }

    /// The form of a step's `collection`.
    pub(super) fn form(&self) -> impl Form<Value = CollectionRef> {
        let write = |named: &CollectionRef| {
            let plan = &self.plans[named.table];
            syntax::text(&named.member.map_or(plan.keys.name.clone(), |n| plan.member_name(n)))
        };
        form(|node| self.read(node), write, || text().schema())
    }

    fn read(&self, node: &Node) -> Result<CollectionRef> {
        let name = node.text()?;
        let whole = self.tables.get(name).map(|&table| CollectionRef { table, member: None });
        whole.or_else(|| self.member(name)).ok_or_else(|| {
            let known: Vec<_> = self.plans.iter().map(|plan| &plan.keys.name).collect();
            let problem = unknown(node, "collection", name, &known);
            let Some((table, _)) = self.counted_table(name) else { return problem };
            let plan = &self.plans[table];
            let name = quoted(&plan.keys.name);
            problem.help(format!("the `count` of {name} is at most {}", plan.most()))
        })
    }

    fn member(&self, name: &str) -> Option<CollectionRef> {
        let (table, number) = self.counted_table(name)?;
        (number <= self.plans[table].most())
            .then_some(CollectionRef { table, member: Some(number) })
    }

    /// For a name such as `tenant-7`, the table `tenant` if it has a `count`, and the number.
    fn counted_table(&self, name: &str) -> Option<(usize, u32)> {
        let (table_name, number) = split_member_name(name)?;
        let &table = self.tables.get(table_name)?;
        self.plans[table].group.count.is_some().then_some((table, number))
    }
}
