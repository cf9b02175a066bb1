//! Helm's values, the operator's resource, manifests, and the options that fill their gaps.

use shardstorm_import::{Data, Fleet};

use super::*;

/// The QueryNodes, the memory of the first in GiB, and the streaming nodes.
fn layers(texts: &[&str]) -> (u32, u64, u32) {
    let files = ["z.yaml", "y.yaml", "x.yaml"].into_iter().zip(texts.iter().copied());
    let scenario = scenario(&files.collect::<Vec<_>>());
    let behavior = scenario.behavior(scenario.default_profile()).unwrap();
    let cluster = scenario.schedule(Seed(0)).under(&behavior).cluster;
    (cluster.nodes, cluster.machine_of(Host::QueryNode(1)).memory.0 >> 30, cluster.streaming_nodes)
}

fn data(rows: u64, dim: u32, index: &str, replicas: Option<u32>) -> Data {
    Data {
        rows: Some(rows),
        dim: Some(dim),
        index: Some(index.to_owned()),
        replicas,
        ..Data::default()
    }
}

#[test]
fn layers_are_merged_before_they_are_read() {
    let limited = "queryNode: {replicas: 5, resources: {limits: {memory: 48Gi}}}";
    let requested = "queryNode: {resources: {requests: {memory: 6Gi}}}";
    assert_eq!(layers(&[limited, requested]), (5, 48, 1));
    assert_eq!(layers(&[limited, requested, "queryNode: {resources: {limits: null}}"]), (5, 6, 1));
    let larger = "standalone: {resources: {limits: {memory: 40Gi}}}";
    assert_eq!(layers(&["cluster: {enabled: false}", larger]), (1, 40, 0));
    // A later `user.yaml` is one string, and so replaces the earlier one whole.
    let [first, second] = ["common.session.ttl: 70", "queryCoord.autoBalance: false"]
        .map(|line| format!("extraConfigFiles: {{user.yaml: '{line}'}}"));
    let milvus = schedule(&[("a.yaml", &first), ("b.yaml", &second)]).milvus;
    assert_eq!(milvus.keys().collect::<Vec<_>>(), [&"queryCoord.autoBalance"]);
}

#[test]
fn the_charts_defaults_follow_the_version() {
    assert_eq!(layers(&["image: {all: {tag: v2.6.3}}"]), (1, 16, 1));
    assert_eq!(layers(&["image: {all: {tag: v2.5.9}}\nstreamingNode: {replicas: 2}"]), (1, 16, 0));
    assert_eq!(layers(&["streaming: {enabled: false}\nqueryNode: {replicas: 2}"]), (2, 16, 0));
}

