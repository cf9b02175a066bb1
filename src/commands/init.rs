use std::path::PathBuf;

use clap::Args;
use shardstorm_import::init;
use shardstorm_reports::{Content, Guard, NamedFile};

use crate::console;
use crate::description::Description;
use crate::exit::{Exit, Failure};

/// Write a scenario from a few facts about a cluster
#[derive(Args)]
#[command(
    after_help = "Example:\n  shardstorm init --rows 200M --dim 768 --index HNSW -o ours.toml",
    mut_arg("rows", |rows| rows.required(true))
)]
pub(crate) struct Init {
    #[command(flatten)]
    description: Description,
    /// Where the scenario goes
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

impl Init {
    pub(crate) fn execute(self) -> Result<Exit, Failure> {
        let description = &self.description;
        let (text, notes) =
            init(&description.data(), description.fleet(), description.milvus_version)?;
        NamedFile::claim(&self.output, Content::Scenario, &Guard::default())?
            .write(|out| out.write_all(text.as_bytes()))?;
        let path = self.output.display();
        let next = format!("Check what it marks as assumed, and then: shardstorm plan {path}");
        console::print_lines(notes.into_iter().chain([next]))?;
        console::wrote(&self.output);
        Ok(Exit::Success)
    }
}
