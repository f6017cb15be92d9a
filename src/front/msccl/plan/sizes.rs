//! Chooses the sizes that can make a difference to a plan. Here a size is the alignment units of a chunk.
//!
//! Only groups of blocks and pipelines cut chunks. A group's runs may be empty, even or uneven, and a pipeline may have
//! one round or many.

use std::collections::{BTreeSet, HashSet};

use super::memory::gcd;
use super::{Effect, Gpu, Plan, Transfer};
use crate::front::msccl::Call;
use crate::front::msccl::areas::Area;
use crate::report::{Finding, FindingKind, Result};
use crate::wording::byte_size;

const FEWEST_ROUNDS: u64 = 4;
/// The work of all sizes but the smallest: a few seconds.
const MOST_WORK: u64 = 1 << 21;
/// What a size costs however short the plan is.
const WORK_OF_A_SIZE: u64 = 1 << 10;

pub(super) struct Sizes {
    /// The bytes of a chunk, ascending.
    pub chunks: Vec<u64>,
    /// One stands for all.
    pub are_all: bool,
    /// The size above which scratch wraps, if the plan allows a larger.
    pub wraps_above: Option<u64>,
    pub caveat: Option<Finding>,
}

impl Plan {
    pub(super) fn sizes_to_check(&self, call: Call) -> Result<Sizes> {
        self.allow(call)?;
        let bytes = |units: u64| units.saturating_mul(self.alignment);
        let (cuts, wraps) = (self.cuts(), self.most_units_unwrapped());
        let asked = call.size.map(|size| self.chunk_bytes_of(size)).transpose()?;
        if cuts.is_empty() && self.pipelines().all(|(pipeline, _)| pipeline.chunks == 0) && wraps.is_none() {
            return Ok(Sizes { chunks: vec![bytes(2)], are_all: true, wraps_above: None, caveat: None });
        }
        if let Some(chunk_bytes) = asked {
            return Ok(Sizes { chunks: vec![chunk_bytes], are_all: false, wraps_above: None, caveat: None });
        }

        let step = self.size_of(self.alignment);
        let least = self.sizes.start().div_ceil(step).max(1);
        let declared = (self.sizes.end() / step).max(least);
        let for_pipelines = self.units_for_pipelines(least).into_iter().map(|size| size.clamp(least, declared));
        let mut wanted: Vec<_> = for_pipelines.chain(units_for_groups(&cuts, least, declared)).collect();
        let mut known = HashSet::new();
        let shortfalls = self.shortfalls().filter(|shortfall| known.insert(shortfall.key()));
        wanted.extend(shortfalls.filter_map(|shortfall| shortfall.size(least, declared)));
        // A plan that states its largest size is meant to work there.
        let wraps_within = wraps.map(|wraps| wraps.max(least)).filter(|&wraps| wraps < declared);
        wanted.extend(wraps_within.filter(|_| *self.sizes.end() < u64::MAX).map(|_| declared));
        wanted.sort_unstable();

        let most_bytes = self.most_chunk_bytes(self.checked_element_bytes());
        let (mut units, mut left_out, mut work) = (BTreeSet::from([least]), None, 0u64);
        for size in wanted {
            let unwrapped = size.min(wraps.unwrap_or(u64::MAX)).max(least);
            if !units.contains(&unwrapped) {
                work = work.saturating_add(self.work(bytes(unwrapped))).saturating_add(WORK_OF_A_SIZE);
                if work > MOST_WORK || bytes(unwrapped) > most_bytes {
                    left_out = Some(size);
                    break;
                }
                units.insert(unwrapped);
            }
            if unwrapped < size {
                left_out = Some(size);
                break;
            }
        }
        let caveat = left_out.map(|size| {
            let size = self.size_of(bytes(size));
            let message = format!(
                "the plan may act otherwise at {}, which was not checked: there scratch wraps, or the check is too long",
                byte_size(size)
            );
            self.finding(FindingKind::NotExplored, message, self.origin)
                .with_help(format!("check the sizes that you need, as with `--size {size}`"))
        });
        let caveat = caveat.or_else(|| self.range_caveat(self.size_of(bytes(least))));
        let wraps_above = wraps_within.map(|units| self.size_of(bytes(units)));
        Ok(Sizes { chunks: units.into_iter().map(bytes).collect(), are_all: false, wraps_above, caveat })
    }

    /// Says so if the smallest size that is checked lies beyond those that the plan allows.
    fn range_caveat(&self, smallest: u64) -> Option<Finding> {
        let message = format!(
            "no size up to `max_message_size` that the plan allows has whole, aligned chunks, so {} was checked instead",
            byte_size(smallest)
        );
        (smallest > *self.sizes.end()).then(|| self.finding(FindingKind::NotExplored, message, self.least_origin))
    }

