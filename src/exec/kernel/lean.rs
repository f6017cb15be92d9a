//! Reads the state of the lean form, `shaders/kernel/lean.wgsl`.

use crate::gpu::Tally;
use crate::report::Result;
use crate::wgsl::layout::*;
use crate::wgsl::{Interface, core_words};

/// The words that the general form would have left, so that both get one diagnosis. `needed` is the round in which
/// a core returned, if any has.
pub(super) fn as_general(words: &[u32], interface: &Interface, tally: &Tally, needed: Option<u32>) -> Result<Vec<u32>> {
    let (last, stride) = (needed.unwrap_or(tally.rounds), core_words(interface.notifies) as usize);
    let mut general = vec![0; CORES as usize + tally.threads as usize * stride];
    let (mut waiting, mut killed) = (0, 0);
    let records = words[LEAN_RECORDS as usize..].chunks(LEAN_RECORD_WORDS as usize);
    for (core, (record, own)) in records.zip(general[CORES as usize..].chunks_mut(stride)).enumerate() {
        // Core 0 counts the rounds after the end too.
        let round = if core == 0 { tally.rounds } else { last };
        let slot = record[round as usize % 2];
        killed += usize::from(!Tally::is_after(round, slot));
        let site = slot & LEAN_SITE_MASK;
        let is_waiting = interface.sites.get(site as usize).is_some_and(|site| site.builtin.is_some());
        waiting += u32::from(is_waiting);
        own[CORE_STATE as usize] = site << SITE_SHIFT | if is_waiting { BARRIER } else { RETURN };
        own[CORE_CALLS as usize] = last.saturating_sub(1);
        own[CORE_DIVERGED as usize] = record[LEAN_DIVERGED as usize];
    }
    if killed > 0 {
        return Err(Tally::killed(killed));
    }
    // Every ticket is zero. Unless a core has returned, the barrier has opened.
    general[SEMAPHORE as usize] = if needed.is_some() { waiting } else { BARRIER_GENERATION };
    Ok(general)
}
