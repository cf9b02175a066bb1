use clap::Args;

use crate::console;
use crate::exit::{Exit, Failure};

/// Print the JSON Schema of scenario files, for an editor to complete and check them by
#[derive(Args)]
#[command(after_help = "Example:\n  shardstorm schema > scenario.schema.json")]
pub(crate) struct Schema {}

impl Schema {
    pub(crate) fn execute(self) -> Result<Exit, Failure> {
        console::print(&shardstorm_reports::json(&shardstorm_scenarios::schema()))?;
        Ok(Exit::Success)
    }
}
