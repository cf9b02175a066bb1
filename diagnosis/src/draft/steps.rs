//! Scenarios in which the timing of faults and changes brings the cause about.

use shardstorm_scenarios::syntax::size;
use shardstorm_types::{Cause, Check, Mechanism, Signature, Streaming};

use super::room::{Full, is_out_of_room};
use super::{Draft, Remedy, USUAL_SEGMENTS, roomy_data, set};
use crate::site::{Site, Value};

const SURVIVE_TIME: &str = "queryCoord.NextTargetSurviveTime";
const TASK_TIMEOUT: &str = "queryCoord.segmentTaskTimeout";

/// Gives the collection the usual segments in so many shards, and returns the seconds that one
/// shard takes to load at the scenario's default speed.
fn usual_data(site: &Site, draft: &mut Draft, shards: u32) -> f64 {
    let (segments, each) = roomy_data(site, USUAL_SEGMENTS.max(shards * 6));
    set(
        &mut draft.collection,
        "shards",
        Value::or(site.shards.filter(|&own| own == shards), shards),
    );
    set(&mut draft.collection, "segments", Value::Assumed(segments));
    set(&mut draft.collection, "segment_size", Value::Assumed(size(each)));
    let copies = f64::from(segments / shards * site.replicas.unwrap_or(1));
    0.5 + (copies / f64::from(site.nodes.get())).ceil() * each.0 as f64 / 300e6
}

/// `kind` is the fault that loses it.
pub(super) fn lost_node(site: &Site, kind: &str) -> Draft {
    let shows = |found: Signature| {
        is_out_of_room(found)
            || matches!(found.check, Check::MissedGoal | Check::WrongRead | Check::NeedlessOutage)
    };
    let story = "A node is lost, as in the logs. Why it was lost is not modelled.";
    let mut draft = Draft::new(site, story, shows, vec![Remedy::SecondReplica]);
    // Before 2.6, a node with a delegator is the worse loss, and a remedy must hold for it.
    let has_delegators = site.version.get().behavior().streaming == Streaming::Off;
    let target = if has_delegators { "delegator" } else { "querynode" };
    let mut length = "1m";
    match site.refusal {
        // The others had no room for its data.
        Some((_, refused)) if site.nodes.get() > 1 => {
            let held = Full::of_memory(site, &mut draft).held;
            let segments =
                (site.nodes.get() - 1) * held + refused.clamp(1, held.div_ceil(2).max(1));
            set(
                &mut draft.collection,
                "segments",
                Value::Assumed(segments.div_ceil(site.replicas.unwrap_or(1))),
            );
            draft.remedies = vec![Remedy::Nodes, Remedy::Memory];
            length = "forever";
        }
        _ => {
            draft.steps = "[goals]\nfailed_reads = 0\nlongest_outage = \"5s\"\n\n".to_owned();
        }
    }
    draft.steps += &format!(
        "[run]\nduration = \"3m\"\nsettle = \"10m\"\nread_every = \"500ms\"\n\n\
         [[fault]]\nkind = \"{kind}\"\ntarget = \"{target}\"\nat = [\"20s\", \"40s\"]\nfor = \"{length}\"\n"
    );
    draft
}

pub(super) fn early_release(site: &Site) -> Draft {
    let story =
        "One slow shard holds current back, and a segment that another shard reads is released.";
    let shows = |found: Signature| found.check == Check::ReleasedInUse;
    let remedies = vec![Remedy::Settings(vec![(SURVIVE_TIME, 3600)]), Remedy::Patches];
    let mut draft = Draft::new(site, story, shows, remedies);
    usual_data(site, &mut draft, site.shards.unwrap_or(2).max(2));
    draft.steps = r#"[run]
duration = "18m"

[[workload]]
kind = "import"
shard = 2
segments = 3
at = "5s"

[[fault]]
kind = "slow-load"
shard = 2
factor = 5000
for = "16m"

[[workload]]
kind = "compact"
shard = 1
fraction = 0.25
pick = "newest"
every = ["40s", "80s"]
"#
    .to_owned();
    draft
}

pub(super) fn index_starvation(site: &Site) -> Draft {
    let story =
        "A scalar index is replaced, and the load of the new one keeps out the drop of the old.";
    let shows = |found: Signature| found.cause == Some(Cause::IndexStarvation);
    let mut draft =
        Draft::new(site, story, shows, vec![Remedy::PauseBetweenIndexes, Remedy::Upgrade]);
    set(
        &mut draft.collection,
        "indexes",
        Value::Assumed("[{ field = \"scalar\", size = \"64KiB\" }]"),
    );
    draft.steps = "[run]\nduration = \"1m\"\nsettle = \"5m\"\n\n[[workload]]\nkind = \"replace-index\"\nat = [\"10s\", \"30s\"]\n".to_owned();
    draft
}

