//! Runs a whole program to its end, and says how that went.

use crate::analysis::{Clock, Ending, Progress, Stall, Standstill};
use crate::exec::{Machine, Outcome, Stats, ThreadStatus, stopped};
use crate::gpu::{Controls, Halt, Launch, Memory};
use crate::ir::{Model, OpId, Operation, PerThread, ThreadIdx};
use crate::report::{Report, Result};

enum End {
    Ended(Ending),
    Stopped(String),
}

pub(crate) fn launch_program(
    model: &Model,
    machine: &mut Machine,
    memory: &mut Memory,
    launch: Launch,
) -> Result<Outcome> {
    let Model { declarations, operations, .. } = model;
    machine.start(&launch.start_order(operations.len()), &[]);
    let controls = Controls::start(launch);
    let mut clock = Clock::default();
    let end = run(model, machine, memory, &mut clock, &controls)?;
    machine.fetch(memory)?;
    if let End::Ended(_) = end {
        machine.verify_at_rest(declarations, operations)?;
    }
    let run_time = controls.started.elapsed();

    let progress: PerThread<_> =
        operations.iter_enumerated().map(|(thread, own)| Progress::at(own, machine.position(thread))).collect();
    let status = |(thread, Progress { done, left }): (ThreadIdx, &Progress)| ThreadStatus {
        name: declarations.threads[thread].name.clone(),
        state: machine.state(thread, left.first().map(Operation::action)),
        position: done.len() as u64,
        place: left.first().and_then(|operation| declarations.place(operation.origin)),
    };
    let threads: Vec<_> = progress.iter_enumerated().map(status).collect();

    let lost = operations.iter_enumerated().filter_map(|(thread, own)| machine.lost_record(declarations, thread, own));
    let ending = match end {
        End::Ended(ending) => {
            let set_notifies = machine.set_notifies(declarations);
            Standstill { declarations, threads: progress, set_notifies, clock: &clock, ended: "finished" }
                .findings(&ending)
        }
        End::Stopped(reason) => Report::from_iter([stopped(&reason, &threads)]),
    };
    let stats = Stats {
        handoff: machine.handoff(),
        workgroups: machine.workgroups(),
        dispatches: machine.tally().dispatches,
        operations: threads.iter().map(|thread| thread.position).sum(),
        device_clock_ms: clock.now_ms(),
        run_time,
        device_time: machine.tally().device_time,
    };
    Ok(Outcome { report: lost.chain(ending).collect(), threads, stats })
}

fn run(
    model: &Model,
    machine: &mut Machine,
    memory: &mut Memory,
    clock: &mut Clock,
    controls: &Controls,
) -> Result<End> {
    loop {
        if let Halt::Stopped(reason) = machine.advance(memory, controls)? {
            return Ok(End::Stopped(reason));
        }
        for thread in machine.moved_threads(memory)? {
            let at = OpId::new(thread, machine.position(thread));
            clock.observe(thread, at.position.into(), model.get(at).and_then(|next| next.action().blocks_on()));
        }
        if let Some(reason) = clock.until_next_timer().and_then(|_| controls.reason_to_stop()) {
            return Ok(End::Stopped(reason));
        }
        match clock.resolve_stall() {
            Stall::Wake(mut threads) => {
                controls.launch.shuffle(&mut threads);
                machine.wake(&threads);
            }
            Stall::End(ending) => return Ok(End::Ended(ending)),
        }
    }
}
