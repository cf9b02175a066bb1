//! Case files: exact in both directions, and refused with a cause when they are not whole.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::TestRunner;
use shardstorm_scenarios::schedule::WarmUp;
use shardstorm_scenarios::{Case, CaseFile, Claim, Scenario, Setup};
use shardstorm_types::settings::KEYS;
use shardstorm_types::{Behavior, Probe, Profile, Release, Seed, Signature, Switch};
use strum::IntoEnumIterator;

use crate::properties::VALUES;
use crate::valid::assert_valid;
use crate::{config, open, swarm};

pub(crate) fn case_of(scenario: &Scenario, seed: u64) -> Case {
    let claim = Claim::Both(Signature::SPIN, Probe::Handoff);
    let name = "\"a\"\n\u{202e}\\";
    let schedule = scenario.schedule(Seed(seed));
    let case = Case::new(name, claim, Profile::UPSTREAM.into(), schedule, !seed);
    Case { passes_with: Some(Profile::PROPOSED.into()), ..case }
}

fn small() -> String {
    case_of(&Scenario::built_in("drop-conflict").unwrap(), 0).to_string()
}

proptest! {
    #![proptest_config(config(4, 150))]

    #[test]
    fn every_schedule_reads_back_exactly(seed: u64) {
        assert_reads_back(&case_of(&swarm(), seed));
        assert_reads_back(&case_of(&Scenario::built_in("chaos").unwrap(), seed));
    }
}

#[test]
fn an_edited_value_is_refused_or_can_be_run() {
    let changed = Cell::new(0);
    let edits = (any::<u64>(), any::<Index>(), select(VALUES));
    let outcome = TestRunner::new(config(4, 150)).run(&edits, |(seed, place, value)| {
        let case = case_of(&swarm(), seed);
        let mut text = case.to_string();
        let starts: Vec<_> = text.match_indices(" = ").map(|(at, _)| at + 3).collect();
        let start = *place.get(&starts);
        let end = start + text[start..].find([',', '}', '\n']).unwrap();
        text.replace_range(start..end, value);
        if let Ok(file) = CaseFile::parse("case.toml", text) {
            assert_valid(&file.case().schedule);
            changed.set(changed.get() + u32::from(*file.case() != case));
        }
        Ok(())
    });
    outcome.unwrap();
    assert!(changed.get() > 0, "no edit was accepted");
}

#[test]
fn a_case_that_is_cut_anywhere_is_refused() {
    let text = small();
    for end in (0..text.trim_end().len()).filter(|&end| text.is_char_boundary(end)) {
        let error = CaseFile::parse("case.toml", &text[..end]).unwrap_err().to_string();
        assert!(error.contains("cut short"), "at {end}: {error}");
    }
}

#[test]
fn nonsense_is_refused_with_its_cause_and_line() {
    for (old, new, message) in [
        ("format = 2", "format = 3", "format 3 is newer"),
        ("panic/spin", "panic/spun", "did you mean `panic/spin`"),
        ("nodes = 4", "nodes = [2, 4]", "no ranges"),
        ("cpus = 8", "", "has no `cpus`"),
        ("warm_up = \"quick\"", "", "has no `warm_up`"),
        ("\"proposed\"", "\"propsed\"", "did you mean `proposed`"),
        ("\"partition\"", "\"partitoin\"", "did you mean `partition`"),
        ("collection = \"docs\"", "collection = \"logs\"", "logs"),
    ] {
        assert!(small().contains(old), "{old}");
        let error =
            CaseFile::parse("case.toml", small().replacen(old, new, 1)).unwrap_err().to_string();
        assert!(error.contains(message) && error.contains("case.toml:"), "{error}");
    }
}

#[track_caller]
pub(crate) fn assert_reads_back(case: &Case) {
    assert_eq!(open(&case.to_string()).case(), case);
}

#[test]
fn a_case_lists_every_switch_and_key_and_its_cure_only_what_differs() {
    let file: toml::Table = small().parse().unwrap();
    assert!(Switch::iter().all(|switch| file["behavior"].get(switch.to_string()).is_some()));
    assert!(KEYS.iter().all(|key| file["behavior"]["milvus"].get(key.name).is_some()));
    let cure = "profile = 'proposed'\nrelease = 'any-difference'\nrefresh = 'on-progress'";
    assert_eq!(file["passes_with"], toml::Value::Table(cure.parse().unwrap()));
}

#[test]
fn any_cure_of_any_behaviour_reads_back_exactly() {
    let setups = Profile::MAIN.into_iter().flat_map(|profile| {
        let names = [profile.to_string(), "upstream".to_owned(), format!("my-{profile}")];
        names.map(|name| Setup { profile: name, ..profile.into() })
    });
    let (setups, base): (Vec<_>, _) = (setups.collect(), open(&small()).case().clone());
    for (own, cure) in setups.iter().flat_map(|own| setups.iter().map(move |cure| (own, cure))) {
        let case = Case { setup: own.clone(), passes_with: Some(cure.clone()), ..base.clone() };
        assert_reads_back(&case);
    }
}

