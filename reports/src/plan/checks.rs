//! How today's size gets through each event, in an operator's words.

use shardstorm_summary::plan::{Event, EventCheck, Need, PlanSummary, Sample};
use shardstorm_types::{Bytes, Cause, Check, Mechanism, Signature};

use super::units::memory;
use crate::document::{Block, Card, Style, Text, Tone, name, paragraph, text, tight};
use crate::plain;
use crate::wording::{UNKNOWN, time};

/// A card for every event, those that were not run too.
pub(super) fn cards(summary: &PlanSummary) -> Block {
    let card = |tone, word, title: String, sentences| {
        let title = text!("{} {}", Style::Badge(tone).of(word), title);
        Card { tone: Some(tone), title, lines: vec![sentences] }
    };
    let run = summary.checks.iter().map(|check| {
        let (word, tone, sentences) = outcome(summary, check);
        card(tone, word, title(summary, check), sentences)
    });
    let not_run = summary
        .not_run
        .iter()
        .map(|event| card(Tone::Doubtful, "NOT RUN", event.to_string(), Text::default()));
    Block::Cards(run.chain(not_run).collect())
}

/// With several profiles, only the first gets a line for an event that passes.
pub(super) fn lines(summary: &PlanSummary) -> Block {
    let first = summary.checks.first().map(|check| &check.profile);
    let shown = summary.checks.iter().filter(|own| Some(&own.profile) == first || !own.passes);
    tight(shown.map(|check| line(summary, check)).collect::<Block>())
}

pub(crate) fn line(summary: &PlanSummary, check: &EventCheck) -> Block {
    let (word, tone, sentences) = outcome(summary, check);
    paragraph(text!("{} {}: {}", tone.of(word), title(summary, check), sentences))
}

/// The event, and its profile if there are others.
fn title(summary: &PlanSummary, check: &EventCheck) -> String {
    let is_of_another = summary.checks.first().is_some_and(|first| first.profile != check.profile);
    let profile = is_of_another.then(|| format!(" under {}", check.profile));
    format!("{}{}", check.event, profile.unwrap_or_default())
}

/// The verdict's word and tone, and the sentences after them.
fn outcome(summary: &PlanSummary, check: &EventCheck) -> (&'static str, Tone, Text) {
    let today = &check.today;
    let estimate = summary.estimate.as_ref();
    let has_other_replica = estimate.is_some_and(|own| own.replicas > 1);
    let reads = reads(check.event, today, has_other_replica);
    let (word, tone) = if check.is_note { ("NOTE", Tone::Doubtful) } else { ("FAIL", Tone::Bad) };
    match today.harm() {
        None => {
            let slowest =
                today.slowest_ms.map(|ms| format!(" Changes settle within {}.", time(ms)));
            let (word, tone) = if summary.unknowns().is_empty() {
                ("PASS", Tone::Good)
            } else {
                (UNKNOWN, Tone::Doubtful)
            };
            (word, tone, text!("{}.{}", reads, slowest.unwrap_or_default()))
        }
        Some(defect) if is_inconclusive(today) => (
            "INCONCLUSIVE",
            Tone::Doubtful,
            text!(
                "A defect that no capacity cures, {}, ends the run before its later peaks.",
                defect
            ),
        ),
        Some(found) if today.finding.is_none() => {
            let cause = "That is a defect, which no capacity cures";
            (
                word,
                tone,
                text!("{}, and {} ({}). {}.", reads, plain::finding(found), name(found), cause),
            )
        }
        Some(found) if found.check == Check::MissedGoal => {
            (word, tone, missed_goal(reads, today, found))
        }
        Some(found) => {
            let need = estimate.and_then(|own| own.of(check.event));
            let fails_over = has_other_replica && today.longest_outage_ms == Some(0);
            let trouble = trouble(check.event, found, fails_over, summary.within_ms);
            let joint = if today.longest_outage_ms == Some(0) { ", but" } else { ":" };
            let some = (today.passed > 0)
                .then(|| format!(" in {} of {} runs", today.runs - today.passed, today.runs));
            let trouble = format!("{reads}{joint} {trouble}{}", some.unwrap_or_default());
            let lack = need.and_then(lack).map(|own| format!(" {own}"));
            (word, tone, text!("{} ({}).{}", trouble, name(found), lack.unwrap_or_default()))
        }
    }
}

