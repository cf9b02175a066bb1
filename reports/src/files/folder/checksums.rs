//! The list of what shardstorm has written to an output folder.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::layout::CHECKSUMS;
use super::unlisted;
use crate::files::guard::{Ownership, checksum, is_draft};
use crate::files::{Content, FileError};

const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Checksums {
    format: u32,
    /// The list is saved before the files are, so until the next save it has each file's checksum
    /// from both before and after. A crash in between then makes no file look edited.
    files: BTreeMap<String, Vec<String>>,
}

impl Checksums {
    /// A folder without the list gets one of the files that can be shown to be unedited.
    pub(super) fn of(folder: &Path) -> Result<Self, FileError> {
        let path = folder.join(CHECKSUMS);
        match fs::read(&path) {
            Ok(bytes) => match serde_json::from_slice::<Self>(&bytes) {
                Ok(list) if list.format == FORMAT => Ok(list),
                _ => Err(FileError::Foreign(path)),
            },
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let mut list = Self { format: FORMAT, files: BTreeMap::new() };
                for (name, is_unedited) in unlisted::files(folder) {
                    let own = is_unedited.then(|| checksum(File::open(folder.join(&name))?));
                    list.files.insert(name, own.and_then(Result::ok).into_iter().collect());
                }
                Ok(list)
            }
            Err(_) => Err(FileError::Foreign(path)),
        }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    pub(super) fn ownership(&self, folder: &Path, name: &str) -> io::Result<Ownership> {
        let path = folder.join(name);
        if !path.symlink_metadata()?.is_file() {
            return Ok(Ownership::Foreign);
        }
        if name == CHECKSUMS || is_draft(&path) {
            return Ok(Ownership::Ours);
        }
        let Some(listed) = self.files.get(name) else { return Ok(Ownership::Foreign) };
        // `shrink` may have written a night's shrunk case again.
        let is_ours = listed.contains(&checksum(File::open(&path)?)?)
            || Content::Case.ownership_of(&path)? == Ownership::Ours;
        Ok(if is_ours { Ownership::Ours } else { Ownership::Edited })
    }

    /// Notes that the file is about to hold `contents`. Returns whether it does so already.
    pub(super) fn expect(
        &mut self,
        folder: &Path,
        name: &str,
        contents: &[u8],
    ) -> io::Result<bool> {
        let new = checksum(contents)?;
        let old = File::open(folder.join(name)).and_then(checksum).ok();
        if old.as_ref() == Some(&new) {
            return Ok(true);
        }
        self.files.insert(name.to_owned(), old.into_iter().chain([new]).collect());
        Ok(false)
    }

    pub(super) fn forget(&mut self, name: &str) {
        self.files.remove(name);
    }
}
