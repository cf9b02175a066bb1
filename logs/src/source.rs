//! Opens files, folders and archives, and streams their lines. Nothing is unpacked to disk.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use memchr::memchr2_iter;
use shardstorm_types::Bytes;
use walkdir::WalkDir;

use crate::lines::{Entry, Lines, Tally};
use crate::names::is_neighbour;

const SIZE_LIMIT: Bytes = Bytes::gib(32);
/// Milvus 2.6 cuts its own lines at 1 MiB, and an export from Grafana has thousands on one.
const LINE_LIMIT: Bytes = Bytes::mib(16);
const MOST_FILES: usize = 100_000;
/// A rotated log that is zipped, in the export script's archive, is three deep.
const MOST_NESTED: u32 = 4;
/// Logs pack some 10 to 50 times. What packs nearly as well as gzip allows is no log.
const MOST_EXPANSION: u64 = 600;
const CHUNK: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read `{file}`: {source}")]
    Unreadable { file: String, source: io::Error },
    #[error("interrupted")]
    Interrupted,
}

#[derive(Clone, Debug)]
pub struct LogFile {
    /// As it was given, or as its archive has it.
    pub name: String,
    /// `None` within an archive, and for standard input.
    pub path: Option<PathBuf>,
    pub tally: Tally,
}

pub trait Visitor {
    /// `file` is its index in the list that [`read`] returns, and `name` is its name.
    fn entry(&mut self, file: usize, name: &str, entry: Entry<'_>);
    /// In bytes as they are stored. The total of a stream is unknown, and is given as 0.
    fn progress(&mut self, done: Bytes, total: Bytes) -> ControlFlow<()>;
}

struct Reader<'a, V> {
    visitor: &'a mut V,
    files: Vec<LogFile>,
    stored: &'a Cell<u64>,
    total: Bytes,
    unpacked: u64,
    buffer: Vec<u8>,
}

/// Counts the bytes that are read, for the progress.
struct Counted<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.set(self.1.get() + count as u64);
        Ok(count)
    }
}

impl<R: Seek> Seek for Counted<'_, R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}

/// Reads files and folders. `-` is standard input.
pub fn read(paths: &[PathBuf], visitor: &mut impl Visitor) -> Result<Vec<LogFile>, ReadError> {
    let (listed, total) = list(paths)?;
    let stored = &Cell::new(0);
    let mut reader =
        Reader { visitor, files: Vec::new(), stored, total, unpacked: 0, buffer: Vec::new() };
    for path in listed {
        if path == Path::new("-") {
            reader.stream("standard input", None, &mut Counted(io::stdin(), stored), 0)?;
            continue;
        }
        let name = path.to_string_lossy();
        let mut file = Counted(File::open(&path).map_err(unreadable(&name))?, stored);
        match path.extension().is_some_and(|end| end.eq_ignore_ascii_case("zip")) {
            true => reader.zip(&name, file)?,
            false => reader.stream(&name, Some(&path), &mut file, 0)?,
        }
    }
    Ok(reader.files)
}

/// Each file once, with the size of them all.
fn list(paths: &[PathBuf]) -> Result<(Vec<PathBuf>, Bytes), ReadError> {
    let (mut listed, mut seen, mut total) = (Vec::new(), std::collections::BTreeSet::new(), 0);
    for given in paths {
        let name = given.to_string_lossy();
        if name == "-" {
            listed.push(given.clone());
            continue;
        }
        let is_wanted = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !is_passed_over(&entry.file_name().to_string_lossy())
        };
        for entry in WalkDir::new(given).sort_by_file_name().into_iter().filter_entry(is_wanted) {
            let entry = entry.map_err(|error| {
                let file = error.path().unwrap_or(given).to_string_lossy().into_owned();
                let source = error.into_io_error().unwrap_or(io::ErrorKind::Other.into());
                ReadError::Unreadable { file, source }
            })?;
            // Kubernetes keeps its logs behind links. A pipe is read only if it is named.
            let Ok(facts) = entry.path().metadata() else { continue };
            let is_read = facts.is_file() || (entry.depth() == 0 && !facts.is_dir());
            let real = entry.path().canonicalize().unwrap_or(entry.path().to_owned());
            if is_read && seen.insert(real) {
                total = facts.len().saturating_add(total);
                check_size(total, listed.len()).map_err(unreadable(&name))?;
                listed.push(entry.into_path());
            }
        }
    }
    Ok((listed, Bytes(total)))
}

/// Hidden files, and shardstorm's own, which quote Milvus's messages.
fn is_passed_over(name: &str) -> bool {
    name.starts_with('.')
        || name == "summary.json"
        || [".html", ".toml", ".md"].iter().any(|end| name.ends_with(end))
}

fn check_size(bytes: u64, files: usize) -> io::Result<()> {
    let past = match () {
        () if bytes > SIZE_LIMIT.0 => "32 GiB",
        () if files >= MOST_FILES => "100,000 files",
        () => return Ok(()),
    };
    Err(io::Error::other(format!(
        "the logs are past the limit of {past}; give those of the incident alone"
    )))
}

