//! What crosses between C and Rust: status codes, messages and strings.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;
use std::sync::Once;

use super::process;
use crate::report::{Error, FindingKind, Result};
use crate::wording::printable;

const INVALID: i32 = 1;
const TIMEOUT: i32 = 2;
const DEADLOCK: i32 = 3;
const FINDING: i32 = 4;
const DEVICE: i32 = 5;
const STILL_RUNNING: i32 = 6;
const INTERNAL: i32 = 7;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Runs the body of the function `name`, and turns its failure, or its panic, into a code.
pub(super) fn call(name: &str, body: impl FnOnce() -> Result<()>) -> i32 {
    static LOGGER: Once = Once::new();
    let attempt = || {
        process::check_not_forked().map_err(|error| (code(&error), error.to_string()))?;
        LOGGER.call_once(|| {
            drop(env_logger::try_init_from_env(env_logger::Env::default().default_filter_or("coresync=warn")))
        });
        body().map_err(|error| (code(&error), message(&error)))
    };
    let (code, message) = match catch_unwind(AssertUnwindSafe(attempt)) {
        Ok(Ok(())) => return 0,
        Ok(Err(failure)) => failure,
        Err(_) => (INTERNAL, "an internal error; this is a bug in coresync".to_owned()),
    };
    let lines: Vec<_> = message.lines().map(printable).collect();
    let message = CString::new(format!("{name}: {}", lines.join("\n"))).unwrap_or_default();
    // The thread's storage is gone if this is called from one of its destructors.
    let _ = LAST_ERROR.try_with(|last| last.replace(message));
    code
}

fn message(error: &Error) -> String {
    match error {
        // Every rank prints its own error, so that is one line.
        Error::Stream(report) if report.was_printed => {
            let first = report.findings().iter().take(1).map(|first| match first.labels().first() {
                Some(label) => format!("{} at {}:{}", first.kind(), label.file(), label.line()),
                None => first.kind().to_string(),
            });
            format!("{}; the findings are on standard error", first.collect::<String>())
        }
        _ => error.to_string(),
    }
}

fn code(error: &Error) -> i32 {
    match error {
        Error::Invalid(_) | Error::Read { .. } | Error::Write { .. } => INVALID,
        Error::Stream(report) if report.has(FindingKind::Device) => DEVICE,
        Error::Stream(report) if report.has(FindingKind::Timeout) => TIMEOUT,
        Error::Stream(report) if report.has(FindingKind::Deadlock) => DEADLOCK,
        Error::Stream(_) => FINDING,
        Error::StillRunning { .. } => STILL_RUNNING,
        _ => DEVICE,
    }
}

#[unsafe(no_mangle)]
extern "C" fn coresync_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

pub(super) fn not_null<T>(pointer: *const T, name: &str) -> Result<NonNull<T>> {
    NonNull::new(pointer.cast_mut()).ok_or_else(|| Error::invalid(format!("`{name}` is a null pointer")))
}

/// # Safety
/// `pointer` is null, or a C string that outlives the result.
pub(super) unsafe fn optional_text<'a>(pointer: *const c_char, name: &str) -> Result<Option<&'a str>> {
    // SAFETY: the caller's promise.
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) });
    text.map(|text| text.to_str().map_err(|_| Error::invalid(format!("`{name}` is not UTF-8")))).transpose()
}

/// # Safety
/// As for [`optional_text`].
pub(super) unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the caller's promise.
    Ok(unsafe { optional_text(not_null(pointer, name)?.as_ptr(), name) }?.unwrap_or_default())
}
