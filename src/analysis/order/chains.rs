//! Lets asynchronous copies share entries of the vector clocks.
//!
//! A copy that is started after another is known to have landed follows it, as if they were one thread. So a *chain* of
//! such copies needs one entry, and clocks grow with the copies in flight, not with all copies. An operation has two
//! names: its own, and its *tick*, which is how clocks know it. For the user's threads they are the same.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::ThreadClock;
use crate::ir::{Model, OpId, ThreadIdx};

/// The transfer and the `add`.
const TICKS_OF_A_COPY: usize = 2;

pub(crate) struct Chains {
    user_threads: usize,
    /// That of the first chain.
    first_entry: usize,
    /// Each chain's copies.
    chains: Vec<Vec<ThreadIdx>>,
    /// The first tick of each copy that has been started.
    starts: Vec<Option<OpId>>,
    /// For each thread the chains that it has begun, in the order in which to try them.
    queues: HashMap<ThreadIdx, VecDeque<usize>>,
}

impl Chains {
    /// Clocks need `first_entry` entries, and one more for each copy.
    pub(crate) fn new(model: &Model, first_entry: usize) -> Self {
        let (user_threads, chains, queues) = (model.user_threads(), Vec::new(), HashMap::default());
        Self { user_threads, first_entry, chains, starts: vec![None; model.operations.len() - user_threads], queues }
    }

    /// Returns the copy's first tick. Only one chain is tried, so that a start takes constant time.
    pub(crate) fn start(&mut self, copy: ThreadIdx, starter: &ThreadClock) -> OpId {
        let queue = self.queues.entry(starter.now.thread).or_default();
        let end = |chain: usize, copies: usize| OpId::new((self.first_entry + chain).into(), TICKS_OF_A_COPY * copies);
        let has_landed = |&chain: &usize| {
            let end = end(chain, self.chains[chain].len());
            starter.includes(OpId { position: end.position - 1, ..end })
        };
        let oldest = queue.pop_front();
        queue.extend(oldest);
        let chain = oldest.filter(has_landed).unwrap_or(self.chains.len());
        if chain == self.chains.len() {
            queue.push_back(chain);
            self.chains.push(Vec::new());
        }
        let tick = end(chain, self.chains[chain].len());
        self.chains[chain].push(copy);
        self.starts[usize::from(copy) - self.user_threads] = Some(tick);
        tick
    }

    /// The first tick of a thread that has been started.
    fn first_tick(&self, thread: ThreadIdx) -> OpId {
        let copy = usize::from(thread).checked_sub(self.user_threads);
        copy.map_or(OpId::new(thread, 0), |copy| self.starts[copy].expect("the copy has been started"))
    }

    pub(crate) fn tick(&self, operation: OpId) -> OpId {
        let first = self.first_tick(operation.thread);
        OpId { position: first.position + operation.position, ..first }
    }

    /// Where a thread stands whose clock is at `tick`. That may be its end.
    pub(crate) fn position(&self, thread: ThreadIdx, tick: OpId) -> OpId {
        OpId { thread, position: tick.position - self.first_tick(thread).position }
    }

    pub(crate) fn operation(&self, tick: OpId) -> OpId {
        let Some(chain) = usize::from(tick.thread).checked_sub(self.first_entry) else { return tick };
        let position = tick.position as usize;
        OpId::new(self.chains[chain][position / TICKS_OF_A_COPY], position % TICKS_OF_A_COPY)
    }
}
