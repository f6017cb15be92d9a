//! A communicator's threads and their work: what runs next, and what time and failures do to it.

use std::sync::Arc;
use std::time::Duration;

use super::backlog::Backlog;
use super::engine::{Batch, Rest};
use super::history::History;
use super::stall::{StallTime, WARN_AFTER};
use crate::analysis::{Clock, Ending, Stall, Standstill};
use crate::ir::{Declarations, NotifyId, Operation, ThreadIdx};
use crate::report::{Error, Finding, FindingKind, Report};

pub(super) struct State {
    pub declarations: Arc<Declarations>,
    pub backlog: Backlog,
    pub history: Option<History>,
    /// The communicator is being destroyed, so no more work can come.
    pub closed: bool,
    /// Some thread may be able to run, beyond what the device is doing.
    runnable: bool,
    batch_is_running: bool,
    clock: Clock,
    stall: StallTime,
}

/// What a host thread does after a look at a stall.
pub(super) enum Next {
    /// Something has changed.
    Look,
    Sleep(Option<Duration>),
}

impl State {
    pub(super) fn new(declarations: Declarations) -> Self {
        Self {
            declarations: Arc::new(declarations),
            backlog: Backlog::default(),
            history: None,
            closed: false,
            runnable: false,
            batch_is_running: false,
            clock: Clock::default(),
            stall: StallTime::default(),
        }
    }

    pub(super) fn check_open(&self, thread: ThreadIdx) -> Result<(), String> {
        self.check_not_destroyed()?;
        match self.backlog.queues[thread].closed {
            true => Err(format!("the stream of `{}` was destroyed", self.declarations.threads[thread].name)),
            false => Ok(()),
        }
    }

    pub(super) fn check_not_destroyed(&self) -> Result<(), String> {
        if self.closed { Err("the communicator was destroyed".to_owned()) } else { Ok(()) }
    }

    /// Returns whether that gives the device work where it had none.
    pub(super) fn enqueue(&mut self, thread: ThreadIdx, operation: Operation) -> bool {
        if let Some(history) = &mut self.history {
            history.enqueued(thread, &operation);
        }
        let is_news = self.backlog.enqueue(thread, operation) && !self.runnable;
        if is_news {
            self.stop_clock();
            self.runnable = true;
        }
        is_news
    }

    pub(super) fn is_stalled(&self) -> bool {
        !self.runnable && !self.batch_is_running
    }

    pub(super) fn begin_batch(&mut self) -> Batch {
        (self.runnable, self.batch_is_running) = (false, true);
        self.backlog.fail_abandoned(&self.declarations);
        Batch {
            declarations: self.declarations.clone(),
            operations: self.backlog.windows(),
            set_notifies: self.backlog.set_notifies.clone(),
        }
    }

    pub(super) fn end_batch(&mut self, Rest { progress, set_notifies, lost_records }: Rest) {
        self.batch_is_running = false;
        self.backlog.set_notifies = set_notifies;
        for (queue, (count, ran_out)) in self.backlog.queues.iter_mut().zip(progress) {
            queue.retire(count);
            self.runnable |= ran_out && !queue.pending.is_empty();
            if count > 0 {
                self.stall.restart();
            }
        }
        for (thread, finding) in lost_records {
            self.backlog.queues[thread].report([finding]);
        }
        self.settle();
    }

    /// The device can no longer run what is enqueued.
    pub(super) fn lose_work(&mut self, cause: &Error) {
        self.batch_is_running = false;
        self.fail_all(&[Finding::new(FindingKind::Device, cause.to_string())]);
    }

    /// Brings failures and timers up to date with the queues.
    fn settle(&mut self) {
        self.backlog.fail_abandoned(&self.declarations);
        for (thread, queue) in self.backlog.queues.iter_enumerated() {
            self.clock.observe(thread, queue.retired, queue.pending.front().and_then(|next| next.action().blocks_on()));
        }
    }

    pub(super) fn stop_clock(&mut self) {
        self.stall.pause(&mut self.clock);
    }

    /// At a stall the clock follows real time, unless no more work can come.
    pub(super) fn follow_clock(&mut self) -> Next {
        self.stop_clock();
        let until_timer = self.clock.until_next_timer();
        if self.closed || until_timer == Some(Duration::ZERO) {
            self.resolve_stall();
            return Next::Look;
        }
        if self.stall.calls_for_a_warning() {
            log::warn!("no thread has been able to run for {} s: {}", WARN_AFTER.as_secs(), self.describe_stall());
        }
        self.stall.resume();
        Next::Sleep(until_timer.into_iter().chain(self.stall.until_warning()).min())
    }

    fn resolve_stall(&mut self) {
        match self.clock.resolve_stall() {
            Stall::Wake(threads) => {
                threads.into_iter().for_each(|thread| self.backlog.queues[thread].retire(1));
                self.runnable = true;
            }
            // While more work can come, a timeout ends only its own thread's.
            Stall::End(Ending::TimedOut(waits)) if !self.closed => {
                // All are diagnosed before any is dropped, or a cycle would look like a missing record.
                let findings = self.diagnose(|standstill| standstill.snapshot().timeout_of_each(&waits));
                for ((thread, _), finding) in waits.into_iter().zip(findings) {
                    self.backlog.fail(thread, [finding]);
                }
            }
            Stall::End(ending) => {
                let report = self.diagnose(|standstill| standstill.findings(&ending));
                self.fail_all(report.findings());
                // As in a whole program, records are judged only if all threads finish.
                self.backlog.set_notifies.clear();
            }
        }
        self.settle();
    }

    fn fail_all(&mut self, findings: &[Finding]) {
        for thread in self.backlog.queues.keys() {
            if !self.backlog.queues[thread].pending.is_empty() {
                self.backlog.fail(thread, findings.iter().cloned());
                self.clock.cancel(thread);
            }
        }
    }

    fn diagnose<T>(&mut self, diagnosis: impl FnOnce(&Standstill) -> T) -> T {
        self.backlog.diagnose(&self.declarations, &self.clock, self.backlog.set_notifies.clone(), diagnosis)
    }

    /// Clears the set notifies that `is_over` picks, and reports their records.
    pub(super) fn take_unpaired_records(&mut self, is_over: impl Fn(NotifyId) -> bool) -> Report {
        let set = self.backlog.set_notifies.extract_if(.., |&mut notify| is_over(notify)).collect();
        self.backlog.diagnose(&self.declarations, &self.clock, set, |standstill| standstill.unpaired_records())
    }

    pub(super) fn describe_stall(&mut self) -> String {
        if !self.is_stalled() {
            return "the device is still at work".to_owned();
        }
        let causes = self.diagnose(|standstill| standstill.findings(&Ending::AtRest));
        match causes.findings() {
            [] => "every thread with work is asleep in a delay".to_owned(),
            findings => findings.iter().take(4).map(Finding::to_string).collect::<Vec<_>>().join("; "),
        }
    }
}
