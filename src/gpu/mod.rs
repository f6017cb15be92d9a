//! wgpu: adapters, memory, and the loop that submits dispatches until the device is quiet.

mod adapter;
mod context;
mod features;
mod launcher;
mod memory;
mod options;
mod pacing;
mod pipelines;
mod state;
mod submitter;
mod tuning;

pub use adapter::Adapter;
pub(crate) use context::Gpu;
pub(crate) use launcher::{Dispatch, Halt, Interval, Launcher, Round, Weight, Wipe};
pub(crate) use memory::Memory;
pub(crate) use options::Controls;
pub use options::{Handoff, Launch, LaunchProgress};
pub(crate) use state::State;
pub(crate) use submitter::Submitter;
pub(crate) use tuning::Tuning;
