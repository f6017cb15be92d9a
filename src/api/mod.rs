//! What users call to run or to check a program, whichever front end built it.

mod check;
mod check_kernel;
mod device;
mod expectations;
mod prepared;

pub use check::{Checked, check};
pub use device::Device;
pub use prepared::Prepared;
