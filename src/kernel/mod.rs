//! `core_barrier()` and notifies inside the user's own WGSL. `docs/kernels.md` is the reference.
//!
//! No workgroup may wait for another that is not running. So the kernel is rewritten, on naga's IR, into
//! one that saves its live values at a wait that does not pass and goes on in the next dispatch.

mod bound;
mod calls;
mod compiled;
mod diagnosis;
mod link;
mod operands;
mod rewrite;
mod statement;
#[cfg(test)]
mod tests;
mod uniformity;

pub use bound::BoundKernel;
pub use compiled::{Kernel, KernelOptions};
pub(crate) use rewrite::rewrite;
pub(crate) use statement::{prepare, validate};

#[cfg(test)]
pub(crate) use link::RUNTIME;