pub(super) fn churn(site: &Site) -> Draft {
    let story = "Segments are compacted faster than they load, so the timer keeps replacing next.";
    let shows =
        |found: Signature| matches!(found.cause, Some(Cause::TargetChurn | Cause::LoadsTimeOut));
    let remedies = vec![
        Remedy::Settings(vec![(SURVIVE_TIME, 1200)]),
        Remedy::Settings(vec![(SURVIVE_TIME, 1200), (TASK_TIMEOUT, 1_200_000)]),
        Remedy::Nodes,
    ];
    let mut draft = Draft::new(site, story, shows, remedies);
    // A shard takes seven minutes to load, which is longer than next survives.
    let factor = (420.0 / usual_data(site, &mut draft, site.shards.unwrap_or(1))).max(1.0).round();
    draft.steps = format!(
        "[run]\nduration = \"5m\"\nsettle = \"30m\"\nquiet = \"40m\"\n\n\
         [[fault]]\nkind = \"slow-load\"\nshard = 1\nfactor = {factor}\nfor = \"forever\"\n\n\
         [[workload]]\nkind = \"compact\"\nshard = 1\nfraction = 1.0\nevery = [\"1m\", \"2m\"]\n"
    );
    draft
}

pub(super) fn erased_segment(site: &Site) -> Draft {
    let story = "A segment of the next target is erased before it has loaded.";
    let shows = |found: Signature| found.cause == Some(Cause::UnloadableTarget);
    let mut draft = Draft::new(site, story, shows, vec![Remedy::Upgrade, Remedy::Patches]);
    // The run ends after as long a stall as the logs have, and before the timer replaces next.
    let settle = site.lasted_seconds.clamp(90.0, 240.0).round();
    draft.steps = format!(
        "[run]\nduration = \"30s\"\nsettle = \"{settle}s\"\n\n\
         [[workload]]\nkind = \"import\"\nsegments = 2\nat = \"1s\"\n\n[[fault]]\nkind = \"segment-not-found\"\n"
    );
    draft
}

/// `timeout` is in seconds.
pub(super) fn stuck_drain(site: &Site, timeout: Option<f64>) -> Draft {
    const KEY: &str = "common.gracefulStopTimeout";
    let story = "A node is stopped, and its data loads elsewhere more slowly than it may drain.";
    let timeout =
        Value::or(timeout.filter(|own| (1.0..86_400.0).contains(own)).map(|own| own as u64), 1800);
    let seconds = timeout.get();
    let remedies = vec![Remedy::Settings(vec![
        (KEY, (seconds * 10).max(600)),
        (TASK_TIMEOUT, (seconds * 10).max(600) * 1000),
    ])];
    let mut draft = Draft::new(site, story, |found| found.check == Check::DrainTimeout, remedies);
    set(&mut draft.milvus, KEY, timeout);
    let factor = (seconds as f64 * 2.0 / usual_data(site, &mut draft, 1)).max(2.0).round();
    draft.steps = format!(
        "[run]\nduration = \"{}s\"\n\n[[fault]]\nkind = \"slow-load\"\nfactor = {factor}\n\n\
         [[fault]]\nkind = \"stop\"\ntarget = \"worker\"\nat = \"10s\"\nfor = \"forever\"\n",
        seconds * 4 + 60
    );
    draft
}

pub(super) fn balance(site: &Site) -> Draft {
    let story = "A few small segments of uneven size are balanced over the nodes.";
    let shows = |found: Signature| found.cause == Some(Cause::Flapping);
    let mut draft = Draft::new(site, story, shows, vec![Remedy::Upgrade]);
    set(&mut draft.collection, "segments", Value::or(site.segments, site.nodes.get() + 1));
    set(&mut draft.collection, "segment_size", Value::Assumed("[\"1KiB\", \"1MiB\"]"));
    draft.steps =
        "[run]\nduration = \"10m\"\n\n[[workload]]\nkind = \"import\"\nat = \"10s\"\n".to_owned();
    draft
}

pub(super) fn hung_load(site: &Site, count: u64) -> Draft {
    let story = "A collection is loaded, and the loads of some segments never end. Why they hang is not modelled.";
    let shows = |found: Signature| {
        found.mechanism == Some(Mechanism::NeverServed) || found.check == Check::NotConverged
    };
    let mut draft = Draft::new(site, story, shows, vec![Remedy::Upgrade]);
    set(&mut draft.collection, "loaded", Value::Known(false));
    draft.steps = format!(
        "[run]\nduration = \"1m\"\n\n[[workload]]\nkind = \"load\"\nat = \"1s\"\n\n\
         [[fault]]\nkind = \"hang-load\"\ncount = {}\nfor = \"forever\"\n",
        count.min(1000)
    );
    draft
}
