//! Users' files: `.sync` programs, MSCCL XML schedules and NumPy arrays.

pub mod msccl;
pub mod sync;
pub(crate) mod text;
