//! Each finding: its rate, its story, and how to replay it.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;
use shardstorm_scenarios::Case;
use shardstorm_summary::night::{Group, Night, Shrunk};
use shardstorm_summary::{FindingSummary, Kind, Status, Summary, SweepOutput, SweepResult};

use super::brief::by_weight;
use super::{comparison, night, phrases};
use crate::command::{on_case, rerun};
use crate::document::{
    self, Block, Fold, Style, Text, Tone, blocks, chain, detail, folded, gist, list, listing, name,
    paragraph, text,
};
use crate::explain::{CaseStory, Trust};
use crate::plain;

/// How many findings get a story and a timeline, and so how many new ones are open when the page is.
const MOST_OPEN: usize = 3;

/// By the path of each [`Rerun`]. A case that is not here gets no story.
pub type Stories = BTreeMap<String, CaseStory>;

/// The runs that the page tells of for one case. It has at least one of the two.
pub struct Rerun<'a> {
    pub path: &'a str,
    pub failing: Option<&'a Case>,
    /// The same schedule under another behaviour, which is told of only if it lacks the finding.
    pub cured: Option<Case>,
}

/// What the caller must run, to give the page its [`Stories`].
pub fn reruns(output: &SweepOutput) -> Vec<Rerun<'_>> {
    let summary = &output.summary;
    let saved: Vec<(&str, Option<&SweepResult>)> = match &summary.night {
        Some(night) => {
            night.groups.iter().take(MOST_OPEN).map(|group| (group.case.as_str(), None)).collect()
        }
        None => {
            let findings = by_interest(summary)
                .into_iter()
                .unique_by(|(_, found)| found.signature.to_string());
            let findings = findings.take(MOST_OPEN).filter_map(|(result, found)| {
                Some((found.case.as_deref()?, judge_of(summary, result)))
            });
            let probes = summary.results.iter().filter_map(|own| own.reached()?.case.as_deref());
            findings.chain(probes.map(|path| (path, None))).collect()
        }
    };
    let of_findings = saved.into_iter().filter_map(|(path, last)| {
        let case = output.cases.get(path)?;
        let setup = last.map(SweepResult::ran_under).or_else(|| case.passes_with.clone());
        let cured = setup.map(|setup| Case { setup, ..case.clone() });
        Some(Rerun { path, failing: Some(case), cured })
    });
    // A replay with no finding has its own run, and the one that fails without its options.
    let of_clean_run = summary.clean_run.iter().filter_map(|run| {
        let path = run.case.as_str();
        let case = output.cases.get(path)?;
        let original = run.original.as_ref().and_then(|path| output.cases.get(path));
        Some(match case.claim.probe() {
            Some(probe) if summary.results[0].probes.contains_key(&probe) => {
                Rerun { path, failing: Some(case), cured: None }
            }
            _ => Rerun { path, failing: original, cured: Some(case.clone()) },
        })
    });
    of_clean_run.chain(of_findings).collect()
}

/// Of a fix, what it breaks and what it is to cure. Otherwise every finding, with those of the last
/// profile first, since that decides the verdict.
fn by_interest(summary: &Summary) -> Vec<(&SweepResult, &FindingSummary)> {
    fn all_of(result: &SweepResult) -> impl Iterator<Item = (&SweepResult, &FindingSummary)> {
        by_weight(result).map(move |found| (result, found))
    }
    let Some(judgement) = &summary.judgement else {
        return summary.named_results().into_iter().rev().flat_map(all_of).collect();
    };
    let broken = summary.sides().flat_map(|(before, after)| {
        after.broken_since(before).into_iter().map(move |found| (after, found))
    });
    let cured =
        all_of(&summary.results[0]).filter(|(_, own)| judgement.cures.contains(&own.signature));
    broken.chain(cured.take(1)).collect()
}

