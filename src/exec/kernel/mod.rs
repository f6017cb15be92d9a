//! Runs users' kernels, once `wgsl` has made them resumable. `docs/kernels.md` is the reference.

mod bindings;
mod bound;
mod compiled;
mod diagnosis;
mod loaded;
mod records;
mod statement;
mod watched;

pub use bound::BoundKernel;
pub use compiled::{Kernel, KernelOptions};
pub(crate) use statement::{prepare_kernel, validate_kernel};
