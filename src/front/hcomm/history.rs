//! What was enqueued and what the host did, kept for `check`.
//!
//! The host orders work too: what it does after a synchronize follows all that it waited for. So each host
//! thread is a thread of the checked program, joined to the others by links.

use std::collections::{BTreeMap, HashMap};

use super::excerpt::Excerpt;
use super::handover::Handovers;
use super::host::Host;
use super::names::Names;
use super::verdict::Programs;
use crate::ir::{Action, Declarations, LinkIdx, Model, Operation, Program, ThreadDecl, ThreadEngine, ThreadIdx};
use crate::limits;
use crate::report::{Error, Result};
use crate::source::Origin;

enum Event {
    Enqueued(ThreadIdx, Operation),
    /// The thread has run this many operations.
    Synchronized(ThreadIdx, u64),
    /// A read or a write of a buffer.
    Accessed(Action, Origin),
    /// A call of `host_sync`.
    Declared,
}

#[derive(Default)]
pub(super) struct History {
    entries: Vec<(Host, Event)>,
    overflowed: bool,
    /// Strict mode has ended the run, and what the host does after that is no part of the fault.
    pub is_over: bool,
}

impl History {
    fn push(&mut self, event: Event) {
        self.overflowed |= self.entries.len() as u64 == limits::OPERATIONS;
        if !self.overflowed && !self.is_over {
            self.entries.push((Host::current(), event));
        }
    }

    pub(super) fn enqueued(&mut self, thread: ThreadIdx, operation: &Operation) {
        self.push(Event::Enqueued(thread, operation.clone()));
    }

    pub(super) fn synchronized(&mut self, thread: ThreadIdx, operations: u64) {
        self.push(Event::Synchronized(thread, operations));
    }

    pub(super) fn accessed(&mut self, action: Action, origin: Origin) {
        self.push(Event::Accessed(action, origin));
    }

    pub(super) fn declared(&mut self) {
        self.push(Event::Declared);
    }

    /// They are for the checker alone: the device has no links.
    pub(super) fn programs(&self, declarations: &Declarations, names: &Names) -> Result<Programs> {
        if self.overflowed {
            let limit = limits::OPERATIONS;
            return Err(Error::invalid(format!("the history has passed the limit of {limit} operations")));
        }
        let excerpt = || Excerpt::new(declarations, names.sorted(declarations, declarations.threads.keys()));
        let hosts = self.hosts(&excerpt());
        let replay = |hosts, number: &dyn Fn(Host) -> usize, awaited: &dyn Fn(LinkIdx, u64) -> u64| {
            self.replay(declarations, excerpt(), hosts, number, awaited)
        };
        let (as_timed, queues) = (replay(1, &|_| 0, &|_, count| count)?, declarations.threads.len());
        if hosts.len() < 2 {
            return Ok(Programs { as_declared: as_timed, as_timed: None, queues, clashes: Vec::new() });
        }

        let (mut handovers, mut known) = (Handovers::default(), HashMap::new());
        for (link, host, event) in self.links() {
            match *event {
                Event::Enqueued(thread, ref operation) => handovers.enqueued(link.into(), host, thread, operation),
                Event::Synchronized(thread, _) => drop(known.insert(link, handovers.known(host, thread))),
                Event::Declared => handovers.declared(link.into(), host),
                Event::Accessed(..) => {}
            }
        }
        let as_declared = replay(hosts.len(), &|host| hosts[&host], &|link, count| count.min(known[&link]))?;
        let clashes = handovers.findings(declarations, |thread| names.declared(declarations, thread).name);
        Ok(Programs { as_declared, as_timed: Some(as_timed), queues, clashes })
    }

