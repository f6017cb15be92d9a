//! The front ends: each turns what its users write into the threads and actions of `ir`.

pub mod hcomm;
pub mod msccl;
pub mod nki;
pub mod sync;
