//! Arrays that go into a prepared program and come out of it, piped text, and output files.

mod file;
pub mod npy;
mod text;

pub use file::{write_displayed, write_whole};
pub use text::read_text;
