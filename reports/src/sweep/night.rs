//! The parts of a sweep's document that only a night has.

use std::collections::BTreeSet;

use itertools::Itertools;
use shardstorm_summary::night::{AlarmKind, FindingState, Group, Night, Notice, State};
use shardstorm_summary::{CaseReport, ConfirmedOn, Status, Summary, SweepResult};
use shardstorm_types::{Class, MilvusVersion, Profile};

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
        releases(summary, night),
        lines(self_tests(summary, night)),
        folded(
            "Each scenario under each profile",
            chart::grid(summary, night, &is_self_test(summary))
        ),
    ];
    let alarms = list(night.alarms.iter().map(|each| alarm(summary, each)));
    blocks![gist(headline), detail(full), section("What fails the night", alarms)]
}

/// For each result, whether its scenario is a built-in one that plants a bug, and so tests the rig.
fn is_self_test(summary: &Summary) -> Vec<bool> {
    let plants_bug = |result: &&SweepResult| {
        summary.sources.get(&result.scenario) == Some(&result.scenario)
            && result.ran_under().planted_bugs().next().is_some()
    };
    let scenarios: BTreeSet<_> =
        summary.results.iter().filter(plants_bug).map(|own| &own.scenario).collect();
    // One that was asked for by itself is what the night is about.
    let has_others = scenarios.len() < summary.sources.len();
    summary.results.iter().map(|own| has_others && scenarios.contains(&own.scenario)).collect()
}

/// The results that are about Milvus, and not about the rig.
pub(super) fn of_milvus(summary: &Summary) -> Vec<&SweepResult> {
    let all = summary.results.iter().zip(is_self_test(summary));
    all.filter(|(_, is_self_test)| !is_self_test).map(|(result, _)| result).collect()
}

pub(super) fn self_tests(summary: &Summary, night: &Night) -> Option<Text> {
    let is_own = is_self_test(summary);
    let scenarios = |results: &mut dyn Iterator<Item = usize>| {
        results
            .filter(|&index| is_own[index])
            .unique_by(|&index| &summary.results[index].scenario)
            .count()
    };
    let all = scenarios(&mut (0..is_own.len()));
    let failed = scenarios(&mut night.alarms.iter().filter_map(|alarm| alarm.result));
    (all > 0).then(|| {
        text!("The rig's self-tests: {} of {} planted bugs gave no alarm.", all - failed, all)
    })
}

/// A row for each profile, with released Milvus first. A night of one profile needs none.
pub(super) fn releases(summary: &Summary, night: &Night) -> Option<Table> {
    const MOST: usize = 6;
    let results = of_milvus(summary);
    let built_in =
        results.iter().filter_map(|own| Some((own.profile.parse::<Profile>().ok()?, &own.profile)));
    let profiles = built_in.sorted_by_key(|(own, _)| {
        (own.patches().is_some(), own.version() == MilvusVersion::Master)
    });
    let profiles: Vec<_> = profiles.map(|(_, name)| name).unique().take(MOST).collect();
    let rows = profiles.iter().map(|&profile| {
        let own = results.iter().filter(|result| result.profile == *profile);
        let harm =
            own.clone().flat_map(|result| &result.findings).filter(|own| own.class == Class::Harm);
        let kinds = harm.map(|found| found.signature).collect::<BTreeSet<_>>().len();
        let alarms = night.alarms.iter().filter_map(|alarm| alarm.result);
        let alarms = alarms.filter(|&index| summary.results[index].profile == *profile).count();
        row![profile, own.map(|result| result.runs).fold(0, u64::saturating_add), kinds, alarms]
    });
    (profiles.len() > 1)
        .then(|| Table::new(row!["Profile", "runs", "kinds of harm", "alarms"], 1, rows))
}

pub(super) fn alarm(summary: &Summary, alarm: &Notice) -> Text {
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

/// Without what only the rig's self-tests have.
pub(super) fn expected(summary: &Summary, night: &Night) -> Table {
    let is_own = is_self_test(summary);
    let expected = night.groups.iter().filter(|group| group.status == Status::Expected);
    let rows =
        expected.filter(|group| group.results.iter().any(|&index| !is_own[index])).map(|group| {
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
        tight(blocks![
            conclusion,
            gist(drift::table(figures.clone())),
            detail(blocks![
                drift::moved(figures.clone()),
                folded("Every figure", drift::table(figures))
            ]),
        ]),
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