#[test]
fn what_a_case_leaves_out_follows_its_profile() {
    let text = small().replace("release = \"any-synced-difference\"\n", "");
    let text = text.replace("release = \"any-difference\"\nrefresh = \"on-progress\"\n", "");
    assert!(!text.contains("\nrelease = "));
    assert_eq!(open(&text).case(), open(&small()).case());
}

#[test]
fn an_option_changes_a_case_and_not_its_cure() {
    let file = open(&small());
    let changes = ["release=serving-set".parse().unwrap(), "promotion=shard".parse().unwrap()];
    let case = file.varied(None, &changes).unwrap();
    assert_eq!(case.setup.behavior.release, Release::ServingSet);
    assert_eq!(case.passes_with, Some(Profile::PROPOSED.into()));
}

/// A case may only add bugs and patches to a profile, or take them out.
#[test]
fn every_built_in_case_runs_on_a_profile_of_today() {
    let files = CaseFile::built_in().unwrap();
    assert!(files.len() > 40);
    for file in files {
        let (case, name) = (file.case(), file.name());
        assert!(file.text().contains("\nformat = 2\n"), "{name}");
        assert_eq!(case.schedule.warm_up, WarmUp::Quick, "{name}");
        for Setup { profile, behavior, .. } in [&case.setup].into_iter().chain(&case.passes_with) {
            let of_scenario = |_| Scenario::built_in(&case.scenario)?.behavior(profile);
            let today = profile.parse().map(Profile::behavior).or_else(of_scenario).unwrap();
            let mut patched = Behavior { bugs: behavior.bugs, ..today };
            for switch in Switch::iter() {
                let value = behavior.get(switch);
                if switch.is_patch(value) || switch.is_patch(today.get(switch)) {
                    patched.set(switch, value).unwrap();
                }
            }
            assert_eq!(behavior.options_from(&patched), [""; 0], "{name}");
        }
    }
}

#[test]
fn deletes_rollouts_and_the_load_model_read_back_exactly() {
    let steps = "[[workload]]; kind = 'delete'; [[workload]]; kind = 'auto-compact'; until = '1m'; \
        [[workload]]; kind = 'rolling-restart'; surge = 2; target = 'querynode'; \
        [[workload]]; kind = 'insert'; flush_lag = '1m'; \
        [cluster]; load_contention = 1.5; search_memory = '1GiB'; collection_overhead = '2MiB'";
    assert_reads_back(&case_of(&crate::parse(steps).unwrap(), 0));
}

/// Its steps are read in several batches.
fn long() -> Case {
    let steps = "[[workload]]; kind = 'import'; every = '1s'; [run]; duration = '1h'";
    let case = case_of(&crate::parse(steps).unwrap(), 0);
    assert!(case.to_string().len() > 250_000);
    case
}

#[test]
fn a_long_case_reads_back_however_its_steps_are_laid_out() {
    let (case, text) = (long(), long().to_string());
    let in_pairs = text.replacen("},\n  { at", "}, { at", 1500);
    let commented = text.replacen("  { at", "  # { at = \"é\" },\n  { at", 1500);
    for saved in [text.replace('\n', "\r\n"), in_pairs, commented, text] {
        assert!(*open(&saved).case() == case);
    }
}

#[test]
fn a_mistake_in_a_long_case_is_refused_with_its_own_line() {
    let text = long().to_string();
    let places: Vec<_> = text.match_indices("\"import\"").map(|(at, _)| at).collect();
    for at in [places[0], places[2000], places[places.len() - 1]] {
        for mistake in ["\"improt\"", "\"import  "] {
            let mut text = text.clone();
            text.replace_range(at..at + mistake.len().min(8), mistake);
            let place = format!("case.toml:{}:", text[..at].lines().count());
            let error = CaseFile::parse("case.toml", text).unwrap_err().to_string();
            assert!(error.contains(&place), "{place} {error}");
        }
    }
}

#[test]
fn a_windows_editor_changes_nothing() {
    let saved = format!("\u{feff}{}", small().replace('\n', "\r\n"));
    assert_eq!(open(&saved).case().to_string(), small());
}

#[test]
fn pools_placement_and_a_deadline_read_back_exactly_and_survive_cuts() {
    let scenario = crate::parse(
        "replicas = 2\nreplica_nodes = [[1], [2, 3]]\nresident_fraction = 0.25\n\
         segment_list = [{ size = '1GiB', shard = 2, nodes = [1, 3] }, { size = '5MB' }]\n\
         [run]\nwithin = '3m'\n[cluster]\nstorage_speed = '1GB/s'\ndisk = '1TB'\n\
         [[cluster.pool]]\nnodes = 2\n[[cluster.pool]]\nnodes = 1\nmemory = ['20GiB', '30GiB']\n\
         [[cluster.pool]]\nnodes = 2\nstreaming = true",
    );
    let mut case = case_of(&scenario.unwrap(), 0);
    for nodes in [3, 2] {
        case.schedule.cluster.nodes = nodes;
        case.schedule.normalize();
        assert_eq!(case.schedule.collections[0].places[0].nodes.len(), nodes as usize - 1);
        assert_reads_back(&case);
    }
}
