//! The clock and failure policy of streams.
//!
//! There is no background thread. One of the host threads that are synchronizing takes the engine and
//! drives the device for all; the others, and all of them at a stall, sleep on a condition variable.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::backlog::Backlog;
use super::engine::{Batch, Engine, Rest};
use super::history::History;
use crate::analysis::{Alarm, Clock, Standstill};
use crate::gpu::{Launch, Watch};
use crate::ir::{Action, Declarations, Operation};
use crate::report::{Error, Finding, FindingKind, Report, Result};
use crate::source::Origin;

const WARN_AFTER: Duration = Duration::from_secs(10);

pub(crate) struct State {
    pub declarations: Arc<Declarations>,
    pub(super) backlog: Backlog,
    pub(super) history: Option<History>,
    /// The communicator is being destroyed, so no more work can come.
    pub closed: bool,
    /// `None` while a host thread is driving.
    engine: Option<Engine>,
    /// Host threads that need the engine for a buffer. Drivers let them go first.
    borrowers: usize,
    synchronizers: usize,
    /// Some thread may be able to run.
    runnable: bool,
    clock: Clock,
    /// Since when the clock has been following real time, and for how long before that in this stall.
    stalled_since: Option<Instant>,
    stalled_for: Duration,
    warned: bool,
}

pub(crate) struct Coordinator {
    state: Mutex<State>,
    changed: Condvar,
}

pub(super) type Locked<'a> = MutexGuard<'a, State>;

