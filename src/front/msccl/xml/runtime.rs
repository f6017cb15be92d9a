//! The libraries that run schedules, and the FIFOs that each gives a protocol.

use crate::report::named_enum;

named_enum! {
    /// A library that loads and runs XML schedules.
    Runtime as "runtime" {
        /// Microsoft's MSCCL.
        Msccl = "msccl",
        /// AMD's RCCL.
        Rccl = "rccl",
    }
}

named_enum! {
    /// How messages travel.
    Protocol as "protocol" {
        Simple = "Simple",
        Ll = "LL",
        Ll128 = "LL128",
    }
}

impl Runtime {
    pub(super) fn title(self) -> &'static str {
        match self {
            Self::Msccl => "MSCCL",
            Self::Rccl => "RCCL",
        }
    }
}

impl Protocol {
    /// The messages that a FIFO holds.
    pub(super) fn slots(self) -> u32 {
        match self {
            Self::Simple => 2,
            Self::Ll | Self::Ll128 => 8,
        }
    }

    pub(super) fn slot_bytes(self, runtime: Runtime) -> u64 {
        match (self, runtime) {
            (Self::Simple, _) => 2 << 20,
            (Self::Ll, Runtime::Msccl) => 32 << 10,
            (Self::Ll, Runtime::Rccl) => 16 << 10,
            (Self::Ll128, Runtime::Msccl) => 576_000,
            (Self::Ll128, Runtime::Rccl) => 50_176,
        }
    }
}
