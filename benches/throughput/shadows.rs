//! The memory that checking a kernel takes, by the size of its buffer and the length of its run.

use coresync::{Device, Kernel, KernelOptions};

use crate::harness::Table;
use crate::heap::peak_mebibytes;
use crate::plain::Plain;

const HEAT: &str = include_str!("../../examples/kernels/heat.wgsl");
const CORES: u32 = 256;

/// In place of the barrier. A neighbour may be a step ahead, so the notifies alternate.
const WITH_NEIGHBOURS: &str = "
    let pair = (step & 1u) * 2u;
    notify_record((core_id() + 1u) % core_count(), pair);
    notify_record((core_id() + core_count() - 1u) % core_count(), pair + 1u);
    notify_wait(pair, 0u);
    notify_wait(pair + 1u, 0u);";

fn mebibytes(bytes: u64) -> String {
    format!("{:.2} MiB", bytes as f64 / f64::from(1 << 20))
}

pub fn measure(device: &Device, _: &mut Table) {
    let plain = Plain::new(device);
    let allocated = || {
        plain.wait();
        device.wgpu_device().generate_allocator_report().map(|report| report.total_allocated_bytes)
    };
    println!("\n| Stencil, checked | Steps | Its buffer | More on the device | Peak heap |");
    println!("| --- | --: | --: | --: | --: |");
    for (order, call, notifies) in [("A barrier", "core_barrier();", 0), ("Notifies", WITH_NEIGHBOURS, 4)] {
        for (cells_per_lane, steps) in [(1, 10), (1, 100), (10, 10)] {
            let cells = plain.buffer(&vec![0.0f32; (2 * CORES * 64 * cells_per_lane) as usize]);
            let parameters = plain.buffer(&[steps, 0.25f32.to_bits(), 0, 0]);
            let options = KernelOptions::new().notifies(notifies).constant("CELLS_PER_LANE", cells_per_lane.into());
            let kernel =
                Kernel::compile(device, "heat.wgsl", &HEAT.replace("core_barrier();", call), &options).unwrap();
            let resources = [(0, 0, cells.as_entire_binding()), (0, 1, parameters.as_entire_binding())];
            let mut bound = kernel.bind(CORES, &resources).unwrap();

            let before = allocated();
            let heap = peak_mebibytes(|| assert!(bound.check().unwrap().report.findings().is_empty()));
            let more = before.zip(allocated()).map(|(before, after)| mebibytes(after.saturating_sub(before)));
            let more = more.unwrap_or_else(|| "not reported".to_owned());
            println!("| {order} | {steps} | {} | {more} | {heap:.1} MiB |", mebibytes(cells.size()));
        }
    }
}
