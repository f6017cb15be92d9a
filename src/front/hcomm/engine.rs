//! The device's side of a communicator: the same machine that runs whole programs, a batch at a time.

use std::sync::Arc;

use super::batch::Batch;
use crate::exec::{Machine, Options};
use crate::gpu::{Controls, Gpu, Halt, Memory};
use crate::ir::{NotifyId, PerThread, ThreadIdx};
use crate::report::Result;

/// A batch that has come to rest, in its own numbers.
pub(super) struct Rest {
    pub batch: Batch,
    /// For each thread, how many of its operations have run.
    pub positions: PerThread<usize>,
    /// Sorted.
    pub set_notifies: Vec<NotifyId>,
    /// The position of each thread's first.
    pub lost_records: Vec<(ThreadIdx, usize)>,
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
            memory: Memory::for_the_interpreter(gpu)?,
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
                    &batch.excerpt.declarations,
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
            (None, _, machine) => {
                self.machine = machine;
                return Ok(None);
            }
        };
        let rest = match machine.advance(&mut self.memory, controls)? {
            Halt::Quiet => {
                machine.fetch(&mut self.memory)?;
                Some(read_rest(&machine, batch)?)
            }
            Halt::Stopped(_) => {
                self.interrupted = Some(batch);
                None
            }
        };
        self.machine = Some(machine);
        Ok(rest)
    }
}

fn read_rest(machine: &Machine, batch: Batch) -> Result<Rest> {
    let (declarations, threads) = (&batch.excerpt.declarations, batch.operations.keys());
    machine.verify_at_rest(declarations, &batch.operations, |_| true)?;
    Ok(Rest {
        positions: threads.clone().map(|thread| machine.position(thread)).collect(),
        set_notifies: machine.set_notifies(declarations),
        lost_records: threads.filter_map(|thread| Some((thread, machine.lost_position(thread)?))).collect(),
        batch,
    })
}
