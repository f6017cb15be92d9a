//! Lets host threads share a communicator.
//!
//! There is no background thread. One of the host threads that are synchronizing takes the engine and
//! drives the device for all; the others, and all of them at a stall, sleep on a condition variable.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::engine::Engine;
use super::fault;
use super::state::{Next, State};
use crate::gpu::{Controls, Launch};
use crate::ir::{Action, ThreadIdx};
use crate::report::{Error, FindingKind, Report, Result};
use crate::source::Origin;

pub(crate) struct Coordinator {
    shared: Mutex<Shared>,
    changed: Condvar,
}

struct Shared {
    state: State,
    /// `None` while a host thread is driving, and if there is no adapter.
    engine: Option<Engine>,
    /// Why there is none.
    no_adapter: Option<String>,
    has_panicked: bool,
    /// Host threads that need the engine for a buffer. Drivers let them go first.
    borrowers: usize,
    synchronizers: usize,
}

type Locked<'a> = MutexGuard<'a, Shared>;

impl Shared {
    fn check_usable(&self) -> Result<()> {
        if self.has_panicked {
            return Err(Error::CutShort(
                "a host thread panicked while it drove the communicator; make a new one".to_owned(),
            ));
        }
        Ok(())
    }
}

impl Coordinator {
    /// In place of an engine it takes the reason why there is no adapter.
    pub(super) fn new(state: State, engine: Result<Engine, String>) -> Self {
        let (no_adapter, engine) = (engine.as_ref().err().cloned(), engine.ok());
        let shared = Shared { state, engine, no_adapter, has_panicked: false, borrowers: 0, synchronizers: 0 };
        Self { shared: Mutex::new(shared), changed: Condvar::new() }
    }

