//! The tables of a capacity plan.

use std::collections::BTreeSet;

use shardstorm_scenarios::Basis;
use shardstorm_summary::plan::{Answer, Breakdown, PlanSummary, Sample, Sensitivity, Size, Vary};
use shardstorm_types::Bytes;

use super::units::{growth, memory, price, size, sizes, total};
use super::{checks, verdict};
use crate::document::{Shape, Table, Text, row, text};
use crate::evidence;
use crate::spreadsheet::{self, name};
use crate::wording::{plural, time};

fn pass_count(sample: &Sample) -> String {
    let found = sample.finding.map(|found| format!(", {found}")).unwrap_or_default();
    let unknown =
        (sample.inconclusive > 0).then(|| format!(", {} inconclusive", sample.inconclusive));
    format!("{} of {} pass{}{found}", sample.passed, sample.runs, unknown.unwrap_or_default())
}

fn p99(sample: &Sample) -> String {
    let none = if sample.passed < sample.runs { "never" } else { "-" };
    sample.p99_convergence_ms.map_or(none.to_owned(), time)
}

/// In memory over all nodes.
fn change(from: Bytes, to: Bytes) -> String {
    format!("{:+.0}%", (to.0 as f64 / from.0 as f64 - 1.0) * 100.0)
}

pub(super) fn estimate(summary: &PlanSummary) -> Table {
    let needs = summary.estimate.iter().flat_map(|estimate| &estimate.events);
    let note = needs.clone().find_map(checks::cost_of_own_nodes);
    let rows = needs.map(|need| {
        row![
            need.event,
            need.nodes.map_or("no number".into(), Text::from),
            need.memory_bytes.map_or("too few nodes".to_owned(), memory),
            need.headroom.map_or("-".to_owned(), growth),
        ]
    });
    let nodes = text!("nodes of {}", memory(summary.today.memory));
    let each = text!("or memory on {}", plural(summary.today.nodes.into(), "node"));
    Table::new(row!["By arithmetic", nodes, each, "room for data today"], 1, rows).with_note(note)
}

pub(super) fn plans(summary: &PlanSummary) -> Table {
    let first = summary.plans.first().map_or("", |plan| &plan.profile);
    let rows = summary.plans.iter().map(|plan| {
        let is_peer = |other: &&Answer| {
            (other.profile.as_str(), other.event, &other.shape) == (first, plan.event, &plan.shape)
                && (summary.vary != Some(Vary::Both) || other.nodes == plan.nodes)
        };
        let total_of = |plan: &Answer| Some(total(plan.size()?, &plan.pools));
        let size = total_of(plan).filter(|_| plan.growth.is_none());
        let peer = summary.plans.iter().find(is_peer).filter(|_| plan.profile != first);
        let against = peer.and_then(total_of).zip(size).map(|(peer, own)| change(peer, own));
        row![
            plan.event,
            &plan.profile,
            plan.shape.as_deref().unwrap_or_default(),
            plan.nodes.map_or("none".into(), Text::from),
            match plan.pools.is_empty() {
                true => plan.memory_bytes.map_or("none".to_owned(), memory),
                false => plan
                    .pools
                    .iter()
                    .map(|pool| memory(pool.memory))
                    .collect::<Vec<_>>()
                    .join(" or "),
            },
            total_of(plan).map_or("-".to_owned(), memory),
            size.filter(|_| !summary.is_new())
                .map(|size| change(total(summary.today, &summary.today_pools), size))
                .unwrap_or_default(),
            against.unwrap_or_default(),
            plan.price.map(price).unwrap_or_default(),
            plan.growth.or(plan.headroom).map(growth).unwrap_or_default(),
        ]
    });
    let mut heading = row!["Needed for", "profile", "shape", "nodes", "memory each", "in all"];
    heading.extend(row!["against today", text!("against {}", first), "price", "room for data"]);
    Table::new(heading, 3, rows).without_empty_columns()
}

pub(super) fn fleets(summary: &PlanSummary) -> Table {
    let rows = summary.fleets.iter().map(|fleet| {
        row![
            &fleet.name,
            if fleet.was_searched { "runs" } else { "estimate" },
            fleet.cpus,
            memory(fleet.memory_bytes),
            fleet.nodes.map_or("none".into(), Text::from),
            fleet.price().map_or("-".to_owned(), price),
        ]
    });
    Table::new(row!["Shape", "from", "cores", "memory", "nodes", "price"], 2, rows)
}

pub(super) fn witnesses(summary: &PlanSummary) -> Table {
    let rows = summary.plans.iter().filter_map(|plan| {
        let (case, (at, found)) = plan.witness.as_ref().zip(plan.limit)?;
        let confirmed = evidence::confirmed(plan.confirmed_on).unwrap_or_default();
        Some(row![case, &plan.profile, verdict::size_with(at, plan), found, confirmed])
    });
    Table::new(row!["Witness", "profile", "size", "finding", ""], 5, rows).shaped(Shape::Wide)
}

