//! An NKI kernel on two cores: each squares half of a tensor, by rows and then by columns. After the
//! barrier each core can read the other's half.

use coresync::{CoreEngine, Device, Operator, Options, Profile, nki};

const SHAPE: [usize; 2] = [128, 64];

fn half(tensor: nki::Tensor<f32>, axis: usize, index: usize, count: usize) -> nki::Tensor<f32> {
    let len = tensor.shape()[axis] / count;
    let range = index * len..(index + 1) * len;
    if axis == 0 { tensor.rows(range) } else { tensor.columns(range) }
}

pub(crate) fn main() -> coresync::Result<()> {
    let device = Device::open()?;
    let values: Vec<_> = (0..SHAPE[0] * SHAPE[1]).map(|index| (index % 1000) as f32).collect();
    for (axis, name) in ["rows", "columns"].into_iter().enumerate() {
        let mut trace = nki::Trace::new(Profile::NeuronCoreV3 { lnc: 2 });
        let input = trace.shared_hbm_with("input", SHAPE, &values);
        let squares = trace.shared_hbm("squares", SHAPE);
        let output = trace.shared_hbm("output", SHAPE);
        let program = trace.build(|core| {
            let (own, cores) = (core.program_id(), core.num_programs());
            let tile = core.sbuf("tile", half(input, axis, own, cores).shape());
            core.dma_copy(tile, half(input, axis, own, cores));
            core.reduce(Operator::Prod, tile, tile);
            core.dma_copy(half(squares, axis, own, cores), tile);
            core.core_barrier_with(squares, &[0, 1], CoreEngine::Gpsimd, Some("halves"));
            core.dma_copy(half(output, axis, 1 - own, cores), half(squares, axis, 1 - own, cores));
        })?;

        let checked = coresync::check(&program);
        assert!(checked.report.findings().is_empty(), "{}", checked.report);
        let mut prepared = device.prepare_with(&program, Options::new().workgroups(2))?;
        assert!(prepared.launch()?.is_ok());
        assert_eq!(prepared.read(output.buffer())?, values.iter().map(|value| value * value).collect::<Vec<_>>());
        println!("by {name}: each core read the other's half");
    }
    Ok(())
}
