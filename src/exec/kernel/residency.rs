//! How many cores of a kernel run at once.

use std::sync::{Mutex, PoisonError};

use super::Kernel;
use super::bindings::Arguments;
use super::loaded::Loaded;
use crate::gpu::{Controls, Launch, Memory, best_census};
use crate::ir::Grid;
use crate::report::Result;
use crate::wgsl::layout::*;
use crate::wgsl::{Form, core_words};

/// Where there is nothing to take a census with.
const ASSUMED: u32 = 32;

/// What the censuses of a kernel have found. Each has only as many workgroups as the grid that it was for.
#[derive(Default)]
pub(super) struct Residency(Mutex<Count>);

#[derive(Clone, Copy, Default)]
struct Count {
    resident: u32,
    /// There were more workgroups than that.
    is_the_limit: bool,
}

impl Kernel {
    /// A number of cores that are resident together. It is exact as far as that matters for `grid`.
    pub(super) fn residents(&self, grid: Grid, arguments: &Arguments) -> Result<u32> {
        let (tuning, cores) = (&self.gpu.tuning, grid.cores());
        if let Some(known) = tuning.known_resident() {
            return Ok(known);
        }
        let count = || self.residency.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Count { resident, is_the_limit } = *count();
        let could_poll = self.interface.same_dispatch && self.form_for(grid, tuning.resident) == Form::General;
        if !could_poll || cores <= resident.max(1) || cores > tuning.resident || is_the_limit {
            return Ok(resident.max(1));
        }
        if arguments.own_groups().is_some() {
            return Ok(resident.max(ASSUMED));
        }
        let mut loaded = Loaded::new(&self.gpu, self.pipeline(Form::General, grid, Some(arguments))?, grid, arguments)?;
        // `bind` goes on to say what is wrong with the resources.
        if loaded.rehearse().is_err() {
            return Ok(1);
        }
        let mut memory = Memory::empty(&self.gpu)?;
        let resident = best_census(cores, || loaded.take_census(&mut memory))?;
        *count() = Count { resident, is_the_limit: resident < cores };
        Ok(resident)
    }
}

impl Loaded {
    /// Every core is taken to have returned, so none runs the user's code.
    fn take_census(&mut self, memory: &mut Memory) -> Result<u32> {
        let mut image = self.first_image();
        image[CENSUS_POLLS as usize] = self.gpu.tuning.census_polls;
        for record in image[CORES as usize..].chunks_mut(core_words(self.interface.notifies) as usize) {
            record[CORE_STATE as usize] = RETURN;
        }
        self.launcher.start(image, 0..0, self.new_tally());
        self.launcher.advance(&self.round, memory, &Controls::start(Launch::new()))?;
        Ok(self.launcher.counted_residents())
    }
}
