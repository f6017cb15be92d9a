//! Finding and describing adapters.

use std::fmt;

use wgpu::{Backend, DeviceType};

use super::{Capacity, Handoff, features};
use crate::report::{Error, Result};
use crate::wording::{listed, quoted};

/// Addresses on the device are 32-bit byte offsets, and sums of them must not wrap.
const ADDRESSABLE_BYTES: u64 = (1 << 32) - (1 << 16);

const WHAT_TO_INSTALL: &str = if cfg!(windows) {
    "install your GPU's driver from its maker; with no GPU, DX12 has a software adapter from Windows 10 on"
} else if cfg!(target_vendor = "apple") {
    "run on a Mac with Metal, which a virtual machine may lack"
} else {
    "install your GPU's Vulkan driver or, with no GPU, Mesa's software one \
     (on Debian and Ubuntu: `sudo apt-get install mesa-vulkan-drivers`)"
};

/// A description of an adapter. `Display` gives its name, backend and driver.
#[derive(Clone, Debug)]
pub struct Adapter {
    info: wgpu::AdapterInfo,
    coherent: bool,
    binding_bytes: u64,
    pub(crate) capacity: Capacity,
}

impl Adapter {
    pub(super) fn new(info: wgpu::AdapterInfo, features: wgpu::Features, limits: &wgpu::Limits) -> Self {
        Self {
            capacity: Capacity::new(info.device_type, limits),
            info,
            coherent: features.contains(wgpu::Features::MEMORY_DECORATION_COHERENT),
            binding_bytes: limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(ADDRESSABLE_BYTES),
        }
    }

    /// The adapters that can run programs, best first. `WGPU_BACKEND` and `WGPU_ADAPTER_NAME` narrow
    /// the list. It is never empty: with no adapter the error says what to install.
    pub fn list() -> Result<Vec<Self>> {
        let describe = |adapter: wgpu::Adapter| Self::new(adapter.get_info(), adapter.features(), &adapter.limits());
        Ok(candidates(false)?.into_iter().map(describe).collect())
    }

    /// The one of [`list`](Self::list) that `choice` names: by its position, from 0, or else the first whose description
    /// contains it, in any case.
    pub fn find(choice: &str) -> Result<Self> {
        let (mut adapters, wanted) = (Self::list()?, choice.trim().to_lowercase());
        let by_number = wanted.parse().ok().filter(|&number| number < adapters.len());
        // A small number would match any driver's version.
        let is_a_name = wanted.len() > 2 || wanted.chars().any(|letter| !letter.is_ascii_digit());
        let is_named = |adapter: &Self| is_a_name && adapter.to_string().to_lowercase().contains(&wanted);
        match by_number.or_else(|| adapters.iter().position(is_named)) {
            Some(position) => Ok(adapters.swap_remove(position)),
            None => {
                let all: Vec<_> =
                    adapters.iter().enumerate().map(|(number, adapter)| format!("{number}: {adapter}")).collect();
                Err(Error::NoAdapter(format!(
                    "no adapter matches {}; this machine has {}",
                    quoted(choice),
                    all.join("; ")
                )))
            }
        }
    }

    /// What wgpu says of it.
    pub fn info(&self) -> &wgpu::AdapterInfo {
        &self.info
    }

    /// Whether a CPU stands in for the GPU.
    pub fn is_software(&self) -> bool {
        self.info.device_type == DeviceType::Cpu
    }

    /// The most bytes of one binding, and so of each buffer of a kernel. A program's buffers may take more.
    pub fn memory_limit(&self) -> u64 {
        self.binding_bytes
    }

    /// The most bytes that one buffer of a program may take.
    pub fn buffer_limit(&self) -> u64 {
        self.capacity.buffer
    }

    /// The most bytes that all buffers of one program may take, where that is known. Otherwise too many give
    /// [`Error::OutOfMemory`].
    pub fn total_limit(&self) -> Option<u64> {
        self.capacity.total
    }

