//! wgpu: adapters, memory, and the loop that submits dispatches until the device is quiet.

mod adapter;
mod context;
mod launcher;
mod memory;
mod options;
mod pipelines;
mod tuning;

pub use adapter::Adapter;
pub(crate) use context::Gpu;
pub(crate) use launcher::{Controls, Dispatch, Halt, Launcher};
pub(crate) use memory::Memory;
pub use options::{Handoff, Launch, LaunchProgress};
pub(crate) use tuning::Tuning;
