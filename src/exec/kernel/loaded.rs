//! One form of a kernel with its state and its dispatches, on the launch loop that programs use.

use std::sync::Arc;
use std::time::Duration;

use super::bindings::Arguments;
use super::compiled::Pipeline;
use super::diagnosis::{Conclusion, conclude};
use super::lean;
use super::records::Records;
use crate::exec::{Outcome, Stats, ThreadState};
use crate::gpu::{
    Controls, Dispatch, Gpu, Group, Halt, Handoff, Launch, LaunchProgress, Launcher, Memory, Round, Tally, Weight,
    Workgroups, whole,
};
use crate::ir::{Grid, Profile};
use crate::report::{Error, Result};
use crate::wgsl::layout::*;
use crate::wgsl::{Form, Interface, core_words};
use crate::wording::{byte_size, listed};

pub(super) struct Loaded {
    pub gpu: Arc<Gpu>,
    pub interface: Arc<Interface>,
    pub grid: Grid,
    pub launcher: Launcher,
    pub round: Round,
    /// The cores poll for each other only if they are no more than this.
    pub resident: u32,
}

/// The words of the state that hold the status and the cores' records.
pub(crate) fn record_words(form: Form, notifies: u32, cores: u32) -> u64 {
    let (first, each) = match form {
        Form::General => (CORES, core_words(notifies)),
        Form::Worklist => (CORES, core_words(notifies) + WORKLIST_WORDS),
        Form::Lean => (LEAN_RECORDS, LEAN_RECORD_WORDS),
    };
    u64::from(first) + u64::from(cores) * u64::from(each)
}

/// The bytes of the state. It names the largest variables if they do not fit.
fn state_bytes(gpu: &Gpu, interface: &Interface, cores: u32) -> Result<u64> {
    let records = record_words(interface.form, interface.notifies, cores).max(STATUS_WORDS.into());
    let words = records + u64::from(interface.reserved_words) + u64::from(cores) * interface.saved_words;
    // An odd length, so that the lean form can bind all of it or one word less.
    let bytes = 4 * if interface.form == Form::Lean { words.next_multiple_of(2) + 1 } else { words };
    let each = |(name, words): &(String, u64)| format!("{} for `{name}`", byte_size(words * 4));
    let what = match listed(interface.saved_variables.iter().map(each)) {
        none if none.is_empty() => "the cores' states and notifies".to_owned(),
        largest => format!("the values that the cores keep across a wait (in each, {largest})"),
    };
    gpu.check_fits(&what, bytes).map(|()| bytes)
}

impl Loaded {
    pub(super) fn new(gpu: &Arc<Gpu>, pipeline: Pipeline, grid: Grid, arguments: &Arguments) -> Result<Self> {
        let (Pipeline { pipeline, interface }, cores) = (pipeline, grid.cores());
        let launcher = Launcher::new(gpu, state_bytes(gpu, &interface, cores)?)?;
        let state = launcher.state.buffer();
        let groups = arguments.groups(gpu, &pipeline, &interface, state)?;
        let waves: Vec<_> = match interface.waves {
            Some(waves) => {
                (0..cores).step_by(waves.size as usize).map(|first| [waves.size.min(cores - first), 1, 1]).collect()
            }
            None => vec![grid.sides()],
        };
        let dispatch = |workgroups| Dispatch::new(pipeline.clone(), groups.clone(), workgroups);
        let dispatches = if interface.form == Form::Worklist {
            let sizes = gpu.guard(|| Ok(gpu.indirect_buffer(waves.len() as u64 * 12)))?;
            let scheduler = scheduler(gpu, "take_worklist", &[state, &sizes])?;
            let waves = (0..waves.len() as u64).map(|wave| dispatch(Workgroups::Indirect(sizes.clone(), wave * 12)));
            [scheduler].into_iter().chain(waves).collect()
        } else {
            waves.into_iter().map(Workgroups::Direct).map(dispatch).collect()
        };
        let round = Round { dispatches, weight: Weight::Unknown, wipes: Vec::new() };
        let resident = gpu.tuning.known_resident().unwrap_or(1);
        let mut loaded = Self { gpu: gpu.clone(), interface, grid, launcher, round, resident };
        loaded.take(arguments);
        Ok(loaded)
    }

    /// The dispatches of the user's code.
    fn own_dispatches(&mut self) -> &mut [Dispatch] {
        &mut self.round.dispatches[usize::from(self.interface.form == Form::Worklist)..]
    }

    /// Takes the immediates, and the caller's own bind groups.
    pub(super) fn take(&mut self, arguments: &Arguments) {
        let state_group = self.interface.state_binding.group;
        for dispatch in self.own_dispatches() {
            dispatch.immediates.clone_from(&arguments.immediates);
            if let Some(own) = arguments.own_groups() {
                dispatch.groups.retain(|group| group.index == state_group);
                dispatch.groups.extend(own.iter().cloned());
            }
        }
    }

    /// Records a dispatch of no workgroup, and throws it away. wgpu tests some rules only there, and in the caller's
    /// encoder its refusal would be a panic.
    pub(super) fn rehearse(&mut self) -> Result<(), String> {
        let Some(dispatch) = self.own_dispatches().first().cloned() else { return Ok(()) };
        let rehearsal = self.gpu.guard(|| {
            let mut encoder = self.gpu.encoder();
            let empty = Dispatch { workgroups: Workgroups::Direct([0; 3]), ..dispatch };
            empty.record(&mut encoder.begin_compute_pass(&Default::default()), false, &mut Tally::default());
            Ok(encoder.finish())
        });
        // A lost device is for the launch to report.
        if let Err(Error::Backend(cause)) = rehearsal { Err(cause) } else { Ok(()) }
    }

