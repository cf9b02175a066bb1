use std::io::{self, IsTerminal};
use std::path::PathBuf;

use clap::Args;
use shardstorm_scenarios::Scenario;

use crate::console;
use crate::exit::{Exit, Failure};

/// Print a scenario, to read or to copy
#[derive(Args)]
#[command(after_help = "Example:\n  shardstorm show steady > mine.toml")]
pub(crate) struct Show {
    /// A built-in scenario's name, or the path of a scenario file
    scenario: PathBuf,
}

impl Show {
    pub(crate) fn execute(self) -> Result<Exit, Failure> {
        let scenario = Scenario::open(&self.scenario)?;
        // Control characters are escaped for a terminal. A file or a pipe gets an exact copy.
        if io::stdout().is_terminal() {
            console::print_lines(scenario.text().lines().map(|line| line.replace('\t', "    ")))?;
        } else {
            console::print(scenario.text())?;
        }
        Ok(Exit::Success)
    }
}
