//! `coresync devices` and `coresync selftest`.

use coresync::Adapter;

use crate::arguments::Opening;
use crate::output::{Printer, Status, badge, counted};

fn capabilities(adapter: &Adapter) -> String {
    let handoffs: Vec<_> = adapter.handoffs().iter().map(|handoff| handoff.name()).collect();
    let (handoffs, [buffer, binding]) =
        (handoffs.join(", "), [adapter.buffer_limit(), adapter.memory_limit()].map(|bytes| bytes >> 20));
    let in_all = adapter.total_limit().map_or(String::new(), |bytes| format!(", {} MiB in all", bytes >> 20));
    format!("hand-off: {handoffs}; buffers: up to {buffer} MiB each ({binding} MiB in a kernel){in_all}")
}

pub fn devices(printer: &mut Printer) -> Status {
    let adapters = match Adapter::list() {
        Ok(adapters) => adapters,
        Err(error) => return printer.failure(error),
    };
    let default = match std::env::var("CORESYNC_ADAPTER").ok().filter(|choice| !choice.trim().is_empty()) {
        Some(choice) => Adapter::find(&choice).ok(),
        None => adapters.first().cloned(),
    };
    for (index, adapter) in adapters.iter().enumerate() {
        printer.line(&format!(
            "{index}: {adapter}{}\n    {}",
            if default.as_ref().is_some_and(|default| default.info() == adapter.info()) { " (default)" } else { "" },
            capabilities(adapter)
        ));
    }
    Status::Success
}

/// A failure is the device's, since the programs are known to be right.
pub fn selftest(opening: &Opening, printer: &mut Printer) -> Status {
    let device = match opening.open() {
        Ok(device) => device,
        Err(error) => return printer.failure(error),
    };
    let (adapter, info) = (device.adapter(), device.adapter().info());
    printer.line(&format!(
        "coresync {} on {} {}",
        env!("CARGO_PKG_VERSION"),
        std::env::consts::OS,
        std::env::consts::ARCH
    ));
    printer.line(&format!(
        "{adapter}\n    {:?}, vendor {:#06x}, device {:#06x}",
        info.device_type, info.vendor, info.device
    ));
    printer.line(&format!("    {}\n", capabilities(adapter)));
    let (mut passed, mut failed) = (0, 0);
    for trial in coresync::selftest(&device) {
        let (launches, seconds) = (counted(trial.launches.into(), "launch"), trial.duration.as_secs_f64());
        printer.line(&format!(
            "{:13}  {:38}  {launches:>13}  {seconds:5.2} s  {}",
            trial.handoff,
            trial.name,
            badge(trial.failure.is_none())
        ));
        match trial.failure {
            Some(failure) => {
                printer.line(&format!("    {failure}"));
                failed += 1;
            }
            None => passed += 1,
        }
    }
    printer.line(&format!("\n{}  {passed} of {} trials passed", badge(failed == 0), passed + failed));
    if failed == 0 { Status::Success } else { Status::Device }
}
