//! A pipeline with its state and its bind groups, on the launch loop that programs use.

use std::sync::Arc;

use super::bindings::Bindings;
use super::compiled::Pipeline;
use super::diagnosis::{Conclusion, conclude};
use super::records::Records;
use crate::exec::{Outcome, Stats};
use crate::gpu::{Controls, Dispatch, Gpu, Halt, Handoff, Launch, Launcher, Memory, Round, Weight};
use crate::ir::{Grid, Profile};
use crate::report::Result;
use crate::wgsl::layout::{CORE_STARTED_HERE, CORES, SPINS};
use crate::wgsl::{Interface, Waves, core_words};

pub(super) struct Loaded {
    gpu: Arc<Gpu>,
    pub interface: Arc<Interface>,
    pub cores: u32,
    pub launcher: Launcher,
    pub round: Round,
}

/// The words of the state that hold the status and the cores' records.
pub(super) fn record_words(interface: &Interface, cores: u32) -> u64 {
    u64::from(CORES) + u64::from(cores) * u64::from(core_words(interface.notifies))
}

pub(super) fn state_words(interface: &Interface, cores: u32) -> u64 {
    record_words(interface, cores) + u64::from(interface.reserved_words) + u64::from(cores) * interface.saved_words
}

impl Loaded {
    pub(super) fn new(gpu: &Arc<Gpu>, pipeline: Pipeline, grid: Grid, bindings: &Bindings) -> Result<Self> {
        let (Pipeline { pipeline, interface }, cores) = (pipeline, grid.cores());
        let bytes = state_words(&interface, cores) * 4;
        gpu.check_fits("the values that the cores keep across a wait", bytes)?;
        let launcher = Launcher::new(gpu, bytes)?;
        let bind_groups = bindings.groups(gpu, &pipeline, &interface, launcher.state.buffer())?;
        let shapes = match interface.waves {
            Some(Waves { size, .. }) => {
                (0..cores).step_by(size as usize).map(|first| [size.min(cores - first), 1, 1]).collect()
            }
            None => vec![grid.sides()],
        };
        let dispatch =
            |workgroups| Dispatch { pipeline: pipeline.clone(), bind_groups: bind_groups.clone(), workgroups };
        let round = Round {
            dispatches: shapes.into_iter().map(dispatch).collect(),
            weight: Weight::Unknown,
            wipes: Vec::new(),
        };
        Ok(Self { gpu: gpu.clone(), interface, cores, launcher, round })
    }

    /// `memory` has the buffers that the kernel is bound to, if they are ours.
    pub(super) fn launch(&mut self, memory: &mut Memory, launch: Launch<'_>, profile: Profile) -> Result<Outcome> {
        let controls = self.start(launch);
        let halt = self.launcher.advance(&self.round, memory, &controls)?;
        self.finish(memory, &controls, halt, profile)
    }

    pub(super) fn start<'a>(&mut self, launch: Launch<'a>) -> Controls<'a> {
        let tuning = &self.gpu.tuning;
        let mut image = vec![0; record_words(&self.interface, self.cores) as usize];
        image[SPINS as usize] = tuning.polls(tuning.kernel_spins, self.cores, self.interface.same_dispatch);
        let records = image[CORES as usize..].chunks_mut(core_words(self.interface.notifies) as usize);
        for (record, core) in records.zip(launch.start_order(self.cores as usize)) {
            record[CORE_STARTED_HERE as usize] = usize::from(core) as u32;
        }
        self.launcher.start(image, 0..0, self.cores);
        Controls::start(launch)
    }

    pub(super) fn finish(
        &mut self,
        memory: &mut Memory,
        controls: &Controls,
        halt: Halt,
        profile: Profile,
    ) -> Result<Outcome> {
        self.launcher.state.fetch(memory)?;
        let run_time = controls.started.elapsed();
        let records = Records { state: &self.launcher.state, interface: &self.interface, count: self.cores };
        let Conclusion { report, cores: threads, device_clock_ms } = conclude(&records, profile, halt)?;
        let stats = Stats {
            handoff: if self.interface.same_dispatch { Handoff::SameDispatch } else { Handoff::NextDispatch },
            workgroups: self.cores,
            dispatches: self.launcher.dispatches,
            operations: self.launcher.operations,
            device_clock_ms,
            run_time,
        };
        Ok(Outcome { report, threads, stats })
    }
}
