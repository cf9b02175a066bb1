//! Cures in words, with how far each can be trusted.

use std::fmt::Display;

use serde::Serialize;
use shardstorm_chaos::cases::{Effect, Fix};
use shardstorm_scenarios::Case;
use shardstorm_summary::{Confidence, CureCheck};
use shardstorm_types::{Origin, Probe, Proposer, Signature};
use strum::EnumMessage;

use crate::document::{Text, name, text};
use crate::wording::plural;

/// One change under which the run lacks the finding.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Cure {
    pub(super) change: String,
    /// What the switch decides, or what the bug or the profile is.
    pub(super) meaning: Option<String>,
    /// For a switch, what it does in the failing run and in the cured one.
    pub(super) rules: Option<(String, String)>,
    /// As in `Fix 1 of report 51564`.
    pub(super) origin: Option<String>,
    pub(super) link: Option<String>,
    pub(super) confidence: Confidence,
    pub(super) check: CureCheck,
    pub(super) leaves: Vec<Signature>,
    pub(super) brings: Vec<Signature>,
    pub(super) avoids: Vec<Probe>,
}

impl Cure {
    /// A change that the user made.
    pub(super) fn named(change: String, effect: &Effect) -> Self {
        Self {
            change,
            meaning: None,
            rules: None,
            origin: None,
            link: None,
            confidence: effect.check.confidence(),
            check: effect.check,
            leaves: effect.leaves.iter().copied().collect(),
            brings: effect.brings.iter().copied().collect(),
            avoids: effect.avoids.clone(),
        }
    }

    pub(super) fn of(fix: Fix, effect: &Effect, case: &Case) -> Self {
        let (origin, link) = origin(fix);
        Self {
            meaning: meaning(fix),
            rules: rules(fix, case),
            origin,
            link,
            ..Self::named(fix.to_string(), effect)
        }
    }

    pub(super) fn is_cure(&self) -> bool {
        self.confidence != Confidence::Luck && self.brings.is_empty()
    }

    /// `first`, and then what it falls short in.
    pub(super) fn with_caveats(&self, first: impl Into<Text>) -> Text {
        let list =
            |all: &[Signature]| (!all.is_empty()).then(|| Text::listed(all.iter().map(name)));
        let sentences = [
            Some(first.into()),
            avoidance(&self.avoids),
            list(&self.brings).map(|all| text!("It brings {}.", all)),
            list(&self.leaves).map(|all| text!("The run keeps its other findings: {}.", all)),
        ];
        Text::join(sentences.into_iter().flatten(), " ")
    }
}

/// What is wrong with a cure that keeps the run away from these states, if there are any.
pub(super) fn avoidance(probes: &[Probe]) -> Option<Text> {
    let states = Text::listed(probes.iter().map(name));
    (!probes.is_empty()).then(|| {
        text!(
            "It only keeps the run from reaching {}, and does not show that this state is safe.",
            states
        )
    })
}

pub(super) fn issue_address(number: impl Display) -> String {
    format!("https://github.com/milvus-io/milvus/issues/{number}")
}

fn origin(fix: Fix) -> (Option<String>, Option<String>) {
    let words = |words: &str| Some(words.to_owned());
    match (fix, fix.origin()) {
        (Fix::Without(bug), _) => (bug.source().and(words("fixed in Milvus")), bug.source()),
        (_, Origin::Patch(Proposer::Report(report, number))) => {
            let which = number.map_or("a fix".to_owned(), |number| format!("Fix {number}"));
            (Some(format!("{which} of report {report}")), Some(issue_address(report)))
        }
        (_, Origin::Patch(Proposer::PullRequest)) => {
            (words("after the pull request for report 51564"), None)
        }
        (_, Origin::Patch(Proposer::Master)) => (words("what Milvus's master does"), None),
        (_, Origin::Patch(Proposer::Hardened)) => (words("shardstorm's own proposal"), None),
        (_, Origin::Defect | Origin::Version) => (None, None),
    }
}

/// Descriptions are wrapped in the source.
fn one_line(text: &str) -> String {
    text.replace('\n', " ")
}

fn meaning(fix: Fix) -> Option<String> {
    Some(match fix {
        Fix::Without(bug) => format!("The defect was this: {}", one_line(bug.get_documentation()?)),
        Fix::Profile(profile) => profile.meaning(),
        Fix::Switch(switch, _) => {
            let question = one_line(switch.get_documentation()?);
            let (first, rest) = question.split_at_checked(1)?;
            format!("That switch decides {}{rest}", first.to_lowercase())
        }
    })
}

fn rules(fix: Fix, case: &Case) -> Option<(String, String)> {
    let Fix::Switch(switch, value) = fix else { return None };
    let rule = |value| switch.meaning_of(value).map_or(format!("`{value}`"), one_line);
    Some((rule(case.setup.behavior.get(switch)), rule(value)))
}

/// What a cure is worth.
pub(crate) struct Trust {
    pub(crate) sentence: String,
    pub(crate) holds: bool,
}

impl Trust {
    /// `check` is on retimed runs.
    pub(crate) fn of(check: Option<CureCheck>) -> Self {
        let holds = check.is_some_and(|check| check.confidence() == Confidence::Holds);
        Self { sentence: trust(check), holds }
    }
}

/// Whether a cure holds on retimed runs, as a sentence. Every report of a cure has it.
pub fn trust(check: Option<CureCheck>) -> String {
    let Some(check) = check else {
        return "It may be luck: it was not checked on runs with other timing.".to_owned();
    };
    let failing = check.failing;
    let runs = plural(check.runs, "run");
    match check.confidence() {
        Confidence::Holds => {
            format!("It holds on {runs} with other timing, of which {failing} fail without it.")
        }
        Confidence::MayBeLuck => format!(
            "It may be luck: without it, {failing} of {runs} with other timing fail, which is too few to check it on."
        ),
        Confidence::Luck => {
            "That is luck, and no cure: the finding comes back with other timing.".to_owned()
        }
    }
}
