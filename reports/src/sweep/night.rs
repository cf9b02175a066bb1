//! The parts of a sweep's document that only a night has.

use itertools::Itertools;
use shardstorm_summary::night::{AlarmKind, FindingState, Group, Night, Notice, State};
use shardstorm_summary::{CaseReport, ConfirmedOn, Status, Summary};

use super::phrases;
use crate::document::{
    Block, Fold, Headline, Shape, Style, Table, Text, Tone, blocks, detail, folded, gist, lines,
    list, name, paragraph, row, section, text, tight,
};
use crate::wording::{joined, plural};
use crate::{chart, drift, evidence};

/// The page's title names the night, and has the counts below it.
pub(super) fn opening(summary: &Summary, night: &Night, headline: Headline) -> Block {
    let date = Style::Whole.of(Text::join(summary.date(), ""));
    let full = blocks![
        Block::Title(text!("{}: the night of {}", headline.tone.of(headline.word), date)),
        paragraph(Style::Strong.of(headline.sentence.clone())),
        lines(headline.more.clone()),
        chart::grid(summary, night),
    ];
    let alarms = list(night.alarms.iter().map(|each| alarm(summary, each)));
    blocks![gist(headline), detail(full), section("What fails the night", alarms)]
}

fn alarm(summary: &Summary, alarm: &Notice) -> Text {
    let notice = phrases::notice(summary, alarm);
    let (topic, notice) = match alarm.topic {
        // It may be one that is still failing.
        AlarmKind::NewFinding => ("finding".to_owned(), Text::link("#findings", notice)),
        AlarmKind::Sizing => (alarm.topic.to_string(), Text::link("#findings", notice)),
        topic => (topic.to_string(), notice),
    };
    text!("{}: {}", Tone::Bad.of(topic), notice)
}

fn is_state_of(state: &FindingState, group: &Group) -> bool {
    state.signature == group.signature
        && match group.status {
            Status::New => state.state < State::Known,
            Status::Known => state.state == State::Known,
            Status::Expected => false,
        }
}

fn confirmed(group: &Group) -> &'static str {
    match group.confirmed_on {
        ConfirmedOn::NotRecorded => "-",
        ConfirmedOn::Unconfirmed => "not confirmed",
        ConfirmedOn::TurmoilNet => "on turmoil-net",
    }
}

fn doubt(may_be_chance: bool) -> &'static str {
    if may_be_chance { ", which may be chance" } else { "" }
}

/// Each finding that no scenario expects, and each that is gone.
pub(super) fn states(summary: &Summary, night: &Night) -> Table {
    let rows = summary.finding_states().into_iter().map(|finding| {
        let group = night.groups.iter().find(|group| is_state_of(&finding, group));
        row![
            finding.signature,
            text!("{}{}", finding.state, doubt(finding.may_be_chance)),
            finding.first_seen.map_or("-".into(), |date| Style::Whole.of(date)),
            group.map_or("-".to_owned(), |group| places(summary, group)),
            group.map_or("-", confirmed),
            finding.runs,
        ]
    });
    let heading = row!["Finding", "state", "first seen", "where", "confirmed", "runs"];
    Table::new(heading, 5, rows).shaped(Shape::Wide)
}

fn places(summary: &Summary, group: &Group) -> String {
    let titles = group.results.iter().map(|&index| summary.results[index].title());
    match group.results.len() {
        ..=2 => joined(titles),
        all => joined(titles.take(1).chain([plural(all as u64 - 1, "other")])),
    }
}

pub(super) fn expected(night: &Night) -> Table {
    let rows = night.groups.iter().filter(|group| group.status == Status::Expected).map(|group| {
        let places = plural(group.results.len() as u64, "expectation");
        row![group.signature, confirmed(group), places, group.runs]
    });
    Table::new(row!["Reproduced as expected", "confirmed", "in", "runs"], 2, rows)
}

/// A row for each finding of each result.
pub(super) fn every_finding(summary: &Summary, night: &Night) -> Block {
    let results = summary.results.iter();
    let all = results.flat_map(|result| result.findings.iter().map(move |own| (result, own)));
    let rows = all.sorted_by_key(|(_, finding)| finding.status).map(|(result, finding)| {
        // A group's case may be on the other engine, and then it would not match the row's status.
        let key = (finding.signature, finding.status, finding.confirmed_on);
        let group =
            night.groups.iter().find(|own| (own.signature, own.status, own.confirmed_on) == key);
        let case = group.map(|group| &group.case).or(finding.case.as_ref());
        row![
            name(finding.signature),
            phrases::status(summary, finding),
            result.title(),
            phrases::rate(finding, result),
            case.map(name).unwrap_or_default(),
        ]
    });
    let title = text!("Every finding, the expected ones too ({})", rows.len());
    folded(title, Table::new(row!["Finding", "Status", "Where", "Rate", "Case"], 5, rows))
}

/// Every figure before and now, and the findings that one result has gained or lost.
pub(super) fn baseline(summary: &Summary, night: &Night) -> Option<Block> {
    let baseline = night.baseline.as_ref()?;
    let conclusion = match &baseline.figures {
        Some(figures) => drift::conclusion(figures.iter().map(|figure| &figure.compared)),
        None => format!(
            "{} moved. The release that ran this night kept no other figure of the baseline.",
            plural(baseline.drift.len() as u64, "percentile")
        ),
    };
    let figures = baseline.figures.iter().flatten();
    let figures = figures.map(|each| (summary.results[each.result].title(), &each.compared));
    let came = baseline.new.iter().map(|change| ("came", change));
    let changes = came.chain(baseline.gone.iter().map(|own| ("went", own)));
    let changes =
        changes.sorted_by_key(|(_, change)| !change.beyond_chance).map(|(what, change)| {
            let what = text!("{}{}", what, doubt(!change.beyond_chance));
            row![change.signature, summary.results[change.result].title(), what, change.runs]
        });
    let conclusion = Block::RunIn("Since the baseline".into(), conclusion.into());
    Some(blocks![
        tight(blocks![conclusion, drift::table(figures)]),
        Table::new(row!["Came or went", "where", "change", "runs"], 3, changes).shaped(Shape::Long),
    ])
}

pub(super) fn saved_cases(cases: &[CaseReport]) -> Block {
    let sound = cases.iter().filter(|case| case.result.is_sound()).count();
    let rows = cases.iter().map(|case| row![&case.case, case.result, &case.detail]);
    let table = Table::new(row!["Case", "result", "why"], 3, rows);
    let fold = Fold::new(text!("{} of {} hold", sound, cases.len()), table);
    let engines = lines(evidence::of_cases(cases).map(|engines| Style::Faint.of(engines)));
    let fold = Block::Folded(fold.open_if(sound < cases.len()));
    detail(section("Saved cases", blocks![engines, fold]))
}
