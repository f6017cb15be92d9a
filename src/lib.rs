//! Runs the synchronisation of AI accelerators on any Vulkan, Metal or DX12 GPU: Huawei HCOMM's thread
//! notifies and AWS NKI's `core_barrier`. A deadlock or a race is reported with its cause and its lines.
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

// The layers, lowest first. Each imports only those before it; `docs/architecture.md` draws them.
mod limits;
mod wording;

mod source;

mod report;

mod ir;

mod analysis;
mod wgsl;

mod gpu;

mod exec;

mod api;

mod front;
mod io;

#[doc(hidden)]
pub mod bindings;
#[cfg(feature = "c-api")]
mod capi;
mod selftest;

#[cfg(test)]
mod tests;

#[cfg(feature = "expand")]
pub use api::expand;
pub use api::{Checked, Comparison, Device, Difference, Prepared, check};
pub use exec::{
    BoundKernel, Kernel, KernelOptions, Options, Outcome, Pending, Rounds, Stats, ThreadState, ThreadStatus,
};
pub use front::{hcomm, nki};
pub use gpu::{Adapter, DeviceOptions, Handoff, Launch, LaunchProgress};
pub use half::{bf16, f16};
pub use ir::{
    Barrier, Buffer, CoreEngine, Counter, Element, ElementType, Operations, Operator, Profile, Program, ProgramBuilder,
    Server, Slice, ThreadEngine, ThreadId,
};
pub use report::{Error, Finding, FindingKind, Label, Report, Result, Severity};
pub use selftest::{Trial, selftest};
pub use wgpu;

/// Users' files: `.sync` programs, MSCCL XML schedules, MSCCL++ plans and NumPy arrays.
pub mod formats {
    pub use crate::front::{msccl, sync};
    pub use crate::io::{npy, read_text, write_displayed, write_whole};
}
