//! The resumable core: load threads and operations, then advance until the device is quiet.
//!
//! It has no clock and no notion of failure. A whole program and a stream are two policies above it.

use std::sync::Arc;

use super::encode::{Encoding, encode};
use super::variant::{Entry, Variant};
use crate::analysis::lost_operation;
use crate::exec::{Options, ThreadState};
use crate::gpu::{Controls, Dispatch, Gpu, Halt, Handoff, Launcher, Memory};
use crate::ir::{Action, Blocker, Declarations, NotifyId, OpId, Operation, PerThread, Signal, ThreadIdx};
use crate::limits;
use crate::report::{Error, Finding, Result};
use crate::wgsl::layout::{NOTIFY_SET, SPINS, THREAD_LOST, THREAD_NEXT, THREAD_PC, THREAD_STEP, WORKGROUP_READY};

pub(crate) struct Machine {
    gpu: Arc<Gpu>,
    launcher: Launcher,
    code: wgpu::Buffer,
    encoding: Encoding,
    round: Vec<Dispatch>,
    handoff: Handoff,
}

impl Machine {
    /// Uploads the operations of every thread. Buffers and shaders of an `earlier` machine are reused.
    pub(crate) fn load(
        gpu: &Arc<Gpu>,
        declarations: &Declarations,
        operations: &PerThread<&[Operation]>,
        memory: &Memory,
        options: Options,
        earlier: Option<Self>,
    ) -> Result<Self> {
        let handoff = gpu.adapter.resolve(options.handoff)?;
        let workgroups = match options.workgroups.unwrap_or(gpu.tuning.workgroups) {
            0 => return Err(Error::invalid("at least one workgroup is needed")),
            most => most.min(operations.len() as u32).min(limits::CORES),
        };
        let (mut encoding, instructions) = encode(declarations, operations, memory, &gpu.tuning, workgroups);
        let same_dispatch = handoff == Handoff::SameDispatch;
        encoding.image[SPINS as usize] = gpu.tuning.polls(gpu.tuning.spins, workgroups, same_dispatch);
        encoding.variant.next_dispatch = encoding.variant.peers && !same_dispatch;
        if let Some(earlier) = &earlier {
            // A stream settles on one shader this way, instead of compiling one for every mix.
            let (now, before): (&mut Variant, _) = (&mut encoding.variant, earlier.encoding.variant);
            now.notifies |= before.notifies;
            now.barriers |= before.barriers;
            now.small_transfers |= before.small_transfers;
            now.narrow |= before.narrow;
        }

        let instructions: &[u8] = bytemuck::cast_slice(&instructions);
        let (state_bytes, code_bytes) = (encoding.state_words * 4, instructions.len() as u64);
        gpu.check_fits("the operations", code_bytes)?;
        let (launcher, code) = earlier.map(|earlier| (earlier.launcher, earlier.code)).unzip();
        let mut launcher = match launcher.filter(|launcher| launcher.state().size() >= state_bytes) {
            Some(launcher) => launcher,
            None => Launcher::new(gpu, state_bytes)?,
        };
        if encoding.variant.wide_transfers {
            launcher.start_slowly();
        }
        let code = gpu.guard(|| {
            let code = code.filter(|code| code.size() >= code_bytes);
            let code = code.unwrap_or_else(|| gpu.storage_buffer("coresync operations", code_bytes));
            gpu.queue.write_buffer(&code, 0, instructions);
            Ok(code)
        })?;

        let mut machine = Self { gpu: gpu.clone(), launcher, code, encoding, round: Vec::new(), handoff };
        machine.bind(memory)?;
        Ok(machine)
    }

