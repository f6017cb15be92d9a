//! What each collective computes, in chunks.

use std::ops::Range;

use super::Placement;
use super::areas::Area;
use crate::wording::counted;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Collective {
    AllReduce,
    AllGather,
    ReduceScatter,
    AllToAll,
    Reduce,
    Broadcast,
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
            "reduce" => Self::Reduce,
            "broadcast" => Self::Broadcast,
            _ => Self::Other,
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::AllReduce => "allreduce",
            Self::AllGather => "allgather",
            Self::ReduceScatter => "reducescatter",
            Self::AllToAll => "alltoall",
            Self::Reduce => "reduce",
            Self::Broadcast => "broadcast",
            Self::Other => "custom collective (no definition to compare with)",
        }
    }

    /// Whether each rank has an equal share of the chunks.
    pub(super) fn divides_chunks(self) -> bool {
        matches!(self, Self::AllGather | Self::ReduceScatter | Self::AllToAll)
    }

    pub(super) fn reduces(self) -> bool {
        !matches!(self, Self::AllGather | Self::AllToAll | Self::Broadcast)
    }

    pub(super) fn has_root(self) -> bool {
        matches!(self, Self::Reduce | Self::Broadcast)
    }
}

/// The sizes that a collective's definition depends on.
#[derive(Clone, Copy)]
pub(super) struct Geometry {
    pub collective: Collective,
    pub ranks: u32,
    pub chunks: u32,
    /// A collective that has a root defines no output until this is known.
    pub root: Option<u32>,
}

impl Geometry {
    fn share(self) -> u32 {
        self.chunks / self.ranks
    }

    pub(super) fn allow_root(self) -> Result<(), String> {
        match self.root {
            Some(_) if !self.collective.has_root() => {
                Err(format!("only reduce and broadcast have a root, and this is {}", self.collective.name()))
            }
            Some(root) if root >= self.ranks => {
                Err(format!("the root is {root}, but the schedule has {}", counted(self.ranks, "rank")))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn input_and_output_chunks(self) -> [u32; 2] {
        [Area::Input, Area::Output].map(|area| self.area(area, 0, Placement::OutOfPlace).end)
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
            Collective::AllReduce
            | Collective::ReduceScatter
            | Collective::Reduce
            | Collective::Broadcast
            | Collective::Other => self.chunks,
        }
    }

    /// An output chunk is the reduction of one input chunk over these ranks. `None` if the rank's output may hold anything.
    pub(super) fn definition(self, rank: u32, chunk: u32) -> Option<(Range<u32>, u32)> {
        let owner = || chunk / self.share()..chunk / self.share() + 1;
        match self.collective {
            Collective::AllReduce => Some((0..self.ranks, chunk)),
            Collective::ReduceScatter => Some((0..self.ranks, rank * self.share() + chunk)),
            Collective::AllGather => Some((owner(), chunk % self.share())),
            Collective::AllToAll => Some((owner(), rank * self.share() + chunk % self.share())),
            Collective::Reduce => (self.root == Some(rank)).then_some((0..self.ranks, chunk)),
            Collective::Broadcast => self.root.map(|root| (root..root + 1, chunk)),
            Collective::Other => None,
        }
    }
}