    /// The chunks and the runs of each transfer that a group cuts.
    pub(super) fn cuts(&self) -> BTreeSet<(u64, u64)> {
        let cut = self.transfers().filter(|(transfer, share)| share.runs > 1 && transfer.chunks > 0);
        cut.map(|(transfer, share)| (transfer.chunks.into(), share.runs.into())).collect()
    }

    fn units_for_pipelines(&self, least: u64) -> Vec<u64> {
        // For each pipeline, the units by which a chunk grows for one more round. Doubles are exact enough, since any
        // size near the one that is meant will do.
        let pace = |unit: u64, chunks: u32| unit as f64 / self.alignment as f64 / f64::from(chunks);
        let pipelines = self.pipelines().filter(|(pipeline, _)| pipeline.chunks > 0);
        let mut paces: Vec<_> = pipelines.map(|(pipeline, _)| pace(pipeline.unit, pipeline.chunks)).collect();
        let with_data = self.piped_transfers().filter(|piped| piped.pipeline.chunks > 0 && piped.transfer.chunks > 0);
        let data_paces =
            with_data.map(|piped| pace(piped.pipeline.unit, piped.transfer.chunks) * f64::from(piped.share.runs));
        let slowest_data = data_paces.fold(0.0, f64::max);
        paces.sort_by(f64::total_cmp);
        paces.dedup();
        let Some(&slowest) = paces.last() else { return Vec::new() };
        let credit = self.gpus.iter().map(Gpu::credit).max().unwrap_or(0) as f64;

        // Every transfer has data for several rounds, and its last is not full.
        let mut sizes = vec![slowest.max(slowest_data) * (FEWEST_ROUNDS as f64 - 0.5)];
        // A semaphore that each round takes from has run dry.
        sizes.push(sizes[0].max(slowest * (credit + 1.5)));
        if paces.len() > 1 {
            // Each pipeline has just begun a round, and has got further ahead of the next than any credit.
            sizes.extend(paces.iter().map(|pace| ((least as f64 / pace).ceil() * pace).floor() + 1.0));
            sizes.extend(paces.windows(2).map(|pair| (credit + 1.0) / (1.0 / pair[0] - 1.0 / pair[1])));
        }
        sizes.into_iter().map(|size| size.ceil() as u64).collect()
    }

    /// With `reuse_resources`, the largest size at which a chunk of scratch fits its share, and so does all that a
    /// pipeline goes through of one operand.
    fn most_units_unwrapped(&self) -> Option<u64> {
        let least_share = |transfer: &Transfer| {
            let operands = transfer.sources.iter().chain(&transfer.destinations);
            let in_scratch = operands.filter(|operand| operand.area == Area::Scratch);
            in_scratch.filter_map(|operand| self.scratch_share(operand.rank)).min().map(|share| share / self.alignment)
        };
        let for_chunks =
            self.transfers().filter_map(|(transfer, _)| Some(least_share(transfer)? / u64::from(self.scratch_factor)));
        let for_pipelines = self.piped_transfers().filter_map(|piped| {
            let share = least_share(piped.transfer)?;
            let for_run = (share * u64::from(piped.share.runs)).checked_div(piped.transfer.chunks.into())?;
            Some(for_run.max(share.checked_div(piped.pipeline.chunks.into())?))
        });
        for_chunks.chain(for_pipelines).min()
    }
}

/// Where all groups cut alike their runs always match, and otherwise every remainder moves the cuts in its own way.
fn units_for_groups(cuts: &BTreeSet<(u64, u64)>, least: u64, most: u64) -> Vec<u64> {
    let periods = cuts.iter().map(|&(chunks, runs)| runs / gcd(chunks, runs));
    let even = periods.fold(1u64, |even, period| (even / gcd(even, period)).saturating_mul(period));
    if cuts.len() <= 1 && cuts.iter().all(|&(chunks, _)| chunks == 1) {
        let first = least.checked_next_multiple_of(even).unwrap_or(least);
        return [first, first.saturating_add((even > 1).into())].map(|size| size.min(most)).into();
    }
    // Below `even` some runs may be empty. The limit on work cuts off a longer list.
    let last = least.max(even).saturating_add(even - 1).min(most);
    (least..=last).take((MOST_WORK / WORK_OF_A_SIZE) as usize + 2).collect()
}

impl Gpu {
    /// The most that one of its semaphores gets from outside the pipelines.
    fn credit(&self) -> u64 {
        let mut credits: Vec<_> = self.semaphores.iter().map(|&initial| u64::from(initial)).collect();
        let operations = self.blocks.iter().flat_map(|block| &block.operations);
        for effect in operations.flat_map(|operation| &operation.effects) {
            if let Effect::Release(id) = *effect {
                credits[id as usize] += 1;
            }
        }
        credits.into_iter().max().unwrap_or(0)
    }
}
