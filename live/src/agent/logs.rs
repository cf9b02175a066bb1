//! Packs the logs of Milvus's processes as its `export-milvus-log.sh` does.

use std::fs::{self, File};
use std::io::{self, Read};

use flate2::Compression;
use flate2::write::GzEncoder;

use super::namespace::WORK;
use super::process::{CONFIGS, LOG};

/// A `.tar.gz` with a file for each process, also for those that have ended.
pub(super) fn archive() -> io::Result<Vec<u8>> {
    let mut folders = fs::read_dir(WORK)?.collect::<io::Result<Vec<_>>>()?;
    folders.retain(|folder| folder.path().join(CONFIGS).is_dir());
    folders.sort_by_key(fs::DirEntry::file_name);
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for folder in folders {
        let log = File::open(folder.path().join(LOG))?;
        // The process may still be writing.
        let length = log.metadata()?.len();
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o644);
        header.set_size(length);
        let name = format!("milvus-log/pod_log/{}.log", folder.file_name().display());
        archive.append_data(&mut header, name, log.take(length))?;
    }
    archive.into_inner()?.finish()
}
