//! Choices for opening a device.

use super::{Adapter, Tuning};
use crate::limits;
use crate::report::{Error, Result};

/// How to open a [`Device`](crate::Device). No option changes the result of a correct program.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DeviceOptions {
    pub(super) adapter: Option<wgpu::AdapterInfo>,
    resident: Option<u32>,
    never_polls: bool,
}

impl DeviceOptions {
    /// The first adapter, with the defaults for its kind.
    pub fn new() -> Self {
        Self::default()
    }

    /// Opens this one of [`Adapter::list`].
    pub fn adapter(self, adapter: &Adapter) -> Self {
        Self { adapter: Some(adapter.info().clone()), ..self }
    }

    /// Says how many workgroups run at once, which no API tells. Programs then get up to so many by default, and
    /// so many cores of a kernel wait for each other within a dispatch. A wrong number costs only time.
    pub fn resident(self, workgroups: u32) -> Self {
        Self { resident: Some(workgroups), ..self }
    }

    /// With `false` no workgroup waits for another within a dispatch, and so none spins.
    pub fn polling(self, polls: bool) -> Self {
        Self { never_polls: !polls, ..self }
    }

    pub(crate) fn tune(&self, tuning: Tuning) -> Result<Tuning> {
        let tuning = match self.resident {
            None => tuning,
            Some(resident @ 1..=limits::WORKGROUPS) => tuning.with_resident(resident),
            Some(other) => {
                return Err(Error::invalid(format!(
                    "the resident workgroups are 1 to {}, not {other}",
                    limits::WORKGROUPS
                )));
            }
        };
        Ok(if self.never_polls { Tuning { patience: 0, ..tuning } } else { tuning })
    }
}
