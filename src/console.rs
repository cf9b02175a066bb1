//! Standard output and standard error, without the panics of `println!`.

use std::io::{self, ErrorKind, Write};
use std::path::Path;

use serde::Serialize;
use shardstorm_reports::json;
use shardstorm_reports::terminal::Printout;
use shardstorm_scenarios::printable;

pub(crate) struct StdoutError(pub(crate) io::Error);

/// Drops the styles under `NO_COLOR`, and where standard output is not a terminal.
pub(crate) fn print_styled(text: &str) -> Result<(), StdoutError> {
    write(anstream::stdout(), text)
}

pub(crate) fn print(text: &str) -> Result<(), StdoutError> {
    write(io::stdout(), text)
}

/// A user's text in one of them can neither steer the terminal nor begin another.
pub(crate) fn print_lines(lines: impl IntoIterator<Item = String>) -> Result<(), StdoutError> {
    print(&lines.into_iter().map(|line| printable(&line) + "\n").collect::<String>())
}

/// A result's last lines, which come after the names of the files that were written.
pub(crate) fn print_next(as_json: bool, printout: &Printout) -> Result<(), StdoutError> {
    if as_json { Ok(()) } else { print_styled(&printout.next) }
}

/// Prints a result as JSON, or else its `text`.
pub(crate) fn print_result(
    as_json: bool,
    result: impl Serialize,
    text: &str,
) -> Result<(), StdoutError> {
    if as_json { print(&json(&result)) } else { print_styled(text) }
}

fn write(mut stream: impl Write, text: &str) -> Result<(), StdoutError> {
    match stream.write_all(text.as_bytes()).and_then(|()| stream.flush()) {
        // A reader such as `head` has seen all that it wants, and the verdict still stands.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(StdoutError(error)),
        _ => Ok(()),
    }
}

/// A line on standard error. If that fails, there is nowhere left to say so.
pub(crate) fn note(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

pub(crate) fn note_styled(text: &str) {
    let _ = anstream::stderr().write_all(text.as_bytes());
}

pub(crate) fn wrote(path: &Path) {
    note(&format!("Wrote {}", printable(&path.to_string_lossy())));
}
