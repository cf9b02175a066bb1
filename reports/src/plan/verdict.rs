//! A plan's conclusion, and what a reader must know before acting on it.

use itertools::Itertools;
use shardstorm_scenarios::Basis;
use shardstorm_summary::plan::{Answer, Event, EventCheck, PlanSummary, Size, Streaming, Vary};
use shardstorm_types::{Bytes, Class, Mechanism, Signature};

use super::checks;
use super::units::{memory, money, size, sizes};
use crate::document::{Headline, Text, Tone, name, text};
use crate::wording::{UNKNOWN, joined, plural, time, verdict_word};
use crate::{evidence, plain};

/// Past this share of runs that could miss unnoticed, an answer is not to be trusted.
const TRUSTED_BOUND: f64 = 0.25;

/// As in `30% more data`. It is rounded toward less.
fn more_data(growth: f64) -> String {
    match (growth * 100.0 + 1e-6).floor() {
        percent @ 0.0.. => format!("{percent}% more data"),
        percent => format!("{}% less data", -percent),
    }
}

/// The size at which the answer's witness misses. Of uneven nodes only the number is kept.
pub(super) fn size_with(at: Size, plan: &Answer) -> String {
    match plan.limit_growth {
        Some(growth) => more_data(growth),
        None if plan.size().is_some_and(|own| own != at && size(own) == size(at)) => {
            "slightly less memory".to_owned()
        }
        None if plan.pools.is_empty() => size(at),
        None => plural(at.nodes.into(), "node"),
    }
}

fn through(event: Event) -> String {
    if event == Event::Scenario { String::new() } else { format!(" through {event}") }
}

fn subject(summary: &PlanSummary) -> String {
    let grown = summary.assumed_growth.map(|growth| format!(" with {}", more_data(growth)));
    format!("{}{}", summary.scenario, grown.unwrap_or_default())
}

/// What the arithmetic rests on.
pub(super) fn data(summary: &PlanSummary) -> Option<String> {
    let estimate = summary.estimate.as_ref()?;
    let disk = (estimate.disk_bytes > Bytes::ZERO)
        .then(|| format!(" and {} on disk", memory(estimate.disk_bytes)));
    let cache = (estimate.page_cache_bytes > Bytes::ZERO).then(|| {
        format!(" Searches want {} more as page cache.", memory(estimate.page_cache_bytes))
    });
    Some(format!(
        "{} has {} in memory{} for each replica, and {} on {}.{}",
        subject(summary),
        memory(estimate.data_bytes),
        disk.unwrap_or_default(),
        plural(estimate.replicas.into(), "replica"),
        today(summary),
        cache.unwrap_or_default(),
    ))
}

pub(super) fn fleet(summary: &PlanSummary, all: Size, pools: &[Size]) -> String {
    if summary.standalone {
        format!("standalone of {}", memory(all.memory))
    } else {
        sizes(all, pools)
    }
}

fn today(summary: &PlanSummary) -> String {
    fleet(summary, summary.today, &summary.today_pools)
}

fn recommendation(summary: &PlanSummary) -> (String, Tone) {
    if let unknowns @ [_, ..] = &summary.unknowns()[..] {
        let sentence = format!(
            "{} cannot be sized until it has {}.",
            subject(summary),
            joined(unknowns.iter().map(|own| own.to_string()))
        );
        return (sentence, Tone::Doubtful);
    }
    let Some(vary) = summary.vary else { return of_checks(summary) };
    let scenario = subject(summary);
    let within = time(summary.within_ms);
    if let Some(plan) = hopeless(summary) {
        return (no_answer(summary, vary, plan), Tone::Bad);
    }
    let Some((plan, needed)) =
        summary.recommended.and_then(|at| Some((&summary.plans[at], summary.plans[at].size()?)))
    else {
        return match vary == Vary::Shape && !summary.partial {
            true => (
                format!("No number of machines of these shapes will do for {scenario}."),
                Tone::Bad,
            ),
            false => (format!("There is no recommendation for {scenario}."), Tone::Doubtful),
        };
    };
    let goal = format!("converge within {within}{} under {}", through(plan.event), plan.profile);
    let pool = summary.pool.as_ref().map(|name| format!(" in the pool {name}")).unwrap_or_default();
    let today = today(summary);
    let sentence = match (plan.growth, plan.shape.as_ref().zip(plan.price)) {
        (Some(growth @ 0.0..), _) => {
            format!(
                "On today's {today}, {scenario} can take {} and still {goal}.",
                more_data(growth)
            )
        }
        (Some(growth), _) => {
            format!("On today's {today}, {scenario} must have {} to {goal}.", more_data(growth))
        }
        (_, Some((shape, amount))) => format!(
            "The cheapest fleet{pool} on which {scenario} can {goal} is {} of {shape}, for {}.",
            plural(needed.nodes.into(), "node"),
            money(amount, summary.cost.as_ref().map(|cost| &cost.unit))
        ),
        _ => {
            let has =
                if summary.is_new() { String::new() } else { format!("; today it has {today}") };
            format!("{scenario} needs {}{pool} to {goal}{has}.", sizes(needed, &plan.pools))
        }
    };
    let is_enough_today = summary.checks.iter().all(|check| check.passes)
        && summary.plans.iter().all(|plan| plan.today.passed == plan.today.runs);
    (sentence, if is_enough_today { Tone::Good } else { Tone::Doubtful })
}

