//! The device's side of a communicator: the same machine that runs whole programs, a batch at a time.

use std::sync::Arc;

use crate::exec::{Machine, Options};
use crate::gpu::{Controls, Gpu, Halt, Memory};
use crate::ir::{Declarations, NotifyId, Operation, PerThread, ThreadIdx};
use crate::report::{Finding, Result};

/// What the threads have to run next. A thread that stands at a barrier simply arrives again.
pub(super) struct Batch {
    pub declarations: Arc<Declarations>,
    pub operations: PerThread<Vec<Operation>>,
    pub set_notifies: Vec<NotifyId>,
}

/// A batch that has come to rest.
pub(super) struct Rest {
    /// For each thread, how many of its operations have run, and whether that is all of them.
    pub progress: PerThread<(usize, bool)>,
    pub set_notifies: Vec<NotifyId>,
    pub lost_records: Vec<(ThreadIdx, Finding)>,
}

pub(super) struct Engine {
    gpu: Arc<Gpu>,
    options: Options,
    pub memory: Memory,
    machine: Option<Machine>,
    /// A batch that a host's time limit has interrupted.
    interrupted: Option<Batch>,
}

impl Engine {
    pub(super) fn new(gpu: &Arc<Gpu>, options: Options) -> Result<Self> {
        gpu.adapter.resolve(options.handoff)?;
        Ok(Self {
            gpu: gpu.clone(),
            options,
            memory: Memory::in_one_block(gpu, &[])?,
            machine: None,
            interrupted: None,
        })
    }

    pub(super) fn is_interrupted(&self) -> bool {
        self.interrupted.is_some()
    }

    /// Runs a new batch, or without one the interrupted one. `None` if its time limit has stopped it.
    pub(super) fn run(&mut self, batch: Option<Batch>, controls: &Controls) -> Result<Option<Rest>> {
        let (batch, mut machine) = match (batch, self.interrupted.take(), self.machine.take()) {
            (Some(batch), _, earlier) => {
                let operations: PerThread<_> = batch.operations.iter().map(Vec::as_slice).collect();
                let mut machine = Machine::load(
                    &self.gpu,
                    &batch.declarations,
                    &operations,
                    &mut self.memory,
                    self.options,
                    earlier,
                )?;
                machine.start(&controls.launch.start_order(operations.len()), &batch.set_notifies);
                (batch, machine)
            }
            (None, Some(batch), Some(mut machine)) => {
                machine.bind(&self.memory)?;
                (batch, machine)
            }
            _ => return Ok(None),
        };
        let rest = match machine.advance(&mut self.memory, controls)? {
            Halt::Quiet => {
                machine.fetch(&mut self.memory)?;
                Some(read_rest(&machine, &batch)?)
            }
            Halt::Stopped(_) => None,
        };
        (self.machine, self.interrupted) = (Some(machine), rest.is_none().then_some(batch));
        Ok(rest)
    }
}

fn read_rest(machine: &Machine, Batch { declarations, operations, .. }: &Batch) -> Result<Rest> {
    machine.verify_at_rest(declarations, operations)?;
    let set_notifies = machine.set_notifies(declarations);
    let mut rest = Rest { progress: PerThread::new(), set_notifies, lost_records: Vec::new() };
    for (thread, own) in operations.iter_enumerated() {
        let position = machine.position(thread);
        rest.progress.push((position, position == own.len()));
        rest.lost_records.extend(machine.lost_record(declarations, thread, own).map(|finding| (thread, finding)));
    }
    Ok(rest)
}
