use std::path::{Path, PathBuf};

use clap::Args;
use shardstorm_reports::{Guard, read_folder, summary_path};
use shardstorm_scenarios::Known;
use shardstorm_summary::night::rejudge;
use shardstorm_summary::{Merged, SweepOutput, merge};

use crate::exit::{Exit, Failure};
use crate::options::{Jobs, NightOptions, Output};
use crate::sweeping::{self, SweepFolder, is_same_folder};

/// Join the parts of a run, a comparison or a night; exit as that command would
#[derive(Args)]
#[command(after_help = "Example:\n  shardstorm merge part-1 part-2 --out whole")]
pub(crate) struct Merge {
    /// The parts' output folders
    #[arg(value_name = "DIR", required = true)]
    parts: Vec<PathBuf>,
    #[command(flatten)]
    night: NightOptions,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    output: Output,
}

impl Merge {
    pub(crate) fn execute(self) -> Result<Exit, Failure> {
        let mut guard = Guard::reading(&self.night.known);
        let mut parts = Vec::new();
        for path in &self.parts {
            let part = sweeping::of_sweep(read_folder(path)?, path)?;
            guard =
                guard.and([summary_path(path)]).and(part.cases.keys().map(|case| path.join(case)));
            parts.push((path.display().to_string(), part));
        }
        let Merged { mut output, unfinished } = merge(parts).map_err(Failure::bad_input)?;
        self.judge(&mut output)?;
        let parts = &output.summary.request.parts;
        let missing =
            parts.missing().into_iter().map(|part| format!("part {part}/{} is missing", parts.of));
        let gaps = missing.chain(unfinished.iter().map(|name| format!("`{name}` is unfinished")));
        let gaps = gaps.collect::<Vec<_>>().join(", ");
        let partial = |outcome| Failure::bad_input(format!("{gaps}, so {outcome}"));
        let rules = output.summary.request.rules.as_ref();
        let baseline = rules.and_then(|rules| rules.baseline.as_deref()).map(Path::new);
        let out_and_baseline = self.output.out.as_deref().zip(baseline);
        if !gaps.is_empty() && out_and_baseline.is_some_and(|(out, own)| is_same_folder(out, own)) {
            return Err(partial("the result would be partial, and the baseline stays"));
        }
        let runner = self.jobs.start_runner()?;
        let folder = SweepFolder::open(&self.output, false, guard, baseline)?;
        match folder.deliver(&output, &self.output, &runner)? {
            exit if gaps.is_empty() || exit == Exit::Interrupted => Ok(exit),
            _ => Err(partial("the result is partial")),
        }
    }

    /// A night is judged by its parts' options, and by these on top.
    fn judge(&self, output: &mut SweepOutput) -> Result<(), Failure> {
        let NightOptions { known, baseline, fail_on } = &self.night;
        let Some(rules) = &mut output.summary.request.rules else {
            if known.is_none() && baseline.is_none() && fail_on.is_empty() {
                return Ok(());
            }
            let message = "--known, --baseline and --fail-on are only for the parts of `nightly`";
            return Err(Failure::bad_input(message));
        };
        if let Some(path) = known {
            rules.known = Known::open_all(path)?;
        }
        if let Some(path) = baseline {
            rules.baseline = Some(path.to_string_lossy().into_owned());
        }
        rules.fail_on.extend(fail_on);
        let baseline = sweeping::baseline(rules.baseline.as_deref().map(Path::new))?;
        rejudge(output, baseline.as_ref());
        Ok(())
    }
}
