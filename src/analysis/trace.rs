//! Finds races and lost records in one run of a kernel, from its cores' accesses and calls.
//!
//! The events come in an order that the run could have had. A core's code between two calls counts as one
//! operation.

use foldhash::HashMap;

use super::order::{ThreadClock, VectorClock};
use crate::ir::{NotifyId, OpId, PerThread, ThreadIdx};

/// What a list in the history costs beside its entries.
const LIST_BYTES: u64 = 96;
/// Records of one notify that no wait has taken. All but the first are reported, and may be forgotten.
const MOST_PENDING: usize = 64;

/// How an access uses its cell. The two sides conflict with each other.
#[derive(Clone, Copy)]
pub(crate) struct Touch {
    pub cell: u32,
    /// A write or an `atomicStore`, rather than a read or an atomic update.
    pub overwrites: bool,
    /// Unless it is, two writes conflict as well.
    pub is_atomic: bool,
}

#[derive(Clone, Copy)]
struct Entry {
    at: OpId,
    token: u32,
}

#[derive(Default)]
struct Notify {
    pending: Vec<ThreadClock>,
    last_taken: Option<OpId>,
}

pub(crate) struct Trace {
    clocks: PerThread<ThreadClock>,
    /// The notify that each core waits for. Its next event shows that it has passed.
    awaited: PerThread<Option<NotifyId>>,
    notifies: HashMap<NotifyId, Notify>,
    arrived: usize,
    /// By cell and side, the accesses since the last barrier that no later one stands for.
    history: HashMap<(u32, bool), Vec<Entry>>,
    entries: u64,
}

impl Trace {
    pub(crate) fn new(cores: usize) -> Self {
        let zero = VectorClock::zero(cores);
        let start = |core: usize| ThreadClock::new(OpId { thread: core.into(), position: 0 }, zero.clone());
        Self {
            clocks: (0..cores).map(start).collect(),
            awaited: vec![None; cores].into(),
            notifies: HashMap::default(),
            arrived: 0,
            history: HashMap::default(),
            entries: 0,
        }
    }

    pub(crate) fn bytes(&self) -> u64 {
        let clocks = self.clocks.first().map_or(0, |clock| clock.others.bytes_of_all());
        clocks + self.history.len() as u64 * LIST_BYTES + self.entries * size_of::<Entry>() as u64
    }

    /// Returns the token of an earlier access by another core that conflicts with this one and has no order with it.
    pub(crate) fn access(&mut self, core: ThreadIdx, touch: Touch, token: u32) -> Option<u32> {
        self.resume(core);
        let clock = &self.clocks[core];
        let (own_side, other_side) = ((touch.cell, touch.overwrites), (touch.cell, !touch.overwrites));
        let is_exclusive = touch.overwrites && !touch.is_atomic;
        let sides = [other_side].into_iter().chain(is_exclusive.then_some(own_side));
        let mut earlier = sides.filter_map(|side| self.history.get(&side)).flatten();
        let rival = earlier.find(|entry| !clock.includes(entry.at)).map(|entry| entry.token);

        if is_exclusive {
            self.entries -= self.history.remove(&other_side).map_or(0, |reads| reads.capacity() as u64);
        }
        let list = self.history.entry(own_side).or_default();
        self.entries -= list.capacity() as u64;
        // What is ordered before this access can race only with what also races with this one.
        while list.last().is_some_and(|last| is_exclusive || clock.includes(last.at)) {
            list.pop();
        }
        if list.len() == list.capacity() {
            keep_the_last_of_each_core(list);
            list.reserve_exact(list.len() + 1);
        }
        list.push(Entry { at: clock.now, token });
        self.entries += list.capacity() as u64;
        rival
    }

    /// Returns whether the record can be lost: nothing orders it after the wait that takes the one before.
    pub(crate) fn record(&mut self, core: ThreadIdx, notify: NotifyId) -> bool {
        self.resume(core);
        let (clock, notify) = (&mut self.clocks[core], self.notifies.entry(notify).or_default());
        let can_be_lost = !notify.pending.is_empty() || notify.last_taken.is_some_and(|taken| !clock.includes(taken));
        notify.pending.truncate(MOST_PENDING - 1);
        notify.pending.push(clock.clone());
        clock.now.position += 1;
        can_be_lost
    }

    pub(crate) fn wait(&mut self, notify: NotifyId) {
        self.resume(notify.owner);
        self.clocks[notify.owner].now.position += 1;
        self.awaited[notify.owner] = Some(notify);
    }

    pub(crate) fn arrive(&mut self, core: ThreadIdx) {
        self.resume(core);
        self.arrived += 1;
        if self.arrived == self.clocks.len() {
            let all: Vec<_> = self.clocks.keys().collect();
            ThreadClock::meet(&mut self.clocks, &all);
            self.clocks.iter_mut().for_each(|clock| clock.now.position += 1);
            (self.arrived, self.history, self.entries) = (0, HashMap::default(), 0);
        }
    }

    /// The core has gone on, so it has taken what it waited for.
    pub(crate) fn resume(&mut self, core: ThreadIdx) {
        let Some(awaited) = self.awaited[core].take() else { return };
        let (clock, notify) = (&mut self.clocks[core], self.notifies.entry(awaited).or_default());
        // Of rival records it is not known which was taken. Order after all of them gives no false race.
        notify.pending.drain(..).for_each(|sender| clock.acquire(sender));
        notify.last_taken = Some(clock.now);
    }
}

fn keep_the_last_of_each_core(list: &mut Vec<Entry>) {
    list.sort_unstable_by_key(|entry| (entry.at.thread, std::cmp::Reverse(entry.at.position)));
    list.dedup_by_key(|entry| entry.at.thread);
}
