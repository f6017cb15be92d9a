//! The latest accesses to every range of elements, against which each new one is tested.

use std::collections::BTreeMap;
use std::ops::Range;

use super::conflicts::{Access, Conflicts};
use super::order::{At, Past};
use crate::ir::{Action, Model, Region};
use crate::report::{Finding, FindingKind};

/// How many accesses that a write races with are kept beside it, for the races that they have later.
const RACING_KEPT: usize = 8;
const FIRST_PRUNING: usize = 16;
/// First writes that may be looked at in all. Only a read that races needs them.
const SEARCH_BUDGET: usize = 1 << 26;

/// Elements that have all been accessed alike.
#[derive(Clone, Default)]
struct Segment {
    end: u32,
    /// The last write; more only after a race.
    writes: Vec<At>,
    /// The reads since.
    reads: Vec<At>,
    reads_after_pruning: usize,
}

struct History {
    /// By their start. They cover the buffer.
    segments: BTreeMap<u32, Segment>,
    /// The writes that no other write is known to precede.
    first_writes: Vec<(Range<u32>, At)>,
    /// Reads need no memory where nothing writes.
    ever_written: bool,
    /// On a NeuronCore: the position of each core, and of a host, at the last barrier that named the buffer.
    handed_over: [u32; 3],
}

pub(super) struct Accesses<'a> {
    model: &'a Model,
    histories: Vec<History>,
    /// A barrier is only sure to order its own data.
    scoped: bool,
    /// There, for each thread, its past at its last wait, which only the host of a stream can release.
    waited_for: [Option<Past>; 3],
    search_budget: usize,
    conflicts: Conflicts,
}

impl History {
    fn split_at(&mut self, at: u32) {
        if let Some((_, segment)) = self.segments.range_mut(..at).next_back().filter(|(_, segment)| segment.end > at) {
            let upper = segment.clone();
            segment.end = at;
            self.segments.insert(at, upper);
        }
    }

    /// Joins the neighbours that a write has left alike.
    fn coalesce(&mut self, Range { start, end }: Range<u32>) {
        let mut kept = start;
        while let Some(next) = Some(self.segments[&kept].end).filter(|&next| next < end) {
            let (lower, upper) = (&self.segments[&kept], &self.segments[&next]);
            if (&lower.writes, &lower.reads) == (&upper.writes, &upper.reads) {
                let upper = self.segments.remove(&next);
                self.segments.extend(upper.map(|upper| (kept, upper)));
            } else {
                kept = next;
            }
        }
    }
}

impl<'a> Accesses<'a> {
    pub(super) fn new(model: &'a Model) -> Self {
        let untouched = |len| History {
            segments: BTreeMap::from([(0, Segment { end: len, ..Segment::default() })]),
            first_writes: Vec::new(),
            ever_written: false,
            handed_over: [0; 3],
        };
        let mut histories: Vec<_> = model.declarations.buffers.iter().map(|buffer| untouched(buffer.len)).collect();
        for (dst, _) in model.operations.iter().flatten().filter_map(|operation| operation.action.transfer()) {
            histories[dst.buffer as usize].ever_written = true;
        }
        let scoped = model.declarations.profile.neuron_cores().is_some();
        Self {
            model,
            histories,
            scoped,
            waited_for: Default::default(),
            search_budget: SEARCH_BUDGET,
            conflicts: Conflicts::default(),
        }
    }

    pub(super) fn into_findings(self) -> Vec<Finding> {
        self.conflicts.into_findings(self.model)
    }

    pub(super) fn hand_over(&mut self, barrier: &Action, pasts: &[Past]) {
        if let (&Action::Barrier { data, .. }, [first, second, ..], true) = (barrier, pasts, self.scoped) {
            self.histories[data as usize].handed_over = [first.now.position, second.now.position, 0];
        }
    }

    /// `past` is that of a thread just after a wait.
    pub(super) fn after_wait(&mut self, past: &Past) {
        if self.scoped {
            self.waited_for[past.now.thread as usize] = Some(past.clone());
        }
    }

    pub(super) fn transfer(&mut self, action: &Action, past: &Past) {
        let Some((dst, src)) = action.transfer() else { return };
        if let Some(src) = src.filter(|&src| src != dst) {
            self.access(src, past, true, false);
        }
        self.access(dst, past, matches!(action, Action::Reduce { .. }), true);
    }

