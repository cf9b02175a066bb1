//! Makes a scenario from the files that the operator of a real cluster has.
//!
//! Each file is recognised by its content and read into [`Facts`], which `compose` writes out.
//! These files can hold secrets, so only known keys are read, and no message quotes a line.
//!
//! This crate is internal to shardstorm and has no stable API.

mod catalogue;
mod chaos_mesh;
mod churn;
mod compose;
mod config;
mod deployment;
mod description;
mod facts;
mod ids;
mod init;
mod layout;
mod one_cluster;
mod printed;
mod segment_state;
mod shapes;
mod spreadsheet;
mod table;
mod tree;
mod web;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use serde_json::Value;
use shardstorm_scenarios::{Error, FileKind, PriceList, Scenario, limits};
use shardstorm_types::{Bytes, MilvusVersion};

use self::facts::Facts;
pub use description::{Data, Fleet};
pub use init::init;

/// The base that gives only defaults. Its workloads test the rig, and are not taken over.
pub const DEFAULT_BASE: &str = "steady";
const FILE_SIZE_LIMIT: Bytes = Bytes::gib(1);

/// The cause of a refusal, with its place in the file.
type Refusal<T> = Result<T, String>;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The time between two snapshots of the distribution.
    pub interval: Option<Duration>,
    /// Sizes segments by their rows, in place of any size that the files give.
    pub bytes_per_row: Option<u64>,
    /// It wins over what the files say of one collection's schema, and fills their gaps for several.
    pub data: Data,
    /// These win over what the files say of the QueryNodes.
    pub fleet: Fleet,
    /// This wins over the release that the files name.
    pub version: Option<MilvusVersion>,
}

#[derive(Clone, Debug)]
pub struct Imported {
    /// A valid scenario.
    pub text: String,
    /// Each file, with what it was taken for, unless it was left out.
    pub files: Vec<(PathBuf, Option<String>)>,
    /// What was left out, and what to check.
    pub notes: Vec<String>,
}

/// Takes files and folders. `base` gives what they lack.
pub fn import(paths: &[PathBuf], base: &Scenario, options: &Options) -> Result<Imported, Error> {
    let mut facts = Facts { stated_version: options.version, ..Facts::default() };
    let (mut files, mut seen) = (Vec::new(), BTreeSet::new());
    // The file that each of the facts' listings comes from.
    let mut listed_in = Vec::new();
    for given in paths {
        let listed = if given.is_dir() { files_in(given, 0) } else { Ok(vec![given.clone()]) };
        for path in listed.map_err(|error| refused(given, &error.to_string()))? {
            // A table that is named twice, or that is in a named folder too, would count twice.
            let is_repeated = !seen.insert(path.canonicalize().unwrap_or(path.clone()));
            let kinds = read_file(&path, path == *given, is_repeated, &mut facts)?;
            listed_in.resize(facts.listings.len(), path.clone());
            files.push((path, kinds));
        }
    }
    if let Some(first) = paths.first().filter(|_| files.iter().all(|(_, kinds)| kinds.is_none())) {
        let kind = Some(FileKind::of_folder(first)).filter(|&kind| kind == FileKind::OutputFolder);
        return Err(unrecognised(first, kind));
    }
    ids::check(&facts.listings).map_err(|(index, why)| refused(&listed_in[index], &why))?;
    web::finish(&mut facts);
    let (text, notes) = deployment::finish(&mut facts)
        .and_then(|()| compose::compose(facts, base, options))
        .map_err(|why| Error::new(&why, None))?;
    Scenario::parse("the imported scenario", abridged(&text))?;
    Ok(Imported { text, files, notes })
}

/// Whether [`import`] takes this file. One that has the name of its kinds and is broken is an error.
pub fn recognises(path: &Path) -> Result<bool, Error> {
    Ok(read_file(path, false, false, &mut Facts::default())?.is_some())
}

