//! The kinds of finding.

use super::named_enum;

named_enum! {
    /// What a finding is about. A report lists causes before their usual effects.
    FindingKind as "kind of finding" {
        /// The input breaks a rule or a limit; nothing runs.
        Invalid = "invalid",
        /// No adapter, too little memory, a lost device, work cut short, or a launch that was stopped.
        Device = "device",
        /// A record met a notify that was still set, or may do so in some interleaving.
        LostRecord = "lost-record",
        /// Members of a barrier meet with different data or different names.
        BarrierMismatch = "barrier-mismatch",
        /// Threads are blocked and no timer is left.
        Deadlock = "deadlock",
        /// A wait's time ran out.
        Timeout = "timeout",
        /// All threads finished and a notify is still set.
        UnpairedRecord = "unpaired-record",
        /// Two threads touch the same element, one writing, with no order between them.
        Race = "race",
        /// An expectation, or a collective's definition, does not hold.
        WrongResult = "wrong-result",
        /// On a NeuronCore, two accesses are ordered only by barriers that name other buffers, or by `sendrecv`.
        BarrierScope = "barrier-scope",
        /// An element is read with no initial value and no write ordered before.
        UninitialisedRead = "uninitialised-read",
        /// Ranks of an all-reduce add in different orders, so floats may differ between them.
        ReductionOrder = "reduction-order",
        /// Something was not looked at, so the absence of other findings says nothing of it.
        NotExplored = "not-explored",
        /// A kernel indexes past the end of an array, a vector or a matrix.
        OutOfBounds = "out-of-bounds",
        /// Only some lanes of a workgroup may reach one of WGSL's own barriers.
        NonUniformBarrier = "non-uniform-barrier",
        /// An `atomicStore` has no order against another invocation's update of that word.
        LostUpdate = "lost-update",
        /// Only the timing of two host threads, which no call has declared, has kept a fault from happening.
        HostOrder = "host-order",
        /// Two cores' accesses have no order, but with these inputs either order gives the same bits.
        SameValueRace = "same-value-race",
        /// No runtime would load a schedule, or it would hang in one whose slots were not asked for.
        Runtime = "runtime",
        /// All threads can end while an asynchronous copy is still under way.
        UnawaitedCopy = "unawaited-copy",
    }
}

named_enum! {
    /// Whether a finding fails the program.
    Severity as "severity" {
        /// It does.
        Error = "error",
        /// It does not.
        Warning = "warning",
    }
}

impl FindingKind {
    /// Its place in a report. The order of declaration is public, so a new kind cannot go between others.
    pub(crate) fn rank(self) -> u8 {
        match self {
            Self::Invalid => 0,
            Self::Device => 1,
            Self::LostRecord => 2,
            Self::BarrierMismatch => 3,
            Self::Deadlock => 4,
            Self::Timeout => 5,
            Self::UnpairedRecord => 6,
            Self::Race => 7,
            Self::WrongResult => 8,
            Self::NotExplored => 9,
            Self::NonUniformBarrier => 10,
            Self::OutOfBounds => 11,
            Self::LostUpdate => 12,
            Self::HostOrder => 13,
            Self::BarrierScope => 14,
            Self::SameValueRace => 15,
            Self::UninitialisedRead => 16,
            Self::UnawaitedCopy => 17,
            Self::ReductionOrder => 18,
            Self::Runtime => 19,
        }
    }

    pub(crate) fn severity(self) -> Severity {
        match self {
            Self::Invalid
            | Self::Device
            | Self::LostRecord
            | Self::BarrierMismatch
            | Self::Deadlock
            | Self::Timeout
            | Self::UnpairedRecord
            | Self::Race
            | Self::WrongResult => Severity::Error,
            Self::NotExplored
            | Self::NonUniformBarrier
            | Self::OutOfBounds
            | Self::LostUpdate
            | Self::HostOrder
            | Self::BarrierScope
            | Self::SameValueRace
            | Self::UninitialisedRead
            | Self::Runtime
            | Self::UnawaitedCopy
            | Self::ReductionOrder => Severity::Warning,
        }
    }
}
