//! Gives findings the C caller's file and line. The header turns each call into one of `NAME_at`.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_char};
use std::sync::{Mutex, PoisonError};

use crate::source::Origin;

/// Defines a function twice: under its own name with no line, and as `$at` with a file and a line in front.
macro_rules! with_line {
    ($(fn $name:ident / $at:ident($origin:ident, $($argument:ident: $type:ty),+ $(,)?) $body:block)+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),+) -> i32 {
            // SAFETY: the header asks the same of both.
            unsafe { $at(std::ptr::null(), 0, $($argument),+) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $at(file: *const std::ffi::c_char, line: u32, $($argument: $type),+) -> i32 {
            super::boundary::call(stringify!($name), || {
                // SAFETY: the header asks for a C string or null.
                let $origin = unsafe { super::lines::origin(file, line) };
                $body
            })
        }
    )+};
}

pub(super) use with_line;

/// # Safety
/// `file` is null or a C string.
pub(super) unsafe fn origin(file: *const c_char, line: u32) -> Origin {
    // Copied, since the code that called may be unloaded before a finding is shown.
    static FILES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    if file.is_null() || line == 0 {
        return Origin::Unknown;
    }
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(file) }.to_string_lossy();
    let mut files = FILES.lock().unwrap_or_else(PoisonError::into_inner);
    let file = files.get(&*name).copied().unwrap_or_else(|| {
        let file = &*name.into_owned().leak();
        files.insert(file);
        file
    });
    Origin::Call { file, line, column: 0 }
}
