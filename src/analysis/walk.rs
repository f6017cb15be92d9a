//! Finds the faults of every interleaving by walking one.
//!
//! A program has no control flow that depends on data. If every record is ordered after the wait that takes
//! the record before it, the k-th record meets the k-th wait in every interleaving, so one walk with vector
//! clocks decides hangs and races for all of them. Where that fails, the finding is `lost-record`.
//!
//! The same holds for counters unless they are contested. `counters` tests that on the way, and `explore` acts on it.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::barriers::{meeting, mismatch};
use super::counters::{Attempt, Counters, Survey, overflow, unawaited_copy};
use super::notifies::may_be_lost;
use super::order::{Chains, Edges, HoldBack, ThreadClock, VectorClock};
use super::races::Races;
use super::{Clock, Ending, Progress, Stall, Standstill, Walked};
use crate::ir::{
    Action, CounterIdx, CounterOp, GroupIdx, Meeting, Model, OpId, PerGroup, PerThread, Signal, ThreadIdx,
};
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
    /// An operation on a counter, which can tell whether one that has run happens before it.
    Counted {
        at: OpId,
        follows: &'a dyn Fn(OpId) -> bool,
    },
    /// The current operations of these threads, which are one barrier.
    Met(&'a [ThreadIdx]),
}

/// The findings of one walk, and what `Counters` says of their worth.
pub(super) struct Pass {
    pub walked: Walked,
    pub is_loose: bool,
    pub is_too_tight: bool,
    pub contested: Option<CounterIdx>,
    pub tight_cuts: Vec<Vec<bool>>,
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
    chains: Chains,
    mailboxes: HashMap<Signal, Mailbox>,
    arrivals: PerGroup<usize>,
    counters: Counters<'a>,
    edges: Edges,
    hold_back: HoldBack<'a>,
    /// The join of the user's threads that have finished, in a program with asynchronous copies.
    ended: Option<VectorClock>,
    ready: VecDeque<ThreadIdx>,
    clock: Clock,
    races: Races<'a>,
    findings: Merged<Finding>,
}

pub(super) fn walk_once(model: &Model, survey: &Survey, edges: Edges, observe: &mut dyn FnMut(Event)) -> Pass {
    let zero = VectorClock::zero(survey.entries + model.operations.len() - model.user_threads());
    let mut walk = Walk {
        model,
        observe,
        threads: model.operations.keys().map(|thread| ThreadClock::new(OpId::new(thread, 0), zero.clone())).collect(),
        chains: Chains::new(model, survey.entries),
        mailboxes: HashMap::default(),
        arrivals: vec![0; model.declarations.groups.len()].into(),
        counters: Counters::new(model, survey, edges, &zero),
        edges,
        hold_back: HoldBack::new(model),
        ended: (model.user_threads() < model.operations.len()).then(|| zero.clone()),
        ready: model.operations.keys().take(model.user_threads()).collect(),
        clock: Clock::default(),
        races: Races::new(model, edges, &zero),
        findings: Merged::new(),
        zero,
    };
    let (is_complete, ending) = match walk.run_to_end() {
        Ok(ending) => (true, walk.conclude(&ending)),
        Err(limit) => (false, Report::from_iter([*limit])),
    };
    let Walk { findings, races, counters, hold_back, .. } = walk;
    let undecided = hold_back.undecided.map(|pair| undecided(model, pair));
    let is_complete = is_complete && undecided.is_none();
    let findings = findings.into_entries().into_iter().chain(ending).chain(races.into_findings()).chain(undecided);
    Pass {
        walked: Walked { findings: findings.collect(), is_complete, witness: None, has_varying_order: false },
        is_loose: counters.is_loose,
        is_too_tight: counters.is_too_tight,
        contested: counters.contested,
        tight_cuts: counters.tight_cuts(),
    }
}

