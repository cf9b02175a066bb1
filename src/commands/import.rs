use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use shardstorm_import::{DEFAULT_BASE, Options, import};
use shardstorm_reports::{Content, Guard, NamedFile};
use shardstorm_scenarios::Scenario;

use crate::console;
use crate::description::Description;
use crate::exit::{Exit, Failure};
use crate::numbers::count;
use crate::options::time;

/// Make a scenario from a real cluster's files
#[derive(Args)]
#[command(after_help = "Example:\n  shardstorm import dumps/ values.yaml -o ours.toml")]
pub(crate) struct Import {
    /// The web UI's JSON, Milvus's YAML, Helm values, the operator's resource, a Compose file, what
    /// kubectl and pymilvus print, Chaos Mesh objects, CSVs of segments, or folders of these
    #[arg(value_name = "FILE_OR_DIR", required = true)]
    paths: Vec<PathBuf>,
    /// The scenario that gives what the files lack
    #[arg(long, value_name = "SCENARIO", default_value = DEFAULT_BASE)]
    base: PathBuf,
    /// Where the scenario goes
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The time between two snapshots of the distribution [default: from their target versions]
    #[arg(long, value_name = "TIME", value_parser = time)]
    interval: Option<Duration>,
    /// Size each segment by its rows, in place of the sizes that the files give
    #[arg(long, value_name = "BYTES", value_parser = count::<u64>(1..=u64::MAX))]
    bytes_per_row: Option<u64>,
    #[command(flatten, next_help_heading = "What the files lack")]
    description: Description,
}

impl Import {
    pub(crate) fn execute(self) -> Result<Exit, Failure> {
        let base = Scenario::open(&self.base)?;
        let options = Options {
            interval: self.interval,
            bytes_per_row: self.bytes_per_row,
            ..self.description.options()
        };
        let imported = import(&self.paths, &base, &options)?;
        let used = imported.files.iter().filter(|(_, kinds)| kinds.is_some());
        let guard = Guard::reading(used.map(|(file, _)| file)).and(base.file());
        NamedFile::claim(&self.output, Content::Scenario, &guard)?
            .write(|out| out.write_all(imported.text.as_bytes()))?;
        let files = imported.files.iter().map(|(file, kinds)| {
            let kinds = kinds.as_deref().unwrap_or("not recognised, and left out");
            format!("{}: {kinds}", file.display())
        });
        console::print_lines(files.chain(imported.notes))?;
        console::wrote(&self.output);
        Ok(Exit::Success)
    }
}
