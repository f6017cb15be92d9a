//! The operations that threads have yet to run, and what a failure does to them.

use std::collections::{BTreeMap, HashMap, VecDeque};

use crate::analysis::{Clock, Progress, Standstill};
use crate::ir::{Declarations, GroupIdx, Meeting, NotifyId, Operation, PerThread, Signal, ThreadIdx};
use crate::report::{Finding, Identity, Merged, Report};

/// A blocked thread's share of a batch is uploaded again with every one.
const BATCH_OPERATIONS: usize = 16_384;
const BATCH_ELEMENTS: usize = 4 << 20;
const FEWEST_IN_A_WINDOW: usize = 4;

#[derive(Default)]
pub(super) struct Queue {
    pub pending: VecDeque<Operation>,
    /// Operations that have run or were dropped.
    pub retired: u64,
    /// Of those, the barriers, for each group.
    barriers: HashMap<GroupIdx, u64>,
    /// All that a diagnosis needs of them: the last record of each notify, and the last of all.
    last_records: BTreeMap<NotifyId, Operation>,
    last: Option<Operation>,
    /// What went wrong last, and how often something has.
    pub problem: Report,
    pub problems: u64,
    /// No synchronize has returned `problem` yet.
    pub unreported: bool,
    /// It has failed, and drops all that is enqueued until its synchronize has said so.
    dropping: bool,
    /// Its stream was destroyed.
    pub closed: bool,
}

#[derive(Default)]
pub(super) struct Backlog {
    pub queues: PerThread<Queue>,
    /// Sorted.
    pub set_notifies: Vec<NotifyId>,
    /// The barriers that a failed member has dropped, by group and count, with the cause.
    dropped_barriers: BTreeMap<(GroupIdx, u64), (ThreadIdx, Report)>,
}

impl Queue {
    pub(super) fn enqueued(&self) -> u64 {
        self.retired + self.pending.len() as u64
    }

    fn barriers_of(&self, group: GroupIdx) -> u64 {
        self.barriers.get(&group).copied().unwrap_or(0)
    }

    /// Reclaims operations that have run.
    pub(super) fn retire(&mut self, count: usize) {
        for operation in self.pending.drain(..count) {
            match operation.action().signals() {
                Some(Signal::Notify(notify)) => drop(self.last_records.insert(notify, operation.clone())),
                Some(Signal::Arrival(group)) => *self.barriers.entry(group).or_default() += 1,
                Some(Signal::Link(_)) | None => {}
            }
            self.last = Some(operation);
        }
        self.retired += count as u64;
        if self.pending.len() < self.pending.capacity() / 8 {
            self.pending.shrink_to((self.pending.len() * 2).max(256));
        }
    }

    pub(super) fn report(&mut self, findings: impl IntoIterator<Item = Finding>) {
        let earlier = std::mem::take(&mut self.problem).into_iter().filter(|_| self.unreported);
        self.problem = earlier.chain(findings).collect();
        self.problems += 1;
        self.unreported = true;
    }

    /// The thread can be used again.
    pub(super) fn take_problem(&mut self) -> Report {
        (self.unreported, self.dropping) = (false, false);
        self.problem.clone()
    }
}

impl Backlog {
    /// Returns whether the device has something new to look at.
    pub(super) fn enqueue(&mut self, thread: ThreadIdx, operation: Operation) -> bool {
        let queue = &mut self.queues[thread];
        queue.pending.push_back(operation);
        let is_next = queue.pending.len() == 1;
        if queue.dropping {
            self.drop_pending(thread);
        }
        is_next
    }

    pub(super) fn fail(&mut self, thread: ThreadIdx, findings: impl IntoIterator<Item = Finding>) {
        self.queues[thread].report(findings);
        self.queues[thread].dropping = true;
        self.drop_pending(thread);
    }

    fn drop_pending(&mut self, thread: ThreadIdx) {
        let queue = &mut self.queues[thread];
        for operation in std::mem::take(&mut queue.pending) {
            queue.retired += 1;
            if let Some(&Meeting { group, .. }) = operation.action().meeting() {
                let count = queue.barriers.entry(group).or_default();
                self.dropped_barriers.entry((group, *count)).or_insert_with(|| (thread, queue.problem.clone()));
                *count += 1;
            }
        }
    }

