//! Runs a whole program to its end, and says how that went.

use crate::analysis::{Clock, Ending, Progress, Stall, Standstill, lost_operation, overflow};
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
    machine.start(&launch.start_order(model.user_threads()), &[]);
    machine.hold_copies_back(launch.lags());
    let controls = Controls::start(launch);
    let mut clock = Clock::default();
    let end = run(model, machine, memory, &mut clock, &controls)?;
    machine.fetch(memory)?;
    if let End::Ended(_) = end {
        let has_run = |at: OpId| machine.position(at.thread) > at.position as usize;
        machine.verify_at_rest(declarations, operations, |thread| model.start_of(thread).is_none_or(has_run))?;
    }
    let run_time = controls.started.elapsed();

    let progress: PerThread<_> = operations
        .iter_enumerated()
        .take(model.user_threads())
        .map(|(thread, own)| Progress::at(own, machine.position(thread)))
        .collect();
    let status = |(thread, Progress { done, left }): (ThreadIdx, &Progress)| ThreadStatus {
        name: declarations.threads[thread].name.clone(),
        state: machine.state(thread, left.first().map(Operation::action)),
        position: done.len() as u64,
        place: left.first().and_then(|operation| declarations.place(operation.origin)),
    };
    let threads: Vec<_> = progress.iter_enumerated().map(status).collect();

    let faults = operations.keys().filter_map(|thread| Some(OpId::new(thread, machine.lost_position(thread)?)));
    let (overflows, lost): (Vec<_>, Vec<_>) = faults.partition(|&at| model[at].action().counter_op().is_some());
    let lost = lost.into_iter().map(|at| lost_operation(declarations, at, &model[at], true));
    let ending = match end {
        // A counter has lost some of its value, so a hang says nothing more.
        _ if !overflows.is_empty() => overflows.into_iter().map(|add| overflow(model, add)).collect(),
        End::Ended(ending) => {
            let set_notifies = machine.set_notifies(declarations);
            Standstill {
                declarations,
                threads: progress,
                set_notifies,
                counters: machine.counter_values(),
                clock: &clock,
                ended: "finished",
            }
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
