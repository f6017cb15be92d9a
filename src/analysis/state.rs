//! A program between two steps of an interleaving, with no clock and no memory.
//!
//! A *step* is an operation that signals or waits. The operations between two steps are a *segment*: no other thread
//! can tell how far a thread has come within one. So a thread's place is the number of its segment.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::quality::FixedState;

use crate::ir::{Action, CounterIdx, GroupIdx, Model, NotifyId, OpId, PerCounter, PerThread, Signal, ThreadIdx};
use crate::limits;

/// The segment of an asynchronous copy that has not been started.
const DORMANT: u32 = u32::MAX;

/// The steps that are left for something whose cost the program's size does not bound.
pub(super) struct Budget(u64);

impl Budget {
    pub(super) fn of(model: &Model) -> Self {
        Self(limits::SEARCH_STEPS + limits::SEARCH_STEPS_FOR_AN_OPERATION * model.operation_count)
    }

    pub(super) fn spend(&mut self, steps: usize) -> Option<()> {
        self.0 = self.0.saturating_sub(steps as u64);
        (self.0 > 0).then_some(())
    }
}

pub(super) struct State<'a> {
    model: &'a Model,
    /// The positions of each thread's steps.
    steps: PerThread<Vec<u32>>,
    /// The threads' segments, the counters, the arrivals at each barrier, and each thread's notifies.
    words: Vec<u32>,
    first_notify: PerThread<usize>,
    /// The words that have changed, and what they were.
    log: Vec<(usize, u32)>,
    fingerprint: Option<u128>,
}

fn hash(word: usize, value: u32) -> u128 {
    let [low, high] = [1, 2].map(|seed| FixedState::with_seed(seed).hash_one((word, value)));
    u128::from(high) << 64 | u128::from(low)
}

impl<'a> State<'a> {
    pub(super) fn new(model: &'a Model) -> Self {
        let mut steps: PerThread<_> = vec![Vec::new(); model.operations.len()].into();
        for (at, action) in model.actions() {
            if action.signals().or(action.awaits()).is_some() || action.counter_op().is_some_and(|op| !op.is_void()) {
                steps[at.thread].push(at.position);
            }
        }
        let declarations = &model.declarations;
        let mut size = steps.len() + declarations.counters.len() + declarations.groups.len();
        let mut place = |notifies: u32| {
            size += notifies as usize;
            size - notifies as usize
        };
        let first_notify = declarations.threads.iter().map(|thread| place(thread.notifies)).collect();
        let mut state = Self { model, steps, words: vec![0; size], first_notify, log: Vec::new(), fingerprint: None };
        state.restart();
        state
    }

    pub(super) fn size(&self) -> usize {
        self.words.len()
    }

    pub(super) fn restart(&mut self) {
        let (model, threads) = (self.model, self.steps.len());
        self.words.fill(0);
        self.words[model.user_threads()..threads].fill(DORMANT);
        for (word, counter) in self.words[threads..].iter_mut().zip(&model.declarations.counters) {
            *word = counter.initial;
        }
        (0..model.user_threads()).for_each(|thread| self.enter(thread.into(), 0));
        self.commit();
    }

    /// Tells this state from all others that follow the first call (Zobrist hashing).
    pub(super) fn fingerprint(&mut self) -> u128 {
        *self.fingerprint.get_or_insert(0)
    }

    pub(super) fn checkpoint(&self) -> usize {
        self.log.len()
    }

    pub(super) fn roll_back(&mut self, checkpoint: usize) {
        for entry in (checkpoint..self.log.len()).rev() {
            let (word, value) = self.log[entry];
            self.replace(word, value);
        }
        self.log.truncate(checkpoint);
    }

    /// Forgets the way back.
    pub(super) fn commit(&mut self) {
        self.log.clear();
    }

    fn replace(&mut self, word: usize, value: u32) -> u32 {
        let before = std::mem::replace(&mut self.words[word], value);
        self.fingerprint.iter_mut().for_each(|fingerprint| *fingerprint ^= hash(word, before) ^ hash(word, value));
        before
    }

    fn set(&mut self, word: usize, value: u32) {
        let before = self.replace(word, value);
        self.log.push((word, before));
    }

    fn counter_word(&self, counter: CounterIdx) -> usize {
        self.steps.len() + usize::from(counter)
    }

    fn arrivals_word(&self, group: GroupIdx) -> usize {
        self.steps.len() + self.model.declarations.counters.len() + usize::from(group)
    }

    fn notify_word(&self, notify: NotifyId) -> usize {
        self.first_notify[notify.owner] + notify.index as usize
    }

    pub(super) fn value(&self, counter: CounterIdx) -> u32 {
        self.words[self.counter_word(counter)]
    }

