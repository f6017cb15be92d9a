//! Two threads each wait before they record. The launch ends at once and names the cycle.

use coresync::{Device, FindingKind, Options, Program};

pub(crate) fn main() -> coresync::Result<()> {
    let mut builder = Program::builder();
    let [left, right, bystander] = ["left", "right", "bystander"].map(|name| builder.thread(name, 1));
    builder.on(left).wait(0, 0);
    builder.on(left).record(right, 0);
    builder.on(right).wait(0, 0);
    builder.on(right).record(left, 0);
    builder.on(right).record(bystander, 0);
    builder.on(bystander).wait(0, 0);

    let outcome = Device::open()?.prepare_with(&builder.build()?, Options::new().workgroups(3))?.launch()?;
    println!("{}", outcome.report);
    let [finding] = outcome.report.findings() else { panic!("one root cause is expected") };
    assert_eq!(finding.kind(), FindingKind::Deadlock);
    assert!(finding.message().contains("cycle") && !finding.message().contains("bystander"));
    Ok(())
}
