//! A kernel with barriers inside an application's frames: its own encoder and bind groups, two buffers that swap
//! roles, and a uniform that changes. Nothing waits for the GPU until the last frame is out.

use std::collections::VecDeque;

use coresync::wgpu::util::{BufferInitDescriptor, DeviceExt};
use coresync::wgpu::{self, BufferBindingType, BufferUsages};
use coresync::{Device, Kernel, KernelOptions, Pending};

const CORES: u32 = 48;
const CELLS: usize = CORES as usize * 64;
const FRAMES: u32 = 30;
const MOST_STEPS: u32 = 4;

/// The uniform of a frame: the wind and the steps.
fn weather(frame: u32) -> [u32; 2] {
    [frame * 7 % 50, 1 + frame % MOST_STEPS]
}

fn layout(device: &wgpu::Device, types: &[BufferBindingType]) -> wgpu::BindGroupLayout {
    let entry = |(binding, &ty)| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
        count: None,
    };
    let entries: Vec<_> = (0..).zip(types).map(entry).collect();
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries })
}

fn group(device: &wgpu::Device, layout: &wgpu::BindGroupLayout, buffers: &[&wgpu::Buffer]) -> wgpu::BindGroup {
    let resources = buffers.iter().map(|buffer| buffer.as_entire_binding());
    let entries: Vec<_> =
        (0..).zip(resources).map(|(binding, resource)| wgpu::BindGroupEntry { binding, resource }).collect();
    device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries })
}

/// Takes the outcomes that have come, the oldest first.
fn retire(in_flight: &mut VecDeque<Pending>) -> Result<(), Box<dyn std::error::Error>> {
    while let Some(outcome) = in_flight.front_mut().map(Pending::poll).transpose()?.flatten() {
        // That covers a hang, and a kernel that needed more rounds than it was given.
        if !outcome.is_ok() {
            return Err(outcome.report.to_string().into());
        }
        in_flight.pop_front();
    }
    Ok(())
}

pub(crate) fn main() -> Result<(), Box<dyn std::error::Error>> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
    let (device, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;

    let start: Vec<_> = (0..CELLS).map(|cell| if cell % 500 < 9 { 100.0f32 } else { 0.0 }).collect();
    let buffer =
        |contents: &[u8], usage| device.create_buffer_init(&BufferInitDescriptor { label: None, contents, usage });
    let [ping, pong] =
        [(); 2].map(|()| buffer(bytemuck::cast_slice(&start), BufferUsages::STORAGE | BufferUsages::COPY_SRC));
    let uniform = buffer(&[0; 16], BufferUsages::UNIFORM | BufferUsages::COPY_DST);
    let of_smoke = layout(&device, &[true, false].map(|read_only| BufferBindingType::Storage { read_only }));
    let of_frame = layout(&device, &[BufferBindingType::Uniform]);
    let turns = [[&ping, &pong], [&pong, &ping]].map(|buffers| group(&device, &of_smoke, &buffers));

    let (own, wgsl) = (Device::from_wgpu(device.clone(), queue.clone()), include_str!("kernels/smoke.wgsl"));
    let kernel = Kernel::compile(&own, "smoke.wgsl", wgsl, &KernelOptions::new())?;
    let mut bound = kernel.bind_layouts([CORES, 1, 1], &[Some(&of_smoke), Some(&of_frame)])?;
    bound.set_bind_group(1, &group(&device, &of_frame, &[&uniform]), &[])?;

    let mut in_flight = VecDeque::new();
    for frame in 0..FRAMES {
        queue.write_buffer(&uniform, 0, bytemuck::cast_slice(&weather(frame)));
        bound.set_bind_group(0, &turns[frame as usize % 2], &[])?;
        let mut encoder = device.create_command_encoder(&Default::default());
        // One round more than the most barriers. The application's own passes go before and after this.
        in_flight.push_back(bound.encode(&mut encoder, 2 * MOST_STEPS + 1)?);
        queue.submit([encoder.finish()]);
        retire(&mut in_flight)?;
    }

    let readback = buffer(&[0; CELLS * 4], BufferUsages::MAP_READ | BufferUsages::COPY_DST);
    let mut encoder = device.create_command_encoder(&Default::default());
    encoder.copy_buffer_to_buffer([&ping, &pong][FRAMES as usize % 2], 0, &readback, 0, readback.size());
    encoder.map_buffer_on_submit(&readback, wgpu::MapMode::Read, .., |_| {});
    queue.submit([encoder.finish()]);
    device.poll(wgpu::PollType::wait_indefinitely())?;
    retire(&mut in_flight)?;
    assert!(in_flight.is_empty());

    let found: Vec<f32> = bytemuck::pod_collect_to_vec(&readback.get_mapped_range(..)?);
    assert!(found.iter().zip(on_the_cpu(start)).all(|(found, expected)| (found - expected).abs() < 1e-3));
    println!("{FRAMES} frames on {CORES} cores match the CPU");
    Ok(())
}

fn on_the_cpu(mut cells: Vec<f32>) -> Vec<f32> {
    for [wind, steps] in (0..FRAMES).map(weather) {
        cells.rotate_right(wind as usize);
        for _ in 0..steps {
            let cell =
                |at: usize| (2.0 * cells[at] + (cells[(at + CELLS - 1) % CELLS] + cells[(at + 1) % CELLS])) / 4.0;
            cells = (0..CELLS).map(cell).collect();
        }
    }
    cells
}
