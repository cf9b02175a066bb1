//! Files of format 1, as the releases 88b215a and 78caeb3 wrote them.

use shardstorm_scenarios::schedule::{Action, Tier, WarmUp, Workload};
use shardstorm_scenarios::{CaseFile, Dropped, Scenario};
use shardstorm_types::{EngineKind, Profile};

use crate::open;

const OF_88B215A: &str = include_str!("../../../tests/fixtures/format-1/case.toml");
const EVERY_STEP: &str = include_str!("../../../tests/fixtures/format-1/every-step.toml");
const OF_78CAEB3: &str =
    include_str!("../../../tests/fixtures/78caeb3/sweep/cases/false-drop-success-f6bf4e57.toml");

/// `new` may have more keys. A value that is spelled otherwise, as a size may be, counts as lost.
fn assert_keeps(new: &toml::Value, old: &toml::Value, path: &str) {
    match old {
        toml::Value::Table(table) => {
            for (key, old) in table {
                let path = format!("{path}.{key}");
                assert_keeps(new.get(key).expect(&path), old, &path);
            }
        }
        toml::Value::Array(items) => {
            assert_eq!(new.as_array().unwrap().len(), items.len(), "{path}");
            items.iter().enumerate().for_each(|(at, old)| assert_keeps(&new[at], old, path));
        }
        _ => assert_eq!(new, old, "{path}"),
    }
}

#[test]
fn a_case_keeps_every_value_in_format_2() {
    for text in [OF_88B215A, EVERY_STEP, OF_78CAEB3] {
        let (file, mut old) = (open(text), text.parse::<toml::Table>().unwrap());
        let written = file.case().to_string();
        assert_eq!(open(&written).case(), file.case());
        assert_eq!(open(&written).dropped(), []);
        old.insert("format".to_owned(), 2.into());
        old.remove("passes_with");
        old["case"].as_table_mut().unwrap().remove("timing");
        old["behavior"].as_table_mut().unwrap().remove("oom_kill");
        assert_keeps(&written.parse::<toml::Table>().unwrap().into(), &old.into(), "");
    }
}

#[test]
fn a_case_of_88b215a_gets_the_values_that_it_ran_with_but_two() {
    let file = open(OF_88B215A);
    let case = file.case();
    assert_eq!(file.dropped(), [Dropped::PlainTiming, Dropped::ReservedOomKill]);
    assert_eq!((case.schedule.warm_up, case.schedule.engine), (WarmUp::Paced, EngineKind::DEFAULT));
    let changes = case.setup.behavior.options_from(&Profile::MILVUS_2_6.behavior());
    assert_eq!(
        changes.join(" "),
        "balance_gate=off balance_rest=after-moves balance_offer=each-round \
         abandoned_loads=finished client=two-rounds bugs=[] \
         milvus.queryCoord.taskExecutionCap=256 milvus.queryCoord.queryNodeTaskParallelismFactor=1 \
         milvus.queryCoord.balanceCheckCollectionMaxCount=1000000 \
         milvus.queryCoord.balancer=ScoreBasedBalancer milvus.queryCoord.checkNodeInReplicaInterval=1 \
         milvus.quotaAndLimits.limitWriting.memProtection.enabled=false"
    );
    let cure = case.passes_with.as_ref().unwrap();
    assert_eq!(cure.behavior.options_from(&case.setup.behavior), ["release=any-difference"]);
    assert_eq!(
        cure.to_string(),
        "milvus-2.6 with release=any-difference, bugs=[], 11 other changes"
    );
}

#[test]
fn a_rollout_of_88b215a_has_no_surge() {
    let file = open(EVERY_STEP);
    let rollout = file.case().schedule.steps.iter().find_map(|step| match step.action {
        Action::Workload(Workload::RollingRestart { surge, target, .. }) => Some((surge, target)),
        _ => None,
    });
    assert_eq!(rollout, Some((0, Tier::All)));
}