/// Returns what the file was taken for. One that is not recognised is an error if it `is_named`.
fn read_file(
    path: &Path,
    is_named: bool,
    is_repeated: bool,
    facts: &mut Facts,
) -> Result<Option<String>, Error> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let must_parse =
        is_named || [".json", ".yaml", ".yml", ".csv"].iter().any(|end| name.ends_with(end));
    let text = match read(path) {
        Ok(text) => text,
        Err(why) if must_parse => return Err(refused(path, &why)),
        Err(_) => return Ok(None),
    };
    let (kind, listings) = (FileKind::of(&text), facts.listings.len());
    facts.one_cluster.begin_file();
    let kinds = match kind {
        // Some of their keys begin as Milvus's settings do.
        Some(FileKind::Summary | FileKind::Trace) => Ok(Vec::new()),
        _ => read_text_into(&name, &text, facts),
    };
    if is_repeated {
        facts.listings.truncate(listings);
    }
    match kinds {
        Ok(kinds) if !kinds.is_empty() => Ok(Some(kinds.join(", "))),
        Ok(_) if is_named => Err(unrecognised(path, kind)),
        Err(why) if must_parse => Err(refused(path, &why)),
        _ => Ok(None),
    }
}

/// Reads a CSV of machine shapes.
pub fn shapes(path: &Path) -> Result<PriceList, Error> {
    let name = path.to_string_lossy();
    let refused =
        |why: &str| Error::new(&format!("cannot read the shapes in `{name}`: {why}"), None);
    let wanted = "a CSV with the headings `name`, `cpus`, `memory` and `price`";
    if path.is_dir() {
        return Err(FileKind::of_folder(path).refusal(&name, wanted));
    }
    let text = read(path).map_err(|why| refused(&why))?;
    match (shapes::read(&text), FileKind::of(&text)) {
        (Some(shapes), _) => shapes.map_err(|why| refused(&why)),
        (None, Some(kind)) if kind != FileKind::Shapes => Err(kind.refusal(&name, wanted)),
        (None, _) => Err(refused(&format!("it is not {wanted}"))),
    }
}

/// Without most of each long list of segments, whose entries are all alike. Parsing a million of
/// them only to check them would take gigabytes.
fn abridged(text: &str) -> String {
    const KEPT: usize = 1000;
    let mut listed = 0;
    let is_kept = |line: &&str| {
        listed = if line.starts_with("  { size") { listed + 1 } else { 0 };
        listed <= KEPT
    };
    text.split_inclusive('\n').filter(is_kept).collect()
}

fn refused(path: &Path, why: &str) -> Error {
    Error::new(&format!("cannot import `{}`: {why}", path.display()), None)
}

fn unrecognised(path: &Path, kind: Option<FileKind>) -> Error {
    let could_be_for_import =
        |kind| matches!(kind, FileKind::Json | FileKind::Yaml | FileKind::Table);
    if let Some(kind) = kind.filter(|&kind| !could_be_for_import(kind)) {
        return kind.refusal(&path.to_string_lossy(), "a file of a cluster's");
    }
    let seems = kind.map(|kind| format!("seems to be {}, but ", kind.name())).unwrap_or_default();
    let help = "it takes the web UI's JSON, Milvus's YAML, Helm values, the operator's resource, a Compose file, \
        what `kubectl get` and `kubectl top pods` print, what pymilvus and the REST API say of a collection, \
        Chaos Mesh objects, and a CSV with a column of sizes or rows";
    let message = format!("`{}` {seems}holds nothing that `import` knows", path.display());
    Error::new(&message, Some(help))
}

