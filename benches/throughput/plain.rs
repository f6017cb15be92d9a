//! wgpu as one would use it without coresync.

use std::time::Duration;

use coresync::wgpu::{self, BufferUsages};

use crate::harness::{add_device_time, wants_timestamps};

pub struct Plain {
    device: wgpu::Device,
    queue: wgpu::Queue,
    queries: Option<wgpu::QuerySet>,
}

impl Plain {
    pub fn new(device: &coresync::Device) -> Self {
        let (queue, device) = (device.wgpu_queue().clone(), device.wgpu_device().clone());
        let descriptor = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 2 };
        let queries =
            device.features().contains(wgpu::Features::TIMESTAMP_QUERY).then(|| device.create_query_set(&descriptor));
        Self { device, queue, queries }
    }

    fn allocate(&self, size: u64, usage: BufferUsages) -> wgpu::Buffer {
        self.device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
    }

    pub fn buffer<T: bytemuck::Pod>(&self, values: &[T]) -> wgpu::Buffer {
        let usage = BufferUsages::STORAGE | BufferUsages::UNIFORM | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let buffer = self.allocate(size_of_val(values) as u64, usage);
        self.write(&buffer, values);
        buffer
    }

    /// Returns once the values are on the device.
    pub fn write<T: bytemuck::Pod>(&self, buffer: &wgpu::Buffer, values: &[T]) {
        self.queue.write_buffer(buffer, 0, bytemuck::cast_slice(values));
        self.wait();
    }

    /// Returns once the queue is idle, and what was dropped is freed.
    pub fn wait(&self) {
        self.queue.submit([]);
        self.device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
    }

    pub fn readback(&self, bytes: u64) -> wgpu::Buffer {
        self.allocate(bytes, BufferUsages::MAP_READ | BufferUsages::COPY_DST)
    }

    pub fn pipeline(&self, wgsl: &str) -> wgpu::ComputePipeline {
        let module = self.device.create_shader_module(wgpu::ShaderModuleDescriptor {
            label: None,
            source: wgpu::ShaderSource::Wgsl(wgsl.into()),
        });
        self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &module,
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        })
    }

    pub fn bind(&self, pipeline: &wgpu::ComputePipeline, buffers: &[&wgpu::Buffer]) -> wgpu::BindGroup {
        let entries: Vec<_> = (0..)
            .zip(buffers)
            .map(|(binding, buffer)| wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() })
            .collect();
        self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &entries,
        })
    }

    /// One submit of what `encode` records, which ends by reading the start of `source` through `readback`.
    pub fn submit<T: bytemuck::Pod>(
        &self,
        source: &wgpu::Buffer,
        readback: &wgpu::Buffer,
        encode: impl FnOnce(&mut wgpu::CommandEncoder),
    ) -> Vec<T> {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let stopwatch = self.queries.as_ref().filter(|_| wants_timestamps());
        let stamp = |encoder: &mut wgpu::CommandEncoder, index| {
            let Some(query_set) = stopwatch else { return };
            let writes = wgpu::ComputePassTimestampWrites {
                query_set,
                beginning_of_pass_write_index: None,
                end_of_pass_write_index: Some(index),
            };
            encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes: Some(writes) });
        };
        stamp(&mut encoder, 0);
        encode(&mut encoder);
        stamp(&mut encoder, 1);
        let values = self.finish(encoder, source, readback);
        if let Some(queries) = stopwatch {
            let resolved = self.allocate(16, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC);
            let mut encoder = self.device.create_command_encoder(&Default::default());
            encoder.resolve_query_set(queries, 0..2, &resolved, 0);
            let ticks = self.finish::<u64>(encoder, &resolved, &self.readback(16));
            let nanoseconds = ticks[1].saturating_sub(ticks[0]) as f64 * f64::from(self.queue.get_timestamp_period());
            add_device_time(Duration::from_nanos(nanoseconds as u64));
        }
        values
    }

    fn finish<T: bytemuck::Pod>(
        &self,
        mut encoder: wgpu::CommandEncoder,
        source: &wgpu::Buffer,
        readback: &wgpu::Buffer,
    ) -> Vec<T> {
        encoder.copy_buffer_to_buffer(source, 0, readback, 0, readback.size());
        self.queue.submit([encoder.finish()]);
        readback.map_async(wgpu::MapMode::Read, .., Result::unwrap);
        self.device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
        let values = bytemuck::pod_collect_to_vec(&readback.get_mapped_range(..).unwrap());
        readback.unmap();
        values
    }

    pub fn read<T: bytemuck::Pod>(&self, buffer: &wgpu::Buffer) -> Vec<T> {
        self.submit(buffer, &self.readback(buffer.size()), |_| {})
    }
}

/// `count` dispatches in one pass, which take the bind groups in turn.
pub fn dispatches(
    encoder: &mut wgpu::CommandEncoder,
    pipeline: &wgpu::ComputePipeline,
    groups: &[wgpu::BindGroup],
    count: usize,
    [x, y]: [u32; 2],
) {
    let mut pass = encoder.begin_compute_pass(&Default::default());
    pass.set_pipeline(pipeline);
    for (index, group) in groups.iter().cycle().take(count).enumerate() {
        if index == 0 || groups.len() > 1 {
            pass.set_bind_group(0, group, &[]);
        }
        pass.dispatch_workgroups(x, y, 1);
    }
}
