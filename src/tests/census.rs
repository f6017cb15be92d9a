//! What a census finds decides a program's workgroups and a kernel's form.

use crate::api::Device;
use crate::exec::{Kernel, KernelOptions};
use crate::front::sync;
use crate::gpu::{Handoff, Tuning};
use crate::tests::support::{altered_device, device};
use crate::wgsl::Form;

#[test]
fn programs_get_as_many_workgroups_as_a_census_finds() {
    let text = "buffer x u32 400\nfor t in 0..100\nthread t{t}\nrepeat 50\nfill x[{4 * t}..{4 * t + 4}] 1\nend\nend";
    let program = sync::parse("fills.sync", text, &[]).unwrap();
    let workgroups = |device: Device| device.run(&program).unwrap().stats.workgroups;
    let measured = workgroups(altered_device(|gpu| gpu.tuning = Tuning::hardware()));
    assert!(measured >= 1 && (measured <= 32 || !device().adapter().is_software()), "{measured}");
    assert_eq!(workgroups(with_residents(5)), 5);
    assert_eq!(workgroups(with_residents(500)), 100);
}

/// Tuned as a GPU on which so many workgroups run at once: the count stays open until it has that many.
fn with_residents(count: u32) -> Device {
    let close = "counted = atomicOr(&coresync_state[CORESYNC_CENSUS], CORESYNC_CENSUS_CLOSED);";
    let planted =
        format!("if counted >= min({count}u, workgroups) {{ {close} }} else {{ counted = CORESYNC_CENSUS_CLOSED; }}");
    altered_device(|gpu| {
        gpu.tuning = Tuning::hardware();
        for source in [&mut gpu.shaders.interpreter, &mut gpu.shaders.kernel_runtime] {
            let planted = source.replace(close, &planted).replace("poll < polls &&", "false &&");
            *source = planted
                .replace("[CORESYNC_RESIDENT], counted)", &format!("[CORESYNC_RESIDENT], min(counted, {count}u))"))
                .into();
        }
    })
}

#[test]
fn a_kernel_polls_only_if_its_census_finds_all_cores_and_that_runs_none_of_its_code() {
    let wgsl = "@group(0) @binding(0) var<storage, read_write> cells: array<u32>;
        @compute @workgroup_size(4) fn main(@builtin(local_invocation_index) lane: u32) {
            if lane == 0u { cells[core_id()] += 1u; }
            core_barrier();
        }";
    let device = with_residents(50);
    let polls = device.adapter().handoffs()[0] == Handoff::SameDispatch;
    let kernel = Kernel::compile(&device, "count.wgsl", wgsl, &KernelOptions::new()).unwrap();
    for (cores, fits) in [(20, true), (51, false), (50, true), (2000, false), (1, true)] {
        let cells = device.0.storage_buffer("cells", u64::from(cores) * 4);
        let mut bound = kernel.bind(cores, &[(0, 0, cells.as_entire_binding())]).unwrap();
        assert_eq!(bound.form(), if fits && polls { Form::General } else { Form::Lean }, "{cores}");
        assert!(bound.launch().unwrap().is_ok());
        assert_eq!(device.0.read_whole(&cells).unwrap(), bytemuck::cast_slice(&vec![1u32; cores as usize]));
    }
}