fn unreadable(file: &str) -> impl Fn(io::Error) -> ReadError {
    move |source| ReadError::Unreadable { file: file.to_owned(), source }
}

fn last_part(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

impl<V: Visitor> Reader<'_, V> {
    fn zip(&mut self, name: &str, file: impl Read + Seek) -> Result<(), ReadError> {
        let broken = |error: zip::result::ZipError| unreadable(name)(error.into());
        let mut archive = zip::ZipArchive::new(file).map_err(broken)?;
        for index in 0..archive.len() {
            let mut member = archive.by_index(index).map_err(broken)?;
            let (name, size) = (member.name().to_owned(), member.size());
            if member.is_file() {
                self.member(&name, size, &mut member, 1)?;
            }
        }
        Ok(())
    }

    fn member(
        &mut self,
        name: &str,
        size: u64,
        from: &mut dyn Read,
        depth: u32,
    ) -> Result<(), ReadError> {
        let size = self.unpacked.saturating_add(size);
        check_size(size, self.files.len()).map_err(unreadable(name))?;
        if is_passed_over(last_part(name)) { Ok(()) } else { self.stream(name, None, from, depth) }
    }

    /// The first bytes tell gzip and tar, whatever the name.
    fn stream(
        &mut self,
        name: &str,
        path: Option<&Path>,
        from: &mut dyn Read,
        depth: u32,
    ) -> Result<(), ReadError> {
        let failed = unreadable(name);
        if depth > MOST_NESTED {
            return Err(failed(io::Error::other("archives are nested too deeply")));
        }
        let mut start = Vec::new();
        from.take(512).read_to_end(&mut start).map_err(&failed)?;
        let is_gzip = start.starts_with(&[0x1f, 0x8b]);
        let is_tar = start.get(257..262) == Some(b"ustar");
        let mut whole = Cursor::new(start).chain(from);
        if is_gzip {
            return self.stream(name, None, &mut MultiGzDecoder::new(whole), depth + 1);
        }
        if !is_tar {
            return self.text(name, path, &mut whole);
        }
        // The crate's errors quote what it took for a header.
        let broken = |_| failed(io::Error::other("the archive is broken or cut short"));
        for member in tar::Archive::new(whole).entries().map_err(broken)? {
            let mut member = member.map_err(broken)?;
            if member.header().entry_type().is_file() {
                let name = String::from_utf8_lossy(&member.path_bytes()).into_owned();
                self.member(&name, member.size(), &mut member, depth + 1)?;
            }
        }
        Ok(())
    }

    fn text(
        &mut self,
        name: &str,
        path: Option<&Path>,
        from: &mut dyn Read,
    ) -> Result<(), ReadError> {
        let own_name = last_part(name);
        if own_name.contains(".log") && is_neighbour(own_name) {
            return Ok(());
        }
        let failed = unreadable(name);
        let mut from =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(from);
        let Self { visitor, files, stored, total, unpacked, buffer } = self;
        let visitor = std::cell::RefCell::new(visitor);
        let mut lines = Lines::new(|entry| visitor.borrow_mut().entry(files.len(), name, entry));
        // `buffer` begins with the `held` bytes of a line whose end has not come yet.
        let (mut held, mut is_after_return) = (0, false);
        loop {
            buffer.resize(buffer.len().max(held + CHUNK), 0);
            let count = from.read(&mut buffer[held..held + CHUNK]).map_err(&failed)?;
            if count == 0 {
                break;
            }
            let (filled, mut start) = (held + count, 0);
            for end in memchr2_iter(b'\n', b'\r', &buffer[held..filled]).map(|end| held + end) {
                if !(is_after_return && end == start && buffer[end] == b'\n') {
                    lines.push(&buffer[start..end]);
                }
                is_after_return = buffer[end] == b'\r';
                start = end + 1;
            }
            if start > 0 {
                buffer.copy_within(start..filled, 0);
            }
            held = filled - start;
            *unpacked += count as u64;
            check_size(*unpacked, files.len()).map_err(&failed)?;
            let refusal = match () {
                () if held as u64 > LINE_LIMIT.0 => {
                    Some(format!("line {} is past the limit of 16 MiB", lines.next_number()))
                }
                () if *unpacked > (stored.get() * MOST_EXPANSION).max(Bytes::mib(128).0) => {
                    Some(format!("it unpacks to more than {MOST_EXPANSION} times its size"))
                }
                () => None,
            };
            if let Some(why) = refusal {
                return Err(failed(io::Error::other(why)));
            }
            if visitor.borrow_mut().progress(Bytes(stored.get()), *total).is_break() {
                return Err(ReadError::Interrupted);
            }
        }
        lines.push(&buffer[..held]);
        let tally = lines.finish();
        files.push(LogFile { name: name.to_owned(), path: path.map(Path::to_owned), tally });
        Ok(())
    }
}
