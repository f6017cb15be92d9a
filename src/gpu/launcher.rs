//! The one launch loop: submit batches of dispatches until the device is quiet.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::{Gpu, Launch, LaunchProgress, Memory};
use crate::report::{Error, Result};
use crate::wgsl::layout::{
    BUSY_AFTER, CANARY_LENGTH, CANARY_TRIPS, CUT_SHORT, FINISHED, MARKS, OPERATIONS, STATUS_WORDS,
};

/// State and buffers up to this size come back with every status, which saves a round trip.
pub(super) const SMALL_BYTES: u64 = 64 << 10;
const MOST_ROUNDS_IN_A_BATCH: u32 = 64;
/// A batch stops growing once the round trip is small beside it, and shrinks when it would make a
/// request to stop feel slow.
const LONG_ENOUGH: Duration = Duration::from_millis(8);
const TOO_LONG: Duration = Duration::from_millis(200);
/// How long a user's kernel may take to come back after a request to stop.
const GRACE: Duration = Duration::from_secs(4);
/// Dispatch numbers share a word with a notify's state, so they must not wrap.
const MOST_ROUNDS: u32 = u32::MAX - (1 << 16);

/// One dispatch of the round that a launch repeats.
pub(crate) struct Dispatch {
    pub pipeline: wgpu::ComputePipeline,
    pub bind_groups: Vec<(u32, wgpu::BindGroup)>,
    pub workgroups: u32,
    /// Fuel bounds it. A user's code between two waits may never end.
    pub is_bounded: bool,
}

pub(crate) enum Halt {
    /// Every thread has finished, or none can run.
    Quiet,
    Stopped(String),
}

/// A launch's controls and its start.
pub(crate) struct Controls<'a> {
    pub launch: Launch<'a>,
    pub started: Instant,
}

impl<'a> Controls<'a> {
    pub(crate) fn start(launch: Launch<'a>) -> Self {
        Self { launch, started: Instant::now() }
    }

    pub(crate) fn reason_to_stop(&self) -> Option<String> {
        if self.launch.stop.is_some_and(|flag| flag.load(Ordering::Relaxed)) {
            return Some("the launch was interrupted".to_owned());
        }
        let passed = self.launch.deadline.filter(|&deadline| self.started.elapsed() >= deadline);
        passed.map(|_| "the deadline passed".to_owned())
    }
}

/// Owns the state binding, and the host's copy of the part of it that the host reads.
pub(crate) struct Launcher {
    gpu: Arc<Gpu>,
    state: wgpu::Buffer,
    readback: wgpu::Buffer,
    image: Vec<u32>,
    image_changed: bool,
    /// The last small image that was uploaded, here and on the device. Most launches start from the same
    /// one, and a copy is much cheaper than an upload.
    kept: (Vec<u32>, wgpu::Buffer),
    threads: u32,
    rounds: u32,
    marks: u32,
    /// What the last advance needed: the best guess for the next.
    first_batch: u32,
    pub dispatches: u64,
    pub operations: u64,
}

impl Launcher {
    pub(crate) fn new(gpu: &Arc<Gpu>, state_bytes: u64) -> Result<Self> {
        gpu.check_fits("the threads' states and notifies", state_bytes)?;
        gpu.guard(|| {
            Ok(Self {
                gpu: gpu.clone(),
                state: gpu.storage_buffer("coresync state", state_bytes),
                readback: gpu.readback_buffer(2 * SMALL_BYTES),
                image: Vec::new(),
                image_changed: false,
                kept: (Vec::new(), gpu.storage_buffer("coresync starting state", state_bytes.min(SMALL_BYTES))),
                threads: 0,
                rounds: 0,
                marks: 0,
                first_batch: 1,
                dispatches: 0,
                operations: 0,
            })
        })
    }

    pub(crate) fn state(&self) -> &wgpu::Buffer {
        &self.state
    }

    /// Forgets how many rounds earlier work took, when the next may be much slower.
    pub(crate) fn start_slowly(&mut self) {
        self.first_batch = 1;
    }

    /// Begins a launch from `image`, the first words of the state.
    pub(crate) fn start(&mut self, mut image: Vec<u32>, threads: u32) {
        image[CANARY_TRIPS as usize] = CANARY_LENGTH;
        (self.image, self.image_changed, self.threads) = (image, true, threads);
        (self.rounds, self.marks, self.dispatches, self.operations) = (0, 0, 0, 0);
    }

    /// A word of the state, as of the last halt.
    pub(crate) fn word(&self, at: u32) -> u32 {
        self.image[at as usize]
    }

    pub(crate) fn set_word(&mut self, at: u32, value: u32) {
        self.image[at as usize] = value;
        self.image_changed = true;
    }

