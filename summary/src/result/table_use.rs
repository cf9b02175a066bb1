//! What became of the steps of one `[[workload]]` or `[[fault]]`.

use serde::{Deserialize, Serialize};

use crate::ENOUGH_RUNS;

/// In a warning, this stands between the table and the reason.
pub const NEVER_TOOK_EFFECT: &str = " never took effect: ";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableUse {
    pub table: String,
    /// Whether its `run_share` leaves it out of some runs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    pub scheduled: u64,
    /// Those whose time came before their run ended.
    pub due: u64,
    pub took_effect: u64,
}

impl TableUse {
    pub(super) fn warning(&self, runs: u64) -> Option<String> {
        let reason = match self {
            Self { took_effect: 1.., .. } => return None,
            // A few seeds are not meant to draw every table.
            Self { scheduled: 0, optional: true, .. } if runs < ENOUGH_RUNS => return None,
            Self { scheduled: 0, .. } => "no seed scheduled it",
            Self { due: 0, .. } => "every run ended before its time",
            _ => "it found nothing to act on, Milvus refused it, or its probe never fired",
        };
        Some(format!("{}{NEVER_TOOK_EFFECT}{reason}", self.table))
    }
}