    fn lock(&self) -> Locked<'_> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn sleep<'a>(&self, shared: Locked<'a>, most: Option<Duration>) -> Locked<'a> {
        match most {
            Some(most) => self.changed.wait_timeout(shared, most).unwrap_or_else(PoisonError::into_inner).0,
            None => self.changed.wait(shared).unwrap_or_else(PoisonError::into_inner),
        }
    }

    /// Others sleep until this host thread hands the engine back or moves the clock. If it panics instead,
    /// they are woken with an error.
    fn on_behalf_of_all<T>(&self, work: impl FnOnce() -> T) -> T {
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            self.lock().has_panicked = true;
            self.changed.notify_all();
            resume_unwind(panic)
        })
    }

    pub(super) fn with_state<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        work(&mut self.lock().state)
    }

    /// Lends the engine between two batches, or says why there is none.
    pub(super) fn with_engine<T>(&self, work: impl FnOnce(&mut State, Result<&mut Engine>) -> Result<T>) -> Result<T> {
        self.on_behalf_of_all(|| {
            let mut shared = self.lock();
            shared.borrowers += 1;
            while shared.engine.is_none() && shared.no_adapter.is_none() && !shared.has_panicked {
                shared = self.sleep(shared, None);
            }
            shared.borrowers -= 1;
            self.changed.notify_all();
            shared.check_usable()?;
            let Shared { state, engine, no_adapter, .. } = &mut *shared;
            work(state, engine.as_mut().ok_or_else(|| Error::NoAdapter(no_adapter.clone().unwrap_or_default())))
        })
    }

    pub(super) fn enqueue(
        &self,
        thread: ThreadIdx,
        origin: Origin,
        action: impl FnOnce(&mut State) -> Result<Action, String>,
    ) -> Result<()> {
        let mut shared = self.lock();
        shared.check_usable()?;
        let state = &mut shared.state;
        let action = state.check_open(thread).and_then(|()| action(state));
        let operation = action.and_then(|action| state.declarations.admit(thread, action, origin));
        if state.enqueue(thread, operation.map_err(|message| state.declarations.invalid(message, origin))?) {
            self.changed.notify_all();
        }
        Ok(())
    }

    /// Runs the device until what the thread has now has drained or failed.
    pub(super) fn synchronize(&self, thread: ThreadIdx, limit: Option<Duration>) -> Result<()> {
        self.on_behalf_of_all(|| {
            let shared = self.lock();
            let queue = &shared.state.backlog.queues[thread];
            let (target, failures) = (queue.enqueued(), queue.failures);
            let (mut shared, drained) =
                self.run_until(shared, Some(thread), limit, |state| state.backlog.queues[thread].retired >= target);
            let state = &mut shared.state;
            if let (Ok(false), Some(limit)) = (&drained, limit) {
                return Err(Error::StillRunning { limit, diagnosis: state.describe_stall_of([thread]) });
            }
            state.expect_more_work();
            state.history.iter_mut().for_each(|history| history.synchronized(thread, target));
            let queue = &mut state.backlog.queues[thread];
            // Another host thread may have synchronized the same failure first.
            let faults = (queue.unreported || queue.failures != failures).then(|| queue.take_faults());
            drained?;
            into_result(state.announce(faults.unwrap_or_default()))
        })
    }

    /// Ends a thread, as when its stream is destroyed.
    pub(super) fn close_thread(&self, thread: ThreadIdx) -> Result<()> {
        // Records that are on their way must land first, to be found unpaired.
        let is_done = |state: &State| {
            let queue = &state.backlog.queues[thread];
            queue.pending.is_empty() && (queue.incoming == 0 || state.is_stalled())
        };
        self.on_behalf_of_all(|| {
            let (mut shared, drained) = self.run_until(self.lock(), Some(thread), None, is_done);
            let state = &mut shared.state;
            state.expect_more_work();
            state.everyone = None;
            state.backlog.close(&state.declarations, thread);
            state.settle();
            self.changed.notify_all();
            let queue = &mut state.backlog.queues[thread];
            let faults = if queue.unreported { queue.take_faults() } else { Report::default() };
            state.history.iter_mut().for_each(|history| history.synchronized(thread, queue.retired));
            drained?;
            let notifies = state.backlog.notifies_of(thread).map(|(&notify, _)| notify).collect();
            let report = faults.into_iter().chain(state.take_unpaired_records(notifies)).collect();
            into_result(state.announce(report))
        })
    }

    /// Runs all that is left as a whole program.
    pub(crate) fn close(&self) -> Result<()> {
        self.on_behalf_of_all(|| {
            let mut shared = self.lock();
            let is_first = !std::mem::replace(&mut shared.state.closed, true);
            self.changed.notify_all();
            let (mut shared, drained) = self.run_until(shared, None, None, |state| state.backlog.busy.is_empty());
            let state = &mut shared.state;
            let faults = fault::new_causes(state.backlog.queues.iter().flat_map(|queue| &queue.faults));
            let unpaired = state.take_unpaired_records(state.backlog.notifies.keys().copied().collect());
            let met = faults.into_iter().chain(unpaired);
            let Some(verdict) = is_first.then(|| state.strict_verdict()).flatten() else {
                return drained.and_then(|_| into_result(met.collect()));
            };
            // The check explains what the device met, and in the same words on every run.
            let is_explained = !verdict.is_ok();
            let met = met.filter(|finding| !is_explained || finding.kind() == FindingKind::Device);
            into_result(state.announce(verdict.into_iter().chain(met).collect())).and(drained.map(drop))
        })
    }

    /// In strict mode, prints what a destroy would have found. Returns whether there is any. It never blocks.
    #[cfg(feature = "c-api")]
    pub(crate) fn announce_at_exit(&self) -> bool {
        let Ok(mut shared) = self.shared.try_lock() else { return false };
        let verdict = shared.state.strict_verdict().unwrap_or_default();
        !shared.state.announce(verdict).findings().is_empty()
    }

    /// Describes the work that has not run. It never blocks, since the process may be ending.
    #[cfg(feature = "c-api")]
    pub(crate) fn unfinished_work(&self) -> Option<String> {
        let state = &self.shared.try_lock().ok()?.state;
        let busy = || state.backlog.busy.iter().map(|&thread| (thread, &state.backlog.queues[thread].pending));
        let (thread, pending) = busy().next()?;
        let place = state.declarations.place(pending.front()?.origin).map(|place| format!(", from {place:?}"));
        let operations = crate::wording::counted(busy().map(|(_, pending)| pending.len()).sum::<usize>(), "operation");
        Some(format!("{operations} never ran; {} has the first{}", state.actor(thread), place.unwrap_or_default()))
    }

    /// Returns whether `done` came true within the limit.
    fn run_until<'a>(
        &'a self,
        mut shared: Locked<'a>,
        awaited: Option<ThreadIdx>,
        limit: Option<Duration>,
        done: impl Fn(&State) -> bool,
    ) -> (Locked<'a>, Result<bool>) {
        let controls = Controls::start(limit.map_or(Launch::new(), |limit| Launch::new().deadline(limit)));
        shared.synchronizers += 1;
        // Even a limit of zero gives the device one turn.
        let mut may_give_up = false;
        let mut last_step = controls.started;
        let result = loop {
            if let Err(error) = shared.check_usable() {
                shared.state.lose_work(&error);
                break Err(error);
            }
            if done(&shared.state) {
                break Ok(true);
            }
            if std::mem::replace(&mut may_give_up, true) && controls.reason_to_stop().is_some() {
                break Ok(false);
            }
            let left = limit.map(|limit| limit.saturating_sub(controls.started.elapsed()));
            if shared.state.is_stalled() {
                match shared.state.follow_clock(controls.started.elapsed()) {
                    Next::Look => self.changed.notify_all(),
                    Next::Sleep(most) => shared = self.sleep(shared, most.into_iter().chain(left).min()),
                }
                // The clock has counted that time.
                last_step = Instant::now();
                continue;
            }
            if let Some(error) = shared.no_adapter.clone().map(Error::NoAdapter) {
                shared.state.lose_work(&error);
                self.changed.notify_all();
                break Err(error);
            }
            let elapsed = std::mem::replace(&mut last_step, Instant::now()).elapsed();
            if awaited.is_some_and(|thread| shared.state.relieve(thread, elapsed)) {
                self.changed.notify_all();
                continue;
            }
            let may_drive = shared.borrowers == 0;
            let Some(mut engine) = shared.engine.take_if(|_| may_drive) else {
                shared = self.sleep(shared, left);
                continue;
            };
            let batch = if engine.is_interrupted() { None } else { shared.state.begin_batch() };
            drop(shared);
            let rest = engine.run(batch, &controls);
            shared = self.lock();
            shared.engine = Some(engine);
            self.changed.notify_all();
            match rest {
                // After another's panic the queues have been emptied under this batch.
                Ok(Some(rest)) if !shared.has_panicked => shared.state.end_batch(rest),
                Ok(_) => {}
                Err(error) => {
                    shared.state.lose_work(&error);
                    break Err(error);
                }
            }
        };
        shared.synchronizers -= 1;
        if shared.synchronizers == 0 {
            shared.state.stop_clock();
        }
        (shared, result)
    }
}

fn into_result(report: Report) -> Result<()> {
    if report.findings().is_empty() { Ok(()) } else { Err(Error::Stream(report)) }
}
