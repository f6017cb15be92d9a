//! The buffers that the interpreter binds beside the state and the memory, and the dispatches of its rounds.

use super::encode::Encoding;
use super::settings::Settings;
use super::variant::Entry;
use crate::gpu::{BINDING_ALIGNMENT, Dispatch, Gpu, Group, Memory, Part, Submitter, Workgroups, whole};
use crate::report::Result;
use crate::wgsl::layout::*;

pub(super) struct Bindings {
    /// The settings come before the code in this buffer, which saves a write.
    code: wgpu::Buffer,
    job_lists: wgpu::Buffer,
}

fn job_list_bytes(gpu: &Gpu) -> u64 {
    (u64::from(JOBS_FIRST + gpu.tuning.wide_workgroups * JOB_WORDS) * 4).next_multiple_of(BINDING_ALIGNMENT)
}

impl Bindings {
    /// Uploads a program, into the buffers of an `earlier` one if it fits.
    pub(super) fn upload(
        gpu: &Gpu,
        settings: Settings,
        instructions: &[Instruction],
        submitter: &mut Submitter,
        earlier: Option<Self>,
    ) -> Result<Self> {
        gpu.check_fits("the operations", size_of_val(instructions) as u64)?;
        let settings = Settings { job_list_words: job_list_bytes(gpu) as u32 / 4, ..settings };
        let mut bytes = bytemuck::bytes_of(&settings).to_vec();
        bytes.resize(BINDING_ALIGNMENT as usize, 0);
        bytes.extend_from_slice(bytemuck::cast_slice(instructions));
        let (code, job_lists) = earlier.map(|earlier| (earlier.code, earlier.job_lists)).unzip();
        gpu.guard(|| {
            let code = code.filter(|code| code.size() >= bytes.len() as u64);
            let code = code.unwrap_or_else(|| gpu.storage_buffer("coresync operations", bytes.len() as u64));
            submitter.write(&code, 0, &bytes)?;
            Ok(Self { code, job_lists: job_lists.unwrap_or_else(|| gpu.indirect_buffer(2 * job_list_bytes(gpu))) })
        })
    }

    /// Empties both lists, whatever a launch that was stopped has left in them.
    pub(super) fn clear_jobs(&self, gpu: &Gpu, submitter: &mut Submitter) -> Result<()> {
        let mut empty = [0u32; JOBS_FIRST as usize];
        // The dispatch's other two sides.
        empty[JOBS_WORKGROUPS as usize + 1..][..2].fill(1);
        let mut clear = |list| submitter.write(&self.job_lists, list, bytemuck::cast_slice(&empty));
        gpu.guard(|| clear(0).and_then(|()| clear(job_list_bytes(gpu))))
    }

    pub(super) fn dispatches(
        &self,
        gpu: &Gpu,
        encoding: &Encoding,
        state: &wgpu::Buffer,
        memory: &Memory,
    ) -> Result<Vec<Dispatch>> {
        let bind = |entry: Entry, pipeline, jobs: Part| {
            let (code, settings) =
                ((&self.code, BINDING_ALIGNMENT..self.code.size()), (&self.code, 0..BINDING_ALIGNMENT));
            let buffers = [whole(state), code, whole(memory.shared_block()), settings, jobs];
            gpu.guard(|| Ok(gpu.bind_buffers(pipeline, entry.bindings().iter().copied().zip(buffers))))
        };
        let (variant, entry) = (encoding.variant, encoding.variant.orchestration());
        let pipeline = variant.pipeline(gpu, entry)?;
        let groups = vec![Group::new(0, bind(entry, &pipeline, whole(&self.job_lists))?)];
        let mut dispatches =
            vec![Dispatch::new(pipeline.clone(), groups, Workgroups::Direct([encoding.workgroups, 1, 1]))];
        if variant.wide_transfers {
            let (pipeline, bytes) = (variant.pipeline(gpu, Entry::WideTransfer)?, job_list_bytes(gpu));
            // The device counts its dispatches from 1, so the first round fills the second list.
            let lists = [bytes, 0];
            let [even, odd] =
                lists.map(|list| bind(Entry::WideTransfer, &pipeline, (&self.job_lists, list..list + bytes)));
            let groups = vec![Group { odd: Some(odd?), ..Group::new(0, even?) }];
            dispatches.push(Dispatch::new(
                pipeline.clone(),
                groups,
                Workgroups::Alternating(self.job_lists.clone(), lists),
            ));
        }
        Ok(dispatches)
    }
}
