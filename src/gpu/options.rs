//! Choices for a launch.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::ir::ThreadIdx;
use crate::report::named_enum;

named_enum! {
    /// When a signal from another workgroup counts. Inside a workgroup it always counts at once.
    #[derive(Default)]
    Handoff as "hand-off mode" {
        /// The fastest mode that is safe on the adapter.
        #[default]
        Auto = "auto",
        /// At once. It needs coherent buffers and a device-scope fence: Vulkan or DX12.
        SameDispatch = "same-dispatch",
        /// From the next dispatch. Safe on every backend.
        NextDispatch = "next-dispatch",
    }
}

/// How far a running launch has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct LaunchProgress {
    /// Operations completed.
    pub operations: u64,
    /// Threads or cores that have finished.
    pub finished: usize,
}

/// Controls one launch.
#[derive(Clone, Copy, Default)]
#[must_use]
pub struct Launch<'a> {
    pub(crate) seed: Option<u64>,
    pub(crate) deadline: Option<Duration>,
    pub(crate) stop: Option<&'a AtomicBool>,
    pub(crate) progress: Option<&'a dyn Fn(LaunchProgress)>,
    pub(crate) keep_data: bool,
    pub(crate) timestamps: bool,
}

impl<'a> Launch<'a> {
    /// A launch from the initial values, in the declared order, to the end.
    pub fn new() -> Self {
        Self::default()
    }

    /// Shuffles the order in which threads or cores are started, and varies when asynchronous copies land.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Stops after this much real time, with a `device` finding and each thread's position.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline: Some(deadline), ..self }
    }

    /// Stops in the same way once `flag` is set.
    pub fn stop_on(self, flag: &'a AtomicBool) -> Self {
        Self { stop: Some(flag), ..self }
    }

    /// Calls `report` after each batch of dispatches.
    pub fn on_progress(self, report: &'a dyn Fn(LaunchProgress)) -> Self {
        Self { progress: Some(report), ..self }
    }

    /// Starts from what the last launch left in the buffers, not from their initial values. Inputs
    /// that were set since then still apply.
    pub fn keep_data(self) -> Self {
        Self { keep_data: true, ..self }
    }

    /// Measures [`Stats::device_time`](crate::Stats::device_time), if the device has [`wgpu::Features::TIMESTAMP_QUERY`].
    pub fn timestamps(self) -> Self {
        Self { timestamps: true, ..self }
    }

    /// The order in which to start `count` threads.
    pub(crate) fn start_order(&self, count: usize) -> Vec<ThreadIdx> {
        let mut order: Vec<_> = (0..count).map(ThreadIdx::from).collect();
        self.shuffle(&mut order);
        order
    }

    /// How late each asynchronous copy is.
    pub(crate) fn lags(&self) -> impl Iterator<Item = Lag> + use<> {
        let mut rng = self.seed.map(|seed| fastrand::Rng::with_seed(!seed));
        std::iter::repeat_with(move || match &mut rng {
            Some(rng) => Lag { dispatches: rng.u32(0..4), patience: if rng.bool() { Lag::PATIENCE } else { 0 } },
            None => Lag { dispatches: 1, patience: Lag::PATIENCE },
        })
    }

    /// Orders threads that become ready together, if there is a seed.
    pub(crate) fn shuffle(&self, threads: &mut [ThreadIdx]) {
        if let Some(seed) = self.seed {
            fastrand::Rng::with_seed(seed).shuffle(threads);
        }
    }
}

/// The dispatches that an asynchronous copy lets pass before it lands.
#[derive(Clone, Copy)]
pub(crate) struct Lag {
    pub dispatches: u32,
    /// So many more, unless the threads have stalled and one waits for its counter. A copy that was late by only one
    /// would hide a missing wait in another workgroup, and a wait for the wrong copy.
    pub patience: u32,
}

impl Lag {
    /// It is bounded because a copy costs its workgroup a turn in every dispatch that it lets pass.
    const PATIENCE: u32 = 7;
}

impl std::fmt::Debug for Launch<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Launch")
            .field("seed", &self.seed)
            .field("deadline", &self.deadline)
            .finish_non_exhaustive()
    }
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
