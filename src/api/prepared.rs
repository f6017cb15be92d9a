//! A program on the device, with its inputs and its expectations.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::expectations::judge;
use super::{Checked, check};
use crate::exec::{BoundKernel, Machine, Options, Outcome, launch_program, place_program, prepare_kernel};
use crate::gpu::{Gpu, Launch, Memory};
use crate::ir::{Buffer, BufferDecl, BufferIdx, Element, PerThread, Program, Region, Slice, Values};
use crate::report::{Error, Result};
use crate::wording::counted;

/// A compiled and uploaded [`Program`]. Launching it again compiles nothing.
pub struct Prepared {
    program: Program,
    runner: Runner,
    memory: Memory,
    /// Buffers whose initial values the caller has replaced.
    inputs: BTreeMap<BufferIdx, BufferDecl>,
    /// Buffers whose initial values are not on the device yet.
    stale: BTreeSet<BufferIdx>,
    /// Buffers that a launch may change.
    pub(super) written: BTreeSet<BufferIdx>,
    launched: bool,
}

enum Runner {
    Threads(Box<Machine>),
    Kernel(Box<BoundKernel>),
}

impl Prepared {
    pub(super) fn new(gpu: &Arc<Gpu>, program: &Program, options: Options) -> Result<Self> {
        let model = &program.0;
        let buffers = &model.declarations.buffers;
        let (runner, memory, written) = if let Some(kernel) = &model.kernel {
            let memory = Memory::in_separate_blocks(gpu, &buffers.raw)?;
            let (kernel, written) = prepare_kernel(gpu, &model.declarations, kernel, &memory, options.handoff)?;
            (Runner::Kernel(Box::new(kernel)), memory, written.into_iter().collect())
        } else {
            let mut memory = place_program(gpu, model)?;
            let operations: PerThread<_> = model.operations.iter().map(Vec::as_slice).collect();
            let machine = Machine::load(gpu, &model.declarations, &operations, &mut memory, options, None)?;
            let written = model.operations.iter().flatten().filter_map(|operation| operation.action().written_buffer());
            (Runner::Threads(Box::new(machine)), memory, written.collect())
        };
        let stale =
            buffers.keys().filter(|&index| buffers[index].initial.is_some() || buffers[index].filler != 0).collect();
        Ok(Self { program: program.clone(), runner, memory, inputs: BTreeMap::new(), stale, written, launched: false })
    }

    /// The program that this was prepared from.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// Replaces a buffer's initial values, for the next launch and all later ones.
    pub fn set_input<T: Element>(&mut self, buffer: Buffer<T>, values: &[T]) -> Result<()> {
        let declarations = &self.program.0.declarations;
        let region = declarations.resolve(buffer).map_err(Error::invalid)?;
        if values.len() != buffer.count() {
            let (name, len) = (&declarations.buffers[region.buffer].name, counted(region.len, "element"));
            return Err(Error::invalid(format!("`{name}` has {len}, but the input has {}", values.len())));
        }
        self.replace_initial(region.buffer, Values::of(values));
        Ok(())
    }

    pub(crate) fn replace_initial(&mut self, buffer: BufferIdx, values: Values) {
        let mut declared = self.program.0.declarations.buffers[buffer].clone();
        declared.initialise(values);
        self.inputs.insert(buffer, declared);
        self.stale.insert(buffer);
    }

    /// Runs the program from its initial values until it finishes, hangs or times out.
    ///
    /// A fault of the program is a finding in the outcome; `Err` is for faults of the device.
    pub fn launch(&mut self) -> Result<Outcome> {
        self.launch_with(Launch::new())
    }

    /// As [`launch`](Self::launch), with a seed, a deadline or progress reports.
    pub fn launch_with(&mut self, launch: Launch<'_>) -> Result<Outcome> {
        self.begin(&launch)?;
        let model = &self.program.0;
        let mut outcome = match &mut self.runner {
            Runner::Threads(machine) => launch_program(model, machine, &mut self.memory, launch)?,
            Runner::Kernel(kernel) => kernel.launch_on(&mut self.memory, launch)?,
        };
        if outcome.is_finished() && !model.expectations.is_empty() {
            let mut findings: Vec<_> = outcome.report.into_iter().collect();
            for expectation in &model.expectations {
                findings.extend(judge(model, expectation, self.memory.read(expectation.region)?));
            }
            outcome.report = findings.into_iter().collect();
        }
        outcome.report = outcome.report.with_caveats(&model.caveats);
        Ok(outcome)
    }

    /// As [`Device::check`](crate::Device::check), on the inputs that were set. A kernel leaves the buffers as a
    /// launch would; its expectations are not judged.
    pub fn check_with(&mut self, launch: Launch<'_>) -> Result<Checked> {
        if self.program.is_kernel() {
            self.begin(&launch)?;
        }
        match &mut self.runner {
            Runner::Threads(_) => Ok(check(&self.program)),
            Runner::Kernel(kernel) => kernel.checked_on(&mut self.memory, launch),
        }
    }

    fn begin(&mut self, launch: &Launch<'_>) -> Result<()> {
        if launch.keep_data {
            self.upload()?
        } else {
            self.reset()?
        }
        self.launched = true;
        Ok(())
    }

    /// Puts the initial values in the buffers now, which the next launch then need not do.
    pub fn reset(&mut self) -> Result<()> {
        if std::mem::take(&mut self.launched) {
            self.stale.extend(&self.written);
        }
        self.upload()
    }

    fn upload(&mut self) -> Result<()> {
        let declared = &self.program.0.declarations.buffers;
        let current = |&index: &BufferIdx| (index, self.inputs.get(&index).unwrap_or(&declared[index]));
        self.memory.restore(self.stale.iter().map(current))?;
        self.stale.clear();
        Ok(())
    }

    /// Reads a buffer, or a range of one, as the last launch left it. That works after a hang too.
    pub fn read<T: Element>(&mut self, range: impl Into<Slice<T>>) -> Result<Vec<T>> {
        let region = self.program.0.declarations.resolve(range).map_err(Error::invalid)?;
        Ok(bytemuck::pod_collect_to_vec(self.read_packed(region)?))
    }

    pub(crate) fn read_packed(&mut self, region: Region) -> Result<&[u8]> {
        if !self.launched {
            self.upload()?;
        }
        self.memory.read(region)
    }
}

impl std::fmt::Debug for Prepared {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Prepared").field(&self.program).finish()
    }
}
