//! The WGSL of the interpreter, and its compiled variants.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use super::Gpu;
use crate::{Error, Result};

/// The notify and barrier protocol, which programs and kernels share.
pub(crate) const PROTOCOL: &str = concat!(
    include_str!("../../shaders/status.wgsl"),
    include_str!("../../shaders/notify.wgsl"),
    include_str!("../../shaders/barrier.wgsl"),
);

const INTERPRETER: &str = concat!(
    include_str!("../../shaders/program.wgsl"),
    include_str!("../../shaders/elements.wgsl"),
    include_str!("../../shaders/transfer.wgsl"),
    include_str!("../../shaders/wide.wgsl"),
    include_str!("../../shaders/queues.wgsl"),
    include_str!("../../shaders/orchestrate.wgsl"),
);

/// The boolean overrides of the interpreter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Variant {
    pub peers: bool,
    pub polling: bool,
    pub next_dispatch: bool,
    pub notifies: bool,
    pub barriers: bool,
    pub small_transfers: bool,
    pub wide_transfers: bool,
    pub narrow: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Entry {
    Orchestrate,
    WideTransfer,
}

impl Entry {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Orchestrate => "orchestrate",
            Self::WideTransfer => "wide_transfer",
        }
    }

    /// How many of the bindings it uses: state, code, memory, and memory as quads.
    pub(super) fn bindings(self) -> usize {
        match self {
            Self::Orchestrate => 3,
            Self::WideTransfer => 4,
        }
    }
}

pub(crate) struct Pipelines {
    /// Only tests change it, to break the protocol on purpose.
    pub protocol: String,
    compiled: Mutex<HashMap<(Entry, Variant), wgpu::ComputePipeline>>,
}

impl Default for Pipelines {
    fn default() -> Self {
        Self { protocol: PROTOCOL.to_owned(), compiled: Mutex::default() }
    }
}

/// Makes writes to storage buffers visible to other workgroups within a dispatch. Read-only storage
/// is left alone, since a coherent one is invalid HLSL.
pub(crate) fn make_coherent(module: &mut naga::Module) {
    for (_, global) in module.global_variables.iter_mut() {
        if matches!(global.space, naga::AddressSpace::Storage { access } if access.contains(naga::StorageAccess::STORE))
        {
            global.memory_decorations |= naga::MemoryDecorations::COHERENT;
        }
    }
}

impl Gpu {
    pub(crate) fn interpreter_module(&self, variant: Variant) -> Result<naga::Module> {
        let source = &[&self.pipelines.protocol, INTERPRETER].concat();
        let parsed = naga::front::wgsl::parse_str(source);
        let mut module = parsed.map_err(|error| Error::Backend(error.emit_to_string(source)))?;
        if variant.peers && !variant.next_dispatch {
            make_coherent(&mut module);
        }
        Ok(module)
    }

    pub(crate) fn interpreter_overrides(&self, variant: Variant) -> [(&'static str, f64); 13] {
        let tuning = &self.tuning;
        [
            ("CORESYNC_NEXT_DISPATCH", variant.next_dispatch.into()),
            ("PEERS", variant.peers.into()),
            ("POLLING", variant.polling.into()),
            ("USES_NOTIFIES", variant.notifies.into()),
            ("USES_BARRIERS", variant.barriers.into()),
            ("USES_SMALL_TRANSFERS", variant.small_transfers.into()),
            ("USES_WIDE_TRANSFERS", variant.wide_transfers.into()),
            ("NARROW", variant.narrow.into()),
            ("LANES", tuning.lanes.into()),
            ("FUEL", tuning.fuel.into()),
            ("WIDE_WORKGROUPS", tuning.wide_workgroups.into()),
            ("WIDE_LANES", tuning.wide_lanes.into()),
            ("WIDE_TRIPS", tuning.wide_trips.into()),
        ]
    }

    /// Compiles a variant on its first use.
    pub(super) fn pipeline(&self, entry: Entry, variant: Variant) -> Result<wgpu::ComputePipeline> {
        let variant = match entry {
            Entry::Orchestrate => variant,
            Entry::WideTransfer => Variant { narrow: variant.narrow, ..Variant::default() },
        };
        let compiled = || self.pipelines.compiled.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(pipeline) = compiled().get(&(entry, variant)) {
            return Ok(pipeline.clone());
        }
        log::debug!("compiling {} for {variant:?}", entry.name());
        let options = wgpu::PipelineCompilationOptions {
            constants: &self.interpreter_overrides(variant),
            zero_initialize_workgroup_memory: false,
        };
        let pipeline = self.compile(self.interpreter_module(variant)?, entry.name(), options)?;
        Ok(compiled().entry((entry, variant)).or_insert(pipeline).clone())
    }

    pub(crate) fn compile(
        &self,
        module: naga::Module,
        entry_point: &str,
        compilation_options: wgpu::PipelineCompilationOptions<'_>,
    ) -> Result<wgpu::ComputePipeline> {
        self.guard(|| {
            let source = wgpu::ShaderSource::Naga(Cow::Owned(module));
            let label = Some(entry_point);
            Ok(self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label,
                layout: None,
                module: &self.device.create_shader_module(wgpu::ShaderModuleDescriptor { label, source }),
                entry_point: Some(entry_point),
                compilation_options,
                cache: None,
            }))
        })
    }
}
