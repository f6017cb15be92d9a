//! Partial-order reduction: chooses the steps that must be tried from a state.
//!
//! A set of threads is *persistent* (Godefroid, 1996) if nothing that the others can do on their own affects the next
//! steps of its members. Trying only those steps still reaches every state in which no thread can go on. A race, a lost
//! record and an early end are kept in sight by counting them as such effects.

use foldhash::HashMap;

use super::accesses::Accesses;
use super::futures::{Future, User, users};
use crate::analysis::state::{Budget, State};
use crate::ir::{Model, PerThread, Signal, ThreadIdx};

/// The threads from which a set is grown before the smallest so far will do.
const MOST_SEEDS: usize = 8;
/// How far back to look for a contest that has not ended.
const RECENT_CONTESTANTS: usize = 64;

/// A set of threads that is cleared in constant time.
struct Members {
    marks: PerThread<u64>,
    mark: u64,
    unvisited: Vec<ThreadIdx>,
}

impl Members {
    fn has(&self, thread: ThreadIdx) -> bool {
        self.marks[thread] == self.mark
    }

    fn add(&mut self, thread: ThreadIdx) {
        if std::mem::replace(&mut self.marks[thread], self.mark) != self.mark {
            self.unvisited.push(thread);
        }
    }

    /// For an event that needs all of `threads` to move: one of them must be a member.
    fn add_one_of(&mut self, mut threads: impl Iterator<Item = ThreadIdx> + Clone) {
        if !threads.clone().any(|thread| self.has(thread)) {
            threads.next().into_iter().for_each(|thread| self.add(thread));
        }
    }
}

pub(super) struct Reduction<'a> {
    model: &'a Model,
    users: HashMap<Signal, Vec<User>>,
    members: Members,
}

impl<'a> Reduction<'a> {
    pub(super) fn new(model: &'a Model) -> Self {
        let members = Members { marks: vec![0; model.operations.len()].into(), mark: 0, unvisited: Vec::new() };
        Self { model, users: users(model), members }
    }

    /// The threads whose steps to try, looking first at `hint` and those after it. Empty if none can step.
    ///
    /// `contestants` are the threads of the choices that led here. While a recent one can step, any choice is among its
    /// rivals. So a contest ends before another begins, and their interleavings add up instead of multiplying.
    pub(super) fn choices(
        &mut self,
        state: &State,
        hint: ThreadIdx,
        contestants: &[ThreadIdx],
        accesses: &mut Accesses,
        budget: &mut Budget,
    ) -> Option<Vec<ThreadIdx>> {
        let from_hint = (hint.into()..self.model.operations.len()).chain(0..hint.into()).map(ThreadIdx::from);
        let near = self.smallest(state, from_hint, accesses, budget)?;
        if near.len() <= 1 {
            return Some(near);
        }
        let unfinished = contestants.iter().rev().take(RECENT_CONTESTANTS).find(|&&thread| state.can_step(thread));
        let Some(&unfinished) = unfinished.filter(|thread| !near.contains(thread)) else { return Some(near) };
        let rivals = self.grow(state, unfinished, usize::MAX, accesses, budget)?;
        if near.iter().all(|&thread| self.members.has(thread)) {
            return Some(near);
        }
        self.smallest(state, rivals.into_iter(), accesses, budget)
    }

    /// The fewest steps of the persistent sets that grow from the first few `seeds` that can step.
    fn smallest(
        &mut self,
        state: &State,
        seeds: impl Iterator<Item = ThreadIdx>,
        accesses: &mut Accesses,
        budget: &mut Budget,
    ) -> Option<Vec<ThreadIdx>> {
        let (mut best, mut tried) = (Vec::new(), 0);
        for seed in seeds {
            budget.spend(1)?;
            if !state.can_step(seed) {
                continue;
            }
            let most = if best.is_empty() { usize::MAX } else { best.len() - 1 };
            let grown = self.grow(state, seed, most, accesses, budget)?;
            if grown.len() <= most {
                best = grown;
            }
            tried += 1;
            if best.len() == 1 || tried == MOST_SEEDS {
                break;
            }
        }
        Some(best)
    }

    /// The steps of a persistent set that has `seed`. It gives up once they are more than `most`.
    fn grow(
        &mut self,
        state: &State,
        seed: ThreadIdx,
        most: usize,
        accesses: &mut Accesses,
        budget: &mut Budget,
    ) -> Option<Vec<ThreadIdx>> {
        self.members.mark += 1;
        self.members.unvisited.clear();
        self.members.add(seed);
        let mut steps = Vec::new();
        while let Some(thread) = self.members.unvisited.pop().filter(|_| steps.len() <= most) {
            budget.spend(2)?;
            if let Some(start) = self.model.start_of(thread).filter(|_| state.segment(thread).is_none()) {
                self.members.add(start.thread);
                continue;
            }
            self.add_other_users(state, thread, budget)?;
            let group = state.group(thread);
            if !state.can_step(thread) {
                let stands_at = |thread| state.next(thread).and_then(|(_, action)| action.awaits());
                let members = group.unwrap_or_default().iter().copied();
                budget.spend(members.len())?;
                self.members.add_one_of(members.filter(|&member| stands_at(member) != stands_at(thread)));
                continue;
            }
            // A barrier is one step of all its members.
            match group {
                Some(members) if members[0] != thread => self.members.add(members[0]),
                _ => {
                    steps.push(thread);
                    group.into_iter().flatten().for_each(|&member| self.members.add(member));
                }
            }
            self.add_witnesses(state, thread, accesses, budget)?;
        }
        Some(steps)
    }

    /// Adds users of the counter or the notify of the thread's next step, until the rest cannot affect that step.
    fn add_other_users(&mut self, state: &State, thread: ThreadIdx, budget: &mut Budget) -> Option<()> {
        let Some((_, action)) = state.next(thread) else { return Some(()) };
        let op = action.counter_op();
        let notify = action.signals().or(action.awaits()).filter(|signal| matches!(signal, Signal::Notify(_)));
        let signal = op.map(|op| Signal::Counter(op.counter)).or(notify);
        let Some(users) = signal.and_then(|signal| self.users.get(&signal)) else { return Some(()) };
        budget.spend(2 * users.len())?;
        let mut outside = Future::default();
        for user in users {
            if self.members.has(user.thread) {
                continue;
            }
            let Some(future) = user.from(state.span(user.thread).end) else { continue };
            match op.is_some_and(|op| outside.with(future).is_independent_of(op, state.value(op.counter))) {
                true => outside = outside.with(future),
                false => self.members.add(user.thread),
            }
        }
        Some(())
    }

    /// Adds the threads that could show a fault only while this one has not left its segment.
    fn add_witnesses(
        &mut self,
        state: &State,
        thread: ThreadIdx,
        accesses: &mut Accesses,
        budget: &mut Budget,
    ) -> Option<()> {
        for habit in accesses.of_segment(state, thread, budget)?.iter().flat_map(|exposed| &exposed.habits) {
            if habit.positions.last().is_some_and(|&last| last >= state.span(habit.thread).end) {
                self.members.add(habit.thread);
            }
        }
        if self.model.start_of(thread).is_some() {
            let threads = (0..self.model.user_threads()).map(ThreadIdx::from);
            budget.spend(threads.len())?;
            self.members.add_one_of(threads.filter(|&thread| state.next(thread).is_some()));
        }
        Some(())
    }
}
