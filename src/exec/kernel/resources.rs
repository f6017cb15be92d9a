//! The resources that a kernel is bound to. They are kept, since checking binds them to another pipeline.

use wgpu::BindingResource;

use crate::gpu::Gpu;
use crate::report::{Finding, FindingKind, Result};
use crate::wgsl::{BoundBytes, Interface, Resource};

struct BufferRange {
    buffer: wgpu::Buffer,
    offset: u64,
    size: Option<wgpu::BufferSize>,
}

impl BufferRange {
    fn new(binding: &wgpu::BufferBinding) -> Self {
        Self { buffer: binding.buffer.clone(), offset: binding.offset, size: binding.size }
    }

    fn binding(&self) -> wgpu::BufferBinding<'_> {
        wgpu::BufferBinding { buffer: &self.buffer, offset: self.offset, size: self.size }
    }
}

/// A `BindingResource` that borrows nothing.
enum Held {
    Buffer(BufferRange),
    Buffers(Vec<BufferRange>),
    Sampler(wgpu::Sampler),
    Samplers(Vec<wgpu::Sampler>),
    View(wgpu::TextureView),
    Views(Vec<wgpu::TextureView>),
    Scene(wgpu::Tlas),
    Scenes(Vec<wgpu::Tlas>),
    External(wgpu::ExternalTexture),
}

/// The slices that the resource of a binding array borrows.
#[derive(Default)]
struct Elements<'a> {
    buffers: Vec<wgpu::BufferBinding<'a>>,
    samplers: Vec<&'a wgpu::Sampler>,
    views: Vec<&'a wgpu::TextureView>,
    scenes: Vec<&'a wgpu::Tlas>,
}

impl Held {
    fn new(resource: &BindingResource) -> Option<Self> {
        Some(match *resource {
            BindingResource::Buffer(ref binding) => Self::Buffer(BufferRange::new(binding)),
            BindingResource::BufferArray(all) => Self::Buffers(all.iter().map(BufferRange::new).collect()),
            BindingResource::Sampler(sampler) => Self::Sampler(sampler.clone()),
            BindingResource::SamplerArray(all) => Self::Samplers(all.iter().copied().cloned().collect()),
            BindingResource::TextureView(view) => Self::View(view.clone()),
            BindingResource::TextureViewArray(all) => Self::Views(all.iter().copied().cloned().collect()),
            BindingResource::AccelerationStructure(scene) => Self::Scene(scene.clone()),
            BindingResource::AccelerationStructureArray(all) => Self::Scenes(all.iter().copied().cloned().collect()),
            BindingResource::ExternalTexture(texture) => Self::External(texture.clone()),
            _ => return None,
        })
    }

    fn elements(&self) -> Elements<'_> {
        let mut elements = Elements::default();
        match self {
            Self::Buffers(all) => elements.buffers.extend(all.iter().map(BufferRange::binding)),
            Self::Samplers(all) => elements.samplers.extend(all),
            Self::Views(all) => elements.views.extend(all),
            Self::Scenes(all) => elements.scenes.extend(all),
            Self::Buffer(_) | Self::Sampler(_) | Self::View(_) | Self::Scene(_) | Self::External(_) => {}
        }
        elements
    }

    fn resource<'a>(&'a self, elements: &'a Elements) -> BindingResource<'a> {
        match self {
            Self::Buffer(range) => BindingResource::Buffer(range.binding()),
            Self::Buffers(_) => BindingResource::BufferArray(&elements.buffers),
            Self::Sampler(sampler) => BindingResource::Sampler(sampler),
            Self::Samplers(_) => BindingResource::SamplerArray(&elements.samplers),
            Self::View(view) => BindingResource::TextureView(view),
            Self::Views(_) => BindingResource::TextureViewArray(&elements.views),
            Self::Scene(scene) => BindingResource::AccelerationStructure(scene),
            Self::Scenes(_) => BindingResource::AccelerationStructureArray(&elements.scenes),
            Self::External(texture) => BindingResource::ExternalTexture(texture),
        }
    }
}

/// A resource for each variable that the kernel uses.
#[derive(Default)]
pub(super) struct Resources(Vec<(naga::ResourceBinding, Held)>);

impl Resources {
    pub(super) fn new(interface: &Interface, given: &[(u32, u32, BindingResource<'_>)]) -> Result<Self> {
        let hold = |wanted: &Resource| {
            let naga::ResourceBinding { group, binding } = wanted.binding;
            let given = given.iter().find(|given| (given.0, given.1) == (group, binding));
            let held = given.and_then(|(.., resource)| Held::new(resource)).ok_or_else(|| {
                let message = format!("nothing is bound to `{}`, at group {group}, binding {binding}", wanted.name);
                Finding::new(FindingKind::Invalid, message).at(wanted.place.clone(), "")
            })?;
            Ok((wanted.binding, held))
        };
        interface.resources.iter().map(hold).collect::<Result<_>>().map(Self)
    }

    /// What each buffer variable is bound to.
    pub(super) fn bytes(&self) -> Vec<BoundBytes> {
        let (mut buffers, mut bound) = (Vec::new(), Vec::new());
        for (binding, held) in &self.0 {
            let Held::Buffer(BufferRange { buffer, offset, size }) = held else { continue };
            let first = buffers.iter().position(|&earlier| earlier == buffer).unwrap_or(buffers.len());
            buffers.push(buffer);
            let end = size.map_or(buffer.size(), |size| offset + size.get());
            bound.push(BoundBytes { binding: *binding, buffer: first, bytes: *offset..end });
        }
        bound
    }

    /// The bind group of this index for `pipeline`, with the runtime's `state` if it is there.
    pub(super) fn bind_group(
        &self,
        gpu: &Gpu,
        pipeline: &wgpu::ComputePipeline,
        interface: &Interface,
        index: u32,
        state: Option<wgpu::BindGroupEntry>,
    ) -> wgpu::BindGroup {
        let bound = || self.0.iter().filter(|(at, _)| at.group == index && interface.layout.contains(at));
        let elements: Vec<_> = bound().map(|(_, held)| held.elements()).collect();
        let entries = bound().zip(&elements).map(|((at, held), elements)| wgpu::BindGroupEntry {
            binding: at.binding,
            resource: held.resource(elements),
        });
        gpu.bind_group(pipeline, index, &entries.chain(state).collect::<Vec<_>>())
    }

    /// A writable variable, and another of the same buffer or texture: a read-only one, if there is any.
    pub(super) fn conflict<'a>(&self, interface: &'a Interface) -> Option<[&'a Resource; 2]> {
        let all = || interface.resources.iter().zip(self.0.iter().map(|(_, held)| held));
        let are_one = |a: &Held, b: &Held| match (a, b) {
            (Held::Buffer(a), Held::Buffer(b)) => a.buffer == b.buffer,
            (Held::View(a), Held::View(b)) => a.texture() == b.texture(),
            _ => false,
        };
        let pairs = all().filter(|(writer, _)| writer.is_writable).flat_map(|(writer, written)| {
            let others = all().filter(move |(other, held)| other.binding != writer.binding && are_one(written, held));
            others.map(move |(other, _)| [writer, other])
        });
        pairs.min_by_key(|[_, other]| other.is_writable)
    }
}
