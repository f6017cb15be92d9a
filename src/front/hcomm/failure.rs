//! Fails threads, each by the first cause of its failure.

use std::collections::HashMap;

use super::backlog::Shortfall;
use super::fault::Fault;
use super::state::State;
use crate::analysis::Ending;
use crate::ir::{Action, NotifyId, Signal, ThreadIdx};
use crate::report::{Error, Finding, FindingKind, Report};

impl State {
    pub(super) fn fail(&mut self, thread: ThreadIdx, fault: Fault) {
        self.backlog.fail(&self.declarations, thread, fault);
    }

    fn fail_all(&mut self, fault: &Fault) {
        while let Some(&thread) = self.backlog.busy.first() {
            self.backlog.queues[thread].is_running = false;
            self.fail(thread, fault.clone());
        }
    }

    /// The device can no longer run what is enqueued.
    pub(super) fn lose_work(&mut self, cause: &Error) {
        self.batch_is_running = false;
        self.fail_all(&Fault::new([Finding::new(FindingKind::Device, cause.to_string())]));
        self.settle();
    }

    /// Fails the unsettled threads that stand at a barrier which can never open. Returns the threads that it has
    /// looked at, and whether any has failed.
    pub(super) fn fail_abandoned(&mut self) -> (Vec<ThreadIdx>, bool) {
        let (mut seen, mut has_failed) = (Vec::new(), false);
        while let Some(thread) = self.backlog.unsettled.pop() {
            // Its turn comes when the batch ends.
            if self.backlog.queues[thread].is_running {
                continue;
            }
            if let Some(fault) = self.abandonment(thread) {
                self.fail(thread, fault);
                self.clock.cancel(thread);
                has_failed = true;
            }
            seen.push(thread);
        }
        (seen, has_failed)
    }

    fn abandonment(&self, thread: ThreadIdx) -> Option<Fault> {
        let queue = &self.backlog.queues[thread];
        let meeting = queue.pending.front()?.action().meeting()?;
        let barrier = || self.declarations.describe_barrier(meeting);
        if let Some(dropped) = self.backlog.dropped_barriers.get(&(meeting.group, queue.barriers_of(meeting.group))) {
            return Some(self.spread(&dropped.cause, dropped.by, &barrier(), thread));
        }
        let member = self.actor(self.backlog.destroyed_members[&meeting.group]?);
        let message =
            format!("{} waits at {}, but the stream of {member} was destroyed", self.actor(thread), barrier());
        let finding = self.at_its_wait(Finding::new(FindingKind::Deadlock, message), thread);
        Some(Fault::new([finding.with_help("every member must reach a barrier before its stream is destroyed")]))
    }

    fn at_its_wait(&self, finding: Finding, thread: ThreadIdx) -> Finding {
        let queue = &self.backlog.queues[thread];
        let place = queue.pending.front().and_then(|wait| self.declarations.place(wait.origin));
        finding.at(place, format!("{} waits here, at its operation {}", self.actor(thread), queue.retired + 1))
    }

    fn spread(&self, cause: &Fault, peer: ThreadIdx, dropped: &str, thread: ThreadIdx) -> Fault {
        let note = format!("so {} dropped {dropped}, and {} failed too", self.actor(peer), self.actor(thread));
        cause.spread(|finding| self.at_its_wait(finding, thread).note(note.clone()))
    }

    /// Fails a thread that waits for a record which an earlier fault has lost or dropped. Returns whether it does.
    fn fail_for_a_shortfall(&mut self, thread: ThreadIdx) -> bool {
        let next = self.backlog.queues[thread].pending.front().map(|next| next.action());
        let Some(&Action::Wait { notify, timeout_ms }) = next else { return false };
        let (index, notify) = (notify.index, self.backlog.notify(notify));
        let is_hopeless = notify.recorders.is_empty();
        let fault = match notify.shortfall.take_if(|_| is_hopeless) {
            None => return false,
            Some(Shortfall::Dropped(peer, cause)) => {
                self.spread(&cause, peer, &format!("its record of notify {index}"), thread)
            }
            Some(Shortfall::Lost(cause)) => {
                let (kind, ending) = match timeout_ms {
                    0 => (FindingKind::Deadlock, "waits forever".to_owned()),
                    _ => (FindingKind::Timeout, format!("timed out after {timeout_ms} ms waiting")),
                };
                let message = format!("so {} {ending} for notify {index}, whose record was lost", self.actor(thread));
                let effect = self.at_its_wait(Finding::new(kind, message), thread);
                cause.sibling(cause.findings().iter().cloned().chain([effect]))
            }
        };
        self.fail(thread, fault);
        true
    }