fn of_checks(summary: &PlanSummary) -> (String, Tone) {
    let scenario = subject(summary);
    let today = today(summary);
    let names = |wanted: fn(&EventCheck) -> bool| {
        let checks = summary.checks.iter().filter(|own| wanted(own));
        checks.map(|own| own.event).sorted().dedup().join(", ")
    };
    let failed = names(|own| !own.passes && !own.is_note && !checks::is_inconclusive(&own.today));
    let is_short = summary.estimate.as_ref().is_some_and(|own| own.is_short(summary.today.nodes));
    let bought = summary.advice.first().filter(|_| summary.is_new() && failed.is_empty());
    match (names(|own| !own.passes && !own.is_note), names(|own| own.passes)) {
        (_, passed) if bought.is_some() => {
            let fleet = bought.map(|own| fleet(summary, own.size, &own.pools)).unwrap_or_default();
            let fleet = if summary.standalone { format!("a {fleet}") } else { fleet };
            (format!("{scenario} needs {fleet}, and on that it passes: {passed}."), Tone::Good)
        }
        _ if !failed.is_empty() => {
            (format!("On today's {today}, {scenario} fails: {failed}."), Tone::Bad)
        }
        (unknown, _) if !unknown.is_empty() => {
            (format!("On today's {today}, {scenario} is inconclusive: {unknown}."), Tone::Doubtful)
        }
        (_, passed) if passed.is_empty() && is_short => {
            (format!("By arithmetic, {scenario} does not fit on today's {today}."), Tone::Bad)
        }
        (_, passed) if passed.is_empty() => {
            (format!("This is arithmetic only; {scenario} was not run."), Tone::Doubtful)
        }
        (_, passed) => {
            let tone = if summary.partial { Tone::Doubtful } else { Tone::Good };
            (format!("On today's {today}, {scenario} passes: {passed}."), tone)
        }
    }
}

/// An answer of a profile and an event for which nothing that was tried passes.
fn hopeless(summary: &PlanSummary) -> Option<&Answer> {
    summary.plans.iter().filter(|plan| plan.shape.is_none()).find(|plan| {
        let is_same =
            |other: &&Answer| (&other.profile, other.event) == (&plan.profile, plan.event);
        summary.plans.iter().filter(is_same).all(|other| other.size().is_none())
    })
}

fn no_answer(summary: &PlanSummary, vary: Vary, plan: &Answer) -> String {
    let scenario = subject(summary);
    let within = time(summary.within_ms);
    let profile = &plan.profile;
    let event = through(plan.event);
    if let Some(defect) = plan.ended_by {
        return format!(
            "The plan for {scenario}{event} under {profile} is inconclusive: {defect}, which no \
             capacity cures, ends every run before its later peaks."
        );
    }
    let what = match vary {
        Vary::Nodes | Vary::Shape => "number of nodes",
        Vary::Memory | Vary::Both => "amount of memory",
        Vary::Data => "amount of data",
    };
    let why = plan.limit.map(|(at, found)| match vary {
        Vary::Nodes => format!(": with {} it still has {found}", at.nodes),
        _ => format!(": it still has {found}"),
    });
    let why = why.unwrap_or_default();
    format!("No {what} lets {scenario} converge within {within}{event} under {profile}{why}.")
}

fn confidence(plan: &Answer) -> Option<Text> {
    let bound = plan.failure_bound?;
    let runs = plural(plan.runs, "fresh run");
    let percent = (bound * 1000.0).ceil() / 10.0;
    let mut notes = String::new();
    if plan.inconclusive > 0 {
        notes += &format!(
            " A defect ended {} more early, and those count against it.",
            plan.inconclusive
        );
    }
    if plan.attempts > 1 {
        notes +=
            &format!(" That allows for the {} sizes that were tried on fresh runs.", plan.attempts);
    }
    Some(match bound > TRUSTED_BOUND {
        true => text!(
            "This size passed only {}, which is too few to trust: up to {}% of runs may still \
             miss.{} Use more `--runs`.",
            runs,
            percent,
            notes
        ),
        false => text!(
            "This size passed {}, so with 95% confidence at most {}% of runs miss.{}",
            runs,
            percent,
            notes
        ),
    })
}

