//! Launches that never block: recorded into an application's own encoder, or submitted a batch at each poll.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use super::loaded::{Loaded, outcome, scheduler};
use crate::exec::Outcome;
use crate::gpu::{Deferred, Dispatch, Halt, Pacing, Reading, Tally, Workgroups};
use crate::ir::Profile;
use crate::limits;
use crate::report::{Error, Result};
use crate::wgsl::{Form, Interface};
use crate::wording::counted;

/// The surplus rounds that one look at the state sizes. A round with an old size only finds that it has no work.
const ROUNDS_OF_A_GATE: u32 = 4;

/// What [`BoundKernel::encode`](super::BoundKernel::encode) is to record. A number converts into so many rounds.
///
/// In a round each core runs to its next wait at least. So a kernel that passes N barriers needs at most N + 1.
#[derive(Clone, Debug)]
#[must_use]
pub struct Rounds<'a> {
    count: u32,
    resumes: bool,
    timestamp_writes: Option<wgpu::ComputePassTimestampWrites<'a>>,
}

impl<'a> Rounds<'a> {
    /// A new launch, of at most `count` rounds.
    pub fn new(count: u32) -> Self {
        Self { count, resumes: false, timestamp_writes: None }
    }

    /// At most `count` more rounds of the launch that was encoded last. If that has ended, they do nothing.
    pub fn more(count: u32) -> Self {
        Self { resumes: true, ..Self::new(count) }
    }

    /// Writes timestamps before and after the rounds, which are one compute pass.
    pub fn timestamp_writes(self, writes: wgpu::ComputePassTimestampWrites<'a>) -> Self {
        Self { timestamp_writes: Some(writes), ..self }
    }
}

impl From<u32> for Rounds<'_> {
    fn from(count: u32) -> Self {
        Self::new(count)
    }
}

/// The status of rounds that were [encoded](super::BoundKernel::encode). Several may be in flight.
#[must_use = "a hang, or a kernel that did not finish, shows only in its outcome"]
pub struct Pending {
    /// `Err` once it has its answer.
    reading: Result<Reading, Option<Outcome>>,
    interface: Arc<Interface>,
    profile: Profile,
    tally: Tally,
    began: Instant,
    needed: Arc<AtomicU32>,
}

impl Pending {
    /// `None` until the commands have been submitted and have run. It never blocks, and it polls the device itself.
    ///
    /// If the rounds were too few, the outcome [is suspended](Outcome::is_suspended).
    pub fn poll(&mut self) -> Result<Option<Outcome>> {
        let words = match &mut self.reading {
            Ok(reading) => reading.poll().transpose(),
            Err(answer) => {
                return answer.clone().map(Some).ok_or_else(|| Error::invalid("this launch has already failed"));
            }
        };
        let Some(words) = words else { return Ok(None) };
        let answer = words.and_then(|words| self.conclude(&words));
        self.reading = Err(answer.as_ref().ok().cloned());
        answer.map(Some)
    }

    fn conclude(&self, words: &[u32]) -> Result<Outcome> {
        let needed = self.tally.status(words)?.needed;
        self.needed.store(needed.unwrap_or(self.tally.rounds), Ordering::Relaxed);
        let halt = match needed {
            Some(_) => Halt::Quiet,
            None => Halt::Stopped(format!("the kernel's {} ran out", counted(self.tally.rounds, "round"))),
        };
        outcome(words, &self.interface, &self.tally, halt, self.profile, self.began.elapsed())
    }
}

impl std::fmt::Debug for Pending {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Pending").field("rounds", &self.tally.rounds).finish_non_exhaustive()
    }
}

/// What a loaded kernel needs besides to be encoded.
pub(super) struct Encoded {
    deferred: Deferred,
    /// For a lean kernel whose idle rounds would be dear: the dispatch that sizes them, and the sizes.
    gate: Option<(Dispatch, wgpu::Buffer)>,
    /// The rounds that the last launch to report had work for. The next probably has work for as many.
    needed: Arc<AtomicU32>,
    /// The launch that can be resumed, and when it was begun.
    pub launch: Option<(Tally, Instant)>,
    /// For one that is polled: its batch in flight, with its rounds and when they were submitted.
    pub batch: Option<(Pending, u32, Instant)>,
    pacing: Pacing,
}

impl Encoded {
    pub(super) fn new(loaded: &Loaded) -> Result<Self> {
        let (gpu, state) = (&loaded.gpu, loaded.launcher.state.buffer());
        // On DX12 an indirect dispatch has its `num_workgroups` only if the application lets wgpu validate it.
        let is_gated = loaded.interface.form == Form::Lean
            && loaded.grid.cores() > gpu.tuning.idle_workgroups
            && gpu.adapter.info().backend != wgpu::Backend::Dx12;
        Ok(Self {
            deferred: Deferred::new(gpu, state, loaded.record_words()),
            gate: is_gated.then(|| scheduler(gpu, "gate", state, 1)).transpose()?,
            needed: Arc::new(AtomicU32::new(1)),
            launch: None,
            batch: None,
            pacing: Pacing::new(),
        })
    }

