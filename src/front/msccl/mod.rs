//! MSCCL and RCCL XML schedules. `docs/schedules.md` gives their meaning.

mod collective;
mod inputs;
mod links;
mod lower;
mod proof;
mod sizes;
mod sweep;
mod terms;
mod work;
mod xml;

use std::path::Path;
use std::sync::Arc;

use self::collective::Collective;
use self::inputs::Inputs;
use crate::ir::{ElementType, Operator, Program};
use crate::report::{Error, Finding, FindingKind, Result, named_enum};
use crate::source::{Origin, Source};
use crate::wording::{byte_size, counted};

const DEFAULT_CHUNK_ELEMENTS: u64 = 16;
/// With no size given, chunks grow only while the buffers stay below this, and shrink if the steps would move more.
const DEFAULT_BYTES_HELD: u64 = 64 << 20;
const DEFAULT_BYTES_MOVED: u64 = 256 << 20;
const MOST_CHUNKS_IN_A_MESSAGE: u64 = 71;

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
    size: Option<u64>,
    element_type: ElementType,
    operator: Operator,
    placement: Option<Placement>,
}

impl Default for Call {
    fn default() -> Self {
        Self { size: None, element_type: ElementType::F32, operator: Operator::Sum, placement: None }
    }
}

impl Call {
    /// An `f32` sum in the first placement that the schedule declares. A chunk has 16 elements, or as many
    /// as it takes to show a missing term.
    pub fn new() -> Self {
        Self::default()
    }

    /// The bytes of the larger of the input and the output. A chunk is rounded down to whole elements.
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
}

/// A collective algorithm for some number of ranks.
pub struct Schedule {
    source: Arc<Source>,
    origin: Origin,
    collective: Collective,
    /// `nchunksperloop`.
    chunks: u32,
    /// The messages that a FIFO holds, and the bytes of each.
    slots: u32,
    slot_bytes: u64,
    placements: Vec<Placement>,
    sizes: std::ops::RangeInclusive<u64>,
    ranks: Vec<Rank>,
}

#[derive(Default)]
struct Rank {
    scratch_chunks: u32,
    blocks: Vec<Block>,
    origin: Option<Origin>,
}

/// A `tb`.
struct Block {
    id: u32,
    send: Option<u32>,
    receive: Option<u32>,
    channel: u32,
    steps: Vec<Step>,
    origin: Origin,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Area {
    Input,
    Output,
    Scratch,
}

#[derive(Clone, Copy)]
struct Operand {
    area: Area,
    offset: u32,
}

impl Operand {
    fn is_scratch(self) -> bool {
        self.area == Area::Scratch
    }
}

/// A step computes a value from its operands and its incoming message, then stores or sends it.
struct Step {
    receives: bool,
    sends: bool,
    /// `re`: the old destination is part of the value.
    accumulates: bool,
    src: Option<Operand>,
    dst: Option<Operand>,
    count: u32,
    /// A thread block's id, and a position in it.
    dependency: Option<(u32, u32)>,
    has_dependants: bool,
    origin: Origin,
}

/// A call with every choice made.
#[derive(Clone, Copy)]
struct Plan {
    placement: Placement,
    element_type: ElementType,
    operator: Operator,
    chunk_elements: u64,
    chunks_in_a_message: u32,
}

impl Schedule {
    /// Reads a file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        xml::parse(Source::read(path.as_ref())?)
    }

    /// Reads text that findings call `name`.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        xml::parse(Source::from_text(name, text)?)
    }

    /// The schedule as ordinary threads, with inputs that differ on every rank, and the collective's
    /// definition as its expectation.
    ///
    /// Its buffers are `rank0.input`, `rank0.output` and so on; in place, `rank0.data`.
    pub fn lower(&self, call: Call) -> Result<Program> {
        let plan = self.plan(call)?;
        Ok(lower::lower(self, plan, Inputs::new(self.geometry(), plan).caveat(self))?.program)
    }

    /// Says in a few words what [`lower`](Self::lower) makes of the call.
    pub fn describe(&self, call: Call) -> Result<String> {
        let Plan { placement, element_type, chunk_elements, .. } = self.plan(call)?;
        let size = byte_size(self.size_of(chunk_elements, element_type));
        Ok(format!("{}, {size} of {element_type}, {placement}", self.title()))
    }

    fn title(&self) -> String {
        format!("{} on {}", self.collective.name(), counted(self.ranks.len(), "rank"))
    }

    fn plan(&self, call: Call) -> Result<Plan> {
        let Call { size, element_type, operator, placement } = call;
        let placement = placement.unwrap_or(self.placements[0]);
        if !self.placements.contains(&placement) {
            let message = format!("the schedule runs only {}, not {placement}", self.placements[0]);
            return Err(self.invalid(message, self.origin));
        }
        let smallest = self.size_of(1, element_type);
        let chunk_elements = size.map_or_else(|| self.default_chunk_elements(call), |size| size / smallest);
        if chunk_elements == 0 {
            let chunks = counted(self.chunks, "chunk");
            let message =
                format!("the size is too small for {chunks} of {element_type}; the least is {}", byte_size(smallest));
            return Err(self.invalid(message, self.origin));
        }
        let chunks_in_a_message = self.chunks_in_a_message(chunk_elements, element_type);
        Ok(Plan { placement, element_type, operator, chunk_elements, chunks_in_a_message })
    }

    fn default_chunk_elements(&self, Call { element_type, operator, .. }: Call) -> u64 {
        let most = |bytes: u64, chunks: u64| bytes / element_type.size() as u64 / chunks.max(1);
        let revealing = inputs::period(self.geometry(), element_type, operator);
        let wanted = DEFAULT_CHUNK_ELEMENTS.max(revealing.min(most(DEFAULT_BYTES_HELD, self.chunks_held())));
        wanted.min(most(DEFAULT_BYTES_MOVED, self.chunks_moved())).max(1)
    }

    fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.ranks.iter().flat_map(|rank| &rank.blocks)
    }

    fn size_of(&self, chunk_elements: u64, element_type: ElementType) -> u64 {
        chunk_elements.saturating_mul(u64::from(self.chunks) * element_type.size() as u64)
    }

    fn chunks_in_a_message(&self, chunk_elements: u64, element_type: ElementType) -> u32 {
        (self.slot_bytes / element_type.size() as u64 / chunk_elements).clamp(1, MOST_CHUNKS_IN_A_MESSAGE) as u32
    }

    fn finding(&self, kind: FindingKind, message: String, origin: Origin, label: &str) -> Finding {
        Finding::new(kind, message).at(origin.place(Some(&self.source)), label)
    }

    fn invalid(&self, message: String, origin: Origin) -> Error {
        self.finding(FindingKind::Invalid, message, origin, "").into()
    }
}

impl std::fmt::Debug for Schedule {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Schedule").field("file", &self.source.name).finish_non_exhaustive()
    }
}
