//! Explains why some threads stand still, from those threads and their peers alone.

use std::collections::{HashMap, HashSet};

use super::backlog::{Backlog, Retired};
use super::excerpt::Excerpt;
use super::names::Names;
use crate::analysis::{Clock, Ending, Progress, Standstill};
use crate::ir::{Action, Blocker, Declarations, NotifyId, OpId, Operation, PerCounter, PerThread, Signal, ThreadIdx};
use crate::report::{Finding, Report};
use crate::wording::listed;

impl Backlog {
    /// `seeds`, the threads that could release them or have before, those that could release these, and so on. `None`
    /// once one is found that is not `allowed`.
    pub(super) fn releasers(
        &self,
        declarations: &Declarations,
        seeds: impl IntoIterator<Item = ThreadIdx>,
        allowed: impl Fn(ThreadIdx) -> bool,
    ) -> Option<Vec<ThreadIdx>> {
        let mut open: Vec<_> = seeds.into_iter().collect();
        let (mut found, mut signals) = (HashSet::new(), HashSet::new());
        while let Some(thread) = open.pop() {
            if !found.insert(thread) {
                continue;
            }
            allowed(thread).then_some(())?;
            match self.queues[thread].awaits().filter(|&signal| signals.insert(signal)) {
                Some(Signal::Notify(notify)) => {
                    let notify = self.notifies.get(&notify).into_iter();
                    open.extend(notify.flat_map(|notify| notify.recorders.keys().chain(notify.last_records.keys())));
                }
                Some(Signal::Arrival(group)) => open.extend(&declarations.groups[group]),
                Some(Signal::Link(_) | Signal::Counter(_)) | None => {}
            }
        }
        Some(found.into_iter().collect())
    }
}

/// A copy of some threads and their releasers, in which to look for causes.
pub(super) struct Diagnosis {
    excerpt: Excerpt,
    /// Of what has run, only the last record of each notify and the last operation of all.
    done: PerThread<Vec<Operation>>,
    left: PerThread<Vec<Operation>>,
    /// In its queue, of each operation in `done` and of the first in `left`.
    positions: PerThread<Vec<u64>>,
    set_notifies: Vec<NotifyId>,
    clock: Clock,
}

impl Diagnosis {
    pub(super) fn new(
        whole: &Declarations,
        backlog: &Backlog,
        names: &Names,
        clock: &Clock,
        threads: Vec<ThreadIdx>,
    ) -> Self {
        let mut excerpt = Excerpt::new(whole, names.sorted(whole, threads));
        let originals = excerpt.originals.clone();
        let mut digests: PerThread<Vec<&Retired>> =
            originals.iter().map(|&thread| backlog.queues[thread].last.iter().collect()).collect();
        let (mut set_notifies, mut sleepers) = (Vec::new(), Clock::default());
        for (owner, &original) in originals.iter_enumerated() {
            for (id, notify) in backlog.notifies_of(original) {
                set_notifies.extend(notify.is_set.then_some(NotifyId { owner, index: id.index }));
                for (recorder, last) in notify.last_records.iter().filter(|(recorder, _)| excerpt.has(**recorder)) {
                    digests[excerpt.thread(*recorder)].push(last);
                }
            }
            let due = clock.due_ms(original).map(|due| due.try_into().unwrap_or(u32::MAX));
            sleepers.observe(owner, 0, due.map(|ms| Blocker::Sleep { ms }));
        }

        let (mut buffers, mut groups) = (HashMap::new(), HashMap::new());
        let mut renumber = |operation: &Operation| {
            let stays_within = match operation.action().signals() {
                Some(Signal::Notify(notify)) => excerpt.has(notify.owner),
                Some(Signal::Arrival(group)) => *groups
                    .entry(group)
                    .or_insert_with(|| whole.groups[group].iter().all(|&member| excerpt.has(member))),
                Some(Signal::Link(_) | Signal::Counter(_)) | None => true,
            };
            // Nothing here waits for its signal, so only its place matters.
            if !stays_within {
                return operation.renumbered(Action::Delay { ms: 0 });
            }
            let mut action = excerpt.action(whole, operation.action());
            // A hang names no other buffer.
            if let Action::Barrier(meeting) = &mut action {
                let copy = || excerpt.declarations.buffers.push_and_get_key(whole.buffers[meeting.data].clone());
                meeting.data = *buffers.entry(meeting.data).or_insert_with(copy);
            }
            operation.renumbered(action)
        };
        let (mut done, mut left, mut positions) = (PerThread::new(), PerThread::new(), PerThread::new());
        for (mut digest, &original) in digests.into_iter().zip(&originals) {
            let queue = &backlog.queues[original];
            digest.sort_by_key(|(position, _)| position);
            digest.dedup_by_key(|(position, _)| position);
            done.push(digest.iter().map(|(_, operation)| renumber(operation)).collect());
            left.push(queue.pending.iter().map(&mut renumber).collect());
            positions.push(digest.iter().map(|(position, _)| *position).chain([queue.retired]).collect());
        }
        Self { excerpt, done, left, positions, set_notifies, clock: sleepers }
    }

