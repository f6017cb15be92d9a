//! The device clock. It stands still while any thread can run, so it is consulted only at a stall.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::ir::Action;

/// The order matters: at one instant, delays end before timeouts fire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Alarm {
    Delay,
    Timeout,
}

#[derive(Clone, Copy)]
struct Timer {
    due: Duration,
    alarm: Alarm,
    position: u64,
}

#[derive(Default)]
pub(crate) struct Clock {
    now: Duration,
    by_thread: Vec<Option<Timer>>,
    by_time: BTreeSet<(Duration, Alarm, usize)>,
}

impl Clock {
    pub(crate) fn now(&self) -> Duration {
        self.now
    }

    pub(crate) fn now_ms(&self) -> u64 {
        self.now.as_millis() as u64
    }

    /// Notes that `thread` stands at `action`, its operation number `position`. A timer starts the
    /// first time that a position is seen.
    pub(crate) fn observe(&mut self, thread: usize, position: u64, action: Option<&Action>) {
        if self.timer(thread).is_some_and(|timer| timer.position == position) {
            return;
        }
        self.cancel(thread);
        let (alarm, ms) = match action {
            Some(&Action::Delay { ms }) => (Alarm::Delay, ms),
            Some(&Action::Wait { timeout_ms, .. }) if timeout_ms > 0 => (Alarm::Timeout, timeout_ms),
            _ => return,
        };
        let due = self.now + Duration::from_millis(ms.into());
        if self.by_thread.len() <= thread {
            self.by_thread.resize(thread + 1, None);
        }
        self.by_thread[thread] = Some(Timer { due, alarm, position });
        self.by_time.insert((due, alarm, thread));
    }

    pub(crate) fn cancel(&mut self, thread: usize) {
        if let Some(timer) = self.by_thread.get_mut(thread).and_then(Option::take) {
            self.by_time.remove(&(timer.due, timer.alarm, thread));
        }
    }

    /// When the thread's delay or timeout ends.
    pub(crate) fn due_ms(&self, thread: usize) -> Option<u64> {
        self.timer(thread).map(|timer| timer.due.as_millis() as u64)
    }

    pub(crate) fn next_due(&self) -> Option<Duration> {
        self.by_time.first().map(|&(due, ..)| due)
    }

    /// Lets real time pass, but never beyond the next timer.
    pub(crate) fn pass(&mut self, elapsed: Duration) {
        self.now = (self.now + elapsed).min(self.next_due().unwrap_or(Duration::MAX));
    }

    /// Jumps to the next timer. Returns the threads whose alarms of one kind ring at that instant.
    pub(crate) fn jump(&mut self) -> Option<(Alarm, Vec<usize>)> {
        let &(due, alarm, _) = self.by_time.first()?;
        self.now = due;
        let ringing = self.by_time.range(..=(due, alarm, usize::MAX));
        let threads: Vec<_> = ringing.map(|&(.., thread)| thread).collect();
        for &thread in &threads {
            self.cancel(thread);
        }
        Some((alarm, threads))
    }

    fn timer(&self, thread: usize) -> Option<Timer> {
        self.by_thread.get(thread).copied().flatten()
    }
}
