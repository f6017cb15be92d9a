//! Finds the faults of every interleaving by walking one.
//!
//! A program has no control flow that depends on data. If every record is ordered after the wait that takes
//! the record before it, the k-th record meets the k-th wait in every interleaving, so one walk with vector
//! clocks decides hangs and races for all of them. Where that fails, the finding is `lost-record`.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::order::{ThreadClock, VectorClock};
use super::races::Races;
use super::{Clock, Ending, Progress, Stall, Standstill, lost_operation};
use crate::ir::{Action, GroupIdx, Meeting, Model, OpId, PerGroup, PerThread, Signal, ThreadIdx};
use crate::limits;
use crate::report::{Finding, FindingKind, Identity, Merged, Report};
use crate::wording::{byte_size, counted};

/// Operations complete. Events come in an order that a launch could have.
pub(crate) enum Event<'a> {
    Ran(OpId),
    /// A wait, with the operation whose signal it takes.
    Took {
        wait: OpId,
        signal: OpId,
    },
    /// The current operations of these threads, which are one barrier.
    Met(&'a [ThreadIdx]),
}

pub(crate) struct Walked {
    pub findings: Vec<Finding>,
    /// False if the walk was given up at a limit. One of the findings says so.
    pub is_complete: bool,
}

/// A notify or a link: it holds one signal at a time, for one thread.
#[derive(Default)]
struct Mailbox {
    sender: Option<ThreadClock>,
    parked: Option<ThreadIdx>,
    /// The last signal that was taken, and the wait that took it.
    taken: Option<(OpId, OpId)>,
}

struct Walk<'a> {
    model: &'a Model,
    observe: &'a mut dyn FnMut(Event),
    zero: VectorClock,
    threads: PerThread<ThreadClock>,
    mailboxes: HashMap<Signal, Mailbox>,
    arrivals: PerGroup<usize>,
    ready: VecDeque<ThreadIdx>,
    clock: Clock,
    races: Races<'a>,
    findings: Merged<Finding>,
}

pub(crate) fn walk(model: &Model, observe: &mut dyn FnMut(Event)) -> Walked {
    let zero = VectorClock::zero(model.operations.len());
    let mut walk = Walk {
        model,
        observe,
        threads: model.operations.keys().map(|thread| ThreadClock::new(OpId::new(thread, 0), zero.clone())).collect(),
        mailboxes: HashMap::default(),
        arrivals: vec![0; model.declarations.groups.len()].into(),
        ready: model.operations.keys().collect(),
        clock: Clock::default(),
        races: Races::new(model, &zero),
        findings: Merged::new(),
        zero,
    };
    let (is_complete, ending) = match walk.run_to_end() {
        Ok(ending) => (true, walk.standstill().findings(&ending)),
        Err(at) => (false, Report::from_iter([too_much_order(model, at)])),
    };
    let findings = walk.findings.into_entries().into_iter().chain(ending).chain(walk.races.into_findings());
    Walked { findings: findings.collect(), is_complete }
}

fn too_much_order(model: &Model, at: OpId) -> Finding {
    let message = format!(
        "the order among {} passes the limit of {} for vector clocks",
        counted(model.operations.len(), model.declarations.terms.phrases().noun),
        byte_size(limits::CLOCK_BYTES)
    );
    Finding::new(FindingKind::Invalid, message)
        .at(model.site(at), "the check stopped here")
        .note(
            "they grow fastest, with the square of the threads, where each hears from most others by a path of its own",
        )
        .with_help("check the same pattern with fewer threads; `run` has no such limit")
}

