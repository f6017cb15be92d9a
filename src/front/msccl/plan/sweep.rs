//! Checks a plan at the sizes that can make a difference to it.
//!
//! Only groups of blocks and pipelines cut chunks. A group's runs may be empty, even or uneven, and a pipeline may have
//! one round or several.

use super::lower::lower;
use super::memory::gcd;
use super::{Block, Plan};
use crate::api::Checked;
use crate::front::msccl::Call;
use crate::front::msccl::areas::Area;
use crate::front::msccl::proof::Allowance;
use crate::report::{Error, Finding, FindingKind, Identity, Merged, Report, Result};
use crate::wording::{byte_size, listed};

/// The rounds of "several", unless a semaphore starts so high that a missing release would not show by then.
const FEWEST_ROUNDS: u64 = 4;
const MOST_ROUNDS: u64 = 256;
/// The most alignment units of a chunk that every group can cut evenly.
const MOST_EVEN_UNITS: u64 = 1 << 12;

struct Sizes {
    /// The bytes of a chunk, ascending.
    chunks: Vec<u64>,
    /// One stands for all.
    are_all: bool,
    caveat: Option<Finding>,
}

impl Plan {
    pub(super) fn sweep(&self, call: Call) -> Result<Checked> {
        let Sizes { chunks, caveat, .. } = self.sizes_to_check(call)?;
        let steps = self.blocks().flat_map(Block::effects).count() as u64;
        let (mut found, mut pictured) = (Merged::new(), None);
        for (index, &chunk_bytes) in chunks.iter().enumerate() {
            let qualify = |mut finding: Finding| {
                if index > 0 {
                    finding.message = format!("at `--size {}`: {}", self.size_of(chunk_bytes), finding.message);
                }
                finding
            };
            let examined =
                lower(self, self.setup_with(call, chunk_bytes, self.grain()), Vec::new()).and_then(|lowered| {
                    let steps = steps.max(lowered.program.operation_count());
                    Ok((lowered.examine(&mut Allowance::for_steps(steps, self.origin), &|_, _| None)?, lowered.program))
                });
            let (findings, program) = examined.map_err(|error| match error {
                Error::Invalid(finding) => qualify(*finding).into(),
                error => error,
            })?;
            let report: Report = findings.into_iter().chain(program.0.caveats.clone()).map(qualify).collect();
            report.findings().iter().for_each(|finding| _ = found.entry(Identity::of(finding), || finding.clone()));
            if pictured.as_ref().is_none_or(|(_, earlier): &(_, Report)| earlier.is_ok() && !report.is_ok()) {
                pictured = Some((program, report));
            }
        }
        let report = found.into_entries().into_iter().chain(caveat).collect();
        Ok(Checked::of_several(report, pictured.expect("there is a size")))
    }

    pub(super) fn describe_sweep(&self, call: Call) -> Result<String> {
        let Sizes { chunks, are_all, .. } = self.sizes_to_check(call)?;
        let sizes = match are_all {
            true => "all sizes".to_owned(),
            false => listed(chunks.iter().map(|&chunk_bytes| byte_size(self.size_of(chunk_bytes)))),
        };
        Ok(format!("{}, {}, {sizes}", self.title(), self.placement))
    }

    fn sizes_to_check(&self, call: Call) -> Result<Sizes> {
        self.allow(call)?;
        if let Some(size) = call.size {
            return Ok(Sizes { chunks: vec![self.chunk_bytes_of(size)?], are_all: false, caveat: None });
        }
        // From here on a size is the alignment units of a chunk. Packets lie in two halves.
        let halves = 1 + u64::from(self.transfers().any(|(transfer, _)| transfer.has_packets()));
        let runs = self.transfers().map(|(_, share)| u64::from(share.runs));
        let even = runs.fold(1, |even, runs| {
            Some(even / gcd(even, runs) * runs).filter(|&both| both <= MOST_EVEN_UNITS).unwrap_or(even.max(runs))
        });
        let credit = self.gpus.iter().flat_map(|gpu| &gpu.semaphores).copied().max().unwrap_or(0);
        let rounds = (u64::from(credit) + 2).max(FEWEST_ROUNDS);
        let (needed, several) = (self.units_of_rounds(rounds), self.units_of_rounds(rounds.min(MOST_ROUNDS)));
        let bytes = |units: u64| units.saturating_mul(self.alignment);
        let wraps = self.most_units_unwrapped();
        if even == 1 && several.is_none() && wraps.is_none() {
            return Ok(Sizes { chunks: vec![bytes(halves)], are_all: true, caveat: None });
        }

        let step = self.size_of(self.alignment);
        let least = self.sizes.start().div_ceil(step).max(1);
        let declared = (self.sizes.end() / step).max(least);
        let most = declared.min(wraps.unwrap_or(u64::MAX)).max(least);
        let even_size = least.checked_next_multiple_of(even * halves).unwrap_or(least);
        let wanted = [least, even_size, even_size.saturating_add((even > 1).into())].into_iter().chain(several);
        let mut units: Vec<_> = wanted.map(|units| units.clamp(least, most)).collect();
        units.sort_unstable();
        units.dedup();

        let largest = units[units.len() - 1];
        let is_too_long = units.len() > 1 && self.allow_unrolling(bytes(largest)).is_err();
        units.pop_if(|_| is_too_long);
        let is_cut_short = is_too_long || needed.is_some_and(|needed| largest < needed.min(declared));
        let caveat = is_cut_short.then(|| {
            let message = format!("not every pipeline was checked over {rounds} rounds: at such a size scratch wraps, or the plan is too long");
            self.finding(FindingKind::NotExplored, message, self.origin).with_help("check the size that you need, with `--size`")
        });
        Ok(Sizes { chunks: units.into_iter().map(bytes).collect(), are_all: false, caveat })
    }

    /// A size at which every pipeline has so many rounds, and some a last one that is not full.
    fn units_of_rounds(&self, rounds: u64) -> Option<u64> {
        let units =
            |(unit, chunks): (u64, u32)| (unit * (2 * rounds - 1)).div_ceil(2 * u64::from(chunks) * self.alignment);
        self.pipelines().filter(|&(_, chunks)| chunks > 0).map(units).max()
    }

    /// With `reuse_resources`, the largest size at which a chunk of scratch fits its share.
    fn most_units_unwrapped(&self) -> Option<u64> {
        let operands = self.transfers().flat_map(|(transfer, _)| transfer.sources.iter().chain(&transfer.destinations));
        let shares = operands
            .filter(|operand| operand.area == Area::Scratch)
            .filter_map(|operand| self.scratch_share(operand.rank));
        shares.min().map(|share| share / self.alignment)
    }
}