    /// Repeats `round` until the device is quiet or the controls say to stop.
    pub(crate) fn advance(
        &mut self,
        round: &[Dispatch],
        mut memory: Option<&mut Memory>,
        controls: &Controls,
    ) -> Result<Halt> {
        let gpu = self.gpu.clone();
        let rounds_before = self.rounds;
        let mut batch = self.first_batch;
        let halt = loop {
            let began = Instant::now();
            gpu.guard(|| self.run_batch(round, batch, memory.as_deref_mut(), controls))?;
            self.verify()?;
            let took = began.elapsed();
            let affordable = (TOO_LONG.as_secs_f64() / took.as_secs_f64() * f64::from(batch)) as u32;
            let most = affordable.clamp(1, MOST_ROUNDS_IN_A_BATCH);

            let finished = self.word(FINISHED);
            if let Some(report) = controls.launch.progress {
                report(LaunchProgress { operations: self.operations, finished: finished as usize });
            }
            if finished == self.threads || self.word(BUSY_AFTER) < self.rounds {
                let needed = (self.word(BUSY_AFTER) + 1).min(self.rounds).saturating_sub(rounds_before);
                self.first_batch = needed.clamp(1, most);
                break Halt::Quiet;
            }
            if let Some(reason) = controls.reason_to_stop() {
                self.first_batch = 1;
                break Halt::Stopped(reason);
            }
            batch = if took < LONG_ENOUGH { batch * 2 } else { batch }.min(most);
        };
        if self.image_bytes() > SMALL_BYTES {
            let bytes = gpu.guard(|| gpu.read(&self.state, 0, self.image_bytes()))?;
            bytemuck::cast_slice_mut(&mut self.image).copy_from_slice(&bytes);
        }
        Ok(halt)
    }

    fn image_bytes(&self) -> u64 {
        self.image.len() as u64 * 4
    }

    fn upload(&mut self, encoder: &mut wgpu::CommandEncoder) {
        if self.rounds > 0 || self.image_bytes() > SMALL_BYTES {
            return self.gpu.queue.write_buffer(&self.state, 0, bytemuck::cast_slice(&self.image));
        }
        if self.kept.0 != self.image {
            self.gpu.queue.write_buffer(&self.kept.1, 0, bytemuck::cast_slice(&self.image));
            self.kept.0.clone_from(&self.image);
        }
        encoder.copy_buffer_to_buffer(&self.kept.1, 0, &self.state, 0, self.image_bytes());
    }

    fn run_batch(
        &mut self,
        round: &[Dispatch],
        batch: u32,
        mut memory: Option<&mut Memory>,
        controls: &Controls,
    ) -> Result<()> {
        let mut encoder = self.gpu.encoder();
        if std::mem::take(&mut self.image_changed) {
            self.upload(&mut encoder);
        }
        let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor::default());
        for repeat in 0..batch {
            for dispatch in round {
                if repeat == 0 || round.len() > 1 {
                    pass.set_pipeline(&dispatch.pipeline);
                    for (index, group) in &dispatch.bind_groups {
                        pass.set_bind_group(*index, group, &[]);
                    }
                }
                pass.dispatch_workgroups(dispatch.workgroups, 1, 1);
                self.marks = self.marks.wrapping_add(dispatch.workgroups);
                self.dispatches += 1;
            }
        }
        drop(pass);
        self.rounds += batch;

        let state_bytes =
            if self.image_bytes() > SMALL_BYTES { u64::from(STATUS_WORDS) * 4 } else { self.image_bytes() };
        encoder.copy_buffer_to_buffer(&self.state, 0, &self.readback, 0, state_bytes);
        let mut size = state_bytes;
        if let Some(memory) = &mut memory {
            memory.changed(None);
            if let Some(block) = memory.small_block() {
                encoder.copy_buffer_to_buffer(block, 0, &self.readback, state_bytes, block.size());
                size += block.size();
            }
        }

        let mut asked_to_stop = None;
        let keep_waiting = || match controls
            .reason_to_stop()
            .filter(|_| round.iter().any(|dispatch| !dispatch.is_bounded))
        {
            Some(reason) if asked_to_stop.get_or_insert_with(Instant::now).elapsed() > GRACE => {
                Err(Error::CutShort(format!(
                    "{reason} and a dispatch has not come back; the driver is still compiling the kernel, or it loops between two waits"
                )))
            }
            _ => Ok(()),
        };
        let operations_before = self.word(OPERATIONS);
        self.gpu.submit_and_read(encoder, &self.readback, size, keep_waiting, |bytes| {
            let (state, block) = bytes.split_at(state_bytes as usize);
            bytemuck::cast_slice_mut(&mut self.image)[..state.len()].copy_from_slice(state);
            if let Some(memory) = memory.filter(|_| !block.is_empty()) {
                memory.changed(Some(block));
            }
        })?;
        self.operations += u64::from(self.word(OPERATIONS).wrapping_sub(operations_before));
        Ok(())
    }

    /// Success is proved, not assumed: a watchdog or a loop limit ends work with no error.
    fn verify(&self) -> Result<()> {
        let problem = if self.word(CUT_SHORT) != 0 {
            "the driver ended a loop early, as Mesa 22's lavapipe does after 65,535 trips in one dispatch; \
             do less between two waits, or use a newer driver"
                .to_owned()
        } else if self.word(MARKS) != self.marks {
            let missing = self.marks.wrapping_sub(self.word(MARKS));
            format!("{missing} workgroups left no completion mark; a watchdog may have killed them")
        } else if self.rounds > MOST_ROUNDS {
            format!("the launch passes the limit of {MOST_ROUNDS} dispatches")
        } else {
            return Ok(());
        };
        Err(Error::CutShort(problem))
    }
}
