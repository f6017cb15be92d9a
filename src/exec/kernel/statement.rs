//! The `kernel` statement of a `.sync` file: binds variables to the buffers of the same names.

use std::num::NonZeroU64;
use std::sync::Arc;

use naga::AddressSpace;

use crate::exec::{BoundKernel, Kernel, KernelOptions};
use crate::gpu::{Gpu, Handoff, Memory};
use crate::ir::{BufferIdx, Declarations, KernelDecl};
use crate::report::{Error, Finding, FindingKind, Result};
use crate::wgsl::{Builtin, Interface, Resource, Settings, Shaders, rewrite};
use crate::wording::byte_size;

pub(crate) fn settings_of(kernel: &KernelDecl) -> Settings {
    Settings {
        notifies: kernel.notifies,
        entry_point: kernel.entry_point.clone(),
        constants: kernel.constants.clone(),
        ignore_unknown_constants: true,
        refuse_fractions: true,
        inputs_are_fixed: true,
        ..Settings::default()
    }
}

/// All that can be known with no device. Returns the warnings.
pub(crate) fn validate_kernel(declarations: &Declarations, kernel: &KernelDecl) -> Result<Vec<Finding>> {
    let (_, interface) = rewrite(&kernel.source, &settings_of(kernel), &Shaders::default())?;
    match_buffers(declarations, kernel, &interface)?;
    Ok(interface.warnings)
}

/// Returns the kernel and the buffers that it may write.
pub(crate) fn prepare_kernel(
    gpu: &Arc<Gpu>,
    declarations: &Declarations,
    kernel: &KernelDecl,
    memory: &Memory,
    handoff: Handoff,
) -> Result<(BoundKernel, Vec<BufferIdx>)> {
    let options = KernelOptions { handoff, settings: settings_of(kernel) };
    let compiled = Kernel::from_source(gpu, &kernel.source, &options, declarations.profile)?;
    let (mut resources, mut written) = (Vec::new(), Vec::new());
    for (resource, buffer) in
        compiled.interface.resources.iter().zip(match_buffers(declarations, kernel, &compiled.interface)?)
    {
        // A uniform binding may not be as large as a buffer can.
        let size = NonZeroU64::new(resource.least_bytes).filter(|_| resource.space == AddressSpace::Uniform);
        let binding = wgpu::BufferBinding { buffer: memory.block_of(buffer), offset: 0, size };
        resources.push((resource.binding.group, resource.binding.binding, wgpu::BindingResource::Buffer(binding)));
        if resource.is_writable {
            written.push(buffer);
        }
    }
    Ok((compiled.bind_grid(kernel.grid.sides(), &resources)?, written))
}

/// Applies the profile's rules, and returns the buffer of each resource.
fn match_buffers(declarations: &Declarations, kernel: &KernelDecl, interface: &Interface) -> Result<Vec<BufferIdx>> {
    let refuse = |message: String, place| Error::from(Finding::new(FindingKind::Invalid, message).at(place, ""));
    for site in &interface.sites {
        let allowed = match site.builtin {
            Some(Builtin::Barrier) => declarations.profile.allow_barrier(kernel.grid.cores() as usize),
            Some(Builtin::Record | Builtin::Wait) => declarations.profile.allow_notifies(),
            None => Ok(()),
        };
        allowed.map_err(|message| refuse(message, site.place.clone()))?;
    }
    if let Some((_, place)) = &interface.immediates {
        return Err(refuse("a .sync file cannot set immediates; use a uniform buffer".to_owned(), place.clone()));
    }
    let buffer_of = |Resource { name, space, least_bytes, .. }: &Resource| {
        if *space == AddressSpace::Handle {
            return Err(format!("`{name}` is no buffer; a .sync file can bind only storage and uniform variables"));
        }
        let index = declarations
            .buffer_named(name)
            .map_err(|cause| format!("the variable `{name}` needs a buffer of its name: {cause}"))?;
        match declarations.buffers[index].bytes().next_multiple_of(4) {
            bytes if bytes < *least_bytes => {
                Err(format!("`{name}` needs {}, but its buffer has {}", byte_size(*least_bytes), byte_size(bytes)))
            }
            _ => Ok(index),
        }
    };
    interface
        .resources
        .iter()
        .map(|resource| buffer_of(resource).map_err(|message| refuse(message, resource.place.clone())))
        .collect()
}
