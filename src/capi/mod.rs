//! The C interface; `include/coresync.h` documents it.
//!
//! Handles are numbers that are looked up, never pointers that are followed. So the only thing that a
//! caller must get right is that a pointer which is not null is valid for what the header says.

#![allow(unsafe_code)]

mod boundary;
mod enums;
mod handles;
mod lines;
mod own;
mod process;
mod vendor;
