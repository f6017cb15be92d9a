//! A pipeline of producers and consumers inside one kernel, on notifies with credits.

use coresync::Device;
use coresync::formats::sync;

const STAGES: u32 = 10;

pub(crate) fn main() -> coresync::Result<()> {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/kernels/pipeline.sync");
    let program = sync::load(path, &[("STAGES", STAGES.into())])?;
    let mut prepared = Device::open()?.prepare(&program)?;
    let outcome = prepared.launch()?;
    assert!(outcome.is_ok(), "{}", outcome.report);

    let through_all = |value| (0..STAGES).fold(value, |value: u32, stage| value.wrapping_mul(3).wrapping_add(stage));
    let expected: Vec<_> = prepared.read(program.buffer::<u32>("input")?)?.into_iter().map(through_all).collect();
    assert_eq!(prepared.read(program.buffer::<u32>("output")?)?, expected);
    println!("{} values passed through {STAGES} stages", expected.len());
    Ok(())
}
