//! Gathers faulty accesses by their pair of lines, and words the findings.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::advice;
use crate::ir::{Action, BufferIdx, Model, OpId, Shape, TensorOp};
use crate::report::{Finding, FindingKind, Identity, Merged};
use crate::source::Origin;

const MOST_OF_A_KIND: usize = 1000;
const MOST_RANGES: usize = 1024;

/// An operation as a reader or as a writer of a buffer.
#[derive(Clone, Copy)]
pub(crate) struct Use {
    pub operation: OpId,
    pub writes: bool,
}

impl Use {
    pub(super) fn verb(self) -> &'static str {
        if self.writes { "writes" } else { "reads" }
    }
}

/// Whether the first use is in an earlier iteration than the second. `None` if they are not across iterations.
fn is_in_earlier_iteration(model: &Model, uses: [Use; 2]) -> Option<bool> {
    let [from, to] = uses.map(|one| model[one.operation].origin.trip());
    model.declarations.loops.is_earlier(from, to)
}

/// Python's loops are not known. But if the second's core has just run the first's line, which comes later in the
/// same call of a function, it has gone round one.
fn loops_back(model: &Model, [first, second]: [Use; 2]) -> bool {
    let [from, to] = [first, second].map(|one| model[one.operation].origin);
    let (Origin::Frame(later), Origin::Frame(earlier)) = (from, to) else { return false };
    let before = model.operations[second.operation.thread][..second.operation.position as usize].iter().rev();
    let mut in_this_phase = before.take_while(|operation| operation.action().meeting().is_none());
    (later.file, later.caller) == (earlier.file, earlier.caller)
        && later.line > earlier.line
        && in_this_phase.any(|operation| operation.origin == from)
}

fn identity(model: &Model, kind: FindingKind, uses: [Use; 2]) -> Identity {
    Identity::new(kind, uses.iter().filter_map(|one| model.place(one.operation)))
}

/// The first instance on a pair of lines, with the elements that its two accesses clash on.
struct Conflict {
    kind: FindingKind,
    uses: [Use; 2],
    buffer: BufferIdx,
    elements: Vec<Range<u32>>,
}

pub(crate) struct Conflicts<'a> {
    model: &'a Model,
    merged: Merged<Conflict>,
    by_kind: HashMap<FindingKind, usize>,
}

impl<'a> Conflicts<'a> {
    pub(crate) fn new(model: &'a Model) -> Self {
        Self { model, merged: Merged::new(), by_kind: HashMap::new() }
    }

    pub(super) fn has_race(&mut self, uses: [Use; 2]) -> bool {
        self.merged.get_mut(&identity(self.model, FindingKind::Race, uses)).is_some()
    }

    /// An uninitialised read gives its one use twice.
    pub(crate) fn add(&mut self, kind: FindingKind, uses: [Use; 2], buffer: BufferIdx, elements: Range<u32>) {
        let identity = identity(self.model, kind, uses);
        let Some(known) = self.merged.get_mut(&identity) else {
            let count = self.by_kind.entry(kind).or_default();
            *count += 1;
            if *count <= MOST_OF_A_KIND {
                self.merged.entry(identity, || Conflict { kind, uses, buffer, elements: vec![elements] });
            }
            return;
        };
        // Order between iterations cannot cure a race within one, so that is the one to show.
        let is_across = |uses| is_in_earlier_iteration(self.model, uses).is_some();
        if is_across(known.uses) && !is_across(uses) {
            *known = Conflict { kind, uses, buffer, elements: vec![elements] };
        } else if known.is_of(self.model, uses, buffer) && known.elements.last() != Some(&elements) {
            // The first ranges and the last are enough to give rows and columns.
            known.elements.truncate(MOST_RANGES);
            known.elements.push(elements);
        }
    }

    /// `is_partial` where some accesses were followed only to their first race.
    pub(crate) fn into_findings(self, is_partial: bool) -> Vec<Finding> {
        let conflicts = self.merged.into_entries();
        let races = conflicts.iter().filter(|conflict| conflict.kind == FindingKind::Race);
        let racing: HashSet<_> =
            races.clone().flat_map(|race| race.uses.map(|one| (one.operation, race.buffer))).collect();
        let mut raced_lines = Merged::new();
        races.for_each(|race| *raced_lines.entry(identity(self.model, race.kind, race.uses), || ()));
        let mut repeats_a_race = |conflict: &Conflict| {
            conflict.kind == FindingKind::SameValueRace
                && raced_lines.get_mut(&identity(self.model, FindingKind::Race, conflict.uses)).is_some()
        };
        let finding = |conflict: Conflict| {
            let has_raced = racing.contains(&(conflict.uses[0].operation, conflict.buffer));
            let (kind, finding) = (conflict.kind, conflict.finding(self.model, has_raced));
            if self.by_kind[&kind] > MOST_OF_A_KIND {
                finding.note(format!("only the first {MOST_OF_A_KIND} findings of this kind are kept"))
            } else if is_partial && kind == FindingKind::Race {
                finding.note("so many accesses race that not every pair was looked at; check again after fixing this")
            } else {
                finding
            }
        };
        conflicts.into_iter().filter(|conflict| !repeats_a_race(conflict)).map(finding).collect()
    }
}

