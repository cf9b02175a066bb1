//! One case on a page: its story and its timeline, and beside them those of its cure.

use shardstorm_chaos::Outcome;
use shardstorm_chaos::cases::{FailingRun, missed_probes};
use shardstorm_scenarios::Case;

use super::cures::{Trust, avoidance};
use super::document::{parting, story};
use super::facts::{Rule, Run};
use crate::chart;
use crate::document::{Block, Style, Text, Tone, blocks, folded, lines, paragraph, section, text};
use crate::story::Accounts;
use crate::timeline::Timeline;

/// What came of running a case again. It holds none of the events, so they can be dropped.
pub enum CaseStory {
    Ran(Box<RecordedRuns>),
    /// It hangs or breaks the rig.
    NotRunAgain,
    /// It ran in real time.
    NotRepeatable,
    Interrupted,
    /// The failing run lacks the finding, or the only cured one has it.
    EndsOtherwise,
}

pub struct RecordedRuns {
    failing: Option<Block>,
    cured: Option<Cured>,
    timeline: Block,
}

struct Cured {
    behavior: String,
    avoidance: Option<Text>,
    parting: Block,
    story: Block,
}

impl CaseStory {
    /// The runs come with their events. Going through those takes about as long as the runs did.
    pub fn of(failing: Option<&FailingRun>, cured: Option<(&Case, &Outcome)>) -> Self {
        if failing.is_none() && cured.is_none() {
            return Self::EndsOtherwise;
        }
        let accounts = Accounts::of(failing, cured);
        let told = |run: &Run, rule: Option<&Rule>| blocks![lines(&run.heading), story(run, rule)];
        let cured = accounts.cured.as_ref().map(|account| {
            let missed = failing.and_then(|FailingRun { case, recorded }| {
                missed_probes(case, Some(&recorded.outcome), (&account.case.setup, account.outcome))
            });
            Cured {
                behavior: account.case.setup.to_string(),
                avoidance: missed.and_then(|missed| avoidance(&missed.probes)),
                parting: parting(accounts.parting.as_ref()),
                story: told(&Run::cured(account), None),
            }
        });
        let failing = failing.zip(accounts.failing.as_ref()).map(|(run, account)| {
            let doubt = "This build runs the case differently. It has the same finding, and this is its story.";
            let differs = run.recorded.outcome.digest != run.case.digest;
            blocks![
                differs.then(|| paragraph(Tone::Doubtful.of(doubt))),
                told(&Run::failing(account), Some(&Rule::of(&run.recorded.moment, account))),
            ]
        });
        let timeline = chart::timeline(&Timeline::all(&accounts));
        Self::Ran(Box::new(RecordedRuns { failing, cured, timeline }))
    }

    /// `trust` is what the cure is worth.
    pub(crate) fn block(&self, trust: Option<Trust>) -> Block {
        paragraph(match self {
            Self::Ran(runs) => return runs.block(trust),
            Self::NotRunAgain => {
                text!("A run that hangs or breaks the rig is not run again for its timeline.")
            }
            Self::NotRepeatable => text!(
                "A run in real time cannot be repeated for its timeline. \
                 `explain --engine turmoil-net` tries the case in the simulation."
            ),
            Self::Interrupted => Tone::Doubtful.of(text!(
                "The command was interrupted before this timeline was drawn. \
                 `shardstorm report` on this folder draws it."
            )),
            Self::EndsOtherwise => Tone::Doubtful
                .of("This build runs the case differently, and it does not end as it did."),
        })
    }
}

impl RecordedRuns {
    fn block(&self, trust: Option<Trust>) -> Block {
        let trust = trust.map(
            |Trust { sentence, holds }| {
                if holds { sentence.into() } else { Tone::Doubtful.of(sentence) }
            },
        );
        let cured = self.cured.as_ref().map(|cured| {
            if self.failing.is_none() {
                return blocks![lines(trust), cured.story.clone()];
            }
            let news = text!("The same run lacks it under {}.", Style::Strong.of(&cured.behavior));
            let avoidance = cured.avoidance.clone().map(|own| Tone::Doubtful.of(own));
            let cure = blocks![
                paragraph(Text::join([Some(news), trust, avoidance].into_iter().flatten(), " ")),
                cured.parting.clone(),
                folded("The story of the cured run", cured.story.clone()),
            ];
            section("The cure", cure)
        });
        blocks![self.failing.clone(), cured, self.timeline.clone()]
    }
}
