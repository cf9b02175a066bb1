//! No input panics, and whatever is accepted expands to a schedule that the driver can run.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use shardstorm_scenarios::{Scenario, built_in_names};
use shardstorm_types::Seed;

use crate::valid::assert_valid;
use crate::{SWARM, config, swarm};

/// Values at and past the edges of every type.
pub(crate) const VALUES: &[&str] = &[
    "0",
    "1",
    "2",
    "7",
    "-1",
    "0.5",
    "1e300",
    "nan",
    "inf",
    "4294967296",
    "99999999999999999999",
    "true",
    "''",
    "'0s'",
    "'1s'",
    "'4m'",
    "'30d'",
    "'0B'",
    "'1KiB'",
    "'1PiB'",
    "'1B/s'",
    "'forever'",
    "'coord'",
    "'proxy'",
    "'delegator'",
    "'querynode:0'",
    "'streamingnode:1'",
    "'logs'",
    "[]",
    "[0, 3]",
    "[3, 1]",
    "['0s', '9m']",
    "[[]]",
    "{}",
    "{ one_of = [0, 1] }",
    "1979-05-27",
    "'é文'",
];

fn assert_refused_or_valid(read: Result<Scenario, shardstorm_scenarios::Error>, seed: u64) {
    match read {
        Ok(scenario) => assert_valid(&scenario.schedule(Seed(seed))),
        Err(error) => {
            let text = error.to_string();
            assert!(text.starts_with("error: "), "{text}");
            assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
        }
    }
}

proptest! {
    #![proptest_config(config(1, 400))]

    #[test]
    fn every_seed_gives_a_valid_schedule(seed: u64, built_in: Index) {
        assert_valid(&swarm().schedule(Seed(seed)));
        let name = *built_in.get(&built_in_names().collect::<Vec<_>>());
        assert_valid(&Scenario::built_in(name).unwrap().schedule(Seed(seed)));
    }

    #[test]
    fn damaged_bytes_never_panic(at: Index, cut in 0..40usize, junk: Vec<u8>, seed: u64) {
        let mut bytes = SWARM.as_bytes().to_vec();
        let at = at.index(bytes.len());
        bytes.splice(at..(at + cut).min(bytes.len()), junk.into_iter().take(cut / 8));
        assert_refused_or_valid(Scenario::parse("damaged.toml", &bytes), seed);
        assert_refused_or_valid(Scenario::parse("cut.toml", &bytes[..at]), seed);
    }

    #[test]
    fn arbitrary_text_never_panics(text in "(?s).{0,60}", quoted in "[^'\n]{0,200}") {
        assert_refused_or_valid(Scenario::parse("text.toml", text), 0);
        assert_refused_or_valid(crate::parse(&format!("segment_size = '{quoted}'")), 0);
    }

    #[test]
    fn any_value_under_any_key_is_refused_or_valid(
        table in prop_oneof![
            select(&["cluster", "run", "collection.docs", "collection.logs"][..]).prop_map(String::from),
            (1..=13).prop_map(|number| format!("workload.{number}")),
            (1..=17).prop_map(|number| format!("fault.{number}")),
        ],
        value in select(VALUES),
        seed: u64,
    ) {
        let scenario = swarm();
        let words = SWARM.split(" = ").filter_map(|before| before.rsplit([' ', '\n']).next());
        for key in words.collect::<std::collections::BTreeSet<_>>() {
            let change = format!("{table}.{key}={value}").parse().unwrap();
            assert_refused_or_valid(scenario.with(&[change]), seed);
        }
    }
}