    /// Points the dispatches at `memory`, whose block may have moved.
    pub(crate) fn bind(&mut self, memory: &Memory) -> Result<()> {
        let (gpu, variant) = (&self.gpu, self.encoding.variant);
        let buffers = [self.launcher.state(), &self.code, memory.shared_block(), memory.shared_block()];
        let entries: Vec<_> = (0..)
            .zip(buffers)
            .map(|(binding, buffer)| wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() })
            .collect();
        let dispatch = |entry: Entry, workgroups| {
            let pipeline = variant.pipeline(gpu, entry)?;
            let group = gpu.guard(|| Ok(gpu.bind_group(&pipeline, 0, &entries[..entry.bindings()])))?;
            Ok::<_, Error>(Dispatch { pipeline, bind_groups: vec![(0, group)], workgroups, is_bounded: true })
        };
        let mut round = vec![dispatch(Entry::Orchestrate, self.encoding.workgroups)?];
        if variant.wide_transfers {
            round.push(dispatch(Entry::WideTransfer, gpu.tuning.wide_workgroups)?);
        }
        self.round = round;
        Ok(())
    }

    /// Puts every thread at its first operation, to be run in `order`, with these notifies set.
    pub(crate) fn start(&mut self, order: &[ThreadIdx], set_notifies: &[NotifyId]) {
        self.launcher.start(self.encoding.image.clone(), order.len() as u32);
        for &NotifyId { owner, index } in set_notifies {
            self.launcher.set_word(self.encoding.threads[owner].notify(index), NOTIFY_SET);
        }
        order.iter().rev().for_each(|&thread| self.make_ready(thread));
    }

    pub(crate) fn advance(&mut self, memory: &mut Memory, controls: &Controls) -> Result<Halt> {
        self.launcher.advance(&self.round, Some(memory), controls)
    }

    /// Ends the delay in which a thread sleeps.
    pub(crate) fn wake(&mut self, thread: ThreadIdx) {
        let pc = self.encoding.threads[thread].record + THREAD_PC;
        self.launcher.set_word(pc, self.launcher.word(pc) + 1);
        self.make_ready(thread);
    }

    fn make_ready(&mut self, thread: ThreadIdx) {
        let slot = self.encoding.threads[thread];
        let ready = self.encoding.workgroup_record(slot.workgroup) + WORKGROUP_READY;
        self.launcher.set_word(slot.record + THREAD_NEXT, self.launcher.word(ready));
        self.launcher.set_word(ready, slot.record);
    }

    /// How many of its operations a thread has completed.
    pub(crate) fn position(&self, thread: ThreadIdx) -> usize {
        let slot = self.encoding.threads[thread];
        (self.launcher.word(slot.record + THREAD_PC) - slot.first_pc) as usize
    }

    /// What a thread is doing, given the operation at its position.
    pub(crate) fn state(&self, thread: ThreadIdx, next: Option<&Action>) -> ThreadState {
        let slot = self.encoding.threads[thread];
        let Some(next) = next else { return ThreadState::Finished };
        match next.blocks_on() {
            Some(Blocker::Sleep { .. }) => ThreadState::Asleep,
            Some(Blocker::Signal { signal: Signal::Notify(notify), .. }) if !self.is_set(notify) => {
                ThreadState::Waiting
            }
            Some(Blocker::Signal { signal: Signal::Arrival(_), .. })
                if self.launcher.word(slot.record + THREAD_STEP) != 0 =>
            {
                ThreadState::AtBarrier
            }
            Some(Blocker::Signal { .. }) | None => ThreadState::Running,
        }
    }

    /// Refuses to call it a stall if the thread could run: that would blame the program for the device.
    pub(crate) fn verify_at_rest(&self, thread: ThreadIdx, next: Option<&Action>) -> Result<()> {
        match self.state(thread, next) {
            ThreadState::Running => {
                Err(Error::CutShort(format!("the device went quiet although thread {} can run", usize::from(thread))))
            }
            _ => Ok(()),
        }
    }

    fn is_set(&self, notify: NotifyId) -> bool {
        self.launcher.word(self.encoding.threads[notify.owner].notify(notify.index)) >= NOTIFY_SET
    }

    /// The notifies that are set, sorted.
    pub(crate) fn set_notifies(&self, declarations: &Declarations) -> Vec<NotifyId> {
        let threads = declarations.threads.iter_enumerated();
        let all = threads.flat_map(|(owner, thread)| (0..thread.notifies).map(move |index| NotifyId { owner, index }));
        all.filter(|&notify| self.is_set(notify)).collect()
    }

    /// The finding for the first of the thread's `operations` that was a lost record.
    pub(crate) fn lost_record(
        &self,
        declarations: &Declarations,
        thread: ThreadIdx,
        operations: &[Operation],
    ) -> Option<Finding> {
        let slot = self.encoding.threads[thread];
        let lost = Some(self.launcher.word(slot.record + THREAD_LOST)).filter(|&lost| lost != 0)?;
        let position = (!lost - slot.first_pc) as usize;
        Some(lost_operation(declarations, OpId::new(thread, position), &operations[position], true))
    }

    pub(crate) fn handoff(&self) -> Handoff {
        self.handoff
    }

    pub(crate) fn workgroups(&self) -> u32 {
        self.encoding.workgroups
    }

    pub(crate) fn dispatches(&self) -> u64 {
        self.launcher.dispatches
    }
}