impl Coordinator {
    pub(super) fn new(declarations: Declarations, engine: Engine) -> Self {
        let state = State {
            declarations: Arc::new(declarations),
            backlog: Backlog::default(),
            history: None,
            closed: false,
            engine: Some(engine),
            borrowers: 0,
            synchronizers: 0,
            runnable: false,
            clock: Clock::default(),
            stalled_since: None,
            stalled_for: Duration::ZERO,
            warned: false,
        };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    pub(super) fn lock(&self) -> Locked<'_> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn sleep<'a>(&self, state: Locked<'a>, most: Option<Duration>) -> Locked<'a> {
        match most {
            Some(most) => self.changed.wait_timeout(state, most).unwrap_or_else(PoisonError::into_inner).0,
            None => self.changed.wait(state).unwrap_or_else(PoisonError::into_inner),
        }
    }

    /// Lends the engine between two batches.
    pub(super) fn with_engine<T>(&self, work: impl FnOnce(&mut State, &mut Engine) -> Result<T>) -> Result<T> {
        let mut state = self.lock();
        state.borrowers += 1;
        let mut engine = loop {
            match state.engine.take() {
                Some(engine) => break engine,
                None => state = self.sleep(state, None),
            }
        };
        state.borrowers -= 1;
        let result = work(&mut state, &mut engine);
        state.engine = Some(engine);
        self.changed.notify_all();
        result
    }

    pub(crate) fn enqueue(
        &self,
        thread: u32,
        origin: Origin,
        action: impl FnOnce(&mut State) -> Result<Action, String>,
    ) -> Result<()> {
        let mut state = self.lock();
        let action = state.check_open(thread).and_then(|()| action(&mut state));
        let operation =
            Operation { action: action.map_err(|message| state.declarations.invalid(message, origin))?, origin };
        if let Some(history) = &mut state.history {
            history.enqueued(thread, &operation);
        }
        if state.backlog.enqueue(thread as usize, operation) && !state.runnable {
            state.stop_clock();
            state.runnable = true;
            self.changed.notify_all();
        }
        Ok(())
    }

    /// Runs the device until what the thread has now has drained or failed.
    pub(super) fn synchronize(&self, thread: u32, limit: Option<Duration>) -> Result<()> {
        let state = self.lock();
        let queue = &state.backlog.queues[thread as usize];
        let (target, problems) = (queue.enqueued(), queue.problems);
        let (mut state, drained) =
            self.run_until(state, limit, |state| state.backlog.queues[thread as usize].retired >= target);
        if let (Ok(false), Some(limit)) = (&drained, limit) {
            return Err(Error::StillRunning { limit, diagnosis: state.describe_stall() });
        }
        if let (Ok(true), Some(history)) = (&drained, &mut state.history) {
            history.synchronized(thread, target);
        }
        let queue = &mut state.backlog.queues[thread as usize];
        // Another host thread may have synchronized the same failure first.
        let problem = (queue.unreported || queue.problems != problems).then(|| queue.take_problem());
        drained.and(problem.map_or(Ok(()), |problem| Err(Error::Stream(problem))))
    }

    /// Ends a thread, as when its stream is destroyed.
    pub(super) fn close_thread(&self, thread: u32) -> Result<()> {
        // Records that are on their way must land first, to be found unpaired.
        let is_done = |state: &State| {
            state.backlog.queues[thread as usize].pending.is_empty()
                && (state.is_stalled() || !state.backlog.has_record_for(thread))
        };
        let (mut state, result) = self.run_until(self.lock(), None, is_done);
        state.backlog.queues[thread as usize].closed = true;
        drop(state);
        // Between batches, since a batch brings its own view of the notifies back.
        self.with_engine(|state, _| {
            let queue = &mut state.backlog.queues[thread as usize];
            let problem = if queue.unreported { queue.take_problem() } else { Report::default() };
            result?;
            state.history.iter_mut().for_each(|history| history.synchronized(thread, queue.retired));
            let own = state.backlog.set_notifies.extract_if(.., |&mut (owner, _)| owner == thread).collect();
            let unpaired = state.diagnose_with(own, |standstill| standstill.unpaired_records());
            into_result(problem.into_iter().chain(unpaired).collect())
        })
    }

    /// Runs all that is left as a whole program.
    pub(crate) fn close(&self) -> Result<()> {
        let mut state = self.lock();
        state.closed = true;
        self.changed.notify_all();
        let (mut state, result) = self.run_until(state, None, |state| state.backlog.is_empty());
        let (problems, set) = (state.backlog.take_problems(), std::mem::take(&mut state.backlog.set_notifies));
        result?;
        let unpaired = state.diagnose_with(set, |standstill| standstill.unpaired_records());
        into_result(problems.into_iter().chain(unpaired).collect())
    }

    /// Returns whether `done` came true within the limit.
    fn run_until<'a>(
        &'a self,
        mut state: Locked<'a>,
        limit: Option<Duration>,
        done: impl Fn(&State) -> bool,
    ) -> (Locked<'a>, Result<bool>) {
        let watch = Watch::start(limit.map_or(Launch::new(), |limit| Launch::new().deadline(limit)));
        state.synchronizers += 1;
        // Even a limit of zero gives the device one turn.
        let mut may_give_up = false;
        let result = loop {
            if done(&state) {
                break Ok(true);
            }
            if std::mem::replace(&mut may_give_up, true) && watch.reason_to_stop().is_some() {
                break Ok(false);
            }
            let left = limit.map(|limit| limit.saturating_sub(watch.started.elapsed()));
            if state.is_stalled() {
                match state.follow_clock() {
                    Next::Look => self.changed.notify_all(),
                    Next::Sleep(most) => state = self.sleep(state, most.into_iter().chain(left).min()),
                }
                continue;
            }
            let may_drive = state.borrowers == 0;
            let Some(mut engine) = state.engine.take_if(|_| may_drive) else {
                state = self.sleep(state, left);
                continue;
            };
            let batch = (!engine.is_interrupted()).then(|| state.next_batch());
            drop(state);
            let rest = engine.run(batch, &watch);
            state = self.lock();
            state.engine = Some(engine);
            self.changed.notify_all();
            match rest {
                Ok(Some(rest)) => state.accept(rest),
                Ok(None) => state.runnable = true,
                Err(error) => {
                    state.fail_all(&[Finding::new(FindingKind::Device, error.to_string())]);
                    break Err(error);
                }
            }
        };
        state.synchronizers -= 1;
        if state.synchronizers == 0 {
            state.stop_clock();
        }
        (state, result)
    }
}

fn into_result(report: Report) -> Result<()> {
    if report.is_ok() { Ok(()) } else { Err(Error::Stream(report)) }
}

enum Next {
    /// Something has changed.
    Look,
    Sleep(Option<Duration>),
}

impl State {
    pub(super) fn check_open(&self, thread: u32) -> Result<(), String> {
        self.check_not_destroyed()?;
        match self.backlog.queues[thread as usize].closed {
            true => Err(format!("the stream of `{}` was destroyed", self.declarations.threads[thread as usize].name)),
            false => Ok(()),
        }
    }

    pub(super) fn check_not_destroyed(&self) -> Result<(), String> {
        if self.closed { Err("the communicator was destroyed".to_owned()) } else { Ok(()) }
    }

    fn is_stalled(&self) -> bool {
        !self.runnable && self.engine.is_some()
    }

