//! All integration tests, in one binary because linking wgpu is slow.

mod cases;
mod checker;
mod command_line;
mod device;
mod examples;
mod interleavings;
mod random_programs;
mod schedules;
mod support;
mod sync_files;