fn undecided(model: &Model, [later, earlier]: [OpId; 2]) -> Finding {
    let message = "a race may be missing: too many pairs of operations are ordered only by waits that some signals can pass without";
    Finding::new(FindingKind::NotExplored, message)
        .at(model.site(later), "it is not known whether this can run")
        .at(model.site(earlier), "before this has")
        .with_help("check the same pattern with fewer threads or copies, or wait for all that has been signalled")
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

impl<'a> Walk<'a> {
    /// Fails where the clocks or a counter pass their limit.
    fn run_to_end(&mut self) -> Result<Ending, Box<Finding>> {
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
    fn run_hosts(&mut self, mut hosts: Vec<ThreadIdx>) -> Result<(), Box<Finding>> {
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

    fn conclude(&mut self, ending: &Ending) -> Report {
        let model = self.model;
        let mut has_finished = true;
        for clock in self.threads.iter().take(model.user_threads()) {
            if let Some(next) = model.get(clock.now) {
                has_finished = false;
                next.action().counter_op().into_iter().for_each(|op| self.counters.abandon(op, clock));
            }
        }
        if let Some(ended) = self.ended.take().filter(|_| has_finished) {
            let copies = model.operations.keys().skip(model.user_threads());
            for copy in copies.map(|copy| OpId::new(copy, 0)) {
                if !ended.includes(self.chains.tick(copy)) {
                    self.test_awaited(copy);
                }
            }
        }
        self.standstill().findings(ending)
    }

    /// For a copy that no thread's clock includes at its end.
    fn test_awaited(&mut self, copy: OpId) {
        let (model, identity) = (self.model, Identity::new(FindingKind::UnawaitedCopy, self.model.place(copy)));
        let mut ends = model.operations.iter_enumerated().take(model.user_threads());
        if self.findings.get_mut(&identity).is_none()
            && self
                .exact_order()
                .is_none_or(|order| ends.all(|(thread, own)| order.can_overtake(OpId::new(thread, own.len()), copy)))
        {
            self.findings.entry(identity, || unawaited_copy(model, copy.thread));
        }
    }

    fn exact_order(&mut self) -> Option<&mut HoldBack<'a>> {
        self.is_in_doubt().then_some(&mut self.hold_back)
    }

    /// Whether the clocks may lack order, in a walk whose findings will be kept.
    fn is_in_doubt(&self) -> bool {
        let Counters { is_loose, is_too_tight, contested, .. } = self.counters;
        is_loose && !is_too_tight && contested.is_none() && self.edges == Edges::All
    }

    fn standstill(&self) -> Standstill<'_> {
        let set_notify = |(signal, mailbox): (&Signal, &Mailbox)| match *signal {
            Signal::Notify(notify) => mailbox.sender.is_some().then_some(notify),
            Signal::Arrival(_) | Signal::Link(_) | Signal::Counter(_) => None,
        };
        let mut set_notifies: Vec<_> = self.mailboxes.iter().filter_map(set_notify).collect();
        set_notifies.sort_unstable();
        let threads = self.model.operations.iter().zip(&self.threads).take(self.model.user_threads());
        let threads = threads.map(|(own, clock)| Progress::at(own, clock.now.position as usize)).collect();
        Standstill {
            declarations: &self.model.declarations,
            threads,
            set_notifies,
            counters: self.counters.values(),
            clock: &self.clock,
            ended: "finished",
        }
    }

    /// `None` if the thread has finished.
    fn next(&self, thread: ThreadIdx) -> Option<(OpId, &'a Action)> {
        let at = self.chains.position(thread, self.threads[thread].now);
        Some((at, self.model.get(at)?.action()))
    }

    fn complete(&mut self, thread: ThreadIdx, event: Event) {
        self.threads[thread].now.position += 1;
        (self.observe)(event);
    }

    /// Runs a thread until it finishes or blocks.
    fn run(&mut self, thread: ThreadIdx) -> Result<(), Box<Finding>> {
        while let Some((at, action)) = self.next(thread) {
            if self.zero.bytes_of_all() > limits::CLOCK_BYTES {
                return Err(too_much_order(self.model, at).into());
            }
            let event = match *action {
                Action::Fill { .. } | Action::Read { .. } | Action::Copy { .. } | Action::Reduce { .. } => {
                    for access in action.accesses() {
                        let exact_order = self.is_in_doubt().then_some(&mut self.hold_back);
                        self.races.access(access, &self.threads[thread], &self.chains, exact_order);
                    }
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
                    self.clock.cancel(thread);
                    self.arrive(group);
                    return Ok(());
                }
                Action::Count(op) => match self.count(at, op) {
                    Attempt::Passed => continue,
                    Attempt::Blocked => None,
                    Attempt::Overflows => return Err(overflow(self.model, at).into()),
                },
                Action::Start { copy, .. } => {
                    let (copy, starter) = (self.model.thread_of(copy), self.threads[thread].clone());
                    self.threads[copy].now = self.chains.start(copy, &starter);
                    self.threads[copy].acquire(starter);
                    self.ready.push_back(copy);
                    Some(Event::Ran(at))
                }
                Action::Delay { .. } => None,
            };
            let Some(event) = event else {
                self.clock.observe(thread, at.position.into(), action.blocks_on());
                return Ok(());
            };
            self.complete(thread, event);
        }
        self.clock.cancel(thread);
        // Nothing asks for the clock of a thread that has finished.
        let last = std::mem::replace(&mut self.threads[thread].others, self.zero.clone());
        if let Some(ended) = self.ended.as_mut().filter(|_| self.model.start_of(thread).is_none()) {
            *ended = ended.join(&last);
        }
        Ok(())
    }

    fn count(&mut self, at: OpId, op: CounterOp) -> Attempt {
        let clock = &mut self.threads[at.thread];
        let attempt = self.counters.attempt(op, clock);
        self.ready.extend(self.counters.wake(op.counter));
        if let Attempt::Passed = attempt {
            (self.observe)(Event::Counted { at, follows: &|earlier| clock.includes(self.chains.tick(earlier)) });
            clock.now.position += 1;
        }
        attempt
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
        let is_real = |&(_, wait): &(_, Option<OpId>)| {
            wait.zip(self.exact_order()).is_none_or(|(wait, order)| order.can_overtake(at, wait))
        };
        if let Some((earlier, wait)) = rival.filter(is_real) {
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
            if let Some(word) = mismatch(model, first, at) {
                self.report(FindingKind::BarrierMismatch, [first, at], |_| word());
            }
            self.races.after_barrier(meeting(model, at).data, &self.threads[member]);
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
