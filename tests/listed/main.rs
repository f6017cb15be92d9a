//! The files that come with their expected findings. Each gets tests of its own, so that one failure hides no other.

mod cases;
mod schedules;
#[path = "../suite/support.rs"]
#[allow(dead_code, reason = "the suite uses the rest")]
mod support;

use std::collections::BTreeSet;
use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

fn main() -> ExitCode {
    let mut trials = cases::trials();
    trials.extend(schedules::trials());
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

/// A test that fails by a panic, as others do.
fn trial(name: String, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, || {
        test();
        Ok(())
    })
}

/// What `any` allows. A refusal or a fault of the device does not depend on the order of threads.
fn may_depend_on_order(found: &BTreeSet<&str>) -> bool {
    !found.contains("invalid") && !found.contains("device")
}
