//! What it costs to shrink a case, and to read a long one.

use shardstorm_scenarios::{Case, Claim, Scenario};
use shardstorm_types::{Profile, Seed, Signature};

use crate::program::{Program, write_input};

/// One case of each finding, as a sweep with the default engine saves them.
pub(crate) fn shrinking() {
    for program in Program::all() {
        let sweep = program.summarise("run chaos --runs 50").summary;
        let findings = sweep["results"][0]["findings"].as_array().expect("a sweep lists them");
        let cases = findings.iter().filter_map(|finding| finding["case"].as_str());
        let mut waits: Vec<_> =
            cases.map(|case| program.measure(&format!("shrink out/{case}")).wall_s).collect();
        waits.sort_by(f64::total_cmp);
        let (count, name) = (waits.len(), program.name);
        let (median, slowest) = (waits[count / 2], waits[count - 1]);
        println!(
            "shrink of {count} cases, {name}: {median:.1} s at the median, {slowest:.1} s at most"
        );
    }
}

const LONG: &str = "format = 1
run = { duration = '120h' }
collection = [{ name = 'docs' }]
workload = [{ kind = 'compact', every = '1s' }]";

pub(crate) fn reading() {
    let schedule = Scenario::parse("long.toml", LONG).expect("it is valid").schedule(Seed(0));
    let claim = Claim::Finding(Signature::SPIN);
    let text = Case::new("long", claim, Profile::PROPOSED.into(), schedule, 0).to_string();
    write_input("long.toml", &text);
    let cost = Program::this().measure("validate long.toml");
    let megabytes = text.len() / 1_000_000;
    println!("a case of {megabytes} MB: {:.1} s, in {:.0} MiB", cost.wall_s, cost.peak_mib);
}
