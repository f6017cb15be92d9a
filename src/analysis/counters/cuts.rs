//! Which signals a wait on a counter is ordered after.
//!
//! Number the signals in the order of the walk. A *cut* is the first k of them. It is *tight* if every later signal
//! happens after all k: then a wait that needs their sum cannot pass without them, in any interleaving.
//!
//! ```text
//! a: add c 1    b: add c 1    w: await c 2, and then lets both add again
//! ```
//!
//! Here the cut after 2 signals is tight, and that after 1 is not: `await c 1` would be ordered after neither.
//!
//! With one signaller every cut is tight. With several that shows only later, so a wait relies on any cut that still
//! looks tight, and the walk is repeated if a signal proves it wrong. The *gate* makes that test cheap: it is an entry
//! of the vector clocks that holds the longest cut that a thread has been ordered after.

use std::collections::VecDeque;

use super::survey::{Usage, Who};
use crate::analysis::order::{Edges, ThreadClock};
use crate::ir::{OpId, ThreadIdx};

struct Cut {
    /// Its signals; counted only where there is a gate.
    length: u32,
    /// Their sum, with the initial value.
    total: u64,
    /// The least total that needs every one of them.
    needed_from: u64,
    clock: Option<ThreadClock>,
}

pub(super) struct Cuts<'a> {
    usage: &'a Usage,
    edges: Edges,
    total: u64,
    /// A wait for no more than this learns nothing.
    settled: u64,
    /// Those that look tight, in ascending order.
    tight: VecDeque<Cut>,
    /// The join of all signals so far.
    joined: Option<ThreadClock>,
    /// For each signal, the longest cut that it is known to happen after.
    after: Vec<u32>,
    last: Option<OpId>,
    least_amount: u32,
    longest_relied_on: u32,
}

impl<'a> Cuts<'a> {
    pub(super) fn new(initial: u32, usage: &'a Usage, edges: Edges) -> Self {
        let (tight, joined, after, last, longest_relied_on) = Default::default();
        let total = initial.into();
        Self {
            usage,
            edges,
            total,
            settled: total,
            tight,
            joined,
            after,
            last,
            least_amount: u32::MAX,
            longest_relied_on,
        }
    }

    /// Returns false if the signal shows that a wait has relied on a cut which is not tight.
    pub(super) fn signal(&mut self, amount: u32, clock: &ThreadClock, gives_order: bool) -> bool {
        self.total += u64::from(amount);
        if self.usage.waiters == Who::Nobody {
            return true;
        }
        let Some(gate) = self.usage.gate else {
            if gives_order {
                self.joined = Some(clock.clone());
            }
            self.push(0, amount);
            return true;
        };
        let (index, after) = (self.after.len() as u32, self.longest_before(gate, clock));
        self.after.push(after);
        self.last = Some(clock.now);
        self.least_amount = self.least_amount.min(amount);
        // The walk with all edges has decided which cuts are tight.
        if self.edges == Edges::All {
            self.tight.truncate(self.tight.partition_point(|cut| cut.length <= after));
        }

        let earlier = self.joined.take().map(|joined| joined.others);
        let others = match (gives_order, earlier) {
            (true, earlier) => {
                let mut others = earlier.map_or_else(|| clock.others.clone(), |earlier| earlier.join(&clock.others));
                others.insert(clock.now);
                Some(others)
            }
            (false, earlier) => earlier,
        };
        self.joined = others.map(|others| ThreadClock::new(OpId { thread: gate, position: index }, others));
        if self.usage.tight.as_ref().is_none_or(|tight| tight.get(index as usize) == Some(&true)) {
            // A signal that follows all the others stands for them.
            self.push(index + 1, if after == index { amount } else { self.least_amount });
        }
        after >= self.longest_relied_on
    }

    fn longest_before(&self, gate: ThreadIdx, clock: &ThreadClock) -> u32 {
        let through_the_last = match (self.last, self.after.last()) {
            (Some(last), Some(&after)) if clock.includes(last) => {
                after + u32::from(after + 1 == self.after.len() as u32)
            }
            _ => 0,
        };
        through_the_last.max(clock.others.count(gate))
    }

    /// Without any one of its signals, the cut's total would be lower by `margin` at least.
    fn push(&mut self, length: u32, margin: u32) {
        let needed_from = self.total - u64::from(margin) + 1;
        self.tight.push_back(Cut { length, total: self.total, needed_from, clock: self.joined.clone() });
    }

    /// Orders a wait that passes once the signals have reached `total`. Returns false if that may not be all its order.
    pub(super) fn acquire(&mut self, total: u64, clock: &mut ThreadClock) -> bool {
        let Some(index) = self.tight.partition_point(|cut| cut.needed_from <= total).checked_sub(1) else {
            return total <= self.settled;
        };
        let cut = &self.tight[index];
        let (reached, sender) = (cut.total, cut.clock.clone());
        self.longest_relied_on = self.longest_relied_on.max(cut.length);
        if self.usage.waiters != Who::Several {
            self.tight.drain(..=index);
            self.settled = reached;
        }
        sender.into_iter().for_each(|sender| clock.acquire(sender));
        total <= reached
    }

    /// Whether the cut that ends with each signal is tight.
    pub(super) fn tight(&self) -> Vec<bool> {
        let mut tight = vec![true; self.after.len()];
        let mut least = u32::MAX;
        for (index, &after) in self.after.iter().enumerate().rev() {
            tight[index] = least as usize > index;
            least = least.min(after);
        }
        tight
    }
}
