//! Tests that cross the layers and need what the crate does not export.

mod census;
mod faulty_driver;
mod fences;
mod kernels;
mod layers;
mod panics;
mod polling;
mod shaders;
pub(crate) mod support;
