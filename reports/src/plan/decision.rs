//! What a manager needs: what to buy, what it costs, today beside after, and what that rests on.

use itertools::Itertools;
use shardstorm_scenarios::{Basis, Period, PriceUnit};
use shardstorm_summary::plan::{Advice, Cost, Event, EventCheck, PlanSummary, Remedy, Weight};

use super::units::{memory, money};
use super::{checks, paste, verdict};
use crate::chart;
use crate::command::command_line;
use crate::document::{
    Block, Table, Text, blocks, code, lines, list, listing, paragraph, row, section, text, tight,
};
use crate::wording::plural;

/// An assumption that moves no figure by this much is not worth a number.
const LEAST_CHANGE: f64 = 0.05;

fn title(event: Event, summary: &PlanSummary) -> &'static str {
    match event {
        Event::Scenario => "Everyday work",
        Event::NodeLoss if summary.standalone => "The process dies",
        Event::NodeLoss => "A node dies",
        Event::RollingRestart => "Upgrade",
        Event::Compact10 => "A tenth is compacted",
        Event::CompactAll => "All is compacted at once",
        Event::ReplaceIndex => "Indexes are replaced",
        Event::ColdStart => "Full restart",
    }
}

/// Today's checks of the first profile, unless the cluster is yet to be bought.
fn checks_today(summary: &PlanSummary) -> Vec<&EventCheck> {
    let first = summary.checks.first().map(|check| &check.profile);
    let is_real = !summary.is_new() || summary.advice.is_empty();
    summary.checks.iter().filter(|check| is_real && Some(&check.profile) == first).collect()
}

/// The advice and its cost, in a few lines.
pub(super) fn what_to_do(summary: &PlanSummary) -> Vec<Text> {
    let is_failing = checks_today(summary).iter().any(|check| !check.passes && !check.is_note);
    let has_searched =
        !summary.partial && summary.deployed_by.is_some() && summary.unknowns().is_empty();
    let advice = match summary.advice.first() {
        Some(advice) => Some(advised(summary, advice)),
        None if is_failing && has_searched && summary.recommended.is_none() => {
            Some(text!("No change that was tried passes, so there is no advice."))
        }
        None => None,
    };
    advice.into_iter().chain(summary.cost.as_ref().and_then(|own| cost(summary, own))).collect()
}

fn advised(summary: &PlanSummary, advice: &Advice) -> Text {
    // A search's headline has the size, as does that of a cluster to buy.
    let names_size = summary.is_new() || summary.shape.is_some();
    let is_of_size =
        |remedy: &&Remedy| matches!(remedy, Remedy::Nodes { .. } | Remedy::Memory { .. });
    let remedies = advice.remedies.iter().filter(|own| !(names_size && is_of_size(own)));
    let purchase = names_size.then(|| match &summary.shape {
        Some(shape) => format!("Buy {} of {shape}.", plural(advice.size.nodes.into(), "node")),
        None if summary.standalone => {
            format!("Buy one {}.", verdict::fleet(summary, advice.size, &[]))
        }
        None => format!("Buy {}.", verdict::fleet(summary, advice.size, &advice.pools)),
    });
    // No search sizes them, and a buyer must still not forget them.
    let streaming = summary.streaming.filter(|_| summary.is_new() && summary.pool.is_none());
    let streaming = streaming.map(|own| {
        let nodes = plural(own.nodes.into(), "streaming node");
        format!("The runs also had {nodes} of {}.", memory(own.memory_bytes))
    });
    let is_changed = |own: &Remedy| {
        matches!(own, Remedy::StreamingNodes { .. } | Remedy::StreamingMemory { .. })
    };
    let streaming = streaming.filter(|_| !advice.remedies.iter().any(is_changed));
    let steps =
        purchase.into_iter().chain(streaming).chain(remedies.map(Remedy::to_string)).join(" ");
    let counted = || advice.checks.iter().filter(|check| !check.is_note);
    let runs = plural(counted().filter(|own| own.passes).map(|own| own.today.runs).sum(), "run");
    let left = counted().filter(|own| !own.passes).map(|own| own.event).join(", ");
    let proof = match left.is_empty() {
        true => format!("With that, every check passed, in {runs}."),
        false => format!("With that, {runs} passed, and nothing that was tried cures {left}."),
    };
    text!("Advice: {} {}", steps, proof)
}

fn cost(summary: &PlanSummary, Cost { unit, today, after }: &Cost) -> Option<Text> {
    let monthly = PriceUnit { period: unit.period.map(|_| Period::Month), ..unit.clone() };
    let each_month = |amount: f64| amount * unit.period.map_or(1.0, Period::in_a_month);
    let today = today.filter(|_| !summary.is_new());
    let amount = if summary.advice.is_empty() { today? } else { (*after)? };
    let change = today.filter(|&today| today != amount).map(|today| {
        let difference = money(
            each_month((amount - today).abs()),
            Some(&PriceUnit { period: None, ..unit.clone() }),
        );
        format!(
            ", which is {difference} {} than today",
            if amount > today { "more" } else { "less" }
        )
    });
    let doubt = match (unit.period, &unit.currency) {
        (None, _) => {
            " The price list names no period; put one in its heading, as in `price (USD/hour)`."
                .to_owned()
        }
        (Some(period), _) if unit.is_period_assumed => {
            format!(" The prices are taken to be by the {period}.")
        }
        (_, None) => " The price list names no currency.".to_owned(),
        _ => String::new(),
    };
    let amount = money(each_month(amount), Some(&monthly));
    Some(text!(
        "Cost: {}{}. Only QueryNodes are priced.{}",
        amount,
        change.unwrap_or_default(),
        Text::marked(&doubt)
    ))
}

