//! Opens a stored result.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use shardstorm_chaos::cases::Regression;
use shardstorm_chaos::sweep::{Dossier, FORMAT, Summary};
use shardstorm_scenarios::{CaseFile, read_text};

use super::{FolderError, SUMMARY};

/// `T` is a [`Summary`], or a [`Dossier`] if the cases were read too.
#[derive(Debug)]
pub enum Stored<T> {
    Sweep(T),
    Regression(Regression),
}

/// What can be read of a summary of any format.
#[derive(Deserialize)]
struct Head {
    format: u32,
    cases: Option<IgnoredAny>,
}

pub fn read_summary(folder: &Path) -> Result<Stored<Summary>, FolderError> {
    let file = folder.join(SUMMARY);
    if !file.is_file() {
        let why = format!("is not a folder with a `{SUMMARY}` in it");
        return Err(FolderError::Unreadable { file: folder.to_owned(), why });
    }
    let text = read_text(&file)?;
    let unreadable = |why| FolderError::Unreadable { file: file.clone(), why };
    let damaged = |error: serde_json::Error| match error.is_eof() {
        true => unreadable(format!("is cut short: {error}")),
        false => unreadable(format!("is damaged, or is not shardstorm's: {error}")),
    };
    let head: Head = serde_json::from_str(&text).map_err(damaged)?;
    if head.format > FORMAT {
        let why = format!("has format {}, and this build reads {FORMAT}", head.format);
        return Err(unreadable(why + "; use a newer shardstorm"));
    }
    if head.cases.is_some() {
        return serde_json::from_str(&text).map(Stored::Regression).map_err(damaged);
    }
    let summary: Summary = serde_json::from_str(&text).map_err(damaged)?;
    match summary.flaw() {
        Some(flaw) => Err(unreadable(format!("is damaged: {flaw}"))),
        None => Ok(Stored::Sweep(summary)),
    }
}

pub fn read_folder(folder: &Path) -> Result<Stored<Dossier>, FolderError> {
    let summary = match read_summary(folder)? {
        Stored::Sweep(summary) => summary,
        Stored::Regression(regression) => return Ok(Stored::Regression(regression)),
    };
    let cases = BTreeSet::from_iter(summary.case_paths())
        .into_iter()
        .map(|path| Ok((path.to_owned(), CaseFile::open(&folder.join(path))?.case().clone())));
    let cases = cases.collect::<Result<_, FolderError>>()?;
    Ok(Stored::Sweep(Dossier { summary, cases }))
}
