//! Tests that cross the layers and need what the crate does not export.

mod device;
mod kernels;
mod layers;
pub(crate) mod support;
