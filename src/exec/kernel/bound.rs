//! A kernel with its grid and its resources.

use super::Kernel;
use super::bindings::Arguments;
use super::encoded::{Encoded, Pending, Rounds, nothing_to_poll};
use super::loaded::Loaded;
use super::watched::Watched;
use crate::exec::Outcome;
use crate::gpu::{Launch, Memory};
use crate::ir::{Declarations, Grid};
use crate::report::{Error, Report, Result};
use crate::wgsl::Form;

/// A [`Kernel`] with its cores and resources, to be launched or checked any number of times.
pub struct BoundKernel {
    kernel: Kernel,
    grid: Grid,
    arguments: Arguments,
    /// The caller's bind groups have changed since wgpu last accepted them.
    is_unproved: bool,
    /// In the form that suits the grid.
    plain: Loaded,
    /// The rest are made when they are first needed. The lean form takes no seed.
    shuffled: Option<Box<Loaded>>,
    watched: Option<Box<Watched>>,
    encoded: Option<Box<Encoded>>,
    /// It has no buffers, since those are the caller's, but it carries the submits.
    memory: Option<Memory>,
}

impl BoundKernel {
    pub(super) fn new(kernel: &Kernel, grid: Grid, arguments: Arguments) -> Result<Self> {
        let Kernel { gpu, settings, profile, .. } = kernel;
        Declarations::new(*profile, None).allow_cores(grid.cores(), settings.notifies).map_err(Error::invalid)?;
        let resident = kernel.residents(grid, &arguments)?;
        let pipeline = kernel.pipeline(kernel.form_for(grid, resident), grid, Some(&arguments))?;
        let plain = Loaded { resident, ..Loaded::new(gpu, pipeline, grid, &arguments)? };
        let (kernel, shuffled, watched, encoded, memory) = (kernel.clone(), None, None, None, None);
        let mut bound = Self { kernel, grid, arguments, is_unproved: true, plain, shuffled, watched, encoded, memory };
        if bound.arguments.own_groups().is_none() {
            bound.prove_arguments()?;
        }
        Ok(bound)
    }

    /// Sets one of the bind groups of [`Kernel::bind_layouts`], with its dynamic offsets, for the launches that begin later.
    pub fn set_bind_group(
        &mut self,
        index: u32,
        group: &wgpu::BindGroup,
        offsets: &[wgpu::DynamicOffset],
    ) -> Result<()> {
        self.arguments.set_group(index, group, offsets)?;
        self.is_unproved = true;
        Ok(())
    }

    /// Sets bytes of the kernel's `var<immediate>`, for the launches that begin later. They start as zeros. A kernel
    /// that uses none ignores them.
    pub fn set_immediates(&mut self, offset: u32, bytes: &[u8]) -> Result<()> {
        self.arguments.set_immediates(offset, bytes)
    }

    fn prove_arguments(&mut self) -> Result<()> {
        self.plain.take(&self.arguments);
        if self.is_unproved {
            self.arguments.require_all_groups()?;
            self.plain.rehearse().map_err(|cause| self.arguments.explain(&self.plain.interface, &cause))?;
            self.is_unproved = false;
        }
        Ok(())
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

    /// Records a launch of at most so many rounds into `encoder`. It submits nothing and waits for nothing.
    ///
    /// Rounds after the kernel's end do nothing. A kernel that needs more is suspended at a wait, and
    /// [`Rounds::more`] lets it go on. Submit the encoders of one bound kernel in the order in which they were given
    /// to it.
    ///
    /// ```
    /// use coresync::{Device, Kernel, KernelOptions};
    ///
    /// let source = "@compute @workgroup_size(64) fn main() { core_barrier(); core_barrier(); }";
    /// let device = Device::open()?;
    /// let mut bound = Kernel::compile(&device, "twice.wgsl", source, &KernelOptions::new())?.bind(1000, &[])?;
    ///
    /// let mut encoder = device.wgpu_device().create_command_encoder(&Default::default());
    /// let mut pending = bound.encode(&mut encoder, 3)?;
    /// device.wgpu_queue().submit([encoder.finish()]);
    ///
    /// let outcome = loop {
    ///     // An application would ask once a frame.
    ///     if let Some(outcome) = pending.poll()? {
    ///         break outcome;
    ///     }
    /// };
    /// assert!(outcome.is_ok(), "{}", outcome.report);
    /// # Ok::<(), coresync::Error>(())
    /// ```
    pub fn encode<'a>(&mut self, encoder: &mut wgpu::CommandEncoder, rounds: impl Into<Rounds<'a>>) -> Result<Pending> {
        let profile = self.kernel.profile;
        self.for_encoding().and_then(|(encoded, loaded)| encoded.encode(loaded, encoder, rounds.into(), profile))
    }

