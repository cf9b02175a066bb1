//! Opens cases: from a path, from a folder, or from among the built-in ones.

use std::path::{Path, PathBuf};
use std::{fs, io};

use shardstorm_types::{Behavior, EngineKind};

use super::{Case, read};
use crate::behaviors::profile_help;
use crate::error::{Problem, quoted};
use crate::source::Source;
use crate::{Dropped, Error, FileKind, Override, Setup, engine, library, overrides};

const BUILT_IN: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/cases.rs"));

/// A checked case, and where it came from.
#[derive(Debug)]
pub struct CaseFile {
    source: Source,
    path: Option<PathBuf>,
    case: Case,
    dropped: Vec<Dropped>,
}

impl CaseFile {
    /// Takes a built-in name or a path. As with scenarios, a name wins.
    pub fn open(name_or_path: &Path) -> Result<Self, Error> {
        let name = name_or_path.to_string_lossy();
        if let Some((name, text)) = BUILT_IN.iter().find(|(known, _)| *known == name) {
            return Self::parse(name, text);
        }
        if library::text_of(&name).is_some() && !name_or_path.exists() {
            return Err(FileKind::Scenario.refusal(&name, FileKind::Case.name()));
        }
        Self::read(Source::read(name_or_path, FileKind::Case)?, Some(name_or_path.to_owned()))
    }

    /// One case, or the `.toml` files directly in a folder, of which there must be one.
    pub fn open_all(path: &Path) -> Result<Vec<Self>, Error> {
        if !path.is_dir() {
            return Ok(vec![Self::open(path)?]);
        }
        let list = || fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect();
        let listed: io::Result<Vec<PathBuf>> = list();
        let folder = path.display();
        let mut files = listed
            .map_err(|error| Error::new(&format!("cannot read `{folder}`: {error}"), None))?;
        files.retain(|file| {
            let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            name.ends_with(".toml") && !name.starts_with('.')
        });
        if files.is_empty() {
            let help = "a folder's cases are the `.toml` files directly in it";
            return Err(Error::new(&format!("`{folder}` holds no case"), Some(help)));
        }
        files.sort();
        files.iter().map(|file| Self::open(file)).collect()
    }

    /// In alphabetical order.
    pub fn built_in() -> Result<Vec<Self>, Error> {
        BUILT_IN.iter().map(|(name, text)| Self::parse(name, text)).collect()
    }

    /// `name` stands for the file in messages.
    pub fn parse(name: &str, contents: impl AsRef<[u8]>) -> Result<Self, Error> {
        Self::read(Source::decode(name, contents.as_ref(), FileKind::Case)?, None)
    }

    pub(crate) fn is_built_in(name: &str) -> bool {
        BUILT_IN.iter().any(|(known, _)| *known == name)
    }

    pub(crate) fn read(source: Source, path: Option<PathBuf>) -> Result<Self, Error> {
        let locate = |problem| source.refusal(problem, FileKind::Case);
        let (document, dropped) = read::document(&source.text).map_err(locate)?;
        let case = read::case(&document).map_err(locate)?;
        engine::check_schedule(&case.schedule, &source.path)?;
        Ok(Self { source, path, case, dropped })
    }

    pub fn case(&self) -> &Case {
        &self.case
    }

    /// With any of these, the case runs otherwise than it did when it was saved.
    pub fn dropped(&self) -> &[Dropped] {
        &self.dropped
    }

    /// The built-in name or the path that opens this case again.
    pub fn name(&self) -> &str {
        &self.source.path
    }

    /// With LF at the end of each line, whatever the file has.
    pub fn text(&self) -> &str {
        &self.source.text
    }

    pub fn has_crlf(&self) -> bool {
        self.source.has_crlf
    }

    /// A built-in case has none.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// This file with another engine, if one is given.
    pub fn on(mut self, engine: Option<EngineKind>) -> Result<Self, Error> {
        self.case.schedule.engine = engine.unwrap_or(self.case.schedule.engine);
        engine::check_schedule(&self.case.schedule, self.name())?;
        Ok(self)
    }

    /// The case with all the switches and settings of another profile, and then with `changes`.
    pub fn varied(&self, profile: Option<&str>, changes: &[Override]) -> Result<Case, Error> {
        let mut setup = self.case.setup.clone();
        if let Some(name) = profile {
            match Setup::built_in(name, setup.version) {
                Some(built_in) => setup = built_in,
                None if name == setup.profile => {}
                None => {
                    let help = profile_help(name, []);
                    let message = format!("unknown profile {}", quoted(name));
                    return Err(Error::new(&message, Some(&help)));
                }
            }
        }
        if profile.is_none() && changes.is_empty() {
            return Ok(self.case.clone());
        }
        let reread = || {
            let (mut document, _) = read::document(&self.source.text)?;
            // The profile's settings are set below, since the case's own `[milvus]` goes on top of them.
            let saved = Behavior { milvus: setup.behavior.milvus, ..self.case.setup.behavior };
            let switches = setup.behavior.options_from(&saved);
            let switches =
                switches.iter().map(|text| text.parse().expect("it has a path and a value"));
            for change in switches.collect::<Vec<Override>>().iter().chain(changes) {
                let entry = change.to_entry()?;
                let help = match entry.key.split('.').next() {
                    Some("workload" | "fault") => "edit the step in the case's file",
                    Some("profiles") => "set the switch itself, as in `release=any-difference`",
                    _ if entry.key == "behavior.profile" => "use --profile",
                    _ => {
                        overrides::apply(&mut document.tree, &entry)?;
                        continue;
                    }
                };
                return Err(entry.key_origin.problem("a case cannot take this").help(help));
            }
            read::case(&document)
        };
        let mut case = reread().map_err(|problem: Problem| problem.in_file(&self.source))?;
        let behavior = Behavior { milvus: setup.behavior.milvus, ..case.setup.behavior };
        case.setup = Setup { behavior, ..setup };
        case.schedule.engine = self.case.schedule.engine;
        case.passes_with = self.case.passes_with.clone();
        Ok(case)
    }
}