/// The result that is to cure this one's findings: the other side of a fix, or the last profile.
fn judge_of<'a>(summary: &'a Summary, result: &SweepResult) -> Option<&'a SweepResult> {
    if summary.judgement.is_some() {
        return summary.sides().find(|(before, _)| std::ptr::eq(*before, result)).map(|own| own.1);
    }
    summary.named_results().pop().filter(|&last| !std::ptr::eq(last, result))
}

pub(super) fn section(summary: &Summary, folder: Option<&Path>, stories: &Stories) -> Block {
    let findings = Findings { summary, folder, stories };
    let clean_run = summary
        .clean_run
        .as_ref()
        .map(|run| findings.story(&run.case, run.cure.map(|check| Trust::of(Some(check)))));
    let entries = match &summary.night {
        Some(own) => findings.of_night(own),
        None => findings.of_sweep(),
    };
    blocks![document::section("The run", clean_run), document::section("Findings", entries)]
}

struct Findings<'a> {
    summary: &'a Summary,
    folder: Option<&'a Path>,
    stories: &'a Stories,
}

impl Findings<'_> {
    fn of_sweep(&self) -> Block {
        let findings =
            by_interest(self.summary).into_iter().enumerate().map(|(rank, (result, found))| {
                self.of_finding(result, found)
                    .open_if(rank == 0 || found.status == Status::New && rank < MOST_OPEN)
            });
        let probes = self.summary.results.iter().filter_map(|result| self.of_probe(result));
        findings.chain(probes).map(Block::Entry).collect()
    }

    fn of_finding(&self, result: &SweepResult, finding: &FindingSummary) -> Fold {
        let case = finding.case.as_deref();
        let trust = match judge_of(self.summary, result) {
            Some(last) => comparison::trust(result.cure_by(last, finding)),
            None => Trust::of(None),
        };
        let seed = (self.summary.request.kind != Kind::Replay && self.summary.judgement.is_none())
            .then(|| rerun(self.summary, result, finding.first_seed));
        let body = blocks![
            self.sighting(result, finding, case),
            case.map(|case| self.saved_run(case, Shrunk::No, trust)),
            self.commands(case, &["replay"], seed),
        ];
        let under = match self.summary.judgement {
            Some(_) => format!("{} in {}", result.setup(), result.scenario),
            None => result.profile.clone(),
        };
        Fold::new(self.title(result, finding, &under), body)
    }

    /// The run that `--until` stopped at.
    fn of_probe(&self, result: &SweepResult) -> Option<Fold> {
        let (until, reached) = result.until.as_ref().zip(result.reached())?;
        let case = reached.case.as_deref();
        let title = text!("Seed {} is the first to reach {}.", reached.seed, name(until.probe));
        let story = case.map(|case| self.saved_run(case, Shrunk::No, Trust::of(None)));
        let body = blocks![story, self.commands(case, &["replay"], None)];
        Some(Fold::new(title, body).open_if(result.findings.is_empty()))
    }

    fn of_night(&self, own: &Night) -> Block {
        let entries = |status| {
            let groups = own.groups.iter().enumerate().filter(|(_, group)| group.status == status);
            let folds = groups.filter_map(|(index, group)| {
                Some(self.of_group(group)?.open_if(status == Status::New && index < MOST_OPEN))
            });
            folds.map(Block::Entry).collect::<Block>()
        };
        let mut accepting =
            own.groups.iter().filter_map(|group| self.summary.entry_accepting(group));
        let accepting = accepting.join("\n");
        blocks![
            night::states(self.summary, own),
            entries(Status::New),
            detail(folded("Known findings", entries(Status::Known))),
            detail(folded("Findings that the scenarios expect", entries(Status::Expected))),
            gist((!accepting.is_empty()).then(|| to_accept("these", &accepting))),
            gist(night::expected(self.summary, own)),
            gist(night::every_finding(self.summary, own)),
        ]
    }

    fn of_group(&self, group: &Group) -> Option<Fold> {
        let result = &self.summary.results[group.from];
        let finding = result.finding(group.signature)?;
        let known = self.summary.entry_accepting(group);
        let body = blocks![
            self.sighting(result, finding, Some(&group.case)),
            detail(self.sightings(group)),
            self.saved_run(&group.case, group.shrunk, Trust::of(group.cure)),
            self.commands(Some(&group.case), &["replay", "explain"], None),
            detail(known.map(|known| to_accept("it", &known.to_string()))),
        ];
        let under = format!("{} in {}", result.setup(), result.scenario);
        Some(Fold::new(self.title(result, finding, &under), body))
    }

    fn title(&self, result: &SweepResult, finding: &FindingSummary, under: &str) -> Text {
        let words = plain::capitalized(plain::finding(finding.signature));
        let words = match finding.status {
            Status::New if result.is_failed_by(finding) => Tone::Bad.of(words),
            _ => words.into(),
        };
        let rate = phrases::rate(finding, result);
        let rest = text!("under {}: {}, {}", under, rate, phrases::status(self.summary, finding));
        text!("{}: {} {}", Style::Strong.of(words), finding.signature, Style::Faint.of(rest))
    }

    fn sighting(
        &self,
        result: &SweepResult,
        finding: &FindingSummary,
        case: Option<&str>,
    ) -> Block {
        let waits = chain(&finding.waits);
        let story = case.and_then(|case| self.stories.get(case));
        let has_waits_too = matches!(story, Some(CaseStory::Ran(_)));
        let waits = if has_waits_too { gist(waits) } else { waits };
        blocks![paragraph(phrases::first_sighting(finding, result)), waits]
    }

    /// Each result that has the group's finding, if there are several.
    fn sightings(&self, group: &Group) -> Option<Block> {
        let results = group.results.iter().map(|&index| &self.summary.results[index]);
        let all = results.filter_map(|result| Some((result, result.finding(group.signature)?)));
        let all: Vec<_> = all.collect();
        let runs = all.iter().map(|(_, finding)| finding.runs).fold(0, u64::saturating_add);
        let items = all.iter().map(|&(result, finding)| {
            let rate = Style::Strong.of(phrases::rate(finding, result));
            let status = phrases::status(self.summary, finding);
            let first =
                Style::Faint.of(text!("First in {}", phrases::first_sighting(finding, result)));
            text!("{}: {}, {}. {}", result.title(), rate, status, first)
        });
        let top = text!("In all, {} runs have it, in {} setups:", runs, all.len());
        (all.len() > 1).then(|| blocks![paragraph(top), list(items)])
    }

    fn saved_run(&self, path: &str, shrunk: Shrunk, trust: Trust) -> Block {
        let note = match shrunk {
            Shrunk::No => text!("This is the whole run. `shrink` makes it minimal."),
            Shrunk::Partly => text!("Time ran out before this case was minimal."),
            Shrunk::Fully => text!("This is the shrunk case."),
        };
        let note = self.stories.contains_key(path).then(|| paragraph(Style::Faint.of(note)));
        detail(blocks![note, self.story(path, Some(trust))])
    }

    fn story(&self, path: &str, trust: Option<Trust>) -> Block {
        detail(self.stories.get(path).map(|story| story.block(trust)))
    }

    /// The short outputs have only the `short` commands on the case. `seed` is one more command.
    fn commands(&self, case: Option<&str>, short: &[&str], seed: Option<String>) -> Block {
        let case = self.folder.zip(case).map(|(folder, case)| folder.join(case));
        let on = |commands: &[&str]| {
            let own = case.iter().flat_map(|case| commands.iter().map(|each| on_case(each, case)));
            listing("sh", own.chain(seed.clone()))
        };
        let hint = text!("The case is in this report's folder. `explain` also tries each switch:");
        let hint = case.is_some().then(|| paragraph(hint));
        blocks![gist(on(short)), detail(blocks![hint, on(&["replay", "explain"])])]
    }
}

/// `entries` are `[[known]]` tables.
fn to_accept(what: &str, entries: &str) -> Block {
    let hint = text!("To accept {} for now, add this to the file of {}:", what, name("--known"));
    blocks![paragraph(hint), listing("toml", entries.lines())]
}
