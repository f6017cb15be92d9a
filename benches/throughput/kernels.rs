//! The heat stencil with a barrier each step, launched and checked, against the same cut into dispatches by hand.

use coresync::{Device, Kernel, KernelOptions};

use crate::harness::{Ratio, Table, race, timed};
use crate::plain::{Plain, dispatches};

const HEAT: &str = include_str!("../../examples/kernels/heat.wgsl");

/// The same step. Two bind groups take turns; `parameters.steps` is the step's parity.
fn by_hand(cores: u32, cells_per_lane: u32) -> String {
    let edits = [
        ("= 1u;", format!("= {cells_per_lane}u;")),
        ("lane: u32)", "lane: u32, @builtin(workgroup_id) group: vec3u)".to_owned()),
        ("core_count()", format!("{cores}u")),
        ("core_id()", "group.x".to_owned()),
        ("for (var step = 0u; step < parameters.steps; step++) {", "{ let step = parameters.steps;".to_owned()),
        ("core_barrier();", String::new()),
    ];
    edits.iter().fold(HEAT.to_owned(), |wgsl, (from, to)| {
        assert!(wgsl.contains(from), "{from}");
        wgsl.replace(from, to)
    })
}

pub fn measure(device: &Device, table: &mut Table) {
    let plain = Plain::new(device);
    let shapes = [(2, 16, 2000), (2, 1, 2000), (256, 16, 40), (256, 1, 100)];
    for (cores, cells_per_lane, steps) in shapes {
        let start: Vec<_> = (0..2 * cores * 64 * cells_per_lane).map(|cell| (cell * 37 % 101) as f32).collect();
        let parameters = |first: u32| plain.buffer(&[first, 0.25f32.to_bits(), 0, 0]);
        let (own_cells, cells, status) = (plain.buffer(&start), plain.buffer(&start), plain.readback(4));

        let options = KernelOptions::new().constant("CELLS_PER_LANE", cells_per_lane.into());
        let kernel = Kernel::compile(device, "heat.wgsl", HEAT, &options).unwrap();
        let bind = || {
            kernel
                .bind(cores, &[(0, 0, own_cells.as_entire_binding()), (0, 1, parameters(steps).as_entire_binding())])
                .unwrap()
        };
        let mut bound = bind();
        let mut launch = || {
            plain.write(&own_cells, &start);
            timed(|| assert!(bound.launch().unwrap().is_ok())) / f64::from(steps)
        };

        let pipeline = plain.pipeline(&by_hand(cores, cells_per_lane));
        let groups = [0, 1].map(|parity| plain.bind(&pipeline, &[&cells, &parameters(parity)]));
        let mut stepwise = || {
            plain.write(&cells, &start);
            timed(|| {
                drop(plain.submit::<f32>(&cells, &status, |encoder| {
                    dispatches(encoder, &pipeline, &groups, steps as usize, [cores, 1])
                }))
            }) / f64::from(steps)
        };

        let mut watched = bind();
        let mut check = || {
            plain.write(&own_cells, &start);
            timed(|| assert!(watched.check().unwrap().report.findings().is_empty())) / f64::from(steps)
        };

        let assert_same_cells = || {
            let (own, theirs) = (plain.read::<f32>(&own_cells), plain.read::<f32>(&cells));
            assert!(own.iter().zip(theirs).all(|(own, theirs)| (own - theirs).abs() < 1e-3));
        };

        let [own, theirs] = race([&mut launch, &mut stepwise]);
        assert_same_cells();
        let work = format!(
            "Stencil step, {cores} cores, {cells_per_lane} {} a lane",
            if cells_per_lane == 1 { "cell" } else { "cells" }
        );
        table.row(&work, cores, own, "one dispatch a step", theirs, Ratio::Cost);
        if cores == 256 {
            let [own, theirs] = race([&mut check, &mut stepwise]);
            assert_same_cells();
            table.row(&format!("{work}, checked for races"), cores, own, "one dispatch a step", theirs, Ratio::Cost);
        }
    }
}
