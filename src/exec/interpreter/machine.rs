//! The resumable core: load threads and operations, then advance until the device is quiet.
//!
//! It has no clock and no notion of failure. A whole program and a stream are two policies above it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::encode::{Encoding, encode};
use super::mapping::is_faster_in_one_workgroup;
use super::variant::{Entry, Variant};
use crate::analysis::lost_operation;
use crate::exec::semaphore::Semaphore;
use crate::exec::{Options, ThreadState};
use crate::gpu::{Controls, Dispatch, Gpu, Group, Halt, Handoff, Launcher, Memory, Round, Tally, Weight, Workgroups};
use crate::ir::{Action, Blocker, Declarations, GroupIdx, NotifyId, OpId, Operation, PerThread, Signal, ThreadIdx};
use crate::limits;
use crate::report::{Error, Finding, Result};
use crate::source::Origin;
use crate::wgsl::layout::*;

pub(crate) struct Machine {
    gpu: Arc<Gpu>,
    launcher: Launcher,
    code: wgpu::Buffer,
    encoding: Encoding,
    round: Round,
    handoff: Handoff,
}

impl Machine {
    /// Uploads the operations of every thread. Buffers and shaders of an `earlier` machine are reused.
    pub(crate) fn load(
        gpu: &Arc<Gpu>,
        declarations: &Declarations,
        operations: &PerThread<&[Operation]>,
        memory: &mut Memory,
        options: Options,
        earlier: Option<Self>,
    ) -> Result<Self> {
        let handoff = gpu.adapter.resolve(options.handoff)?;
        let workgroups = match options.workgroups.unwrap_or(gpu.tuning.workgroups) {
            0 => return Err(Error::invalid("at least one workgroup is needed")),
            most => most.min(operations.len() as u32).min(limits::WORKGROUPS),
        };
        let same_dispatch = handoff == Handoff::SameDispatch;
        let (mut encoding, mut instructions) = encode(declarations, operations, memory, &gpu.tuning, workgroups);
        let may_choose = options.workgroups.is_none() && workgroups > 1 && !same_dispatch;
        if may_choose && is_faster_in_one_workgroup(&encoding, &instructions, &gpu.tuning) {
            (encoding, instructions) = encode(declarations, operations, memory, &gpu.tuning, 1);
        }
        gpu.tuning.allow_polling(&mut encoding.image, gpu.tuning.spell, encoding.workgroups);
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
        let mut launcher = match launcher.filter(|launcher| launcher.state.buffer().size() >= state_bytes) {
            Some(launcher) => launcher,
            None => Launcher::new(gpu, state_bytes)?,
        };
        if encoding.variant.wide_transfers {
            launcher.start_slowly();
        }
        let code = match code.filter(|code| code.size() >= code_bytes) {
            Some(code) => code,
            None => gpu.guard(|| Ok(gpu.storage_buffer("coresync operations", code_bytes)))?,
        };
        gpu.guard(|| memory.submitter.write(&code, 0, instructions))?;

        let ample_fuel = u64::from(gpu.tuning.fuel * Weight::Bounded.rounds_in_a_submit());
        let weight = if encoding.fuel <= ample_fuel { Weight::Light } else { Weight::Bounded };
        let round = Round { dispatches: Vec::new(), weight, wipes: Vec::new() };
        let mut machine = Self { gpu: gpu.clone(), launcher, code, encoding, round, handoff };
        machine.bind(memory)?;
        Ok(machine)
    }

