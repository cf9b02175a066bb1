//! Files that are read, and what they mean.

use std::time::Duration;

use shardstorm_scenarios::{Scenario, built_in_names};
use shardstorm_types::{
    Behavior, Bytes, Check, Profile, Refresh, Release, Seed, Signature, TaskTimeouts,
};

use crate::{SWARM, parse, set, swarm};

#[test]
fn every_built_in_is_named_after_its_file_and_says_what_to_expect() {
    assert!(built_in_names().any(|name| name == "steady"));
    for name in built_in_names() {
        let scenario = Scenario::built_in(name).unwrap();
        assert_eq!(scenario.name(), name);
        assert!(!scenario.description().is_empty(), "{name}");
        assert!(!scenario.expects().is_empty(), "{name}");
    }
}

/// It would hide every way of losing data that nobody has looked at yet.
#[test]
fn no_built_in_tolerates_a_bare_released_in_use() {
    for name in built_in_names() {
        for expect in Scenario::built_in(name).unwrap().expects() {
            let mut tolerated = expect.expectation.allow.iter().chain(&expect.expectation.rare);
            let bare = Signature::of(Check::ReleasedInUse);
            assert!(tolerated.all(|&pattern| pattern != bare), "{name} under {expect}");
        }
    }
}

#[test]
fn a_format_and_a_collection_are_enough() {
    let scenario = Scenario::parse("some/small.toml", "format = 1\n[[collection]]").unwrap();
    assert_eq!((scenario.name(), scenario.default_profile()), ("small", "milvus-2.6"));
    let schedule = scenario.schedule(Seed(0));
    insta::assert_snapshot!(format!("{:?}\n{:?}", schedule.cluster, schedule.phases), @r"
    Cluster { is_standalone: false, nodes: 4, streaming_nodes: 1, machine: Machine { memory: 16.0 GiB, base_memory: 512.0 MiB, search_memory: 0 B, build_memory: None, collection_overhead: 0 B, cpus: 8, load_speed: 286.1 MiB, load_overhead: 500ms, load_contention: None, load_peak: 2.0, disk: None }, deployment: Deployment { deployer: None, grace: None, max_surge: None, max_unavailable: None, coordinator_standby: false }, pools: [], storage_speed: None, latency: (1ms, 5ms) }
    Phases { start: Loaded, duration: 1200s, settle: 1200s, quiet: 1200s, read_every: 5s, within: None }
    ");
}

#[test]
fn files_from_windows_read_like_clean_ones() {
    let windows = format!("\u{feff}{}", SWARM.replace('\n', "\r\n"));
    let little: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<_> = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [windows.into_bytes(), little, big] {
        let scenario = Scenario::parse("windows.toml", bytes).unwrap();
        assert_eq!(scenario.schedule(Seed(3)), swarm().schedule(Seed(3)));
    }
}

#[test]
fn milvus_keys_may_be_quoted_nested_or_spelled_as_variables() {
    for table in [
        "[milvus]\n\"queryCoord.checkIndexInterval\" = 250",
        "[milvus.queryCoord]\ncheckIndexInterval = 250",
        "[milvus]\nQUERYCOORD_CHECK_INDEX_INTERVAL = \"250\"",
    ] {
        let schedule = parse(table).unwrap().schedule(Seed(0));
        let settings = schedule.settings(&Profile::default().behavior());
        assert_eq!(settings.check_index_interval, Duration::from_millis(250), "{table}");
    }
}

#[test]
fn overrides_reach_every_section_and_the_last_wins() {
    let changes = set(&[
        "cluster.nodes=2",
        "cluster.nodes=8",
        "cluster.latency=[3ms, 4ms]",
        "collection.docs.segments=500",
        "collection.2.run_share=0",
        "milvus.QUERYCOORD_NEXTTARGETSURVIVETIME=7",
        "run.quiet=1m",
        "fault.slow-read.factor=77",
        "workload.2.over=9s",
    ]);
    let schedule = swarm().with(&changes).unwrap().schedule(Seed(1));
    assert_eq!(schedule.cluster.nodes, 8);
    assert_eq!(schedule.cluster.latency, (Duration::from_millis(3), Duration::from_millis(4)));
    assert_eq!(schedule.collections.iter().map(|c| c.segments.len()).collect::<Vec<_>>(), [500]);
    let settings = schedule.settings(&Profile::default().behavior());
    assert_eq!(settings.next_target_survive_time, Duration::from_secs(7));
    assert_eq!(schedule.phases.quiet, Duration::from_secs(60));
    let steps = format!("{:?}", schedule.steps);
    assert!(steps.contains("factor: 77.0") && steps.contains("over: 9s"), "{steps}");
}

#[test]
fn switches_apply_on_top_of_whichever_profile_is_named() {
    let scenario = swarm().with(&set(&["release=behind-current"])).unwrap();
    let on_top = |base| Behavior {
        release: Release::BehindCurrent,
        task_timeouts: TaskTimeouts::Enforced,
        ..base
    };
    let mine = Behavior { refresh: Refresh::HighWater, ..Profile::PROPOSED.behavior() };
    assert_eq!(scenario.behavior(scenario.default_profile()), Ok(on_top(mine)));
    assert_eq!(scenario.behavior("milvus-2.6"), Ok(on_top(Profile::MILVUS_2_6.behavior())));
    assert_eq!(scenario.schedule(Seed(5)), swarm().schedule(Seed(5)));
}

#[test]
fn a_built_in_gets_a_streaming_node_for_each_replica_and_never_loses_one() {
    let steady = Scenario::built_in("steady").unwrap();
    let shape = |changes: &[&str]| {
        let changed = steady.with(&set(changes)).ok()?;
        let schedule = changed.schedule(Seed(0));
        let replicas = schedule.collections[0].replicas;
        Some((replicas, schedule.cluster.streaming_nodes, changed.added_streaming_nodes()))
    };
    assert_eq!(shape(&["collection.docs.replicas=2"]), Some((2, 2, 0)));
    assert_eq!(shape(&["collection.*.replicas=3"]), Some((3, 3, 1)));
    assert_eq!(shape(&["collection.docs.replicas=5"]), None);
    assert_eq!(shape(&["collection.docs.replicas=3", "cluster.streaming_nodes=2"]), None);
    assert_eq!(shape(&["cluster.nodes=1024"]), None);
}

#[test]
fn an_override_that_would_change_only_the_streaming_nodes_is_refused() {
    let pools =
        "[cluster]\nstreaming_nodes = 1\n[[cluster.pool]]\nname = 'q'\nnodes = 2\nmemory = '8GiB'";
    let scenario = parse(pools).unwrap();
    let refusal = scenario.with(&set(&["cluster.memory=64GiB"])).unwrap_err().to_string();
    assert!(refusal.contains("set `cluster.pool.NAME.memory`"), "{refusal}");
    let both = ["cluster.pool.q.memory=32GiB", "cluster.memory=64GiB", "cluster.cpus=3"];
    let cluster = scenario.with(&set(&both)).unwrap().schedule(Seed(0)).cluster;
    assert_eq!((cluster.pools[0].machine.memory.0 >> 30, cluster.pools[0].machine.cpus), (32, 3));
}

#[test]
fn a_count_with_a_thousands_mark_is_refused_and_a_factor_keeps_its_decimals() {
    for count in ["segments = 1.000", "rows = 200.000\ndim = 8\nvector_index = 'FLAT'"] {
        assert!(parse(count).unwrap_err().to_string().contains("thousands mark"), "{count}");
    }
    for change in ["cluster.nodes=4.000", "milvus.queryCoord.checkSegmentInterval=30.000"] {
        assert!(swarm().with(&set(&[change])).unwrap_err().to_string().contains("thousands mark"));
    }
    let scenario = parse("[cluster]\nload_peak = 1.125").unwrap();
    assert_eq!(scenario.schedule(Seed(0)).cluster.machine.load_peak, 1.125);
}

#[test]
fn a_files_own_profile_wins_and_its_settings_lie_under_the_files() {
    let text = "[profiles.milvus-master]; base = 'proposed'; \
        [profiles.milvus-master.milvus]; common.session.ttl = 40; queryCoord.taskExecutionCap = 7; \
        [milvus]; common.session.ttl = 50";
    let scenario = parse(text).unwrap();
    let behavior = scenario.behavior("milvus-master").unwrap();
    assert_eq!(behavior.changes_from(&Profile::PROPOSED.behavior()), []);
    let settings = scenario.schedule(Seed(0)).settings(&behavior);
    assert_eq!((settings.session_ttl.as_secs(), settings.task_execution_cap), (50, 7));
}

#[test]
fn an_expectation_holds_only_for_its_own_behaviour_and_overrides() {
    let matching = |changes: &[&str], profile| {
        let scenario = swarm().with(&set(changes)).unwrap();
        let behavior = scenario.behavior(profile).unwrap();
        scenario.expects_for(behavior).map(ToString::to_string).collect::<Vec<_>>()
    };
    assert_eq!(
        matching(&["cluster.memory=8 Gi", "behavior.release=any-difference"], "milvus-2.6"),
        ["milvus-2.6 with behavior.release=any-difference, cluster.memory=8GiB"]
    );
    assert_eq!(matching(&[], "mine"), ["mine"]);
    assert!(matching(&["release=any-difference"], "milvus-2.6").is_empty());
    assert!(matching(&["cluster.memory=8GiB"], "milvus-2.6").is_empty());
    assert!(matching(&["cluster.nodes=5"], "mine").is_empty());
}

#[test]
fn the_set_of_an_expectation_leads_back_to_it() {
    let table = "[[expect]]\nset = { cluster.memory = \"1GiB\", run.start.one_of = [\"cold\"] }";
    let file = parse(table).unwrap();
    let expect = &file.expects()[0];
    let scenario = file.with(&expect.set).unwrap();
    assert_eq!(scenario.schedule(Seed(0)).cluster.machine.memory, Bytes::gib(1));
    assert_eq!(scenario.expects_for(expect.behavior).count(), 1);
}

#[test]
fn tables_are_named_by_section_number_and_line() {
    let text =
        "[[fault]]\nkind = \"pause\"\n[[workload]]\nkind = \"import\"\n[[fault]]\nkind = \"crash\"";
    let scenario = parse(text).unwrap();
    assert_eq!(
        scenario.tables().map(|id| scenario.table(id).to_string()).collect::<Vec<_>>(),
        [
            "[[workload]] 1 (import, line 6)",
            "[[fault]] 1 (pause, line 4)",
            "[[fault]] 2 (crash, line 8)"
        ]
    );
}

const REFERENCE: &str = include_str!("../../../docs/scenarios.md");

#[test]
fn the_examples_of_the_reference_make_one_valid_file() {
    let blocks = REFERENCE.split("```toml").skip(1).filter_map(|rest| rest.split("```").next());
    let options = REFERENCE.split("| `--set ").skip(1).filter_map(|rest| rest.split('`').next());
    let options: Vec<_> = options.map(|option| option.trim_matches('\'')).collect();
    let scenario = Scenario::parse("reference.toml", blocks.collect::<String>()).unwrap();
    assert_eq!(scenario.with(&set(&options)).unwrap().overrides().len(), 7);
}

#[test]
fn the_reference_lists_every_milvus_key_and_method() {
    let reference = include_str!("../../../docs/reference/keys.md");
    let keys = shardstorm_types::settings::KEYS.iter().map(|key| &key.name);
    for name in keys.chain(<shardstorm_types::RpcMethod as strum::VariantNames>::VARIANTS) {
        assert!(reference.contains(&format!("`{name}`")), "the reference lacks {name}");
    }
}

#[test]
fn a_cluster_has_a_streaming_node_for_each_replica_from_2_6_and_none_before() {
    let count = |text: &str, profile| {
        let behavior = Profile::named(profile).behavior();
        parse(text).unwrap().schedule(Seed(0)).under(&behavior).cluster.streaming_nodes
    };
    for (text, from_2_6) in [
        ("", 1),
        ("replicas = 2", 2),
        ("[[workload]]\nkind = 'set-replicas'\nreplicas = 3", 3),
        ("[[fault]]\nkind = 'crash'\ntarget = 'streamingnode:1'", 1),
        ("[cluster]\nstreaming_nodes = 0", 0),
        ("[[cluster.pool]]\nstreaming = true\nnodes = 5", 5),
    ] {
        assert_eq!(
            [count(text, "milvus-2.6.0"), count(text, "milvus-2.5")],
            [from_2_6, 0],
            "{text}"
        );
    }
}
