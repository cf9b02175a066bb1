//! What is wrong with a scenario, and where.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{Group, Level, Renderer};

/// Bad input. It displays as a whole diagnostic that begins with `error:`.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{diagnostic}")]
pub struct Error {
    diagnostic: String,
}

impl Error {
    /// An error that does not point at a line of a file.
    pub fn new(message: &str, help: Option<&str>) -> Self {
        Self::render(titled(message), help)
    }

    pub(crate) fn render(group: Group<'_>, help: Option<&str>) -> Self {
        let group = group.elements(help.map(|help| Level::HELP.message(printable(help))));
        Self { diagnostic: Renderer::plain().render(&[group]) }
    }
}

pub(crate) fn titled(message: &str) -> Group<'static> {
    Group::with_title(Level::ERROR.primary_title(printable(message)))
}

/// The same as `Display`, so that a failed `unwrap` in a test shows the line.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n{self}")
    }
}

/// Where a key or a value was written.
#[derive(Clone, Debug)]
pub(crate) enum Origin {
    /// These bytes of the file's text. An error shows them, so where they may not be ours, the range
    /// is empty.
    File(Range<usize>),
    /// This option. Its value is left out until its key is known to be ours.
    Option(Arc<str>),
}

impl Origin {
    pub(crate) fn at(offset: usize) -> Self {
        Self::File(offset..offset)
    }

    pub(crate) fn problem(&self, message: impl Into<String>) -> Problem {
        Problem { origin: self.clone(), message: message.into(), help: None }
    }
}

/// An error with its origin. `Problem::in_file` renders it with the text of the file.
#[derive(Debug)]
pub(crate) struct Problem {
    pub(crate) origin: Origin,
    pub(crate) message: String,
    pub(crate) help: Option<String>,
}

pub(crate) type Result<T> = std::result::Result<T, Problem>;

impl Problem {
    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub(crate) fn suggest<S: AsRef<str>>(self, given: &str, valid: &[S]) -> Self {
        self.help(suggestion(given, valid))
    }
}

/// Names the valid name that is nearest to `given`, or lists them all if none is near.
pub fn suggestion<S: AsRef<str>>(given: &str, valid: &[S]) -> String {
    const LISTED: usize = 30;
    let given: String = given.chars().take(100).flat_map(char::to_lowercase).collect();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let edits = strsim::normalized_damerau_levenshtein(&given, &name);
        // A missing or extra prefix takes many edits, but is still a good match.
        let is_part =
            given.len().min(name.len()) >= 4 && (name.contains(&given) || given.contains(&name));
        if is_part { 0.5 + edits / 2.0 } else { edits }
    };
    let names = valid.iter().map(AsRef::as_ref);
    let scored = names.clone().rev().map(|name| (likeness(name), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        None => "there is none to choose from".to_owned(),
        Some((score, name)) if score > 0.5 => format!("did you mean {}?", quoted(name)),
        Some((_, name)) if valid.len() > LISTED => format!("the nearest is {}", quoted(name)),
        Some(_) => format!("choose from {}", names.map(quoted).collect::<Vec<_>>().join(", ")),
    }
}

/// A user's text in backticks, cut to a length that suits a message.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(100) {
        Some((end, _)) => format!("`{}...`", &text[..end]),
        None => format!("`{text}`"),
    }
}

/// A user's text on one line, with escapes for the characters that could control a terminal.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if controls_terminal(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

pub fn controls_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_near_name_is_suggested_and_a_far_one_gets_the_list() {
        let valid = ["nodes", "not-converged:target-churn"];
        assert_eq!(suggestion("Ndoes", &valid), "did you mean `nodes`?");
        assert_eq!(suggestion("churn", &valid), "did you mean `not-converged:target-churn`?");
        assert_eq!(suggestion("zzz", &valid[..1]), "choose from `nodes`");
    }

    #[test]
    fn control_characters_are_escaped_and_letters_are_not() {
        assert_eq!(printable("é\x1b[2J\n\u{202e}文"), "é\\u{1b}[2J\\n\\u{202e}文");
    }
}
