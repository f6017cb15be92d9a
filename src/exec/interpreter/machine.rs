//! The resumable core: load threads and operations, then advance until the device is quiet.
//!
//! It has no clock and no notion of failure. A whole program and a stream are two policies above it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bytemuck::Zeroable;

use super::bulk::{BulkQueue, Recorder};
use super::encode::{Encoding, encode};
use super::mapping::is_faster_in_one_workgroup;
use super::rounds::Bindings;
use super::variant::Variant;
use crate::analysis::lost_operation;
use crate::exec::semaphore::Semaphore;
use crate::exec::{Options, ThreadState};
use crate::gpu::{Controls, Gpu, Halt, Handoff, Launch, Launcher, Memory, Round, Tally, Weight, best_census};
use crate::ir::{Action, Blocker, Declarations, GroupIdx, NotifyId, OpId, Operation, PerThread, Signal, ThreadIdx};
use crate::limits;
use crate::report::{Error, Finding, Result};
use crate::source::Origin;
use crate::wgsl::layout::*;

pub(crate) struct Machine {
    gpu: Arc<Gpu>,
    launcher: Launcher,
    bindings: Bindings,
    encoding: Encoding,
    round: Round,
    bulk: BulkQueue,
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
        let (handoff, tuning) = (gpu.adapter.resolve(options.handoff)?, &gpu.tuning);
        let mut workgroups = match options.workgroups.unwrap_or(tuning.workgroups) {
            0 => return Err(Error::invalid("at least one workgroup is needed")),
            most => most.min(operations.len() as u32).min(limits::WORKGROUPS),
        };
        let (may_choose, same_dispatch) = (options.workgroups.is_none(), handoff == Handoff::SameDispatch);
        // Fewer workgroups may need another pipeline, of which fewer still are resident.
        loop {
            let (mut encoding, instructions) = encode(declarations, operations, memory, tuning, workgroups);
            encoding.variant.next_dispatch = encoding.variant.peers && !same_dispatch;
            earlier.iter().for_each(|earlier| encoding.variant.include(earlier.encoding.variant));
            let is_spread = encoding.variant.peers;
            if may_choose && is_spread && !same_dispatch && is_faster_in_one_workgroup(&encoding, &instructions, tuning)
            {
                workgroups = 1;
                continue;
            }
            let matters = is_spread && (may_choose || same_dispatch);
            let resident = if matters { Self::residents(gpu, encoding.variant, memory)? } else { workgroups };
            if may_choose && resident < workgroups {
                workgroups = resident;
                continue;
            }
            if same_dispatch && tuning.allows_polling(workgroups, resident) {
                (encoding.settings.spell, encoding.settings.patience) = (tuning.spell, tuning.patience);
            }
            return Self::new(gpu, handoff, encoding, &instructions, memory, earlier);
        }
    }

    /// How many workgroups of this variant run at once.
    fn residents(gpu: &Arc<Gpu>, variant: Variant, memory: &mut Memory) -> Result<u32> {
        if let Some(known) = gpu.tuning.known_resident() {
            return Ok(known);
        }
        gpu.residents(&variant.pipeline(gpu, variant.orchestration())?, || {
            let mut census = Self::new(
                gpu,
                Handoff::Auto,
                Encoding::census(variant, &gpu.tuning),
                &[Zeroable::zeroed()],
                memory,
                None,
            )?;
            best_census(gpu.tuning.resident, || {
                census.start(&[], &[]);
                census.advance(memory, &Controls::start(Launch::new())).map(|_| census.launcher.counted_residents())
            })
        })
    }

    fn new(
        gpu: &Arc<Gpu>,
        handoff: Handoff,
        encoding: Encoding,
        instructions: &[Instruction],
        memory: &mut Memory,
        earlier: Option<Self>,
    ) -> Result<Self> {
        let (launcher, rest) = earlier.map(|earlier| (earlier.launcher, (earlier.bindings, earlier.bulk))).unzip();
        let ((bindings, bulk), state_bytes) = (rest.unzip(), encoding.image.len() as u64 * 4);
        let mut launcher = match launcher.filter(|launcher| launcher.state.buffer().size() >= state_bytes) {
            Some(launcher) => launcher,
            None => Launcher::new(gpu, state_bytes)?,
        };
        if encoding.variant.wide_transfers {
            launcher.start_slowly();
        }
        let bindings = Bindings::upload(gpu, encoding.settings, instructions, &mut memory.submitter, bindings)?;

        let ample_fuel = u64::from(gpu.tuning.fuel * Weight::Bounded.rounds_in_a_submit());
        let weight = if encoding.fuel <= ample_fuel { Weight::Light } else { Weight::Bounded };
        let round = Round { dispatches: Vec::new(), weight, wipes: Vec::new() };
        let bulk = bulk.unwrap_or_else(|| BulkQueue::new(gpu));
        let mut machine = Self { gpu: gpu.clone(), launcher, bindings, encoding, round, bulk, handoff };
        machine.bind(memory)?;
        Ok(machine)
    }

    /// Points the dispatches at `memory`, whose shared block may have moved.
    pub(crate) fn bind(&mut self, memory: &Memory) -> Result<()> {
        self.round.dispatches =
            self.bindings.dispatches(&self.gpu, &self.encoding, self.launcher.state.buffer(), memory)?;
        Ok(())
    }

    /// Puts every thread at its first operation, to be run in `order`, with these notifies set.
    pub(crate) fn start(&mut self, order: &[ThreadIdx], set_notifies: &[NotifyId]) {
        let Self { launcher, encoding, bulk, .. } = self;
        bulk.clear();
        launcher.start(encoding.image.clone(), encoding.journal(), Tally::new(order.len() as u32, false));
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
        if self.encoding.variant.wide_transfers && self.launcher.tally.rounds == 0 {
            self.bindings.clear_jobs(&self.gpu, &mut memory.submitter)?;
        }
        // A caller with no time to spare must still get on.
        let mut has_served = false;
        loop {
            let halt = self.launcher.advance(&self.round, memory, controls)?;
            self.take_bulk_queue(memory)?;
            if self.bulk.is_empty() || matches!(halt, Halt::Stopped(_)) {
                return Ok(halt);
            }
            if let Some(reason) = controls.reason_to_stop().filter(|_| has_served) {
                return Ok(Halt::Stopped(reason));
            }
            self.serve_bulk_queue(memory, controls)?;
            has_served = true;
        }
    }

    fn take_bulk_queue(&mut self, memory: &mut Memory) -> Result<()> {
        let (queue, length) = (self.encoding.settings.bulk_queue, self.word(STATUS_BULK_LENGTH));
        if length == 0 {
            return Ok(());
        }
        let broken = || Error::CutShort("the device queued a transfer that the program does not have".to_owned());
        let end =
            queue.checked_add(length).filter(|&end| end as usize <= self.encoding.image.len()).ok_or_else(broken)?;
        for pc in self.launcher.state.current(queue..end, memory)? {
            let index = self.encoding.bulk.binary_search_by_key(&pc, |&(pc, _)| pc).map_err(|_| broken())?;
            self.bulk.push(pc, self.encoding.bulk[index].1);
        }
        self.launcher.state.set_word(STATUS_BULK_LENGTH, 0);
        Ok(())
    }

    fn serve_bulk_queue(&mut self, memory: &mut Memory, controls: &Controls) -> Result<()> {
        self.gpu.guard(|| {
            self.launcher.start_stopwatch(memory, controls);
            Ok(())
        })?;
        let recorder = Recorder { memory, launcher: &mut self.launcher, variant: self.encoding.variant };
        let owner = |pc| {
            let after: usize = self.encoding.threads.partition_point(|slot| slot.first_pc <= pc).into();
            (ThreadIdx::from(after - 1), pc)
        };
        let completed: Vec<_> = self.bulk.serve(recorder)?.into_iter().map(owner).collect();
        self.resume_after(&completed);
        Ok(())
    }

    pub(crate) fn fetch(&mut self, memory: &mut Memory) -> Result<()> {
        self.launcher.state.fetch(memory)
    }

    /// The threads that may have moved in the last advance. Their positions hold without a fetch, and finding
    /// them costs only as much as they did.
    pub(crate) fn moved_threads(&mut self, memory: &mut Memory) -> Result<Vec<ThreadIdx>> {
        let (journal, words) = (self.encoding.journal(), self.word(STATUS_JOURNAL_LENGTH) as usize * 2);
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
        let pc_of = |&thread: &ThreadIdx| (thread, self.word(self.encoding.threads[thread].record + THREAD_PC));
        self.resume_after(&threads.iter().map(pc_of).collect::<Vec<_>>());
        self.launcher.state.set_word(STATUS_JOURNAL_LENGTH, 0);
    }

    /// Lets parked threads go on, each after the instruction at this pc.
    fn resume_after(&mut self, threads: &[(ThreadIdx, u32)]) {
        for &(thread, pc) in threads {
            self.launcher.state.set_word(self.encoding.threads[thread].record + THREAD_PC, pc + 1);
        }
        self.launcher.operations += threads.len() as u64;
        self.make_ready(&threads.iter().map(|&(thread, _)| thread).collect::<Vec<_>>());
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
        let state = self.launcher.state.words();
        waiting.into_iter().try_for_each(|(group, waiting)| self.encoding.barriers[&group].verify(waiting, state))
    }

    fn is_held(&self, thread: ThreadIdx, group: GroupIdx) -> bool {
        let step = self.word(self.encoding.threads[thread].record + THREAD_STEP);
        step & STEP_ARRIVED != 0 && Semaphore(self.word(self.encoding.barriers[&group].semaphore)).holds(step)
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

    pub(crate) fn tally(&self) -> &Tally {
        &self.launcher.tally
    }
}
