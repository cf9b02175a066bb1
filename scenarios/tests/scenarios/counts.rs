//! `count` on a collection, and overrides that reach many collections.

use std::collections::BTreeSet;

use shardstorm_scenarios::{Basis, Scenario, Schedule};
use shardstorm_types::{CollectionId, CollectionRange, Seed};

use crate::cases::{assert_reads_back, case_of};
use crate::valid::assert_valid;
use crate::{open, parse, set};

/// The collection `docs`, then a table `tenant` that `rest` continues, with `;` for a new line.
fn tenants(rest: &str) -> Scenario {
    parse(&format!("[[collection]]; name = 'tenant'; {rest}")).unwrap()
}

fn names(schedule: &Schedule) -> Vec<&str> {
    schedule.collections.iter().map(|each| each.name.as_str()).collect()
}

/// The first and the last id that each step names.
fn named_ids(schedule: &Schedule) -> Vec<(u64, u64)> {
    let ranges = schedule.steps.iter().filter_map(|step| step.action.filter().collections);
    ranges.map(|range| (range.first.0, range.last.0)).collect()
}

#[test]
fn a_count_is_the_same_as_that_many_tables() {
    let keys = "segments = [1, 9]; shards = [1, 4]; run_share = 0.7";
    let steps = "[[workload]]; kind = 'import'; every = '1m'";
    let counted = tenants(&format!("count = 6; {keys}; {steps}"));
    let tables: String =
        (1..=6).map(|n| format!("[[collection]]; name = 'tenant-{n}'; {keys}; ")).collect();
    let written_out = parse(&format!("{tables}{steps}")).unwrap();
    for seed in (0..20).map(Seed) {
        assert_eq!(counted.schedule(seed), written_out.schedule(seed));
    }
}

#[test]
fn a_workload_that_names_the_table_means_its_collections() {
    let ids = |keys: &str| {
        let text = format!("count = 3; [[collection]]; [[workload]]; kind = 'import'; {keys}");
        let named = named_ids(&tenants(&text).schedule(Seed(0)));
        named.into_iter().map(|(first, _)| first).collect::<Vec<_>>()
    };
    assert_eq!(ids("collection = 'tenant'"), [2, 3, 4]);
    assert_eq!(ids("collection = 'tenant-2'"), [3]);
    let repeated = ids("collection = 'tenant'; every = '1m'");
    assert_eq!(repeated.len(), 39);
    assert_eq!(repeated.into_iter().collect::<BTreeSet<_>>(), [2, 3, 4].into());
}

#[test]
fn a_fault_that_names_the_table_is_one_step_that_survives_saving_and_cuts() {
    let text = "count = 3; [[collection]]; [[fault]]; kind = 'hang-load'; collection = 'tenant'";
    let mut case = case_of(&tenants(text), 0);
    assert_eq!(named_ids(&case.schedule), [(2, 4)]);
    for (gone, left) in [(5, (2, 4)), (2, (2, 3)), (1, (1, 2)), (2, (1, 1))] {
        case.schedule.remove_collections(CollectionId(gone).into());
        assert_eq!(named_ids(&case.schedule), [left]);
        assert_reads_back(&case);
    }
}

#[test]
fn removing_several_collections_trims_and_renumbers_the_steps() {
    let text = "count = 3; [[collection]]; [[collection]]; [[workload]]; kind = 'load'; \
        [[fault]]; kind = 'slow-load'; collection = 'tenant'";
    let mut schedule = tenants(text).schedule(Seed(0));
    schedule.remove_collections(CollectionRange { first: CollectionId(4), last: CollectionId(5) });
    assert_eq!(names(&schedule), ["docs", "tenant-1", "tenant-2", "collection-4"]);
    assert_eq!(named_ids(&schedule), [(1, 1), (2, 2), (3, 3), (4, 4), (2, 3)]);
}

#[test]
fn removing_a_range_of_collections_equals_removing_each() {
    let text = "count = 3; [[collection]]; [[fault]]; kind = 'hang-load'; collection = 'tenant'; \
        [[workload]]; kind = 'import'; collection = 'tenant'";
    let whole = tenants(text).schedule(Seed(0));
    for (first, last) in [(1, 2), (2, 3), (2, 4), (1, 4), (3, 5)] {
        let (mut at_once, mut in_turn) = (whole.clone(), whole.clone());
        (first..=last).for_each(|_| in_turn.remove_collections(CollectionId(first).into()));
        let (first, last) = (CollectionId(first), CollectionId(last));
        at_once.remove_collections(CollectionRange { first, last });
        assert_eq!(at_once, in_turn);
    }
}

