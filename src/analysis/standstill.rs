//! Turns threads of operations that have come to rest into findings.

use std::collections::HashMap;

use super::{Clock, Need, NeedKind, Snapshot, Standing, ThreadView, unpaired_record};
use crate::ir::{Action, Declarations, Operation, Vocabulary};
use crate::report::{Finding, FindingKind, Site};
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

/// Threads of which none can run.
pub(crate) struct Standstill<'a> {
    pub declarations: &'a Declarations,
    pub threads: Vec<Progress<'a>>,
    /// The notifies that are set, sorted: thread and index.
    pub set_notifies: Vec<(u32, u32)>,
    pub clock: &'a Clock,
    /// More operations may still come, as on a stream.
    pub open_ended: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Signal {
    Notify(u32, u32),
    Group(u32),
}

fn signal_of(action: &Action) -> Option<Signal> {
    match *action {
        Action::Record { thread, index } => Some(Signal::Notify(thread, index)),
        Action::Barrier { group, .. } => Some(Signal::Group(group)),
        _ => None,
    }
}

impl Standstill<'_> {
    fn site(&self, thread: usize, position: usize) -> Site {
        let place = self.declarations.place(self.origin(thread, position));
        Site { place, event: Some((thread, position)) }
    }

    fn origin(&self, thread: usize, position: usize) -> Origin {
        let Progress { done, left } = self.threads[thread];
        let operation = done.get(position).or_else(|| left.get(position - done.len()));
        operation.map_or(self.declarations.threads[thread].origin, |operation| operation.origin)
    }

    /// The deadlocks or, if every thread has finished, the records that are left over.
    pub(crate) fn final_findings(&self) -> Vec<Finding> {
        if self.threads.iter().all(|thread| thread.left.is_empty()) {
            self.unpaired_records()
        } else {
            self.snapshot().deadlocks()
        }
    }

    /// One finding for each root cause behind the timeouts of these threads.
    pub(crate) fn timeouts(&self, threads: &[usize]) -> Vec<Finding> {
        self.snapshot().timeouts(&self.with_timeouts(threads), true)
    }

    pub(crate) fn timeout_of_each(&self, threads: &[usize]) -> Vec<Finding> {
        self.snapshot().timeouts(&self.with_timeouts(threads), false)
    }

    fn with_timeouts(&self, threads: &[usize]) -> Vec<(usize, u32)> {
        let with_timeout = |&thread: &usize| match self.threads[thread].left.first()?.action {
            Action::Wait { timeout_ms, .. } => Some((thread, timeout_ms)),
            _ => None,
        };
        threads.iter().filter_map(with_timeout).collect()
    }

    pub(crate) fn unpaired_records(&self) -> Vec<Finding> {
        if self.set_notifies.is_empty() {
            return Vec::new();
        }
        let wanted = self.set_notifies.iter().map(|&(thread, index)| Signal::Notify(thread, index));
        let last = self.last_signals(wanted);
        let declarations = self.declarations;
        let finding = |&(owner, index): &(u32, u32)| {
            let recorders = &last[&Signal::Notify(owner, index)];
            let actor =
                |&(thread, position): &(usize, usize)| declarations.actor(thread, self.origin(thread, position));
            let recorder = match &recorders[..] {
                [only] => actor(only),
                several => format!("one of {}", listed(several.iter().map(actor))),
            };
            let mut sites = recorders.iter().map(|&(thread, position)| self.site(thread, position));
            let first = sites.next().unwrap_or_default();
            let notify = declarations.describe_notify(owner as usize, index);
            let owner = declarations.actor(owner as usize, Origin::Unknown);
            if declarations.vocabulary == Vocabulary::Schedule {
                return Finding::new(
                    FindingKind::UnpairedRecord,
                    format!("{recorder} sends a message that is never received"),
                )
                .at(first, "sent here")
                .with_help("add the missing receive on the same peers and channel, or remove the send");
            }
            sites.fold(unpaired_record(&recorder, &notify, &owner, first), |finding, site| {
                finding.at(site, "or this one")
            })
        };
        self.set_notifies.iter().map(finding).collect()
    }

    /// For each wanted signal, the threads that have given it, with the position of the last time.
    fn last_signals(&self, wanted: impl Iterator<Item = Signal>) -> HashMap<Signal, Vec<(usize, usize)>> {
        self.first_signals(wanted, |progress| progress.done.iter().enumerate().rev())
    }

    fn first_signals<'a, I: Iterator<Item = (usize, &'a Operation)>>(
        &'a self,
        wanted: impl Iterator<Item = Signal>,
        operations: impl Fn(Progress<'a>) -> I,
    ) -> HashMap<Signal, Vec<(usize, usize)>> {
        let mut found: HashMap<_, Vec<(usize, usize)>> = wanted.map(|signal| (signal, Vec::new())).collect();
        for (thread, &progress) in self.threads.iter().enumerate() {
            for (position, operation) in operations(progress) {
                let givers = signal_of(&operation.action).and_then(|signal| found.get_mut(&signal));
                if let Some(givers) = givers.filter(|givers| givers.last().is_none_or(|last| last.0 != thread)) {
                    givers.push((thread, position));
                }
            }
        }
        found
    }

    fn snapshot(&self) -> Snapshot {
        let mut signals = Vec::new();
        let mut waiters: Vec<Vec<usize>> = Vec::new();
        let mut need_of = HashMap::new();
        let mut threads = Vec::new();
        for (thread, progress) in self.threads.iter().enumerate() {
            let mut block_on = |signal| {
                let need = *need_of.entry(signal).or_insert(signals.len());
                if need == signals.len() {
                    signals.push(signal);
                    waiters.push(Vec::new());
                }
                waiters[need].push(thread);
                Standing::Blocked { need }
            };
            let standing = match progress.left.first().map(|operation| &operation.action) {
                None => Standing::Finished,
                Some(&Action::Wait { index, .. }) => block_on(Signal::Notify(thread as u32, index)),
                Some(&Action::Barrier { group, .. }) => block_on(Signal::Group(group)),
                Some(_) => Standing::Asleep { until_ms: self.clock.due_ms(thread).unwrap_or_default() },
            };
            let position = progress.done.len().saturating_sub(usize::from(progress.left.is_empty()));
            let origin = if progress.left.is_empty() { Origin::Unknown } else { self.origin(thread, position) };
            let name = self.declarations.actor(thread, origin);
            threads.push(ThreadView { name, standing, site: self.site(thread, position) });
        }

        let next = self.first_signals(signals.iter().copied(), |progress| (progress.done.len()..).zip(progress.left));
        let last = self.last_signals(signals.iter().copied());
        let ended = if self.open_ended { "ran out of work" } else { "finished" };
        let finished = threads.iter().filter(|view| matches!(view.standing, Standing::Finished));
        let nobody = match listed(finished.map(|view| &view.name)) {
            _ if self.declarations.vocabulary == Vocabulary::Schedule => "no step provides it".to_owned(),
            names if names.is_empty() => "no thread records it".to_owned(),
            names => format!("no thread records it: {names} {ended} without doing so"),
        };
        let need = |(signal, waiters)| self.need(signal, waiters, &next[&signal], &last[&signal], &nobody);
        let needs = signals.iter().copied().zip(waiters).map(need).collect();
        let noun = if self.declarations.vocabulary == Vocabulary::Schedule { "tb" } else { "thread" };
        Snapshot { threads, needs, ended, noun }
    }

    /// `next` and `last` are sorted by thread.
    fn need(
        &self,
        signal: Signal,
        waiters: Vec<usize>,
        next: &[(usize, usize)],
        last: &[(usize, usize)],
        nobody: &str,
    ) -> Need {
        let declarations = self.declarations;
        let site_in = |list: &[(usize, usize)], thread| {
            let index = list.binary_search_by_key(&thread, |&(thread, _)| thread).ok()?;
            Some(self.site(thread, list[index].1))
        };
        let mut need = Need {
            kind: NeedKind::Arrival,
            what: String::new(),
            waiters,
            providers: Vec::new(),
            defaulters: Vec::new(),
            otherwise: nobody.to_owned(),
            notes: Vec::new(),
        };
        match signal {
            Signal::Group(group) => {
                need.what = declarations.describe_barrier(&self.threads[need.waiters[0]].left[0].action);
                let members = declarations.groups[group as usize].iter().map(|&member| member as usize);
                for member in members.filter(|member| need.waiters.binary_search(member).is_err()) {
                    match site_in(next, member) {
                        Some(site) => need.providers.push((member, site)),
                        None if self.threads[member].left.is_empty() => {
                            need.defaulters.push((member, site_in(last, member)))
                        }
                        None => need.defaulters.push((member, None)),
                    }
                }
            }
            Signal::Notify(owner, index) => {
                need.what = declarations.describe_notify(owner as usize, index);
                need.providers = next.iter().map(|&(thread, position)| (thread, self.site(thread, position))).collect();
                if next.is_empty() {
                    need.defaulters =
                        last.iter().map(|&(thread, position)| (thread, Some(self.site(thread, position)))).collect();
                }
                if declarations.vocabulary == Vocabulary::Schedule {
                    need.kind = NeedKind::Step;
                } else {
                    need.kind = NeedKind::Record;
                    need.notes.extend(self.wrong_index_note(owner).filter(|_| next.is_empty()));
                }
            }
        }
        need
    }

    /// Points out a notify of `owner` that is set and that it never waits for.
    fn wrong_index_note(&self, owner: u32) -> Option<String> {
        let from = self.set_notifies.partition_point(|&(thread, _)| thread < owner);
        let &(_, index) = self.set_notifies.get(from).filter(|&&(thread, _)| thread == owner)?;
        let waits_for_it =
            |operation: &Operation| matches!(operation.action, Action::Wait { index: i, .. } if i == index);
        let name = self.declarations.actor(owner as usize, Origin::Unknown);
        (!self.threads[owner as usize].left.iter().any(waits_for_it))
            .then(|| format!("notify {index} of {name} is set and nothing waits for it; is an index wrong?"))
    }
}
