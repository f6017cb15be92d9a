//! A kernel that is ready to be bound.

use std::sync::{Arc, OnceLock};

use super::bindings::Arguments;
use super::residency::Residency;
use crate::exec::BoundKernel;
use crate::gpu::{Gpu, Handoff};
use crate::ir::{Declarations, Grid, Profile};
use crate::report::{Error, Result};
use crate::source::Source;
use crate::wgsl::{Form, Interface, Reader, Settings, Waves, rewrite};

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
    /// Of the general form. What the user must bind is the same in all.
    pub(super) interface: Arc<Interface>,
    /// The user has not asked for `SameDispatch` by name.
    may_be_lean: bool,
    pipelines: Arc<Pipelines>,
    pub(super) residency: Arc<Residency>,
}

/// Those that serve any grid which one dispatch can hold.
#[derive(Default)]
struct Pipelines {
    general: OnceLock<Pipeline>,
    lean: OnceLock<Pipeline>,
}

#[derive(Clone)]
pub(super) struct Pipeline {
    pub pipeline: wgpu::ComputePipeline,
    pub interface: Arc<Interface>,
}

impl Pipeline {
    pub(super) fn new(
        gpu: &Gpu,
        source: &Source,
        (module, interface): (naga::Module, Arc<Interface>),
        layout: Option<&wgpu::PipelineLayout>,
    ) -> Result<Self> {
        let missing = gpu.missing_features(&module);
        let pipeline = gpu.compile(module, &interface.entry_point, layout, Default::default());
        let pipeline = pipeline.map_err(|error| match error {
            Error::Backend(_) if !missing.is_empty() => gpu.refuse_for_features(&source.name, missing),
            Error::Backend(cause) if layout.is_some() => Error::invalid(format!("the layouts do not fit {}: {cause}", source.name)),
            Error::Backend(cause) => Error::Unsupported(format!(
                "the adapter cannot run {}, to which coresync adds one storage buffer and 32 bytes of workgroup memory: {cause}",
                source.name
            )),
            error => error,
        })?;
        Ok(Self { pipeline, interface })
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
        let is_dx12 = gpu.adapter.info().backend == wgpu::Backend::Dx12;
        let reader = if is_dx12 { Reader::Hlsl } else { options.settings.reader };
        let settings = Settings { same_dispatch, reader, ..options.settings.clone() };
        let (module, interface) = rewrite(source, &settings, &gpu.shaders)?;
        let may_be_lean = options.handoff != Handoff::SameDispatch || !interface.same_dispatch;
        let (gpu, source, interface, pipelines) = (gpu.clone(), source.clone(), Arc::new(interface), Arc::default());
        let kernel =
            Self { gpu, source, settings, profile, interface, may_be_lean, pipelines, residency: Arc::default() };
        // The adapter's refusal is to come now, so the form for the smallest grid is compiled.
        let one = Grid::new([1; 3]).map_err(Error::invalid)?;
        match kernel.form_for(one, 1) {
            Form::Lean => _ = kernel.pipeline(Form::Lean, one, None)?,
            _ => {
                _ = kernel.pipelines.general.set(Pipeline::new(
                    &kernel.gpu,
                    &kernel.source,
                    (module, kernel.interface.clone()),
                    None,
                )?)
            }
        }
        Ok(kernel)
    }

    /// The fastest form that can run this kernel on `grid`, where so many cores are `resident`.
    pub(super) fn form_for(&self, grid: Grid, resident: u32) -> Form {
        let (interface, cores) = (&self.interface, grid.cores());
        let barriers_take_a_dispatch = !interface.same_dispatch || cores > resident;
        if interface.uses_notifies() && cores > self.gpu.tuning.idle_workgroups {
            Form::Worklist
        } else if self.may_be_lean
            && barriers_take_a_dispatch
            && interface.allows_the_lean_form()
            && cores > 0
            && self.fits_a_dispatch(grid)
        {
            Form::Lean
        } else {
            Form::General
        }
    }

    fn fits_a_dispatch(&self, grid: Grid) -> bool {
        grid.sides().iter().all(|&side| side <= self.gpu.device.limits().max_compute_workgroups_per_dimension)
    }

    pub(super) fn pipeline(&self, form: Form, grid: Grid, arguments: Option<&Arguments>) -> Result<Pipeline> {
        let Self { gpu, source, settings, .. } = self;
        let size = gpu.device.limits().max_compute_workgroups_per_dimension;
        let waves =
            (form == Form::Worklist || !self.fits_a_dispatch(grid)).then_some(Waves { grid: grid.sides(), size });
        let state_group = arguments.and_then(Arguments::state_group);
        let of_form = if form == Form::Lean { &self.pipelines.lean } else { &self.pipelines.general };
        let kept = (waves.is_none() && state_group.is_none()).then_some(of_form);
        if let Some(pipeline) = kept.and_then(OnceLock::get) {
            return Ok(pipeline.clone());
        }
        log::debug!("compiling {} in the form {form:?}", source.name);
        let same_dispatch = settings.same_dispatch && form != Form::Lean;
        let (module, interface) =
            rewrite(source, &Settings { form, waves, state_group, same_dispatch, ..settings.clone() }, &gpu.shaders)?;
        let layout = arguments.map(|arguments| arguments.pipeline_layout(gpu)).transpose()?.flatten();
        let pipeline = Pipeline::new(gpu, source, (module, Arc::new(interface)), layout.as_ref())?;
        Ok(kept.map_or(pipeline.clone(), |kept| kept.get_or_init(|| pipeline).clone()))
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
        let grid = Grid::new(grid).map_err(Error::invalid)?;
        BoundKernel::new(self, grid, Arguments::of_resources(&self.interface, resources)?)
    }

    /// As [`bind_grid`](Self::bind_grid), with the caller's own bind group layouts, as in a pipeline layout.
    /// [`BoundKernel::set_bind_group`] then gives the groups, and can change them between launches.
    ///
    /// coresync takes the first group that has no layout. Such a kernel cannot be checked for races.
    pub fn bind_layouts(&self, grid: [u32; 3], layouts: &[Option<&wgpu::BindGroupLayout>]) -> Result<BoundKernel> {
        let grid = Grid::new(grid).map_err(Error::invalid)?;
        BoundKernel::new(self, grid, Arguments::of_layouts(&self.gpu, &self.interface, layouts)?)
    }
}

impl std::fmt::Debug for Kernel {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Kernel").field(&self.interface.entry_point).finish()
    }
}
