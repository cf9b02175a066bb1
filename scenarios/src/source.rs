//! A scenario's text, from the bytes that an editor saved.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::OnceLock;

use annotate_snippets::{AnnotationKind, Padding, Snippet};
use encoding_rs::{Encoding, UTF_8};

use crate::error::{Error, Origin, Problem, printable, quoted, titled};
use crate::excerpt::Excerpt;
use crate::{FileKind, limits};

#[derive(Debug)]
pub(crate) struct Source {
    /// As the user gave it, or the name of a built-in scenario.
    pub(crate) path: String,
    pub(crate) text: String,
    /// How the lines end in the file. In `text` they end in LF.
    pub(crate) has_crlf: bool,
    /// The offset of each line end, found when a line number is first asked for.
    line_ends: OnceLock<Vec<usize>>,
}

/// A file's text, decoded and limited as that of a scenario is.
pub fn read_text(path: &Path, wanted: FileKind) -> Result<String, Error> {
    Ok(Source::read(path, wanted)?.text)
}

impl Source {
    pub(crate) fn read(path: &Path, wanted: FileKind) -> Result<Self, Error> {
        let name = path.to_string_lossy();
        if path.is_dir() {
            return Err(FileKind::of_folder(path).refusal(&name, wanted.name()));
        }
        let mut bytes = Vec::new();
        // A pipe has no length to check, so the limit applies to the bytes that are read.
        File::open(path)
            .and_then(|file| file.take(limits::FILE_SIZE.0 + 1).read_to_end(&mut bytes))
            .map_err(|error| Error::new(&format!("cannot read `{name}`: {error}"), None))?;
        Self::decode(&name, &bytes, wanted)
    }

    pub(crate) fn decode(path: &str, bytes: &[u8], wanted: FileKind) -> Result<Self, Error> {
        if bytes.len() as u64 > limits::FILE_SIZE.0 {
            let message = format!("{} is past the limit of 128 MiB for a file", quoted(path));
            return Err(Error::new(&message, None));
        }
        let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
        let (text, malformed) = encoding.decode_without_bom_handling(&bytes[mark..]);
        let (has_crlf, text) = (text.contains("\r\n"), text.replace("\r\n", "\n"));
        let source = Self { path: path.to_owned(), text, has_crlf, line_ends: OnceLock::new() };
        let is_wrong = |c: char| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER);
        match source.text.find(is_wrong) {
            None => Ok(source),
            Some(at) => {
                let problem =
                    Origin::at(at).problem(format!("this is not {} text", encoding.name()));
                Err(source.refusal(problem.help("save the file as UTF-8"), wanted))
            }
        }
    }

    /// The problem, unless the file is of another kind, which explains it better.
    pub(crate) fn refusal(&self, problem: Problem, wanted: FileKind) -> Error {
        match FileKind::of(&self.text) {
            Some(kind) if kind != wanted => kind.refusal(&self.path, wanted.name()),
            _ => problem.in_file(self),
        }
    }

    /// Counts from 1, in characters.
    fn column_of(&self, offset: usize) -> usize {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        before.chars().rev().take_while(|&letter| letter != '\n').count() + 1
    }

    /// Counts from 1.
    pub(crate) fn line_of(&self, offset: usize) -> usize {
        let find_ends = || self.text.match_indices('\n').map(|(at, _)| at).collect();
        self.line_ends.get_or_init(find_ends).partition_point(|&end| end < offset) + 1
    }
}

impl Problem {
    pub(crate) fn in_file(self, source: &Source) -> Error {
        let help = self.help.as_deref();
        match &self.origin {
            Origin::Option(option) => {
                Error::new(&format!("in {}: {}", quoted(option), self.message), help)
            }
            Origin::File(span) => {
                let (path, line) = (printable(&source.path), source.line_of(span.start));
                let title = titled(&self.message);
                let group = match Excerpt::of(&source.text, span) {
                    Some(excerpt) => {
                        let mark = AnnotationKind::Primary.span(excerpt.marked);
                        let snippet = Snippet::source(excerpt.line).line_start(line);
                        title.element(snippet.path(path).annotation(mark))
                    }
                    None => {
                        let place = annotate_snippets::Origin::path(path).line(line);
                        title
                            .element(place.char_column(source.column_of(span.start)))
                            .elements(help.map(|_| Padding))
                    }
                };
                Error::render(group, help)
            }
        }
    }
}
