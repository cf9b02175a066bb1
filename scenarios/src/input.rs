//! Checks a file that may be a scenario, a case or a list of known findings.

use std::path::Path;

use crate::case::Batches;
use crate::source::Source;
use crate::{CaseFile, Dropped, Error, FileKind, Known, Override, Scenario, library};

/// Takes a built-in name or a path, and reads a file only once, since it may be a pipe. Returns what
/// its upgrade dropped.
pub fn validate(name_or_path: &Path, changes: &[Override]) -> Result<Vec<Dropped>, Error> {
    let name = name_or_path.to_string_lossy();
    let case = |file: CaseFile| {
        if !changes.is_empty() {
            file.varied(None, changes)?;
        }
        Ok(file.dropped().to_vec())
    };
    let scenario = |scenario: Scenario| Ok(scenario.with(changes)?.dropped().to_vec());
    // A name that is both means the scenario, which takes every override that its case does.
    if CaseFile::is_built_in(&name) && library::text_of(&name).is_none() {
        return case(CaseFile::open(name_or_path)?);
    }
    if Scenario::is_name(name_or_path) {
        return scenario(Scenario::built_in(&name)?);
    }
    let source = Source::read(name_or_path, FileKind::Scenario)?;
    match meant_as(&source.text) {
        Some(FileKind::Case) => case(CaseFile::read(source, None)?),
        Some(FileKind::Known) => Known::read(&source).map(|_| Vec::new()),
        _ => scenario(Scenario::read(source)?),
    }
}

/// Only text that does not parse is judged by its looks.
fn meant_as(text: &str) -> Option<FileKind> {
    let Ok(document) = Batches::of(text).document() else { return FileKind::of(text) };
    let tables = [("case", FileKind::Case), ("known", FileKind::Known)];
    tables.into_iter().find_map(|(table, kind)| document.get(table).map(|_| kind))
}