    pub(super) fn record_words(&self) -> u64 {
        record_words(self.interface.form, self.interface.notifies, self.grid.cores()).max(STATUS_WORDS.into())
    }

    /// The status at the start. The records start as zeros, unless there is a seed.
    pub(super) fn first_status(&self) -> [u32; STATUS_WORDS as usize] {
        let (tuning, cores) = (&self.gpu.tuning, self.grid.cores());
        let mut status = [0; STATUS_WORDS as usize];
        status[CANARY_TRIPS as usize] = CANARY_LENGTH;
        if self.interface.same_dispatch && tuning.allows_polling(cores, self.resident) {
            (status[SPELL as usize], status[PATIENCE as usize]) = (tuning.kernel_spell, tuning.patience);
            status[REWARD as usize] = tuning.reward;
        }
        match (self.interface.form, self.interface.waves) {
            (Form::Lean, _) => {
                status[LEAN_ENDED as usize..][..2].fill(LEAN_GOING);
                status[LEAN_GRID as usize..][..3].copy_from_slice(&self.grid.sides());
            }
            (Form::Worklist, Some(waves)) => {
                status[WORKLIST_WAKES_ALL as usize] = 1;
                (status[WORKLIST_CORES as usize], status[WORKLIST_WAVE as usize]) = (cores, waves.size);
            }
            (Form::General | Form::Worklist, _) => {}
        }
        status
    }

    pub(super) fn new_tally(&self) -> Tally {
        Tally::new(self.grid.cores(), self.interface.form == Form::Lean)
    }

    /// `memory` has the buffers that the kernel is bound to, if they are ours.
    pub(super) fn launch(&mut self, memory: &mut Memory, launch: Launch<'_>, profile: Profile) -> Result<Outcome> {
        let controls = self.start(launch);
        let halt = self.launcher.advance(&self.round, memory, &controls)?;
        self.finish(memory, &controls, halt, profile)
    }

    pub(super) fn first_image(&self) -> Vec<u32> {
        let mut image = self.first_status().to_vec();
        image.resize(self.record_words() as usize, 0);
        image
    }

    pub(super) fn start<'a>(&mut self, launch: Launch<'a>) -> Controls<'a> {
        let mut image = self.first_image();
        if launch.seed.is_some() {
            let records = image[CORES as usize..].chunks_mut(core_words(self.interface.notifies) as usize);
            for (turn, (record, core)) in records.zip(launch.start_order(self.grid.cores() as usize)).enumerate() {
                record[CORE_STARTED_HERE as usize] = (turn ^ usize::from(core)) as u32;
            }
        }
        self.launcher.start(image, 0..0, self.new_tally());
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
        let (words, run_time) = (self.launcher.state.words(), controls.started.elapsed());
        let has_ended = matches!(halt, Halt::Quiet);
        let outcome = outcome(words, &self.interface, &self.launcher.tally, halt, profile, run_time)?;
        if let Some(report) = controls.launch.progress.filter(|_| has_ended && self.launcher.tally.is_lean) {
            let finished = outcome.threads.iter().filter(|core| core.state == ThreadState::Finished).count();
            report(LaunchProgress { operations: outcome.stats.operations, finished });
        }
        Ok(outcome)
    }
}

/// The dispatch of an entry point of `schedule.wgsl`, on the state and perhaps a buffer in which it sizes others.
pub(super) fn scheduler(gpu: &Gpu, entry_point: &'static str, buffers: &[&wgpu::Buffer]) -> Result<Dispatch> {
    let wgsl = &gpu.shaders.schedule;
    let module = || naga::front::wgsl::parse_str(wgsl).map_err(|error| Error::Backend(error.emit_to_string(wgsl)));
    let pipeline = gpu.cached_pipeline(entry_point, &[], module)?;
    let group = gpu.guard(|| Ok(gpu.bind_buffers(&pipeline, (0..).zip(buffers.iter().copied().map(whole)))))?;
    Ok(Dispatch::new(pipeline, vec![Group::new(0, group)], Workgroups::Direct([1; 3])))
}

/// What the status and the records in `words` say of a launch.
pub(super) fn outcome(
    words: &[u32],
    interface: &Interface,
    tally: &Tally,
    halt: Halt,
    profile: Profile,
    run_time: Duration,
) -> Result<Outcome> {
    let general =
        tally.is_lean.then(|| lean::as_general(words, interface, tally, tally.status(words)?.needed)).transpose()?;
    let records = Records { words: general.as_deref().unwrap_or(words), interface, count: tally.threads };
    let Conclusion { report, cores: threads, device_clock_ms } = conclude(&records, profile, halt)?;
    let stats = Stats {
        handoff: if interface.same_dispatch { Handoff::SameDispatch } else { Handoff::NextDispatch },
        workgroups: tally.threads,
        dispatches: tally.dispatches,
        operations: threads.iter().map(|core| core.position).sum(),
        device_clock_ms,
        run_time,
        device_time: tally.device_time,
    };
    Ok(Outcome { report, threads, stats })
}
