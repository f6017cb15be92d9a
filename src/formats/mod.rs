//! Users' files: `.sync` programs, MSCCL XML schedules and NumPy arrays.

mod file;
pub mod msccl;
pub mod npy;
pub mod sync;
pub(crate) mod text;

pub use file::write_whole;
