//! `import`, on files that a test writes and on the synthetic dump.

use std::path::Path;
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use shardstorm_import::{Imported, Options, import};
use shardstorm_scenarios::{Basis, Error, Scenario, Schedule, step_in_brief};
use shardstorm_types::{Bytes, Host, Profile, Seed};

#[path = "../../../scenarios/tests/scenarios/valid.rs"]
mod valid;

mod deployments;
mod misreadings;
mod printed;
mod tables;

use valid::assert_valid;

const DUMP: [(&str, &str); 5] = [
    ("info.json", include_str!("synthetic/info.json")),
    ("dist.json", include_str!("synthetic/dist.json")),
    ("node-segments.json", include_str!("synthetic/node-segments.json")),
    ("replicas.json", include_str!("synthetic/replicas.json")),
    ("configs.json", include_str!("synthetic/configs.json")),
];
const HELM: &str = "small: &small {limits: {cpu: 1500m, memory: 6Gi}}
queryNode: {replicas: 3, resources: *small}
streamingNode:\n  replicas: 2\n  resources:\n    <<: *small
minio: {secretKey: hunter2}
extraConfigFiles:\n  user.yaml: |\n    common.session:\n      TTL: 45\n    minio: {secretAccessKey: hunter2}\n";
const OPERATOR: &str = "kind: Secret\ndata: {password: hunter2}\n---\nkind: Milvus\nspec:\n  mode: cluster
  components:\n    resources: {limits: {cpu: 8, memory: 32Gi}}
    queryNode: {groups: [{name: hot, replicas: 2, resources: {limits: {memory: 64Gi}}}, {name: warm, replicas: 5}]}
  config: {queryNode: {mmap: {vectorIndex: true}}}\n";
const TABLE: &str =
    "segment_id,shard,size\n460000000000000101,1,1.5GiB\n460000000000000102,2,512MiB\n";
const PARTITION: &str =
    "kind: NetworkChaos\nspec:\n  action: partition\n  direction: both\n  duration: 3m
  selector: {labelSelectors: {app.kubernetes.io/name: milvus}}
  target: {mode: one, selector: {labelSelectors: {component: querynode}}}\n";

fn steady() -> Scenario {
    Scenario::built_in("steady").unwrap()
}

fn try_import(files: &[(&str, impl AsRef<[u8]>)], options: Options) -> Result<Imported, Error> {
    let folder = tempfile::tempdir().unwrap();
    let paths = files.iter().map(|(name, text)| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    });
    import(&paths.collect::<Vec<_>>(), &steady(), &options)
}

fn text(files: &[(&str, impl AsRef<[u8]>)]) -> String {
    let Imported { text, notes, .. } = try_import(files, Options::default()).unwrap();
    assert!(!text.contains("hunter2") && !notes.concat().contains("hunter2"), "{text}");
    text
}

fn scenario(files: &[(&str, &str)]) -> Scenario {
    Scenario::parse("imported.toml", text(files)).unwrap()
}

fn scenario_with(files: &[(&str, &str)], options: Options) -> Scenario {
    Scenario::parse("imported.toml", try_import(files, options).unwrap().text).unwrap()
}

fn basis(scenario: &Scenario, name: &str) -> Basis {
    scenario.inputs().into_iter().find(|input| input.name == name).unwrap().basis
}

fn schedule(files: &[(&str, &str)]) -> Schedule {
    scenario(files).schedule(Seed(0))
}

fn refusal(name: &str, text: &str) -> String {
    let error = try_import(&[(name, text)], Options::default()).unwrap_err().to_string();
    assert!(error.contains(name) && !error.contains("hunter2"), "{error}");
    error
}

fn steps(schedule: &Schedule, word: &str) -> Vec<String> {
    let all = schedule.steps.iter().map(|step| step_in_brief(step, schedule));
    all.filter(|brief| brief.starts_with(word)).collect()
}

#[test]
fn a_dump_gives_the_nodes_the_sizes_and_the_placement() {
    insta::assert_snapshot!(text(&DUMP));
    let scenario = scenario(&DUMP);
    assert_eq!(basis(&scenario, "cluster.memory"), Basis::Measured);
    assert_eq!(basis(&scenario, "workload"), Basis::Assumed);
    assert!(scenario.check_plannable().is_ok());
}

#[test]
fn a_folder_or_another_order_or_other_spellings_give_the_same_scenario() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/import/synthetic");
    let whole = import(&[folder], &steady(), &Options::default()).unwrap();
    assert_eq!(whole.text, text(&DUMP));
    assert!(whole.files.iter().any(|(file, kind)| file.ends_with("README.md") && kind.is_none()));
    // Neighbouring ids would collapse into one if they passed through a float.
    let respelled = DUMP.map(|(name, json)| {
        let bare = (101..=109).fold(json.to_owned(), |json, id| {
            json.replace(&format!("\"460000000000000{id}\""), &format!("460000000000000{id}"))
        });
        let saved = bare.replace("segment_id", "Segment_ID").replace('\n', "\r\n");
        (name, format!("\u{feff}{saved}"))
    });
    assert_eq!(text(&respelled.into_iter().rev().collect::<Vec<_>>()), whole.text);
}

