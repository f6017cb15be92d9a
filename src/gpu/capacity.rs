//! How much memory a program's buffers may take.

use wgpu::DeviceType;

use crate::ir::BufferDecl;
use crate::report::{Error, Result};

/// In bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Capacity {
    pub buffer: u64,
    /// No API tells it for a GPU, which says so by failing an allocation.
    pub total: Option<u64>,
}

impl Capacity {
    /// What advice may count on where no adapter is at hand. WebGPU promises a buffer of this size.
    pub(crate) const PORTABLE: Self = Self { buffer: 256 << 20, total: Some(1 << 30) };

    pub(super) fn new(device_type: DeviceType, limits: &wgpu::Limits) -> Self {
        // The other half is for the host's copy of what it reads back.
        let total = (device_type == DeviceType::Cpu).then(overcommitted_memory).flatten().map(|bytes| bytes / 2);
        // SwiftShader counts its own header against the largest allocation.
        let header = if limits.max_buffer_size >= 1 << 30 { 4096 } else { 0 };
        Self { buffer: (limits.max_buffer_size - header).min(total.unwrap_or(u64::MAX)) & !15, total }
    }

    /// Refuses `buffers` if they do not fit beside so many bytes.
    pub(super) fn allow(self, buffers: &[BufferDecl], held: u64) -> Result<()> {
        if let Some(large) = buffers.iter().find(|buffer| buffer.bytes() > self.buffer) {
            let what = format!("the elements of `{}`", large.name);
            return Err(Error::TooLarge { what, needed: large.bytes(), limit: self.buffer });
        }
        let needed = held + buffers.iter().map(BufferDecl::bytes).sum::<u64>();
        match self.total {
            Some(limit) if needed > limit => Err(Error::TooLarge { what: "the buffers".to_owned(), needed, limit }),
            _ => Ok(()),
        }
    }
}

/// Linux grants a software driver any allocation, and kills the process when it is used.
#[cfg(target_os = "linux")]
fn overcommitted_memory() -> Option<u64> {
    static BYTES: std::sync::LazyLock<u64> = std::sync::LazyLock::new(|| {
        let mut system = sysinfo::System::new();
        system.refresh_memory();
        system.cgroup_limits().map_or(system.total_memory(), |container| container.total_memory)
    });
    Some(*BYTES).filter(|&bytes| bytes > 0)
}

#[cfg(not(target_os = "linux"))]
fn overcommitted_memory() -> Option<u64> {
    None
}