impl Walk<'_> {
    /// Fails at the operation where the clocks pass their limit.
    fn run_to_end(&mut self) -> Result<Ending, OpId> {
        loop {
            let mut hosts = Vec::new();
            while let Some(thread) = self.ready.pop_front() {
                if self.is_host(thread) { hosts.push(thread) } else { self.run(thread)? }
            }
            if !hosts.is_empty() {
                self.run_hosts(hosts)?;
                continue;
            }
            match self.clock.resolve_stall() {
                Stall::Wake(sleepers) => {
                    for thread in sleepers {
                        self.complete(thread, Event::Ran(self.threads[thread].now));
                        self.ready.push_back(thread);
                    }
                }
                Stall::End(ending) => return Ok(ending),
            }
        }
    }

    fn is_host(&self, thread: ThreadIdx) -> bool {
        self.model.declarations.threads[thread].is_host
    }

    /// Hosts take their turn together, so that which of them called first does not decide what a finding names.
    fn run_hosts(&mut self, mut hosts: Vec<ThreadIdx>) -> Result<(), OpId> {
        let mut woken = Vec::new();
        while let Some(host) = hosts.pop() {
            self.run(host)?;
            while let Some(thread) = self.ready.pop_front() {
                if self.is_host(thread) { &mut hosts } else { &mut woken }.push(thread);
            }
        }
        woken.sort_unstable();
        self.ready.extend(woken);
        Ok(())
    }

    fn standstill(&self) -> Standstill<'_> {
        let set_notify = |(signal, mailbox): (&Signal, &Mailbox)| match *signal {
            Signal::Notify(notify) => mailbox.sender.is_some().then_some(notify),
            Signal::Arrival(_) | Signal::Link(_) => None,
        };
        let mut set_notifies: Vec<_> = self.mailboxes.iter().filter_map(set_notify).collect();
        set_notifies.sort_unstable();
        let threads = self.model.operations.iter().zip(&self.threads);
        let threads = threads.map(|(own, clock)| Progress::at(own, clock.now.position as usize)).collect();
        Standstill {
            declarations: &self.model.declarations,
            threads,
            set_notifies,
            clock: &self.clock,
            ended: "finished",
        }
    }

    fn complete(&mut self, thread: ThreadIdx, event: Event) {
        self.threads[thread].now.position += 1;
        (self.observe)(event);
    }

    /// Runs a thread until it finishes or blocks.
    fn run(&mut self, thread: ThreadIdx) -> Result<(), OpId> {
        self.clock.cancel(thread);
        while let Some(operation) = self.model.get(self.threads[thread].now) {
            let (at, action) = (self.threads[thread].now, operation.action());
            if self.zero.bytes_of_all() > limits::CLOCK_BYTES {
                return Err(at);
            }
            let event = match *action {
                Action::Fill { .. } | Action::Read { .. } | Action::Copy { .. } | Action::Reduce { .. } => {
                    action.accesses().for_each(|access| self.races.access(access, &self.threads[thread]));
                    Some(Event::Ran(at))
                }
                Action::Tensor(ref op) => {
                    self.races.tensor_op(at, op);
                    Some(Event::Ran(at))
                }
                Action::Record(notify) => Some(self.send(thread, Signal::Notify(notify))),
                Action::Release(link) => Some(self.send(thread, Signal::Link(link))),
                Action::Wait { notify, .. } => self.take(thread, Signal::Notify(notify)),
                Action::Acquire(link) => self.take(thread, Signal::Link(link)).inspect(|_| {
                    self.races.after_link(&self.threads[thread]);
                }),
                Action::Barrier(Meeting { group, .. }) => {
                    self.arrive(group);
                    return Ok(());
                }
                Action::Delay { .. } => None,
            };
            let Some(event) = event else {
                self.clock.observe(thread, at.position.into(), action.blocks_on());
                return Ok(());
            };
            self.complete(thread, event);
        }
        // Nothing asks for the clock of a thread that has finished.
        self.threads[thread].others = self.zero.clone();
        Ok(())
    }

    fn send(&mut self, thread: ThreadIdx, signal: Signal) -> Event<'static> {
        let (clock, mailbox) = (&self.threads[thread], self.mailboxes.entry(signal).or_default());
        let rival = match (&mailbox.sender, mailbox.taken) {
            (Some(earlier), _) => Some((earlier.now, None)),
            (None, Some((earlier, wait))) if !clock.includes(wait) => Some((earlier, Some(wait))),
            (None, _) => None,
        };
        mailbox.sender.get_or_insert_with(|| clock.clone());
        self.ready.extend(mailbox.parked.take());
        let at = clock.now;
        if let Some((earlier, wait)) = rival {
            self.report(FindingKind::LostRecord, [at, earlier], |model| may_be_lost(model, at, earlier, wait));
        }
        Event::Ran(at)
    }

    /// `None` if the thread must wait.
    fn take(&mut self, thread: ThreadIdx, signal: Signal) -> Option<Event<'static>> {
        let (clock, mailbox) = (&mut self.threads[thread], self.mailboxes.entry(signal).or_default());
        mailbox.parked = mailbox.sender.is_none().then_some(thread);
        let sender = mailbox.sender.take()?;
        let (signal, wait) = *mailbox.taken.insert((sender.now, clock.now));
        clock.acquire(sender);
        Some(Event::Took { wait, signal })
    }

    fn arrive(&mut self, group: GroupIdx) {
        let model = self.model;
        let members = &model.declarations.groups[group];
        self.arrivals[group] += 1;
        if self.arrivals[group] < members.len() {
            return;
        }
        self.arrivals[group] = 0;
        ThreadClock::meet(&mut self.threads, members);
        let first = self.threads[members[0]].now;
        for &member in members {
            let at = self.threads[member].now;
            let (expected, own) = (meeting(model, first), meeting(model, at));
            if (expected.data, &expected.name) != (own.data, &own.name) {
                self.report(FindingKind::BarrierMismatch, [first, at], |model| mismatch(model, first, at));
            }
            self.races.after_barrier(own.data, &self.threads[member]);
            self.threads[member].now.position += 1;
        }
        self.ready.extend(members);
        (self.observe)(Event::Met(members));
    }

    /// Words a finding only if its pair of lines has none yet.
    fn report(&mut self, kind: FindingKind, pair: [OpId; 2], finding: impl FnOnce(&Model) -> Finding) {
        let identity = Identity::new(kind, pair.into_iter().filter_map(|at| self.model.place(at)));
        self.findings.entry(identity, || finding(self.model));
    }
}

