//! Gathers faulty accesses by their pair of lines, and words the findings.

use std::collections::HashMap;
use std::ops::Range;

use super::order::At;
use crate::ir::{Model, Vocabulary};
use crate::report::{Finding, FindingKind};
use crate::source::Origin;

const MOST_OF_A_KIND: usize = 1000;
const MOST_RANGES: usize = 1024;

#[derive(Clone, Copy)]
pub(super) struct Access {
    pub at: At,
    pub writes: bool,
}

/// The first instance on a pair of lines, with all the elements that the same threads clash on.
struct Conflict {
    kind: FindingKind,
    accesses: [Access; 2],
    buffer: u32,
    elements: Vec<Range<u32>>,
}

#[derive(Default)]
pub(super) struct Conflicts {
    list: Vec<Conflict>,
    by_lines: HashMap<(FindingKind, Origin, Origin), usize>,
    by_kind: HashMap<FindingKind, usize>,
}

impl Conflicts {
    /// An uninitialised read gives its one access twice.
    pub(super) fn add(
        &mut self,
        model: &Model,
        kind: FindingKind,
        accesses: [Access; 2],
        buffer: u32,
        elements: Range<u32>,
    ) {
        let [a, b] = accesses.map(|access| model.operation(access.at).origin);
        let Some(&index) = self.by_lines.get(&(kind, a, b)).or_else(|| self.by_lines.get(&(kind, b, a))) else {
            let count = self.by_kind.entry(kind).or_default();
            *count += 1;
            if *count <= MOST_OF_A_KIND {
                self.by_lines.insert((kind, a, b), self.list.len());
                self.list.push(Conflict { kind, accesses, buffer, elements: vec![elements] });
            }
            return;
        };
        let known = &mut self.list[index];
        let threads = |accesses: [Access; 2]| accesses.map(|access| access.at.thread);
        if known.buffer == buffer && threads(known.accesses) == threads(accesses) {
            // The first ranges and the last are enough to give rows and columns.
            known.elements.truncate(MOST_RANGES);
            known.elements.push(elements);
        }
    }

    pub(super) fn into_findings(self, model: &Model) -> Vec<Finding> {
        let finding = |conflict: Conflict| match self.by_kind[&conflict.kind] > MOST_OF_A_KIND {
            true => {
                conflict.finding(model).note(format!("only the first {MOST_OF_A_KIND} findings of this kind are kept"))
            }
            false => conflict.finding(model),
        };
        self.list.into_iter().map(finding).collect()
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
        let buffer = &model.declarations.buffers[self.buffer as usize];
        let elements = buffer.describe(&self.elements);
        let [a, b] = self.accesses;
        let does =
            |access: Access| format!("{} {}", model.actor(access.at), if access.writes { "writes" } else { "reads" });
        let pair = |message: String| {
            Finding::new(self.kind, message)
                .at(model.site(b.at), does(b) + " here")
                .at(model.site(a.at), does(a) + " here")
        };
        let both = format!("{} and {} {elements}", does(a), does(b));
        let schedule = model.declarations.vocabulary == Vocabulary::Schedule;
        match self.kind {
            FindingKind::Race => pair(format!("{both}, with no order between them")).with_help(if schedule {
                "make the later step depend on the earlier one, with `depid`, `deps` and `hasdep`"
            } else if model.declarations.profile.neuron_cores().is_some() {
                "put a barrier on this buffer between the two accesses"
            } else {
                "record after the first access and wait before the second, or put a barrier between them"
            }),
            FindingKind::BarrierScope => pair(format!("{both}, ordered only by barriers that name other buffers"))
                .with_help(format!(
                    "the hardware is only sure to order a barrier's data: add one on `{}`",
                    buffer.name
                )),
            _ => {
                let message =
                    format!("{} reads {elements} with no initial value and no write before", model.actor(a.at));
                Finding::new(self.kind, message).at(model.site(a.at), "read here").with_help(if schedule {
                    "receive or copy into these chunks first; on hardware they hold anything"
                } else {
                    "give the buffer an initial value or write it first; it reads as zero here, but not on hardware"
                })
            }
        }
    }
}
