//! The accesses of a program by their place in memory, to find those that a segment's own conflict with.

use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;

use crate::analysis::state::{Budget, State};
use crate::ir::{Access, Model, OpId, PerBuffer, ThreadIdx};

/// All of one thread's reads of a range, or all its writes.
pub(super) struct Habit {
    pub thread: ThreadIdx,
    pub elements: Range<u32>,
    pub writes: bool,
    /// Ascending.
    pub positions: Vec<u32>,
}

/// An access of a segment, with the habits that overlap it, of which either side writes.
pub(super) struct Exposed {
    pub at: OpId,
    pub access: Access,
    pub habits: Vec<Rc<Habit>>,
}

#[derive(Default)]
struct Habits {
    /// By their first element.
    sorted: Vec<Rc<Habit>>,
    longest: u32,
}

pub(super) struct Accesses<'a> {
    model: &'a Model,
    buffers: PerBuffer<Habits>,
    by_segment: HashMap<OpId, Rc<[Exposed]>>,
}

impl<'a> Accesses<'a> {
    pub(super) fn new(model: &'a Model) -> Self {
        let mut positions: HashMap<_, Vec<u32>> = HashMap::default();
        for (at, action) in model.actions() {
            for Access { region, writes, .. } in action.accesses() {
                positions
                    .entry((region.buffer, region.start, region.len, at.thread, writes))
                    .or_default()
                    .push(at.position);
            }
        }
        let mut positions: Vec<_> = positions.into_iter().collect();
        positions.sort_unstable_by_key(|&(key, _)| key);
        let mut buffers: PerBuffer<_> = model.declarations.buffers.iter().map(|_| Habits::default()).collect();
        for ((buffer, start, len, thread, writes), positions) in positions {
            let habits = &mut buffers[buffer];
            habits.sorted.push(Rc::new(Habit { thread, elements: start..start + len, writes, positions }));
            habits.longest = habits.longest.max(len);
        }
        Self { model, buffers, by_segment: HashMap::default() }
    }

    /// The accesses of the thread's segment. The caller may look at every habit of each for what this has spent.
    pub(super) fn of_segment(
        &mut self,
        state: &State,
        thread: ThreadIdx,
        budget: &mut Budget,
    ) -> Option<Rc<[Exposed]>> {
        let span = state.span(thread);
        if span.is_empty() {
            return Some(Rc::default());
        }
        let first = OpId { thread, position: span.start };
        if let Some(known) = self.by_segment.get(&first) {
            budget.spend(known.iter().map(|exposed| 1 + exposed.habits.len()).sum())?;
            return Some(known.clone());
        }
        let mut all = Vec::new();
        for at in span.map(|position| OpId { thread, position }) {
            for access in self.model[at].action().accesses() {
                let (Habits { sorted, longest }, elements) =
                    (&self.buffers[access.region.buffer], access.region.range());
                let from =
                    sorted.partition_point(|habit| habit.elements.start.saturating_add(*longest) <= elements.start);
                let near = &sorted[from..sorted.partition_point(|habit| habit.elements.start < elements.end)];
                let conflicts =
                    |habit: &&Rc<Habit>| elements.start < habit.elements.end && (access.writes || habit.writes);
                let habits: Vec<_> = near.iter().filter(conflicts).cloned().collect();
                // What is kept costs more, which bounds the memory too.
                budget.spend(16 + near.len() + 8 * habits.len())?;
                all.push(Exposed { at, access, habits });
            }
        }
        Some(self.by_segment.entry(first).or_insert(all.into()).clone())
    }
}
