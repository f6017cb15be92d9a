//! The interpreter is compiled with only what a program uses.

use crate::gpu::{Gpu, Tuning};
use crate::report::{Error, Result};
use crate::wgsl::{Shaders, make_coherent};

/// The boolean overrides of the interpreter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Variant {
    pub peers: bool,
    pub polling: bool,
    pub next_dispatch: bool,
    pub notifies: bool,
    pub barriers: bool,
    pub counters: bool,
    pub waiter_lists: bool,
    pub async_copies: bool,
    pub delays: bool,
    pub small_transfers: bool,
    pub wide_transfers: bool,
    pub strided_transfers: bool,
    pub bulk_transfers: bool,
    pub narrow: bool,
    /// Some transfer of a thread's own workgroup is not of whole quads. This chooses the entry point.
    pub words: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Entry {
    OrchestrateWords,
    OrchestrateQuads,
    WideTransfer,
    BulkTransfer,
}

impl Entry {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::OrchestrateWords => "orchestrate_words",
            Self::OrchestrateQuads => "orchestrate_quads",
            Self::BulkTransfer => "bulk_transfer",
            Self::WideTransfer => "wide_transfer",
        }
    }

    /// The state's comes first, and then those of the code, the memory, the settings and the jobs. A bulk transfer has
    /// the destination, the piece and the source.
    pub(crate) fn bindings(self) -> &'static [u32] {
        match self {
            Self::OrchestrateWords => &[0, 1, 2, 4, 5],
            Self::OrchestrateQuads => &[0, 1, 3, 4, 5],
            Self::WideTransfer => &[0, 1, 3, 4, 6],
            Self::BulkTransfer => &[0, 3, 4, 5],
        }
    }
}

impl Variant {
    pub(crate) fn orchestration(self) -> Entry {
        if self.words { Entry::OrchestrateWords } else { Entry::OrchestrateQuads }
    }

    /// A stream settles on one shader this way, instead of compiling one for every mix.
    pub(super) fn include(&mut self, earlier: Self) {
        self.notifies |= earlier.notifies;
        self.barriers |= earlier.barriers;
        self.small_transfers |= earlier.small_transfers;
        self.bulk_transfers |= earlier.bulk_transfers;
        self.narrow |= earlier.narrow;
        self.words |= earlier.words;
    }

    pub(crate) fn module(self, entry: Entry, shaders: &Shaders) -> Result<naga::Module> {
        let wgsl = if entry == Entry::BulkTransfer { &shaders.bulk } else { &shaders.interpreter };
        let mut module =
            naga::front::wgsl::parse_str(wgsl).map_err(|error| Error::Backend(error.emit_to_string(wgsl)))?;
        if self.peers && !self.next_dispatch {
            make_coherent(&mut module);
        }
        Ok(module)
    }

    pub(crate) fn overrides(self, entry: Entry, tuning: &Tuning) -> Vec<(&'static str, f64)> {
        if entry == Entry::BulkTransfer {
            return vec![("NARROW", self.narrow.into()), ("WIDE_LANES", tuning.wide_lanes.into())];
        }
        vec![
            ("CORESYNC_NEXT_DISPATCH", self.next_dispatch.into()),
            ("PEERS", self.peers.into()),
            ("POLLING", self.polling.into()),
            ("USES_NOTIFIES", self.notifies.into()),
            ("USES_BARRIERS", self.barriers.into()),
            ("USES_COUNTERS", self.counters.into()),
            ("USES_WAITER_LISTS", self.waiter_lists.into()),
            ("USES_ASYNC_COPIES", self.async_copies.into()),
            ("USES_DELAYS", self.delays.into()),
            ("USES_SMALL_TRANSFERS", self.small_transfers.into()),
            ("USES_WIDE_TRANSFERS", self.wide_transfers.into()),
            ("USES_STRIDED_TRANSFERS", self.strided_transfers.into()),
            ("USES_BULK_TRANSFERS", self.bulk_transfers.into()),
            ("NARROW", self.narrow.into()),
            ("LANES", tuning.lanes.into()),
            ("FUEL", tuning.fuel.into()),
            ("WIDE_WORKGROUPS", tuning.wide_workgroups.into()),
            ("WIDE_LANES", tuning.wide_lanes.into()),
            ("WIDE_TRIPS", tuning.wide_trips.into()),
        ]
    }

    pub(super) fn pipeline(self, gpu: &Gpu, entry: Entry) -> Result<wgpu::ComputePipeline> {
        let variant = match entry {
            Entry::OrchestrateWords | Entry::OrchestrateQuads => self,
            Entry::WideTransfer | Entry::BulkTransfer => Self { narrow: self.narrow, ..Self::default() },
        };
        gpu.cached_pipeline(entry.name(), &variant.overrides(entry, &gpu.tuning), || {
            variant.module(entry, &gpu.shaders)
        })
    }
}
