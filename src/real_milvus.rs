//! The options and the refusals of the commands that can run real Milvus.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use clap::Args;
use shardstorm_chaos::Runner;
use shardstorm_live::{Installation, refusal};
use shardstorm_scenarios::Schedule;
use shardstorm_types::{Behavior, Bytes, EngineKind};

use crate::exit::{Exit, Failure};
use crate::options::Jobs;

const FOLDER_VARIABLE: &str = "SHARDSTORM_MILVUS";
/// Each takes a minute or more, and each schedule is checked before the first begins.
pub(crate) const MOST_RUNS: NonZeroU64 = NonZeroU64::new(1000).unwrap();

#[derive(Args)]
pub(crate) struct MilvusOption {
    /// The folder that scripts/setup-milvus has filled [default: $SHARDSTORM_MILVUS]
    #[arg(long, value_name = "DIR")]
    milvus: Option<PathBuf>,
}

impl MilvusOption {
    /// `--milvus` with another engine would look like a run on real Milvus, and be none.
    pub(crate) fn refuse_if_given(&self) -> Result<(), Failure> {
        match self.milvus {
            Some(_) => Err(Failure::bad_input("--milvus goes with `--engine milvus`")),
            None => Ok(()),
        }
    }

    /// Fails unless real Milvus can run every one of the schedules here. `name` is their file's.
    pub(crate) fn start_runner(
        &self,
        jobs: &Jobs,
        name: &str,
        behavior: &Behavior,
        mut schedules: impl Iterator<Item = Schedule>,
    ) -> Result<Runner, Failure> {
        // Clusters that share the cores disturb each other's timing.
        let jobs = jobs.or(NonZeroUsize::MIN);
        let spare = spare_memory()?.scaled(1.0 / jobs.count() as f64);
        if let Some(why) = schedules.find_map(|schedule| refusal(&schedule, behavior, spare)) {
            return Err(Failure::bad_input(format!(
                "`{name}` has what real Milvus cannot be run with: {why}"
            )));
        }
        let folder =
            self.milvus.clone().or_else(|| std::env::var_os(FOLDER_VARIABLE).map(PathBuf::from));
        let folder = folder.ok_or_else(|| {
            Failure::bad_input(format!("real Milvus needs --milvus DIR or {FOLDER_VARIABLE}; `scripts/setup-milvus DIR` fills that folder"))
        })?;
        let program =
            std::env::current_exe().map_err(|error| Failure::new(Exit::RigFailed, error))?;
        let installation = Installation::open(&folder, &program).map_err(Failure::bad_input)?;
        Ok(jobs.start_runner()?.with_milvus(installation))
    }
}

/// For the commands that cannot run it.
pub(crate) fn refuse(engine: EngineKind) -> Result<(), Failure> {
    match engine {
        EngineKind::Milvus => Err(Failure::bad_input(
            "only `run`, `replay` and `calibrate` run real Milvus; use `--engine turmoil-net`",
        )),
        _ => Ok(()),
    }
}

fn spare_memory() -> Result<Bytes, Failure> {
    let table = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let line =
        table.lines().find_map(|line| line.strip_prefix("MemAvailable:")?.strip_suffix("kB"));
    let kib = line.and_then(|number| number.trim().parse::<u64>().ok());
    kib.map(|kib| Bytes(kib << 10))
        .ok_or_else(|| Failure::bad_input("real Milvus runs only on Linux"))
}
