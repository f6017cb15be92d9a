//! The two ways to run on the GPU: an interpreter for threads of operations, and users' own kernels.

pub(crate) mod interpreter;
mod kernel;
mod outcome;
mod semaphore;

pub use interpreter::Options;
pub(crate) use interpreter::{Machine, launch_program, place_later, place_program};
pub use kernel::{BoundKernel, Kernel, KernelOptions, Pending, Rounds};
pub(crate) use kernel::{prepare_kernel, validate_kernel};
#[cfg(feature = "expand")]
pub(crate) use kernel::{record_words, settings_of};
pub use outcome::{Outcome, Stats, ThreadState, ThreadStatus};
pub(crate) use outcome::{stopped, whereabouts};
