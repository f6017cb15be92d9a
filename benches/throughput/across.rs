//! Signals between workgroups.

use coresync::{Device, DeviceOptions, Handoff, Launch, Options, Program};

use crate::harness::{Ratio, Subject, Table, parse, race, timed};
use crate::plain::{Plain, dispatches};
use crate::signals::{FEW, THREADS, barriers, counting_dispatches, ring};

/// Enough that the launch itself does not count.
const MANY: usize = 1 << 14;

fn each(subject: &mut Subject, count: usize) -> f64 {
    subject.launch(Launch::new()) / count as f64
}

fn tuned(device: &Device, options: &DeviceOptions) -> Device {
    Device::from_wgpu_with(device.wgpu_device().clone(), device.wgpu_queue().clone(), options).unwrap()
}

/// Seconds for a hop between two workgroups that do nothing but spin, with no fence and no proof.
fn spinning_hop(device: &Device) -> impl FnMut() -> f64 + use<> {
    let plain = Plain::new(device);
    let pipeline = plain.pipeline(
        "@group(0) @binding(0) var<storage, read_write> token: atomic<u32>;
        @compute @workgroup_size(1) fn main(@builtin(workgroup_id) id: vec3u) {
            for (var trip = 0; trip < 60000; trip++) {
                let seen = atomicLoad(&token);
                if seen % 2u == id.x { atomicStore(&token, seen + 1u); }
            }
        }",
    );
    let (token, readback, mut before) = (plain.buffer(&[0u32]), plain.readback(4), 0);
    let groups = [plain.bind(&pipeline, &[&token])];
    move || {
        let mut after = 0;
        let seconds = timed(|| {
            after =
                plain.submit::<u32>(&token, &readback, |encoder| dispatches(encoder, &pipeline, &groups, 4, [2, 1]))[0]
        });
        seconds / f64::from(after.wrapping_sub(std::mem::replace(&mut before, after)))
    }
}

pub fn measure(device: &Device, table: &mut Table) {
    let mut dispatch = counting_dispatches(device);
    let mut against_a_dispatch = |work: &str, on: &Device, program: &Program, count, options| {
        let mut subject = Subject::new(on, program, options);
        let [own, dispatched] = race([&mut || each(&mut subject, count), &mut || dispatch(FEW) / FEW as f64]);
        table.row(work, subject.workgroups, own, "one dispatch", dispatched, Ratio::Speed);
    };
    let pair_meets =
        |count| parse(&format!("buffer x u32 1\nfor t in 0..2\nthread t{{t}}\nrepeat {count}\nbarrier x\nend\nend"));
    for &handoff in device.adapter().handoffs() {
        let count = if handoff == Handoff::SameDispatch { MANY } else { FEW };
        // Shuffled, so that about half the hops cross between 2 workgroups, and all between 64.
        let rows = [
            ("Notify hop", ring(2, count, false), count, 2),
            ("Barrier of 2", pair_meets(count), count, 2),
            ("Notify hop, shuffled ring of 64", ring(THREADS, count, true), count, 2),
            ("Notify hop, shuffled ring of 64", ring(THREADS, FEW, true), FEW, 64),
            ("Barrier of 64", barriers(FEW / 8), FEW / 8, 64),
        ];
        for (work, program, count, workgroups) in rows {
            let options = Options::new().handoff(handoff).workgroups(workgroups);
            against_a_dispatch(&format!("{work}, `{handoff}`"), device, &program, count, options);
        }
    }
    against_a_dispatch(
        "Notify hop, shuffled ring of 64, `next-dispatch`, mapped as for a GPU",
        &tuned(device, &DeviceOptions::new().resident(32)),
        &ring(THREADS, MANY, true),
        MANY,
        Options::new().handoff(Handoff::NextDispatch),
    );

    let across = Options::new().workgroups(2);
    let [mut two, mut one] = [2, 1].map(|count| Subject::new(device, &barriers(FEW), Options::new().workgroups(count)));
    let [own, theirs] = race([&mut || each(&mut two, FEW), &mut || each(&mut one, FEW)]);
    table.row("Barrier of 64", 2, own, "the same in one workgroup", theirs, Ratio::Cost);

    if device.adapter().handoffs().contains(&Handoff::SameDispatch) {
        let mut pair = Subject::new(device, &ring(2, MANY, false), across);
        let [own, theirs] = race([&mut || each(&mut pair, MANY), &mut spinning_hop(device)]);
        table.row("Notify hop", 2, own, "two workgroups that only spin", theirs, Ratio::Cost);

        // Run it beside a busy core, or on one, to see what polling costs where it cannot succeed.
        let [mut polling, mut never] = [true, false].map(|polls| {
            Subject::new(&tuned(device, &DeviceOptions::new().polling(polls)), &ring(2, FEW, false), across)
        });
        let [own, theirs] = race([&mut || each(&mut polling, FEW), &mut || each(&mut never, FEW)]);
        table.row("Notify hop", 2, own, "the same with no polling", theirs, Ratio::Cost);
    }
}
