//! Files that look like something that they are not.

use super::*;

#[test]
fn a_line_that_looks_like_a_heading_makes_no_table_and_no_message_quotes_one() {
    let values = "watch:\n  - memory\npassword: hunter2\nqueryNode: {replicas: 5}";
    assert_eq!(schedule(&[("values.txt", values)]).cluster.nodes, 5);
    assert!(refusal("notes.txt", "memory\npassword hunter2\n").contains("in line 2, a cell"));
    for (other, kind) in [
        ("[2026/01/01 10:00:00] [INFO] [hunter2: x]\n[a]", "seems to be a log"),
        ("===== 7 =====\nSegmentID: 5 State: hunter2: x", "seems to be plain text"),
    ] {
        assert!(refusal("out.txt", other).contains(kind), "{other}");
    }
}

#[test]
fn zeros_stand_for_what_milvus_does_not_report() {
    let table = "segmentID,mem_size,num_rows,nodeID,nodeIds\n1,0,4096,0,[4]\n2,0,4096,0,[6]";
    let scenario = scenario(&[("t.csv", table)]);
    assert!(scenario.check_plannable().is_err());
    assert_eq!(scenario.schedule(Seed(0)).cluster.nodes, 2);
}

#[test]
fn a_dump_with_a_masked_secret_is_still_the_running_clusters() {
    let dump = r#"{"common.session.ttl": "33[EtcdSource]", "etcd.auth.password": "*****"}"#;
    let milvus = schedule(&[("configs.json", dump), ("values.yaml", HELM)]).milvus;
    assert_eq!(milvus["common.session.ttl"], 33.0);
}

#[test]
fn a_setting_is_listed_if_it_matters_and_is_on() {
    let settings = "queryCoord: {heartbeatAvailableInterval: 5, port: 1}
queryNode: {loadMemoryUsageFactor: 3, lazyload: {enabled: false}}";
    let text = text(&[("user.yaml", settings)]);
    assert!(
        text.contains("loadMemoryUsageFactor = 3") && text.contains("heartbeatAvailableInterval")
    );
    assert!(!text.contains("lazyload") && !text.contains("queryCoord.port"), "{text}");
}

fn dist(collection: u32, holders: [u32; 2], leader: Option<u32>) -> String {
    let segments = [1, 2].map(|at| {
        let (id, node) = (collection * 10 + at, holders[at as usize - 1]);
        format!(r#"{{"segment_id": {id}, "collection_id": {collection}, "channel": "v{collection}", "node_id": {node}}}"#)
    });
    let view = leader.map(|node| {
        format!(r#"{{"leader_id": {node}, "collection_id": {collection}, "channel": "v{collection}", "target_version": 7}}"#)
    });
    format!(
        r#"{{"segments": [{}], "leader_views": [{}]}}"#,
        segments.join(","),
        view.unwrap_or_default()
    )
}

#[test]
fn streaming_nodes_are_found_over_all_dumps_and_idle_ones_by_their_size() {
    let nodes = [(1, 32), (2, 32), (7, 8), (8, 8), (9, 8)].map(|(id, gib): (u32, u64)| {
        format!(r#"{{"infos": {{"type": "querynode", "id": {id}, "hardware_infos": {{"memory": {}}}}}}}"#, gib << 30)
    });
    let info = format!(r#"{{"nodes_info": [{}]}}"#, nodes.join(","));
    let (one, other) = (dist(1, [1, 2], Some(7)), dist(2, [1, 2], Some(8)));
    let counts = |files| Some(schedule(files).cluster).map(|own| (own.nodes, own.streaming_nodes));
    let files = [("a.json", one.as_str()), ("b.json", &other), ("info.json", &info)];
    assert_eq!([counts(&files[..2]), counts(&files)], [Some((2, 2)), Some((2, 3))]);
}

#[test]
fn datacoords_distribution_adds_no_node_and_no_collection() {
    let schedule =
        schedule(&[("a.json", &dist(5, [40, 40], None)), ("b.json", &dist(1, [1, 2], Some(7)))]);
    assert_eq!((schedule.cluster.nodes, schedule.collections.len()), (2, 1));
}

#[test]
fn no_chaos_is_made_harsher_than_it_is() {
    let nodes = "mode: all, selector: {labelSelectors: {component: querynode}}";
    for spec in [
        format!("action: partition, {nodes}, externalTargets: [store.example]"),
        format!("action: partition, {nodes}, target: {{mode: all, selector: {{labelSelectors: {{tier: db}}}}}}"),
        format!("action: partition, {nodes}, target: {{mode: one, selector: {{namespaces: [a]}}}}"),
        "action: partition, mode: all, selector: {nodes: [h1], labelSelectors: {component: querynode}}".to_owned(),
    ] {
        let object = format!("kind: NetworkChaos\nspec: {{{spec}}}");
        assert!(steps(&schedule(&[("c.yaml", &object)]), "partition").is_empty(), "{spec}");
        assert!(text(&[("c.yaml", &object)]).contains("the NetworkChaos"));
    }
    let repeated = "apiVersion: chaos-mesh.org/v1alpha1\nkind: Schedule\nspec:\n  schedule: '@every 20s'\n  type: PodChaos
  podChaos: {action: pod-failure, duration: 90s, mode: one, selector: {labelSelectors: {component: querynode}}}";
    assert!(text(&[("c.yaml", repeated)]).contains("every = \"1m40s\""));
    let all = format!("kind: PodChaos\nspec: {{action: pod-kill, {nodes}}}");
    let killed =
        steps(&schedule(&[("c.yaml", &all), ("v.yaml", "queryNode: {replicas: 2}")]), "crash");
    assert_eq!(killed, [1, 2].map(|node| format!("crash target=querynode:{node} for=10s")));
}
