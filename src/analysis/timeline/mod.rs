//! The picture of a program. Its axis is logical steps: an operation comes one step after the latest
//! one that it depends on.

mod selection;
mod svg;

use std::collections::HashMap;

use crate::analysis::{Event, walk};
use crate::ir::{Model, OpId, PerThread, ThreadIdx};
use crate::report::Report;

/// Draws a program, with the findings of its report marked.
pub(crate) fn draw_timeline(model: &Model, report: &Report) -> String {
    let mut trace = Trace { model, steps: vec![Vec::new(); model.operations.len()].into(), signals: HashMap::new() };
    walk(model, &mut |event| trace.note(&event));
    svg::draw(&trace, &selection::select(&trace, report), report)
}

/// The operations that a walk has completed.
struct Trace<'a> {
    model: &'a Model,
    /// For each thread, the step of each operation.
    steps: PerThread<Vec<usize>>,
    /// The signal that each wait took.
    signals: HashMap<OpId, OpId>,
}

impl Trace<'_> {
    fn note(&mut self, event: &Event) {
        let (threads, earliest) = match event {
            Event::Ran(at) => (std::slice::from_ref(&at.thread), 0),
            Event::Took { wait, signal } => {
                self.signals.insert(*wait, *signal);
                (std::slice::from_ref(&wait.thread), self.step(*signal) + 1)
            }
            Event::Met(members) => (*members, 0),
        };
        let step = threads.iter().map(|&thread| self.next_step(thread)).fold(earliest, usize::max);
        threads.iter().for_each(|&thread| self.steps[thread].push(step));
    }

    fn next_step(&self, thread: ThreadIdx) -> usize {
        self.steps[thread].last().map_or(0, |last| last + 1)
    }

    /// Operations that never completed simply follow one another.
    fn step(&self, at: OpId) -> usize {
        let (steps, position) = (&self.steps[at.thread], at.position as usize);
        steps.get(position).copied().unwrap_or_else(|| self.next_step(at.thread) + position - steps.len())
    }

    /// Less if the operation completed, equal if its thread stopped there, and greater if it was not reached.
    fn progress(&self, at: OpId) -> std::cmp::Ordering {
        (at.position as usize).cmp(&self.steps[at.thread].len())
    }

    fn exists(&self, at: OpId) -> bool {
        self.model.get(at).is_some()
    }

    /// The thread's operation at a step, if it has one.
    fn operation_at(&self, thread: ThreadIdx, step: usize) -> Option<OpId> {
        let steps = &self.steps[thread];
        let position = match step.checked_sub(self.next_step(thread)) {
            Some(beyond) => steps.len() + beyond,
            None => steps.binary_search(&step).ok()?,
        };
        Some(OpId::new(thread, position)).filter(|&at| self.exists(at))
    }
}
