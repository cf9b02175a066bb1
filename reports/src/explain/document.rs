//! The document of an explanation. Its short form is for the terminal. In full it is a comment for
//! a GitHub thread, whose reader does not know the rig.

use shardstorm_summary::Confidence;
use strum::EnumMessage;

use super::cures::{Cure, issue_address, trust};
use super::facts::{CASE_FILE, Explanation, Level, Retimed, Rule, Run};
use crate::document::{
    Block, Length, Style, Table, Text, blocks, chain, code, detail, folded, gist, lines, list,
    listing, name, paragraph, row, section, text, tight,
};
use crate::story::StoryEvent;
use crate::wording::{clock, plural};

/// GitHub takes 65,536 characters in a comment, and the rest needs some of them.
pub const MOST_CASE_BYTES: usize = 40_000;
const MOST_STEPS: usize = 12;

const ABOUT: &str = "This comes from shardstorm, a deterministic simulator of QueryCoord and its \
QueryNodes. It models their logic, and does not run Milvus's own code.";
const NOTATION: &str = "Times are minutes and seconds after the collections were loaded. `ch1` is a \
shard's channel. \"Current\" and \"next\" are QueryCoord's two targets, and V1, V2... are target \
versions, in order.";

impl Explanation {
    /// The first part of the text. It is known before the search for cures.
    pub fn story_text(&self) -> String {
        self.opening().text(Length::Short)
    }

    /// The rest: what cures it, and where the cured run parts from the failing one.
    pub fn conclusion_text(&self) -> String {
        self.conclusion().text(Length::Short)
    }

    /// `image` is the name of the timeline's file, which lies beside the comment.
    pub fn comment(&self, image: &str) -> String {
        let description = "Target versions, faults, failed reads and memory over time";
        let image = Block::Image { description, file: image.to_owned() };
        blocks![self.opening(), image, self.conclusion()].markdown(Length::Full)
    }

    fn opening(&self) -> Block {
        let failing = self.failing.as_ref().map(|run| (run, self.rule.as_ref()));
        let cured = self.cured.as_ref().map(|run| (run, None));
        // The text is of the run that was asked about, and the comment of the failure.
        let asked = if self.was_searched { failing } else { cured.or(failing) };
        let short = asked.map(|(run, rule)| blocks![lines(&run.heading), story(run, rule)]);
        let full = failing.or(cured).map(|(run, rule)| story(run, rule));
        let full = section("What happens", blocks![paragraph(Text::marked(NOTATION)), full]);
        blocks![gist(short), detail(blocks![self.title(), paragraph(ABOUT), self.setup(), full])]
    }

    fn conclusion(&self) -> Block {
        let cure = match &self.failing {
            Some(failing) => section("The cure", self.cure(failing)),
            None => paragraph(
                "The case as it was saved does not have it either, so there is no failing run to compare with.",
            ),
        };
        let rest = blocks![
            section("Where in Milvus", self.go_functions()),
            section("To reproduce", self.reproduction()),
            section("Level of evidence", self.evidence()),
        ];
        blocks![cure, detail(rest)]
    }

    fn title(&self) -> Block {
        let claim = self.finding.map(name).or(self.probe.map(name)).unwrap_or_default();
        let Some(rule) = &self.rule else { return Block::Title(text!("A run without {}", claim)) };
        let mechanism = self.finding.and_then(|found| found.mechanism?.get_documentation());
        // Every stall breaks the same rule, so its cause says more.
        let (title, kind) = match self.finding.and_then(|found| found.cause?.get_documentation()) {
            Some(cause) => (cause, Some("So the cluster does not converge.")),
            None => (rule.text, mechanism),
        };
        let cure = match self.cures.iter().find(|cure| cure.is_cure()) {
            Some(best) if best.confidence != Confidence::Holds => {
                text!("It goes away with {}, which may be luck.", name_of(best))
            }
            Some(best) if best.avoids.is_empty() => text!("It is cured by {}.", name_of(best)),
            Some(best) => text!("It is avoided by {}.", name_of(best)),
            None => text!("No cure was found."),
        };
        blocks![
            Block::Title(text!("{} ({})", described(title.trim_end_matches('.')), claim)),
            paragraph(Text::join(kind.map(described).into_iter().chain([cure]), " ")),
        ]
    }

    fn setup(&self) -> Block {
        let setup = &self.setup;
        let run = self.failing.as_ref().or(self.cured.as_ref());
        let behavior = run.map(|run| name(&run.behavior));
        let behavior =
            behavior.into_iter().chain(setup.profile_meaning.as_deref().map(with_issue_links));
        let settings = setup.settings.iter().map(|(key, value)| code(format!("{key}: {value}")));
        let settings = match setup.settings.is_empty() {
            true => text!("the defaults"),
            false => text!("the defaults of 2.6, but for {}", Text::listed(settings)),
        };
        let conditions = list([
            labelled("Modelled behaviour:", Text::join(behavior, ". ")),
            labelled("Cluster:", &setup.cluster),
            labelled("Milvus settings:", settings),
        ]);
        // The last steps are the nearest to the failure.
        let all = setup.steps.len();
        let shown = &setup.steps[all.saturating_sub(MOST_STEPS)..];
        let title = match shown.len() == all {
            true => text!("The workload and the injected faults ({})", plural(all as u64, "step")),
            false => {
                text!("The last {} of {} steps of workload and injected faults", shown.len(), all)
            }
        };
        let rows =
            shown.iter().map(|own| row![clock(own.at_ms), code(&own.step), described(own.meaning)]);
        let steps = folded(title, Table::new(row!["Time", "Step", "Meaning"], 3, rows));
        section("Setup", blocks![conditions, steps])
    }

