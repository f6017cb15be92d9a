//! Launches that never block: recorded into an application's own encoder, or submitted a batch at each poll.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use super::loaded::{Loaded, outcome, scheduler};
use crate::exec::Outcome;
use crate::gpu::{Deferred, Dispatch, Halt, Pacing, Reading, Tally, Workgroups};
use crate::ir::Profile;
use crate::limits;
use crate::report::{Error, Finding, FindingKind, Result};
use crate::wgsl::{Form, Interface};
use crate::wording::counted;

/// The gate runs before every so many rounds. Those that it has not stopped yet only find that they have no work.
const ROUNDS_OF_A_GATE: u32 = 4;

/// What [`BoundKernel::encode`](super::BoundKernel::encode) is to record. A number converts into so many rounds.
///
/// A kernel that passes N barriers needs at most N + 1. A notify's wait may take one too, and so may a record after
/// some thousand loop trips or calls. [`Pending::rounds_needed`] tells what a launch took.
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

    /// At most `count` more rounds of the launch that was encoded last, with the bind groups and immediates that it
    /// began with. If it has ended, they do nothing.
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
    stage: Stage,
    interface: Arc<Interface>,
    profile: Profile,
    tally: Tally,
    began: Instant,
    needed: Arc<AtomicU32>,
}

enum Stage {
    InFlight(Reading),
    /// With the rounds that had work, unless it is suspended.
    Answered(Outcome, Option<u32>),
    Failed,
}

impl Pending {
    /// `None` until the commands have been submitted and have run. It never blocks, and it polls the device itself.
    ///
    /// If the rounds were too few, the outcome [is suspended](Outcome::is_suspended).
    pub fn poll(&mut self) -> Result<Option<Outcome>> {
        let reading = match &mut self.stage {
            Stage::InFlight(reading) => reading,
            Stage::Answered(outcome, _) => return Ok(Some(outcome.clone())),
            Stage::Failed => return Err(Error::invalid("this launch has already failed")),
        };
        reading.poll_the_device()?;
        let Some(words) = reading.take().transpose() else { return Ok(None) };
        self.stage = Stage::Failed;
        self.stage = self.conclude(&words?)?;
        self.poll()
    }

    /// Once [`poll`](Self::poll) has said that the kernel finished or hung: the rounds that were enough for that.
    pub fn rounds_needed(&self) -> Option<u32> {
        if let Stage::Answered(_, needed) = self.stage { needed } else { None }
    }

    fn conclude(&self, words: &[u32]) -> Result<Stage> {
        let needed = self.tally.status(words)?.needed;
        self.needed.store(needed.unwrap_or(self.tally.rounds), Ordering::Relaxed);
        let halt = match needed {
            Some(_) => Halt::Quiet,
            None => Halt::Stopped(format!("the kernel's {} ran out", counted(self.tally.rounds, "round"))),
        };
        let mut outcome = outcome(words, &self.interface, &self.tally, halt, self.profile, self.began.elapsed())?;
        let advise = |finding: Finding| match finding.kind() {
            FindingKind::Device => finding.with_help("encode more rounds, or go on with `Rounds::more`"),
            _ => finding,
        };
        outcome.report = outcome.report.into_iter().map(advise).collect();
        Ok(Stage::Answered(outcome, needed))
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
    /// Tests that more rounds come in their turn.
    follow: Dispatch,
    launch: Option<UnderWay>,
    /// For one that is polled: its batch in flight, with its rounds and when they were submitted.
    batch: Option<(Pending, u32, Instant)>,
    pacing: Pacing,
}

/// The launch that can be resumed.
struct UnderWay {
    /// With the bind groups and immediates that it began with.
    dispatches: Vec<Dispatch>,
    tally: Tally,
    began: Instant,
}

impl Encoded {
    pub(super) fn new(loaded: &Loaded) -> Result<Self> {
        let (gpu, state) = (&loaded.gpu, loaded.launcher.state.buffer());
        // On DX12 an indirect dispatch has its `num_workgroups` only if the application lets wgpu validate it.
        let is_gated = loaded.interface.form == Form::Lean
            && loaded.grid.cores() > gpu.tuning.idle_workgroups
            && gpu.adapter.info().backend != wgpu::Backend::Dx12;
        let gate = || {
            let sizes = gpu.guard(|| Ok(gpu.indirect_buffer(12)))?;
            scheduler(gpu, "gate", &[state, &sizes]).map(|gate| (gate, sizes))
        };
        Ok(Self {
            deferred: Deferred::new(gpu, state, loaded.record_words()),
            gate: is_gated.then(gate).transpose()?,
            follow: scheduler(gpu, "follow", &[state])?,
            needed: Arc::new(AtomicU32::new(1)),
            launch: None,
            batch: None,
            pacing: Pacing::beside_frames(),
        })
    }

    /// Another launch is about to take the state.
    pub(super) fn abandon(&mut self) {
        (self.launch, self.batch) = (None, None);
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
            if rounds.resumes && self.launch.is_some() {
                self.deferred.go_on(encoder);
                self.follow.record(&mut encoder.begin_compute_pass(&Default::default()), false, &mut Tally::default());
            }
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
            let dispatches = loaded.round.dispatches.clone();
            self.launch = Some(UnderWay { dispatches, tally: loaded.new_tally(), began: Instant::now() });
        }
        let UnderWay { dispatches, tally, .. } = self.launch.as_mut().ok_or_else(nothing_to_resume)?;
        let descriptor =
            wgpu::ComputePassDescriptor { label: Some("coresync"), timestamp_writes: rounds.timestamp_writes };
        let pass = &mut encoder.begin_compute_pass(&descriptor);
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
        let &UnderWay { tally, began, .. } = self.launch.as_ref().ok_or_else(nothing_to_resume)?;
        let (stage, interface) = (Stage::InFlight(self.deferred.read(encoder)), loaded.interface.clone());
        Ok(Pending { stage, interface, profile, tally, began, needed: self.needed.clone() })
    }

    /// Submits the next batch of a launch that is polled.
    pub(super) fn submit(&mut self, loaded: &Loaded, resumes: bool, profile: Profile) -> Result<()> {
        let (gpu, began) = (&loaded.gpu, Instant::now());
        let most = if gpu.tuning.submits_block { u32::MAX } else { loaded.round.weight.rounds_in_a_submit() };
        let so_far = self.launch.as_ref().filter(|_| resumes).map_or(0, |launch| launch.tally.rounds);
        let batch = self.pacing.next_batch(so_far);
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
        self.batch = Some((pending, batch, began));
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
