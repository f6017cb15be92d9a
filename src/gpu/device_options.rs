//! Choices for opening a device.

use super::{Adapter, Tuning};
use crate::limits;
use crate::report::{Error, Result};
use crate::wording::quoted;

/// An empty one counts as unset.
fn variable(name: &str) -> Option<String> {
    Some(std::env::var_os(name)?.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
}

/// How to open a [`Device`](crate::Device). No option changes the result of a correct program.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DeviceOptions {
    pub(super) adapter: Option<wgpu::AdapterInfo>,
    resident: Option<u32>,
    polling: Option<bool>,
}

impl DeviceOptions {
    /// The first adapter, with the defaults for its kind. What is not chosen here [`Device::open_with`](crate::Device::open_with)
    /// takes from `CORESYNC_ADAPTER`, `CORESYNC_RESIDENT` and `CORESYNC_POLLING`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Opens this one of [`Adapter::list`].
    pub fn adapter(self, adapter: &Adapter) -> Self {
        Self { adapter: Some(adapter.info().clone()), ..self }
    }

    /// Says how many workgroups run at once, which on a GPU is otherwise measured. Programs then get up to so many by default, and
    /// so many cores of a kernel wait for each other within a dispatch. A wrong number costs only time.
    pub fn resident(self, workgroups: u32) -> Self {
        Self { resident: Some(workgroups), ..self }
    }

    /// With `false` no workgroup waits for another within a dispatch, and so none spins.
    pub fn polling(self, polls: bool) -> Self {
        Self { polling: Some(polls), ..self }
    }

    /// Takes what has not been chosen from the environment.
    pub(super) fn completed(&self) -> Result<Self> {
        let mut options = self.clone();
        if let Some(choice) = variable("CORESYNC_ADAPTER").filter(|_| self.adapter.is_none()) {
            options = options.adapter(&Adapter::find(&choice)?);
        }
        let refuse =
            |name, expected, found: &str| Error::invalid(format!("{name} must be {expected}, not {}", quoted(found)));
        if let Some(count) = variable("CORESYNC_RESIDENT").filter(|_| self.resident.is_none()) {
            let resident = count.parse().ok().filter(|count| (1..=limits::WORKGROUPS).contains(count));
            let expected = format!("a number from 1 to {}", limits::WORKGROUPS);
            options.resident = Some(resident.ok_or_else(|| refuse("CORESYNC_RESIDENT", expected, &count))?);
        }
        match variable("CORESYNC_POLLING").filter(|_| self.polling.is_none()).as_deref() {
            None => Ok(options),
            Some(switch @ ("0" | "1")) => Ok(options.polling(switch == "1")),
            Some(other) => Err(refuse("CORESYNC_POLLING", "0 or 1".to_owned(), other)),
        }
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
        Ok(if self.polling == Some(false) { Tuning { patience: 0, ..tuning } } else { tuning })
    }
}