fn meeting(model: &Model, at: OpId) -> &Meeting {
    model[at].action().meeting().expect("all members of a barrier that opens stand at it")
}

/// `wait` is the one that took the `earlier` record in this walk, if any has.
fn may_be_lost(model: &Model, record: OpId, earlier: OpId, wait: Option<OpId>) -> Finding {
    let line = |at| model.place(at).map(|place| (place.line(), place.file().to_owned()));
    let place = if line(earlier) == line(record) { "on this line too" } else { "here" };
    let mut finding = lost_operation(&model.declarations, record, &model[record], false)
        .at(model.site(earlier), format!("{} recorded it {place}", model.actor(earlier)));
    if waits_between(model, earlier, record) {
        finding = finding.with_help(
            "a notify is one bit, and the wait between these records does not show that the first was taken: it must \
             take a credit that the owner records after its own wait. Or use another index",
        );
    }
    match wait {
        Some(wait) => finding.at(model.site(wait), "this wait may not have taken that one yet"),
        None => finding,
    }
}

/// Whether one thread makes both records, and waits shortly before the second.
fn waits_between(model: &Model, earlier: OpId, record: OpId) -> bool {
    const NEARBY: usize = 1024;
    earlier.thread == record.thread && {
        let between = &model.operations[record.thread][earlier.position as usize..record.position as usize];
        between.iter().rev().take(NEARBY).any(|operation| matches!(operation.action(), Action::Wait { .. }))
    }
}

fn mismatch(model: &Model, a: OpId, b: OpId) -> Finding {
    let meetings = [a, b].map(|at| meeting(model, at));
    let [here, there] = meetings.map(|meeting| model.declarations.describe_barrier(meeting));
    let (difference, help) = match model.declarations.groups.pipe(meetings[0].group) {
        Some(_) => {
            ("tiles", "calls on a pipe meet by count: both cores must exchange the same tiles in the same order")
        }
        None => (
            if meetings[0].data == meetings[1].data { "names" } else { "data" },
            "barriers meet by count, not by name: make all members pass the same ones in the same order",
        ),
    };
    let message =
        format!("{} at {here} meets {} at {there}: the {difference} must agree", model.actor(a), model.actor(b));
    Finding::new(FindingKind::BarrierMismatch, message)
        .at(model.site(a), format!("{} arrives here", model.actor(a)))
        .at(model.site(b), format!("{} arrives here", model.actor(b)))
        .with_help(help)
}
