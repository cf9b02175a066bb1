//! Every file that a command writes, replaces or removes.
//!
//! [`Guard`] decides whether a path may be touched, and is the only code that touches one. To decide,
//! it needs to know whose the file is. A file that the user names carries a checksum of itself
//! (`seal`), and an output folder keeps those of its files in one more file (`folder`).

mod folder;
mod guard;
mod named;
mod seal;

use std::io;
use std::path::{Path, PathBuf};

pub use shardstorm_summary::Stored;

pub use self::folder::{OutputFolder, json, read_folder, read_summary, summary_path};
pub use self::guard::{Guard, prepare_folder};
pub use self::named::{NamedFile, rewrite_case};
pub use self::seal::{Content, without_seal};

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("this command reads `{0}`, which would be lost; write to another place")]
    BeingRead(PathBuf),
    #[error(
        "`{0}` has been edited, and the edit would be lost; move it, or write to another place"
    )]
    Edited(PathBuf),
    #[error(
        "`{0}` would be lost, and is not known to be an unedited output of this command; move it, or write to another place"
    )]
    Foreign(PathBuf),
    #[error(
        "`{0}` is part of unfinished work; go on with a sweep or a plan by --resume, delete its folder, or write to another place"
    )]
    Unfinished(PathBuf),
    #[error("`{0}` is a file, and this needs a folder")]
    NotAFolder(PathBuf),
    #[error("another shardstorm is writing to `{0}`")]
    InUse(PathBuf),
    #[error("cannot write to `{path}`: {source}")]
    Unwritable { path: PathBuf, source: io::Error },
    #[error("`{file}` {why}")]
    Unreadable { file: PathBuf, why: String },
    #[error(transparent)]
    BadFile(#[from] shardstorm_scenarios::Error),
}

impl FileError {
    fn unwritable(path: &Path, source: io::Error) -> Self {
        Self::Unwritable { path: path.to_owned(), source }
    }
}