    /// Numbers the host threads by the threads that they feed, and not by which came first.
    fn hosts(&self, excerpt: &Excerpt) -> HashMap<Host, usize> {
        let mut first_fed = BTreeMap::new();
        for (host, event) in &self.entries {
            let least = first_fed.entry(*host).or_insert(usize::MAX);
            if let Event::Enqueued(thread, _) = event {
                *least = usize::from(excerpt.thread(*thread)).min(*least);
            }
        }
        let mut hosts: Vec<_> = first_fed.into_iter().collect();
        hosts.sort_by_key(|&(_, thread)| thread);
        hosts.into_iter().enumerate().map(|(number, (host, _))| (host, number)).collect()
    }

    /// An entry's link has the entry's number.
    fn links(&self) -> impl Iterator<Item = (LinkIdx, Host, &Event)> {
        self.entries.iter().enumerate().map(|(index, (host, event))| (index.into(), *host, event))
    }

    /// `number` tells host threads apart. `awaited` gives the operations that a synchronize counts as waiting for.
    fn replay(
        &self,
        whole: &Declarations,
        mut excerpt: Excerpt,
        hosts: usize,
        number: impl Fn(Host) -> usize,
        awaited: impl Fn(LinkIdx, u64) -> u64,
    ) -> Result<Program> {
        let host_thread = |host| ThreadIdx::from(whole.threads.len() + number(host));
        // The synchronizes that wait for so many operations of a thread, and tell their callers something new.
        let (mut drains, mut known) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        for (link, host, event) in self.links() {
            if let Event::Synchronized(thread, count) = *event {
                let (count, most) = (awaited(link, count), known.entry((number(host), thread)).or_insert(0));
                if count > *most {
                    *most = count;
                    drains.entry((thread, count)).or_default().push(link);
                }
            }
        }

        // The groups are renumbered on the way, so the program's declarations are complete only at the end.
        let mut steps = Vec::new();
        // What each host thread has done or learnt, and how much of that each thread has been ordered after.
        let (mut work, mut follows) = (vec![0u64; hosts], HashMap::new());
        let (mut counts, mut last_to_declare) = (HashMap::new(), None);
        for (link, host, event) in self.links() {
            let (host, work) = (host_thread(host), &mut work[number(host)]);
            match *event {
                Event::Enqueued(original, ref operation) => {
                    let thread = excerpt.thread(original);
                    if *work > 0 && follows.insert((host, thread), *work) != Some(*work) {
                        steps.push((host, Action::Release(link), Origin::Unknown));
                        steps.push((thread, Action::Acquire(link), Origin::Unknown));
                    }
                    steps.push((thread, excerpt.action(whole, operation.action()), operation.origin));
                    let count = counts.entry(original).or_insert(0);
                    *count += 1;
                    for &drain in drains.get(&(original, *count)).into_iter().flatten() {
                        steps.push((thread, Action::Release(drain), Origin::Unknown));
                    }
                    continue;
                }
                Event::Synchronized(thread, count) => {
                    if drains
                        .get(&(thread, awaited(link, count)))
                        .is_none_or(|links| links.binary_search(&link).is_err())
                    {
                        continue;
                    }
                    steps.push((host, Action::Acquire(link), Origin::Unknown));
                }
                Event::Accessed(ref action, origin) => steps.push((host, action.clone(), origin)),
                // Each call takes the link that the one before has left, and leaves one.
                Event::Declared if hosts > 1 => {
                    steps.extend(
                        last_to_declare.replace(link).map(|left| (host, Action::Acquire(left), Origin::Unknown)),
                    );
                    steps.push((host, Action::Release(link), Origin::Unknown));
                }
                Event::Declared => continue,
            }
            *work += 1;
        }

        let mut declarations = excerpt.declarations;
        declarations.buffers = whole.buffers.clone();
        let host = ThreadDecl { is_host: true, ..ThreadDecl::new("host", 0, ThreadEngine::CpuTs, Origin::Unknown) };
        declarations.threads.extend(vec![host; hosts]);
        let mut model = Model::new(declarations);
        for (thread, action, origin) in steps {
            model.push(thread, action, origin).map_err(Error::invalid)?;
        }
        model.finish()
    }
}
