//! The host's own threads.

use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Host(u64);

impl Host {
    pub(super) fn current() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        // It has no destructor, so it is still there in an `atexit` handler.
        thread_local!(static OWN: Host = Host(NEXT.fetch_add(1, Ordering::Relaxed)));
        OWN.with(|own| *own)
    }
}
