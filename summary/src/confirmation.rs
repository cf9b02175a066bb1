//! Whether a finding has been seen on `turmoil-net`, with real gRPC between the services.

use serde::{Deserialize, Serialize};
use shardstorm_types::{EngineKind, Seed};

use crate::hex;

/// The engine on which what a search finds is confirmed.
pub const CONFIRMING_ENGINE: EngineKind = EngineKind::TurmoilNet;

/// How many runs a finding gets on that engine: one on its own seed, and the rest retimed.
pub const MOST_TRIES: u64 = 16;

/// The field `confirmed_on`: `"turmoil-net"`, `null`, or absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Option<EngineKind>", try_from = "Option<EngineKind>")]
pub enum ConfirmedOn {
    /// It is not known, and the field is absent.
    #[default]
    NotRecorded,
    Unconfirmed,
    TurmoilNet,
}

impl ConfirmedOn {
    /// For a finding that was seen in a run on this engine.
    pub fn seen_on(engine: EngineKind) -> Self {
        if engine == CONFIRMING_ENGINE { Self::TurmoilNet } else { Self::Unconfirmed }
    }

    pub fn is_not_recorded(&self) -> bool {
        *self == Self::NotRecorded
    }
}

impl From<ConfirmedOn> for Option<EngineKind> {
    fn from(confirmed: ConfirmedOn) -> Self {
        (confirmed == ConfirmedOn::TurmoilNet).then_some(CONFIRMING_ENGINE)
    }
}

impl TryFrom<Option<EngineKind>> for ConfirmedOn {
    type Error = String;
    fn try_from(engine: Option<EngineKind>) -> Result<Self, String> {
        match engine {
            None => Ok(Self::Unconfirmed),
            Some(CONFIRMING_ENGINE) => Ok(Self::TurmoilNet),
            Some(other) => Err(format!("no finding is confirmed on `{other}`")),
        }
    }
}

/// What happened on `turmoil-net` to a finding of a search on another engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "result", rename_all = "kebab-case")]
pub enum Confirmation {
    /// One of the search's own runs on `turmoil-net` has it. This is the lowest such seed.
    Seen {
        seed: Seed,
        #[serde(with = "hex")]
        digest: u64,
    },
    /// The schedule of the finding's first seed has it, when run with the timing of `seed`.
    Reproduced {
        seed: Seed,
        #[serde(with = "hex")]
        digest: u64,
    },
    /// That schedule lacked it in each of so many runs.
    NotReproduced { tries: u64 },
}
