//! The document of a diagnosis: the cause, the lines that prove it, and what to do.
//!
//! A page is passed on, so it has no name from the logs, and not even a file's. Only a terminal has those.

mod words;

use std::path::Path;

use itertools::Itertools;
use shardstorm_summary::diagnosis::{
    Activity, Certainty, Diagnosis, DiagnosisOutput, Found, Incident, KnownIssue, Line,
    Reproduction,
};
use shardstorm_types::Bytes;

use crate::command::{Next, on_case, option};
use crate::document::{
    Block, Fold, Headline, Style, Table, Text, Tone, blocks, code, detail, gist, lines, name,
    paragraph, row, section, text, tight,
};
use crate::plain::{self, capitalized};
use crate::sweep::{Rerun, Stories};
use crate::timeline::{Band, COLUMNS, Lane, Mark, RunTimeline, Shade, Timeline};
use crate::wording::{Detail, joined, plural, time};

/// What the caller must run, to give the page its [`Stories`].
pub fn reruns(output: &DiagnosisOutput) -> Vec<Rerun<'_>> {
    output
        .cases
        .iter()
        .map(|(path, case)| Rerun { path, failing: Some(case), cured: None })
        .collect()
}

pub(crate) fn page(diagnosis: &Diagnosis, stories: &Stories) -> String {
    let story =
        diagnosis.case_path().and_then(|path| stories.get(path)).map(|story| story.block(None));
    let page = blocks![
        document(diagnosis, Detail::Verbose),
        section("The incident", timeline(diagnosis)),
        section("The same failure, simulated", story),
    ];
    page.page("shardstorm diagnosis")
}

pub(crate) fn document(diagnosis: &Diagnosis, detail: Detail) -> Block {
    let passed = diagnosis.passed.iter().map(|own| {
        format!("{} ({}, {} at most)", own.cause, plural(own.times, "time"), time(own.longest_ms))
    });
    let passed = (!diagnosis.passed.is_empty())
        .then(|| text!("Soon over, and no alarm: {}.", joined(passed)));
    let Some((first, others)) = diagnosis.causes.split_first() else {
        let errors = Some(diagnosis.logs.errors).filter(|&count| count > 0);
        let loading = diagnosis.logs.load_percent.filter(|&percent| percent < 100);
        let more = [
            loading.map(|percent| text!("A load is under way, at {}%.", percent)),
            passed,
            errors.map(|count| {
                text!("They have {}, in which no cause is recognised.", plural(count, "error"))
            }),
            Some(read(diagnosis)),
        ];
        let sentence = text!("nothing wrong on the query side in these logs.");
        return Headline {
            word: "OK",
            tone: Tone::Good,
            sentence,
            more: more.into_iter().flatten().collect(),
        }
        .into();
    };
    let account = words::of(&first.cause);
    let (word, tone, how) = match first.evidence {
        Certainty::Stated => ("CAUSE", Tone::Bad, "The logs state it."),
        Certainty::Inferred => ("LIKELY CAUSE", Tone::Bad, "It is inferred from these lines."),
        Certainty::Symptom => ("SYMPTOM", Tone::Doubtful, "These logs do not show the cause."),
    };
    let figures = Some(account.figures.join(" ")).filter(|own| !own.is_empty());
    let lasted =
        (first.lasted_ms >= 1000).then(|| format!(" It goes on for {}.", time(first.lasted_ms)));
    let more = [
        figures.map(Text::from),
        Some(text!(
            "{}{} {}",
            how,
            lasted.unwrap_or_default(),
            Style::Faint.of(name(first.cause.kind()))
        )),
        first.known_issue.map(|issue| known_issue(issue, diagnosis)),
    ];
    let pod = match &first.cause {
        Incident::NodeKilled(lost)
        | Incident::NodeUnreachable(lost)
        | Incident::ProcessPanicked(lost) => lost.pod.as_ref(),
        _ => None,
    };
    let pod = gist(lines(pod.map(|pod| text!("It is {}.", name(pod)))));
    let sentence = text!("{}.", capitalized(&account.what));
    let also = match detail {
        Detail::Brief => {
            lines(others.iter().take(2).map(|own| text!("Also: {}.", words::of(&own.cause).what)))
        }
        Detail::Verbose => {
            section("Other failures in the logs", others.iter().map(other).collect::<Block>())
        }
    };
    blocks![
        tight(blocks![
            Headline { word, tone, sentence, more: more.into_iter().flatten().collect() },
            pod
        ]),
        section("The lines that show it", proof(&first.lines)),
        section(
            "What to do",
            tight(blocks![paragraph(Text::marked(account.to_do)), reproduction(diagnosis, first)])
        ),
        tight(blocks![
            also,
            lines(passed.filter(|_| detail == Detail::Verbose)),
            paragraph(read(diagnosis))
        ]),
    ]
}

