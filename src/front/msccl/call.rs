//! The call that a schedule serves, as the user gives it and with every choice made.

use super::Runtime;
use super::collective::Geometry;
use crate::ir::{ElementType, Operator};
use crate::report::named_enum;

const DEFAULT_CHUNK_ELEMENTS: u64 = 16;
/// With no size given, chunks grow only while the buffers stay below this, and shrink if the steps would move more.
const DEFAULT_BYTES_HELD: u64 = 64 << 20;
const DEFAULT_BYTES_MOVED: u64 = 256 << 20;

named_enum! {
    /// Whether the input and the output share memory.
    Placement as "placement" {
        /// They do.
        InPlace = "in place",
        /// They do not.
        OutOfPlace = "out of place",
    }
}

/// The call that a schedule is to serve.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Call {
    pub(super) size: Option<u64>,
    pub(super) element_type: ElementType,
    pub(super) operator: Operator,
    pub(super) placement: Option<Placement>,
    pub(super) runtime: Option<Runtime>,
    pub(super) root: Option<u32>,
}

impl Default for Call {
    fn default() -> Self {
        Self {
            size: None,
            element_type: ElementType::F32,
            operator: Operator::Sum,
            placement: None,
            runtime: None,
            root: None,
        }
    }
}

impl Call {
    /// An `f32` sum in the first placement that the schedule declares. A chunk has 16 elements, or as many
    /// as it takes to show a missing term.
    pub fn new() -> Self {
        Self::default()
    }

    /// The bytes of the larger of the input and the output. A chunk is rounded down to whole elements, or in
    /// a plan to its alignment.
    pub fn size(self, bytes: u64) -> Self {
        Self { size: Some(bytes), ..self }
    }

    /// The type of the elements.
    pub fn element_type(self, element_type: ElementType) -> Self {
        Self { element_type, ..self }
    }

    /// The operator of the reducing steps.
    pub fn operator(self, operator: Operator) -> Self {
        Self { operator, ..self }
    }

    /// The placement, which the schedule must declare.
    pub fn placement(self, placement: Placement) -> Self {
        Self { placement: Some(placement), ..self }
    }

    /// The runtime whose slots and loader apply: a file that it would not load is invalid. With none the slots are
    /// MSCCL's, and a warning says if RCCL's would hang or if neither would load the file. Only for XML.
    pub fn runtime(self, runtime: Runtime) -> Self {
        Self { runtime: Some(runtime), ..self }
    }

    /// The root of a `reduce` or a `broadcast`. With none, [`Schedule::root`](super::Schedule::root) finds it.
    pub fn root(self, rank: u32) -> Self {
        Self { root: Some(rank), ..self }
    }

    /// For a schedule that shows every term with `revealing` elements, whose buffers hold so many chunks, and whose
    /// steps move so many.
    pub(super) fn default_chunk_elements(self, revealing: u64, held: u64, moved: u64) -> u64 {
        let most = |bytes: u64, chunks: u64| bytes / self.element_type.size() as u64 / chunks.max(1);
        let wanted = DEFAULT_CHUNK_ELEMENTS.max(revealing.min(most(DEFAULT_BYTES_HELD, held)));
        wanted.min(most(DEFAULT_BYTES_MOVED, moved)).max(1)
    }

    /// The placement to run, of those that a schedule has `declared`.
    pub(super) fn placement_among(self, declared: &[Placement]) -> Result<Placement, String> {
        match self.placement.unwrap_or(declared[0]) {
            placement if declared.contains(&placement) => Ok(placement),
            placement => Err(format!("the schedule runs only {}, not {placement}", declared[0])),
        }
    }
}

/// All that a collective's buffers, inputs and results depend on.
#[derive(Clone, Copy)]
pub(super) struct Case {
    pub geometry: Geometry,
    pub placement: Placement,
    pub element_type: ElementType,
    pub operator: Operator,
    pub chunk_elements: u64,
}