    pub(super) fn encode(
        &mut self,
        loaded: &Loaded,
        encoder: &mut wgpu::CommandEncoder,
        rounds: Rounds<'_>,
        profile: Profile,
    ) -> Result<Pending> {
        if !(1..=limits::ENCODED_ROUNDS).contains(&rounds.count) {
            return Err(Error::invalid(format!(
                "the rounds are 1 to {}, not {}",
                limits::ENCODED_ROUNDS,
                rounds.count
            )));
        }
        self.batch = None;
        loaded.gpu.guard(|| {
            let expected = self.needed.load(Ordering::Relaxed);
            self.record(loaded, encoder, rounds, expected)?;
            self.report(loaded, encoder, profile)
        })
    }

    /// The rounds of the launch after the first `expected` are dispatched only if they have work.
    fn record(
        &mut self,
        loaded: &Loaded,
        encoder: &mut wgpu::CommandEncoder,
        rounds: Rounds,
        expected: u32,
    ) -> Result<()> {
        if !rounds.resumes {
            self.deferred.begin(encoder, loaded.first_status());
            self.launch = Some((loaded.new_tally(), Instant::now()));
        }
        let (tally, _) = self.launch.as_mut().ok_or_else(nothing_to_resume)?;
        let descriptor =
            wgpu::ComputePassDescriptor { label: Some("coresync"), timestamp_writes: rounds.timestamp_writes };
        let pass = &mut encoder.begin_compute_pass(&descriptor);
        let dispatches = &loaded.round.dispatches;
        let direct =
            if self.gate.is_some() { expected.saturating_sub(tally.rounds).min(rounds.count) } else { rounds.count };
        for round in 0..direct {
            dispatches.iter().for_each(|dispatch| dispatch.record(pass, round > 0 && dispatches.len() == 1, tally));
            tally.rounds += 1;
        }
        if let Some((gate, sizes)) = &self.gate {
            let gated = Dispatch { workgroups: Workgroups::Indirect(sizes.clone(), 0), ..dispatches[0].clone() };
            for round in 0..rounds.count - direct {
                let looks = round % ROUNDS_OF_A_GATE == 0;
                if looks {
                    gate.record(pass, false, tally);
                }
                gated.record(pass, !looks, tally);
                tally.rounds += 1;
            }
        }
        Ok(())
    }

    fn report(&self, loaded: &Loaded, encoder: &mut wgpu::CommandEncoder, profile: Profile) -> Result<Pending> {
        let (tally, began) = self.launch.ok_or_else(nothing_to_resume)?;
        let (reading, interface) = (Ok(self.deferred.read(encoder)), loaded.interface.clone());
        Ok(Pending { reading, interface, profile, tally, began, needed: self.needed.clone() })
    }

    /// Submits the next batch of a launch that is polled.
    pub(super) fn submit(&mut self, loaded: &Loaded, resumes: bool, profile: Profile) -> Result<()> {
        let (gpu, most) = (&loaded.gpu, loaded.round.weight.rounds_in_a_submit());
        let batch = self.pacing.next_batch(self.launch.filter(|_| resumes).map_or(0, |(tally, _)| tally.rounds));
        let pending = gpu.guard(|| {
            let mut encoder = gpu.encoder();
            for first in (0..batch).step_by(most as usize) {
                if first > 0 {
                    gpu.submit(std::mem::replace(&mut encoder, gpu.encoder()))?;
                }
                let rounds = Rounds { resumes: resumes || first > 0, ..Rounds::new(most.min(batch - first)) };
                self.record(loaded, &mut encoder, rounds, u32::MAX)?;
            }
            let pending = self.report(loaded, &mut encoder, profile)?;
            gpu.submit(encoder).map(|_| pending)
        })?;
        self.batch = Some((pending, batch, Instant::now()));
        Ok(())
    }

    pub(super) fn poll(&mut self, loaded: &Loaded, profile: Profile) -> Result<Option<Outcome>> {
        let (pending, batch, submitted) = self.batch.as_mut().ok_or_else(nothing_to_poll)?;
        let Some(outcome) = pending.poll()? else { return Ok(None) };
        if !outcome.is_suspended() {
            self.pacing.needed(self.needed.load(Ordering::Relaxed));
            return Ok(Some(outcome));
        }
        self.pacing.measured(*batch, submitted.elapsed());
        self.submit(loaded, true, profile).map(|()| None)
    }
}

fn nothing_to_resume() -> Error {
    Error::invalid("there is no launch to go on with: encode one with `Rounds::new` first")
}

pub(super) fn nothing_to_poll() -> Error {
    Error::invalid("there is no launch to poll: call `start` first")
}
