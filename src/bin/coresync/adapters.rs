//! `coresync devices` and `coresync selftest`.

use coresync::{Adapter, Device};

use crate::output::{Printer, Status, badge, counted};

fn capabilities(adapter: &Adapter) -> String {
    let handoffs: Vec<_> = adapter.handoffs().iter().map(|handoff| handoff.name()).collect();
    format!("hand-off: {}; buffers: up to {} MiB", handoffs.join(", "), adapter.memory_limit() >> 20)
}

pub fn devices(printer: &mut Printer) -> Status {
    let adapters = match Adapter::list() {
        Ok(adapters) => adapters,
        Err(error) => return printer.failure(error),
    };
    for (index, adapter) in adapters.iter().enumerate() {
        printer.line(&format!(
            "{adapter}{}\n    {}",
            if index == 0 { " (default)" } else { "" },
            capabilities(adapter)
        ));
    }
    Status::Success
}

/// A failure is the device's, since the programs are known to be right.
pub fn selftest(printer: &mut Printer) -> Status {
    let device = match Device::open() {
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
