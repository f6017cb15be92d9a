//! Runs threads of operations: the host's side of `shaders/interpreter`.

// A new action must not pass the lints until every match has said what it means.
#![warn(clippy::wildcard_enum_match_arm)]

mod encode;
mod launch;
mod machine;
mod mapping;
mod options;
mod transfers;
mod variant;

pub(crate) use launch::launch_program;
pub(crate) use machine::Machine;
pub use options::Options;
#[cfg(test)]
pub(crate) use variant::{Entry, Variant};
