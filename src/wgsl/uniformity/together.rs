//! The statements at which one of WGSL's barriers could be added: all lanes come there, and all go the same way.

use std::collections::HashMap;
use std::ops::Range;

use naga::Span;

/// Statements are known by their spans, which the later passes keep.
#[derive(Default)]
pub(in crate::wgsl) struct Together {
    seen: HashMap<Range<usize>, bool>,
    is_one_lane: bool,
}

impl Together {
    pub(super) fn of_one_lane() -> Self {
        Self { is_one_lane: true, ..Self::default() }
    }

    /// Every visit must find the lanes together.
    pub(super) fn note(&mut self, statement: Span, are_together: bool) {
        if let Some(range) = statement.to_range() {
            *self.seen.entry(range).or_insert(true) &= are_together;
        }
    }

    pub(in crate::wgsl) fn at(&self, statement: Span) -> bool {
        self.is_one_lane || statement.to_range().and_then(|range| self.seen.get(&range)) == Some(&true)
    }
}
