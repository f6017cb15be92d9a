//! wgpu: adapters, memory, and the loop that submits dispatches until the device is quiet.

mod adapter;
mod capacity;
mod census;
mod context;
mod deferred;
mod device_options;
mod features;
mod launcher;
mod memory;
mod options;
mod pacing;
mod pipelines;
mod round;
mod state;
mod stopwatch;
mod submitter;
mod tuning;

pub use adapter::Adapter;
pub(crate) use capacity::Capacity;
pub(crate) use census::best_census;
pub(crate) use context::{BINDING_ALIGNMENT, Gpu};
pub(crate) use deferred::{Deferred, Reading};
pub use device_options::DeviceOptions;
pub(crate) use launcher::{Halt, Launcher};
pub(crate) use memory::Memory;
pub(crate) use options::{Controls, Lag};
pub use options::{Handoff, Launch, LaunchProgress};
pub(crate) use pacing::Pacing;
pub(crate) use round::{Dispatch, Group, Interval, Round, Tally, Weight, Wipe, Workgroups};
pub(crate) use state::State;
pub(crate) use submitter::{Part, Submitter, whole};
pub(crate) use tuning::Tuning;