    fn cure(&self, failing: &Run) -> Block {
        let short = match self.rule.as_ref().filter(|_| !self.was_searched) {
            None => self.cures_in_brief(),
            Some(Rule { at_ms, .. }) => {
                let saved = name(&failing.behavior);
                let at = clock(*at_ms);
                let contrast =
                    text!("As it was saved, under {}, the case has it at {}.", saved, at);
                let own = self.cures.iter().map(|cure| text!("Cure: {}", assessment(cure)));
                [contrast].into_iter().chain(own).collect()
            }
        };
        let best = self.cures.iter().position(Cure::is_cure).or(self.cured.as_ref().map(|_| 0));
        let full = match best.and_then(|best| self.cures.get(best)).filter(|_| self.cured.is_some())
        {
            Some(best) => cure_in_full(best),
            None => {
                let tried = plural(self.changes_tried as u64, "change");
                paragraph(text!("None of the {} that the model offers cures it.", tried))
            }
        };
        let cured = self.cured.as_ref().map(|run| {
            blocks![parting(self.parting.as_ref()), folded("The cured run", events(run))]
        });
        let others = self.cures.iter().enumerate().filter(|&(index, _)| Some(index) != best);
        let rows: Vec<_> = others.map(|(_, cure)| row![name_of(cure), outcome(cure)]).collect();
        let title = text!(
            "Other changes that remove it, best first ({} of {} tried)",
            rows.len(),
            self.changes_tried
        );
        let others = folded(title, Table::new(row!["Change", "Result"], 2, rows));
        tight(blocks![gist(lines(short)), detail(full), cured, others])
    }

    fn cures_in_brief(&self) -> Vec<Text> {
        let mut cures = Vec::new();
        let mut trades = Vec::new();
        let mut lucky = Vec::new();
        for cure in &self.cures {
            let change = name(&cure.change);
            if cure.confidence == Confidence::Luck {
                lucky.push(change);
            } else if cure.is_cure() {
                let doubt = if cure.avoids.is_empty() { "" } else { " (only avoids it)" };
                cures.push(text!("{}{}", change, doubt));
            } else {
                trades.push(text!("{} (brings {})", change, Text::listed(&cure.brings)));
            }
        }
        let line = |start: &str, changes| text!("{}: {}", start, Text::join(changes, "; "));
        let mut lines = match self.cures.iter().find(|cure| cure.is_cure()) {
            None => row!["No single switch and no built-in profile cures it."],
            Some(best) => {
                let start = match best.confidence {
                    Confidence::Holds => "Cured by each of",
                    _ => "Passes, which may be luck, with each of",
                };
                row![line(start, cures), text!("Best: {}", assessment(best))]
            }
        };
        if !trades.is_empty() {
            lines.push(line("Gone, but the run fails in another way, with", trades));
        }
        if !lucky.is_empty() {
            lines.push(line("Gone by luck, since it comes back with other timing", lucky));
        }
        if let rest @ 1.. = self.changes_tried.saturating_sub(self.cures.len()) {
            lines.push(text!("It remains with the {} tried.", plural(rest as u64, "other change")));
        }
        lines
    }

    fn go_functions(&self) -> Block {
        if self.go_functions.is_empty() {
            return paragraph("No one function is known to be behind this kind of finding.");
        }
        let rows =
            self.go_functions.iter().map(|own| row![code(own.function), code(own.file), own.role]);
        blocks![
            paragraph(
                "These are the functions that the model follows for this kind of finding. They are not from a stack trace."
            ),
            Table::new(row!["Function", "File", "What it does"], 3, rows),
        ]
    }

    fn reproduction(&self) -> Block {
        let own = &self.reproduce;
        let commands =
            [("# The failure", &own.failing), ("# The same steps without it", &own.cured)];
        let commands =
            commands.iter().filter_map(|(what, command)| Some([*what, command.as_ref()?]));
        let file = code(CASE_FILE);
        let (how, case) = match &own.case {
            None => (text!("which has this case built in:"), None),
            Some(case) if case.len() > MOST_CASE_BYTES => (
                text!(
                    "and the case as {}. It is too large for a comment, so it comes separately.",
                    file
                ),
                None,
            ),
            Some(case) => (text!("and the case below saved as {}:", file), Some(case)),
        };
        blocks![
            paragraph(text!("With shardstorm {}, {}", self.version, how)),
            listing("sh", commands.flatten()),
            case.map(|case| folded(CASE_FILE, listing("toml", case.lines()))),
        ]
    }

