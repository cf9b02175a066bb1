//! `nightly --history DIR`: a folder for each night, named by its date, and one for the trend.

use std::path::{Path, PathBuf};
use std::{fs, io};

use shardstorm_reports::{Guard, OutputFolder, read_summary, summary_path};
use shardstorm_scenarios::Date;
use shardstorm_summary::trend::Trend;

use crate::exit::Failure;
use crate::sweeping;

const TREND: &str = "trend";
/// The trend reads each night twice, so it takes only so many.
const MOST_NIGHTS: usize = 60;

pub(crate) struct History<'a>(pub(crate) &'a Path);

impl History<'_> {
    /// The oldest first. A second night of one day is called `DATE-2`.
    fn nights(&self) -> Result<Vec<PathBuf>, Failure> {
        let entries = match fs::read_dir(self.0).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
            Ok(entries) => entries,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            Err(error) => {
                return Err(Failure::bad_input(format!(
                    "cannot read `{}`: {error}",
                    self.0.display()
                )));
            }
        };
        let named = entries
            .iter()
            .filter_map(|entry| Some((place_of(entry.file_name().to_str()?)?, entry.path())));
        let mut named: Vec<_> = named.collect();
        named.sort();
        Ok(named.into_iter().map(|(_, path)| path).collect())
    }

    /// Of the nights that did all their work, the newest first.
    fn whole_nights(&self) -> Result<impl Iterator<Item = Result<PathBuf, Failure>>, Failure> {
        let stored = self.nights()?.into_iter().rev().filter(|path| summary_path(path).exists());
        Ok(stored.filter_map(|path| match read_summary(&path) {
            Ok(stored) => (!stored.is_partial()).then_some(Ok(path)),
            Err(error) => Some(Err(error.into())),
        }))
    }

    pub(crate) fn last_night(&self) -> Result<Option<PathBuf>, Failure> {
        self.whole_nights()?.next().transpose()
    }

    /// A new folder, or to resume, the newest one if its night is unfinished.
    pub(crate) fn tonight(&self, date: &Date, resumes: bool) -> Result<PathBuf, Failure> {
        let is_unfinished = |path: &PathBuf| read_summary(path).is_ok_and(|own| own.is_partial());
        if let Some(unfinished) = self.nights()?.pop().filter(|path| resumes && is_unfinished(path))
        {
            return Ok(unfinished);
        }
        let names = [date.to_string()].into_iter().chain((2..).map(|nth| format!("{date}-{nth}")));
        Ok(names
            .map(|name| self.0.join(name))
            .find(|path| !path.exists())
            .expect("the names never end"))
    }

    pub(crate) fn keep_trend(&self) -> Result<(), Failure> {
        let nights = self.whole_nights()?.take(MOST_NIGHTS).collect::<Result<Vec<_>, _>>()?;
        let names: Vec<_> =
            nights.iter().rev().map(|path| path.to_string_lossy().into_owned()).collect();
        if !names.is_empty() {
            let trend = trend_of(&names)?;
            let guard = Guard::reading(nights.iter().map(|night| summary_path(night)));
            OutputFolder::claim(&self.0.join(TREND), guard)?.save_trend(&trend)?;
        }
        Ok(())
    }
}

pub(crate) fn trend_of(nights: &[String]) -> Result<Trend, Failure> {
    Trend::of(nights, sweeping::origin(), |folder| {
        let path = Path::new(folder);
        let summary = sweeping::of_sweep(read_summary(path)?, path)?;
        let Some(date) = summary.date().cloned() else {
            let message = format!(
                "`{folder}` holds the result of `{}`, which is not a night",
                summary.request.kind
            );
            return Err(Failure::bad_input(message));
        };
        Ok((date, summary))
    })
}

/// `None` for a name that no night has.
fn place_of(name: &str) -> Option<(Date, u32)> {
    let (date, rest) = name.split_at_checked("2027-01-02".len())?;
    let nth = if rest.is_empty() { 1 } else { rest.strip_prefix('-')?.parse().ok()? };
    Some((Date::try_from(date.to_owned()).ok()?, nth))
}
