//! What Docker, kubectl, pymilvus and the REST API print.

use shardstorm_import::{Data, Fleet};

use super::*;

const COMPOSE: &str = "services:
  etcd: {image: 'quay.io/coreos/etcd:v3.5.18', mem_limit: 1g}
  db:
    image: milvusdb/milvus:v2.5.27
    command: [milvus, run, standalone]
    environment: ['MINIO_SECRET_ACCESS_KEY=hunter2', 'COMMON_SESSION_TTL=50']
    deploy: {resources: {limits: {cpus: '2.5', memory: 12G}}}\n";
const POD: &str = "kind: Pod
metadata: {name: shop-milvus-standalone-0, labels: {app.kubernetes.io/name: milvus, component: standalone}}
spec:
  containers:
  - {name: logs, image: 'fluent-bit:3', resources: {limits: {memory: 64Mi}}}
  - name: standalone
    image: milvusdb/milvus:v2.6.3
    args: [milvus, run, standalone]
    env: [{name: MINIO_SECRET_KEY, value: hunter2}]
    resources: {limits: {cpu: '3', memory: 10Gi}}\n";
const TOP: &str = "NAME                                   CPU(cores)   MEMORY(bytes)
shop-milvus-proxy-5c9d7b6f44-x2v7k     90m          300Mi
shop-milvus-querynode-6f8d4c7b59-4hq2n 700m         9100Mi
shop-milvus-querynode-6f8d4c7b59-m8wzt 650m         8700Mi\n";
const SCHEMA: &str = "{'collection_name': 'shop', 'auto_id': True, 'num_shards': 3, 'description': 'hunter2', \
    'fields': [{'name': 'id', 'type': <DataType.INT64: 5>, 'params': {}, 'is_primary': True}, \
    {'name': 'photo', 'type': <DataType.FLOAT16_VECTOR: 102>, 'params': {'dim': 256}}], \
    'collection_id': 77, 'num_partitions': 5, 'enable_dynamic_field': False}";
const INDEX: &str = "{'M': '12', 'metric_type': 'IP', 'index_type': 'HNSW', 'field_name': 'photo', \
    'total_rows': 900000, 'state': 'Finished'}";
const REST_SCHEMA: &str = r#"{"code": 0, "data": {"collectionName": "shop", "collectionID": 77,
    "shardsNum": 3, "partitionsNum": 5, "description": "hunter2", "enableDynamicField": false, "fields": [
    {"name": "id", "type": "Int64", "primaryKey": true},
    {"name": "photo", "type": "Float16Vector", "params": [{"key": "dim", "value": "256"}]}]}}"#;
const REST_INDEX: &str = r#"{"code": 0, "data": [{"fieldName": "photo", "indexType": "HNSW",
    "metricType": "IP", "params": {"M": 12}, "totalRows": 900000}]}"#;
const SEGMENTS: &str =
    "[segmentID: 501\ncollectionID: 77\nnum_rows: 4000\nstate: Sealed\nnodeIds: 8\nnodeIds: 9
, segmentID: 502\ncollectionID: 77\nnum_rows: 2000\nstate: Sealed\nnodeIds: 7\nnodeIds: 9\n]\n";

fn notes(files: &[(&str, &str)]) -> String {
    try_import(files, Options::default()).unwrap().notes.join("\n")
}

#[test]
fn a_compose_file_or_a_pod_gives_a_standalone_and_not_its_neighbours() {
    for (text, gib, cpus) in [(COMPOSE, 12, 2), (POD, 10, 3)] {
        let cluster = schedule(&[("pasted.yaml", text)]).cluster;
        let machine = cluster.machine_of(Host::QueryNode(1));
        assert!(cluster.is_standalone);
        assert_eq!((cluster.nodes, machine.memory, machine.cpus), (1, Bytes::gib(gib), cpus));
    }
    assert!(text(&[("compose.yml", COMPOSE)]).contains("\"common.session.ttl\" = 50"));
}

#[test]
fn what_pods_use_is_not_taken_for_their_limit() {
    let files = [("top.txt", TOP)];
    let imported = scenario(&files);
    assert_eq!(imported.schedule(Seed(0)).cluster.nodes, 2);
    assert_eq!(basis(&imported, "cluster.memory"), Basis::Unknown);
    assert!(notes(&files).contains("--memory"));
}

#[test]
fn pymilvus_and_the_rest_api_describe_the_same_collection() {
    let printed = text(&[("schema.txt", SCHEMA), ("index.txt", INDEX)]);
    for line in ["rows = 900000", "dim = 256", "float16", "M = 12", "shards = 3", "partitions = 5"]
    {
        assert!(printed.contains(line), "{line} in {printed}");
    }
    assert_eq!(printed, text(&[("schema.json", REST_SCHEMA), ("index.json", REST_INDEX)]));
}

#[test]
fn a_missing_fact_is_asked_for_by_its_flag() {
    for (text, flag) in [(SCHEMA, "--rows"), (INDEX, "--dim"), (SEGMENTS, "--bytes-per-row")] {
        let files = [("pasted.txt", text)];
        assert!(notes(&files).contains(flag), "{}", notes(&files));
        assert!(scenario(&files).check_plannable().is_err());
    }
    let sparse = SCHEMA.replace("INT64: 5", "SPARSE_FLOAT_VECTOR: 104");
    assert!(notes(&[("schema.txt", &sparse), ("index.txt", INDEX)]).contains("--nonzeros"));
}

#[test]
fn loaded_segments_give_the_nodes_the_replicas_and_with_a_row_size_the_data() {
    let fleet = Fleet { memory: Some(Bytes::gib(4)), ..Fleet::default() };
    let options = Options { bytes_per_row: Some(1000), fleet, ..Options::default() };
    let loaded = scenario_with(&[("segments.txt", SEGMENTS)], options).schedule(Seed(0));
    assert_eq!((loaded.cluster.nodes, loaded.collections[0].replicas), (3, 2));
    assert_eq!(loaded.collections[0].segments, [Bytes(4_000_000), Bytes(2_000_000)]);
}

#[test]
fn each_of_helms_groups_is_a_resource_group_with_a_replica() {
    let group = |name| {
        format!(
            "{{name: {name}, replicas: 2, extraEnv: [{{name: MILVUS_SERVER_LABEL_RESOURCE_GROUP, value: {name}}}]}}"
        )
    };
    let values = format!(
        "queryNode: {{groups: [{}, {}]}}\nextraConfigFiles:\n  user.yaml: |\n    queryCoord:
      clusterLevelLoadReplicaNumber: 2\n      clusterLevelLoadResourceGroups: red,blue\n",
        group("red"),
        group("blue")
    );
    let data =
        Data { rows: Some(1000), dim: Some(8), index: Some("FLAT".into()), ..Data::default() };
    let imported =
        try_import(&[("v.yaml", values)], Options { data, ..Options::default() }).unwrap();
    assert!(imported.text.contains(r#"resource_groups = ["red", "blue"]"#), "{}", imported.text);
    let grouped = Scenario::parse("imported.toml", imported.text).unwrap().schedule(Seed(0));
    assert_eq!((grouped.cluster.nodes, grouped.collections[0].replicas), (4, 2));
}
