//! Which leaves of a value may differ between lanes, and why.

use std::ops::Range;
use std::rc::Rc;

use naga::Span;

/// Bounds the cost of a value, whatever its type. Past it, the closest runs are joined with what lies between.
const MOST_RUNS: usize = 64;

/// Why lanes may differ.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Cause {
    pub what: &'static str,
    pub span: Span,
}

type Run = (Range<u32>, Cause);

/// Runs of leaves, in order and with no overlap.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Taint(Option<Rc<[Run]>>);

impl Taint {
    /// The first `count` leaves, if there is a cause.
    pub(super) fn all(count: u32, cause: Option<Cause>) -> Self {
        Self(cause.map(|cause| Rc::from([(0..count, cause)])))
    }

    /// The runs may overlap or be empty.
    fn from_runs(runs: impl Iterator<Item = Run>) -> Self {
        let mut sorted: Vec<_> = runs.filter(|(leaves, _)| !leaves.is_empty()).collect();
        sorted.sort_by_key(|(leaves, _)| leaves.start);
        let mut runs: Vec<Run> = Vec::new();
        for (leaves, cause) in sorted {
            match runs.last_mut() {
                Some((last, _)) if leaves.end <= last.end => {}
                Some((last, same)) if leaves.start <= last.end && *same == cause => last.end = leaves.end,
                Some(&mut (Range { end, .. }, _)) => runs.push((leaves.start.max(end)..leaves.end, cause)),
                None => runs.push((leaves, cause)),
            }
        }
        while runs.len() > MOST_RUNS
            && let Some(closest) = (1..runs.len()).min_by_key(|&at| runs[at].0.start - runs[at - 1].0.end)
        {
            runs[closest - 1].0.end = runs.remove(closest).0.end;
        }
        Self((!runs.is_empty()).then(|| runs.into()))
    }

    fn runs(&self) -> impl Iterator<Item = Run> {
        self.0.iter().flat_map(|runs| runs.iter().cloned())
    }

    /// The cause of any leaf.
    pub(super) fn cause(&self) -> Option<Cause> {
        self.runs().next().map(|(_, cause)| cause)
    }

    pub(super) fn count(&self) -> usize {
        self.runs().map(|(leaves, _)| leaves.len()).sum()
    }

    /// The taint of these leaves as a value of their own.
    pub(super) fn part(&self, part: &Range<u32>) -> Self {
        let within = |leaf: u32| leaf.clamp(part.start, part.end) - part.start;
        Self::from_runs(self.runs().map(|(leaves, cause)| (within(leaves.start)..within(leaves.end), cause)))
    }

    pub(super) fn clear(&mut self, part: &Range<u32>) {
        let outside = |(Range { start, end }, cause): Run| {
            [(start..end.min(part.start), cause), (start.max(part.end)..end, cause)]
        };
        *self = Self::from_runs(self.runs().flat_map(outside));
    }

    /// Adds the taint of a part that starts at the leaf `first`.
    pub(super) fn add(&mut self, first: u32, part: &Self) {
        match (&self.0, &part.0) {
            (_, None) => {}
            (None, _) if first == 0 => self.clone_from(part),
            (Some(own), Some(other)) if first == 0 && Rc::ptr_eq(own, other) => {}
            _ => {
                let moved = part.runs().map(|(leaves, cause)| (first + leaves.start..first + leaves.end, cause));
                *self = Self::from_runs(self.runs().chain(moved));
            }
        }
    }
}
