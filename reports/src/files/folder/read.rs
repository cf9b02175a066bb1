//! Opens a stored result.

use std::path::{Path, PathBuf};

use shardstorm_planner::{SavedTrials, Trials};
use shardstorm_scenarios::{CaseFile, FileKind, read_text};
use shardstorm_summary::{Stored, StoredOutput, parse_json};

use super::layout::SUMMARY;
use crate::files::FileError;

pub fn summary_path(folder: &Path) -> PathBuf {
    folder.join(SUMMARY)
}

pub fn read_summary(folder: &Path) -> Result<Stored, FileError> {
    let file = summary_path(folder);
    if !file.is_file() {
        let text =
            folder.is_file().then(|| read_text(folder, FileKind::OutputFolder)).transpose()?;
        let kind = text.as_deref().and_then(FileKind::of);
        let why = format!("is not a folder with a `{SUMMARY}` in it");
        return Err(match kind.or(folder.is_dir().then_some(FileKind::Folder)) {
            Some(kind) => {
                kind.refusal(&folder.to_string_lossy(), FileKind::OutputFolder.name()).into()
            }
            None => FileError::Unreadable { file: folder.to_owned(), why },
        });
    }
    let text = read_text(&file, FileKind::Summary)?;
    shardstorm_summary::read(&text)
        .map_err(|error| FileError::Unreadable { file, why: error.to_string() })
}

pub fn read_folder(folder: &Path) -> Result<StoredOutput, FileError> {
    let stored = read_summary(folder)?;
    let read =
        |path: &str| Ok((path.to_owned(), CaseFile::open(&folder.join(path))?.case().clone()));
    let cases = stored.case_paths().into_iter().map(read).collect::<Result<_, FileError>>()?;
    Ok(stored.with_cases(cases))
}

pub(super) fn read_trials(file: &Path) -> Result<Trials, FileError> {
    let saved = parse_json::<SavedTrials>(&read_text(file, FileKind::Json)?).map_err(|error| {
        let why = format!("{error}; delete it to make its runs again");
        FileError::Unreadable { file: file.to_owned(), why }
    });
    saved.map(Trials::from)
}
