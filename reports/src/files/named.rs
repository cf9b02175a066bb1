//! A single file whose path the user gives.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use shardstorm_scenarios::{Case, CaseFile, FileKind, read_text};

use super::guard::{FileId, Ownership, Permit, prepare_folder};
use super::{Content, FileError, Guard, folder, without_seal};

/// A path that has proved writable, and that holds nothing that a write would lose.
pub struct NamedFile<'a> {
    path: &'a Path,
    content: Content,
    guard: &'a Guard,
}

impl<'a> NamedFile<'a> {
    /// Call it before the work, so that a refusal comes at once.
    pub fn claim(path: &'a Path, content: Content, guard: &'a Guard) -> Result<Self, FileError> {
        let file = Self { path, content, guard };
        if !is_stream(path) {
            let _ = file.permit()?;
            // A missing folder is made only with the file, since the command may yet be refused.
            let nearest = path.ancestors().skip(1).find(|folder| folder.exists());
            prepare_folder(nearest.unwrap_or(Path::new(".")))?;
        }
        Ok(file)
    }

    pub fn path(&self) -> &Path {
        self.path
    }

    /// The path is checked again, since the work may have taken long.
    pub fn write(
        &self,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), FileError> {
        let unwritable = |source| FileError::unwritable(self.path, source);
        if is_stream(self.path) {
            return write_to_stream(self.path, fill).map_err(unwritable);
        }
        fs::create_dir_all(self.path.parent().unwrap_or(self.path)).map_err(unwritable)?;
        self.permit()?.replace(|file| self.content.write_sealed(file, fill)).map_err(unwritable)
    }

    /// For text that is partly the user's. With no seal, it is never replaced.
    pub fn write_as_the_users(&self, text: &str) -> Result<(), FileError> {
        let written = self.permit()?.replace(|file| file.write_all(text.as_bytes()));
        written.map_err(|source| FileError::unwritable(self.path, source))
    }

    fn permit(&self) -> Result<Permit<'a>, FileError> {
        self.guard.permit(self.path, || {
            match self.path.metadata() {
                // A link that leads nowhere, or an empty file such as `mktemp` makes, holds nothing.
                Err(_) => return Ok(Ownership::Ours),
                Ok(found) if !found.is_file() => return Ok(Ownership::Foreign),
                Ok(found) if found.len() == 0 => return Ok(Ownership::Ours),
                Ok(_) => {}
            }
            let in_a_result =
                (self.content == Content::Case).then(|| folder::ownership_of_case(self.path));
            in_a_result.flatten().map_or_else(|| self.content.ownership_of(self.path), Ok)
        })
    }
}

/// Gives a case's own file another seed or engine, and keeps all else that is in it.
///
/// This is the one write to a file that the command reads, and that may be the user's. It loses
/// nothing, unless the file has changed since it was read.
pub fn rewrite_case(file: &CaseFile, path: &Path, fresh: &Case) -> Result<(), FileError> {
    // The command may have been given one file twice.
    if path.is_file() && CaseFile::open(path).is_ok_and(|now| now.case() == fresh) {
        return Ok(());
    }
    let permit = Guard::default().permit(path, || {
        let is_as_read = || read_text(path, FileKind::Case).is_ok_and(|text| text == file.text());
        Ok(match () {
            () if !path.is_file() => Ownership::Foreign,
            () if folder::holds_unfinished_case(path) => Ownership::Unfinished,
            () if is_as_read() => Ownership::Ours,
            () => Ownership::Edited,
        })
    })?;
    let is_sealed = Content::Case.ownership_of(path).is_ok_and(|own| own == Ownership::Ours);
    let written = permit.replace(|draft| {
        if is_sealed {
            let text = fresh.written_into(without_seal(file.text()));
            return Content::Case.write_sealed(draft, |out| out.write_all(text.as_bytes()));
        }
        let line_end = if file.has_crlf() { "\r\n" } else { "\n" };
        draft.write_all(fresh.written_into(file.text()).replace('\n', line_end).as_bytes())
    });
    written.map_err(|source| FileError::unwritable(path, source))
}

/// A pipe, a terminal or the command's own output. Writing there replaces nothing.
fn is_stream(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| {
        found.file_type().is_fifo()
            || found.file_type().is_char_device()
            || own_output(&found).is_some()
    })
}

/// Standard output or standard error, if it goes to this file.
fn own_output(file: &Metadata) -> Option<File> {
    let open = |stream: BorrowedFd<'_>| stream.try_clone_to_owned().ok().map(File::from);
    let mut streams =
        [open(io::stdout().as_fd()), open(io::stderr().as_fd())].into_iter().flatten();
    streams.find(|own| own.metadata().is_ok_and(|own| FileId::from(&own) == FileId::from(file)))
}

fn write_to_stream(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    // Opening `/dev/stdout` anew would write over what has been sent to a file so far.
    let stream = match own_output(&path.metadata()?) {
        Some(own) => own,
        None => File::options().write(true).open(path)?,
    };
    let mut out = BufWriter::new(stream);
    fill(&mut out)?;
    out.flush()
}
