//! Pipelines whose `num_chunks` is less than a transfer in them has. Their rounds may end before its operands do, but
//! only at sizes at which the last round has too little room to spare.

use super::unroll::rounds;
use super::{Block, Effect, Operation, Plan, Share};
use crate::report::{Finding, FindingKind};
use crate::source::Origin;
use crate::wording::counted;

/// One such transfer.
pub(super) struct Shortfall {
    pub pipeline: Origin,
    transfer: Origin,
    alignment: u64,
    unit: u64,
    pipeline_chunks: u32,
    chunks: u32,
    share: Share,
}

impl Shortfall {
    fn rounds(&self, size: u64) -> u64 {
        rounds(self.unit, self.pipeline_chunks, size.saturating_mul(self.alignment))
    }

    /// A size is the alignment units of a chunk.
    fn shows_at(&self, size: u64) -> bool {
        let run = self.share.of(size.saturating_mul(self.chunks.into()));
        (run.end - run.start).saturating_mul(self.alignment) > self.rounds(size).saturating_mul(self.unit)
    }

    /// A small size from `least` to `most` at which it shows, if there is any.
    pub(super) fn size(&self, least: u64, most: u64) -> Option<u64> {
        // Of the sizes with as many rounds, the largest has the least room to spare.
        let fullest = |size: u64| {
            let covered = self.rounds(size).saturating_mul(self.unit) / self.alignment;
            covered.checked_div(self.pipeline_chunks.into()).unwrap_or(size).clamp(size, most)
        };
        // That room is under `pipeline_chunks`, and the excess grows by one with every `runs` sizes.
        let enough = (self.pipeline_chunks as usize + 2) * self.share.runs as usize;
        let sizes = std::iter::successors(Some(fullest(least)), |&size| (size < most).then(|| fullest(size + 1)));
        sizes.take(enough).find(|&size| self.shows_at(size))
    }

    /// What two have in common that show at the same sizes.
    pub(super) fn key(&self) -> impl Eq + std::hash::Hash + use<> {
        (self.unit, self.pipeline_chunks, self.chunks, self.share.run, self.share.runs)
    }
}

impl Plan {
    pub(super) fn shortfalls(&self) -> Vec<Shortfall> {
        let mut all = Vec::new();
        for (effect, pipeline) in self.blocks().flat_map(Block::effects) {
            let &Effect::Pipeline { unit, chunks: pipeline_chunks, ref body } = effect else { continue };
            for &Operation { ref effects, origin, .. } in body {
                for effect in effects {
                    if let &Effect::Transfer(ref transfer, share) = effect
                        && !transfer.has_packets()
                        && u64::from(transfer.chunks) > u64::from(pipeline_chunks) * u64::from(share.runs)
                    {
                        let (alignment, chunks) = (self.alignment, transfer.chunks);
                        all.push(Shortfall {
                            pipeline,
                            transfer: origin,
                            alignment,
                            unit,
                            pipeline_chunks,
                            chunks,
                            share,
                        });
                    }
                }
            }
        }
        all
    }

    pub(super) fn shortfall_at(&self, chunk_bytes: u64) -> Option<Shortfall> {
        self.shortfalls().into_iter().find(|shortfall| shortfall.shows_at(chunk_bytes / self.alignment))
    }

    /// Points a finding that a shortfall can cause at its pipeline.
    pub(super) fn blame(&self, shortfall: &Shortfall, finding: Finding) -> Finding {
        if !matches!(finding.kind(), FindingKind::WrongResult | FindingKind::UninitialisedRead) {
            return finding;
        }
        let Shortfall { pipeline_chunks, chunks, share: Share { runs, .. }, .. } = *shortfall;
        let shared = if runs > 1 { format!(", shared by {runs} blocks") } else { String::new() };
        let [pipeline, transfer] =
            [shortfall.pipeline, shortfall.transfer].map(|origin| origin.place(Some(&self.source)));
        finding
            .at(pipeline, format!("this has rounds for {}", counted(pipeline_chunks, "chunk")))
            .at(transfer, format!("but this has {chunks}{shared}"))
            .with_help("the pipeline ends before the operation has moved all its data: raise `num_chunks`")
    }
}
