//! The process's one device, and what a fork or the exit does to it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use coresync::{Device, Error, Launch, Prepared, Result, wgpu};

use crate::worker::Worker;

/// The longest wait for interrupted work to end, such as a shader that is being compiled.
const PATIENCE: Duration = Duration::from_secs(60);

/// Never dropped, since that would wait for a dispatch that may never end.
static DEVICE: Mutex<Option<Device>> = Mutex::new(None);
/// A device that was given up, and the program that it failed on, until all its work is known to have ended.
static ABANDONED: Mutex<Option<(Device, Option<Prepared>)>> = Mutex::new(None);
/// The process that has opened the driver, or 0.
static OWNER: AtomicU32 = AtomicU32::new(0);
static USERS: Mutex<Users> = Mutex::new(Users { stops: Vec::new(), is_exiting: false });
static USER_LEFT: Condvar = Condvar::new();

/// The workers that may be inside the driver.
struct Users {
    stops: Vec<Arc<AtomicBool>>,
    is_exiting: bool,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A forked child has none of the driver's threads, and locks that they held stay held. So it takes no lock.
fn owns_the_driver() -> bool {
    OWNER.load(Ordering::SeqCst) == std::process::id()
}

impl Worker {
    /// The device, which the first call opens. What is made with it must not outlive the work.
    pub fn device(&self) -> Result<Device> {
        let _ = OWNER.compare_exchange(0, std::process::id(), Ordering::SeqCst, Ordering::SeqCst);
        if !owns_the_driver() {
            return Err(Error::Unsupported(
                "this process was forked from one that had opened the GPU, and a GPU driver does not survive that; \
                 fork before the first launch, or use multiprocessing's `spawn`"
                    .to_owned(),
            ));
        }
        self.enter()?;
        release_abandoned()?;
        let mut kept = lock(&DEVICE);
        let device = kept.take().map_or_else(Device::open, Ok)?;
        Ok(kept.insert(device).clone())
    }

    /// Interrupted work ends first, since it may find that the device is stuck.
    fn enter(&self) -> Result<()> {
        let is_stopped = |stop: &Arc<AtomicBool>| stop.load(Ordering::Relaxed);
        let must_wait = |users: &mut Users| !is_stopped(&self.stop) && users.stops.iter().any(is_stopped);
        let (mut users, _) =
            USER_LEFT.wait_timeout_while(lock(&USERS), PATIENCE, must_wait).unwrap_or_else(PoisonError::into_inner);
        if users.is_exiting || is_stopped(&self.stop) {
            return Err(Error::CutShort("nobody waits for the result".to_owned()));
        }
        users.stops.push(self.stop.clone());
        Ok(())
    }

    /// Calls `start`, such as [`Prepared::launch_with`], with a launch that Ctrl-C stops. Gives `prepared` back,
    /// to read its buffers.
    pub fn launch<T>(
        &self,
        mut prepared: Prepared,
        start: impl FnOnce(&mut Prepared, Launch<'_>) -> Result<T>,
    ) -> Result<(T, Prepared)> {
        match start(&mut prepared, Launch::new().stop_on(&self.stop)) {
            Ok(result) => Ok((result, prepared)),
            Err(error @ (Error::CutShort(_) | Error::DeviceLost(_))) => {
                abandon(Some(prepared));
                Err(error)
            }
            Err(error) => Err(error),
        }
    }
}

/// The next call opens a new device. Nothing is dropped now, since that would wait for a dispatch that may never end.
pub fn abandon(prepared: Option<Prepared>) {
    let device = lock(&DEVICE).take();
    match device {
        Some(device) => std::mem::forget(lock(&ABANDONED).replace((device, prepared))),
        None => std::mem::forget(prepared),
    }
}

/// A dispatch that never ends holds up a new device too, since both have the same GPU.
fn release_abandoned() -> Result<()> {
    let mut abandoned = lock(&ABANDONED);
    let Some((device, _)) = &*abandoned else { return Ok(()) };
    let wait = wgpu::PollType::Wait { submission_index: None, timeout: Some(Duration::from_secs(1)) };
    match catch_unwind(AssertUnwindSafe(|| device.wgpu_device().poll(wait))) {
        Ok(Ok(_)) => *abandoned = None,
        Ok(Err(wgpu::PollError::Timeout)) => {
            return Err(Error::Backend(
                "a dispatch of an earlier launch has still not come back, and cannot be stopped; if its kernel loops \
                 forever between two waits, restart the process"
                    .to_owned(),
            ));
        }
        // A lost device panics. It runs nothing any more, but dropping it may panic too.
        _ => std::mem::forget(abandoned.take()),
    }
    Ok(())
}

impl Drop for Worker {
    fn drop(&mut self) {
        if owns_the_driver() {
            lock(&USERS).stops.retain(|stop| !Arc::ptr_eq(stop, &self.stop));
            USER_LEFT.notify_all();
        }
    }
}

/// A driver's exit handlers free what its callers still use, so all workers must have left it by then.
#[allow(unsafe_code)]
pub fn settle_at_exit() {
    extern "C" fn settle() {
        if owns_the_driver() {
            let mut users = lock(&USERS);
            users.is_exiting = true;
            users.stops.iter().for_each(|stop| stop.store(true, Ordering::Relaxed));
            drop(USER_LEFT.wait_timeout_while(users, PATIENCE, |users| !users.stops.is_empty()));
        } else if OWNER.load(Ordering::SeqCst) != 0 {
            #[cfg(all(target_os = "linux", target_env = "gnu"))]
            skip_exit_handlers();
        }
    }
    // SAFETY: `settle` uses no Python. Unlike a handler of the `atexit` module, it runs after all of the user's.
    unsafe { pyo3::ffi::Py_AtExit(Some(settle)) };
}

/// In a forked child, Mesa's exit handler joins threads that only the parent has, and crashes. Python has finished
/// by now, so the child leaves as those of `multiprocessing` do. Only `on_exit` is told the status to leave with.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
fn skip_exit_handlers() {
    use std::ffi::{c_int, c_void};
    use std::ptr::null_mut;

    unsafe extern "C" {
        fn on_exit(handler: unsafe extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
        fn fflush(stream: *mut c_void) -> c_int;
        fn _exit(status: c_int) -> !;
    }
    unsafe extern "C" fn leave(status: c_int, _: *mut c_void) {
        // SAFETY: a null stream stands for all of them.
        unsafe {
            fflush(null_mut());
            _exit(status)
        }
    }
    // SAFETY: Python never unloads an extension module. The last handler to be registered runs first.
    unsafe { on_exit(leave, null_mut()) };
}
