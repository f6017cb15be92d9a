//! Schedules of collectives: MSCCL's and RCCL's XML, and MSCCL++'s execution plans in JSON. `docs/schedules.md` and
//! `docs/plans.md` give their meaning.

mod areas;
mod call;
mod collective;
mod inputs;
mod plan;
mod proof;
mod sizes;
mod xml;

use std::path::Path;
use std::sync::Arc;

pub use self::call::{Call, Placement};
pub use self::xml::Runtime;
use crate::api::Checked;
use crate::gpu::Capacity;
use crate::ir::Program;
use crate::report::Result;
use crate::source::Source;

/// A collective algorithm for some number of ranks: an XML schedule, or an MSCCL++ plan.
pub struct Schedule {
    source: Arc<Source>,
    parsed: Parsed,
}

enum Parsed {
    Xml(Box<xml::Algorithm>),
    Plan(Box<plan::Plan>),
}

/// The methods of [`Schedule`] that each format has in its own way.
trait Format {
    fn lower(&self, call: Call) -> Result<Program>;
    fn describe(&self, call: Call) -> Result<String>;
    fn check(&self, call: Call) -> Result<Checked>;
    fn describe_check(&self, call: Call) -> Result<String>;
    fn root(&self, call: Call) -> Result<Option<u32>>;
    fn fit(&self, call: Call, capacity: Capacity) -> Result<sizes::Fit>;
}

impl Schedule {
    /// Reads a file. It is a plan if its name ends in `.json` or its text starts with `{`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(Source::read(path.as_ref())?)
    }

    /// Reads text that findings call `name`.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        Self::read(Source::from_text(name, text)?)
    }

    fn read(source: Arc<Source>) -> Result<Self> {
        let parsed = match source.name.to_lowercase().ends_with(".json") || source.text.trim_start().starts_with('{') {
            true => Parsed::Plan(plan::parse(&source)?.into()),
            false => Parsed::Xml(xml::parse(source.clone())?.into()),
        };
        Ok(Self { source, parsed })
    }

    fn format(&self) -> &dyn Format {
        match &self.parsed {
            Parsed::Xml(algorithm) => &**algorithm,
            Parsed::Plan(plan) => &**plan,
        }
    }

    /// The schedule as ordinary threads, with inputs that differ on every rank, and the collective's
    /// definition as its expectation.
    ///
    /// Its buffers are `rank0.input`, `rank0.output` and so on; in place, `rank0.data`.
    pub fn lower(&self, call: Call) -> Result<Program> {
        self.format().lower(call)
    }

    /// Says in a few words what [`lower`](Self::lower) makes of the call.
    pub fn describe(&self, call: Call) -> Result<String> {
        self.format().describe(call)
    }

    /// Finds deadlocks and races, and proves that every output chunk holds exactly the inputs that the
    /// collective defines. Unless `call` fixes them, it covers every declared placement, and the sizes that
    /// [`describe_check`](Self::describe_check) gives.
    pub fn check(&self, call: Call) -> Result<Checked> {
        self.format().check(call)
    }

    /// Says in a few words what [`check`](Self::check) covers for the call.
    pub fn describe_check(&self, call: Call) -> Result<String> {
        self.format().describe_check(call)
    }

    /// The root that [`lower`](Self::lower) and [`check`](Self::check) take for the call: its own, or else one for
    /// which the schedule is right, or else the nearest to that. `None` unless this is a `reduce` or a `broadcast`.
    pub fn root(&self, call: Call) -> Result<Option<u32>> {
        self.format().root(call)
    }
}

impl std::fmt::Debug for Schedule {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Schedule").field("file", &self.source.name).finish_non_exhaustive()
    }
}
