//! The clock and failure policy of a whole program: at a stall, jump to the next timer or give up.

use crate::analysis::{Alarm, Clock, Progress, Standstill, lost_operation};
use crate::exec::{Machine, Outcome, Stats, ThreadStatus, stopped};
use crate::gpu::{Halt, Launch, Memory, Watch};
use crate::ir::Model;
use crate::report::Result;

enum End {
    AtRest,
    TimedOut(Vec<usize>),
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
    let watch = Watch::start(launch);
    let mut clock = Clock::default();
    let end = run(model, machine, memory, &mut clock, &watch)?;
    let run_time = watch.started.elapsed();

    let progress = |(thread, own): (usize, &'_ Vec<_>)| machine.position(thread).min(own.len());
    let positions: Vec<_> = operations.iter().enumerate().map(progress).collect();
    let status = |(thread, &position): (usize, &usize)| {
        let next = operations[thread].get(position);
        ThreadStatus {
            name: declarations.threads[thread].name.clone(),
            state: machine.state(thread, next.map(|operation| &operation.action)),
            position: position as u64,
            place: next.and_then(|operation| declarations.place(operation.origin)),
        }
    };
    let threads: Vec<_> = positions.iter().enumerate().map(status).collect();

    let standstill = Standstill {
        declarations,
        threads: operations.iter().zip(&positions).map(|(own, &position)| Progress::at(own, position)).collect(),
        set_notifies: machine.set_notifies(declarations.threads.iter().map(|thread| thread.notifies)),
        clock: &clock,
        open_ended: false,
    };
    let ending = match end {
        End::AtRest => standstill.final_findings(),
        End::TimedOut(threads) => standstill.timeouts(&threads),
        End::Stopped(reason) => vec![stopped(&reason, &threads)],
    };
    let lost = operations.iter().enumerate().filter_map(|(thread, own)| {
        let position = machine.lost_record(thread)?;
        lost_operation(declarations, (thread, position), own.get(position)?, true)
    });
    let stats = Stats {
        handoff: machine.handoff(),
        workgroups: machine.workgroups(),
        dispatches: machine.dispatches(),
        operations: positions.iter().sum::<usize>() as u64,
        device_clock_ms: clock.now_ms(),
        run_time,
    };
    Ok(Outcome { report: lost.chain(ending).collect(), threads, stats })
}

fn run(model: &Model, machine: &mut Machine, memory: &mut Memory, clock: &mut Clock, watch: &Watch) -> Result<End> {
    loop {
        if let Halt::Stopped(reason) = machine.advance(memory, watch)? {
            return Ok(End::Stopped(reason));
        }
        for (thread, own) in model.operations.iter().enumerate() {
            let position = machine.position(thread);
            let next = own.get(position).map(|operation| &operation.action);
            machine.verify_at_rest(thread, next)?;
            clock.observe(thread, position as u64, next);
        }
        if let Some(reason) = clock.next_due().and_then(|_| watch.reason_to_stop()) {
            return Ok(End::Stopped(reason));
        }
        match clock.jump() {
            None => return Ok(End::AtRest),
            Some((Alarm::Timeout, threads)) => return Ok(End::TimedOut(threads)),
            Some((Alarm::Delay, threads)) => threads.into_iter().rev().for_each(|thread| machine.wake(thread)),
        }
    }
}