pub(super) fn is_inconclusive(today: &Sample) -> bool {
    today.inconclusive > 0 && today.passed + today.inconclusive == today.runs
}

fn missed_goal(reads: String, today: &Sample, found: Signature) -> Text {
    let what = match found.mechanism {
        Some(Mechanism::Outage) => ", which misses the goal".to_owned(),
        Some(Mechanism::NeverServed) => String::new(),
        _ => format!(", but {}", plain::finding(found)),
    };
    let drains = today
        .cut_drain_ms
        .map(|given| format!(" A stopping node had only {} to move its data.", time(given)));
    text!("{}{} ({}).{}", reads, what, name(found), drains.unwrap_or_default())
}

fn reads(event: Event, today: &Sample, has_other_replica: bool) -> String {
    let fails_over = event == Event::NodeLoss && has_other_replica;
    let first_load = today.first_load_ms.filter(|_| event == Event::ColdStart);
    match today.longest_outage_ms {
        _ if today.has_never_served() => "Reads never begin".to_owned(),
        None => "Reads fail, and do not come back".to_owned(),
        Some(0) if fails_over => "Reads survive on the other replica".to_owned(),
        Some(0) => first_load
            .map_or("No read fails".to_owned(), |ms| format!("Reads begin within {}", time(ms))),
        Some(longest) => format!("Some reads fail, for up to {}", time(longest)),
    }
}

fn is_for_lack_of_time(found: Signature) -> bool {
    matches!(found.cause, Some(Cause::TooSlow | Cause::TargetChurn | Cause::LoadsTimeOut))
        || found.mechanism == Some(Mechanism::Slow)
}

fn trouble(event: Event, found: Signature, fails_over: bool, within_ms: u64) -> String {
    let words = match event {
        _ if found.check == Check::OomKill => "a node is killed for its memory",
        _ if is_for_lack_of_time(found) => {
            return format!("it takes longer than {}", time(within_ms));
        }
        _ if found.check == Check::DrainTimeout => "a node's data has nowhere to go",
        Event::NodeLoss if fails_over => "this one cannot rebuild",
        Event::NodeLoss => "the other nodes cannot take the lost node's data",
        Event::Compact10 | Event::CompactAll => "the new segments do not fit beside the old ones",
        Event::ReplaceIndex => "the new indexes do not fit beside the old ones",
        Event::Scenario | Event::RollingRestart | Event::ColdStart => "some data cannot be loaded",
    };
    words.to_owned()
}

/// What 2.6's default balancer can add to the arithmetic.
pub(super) fn cost_of_own_nodes(need: &Need) -> Option<Text> {
    Some(text!(
        "While each shard has nodes of its own, as Milvus 2.6 arranges by default, a loss can take {} \
         nodes. `queryCoord.balancer: ScoreBasedBalancer` avoids that.",
        need.safe_nodes?
    ))
}

/// What the arithmetic says is lacking, if anything. It is no advice, since no run has tried it.
fn lack(need: &Need) -> Option<String> {
    match (need.short_bytes, need.disk_short_bytes) {
        _ if need.memory_bytes.is_none() => {
            Some("There are too few nodes for the replicas.".to_owned())
        }
        (Bytes::ZERO, Bytes::ZERO) => None,
        (Bytes::ZERO, disk) => Some(format!("It is {} of disk short on each node.", memory(disk))),
        (short, _) => Some(format!("It is {} short on each node.", memory(short))),
    }
}

/// For the table of today beside after.
pub(super) fn in_brief(summary: &PlanSummary, check: &EventCheck) -> Text {
    let (word, tone, _) = outcome(summary, check);
    let today = &check.today;
    let words = match (today.harm(), today.longest_outage_ms) {
        _ if today.has_never_served() => "does not load".to_owned(),
        (_, None) => "reads do not come back".to_owned(),
        (_, Some(longest @ 1..)) => format!("reads down for {}", time(longest)),
        (Some(found), _) if today.finding.is_none() || found.check == Check::MissedGoal => {
            plain::finding(found).to_string()
        }
        (Some(found), _) => trouble(check.event, found, false, summary.within_ms),
        (None, _) => match today.first_load_ms.filter(|_| check.event == Event::ColdStart) {
            Some(ms) => format!("reads begin in {}", time(ms)),
            None => "no read fails".to_owned(),
        },
    };
    text!("{} {}", tone.of(word), words)
}