impl Conflict {
    fn is_evaluated(&self, model: &Model) -> bool {
        matches!(model[self.uses[0].operation].action(), Action::Tensor(op) if matches!(**op, TensorOp::Evaluated { .. }))
    }

    /// Whether `uses` are the two accesses that this names. One access to chunks may be many operations from the
    /// same place, one for each message.
    fn is_of(&self, model: &Model, [a, b]: [Use; 2], buffer: BufferIdx) -> bool {
        let is_chunked = matches!(model.declarations.buffers[buffer].shape, Shape::Chunks { .. });
        let same = |known: Use, new: Use| {
            let (x, y) = (known.operation, new.operation);
            known.writes == new.writes
                && (x == y || is_chunked && x.thread == y.thread && model[x].origin == model[y].origin)
        };
        let [first, second] = self.uses;
        self.buffer == buffer && (same(first, a) && same(second, b) || same(first, b) && same(second, a))
    }

    /// `has_raced` if the first of its uses is part of a race.
    fn finding(mut self, model: &Model, has_raced: bool) -> Finding {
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
            let too_late = "the write that it races with may come too late: order that before this read";
            let help = match (self.is_evaluated(model), has_raced) {
                (true, _) => "write it first: on hardware it holds whatever was there before",
                (false, true) => too_late,
                (false, false) => phrases.uninitialised_help,
            };
            return Finding::new(self.kind, message).at(model.site(a.operation), "read here").with_help(help);
        }

        let a_is_earlier = is_in_earlier_iteration(model, self.uses).or_else(|| {
            [[a, b], [b, a]]
                .iter()
                .position(|&uses| self.kind == FindingKind::Race && loops_back(model, uses))
                .map(|first| first == 0)
        });
        let [a, b] = if a_is_earlier == Some(false) { [b, a] } else { [a, b] };
        let (order, help) = if self.kind == FindingKind::BarrierScope {
            let help = format!(
                "the hardware is only sure to order a barrier's data: add one on `{}` between the two accesses",
                buffer.name
            );
            (weak_order(model, self.uses), help)
        } else if self.kind == FindingKind::SameValueRace {
            let help = format!(
                "that is harmless while the bits stay equal; otherwise give the elements to one core, or put a barrier \
                 on `{}` between the two accesses",
                buffer.name
            );
            ("with no order between them, but with these inputs either order gives the same bits", help)
        } else {
            ("with no order between them", advice::for_race(model, [a, b], &buffer.name, a_is_earlier.is_some()))
        };
        let does = |one: Use| format!("{} {}", model.actor(one.operation), one.verb());
        let [first, second] = [a, b].map(|one| model.actor(one.operation));
        // The copies of one thread have one name.
        let (second, later) = match first == second && model.start_of(b.operation.thread).is_some() {
            true => ("another", "the second"),
            false => (&*second, &*second),
        };
        let across = a_is_earlier.map_or(String::new(), |_| format!(", across iterations: {later} is in a later one"));
        Finding::new(self.kind, format!("{} and {second} {} {elements}, {order}{across}", does(a), b.verb()))
            .at(model.site(b.operation), does(b) + " here")
            .at(model.site(a.operation), does(a) + " here")
            .with_help(help)
    }
}

/// What orders two accesses that no barrier on their buffer orders. The earlier comes first.
fn weak_order(model: &Model, [earlier, later]: [Use; 2]) -> &'static str {
    let meetings_before = |Use { operation: at, .. }| {
        model.operations[at.thread][..at.position as usize].iter().filter_map(|operation| operation.action().meeting())
    };
    let between = meetings_before(later).skip(meetings_before(earlier).count());
    let (pipes, barriers): (Vec<_>, Vec<_>) =
        between.partition(|meeting| model.declarations.groups.pipe(meeting.group).is_some());
    match (pipes.is_empty(), barriers.is_empty()) {
        (true, _) => "ordered only by barriers that name other buffers",
        (false, true) => "ordered only by `sendrecv`",
        (false, false) => "ordered only by `sendrecv` and by barriers that name other buffers",
    }
}
