//! The accesses to one buffer that a later access could still race with.
//!
//! As in FastTrack (Flanagan and Freund, 2009), those are each element's last write and the reads since.
//! An earlier access happens before that write, so whatever races with it races with the write too.
//!
//! They are kept in a segment tree, so that an access costs the logarithm of the number of pieces that it
//! covers. Two cases would still be slow, and both get a vector clock in place of a list: a range that many
//! threads have read, and a range that many writes have cut into pieces.

use std::ops::{ControlFlow, Range};

use super::conflicts::Use;
use crate::analysis::order::{ThreadClock, VectorClock};
use crate::ir::OpId;

/// How many accesses that a write races with are kept beside it, for the races that they have later.
const RACING_KEPT: usize = 8;
/// The reads of one range that are kept one by one.
const LISTED_READS: usize = 16;
/// A read of at most so many segments looks at each of them.
const SCANNED_SEGMENTS: usize = 16;

/// One access on its way through the tree.
pub(super) struct Probe<'a> {
    /// What is known to be ordered before the access.
    pub clock: &'a ThreadClock,
    /// The clock to start a summary from.
    pub zero: &'a VectorClock,
    /// Is given each earlier access that `clock` does not include, and says whether that is a race.
    pub report: &'a mut dyn FnMut(Use) -> bool,
    /// The steps left, in the whole program, for finding more races than an access's first.
    pub patience: &'a mut u64,
    pub has_raced: bool,
}

impl Probe<'_> {
    fn is_satisfied(&self) -> bool {
        self.has_raced && *self.patience == 0
    }

    fn spend(&mut self, steps: u64) {
        *self.patience = self.patience.saturating_sub(steps);
    }

    fn unordered(&mut self, operation: OpId, writes: bool) -> ControlFlow<()> {
        if self.is_satisfied() {
            return ControlFlow::Break(());
        }
        self.spend(16);
        self.has_raced |= (self.report)(Use { operation, writes });
        ControlFlow::Continue(())
    }

    fn test_list(&mut self, earlier: &[OpId], writes: bool) {
        let clock = self.clock;
        let mut unordered = earlier.iter().filter(|&&operation| !clock.includes(operation));
        let _ = unordered.try_for_each(|&operation| self.unordered(operation, writes));
    }

    fn test_clock(&mut self, earlier: &VectorClock, writes: bool) {
        let clock = self.clock;
        earlier.each_beyond(&clock.others, clock.now.thread, &mut |operation| self.unordered(operation, writes));
    }
}

pub(super) struct History {
    /// Every element at which some access of the program starts or ends, sorted. Between two lies a segment.
    bounds: Vec<u32>,
    root: Node,
}

impl History {
    pub(super) fn new(bounds: Vec<u32>) -> Self {
        Self { bounds, root: Node::default() }
    }

    /// Tests an access against the earlier ones, and notes it.
    pub(super) fn access(&mut self, elements: &Range<u32>, writes: bool, probe: &mut Probe) {
        match writes {
            true => self.root.write(&self.bounds, elements, probe),
            false => self.root.read(&self.bounds, elements, probe),
        }
    }
}

/// The segments between some neighbouring bounds, which its methods are given.
#[derive(Default)]
struct Node {
    /// None where all its segments have been accessed alike.
    halves: Option<Box<[Node; 2]>>,
    /// Without halves: the last write, and more only after a race.
    writes: Vec<OpId>,
    /// With halves: each thread's latest write in them. The first wide read makes it.
    summary: Option<VectorClock>,
    /// Reads of all its segments: the latest ones, and of those before, each thread's last.
    reads: Vec<OpId>,
    older_reads: Option<VectorClock>,
}

fn is_covered(bounds: &[u32], elements: &Range<u32>) -> bool {
    elements.start <= bounds[0] && bounds[bounds.len() - 1] <= elements.end
}

