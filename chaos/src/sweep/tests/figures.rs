//! The figures that a summary may lack.

use serde_json::{Value, json};

use super::*;

const OPTIONAL_FIELDS: [&str; 7] = [
    "peak_resident_bytes",
    "outage_ms",
    "drain_ms",
    "load_task_ms",
    "tasks",
    "checked_share",
    "shard_time",
];

fn first_result(output: &SweepOutput) -> Value {
    serde_json::to_value(&output.summary.results[0]).unwrap()
}

fn unmeasured(mut output: SweepOutput) -> SweepOutput {
    for result in &mut output.summary.results {
        let mut json = serde_json::to_value(&*result).unwrap();
        json.as_object_mut().unwrap().retain(|field, _| !OPTIONAL_FIELDS.contains(&field.as_str()));
        *result = serde_json::from_value(json).unwrap();
    }
    output
}

#[test]
fn each_figure_reaches_the_json_under_its_own_name() {
    let json = first_result(&output(&sweep("", 4)));
    let figures =
        OPTIONAL_FIELDS[..4].iter().map(|&name| [&json[name]["count"], &json[name]["max"]]);
    assert_eq!(figures.collect::<Vec<_>>(), [[4, 2000], [2, 100], [8, 200], [12, 300]]);
    let tasks = json!({ "load": 16, "release": 12, "move_segment": 8, "move_channel": 4 });
    assert_eq!(json["tasks"], tasks);
    assert_eq!(json["shard_time"], json!({ "total_ms": 4006, "checked_ms": 3600 }));
    assert_eq!(json["checked_share"], 3600.0 / 4006.0);
}

#[test]
fn with_no_shard_time_the_share_is_null() {
    let json = first_result(&sweep("", 4).begin(Origin::default()));
    assert_eq!(json.get("checked_share"), Some(&Value::Null));
}

#[test]
fn what_some_runs_did_not_measure_stays_out_of_a_merge_and_of_resumed_work() {
    let assert_left_out = |output: &SweepOutput| {
        let json = first_result(output);
        assert_eq!(json["runs"], 20);
        assert!(OPTIONAL_FIELDS.iter().all(|&field| json.get(field).is_none()), "{json}");
    };
    for lacking in 0..2 {
        let mut parts = ["1/2", "2/2"].map(|name| part(name, 20));
        parts[lacking].1 = unmeasured(parts[lacking].1.clone());
        assert_left_out(&merge(parts.into()).unwrap().output);
    }
    let (sweep, runner) = (sweep("", 20), runner(1, made_up));
    let mut broken = sweep.begin(Origin::default());
    sweep.run(&runner, &mut broken, &StopAt(10)).unwrap();
    let fresh = sweep.begin(Origin::default());
    let mut resumed = unmeasured(broken).resume(fresh).unwrap();
    sweep.run(&runner, &mut resumed, &()).unwrap();
    assert_left_out(&resumed);
}
