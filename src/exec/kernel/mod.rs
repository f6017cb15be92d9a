//! Runs users' kernels, once `wgsl` has made them resumable. `docs/kernels.md` is the reference.

mod bindings;
mod bound;
mod compiled;
mod diagnosis;
mod encoded;
mod lean;
mod loaded;
mod records;
mod residency;
mod resources;
mod statement;
mod watched;

pub use bound::BoundKernel;
pub use compiled::{Kernel, KernelOptions};
pub use encoded::{Pending, Rounds};
pub(crate) use statement::{prepare_kernel, validate_kernel};
#[cfg(feature = "expand")]
pub(crate) use {loaded::record_words, statement::settings_of};
