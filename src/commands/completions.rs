use clap::{Args, Command};
use clap_complete::Shell;

use crate::console;
use crate::exit::{Exit, Failure};

/// Print a shell's completions
#[derive(Args)]
#[command(after_help = "Example:\n  source <(shardstorm completions bash)")]
pub(crate) struct Completions {
    shell: Shell,
}

impl Completions {
    pub(crate) fn execute(self, mut command: Command) -> Result<Exit, Failure> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "shardstorm", &mut script);
        console::print(&String::from_utf8_lossy(&script))?;
        Ok(Exit::Success)
    }
}
