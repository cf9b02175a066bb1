//! The output folder. No name from a scenario is ever part of a path in it.

mod checksums;
mod layout;
mod read;
#[cfg(test)]
mod tests;
mod unlisted;

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use shardstorm_planner::Trials;
use shardstorm_scenarios::Case;
use shardstorm_summary::diagnosis::DiagnosisOutput;
use shardstorm_summary::plan::PlanOutput;
use shardstorm_summary::trend::Trend;
use shardstorm_summary::{
    CASES_FOLDER, Regression, Stored, StoredOutput, SweepOutput, is_case_path,
};
use shardstorm_types::Seed;

use self::checksums::Checksums;
pub use self::layout::json;
use self::layout::{CHECKSUMS, Files, JUNIT, RENDERED, REPORT, SUCCESSOR, SUMMARY};
use self::layout::{KEPT, TREND_TABLE, TRIALS};
pub use self::read::{read_folder, read_summary, summary_path};
use super::guard::{Ownership, Permit, prepare_folder};
use super::{FileError, Guard};
use crate::diagnosis;
use crate::sweep::{Rerun, Stories, reruns};

/// A folder that has proved writable, and that no other command is writing to.
#[derive(Debug)]
pub struct OutputFolder {
    path: PathBuf,
    guard: Guard,
    checksums: Checksums,
    /// The cases that are on disk, so that a checkpoint writes only those that changed.
    written: BTreeMap<String, Case>,
    _lock: Option<File>,
}

impl OutputFolder {
    /// Takes a folder that is new, is empty, or holds nothing but a finished, unedited result.
    ///
    /// That result is removed now. If it stayed and this command died, a script would take the
    /// old verdict for the new one.
    pub fn claim(path: &Path, guard: Guard) -> Result<Self, FileError> {
        let mut folder = Self::open(path, guard)?;
        if path.join(SUCCESSOR).join(SUMMARY).exists() {
            return Err(FileError::Unfinished(path.join(SUCCESSOR)));
        }
        folder.check_whole()?;
        folder.clear()?;
        Ok(folder)
    }

    /// Takes a folder whose result is this command's baseline, and so stays until
    /// [`Self::replace_by`] has a whole one for its place.
    pub fn claim_later(path: &Path, guard: Guard) -> Result<Self, FileError> {
        let folder = Self::open(path, guard)?;
        folder.check_whole()?;
        Ok(folder)
    }

    /// Where the result that is to replace the one in `folder` is kept until it is whole.
    pub fn successor_of(folder: &Path) -> PathBuf {
        folder.join(SUCCESSOR)
    }

    /// Takes a folder to go on with the result that is in it, if there is one.
    pub fn resume(path: &Path, guard: Guard) -> Result<(Self, Option<StoredOutput>), FileError> {
        if !path.join(SUMMARY).exists() {
            return Ok((Self::claim(path, guard)?, None));
        }
        let mut folder = Self::open(path, guard)?;
        let stored = read_folder(path)?;
        // The work may replace any of these, and should not fail for that only at its end.
        for name in folder.checksums.names().chain([SUMMARY]) {
            let _ = folder.permit(&path.join(name), name)?;
        }
        folder.written = stored.cases().cloned().unwrap_or_default();
        Ok((folder, Some(stored)))
    }