/// The options with which a plan checks the advice.
pub(super) fn options(advice: &Advice) -> Vec<String> {
    advice.set.iter().flat_map(|own| ["--set".to_owned(), own.clone()]).collect()
}

pub(super) fn brief(summary: &PlanSummary) -> Block {
    let options = summary.advice.first().filter(|own| !own.set.is_empty()).map(|advice| {
        let line = command_line(&options(advice));
        listing("sh", [line.strip_prefix("shardstorm ").unwrap_or(&line)])
    });
    let heaviest = summary.weights.first().filter(|own| !own.fails.is_empty());
    let heaviest = heaviest.map(|own| paragraph(text!("Check first: {}", weight(own))));
    tight(blocks![lines(what_to_do(summary)), options, heaviest])
}

fn today_and_after(summary: &PlanSummary) -> Table {
    let (today, advice) = (checks_today(summary), summary.advice.first());
    let after = advice.map_or(&[][..], |own| &own.checks);
    let cell = |check: Option<&EventCheck>| {
        check.map(|own| checks::in_brief(summary, own)).unwrap_or_default()
    };
    let events = today.iter().copied().chain(after).map(|check| check.event).sorted().dedup();
    let rows = events.map(|event| {
        let [today, after] = [
            today.iter().copied().find(|own| own.event == event),
            after.iter().find(|own| own.event == event),
        ];
        row![title(event, summary), cell(today), cell(after)]
    });
    let heading = row![
        "",
        text!("Today: {}", verdict::fleet(summary, summary.today, &summary.today_pools)),
        advice
            .map(|own| text!("After: {}", verdict::fleet(summary, own.size, &own.pools)))
            .unwrap_or_default(),
    ];
    Table::new(heading, 3, rows).without_empty_columns()
}

fn charts(summary: &PlanSummary) -> Option<Block> {
    let (today, after) =
        (checks_today(summary), summary.advice.first().map_or(&[][..], |own| &own.checks));
    let sides = |event| {
        let course_in = |mut checks: std::vec::IntoIter<&'_ EventCheck>| {
            checks.find(|own| own.event == event)?.course.clone()
        };
        [today.clone(), after.iter().collect()].map(|checks| course_in(checks.into_iter()))
    };
    let drawn = today.iter().copied().chain(after).filter(|check| check.course.is_some());
    let fullest =
        drawn.map(|check| check.event).min_by_key(|&event| event == Event::RollingRestart)?;
    let when = text!("Memory of the fullest node: {}", title(fullest, summary).to_lowercase());
    chart::courses(&sides(Event::RollingRestart), (&sides(fullest), when))
}

fn weight(Weight { input, change, fails, slower, fuller }: &Weight) -> Text {
    let percent = |share: &f64| (share * 100.0).round();
    let effect = match () {
        () if !fails.is_empty() => format!("it fails {}", fails.iter().join(", ")),
        () if slower.max(*fuller) < LEAST_CHANGE => "little changes".to_owned(),
        () if slower > fuller => {
            format!("it still passes, and changes take up to {}% longer", percent(slower))
        }
        () => format!("it still passes, with {}% more memory in use", percent(fuller)),
    };
    text!("If {}, {} ({}).", change, effect, code(input))
}

fn assumptions(summary: &PlanSummary) -> Block {
    let is_weighed = |name: &str| summary.weights.iter().any(|own| own.input == name);
    let others =
        summary.inputs.iter().filter(|own| own.basis == Basis::Assumed && !is_weighed(&own.name));
    let others = others.map(|own| own.name.as_str()).join(", ");
    let others = (!others.is_empty()).then(|| text!("Assumed, and not weighed: {}.", others));
    let model = summary.checks.first().map(|check| {
        let upgrade = summary.deployed_by.as_ref().filter(|_| !summary.standalone);
        let upgrade = upgrade.map(|by| format!(", deployed by {by}")).unwrap_or_default();
        text!(
            "This is a model of {}{}. It does not test search speed or mixed versions.",
            &check.profile,
            upgrade
        )
    });
    let warnings =
        summary.warnings.iter().map(|warning| text!("Warning: {}.", Text::marked(warning)));
    list(summary.weights.iter().map(weight).chain(warnings).chain(others).chain(model))
}

/// All of the first sheet below the headline.
pub(super) fn sheet(summary: &PlanSummary) -> Block {
    blocks![
        today_and_after(summary),
        charts(summary),
        section(
            "Settings to paste",
            summary.advice.first().map(|own| paste::settings(summary, own))
        ),
        section("Assumptions, the heaviest first", assumptions(summary)),
    ]
}
