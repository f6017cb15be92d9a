//! Runs threads of operations: the host's side of `shaders/interpreter`.

mod encode;
mod launch;
mod machine;
mod options;
mod variant;

pub(crate) use launch::launch_program;
pub(crate) use machine::Machine;
pub use options::Options;
#[cfg(test)]
pub(crate) use variant::{Entry, Variant};
