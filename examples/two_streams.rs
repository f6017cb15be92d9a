//! One stream records a notify of another, which waits for it with a timeout of 1 ms.

use coresync::{Device, Options, Profile, ProgramBuilder, Server, ThreadEngine};

pub(crate) fn main() -> coresync::Result<()> {
    let mut builder = ProgramBuilder::new(Profile::AtlasA2(Server::Atlas800tA2));
    let first = builder.thread_on(ThreadEngine::CpuTs, "first", 2);
    let second = builder.thread_on(ThreadEngine::CpuTs, "second", 2);
    let message = builder.buffer::<u32>("message", 1);
    let received = builder.buffer::<u32>("received", 1);
    builder.on(first).fill(message, 42).record(second, 0);
    // The device clock stands still while `first` can run, so no adapter is too slow for this.
    builder.on(second).wait(0, 1).copy(received, message);

    let device = Device::open()?;
    let mut prepared = device.prepare_with(&builder.build()?, Options::new().workgroups(2))?;
    let outcome = prepared.launch()?;
    assert!(outcome.is_ok(), "{}", outcome.report);
    assert_eq!(prepared.read(received)?, [42]);
    println!("the second stream received 42 on {}", device.adapter());
    Ok(())
}
