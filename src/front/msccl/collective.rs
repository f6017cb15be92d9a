//! What each collective computes, in chunks.

use std::ops::Range;

use super::{Area, Placement, Schedule};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Collective {
    AllReduce,
    AllGather,
    ReduceScatter,
    AllToAll,
    /// It has no definition to compare with.
    Other,
}

impl Collective {
    pub(super) fn named(name: &str) -> Self {
        match &*name.to_ascii_lowercase() {
            "allreduce" => Self::AllReduce,
            "allgather" => Self::AllGather,
            "reducescatter" | "reduce_scatter" => Self::ReduceScatter,
            "alltoall" => Self::AllToAll,
            _ => Self::Other,
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::AllReduce => "allreduce",
            Self::AllGather => "allgather",
            Self::ReduceScatter => "reducescatter",
            Self::AllToAll => "alltoall",
            Self::Other => "custom collective (no definition to compare with)",
        }
    }

    /// Whether each rank has an equal share of the chunks.
    pub(super) fn divides_chunks(self) -> bool {
        matches!(self, Self::AllGather | Self::ReduceScatter | Self::AllToAll)
    }

    pub(super) fn reduces(self) -> bool {
        !matches!(self, Self::AllGather | Self::AllToAll)
    }
}

/// The sizes that a collective's definition depends on.
#[derive(Clone, Copy)]
pub(super) struct Geometry {
    pub collective: Collective,
    pub ranks: u32,
    pub chunks: u32,
}

impl Schedule {
    pub(super) fn geometry(&self) -> Geometry {
        Geometry { collective: self.collective, ranks: self.ranks.len() as u32, chunks: self.chunks }
    }
}

impl Geometry {
    fn share(self) -> u32 {
        self.chunks / self.ranks
    }

    /// The chunks of its buffer that a rank's input or output takes.
    pub(super) fn area(self, area: Area, rank: u32, placement: Placement) -> Range<u32> {
        match (self.collective, area) {
            (Collective::AllGather, Area::Input) | (Collective::ReduceScatter, Area::Output) => {
                let start = if placement == Placement::InPlace { rank * self.share() } else { 0 };
                start..start + self.share()
            }
            _ => 0..self.chunks,
        }
    }

    /// From this output chunk up to the one returned, the definition keeps its ranks.
    pub(super) fn same_ranks_until(self, chunk: u32) -> u32 {
        match self.collective {
            Collective::AllGather | Collective::AllToAll => (chunk / self.share() + 1) * self.share(),
            Collective::AllReduce | Collective::ReduceScatter | Collective::Other => self.chunks,
        }
    }

    /// An output chunk is the reduction of one input chunk over these ranks.
    pub(super) fn definition(self, rank: u32, chunk: u32) -> Option<(Range<u32>, u32)> {
        let owner = || chunk / self.share()..chunk / self.share() + 1;
        match self.collective {
            Collective::AllReduce => Some((0..self.ranks, chunk)),
            Collective::ReduceScatter => Some((0..self.ranks, rank * self.share() + chunk)),
            Collective::AllGather => Some((owner(), chunk % self.share())),
            Collective::AllToAll => Some((owner(), rank * self.share() + chunk % self.share())),
            Collective::Other => None,
        }
    }
}
