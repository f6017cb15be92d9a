//! Runs the synchronisation of AI accelerators on any Vulkan, Metal or DX12 GPU: Huawei HCOMM's thread
//! notifies and AWS NKI's `core_barrier`. A hang ends at once, with its root cause.
//!
//! ```
//! use coresync::{Device, Program};
//!
//! let mut builder = Program::builder();
//! let mailbox = builder.buffer::<f32>("mailbox", 4);
//! let result = builder.buffer::<f32>("result", 4);
//! let producer = builder.thread("producer", 0);
//! let consumer = builder.thread("consumer", 1);
//! builder.on(producer).fill(mailbox, 1.5).record(consumer, 0);
//! builder.on(consumer).wait(0, 1000).copy(result, mailbox);
//! let program = builder.build()?;
//!
//! let mut prepared = Device::open()?.prepare(&program)?;
//! let outcome = prepared.launch()?;
//! assert!(outcome.is_ok(), "{}", outcome.report);
//! assert_eq!(prepared.read(result)?, [1.5; 4]);
//! # Ok::<(), coresync::Error>(())
//! ```

mod check;
mod clock;
mod device;
mod error;
pub mod formats;
pub mod hcomm;
mod kernel;
mod limits;
pub mod nki;
mod program;
mod report;
mod selftest;
#[cfg(test)]
mod testing;
mod wording;

pub use check::{Checked, check};
pub use device::{
    Adapter, Device, Handoff, Launch, LaunchProgress, Options, Outcome, Prepared, Stats, ThreadState, ThreadStatus,
};
pub use error::{Error, Result};
pub use half::{bf16, f16};
pub use kernel::{BoundKernel, Kernel, KernelOptions};
pub use program::{
    Barrier, Buffer, CoreEngine, Element, ElementType, Operations, Operator, Profile, Program, ProgramBuilder, Server,
    Slice, ThreadEngine, ThreadId,
};
pub use report::{Finding, FindingKind, Label, Report, Severity};
pub use selftest::{Trial, selftest};
pub use wgpu;
