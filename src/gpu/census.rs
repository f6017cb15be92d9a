//! Measures how many workgroups of a pipeline run at once: the host's side of `census.wgsl`.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use super::{Gpu, Launcher};
use crate::report::Result;
use crate::wgsl::layout::RESIDENT;

/// Other work on the GPU can only lower a count, so the highest of a few is taken.
const TRIES: usize = 3;

/// What each of the project's own pipelines has measured.
pub(super) type Residents = Mutex<HashMap<wgpu::ComputePipeline, u32>>;

impl Launcher {
    /// The count of a census that has just run.
    pub(crate) fn counted_residents(&self) -> u32 {
        self.state.word(RESIDENT)
    }
}

/// `count` runs a census of so many `workgroups`.
pub(crate) fn best_census(workgroups: u32, mut count: impl FnMut() -> Result<u32>) -> Result<u32> {
    let mut best = 1;
    for _ in 0..TRIES {
        best = best.max(count()?);
        if best >= workgroups {
            break;
        }
    }
    log::debug!("{best} of {workgroups} workgroups run at once");
    Ok(best)
}

impl Gpu {
    /// The resident workgroups of one of the project's own pipelines. Unless they are known, `measure` is called once.
    pub(crate) fn residents(
        &self,
        pipeline: &wgpu::ComputePipeline,
        measure: impl FnOnce() -> Result<u32>,
    ) -> Result<u32> {
        let measured = || self.residents.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&known) = measured().get(pipeline) {
            return Ok(known);
        }
        let count = measure()?;
        Ok(*measured().entry(pipeline.clone()).or_insert(count))
    }
}
