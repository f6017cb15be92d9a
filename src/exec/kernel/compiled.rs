//! A kernel that is ready to be bound.

use std::sync::Arc;

use crate::exec::BoundKernel;
use crate::gpu::{Gpu, Handoff};
use crate::ir::{Declarations, Grid, Profile};
use crate::report::{Error, Result};
use crate::source::Source;
use crate::wgsl::{Interface, Settings, rewrite};

/// How to compile a [`Kernel`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct KernelOptions {
    pub(crate) handoff: Handoff,
    pub(crate) settings: Settings,
}

impl KernelOptions {
    /// No notifies, and the fastest hand-off mode that is safe.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives each core notifies numbered `0..count`.
    pub fn notifies(mut self, count: u32) -> Self {
        self.settings.notifies = count;
        self
    }

    /// Chooses the hand-off mode. A kernel that writes a texture or uses cooperative matrices always gets
    /// `NextDispatch`.
    pub fn handoff(self, handoff: Handoff) -> Self {
        Self { handoff, ..self }
    }

    /// Chooses among several compute entry points.
    pub fn entry_point(mut self, name: impl Into<String>) -> Self {
        self.settings.entry_point = Some(name.into());
        self
    }

    /// Sets the `override` of this name.
    pub fn constant(mut self, name: impl Into<String>, value: f64) -> Self {
        self.settings.constants.push((name.into(), value));
        self
    }
}

/// A WGSL compute shader that may call `core_id`, `core_count`, `core_barrier`, `notify_record` and
/// `notify_wait`. Each workgroup is one core. Cheap to clone.
///
/// ```
/// use coresync::{Device, Kernel, KernelOptions, wgpu};
///
/// let source = "
///     @group(0) @binding(0) var<storage, read_write> cells: array<u32>;
///
///     @compute @workgroup_size(1)
///     fn main() {
///         let right = cells[(core_id() + 1) % core_count()];
///         core_barrier();
///         cells[core_id()] = right + 1;
///     }";
/// let device = Device::open()?;
/// let cells = device.wgpu_device().create_buffer(&wgpu::BufferDescriptor {
///     label: None,
///     size: 4 * 1000,
///     usage: wgpu::BufferUsages::STORAGE,
///     mapped_at_creation: false,
/// });
/// let kernel = Kernel::compile(&device, "shift.wgsl", source, &KernelOptions::new())?;
/// let outcome = kernel.bind(1000, &[(0, 0, cells.as_entire_binding())])?.launch()?;
/// assert!(outcome.is_ok(), "{}", outcome.report);
/// # Ok::<(), coresync::Error>(())
/// ```
#[derive(Clone)]
pub struct Kernel {
    pub(super) gpu: Arc<Gpu>,
    pub(super) source: Arc<Source>,
    pub(super) settings: Settings,
    pub(super) profile: Profile,
    /// For any grid that one dispatch can hold.
    pub(super) plain: Pipeline,
}

#[derive(Clone)]
pub(super) struct Pipeline {
    pub pipeline: wgpu::ComputePipeline,
    pub interface: Arc<Interface>,
}

impl Pipeline {
    pub(super) fn new(gpu: &Gpu, source: &Source, (module, interface): (naga::Module, Interface)) -> Result<Self> {
        let missing = gpu.missing_features(&module);
        let pipeline = gpu.compile(module, &interface.entry_point, wgpu::PipelineCompilationOptions::default());
        let pipeline = pipeline.map_err(|error| match error {
            Error::Backend(_) if !missing.is_empty() => gpu.refuse_for_features(&source.name, missing),
            Error::Backend(cause) => Error::Unsupported(format!(
                "the adapter cannot run {}, to which coresync adds one storage buffer and 32 bytes of workgroup memory: {cause}",
                source.name
            )),
            error => error,
        })?;
        Ok(Self { pipeline, interface: Arc::new(interface) })
    }
}

impl Kernel {
    pub(crate) fn from_source(
        gpu: &Arc<Gpu>,
        source: &Arc<Source>,
        options: &KernelOptions,
        profile: Profile,
    ) -> Result<Self> {
        Declarations::new(profile, None).allow_cores(1, options.settings.notifies).map_err(Error::invalid)?;
        let same_dispatch = gpu.adapter.resolve(options.handoff)? == Handoff::SameDispatch;
        let settings = Settings { same_dispatch, ..options.settings.clone() };
        let plain = Pipeline::new(gpu, source, rewrite(source, &settings, &gpu.shaders.kernel_runtime)?)?;
        Ok(Self { gpu: gpu.clone(), source: source.clone(), settings, profile, plain })
    }

    /// The same source, compiled with other settings.
    pub(super) fn variant(&self, settings: &Settings) -> Result<Pipeline> {
        Pipeline::new(&self.gpu, &self.source, rewrite(&self.source, settings, &self.gpu.shaders.kernel_runtime)?)
    }

    /// Fixes the number of cores, and gives each variable that the kernel uses its resource, by group
    /// and binding. Resources that it does not use are ignored.
    pub fn bind(&self, cores: u32, resources: &[(u32, u32, wgpu::BindingResource<'_>)]) -> Result<BoundKernel> {
        self.bind_grid([cores, 1, 1], resources)
    }

    /// As [`bind`](Self::bind), for a grid of so many cores along x, y and z. An empty grid does nothing.
    pub fn bind_grid(
        &self,
        grid: [u32; 3],
        resources: &[(u32, u32, wgpu::BindingResource<'_>)],
    ) -> Result<BoundKernel> {
        BoundKernel::new(self, Grid::new(grid).map_err(Error::invalid)?, resources)
    }
}

impl std::fmt::Debug for Kernel {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Kernel").field(&self.plain.interface.entry_point).finish()
    }
}