    fn evidence(&self) -> Block {
        let engine = code(self.evidence.engine);
        let level = match self.evidence.level {
            Level::Search => labelled(
                "Search.",
                text!(
                    "The model's services called each other directly (the engine {}). It has not been confirmed over gRPC.",
                    engine
                ),
            ),
            Level::Simulation => labelled(
                "Simulation.",
                text!(
                    "The model's services exchanged real gRPC in a simulated network (the engine {}).",
                    engine
                ),
            ),
        };
        let retimed = self.evidence.retimed.as_ref().map(|&Retimed { runs, failing }| {
            let runs = plural(runs, "run");
            text!(" With other latencies and timer phases, {} of {} have it too.", failing, runs)
        });
        let retimed = retimed.unwrap_or_default();
        paragraph(text!(
            "{} The run repeats exactly.{} This is not a run of real Milvus.",
            level,
            retimed
        ))
    }
}

/// A run's events, and how it ends. `rule` is `None` for a cured run.
pub(super) fn story(run: &Run, rule: Option<&Rule>) -> Block {
    let end = match rule {
        None if run.findings.is_empty() => paragraph("The run has no finding."),
        None => paragraph(text!("The run has {}.", Text::listed(run.findings.iter().map(name)))),
        Some(rule) if rule.is_probe => {
            paragraph(text!("At {}: {}", clock(rule.at_ms), described(rule.text)))
        }
        Some(rule) => {
            let more = if rule.waits.is_empty() { "" } else { ". Who waits for what:" };
            let broken = lines([
                text!("Rule broken: {}. {}", name(&rule.name), described(rule.text)),
                text!("At {}: {}{}", clock(rule.at_ms), &rule.detail, more),
            ]);
            section("The rule that broke", blocks![broken, chain(&rule.waits)])
        }
    };
    let versions = lines(run.versions.as_ref().map(|own| text!("Versions then: {}", own)));
    blocks![events(run), tight(blocks![versions, end])]
}

fn events(run: &Run) -> Block {
    listing("text", run.story.iter().map(|own| format!("{:>8}  {}", clock(own.at_ms), own.text)))
}

pub(super) fn parting(parting: Option<&StoryEvent>) -> Block {
    paragraph(match parting {
        Some(own) => text!("The runs part at {}. {}", clock(own.at_ms), &own.text),
        None => text!(
            "Until the failure, both runs make the same decisions on targets, tasks and releases."
        ),
    })
}

fn cure_in_full(cure: &Cure) -> Block {
    let again = text!("The same steps were run again with {}.", name_of(cure));
    let meaning = cure.meaning.as_deref().map(described);
    let rules = cure.rules.iter().flat_map(|(old, new)| {
        [labelled("Failing:", described(old)), labelled("Cured:", described(new))]
    });
    blocks![
        paragraph(Text::join([again].into_iter().chain(meaning), " ")),
        list(rules),
        paragraph(cure.with_caveats(trust(Some(cure.check)))),
    ]
}

fn name_of(cure: &Cure) -> Text {
    // The name of a bug or a profile comes after a few words that say which it is.
    let change = match cure.change.rsplit_once(' ').filter(|_| cure.meaning.is_some()) {
        Some((words, own)) => text!("{} {}", words, name(own)),
        None => name(&cure.change),
    };
    match (&cure.origin, &cure.link) {
        (Some(origin), Some(link)) => text!("{} ({})", change, Text::link(link, origin)),
        (Some(origin), None) => text!("{} ({})", change, origin),
        (None, _) => change,
    }
}

fn assessment(cure: &Cure) -> Text {
    let origin = cure.origin.as_ref().map(|origin| text!(", {}", origin)).unwrap_or_default();
    cure.with_caveats(text!("{}{}. {}", name(&cure.change), origin, trust(Some(cure.check))))
}

fn outcome(cure: &Cure) -> Text {
    match cure.confidence {
        Confidence::Luck => trust(Some(cure.check)).into(),
        Confidence::MayBeLuck => cure.with_caveats("It may be luck."),
        Confidence::Holds => cure.with_caveats("It holds with other timing."),
    }
}

fn labelled(label: &str, text: impl Into<Text>) -> Text {
    text!("{} {}", Style::Strong.of(label), text.into())
}

/// A description from a doc comment, which is wrapped in the source.
fn described(description: &str) -> Text {
    Text::marked(&description.replace('\n', " "))
}

/// Each `#51564` in a sentence of our own leads to Milvus's issue.
fn with_issue_links(sentence: &str) -> Text {
    let parts = sentence.split('#').map(|part| {
        let rest = part.trim_start_matches(|letter: char| letter.is_ascii_digit());
        match &part[..part.len() - rest.len()] {
            "" => rest.into(),
            number => text!("{}{}", Text::link(issue_address(number), text!("#{}", number)), rest),
        }
    });
    parts.collect()
}