#[test]
fn a_segments_own_size_leaves_out_its_indexes_in_every_release() {
    let info = DUMP[0].1.replace("v2.6.2", "v2.5.10");
    let older = schedule(&[("info.json", &info), DUMP[1], DUMP[2]]);
    assert_eq!(older.collections[0].segments[0], Bytes::mib(110));
    assert_eq!(schedule(&DUMP).collections[0].segments[0], Bytes::mib(110));
}

#[test]
fn sizes_that_no_file_gives_make_a_placeholder_unless_rows_are_priced() {
    let error = scenario(&[DUMP[1]]).check_plannable().unwrap_err();
    assert!(error.to_string().contains("placeholder"));
    let options = Options { bytes_per_row: Some(4096), ..Options::default() };
    let priced = scenario_with(&[DUMP[1]], options);
    assert_eq!(priced.schedule(Seed(0)).collections[0].segments[1], Bytes(2000 * 4096));
}

#[test]
fn churn_comes_from_two_snapshots_or_from_the_compactions() {
    let earlier = DUMP[1].1.replace("1770000600", "1770000480");
    let earlier = earlier.replace("000101", "000091").replace("000102", "000092");
    let twice = schedule(&[DUMP[1], ("earlier.json", &earlier), DUMP[2]]);
    assert_eq!(twice.steps[0].at, Duration::from_secs(60), "two segments went in two minutes");
    assert_eq!(steps(&twice, "import"), [""; 0]);
    let [a, b] = [DUMP[1].1, &earlier].map(|json| json.replace("target_version", "version"));
    let timeless = [("a.json", &a), ("b.json", &b)];
    let error = try_import(&timeless, Options::default()).unwrap_err();
    assert!(error.to_string().contains("--interval"));

    let task = |time| {
        format!(
            r#"{{"start_time": "2026-03-01 10:{time}", "input_segments": ["1", 2, "3"], "result_segments": ["4"]}}"#
        )
    };
    let tasks = format!("[{}]", ["00:00", "01:30", "00:40"].map(task).join(","));
    let listed = schedule(&[DUMP[1], DUMP[2], ("tasks.json", &tasks)]);
    assert_eq!(listed.steps[0].at, Duration::from_secs(45));
    assert!(steps(&listed, "compact")[0].contains("inputs=3 outputs=1"));
}

#[test]
fn settings_follow_milvuss_precedence_whatever_the_order_of_the_files() {
    let files = [
        DUMP[4],
        ("values.yaml", HELM),
        ("user.yaml", "common: {session: {ttl: 40}}"),
        ("default.yaml", "COMMON_SESSION_TTL: 35"),
        ("milvus.yaml", "common:\n  session:\n    ttl: 30\n  gracefulStopTimeout: 77"),
    ];
    let settings =
        |files: &[(&str, &str)]| schedule(files).settings(&Profile::default().behavior());
    for (first, ttl) in [20, 45, 40, 35, 30].into_iter().enumerate() {
        let settings = settings(&files[first..]);
        assert_eq!(settings.session_ttl.as_secs(), ttl);
        assert_eq!(settings.graceful_stop_timeout.as_secs(), 77);
    }
    let replaced = format!("{HELM}customConfigMap: ours\n");
    assert_eq!(settings(&[("values.yaml", &replaced)]).session_ttl.as_secs(), 15);
}

#[test]
fn helm_and_the_operator_give_the_pools() {
    let helm = schedule(&[("values.yaml", HELM)]).cluster;
    let streaming = helm.machine_of(Host::StreamingNode(2));
    assert_eq!((helm.nodes, helm.streaming_nodes), (3, 2));
    // Go rounds a quota of one and a half cores down.
    assert_eq!((streaming.memory, streaming.cpus), (Bytes::gib(6), 1));
    let operator = schedule(&[("milvus-cr.yaml", OPERATOR)]).cluster;
    let memory = [2, 3].map(|number| operator.machine_of(Host::QueryNode(number)).memory);
    assert_eq!((operator.nodes, memory), (7, [64, 32].map(Bytes::gib)));
    let mapped = scenario(&[("milvus-cr.yaml", OPERATOR), ("segments.csv", TABLE)]);
    assert!(mapped.check_plannable().unwrap_err().to_string().contains("resident_fraction"));
    let stated =
        mapped.with(&["collection.segments.resident_fraction=0.3".parse().unwrap()]).unwrap();
    assert!(stated.check_plannable().is_ok());
}

#[test]
fn chaos_mesh_objects_become_faults_or_are_listed() {
    let cut = steps(&schedule(&[("cut.yaml", PARTITION)]), "partition");
    let peers = ["coord", "querynode:all", "proxy"];
    assert_eq!(cut, peers.map(|peer| format!("partition target=querynode:1 peer={peer} for=3m")));
    let kill = "apiVersion: chaos-mesh.org/v1alpha1\nkind: Schedule\nspec:\n  schedule: '0 */2 * * * *'\n  type: PodChaos
  podChaos: {action: pod-kill, mode: one, selector: {labelSelectors: {component: mixcoord}}}
---\nkind: IOChaos\nmetadata: {name: slow-minio}\n";
    let crashes = steps(&schedule(&[("kill.yaml", kill)]), "crash");
    assert_eq!(crashes, ["crash target=coord for=10s"; 4]);
    assert!(text(&[("kill.yaml", kill)]).contains("the IOChaos `slow-minio`"));
}

