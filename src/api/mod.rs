//! What users call to run or to check a program, whichever front end built it.

mod check;
mod check_kernel;
mod comparison;
mod device;
mod expectations;
mod prepared;

pub use check::{Checked, check};
pub use comparison::{Comparison, Difference};
pub use device::Device;
pub use prepared::Prepared;
