//! A heat stencil with a barrier each step, inside an application that has its own device and buffers.

use coresync::wgpu::util::{BufferInitDescriptor, DeviceExt};
use coresync::wgpu::{self, BufferUsages};
use coresync::{Device, Kernel, KernelOptions};

const CORES: u32 = 32;
const CELLS: usize = CORES as usize * 64 * 4;
/// Even, so that the result is in the first copy.
const STEPS: u32 = 100;
const RATE: f32 = 0.25;

pub(crate) fn main() -> Result<(), Box<dyn std::error::Error>> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
    // Optional: without this feature every barrier takes a dispatch.
    let required_features = adapter.features() & wgpu::Features::MEMORY_DECORATION_COHERENT;
    let (device, queue) = pollster::block_on(
        adapter.request_device(&wgpu::DeviceDescriptor { required_features, ..Default::default() }),
    )?;

    let start: Vec<_> = (0..CELLS).map(|cell| if cell % 300 < 20 { 100.0f32 } else { 0.0 }).collect();
    let buffer =
        |contents: &[u8], usage| device.create_buffer_init(&BufferInitDescriptor { label: None, contents, usage });
    let cells = buffer(bytemuck::cast_slice(&start.repeat(2)), BufferUsages::STORAGE | BufferUsages::COPY_SRC);
    let parameters = buffer(bytemuck::cast_slice(&[STEPS, RATE.to_bits(), 0, 0]), BufferUsages::UNIFORM);

    let options = KernelOptions::new().constant("CELLS_PER_LANE", 4.0);
    let kernel = Kernel::compile(
        &Device::from_wgpu(device.clone(), queue.clone()),
        "heat.wgsl",
        include_str!("kernels/heat.wgsl"),
        &options,
    )?;
    let outcome =
        kernel.bind(CORES, &[(0, 0, cells.as_entire_binding()), (0, 1, parameters.as_entire_binding())])?.launch()?;
    assert!(outcome.is_ok(), "{}", outcome.report);

    let readback = buffer(&[0; CELLS * 4], BufferUsages::MAP_READ | BufferUsages::COPY_DST);
    let mut encoder = device.create_command_encoder(&Default::default());
    encoder.copy_buffer_to_buffer(&cells, 0, &readback, 0, readback.size());
    encoder.map_buffer_on_submit(&readback, wgpu::MapMode::Read, .., |_| {});
    queue.submit([encoder.finish()]);
    device.poll(wgpu::PollType::wait_indefinitely())?;
    let found: Vec<f32> = bytemuck::pod_collect_to_vec(&readback.get_mapped_range(..)?);

    let step = |old: Vec<f32>, _| {
        let cell = |at: usize| old[at] + RATE * (old[(at + CELLS - 1) % CELLS] + old[(at + 1) % CELLS] - 2.0 * old[at]);
        (0..CELLS).map(cell).collect()
    };
    let expected = (0..STEPS).fold(start, step);
    // A GPU may fuse the multiply and the add.
    assert!(found.iter().zip(&expected).all(|(found, expected)| (found - expected).abs() < 1e-3));
    println!("{STEPS} steps on {CORES} cores match the CPU, after {} dispatches", outcome.stats.dispatches);
    Ok(())
}
