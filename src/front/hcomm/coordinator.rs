//! Lets host threads share a communicator.
//!
//! There is no background thread. One of the host threads that are synchronizing takes the engine and
//! drives the device for all; the others, and all of them at a stall, sleep on a condition variable.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::engine::Engine;
use super::state::{Next, State};
use crate::gpu::{Controls, Launch};
use crate::ir::{Action, Declarations, ThreadIdx};
use crate::report::{Error, Report, Result};
use crate::source::Origin;

pub(crate) struct Coordinator {
    shared: Mutex<Shared>,
    changed: Condvar,
}

struct Shared {
    state: State,
    /// `None` while a host thread is driving.
    engine: Option<Engine>,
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
    pub(super) fn new(declarations: Declarations, engine: Engine) -> Self {
        let state = State::new(declarations);
        let shared = Shared { state, engine: Some(engine), has_panicked: false, borrowers: 0, synchronizers: 0 };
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

    /// Lends the engine between two batches.
    pub(super) fn with_engine<T>(&self, work: impl FnOnce(&mut State, &mut Engine) -> Result<T>) -> Result<T> {
        self.on_behalf_of_all(|| {
            let mut shared = self.lock();
            shared.borrowers += 1;
            while shared.engine.is_none() && !shared.has_panicked {
                shared = self.sleep(shared, None);
            }
            shared.borrowers -= 1;
            self.changed.notify_all();
            shared.check_usable()?;
            let Shared { state, engine, .. } = &mut *shared;
            work(state, engine.as_mut().expect("the loop above waited for it"))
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
            let (target, problems) = (queue.enqueued(), queue.problems);
            let (mut shared, drained) =
                self.run_until(shared, limit, |state| state.backlog.queues[thread].retired >= target);
            let state = &mut shared.state;
            if let (Ok(false), Some(limit)) = (&drained, limit) {
                return Err(Error::StillRunning { limit, diagnosis: state.describe_stall() });
            }
            if let (Ok(true), Some(history)) = (&drained, &mut state.history) {
                history.synchronized(thread, target);
            }
            let queue = &mut state.backlog.queues[thread];
            // Another host thread may have synchronized the same failure first.
            let problem = (queue.unreported || queue.problems != problems).then(|| queue.take_problem());
            drained.and(problem.map_or(Ok(()), |problem| Err(Error::Stream(problem))))
        })
    }

    /// Ends a thread, as when its stream is destroyed.
    pub(super) fn close_thread(&self, thread: ThreadIdx) -> Result<()> {
        // Records that are on their way must land first, to be found unpaired.
        let is_done = |state: &State| {
            state.backlog.queues[thread].pending.is_empty()
                && (state.is_stalled() || !state.backlog.has_record_for(thread))
        };
        let drained = self.on_behalf_of_all(|| {
            let (mut shared, drained) = self.run_until(self.lock(), None, is_done);
            shared.state.backlog.queues[thread].closed = true;
            drained
        });
        // Between batches, since a batch brings its own view of the notifies back.
        self.with_engine(|state, _| {
            let queue = &mut state.backlog.queues[thread];
            let problem = if queue.unreported { queue.take_problem() } else { Report::default() };
            drained?;
            state.history.iter_mut().for_each(|history| history.synchronized(thread, queue.retired));
            into_result(
                problem.into_iter().chain(state.take_unpaired_records(|notify| notify.owner == thread)).collect(),
            )
        })
    }

    /// Runs all that is left as a whole program.
    pub(crate) fn close(&self) -> Result<()> {
        self.on_behalf_of_all(|| {
            let mut shared = self.lock();
            shared.state.closed = true;
            self.changed.notify_all();
            let (mut shared, drained) = self.run_until(shared, None, |state| state.backlog.is_empty());
            let (problems, unpaired) =
                (shared.state.backlog.take_problems(), shared.state.take_unpaired_records(|_| true));
            drained.and_then(|_| into_result(problems.into_iter().chain(unpaired).collect()))
        })
    }

    /// Returns whether `done` came true within the limit.
    fn run_until<'a>(
        &'a self,
        mut shared: Locked<'a>,
        limit: Option<Duration>,
        done: impl Fn(&State) -> bool,
    ) -> (Locked<'a>, Result<bool>) {
        let controls = Controls::start(limit.map_or(Launch::new(), |limit| Launch::new().deadline(limit)));
        shared.synchronizers += 1;
        // Even a limit of zero gives the device one turn.
        let mut may_give_up = false;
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
                match shared.state.follow_clock() {
                    Next::Look => self.changed.notify_all(),
                    Next::Sleep(most) => shared = self.sleep(shared, most.into_iter().chain(left).min()),
                }
                continue;
            }
            let may_drive = shared.borrowers == 0;
            let Some(mut engine) = shared.engine.take_if(|_| may_drive) else {
                shared = self.sleep(shared, left);
                continue;
            };
            let batch = (!engine.is_interrupted()).then(|| shared.state.begin_batch());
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
    if report.is_ok() { Ok(()) } else { Err(Error::Stream(report)) }
}
