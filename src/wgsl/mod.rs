//! Shaders, on naga alone: the project's own, and the passes that give a user's kernel `core_barrier()`.
//!
//! No workgroup may wait for another that is not running. So a kernel is rewritten, on naga's IR, into
//! one that saves its live values at a wait that does not pass and goes on in the next dispatch.

mod calls;
pub(crate) mod layout;
mod link;
mod operands;
mod rewrite;
mod shaders;
mod tiles;
mod uniformity;

pub(crate) use calls::Builtin;
pub(crate) use link::{Form, Reader, Settings, Waves, core_words};
#[cfg(test)]
pub(crate) use rewrite::MemoryMap;
#[cfg(feature = "expand")]
pub(crate) use rewrite::as_text;
pub(crate) use rewrite::{
    AccessSite, BoundBytes, Fence, IndexSite, Interface, MeetingSite, Plan, Resource, Target, Use, WatchedSite,
    rewrite, rewrite_watched,
};
pub(crate) use shaders::{Shaders, make_coherent};
