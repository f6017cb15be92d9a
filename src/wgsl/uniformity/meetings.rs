//! The places at which the lanes of a workgroup should meet: calls of coresync, and WGSL's barriers.

use std::collections::BTreeMap;

use naga::Span;

use super::flow::Divergence;
use super::taint::Cause;
use super::together::Together;

#[derive(Clone, Copy)]
pub(super) struct Meeting {
    pub name: &'static str,
    pub is_call: bool,
    pub span: Span,
    /// Lanes may have returned from the entry point before it.
    pub some_returned: bool,
    pub fault: Option<Fault>,
}

#[derive(Clone, Copy)]
pub(super) enum Fault {
    /// Only some lanes come.
    Partial(Divergence),
    /// An argument, or the pointer of `workgroupUniformLoad`, differs between lanes.
    Operand(Cause),
}

/// What all visits have found.
#[derive(Default)]
pub(super) struct Meetings {
    /// In the order of the text.
    all: BTreeMap<Option<usize>, Meeting>,
    pub together: Together,
}

impl Meetings {
    pub(super) fn note(&mut self, visit: Meeting) {
        let known = self.all.entry(visit.span.to_range().map(|range| range.start)).or_insert(visit);
        known.some_returned |= visit.some_returned;
        known.fault = known.fault.or(visit.fault);
    }

    pub(super) fn calls(&self) -> impl Iterator<Item = &Meeting> {
        self.all.values().filter(|meeting| meeting.is_call)
    }

    pub(super) fn barriers(&self) -> impl Iterator<Item = &Meeting> {
        self.all.values().filter(|meeting| !meeting.is_call)
    }
}