/// Sorted by name, without the hidden ones.
fn files_in(folder: &Path, depth: usize) -> io::Result<Vec<PathBuf>> {
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries.retain(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    entries.sort_by_key(fs::DirEntry::file_name);
    let mut files = Vec::new();
    for entry in entries {
        if entry.file_type()?.is_dir() && depth < limits::NESTING {
            files.extend(files_in(&entry.path(), depth + 1)?);
        } else if entry.path().is_file() {
            files.push(entry.path());
        }
    }
    Ok(files)
}

fn read(path: &Path) -> Refusal<String> {
    let too_large = || Err("it is past the limit of 1 GiB for an imported file".to_owned());
    if path.metadata().is_ok_and(|file| file.len() > FILE_SIZE_LIMIT.0) {
        return too_large();
    }
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(FILE_SIZE_LIMIT.0 + 1).read_to_end(&mut bytes));
    if read.map_err(|error| error.to_string())? as u64 > FILE_SIZE_LIMIT.0 {
        return too_large();
    }
    // Spreadsheets and editors on Windows save in its own code page.
    let unmarked = if str::from_utf8(&bytes).is_ok() { UTF_8 } else { WINDOWS_1252 };
    let (encoding, mark) = Encoding::for_bom(&bytes).unwrap_or((unmarked, 0));
    let text = encoding.decode_without_bom_handling(&bytes[mark..]).0;
    if text.contains('\0') {
        let why = match FileKind::of(&text) {
            Some(FileKind::Archive) => {
                "it seems to be an archive; unpack it, and import the folder"
            }
            _ => "it is not text; save it as UTF-8",
        };
        return Err(why.to_owned());
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// The documents of a file that is JSON or YAML. `None` for a table, a log or any other text.
fn documents_in(name: &str, text: &str) -> Refusal<Option<Vec<Value>>> {
    let is_yaml = name.ends_with(".yaml") || name.ends_with(".yml");
    let is_a_tree = |own: &Value| own.is_null() || own.is_object() || own.is_array();
    let why_not_json = match tree::json(text) {
        Ok(documents) if documents.iter().all(is_a_tree) => return Ok(Some(documents)),
        read => read.err(),
    };
    // A log begins with a bracket too, but not with one of these after it.
    let mut marks = text.chars().filter(|letter| !letter.is_whitespace());
    let begins_as_json = matches!(
        (marks.next(), marks.next()),
        (Some('{'), Some('"') | None) | (Some('['), Some('{' | '[') | None)
    );
    if let Some(why) = why_not_json.filter(|_| begins_as_json && !is_yaml) {
        return Err(why);
    }
    match tree::yaml(text) {
        Ok(documents) => Ok(documents.iter().all(is_a_tree).then_some(documents)),
        Err(why) if is_yaml => Err(why),
        Err(_) => Ok(None),
    }
}

/// Returns what the file was taken for, which is empty if it was not recognised.
fn read_text_into(name: &str, text: &str, facts: &mut Facts) -> Refusal<Vec<&'static str>> {
    let start = text.trim_start();
    if deployment::read_table(text, facts)? {
        return Ok(vec!["a table from kubectl"]);
    }
    if let Some(segments) = printed::segments(text) {
        web::read_sdk_segments(&segments, facts)?;
        return Ok(vec!["the loaded segments"]);
    }
    let documents = if printed::has_dicts(text) {
        Some(printed::dicts(text)?)
    } else {
        documents_in(name, text)?
    };
    let Some(documents) = documents else {
        return Ok(Vec::from_iter(table::read(text, facts)?.then_some("a table of segments")));
    };
    if documents.iter().all(Value::is_null)
        && (start.starts_with('#') || start.trim_end() == "null")
    {
        return Ok(vec!["empty"]);
    }
    let mut kinds = Vec::new();
    let items = documents.iter().flat_map(|document| match tree::text(document, "kind") {
        Some(kind) if kind.ends_with("List") => tree::list(document, "items"),
        _ => std::slice::from_ref(document),
    });
    let mut others = 0;
    for (number, document) in (1..).zip(items.filter(|document| !document.is_null())) {
        let place = if number > 1 { format!("in document {number}, ") } else { String::new() };
        match read_document(name, document, facts).map_err(|why| place + &why)? {
            Some(kind) if kinds.contains(&kind) => {}
            Some(kind) => kinds.push(kind),
            None => others += 1,
        }
    }
    kinds.extend(
        (others > 0 && !kinds.is_empty()).then_some("and other documents, which are left out"),
    );
    Ok(kinds)
}

fn read_document(name: &str, document: &Value, facts: &mut Facts) -> Refusal<Option<&'static str>> {
    let read_catalogue = |document: &Value, facts: &mut Facts| {
        catalogue::read(document, &mut facts.catalogue, &mut facts.collection_names)
    };
    for reader in [chaos_mesh::read, deployment::read, read_catalogue, web::read] {
        if let Some(kind) = reader(document, facts)? {
            return Ok(Some(kind));
        }
    }
    config::read_file(name, document, facts)
}
