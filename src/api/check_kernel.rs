//! Checks a kernel by running it.

use super::{Checked, Device, check};
use crate::exec::BoundKernel;
use crate::gpu::{Launch, Memory};
use crate::ir::Program;
use crate::report::Result;

impl Device {
    /// As [`check`](crate::check), but a kernel is run on this device with every access watched.
    pub fn check(&self, program: &Program) -> Result<Checked> {
        if !program.is_kernel() {
            return Ok(check(program));
        }
        match self.prepare(program) {
            Ok(mut prepared) => prepared.check_with(Launch::new()),
            Err(error) => check(program).not_run_because(error),
        }
    }
}

impl BoundKernel {
    /// Runs the kernel once with every access watched, and finds its races, lost updates, indices out of bounds
    /// and hangs. It starts from what the buffers hold now, and leaves them as a launch would, except that
    /// a write out of bounds is dropped.
    ///
    /// The first check compiles the kernel again. What cannot be followed is a `not-explored` warning.
    ///
    /// ```
    /// use coresync::{Device, FindingKind, Kernel, KernelOptions, wgpu};
    ///
    /// let source = "
    ///     @group(0) @binding(0) var<storage, read_write> cells: array<u32>;
    ///
    ///     @compute @workgroup_size(64)
    ///     fn main(@builtin(global_invocation_id) id: vec3u) {
    ///         let right = cells[(id.x + 1) % 256];
    ///         cells[id.x] = right;
    ///     }";
    /// let device = Device::open()?;
    /// let cells = device.wgpu_device().create_buffer(&wgpu::BufferDescriptor {
    ///     label: None,
    ///     size: 4 * 256,
    ///     usage: wgpu::BufferUsages::STORAGE,
    ///     mapped_at_creation: false,
    /// });
    /// let kernel = Kernel::compile(&device, "shift.wgsl", source, &KernelOptions::new())?;
    /// let checked = kernel.bind(4, &[(0, 0, cells.as_entire_binding())])?.check()?;
    /// let race = &checked.report.findings()[0];
    /// assert_eq!((race.kind(), race.lines()), (FindingKind::Race, vec![6, 7]));
    /// # Ok::<(), coresync::Error>(())
    /// ```
    pub fn check(&mut self) -> Result<Checked> {
        self.check_with(Launch::new())
    }

    /// As [`check`](Self::check), with a seed, a deadline or progress reports.
    pub fn check_with(&mut self, launch: Launch<'_>) -> Result<Checked> {
        self.on_own_memory(|bound, memory| bound.checked_on(memory, launch))
    }

    pub(super) fn checked_on(&mut self, memory: &mut Memory, launch: Launch<'_>) -> Result<Checked> {
        match self.check_on(memory, launch) {
            Ok(report) => Ok(Checked::of_a_kernel(report)),
            Err(error) => Checked::of_a_kernel(self.warnings()).not_run_because(error),
        }
    }
}
