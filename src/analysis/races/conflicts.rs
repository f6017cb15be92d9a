//! Gathers faulty accesses by their pair of lines, and words the findings.

use std::collections::HashMap;
use std::ops::Range;

use crate::ir::{BufferIdx, Model, OpId};
use crate::report::{Finding, FindingKind, Identity, Merged};

const MOST_OF_A_KIND: usize = 1000;
const MOST_RANGES: usize = 1024;

/// An operation as a reader or as a writer of a buffer.
#[derive(Clone, Copy)]
pub(super) struct Use {
    pub operation: OpId,
    pub writes: bool,
}

/// The first instance on a pair of lines, with all the elements that the same threads clash on.
struct Conflict {
    kind: FindingKind,
    uses: [Use; 2],
    buffer: BufferIdx,
    elements: Vec<Range<u32>>,
}

pub(super) struct Conflicts<'a> {
    model: &'a Model,
    merged: Merged<Conflict>,
    by_kind: HashMap<FindingKind, usize>,
}

impl<'a> Conflicts<'a> {
    pub(super) fn new(model: &'a Model) -> Self {
        Self { model, merged: Merged::new(), by_kind: HashMap::new() }
    }

    /// An uninitialised read gives its one use twice.
    pub(super) fn add(&mut self, kind: FindingKind, uses: [Use; 2], buffer: BufferIdx, elements: Range<u32>) {
        let identity = Identity::new(kind, uses.iter().filter_map(|one| self.model.site(one.operation).place));
        let Some(known) = self.merged.get_mut(&identity) else {
            let count = self.by_kind.entry(kind).or_default();
            *count += 1;
            if *count <= MOST_OF_A_KIND {
                self.merged.entry(identity, || Conflict { kind, uses, buffer, elements: vec![elements] });
            }
            return;
        };
        let threads = |uses: [Use; 2]| uses.map(|one| one.operation.thread);
        if known.buffer == buffer && threads(known.uses) == threads(uses) && known.elements.last() != Some(&elements) {
            // The first ranges and the last are enough to give rows and columns.
            known.elements.truncate(MOST_RANGES);
            known.elements.push(elements);
        }
    }

    /// `is_partial` where some accesses were followed only to their first race.
    pub(super) fn into_findings(self, is_partial: bool) -> Vec<Finding> {
        let finding = |conflict: Conflict| {
            let (kind, finding) = (conflict.kind, conflict.finding(self.model));
            if self.by_kind[&kind] > MOST_OF_A_KIND {
                finding.note(format!("only the first {MOST_OF_A_KIND} findings of this kind are kept"))
            } else if is_partial && kind == FindingKind::Race {
                finding.note("so many accesses race that not every pair was looked at; check again after fixing this")
            } else {
                finding
            }
        };
        self.merged.into_entries().into_iter().map(finding).collect()
    }
}

impl Conflict {
    fn finding(mut self, model: &Model) -> Finding {
        self.elements.sort_unstable_by_key(|range| range.start);
        self.elements.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        let declarations = &model.declarations;
        let (buffer, phrases) = (&declarations.buffers[self.buffer], declarations.terms.phrases());
        let elements = buffer.describe(&self.elements);
        let [a, b] = self.uses;
        if self.kind == FindingKind::UninitialisedRead {
            let message =
                format!("{} reads {elements} with no initial value and no write before", model.actor(a.operation));
            return Finding::new(self.kind, message)
                .at(model.site(a.operation), "read here")
                .with_help(phrases.uninitialised_help);
        }

        let (order, help) = if self.kind == FindingKind::BarrierScope {
            let help = format!("the hardware is only sure to order a barrier's data: add one on `{}`", buffer.name);
            ("ordered only by barriers that name other buffers", help)
        } else if declarations.profile.scopes_barriers() {
            ("with no order between them", "put a barrier on this buffer between the two accesses".to_owned())
        } else {
            ("with no order between them", phrases.race_help.to_owned())
        };
        let does = |one: Use| format!("{} {}", model.actor(one.operation), if one.writes { "writes" } else { "reads" });
        Finding::new(self.kind, format!("{} and {} {elements}, {order}", does(a), does(b)))
            .at(model.site(b.operation), does(b) + " here")
            .at(model.site(a.operation), does(a) + " here")
            .with_help(help)
    }
}
