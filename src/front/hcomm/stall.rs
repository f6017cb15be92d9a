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

/// Before a timeout ends beside busy threads, since one of those may be about to get the record.
const GRACE: Duration = Duration::from_millis(500);
/// The most that one batch counts for: the driver may have been compiling.
const LONGEST_STEP: Duration = Duration::from_millis(100);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);

/// For how long one synchronize has waited while only unrelated threads ran.
pub(super) struct Starvation {
    last_step: Instant,
    length: Duration,
    next_look: Instant,
}

impl Starvation {
    pub(super) fn new() -> Self {
        let now = Instant::now();
        Self { last_step: now, length: Duration::ZERO, next_look: now + SHORTEST_INTERVAL }
    }

    /// The time since the last step was a stall, which the clock has counted.
    pub(super) fn skip(&mut self) {
        self.last_step = Instant::now();
    }

    /// `first_timer` gives what is left of a timer, whether it is a timeout, and its thread. Returns the last two once
    /// that is due.
    pub(super) fn overdue<T>(
        &mut self,
        first_timer: impl FnOnce() -> Option<(Duration, bool, T)>,
    ) -> Option<(bool, T)> {
        let now = Instant::now();
        self.length += (now - std::mem::replace(&mut self.last_step, now)).min(LONGEST_STEP);
        if now < self.next_look {
            return None;
        }
        let timer = first_timer();
        // Looking costs as much as the peers have pending, so it gets a twentieth of the time.
        self.next_look = now + (now.elapsed() * 20).max(SHORTEST_INTERVAL);
        match timer {
            Some((left, is_timeout, _)) if self.length < left + GRACE * is_timeout.into() => None,
            timer => {
                self.length = Duration::ZERO;
                timer.map(|(_, is_timeout, thread)| (is_timeout, thread))
            }
        }
    }
}
