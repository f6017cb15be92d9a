//! Output files, which are either whole or untouched.

use std::io::{BufWriter, Write};
use std::path::Path;

use crate::report::{Error, Result};

/// Writes a file beside its destination and moves it there, so that a failure leaves no half of one.
pub fn write_whole(path: impl AsRef<Path>, contents: &[u8]) -> Result<()> {
    write_with(path.as_ref(), |out| out.write_all(contents))
}

/// As [`write_whole`], for text that is too large to hold, such as a [trace](crate::Checked::trace).
pub fn write_displayed(path: impl AsRef<Path>, contents: impl std::fmt::Display) -> Result<()> {
    write_with(path.as_ref(), |out| write!(out, "{contents}"))
}

pub(crate) fn write_with(path: &Path, write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<()> {
    let write_to = |file: &std::fs::File| {
        let mut out = BufWriter::new(file);
        write(&mut out).and_then(|()| out.flush())
    };
    let replace = || {
        let existing = std::fs::metadata(path).ok();
        let is_a_descriptor =
            ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|name| path.starts_with(name));
        if is_a_descriptor || existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            // A pipe, a device or the log behind `>>` must not be replaced. A folder gives the right error this way.
            return write_to(&std::fs::File::options().append(true).open(path)?);
        }
        // Through a link, to the file that it names.
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // Made as any other file is, so that the user's umask applies.
        let draft =
            tempfile::Builder::new().prefix(".coresync").make_in(folder, |draft| std::fs::File::create_new(draft))?;
        write_to(draft.as_file())?;
        if let Some(existing) = existing {
            draft.as_file().set_permissions(existing.permissions())?;
        }
        draft.as_file().sync_all()?;
        draft.persist(path).map(drop).map_err(|failure| failure.error)
    };
    replace().map_err(|source| Error::Write { path: path.to_owned(), source })
}
