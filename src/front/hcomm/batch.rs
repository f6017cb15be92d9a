//! Chooses what the device runs next: the threads that are awake, and those that they could wake.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::backlog::{Backlog, Queue};
use super::excerpt::Excerpt;
use crate::ir::{Action, Declarations, Meeting, NotifyId, Operation, PerThread, Signal, ThreadDecl, ThreadIdx};

const BATCH_OPERATIONS: usize = 16_384;
const BATCH_ELEMENTS: usize = 4 << 20;
const FEWEST_IN_A_WINDOW: usize = 4;

/// A thread that stands at a barrier simply arrives again.
pub(super) struct Batch {
    pub excerpt: Excerpt,
    /// Empty for a thread that is there only to be named.
    pub operations: PerThread<Vec<Operation>>,
    /// The batch's number for each notify that it names.
    pub notifies: BTreeMap<NotifyId, NotifyId>,
    pub set_notifies: Vec<NotifyId>,
}

impl Backlog {
    pub(super) fn next_batch(&mut self, declarations: &Declarations) -> Batch {
        let windows = self.windows(declarations);
        let declared =
            |&thread: &ThreadIdx| (thread, ThreadDecl { notifies: 0, ..declarations.threads[thread].clone() });
        let mut excerpt = Excerpt::new(declarations, windows.keys().map(declared));
        let mut notifies = BTreeMap::new();
        let mut renumber = |operation: &Operation| {
            let mut action = excerpt.action(declarations, operation.action());
            if let Action::Record(notify) | Action::Wait { notify, .. } = &mut action {
                let original = NotifyId { owner: excerpt.originals[notify.owner], index: notify.index };
                let count = &mut excerpt.declarations.threads[notify.owner].notifies;
                *notify = *notifies.entry(original).or_insert_with(|| {
                    *count += 1;
                    NotifyId { owner: notify.owner, index: *count - 1 }
                });
            }
            operation.renumbered(action)
        };
        let mut operations = PerThread::new();
        for (thread, length) in windows {
            let queue = &mut self.queues[thread];
            queue.is_running = length > 0;
            operations.push(queue.pending.iter().take(length).map(&mut renumber).collect());
        }
        let is_set = |original| self.notifies.get(original).is_some_and(|notify| notify.is_set);
        let set_notifies = notifies.iter().filter(|(original, _)| is_set(original)).map(|(_, &own)| own).collect();
        Batch { excerpt, operations, notifies, set_notifies }
    }

    /// The threads of the batch, and how many operations of each are in it.
    fn windows(&mut self, declarations: &Declarations) -> BTreeMap<ThreadIdx, usize> {
        let mut open: Vec<_> = std::mem::take(&mut self.awake).into_iter().collect();
        let (mut windows, mut given) = (BTreeMap::new(), HashSet::new());
        let (awake, mut taken) = (open.len(), 0);
        while let Some(thread) = open.pop() {
            if windows.get(&thread).is_some_and(|&length| length > 0) {
                continue;
            }
            let queue = &self.queues[thread];
            taken += 1;
            let length = self.window(queue, awake.max(taken));
            windows.insert(thread, length);
            let signals = queue.pending.iter().take(length).filter_map(|operation| operation.action().signals());
            for signal in signals.filter(|&signal| given.insert(signal)) {
                let receivers = match &signal {
                    Signal::Notify(notify) => std::slice::from_ref(&notify.owner),
                    &Signal::Arrival(group) => &declarations.groups[group],
                    Signal::Link(_) | Signal::Counter(_) => &[],
                };
                for &receiver in receivers {
                    windows.entry(receiver).or_insert(0);
                    open.extend((self.queues[receiver].awaits() == Some(signal)).then_some(receiver));
                }
            }
        }
        windows
    }

    /// The first operations of a thread, and none from a dropped barrier on. The threads share a batch's
    /// budget, so that no synchronize waits long for the work of others.
    fn window(&self, queue: &Queue, sharers: usize) -> usize {
        let mut counts = HashMap::new();
        let is_live = |operation: &&Operation| match operation.action().meeting() {
            Some(&Meeting { group, .. }) if !self.dropped_barriers.is_empty() => {
                let count = counts.entry(group).or_insert_with(|| queue.barriers_of(group));
                *count += 1;
                !self.dropped_barriers.contains_key(&(group, *count - 1))
            }
            _ => true,
        };
        let mut elements = 0;
        let is_affordable = |operation: &&Operation| {
            let before = elements;
            elements += operation.action().written().map_or(0, |dst| dst.len as usize);
            before <= BATCH_ELEMENTS / sharers
        };
        let most = (BATCH_OPERATIONS / sharers).max(FEWEST_IN_A_WINDOW);
        queue.pending.iter().take(most).take_while(is_live).take_while(is_affordable).count()
    }
}
