//! The shape of a kernel's launch.

use crate::limits;

/// The cores along x, y and z. They are numbered along x first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Grid([u32; 3]);

impl Grid {
    /// It may be empty.
    pub(crate) fn new(sides: [u32; 3]) -> Result<Self, String> {
        match sides.into_iter().map(u128::from).product::<u128>() {
            cores if cores > limits::CORES.into() => {
                Err(format!("{cores} cores pass the limit of {} for a kernel", limits::CORES))
            }
            0 => Ok(Self([0; 3])),
            _ => Ok(Self(sides)),
        }
    }

    pub(crate) fn sides(self) -> [u32; 3] {
        self.0
    }

    pub(crate) fn cores(self) -> u32 {
        self.0.into_iter().product()
    }
}
