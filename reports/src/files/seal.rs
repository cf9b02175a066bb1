//! The checksum that a file carries of the rest of itself, in a form that its format allows.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::guard::{Ownership, checksum};

const CHECKSUM_LENGTH: usize = 16;
/// How the JSON that is sealed ends. The seal becomes its last field.
const END_OF_JSON: &str = "}\n";

/// What a file that the user names is to hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Scenario,
    Case,
    Trace,
    ExplanationText,
    ExplanationMarkdown,
    ExplanationJson,
    Timeline,
}

#[derive(Clone, Copy)]
struct Seal {
    place: Place,
    before: &'static str,
    after: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    FirstLine,
    LastLine,
    LastField,
}

/// The `import` of 88b215a wrote this one.
const FIRST_SEAL_OF_A_SCENARIO: Seal = Seal {
    place: Place::FirstLine,
    before: "# Written by `shardstorm import`, which replaces it only while it is unedited: ",
    after: "\n",
};

impl Content {
    fn seal(self) -> Seal {
        let (place, before, after) = match self {
            Self::Scenario => (
                Place::FirstLine,
                "# Written by shardstorm, which replaces it only while it is unedited: ",
                "\n",
            ),
            Self::Case => (
                Place::FirstLine,
                "# Written by shardstorm, which replaces this case only while it is unedited: ",
                "\n",
            ),
            Self::Trace => (Place::LastField, ",\"trace_checksum\":\"", "\"}\n"),
            Self::ExplanationText => (Place::LastLine, "\nChecksum of this explanation: ", "\n"),
            Self::ExplanationMarkdown => {
                (Place::LastLine, "\n<!-- Checksum of this explanation: ", " -->\n")
            }
            Self::ExplanationJson => (Place::LastField, ", \"checksum\": \"", "\"\n}\n"),
            Self::Timeline => (Place::LastLine, "<!-- Checksum of this timeline: ", " -->\n"),
        };
        Seal { place, before, after }
    }

    /// A file gives way only to one of its own kind, so that a slip of the hand costs no case.
    fn replaces(self) -> Vec<Seal> {
        let explanations =
            [Self::ExplanationText, Self::ExplanationMarkdown, Self::ExplanationJson];
        match self {
            Self::Scenario => vec![self.seal(), FIRST_SEAL_OF_A_SCENARIO],
            _ if explanations.contains(&self) => explanations.map(Self::seal).into(),
            _ => vec![self.seal()],
        }
    }

    pub(super) fn ownership_of(self, path: &Path) -> io::Result<Ownership> {
        let mut file = File::open(path)?;
        for seal in self.replaces() {
            if let Some(stated) = seal.stated_in(&file)? {
                let is_intact = stated == seal.checksum_of(&mut file)?;
                return Ok(if is_intact { Ownership::Ours } else { Ownership::Edited });
            }
        }
        Ok(Ownership::Foreign)
    }

    /// `file` is empty, and open for reading too.
    pub(super) fn write_sealed(
        self,
        file: &mut File,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let seal = self.seal();
        if seal.place == Place::FirstLine {
            file.seek(SeekFrom::Start(seal.len()))?;
        }
        let mut out = BufWriter::new(&mut *file);
        fill(&mut out)?;
        out.flush()?;
        drop(out);
        let written = file.metadata()?.len();
        let start = match seal.place {
            Place::FirstLine => 0,
            Place::LastLine => written,
            Place::LastField => written.saturating_sub(END_OF_JSON.len() as u64),
        };
        file.set_len(written.max(start + seal.len()))?;
        let text = [seal.before, &seal.checksum_of(file)?, seal.after].concat();
        file.write_all_at(text.as_bytes(), start)
    }
}

impl Seal {
    fn len(self) -> u64 {
        (self.before.len() + CHECKSUM_LENGTH + self.after.len()) as u64
    }

    /// The checksum that the file states, if it has this seal.
    fn stated_in(self, file: &File) -> io::Result<Option<String>> {
        let Some(rest) = file.metadata()?.len().checked_sub(self.len()) else { return Ok(None) };
        let mut bytes = vec![0; self.len() as usize];
        file.read_exact_at(&mut bytes, if self.place == Place::FirstLine { 0 } else { rest })?;
        let text = String::from_utf8_lossy(&bytes);
        let stated = text.strip_prefix(self.before).and_then(|rest| rest.strip_suffix(self.after));
        Ok(stated.map(str::to_owned))
    }

    /// Of all that lies outside the seal.
    fn checksum_of(self, file: &mut File) -> io::Result<String> {
        let rest = file.metadata()?.len() - self.len();
        file.seek(SeekFrom::Start(if self.place == Place::FirstLine { self.len() } else { 0 }))?;
        checksum(file.take(rest))
    }
}

/// The text of a case's file, without the line that seals it.
pub fn without_seal(case: &str) -> &str {
    let after_the_seal = case.strip_prefix(Content::Case.seal().before);
    after_the_seal.and_then(|rest| rest.split_once('\n')).map_or(case, |(_, rest)| rest)
}
