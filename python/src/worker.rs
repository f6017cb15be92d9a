//! Long work runs on a thread of its own, so that the caller can release the GIL and answer Ctrl-C.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use pyo3::prelude::*;

use crate::device;
use crate::errors::{InternalError, exception};

/// How often the caller lets Python run its signal handlers.
const SIGNAL_PERIOD: Duration = Duration::from_millis(50);
/// Shader compilers recurse, and Rust's default of 2 MiB is less than the command line's main thread has.
const STACK_BYTES: usize = 16 << 20;

thread_local! {
    static LAST_PANIC: RefCell<String> = const { RefCell::new(String::new()) };
}

/// The thread that does one piece of work. `device.rs` gives it the GPU.
pub struct Worker {
    /// Set once nobody waits for the result.
    pub stop: Arc<AtomicBool>,
}

/// Runs `work` without the GIL, and turns its error or its panic into an exception.
///
/// If a signal handler raises, that is returned at once. The work is told to stop, and ends in the background.
pub fn interruptibly<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(&Worker) -> coresync::Result<T> + Send + 'static,
) -> PyResult<T> {
    let stop = Arc::new(AtomicBool::new(false));
    let worker = Worker { stop: stop.clone() };
    let (sender, mut receiver) = mpsc::channel();
    std::thread::Builder::new().name("coresync".to_owned()).stack_size(STACK_BYTES).spawn(move || {
        let result = catch_unwind(AssertUnwindSafe(|| work(&worker))).map_err(|_| LAST_PANIC.take());
        if let Ok(Err(coresync::Error::DeviceLost(_))) = result {
            device::abandon(None);
        }
        // Before the caller goes on, since it may fork, and the child would inherit a lock that is held.
        drop(worker);
        drop(sender.send(result));
    })?;
    loop {
        let receiver = &mut receiver;
        match py.detach(move || receiver.recv_timeout(SIGNAL_PERIOD)) {
            Ok(Ok(result)) => return result.map_err(|error| exception(py, error)),
            Ok(Err(panic)) => return Err(InternalError::new_err(format!("this is a bug in coresync, which {panic}"))),
            Err(RecvTimeoutError::Disconnected) => return Err(InternalError::new_err("coresync's thread has died")),
            Err(RecvTimeoutError::Timeout) => {
                py.check_signals().inspect_err(|_| stop.store(true, Ordering::Relaxed))?
            }
        }
    }
}

/// wgpu reports a lost device by panicking, and the library makes that an error, so a panic is not printed.
/// The hook is this module's own: every Rust extension has its copy of `std`.
pub fn quieten_panics() {
    std::panic::set_hook(Box::new(|panic| drop(LAST_PANIC.try_with(|last| last.replace(panic.to_string())))));
}
