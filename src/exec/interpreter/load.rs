//! Chooses a program's workgroups, and puts it on the device.

use std::sync::Arc;

use bytemuck::Zeroable;

use super::bindings::Bindings;
use super::bulk::BulkQueue;
use super::encode::{Encoding, encode, user_threads};
use super::mapping::is_faster_in_one_workgroup;
use super::variant::Variant;
use super::{Machine, Options};
use crate::gpu::{Controls, Gpu, Handoff, Launch, Launcher, Memory, Round, Weight, best_census};
use crate::ir::{Declarations, Operation, PerThread};
use crate::limits;
use crate::report::{Error, Result};
use crate::wgsl::layout::Instruction;

impl Machine {
    /// Uploads the operations of every thread. Buffers and shaders of an `earlier` machine are reused.
    pub(crate) fn load(
        gpu: &Arc<Gpu>,
        declarations: &Declarations,
        operations: &PerThread<&[Operation]>,
        memory: &mut Memory,
        options: Options,
        earlier: Option<Self>,
    ) -> Result<Self> {
        let (handoff, tuning) = (gpu.adapter.resolve(options.handoff)?, &gpu.tuning);
        let mut workgroups = match options.workgroups.unwrap_or(tuning.workgroups) {
            0 => return Err(Error::invalid("at least one workgroup is needed")),
            most => most.min(user_threads(declarations, operations) as u32).min(limits::WORKGROUPS),
        };
        let (may_choose, same_dispatch) = (options.workgroups.is_none(), handoff == Handoff::SameDispatch);
        // Fewer workgroups may need another pipeline, of which fewer still are resident.
        loop {
            let (mut encoding, instructions) = encode(declarations, operations, memory, tuning, workgroups);
            encoding.variant.next_dispatch = encoding.variant.peers && !same_dispatch;
            earlier.iter().for_each(|earlier| encoding.variant.include(earlier.encoding.variant));
            let is_spread = encoding.variant.peers;
            if may_choose && is_spread && !same_dispatch && is_faster_in_one_workgroup(&encoding, &instructions, tuning)
            {
                workgroups = 1;
                continue;
            }
            let matters = is_spread && (may_choose || same_dispatch);
            let resident = if matters { Self::residents(gpu, encoding.variant, memory)? } else { workgroups };
            if may_choose && resident < workgroups {
                workgroups = resident;
                continue;
            }
            if same_dispatch && tuning.allows_polling(workgroups, resident) {
                (encoding.settings.spell, encoding.settings.patience) = (tuning.spell, tuning.patience);
                encoding.settings.reward = tuning.reward;
            }
            return Self::new(gpu, handoff, encoding, &instructions, memory, earlier);
        }
    }

    /// How many workgroups of this variant run at once.
    fn residents(gpu: &Arc<Gpu>, variant: Variant, memory: &mut Memory) -> Result<u32> {
        if let Some(known) = gpu.tuning.known_resident() {
            return Ok(known);
        }
        gpu.residents(&variant.pipeline(gpu, variant.orchestration())?, || {
            let mut census = Self::new(
                gpu,
                Handoff::Auto,
                Encoding::census(variant, &gpu.tuning),
                &[Zeroable::zeroed()],
                memory,
                None,
            )?;
            best_census(gpu.tuning.resident, || {
                census.start(&[], &[]);
                census.advance(memory, &Controls::start(Launch::new())).map(|_| census.launcher.counted_residents())
            })
        })
    }

    fn new(
        gpu: &Arc<Gpu>,
        handoff: Handoff,
        encoding: Encoding,
        instructions: &[Instruction],
        memory: &mut Memory,
        earlier: Option<Self>,
    ) -> Result<Self> {
        let (launcher, rest) = earlier.map(|earlier| (earlier.launcher, (earlier.bindings, earlier.bulk))).unzip();
        let ((bindings, bulk), state_bytes) = (rest.unzip(), encoding.image.len() as u64 * 4);
        let mut launcher = match launcher.filter(|launcher| launcher.state.buffer().size() >= state_bytes) {
            Some(launcher) => launcher,
            None => Launcher::new(gpu, state_bytes)?,
        };
        if encoding.variant.wide_transfers {
            launcher.start_slowly();
        }
        let bindings = Bindings::upload(gpu, encoding.settings, instructions, &mut memory.submitter, bindings)?;

        let ample_fuel = u64::from(gpu.tuning.fuel * Weight::Bounded.rounds_in_a_submit());
        let weight = if encoding.fuel <= ample_fuel { Weight::Light } else { Weight::Bounded };
        let round = Round { dispatches: Vec::new(), weight, wipes: Vec::new() };
        let bulk = bulk.unwrap_or_else(|| BulkQueue::new(gpu));
        let mut machine = Self { gpu: gpu.clone(), launcher, bindings, encoding, round, bulk, handoff };
        machine.bind(memory)?;
        Ok(machine)
    }
}
