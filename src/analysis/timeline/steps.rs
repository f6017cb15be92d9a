//! The axis of both pictures: logical steps. An operation comes one step after the latest one that it depends on.

use std::cmp::Ordering;

use crate::analysis::{Event, walk};
use crate::ir::{Model, OpId, PerThread, ThreadIdx};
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
}

impl<'a> Steps<'a> {
    pub(super) fn of(model: &'a Model) -> Self {
        let mut steps = Self { model, done: vec![Vec::new(); model.operations.len()].into() };
        walk(model, &mut |event| steps.note(&event));
        steps
    }

    fn note(&mut self, event: &Event) {
        let (threads, earliest, released_by) = match *event {
            Event::Ran(ref at) => (std::slice::from_ref(&at.thread), 0, None),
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

    /// The step after the thread's last completed operation.
    pub(super) fn next_step(&self, thread: ThreadIdx) -> usize {
        self.done[thread].last().map_or(0, |last| last.step + 1)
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
            Ordering::Equal => State::Blocked,
            Ordering::Greater => State::NotRun,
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
