//! A ring all-reduce. On both sides a rank reads each chunk straight from its left neighbour.

use coresync::{Buffer, Device, Launch, Operator, Options, Program};

use crate::harness::{Ratio, Subject, Table, race, timed};
use crate::plain::{Plain, dispatches};

const RANKS: usize = 8;
const STEPS: usize = 2 * (RANKS - 1);

/// The ranks lie one after another in one buffer. Each step has a notify of its own, so none needs a credit.
fn program(input: &[f32]) -> (Program, Buffer<f32>) {
    let mut builder = Program::builder();
    let (data, chunk) = (builder.buffer_with("data", input), input.len() / RANKS / RANKS);
    let ranks: Vec<_> = (0..RANKS).map(|rank| builder.thread(&format!("rank{rank}"), STEPS as u32)).collect();
    for rank in 0..RANKS {
        let mut thread = builder.on(ranks[rank]);
        for step in 0..STEPS {
            let of = |owner: usize| (owner % RANKS * RANKS + (rank + 2 * RANKS - 1 - step) % RANKS) * chunk;
            let [own, left] = [rank, rank + RANKS - 1].map(|owner| data.slice(of(owner)..of(owner) + chunk));
            if step > 0 {
                thread.record(ranks[(rank + 1) % RANKS], step as u32).wait(step as u32, 0);
            }
            match step < RANKS - 1 {
                true => thread.reduce(Operator::Sum, own, left),
                false => thread.copy(own, left),
            };
        }
    }
    let program = builder.build().unwrap();
    assert!(coresync::check(&program).is_ok());
    (program, data)
}

/// One step for all ranks, on vectors.
fn step_kernel(quads: usize, lanes: usize, each: usize) -> String {
    format!(
        "@group(0) @binding(0) var<storage, read_write> data: array<vec4f>;
         @group(0) @binding(1) var<uniform> step: vec4u;
         @compute @workgroup_size({lanes}) fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {{
             let chunk = (group.y + 15 - step.x) % 8;
             let own = (group.y * 8 + chunk) * {quads};
             let left = ((group.y + 7) % 8 * 8 + chunk) * {quads};
             let first = group.x * {lanes} * {each} + lane;
             let end = min(first + {lanes} * {each}, {quads});
             if step.x < 7 {{
                 for (var at = first; at < end; at += {lanes}) {{ data[own + at] += data[left + at]; }}
             }} else {{
                 for (var at = first; at < end; at += {lanes}) {{ data[own + at] = data[left + at]; }}
             }}
         }}"
    )
}

pub fn measure(device: &Device, table: &mut Table) {
    let plain = Plain::new(device);
    println!("\nRing all-reduce of f32 on {RANKS} ranks, from submit to one rank's result on the host:\n");
    println!("| size (B) | time (us) | algbw (GB/s) | busbw (GB/s) | #wrong |\n| --: | --: | --: | --: | --: |");
    for bytes in (10..=22).step_by(2).map(|shift| 1usize << shift) {
        let elements = bytes / 4;
        let input: Vec<_> = (0..RANKS * elements).map(|index| (index % 4093) as f32).collect();
        let sums: Vec<f32> = (0..elements).map(|index| input[index..].iter().step_by(elements).sum()).collect();
        let count_wrong =
            |found: Vec<f32>| found.iter().zip(sums.iter().cycle()).filter(|(found, sum)| found != sum).count();

        let (program, own_data) = program(&input);
        let mut subject = Subject::new(device, &program, Options::new());
        let mut wrong = 0;
        let mut launch = || {
            subject.prepared.reset().unwrap();
            let seconds = timed(|| {
                subject.launch(Launch::new());
                drop(subject.prepared.read(own_data.slice(..elements)).unwrap());
            });
            wrong += count_wrong(subject.prepared.read(own_data).unwrap());
            seconds
        };

        let (data, result, quads) = (plain.buffer(&input), plain.readback(bytes as u64), elements / RANKS / 4);
        // The fastest shapes of a plain transfer, on a CPU and on a GPU.
        let (lanes, each) = if device.adapter().is_software() { (8, 1024) } else { (quads.min(256), 1) };
        let pipeline = plain.pipeline(&step_kernel(quads, lanes, each));
        let groups: Vec<_> =
            (0..STEPS as u32).map(|step| plain.bind(&pipeline, &[&data, &plain.buffer(&[step, 0, 0, 0])])).collect();
        let workgroups = [quads.div_ceil(lanes * each) as u32, RANKS as u32];
        let mut stepwise = || {
            plain.write(&data, &input);
            let seconds = timed(|| {
                drop(plain.submit::<f32>(&data, &result, |encoder| {
                    dispatches(encoder, &pipeline, &groups, STEPS, workgroups)
                }))
            });
            assert_eq!(count_wrong(plain.read(&data)), 0);
            seconds
        };

        let [own, theirs] = race([&mut launch, &mut stepwise]);
        let algorithm = bytes as f64 / own.median / 1e9;
        println!(
            "| {bytes} | {:.0} | {algorithm:.4} | {:.4} | {wrong} |",
            own.median * 1e6,
            algorithm * STEPS as f64 / RANKS as f64
        );
        assert_eq!(wrong, 0);
        for (size, name) in [(1 << 10, "1 KiB"), (4 << 20, "4 MiB a rank")] {
            if size == bytes {
                table.row(
                    &format!("Ring all-reduce, 8 ranks, {name}"),
                    subject.workgroups,
                    own,
                    "one dispatch a step",
                    theirs,
                    Ratio::Speed,
                );
            }
        }
    }
}