    /// These waits have run out, while other threads may go on.
    pub(super) fn time_out(&mut self, mut waits: Vec<(ThreadIdx, u32)>) {
        // Beside busy threads that would drop work which the device has now.
        if self.is_stalled() && self.end_by_the_check() {
            return;
        }
        waits.retain(|&(thread, _)| !self.fail_for_a_shortfall(thread));
        if waits.is_empty() {
            return;
        }
        // All are diagnosed before any is dropped, or a cycle would look like a missing record.
        let findings = self.diagnose(waits.iter().map(|&(thread, _)| thread)).timeout_of_each(&waits);
        let mut by_root = HashMap::new();
        for ((thread, _), finding) in waits.into_iter().zip(findings) {
            let root = by_root.entry(finding.marks.first().map(|mark| mark.lane)).or_insert_with(|| Fault::new([]));
            self.fail(thread, root.sibling([finding]));
        }
    }

    /// No more work will come, and no thread can run.
    pub(super) fn end(&mut self, ending: Ending) {
        if self.end_by_the_check() {
            return;
        }
        let (mut suspects, before): (Vec<_>, _) =
            (self.backlog.busy.iter().copied().collect(), self.backlog.busy.len());
        while let Some(thread) = suspects.pop() {
            let signals = self.backlog.queues[thread].pending.iter().filter_map(|next| next.action().signals());
            let owner = |signal| if let Signal::Notify(notify) = signal { Some(notify.owner) } else { None };
            let is_suspect =
                |notify| self.backlog.notifies.get(&notify).is_some_and(|notify| notify.shortfall.is_some());
            if matches!(self.backlog.queues[thread].awaits(), Some(Signal::Notify(notify)) if is_suspect(notify)) {
                let receivers: Vec<_> = signals.filter_map(owner).collect();
                if self.fail_for_a_shortfall(thread) {
                    suspects.extend(receivers);
                }
            }
        }
        if self.backlog.busy.len() < before {
            // What is left gets a look of its own, with the timers that have just rung set again.
            return self.backlog.unsettled.extend(&self.backlog.busy);
        }
        let report = self.diagnose(self.backlog.busy.iter().copied()).findings(&ending);
        self.fail_for_good(&Fault::new(report));
    }

    pub(super) fn fail_for_good(&mut self, fault: &Fault) {
        self.fail_all(fault);
        // As in a whole program, records are judged only if all threads finish.
        self.backlog.notifies.values_mut().for_each(|notify| notify.dropped_waits += 1);
    }

    /// Forgets these notifies, whose owners have ended, and reports the records that they were left with.
    pub(super) fn take_unpaired_records(&mut self, notifies: Vec<NotifyId>) -> Report {
        let is_unpaired =
            |id: &NotifyId| self.backlog.notifies[id].is_set && self.backlog.notifies[id].dropped_waits == 0;
        let unpaired: Vec<_> = notifies.iter().copied().filter(is_unpaired).collect();
        let parties = |id: &NotifyId| self.backlog.notifies[id].last_records.keys().copied().chain([id.owner]);
        let report = match unpaired.is_empty() {
            true => Report::default(),
            false => self.diagnose(unpaired.iter().flat_map(parties)).unpaired_records(&unpaired),
        };
        for id in notifies {
            let notify = self.backlog.notify(id);
            notify.is_set = false;
            notify.last_records.clear();
        }
        report
    }
}