pub(super) fn today(summary: &PlanSummary) -> Table {
    let searched = summary.plans.iter().map(|plan| (plan.event, &plan.profile, &plan.today));
    let checked = summary.checks.iter().map(|check| (check.event, &check.profile, &check.today));
    let samples = searched.chain(checked.filter(|_| summary.plans.is_empty()));
    let mut seen = BTreeSet::new();
    let rows = samples.filter(|&(event, profile, _)| seen.insert((event, profile))).map(
        |(event, profile, today)| {
            let cut = if today.passed < today.runs && today.outage_s > 0 { " or more" } else { "" };
            row![event, profile, pass_count(today), p99(today), text!("{}s{}", today.outage_s, cut)]
        },
    );
    let heading = row!["At today's size", "profile", "runs", "p99 convergence", "outage"];
    Table::new(heading, 3, rows).shaped(Shape::Wide)
}

pub(super) fn parts(node: Breakdown) -> [(&'static str, Bytes); 6] {
    let Breakdown { data, base, retained, reserved, free, admission_margin } = node;
    [
        ("data", data),
        ("base", base),
        ("retained", retained),
        ("reserved", reserved),
        ("free", free),
        ("admission margin", admission_margin),
    ]
}

pub(super) fn fullest_node(parts: [(&str, Bytes); 6]) -> Table {
    let whole = parts.iter().map(|part| part.1).sum::<Bytes>().0.max(1) as f64;
    let share = |bytes: Bytes| format!("{:.0}%", bytes.0 as f64 * 100.0 / whole);
    let rows = parts.map(|(name, bytes)| row![name, bytes, share(bytes)]);
    Table::new(row!["The fullest node", "memory", "share"], 1, rows)
}

pub(super) fn curve(sensitivity: &Sensitivity) -> Table {
    let rows = sensitivity.curve.iter().map(|own| row![size(own.size), pass_count(own), p99(own)]);
    Table::new(row!["By size", "runs", "p99 convergence"], 2, rows)
}

pub(super) fn map(sensitivity: &Sensitivity) -> Table {
    let lines = sensitivity.map.chunk_by(|one, other| one.size.nodes == other.size.nodes);
    let mut heading = row!["Nodes by memory"];
    heading.extend(lines.clone().take(1).flatten().map(|own| memory(own.size.memory).into()));
    let cell = |own: &Sample| if own.passed == own.runs { "passes" } else { "misses" }.into();
    let rows = lines.map(|line| {
        let nodes = plural(line[0].size.nodes.into(), "node");
        [nodes.into()].into_iter().chain(line.iter().map(cell)).collect()
    });
    Table::new(heading, 1, rows).with_note(text!("One run each, of seed {}.", sensitivity.seed))
}

pub(super) fn input_changes(sensitivity: &Sensitivity) -> Table {
    let given = sensitivity.input_changes.first().and_then(|row| row.size);
    let rows = sensitivity.input_changes.iter().map(|row| {
        let change = given.zip(row.size).map(|(given, own)| change(given.total(), own.total()));
        let needs = row.size.map_or("no size passes".to_owned(), size);
        row![&row.change, needs, change.unwrap_or_default()]
    });
    Table::new(row!["If an input is wrong", "needs", "change"], 2, rows)
        .with_note(text!("From a few seeds, and not checked on fresh ones."))
}

pub(super) fn formula(summary: &PlanSummary) -> Table {
    let formula = summary.formula;
    let official = Size { nodes: formula.nodes as u32, memory: formula.memory_bytes };
    let ours = summary.recommended.map(|index| &summary.plans[index]);
    let ours = ours.and_then(|plan| Some(("this plan", plan.size()?, &plan.pools[..])));
    let all = ours.into_iter().chain([("Milvus's sizing formula", official, &[][..])]);
    let rows =
        all.map(|(name, own, pools)| row![name, sizes(own, pools), memory(total(own, pools))]);
    let asked = memory(formula.total_bytes);
    Table::new(row!["Beside the formula", "cluster", "in all"], 2, rows)
        .with_note(text!("The formula asks for {} before it rounds up to whole nodes.", asked))
}

pub(super) fn inputs(summary: &PlanSummary) -> Table {
    let rows = summary.inputs.chunk_by(|one, other| one.basis == other.basis).map(|same| {
        let separator = if same[0].basis == Basis::NotModelled { "; " } else { ", " };
        row![same[0].basis, Text::join(same.iter().map(|input| &input.name), separator)]
    });
    Table::new(row!["Inputs", ""], 2, rows)
}

/// `plan.csv`: one line for each plan.
pub(crate) fn csv(summary: &PlanSummary) -> Vec<u8> {
    let heading = "profile event nodes memory_bytes runs failure_bound witness today_passed today_runs today_outage_s shape price growth";
    let rows = summary.plans.iter().map(|plan| {
        row![
            name(&plan.profile),
            plan.event,
            plan.nodes.map(Text::from).unwrap_or_default(),
            plan.memory_bytes.map(|bytes| Text::from(bytes.0)).unwrap_or_default(),
            plan.runs,
            plan.failure_bound.map(|bound| format!("{bound:.4}")).unwrap_or_default(),
            plan.witness.as_deref().unwrap_or_default(),
            plan.today.passed,
            plan.today.runs,
            plan.today.outage_s,
            plan.shape.as_deref().map(name).unwrap_or_default(),
            plan.price.map(price).unwrap_or_default(),
            plan.growth.map(|growth| format!("{growth:.4}")).unwrap_or_default(),
        ]
    });
    spreadsheet::csv(heading, rows)
}
