//! Arrays that go into a prepared program and come out of it, and output files.

mod file;
pub mod npy;

pub use file::write_whole;
