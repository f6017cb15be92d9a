//! MSCCL and RCCL XML schedules. `docs/schedules.md` gives their meaning.

mod collective;
mod element;
mod fingerprint;
mod inputs;
mod links;
mod loader;
mod lower;
mod numbering;
mod portability;
mod proof;
mod root;
mod runtime;
mod sizes;
mod sweep;
mod terms;
mod work;
mod xml;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use self::collective::Collective;
use self::inputs::Inputs;
use self::loader::Refusal;
use self::numbering::Surprise;
use self::runtime::Protocol;
pub use self::runtime::Runtime;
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
    runtime: Option<Runtime>,
    root: Option<u32>,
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

    /// The runtime whose slots and loader apply: a file that it would not load is invalid. With none the slots are
    /// MSCCL's, and a warning says if RCCL's would hang or if neither would load the file.
    pub fn runtime(self, runtime: Runtime) -> Self {
        Self { runtime: Some(runtime), ..self }
    }

    /// The root of a `reduce` or a `broadcast`. With none, [`Schedule::root`] finds it.
    pub fn root(self, rank: u32) -> Self {
        Self { root: Some(rank), ..self }
    }
}

/// A collective algorithm for some number of ranks.
pub struct Schedule {
    source: Arc<Source>,
    origin: Origin,
    collective: Collective,
    /// `nchunksperloop`.
    chunks: u32,
    protocol: Protocol,
    placements: Vec<Placement>,
    sizes: std::ops::RangeInclusive<u64>,
    ranks: Vec<Rank>,
    /// The runtimes that would not load the file.
    refusals: Vec<(Runtime, Refusal)>,
    /// Changes of `cnt` come first, in the order of their ranks.
    surprises: Vec<Surprise>,
    /// The roots found so far. A command asks for one several times.
    roots: Mutex<HashMap<root::Search, u32>>,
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
    /// A step's index is its number in the runtimes.
    steps: Vec<Step>,
    origin: Origin,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Area {
    Input,
    Output,
    Scratch,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Operand {
    area: Area,
    offset: u32,
}

/// A step computes a value from its operands and its incoming message, then stores or sends it.
struct Step {
    /// Among the steps of its `tb` in the file.
    position: u32,
    receives: bool,
    sends: bool,
    /// `re`: the old destination is part of the value.
    accumulates: bool,
    src: Option<Operand>,
    dst: Option<Operand>,
    count: u32,
    /// A thread block's id, and the number of a step in it.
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
    runtime: Runtime,
    root: Option<u32>,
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
        let plan = Plan { root: self.root(call)?, ..self.plan(call)? };
        self.allow_lowering(plan)?;
        let short_chunks = Inputs::new(self.geometry(plan.root), plan).caveat(self);
        let mut caveats = self.causes();
        caveats.extend([short_chunks, self.load_warning(), self.rccl_warning_of_run(call, plan)].into_iter().flatten());
        Ok(lower::lower(self, plan, caveats)?.program)
    }

    /// Says in a few words what [`lower`](Self::lower) makes of the call.
    pub fn describe(&self, call: Call) -> Result<String> {
        let Plan { placement, element_type, chunk_elements, .. } = self.plan(call)?;
        let size = byte_size(self.size_of(chunk_elements, element_type));
        Ok(format!("{}, {size} of {element_type}, {placement}", self.title(call)?))
    }

    fn title(&self, call: Call) -> Result<String> {
        let root = self.root(call)?.map_or(String::new(), |root| format!(" with root {root}"));
        let runtime = call.runtime.map_or(String::new(), |runtime| format!(" under {}", runtime.title()));
        Ok(format!("{} on {}{root}{runtime}", self.collective.name(), counted(self.ranks.len(), "rank")))
    }

    fn placements_of(&self, call: Call) -> Vec<Placement> {
        call.placement.map_or_else(|| self.placements.clone(), |placement| vec![placement])
    }

    /// Its root is only the call's own.
    fn plan(&self, call: Call) -> Result<Plan> {
        self.allow_loading(call)?;
        self.plan_for(call, call.runtime.unwrap_or(Runtime::Msccl))
    }

    fn plan_for(&self, call: Call, runtime: Runtime) -> Result<Plan> {
        let Call { size, element_type, operator, placement, root, .. } = call;
        self.geometry(root).allow_root().map_err(|message| self.invalid(message, self.origin))?;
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
        let chunks_in_a_message = self.chunks_in_a_message(chunk_elements, element_type, runtime);
        Ok(Plan { placement, element_type, operator, chunk_elements, chunks_in_a_message, runtime, root })
    }

    fn default_chunk_elements(&self, Call { element_type, operator, .. }: Call) -> u64 {
        let most = |bytes: u64, chunks: u64| bytes / element_type.size() as u64 / chunks.max(1);
        let revealing = inputs::period(self.geometry(None), element_type, operator);
        let wanted = DEFAULT_CHUNK_ELEMENTS.max(revealing.min(most(DEFAULT_BYTES_HELD, self.chunks_held())));
        wanted.min(most(DEFAULT_BYTES_MOVED, self.chunks_moved())).max(1)
    }

    fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.ranks.iter().flat_map(|rank| &rank.blocks)
    }

    fn size_of(&self, chunk_elements: u64, element_type: ElementType) -> u64 {
        chunk_elements.saturating_mul(u64::from(self.chunks) * element_type.size() as u64)
    }

    fn chunks_in_a_message(&self, chunk_elements: u64, element_type: ElementType, runtime: Runtime) -> u32 {
        (self.protocol.slot_bytes(runtime) / element_type.size() as u64 / chunk_elements)
            .clamp(1, MOST_CHUNKS_IN_A_MESSAGE) as u32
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
