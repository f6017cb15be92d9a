//! How many rounds of dispatches to run before the host next looks at the status.

use std::time::Duration;

const MOST_ROUNDS: u32 = 64;
/// A longer batch would make a request to stop feel slow.
const TOO_LONG: Duration = Duration::from_millis(200);
/// An application's frames queue up behind a batch.
const TOO_LONG_BESIDE_FRAMES: Duration = Duration::from_millis(40);

/// Every batch costs a round trip, and every round after the last one needed is wasted. So the first guess is
/// what the last advance needed, and beyond that batches double.
pub(crate) struct Pacing {
    expected: u32,
    /// The most rounds that fit the time, going by the last batch.
    affordable: u32,
    too_long: Duration,
}

impl Pacing {
    pub(crate) fn new() -> Self {
        Self { expected: 1, affordable: 1, too_long: TOO_LONG }
    }

    pub(crate) fn beside_frames() -> Self {
        Self { too_long: TOO_LONG_BESIDE_FRAMES, ..Self::new() }
    }

    /// The size of the next batch, after so many rounds of this advance.
    pub(crate) fn next_batch(&self, rounds: u32) -> u32 {
        let wanted = if rounds < self.expected { self.expected - rounds } else { rounds - self.expected + 2 };
        wanted.min(self.affordable)
    }

    pub(crate) fn measured(&mut self, batch: u32, took: Duration) {
        self.affordable =
            ((self.too_long.as_secs_f64() / took.as_secs_f64() * f64::from(batch)) as u32).clamp(1, MOST_ROUNDS);
    }

    /// The advance ended, and so many of its rounds had work.
    pub(crate) fn needed(&mut self, rounds: u32) {
        self.expected = rounds.max(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The batches for `needed` rounds, on a device where a round trip and a round take so many milliseconds.
    fn batches(pacing: &mut Pacing, needed: u32, trip_ms: u32, round_ms: u32) -> Vec<u32> {
        let mut batches = Vec::new();
        while batches.iter().sum::<u32>() < needed {
            let batch = pacing.next_batch(batches.iter().sum());
            pacing.measured(batch, Duration::from_millis((trip_ms + batch * round_ms).into()));
            batches.push(batch);
        }
        pacing.needed(needed);
        batches
    }

    #[test]
    fn batches_grow_even_where_a_round_trip_is_slow() {
        assert_eq!(batches(&mut Pacing::new(), 150, 20, 0), [1, 2, 4, 8, 16, 32, 64, 64]);
    }

    #[test]
    fn batches_of_slow_rounds_stay_short() {
        assert_eq!(batches(&mut Pacing::new(), 9, 0, 90), [1, 2, 2, 2, 2]);
    }

    #[test]
    fn a_relaunch_runs_just_the_rounds_that_the_last_one_needed() {
        let mut pacing = Pacing::new();
        batches(&mut pacing, 101, 1, 0);
        assert_eq!(batches(&mut pacing, 101, 1, 0), [64, 37]);
    }
}