impl Node {
    /// The halves that `elements` reach into, each with its bounds.
    fn halves_in<'a>(
        &mut self,
        bounds: &'a [u32],
        elements: &Range<u32>,
    ) -> impl Iterator<Item = (&mut Self, &'a [u32])> {
        let [lower, upper] = &mut **self.halves.get_or_insert_with(|| {
            let writes = std::mem::take(&mut self.writes);
            Box::new([Self { writes: writes.clone(), ..Self::default() }, Self { writes, ..Self::default() }])
        });
        let middle = bounds.len() / 2;
        let lower = (elements.start < bounds[middle]).then(|| (lower, &bounds[..=middle]));
        lower.into_iter().chain((bounds[middle] < elements.end).then(|| (upper, &bounds[middle..])))
    }

    fn for_each(&self, visit: &mut impl FnMut(&Self)) {
        visit(self);
        self.halves.iter().flat_map(|halves| halves.iter()).for_each(|half| half.for_each(visit));
    }

    fn read(&mut self, bounds: &[u32], elements: &Range<u32>, probe: &mut Probe) {
        if !is_covered(bounds, elements) {
            return self.halves_in(bounds, elements).for_each(|(half, bounds)| half.read(bounds, elements, probe));
        }
        if self.halves.is_none() || bounds.len() <= SCANNED_SEGMENTS + 1 {
            self.for_each(&mut |node| probe.test_list(&node.writes, true));
        } else {
            self.test_summary(probe);
        }
        self.note_read(probe);
    }

    fn test_summary(&mut self, probe: &mut Probe) {
        let summary = self.summary.take().unwrap_or_else(|| {
            let mut summary = probe.zero.clone();
            self.for_each(&mut |node| node.writes.iter().for_each(|&write| summary.insert(write)));
            summary
        });
        let mut is_ordered = true;
        summary.each_beyond(&probe.clock.others, probe.clock.now.thread, &mut |_| {
            is_ordered = false;
            ControlFlow::Break(())
        });
        match (is_ordered, *probe.patience) {
            (true, _) => {}
            (false, 0) => probe.test_clock(&summary, true),
            // The summary has one write of each thread, but the user wants to hear of every line.
            (false, _) => self.for_each(&mut |node| {
                probe.spend(1);
                probe.test_list(&node.writes, true);
            }),
        }
        self.summary = Some(summary);
    }

    fn note_read(&mut self, probe: &Probe) {
        if self.reads.len() == LISTED_READS {
            // Whatever races with a read that happens before this one races with this one too.
            self.reads.retain(|&earlier| !probe.clock.includes(earlier));
            if self.reads.len() > LISTED_READS / 2 {
                let older = self.older_reads.get_or_insert_with(|| probe.zero.clone());
                self.reads.drain(..).for_each(|read| older.insert(read));
            }
        }
        self.reads.push(probe.clock.now);
    }

    fn test_reads(&self, probe: &mut Probe) {
        self.older_reads.iter().for_each(|older| probe.test_clock(older, false));
        probe.test_list(&self.reads, false);
    }

    fn write(&mut self, bounds: &[u32], elements: &Range<u32>, probe: &mut Probe) {
        let clock = probe.clock;
        if !is_covered(bounds, elements) {
            self.test_reads(probe);
            self.summary.iter_mut().for_each(|summary| summary.insert(clock.now));
            return self.halves_in(bounds, elements).for_each(|(half, bounds)| half.write(bounds, elements, probe));
        }
        // The nodes below are freed here, so each is visited once for the access that made it.
        let (mut racing_writes, mut racing_reads) = (Vec::new(), Vec::new());
        self.for_each(&mut |node| {
            probe.test_list(&node.writes, true);
            node.test_reads(probe);
            for (racing, earlier) in [(&mut racing_writes, &node.writes), (&mut racing_reads, &node.reads)] {
                let room = RACING_KEPT - racing.len();
                racing.extend(earlier.iter().filter(|&&operation| !clock.includes(operation)).take(room));
            }
        });
        (self.halves, self.summary, self.older_reads) = (None, None, None);
        // Refilling the lists keeps their allocations.
        self.writes.splice(.., racing_writes.into_iter().chain([clock.now]));
        self.reads.splice(.., racing_reads);
    }
}
