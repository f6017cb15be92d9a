//! A kernel with its grid and its resources.

use super::Kernel;
use super::bindings::Bindings;
use super::loaded::Loaded;
use super::watched::Watched;
use crate::exec::Outcome;
use crate::gpu::{Launch, Memory};
use crate::ir::{Declarations, Grid};
use crate::report::{Error, Report, Result};
use crate::wgsl::{Settings, Waves};

/// A [`Kernel`] with its cores and resources, to be launched or checked any number of times.
pub struct BoundKernel {
    kernel: Kernel,
    grid: Grid,
    bindings: Bindings,
    plain: Loaded,
    /// Compiled by the first check.
    watched: Option<Box<Watched>>,
    /// It has no buffers, since those are the caller's, but it carries the submits.
    memory: Option<Memory>,
}

impl BoundKernel {
    pub(super) fn new(
        kernel: &Kernel,
        grid: Grid,
        resources: &[(u32, u32, wgpu::BindingResource<'_>)],
    ) -> Result<Self> {
        let Kernel { gpu, settings, profile, plain, .. } = kernel;
        Declarations::new(*profile, None).allow_cores(grid.cores(), settings.notifies).map_err(Error::invalid)?;
        let bindings = Bindings::new(&plain.interface, resources)?;
        let size = gpu.device.limits().max_compute_workgroups_per_dimension;
        let pipeline = if grid.sides().iter().all(|&side| side <= size) {
            plain.clone()
        } else {
            kernel.variant(&Settings { waves: Some(Waves { grid: grid.sides(), size }), ..settings.clone() })?
        };
        let plain = Loaded::new(gpu, pipeline, grid, &bindings)?;
        Ok(Self { kernel: kernel.clone(), grid, bindings, plain, watched: None, memory: None })
    }

    /// Runs the kernel on what its buffers hold now, after all that was submitted to the queue, until it
    /// finishes, hangs or times out.
    pub fn launch(&mut self) -> Result<Outcome> {
        self.launch_with(Launch::new())
    }

    /// As [`launch`](Self::launch), with a seed, a deadline or progress reports.
    pub fn launch_with(&mut self, launch: Launch<'_>) -> Result<Outcome> {
        self.on_own_memory(|bound, memory| bound.launch_on(memory, launch))
    }

    pub(crate) fn on_own_memory<T>(&mut self, work: impl FnOnce(&mut Self, &mut Memory) -> Result<T>) -> Result<T> {
        let mut memory = self.memory.take().map_or_else(|| Memory::empty(&self.kernel.gpu), Ok)?;
        // A launch starts afresh, so after a failure the next may do so with new receipts.
        let result = work(self, &mut memory)?;
        self.memory = Some(memory);
        Ok(result)
    }

    /// `memory` has the buffers that the kernel is bound to, if they are ours.
    pub(crate) fn launch_on(&mut self, memory: &mut Memory, launch: Launch<'_>) -> Result<Outcome> {
        self.plain.launch(memory, launch, self.kernel.profile)
    }

    /// As [`launch_on`](Self::launch_on), with every access watched.
    pub(crate) fn check_on(&mut self, memory: &mut Memory, launch: Launch<'_>) -> Result<Report> {
        let watched = match &mut self.watched {
            _ if self.grid.cores() == 0 => return Ok(self.warnings()),
            Some(watched) => watched,
            none => none.insert(Box::new(Watched::new(&self.kernel, self.grid, &self.bindings)?)),
        };
        watched.check(memory, launch, self.kernel.profile)
    }

    /// What is known without a run.
    pub(crate) fn warnings(&self) -> Report {
        self.plain.interface.warnings.iter().cloned().collect()
    }
}

impl std::fmt::Debug for BoundKernel {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("BoundKernel").field("kernel", &self.kernel).field("cores", &self.grid.cores()).finish()
    }
}
