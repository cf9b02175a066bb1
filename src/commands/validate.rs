use std::path::PathBuf;

use clap::Args;
use shardstorm_scenarios::{Override, validate};

use crate::console;
use crate::exit::{Exit, Failure};
use crate::options::note_upgrade;

/// Check scenarios, cases and lists of known findings without running them; exit 2 if one is refused
#[derive(Args)]
#[command(after_help = "Example:\n  shardstorm validate mine.toml --set cluster.nodes=2")]
pub(crate) struct Validate {
    /// Paths of files, or built-in names
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Check each with this value changed; may be repeated
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<Override>,
}

impl Validate {
    pub(crate) fn execute(self) -> Result<Exit, Failure> {
        let mut exit = Exit::Success;
        for file in &self.files {
            match validate(file, &self.set) {
                Ok(dropped) => {
                    note_upgrade(&file.to_string_lossy(), &dropped);
                    console::print_lines([format!("{}: valid", file.display())])?;
                }
                Err(error) => exit = Failure::from(error).report(),
            }
        }
        Ok(exit)
    }
}