pub(super) fn caveats(summary: &PlanSummary) -> Vec<Text> {
    let mut lines = Vec::new();
    if summary.partial {
        lines
            .push(text!("It was interrupted, so answers are missing. `--resume` goes on with it."));
    }
    if let Some(plan) = summary.recommended.map(|index| &summary.plans[index]) {
        if summary.plans.iter().any(|other| other.event != plan.event) {
            lines.push("No other event that was run needs more.".into());
        }
        lines.extend(confidence(plan));
        lines.extend(plan.limit.zip(plan.witness.as_ref()).map(|((at, found), case)| {
            let confirmed =
                evidence::confirmed(plan.confirmed_on).map(|words| format!(", {words}"));
            let at = size_with(at, plan);
            text!("With {} a run has {}{}: see {}.", at, found, confirmed.unwrap_or_default(), case)
        }));
        lines
            .push("It is at the edge of what passed, with no margin for wrong assumptions.".into());
    } else if let Some(check) = summary.checks.first().filter(|_| summary.vary.is_none()) {
        let runs = plural(check.today.runs, "run");
        lines.push(text!(
            "Each check is {}, so it can overlook a rare failure. `--runs` makes more.",
            runs
        ));
    }
    lines.extend(
        summary.warnings.iter().map(|warning| text!("Warning: {}.", Text::marked(warning))),
    );
    if !summary.not_run.is_empty() {
        lines.push(text!("Not run: {}.", Text::join(&summary.not_run, ", ")));
    }
    if !summary.checks.is_empty() || !summary.plans.is_empty() {
        lines.push(evidence::of_plan(summary).into());
    }
    lines
}

/// What the runs found beside that which the verdict and the checks name.
pub(super) fn other_findings(summary: &PlanSummary) -> Vec<Text> {
    let searched = summary.plans.iter().flat_map(|plan| &plan.other_findings);
    let checked = summary.checks.iter().flat_map(|check| {
        check.today.findings.iter().filter(|&&found| {
            Some(found) != check.today.harm() && found.mechanism != Some(Mechanism::NeverServed)
        })
    });
    let line = |title, all: Vec<&Signature>| {
        let all = all.into_iter().sorted().dedup();
        let all: Vec<_> =
            all.map(|&found| text!("{} ({})", plain::finding(found), name(found))).collect();
        (!all.is_empty()).then(|| text!("{}: {}.", title, Text::join(all, "; ")))
    };
    let (harm, rules): (Vec<_>, Vec<_>) = searched.partition(|found| found.class() == Class::Harm);
    let (beside, more_rules): (Vec<_>, Vec<_>) =
        checked.partition(|own| own.class() == Class::Harm);
    let lines = [
        line("Even at that size, a defect does harm", harm),
        line("At today's size the runs also have", beside),
        line("Broken rules, which fail no plan", [rules, more_rules].concat()),
    ];
    lines.into_iter().flatten().collect()
}

/// The verdict's word, the recommendation, and the longest outage at today's size.
pub(super) fn headline(summary: &PlanSummary) -> Headline {
    let (sentence, tone) = recommendation(summary);
    let (word, of_verdict) = match verdict_word(summary.verdict, summary.partial) {
        _ if !summary.unknowns().is_empty() => (UNKNOWN, Tone::Doubtful),
        (_, Tone::Good) if summary.checks.is_empty() => ("ESTIMATE", Tone::Doubtful),
        verdict => verdict,
    };
    let mut counted = summary.checks.iter().filter(|check| !check.is_note);
    let longest =
        counted.try_fold(0, |most: u64, own| Some(most.max(own.today.longest_outage_ms?)));
    let outage = (!summary.checks.is_empty() && !summary.is_new())
        .then(|| format!(" Longest outage today: {}.", plain::outage(longest)));
    Headline {
        word,
        tone: if of_verdict == Tone::Good { tone } else { of_verdict },
        sentence: text!("{}{}", sentence, outage.unwrap_or_default()),
        more: Vec::new(),
    }
}

/// `None` for a plan of the first release, which says nothing of them.
pub(super) fn streaming(summary: &PlanSummary) -> Option<Text> {
    summary.estimate.as_ref().filter(|_| !summary.standalone)?;
    let Some(Streaming { nodes, memory_bytes, least_nodes, peak_bytes, needed_bytes }) =
        summary.streaming
    else {
        return Some(text!(
            "The cluster has none, so its delegators are on the QueryNodes, as before Milvus 2.6."
        ));
    };
    let loss = match nodes > least_nodes {
        true => format!("so {} can be lost", nodes - least_nodes),
        false => "so losing one stops a replica until it is back".to_owned(),
    };
    let use_of_memory = peak_bytes.zip(needed_bytes).map(|(peak, needed)| {
        let peak = memory(peak);
        let least = memory(needed);
        match needed > memory_bytes {
            true => format!(" The fullest reached {peak}, so Milvus forces flushes unless each has {least}."),
            false => format!(" The fullest reached {peak}, so these writes need {least} each. Milvus's sizing tool never goes below 8 GiB."),
        }
    });
    let is_assumed = summary.inputs.iter().any(|input| {
        input.basis == Basis::Assumed && input.name.starts_with("cluster.pool.streaming")
    });
    Some(text!(
        "{} {}. The replicas need {}, {}.{}",
        if is_assumed { "It is assumed to have" } else { "Today it has" },
        size(Size { nodes, memory: memory_bytes }),
        least_nodes,
        loss,
        use_of_memory.unwrap_or_default()
    ))
}
