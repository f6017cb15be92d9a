//! Users' files, and places in them.

mod file;
mod loops;
mod origin;

pub(crate) use file::{Source, Unreadable};
pub(crate) use loops::{LoopStart, Loops, Trip};
pub use origin::Frame;
pub(crate) use origin::{Origin, Place};
