use clap::Args;

use crate::exit::{Exit, Failure};
use crate::sweeping::SweepOptions;

/// Run a scenario's seeds under one profile; exit 1 if a run has a finding
#[derive(Args)]
#[command(
    after_help = "Example:\n  shardstorm run steady --profile proposed --runs 20 --set cluster.nodes=8"
)]
pub(crate) struct Run {
    /// The behaviour to test [default: the scenario's, else milvus-2.6]
    #[arg(long, value_name = "P")]
    profile: Option<String>,
    #[command(flatten)]
    sweep: SweepOptions,
}

impl Run {
    pub(crate) fn execute(self) -> Result<Exit, Failure> {
        self.sweep.execute(self.profile.as_slice())
    }
}