fn other(found: &Found) -> Block {
    let account = words::of(&found.cause);
    let body = blocks![
        paragraph(Text::marked(
            &[&account.figures[..], &[account.to_do.to_owned()]].concat().join(" ")
        )),
        proof(&found.lines)
    ];
    Block::Entry(Fold::new(
        text!("{}. {}", capitalized(&account.what), Style::Faint.of(name(found.cause.kind()))),
        body,
    ))
}

fn read(Diagnosis { logs, milvus_version, milvus_range, .. }: &Diagnosis) -> Text {
    let span =
        if logs.span_ms >= 1000 { format!(", over {}", time(logs.span_ms)) } else { String::new() };
    let release = match (milvus_version, milvus_range) {
        (Some(version), _) => format!("It is Milvus {version}."),
        (_, Some(range)) => format!("By its wording, it is Milvus {range}."),
        _ => "They do not name the release.".to_owned(),
    };
    Style::Faint.of(text!(
        "Read {} of Milvus's in {}{}. {}",
        plural(logs.lines, "line"),
        plural(logs.files, "file"),
        span,
        release
    ))
}

fn known_issue(KnownIssue { number, is_in_release }: KnownIssue, diagnosis: &Diagnosis) -> Text {
    let link = Text::link(
        format!("https://github.com/milvus-io/milvus/issues/{number}"),
        format!("Milvus issue {number}"),
    );
    match (is_in_release, &diagnosis.milvus_version) {
        (Some(true), Some(version)) => text!("This is {}, which {} has.", link, version),
        (Some(false), Some(version)) => {
            text!("This is like {}, but {} is not known to have it.", link, version)
        }
        _ => text!(
            "This is {}. With `--milvus-version`, this says whether your release has it.",
            link
        ),
    }
}

fn proof(proof: &[Line]) -> Block {
    let clock = |line: &Line| {
        line.time.as_deref().and_then(|time| time.get(11..19)).unwrap_or_default().to_owned()
    };
    let fields = |line: &Line| {
        // The collection is the same throughout, and is long.
        let is_alone = line.fields.len() == 1;
        let shown = line.fields.iter().filter(|(key, _)| is_alone || *key != "collection");
        shown.map(|(key, id)| format!("{key}={id}")).join(" ")
    };
    let in_terminal = proof.iter().map(|line| {
        let said = [clock(line), line.message.clone(), fields(line)]
            .into_iter()
            .filter(|own| !own.is_empty())
            .join("  ");
        text!("  {}  {}", Style::Faint.of(format!("{}:{}", line.file, line.line)), said)
    });
    let rows = proof.iter().map(|line| {
        row![
            clock(line),
            line.role.clone().unwrap_or_default(),
            &line.message,
            fields(line),
            line.line
        ]
    });
    let table = Table::new(row!["Time (UTC)", "Log", "Message", "Ids", "Line"], 4, rows);
    blocks![gist(lines(in_terminal)), detail(table.without_empty_columns())]
}

fn reproduction(diagnosis: &Diagnosis, first: &Found) -> Block {
    let Some(Reproduction { profile, assumed, runs, matching_runs, saved, .. }) =
        &diagnosis.scenario
    else {
        let why = diagnosis
            .reproduced
            .map(|_| text!("No scenario was written: {}.", words::without_scenario(&first.cause)));
        return lines(why);
    };
    let Some(saved) = saved else {
        return paragraph(text!(
            "{} None of the scenario's {} runs under {} fails in this way, so no remedy was tried.",
            Tone::Doubtful.of("Not reproduced."),
            runs,
            name(profile)
        ));
    };
    let shown = text!(
        "{} In {} of {} runs under {}, {}. {}",
        Tone::Reproduced.of("Reproduced."),
        matching_runs,
        runs,
        name(profile),
        plain::finding(saved.finding),
        Style::Faint.of(name(saved.finding))
    );
    let advice = diagnosis.advice.iter().map(|advice| {
        let set = advice.set.iter().map(|change| option("set", change)).join("");
        text!(
            "All {} pass with this: {} {}",
            runs,
            Style::Strong.of(&advice.text),
            code(set.trim_start())
        )
    });
    let none = diagnosis
        .advice
        .is_empty()
        .then(|| text!("No change that was tried makes every run pass."));
    lines([shown].into_iter().chain(advice).chain(none).chain([assumptions(diagnosis, assumed)]))
}