    /// The hand-off modes that are safe here. [`Handoff::Auto`] takes the first.
    pub fn handoffs(&self) -> &'static [Handoff] {
        // Metal and GL offer coherent buffers too, but naga emits no device-scope fence for them.
        if self.coherent && matches!(self.info.backend, Backend::Vulkan | Backend::Dx12) {
            &[Handoff::SameDispatch, Handoff::NextDispatch]
        } else {
            &[Handoff::NextDispatch]
        }
    }

    pub(crate) fn resolve(&self, handoff: Handoff) -> Result<Handoff> {
        match handoff {
            Handoff::Auto => Ok(self.handoffs()[0]),
            _ if self.handoffs().contains(&handoff) => Ok(handoff),
            _ => Err(Error::Unsupported(format!(
                "`{handoff}` is not safe on {self}: it needs Vulkan or DX12, and a device with \
                 MEMORY_DECORATION_COHERENT; use `next-dispatch`"
            ))),
        }
    }
}

impl fmt::Display for Adapter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let info = &self.info;
        let driver = if info.driver_info.is_empty() { &info.driver } else { &info.driver_info };
        write!(formatter, "{} [{:?}", info.name, info.backend)?;
        if !driver.is_empty() {
            write!(formatter, ", {driver}")?;
        }
        formatter.write_str(if self.is_software() { ", software]" } else { "]" })
    }
}

/// With `first_only`, GL is started only if no other backend has an adapter, since that is slow.
fn candidates(first_only: bool) -> Result<Vec<wgpu::Adapter>> {
    let wanted = std::env::var("WGPU_ADAPTER_NAME").unwrap_or_default().to_lowercase();
    let mut passed_over = Vec::new();
    let mut adapters = Vec::new();
    for tier in [wgpu::Backends::PRIMARY, wgpu::Backends::SECONDARY] {
        // A debug build of an application should not load validation layers for our sake.
        let flags = wgpu::InstanceFlags::empty().with_env();
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
        (descriptor.backends, descriptor.flags) = (descriptor.backends & tier, flags);
        if descriptor.backends.is_empty() || (first_only && !adapters.is_empty()) {
            continue;
        }
        let mut found = pollster::block_on(wgpu::Instance::new(descriptor).enumerate_adapters(tier));
        found.retain(|adapter| {
            adapter.get_downlevel_capabilities().flags.contains(wgpu::DownlevelFlags::COMPUTE_SHADERS)
        });
        found.sort_by_key(|adapter| rank(adapter.get_info().device_type));
        for adapter in found {
            let name = adapter.get_info().name;
            if name.to_lowercase().contains(&wanted) { adapters.push(adapter) } else { passed_over.push(name) }
        }
    }
    if !adapters.is_empty() {
        return Ok(adapters);
    }
    Err(Error::NoAdapter(match std::env::var("WGPU_BACKEND") {
        _ if !passed_over.is_empty() => {
            format!("no adapter matches WGPU_ADAPTER_NAME={wanted}; this machine has {}", listed(passed_over))
        }
        Ok(backend) => {
            format!("no GPU adapter was found with WGPU_BACKEND={backend}; unset that, or {WHAT_TO_INSTALL}")
        }
        Err(_) => format!("no GPU adapter was found; {WHAT_TO_INSTALL}"),
    }))
}

fn rank(device_type: DeviceType) -> u8 {
    let low_power = wgpu::PowerPreference::from_env() == Some(wgpu::PowerPreference::LowPower);
    match device_type {
        DeviceType::IntegratedGpu if low_power => 0,
        DeviceType::DiscreteGpu => 1,
        DeviceType::IntegratedGpu => 2,
        DeviceType::VirtualGpu | DeviceType::Other => 3,
        DeviceType::Cpu => 4,
    }
}

/// Also returns all the features that the adapter has.
pub(super) fn open(chosen: Option<&wgpu::AdapterInfo>) -> Result<(wgpu::Device, wgpu::Queue, wgpu::Features)> {
    let adapter = match chosen {
        None => candidates(true)?.swap_remove(0),
        Some(info) => candidates(!wgpu::Backends::SECONDARY.contains(info.backend.into()))?
            .into_iter()
            .find(|adapter| adapter.get_info() == *info)
            .ok_or_else(|| Error::NoAdapter(format!("{} is no longer among the adapters", info.name)))?,
    };
    let request = adapter.request_device(&wgpu::DeviceDescriptor {
        label: Some("coresync"),
        required_features: features::to_request(adapter.features()),
        required_limits: adapter.limits(),
        ..Default::default()
    });
    let (device, queue) = pollster::block_on(request)
        .map_err(|error| Error::NoAdapter(format!("cannot open {}: {error}", adapter.get_info().name)))?;
    Ok((device, queue, adapter.features()))
}
