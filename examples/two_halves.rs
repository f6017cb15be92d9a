//! Two cores each write half a tensor and meet at a barrier. Then both see all of it.

use coresync::{Barrier, CoreEngine, Device, Options, Profile, ProgramBuilder};

const HALF: usize = 2048;

pub(crate) fn main() -> coresync::Result<()> {
    let mut builder = ProgramBuilder::new(Profile::NeuronCoreV3 { lnc: 2 });
    let tensor = builder.buffer::<f32>("tensor", 2 * HALF);
    let mut views = Vec::new();
    for (index, value) in [1.5, -2.0].into_iter().enumerate() {
        let core = builder.thread(&format!("core{index}"), 0);
        let view = builder.private_buffer(core, &format!("view{index}"), 2 * HALF);
        builder
            .on(core)
            .fill(tensor.slice(index * HALF..(index + 1) * HALF), value)
            .barrier(Barrier::new(tensor).engine(CoreEngine::Gpsimd).name("halves"))
            .copy(view, tensor);
        views.push(view);
    }

    let mut prepared = Device::open()?.prepare_with(&builder.build()?, Options::new().workgroups(2))?;
    let outcome = prepared.launch()?;
    assert!(outcome.is_ok(), "{}", outcome.report);
    for view in views {
        assert_eq!(prepared.read(view)?, [[1.5; HALF], [-2.0; HALF]].concat());
    }
    println!("both cores see both halves");
    Ok(())
}
