use clap::Args;

use crate::exit::{Exit, Failure};
use crate::sweeping::SweepOptions;

/// Run the same schedules under several profiles; exit 1 if the last has a finding
#[derive(Args)]
#[command(
    after_help = "Example:\n  shardstorm compare steady --profiles milvus-2.6,upstream --runs 20"
)]
pub(crate) struct Compare {
    /// The behaviours to test; the last decides the verdict
    #[arg(long, value_name = "A,B", value_delimiter = ',', default_value = "milvus-2.6,proposed")]
    profiles: Vec<String>,
    #[command(flatten)]
    sweep: SweepOptions,
}

impl Compare {
    pub(crate) fn execute(self) -> Result<Exit, Failure> {
        self.sweep.execute(&self.profiles)
    }
}