    /// Fails the threads that stand at a barrier which a peer has dropped, now or before they enqueued it.
    pub(super) fn fail_abandoned(&mut self, declarations: &Declarations) {
        if self.dropped_barriers.is_empty() {
            return;
        }
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for thread in self.queues.keys() {
                if let Some(findings) = self.abandonment(declarations, thread) {
                    self.fail(thread, findings);
                    changed = true;
                }
            }
        }
        let queues = &self.queues;
        let someone_is_behind = |group: GroupIdx, count| {
            declarations.groups[group].iter().any(|&member| queues[member].barriers_of(group) <= count)
        };
        self.dropped_barriers.retain(|&(group, count), _| someone_is_behind(group, count));
    }

    fn abandonment(&self, declarations: &Declarations, thread: ThreadIdx) -> Option<Vec<Finding>> {
        let queue = &self.queues[thread];
        let next = queue.pending.front()?;
        let (barrier @ Meeting { group, .. }, origin) = (next.action().meeting()?, &next.origin);
        let (peer, cause) = self.dropped_barriers.get(&(*group, queue.barriers_of(*group)))?;
        let [own, peer] = [thread, *peer].map(|thread| declarations.actor(thread, *origin));
        let barrier = declarations.describe_barrier(barrier);
        let with_effect = |finding: &Finding| {
            let finding = finding.clone().at(declarations.place(*origin), format!("{own} waits here"));
            finding.note(format!("so {peer} dropped {barrier}, and {own} failed too"))
        };
        Some(cause.findings().iter().map(with_effect).collect())
    }

    /// The first operations of each thread, and none from a dropped barrier on. The threads share a
    /// batch's budget, so that no synchronize waits long for the work of others.
    pub(super) fn windows(&self) -> PerThread<Vec<Operation>> {
        let busy = self.queues.iter().filter(|queue| !queue.pending.is_empty()).count().max(1);
        let most = (BATCH_OPERATIONS / busy).max(FEWEST_IN_A_WINDOW);
        let window = |queue: &Queue| {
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
                before <= BATCH_ELEMENTS / busy
            };
            queue.pending.iter().take(most).take_while(is_live).take_while(is_affordable).cloned().collect()
        };
        self.queues.iter().map(window).collect()
    }

    pub(super) fn has_record_for(&self, owner: ThreadIdx) -> bool {
        let mut pending = self.queues.iter().flat_map(|queue| &queue.pending);
        pending.any(
            |operation| matches!(operation.action().signals(), Some(Signal::Notify(notify)) if notify.owner == owner),
        )
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queues.iter().all(|queue| queue.pending.is_empty())
    }

    /// Every problem that no synchronize has returned, once each.
    pub(super) fn take_problems(&mut self) -> Vec<Finding> {
        let mut problems = Merged::new();
        for finding in self.queues.iter_mut().filter(|queue| queue.unreported).flat_map(Queue::take_problem) {
            problems.entry(Identity::of(&finding), || finding);
        }
        problems.into_entries()
    }

    /// Diagnoses the threads, of which none can run, as if only `set_notifies` were set.
    pub(super) fn diagnose<T>(
        &mut self,
        declarations: &Declarations,
        clock: &Clock,
        set_notifies: Vec<NotifyId>,
        diagnosis: impl FnOnce(&Standstill) -> T,
    ) -> T {
        let digest = |queue: &Queue| queue.last_records.values().chain(&queue.last).cloned().collect();
        let digests: Vec<Vec<_>> = self.queues.iter().map(digest).collect();
        let progress = self
            .queues
            .iter_mut()
            .zip(&digests)
            .map(|(queue, done)| Progress { done, left: queue.pending.make_contiguous() });
        diagnosis(&Standstill {
            declarations,
            threads: progress.collect(),
            set_notifies,
            clock,
            ended: "ran out of work",
        })
    }
}
