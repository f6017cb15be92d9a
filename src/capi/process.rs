//! The start of the host process, its forks and its end.

use std::io::Write;
use std::sync::atomic::{AtomicU32, Ordering};

use super::handles::COMMUNICATORS;
use crate::report::{Error, Result};
use crate::wording::printable;

/// The process that has opened the driver, or 0.
static OWNER: AtomicU32 = AtomicU32::new(0);

pub(super) fn claim() {
    OWNER.store(std::process::id(), Ordering::Relaxed);
}

/// A child has none of the driver's threads, and locks that they held stay held. So it takes no lock.
pub(super) fn check_not_forked() -> Result<()> {
    match OWNER.load(Ordering::Relaxed) {
        owner if owner == 0 || owner == std::process::id() => Ok(()),
        _ => Err(Error::Unsupported(
            "this process was forked from one that had created a communicator, and a GPU driver does not survive \
             that; fork before the first one, or call exec"
                .to_owned(),
        )),
    }
}

#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only ELF has the section that calls it"))]
extern "C" fn report_what_is_left() {
    let say = |line: &str| drop(writeln!(std::io::stderr(), "coresync: the process ends, but {}", printable(line)));
    let report = || {
        for communicator in COMMUNICATORS.all_unless_locked() {
            if let Some(work) = communicator.coordinator.unfinished_work() {
                say(&format!("{work}. Synchronize, or destroy the communicator"));
            }
            if communicator.coordinator.announce_at_exit() {
                say("a strict communicator with findings was never destroyed, which is the call that fails on them");
            }
        }
    };
    if check_not_forked().is_ok() {
        drop(std::panic::catch_unwind(report));
    }
}

/// With no desktop, Mesa's search for a display prints "error: XDG_RUNTIME_DIR is invalid". An absolute display
/// name needs no such folder.
#[cfg(target_os = "linux")]
extern "C" fn quieten_wayland() {
    if ["XDG_RUNTIME_DIR", "WAYLAND_DISPLAY", "DISPLAY"].iter().all(|name| std::env::var_os(name).is_none()) {
        // SAFETY: a linked library is loaded before `main`, when no other thread can be reading the environment.
        unsafe { std::env::set_var("WAYLAND_DISPLAY", "/nonexistent") };
    }
}

#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = quieten_wayland;

/// Unlike `atexit`, this runs after all of the program's own handlers, which may still destroy a communicator.
#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".fini_array")]
static ON_EXIT: extern "C" fn() = report_what_is_left;
