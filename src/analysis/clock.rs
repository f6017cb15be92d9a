//! The device clock, and the one policy for a stall.
//!
//! The clock stands still while any thread can run. Whoever runs threads (the checker, the interpreter, a
//! kernel, a stream) tells it what each is blocked on, and asks it what happens once none can run.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::ir::{Blocker, PerThread, ThreadIdx};

/// The order matters: at one instant, delays end before timeouts fire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Alarm {
    Delay,
    Timeout,
}

#[derive(Clone, Copy)]
struct Timer {
    due: Duration,
    alarm: Alarm,
    ms: u32,
    position: u64,
}

/// What comes of a moment at which no thread can run.
pub(crate) enum Stall {
    /// The delays of these threads end, and they go on.
    Wake(Vec<ThreadIdx>),
    End(Ending),
}

/// Why threads have come to rest for good.
pub(crate) enum Ending {
    /// No timer is left: all have finished, or they are in a deadlock.
    AtRest,
    /// The waits of these threads ran out, each after so many milliseconds.
    TimedOut(Vec<(ThreadIdx, u32)>),
}

#[derive(Default)]
pub(crate) struct Clock {
    now: Duration,
    by_thread: PerThread<Option<Timer>>,
    by_time: BTreeSet<(Duration, Alarm, ThreadIdx)>,
}

impl Clock {
    pub(crate) fn now_ms(&self) -> u64 {
        self.now.as_millis() as u64
    }

    /// Notes what `thread` is blocked on at its operation number `position`. A timer starts the first time
    /// that a position is seen.
    pub(crate) fn observe(&mut self, thread: ThreadIdx, position: u64, blocker: Option<Blocker>) {
        if self.timer(thread).is_some_and(|timer| timer.position == position) {
            return;
        }
        self.cancel(thread);
        let (alarm, ms) = match blocker {
            Some(Blocker::Sleep { ms }) => (Alarm::Delay, ms),
            Some(Blocker::Signal { timeout_ms: Some(ms), .. }) => (Alarm::Timeout, ms),
            Some(Blocker::Signal { timeout_ms: None, .. }) | None => return,
        };
        let due = self.now + Duration::from_millis(ms.into());
        self.by_thread.resize(self.by_thread.len().max(usize::from(thread) + 1), None);
        self.by_thread[thread] = Some(Timer { due, alarm, ms, position });
        self.by_time.insert((due, alarm, thread));
    }

    /// Stops the thread's timer, and returns its length in milliseconds.
    pub(crate) fn cancel(&mut self, thread: ThreadIdx) -> Option<u32> {
        let timer = self.by_thread.get_mut(thread)?.take()?;
        self.by_time.remove(&(timer.due, timer.alarm, thread));
        Some(timer.ms)
    }

    /// When the thread's delay or timeout ends.
    pub(crate) fn due_ms(&self, thread: ThreadIdx) -> Option<u64> {
        self.timer(thread).map(|timer| timer.due.as_millis() as u64)
    }

    pub(crate) fn until_next_timer(&self) -> Option<Duration> {
        self.by_time.first().map(|&(due, ..)| due - self.now)
    }

    /// Lets real time pass, but never beyond the next timer.
    pub(crate) fn pass(&mut self, elapsed: Duration) {
        self.now += self.until_next_timer().map_or(elapsed, |left| left.min(elapsed));
    }

    /// How long the thread's timer has yet to run, and whether it is a timeout.
    pub(crate) fn time_left(&self, thread: ThreadIdx) -> Option<(Duration, bool)> {
        self.timer(thread).map(|timer| (timer.due - self.now, timer.alarm == Alarm::Timeout))
    }

    /// Lets time pass for one thread's timer alone, but never beyond it.
    pub(crate) fn pass_for(&mut self, thread: ThreadIdx, elapsed: Duration) {
        if let Some(Some(timer)) = self.by_thread.get_mut(thread) {
            self.by_time.remove(&(timer.due, timer.alarm, thread));
            timer.due = timer.due.saturating_sub(elapsed).max(self.now);
            self.by_time.insert((timer.due, timer.alarm, thread));
        }
    }

    /// Jumps to the next timer, and rings all the alarms of its kind at that instant.
    pub(crate) fn resolve_stall(&mut self) -> Stall {
        let Some(&(due, alarm, _)) = self.by_time.first() else { return Stall::End(Ending::AtRest) };
        self.now = due;
        let ringing = self.by_time.iter().take_while(|timer| (timer.0, timer.1) == (due, alarm));
        let threads: Vec<_> = ringing.map(|&(.., thread)| thread).collect();
        let lengths: Vec<_> = threads.iter().filter_map(|&thread| Some((thread, self.cancel(thread)?))).collect();
        match alarm {
            Alarm::Delay => Stall::Wake(threads),
            Alarm::Timeout => Stall::End(Ending::TimedOut(lengths)),
        }
    }

    fn timer(&self, thread: ThreadIdx) -> Option<Timer> {
        self.by_thread.get(thread).copied().flatten()
    }
}
