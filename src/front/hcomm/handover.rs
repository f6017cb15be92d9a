//! What one host thread may rely on in a queue that others feed too: only what `host_sync` has handed over.

use std::collections::{HashMap, VecDeque};

use super::host::Host;
use crate::ir::{Declarations, Operation, ThreadIdx};
use crate::report::{Finding, FindingKind, Identity, Merged};

/// How many earlier operations of a queue a new one is compared with.
const NEARBY: usize = 256;

#[derive(Default)]
struct Caller {
    /// The entries that are its calls of `host_sync`.
    declarations: Vec<usize>,
    /// For each thread, the length of its queue after this host thread's last operation.
    own: HashMap<ThreadIdx, u64>,
    /// The same, for those that it has fed since its last `host_sync`.
    undeclared: HashMap<ThreadIdx, u64>,
}

#[derive(Default)]
struct Shared<'a> {
    length: u64,
    /// By the entry of a `host_sync`, how much of the queue has been declared.
    declared: Vec<(usize, u64)>,
    /// Its latest transfers, with their entries.
    recent: VecDeque<(usize, Host, &'a Operation)>,
    first_feeder: Option<Host>,
    has_several_feeders: bool,
}

/// Follows a history, entry by entry.
#[derive(Default)]
pub(super) struct Handovers<'a> {
    callers: HashMap<Host, Caller>,
    queues: HashMap<ThreadIdx, Shared<'a>>,
    /// Conflicting operations whose order in their queue is only that in which two host threads came.
    clashes: Vec<(ThreadIdx, [&'a Operation; 2])>,
}

impl<'a> Handovers<'a> {
    pub(super) fn enqueued(&mut self, entry: usize, host: Host, thread: ThreadIdx, operation: &'a Operation) {
        let (caller, queue) = (self.callers.entry(host).or_default(), self.queues.entry(thread).or_default());
        queue.length += 1;
        caller.own.insert(thread, queue.length);
        caller.undeclared.insert(thread, queue.length);
        queue.has_several_feeders |= *queue.first_feeder.get_or_insert(host) != host;
        if operation.action().accesses().next().is_none() {
            return;
        }
        let heard = caller.declarations.last().copied().unwrap_or(0);
        let is_rival = |&&(earlier, other, theirs): &&(usize, Host, &Operation)| {
            let declarations = &self.callers[&other].declarations;
            let handover = declarations.get(declarations.partition_point(|&declared| declared < earlier));
            other != host && handover.is_none_or(|&handover| handover > heard) && conflict(theirs, operation)
        };
        if queue.has_several_feeders {
            self.clashes.extend(queue.recent.iter().rev().find(is_rival).map(|rival| (thread, [rival.2, operation])));
        }
        if queue.recent.len() == NEARBY {
            queue.recent.pop_front();
        }
        queue.recent.push_back((entry, host, operation));
    }

    pub(super) fn declared(&mut self, entry: usize, host: Host) {
        let caller = self.callers.entry(host).or_default();
        caller.declarations.push(entry);
        for (thread, length) in std::mem::take(&mut caller.undeclared) {
            let declared = &mut self.queues.entry(thread).or_default().declared;
            declared.push((entry, declared.last().map_or(length, |&(_, before)| before.max(length))));
        }
    }

    /// How many operations a synchronize by `host` would wait for, however the host threads were timed.
    pub(super) fn known(&self, host: Host, thread: ThreadIdx) -> u64 {
        let Some((caller, queue)) = self.callers.get(&host).zip(self.queues.get(&thread)) else { return 0 };
        let heard = queue.declared.partition_point(|(entry, _)| Some(entry) <= caller.declarations.last());
        let from_others = queue.declared[..heard].last().map_or(0, |&(_, length)| length);
        caller.own.get(&thread).map_or(from_others, |&own| own.max(from_others))
    }

    /// `name` gives a thread's.
    pub(super) fn findings(self, declarations: &Declarations, name: impl Fn(ThreadIdx) -> String) -> Vec<Finding> {
        let mut merged = Merged::new();
        for (thread, operations) in self.clashes {
            let [first, second] = operations.map(|operation| declarations.place(operation.origin));
            merged.entry(Identity::new(FindingKind::HostOrder, first.iter().chain(&second).cloned()), || {
                let message =
                    format!("two host threads enqueue conflicting accesses on `{}`, in either order", name(thread));
                Finding::new(FindingKind::HostOrder, message).at(second, "one enqueues this").at(first, "another this")
            });
        }
        merged.into_entries()
    }
}

fn conflict(a: &Operation, b: &Operation) -> bool {
    a.action()
        .accesses()
        .any(|a| b.action().accesses().any(|b| (a.writes || b.writes) && a.region.overlap(b.region).is_some()))
}
