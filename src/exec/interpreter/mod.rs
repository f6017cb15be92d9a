//! Runs threads of operations: the host's side of `shaders/interpreter`.

// A new action must not pass the lints until every match has said what it means.
#![warn(clippy::wildcard_enum_match_arm)]

mod barriers;
mod bindings;
mod bulk;
mod counters;
mod encode;
mod inspect;
mod launch;
mod load;
mod machine;
mod mapping;
mod options;
mod placement;
mod settings;
mod transfers;
mod variant;

pub(crate) use launch::launch_program;
pub(crate) use machine::Machine;
pub use options::Options;
pub(crate) use placement::{place_later, place_program};
#[cfg(test)]
pub(crate) use settings::Settings;
#[cfg(test)]
pub(crate) use variant::{Entry, Variant};
