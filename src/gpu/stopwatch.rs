//! Times batches by the device's own timestamps.

use std::time::Duration;

use super::{Gpu, Part};

pub(super) struct Stopwatch {
    queries: wgpu::QuerySet,
    resolved: wgpu::Buffer,
    nanoseconds_a_tick: f32,
    is_running: bool,
}

impl Stopwatch {
    /// The two timestamps of a reading.
    pub(super) const BYTES: usize = 16;

    /// `None` if the device has no timestamps.
    pub(super) fn new(gpu: &Gpu) -> Option<Self> {
        let (label, usage) = ("coresync timestamps", wgpu::BufferUsages::QUERY_RESOLVE | wgpu::BufferUsages::COPY_SRC);
        let descriptor = wgpu::QuerySetDescriptor { label: Some(label), ty: wgpu::QueryType::Timestamp, count: 2 };
        gpu.device.features().contains(wgpu::Features::TIMESTAMP_QUERY).then(|| Self {
            queries: gpu.device.create_query_set(&descriptor),
            resolved: gpu.buffer(label, Self::BYTES as u64, usage),
            nanoseconds_a_tick: gpu.queue.get_timestamp_period(),
            is_running: false,
        })
    }

    /// In a pass of its own, since a timestamp between passes needs another feature.
    fn stamp(&self, encoder: &mut wgpu::CommandEncoder, index: u32) {
        let writes = wgpu::ComputePassTimestampWrites {
            query_set: &self.queries,
            beginning_of_pass_write_index: None,
            end_of_pass_write_index: Some(index),
        };
        encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes: Some(writes) });
    }

    /// Does nothing if it runs already.
    pub(super) fn start(&mut self, encoder: &mut wgpu::CommandEncoder) {
        if !std::mem::replace(&mut self.is_running, true) {
            self.stamp(encoder, 0);
        }
    }

    /// Returns where the reading will be.
    pub(super) fn stop(&mut self, encoder: &mut wgpu::CommandEncoder) -> Part<'_> {
        self.is_running = false;
        self.stamp(encoder, 1);
        encoder.resolve_query_set(&self.queries, 0..2, &self.resolved, 0);
        (&self.resolved, 0..Self::BYTES as u64)
    }

    pub(super) fn elapsed(&self, reading: &[u8]) -> Duration {
        let [start, end]: [u64; 2] = bytemuck::pod_read_unaligned(reading);
        Duration::from_nanos((end.saturating_sub(start) as f64 * f64::from(self.nanoseconds_a_tick)) as u64)
    }
}
