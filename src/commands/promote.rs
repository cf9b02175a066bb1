use std::path::{Path, PathBuf};

use clap::Args;
use shardstorm_chaos::Progress;
use shardstorm_chaos::cases::{CaseError, is_stale, promote};
use shardstorm_reports::{Content, Guard, NamedFile, prepare_folder, without_seal};
use shardstorm_scenarios::{CaseFile, CaseStatus, has_comments};

use crate::exit::{Exit, Failure};
use crate::options::RunOptions;
use crate::progress::Bar;
use crate::shrinking::announce;

/// Shrink a case, look for its cure, and file it as a regression
#[derive(Args)]
#[command(after_help = "Example:\n  shardstorm promote found.toml --to regressions")]
pub(crate) struct Promote {
    /// The path of a case file, or a built-in case's name
    case: PathBuf,
    /// The folder of regressions
    #[arg(long, value_name = "DIR")]
    to: PathBuf,
    /// An open case must still fail, and a fixed one must pass
    #[arg(long, value_name = "open|fixed", default_value = "open", value_parser = status)]
    status: CaseStatus,
    #[command(flatten)]
    run: RunOptions,
}

fn status(name: &str) -> Result<CaseStatus, &'static str> {
    name.parse().map_err(|_| "choose from `open`, `fixed`")
}

impl Promote {
    pub(crate) fn execute(self) -> Result<Exit, Failure> {
        let file = self.run.repeatable_case(&self.case)?;
        prepare_folder(&self.to)?;
        let runner = self.run.jobs.start_runner()?;
        if is_stale(&runner, &file)? {
            return Err(CaseError::Stale.into());
        }
        let bar = Bar::start(None);
        let watch = |progress| bar.show(Progress::Shrinking(file.case().claim, progress));
        let filed = promote(&runner, file.case(), self.status, watch)?;
        drop(bar);
        if !filed.is_minimal {
            return Err(Failure::new(Exit::Interrupted, "interrupted, so nothing was filed"));
        }
        // A different case of the same finding is not overwritten.
        let slug = filed.case.claim.slug();
        let names =
            [format!("{slug}.toml")].into_iter().chain((2..).map(|n| format!("{slug}-{n}.toml")));
        let is_filed =
            |path: &Path| CaseFile::open(path).is_ok_and(|there| *there.case() == filed.case);
        let is_free = |path: &PathBuf| !path.exists() || is_filed(path);
        let path = names.map(|name| self.to.join(name)).find(is_free).expect("the names never end");
        if path.exists() {
            return announce(
                file.case(),
                &filed,
                format!("It is filed already, as {}, which keeps its own comments", path.display()),
            );
        }
        let (guard, source) = (Guard::reading(file.path()), without_seal(file.text()));
        let output = NamedFile::claim(&path, Content::Case, &guard)?;
        if has_comments(source) {
            output.write_as_the_users(&filed.case.with_comments_of(source))?;
        } else {
            output.write(|out| write!(out, "{}", filed.case))?;
        }
        announce(file.case(), &filed, format!("Wrote {}", path.display()))
    }
}
