//! Compiles shaders, and keeps the pipelines of the project's own.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use super::Gpu;
use crate::report::Result;

/// By entry point and the bits of the overrides' values.
pub(super) type Pipelines = Mutex<HashMap<(&'static str, Vec<u64>), wgpu::ComputePipeline>>;

impl Gpu {
    /// Compiles an entry point the first time that it has these overrides, which must determine `module`.
    pub(crate) fn cached_pipeline(
        &self,
        entry_point: &'static str,
        constants: &[(&str, f64)],
        module: impl FnOnce() -> Result<naga::Module>,
    ) -> Result<wgpu::ComputePipeline> {
        let key = (entry_point, constants.iter().map(|(_, value)| value.to_bits()).collect());
        let compiled = || self.pipelines.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(pipeline) = compiled().get(&key) {
            return Ok(pipeline.clone());
        }
        log::debug!("compiling {entry_point} with {constants:?}");
        let options = wgpu::PipelineCompilationOptions { constants, zero_initialize_workgroup_memory: false };
        let pipeline = self.compile(module()?, entry_point, None, options)?;
        Ok(compiled().entry(key).or_insert(pipeline).clone())
    }

    pub(crate) fn compile(
        &self,
        module: naga::Module,
        entry_point: &str,
        layout: Option<&wgpu::PipelineLayout>,
        compilation_options: wgpu::PipelineCompilationOptions<'_>,
    ) -> Result<wgpu::ComputePipeline> {
        self.guard(|| {
            let source = wgpu::ShaderSource::Naga(Cow::Owned(module));
            let label = Some(entry_point);
            Ok(self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label,
                layout,
                module: &self.device.create_shader_module(wgpu::ShaderModuleDescriptor { label, source }),
                entry_point: Some(entry_point),
                compilation_options,
                cache: None,
            }))
        })
    }
}
