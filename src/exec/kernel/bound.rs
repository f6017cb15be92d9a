//! A kernel with its resources, on the launch loop that programs use.

use std::collections::BTreeMap;

use super::Kernel;
use super::diagnosis::{Conclusion, conclude};
use super::records::Records;
use crate::exec::{Outcome, Stats};
use crate::gpu::{Controls, Dispatch, Handoff, Launch, Launcher, Memory, Round, Weight};
use crate::ir::Declarations;
use crate::report::{Error, Finding, FindingKind, Result};
use crate::wgsl::core_words;
use crate::wgsl::layout::{CORE_STARTED_HERE, CORES, SPINS};

/// A [`Kernel`] with its cores and resources, to be launched any number of times.
pub struct BoundKernel {
    kernel: Kernel,
    cores: u32,
    launcher: Launcher,
    round: Round,
    /// It has no buffers, since those are the caller's, but it carries the submits.
    memory: Option<Memory>,
}

impl BoundKernel {
    pub(super) fn new(
        kernel: &Kernel,
        cores: u32,
        resources: &[(u32, u32, wgpu::BindingResource<'_>)],
    ) -> Result<Self> {
        let Kernel { gpu, pipeline, interface, profile } = kernel;
        Declarations::new(*profile, None).allow_cores(cores, interface.notifies).map_err(Error::invalid)?;
        let words =
            u64::from(CORES) + u64::from(cores) * (u64::from(core_words(interface.notifies)) + interface.saved_words);
        gpu.check_fits("the values that the cores keep across a wait", words * 4)?;
        let launcher = Launcher::new(gpu, words * 4)?;

        let state = wgpu::BindGroupEntry {
            binding: interface.state_binding,
            resource: launcher.state.buffer().as_entire_binding(),
        };
        let mut groups = BTreeMap::from([(0, vec![state])]);
        for wanted in &interface.resources {
            let naga::ResourceBinding { group, binding } = wanted.binding;
            let Some((.., resource)) = resources.iter().find(|given| (given.0, given.1) == (group, binding)) else {
                let message = format!("nothing is bound to `{}`, at group {group}, binding {binding}", wanted.name);
                return Err(Finding::new(FindingKind::Invalid, message).at(wanted.place.clone(), "").into());
            };
            groups.entry(group).or_default().push(wgpu::BindGroupEntry { binding, resource: resource.clone() });
        }
        let bind_all =
            || Ok(groups.iter().map(|(&group, entries)| (group, gpu.bind_group(pipeline, group, entries))).collect());
        let bind_groups = gpu.guard(bind_all).map_err(|error| match error {
            Error::Backend(cause) => Error::invalid(format!("a resource does not fit its variable: {cause}")),
            error => error,
        })?;
        let dispatches = vec![Dispatch { pipeline: pipeline.clone(), bind_groups, workgroups: cores }];
        let round = Round { dispatches, weight: Weight::Unknown };
        Ok(Self { kernel: kernel.clone(), cores, launcher, round, memory: None })
    }

    /// Runs the kernel on what its buffers hold now, after all that was submitted to the queue, until it
    /// finishes, hangs or times out.
    pub fn launch(&mut self) -> Result<Outcome> {
        self.launch_with(Launch::new())
    }

    /// As [`launch`](Self::launch), with a seed, a deadline or progress reports.
    pub fn launch_with(&mut self, launch: Launch<'_>) -> Result<Outcome> {
        let mut memory = self.memory.take().map_or_else(|| Memory::empty(&self.kernel.gpu), Ok)?;
        // A launch starts afresh, so after a failure the next may do so with new receipts.
        let outcome = self.launch_on(&mut memory, launch)?;
        self.memory = Some(memory);
        Ok(outcome)
    }

    /// `memory` has the buffers that the kernel is bound to, if they are ours.
    pub(crate) fn launch_on(&mut self, memory: &mut Memory, launch: Launch<'_>) -> Result<Outcome> {
        let Kernel { gpu, interface, profile, .. } = &self.kernel;
        let stride = core_words(interface.notifies);
        let mut image = vec![0; (CORES + self.cores * stride) as usize];
        image[SPINS as usize] = gpu.tuning.polls(gpu.tuning.kernel_spins, self.cores, interface.same_dispatch);
        for (record, core) in
            image[CORES as usize..].chunks_mut(stride as usize).zip(launch.start_order(self.cores as usize))
        {
            record[CORE_STARTED_HERE as usize] = usize::from(core) as u32;
        }
        self.launcher.start(image, 0..0, self.cores);

        let controls = Controls::start(launch);
        let halt = self.launcher.advance(&self.round, memory, &controls)?;
        self.launcher.state.fetch(memory)?;
        let run_time = controls.started.elapsed();
        let records = Records { state: &self.launcher.state, interface, count: self.cores };
        let Conclusion { report, cores: threads, device_clock_ms } = conclude(&records, *profile, halt)?;
        let (dispatches, operations) = (self.launcher.dispatches, self.launcher.operations);
        let stats = Stats {
            handoff: if interface.same_dispatch { Handoff::SameDispatch } else { Handoff::NextDispatch },
            workgroups: self.cores,
            dispatches,
            operations,
            device_clock_ms,
            run_time,
        };
        Ok(Outcome { report, threads, stats })
    }
}

impl std::fmt::Debug for BoundKernel {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("BoundKernel").field("kernel", &self.kernel).field("cores", &self.cores).finish()
    }
}
