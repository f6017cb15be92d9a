//! Kernels with a barrier each step, against the same work cut into dispatches by hand.

use coresync::{BoundKernel, Device, Handoff, Kernel, KernelOptions, Launch, wgpu};

use crate::harness::{Ratio, Table, launched, race, timed};
use crate::plain::{Plain, dispatches};

const HEAT: &str = include_str!("../../examples/kernels/heat.wgsl");
const JACOBI: &str = include_str!("../../examples/kernels/jacobi.wgsl");
const RELAX: &str = include_str!("../../examples/kernels/relax.wgsl");

fn edited(wgsl: &str, edits: &[(&str, &str)]) -> String {
    edits.iter().fold(wgsl.to_owned(), |wgsl, (from, to)| {
        assert!(wgsl.contains(from), "{from}");
        wgsl.replace(from, to)
    })
}

/// A kernel whose buffer holds two copies of its cells, and whose uniform starts with the number of steps.
struct Stepped {
    work: String,
    kernel: String,
    /// One step, whose parity takes the place of that number.
    by_hand: String,
    grid: [u32; 2],
    cells: u32,
    steps: u32,
    /// It is also measured with the race detector, and within a frame.
    has_more_rows: bool,
}

fn heat(cores: u32, cells_per_lane: u32, steps: u32) -> Stepped {
    let kernel = edited(HEAT, &[("= 1u;", &format!("= {cells_per_lane}u;"))]);
    let edits = [
        ("lane: u32)", "lane: u32, @builtin(workgroup_id) group: vec3u)"),
        ("core_count()", &format!("{cores}u")),
        ("core_id()", "group.x"),
        ("for (var step = 0u; step < parameters.steps; step++) {", "{ let step = parameters.steps;"),
        ("core_barrier();", ""),
    ];
    let cells = if cells_per_lane == 1 { "cell" } else { "cells" };
    Stepped {
        work: format!("Stencil step, {cores} cores, {cells_per_lane} {cells} a lane"),
        by_hand: edited(&kernel, &edits),
        kernel,
        grid: [cores, 1],
        cells: cores * 64 * cells_per_lane,
        steps,
        has_more_rows: cores == 256,
    }
}

fn jacobi() -> Stepped {
    let edits = [
        ("for (var sweep = 0u; sweep < parameters.sweeps; sweep++) {", "{ let sweep = parameters.sweeps;"),
        ("core_barrier();", ""),
    ];
    let (work, by_hand) = ("Tiled 2-D Jacobi sweep, 256 cores".to_owned(), edited(JACOBI, &edits));
    Stepped {
        work,
        kernel: JACOBI.to_owned(),
        by_hand,
        grid: [16, 16],
        cells: 256 * 256,
        steps: 60,
        has_more_rows: false,
    }
}

pub fn measure(device: &Device, table: &mut Table) {
    for stepped in
        [heat(2, 16, 2000), heat(2, 1, 2000), heat(16, 1, 1000), heat(256, 16, 40), heat(256, 1, 100), jacobi()]
    {
        measure_steps(device, table, &stepped);
    }
    [4, 16, 256].into_iter().for_each(|cores| measure_solver(device, table, cores));
    measure_chain(device, table);
}

fn bind(device: &Device, wgsl: &str, [x, y]: [u32; 2], buffers: [&wgpu::Buffer; 2]) -> BoundKernel {
    let kernel = Kernel::compile(device, "bench.wgsl", wgsl, &KernelOptions::new()).unwrap();
    kernel.bind_grid([x, y, 1], &[0, 1].map(|at| (0, at, buffers[at as usize].as_entire_binding()))).unwrap()
}

fn launch_kernel(bound: &mut BoundKernel) {
    drop(launched(Launch::new(), |launch| bound.launch_with(launch)));
}

