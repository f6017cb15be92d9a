//! A program's text from something that is not a file.

use std::io::Read;

use crate::report::Result;
use crate::source::Source;

/// Reads standard input or a pipe as a file is read: within the limit on size, and in any of its encodings.
///
/// Errors call it `name`.
pub fn read_text(name: &str, reader: impl Read) -> Result<String> {
    Ok(Source::read_from(name.as_ref(), reader)?.text.clone())
}