    fn next_batch(&mut self) -> Batch {
        self.runnable = false;
        self.backlog.fail_abandoned(&self.declarations);
        Batch {
            declarations: self.declarations.clone(),
            operations: self.backlog.windows(),
            set_notifies: self.backlog.set_notifies.clone(),
        }
    }

    fn accept(&mut self, Rest { progress, set_notifies, lost_records }: Rest) {
        self.backlog.set_notifies = set_notifies;
        for (queue, (count, ran_out)) in self.backlog.queues.iter_mut().zip(progress) {
            queue.retire(count);
            self.runnable |= ran_out && !queue.pending.is_empty();
            if count > 0 {
                (self.stalled_for, self.warned) = (Duration::ZERO, false);
            }
        }
        for (thread, finding) in lost_records {
            self.backlog.queues[thread].report([finding]);
        }
        self.settle();
    }

    /// Brings failures and timers up to date with the queues.
    fn settle(&mut self) {
        self.backlog.fail_abandoned(&self.declarations);
        for (thread, queue) in self.backlog.queues.iter().enumerate() {
            self.clock.observe(thread, queue.retired, queue.pending.front().map(|operation| &operation.action));
        }
    }

    fn stop_clock(&mut self) {
        if let Some(elapsed) = self.stalled_since.take().map(|since| since.elapsed()) {
            self.clock.pass(elapsed);
            self.stalled_for += elapsed;
        }
    }

    /// At a stall the clock follows real time, unless no more work can come.
    fn follow_clock(&mut self) -> Next {
        self.stop_clock();
        let until_alarm = self.clock.next_due().map(|due| due - self.clock.now());
        if self.closed || until_alarm == Some(Duration::ZERO) {
            self.ring();
            return Next::Look;
        }
        if self.stalled_for >= WARN_AFTER && !std::mem::replace(&mut self.warned, true) {
            log::warn!("no thread has been able to run for {} s: {}", WARN_AFTER.as_secs(), self.describe_stall());
        }
        self.stalled_since = Some(Instant::now());
        let until_warning = WARN_AFTER.checked_sub(self.stalled_for).filter(|_| !self.warned);
        Next::Sleep(until_alarm.into_iter().chain(until_warning).min())
    }

    fn ring(&mut self) {
        match self.clock.jump() {
            Some((Alarm::Delay, threads)) => {
                threads.into_iter().for_each(|thread| self.backlog.queues[thread].retire(1));
                self.runnable = true;
            }
            Some((Alarm::Timeout, threads)) if !self.closed => {
                // All are diagnosed before any is dropped, or a cycle would look like a missing record.
                let findings = self.diagnose(|standstill| standstill.timeout_of_each(&threads));
                threads.into_iter().zip(findings).for_each(|(thread, finding)| self.backlog.fail(thread, [finding]));
            }
            timeout => {
                let findings = self.diagnose(|standstill| match &timeout {
                    Some((_, threads)) => standstill.timeouts(threads),
                    None => standstill.final_findings(),
                });
                self.fail_all(&findings);
                // As in a whole program, records are judged only if all threads finish.
                self.backlog.set_notifies.clear();
            }
        }
        self.settle();
    }

    fn fail_all(&mut self, findings: &[Finding]) {
        for thread in 0..self.backlog.queues.len() {
            if !self.backlog.queues[thread].pending.is_empty() {
                self.backlog.fail(thread, findings.iter().cloned());
                self.clock.cancel(thread);
            }
        }
    }

    fn diagnose(&mut self, diagnosis: impl FnOnce(&Standstill) -> Vec<Finding>) -> Vec<Finding> {
        self.diagnose_with(self.backlog.set_notifies.clone(), diagnosis)
    }

    fn diagnose_with(
        &mut self,
        set: Vec<(u32, u32)>,
        diagnosis: impl FnOnce(&Standstill) -> Vec<Finding>,
    ) -> Vec<Finding> {
        self.backlog.diagnose(&self.declarations, &self.clock, set, diagnosis)
    }

    fn describe_stall(&mut self) -> String {
        if !self.is_stalled() {
            return "the device is still at work".to_owned();
        }
        let causes: Report = self.diagnose(|standstill| standstill.final_findings()).into_iter().collect();
        match causes.findings() {
            [] => "every thread with work is asleep in a delay".to_owned(),
            findings => findings.iter().take(4).map(Finding::to_string).collect::<Vec<_>>().join("; "),
        }
    }
}
