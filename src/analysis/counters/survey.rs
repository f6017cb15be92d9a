//! What is known of each counter before a walk: from the program's text, and from earlier walks.

use crate::ir::{CounterIdx, Model, PerCounter, ThreadIdx, Verb};
use crate::limits;

/// The threads that do something.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Who {
    #[default]
    Nobody,
    One(ThreadIdx),
    Several,
}

impl Who {
    fn include(&mut self, thread: ThreadIdx) {
        *self =
            if matches!(*self, Self::Nobody) || *self == Self::One(thread) { Self::One(thread) } else { Self::Several };
    }
}

#[derive(Clone, Default)]
pub(super) struct Usage {
    pub waiters: Who,
    /// Where several threads signal: an entry of the vector clocks, beyond those of the user's threads.
    pub gate: Option<ThreadIdx>,
    /// It has a `set`, an `exactly` or rival takers, or enough is added to pass the limit.
    pub may_be_contested: bool,
    /// Nothing adds to it, or takes from it.
    pub is_only_set: bool,
    /// By its number of signals, whether a cut has been tight in every walk so far. `None` before the first.
    pub tight: Option<Vec<bool>>,
}

pub(crate) struct Survey {
    pub(super) uses: PerCounter<Usage>,
    /// The entries that a vector clock needs, beside those for asynchronous copies.
    pub entries: usize,
    pub has_relaxed: bool,
}

impl Survey {
    pub(crate) fn of(model: &Model) -> Self {
        let counters = &model.declarations.counters;
        let uses = vec![Usage { is_only_set: true, ..Usage::default() }; counters.len()].into();
        let mut survey = Self { uses, entries: model.user_threads(), has_relaxed: false };
        if counters.is_empty() {
            return survey;
        }
        // For each counter: who signals, whether any takes, and the most that it could hold.
        let mut sums: PerCounter<_> =
            counters.iter().map(|counter| (Who::Nobody, false, u64::from(counter.initial))).collect();
        for (at, op) in model.actions().filter_map(|(at, action)| Some((at, action.counter_op()?))) {
            let (usage, (signallers, is_taken, total)) = (&mut survey.uses[op.counter], &mut sums[op.counter]);
            if op.may_raise() {
                signallers.include(at.thread);
                *total += u64::from(op.amount);
            } else if op.may_block() {
                usage.waiters.include(at.thread);
                *is_taken |= op.verb == Verb::Take;
            }
            usage.may_be_contested |= matches!(op.verb, Verb::Set | Verb::AwaitExactly);
            usage.is_only_set &= op.verb == Verb::Set || !op.changes();
            survey.has_relaxed |= op.is_relaxed;
        }
        for (usage, (signallers, is_taken, total)) in survey.uses.iter_mut().zip(sums) {
            usage.may_be_contested |=
                is_taken && (usage.waiters == Who::Several || total > limits::COUNTER_VALUE.into());
            if signallers == Who::Several && usage.waiters != Who::Nobody {
                usage.gate = Some(survey.entries.into());
                survey.entries += 1;
            }
        }
        survey
    }

    pub(crate) fn may_be_contested(&self, counter: CounterIdx) -> bool {
        self.uses[counter].may_be_contested
    }

    /// Makes later walks rely on no other cuts than these, which are given for each counter.
    pub(crate) fn keep_only(&mut self, tight: Vec<Vec<bool>>) {
        for (usage, tight) in self.uses.iter_mut().zip(tight) {
            match &mut usage.tight {
                Some(known) => known.iter_mut().zip(tight).for_each(|(known, is_tight)| *known &= is_tight),
                None => usage.tight = Some(tight),
            }
        }
    }

    pub(crate) fn keep_no_cuts(&mut self) {
        self.uses.iter_mut().for_each(|usage| usage.tight = Some(Vec::new()));
    }
}