#[test]
fn resource_groups_multiply_and_an_autoscaler_gives_its_least() {
    let grouped =
        "replicaResourceGroups: [a, b]\nqueryNode: {replicas: 5}\nstreamingNode: {replicas: 2}";
    assert_eq!(layers(&[grouped]), (10, 16, 4));
    assert!(text(&[("v.yaml", grouped)]).contains(r#"resource_groups = ["a", "b"]"#));
    let scaled = "queryNode: {replicas: 2, hpa: {enabled: true, minReplicas: 7}}";
    assert_eq!(layers(&[scaled]).0, 7);
    assert!(text(&[("v.yaml", scaled)]).contains("the autoscaler"));
}

#[test]
fn values_are_found_inside_an_umbrella_chart_or_a_release() {
    let own = "{queryNode: {replicas: 9, resources: {limits: {memory: 24Gi}}}}";
    for wrapped in [
        format!("redis: {{cluster: {{enabled: false}}}}\nvectors: {own}"),
        format!("kind: HelmRelease\nspec: {{values: {own}}}"),
    ] {
        assert_eq!(layers(&[&wrapped]), (9, 24, 1), "{wrapped}");
    }
}

#[test]
fn the_environment_beats_the_files_but_only_where_a_key_is_read() {
    let values = "extraConfigFiles: {user.yaml: 'common.session.ttl: 20'}
queryNode:\n  extraEnv:\n  - {name: COMMON_SESSION_TTL, value: '75'}
  - {name: QUERYCOORD_AUTOBALANCE, value: 'false'}\n  - {name: MINIO_SECRETACCESSKEY, value: hunter2}";
    let milvus = schedule(&[("v.yaml", values)]).milvus;
    assert_eq!(Vec::from_iter(milvus), [("common.session.ttl", 75.0)]);
}

#[test]
fn the_operator_runs_2_6_unless_it_is_told_otherwise() {
    let resource = |components: &str| {
        format!("kind: Milvus\nspec: {{mode: cluster, components: {{{components}}}}}")
    };
    assert_eq!(layers(&[&resource("")]), (1, 16, 1));
    assert_eq!(layers(&[&resource("image: 'registry:5000/milvus:v2.5.4'")]), (1, 16, 0));
    let groups = "{replicas: 1, groups: [{name: a, replicas: 2}, {name: b, replicas: 3}]}";
    let grouped = resource(&format!("queryNode: {groups}, streamingNode: {groups}"));
    assert_eq!(layers(&[&grouped]), (5, 16, 5));
}

#[test]
fn rendered_manifests_give_their_deployments() {
    let deployment = |component: &str, replicas: u32| {
        format!(
            "---\nkind: Deployment\nmetadata: {{name: m-{component}, labels: {{component: {component}}}}}
spec:\n  replicas: {replicas}\n  template: {{spec: {{containers: [{{name: sidecar}}, {{name: {component}, resources: {{limits: {{memory: 20Gi}}}}}}]}}}}\n"
        )
    };
    let all =
        deployment("proxy", 9) + &deployment("querynode", 3) + &deployment("streamingnode", 2);
    assert_eq!(layers(&[&all]), (3, 20, 2));
    let scaler = "kind: HorizontalPodAutoscaler\nspec: {minReplicas: 6, scaleTargetRef: {name: m-querynode}}\n";
    assert_eq!(layers(&[&(scaler.to_owned() + &all)]), (6, 20, 2));
}

#[test]
fn options_describe_the_data_and_milvuss_settings_cut_and_map_it() {
    let values = "queryNode: {replicas: 4}\nextraConfigFiles:
  user.yaml: '{dataCoord.segment.maxSize: 256, queryNode.mmap.vectorIndex: true}'";
    let data = data(1 << 20, 512, "IVF_FLAT", Some(2));
    let fleet = Fleet { memory: Some(Bytes::gib(3)), ..Fleet::default() };
    let options = Options { data, fleet, ..Options::default() };
    let scenario = scenario_with(&[("v.yaml", values)], options);
    scenario.check_plannable().unwrap();
    let Schedule { cluster, collections, .. } = scenario.schedule(Seed(0));
    assert_eq!((cluster.nodes, cluster.streaming_nodes), (4, 2));
    assert_eq!(cluster.machine.memory, Bytes::gib(3));
    assert_eq!(collections[0].segments.len(), 8);
    // A tenth of 2 GiB, and the rows' own overhead.
    assert!((0.1..0.14).contains(&collections[0].resident_fraction));
}

#[test]
fn what_a_base_states_stays_stated() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("t.csv"), TABLE).unwrap();
    let base =
        "format = 1\n[cluster]\nload_speed = '90MB/s'\nsearch_memory = '2GiB'\n[[collection]]";
    let base = Scenario::parse("base.toml", base).unwrap();
    let imported = import(&[folder.path().to_owned()], &base, &Options::default()).unwrap();
    let scenario = Scenario::parse("ours.toml", imported.text).unwrap();
    assert_eq!(basis(&scenario, "cluster.load_speed"), Basis::Stated);
    assert_eq!(basis(&scenario, "cluster.memory"), Basis::Unknown);
    assert_eq!(scenario.schedule(Seed(0)).cluster.machine.search_memory, Bytes::gib(2));
}

#[test]
fn the_clusters_number_of_replicas_holds_where_nothing_says_otherwise() {
    let settings = ("user.yaml", "queryCoord: {clusterLevelLoadReplicaNumber: 3}");
    let replicas = |files: &[(&str, &str)], stated| {
        let options = Options { data: data(1000, 8, "FLAT", stated), ..Options::default() };
        scenario_with(files, options).schedule(Seed(0)).collections[0].replicas
    };
    assert_eq!([replicas(&[settings], None), replicas(&[settings], Some(2))], [3, 2]);
    assert_eq!([None, Some(2)].map(|own| replicas(&[settings, ("t.csv", TABLE)], own)), [3, 2]);
    assert_eq!(replicas(&[settings, ("t.csv", "node,size\n1,1GiB")], None), 1);
    assert_eq!(replicas(&[("user.yaml", &settings.1.replace('3', "0"))], None), 1);
    assert_eq!(schedule(&[settings]).collections[0].replicas, 3);
}

