//! Turns threads of operations that have come to rest into findings.

use std::collections::HashMap;

use super::counters::left_over;
use super::hang::{Counted, CounterNeeds, Tally, need_key};
use super::{Clock, Ending, Need, Snapshot, Standing, ThreadView, unpaired_record};
use crate::ir::{
    Blocker, Declarations, NotifyId, OpId, Operation, PerCounter, PerThread, Signal, ThreadIdx, WaitPhrases,
};
use crate::report::{Finding, FindingKind, Identity, Merged, Report, Site};
use crate::source::Origin;
use crate::wording::listed;

/// One thread's operations, split at its position.
#[derive(Clone, Copy)]
pub(crate) struct Progress<'a> {
    pub done: &'a [Operation],
    pub left: &'a [Operation],
}

impl<'a> Progress<'a> {
    pub(crate) fn at(operations: &'a [Operation], position: usize) -> Self {
        let (done, left) = operations.split_at(position);
        Self { done, left }
    }
}

/// Threads of which none can run. Asynchronous copies are not among them: all that were started have landed.
pub(crate) struct Standstill<'a> {
    pub declarations: &'a Declarations,
    pub threads: PerThread<Progress<'a>>,
    /// Sorted.
    pub set_notifies: Vec<NotifyId>,
    pub counters: PerCounter<u32>,
    pub clock: &'a Clock,
    /// What a thread without further operations has done.
    pub ended: &'static str,
}

/// For each signal, one operation of every thread that gives it, in the order of the threads.
type Givers = HashMap<Signal, Vec<OpId>>;

