//! The resumable core: load threads and operations, then advance until the device is quiet.
//!
//! It has no clock and no notion of failure. A whole program and a stream are two policies above it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::bindings::Bindings;
use super::bulk::{BulkQueue, Recorder};
use super::encode::Encoding;
use crate::gpu::{Controls, Gpu, Halt, Handoff, Lag, Launcher, Memory, Round, Tally};
use crate::ir::{NotifyId, ThreadIdx};
use crate::report::{Error, Result};
use crate::wgsl::layout::*;

pub(crate) struct Machine {
    pub(super) gpu: Arc<Gpu>,
    pub(super) launcher: Launcher,
    pub(super) bindings: Bindings,
    pub(super) encoding: Encoding,
    pub(super) round: Round,
    pub(super) bulk: BulkQueue,
    pub(super) handoff: Handoff,
}

impl Machine {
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
        launcher.start(encoding.image.clone(), encoding.journal(), Tally::new(encoding.threads.len() as u32, false));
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

    /// Comes after `start`.
    pub(super) fn hold_copies_back(&mut self, lags: impl Iterator<Item = Lag>) {
        for (slot, lag) in self.encoding.threads.iter().skip(self.encoding.user_threads).zip(lags) {
            self.launcher.state.set_word(slot.record + THREAD_STEP, lag.dispatches | lag.patience << PATIENCE_SHIFT);
        }
    }

    /// Runs until no thread can, and does the bulk transfers that come up. Threads can be inspected after a [`fetch`](Self::fetch).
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

    pub(super) fn word(&self, at: u32) -> u32 {
        self.launcher.state.word(at)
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
