//! Users' files, and places in them.

mod file;
mod origin;

pub(crate) use file::{Source, Unreadable};
pub(crate) use origin::{Origin, Place};