    /// Begins a launch of any length, and returns at once. [`poll`](Self::poll) keeps it going.
    pub fn start(&mut self) -> Result<()> {
        let profile = self.kernel.profile;
        self.for_encoding().and_then(|(encoded, loaded)| encoded.submit(loaded, false, profile))
    }

    /// The outcome of the launch that [`start`](Self::start) began, once it has finished, hung or timed out.
    ///
    /// It never blocks. If the device has done the rounds that it was given, this submits more. To give up, stop
    /// polling; any other launch of this bound kernel also ends this one.
    pub fn poll(&mut self) -> Result<Option<Outcome>> {
        self.encoded.as_mut().ok_or_else(nothing_to_poll)?.poll(&self.plain, self.kernel.profile)
    }

    fn for_encoding(&mut self) -> Result<(&mut Encoded, &Loaded)> {
        self.prove_arguments()?;
        let encoded = match &mut self.encoded {
            Some(encoded) => encoded,
            none => none.insert(Box::new(Encoded::new(&self.plain)?)),
        };
        Ok((encoded, &self.plain))
    }

    pub(crate) fn on_own_memory<T>(&mut self, work: impl FnOnce(&mut Self, &mut Memory) -> Result<T>) -> Result<T> {
        self.encoded.iter_mut().for_each(|encoded| encoded.abandon());
        let mut memory = self.memory.take().map_or_else(|| Memory::empty(&self.kernel.gpu), Ok)?;
        // A launch starts afresh, so after a failure the next may do so with new receipts.
        let result = work(self, &mut memory)?;
        self.memory = Some(memory);
        Ok(result)
    }

    /// `memory` has the buffers that the kernel is bound to, if they are ours.
    pub(crate) fn launch_on(&mut self, memory: &mut Memory, launch: Launch<'_>) -> Result<Outcome> {
        self.prove_arguments()?;
        let Self { kernel, grid, arguments, plain, shuffled, .. } = self;
        let loaded = match shuffled {
            _ if launch.seed.is_none() || plain.interface.form != Form::Lean => plain,
            Some(loaded) => loaded,
            none => {
                let pipeline = kernel.pipeline(Form::General, *grid, Some(arguments))?;
                none.insert(Box::new(Loaded::new(&kernel.gpu, pipeline, *grid, arguments)?))
            }
        };
        loaded.take(arguments);
        loaded.launch(memory, launch, kernel.profile)
    }

    /// As [`launch_on`](Self::launch_on), with every access watched.
    pub(crate) fn check_on(&mut self, memory: &mut Memory, launch: Launch<'_>) -> Result<Report> {
        let watched = match &mut self.watched {
            _ if self.grid.cores() == 0 => return Ok(self.warnings()),
            Some(watched) => watched,
            none => none.insert(Box::new(Watched::new(&self.kernel, self.grid, &self.arguments)?)),
        };
        watched.check(memory, launch, &self.arguments, self.kernel.profile)
    }

    /// What is known without a run.
    pub(crate) fn warnings(&self) -> Report {
        self.plain.interface.warnings.iter().cloned().collect()
    }

    #[cfg(test)]
    pub(crate) fn form(&self) -> Form {
        self.plain.interface.form
    }
}

impl std::fmt::Debug for BoundKernel {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = formatter.debug_struct("BoundKernel");
        fields.field("kernel", &self.kernel).field("cores", &self.grid.cores());
        fields.field("form", &self.plain.interface.form).finish()
    }
}
