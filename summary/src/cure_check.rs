//! Whether a failure went away for a reason, or by luck.

use serde::{Deserialize, Serialize};

/// Any change shifts the timing of a run, and that alone can hide a race. A change that does
/// nothing else keeps away from this many failures in one case of about 30.
pub const ENOUGH_FAILURES: u64 = 5;

/// What further runs say of a cure, each of them made with it and without it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CureCheck {
    pub runs: u64,
    /// Those that have the finding without the cure.
    pub failing: u64,
    /// Whether any has it with the cure.
    pub recurs: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Confidence {
    Holds,
    MayBeLuck,
    Luck,
}

impl CureCheck {
    pub fn confidence(self) -> Confidence {
        match self {
            Self { recurs: true, .. } => Confidence::Luck,
            Self { failing: ENOUGH_FAILURES.., .. } => Confidence::Holds,
            _ => Confidence::MayBeLuck,
        }
    }
}
