//! Text files, brought to UTF-8 with `\n` line ends.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::limits;
use crate::wording::byte_size;

/// Why a file gives no text.
pub(crate) enum Unreadable {
    Io { path: PathBuf, cause: std::io::Error },
    Refused(String),
}

/// The text of a `.sync`, XML, JSON or WGSL file.
pub(crate) struct Source {
    pub name: String,
    pub text: String,
    line_starts: OnceLock<Vec<usize>>,
}

impl Source {
    pub(crate) fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Self> {
        Arc::new(Self { name: name.into(), text: text.into(), line_starts: OnceLock::new() })
    }

    pub(crate) fn read(path: &Path) -> Result<Arc<Self>, Unreadable> {
        let failed = |cause| Unreadable::Io { path: path.to_owned(), cause };
        let name = path.display().to_string();
        let file = File::open(path).map_err(failed)?;
        check_size(&name, file.metadata().map_err(failed)?.len())?;
        Self::read_from(path, file)
    }

    pub(crate) fn read_from(path: &Path, file: impl Read) -> Result<Arc<Self>, Unreadable> {
        let failed = |cause| Unreadable::Io { path: path.to_owned(), cause };
        let name = path.display().to_string();
        // A pipe or a device has no length to go by.
        let mut bytes = Vec::new();
        file.take(limits::FILE_BYTES + 1).read_to_end(&mut bytes).map_err(failed)?;
        check_size(&name, bytes.len() as u64)?;
        // This follows a byte-order mark, UTF-16's too. A stray byte becomes U+FFFD, which a comment may hold.
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        Self::from_text(&name, &text)
    }

    pub(crate) fn from_text(name: &str, text: &str) -> Result<Arc<Self>, Unreadable> {
        check_size(name, text.len() as u64)?;
        if text.chars().take(2).any(|c| c == '\0') {
            return Err(Unreadable::Refused(format!(
                "{name} is not text, or is UTF-16 with no byte-order mark; save it as UTF-8"
            )));
        }
        // Ctrl-Z ends files that DOS tools have written.
        let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}');
        Ok(match text.contains('\r') {
            true => Self::new(name, text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n")),
            false => Self::new(name, text),
        })
    }

    fn line_starts(&self) -> &[usize] {
        self.line_starts.get_or_init(|| {
            let later = self.text.match_indices('\n').map(|(at, _)| at + 1);
            std::iter::once(0).chain(later).collect()
        })
    }

    /// The line, counted from 1, that holds a byte.
    pub(crate) fn line_of(&self, offset: usize) -> u32 {
        self.line_starts().partition_point(|&start| start <= offset) as u32
    }

    /// The column of a byte, in characters from 1.
    pub(crate) fn column_of(&self, offset: usize) -> u32 {
        let start = self.line_starts()[self.line_of(offset) as usize - 1];
        self.text.get(start..offset).map_or(0, |before| before.chars().count()) as u32 + 1
    }

    /// The bytes of a line, without its end.
    pub(crate) fn line_span(&self, line: u32) -> Option<Range<usize>> {
        let start = *self.line_starts().get((line as usize).checked_sub(1)?)?;
        let end = self.line_starts().get(line as usize).map_or(self.text.len(), |next| next - 1);
        Some(start..end)
    }
}

fn check_size(name: &str, bytes: u64) -> Result<(), Unreadable> {
    if bytes > limits::FILE_BYTES {
        let limit = byte_size(limits::FILE_BYTES);
        return Err(Unreadable::Refused(format!("{name} passes the limit of {limit} for a file")));
    }
    Ok(())
}