#[test]
fn a_second_cluster_is_refused() {
    let resource = |name, nodes| {
        format!(
            "kind: Milvus\nmetadata: {{name: {name}}}\nspec: {{components: {{queryNode: {{replicas: {nodes}}}}}}}"
        )
    };
    let deployment = |metadata| {
        format!(
            "kind: Deployment\nmetadata: {{{metadata}}}\nspec: {{template: {{metadata: {{labels: {{component: querynode}}}}}}}}"
        )
    };
    let release = |name| {
        format!(
            "kind: HelmRelease\nmetadata: {{name: {name}}}\nspec: {{values: {{queryNode: {{replicas: 2}}}}}}"
        )
    };
    let values = |nodes| format!("queryNode: {{replicas: {nodes}}}");
    let settings = |ttl| format!("common: {{session: {{ttl: {ttl}}}}}");
    let config_map = |ttl| format!("kind: ConfigMap\ndata: {{user.yaml: '{}'}}", settings(ttl));
    for pair in [
        [resource("a", 2), resource("hunter2", 2)],
        [resource("a", 2), resource("a", 9)],
        [resource("a", 2), values(9)],
        [resource("a", 2), deployment("name: q, labels: {release: b}")],
        ["name: a-querynode", "name: b-querynode"].map(deployment),
        ["name: q, namespace: a", "name: q, namespace: hunter2"].map(deployment),
        ["name: q, labels: {release: a}", "name: r, labels: {release: b}"].map(deployment),
        ["a", "b"].map(release),
        [2, 9].map(values),
        [20, 60].map(settings),
        [20, 60].map(config_map),
    ] {
        let error = refusal("all.yaml", &pair.join("\n---\n"));
        assert!(error.contains("in document 2, there is a second cluster"), "{pair:?}: {error}");
    }
    let umbrella = format!("milvus-a: {{{}}}\nmilvus-b: {{{}}}", values(2), values(9));
    let nested = format!("{}\nstaging: {{{}}}", values(2), values(9));
    for joined in [umbrella, nested, [2, 9].map(values).join("\n")] {
        assert!(refusal("values.yaml", &joined).contains("second cluster"), "{joined}");
    }
    let apart = [("a.yaml", resource("a", 2)), ("b.yaml", resource("b", 9))];
    assert!(try_import(&apart, Options::default()).unwrap_err().to_string().contains("b.yaml"));
    // The operator runs two Deployments for one cluster's QueryNodes.
    let of_one = ["name: a-querynode-0", "name: a-querynode-1"].map(deployment).join("\n---\n");
    assert_eq!(layers(&[&of_one]).0, 2);
}

#[test]
fn the_release_is_the_stated_one_else_the_files_else_the_deployers_default() {
    let release = |file: &str, stated: Option<&str>| {
        let version = stated.map(|text| text.parse().unwrap());
        let made = scenario_with(&[("a.yaml", file)], Options { version, ..Options::default() });
        let is_assumed = made
            .inputs()
            .iter()
            .any(|input| input.name == "behavior.profile" && input.basis == Basis::Assumed);
        let streaming_nodes = made.schedule(Seed(0)).cluster.pools_of(true).count();
        (made.default_profile().replace("milvus-", ""), is_assumed, streaming_nodes)
    };
    let tagged = |tag: &str| format!("{HELM}image: {{all: {{tag: {tag}}}}}");
    let operator = "kind: Milvus\nspec: {components: {image: 'hub:5000/milvus:v2.4.9-gpu'}}";
    for (file, stated, (name, is_assumed, streaming_pools)) in [
        (&*tagged("v2.6.9"), None, ("2.6.9", false, 1)),
        (&tagged("v2.6.9"), Some("2.5.27"), ("2.5.27", false, 0)),
        (&tagged("v2.5.27"), Some("3.0.0"), ("3.0.0", false, 1)),
        (&tagged("2.5-20260101-abcdef"), None, ("2.5", false, 0)),
        (&tagged("latest"), None, ("2.6.15", true, 1)),
        ("streaming: {enabled: false}\nqueryNode: {replicas: 2}", None, ("2.5", true, 0)),
        (operator, None, ("2.4.9", false, 0)),
        (OPERATOR, None, ("2.6.11", true, 1)),
    ] {
        assert_eq!(release(file, stated), (name.to_owned(), is_assumed, streaming_pools), "{file}");
    }
}