    fn access(&mut self, region: Region, past: &Past, reads: bool, writes: bool) {
        let (buffer, range, scoped) = (region.buffer, region.range(), self.scoped);
        let initial = self.model.declarations.buffers[buffer as usize].initial.as_ref();
        let defined = initial.map_or(0..0, |(defined, _)| defined.clone());
        let history = &mut self.histories[buffer as usize];
        if !history.ever_written && defined.start <= range.start && range.end <= defined.end {
            return;
        }
        history.split_at(range.start);
        history.split_at(range.end);

        let access = Access { at: past.now, writes };
        for (&start, segment) in history.segments.range_mut(range.clone()) {
            let elements = start..segment.end;
            let earlier_reads = if writes { &segment.reads[..] } else { &[] };
            let earlier = segment.writes.iter().map(|&at| Access { at, writes: true });
            for earlier in earlier.chain(earlier_reads.iter().map(|&at| Access { at, writes: false })) {
                let At { thread, position } = earlier.at;
                let kind = if !past.includes(earlier.at) {
                    FindingKind::Race
                } else if scoped
                    && thread != past.now.thread
                    && position >= history.handed_over[thread as usize]
                    && self.waited_for[past.now.thread as usize]
                        .as_ref()
                        .is_none_or(|waited| !waited.includes(earlier.at))
                {
                    FindingKind::BarrierScope
                } else {
                    continue;
                };
                self.conflicts.add(self.model, kind, [earlier, access], buffer, elements.clone());
            }

            let follows_a_write = segment.writes.iter().any(|&write| past.includes(write));
            if reads && !follows_a_write {
                let mut covered = vec![defined.clone()];
                if !segment.writes.is_empty() {
                    // The read races with the last write, but may still follow an earlier one.
                    self.search_budget = self.search_budget.saturating_sub(history.first_writes.len());
                    let searched = if self.search_budget > 0 {
                        &history.first_writes[..]
                    } else {
                        &[(elements.clone(), past.now)]
                    };
                    covered.extend(
                        searched.iter().filter(|(_, write)| past.includes(*write)).map(|(written, _)| written.clone()),
                    );
                }
                for gap in gaps(elements.clone(), covered) {
                    self.conflicts.add(self.model, FindingKind::UninitialisedRead, [access; 2], buffer, gap);
                }
            }

            if writes {
                if !follows_a_write && (elements.start < defined.start || defined.end < elements.end) {
                    history.first_writes.push((elements, past.now));
                }
                segment.record_write(past);
            } else if history.ever_written {
                segment.record_read(past, scoped);
            }
        }
        if writes {
            history.coalesce(range);
        }
    }
}

impl Segment {
    /// What is ordered before the write can be forgotten: whatever races with that races with this.
    fn record_write(&mut self, past: &Past) {
        for accesses in [&mut self.writes, &mut self.reads] {
            accesses.retain(|&earlier| !past.includes(earlier));
            accesses.truncate(RACING_KEPT);
        }
        self.writes.push(past.now);
        self.reads_after_pruning = 0;
    }

    /// Likewise for a read, but only when the list has doubled, so that many readers stay cheap.
    fn record_read(&mut self, past: &Past, scoped: bool) {
        if self.reads.len() >= FIRST_PRUNING.max(2 * self.reads_after_pruning) {
            self.reads
                .retain(|&earlier| if scoped { earlier.thread != past.now.thread } else { !past.includes(earlier) });
            self.reads_after_pruning = self.reads.len();
        }
        self.reads.push(past.now);
    }
}

/// The parts of `whole` that no range covers.
fn gaps(whole: Range<u32>, mut covered: Vec<Range<u32>>) -> Vec<Range<u32>> {
    covered.sort_unstable_by_key(|range| range.start);
    let (mut gaps, mut from) = (Vec::new(), whole.start);
    for range in covered {
        gaps.push(from..range.start.min(whole.end));
        from = from.max(range.end);
    }
    gaps.push(from..whole.end);
    gaps.retain(|gap| !gap.is_empty());
    gaps
}
