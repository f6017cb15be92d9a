//! A ring all-reduce on notifies, prepared once and launched on two sets of inputs.

use coresync::{Device, Operator, Options, Program};

const RANKS: usize = 8;
const CHUNK: usize = 256;
const READY: u32 = 0;
const CREDIT: u32 = 1;

pub(crate) fn main() -> coresync::Result<()> {
    let mut builder = Program::builder();
    let ranks: Vec<_> = (0..RANKS).map(|rank| builder.thread(&format!("rank{rank}"), 2)).collect();
    let data: Vec<_> = (0..RANKS).map(|rank| builder.buffer::<f32>(&format!("data{rank}"), RANKS * CHUNK)).collect();
    let inboxes: Vec<_> = (0..RANKS).map(|rank| builder.buffer(&format!("inbox{rank}"), CHUNK)).collect();
    for rank in 0..RANKS {
        let (left, right) = ((rank + RANKS - 1) % RANKS, (rank + 1) % RANKS);
        let chunk = |steps_back: usize| {
            let start = (rank + 2 * RANKS - steps_back) % RANKS * CHUNK;
            data[rank].slice(start..start + CHUNK)
        };
        let mut thread = builder.on(ranks[rank]);
        for step in 0..2 * (RANKS - 1) {
            thread.copy(inboxes[right], chunk(step)).record(ranks[right], READY).wait(READY, 1000);
            if step < RANKS - 1 {
                thread.reduce(Operator::Sum, chunk(step + 1), inboxes[rank]);
            } else {
                thread.copy(chunk(step + 1), inboxes[rank]);
            }
            // A notify is one bit, and an inbox one chunk: neither may be reused before it is taken.
            thread.record(ranks[left], CREDIT).wait(CREDIT, 1000);
        }
    }

    // As on a GPU. A software driver would take one workgroup for all, which is faster there.
    let a_workgroup_each = Options::new().workgroups(RANKS as u32);
    let mut prepared = Device::open()?.prepare_with(&builder.build()?, a_workgroup_each)?;
    for scale in [1, 3] {
        let input = |rank: usize, index: usize| (scale * rank * rank + index) as f32;
        for (rank, &buffer) in data.iter().enumerate() {
            prepared.set_input(buffer, &(0..RANKS * CHUNK).map(|index| input(rank, index)).collect::<Vec<_>>())?;
        }
        let outcome = prepared.launch()?;
        assert!(outcome.is_ok(), "{}", outcome.report);
        let sums: Vec<f32> = (0..RANKS * CHUNK).map(|index| (0..RANKS).map(|rank| input(rank, index)).sum()).collect();
        for &buffer in &data {
            assert_eq!(prepared.read(buffer)?, sums);
        }
        let stats = outcome.stats;
        println!(
            "{RANKS} ranks agree after {} operations on {} workgroups in {:?}",
            stats.operations, stats.workgroups, stats.run_time
        );
    }
    Ok(())
}