#[test]
fn a_table_reads_alike_however_a_spreadsheet_saves_it() {
    for saved in [
        "\u{feff}Our segments;;\r\n;;\r\nSegment ID;Shard;SIZE\r\n460000000000000101;1;1,5 GiB\r\n\r\n460000000000000102;2;512 mib\r\nTotal;;2 GiB\r\n",
        "sep=\t\nid\tshard\tSize (MiB)\n460000000000000102\t2\t512\n460000000000000101\t1\t1,536.0\n",
        "\"size_bytes\",\"shard\",\"segment_id\",\n\"1,610,612,736\",1,\"460000000000000101\",\n536870912,2,460000000000000102,\n",
        "segment_id,shard,size\r460000000000000101,1,\"1,5Gi\"\r460000000000000102,2,512Mi",
        "id;shard;size (MiB)\n460000000000000101;1;1,536E+03\n460000000000000102;2;5.12e2",
    ] {
        assert_eq!(text(&[("segments.txt", saved)]), text(&[("segments.csv", TABLE)]), "{saved}");
    }
}

#[test]
fn what_could_be_misread_is_refused_with_its_place() {
    let bomb = (0..12).fold("a0: &a0 [x, x]\n".to_owned(), |text, level| {
        format!("{text}a{}: &a{0} [{}]\n", level + 1, format!("*a{level},").repeat(9))
    });
    for (name, text, message) in [
        ("a.csv", "id,size\n4.6E+17,1GiB", "line 2, the id `4.6E+17` has been rounded"),
        ("a.csv", "id,size\n1,1GiB\n2,512", "line 3, `512` has no unit"),
        ("a.csv", "id;size\n1;1.500 MiB", "decimal mark or a thousands mark"),
        ("a.csv", "id,size\n1,1,5 GiB", "more cells than the header"),
        ("a.json", r#"{"segments": [{"segment_id": 4.6e17}]}"#, "in segment 1, `segment_id`"),
        ("a.json", &DUMP[1].1[..300], "cut short"),
        ("a.json", &"[".repeat(100_000), "64 levels"),
        ("a.yaml", &format!("a: {}{}", "[".repeat(70), "]".repeat(70)), "64 levels"),
        ("a.yaml", &bomb, "aliases expand past the limit"),
        (
            "a.yaml",
            "common: {session: {ttl: hunter2}}",
            "`common.session.ttl` is not a bare number",
        ),
        ("a.yaml", "minio:\n  key: hunter2\n x: [", "line 3"),
        ("a.yaml", "queryNode: {replicas: 5000}", "limit of 1024 nodes"),
        ("a.yaml", "recipe: soup", "nothing that `import` knows"),
    ] {
        let error = refusal(name, text);
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_file_past_the_limit_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(Bytes::gib(1).0 + 1).unwrap();
    let refused = import(&[file.path().to_owned()], &steady(), &Options::default());
    assert!(refused.unwrap_err().to_string().contains("limit of 1 GiB"));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::with_cases(600) })]

    #[test]
    fn a_damaged_file_is_refused_or_gives_a_scenario_that_can_run(
        deployment in select(&[HELM, OPERATOR][..]),
        file: Index,
        place: Index,
        length in 0..12_usize,
        patch in select(&["", "0", "-1", "null", "[]", "{}", "\"", "\n", ",", "é", "1e999", "18446744073709551615"][..]),
    ) {
        let others = [("deployment.yaml", deployment), ("segments.csv", TABLE), ("cut.yaml", PARTITION)];
        let mut files: Vec<_> = DUMP.iter().chain(&others).map(|&(name, text)| (name, text.to_owned())).collect();
        let damaged = &mut file.get_mut(&mut files).1;
        let start = place.index(damaged.len());
        damaged.replace_range(start..damaged.len().min(start + length), patch);
        match try_import(&files, Options::default()) {
            Ok(imported) => assert_valid(&Scenario::parse("imported.toml", imported.text).unwrap().schedule(Seed(0))),
            Err(error) => prop_assert!(!error.to_string().contains("hunter2")),
        }
    }

    #[test]
    fn a_table_gives_back_its_sizes(sizes in prop::collection::vec(1024..1_u64 << 36, 1..40), delimiter in select(&[",", ";", "\t"][..])) {
        let lines = (u64::MAX - 50..).zip(&sizes).map(|(id, size)| format!("{id}{delimiter}{size}\n"));
        let table = format!("segment_id{delimiter}bytes\n{}", lines.collect::<String>());
        let read = schedule(&[("segments.csv", &table)]).collections.remove(0).segments;
        prop_assert_eq!(read.iter().map(|size| size.0).collect::<Vec<_>>(), sizes);
    }
}
