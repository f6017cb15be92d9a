//! What users call to run or to check a program, whichever front end built it.

mod check;
mod check_kernel;
mod comparison;
mod device;
#[cfg(feature = "expand")]
mod expand;
mod expectations;
mod prepared;

pub use check::{Checked, check};
pub use comparison::{Comparison, Difference};
pub use device::Device;
#[cfg(feature = "expand")]
pub use expand::expand;
pub use prepared::Prepared;
