//! The operations that threads have yet to run, indexed so that a call costs only what it touches.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use super::fault::{self, Fault};
use super::starvation::Starvation;
use crate::ir::{Declarations, GroupIdx, NotifyId, Operation, PerThread, Signal, ThreadIdx};
use crate::report::Report;

/// An operation that has run, and its position in its queue.
pub(super) type Retired = (u64, Operation);

#[derive(Default)]
pub(super) struct Queue {
    pub pending: VecDeque<Operation>,
    /// Operations that have run or were dropped.
    pub retired: u64,
    /// Of those, the barriers, for each group.
    barriers: HashMap<GroupIdx, u64>,
    pub last: Option<Retired>,
    /// Those that it is a member of.
    pub groups: Vec<GroupIdx>,
    /// Records of its notifies that have yet to run.
    pub incoming: u64,
    /// What went wrong last, and how often something has.
    pub faults: Vec<Fault>,
    pub failures: u64,
    /// No synchronize has returned `faults` yet.
    pub unreported: bool,
    /// It has failed, and drops all that is enqueued until its synchronize has said so.
    dropping: bool,
    /// The device has some of its operations now.
    pub is_running: bool,
    pub starvation: Starvation,
}

#[derive(Default)]
pub(super) struct Notify {
    pub is_set: bool,
    /// The threads that have records of it pending, and how many.
    pub recorders: BTreeMap<ThreadIdx, u64>,
    pub last_records: BTreeMap<ThreadIdx, Retired>,
    /// Why a wait may find no record.
    pub shortfall: Option<Shortfall>,
    /// The waits that failures have dropped since one ran. Records that are left over follow from those.
    pub dropped_waits: u64,
}

pub(super) enum Shortfall {
    Lost(Fault),
    Dropped(ThreadIdx, Fault),
}

/// A barrier that a failed member has dropped.
pub(super) struct DroppedBarrier {
    pub by: ThreadIdx,
    pub cause: Fault,
    members_to_come: usize,
}

#[derive(Default)]
pub(super) struct Backlog {
    pub queues: PerThread<Queue>,
    /// Those that some operation has named.
    pub notifies: BTreeMap<NotifyId, Notify>,
    /// The threads whose streams have not been destroyed.
    pub open: BTreeSet<ThreadIdx>,
    /// Those with pending operations.
    pub busy: BTreeSet<ThreadIdx>,
    /// Those that may be able to run with no signal from another.
    pub awake: BTreeSet<ThreadIdx>,
    /// Those whose next operation, or its prospects, have changed.
    pub unsettled: Vec<ThreadIdx>,
    /// By group and count.
    pub dropped_barriers: HashMap<(GroupIdx, u64), DroppedBarrier>,
    /// For each group in use, a member whose stream has been destroyed, if there is one.
    pub destroyed_members: HashMap<GroupIdx, Option<ThreadIdx>>,
}

impl Queue {
    pub(super) fn enqueued(&self) -> u64 {
        self.retired + self.pending.len() as u64
    }

    pub(super) fn barriers_of(&self, group: GroupIdx) -> u64 {
        self.barriers.get(&group).copied().unwrap_or(0)
    }

    pub(super) fn awaits(&self) -> Option<Signal> {
        self.pending.front()?.action().awaits()
    }

    pub(super) fn report(&mut self, fault: Fault) {
        if !std::mem::replace(&mut self.unreported, true) {
            self.faults.clear();
        }
        if !self.faults.iter().any(|known| known.is_like(&fault)) {
            self.faults.push(fault);
        }
        self.failures += 1;
    }

    /// The thread can be used again.
    pub(super) fn take_faults(&mut self) -> Report {
        (self.unreported, self.dropping) = (false, false);
        fault::in_full(&self.faults)
    }
}

impl Backlog {
    pub(super) fn add_thread(&mut self) {
        self.open.insert(self.queues.push_and_get_key(Queue::default()));
    }

    pub(super) fn notifies_of(&self, owner: ThreadIdx) -> impl Iterator<Item = (&NotifyId, &Notify)> {
        self.notifies.range(NotifyId { owner, index: 0 }..=NotifyId { owner, index: u32::MAX })
    }

    pub(super) fn notify(&mut self, notify: NotifyId) -> &mut Notify {
        self.notifies.entry(notify).or_default()
    }

    pub(super) fn is_at_rest(&self, thread: ThreadIdx) -> bool {
        !self.queues[thread].is_running && !self.awake.contains(&thread)
    }

