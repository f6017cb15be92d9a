//! Exact waits on a counter that is only ever set, such as a phase bit or the number of whose turn it is.
//!
//! `Rivals` tests that its sets are in order, and that none overtakes a wait. Its values then follow each other alike in
//! every interleaving, and a wait is in doubt only if it could have seen an earlier stay at its value.

use foldhash::HashMap;

use crate::analysis::order::ThreadClock;
use crate::ir::OpId;

#[derive(Default)]
pub(super) struct Flag {
    /// That of the set which gave it its value.
    entered: Option<ThreadClock>,
    /// For each value that it has had, the last set that replaced it.
    left: HashMap<u32, OpId>,
}

impl Flag {
    /// The current operation of `clock` replaces `value` by another.
    pub(super) fn leave(&mut self, value: u32, clock: &ThreadClock) {
        self.left.insert(value, clock.now);
        self.entered = Some(clock.clone());
    }

    /// Whether a wait for `value` comes after every stay at it that has ended.
    pub(super) fn misses_earlier_stays(&self, value: u32, clock: &ThreadClock) -> bool {
        self.left.get(&value).is_none_or(|&set| clock.includes(set))
    }

    /// Orders a wait that passes now.
    pub(super) fn acquire(&self, clock: &mut ThreadClock) {
        self.entered.iter().for_each(|set| clock.acquire(set.clone()));
    }
}
