//! What the blocked threads of a hung program wait for.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::steps::{State, Steps};
use crate::ir::{OpId, Signal};

/// A blocked operation, and one that would release it but is never reached.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Unmet {
    pub wait: OpId,
    pub provider: OpId,
}

pub(super) struct Waits<'a> {
    steps: &'a Steps<'a>,
    /// For each signal that is waited for, the next operation that gives it in every other thread that has one.
    providers: HashMap<Signal, Vec<OpId>>,
}

impl<'a> Waits<'a> {
    pub(super) fn of(steps: &'a Steps<'a>) -> Self {
        let (model, mut waits) = (steps.model, Self { steps, providers: HashMap::default() });
        let stops = || model.operations.keys().map(|thread| steps.stop(thread));
        waits.providers = stops().filter_map(|stop| Some((waits.awaited(stop)?, Vec::new()))).collect();
        // The start of a copy stands for its signal.
        for stop in stops().take(model.user_threads()) {
            // A thread that stands at a barrier has given its arrival already, and one at a counter cannot help others there.
            let given = waits.awaited(stop).filter(|signal| matches!(signal, Signal::Arrival(_) | Signal::Counter(_)));
            for (position, operation) in model.operations[stop.thread].iter().enumerate().skip(stop.position as usize) {
                let signal = operation.action().signals().filter(|&signal| Some(signal) != given);
                if let Some(providers) = signal.and_then(|signal| waits.providers.get_mut(&signal))
                    && providers.last().is_none_or(|last| last.thread != stop.thread)
                {
                    providers.push(OpId::new(stop.thread, position));
                }
            }
        }
        waits
    }

    fn awaited(&self, at: OpId) -> Option<Signal> {
        let action = self.steps.model.get(at).filter(|_| self.steps.state(at) == State::Blocked)?.action();
        // No signal helps an exact wait whose value has been passed.
        action.awaits().filter(|_| action.counter_op().is_none_or(|op| self.steps.value(op.counter) < op.amount))
    }

    pub(super) fn providers(&self, wait: OpId) -> &[OpId] {
        self.awaited(wait).map_or(&[], |signal| &self.providers[&signal])
    }

    /// The shortest cycle through what `start` waits for, by breadth-first search. Empty if there is none.
    pub(super) fn cycle_through(&self, start: OpId) -> Vec<Unmet> {
        let goal = self.awaited(start);
        let mut reached_by: HashMap<Option<Signal>, Unmet> = HashMap::default();
        let mut queue = VecDeque::from([start]);
        while let Some(wait) = queue.pop_front() {
            for &provider in self.providers(wait) {
                let next = self.steps.stop(provider.thread);
                let signal = self.awaited(next);
                if signal == goal {
                    let earlier = |link: &Unmet| reached_by.get(&self.awaited(link.wait)).copied();
                    let mut cycle: Vec<_> = std::iter::successors(Some(Unmet { wait, provider }), earlier).collect();
                    cycle.reverse();
                    // Of a barrier's waiters, this is the one that closes the cycle.
                    cycle[0].wait = next;
                    return cycle;
                }
                reached_by.entry(signal).or_insert_with(|| {
                    queue.push_back(next);
                    Unmet { wait, provider }
                });
            }
        }
        Vec::new()
    }
}