fn assumptions(diagnosis: &Diagnosis, assumed: &[String]) -> Text {
    let is_assumed = |key: &str| assumed.iter().any(|own| own == key);
    let sizes = [
        ("cluster.nodes", "the number of nodes"),
        ("cluster.memory", "their memory"),
        ("collection", "the data"),
        ("behavior.profile", "the release"),
    ];
    let guessed = sizes.into_iter().filter(|(key, _)| is_assumed(key)).map(|(_, words)| words);
    let guessed = joined(guessed.chain(["the steps"]).map(str::to_owned));
    let mut changes = diagnosis.advice.iter().flat_map(|advice| &advice.set);
    match is_assumed("collection") && changes.any(|change| change.starts_with("cluster.")) {
        true => text!(
            "The scenario assumes {}, so you may need more. Add your cluster's files, or `--nodes` and `--rows`.",
            guessed
        ),
        false => text!("The scenario assumes {}.", guessed),
    }
}

fn timeline(diagnosis: &Diagnosis) -> Option<Block> {
    let from = diagnosis.logs.from.as_ref().filter(|_| !diagnosis.timeline.is_empty())?;
    let lanes =
        diagnosis.timeline.chunk_by(|one, next| one.activity == next.activity).map(|stretches| {
            let (name, shade) = match stretches[0].activity {
                Activity::Promotions => ("promotions", Shade::Named(1)),
                Activity::TargetLag => ("next not ready", Shade::Named(2)),
                Activity::Compactions => ("compactions", Shade::Unnamed),
                Activity::Loads => ("loads", Shade::Unnamed),
                Activity::Moves => ("moves", Shade::Unnamed),
                Activity::Drains => ("drains", Shade::Fault),
                Activity::NodesDown => ("nodes down", Shade::Fault),
                Activity::FailedLoads => ("failed loads", Shade::FailedReads),
                Activity::FailedReads => ("failed reads", Shade::FailedReads),
                Activity::DeniedWrites => ("denied writes", Shade::FailedReads),
            };
            let bands = stretches.iter().map(|own| {
                let [from, to] = [own.from_ms, own.to_ms].map(on_axis);
                Band::new(from..to, shade, vec![plural(own.lines, "line")])
            });
            Lane { name: name.to_owned(), bands: bands.collect() }
        });
    let start = diagnosis.causes.first().and_then(|first| first.from_ms);
    let mark = start.map(|at| Mark {
        at_ms: on_axis(at),
        is_failure: true,
        label: Some("the first failure".to_owned()),
    });
    let run = RunTimeline {
        title: "The logs",
        marks: Vec::from_iter(mark),
        lanes: lanes.collect(),
        nodes: Vec::new(),
    };
    // What happens in the last line needs room too.
    let end = on_axis(diagnosis.logs.span_ms) * 101 / 100 + COLUMNS as i64;
    let timeline =
        Timeline { window: 0..end, runs: vec![run], memory_scale: Bytes::ZERO, nodes_left_out: 0 };
    Some(blocks![paragraph(text!("Times count from {}.", from)), crate::chart::timeline(&timeline)])
}

/// A file may have any number, and the chart multiplies it.
fn on_axis(millis: u64) -> i64 {
    millis.min(1 << 48) as i64
}

/// `None` if there is nothing more to do with these logs.
pub(crate) fn next(diagnosis: &Diagnosis, folder: &Path, again: Option<&[String]>) -> Option<Next> {
    if let Some(case) = diagnosis.case_path() {
        return Some(Next {
            why: "to see how it comes about, and what cures it",
            command: on_case("explain", &folder.join(case)),
        });
    }
    if let Some(scenario) = &diagnosis.scenario {
        return Some(Next {
            why: "once you have checked its assumed values",
            command: on_case("run", Path::new(&scenario.file)),
        });
    }
    let command = crate::command::command_line(again?) + " -o incident.toml";
    Some(Next { why: "to reproduce it and try remedies", command })
}
