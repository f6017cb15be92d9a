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
mod outline;
mod statements;
mod words;

use std::path::Path;
use std::sync::Arc;

use crate::ir::Program;
use crate::report::Result;
use crate::source::Source;

/// Reads a file. Each of `constants` overrides the `const` of its name.
pub fn load(path: impl AsRef<Path>, constants: &[(&str, i64)]) -> Result<Program> {
    let path = path.as_ref();
    build(Source::read(path)?, path, constants)
}

/// Reads text that findings call `name`. A `kernel` statement's path is relative to `name`.
pub fn parse(name: &str, text: &str, constants: &[(&str, i64)]) -> Result<Program> {
    build(Source::from_text(name, text)?, Path::new(name), constants)
}

fn build(source: Arc<Source>, path: &Path, constants: &[(&str, i64)]) -> Result<Program> {
    let outline = outline::Outline::parse(&source)?;
    statements::build(&outline, path.parent().unwrap_or(Path::new("")), constants)
}
