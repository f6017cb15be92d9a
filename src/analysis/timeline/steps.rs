//! The axis of both pictures: logical steps. An operation comes one step after the latest one that it depends on.

use std::cmp::Ordering;

use super::counters::CounterSteps;
use crate::analysis::search::replay;
use crate::analysis::{Event, walk};
use crate::ir::{CounterIdx, Model, OpId, PerCounter, PerThread, ThreadIdx};
use crate::report::Finding;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Done,
    /// Its thread stopped there.
    Blocked,
    NotRun,
}

#[derive(Clone, Copy)]
struct Done {
    step: usize,
    released_by: Option<OpId>,
}

pub(super) struct Steps<'a> {
    pub model: &'a Model,
    /// The operations that a walk completes.
    done: PerThread<Vec<Done>>,
    counters: PerCounter<CounterSteps>,
}

impl<'a> Steps<'a> {
    pub(super) fn of(model: &'a Model) -> Self {
        let mut steps = Self::before_any(model);
        if let Some(witness) = walk(model, &mut |event| steps.note(&event)).witness {
            steps = Self::before_any(model);
            replay(model, &witness, &mut |event| steps.note(&event));
        }
        steps
    }

    fn before_any(model: &'a Model) -> Self {
        let counters = model.declarations.counters.iter().map(|counter| CounterSteps::new(counter.initial)).collect();
        Self { model, done: vec![Vec::new(); model.operations.len()].into(), counters }
    }

    fn note(&mut self, event: &Event) {
        let (threads, earliest, released_by) = match *event {
            Event::Ran(ref at) => {
                (std::slice::from_ref(&at.thread), 0, self.model.start_of(at.thread).filter(|_| at.position == 0))
            }
            Event::Counted { ref at, .. } => {
                let (op, earliest) =
                    (self.model[*at].action().counter_op().expect("it is counted"), self.next_step(at.thread));
                let (step, signal) = self.counters[op.counter].place(*at, op, earliest);
                (std::slice::from_ref(&at.thread), step, signal.filter(|signal| signal.thread != at.thread))
            }
            Event::Took { ref wait, signal } => {
                (std::slice::from_ref(&wait.thread), self.step(signal) + 1, Some(signal))
            }
            Event::Met(members) => {
                let last = members.iter().max_by_key(|&&member| self.next_step(member));
                (members, 0, last.map(|&last| self.stop(last)))
            }
        };
        let step = threads.iter().map(|&thread| self.next_step(thread)).fold(earliest, usize::max);
        threads.iter().for_each(|&thread| self.done[thread].push(Done { step, released_by }));
    }

    /// What a counter holds at the end.
    pub(super) fn value(&self, counter: CounterIdx) -> u32 {
        self.counters[counter].value
    }

    /// The step after the thread's last completed operation.
    pub(super) fn next_step(&self, thread: ThreadIdx) -> usize {
        let start = || self.model.start_of(thread).map(|start| self.step(start));
        self.done[thread].last().map(|last| last.step).or_else(start).map_or(0, |step| step + 1)
    }

    /// The thread's first operation that did not complete. It does not exist if the thread finished.
    pub(super) fn stop(&self, thread: ThreadIdx) -> OpId {
        OpId::new(thread, self.done[thread].len())
    }

    /// Operations that never completed simply follow one another.
    pub(super) fn step(&self, at: OpId) -> usize {
        let (done, position) = (&self.done[at.thread], at.position as usize);
        done.get(position).map_or_else(|| self.next_step(at.thread) + position - done.len(), |done| done.step)
    }

    pub(super) fn state(&self, at: OpId) -> State {
        match at.position.cmp(&self.stop(at.thread).position) {
            Ordering::Less => State::Done,
            // A copy that was never started is not stuck.
            Ordering::Equal if self.model.get(at).is_some_and(|next| next.action().blocks_on().is_some()) => {
                State::Blocked
            }
            Ordering::Equal | Ordering::Greater => State::NotRun,
        }
    }

    /// The signal that a wait took, or the last arrival at a barrier, which is the same for all its members.
    pub(super) fn released_by(&self, at: OpId) -> Option<OpId> {
        self.done[at.thread].get(at.position as usize)?.released_by
    }

    /// The signal that a wait took.
    pub(super) fn signal(&self, at: OpId) -> Option<OpId> {
        self.released_by(at).filter(|_| self.model[at].action().meeting().is_none())
    }

    pub(super) fn exists(&self, at: OpId) -> bool {
        self.model.get(at).is_some()
    }

    /// The operations that a finding points at, each once.
    pub(super) fn marked_by(&self, finding: &Finding) -> Vec<OpId> {
        let mut seen = std::collections::HashSet::new();
        finding.marks.iter().map(|&mark| mark.into()).filter(|&at| self.exists(at) && seen.insert(at)).collect()
    }

    /// The thread's operation at a step, if it has one.
    pub(super) fn operation_at(&self, thread: ThreadIdx, step: usize) -> Option<OpId> {
        let done = &self.done[thread];
        let position = match step.checked_sub(self.next_step(thread)) {
            Some(beyond) => done.len() + beyond,
            None => done.binary_search_by_key(&step, |done| done.step).ok()?,
        };
        Some(OpId::new(thread, position)).filter(|&at| self.exists(at))
    }
}