    /// Points the dispatches at `memory`, whose block may have moved.
    pub(crate) fn bind(&mut self, memory: &Memory) -> Result<()> {
        let (gpu, variant) = (&self.gpu, self.encoding.variant);
        let buffers = [self.launcher.state.buffer(), &self.code, memory.shared_block()];
        let dispatch = |entry: Entry, workgroups| {
            let pipeline = variant.pipeline(gpu, entry)?;
            let bound = entry.bindings().into_iter().zip(buffers);
            let entries: Vec<_> = bound
                .map(|(binding, buffer)| wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() })
                .collect();
            let group = gpu.guard(|| Ok(gpu.bind_group(&pipeline, 0, &entries)))?;
            Ok::<_, Error>(Dispatch::new(pipeline, vec![Group::new(0, group)], Workgroups::Direct([workgroups, 1, 1])))
        };
        let mut round = vec![dispatch(Entry::Orchestrate, self.encoding.workgroups)?];
        if variant.wide_transfers {
            round.push(dispatch(Entry::WideTransfer, gpu.tuning.wide_workgroups)?);
        }
        self.round.dispatches = round;
        Ok(())
    }

    /// Puts every thread at its first operation, to be run in `order`, with these notifies set.
    pub(crate) fn start(&mut self, order: &[ThreadIdx], set_notifies: &[NotifyId]) {
        let Self { launcher, encoding, .. } = self;
        launcher.start(encoding.image.clone(), encoding.journal.clone(), Tally::new(order.len() as u32, false));
        for &NotifyId { owner, index } in set_notifies {
            launcher.state.set_word(encoding.threads[owner].notify(index), NOTIFY_SET);
        }
        // A workgroup takes its place from the first of its threads.
        let (mut is_placed, mut place) = (vec![false; encoding.workgroups as usize], 0);
        for workgroup in order.iter().map(|&thread| encoding.threads[thread].workgroup) {
            if !std::mem::replace(&mut is_placed[workgroup as usize], true) {
                let record = encoding.workgroup_record(workgroup);
                launcher.state.set_word(encoding.workgroup_record(place) + WORKGROUP_STARTED_HERE, record);
                place += 1;
            }
        }
        self.make_ready(order);
    }

    /// What the methods below say of threads holds only after a [`fetch`](Self::fetch).
    pub(crate) fn advance(&mut self, memory: &mut Memory, controls: &Controls) -> Result<Halt> {
        self.launcher.advance(&self.round, memory, controls)
    }

    pub(crate) fn fetch(&mut self, memory: &mut Memory) -> Result<()> {
        self.launcher.state.fetch(memory)
    }

    /// The threads that may have moved in the last advance. Their positions hold without a fetch, and finding
    /// them costs only as much as they did.
    pub(crate) fn moved_threads(&mut self, memory: &mut Memory) -> Result<Vec<ThreadIdx>> {
        let (journal, words) = (self.encoding.journal.clone(), self.word(STATUS_JOURNAL_LENGTH) as usize * 2);
        if journal.is_empty() || words > journal.len() {
            self.fetch(memory)?;
            return Ok(self.encoding.threads.keys().collect());
        }
        let read_entry = |at| {
            let (record, pc) = (self.word(at), self.word(at + 1));
            self.launcher.state.learn(record + THREAD_PC, pc);
            self.encoding.threads.partition_point(|slot| slot.record < record)
        };
        Ok(journal.take(words).step_by(2).map(read_entry).collect())
    }

    /// Ends the delays in which these threads sleep. They go on in this order.
    pub(crate) fn wake(&mut self, threads: &[ThreadIdx]) {
        for &thread in threads {
            let pc = self.encoding.threads[thread].record + THREAD_PC;
            self.launcher.state.set_word(pc, self.word(pc) + 1);
        }
        self.launcher.operations += threads.len() as u64;
        self.launcher.state.set_word(STATUS_JOURNAL_LENGTH, 0);
        self.make_ready(threads);
    }

    /// Their workgroups' ready lists are empty, as they are at the start and on a quiet device.
    fn make_ready(&mut self, threads: &[ThreadIdx]) {
        let mut heads = BTreeMap::new();
        for slot in threads.iter().rev().map(|&thread| self.encoding.threads[thread]) {
            let next = heads.insert(slot.workgroup, slot.record).unwrap_or(NO_THREAD);
            self.launcher.state.set_word(slot.record + THREAD_NEXT, next);
        }
        for (workgroup, head) in heads {
            self.launcher.state.set_word(self.encoding.workgroup_record(workgroup) + WORKGROUP_READY, head);
        }
    }

    fn word(&self, at: u32) -> u32 {
        self.launcher.state.word(at)
    }

    /// How many of its operations a thread has completed.
    pub(crate) fn position(&self, thread: ThreadIdx) -> usize {
        let slot = self.encoding.threads[thread];
        (self.word(slot.record + THREAD_PC) - slot.first_pc) as usize
    }

    /// What a thread is doing, given the action at its position.
    pub(crate) fn state(&self, thread: ThreadIdx, next: Option<&Action>) -> ThreadState {
        let Some(next) = next else { return ThreadState::Finished };
        match next.blocks_on() {
            None => ThreadState::Running,
            Some(Blocker::Sleep { .. }) => ThreadState::Asleep,
            Some(Blocker::Signal { signal, .. }) => match signal {
                Signal::Notify(notify) if !self.is_set(notify) => ThreadState::Waiting,
                Signal::Arrival(group) if self.is_held(thread, group) => ThreadState::AtBarrier,
                Signal::Notify(_) | Signal::Arrival(_) | Signal::Link(_) => ThreadState::Running,
            },
        }
    }

    /// Refuses to call it a stall if a thread could run: that would blame the program for the device.
    pub(crate) fn verify_at_rest(
        &self,
        declarations: &Declarations,
        operations: &PerThread<Vec<Operation>>,
    ) -> Result<()> {
        let mut waiting: HashMap<GroupIdx, usize> = HashMap::new();
        for (thread, own) in operations.iter_enumerated() {
            let next = own.get(self.position(thread)).map(Operation::action);
            if self.state(thread, next) == ThreadState::Running {
                let name = declarations.actor(thread, Origin::Unknown);
                return Err(Error::CutShort(format!("the device went quiet although {name} can run")));
            }
            if let Some(meeting) = next.and_then(Action::meeting) {
                *waiting.entry(meeting.group).or_default() += 1;
            }
        }
        waiting
            .into_iter()
            .try_for_each(|(group, waiting)| self.semaphore(group).verify(waiting, declarations.groups[group].len()))
    }

    fn semaphore(&self, group: GroupIdx) -> Semaphore {
        Semaphore(self.word(self.encoding.semaphores[&group]))
    }

    fn is_held(&self, thread: ThreadIdx, group: GroupIdx) -> bool {
        let step = self.word(self.encoding.threads[thread].record + THREAD_STEP);
        step & STEP_ARRIVED != 0 && self.semaphore(group).holds(step)
    }

    fn is_set(&self, notify: NotifyId) -> bool {
        self.word(self.encoding.threads[notify.owner].notify(notify.index)) >= NOTIFY_SET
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
        let position = self.lost_position(thread)?;
        Some(lost_operation(declarations, OpId::new(thread, position), &operations[position], true))
    }

    pub(crate) fn lost_position(&self, thread: ThreadIdx) -> Option<usize> {
        let slot = self.encoding.threads[thread];
        let lost = Some(self.word(slot.record + THREAD_LOST)).filter(|&lost| lost != 0)?;
        Some((!lost - slot.first_pc) as usize)
    }

    pub(crate) fn handoff(&self) -> Handoff {
        self.handoff
    }

    pub(crate) fn workgroups(&self) -> u32 {
        self.encoding.workgroups
    }

    pub(crate) fn dispatches(&self) -> u64 {
        self.launcher.tally.dispatches
    }
}