#[test]
fn a_run_drops_the_steps_of_members_that_it_did_not_draw() {
    let scenario = tenants("count = [0, 3]; [[workload]]; kind = 'load'; collection = 'tenant-3'");
    let sizes = (0..40).map(|seed| scenario.schedule(Seed(seed)));
    let sizes: BTreeSet<_> = sizes.map(|run| (run.collections.len(), run.steps.len())).collect();
    assert_eq!(sizes, [(1, 0), (2, 0), (3, 0), (4, 1)].into());
}

#[test]
fn clashes_and_excesses_are_refused_at_their_line() {
    let long_name = format!("[[collection]]; count = 10; name = '{}'", "n".repeat(253));
    for (text, message, line) in [
        ("count = 0", "must be at least 1", 4),
        ("count = 3; [[collection]]; name = 'docs-3'", "the `count` of `docs` gives", 6),
        ("count = 3; [[fault]]; kind = 'slow-load'; collection = 'docs-4'", "at most 3", 7),
        ("[[collection]]; segments = 1; count = [1, 16384]", "16385 collections", 6),
        ("count = 10001", "1000100 segments", 4),
        ("count = 3000; [[workload]]; kind = 'load'; every = '1s'", "7200000 steps", 7),
        (&long_name, "with its number", 6),
    ] {
        let error = parse(text).unwrap_err().to_string();
        assert!(error.contains(message) && error.contains(&format!("toml:{line}:")), "{error}");
    }
    assert!(parse("count = 3\n[[collection]]\nname = 'docs-03'").is_ok());
}

#[test]
fn overrides_set_a_count_and_reach_every_table() {
    let scenario = tenants("[inputs]; measured = ['collection.docs.shards']");
    let is_measured =
        |own: &Scenario| own.inputs().iter().any(|input| input.basis == Basis::Measured);
    assert!(is_measured(&scenario));
    let changes = set(&["collection.tenant.count=2", "collection.*.shards=5"]);
    let changed = scenario.with(&changes).unwrap();
    let schedule = changed.schedule(Seed(0));
    assert_eq!(names(&schedule), ["docs", "tenant-1", "tenant-2"]);
    assert!(schedule.collections.iter().all(|each| each.shards == 5));
    assert!(!is_measured(&changed));
    let error = changed.with(&set(&["collection.tenant-2.shards=1"])).unwrap_err().to_string();
    assert!(error.contains("`collection.tenant.KEY` sets them all"), "{error}");
}

#[test]
fn a_star_works_in_an_expectation_and_on_a_case() {
    let scenario = tenants(
        "count = 2; [cluster]; streaming_nodes = 3; \
        [[expect]]; set = { 'collection.*.replicas' = 3 }",
    );
    let file = open(&case_of(&scenario, 0).to_string());
    let varied = file.varied(None, &set(&["collection.*.replicas=3"])).unwrap().schedule;
    assert!(varied.collections.iter().all(|each| each.replicas == 3));
    assert_eq!(scenario.for_expect(&scenario.expects()[0]).schedule(Seed(0)), varied);
}

#[test]
fn the_most_collections_expand_and_read_back() {
    let scenario = tenants(
        "count = 16383; segments = 2; [[workload]]; kind = 'compact'; every = '100ms'; \
         [[workload]]; kind = 'upsert'; every = '1s'; collection = 'tenant'; \
         [[fault]]; kind = 'slow-load'; every = '100ms'; collection = 'tenant'; shard = 2",
    );
    let case = case_of(&scenario, 0);
    assert_eq!((case.schedule.collections.len(), case.schedule.steps.len()), (16_384, 38_397));
    assert_eq!(case.schedule.steps.capacity(), case.schedule.steps.len());
    assert!(open(&case.to_string()).case() == &case);
    assert_valid(&tenants("count = 40; replicas = [1, 6]").schedule(Seed(0)));
}
