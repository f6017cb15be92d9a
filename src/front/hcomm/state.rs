//! A communicator's threads and their work: what runs next, and what time does to it.

use std::time::Duration;

use super::backlog::{Backlog, Shortfall};
use super::batch::Batch;
use super::diagnosis::{Diagnosis, queued_at};
use super::engine::Rest;
use super::fault::Fault;
use super::history::History;
use super::names::Names;
use super::stall::{StallTime, WARN_AFTER};
use super::strict::Strict;
use crate::analysis::{Clock, Ending, Stall, lost_record};
use crate::ir::{Declarations, GroupIdx, NotifyId, Operation, Signal, ThreadIdx};
use crate::report::Finding;

/// Up to this many threads a diagnosis looks at all of them, and so can name those that might have recorded.
const FEW_THREADS: usize = 64;

pub(super) struct State {
    pub declarations: Declarations,
    pub names: Names,
    pub backlog: Backlog,
    pub history: Option<History>,
    pub strict: Option<Strict>,
    /// The group of all open threads, once a barrier has asked for it.
    pub everyone: Option<GroupIdx>,
    /// The communicator is being destroyed, so no more work can come.
    pub closed: bool,
    /// Strict mode has stopped waiting for more work.
    pub hosts_are_idle: bool,
    pub batch_is_running: bool,
    pub clock: Clock,
    stall: StallTime,
}

/// What a host thread does after a look at a stall.
pub(super) enum Next {
    /// Something has changed.
    Look,
    Sleep(Option<Duration>),
}

impl State {
    pub(super) fn new(declarations: Declarations, strict: Option<Strict>) -> Self {
        Self {
            declarations,
            names: Names::default(),
            backlog: Backlog::default(),
            history: strict.as_ref().map(|_| History::default()),
            strict,
            everyone: None,
            closed: false,
            hosts_are_idle: false,
            batch_is_running: false,
            clock: Clock::default(),
            stall: StallTime::default(),
        }
    }

    pub(super) fn check_open(&self, thread: ThreadIdx) -> Result<(), String> {
        self.check_not_destroyed()?;
        match self.backlog.open.contains(&thread) {
            true => Ok(()),
            false => Err(format!("the stream of {} was destroyed", self.actor(thread))),
        }
    }

    pub(super) fn check_not_destroyed(&self) -> Result<(), String> {
        if self.closed { Err("the communicator was destroyed".to_owned()) } else { Ok(()) }
    }

    /// A thread as findings name it.
    pub(super) fn actor(&self, thread: ThreadIdx) -> String {
        format!("`{}`", self.names.declared(&self.declarations, thread).name)
    }

    /// Returns whether a host thread that sleeps has something new to look at.
    pub(super) fn enqueue(&mut self, thread: ThreadIdx, operation: Operation) -> bool {
        if let Some(history) = &mut self.history {
            history.enqueued(thread, &operation);
        }
        self.names.observe(thread, operation.action());
        self.expect_more_work();
        let was_idle = self.backlog.awake.is_empty();
        self.backlog.enqueue(&self.declarations, thread, operation);
        if let Some(fatal) = self.strict.as_ref().and_then(|strict| strict.fatal.clone()) {
            self.fail(thread, fatal);
        }
        let has_failed_peers = self.settle();
        let is_news = was_idle && !self.backlog.awake.is_empty();
        if is_news {
            self.stop_clock();
        }
        is_news || has_failed_peers
    }

    /// A host thread is at work, so strict mode's patience starts again.
    pub(super) fn expect_more_work(&mut self) {
        if self.strict.is_some() {
            self.stall.restart_in_progress(&mut self.clock);
        }
    }

    pub(super) fn is_stalled(&self) -> bool {
        self.backlog.awake.is_empty() && !self.batch_is_running
    }

    pub(super) fn begin_batch(&mut self) -> Option<Batch> {
        self.backlog.unsettled.extend(&self.backlog.awake);
        self.fail_abandoned();
        self.batch_is_running = !self.backlog.awake.is_empty();
        self.batch_is_running.then(|| self.backlog.next_batch(&self.declarations))
    }

    pub(super) fn end_batch(&mut self, Rest { batch, positions, set_notifies, lost_records }: Rest) {
        self.batch_is_running = false;
        // Which records the device loses varies, so strict mode leaves them to the check.
        if self.strict.is_none() {
            for (thread, position) in lost_records {
                self.report_lost(batch.excerpt.originals[thread], position);
            }
        }
        for (&original, own) in &batch.notifies {
            self.backlog.notify(original).is_set = set_notifies.binary_search(own).is_ok();
        }
        for ((&thread, window), count) in batch.excerpt.originals.iter().zip(&batch.operations).zip(positions) {
            if window.is_empty() {
                continue;
            }
            self.backlog.queues[thread].is_running = false;
            self.backlog.retire(thread, count);
            if count == window.len() && !self.backlog.queues[thread].pending.is_empty() {
                self.backlog.awake.insert(thread);
            }
            if count > 0 {
                self.stall.restart();
            }
        }
        self.settle();
    }

