//! Makes a kernel show its races: each access also goes to the detector in `shaders/kernel/watch.wgsl`.
//!
//! This runs before the kernel is made resumable, while its statements still have their spans.

mod access;
mod cells;
mod instrument;
mod memory_map;
mod outline;
mod plan;
mod survey;

pub(crate) use access::Use;
pub(super) use instrument::{Hooks, instrument};
#[cfg(test)]
pub(crate) use memory_map::MemoryMap;
pub(crate) use outline::Fence;
pub(crate) use plan::{Plan, Target};
pub(crate) use survey::{AccessSite, BoundBytes, IndexSite, MeetingSite, WatchedSite};
