//! The one launch loop: submit batches of dispatches until the device is quiet.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::pacing::Pacing;
use super::stopwatch::Stopwatch;
use super::{Controls, Dispatch, Gpu, Interval, LaunchProgress, Memory, Round, State, Tally, Weight, Wipe};
use crate::report::{Error, Result};
use crate::wgsl::layout::{CANARY_LENGTH, CANARY_TRIPS, CREDIT};

/// How long a user's kernel may take to come back after a request to stop.
const GRACE: Duration = Duration::from_secs(4);

pub(crate) enum Halt {
    /// Every thread has finished, or none can run.
    Quiet,
    Stopped(String),
}

pub(crate) struct Launcher {
    gpu: Arc<Gpu>,
    pub state: State,
    pacing: Pacing,
    /// Only while launches ask for timestamps.
    stopwatch: Option<Stopwatch>,
    pub tally: Tally,
    /// All that have been completed, and the device's own count of them, which wraps.
    pub operations: u64,
    counted: u32,
}

impl Launcher {
    pub(crate) fn new(gpu: &Arc<Gpu>, state_bytes: u64) -> Result<Self> {
        let (state, pacing) = (State::new(gpu, state_bytes)?, Pacing::new());
        Ok(Self {
            gpu: gpu.clone(),
            state,
            pacing,
            stopwatch: None,
            tally: Tally::default(),
            operations: 0,
            counted: 0,
        })
    }

    /// Forgets how many rounds earlier work took, when the next may be much slower.
    pub(crate) fn start_slowly(&mut self) {
        self.pacing = Pacing::new();
    }

    /// Begins a launch from `image`, the first words of the state. `watched` words come back with every status.
    pub(crate) fn start(&mut self, mut image: Vec<u32>, watched: Range<u32>, tally: Tally) {
        image[CANARY_TRIPS as usize] = CANARY_LENGTH;
        // What the last launch has earned or wasted in polling still counts.
        image[CREDIT as usize] = self.state.words().get(CREDIT as usize).copied().unwrap_or(0);
        self.state.replace(image, watched);
        (self.tally, self.operations, self.counted) = (tally, 0, 0);
    }

    /// Starts to time the next batch, if the controls ask for that. It uses wgpu freely.
    pub(crate) fn start_stopwatch(&mut self, memory: &mut Memory, controls: &Controls) {
        let is_wanted = controls.launch.timestamps;
        self.stopwatch = is_wanted.then(|| self.stopwatch.take().or_else(|| Stopwatch::new(&self.gpu))).flatten();
        self.stopwatch.iter_mut().for_each(|stopwatch| stopwatch.start(memory.submitter.encoder()));
    }

    /// Records a dispatch between two batches. The next status must show its completion marks too.
    pub(crate) fn insert(&mut self, dispatch: &Dispatch, encoder: &mut wgpu::CommandEncoder) {
        dispatch.record(&mut encoder.begin_compute_pass(&Default::default()), false, &mut self.tally);
        self.state.outdate();
    }

    /// Repeats `round` until the device is quiet or the controls say to stop.
    pub(crate) fn advance(&mut self, round: &Round, memory: &mut Memory, controls: &Controls) -> Result<Halt> {
        self.advance_with(round, memory, controls, |_, _| Ok(()))
    }

    /// As [`advance`](Self::advance), with a look at the state after each batch.
    pub(crate) fn advance_with(
        &mut self,
        round: &Round,
        memory: &mut Memory,
        controls: &Controls,
        mut after_batch: impl FnMut(&mut State, &mut Memory) -> Result<()>,
    ) -> Result<Halt> {
        let (gpu, rounds_before) = (self.gpu.clone(), self.tally.rounds);
        loop {
            let (batch, began) = (self.pacing.next_batch(self.tally.rounds - rounds_before), Instant::now());
            gpu.guard(|| self.run_batch(round, batch, memory, controls))?;
            let status = self.tally.status(self.state.words())?;
            self.operations += u64::from(status.operations.wrapping_sub(self.counted));
            self.counted = status.operations;
            self.pacing.measured(batch, began.elapsed());
            after_batch(&mut self.state, memory)?;

            // Who has finished in the lean form shows only in the cores' records.
            let is_reported_later = self.tally.is_lean && status.needed.is_some();
            if let Some(report) = controls.launch.progress.filter(|_| !is_reported_later) {
                report(LaunchProgress { operations: self.operations, finished: status.finished as usize });
            }
            if let Some(needed) = status.needed {
                self.pacing.needed(needed.saturating_sub(rounds_before));
                return Ok(Halt::Quiet);
            }
            if let Some(reason) = controls.reason_to_stop() {
                self.start_slowly();
                return Ok(Halt::Stopped(reason));
            }
        }
    }

    fn run_batch(&mut self, round: &Round, batch: u32, memory: &mut Memory, controls: &Controls) -> Result<()> {
        let most = round.weight.rounds_in_a_submit();
        self.state.upload(&mut memory.submitter)?;
        self.start_stopwatch(memory, controls);
        for first in (0..batch).step_by(most as usize) {
            if first > 0 {
                memory.submitter.submit()?;
            }
            self.record(memory.submitter.encoder(), round, most.min(batch - first));
        }

        // When the request to stop came or, if later, when a submit was last seen to finish.
        let mut waiting_since: Option<(Instant, usize)> = None;
        let keep_waiting = |finished| {
            let Some(reason) = controls.reason_to_stop().filter(|_| round.weight == Weight::Unknown) else {
                return Ok(());
            };
            waiting_since = waiting_since.filter(|&(_, before)| before == finished);
            if waiting_since.get_or_insert((Instant::now(), finished)).0.elapsed() <= GRACE {
                return Ok(());
            }
            let cause = "the driver is still compiling the kernel, or it loops between two waits";
            Err(Error::CutShort(format!("{reason} and a dispatch has not come back; {cause}")))
        };
        let reading = self.stopwatch.as_mut().map(|stopwatch| stopwatch.stop(memory.submitter.encoder()));
        let read = memory.read_after_dispatches(self.state.reported_parts().chain(reading).collect(), keep_waiting)?;
        self.state.accept(&read);
        if let Some(stopwatch) = &self.stopwatch {
            *self.tally.device_time.get_or_insert_default() +=
                stopwatch.elapsed(&read[read.len() - Stopwatch::BYTES..]);
        }
        Ok(())
    }

    fn record(&mut self, encoder: &mut wgpu::CommandEncoder, round: &Round, rounds: u32) {
        let mut open_pass = None;
        for _ in 0..rounds {
            for (index, dispatch) in round.dispatches.iter().enumerate() {
                let is_due = |wipe: &&Wipe| match wipe.every {
                    Interval::Dispatch => true,
                    Interval::Rounds(period) => index == 0 && self.tally.rounds.is_multiple_of(period),
                    Interval::Launch => index == 0 && self.tally.rounds == 0,
                };
                for wipe in round.wipes.iter().filter(is_due) {
                    // Only dispatches may stand in a pass.
                    open_pass = None;
                    self.state.wipe(encoder, wipe.words.clone());
                }
                let is_set_up = open_pass.is_some() && round.dispatches.len() == 1;
                let pass =
                    open_pass.get_or_insert_with(|| encoder.begin_compute_pass(&Default::default()).forget_lifetime());
                dispatch.record(pass, is_set_up, &mut self.tally);
            }
            self.tally.rounds += 1;
        }
    }
}
