//! Races between two NeuronCores, on strided footprints.
//!
//! Both cores take part in every barrier and `sendrecv`, so those cut a kernel into *phases*. Accesses of different
//! cores are unordered exactly if they are in the same phase. A tensor's own barriers cut its accesses into *windows*,
//! and only order between windows is promised by the hardware:
//!
//! ```text
//! core 0   write a   |  read a    |  write a   |  read a
//!                 sendrecv    barrier(b)   barrier(a)
//!          phase 0      phase 1      phase 2      phase 3
//!          <--------- window 0 of a --------->  <- window 1
//! ```
//!
//! In each window, bitmaps pick out the accesses that meet one of the other core. Usually there is none. Only those
//! are taken apart into runs, to find the pairs and compare their bits.

mod bitmap;
mod contents;
mod pairs;

use std::ops::Range;

use self::bitmap::{Bitmap, Granules, granule};
use self::contents::Contents;
use super::conflicts::{Conflicts, Use};
use crate::ir::{BufferDecl, BufferIdx, Model, OpId, PerBuffer, TensorAccess, TensorOp};
use crate::report::FindingKind;

/// One access to a tensor.
#[derive(Clone, Copy)]
struct Touch<'a> {
    access: TensorAccess<'a>,
    operation: OpId,
    phase: u32,
    /// The phase in which its window began.
    window: u32,
}

impl Touch<'_> {
    fn core(&self) -> usize {
        self.operation.thread.into()
    }

    fn as_use(&self) -> Use {
        Use { operation: self.operation, writes: self.access.writes }
    }
}

#[derive(Clone, Default)]
struct Log<'a> {
    /// In an order that a launch could have, and so phase by phase.
    touches: Vec<Touch<'a>>,
    window: u32,
}

pub(super) struct TensorRaces<'a> {
    model: &'a Model,
    logs: PerBuffer<Log<'a>>,
    phases: [u32; 2],
}

impl<'a> TensorRaces<'a> {
    /// For a NeuronCore profile, which has at most two threads.
    pub(super) fn new(model: &'a Model) -> Self {
        Self { model, logs: vec![Log::default(); model.declarations.buffers.len()].into(), phases: [0; 2] }
    }

    /// `at` is one core's side of a barrier or a `sendrecv` that has opened.
    pub(super) fn after_meeting(&mut self, at: OpId, data: BufferIdx) {
        let phase = &mut self.phases[usize::from(at.thread)];
        *phase += 1;
        self.logs[data].window = *phase;
    }

    pub(super) fn add(&mut self, operation: OpId, op: &'a TensorOp) {
        let phase = self.phases[usize::from(operation.thread)];
        for access in op.accesses() {
            let log = &mut self.logs[access.footprint.buffer];
            log.touches.push(Touch { access, operation, phase, window: log.window });
        }
    }

    pub(super) fn report(&self, conflicts: &mut Conflicts) {
        for (buffer, log) in self.logs.iter_enumerated().filter(|(_, log)| !log.touches.is_empty()) {
            let declared = &self.model.declarations.buffers[buffer];
            let size = declared.element_type.size() as u64;
            let mut report = |kind, pair: [&Touch; 2], bytes: Range<u64>| {
                let elements = (bytes.start / size) as u32..bytes.end.div_ceil(size) as u32;
                conflicts.add(kind, pair.map(Touch::as_use), buffer, elements);
            };
            let tensor = Tensor::new(declared, &log.touches);
            if may_conflict(&log.touches) {
                tensor.find_conflicts(self.model, &mut report);
            }
            if declared.initial.is_none() && log.touches.iter().any(|touch| !touch.access.writes) {
                tensor.find_uninitialised_reads(&mut report);
            }
        }
    }
}

/// Is given a fault, its two accesses with the earlier first, and bytes that they have in common.
type Report<'a> = dyn FnMut(FindingKind, [&Touch; 2], Range<u64>) + 'a;

fn may_conflict(touches: &[Touch]) -> bool {
    touches.iter().any(|touch| touch.core() != touches[0].core()) && touches.iter().any(|touch| touch.access.writes)
}

/// One tensor with all its accesses.
struct Tensor<'a> {
    declared: &'a BufferDecl,
    touches: &'a [Touch<'a>],
    granule: u64,
}

impl<'a> Tensor<'a> {
    fn new(declared: &'a BufferDecl, touches: &'a [Touch<'a>]) -> Self {
        Self { declared, touches, granule: granule(touches.iter().map(|touch| touch.access.footprint)) }
    }

    fn bitmap(&self) -> Bitmap {
        Bitmap::empty(self.declared.bytes() / self.granule)
    }

    fn granules(&self, touch: &Touch) -> Granules {
        Granules::of(touch.access.footprint, self.granule)
    }

    fn find_conflicts(&self, model: &Model, report: &mut Report) {
        // By core, and then by whether it writes.
        let mut reached = [(); 2].map(|()| [self.bitmap(), self.bitmap()]);
        let mut contents = Contents::new(self);
        let mut window_start = 0;
        for window in self.touches.chunk_by(|a, b| a.window == b.window) {
            if may_conflict(window) {
                let sets: Vec<_> = window.iter().map(|touch| (touch, self.granules(touch))).collect();
                for (touch, set) in &sets {
                    reached[touch.core()][usize::from(touch.access.writes)].insert(set);
                }
                let meets_the_other = |(touch, set): &&(&Touch, Granules)| {
                    let [read, written] = &reached[1 - touch.core()];
                    written.meets(set) || touch.access.writes && read.meets(set)
                };
                let suspects: Vec<_> = sets.iter().filter(meets_the_other).map(|&(touch, _)| touch).collect();
                for (touch, set) in &sets {
                    reached[touch.core()][usize::from(touch.access.writes)].remove(set);
                }
                let is_graded = suspects.iter().any(|touch| touch.access.bits.is_some());
                if is_graded && suspects.iter().any(|touch| !touch.access.writes) {
                    contents.advance_to(window_start);
                }
                pairs::find(model, &suspects, &contents, report);
            }
            window_start += window.len();
        }
    }

    fn find_uninitialised_reads(&self, report: &mut Report) {
        // What each core knows to be written.
        let mut written = [self.bitmap(), self.bitmap()];
        for phase in self.touches.chunk_by(|a, b| a.phase == b.phase) {
            // With bits, a read that the other core's write may come too late for is only a race.
            let (early, late): (Vec<&Touch>, Vec<_>) =
                phase.iter().filter(|touch| touch.access.writes).partition(|write| write.access.bits.is_some());
            early.iter().for_each(|write| written[1 - write.core()].insert(&self.granules(write)));
            for touch in phase {
                let (set, known) = (self.granules(touch), &mut written[touch.core()]);
                if touch.access.writes {
                    known.insert(&set);
                } else if !known.covers(&set) {
                    for gap in known.gaps(&set) {
                        let bytes = gap.start * self.granule..gap.end * self.granule;
                        report(FindingKind::UninitialisedRead, [touch; 2], bytes);
                    }
                }
            }
            late.iter().for_each(|write| written[1 - write.core()].insert(&self.granules(write)));
        }
    }
}
