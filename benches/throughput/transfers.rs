//! Small copies, and a copy and a sum of 32 MiB.

use coresync::{Device, Launch, Operator, Options, Program};

use crate::harness::{Ratio, Subject, Table, parse, race, timed};
use crate::plain::{Plain, dispatches};
use crate::signals::{FEW, counting_dispatches};

const ELEMENTS: usize = 8 << 20;

/// The plain kernels that are tried: element, its floats, lanes, and elements for each lane.
const SHAPES: [(&str, usize, usize, usize); 7] = [
    ("f32", 1, 256, 1),
    ("vec4f", 4, 64, 1),
    ("vec4f", 4, 256, 1),
    ("vec4f", 4, 256, 4),
    ("vec4f", 4, 64, 16),
    ("vec4f", 4, 8, 64),
    ("vec4f", 4, 8, 1024),
];

fn kernel(assignment: &str, (element, _, lanes, each): (&str, usize, usize, usize)) -> String {
    let statement = format!("dst[at] {assignment} src[at];");
    let body = match each {
        1 => format!("let at = first; {statement}"),
        _ => format!("for (var at = first; at < first + {}; at += {lanes}) {{ {statement} }}", lanes * each),
    };
    format!(
        "@group(0) @binding(0) var<storage, read_write> dst: array<{element}>;
         @group(0) @binding(1) var<storage, read> src: array<{element}>;
         @compute @workgroup_size({lanes}) fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {{
             let first = group.x * {} + lane;
             {body}
         }}",
        lanes * each
    )
}

pub fn measure(device: &Device, table: &mut Table) {
    measure_small(device, table);
    let plain = Plain::new(device);
    let values: Vec<_> = (0..ELEMENTS).map(|index| (index % 1021) as f32).collect();
    let assert_times = |found: Vec<f32>, times: u32| {
        assert!(found.iter().zip(&values).all(|(found, value)| *found == value * times as f32))
    };
    for (work, assignment, operator) in
        [("Copy of 32 MiB", "=", None), ("f32 sum of 32 MiB", "+=", Some(Operator::Sum))]
    {
        let mut builder = Program::builder();
        let (own_dst, own_src, thread) =
            (builder.buffer("dst", ELEMENTS), builder.buffer_with("src", &values), builder.thread("t", 0));
        match operator {
            Some(operator) => builder.on(thread).reduce(operator, own_dst, own_src),
            None => builder.on(thread).copy(own_dst, own_src),
        };
        let mut subject = Subject::new(device, &builder.build().unwrap(), Options::new());

        let (dst, src, status) = (plain.buffer(&vec![0f32; ELEMENTS]), plain.buffer(&values), plain.readback(4));
        let candidates = SHAPES.map(|shape @ (_, floats, lanes, each)| {
            let pipeline = plain.pipeline(&kernel(assignment, shape));
            ([plain.bind(&pipeline, &[&dst, &src])], pipeline, (ELEMENTS / floats / lanes / each) as u32)
        });
        let (mut launches, mut plain_runs) = (0, 0);
        let mut run =
            |index: usize| {
                let (groups, pipeline, workgroups) = &candidates[index];
                plain_runs += 1;
                timed(|| {
                    drop(plain.submit::<f32>(&dst, &status, |encoder| {
                        dispatches(encoder, pipeline, groups, 1, [*workgroups, 1])
                    }))
                })
            };
        let trials: Vec<_> =
            (0..SHAPES.len()).map(|index| (0..5).map(|_| run(index)).fold(f64::MAX, f64::min)).collect();
        let best = (0..SHAPES.len()).min_by(|&a, &b| trials[a].total_cmp(&trials[b])).unwrap();
        let mut launch = || {
            launches += 1;
            subject.launch(Launch::new().keep_data())
        };
        let [own, theirs] = race([&mut launch, &mut || run(best)]);
        assert_times(subject.prepared.read(own_dst).unwrap(), operator.map_or(1, |_| launches));
        assert_times(plain.read(&dst), operator.map_or(1, |_| plain_runs));

        let (element, _, lanes, each) = SHAPES[best];
        let against = format!("the best of {} plain kernels ({lanes} lanes, {each} `{element}` each)", SHAPES.len());
        table.row(work, subject.workgroups, own, &against, theirs, Ratio::Speed);
        if operator.is_none() {
            plain.write(&dst, &vec![0f32; ELEMENTS]);
            let mut copy = || {
                timed(|| {
                    drop(plain.submit::<f32>(&dst, &status, |encoder| {
                        encoder.copy_buffer_to_buffer(&src, 0, &dst, 0, src.size())
                    }))
                })
            };
            let [own, ceiling] = race([&mut || subject.launch(Launch::new().keep_data()), &mut copy]);
            assert_times(plain.read(&dst), 1);
            table.row(work, subject.workgroups, own, "`copy_buffer_to_buffer`, the ceiling", ceiling, Ratio::Cost);
        }
    }
}

/// Those that a thread's own workgroup does, one after another.
fn measure_small(device: &Device, table: &mut Table) {
    const COPIES: usize = 4096;
    let mut dispatch = counting_dispatches(device);
    for (work, start, end) in
        [("Copy of 16 bytes", 0, 4), ("Copy of 4 KiB", 0, 1024), ("Copy of 4 KiB, unaligned", 1, 1025)]
    {
        let text = format!(
            "buffer a u32 1028 = iota\nbuffer b u32 1028\nthread t\nrepeat {COPIES}\ncopy b[{start}..{end}] a[{start}..{end}]\nend
             expect b[{}] = {}",
            end - 1,
            end - 1
        );
        let mut subject = Subject::new(device, &parse(&text), Options::new());
        let [own, theirs] =
            race([&mut || subject.launch(Launch::new()) / COPIES as f64, &mut || dispatch(FEW) / FEW as f64]);
        table.row(work, subject.workgroups, own, "one dispatch", theirs, Ratio::Speed);
    }
}
