//! HCOMM's way of working: acquire threads, enqueue calls one by one, synchronize.
//!
//! A call returns at once; a wait blocks its thread on the device, not the caller. `docs/hcomm.md` maps
//! the vendor's names to these.
//!
//! ```
//! use coresync::hcomm::Communicator;
//! use coresync::{Device, Profile, ThreadEngine};
//!
//! let communicator = Communicator::new(&Device::open()?, Profile::AtlasA3)?;
//! let first = communicator.acquire(ThreadEngine::AicpuTs, 2)?;
//! let second = communicator.acquire(ThreadEngine::AicpuTs, 2)?;
//! second.wait(0, 1)?;
//! first.record(&second, 0)?;
//! second.synchronize()?;
//! communicator.destroy()?;
//! # Ok::<(), coresync::Error>(())
//! ```

// A new action must not pass the lints until every match has said what it means.
#![warn(clippy::wildcard_enum_match_arm)]

mod backlog;
mod batch;
mod communicator;
mod coordinator;
mod diagnosis;
mod engine;
mod excerpt;
mod failure;
mod fault;
mod handover;
mod history;
mod host;
mod names;
mod stall;
mod starvation;
mod state;
mod stream;
mod strict;
mod thread;
mod verdict;

pub use communicator::Communicator;
pub use stream::Stream;
pub use thread::Thread;