    fn standstill(&self, set_notifies: Vec<NotifyId>) -> Standstill<'_> {
        Standstill {
            declarations: &self.excerpt.declarations,
            threads: self.done.iter().zip(&self.left).map(|(done, left)| Progress { done, left }).collect(),
            set_notifies,
            counters: PerCounter::new(),
            clock: &self.clock,
            ended: "ran out of work",
        }
    }

    fn own(&self, waits: &[(ThreadIdx, u32)]) -> Vec<(ThreadIdx, u32)> {
        waits.iter().map(|&(thread, ms)| (self.excerpt.thread(thread), ms)).collect()
    }

    /// The root causes. No thread can run.
    pub(super) fn findings(&self, ending: &Ending) -> Report {
        let ending = match ending {
            Ending::AtRest => Ending::AtRest,
            Ending::TimedOut(waits) => {
                let mut waits = self.own(waits);
                waits.sort_unstable();
                Ending::TimedOut(waits)
            }
        };
        let report = self.standstill(self.set_notifies.clone()).snapshot().findings(&ending);
        report.into_iter().map(|finding| self.located(finding)).collect()
    }

    pub(super) fn timeout_of_each(&self, waits: &[(ThreadIdx, u32)]) -> Vec<Finding> {
        let findings = self.standstill(self.set_notifies.clone()).snapshot().timeout_of_each(&self.own(waits));
        findings.into_iter().map(|finding| self.located(finding)).collect()
    }

    pub(super) fn unpaired_records(&self, notifies: &[NotifyId]) -> Report {
        let own = |notify: &NotifyId| NotifyId { owner: self.excerpt.thread(notify.owner), ..*notify };
        let mut notifies: Vec<_> = notifies.iter().map(own).collect();
        notifies.sort_unstable();
        self.standstill(notifies).unpaired_records().into_iter().map(|finding| self.located(finding)).collect()
    }

    fn located(&self, finding: Finding) -> Finding {
        with_positions(finding, &self.excerpt.declarations, |at| {
            let (done, positions) = (self.done[at.thread].len(), &self.positions[at.thread]);
            match (at.position as usize).checked_sub(done) {
                None => Some(positions[at.position as usize]),
                Some(ahead) => (ahead < self.left[at.thread].len()).then(|| positions[done] + ahead as u64),
            }
        })
    }
}

/// Says where the first operations that a finding points at stand in their queues: a loop enqueues many from one line.
pub(super) fn with_positions(
    finding: Finding,
    declarations: &Declarations,
    position: impl Fn(OpId) -> Option<u64>,
) -> Finding {
    const MOST: usize = 3;
    let mut places = Vec::new();
    for at in finding.marks.iter().map(|&mark| OpId::from(mark)).take(4 * MOST) {
        let place = position(at).map(|position| queued_at(&declarations.threads[at.thread].name, position));
        places.extend(place.filter(|place| places.len() < MOST && !places.contains(place)));
    }
    if places.is_empty() { finding } else { finding.note(format!("at {}", listed(places))) }
}

pub(super) fn queued_at(thread: &str, position: u64) -> String {
    format!("operation {} of `{thread}`", position + 1)
}
