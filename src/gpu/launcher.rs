//! The one launch loop: submit batches of dispatches until the device is quiet.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::pacing::Pacing;
use super::{Controls, Gpu, LaunchProgress, Memory, State};
use crate::report::{Error, Result};
use crate::wgsl::layout::{BUSY_AFTER, CANARY_LENGTH, CANARY_TRIPS, CUT_SHORT, FINISHED, MARKS, OPERATIONS};

/// How long a user's kernel may take to come back after a request to stop.
const GRACE: Duration = Duration::from_secs(4);
/// Dispatch numbers share a word with a notify's state, so they must not wrap.
const MOST_ROUNDS: u32 = u32::MAX - (1 << 16);

pub(crate) struct Dispatch {
    pub pipeline: wgpu::ComputePipeline,
    pub bind_groups: Vec<(u32, wgpu::BindGroup)>,
    pub workgroups: [u32; 3],
}

/// The dispatches that a launch repeats.
pub(crate) struct Round {
    pub dispatches: Vec<Dispatch>,
    pub weight: Weight,
    pub wipes: Vec<Wipe>,
}

/// Words of the state that are set to zero before a launch, and again at an interval.
pub(crate) struct Wipe {
    pub words: Range<u32>,
    pub every: Interval,
}

#[derive(Clone, Copy)]
pub(crate) enum Interval {
    Dispatch,
    Rounds(u32),
    Launch,
}

/// What is known of how long rounds take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Weight {
    /// All of them together do only as much as a few that use up their fuel.
    Light,
    /// Fuel bounds each.
    Bounded,
    /// A user's code between two waits may take any time, or never end.
    Unknown,
}

impl Weight {
    /// A watchdog times a whole submit, and the next rounds may be far heavier than the last. So a batch goes
    /// to the queue in several submits, and the host waits once for all of them.
    pub(crate) fn rounds_in_a_submit(self) -> u32 {
        match self {
            Self::Light => u32::MAX,
            Self::Bounded => 8,
            Self::Unknown => 4,
        }
    }
}

pub(crate) enum Halt {
    /// Every thread has finished, or none can run.
    Quiet,
    Stopped(String),
}

pub(crate) struct Launcher {
    gpu: Arc<Gpu>,
    pub state: State,
    pacing: Pacing,
    threads: u32,
    rounds: u32,
    /// The completion marks that the rounds so far must have left.
    marks: u32,
    pub dispatches: u64,
    pub operations: u64,
}

impl Launcher {
    pub(crate) fn new(gpu: &Arc<Gpu>, state_bytes: u64) -> Result<Self> {
        let (state, pacing) = (State::new(gpu, state_bytes)?, Pacing::new());
        Ok(Self { gpu: gpu.clone(), state, pacing, threads: 0, rounds: 0, marks: 0, dispatches: 0, operations: 0 })
    }

    /// Forgets how many rounds earlier work took, when the next may be much slower.
    pub(crate) fn start_slowly(&mut self) {
        self.pacing = Pacing::new();
    }

    /// Begins a launch from `image`, the first words of the state. `watched` words come back with every status.
    pub(crate) fn start(&mut self, mut image: Vec<u32>, watched: Range<u32>, threads: u32) {
        image[CANARY_TRIPS as usize] = CANARY_LENGTH;
        self.state.replace(image, watched);
        (self.threads, self.rounds, self.marks, self.dispatches, self.operations) = (threads, 0, 0, 0, 0);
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
        let (gpu, rounds_before) = (self.gpu.clone(), self.rounds);
        loop {
            let (batch, began) = (self.pacing.next_batch(self.rounds - rounds_before), Instant::now());
            gpu.guard(|| self.run_batch(round, batch, memory, controls))?;
            self.verify()?;
            self.pacing.measured(batch, began.elapsed());
            after_batch(&mut self.state, memory)?;

            let (finished, busy_after) = (self.state.word(FINISHED), self.state.word(BUSY_AFTER));
            if let Some(report) = controls.launch.progress {
                report(LaunchProgress { operations: self.operations, finished: finished as usize });
            }
            if finished == self.threads || busy_after < self.rounds {
                self.pacing.needed((busy_after + 1).min(self.rounds).saturating_sub(rounds_before));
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
        let operations_before = self.state.word(OPERATIONS);
        let status = memory.read_after_dispatches(self.state.reported_parts().collect(), keep_waiting)?;
        self.state.accept(&status);
        self.operations += u64::from(self.state.word(OPERATIONS).wrapping_sub(operations_before));
        Ok(())
    }

    fn record(&mut self, encoder: &mut wgpu::CommandEncoder, round: &Round, rounds: u32) {
        let mut open_pass = None;
        for _ in 0..rounds {
            for (index, dispatch) in round.dispatches.iter().enumerate() {
                let is_due = |wipe: &&Wipe| match wipe.every {
                    Interval::Dispatch => true,
                    Interval::Rounds(period) => index == 0 && self.rounds.is_multiple_of(period),
                    Interval::Launch => index == 0 && self.rounds == 0,
                };
                for wipe in round.wipes.iter().filter(is_due) {
                    // Only dispatches may stand in a pass.
                    open_pass = None;
                    self.state.wipe(encoder, wipe.words.clone());
                }
                let is_set_up = open_pass.is_some() && round.dispatches.len() == 1;
                let pass =
                    open_pass.get_or_insert_with(|| encoder.begin_compute_pass(&Default::default()).forget_lifetime());
                if !is_set_up {
                    pass.set_pipeline(&dispatch.pipeline);
                    for (index, group) in &dispatch.bind_groups {
                        pass.set_bind_group(*index, group, &[]);
                    }
                }
                let [x, y, z] = dispatch.workgroups;
                pass.dispatch_workgroups(x, y, z);
                self.marks = self.marks.wrapping_add(x * y * z);
                self.dispatches += 1;
            }
            self.rounds += 1;
        }
    }

    /// Success is proved, not assumed: a watchdog or a loop limit ends work with no error.
    fn verify(&self) -> Result<()> {
        let problem = if self.state.word(CUT_SHORT) != 0 {
            "the driver ended a loop early, as Mesa 22's lavapipe does after 65,535 trips in one dispatch; \
             do less between two waits, or use a newer driver"
                .to_owned()
        } else if self.state.word(MARKS) != self.marks {
            let missing = self.marks.wrapping_sub(self.state.word(MARKS));
            format!("{missing} workgroups left no completion mark; a watchdog may have killed them")
        } else if self.rounds > MOST_ROUNDS {
            format!("the launch passes the limit of {MOST_ROUNDS} dispatches")
        } else {
            return Ok(());
        };
        Err(Error::CutShort(problem))
    }
}
