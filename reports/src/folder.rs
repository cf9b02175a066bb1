//! The output folder. No name from a scenario is ever part of a path in it.

use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, Write};
use std::path::{Path, PathBuf};

use shardstorm_chaos::sweep::Summary;

const SUMMARY: &str = "summary.json";
/// Written first and then renamed, so that a reader never sees half a summary.
const DRAFT: &str = ".summary.json.draft";

#[derive(Debug, thiserror::Error)]
pub enum FolderError {
    #[error(
        "`{folder}` holds `{file}`, which is not shardstorm's; give --out a new or empty folder"
    )]
    Occupied { folder: PathBuf, file: PathBuf },
    #[error("cannot write to `{folder}`: {source}")]
    Unwritable { folder: PathBuf, source: io::Error },
}

/// A folder that has proved writable and holds nothing of anyone else's.
#[derive(Debug)]
pub struct OutputFolder {
    path: PathBuf,
}

impl OutputFolder {
    /// Takes a folder that is new, is empty, or holds only an earlier summary.
    ///
    /// That summary is removed now. If it stayed and this command died, a script would take the
    /// old verdict for the new one.
    pub fn claim(path: &Path) -> Result<Self, FolderError> {
        let unwritable = |source| FolderError::Unwritable { folder: path.to_owned(), source };
        fs::create_dir_all(path).map_err(unwritable)?;
        for entry in fs::read_dir(path).map_err(unwritable)? {
            let entry = entry.map_err(unwritable)?;
            let (file, is_plain) =
                (entry.file_name(), entry.file_type().map_err(unwritable)?.is_file());
            if !(is_plain && (file == DRAFT || (file == SUMMARY && is_summary(&entry.path())))) {
                return Err(FolderError::Occupied { folder: path.to_owned(), file: file.into() });
            }
        }
        let draft = path.join(DRAFT);
        fs::write(&draft, "probe").and_then(|()| fs::remove_file(&draft)).map_err(unwritable)?;
        match fs::remove_file(path.join(SUMMARY)) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(unwritable(error)),
            _ => Ok(Self { path: path.to_owned() }),
        }
    }

    /// Makes `parent/0001`, or the number after the highest that is there.
    pub fn create_under(parent: &Path) -> Result<Self, FolderError> {
        let unwritable = |source| FolderError::Unwritable { folder: parent.to_owned(), source };
        fs::create_dir_all(parent).map_err(unwritable)?;
        let entries = fs::read_dir(parent).map_err(unwritable)?;
        let numbers =
            entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<u32>().ok());
        let mut number = u64::from(numbers.max().unwrap_or(0));
        loop {
            number += 1;
            let path = parent.join(format!("{number:04}"));
            match fs::create_dir(&path) {
                Ok(()) => return Self::claim(&path),
                // Another command took this number just now.
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(unwritable(error)),
            }
        }
    }

    /// Returns the path of `summary.json`.
    pub fn write(&self, summary: &Summary) -> Result<PathBuf, FolderError> {
        let (draft, path) = (self.path.join(DRAFT), self.path.join(SUMMARY));
        let write = || {
            let mut file = File::create(&draft)?;
            file.write_all(json(summary).as_bytes())?;
            file.sync_all()?;
            fs::rename(&draft, &path)
        };
        write().map_err(|source| FolderError::Unwritable { folder: self.path.clone(), source })?;
        Ok(path)
    }
}

fn is_summary(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| serde_json::from_reader::<_, Summary>(BufReader::new(file)).is_ok())
}

/// The text of `summary.json`.
pub fn json(summary: &Summary) -> String {
    serde_json::to_string_pretty(summary).expect("every key of a summary is text") + "\n"
}

#[cfg(test)]
mod tests {
    use shardstorm_chaos::sweep::{SweepVerdict, Timing};

    use super::*;

    fn summary() -> Summary {
        Summary {
            format: 1,
            version: "0.1.0".to_owned(),
            verdict: SweepVerdict::Pass,
            partial: false,
            sources: [].into(),
            results: vec![Default::default()],
            timing: Timing { wall_s: 1.0, cpu_s: 2.0 },
        }
    }

    #[test]
    fn an_earlier_summary_gives_way_before_the_work_starts() {
        let folder = tempfile::tempdir().unwrap();
        let path = OutputFolder::claim(folder.path()).unwrap().write(&summary()).unwrap();
        assert_eq!(fs::read_to_string(path).unwrap(), json(&summary()));
        OutputFolder::claim(folder.path()).unwrap();
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }

    #[test]
    fn other_files_are_left_alone_even_under_our_name() {
        for name in ["notes.txt", SUMMARY] {
            let folder = tempfile::tempdir().unwrap();
            fs::write(folder.path().join(name), "{}").unwrap();
            let refusal = OutputFolder::claim(folder.path());
            assert!(matches!(refusal, Err(FolderError::Occupied { .. })), "{refusal:?}");
            assert_eq!(fs::read_to_string(folder.path().join(name)).unwrap(), "{}");
        }
    }

    #[test]
    fn new_folders_count_on_from_the_highest() {
        let parent = tempfile::tempdir().unwrap();
        fs::create_dir(parent.path().join("0041")).unwrap();
        assert_eq!(
            OutputFolder::create_under(parent.path()).unwrap().path,
            parent.path().join("0042")
        );
    }
}
