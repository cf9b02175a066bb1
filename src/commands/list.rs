use clap::Args;

use crate::console;
use crate::exit::{Exit, Failure};

/// List the built-in scenarios, cases, profiles, switches, workloads, faults, checks and probes
#[derive(Args)]
#[command(after_help = "Example:\n  shardstorm list")]
pub(crate) struct List {}

impl List {
    pub(crate) fn execute(self) -> Result<Exit, Failure> {
        console::print_styled(&shardstorm_reports::catalogue()?)?;
        Ok(Exit::Success)
    }
}