impl Standstill<'_> {
    /// The root causes of the ending or, if every thread has finished, the records that are left over.
    /// `done` has all that each thread has run, so that the counts are totals.
    pub(crate) fn findings(&self, ending: &Ending) -> Report {
        if self.threads.iter().all(|thread| thread.left.is_empty()) {
            self.unpaired_records().into_iter().chain(self.unpaired_signals()).collect()
        } else {
            self.snapshot_counting(Counted::All).findings(ending)
        }
    }

    pub(crate) fn unpaired_records(&self) -> Report {
        if self.set_notifies.is_empty() {
            return Report::default();
        }
        let last = self.last_givers(self.set_notifies.iter().copied().map(Signal::Notify));
        let declarations = self.declarations;
        let finding = |notify: NotifyId, recorders: &[OpId]| {
            let actor = |&at: &OpId| self.actor(at);
            let recorder = match recorders {
                [only] => actor(only),
                several => format!("one of {}", listed(several.iter().map(actor))),
            };
            let mut sites = recorders.iter().map(|&at| self.site(at));
            let (name, owner) =
                (declarations.describe_notify(notify), declarations.actor(notify.owner, Origin::Unknown));
            let first = sites.next().unwrap_or_default();
            let finding = unpaired_record(declarations.terms.phrases(), &recorder, &name, &owner, first);
            sites.fold(finding, |finding, site| finding.at(site, "or this one"))
        };
        // One loop can leave millions over, so only the first on its lines is worded.
        let mut merged = Merged::new();
        for &notify in &self.set_notifies {
            let recorders = &last[&Signal::Notify(notify)];
            let places: Vec<_> = recorders.iter().filter_map(|&at| declarations.place(self.origin(at))).collect();
            let identity = match places.is_empty() {
                true => Identity::of(&finding(notify, recorders)),
                false => Identity::new(FindingKind::UnpairedRecord, places),
            };
            match merged.get_mut(&identity) {
                Some(Finding { occurrences, .. }) => *occurrences += 1,
                None => _ = merged.entry(identity, || finding(notify, recorders)),
            }
        }
        merged.into_entries().into_iter().collect()
    }

    fn unpaired_signals(&self) -> Vec<Finding> {
        let declared = &self.declarations.counters;
        let left: Vec<_> =
            declared.keys().filter(|&counter| declared[counter].must_end_empty && self.counters[counter] > 0).collect();
        if left.is_empty() {
            return Vec::new();
        }
        let last = self.last_givers(left.iter().copied().map(Signal::Counter));
        let finding = |counter| {
            let &at = last[&Signal::Counter(counter)].first()?;
            Some(left_over(self.declarations, counter, &self.actor(at), self.site(at)))
        };
        left.into_iter().filter_map(finding).collect()
    }

    /// For threads whose `done` is only a digest.
    pub(crate) fn snapshot(&self) -> Snapshot {
        self.snapshot_counting(Counted::Left)
    }

    fn snapshot_counting(&self, counted: Counted) -> Snapshot {
        let mut waiters: Vec<(Signal, Vec<ThreadIdx>)> = Vec::new();
        let mut need_of = HashMap::new();
        let mut threads = PerThread::new();
        for (thread, progress) in self.threads.iter_enumerated() {
            let next = progress.left.first();
            let standing = match next.map(|operation| operation.action().blocks_on()) {
                None => Standing::Finished,
                Some(_) if self.requester(thread).is_some() => Standing::Finished,
                Some(Some(Blocker::Signal { signal, .. })) => {
                    let need = *need_of.entry(need_key(signal, progress.left[0].action())).or_insert(waiters.len());
                    if need == waiters.len() {
                        waiters.push((signal, Vec::new()));
                    }
                    waiters[need].1.push(thread);
                    Standing::Blocked { need }
                }
                Some(Some(Blocker::Sleep { .. })) => {
                    Standing::Asleep { until_ms: self.clock.due_ms(thread).unwrap_or(self.clock.now_ms()) }
                }
                Some(None) => unreachable!("a thread at rest stands at an action that blocks"),
            };
            let name = self.declarations.actor(thread, next.map_or(Origin::Unknown, |operation| operation.origin));
            let position = progress.done.len().saturating_sub(usize::from(next.is_none()));
            threads.push(ThreadView { name, standing, site: self.site(OpId::new(thread, position)) });
        }

        let signals = || waiters.iter().map(|&(signal, _)| signal);
        let next = self.givers(signals(), |progress| (progress.done.len()..).zip(progress.left));
        let last = self.last_givers(signals());
        let on_the_device = threads.iter().zip(&self.declarations.threads).filter(|(_, declared)| !declared.is_host);
        let finished = on_the_device.filter(|(view, _)| matches!(view.standing, Standing::Finished));
        let finished = listed(finished.map(|(view, _)| &view.name));
        let notify = |signal| if let Signal::Notify(notify) = signal { Some(notify) } else { None };
        let notifies: Vec<_> = signals().filter_map(notify).collect();
        let mut tallies = Tally::of_each(&notifies, self.declarations, &self.threads, counted);
        let counter_needs = CounterNeeds::new(self, &threads);
        let need = |(signal, waiters)| match signal {
            Signal::Counter(_) => counter_needs.need(waiters),
            Signal::Notify(notify) => Need {
                tally: tallies.remove(&notify),
                ..self.notify_need(notify, waiters, &next[&signal], &last[&signal], &finished)
            },
            Signal::Arrival(_) => self.barrier_need(waiters, &next[&signal], &last[&signal]),
            Signal::Link(_) => Need {
                providers: self.sites(&next[&signal]),
                ..Need::new(&WaitPhrases::LINK, "earlier work".to_owned(), waiters)
            },
        };
        let needs = waiters.into_iter().map(need).collect();
        Snapshot { threads, needs, ended: self.ended, noun: self.declarations.terms.phrases().noun }
    }

    fn notify_need(
        &self,
        notify: NotifyId,
        waiters: Vec<ThreadIdx>,
        next: &[OpId],
        last: &[OpId],
        finished: &str,
    ) -> Need {
        let phrases = self.declarations.terms.phrases();
        let mut need = Need::new(&phrases.wait, self.declarations.describe_notify(notify), waiters);
        need.providers = self.sites(next);
        need.provided = self.sites(last);
        need.has_fixed_timeout = self.declarations.profile.fixes_timeouts();
        if next.is_empty() {
            need.defaulters = last.iter().map(|&at| (at.thread, Some(self.site(at)))).collect();
            need.otherwise = phrases.no_recorder.to_owned();
            // These hints are for users who chose the thread and the index themselves.
            if self.declarations.terms.meaning(notify).is_none() {
                if !finished.is_empty() {
                    need.otherwise += &format!(": {finished} {} without doing so", self.ended);
                }
                need.notes.extend(self.wrong_index_note(notify.owner));
            }
        }
        need
    }

    fn barrier_need(&self, waiters: Vec<ThreadIdx>, next: &[OpId], last: &[OpId]) -> Need {
        let meeting = self.threads[waiters[0]].left[0].action().meeting().expect("only a barrier awaits arrivals");
        let site_in = |givers: &[OpId], member| {
            givers.binary_search_by_key(&member, |at| at.thread).ok().map(|index| self.site(givers[index]))
        };
        let is_pipe = self.declarations.groups.pipe(meeting.group).is_some();
        let phrases = if is_pipe { &WaitPhrases::SENDRECV } else { &WaitPhrases::BARRIER };
        let mut need = Need::new(phrases, self.declarations.describe_barrier(meeting), waiters);
        let members = self.declarations.groups[meeting.group].iter().copied();
        for member in members.filter(|member| need.waiters.binary_search(member).is_err()) {
            match site_in(next, member) {
                Some(site) => need.providers.push((member, site)),
                None if self.threads[member].left.is_empty() => need.defaulters.push((member, site_in(last, member))),
                None => need.defaulters.push((member, None)),
            }
        }
        need
    }

    /// Points out a notify of `owner` that is set and that it never waits for.
    fn wrong_index_note(&self, owner: ThreadIdx) -> Option<String> {
        let from = self.set_notifies.partition_point(|notify| notify.owner < owner);
        let &notify = self.set_notifies.get(from).filter(|notify| notify.owner == owner)?;
        let waits_for_it = |operation: &Operation| operation.action().awaits() == Some(Signal::Notify(notify));
        let name = self.declarations.actor(owner, Origin::Unknown);
        (!self.threads[owner].left.iter().any(waits_for_it))
            .then(|| format!("notify {} of {name} is set and nothing waits for it; is an index wrong?", notify.index))
    }

    fn last_givers(&self, wanted: impl Iterator<Item = Signal>) -> Givers {
        self.givers(wanted, |progress| progress.done.iter().enumerate().rev())
    }

    /// Takes from each thread the first of its `operations` that gives the signal.
    fn givers<'a, I: Iterator<Item = (usize, &'a Operation)>>(
        &'a self,
        wanted: impl Iterator<Item = Signal>,
        operations: impl Fn(Progress<'a>) -> I,
    ) -> Givers {
        let mut found: Givers = wanted.map(|signal| (signal, Vec::new())).collect();
        for (thread, &progress) in self.threads.iter_enumerated() {
            for (position, operation) in operations(progress) {
                let givers = operation.action().signals().and_then(|signal| found.get_mut(&signal));
                if let Some(givers) = givers.filter(|givers| givers.last().is_none_or(|last| last.thread != thread)) {
                    givers.push(OpId::new(thread, position));
                }
            }
        }
        found
    }

    pub(super) fn sites(&self, operations: &[OpId]) -> Vec<(ThreadIdx, Site)> {
        operations.iter().map(|&at| (self.requester(at.thread).unwrap_or(at.thread), self.site(at))).collect()
    }

    /// The thread whose next request this one waits for.
    fn requester(&self, thread: ThreadIdx) -> Option<ThreadIdx> {
        self.declarations.counters[self.threads[thread].left.first()?.action().counter_op()?.counter].requester
    }

    pub(super) fn actor(&self, at: OpId) -> String {
        self.declarations.actor(at.thread, self.origin(at))
    }

    pub(super) fn site(&self, at: OpId) -> Site {
        Site { mark: Some(at.into()), ..self.declarations.site(self.origin(at)) }
    }

    /// A thread with no operation stands where it was declared.
    fn origin(&self, at: OpId) -> Origin {
        let (Progress { done, left }, position) = (self.threads[at.thread], at.position as usize);
        let operation = done.get(position).or_else(|| left.get(position - done.len()));
        operation.map_or(self.declarations.threads[at.thread].origin, |operation| operation.origin)
    }
}
