//! Finds the conflicting pairs among the accesses of one window, and grades them by their bits.
//!
//! A sweep over the runs cuts the tensor into segments, each reached by the same accesses throughout. There every
//! access has a value: a write the bits that it stores, and a read those that it sees if the other core's writes of
//! that phase come late. Two unordered accesses do no harm exactly if their values are equal.

use std::ops::Range;

use foldhash::HashMap;

use super::contents::Contents;
use super::{Report, Touch};
use crate::ir::Model;
use crate::report::FindingKind;

#[derive(Clone, Copy)]
struct Run {
    start: u64,
    end: u64,
    /// Where its bytes begin among the bits of its access.
    offset: u64,
    /// Its access's place among the suspects.
    suspect: usize,
}

/// `None` is unknown, and equal to nothing.
type Value<'a> = Option<&'a [u8]>;

/// What the accesses of one core, from one line and in one direction, have done to a segment.
struct Line<'a> {
    id: usize,
    first: &'a Touch<'a>,
    /// Of its latest phase: an access, and the first with another value. One of the two differs from any third, so
    /// a loop's other trips need not be kept.
    witnesses: [Option<(&'a Touch<'a>, Value<'a>)>; 2],
}

/// `contents` are those at the start of the window.
pub(super) fn find(model: &Model, suspects: &[&Touch], contents: &Contents, report: &mut Report) {
    let (mut ids, mut line_ids, mut runs) = (HashMap::default(), Vec::new(), Vec::new());
    for (suspect, touch) in suspects.iter().enumerate() {
        let next = ids.len();
        line_ids.push(*ids.entry((touch.core(), model[touch.operation].origin, touch.access.writes)).or_insert(next));
        let mut offset = 0;
        let mut add = |Range { start, end }| {
            runs.push(Run { start, end, offset, suspect });
            offset += end - start;
        };
        match touch.access.bits {
            Some(_) => touch.access.footprint.for_each_run(&mut add),
            None => touch.access.footprint.in_any_order().for_each_run(&mut add),
        }
    }
    runs.sort_unstable_by_key(|run| run.start);

    let mut judge = Judge { suspects, line_ids, contents, report, lines: Vec::new() };
    let (mut ahead, mut active, mut at) = (&runs[..], Vec::<Run>::new(), 0);
    while let Some(next) = active.first().or(ahead.first()) {
        at = next.start.max(at);
        let starting = ahead.iter().take_while(|run| run.start == at).count();
        active.extend(&ahead[..starting]);
        active.sort_by_key(|run| run.suspect);
        ahead = &ahead[starting..];
        let end = active.iter().map(|run| run.end).chain(ahead.first().map(|run| run.start)).fold(u64::MAX, u64::min);
        judge.segment(at..end, &active);
        active.retain(|run| run.end > end);
        at = end;
    }
}

struct Judge<'a, 'b> {
    suspects: &'a [&'a Touch<'a>],
    line_ids: Vec<usize>,
    contents: &'a Contents<'a>,
    report: &'a mut Report<'b>,
    /// Of the current segment; kept for its allocation.
    lines: Vec<Line<'a>>,
}

impl<'a> Judge<'a, '_> {
    /// `runs` are in the order of the walk.
    fn segment(&mut self, bytes: Range<u64>, runs: &[Run]) {
        let suspects = self.suspects;
        self.lines.clear();
        let mut settled = self.contents.get(&bytes);
        for phase in runs.chunk_by(|a, b| suspects[a.suspect].phase == suspects[b.suspect].phase) {
            self.lines.iter_mut().for_each(|line| line.witnesses = [None; 2]);
            let mut seen_by = [settled; 2];
            for run in phase {
                let touch = suspects[run.suspect];
                if touch.access.writes {
                    let from = (run.offset + bytes.start - run.start) as usize;
                    settled = touch.access.bits.map(|bits| &bits[from..][..(bytes.end - bytes.start) as usize]);
                    seen_by[touch.core()] = settled;
                }
                if self.is_new(self.line_ids[run.suspect], touch, seen_by[touch.core()]) {
                    self.compare(touch, seen_by[touch.core()], &bytes);
                }
            }
        }
    }

    /// Notes an access, and says whether it can conflict in a way that the earlier ones of its line cannot.
    fn is_new(&mut self, id: usize, touch: &'a Touch<'a>, value: Value<'a>) -> bool {
        let Some(line) = self.lines.iter_mut().find(|line| line.id == id) else {
            self.lines.push(Line { id, first: touch, witnesses: [Some((touch, value)), None] });
            return true;
        };
        let slot = match line.witnesses {
            [None, _] => 0,
            [Some((_, known)), None] if known != value => 1,
            _ => return false,
        };
        line.witnesses[slot] = Some((touch, value));
        true
    }

    fn compare(&mut self, touch: &Touch, value: Value, bytes: &Range<u64>) {
        let conflicts =
            |line: &&Line| line.first.core() != touch.core() && (line.first.access.writes || touch.access.writes);
        for line in self.lines.iter().filter(conflicts) {
            if line.first.phase < touch.phase {
                (self.report)(FindingKind::BarrierScope, [line.first, touch], bytes.clone());
            }
            for &(other, theirs) in line.witnesses.iter().flatten() {
                let (kind, bytes) = match value.zip(theirs) {
                    Some((a, b)) if a == b => (FindingKind::SameValueRace, bytes.clone()),
                    Some((a, b)) => (FindingKind::Race, differing(a, b, bytes)),
                    None => (FindingKind::Race, bytes.clone()),
                };
                (self.report)(kind, [other, touch], bytes);
            }
        }
    }
}

/// `bytes` without the ends on which `a` and `b` agree.
fn differing(a: &[u8], b: &[u8], bytes: &Range<u64>) -> Range<u64> {
    let pairs = || a.iter().zip(b);
    let before = pairs().take_while(|(a, b)| a == b).count();
    let after = pairs().rev().take_while(|(a, b)| a == b).count();
    bytes.start + before as u64..bytes.end - after as u64
}
