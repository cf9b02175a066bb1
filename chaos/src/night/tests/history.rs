//! What a night makes of the nights before it.

use shardstorm_summary::Movement;
use shardstorm_summary::trend::Trend;

use super::*;

fn clean(schedule: &Schedule, behavior: Behavior, recording: Recording) -> Outcome {
    let mut outcome = made_up(schedule, behavior, recording);
    outcome.verdict.findings.clear();
    outcome
}

fn on_day(day: u64, runs: u64, simulator: Simulator, baseline: Option<&Summary>) -> Summary {
    let rules = NightRules { date: rules().date.days_later(day).unwrap(), ..rules() };
    run_with(&plan("", scope(day * 1000, runs), rules), simulator, baseline).summary
}

/// The state of the first signature, the day on which it was first seen, and whether it may be chance.
fn first_state(summary: &Summary) -> Option<(State, u64, bool)> {
    let first = summary.night.as_ref()?.states.first()?;
    Some((first.state, first.first_seen.as_ref()?.number() % 100, first.may_be_chance))
}

#[test]
fn clean_nights_add_up_until_a_finding_is_forgotten() {
    let state_after = |clean_nights: u64| {
        let first = on_day(0, 40, made_up, None);
        let last = (1..=clean_nights).fold(first, |last, day| on_day(day, 1, clean, Some(&last)));
        first_state(&on_day(clean_nights + 1, 40, made_up, Some(&last))).unwrap().0
    };
    assert_eq!([1, 60].map(state_after), [State::StillFailing, State::FirstSeen]);
}

#[test]
fn a_finding_is_remembered_until_a_night_lacks_it_beyond_chance() {
    let nights: [(u64, Simulator, _); 6] = [
        (40, made_up, (State::FirstSeen, 10, false)),
        (40, made_up, (State::StillFailing, 10, false)),
        (2, made_up, (State::Gone, 10, true)),
        (40, made_up, (State::StillFailing, 10, false)),
        (40, clean, (State::Gone, 10, false)),
        (40, made_up, (State::FirstSeen, 15, false)),
    ];
    let mut last = None;
    for (day, (runs, simulator, expected)) in (0..).zip(nights) {
        let tonight = on_day(day, runs, simulator, last.as_ref());
        assert_eq!(first_state(&tonight), Some(expected), "day {day}");
        assert_eq!(tonight.verdict == SweepVerdict::Fail, expected.0 != State::Gone);
        assert_eq!(tonight.night.as_ref().unwrap().too_short, runs < 20);
        last = Some(tonight);
    }
}

#[test]
fn the_suggested_entries_accept_the_findings_on_the_next_night() {
    let first = on_day(0, 40, made_up, None);
    let groups = &first.night.as_ref().unwrap().groups;
    let known: Vec<_> = groups.iter().filter_map(|group| first.entry_accepting(group)).collect();
    assert_eq!((known[0].max_rate, known[0].scenario.as_deref()), (0.39, Some("made-up")));
    let next = run(&plan("", scope(1000, 400), NightRules { known, ..rules() })).summary;
    assert_eq!((next.verdict, first_state(&next).unwrap().0), (SweepVerdict::Pass, State::Known));
    assert_eq!(next.night.unwrap().warnings, []);
}

#[test]
fn an_entry_that_can_match_nothing_gets_a_warning() {
    let warnings = |tables, scenario: &str, profile: &str| {
        let known =
            Known { scenario: Some(scenario.into()), profile: Some(profile.into()), ..known() };
        let night = night(tables, 1, NightRules { known: vec![known], ..rules() });
        night.warnings.into_iter().map(|warning| warning.text).collect::<String>()
    };
    assert_eq!(warnings("", "made-up", "milvus-2.6"), "");
    assert!(warnings("", "madeup", "milvus-2.6").contains("no run of the scenario `madeup`"));
    assert!(warnings("", "made-up", "proposed").contains("under the profile `proposed`"));
    assert!(warnings(ALLOWED, "made-up", "milvus-2.6").contains("expects that finding already"));
}

/// Each night is 4% slower than the one before, and the findings begin on the sixth.
fn creeping(schedule: &Schedule, behavior: Behavior, recording: Recording) -> Outcome {
    let (mut outcome, day) = (made_up(schedule, behavior, recording), schedule.seed.0 / 1000);
    let value =
        schedule.seed.stream("noise").between(10_000, 20_000) as f64 * 1.04_f64.powi(day as i32);
    outcome.verdict.metrics = Default::default();
    outcome.verdict.metrics.convergence_ms.record(value as u64, 3);
    outcome.verdict.findings.retain(|_| day >= 5);
    outcome
}

fn trend_of(nights: &[Summary]) -> Trend {
    // They are given newest first.
    let folders: Vec<_> = (0..nights.len()).rev().map(|index| index.to_string()).collect();
    let read = |folder: &str| {
        let night = folder.parse().map(|index: usize| &nights[index]);
        night.map(|night| (night.date().unwrap().clone(), night.clone()))
    };
    Trend::of(&folders, Origin::default(), read).unwrap()
}

#[test]
fn a_trend_catches_drift_that_no_night_shows_against_the_one_before() {
    let mut nights = Vec::new();
    for day in 0..12 {
        nights.push(on_day(day, 20, creeping, nights.last()));
    }
    let baselines = nights.iter().filter_map(|night| night.night.as_ref()?.baseline.as_ref());
    assert_eq!(baselines.map(|baseline| baseline.drift.len()).collect::<Vec<_>>(), [0; 11]);
    let trend = trend_of(&nights).summary;
    assert_eq!((trend.figures[0].compared.movement, trend.figures[0].nights), (Movement::Moved, 4));
    let signature = &trend.signatures[0];
    assert_eq!((signature.first_night.number(), signature.rising), (20270115, true));
    assert_eq!([4, 5, 6].map(|night| signature.rates[night].runs_with), [0, 5, 5]);
}

#[test]
fn steady_nights_have_no_drift_and_one_night_has_nothing_to_compare() {
    let nights: Vec<_> =
        (0..9).map(|day| on_day(day, 40, |s, b, r| lumpy(s, b, r, 1), None)).collect();
    let trend = trend_of(&nights);
    assert!(!trend.summary.has_drifted());
    assert_eq!((trend.summary.figures.len(), trend.series.len()), (3, 1));
    assert_eq!(trend_of(&nights[..1]).summary.figures, []);
}
