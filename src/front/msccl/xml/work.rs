//! How much work a schedule asks for. One short step can stand for millions of chunks and messages, so this is
//! worked out, and held to the limits, before anything is built.

use super::{Algorithm, Setup, Step};
use crate::front::msccl::proof::Allowance;
use crate::limits;
use crate::report::{FindingKind, Result};
use crate::wording::counted;

impl Algorithm {
    fn steps(&self) -> impl Iterator<Item = &Step> {
        self.blocks().flat_map(|block| &block.steps)
    }

    /// The chunks of all ranks' buffers, at most.
    pub(super) fn chunks_held(&self) -> u64 {
        self.ranks.iter().map(|rank| 2 * u64::from(self.chunks) + u64::from(rank.scratch_chunks)).sum()
    }

    pub(super) fn chunks_moved(&self) -> u64 {
        self.steps().map(|step| u64::from(step.count)).sum()
    }

    /// The most chunks that one step sends or receives.
    pub(super) fn longest_transfer(&self) -> u32 {
        self.steps().filter(|step| step.sends || step.receives).map(|step| step.count).max().unwrap_or(0)
    }

    /// The parts that the steps fall into: a message each, or a whole local step.
    fn parts(&self, setup: Setup) -> u64 {
        let parts_of = |step: &Step| match step.sends || step.receives {
            true => step.count.div_ceil(setup.chunks_in_a_message),
            false => u32::from(!step.is_nop()),
        };
        self.steps().map(|step| u64::from(parts_of(step))).sum()
    }

    pub(super) fn allow_lowering(&self, setup: Setup) -> Result<()> {
        let message = if self.chunks_held() > limits::CHUNKS {
            format!("the ranks' buffers pass the limit of {} chunks", limits::CHUNKS)
        } else if self.parts(setup) > limits::OPERATIONS / 2 {
            format!("the schedule's messages pass the limit of {} operations", limits::OPERATIONS)
        } else {
            return Ok(());
        };
        Err(self.invalid(message, self.origin))
    }

    /// Refuses to check so many setups.
    pub(super) fn allow_checking(&self, setups: &[Setup]) -> Result<()> {
        setups.first().map_or(Ok(()), |&smallest| self.allow_lowering(smallest))?;
        let limit = limits::MESSAGES_CHECKED + limits::MESSAGES_CHECKED_FOR_A_STEP * self.steps().count() as u64;
        let parts: u64 = setups.iter().map(|&setup| self.parts(setup)).sum();
        if parts <= limit {
            return Ok(());
        }
        let message = format!(
            "the steps fall into {parts} messages, over {} of size and placement, which passes the limit of {limit}",
            counted(setups.len(), "combination")
        );
        let longest = self
            .steps()
            .max_by_key(|step| (step.count, step.sends || step.receives))
            .map_or(self.origin, |step| step.origin);
        let finding = self.finding(FindingKind::Invalid, message, longest, "this step is the longest");
        let one_size = if setups.len() > 2 { ", or check one `--size` at a time" } else { "" };
        Err(finding.with_help(format!("use fewer and larger chunks{one_size}")).into())
    }

    pub(super) fn allowance(&self) -> Allowance {
        Allowance::for_steps(self.steps().count() as u64, self.origin)
    }
}
