//! `.sync` files: one statement a line. `docs/sync-format.md` is the reference.
//!
//! ```
//! let text = "const N = 2\nfor i in 0..{N}\n  thread t{i}\nend";
//! let program = coresync::formats::sync::parse("example.sync", text, &[("N", 8)])?;
//! assert_eq!(program.thread_count(), 8);
//! # Ok::<(), coresync::Error>(())
//! ```

mod expand;
mod expression;
mod number;
mod outline;
mod statements;
mod values;
mod words;

use std::path::Path;
use std::sync::Arc;

pub use number::Number;

use crate::ir::Program;
use crate::report::Result;
use crate::source::Source;

/// Reads a file. Each of `constants` overrides the `const` of its name.
pub fn load(path: impl AsRef<Path>, constants: &[(&str, i64)]) -> Result<Program> {
    load_with(path, &numbers(constants))
}

/// As [`load`], with constants that may be floats.
pub fn load_with(path: impl AsRef<Path>, constants: &[(&str, Number)]) -> Result<Program> {
    let path = path.as_ref();
    build(Source::read(path)?, path, constants)
}

/// Reads text that findings call `name`. A `kernel` statement's path is relative to `name`.
pub fn parse(name: &str, text: &str, constants: &[(&str, i64)]) -> Result<Program> {
    parse_with(name, text, &numbers(constants))
}

/// As [`parse`], with constants that may be floats.
pub fn parse_with(name: &str, text: &str, constants: &[(&str, Number)]) -> Result<Program> {
    build(Source::from_text(name, text)?, Path::new(name), constants)
}

fn numbers<'a>(constants: &[(&'a str, i64)]) -> Vec<(&'a str, Number)> {
    constants.iter().map(|&(name, value)| (name, value.into())).collect()
}

fn build(source: Arc<Source>, path: &Path, constants: &[(&str, Number)]) -> Result<Program> {
    let outline = outline::Outline::parse(&source)?;
    statements::build(&outline, path.parent().unwrap_or(Path::new("")), constants)
}
