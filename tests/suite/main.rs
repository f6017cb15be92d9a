//! The integration tests, in one binary because linking wgpu is slow. `tests/listed` has those made from files.

mod arrays;
#[cfg(target_os = "linux")]
mod c_compiler;
#[cfg(target_os = "linux")]
mod c_interface;
mod checker;
mod command_line;
mod compatibility;
mod counters;
mod device;
mod differences;
mod early_returns;
mod examples;
mod faults;
mod features;
mod findings;
mod frames;
#[cfg(target_os = "linux")]
mod growth;
mod interleavings;
mod kernel_checks;
mod kernel_races;
mod kernels;
mod large_buffers;
mod large_programs;
mod linking;
mod manual;
mod nki;
mod pictures;
mod plans;
mod profiles;
mod property;
mod random_programs;
mod runtimes;
mod saved_files;
mod schedules;
mod stream_findings;
mod streams;
mod support;
mod sweeps;
mod sync_files;
mod traces;
mod uniformity;
