use std::path::PathBuf;

use clap::Args;
use shardstorm_scenarios::Override;

use crate::console;
use crate::exit::{Exit, Failure};
use crate::options::Machine;

/// Tell how a case's failure came about, and which switches cure it; exit 1 if it does not fail
#[derive(Args)]
#[command(after_help = "Example:\n  shardstorm explain released-in-use-view-ahead")]
pub(crate) struct Explain {
    /// The path of a case file, or a built-in case's name
    case: PathBuf,
    /// Explain the same schedule under this profile, in place of the saved behaviour
    #[arg(long, value_name = "P")]
    profile: Option<String>,
    /// Change a switch or another value of the case; may be repeated
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<Override>,
    #[command(flatten)]
    machine: Machine,
}

impl Explain {
    pub(crate) fn execute(self) -> Result<Exit, Failure> {
        let case =
            self.machine.repeatable_case(&self.case)?.varied(self.profile.as_deref(), &self.set)?;
        let bench = self.machine.bench();
        let inquiry = bench.inquire(&case)?;
        console::print(&shardstorm_reports::explain(&case, &inquiry, &bench.try_remedies(&case)))?;
        Ok(Exit::Success)
    }
}
