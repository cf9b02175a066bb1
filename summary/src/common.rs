//! What the results of different commands have in common.

use serde::{Deserialize, Serialize};

/// The `format` of all JSON that this build writes for scripts.
pub const FORMAT: u32 = 2;

/// The folder, within an output folder, that holds the cases.
pub const CASES_FOLDER: &str = "cases";

/// Which program made the runs, and how it was called.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// Tells two builds of one version apart.
    pub build: String,
    pub command: Vec<String>,
}

/// Whether the last profile has a finding, expected or not. In a night, whether it has an alarm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SweepVerdict {
    Pass,
    Fail,
}

/// The only numbers that differ between two equal commands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Elapsed {
    pub wall_s: f64,
    /// The CPU time of the whole process.
    pub cpu_s: f64,
    /// When the work began, in milliseconds since 1970. It puts the nights of one day in order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub began_ms: Option<u64>,
}

/// Whether this is a path that a summary may name.
pub fn is_case_path(path: &str) -> bool {
    let name = path.strip_prefix(CASES_FOLDER).and_then(|rest| rest.strip_prefix('/'));
    name.is_some_and(|name| {
        name.ends_with(".toml")
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || ".-".contains(letter))
    })
}