    pub(super) fn values(&self) -> PerCounter<u32> {
        self.model.declarations.counters.keys().map(|counter| self.value(counter)).collect()
    }

    /// A record onto a notify that is set counts here, so that its loss hides nothing.
    pub(super) fn is_set(&self, notify: NotifyId) -> bool {
        self.words[self.notify_word(notify)] > 0
    }

    /// `None` for a copy that has not been started.
    pub(super) fn segment(&self, thread: ThreadIdx) -> Option<u32> {
        Some(self.words[usize::from(thread)]).filter(|&segment| segment != DORMANT)
    }

    /// A step counts with the segment before it.
    pub(super) fn segment_of(&self, at: OpId) -> u32 {
        self.steps[at.thread].partition_point(|&step| step < at.position) as u32
    }

    /// The positions of the thread's segment. Its next step is at their end.
    pub(super) fn span(&self, thread: ThreadIdx) -> Range<u32> {
        let Some(segment) = self.segment(thread) else { return 0..0 };
        let (before, after) = self.steps[thread].split_at(segment as usize);
        before.last().map_or(0, |step| step + 1)
            ..after.first().copied().unwrap_or(self.model.operations[thread].len() as u32)
    }

    pub(super) fn next(&self, thread: ThreadIdx) -> Option<(OpId, &'a Action)> {
        let at = OpId { thread, position: *self.steps[thread].get(self.segment(thread)? as usize)? };
        Some((at, self.model[at].action()))
    }

    pub(super) fn can_step(&self, thread: ThreadIdx) -> bool {
        let Some((_, action)) = self.next(thread) else { return false };
        match action.awaits() {
            None => true,
            Some(Signal::Counter(counter)) => {
                action.counter_op().and_then(|op| op.apply(self.value(counter))).is_some()
            }
            Some(Signal::Notify(notify)) => self.is_set(notify),
            Some(Signal::Arrival(group)) => {
                self.words[self.arrivals_word(group)] as usize == self.model.declarations.groups[group].len()
            }
            Some(Signal::Link(_)) => unreachable!("a program with a host has no counters"),
        }
    }

    /// The members of the barrier at which the thread stands.
    pub(super) fn group(&self, thread: ThreadIdx) -> Option<&'a [ThreadIdx]> {
        Some(&self.model.declarations.groups[self.next(thread)?.1.meeting()?.group])
    }

    /// Whether the next step of `thread` would be one of `other` as well.
    pub(super) fn moves(&self, thread: ThreadIdx, other: ThreadIdx) -> bool {
        thread == other || self.group(thread).is_some_and(|members| members.binary_search(&other).is_ok())
    }

    /// The owner of the notify that the thread is about to record.
    pub(super) fn recipient(&self, thread: ThreadIdx) -> Option<ThreadIdx> {
        if let Action::Record(notify) = self.next(thread)?.1 { Some(notify.owner) } else { None }
    }

    /// Takes a step that can be taken, and appends to `moved` the threads that enter a segment.
    pub(super) fn step(&mut self, thread: ThreadIdx, moved: &mut Vec<ThreadIdx>) {
        let (_, action) = self.next(thread).expect("the thread has a step left");
        let mut movers = std::slice::from_ref(&thread);
        match *action {
            Action::Count(op) => {
                let value = op.apply(self.value(op.counter)).expect("the step can be taken");
                self.set(self.counter_word(op.counter), value.min(limits::COUNTER_VALUE));
            }
            Action::Record(notify) | Action::Wait { notify, .. } => {
                let word = self.notify_word(notify);
                self.set(word, if action.awaits().is_some() { self.words[word] - 1 } else { self.words[word] + 1 });
            }
            Action::Barrier(ref meeting) => {
                self.set(self.arrivals_word(meeting.group), 0);
                movers = &self.model.declarations.groups[meeting.group];
            }
            Action::Start { copy, .. } => {
                let copy = self.model.thread_of(copy);
                self.enter(copy, 0);
                moved.push(copy);
            }
            Action::Fill { .. }
            | Action::Copy { .. }
            | Action::Reduce { .. }
            | Action::Read { .. }
            | Action::Tensor(_)
            | Action::Delay { .. }
            | Action::Release(_)
            | Action::Acquire(_) => unreachable!("that is no step of a program with counters"),
        }
        for &mover in movers {
            self.enter(mover, self.words[usize::from(mover)] + 1);
            moved.push(mover);
        }
    }

    fn enter(&mut self, thread: ThreadIdx, segment: u32) {
        self.set(thread.into(), segment);
        if let Some(meeting) = self.next(thread).and_then(|(_, action)| action.meeting()) {
            let word = self.arrivals_word(meeting.group);
            self.set(word, self.words[word] + 1);
        }
    }
}
