//! Real time at a stall. More work may still come to a stream, so its clock cannot jump to the next timer.

use std::time::{Duration, Instant};

use crate::analysis::Clock;

pub(super) const WARN_AFTER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct StallTime {
    /// Since when real time has been counting, and for how long it did before that in this stall.
    since: Option<Instant>,
    before: Duration,
    warned: bool,
}

impl StallTime {
    pub(super) fn resume(&mut self) {
        self.since = Some(Instant::now());
    }

    /// Moves the device clock on by the time since `resume`.
    pub(super) fn pause(&mut self, clock: &mut Clock) {
        if let Some(elapsed) = self.since.take().map(|since| since.elapsed()) {
            clock.pass(elapsed);
            self.before += elapsed;
        }
    }

    /// Some thread has run, so the next stall is a new one.
    pub(super) fn restart(&mut self) {
        (self.before, self.warned) = (Duration::ZERO, false);
    }

    /// The same, in the middle of a stall.
    pub(super) fn restart_in_progress(&mut self, clock: &mut Clock) {
        if self.since.is_some() {
            self.pause(clock);
            self.resume();
        }
        self.restart();
    }

    pub(super) fn length(&self) -> Duration {
        self.before
    }

    /// True once in each stall that grows long.
    pub(super) fn calls_for_a_warning(&mut self) -> bool {
        self.before >= WARN_AFTER && !std::mem::replace(&mut self.warned, true)
    }

    pub(super) fn until_warning(&self) -> Option<Duration> {
        WARN_AFTER.checked_sub(self.before).filter(|_| !self.warned)
    }
}
