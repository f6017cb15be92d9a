//! What a kernel is given: resources for which coresync makes bind groups, or the caller's own groups; and immediates.

use super::resources::Resources;
use crate::gpu::{Gpu, Group};
use crate::report::{Error, Finding, FindingKind, Result};
use crate::wgsl::{BoundBytes, Form, Interface};
use crate::wording::counted;

pub(super) struct Arguments {
    bindings: Bindings,
    pub immediates: Vec<u8>,
}

enum Bindings {
    Resources(Resources),
    Own { layouts: Vec<Option<wgpu::BindGroupLayout>>, groups: Vec<Group> },
}

impl Arguments {
    pub(super) fn of_resources(interface: &Interface, given: &[(u32, u32, wgpu::BindingResource<'_>)]) -> Result<Self> {
        Ok(Self::new(interface, Bindings::Resources(Resources::new(interface, given)?)))
    }

    pub(super) fn of_layouts(
        gpu: &Gpu,
        interface: &Interface,
        layouts: &[Option<&wgpu::BindGroupLayout>],
    ) -> Result<Self> {
        for resource in &interface.resources {
            let group = resource.binding.group;
            if layouts.get(group as usize).is_none_or(Option::is_none) {
                let message = format!("`{}` is in group {group}, which has no layout", resource.name);
                return Err(Finding::new(FindingKind::Invalid, message).at(resource.place.clone(), "").into());
            }
        }
        let layouts = layouts.iter().map(|layout| layout.cloned()).collect();
        let arguments = Self::new(interface, Bindings::Own { layouts, groups: Vec::new() });
        let most = gpu.device.limits().max_bind_groups;
        if arguments.state_group().is_some_and(|group| group >= most) {
            return Err(Error::Unsupported(format!(
                "coresync needs a bind group of its own, but the layouts take all {most} that the device allows; raise \
                 `max_bind_groups`, leave one layout as `None`, or pass the resources to `Kernel::bind`"
            )));
        }
        Ok(arguments)
    }

    fn new(interface: &Interface, bindings: Bindings) -> Self {
        Self { bindings, immediates: vec![0; interface.immediates.as_ref().map_or(0, |(bytes, _)| *bytes as usize)] }
    }

    /// Beside the caller's layouts, the first group that is free.
    pub(super) fn state_group(&self) -> Option<u32> {
        let Bindings::Own { layouts, .. } = &self.bindings else { return None };
        Some(layouts.iter().position(Option::is_none).unwrap_or(layouts.len()) as u32)
    }

    /// The caller's layouts with one for the state. `None` where wgpu is to derive them.
    pub(super) fn pipeline_layout(&self, gpu: &Gpu) -> Result<Option<wgpu::PipelineLayout>> {
        let (Bindings::Own { layouts, .. }, Some(free)) = (&self.bindings, self.state_group()) else { return Ok(None) };
        let ty = wgpu::BufferBindingType::Storage { read_only: false };
        let ty = wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
        let entries =
            &[wgpu::BindGroupLayoutEntry { binding: 0, visibility: wgpu::ShaderStages::COMPUTE, ty, count: None }];
        let label = Some("coresync");
        gpu.guard(|| {
            let state = gpu.device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries });
            let mut all: Vec<_> = layouts.iter().map(Option::as_ref).collect();
            all.resize(all.len().max(free as usize + 1), None);
            all[free as usize] = Some(&state);
            let (bind_group_layouts, immediate_size) = (&all[..], self.immediates.len() as u32);
            Ok(Some(gpu.device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                label,
                bind_group_layouts,
                immediate_size,
            })))
        })
        .map_err(|error| match error {
            Error::Backend(cause) => Error::Unsupported(format!(
                "wgpu refuses the layouts, which must come from `create_bind_group_layout` and leave room for \
                     coresync's storage buffer: {cause}"
            )),
            error => error,
        })
    }

    pub(super) fn own_groups(&self) -> Option<&[Group]> {
        if let Bindings::Own { groups, .. } = &self.bindings { Some(groups) } else { None }
    }

    pub(super) fn set_group(&mut self, index: u32, group: &wgpu::BindGroup, offsets: &[u32]) -> Result<()> {
        let Bindings::Own { layouts, groups } = &mut self.bindings else {
            return Err(Error::invalid(
                "this kernel was bound to resources; for bind groups of your own use `Kernel::bind_layouts`",
            ));
        };
        if layouts.get(index as usize).is_none_or(Option::is_none) {
            return Err(Error::invalid(format!(
                "group {index} has no layout among those given to `Kernel::bind_layouts`"
            )));
        }
        groups.retain(|known| known.index != index);
        groups.push(Group { offsets: offsets.to_vec(), ..Group::new(index, group.clone()) });
        Ok(())
    }

    pub(super) fn set_immediates(&mut self, offset: u32, bytes: &[u8]) -> Result<()> {
        if self.immediates.is_empty() {
            return Ok(());
        }
        let (range, room) = (offset as usize..(offset as usize).saturating_add(bytes.len()), self.immediates.len());
        let refusal = || {
            Error::invalid(format!(
                "bytes {range:?} are out of range: the kernel has {} of immediates",
                counted(room, "byte")
            ))
        };
        self.immediates.get_mut(range.clone()).ok_or_else(refusal)?.copy_from_slice(bytes);
        Ok(())
    }

    pub(super) fn require_all_groups(&self) -> Result<()> {
        let Bindings::Own { layouts, groups } = &self.bindings else { return Ok(()) };
        let is_missing =
            |&(index, layout): &(u32, &Option<_>)| layout.is_some() && groups.iter().all(|group| group.index != index);
        match (0..).zip(layouts).find(is_missing) {
            Some((index, _)) => {
                Err(Error::invalid(format!("group {index} has no bind group yet; call `set_bind_group`")))
            }
            None => Ok(()),
        }
    }

    /// What each buffer variable is bound to. A bind group does not tell.
    pub(super) fn bytes(&self) -> Result<Vec<BoundBytes>> {
        let Bindings::Resources(resources) = &self.bindings else {
            return Err(Error::Unsupported(
                "wgpu does not tell what a bind group holds; to check the kernel, pass its resources to `Kernel::bind`"
                    .to_owned(),
            ));
        };
        Ok(resources.bytes())
    }

    /// The bind groups that coresync makes for `pipeline`, with the runtime's `state`.
    pub(super) fn groups(
        &self,
        gpu: &Gpu,
        pipeline: &wgpu::ComputePipeline,
        interface: &Interface,
        state: &wgpu::Buffer,
    ) -> Result<Vec<Group>> {
        let (none, at) = (Resources::default(), interface.state_binding);
        let resources = if let Bindings::Resources(resources) = &self.bindings { resources } else { &none };
        let bind = |index, state_bytes| {
            let state = wgpu::BufferBinding { buffer: state, offset: 0, size: wgpu::BufferSize::new(state_bytes) };
            let state = wgpu::BindGroupEntry { binding: at.binding, resource: wgpu::BindingResource::Buffer(state) };
            resources.bind_group(gpu, pipeline, interface, index, (index == at.group).then_some(state))
        };
        let group = |index| match interface.form {
            // The lean runtime tells even rounds from odd ones by the length of this binding.
            Form::Lean if index == at.group => {
                Group { odd: Some(bind(index, state.size())), ..Group::new(index, bind(index, state.size() - 4)) }
            }
            _ => Group::new(index, bind(index, state.size())),
        };
        let mut indices: Vec<_> = interface.layout.iter().map(|binding| binding.group).collect();
        indices.retain(|&index| index == at.group || self.own_groups().is_none());
        indices.sort_unstable();
        indices.dedup();
        gpu.guard(|| Ok(indices.into_iter().map(group).collect())).map_err(|error| match error {
            Error::Backend(cause) => Error::invalid(format!("a resource does not fit its variable: {cause}")),
            error => error,
        })
    }

    /// Words wgpu's refusal of a dispatch.
    pub(super) fn explain(&self, interface: &Interface, cause: &str) -> Error {
        const ONE_USE: &str = "within a dispatch wgpu allows what can be written no other use";
        const CURE: &str =
            "declare both variables as `read_write`, or use two resources and swap them between launches";
        if !cause.contains("conflicting usages") {
            return Error::invalid(format!("the bind groups do not fit the kernel: {cause}"));
        }
        let found =
            if let Bindings::Resources(resources) = &self.bindings { resources.conflict(interface) } else { None };
        let Some([writer, other]) = found else {
            return Finding::new(FindingKind::Invalid, format!("{ONE_USE}: {cause}")).with_help(CURE).into();
        };
        let (what, help) = match writer.space {
            naga::AddressSpace::Handle => (
                "texture",
                "a kernel cannot sample a texture that it writes. Declare one `read_write` storage texture, read it with \
                 `textureLoad` and filter by hand; or keep the data in a storage buffer; or sample in a later launch",
            ),
            _ => ("buffer", CURE),
        };
        Finding::new(
            FindingKind::Invalid,
            format!("`{}` and `{}` are the same {what}, and {ONE_USE}", writer.name, other.name),
        )
        .at(other.place.clone(), "used here")
        .at(writer.place.clone(), "writable here")
        .with_help(help)
        .into()
    }
}