    pub(super) fn enqueue(&mut self, declarations: &Declarations, thread: ThreadIdx, operation: Operation) {
        match operation.action().signals() {
            Some(Signal::Notify(notify)) => {
                self.queues[notify.owner].incoming += 1;
                let notify = self.notify(notify);
                *notify.recorders.entry(thread).or_default() += 1;
                notify.shortfall.take_if(|shortfall| matches!(shortfall, Shortfall::Dropped(..)));
            }
            Some(Signal::Arrival(group)) if !self.destroyed_members.contains_key(&group) => {
                self.destroyed_members.insert(group, None);
                declarations.groups[group].iter().for_each(|&member| self.queues[member].groups.push(group));
            }
            Some(Signal::Arrival(_) | Signal::Link(_) | Signal::Counter(_)) | None => {}
        }
        let queue = &mut self.queues[thread];
        queue.pending.push_back(operation);
        if let Some(cause) = queue.faults.last().filter(|_| queue.dropping).cloned() {
            self.drop_pending(declarations, thread, &cause);
        } else if queue.pending.len() == 1 {
            self.busy.insert(thread);
            self.awake.insert(thread);
        }
    }

    /// Takes a thread's next operation out of the indices, whether it has run or is dropped.
    fn pop(&mut self, thread: ThreadIdx) -> Option<Retired> {
        let queue = &mut self.queues[thread];
        let (operation, position) = (queue.pending.pop_front()?, queue.retired);
        queue.retired += 1;
        queue.starvation = Starvation::default();
        if queue.pending.len() < queue.pending.capacity() / 8 {
            queue.pending.shrink_to((queue.pending.len() * 2).max(256));
        }
        if queue.pending.is_empty() {
            self.busy.remove(&thread);
            self.awake.remove(&thread);
        }
        match operation.action().signals() {
            Some(Signal::Notify(notify)) => {
                self.queues[notify.owner].incoming -= 1;
                if let Entry::Occupied(mut count) = self.notify(notify).recorders.entry(thread) {
                    *count.get_mut() -= 1;
                    if *count.get() == 0 {
                        count.remove();
                    }
                }
            }
            Some(Signal::Arrival(group)) => *queue.barriers.entry(group).or_default() += 1,
            Some(Signal::Link(_) | Signal::Counter(_)) | None => {}
        }
        Some((position, operation))
    }

    /// Reclaims operations that have run.
    pub(super) fn retire(&mut self, thread: ThreadIdx, count: usize) {
        for _ in 0..count {
            let Some((position, operation)) = self.pop(thread) else { break };
            if let Some(Signal::Notify(notify)) = operation.action().signals() {
                self.notify(notify).last_records.insert(thread, (position, operation.clone()));
            } else if let Some(Signal::Notify(notify)) = operation.action().awaits() {
                self.notify(notify).dropped_waits = 0;
            }
            self.queues[thread].last = Some((position, operation));
        }
        self.unsettled.push(thread);
    }

    pub(super) fn fail(&mut self, declarations: &Declarations, thread: ThreadIdx, fault: Fault) {
        self.queues[thread].dropping = true;
        self.drop_pending(declarations, thread, &fault);
        self.queues[thread].report(fault);
        self.unsettled.push(thread);
    }

    fn drop_pending(&mut self, declarations: &Declarations, thread: ThreadIdx, cause: &Fault) {
        while let Some((_, operation)) = self.pop(thread) {
            match (operation.action().signals(), operation.action().awaits()) {
                (Some(Signal::Arrival(group)), _) => self.drop_barrier(declarations, thread, group, cause),
                // A record and a wait that are both dropped explain nothing later.
                (Some(Signal::Notify(notify)), _) => match self.notify(notify) {
                    notify if notify.dropped_waits > u64::from(notify.is_set) => notify.dropped_waits -= 1,
                    notify => notify.shortfall = Some(Shortfall::Dropped(thread, cause.clone())),
                },
                (_, Some(Signal::Notify(notify))) => {
                    let notify = self.notify(notify);
                    notify.shortfall = None;
                    notify.dropped_waits += 1;
                }
                _ => {}
            }
        }
    }

    fn drop_barrier(&mut self, declarations: &Declarations, by: ThreadIdx, group: GroupIdx, cause: &Fault) {
        let (members, key) = (&declarations.groups[group], (group, self.queues[by].barriers_of(group) - 1));
        let dropped = self.dropped_barriers.entry(key).or_insert_with(|| {
            self.unsettled.extend(members);
            DroppedBarrier { by, cause: cause.clone(), members_to_come: members.len() }
        });
        dropped.members_to_come -= 1;
        if dropped.members_to_come == 0 {
            self.dropped_barriers.remove(&key);
        }
    }

    /// Notes that the thread's stream is destroyed.
    pub(super) fn close(&mut self, declarations: &Declarations, thread: ThreadIdx) {
        self.open.remove(&thread);
        self.queues[thread].pending.shrink_to_fit();
        for group in std::mem::take(&mut self.queues[thread].groups) {
            if let Some(member @ None) = self.destroyed_members.get_mut(&group) {
                *member = Some(thread);
                self.unsettled.extend(&declarations.groups[group]);
            }
        }
    }
}