    /// Writes again what is made from a folder's summary and cases, which it only reads. Returns the
    /// path of the main file, unless the result has none that can be made again.
    pub fn render_again(
        path: &Path,
        stories: impl FnOnce(&[Rerun<'_>]) -> Stories,
    ) -> Result<Option<PathBuf>, FileError> {
        let mut folder = Self::open(path, Guard::reading([summary_path(path)]))?;
        let (files, main) = match read_folder(path)? {
            Stored::Sweep(output) => {
                (layout::rendered_sweep(&output, &stories(&reruns(&output))), REPORT)
            }
            Stored::Diagnosis(output) => (
                layout::rendered_diagnosis(&output.summary, &stories(&diagnosis::reruns(&output))),
                REPORT,
            ),
            Stored::Plan(output) => (layout::rendered_plan(&output.summary), REPORT),
            Stored::Regression(regression) => (layout::rendered_regression(&regression), JUNIT),
            Stored::Trend(_) => return Ok(None),
        };
        folder.write(files)?;
        Ok(Some(path.join(main)))
    }

    /// Makes `parent/0001`, or the number after the highest that is there.
    pub fn create_under(parent: &Path, guard: Guard) -> Result<Self, FileError> {
        let unwritable = |source| FileError::unwritable(parent, source);
        fs::create_dir_all(parent).map_err(unwritable)?;
        let mut number = highest_number(parent).unwrap_or(0);
        loop {
            number += 1;
            let path = parent.join(format!("{number:04}"));
            match fs::create_dir(&path) {
                Ok(()) => return Self::claim(&path, guard),
                // Another command took this number just now.
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(unwritable(error)),
            }
        }
    }

    /// The last folder that [`Self::create_under`] made.
    pub fn newest_under(parent: &Path) -> Option<PathBuf> {
        Some(parent.join(format!("{:04}", highest_number(parent)?)))
    }

    fn open(path: &Path, guard: Guard) -> Result<Self, FileError> {
        prepare_folder(path)?;
        // If the system cannot lock a folder, the work goes on without the lock.
        let lock = File::open(path).ok();
        if let Some(Err(TryLockError::WouldBlock)) = lock.as_ref().map(File::try_lock) {
            return Err(FileError::InUse(path.to_owned()));
        }
        let checksums = Checksums::of(path)?;
        Ok(Self { path: path.to_owned(), guard, checksums, written: BTreeMap::new(), _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes all that is needed to go on, to merge and to render.
    pub fn save(&mut self, output: &SweepOutput) -> Result<(), FileError> {
        // They were made from an earlier summary, and would now be wrong.
        self.remove(&RENDERED)?;
        self.save_result(&output.cases, json(&output.summary.tagged()))
    }

    /// Returns the path of the report.
    pub fn render(
        &mut self,
        output: &SweepOutput,
        stories: &Stories,
    ) -> Result<PathBuf, FileError> {
        self.write(layout::rendered_sweep(output, stories))?;
        Ok(self.path.join(REPORT))
    }

    /// Each is the `.tar.gz` of one run on real Milvus.
    pub fn save_milvus_logs(&mut self, logs: BTreeMap<Seed, Vec<u8>>) -> Result<(), FileError> {
        let named = |(seed, archive)| (format!("milvus-log-{seed}.tar.gz"), archive);
        self.write(logs.into_iter().map(named).collect())
    }

    /// Saves the output that `successor` holds, in place of this folder's result.
    pub fn replace_by(
        &mut self,
        successor: &mut Self,
        output: &SweepOutput,
    ) -> Result<(), FileError> {
        self.check_whole()?;
        self.save(output)?;
        successor.clear()?;
        // These stay only if the user has put something there.
        let _ = fs::remove_dir(successor.path.join(CASES_FOLDER));
        let _ = fs::remove_dir(&successor.path);
        Ok(())
    }

    /// Returns the path of the report.
    pub fn save_plan(&mut self, output: &PlanOutput) -> Result<PathBuf, FileError> {
        self.save_result(&output.cases, json(&output.summary.tagged()))?;
        self.write(layout::rendered_plan(&output.summary))?;
        if !output.summary.partial {
            self.remove(&[TRIALS])?;
        }
        Ok(self.path.join(REPORT))
    }

    /// Returns the path of the report.
    pub fn save_diagnosis(
        &mut self,
        output: &DiagnosisOutput,
        stories: &Stories,
    ) -> Result<PathBuf, FileError> {
        self.save_result(&output.cases, json(&output.summary.tagged()))?;
        self.write(layout::rendered_diagnosis(&output.summary, stories))?;
        Ok(self.path.join(REPORT))
    }

    pub fn save_trials(&mut self, trials: &Trials) -> Result<(), FileError> {
        self.write(vec![(TRIALS.to_owned(), json(&trials.to_saved()).into())])
    }

    /// Only the build that saved them may read them, since another's runs may differ.
    pub fn saved_trials(&self) -> Result<Trials, FileError> {
        let file = self.path.join(TRIALS);
        if file.exists() { read::read_trials(&file) } else { Ok(Trials::default()) }
    }

    /// Returns the path of the report.
    pub fn save_trend(&mut self, trend: &Trend) -> Result<PathBuf, FileError> {
        self.write(vec![
            (SUMMARY.to_owned(), json(&trend.summary.tagged()).into()),
            (TREND_TABLE.to_owned(), crate::trend::csv(trend)),
            (REPORT.to_owned(), crate::trend::page(trend).into()),
        ])?;
        Ok(self.path.join(REPORT))
    }

    /// Returns the path of the JUnit file.
    pub fn save_regression(&mut self, regression: &Regression) -> Result<PathBuf, FileError> {
        let summary = vec![(SUMMARY.to_owned(), json(&regression.tagged()).into())];
        self.write([summary, layout::rendered_regression(regression)].concat())?;
        Ok(self.path.join(JUNIT))
    }

    /// The cases come first, so that the summary on disk never names one that is not there.
    fn save_result(
        &mut self,
        cases: &BTreeMap<String, Case>,
        summary: String,
    ) -> Result<(), FileError> {
        fs::create_dir_all(self.path.join(CASES_FOLDER)).map_err(|error| self.unwritable(error))?;
        let changed = cases.iter().filter(|&(name, case)| self.written.get(name) != Some(case));
        let changed: Vec<_> = changed.collect();
        let texts = changed.iter().map(|&(name, case)| (name.clone(), case.to_string().into()));
        self.write(texts.chain([(SUMMARY.to_owned(), summary.into())]).collect())?;
        self.written.extend(changed.into_iter().map(|(name, case)| (name.clone(), case.clone())));
        let is_dropped = |name: &&str| is_case_path(name) && !cases.contains_key(*name);
        let dropped: Vec<_> =
            self.checksums.names().filter(is_dropped).map(str::to_owned).collect();
        self.remove(&dropped)
    }

    fn permit<'a>(&self, path: &'a Path, name: &str) -> Result<Permit<'a>, FileError> {
        self.guard.permit(path, || self.checksums.ownership(&self.path, name))
    }

    /// Fails unless all that is in the folder may be removed. A successor is a folder of its own.
    fn check_whole(&self) -> Result<(), FileError> {
        let _ =
            self.guard.permit(&summary_path(&self.path), || match read_summary(&self.path) {
                Ok(stored) if stored.is_partial() => Ok(Ownership::Unfinished),
                Ok(_) => self.checksums.ownership(&self.path, SUMMARY),
                // It may be a later release's, and unfinished.
                Err(_) => Ok(Ownership::Foreign),
            })?;
        self.names()?.iter().try_for_each(|name| self.permit(&self.path.join(name), name).map(drop))
    }

    fn names(&self) -> Result<Vec<String>, FileError> {
        let listed = layout::list(&self.path).map_err(|error| self.unwritable(error))?;
        let is_apart =
            |name: &str| [SUCCESSOR, KEPT].contains(&name) && self.path.join(name).is_dir();
        Ok(listed.into_iter().filter(|name| !is_apart(name)).collect())
    }

    /// The checksums go last, since they are what shows that the others are ours.
    fn clear(&mut self) -> Result<(), FileError> {
        let mut names = self.names()?;
        names.retain(|name| name != CHECKSUMS);
        self.remove(&names)?;
        self.remove(&[CHECKSUMS])
    }

    /// Writes all the files, or none if one may not be replaced.
    fn write(&mut self, files: Files) -> Result<(), FileError> {
        let paths: Vec<_> = files.iter().map(|(name, _)| self.path.join(name)).collect();
        let permits = paths.iter().zip(&files).map(|(path, (name, _))| self.permit(path, name));
        let permits = permits.collect::<Result<Vec<_>, _>>()?;
        let mut pending = Vec::new();
        for (permit, (name, contents)) in permits.into_iter().zip(&files) {
            let is_there = self.checksums.expect(&self.path, name, contents);
            if !is_there.map_err(|error| self.unwritable(error))? {
                pending.push((permit, contents));
            }
        }
        if !pending.is_empty() {
            self.save_checksums()?;
        }
        pending.into_iter().try_for_each(|(permit, contents)| self.put(permit, contents))
    }

    /// Every change to the folder begins with this.
    fn save_checksums(&self) -> Result<(), FileError> {
        if !self.path.join(CHECKSUMS).exists() {
            self.keep_copies().map_err(|error| self.unwritable(error))?;
        }
        self.put(
            self.permit(&self.path.join(CHECKSUMS), CHECKSUMS)?,
            json(&self.checksums).as_bytes(),
        )
    }

    /// Without checksums, a file only seems to be unedited. A copy makes sure that no edit is lost.
    fn keep_copies(&self) -> io::Result<()> {
        let parent = self.path.join(KEPT);
        let kept = parent.join((highest_number(&parent).unwrap_or(0) + 1).to_string());
        for name in self.checksums.names().filter(|name| self.path.join(name).is_file()) {
            let copy = kept.join(name);
            fs::create_dir_all(copy.parent().expect("it is in a folder"))?;
            fs::copy(self.path.join(name), copy)?;
        }
        Ok(())
    }

    fn put(&self, permit: Permit<'_>, contents: &[u8]) -> Result<(), FileError> {
        let written = permit.replace(|file| file.write_all(contents));
        written.map_err(|error| self.unwritable(error))
    }

    fn remove(&mut self, names: &[impl AsRef<str>]) -> Result<(), FileError> {
        if !self.path.join(CHECKSUMS).exists() && self.checksums.names().next().is_some() {
            self.save_checksums()?;
        }
        for name in names.iter().map(AsRef::as_ref) {
            let path = self.path.join(name);
            self.permit(&path, name)?.remove().map_err(|error| self.unwritable(error))?;
            self.checksums.forget(name);
            self.written.remove(name);
        }
        Ok(())
    }

    fn unwritable(&self, source: io::Error) -> FileError {
        FileError::unwritable(&self.path, source)
    }
}

/// The output folder whose result has this case, the case's name in it, and that result.
fn result_with(case: &Path) -> Option<(PathBuf, String, Stored)> {
    let case = case.canonicalize().ok()?;
    let folder = case.parent()?.parent()?;
    let name = case.strip_prefix(folder).ok()?.to_str().filter(|name| is_case_path(name))?;
    let stored = read_summary(folder).ok().filter(|stored| stored.case_paths().contains(name))?;
    Some((folder.to_owned(), name.to_owned(), stored))
}

pub(super) fn holds_unfinished_case(path: &Path) -> bool {
    result_with(path).is_some_and(|(_, _, stored)| stored.is_partial())
}

/// `None` for a file that is not one of a result's cases.
pub(super) fn ownership_of_case(path: &Path) -> Option<Ownership> {
    let (folder, name, stored) = result_with(path)?;
    if stored.is_partial() {
        return Some(Ownership::Unfinished);
    }
    Checksums::of(&folder).ok()?.ownership(&folder, &name).ok()
}

fn highest_number(parent: &Path) -> Option<u64> {
    let entries = fs::read_dir(parent).ok()?;
    let numbers = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<u32>().ok());
    numbers.max().map(u64::from)
}
