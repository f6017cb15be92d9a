//! The GPU as users hold it.

use std::sync::Arc;

use super::Prepared;
use crate::exec::{Kernel, KernelOptions, Options, Outcome};
use crate::gpu::{Adapter, DeviceOptions, Gpu};
use crate::ir::{Profile, Program};
use crate::report::Result;
use crate::source::Source;

/// A GPU, or a software driver in its place. Cheap to clone; several host threads may launch at once.
#[derive(Clone)]
pub struct Device(pub(crate) Arc<Gpu>);

impl Device {
    /// Opens the first of [`Adapter::list`], or the one that `CORESYNC_ADAPTER` [names](Adapter::find).
    ///
    /// It asks for every feature of compute shaders that the adapter has, except those that wgpu calls experimental.
    pub fn open() -> Result<Self> {
        Self::open_with(&DeviceOptions::new())
    }

    /// As [`open`](Self::open), with a chosen adapter, residency or polling.
    pub fn open_with(options: &DeviceOptions) -> Result<Self> {
        Ok(Self(Arc::new(Gpu::open(options)?)))
    }

    /// Runs on the application's own device, whose callbacks are left alone.
    ///
    /// [`SameDispatch`](crate::Handoff::SameDispatch) needs [`wgpu::Features::MEMORY_DECORATION_COHERENT`] on it.
    /// A kernel that needs a feature that the device lacks is refused, with the feature's name.
    pub fn from_wgpu(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        Self(Arc::new(Gpu::new(device, queue)))
    }

    /// As [`from_wgpu`](Self::from_wgpu), with a chosen residency or polling. The device has its adapter already.
    pub fn from_wgpu_with(device: wgpu::Device, queue: wgpu::Queue, options: &DeviceOptions) -> Result<Self> {
        Ok(Self(Arc::new(Gpu::new(device, queue).tuned(options)?)))
    }

    /// What this device runs on.
    pub fn adapter(&self) -> &Adapter {
        &self.0.adapter
    }

    /// The wgpu device, to create buffers for a kernel.
    pub fn wgpu_device(&self) -> &wgpu::Device {
        &self.0.device
    }

    /// The queue to which launches are submitted.
    pub fn wgpu_queue(&self) -> &wgpu::Queue {
        &self.0.queue
    }

    /// Compiles and uploads a program, to be launched any number of times.
    pub fn prepare(&self, program: &Program) -> Result<Prepared> {
        self.prepare_with(program, Options::new())
    }

    /// As [`prepare`](Self::prepare), with a chosen hand-off mode or number of workgroups.
    pub fn prepare_with(&self, program: &Program, options: Options) -> Result<Prepared> {
        Prepared::new(&self.0, program, options)
    }

    /// Prepares a program and launches it once.
    pub fn run(&self, program: &Program) -> Result<Outcome> {
        self.prepare(program)?.launch()
    }
}

impl std::fmt::Debug for Device {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Device").field(self.adapter()).finish()
    }
}

impl Kernel {
    /// Compiles WGSL that findings call `name`.
    pub fn compile(device: &Device, name: &str, wgsl: &str, options: &KernelOptions) -> Result<Self> {
        Self::from_source(&device.0, &Source::from_text(name, wgsl)?, options, Profile::Generic)
    }
}
