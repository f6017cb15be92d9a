//! Pipelines whose `num_chunks` is less than a transfer in them has. Their rounds may end before its operands do, but
//! only at sizes at which the last round has too little room to spare.

use super::unroll::Piped;
use super::{Operand, Plan};
use crate::front::msccl::Placement;
use crate::front::msccl::areas::Area;
use crate::source::Origin;

/// One such transfer.
pub(super) struct Shortfall<'a> {
    piped: Piped<'a>,
    alignment: u64,
}

impl Shortfall<'_> {
    /// The alignment units that the rounds have room for. A size is those of a chunk.
    fn room(&self, size: u64) -> u64 {
        let pipeline = self.piped.pipeline;
        pipeline.rounds(size.saturating_mul(self.alignment)).saturating_mul(pipeline.unit) / self.alignment
    }

    fn shows_at(&self, size: u64) -> bool {
        let run = self.piped.share.of(size.saturating_mul(self.piped.transfer.chunks.into()));
        run.end - run.start > self.room(size)
    }

    /// A small size from `least` to `most` at which it shows, if there is any.
    pub(super) fn size(&self, least: u64, most: u64) -> Option<u64> {
        let (chunks, share) = (self.piped.pipeline.chunks, self.piped.share);
        // Of the sizes with as many rounds, the largest has the least room to spare.
        let fullest = |size: u64| self.room(size).checked_div(chunks.into()).unwrap_or(size).clamp(size, most);
        // That is under `chunks`, and the excess grows by one with every `runs` sizes.
        let enough = (chunks as usize + 2) * share.runs as usize;
        let sizes = std::iter::successors(Some(fullest(least)), |&size| (size < most).then(|| fullest(size + 1)));
        sizes.take(enough).find(|&size| self.shows_at(size))
    }

    /// What two have in common that show at the same sizes.
    pub(super) fn key(&self) -> (u64, [u32; 4]) {
        let Piped { pipeline, transfer, share, .. } = self.piped;
        (pipeline.unit, [pipeline.chunks, transfer.chunks, share.run, share.runs])
    }
}

impl Plan {
    pub(super) fn shortfalls(&self) -> impl Iterator<Item = Shortfall<'_>> {
        let is_short = |Piped { pipeline, transfer, share, .. }: &Piped| {
            u64::from(transfer.chunks) > u64::from(pipeline.chunks) * u64::from(share.runs)
        };
        self.piped_transfers().filter(is_short).map(|piped| Shortfall { piped, alignment: self.alignment })
    }

    /// The transfers that are cut short at this size.
    pub(super) fn cut_short(&self, chunk_bytes: u64) -> Vec<Piped<'_>> {
        let showing = self.shortfalls().filter(|shortfall| shortfall.shows_at(chunk_bytes / self.alignment));
        showing.map(|shortfall| shortfall.piped).collect()
    }

    /// The pipeline that is likeliest to have spoilt a chunk of a rank's output, or any chunk, and what to say there.
    pub(super) fn suspect(&self, cut_short: &[Piped], rank: u32, chunk: Option<u32>) -> Option<(Origin, &'static str)> {
        let start = |area| self.geometry.area(area, rank, self.placement).start;
        let is_output = |area| area == Area::Output || area == Area::Input && self.placement == Placement::InPlace;
        let writing = |test: &dyn Fn(&Operand, u32) -> bool| {
            let writes =
                |Piped { transfer, .. }: &&Piped| transfer.destinations.iter().any(|to| test(to, transfer.chunks));
            cut_short.iter().find(writes).map(|piped| piped.origin)
        };
        let direct = writing(&|to, chunks| {
            let holds = |chunk| {
                let first = start(to.area) + to.index;
                (first..first + chunks).contains(&(start(Area::Output) + chunk))
            };
            to.rank == rank && is_output(to.area) && chunk.is_none_or(holds)
        });
        if let Some(pipeline) = direct {
            return Some((pipeline, "this ends before its operands do: raise `num_chunks`"));
        }
        let staged = writing(&|to, _| to.rank == rank && !is_output(to.area))
            .or_else(|| writing(&|to, _| !is_output(to.area)))?;
        Some((staged, "this may be the cause: it ends before its operands do, so raise `num_chunks`"))
    }
}
