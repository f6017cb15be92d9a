//! Checks a plan at each of its sizes.

use super::lower::lower;
use super::sizes::Sizes;
use super::{Block, Plan};
use crate::api::Checked;
use crate::front::msccl::Call;
use crate::front::msccl::proof::{Allowance, Blame};
use crate::report::{Error, Finding, Identity, Merged, Report, Result};
use crate::wording::{byte_size, counted, listed};

/// The most sizes that a summary lists.
const LISTED_SIZES: usize = 4;

impl Plan {
    pub(super) fn sweep(&self, call: Call) -> Result<Checked> {
        let Sizes { chunks, caveat, .. } = self.sizes_to_check(call)?;
        let element_bytes = self.checked_element_bytes();
        if chunks[0] > self.most_chunk_bytes(element_bytes) {
            let (size, element) = (byte_size(self.size_of(chunks[0])), counted(element_bytes, "byte"));
            let message = format!("at {size} a buffer passes the limit of {} pieces of {element}", u32::MAX);
            return Err(self.invalid(message, if call.size.is_some() { self.origin } else { self.least_origin }));
        }
        let steps = self.blocks().flat_map(Block::effects).count() as u64;
        let (mut found, mut pictured) = (Merged::new(), None);
        for (index, &chunk_bytes) in chunks.iter().enumerate() {
            let cut_short = self.cut_short(chunk_bytes);
            let suspect = |rank, chunk| self.suspect(&cut_short, rank, Some(chunk));
            let qualify = |mut finding: Finding| {
                if index > 0 {
                    finding.message = format!("at `--size {}`: {}", self.size_of(chunk_bytes), finding.message);
                }
                finding
            };
            let examined =
                lower(self, self.setup_with(call, chunk_bytes, element_bytes), Vec::new()).and_then(|lowered| {
                    let steps = steps.max(lowered.program.operation_count());
                    let blame = Blame { suspect: &suspect, or_last_sum: true };
                    Ok((lowered.examine(&mut Allowance::for_steps(steps, self.origin), blame)?, lowered.program))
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
        let caveats = [caveat, self.mixed_scratch_caveat(), self.spelling_caveat()];
        let report = found.into_entries().into_iter().chain(caveats.into_iter().flatten()).collect();
        Ok(Checked::of_several(report, pictured.expect("there is a size")))
    }

    pub(super) fn describe_sweep(&self, call: Call) -> Result<String> {
        let Sizes { chunks, are_all, wraps_above, .. } = self.sizes_to_check(call)?;
        let size = |&chunk_bytes: &u64| byte_size(self.size_of(chunk_bytes));
        let sizes = match &chunks[..] {
            _ if are_all => "all sizes".to_owned(),
            [first, .., last] if chunks.len() > LISTED_SIZES => {
                format!("{} sizes from {} to {}", chunks.len(), size(first), size(last))
            }
            few => listed(few.iter().map(size)),
        };
        let unchecked = wraps_above.map_or(String::new(), |size| {
            format!("; above {} scratch wraps or runs out, which only `--size` checks", byte_size(size))
        });
        Ok(format!("{}, {}, {sizes}{unchecked}", self.title(), self.placement))
    }
}
