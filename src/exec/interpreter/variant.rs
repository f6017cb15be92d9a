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
    pub delays: bool,
    pub small_transfers: bool,
    pub wide_transfers: bool,
    pub strided_transfers: bool,
    pub narrow: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Entry {
    Orchestrate,
    WideTransfer,
}

impl Entry {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Orchestrate => "orchestrate",
            Self::WideTransfer => "wide_transfer",
        }
    }

    /// The bindings of the state, the code and the memory.
    pub(crate) fn bindings(self) -> [u32; 3] {
        match self {
            Self::Orchestrate => [0, 1, 2],
            Self::WideTransfer => [0, 1, 3],
        }
    }
}

impl Variant {
    pub(crate) fn module(self, shaders: &Shaders) -> Result<naga::Module> {
        let parsed = naga::front::wgsl::parse_str(&shaders.interpreter);
        let mut module = parsed.map_err(|error| Error::Backend(error.emit_to_string(&shaders.interpreter)))?;
        if self.peers && !self.next_dispatch {
            make_coherent(&mut module);
        }
        Ok(module)
    }

    pub(crate) fn overrides(self, tuning: &Tuning) -> Vec<(&'static str, f64)> {
        vec![
            ("CORESYNC_NEXT_DISPATCH", self.next_dispatch.into()),
            ("PEERS", self.peers.into()),
            ("POLLING", self.polling.into()),
            ("USES_NOTIFIES", self.notifies.into()),
            ("USES_BARRIERS", self.barriers.into()),
            ("USES_DELAYS", self.delays.into()),
            ("USES_SMALL_TRANSFERS", self.small_transfers.into()),
            ("USES_WIDE_TRANSFERS", self.wide_transfers.into()),
            ("USES_STRIDED_TRANSFERS", self.strided_transfers.into()),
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
            Entry::Orchestrate => self,
            Entry::WideTransfer => Self { narrow: self.narrow, ..Self::default() },
        };
        gpu.cached_pipeline(entry.name(), &variant.overrides(&gpu.tuning), || variant.module(&gpu.shaders))
    }
}