fn measure_steps(device: &Device, table: &mut Table, stepped: &Stepped) {
    let &Stepped { ref work, grid, steps, .. } = stepped;
    let (plain, cores) = (Plain::new(device), grid[0] * grid[1]);
    let start: Vec<_> = (0..2 * stepped.cells).map(|cell| (cell * 37 % 101) as f32).collect();
    let parameters = |first: u32| plain.buffer(&[first, 0.25f32.to_bits(), 0, 0]);
    let (own_cells, cells, status) = (plain.buffer(&start), plain.buffer(&start), plain.readback(4));

    let pipeline = plain.pipeline(&stepped.by_hand);
    let groups = [0, 1].map(|parity| plain.bind(&pipeline, &[&cells, &parameters(parity)]));
    let mut stepwise = || {
        plain.write(&cells, &start);
        let encode = |encoder: &mut _| dispatches(encoder, &pipeline, &groups, steps as usize, grid);
        timed(|| drop(plain.submit::<f32>(&cells, &status, encode))) / f64::from(steps)
    };

    let mut bound = bind(device, &stepped.kernel, grid, [&own_cells, &parameters(steps)]);
    let mut row = |how: &str, run: &dyn Fn(&mut BoundKernel)| {
        let mut own = || {
            plain.write(&own_cells, &start);
            timed(|| run(&mut bound)) / f64::from(steps)
        };
        let [own, theirs] = race([&mut own, &mut stepwise]);
        let (found, expected) = (plain.read::<f32>(&own_cells), plain.read::<f32>(&cells));
        assert!(found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-3));
        table.row(&format!("{work}{how}"), cores, own, "one dispatch a step", theirs, Ratio::Cost);
    };
    let in_a_frame = |bound: &mut BoundKernel, rounds: u32| {
        let mut encoder = device.wgpu_device().create_command_encoder(&Default::default());
        let mut pending = bound.encode(&mut encoder, rounds).unwrap();
        device.wgpu_queue().submit([encoder.finish()]);
        device.wgpu_device().poll(wgpu::PollType::wait_indefinitely()).unwrap();
        assert!(pending.poll().unwrap().unwrap().is_ok());
    };
    row("", &launch_kernel);
    if stepped.has_more_rows {
        row(", encoded", &|bound| in_a_frame(bound, steps + 1));
        row(", encoded with twice the rounds", &|bound| in_a_frame(bound, 2 * steps));
        row(", checked for races", &|bound| assert!(bound.check().unwrap().report.findings().is_empty()));
    }
}

/// By hand the host must read a flag back after every sweep, to know whether to dispatch another.
fn measure_solver(device: &Device, table: &mut Table, cores: u32) {
    let plain = Plain::new(device);
    let start: Vec<_> = (0..2 * cores * 64).map(|cell| (cell * 37 % 101) as f32).collect();
    let fresh = || [plain.buffer(&start), plain.buffer(&[0u32; 2])];
    let ([own_cells, own_moved], [cells, moved]) = (fresh(), fresh());
    let reset = |cells, moved| {
        plain.write(cells, &start);
        plain.write(moved, &[0u32; 2]);
    };

    let mut bound = bind(device, RELAX, [cores, 1], [&own_cells, &own_moved]);
    let mut launch = || {
        reset(&own_cells, &own_moved);
        timed(|| launch_kernel(&mut bound))
    };

    let (before_main, _) = RELAX.split_once("@compute").unwrap();
    let one_sweep = "@group(0) @binding(2) var<uniform> parity: u32;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) grid: vec3u) {
            relax(id.x, grid.x * 64u, parity);
        }";
    let pipeline = plain.pipeline(&format!("{before_main}{one_sweep}"));
    let groups = [0u32, 1].map(|parity| plain.bind(&pipeline, &[&cells, &moved, &plain.buffer(&[parity])]));
    let flags = plain.readback(8);
    let mut read_back_each_sweep = || {
        reset(&cells, &moved);
        let has_moved = |parity: usize| {
            let sweep = |encoder: &mut wgpu::CommandEncoder| {
                encoder.clear_buffer(&moved, 0, None);
                dispatches(encoder, &pipeline, &groups[parity..=parity], 1, [cores, 1]);
            };
            plain.submit::<u32>(&moved, &flags, sweep)[parity] != 0
        };
        timed(|| assert!((0..).take_while(|sweep| has_moved(sweep % 2)).count() > 100))
    };

    let [own, theirs] = race([&mut launch, &mut read_back_each_sweep]);
    let (found, expected) = (plain.read::<f32>(&own_cells), plain.read::<f32>(&cells));
    assert!(found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 2e-3));
    let work = format!("Solver with a convergence test, {cores} cores");
    table.row(&work, cores, own, "a read-back each sweep", theirs, Ratio::Cost);
}

/// A hop must not cost more because more cores are waiting.
fn measure_chain(device: &Device, table: &mut Table) {
    let wgsl = "@compute @workgroup_size(64) fn main() {
        if core_id() > 0u { notify_wait(0u, 0u); }
        if core_id() + 1u < core_count() { notify_record(core_id() + 1u, 0u); }
    }";
    let options = KernelOptions::new().notifies(1).handoff(Handoff::NextDispatch);
    let kernel = Kernel::compile(device, "chain.wgsl", wgsl, &options).unwrap();
    let [mut long, mut short] = [2000, 200].map(|cores| {
        let mut bound = kernel.bind(cores, &[]).unwrap();
        move || timed(|| launch_kernel(&mut bound)) / f64::from(cores)
    });
    let [long, short] = race([&mut long, &mut short]);
    table.row(
        "Hop of a kernel's chain of 2,000 cores, `next-dispatch`",
        2000,
        long,
        "the same with 200",
        short,
        Ratio::Cost,
    );
}