    /// `ahead` is the record's place among the thread's pending operations.
    fn report_lost(&mut self, thread: ThreadIdx, ahead: usize) {
        let queue = &self.backlog.queues[thread];
        let record = &queue.pending[ahead];
        let Some(Signal::Notify(notify @ NotifyId { owner, index })) = record.action().signals() else { return };
        // Both this record and the one before had their waits.
        if self.backlog.notifies.get(&notify).is_some_and(|notify| notify.dropped_waits > 1) {
            return;
        }
        let (recorder, site) =
            (self.names.declared(&self.declarations, thread).name, self.declarations.place(record.origin));
        let finding =
            lost_record(&self.actor(thread), &format!("notify {index}"), &self.actor(owner), site.into(), true);
        let fault = Fault::new([finding.note(format!("at {}", queued_at(&recorder, queue.retired + ahead as u64)))]);
        self.backlog.notify(notify).shortfall = Some(Shortfall::Lost(fault.clone()));
        self.backlog.queues[thread].report(fault);
    }

    /// Brings failures and timers up to date with the queues. Returns whether a thread has failed.
    pub(super) fn settle(&mut self) -> bool {
        let (changed, has_failed) = self.fail_abandoned();
        for thread in changed {
            let queue = &self.backlog.queues[thread];
            self.clock.observe(thread, queue.retired, queue.pending.front().and_then(|next| next.action().blocks_on()));
        }
        has_failed
    }

    pub(super) fn stop_clock(&mut self) {
        self.stall.pause(&mut self.clock);
    }

    /// At a stall the clock follows real time, unless no more work can come. The caller has `waited` so long.
    pub(super) fn follow_clock(&mut self, waited: Duration) -> Next {
        self.stop_clock();
        let until_timer = self.clock.until_next_timer();
        let patience =
            self.strict.as_ref().map(|strict| strict.patience.saturating_sub(self.stall.length().min(waited)));
        self.hosts_are_idle = patience == Some(Duration::ZERO);
        let is_final = self.closed || self.hosts_are_idle;
        if is_final || until_timer == Some(Duration::ZERO) {
            match self.clock.resolve_stall() {
                Stall::Wake(threads) => threads.into_iter().for_each(|thread| self.wake(thread)),
                // While more work can come, a timeout ends only its own thread's.
                Stall::End(Ending::TimedOut(waits)) if !is_final => self.time_out(waits),
                Stall::End(ending) => self.end(ending),
            }
            self.settle();
            return Next::Look;
        }
        if self.stall.calls_for_a_warning() {
            log::warn!("no thread has been able to run for {} s: {}", WARN_AFTER.as_secs(), self.describe_stall());
        }
        self.stall.resume();
        Next::Sleep([until_timer, patience, self.stall.until_warning()].into_iter().flatten().min())
    }

    pub(super) fn wake(&mut self, thread: ThreadIdx) {
        self.stall.restart();
        self.backlog.retire(thread, 1);
        self.backlog.awake.extend(self.backlog.busy.get(&thread));
    }

    pub(super) fn diagnose(&self, seeds: impl IntoIterator<Item = ThreadIdx>) -> Diagnosis {
        let Self { declarations, backlog, names, clock, .. } = self;
        let bystanders =
            backlog.open.iter().copied().take_while(|_| self.is_stalled() && backlog.open.len() <= FEW_THREADS);
        let threads = backlog.releasers(declarations, seeds.into_iter().chain(bystanders), |_| true);
        Diagnosis::new(declarations, backlog, names, clock, threads.unwrap_or_default())
    }

    pub(super) fn describe_stall(&self) -> String {
        self.describe_stall_of(self.backlog.busy.iter().copied())
    }

    pub(super) fn describe_stall_of(&self, threads: impl IntoIterator<Item = ThreadIdx>) -> String {
        let is_at_rest = |thread| self.backlog.is_at_rest(thread);
        let Some(threads) = self.backlog.releasers(&self.declarations, threads, is_at_rest) else {
            return "the device is still at work".to_owned();
        };
        match self.diagnose(threads).findings(&Ending::AtRest).findings() {
            [] => "every thread with work is asleep in a delay".to_owned(),
            findings => findings.iter().take(4).map(Finding::to_string).collect::<Vec<_>>().join("; "),
        }
    }
}
