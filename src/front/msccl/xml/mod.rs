//! MSCCL's and RCCL's XML schedules.

mod element;
mod fingerprint;
mod links;
mod loader;
mod lower;
mod numbering;
mod parse;
mod portability;
mod root;
mod runtime;
mod sizes;
mod sweep;
mod terms;
mod work;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use self::loader::Refusal;
use self::numbering::Surprise;
pub(super) use self::parse::parse;
use self::runtime::Protocol;
pub use self::runtime::Runtime;
use super::areas::Area;
use super::call::Case;
use super::collective::{Collective, Geometry};
use super::inputs::{Inputs, period};
use super::sizes::Fit;
use super::{Call, Format, Placement};
use crate::api::Checked;
use crate::gpu::Capacity;
use crate::ir::{ElementType, Operator, Program};
use crate::report::{Error, Finding, FindingKind, Result};
use crate::source::{Origin, Source};
use crate::wording::{byte_size, counted};

const MOST_CHUNKS_IN_A_MESSAGE: u64 = 71;

/// An `algo`.
pub(crate) struct Algorithm {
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
struct Setup {
    placement: Placement,
    element_type: ElementType,
    operator: Operator,
    chunk_elements: u64,
    chunks_in_a_message: u32,
    runtime: Runtime,
    root: Option<u32>,
}

impl Format for Algorithm {
    fn lower(&self, call: Call) -> Result<Program> {
        let setup = Setup { root: self.root(call)?, ..self.setup(call)? };
        self.allow_lowering(setup)?;
        let size_for = |elements| {
            self.runs_anywhere(self.resized(setup, elements)).then(|| self.size_of(elements, setup.element_type))
        };
        let needed = period(self.geometry(None), call.element_type, call.operator);
        let short_chunks =
            Inputs::new(self.case(setup)).caveat(needed, self.origin.place(Some(&self.source)), size_for);
        let mut caveats = self.causes();
        caveats
            .extend([short_chunks, self.load_warning(), self.rccl_warning_of_run(call, setup)].into_iter().flatten());
        Ok(lower::lower(self, setup, caveats)?.program)
    }

    fn describe(&self, call: Call) -> Result<String> {
        let Setup { placement, element_type, chunk_elements, .. } = self.setup(call)?;
        let size = byte_size(self.size_of(chunk_elements, element_type));
        Ok(format!("{}, {size} of {element_type}, {placement}", self.title(call)?))
    }

    fn check(&self, call: Call) -> Result<Checked> {
        self.sweep(call)
    }

    fn describe_check(&self, call: Call) -> Result<String> {
        self.describe_sweep(call)
    }

    fn root(&self, call: Call) -> Result<Option<u32>> {
        self.find_root(call)
    }

    fn fit(&self, call: Call, capacity: Capacity) -> Result<Fit> {
        let setup = self.setup(call)?;
        Ok(Fit {
            step: self.size_of(1, setup.element_type),
            wanted: setup.chunk_elements,
            largest: self.largest_that_fits(setup, capacity)?,
        })
    }
}

impl Algorithm {
    fn title(&self, call: Call) -> Result<String> {
        let root = self.root(call)?.map_or(String::new(), |root| format!(" with root {root}"));
        let runtime = call.runtime.map_or(String::new(), |runtime| format!(" under {}", runtime.title()));
        Ok(format!("{} on {}{root}{runtime}", self.collective.name(), counted(self.ranks.len(), "rank")))
    }

    fn placements_of(&self, call: Call) -> Vec<Placement> {
        call.placement.map_or_else(|| self.placements.clone(), |placement| vec![placement])
    }

    /// Its root is only the call's own.
    fn setup(&self, call: Call) -> Result<Setup> {
        self.allow_loading(call)?;
        self.setup_for(call, call.runtime.unwrap_or(Runtime::Msccl))
    }

    fn setup_for(&self, call: Call, runtime: Runtime) -> Result<Setup> {
        let Call { size, element_type, operator, root, .. } = call;
        self.geometry(root).allow_root().map_err(|message| self.invalid(message, self.origin))?;
        let placement = call.placement_among(&self.placements).map_err(|message| self.invalid(message, self.origin))?;
        let smallest = self.size_of(1, element_type);
        let revealing = period(self.geometry(None), element_type, operator);
        let default = || call.default_chunk_elements(revealing, self.chunks_held(), self.chunks_moved());
        let chunk_elements = size.map_or_else(default, |size| size / smallest);
        if chunk_elements == 0 {
            let chunks = counted(self.chunks, "chunk");
            let message =
                format!("the size is too small for {chunks} of {element_type}; the least is {}", byte_size(smallest));
            return Err(self.invalid(message, self.origin));
        }
        let chunks_in_a_message = self.chunks_in_a_message(chunk_elements, element_type, runtime);
        Ok(Setup { placement, element_type, operator, chunk_elements, chunks_in_a_message, runtime, root })
    }

    fn geometry(&self, root: Option<u32>) -> Geometry {
        Geometry { collective: self.collective, ranks: self.ranks.len() as u32, chunks: self.chunks, root }
    }

    fn case(&self, Setup { placement, element_type, operator, chunk_elements, root, .. }: Setup) -> Case {
        Case { geometry: self.geometry(root), placement, element_type, operator, chunk_elements }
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