#[test]
fn a_case_of_78caeb3_loses_nothing() {
    let file = open(OF_78CAEB3);
    assert_eq!(file.dropped(), []);
    // It keeps what `milvus-2.6` was then, which no release is.
    assert_eq!(
        file.case().setup.behavior.options_from(&Profile::MILVUS_2_6.behavior()).join(" "),
        "task_timeouts=enforced balance_tolerance=of-share load_batch=limited bugs=[] \
         milvus.queryCoord.segmentTaskTimeout=300000 milvus.queryCoord.channelTaskTimeout=120000"
    );
    let reserved = OF_78CAEB3.replace("\"resident\"", "\"reserved\"");
    assert_eq!(open(&reserved).dropped(), [Dropped::ReservedOomKill]);
}

#[test]
fn a_cure_that_only_names_a_later_profile_takes_nothing_from_the_case() {
    let mut file: toml::Table = OF_78CAEB3.parse().unwrap();
    file["behavior"]["bugs"] = vec!["no-failover"].into();
    for profile in [Profile::MASTER, Profile::MILVUS_2_3] {
        let cure: toml::Table = format!("profile = '{profile}'").parse().unwrap();
        file.insert("passes_with".to_owned(), cure.into());
        let opened = open(&file.to_string());
        assert_eq!(opened.case().passes_with, Some(profile.into()));
        assert_eq!(opened.dropped(), []);
    }
}

#[test]
fn a_bad_old_value_is_refused_at_its_line() {
    for (old, new, message) in [
        ("\"varied\"", "\"varyed\"", "did you mean `varied`?"),
        ("\"resident\"", "3", "expected text"),
        ("= 360", "= 0", "at least 1"),
    ] {
        let text = OF_78CAEB3.replace(old, new);
        let line = OF_78CAEB3.lines().position(|line| line.contains(old)).unwrap() + 1;
        let error = CaseFile::parse("case.toml", text).unwrap_err().to_string();
        assert!(error.contains(message) && error.contains(&format!(".toml:{line}:")), "{error}");
    }
}

#[test]
fn a_rewritten_case_is_of_format_2_and_keeps_its_comments_in_their_places() {
    let text = OF_88B215A
        .replace("status = \"open\"", "status = \"open\" # Until the fix ships.")
        .replace("  { at = \"5s\"", "  # The import starts it.\n  { at = \"5s\"")
        .replace("salt = 1663959651 },", "salt = 1663959651 }, # The last.")
        .replace("[passes_with]\n", "[passes_with]\n# Of a key that goes.\n");
    let case = open(&text).case().clone().stamped(7);
    let written = case.written_into(&text);
    assert_eq!((open(&written).case(), open(&written).dropped()), (&case, &[][..]));
    for kept in [
        "status = \"open\" # Until the fix ships.\n",
        "  # The import starts it.\n  { at = \"5s\"",
        "salt = 1663959651 }, # The last.\n]",
        "# Of a key that goes.\n",
        "# A shardstorm case.",
    ] {
        assert_eq!(written.matches(kept).count(), 1, "{kept} in {written}");
    }
}

#[test]
fn a_scenario_that_sets_oom_kill_opens_and_an_option_that_needs_it_is_refused() {
    for (table, dropped) in [
        ("[behavior]\noom_kill = 'resident'", &[][..]),
        ("[behavior]\noom_kill = 'reserved'", &[Dropped::ReservedOomKill]),
        ("[profiles.old]\noom_kill = 'reserved'", &[Dropped::ReservedOomKill]),
        (
            "[[expect]]\nprofile = 'proposed'\nset.oom_kill = 'reserved'",
            &[Dropped::ReservedOomKill],
        ),
    ] {
        assert_eq!(crate::parse(table).unwrap().dropped(), dropped, "{table}");
    }
    let with =
        |change: &str| Scenario::built_in("steady").unwrap().with(&[change.parse().unwrap()]);
    assert!(with("oom_kill=resident").is_ok());
    let error = with("oom_kill=reserved").unwrap_err().to_string();
    assert!(error.contains("is gone") && error.contains("leave it out"), "{error}");
}
