//! Walks one schedule on the device clock, keeping track of order.

use std::collections::{HashMap, HashSet, VecDeque};

use super::accesses::Accesses;
use super::order::{At, Past};
use super::{Alarm, Clock, Progress, Standstill, lost_operation};
use crate::ir::{Action, Model, Operation};
use crate::report::{Finding, FindingKind, Site};
use crate::source::Origin;

/// Threads complete their next operation. Events come in an order that a launch could have.
pub(crate) enum Event<'a> {
    Ran { thread: usize },
    Took { thread: usize, record: (usize, usize) },
    Met { members: &'a [u32] },
}

#[derive(Default)]
struct Notify {
    set_by: Option<Past>,
    parked: bool,
    /// The last record that was taken, and the position of the wait that took it.
    taken: Option<(At, u32)>,
}

struct Walk<'a> {
    model: &'a Model,
    observe: &'a mut dyn FnMut(Event),
    pasts: Vec<Past>,
    notifies: HashMap<(u32, u32), Notify>,
    arrivals: Vec<usize>,
    ready: VecDeque<u32>,
    clock: Clock,
    accesses: Accesses<'a>,
    findings: Vec<Finding>,
    /// The pairs of lines that have a finding already.
    reported: HashSet<(Origin, Origin)>,
}

pub(crate) fn walk(model: &Model, observe: &mut dyn FnMut(Event)) -> Vec<Finding> {
    let threads = model.operations.len();
    let mut walk = Walk {
        model,
        observe,
        pasts: (0..threads as u32).map(|thread| Past::new(thread, threads)).collect(),
        notifies: HashMap::new(),
        arrivals: vec![0; model.declarations.groups.len()],
        ready: (0..threads as u32).collect(),
        clock: Clock::default(),
        accesses: Accesses::new(model),
        findings: Vec::new(),
        reported: HashSet::new(),
    };
    let timed_out = loop {
        while let Some(thread) = walk.ready.pop_front() {
            walk.run(thread);
        }
        match walk.clock.jump() {
            Some((Alarm::Delay, sleepers)) => {
                for thread in sleepers {
                    walk.complete(thread, Event::Ran { thread });
                    walk.ready.push_back(thread as u32);
                }
            }
            timeout => break timeout.map(|(_, threads)| threads),
        }
    };

    let set = walk.notifies.iter().filter(|(_, notify)| notify.set_by.is_some());
    let mut set_notifies: Vec<_> = set.map(|(&notify, _)| notify).collect();
    set_notifies.sort_unstable();
    let progress =
        model.operations.iter().zip(&walk.pasts).map(|(own, past)| Progress::at(own, past.now.position as usize));
    let declarations = &model.declarations;
    let standstill =
        Standstill { declarations, threads: progress.collect(), set_notifies, clock: &walk.clock, open_ended: false };
    walk.findings
        .extend(timed_out.map_or_else(|| standstill.final_findings(), |threads| standstill.timeouts(&threads)));
    walk.findings.extend(walk.accesses.into_findings());
    walk.findings
}

impl Model {
    pub(super) fn operation(&self, at: At) -> &Operation {
        &self.operations[at.thread as usize][at.position as usize]
    }

    pub(super) fn site(&self, at: At) -> Site {
        Site { place: self.declarations.place(self.operation(at).origin), event: Some(at.indices()) }
    }

    pub(super) fn actor(&self, at: At) -> String {
        self.declarations.actor(at.thread as usize, self.operation(at).origin)
    }
}

impl Walk<'_> {
    fn complete(&mut self, thread: usize, event: Event) {
        self.pasts[thread].now.position += 1;
        (self.observe)(event);
    }

    /// Runs a thread until it finishes or blocks.
    fn run(&mut self, id: u32) {
        let thread = id as usize;
        self.clock.cancel(thread);
        while let Some(Operation { action, .. }) =
            self.model.operations[thread].get(self.pasts[thread].now.position as usize)
        {
            let position = self.pasts[thread].now.position;
            let event = match *action {
                Action::Record { thread: owner, index } => {
                    self.record(thread, owner, index);
                    Some(Event::Ran { thread })
                }
                Action::Wait { index, .. } => {
                    self.take(id, index).map(|record| Event::Took { thread, record: record.indices() })
                }
                Action::Barrier { group, .. } => return self.arrive(group),
                Action::Delay { .. } => None,
                Action::Fill { .. } | Action::Copy { .. } | Action::Reduce { .. } => {
                    self.accesses.transfer(action, &self.pasts[thread]);
                    Some(Event::Ran { thread })
                }
            };
            match event {
                Some(event) => self.complete(thread, event),
                None => return self.clock.observe(thread, position.into(), Some(action)),
            }
        }
    }

    fn record(&mut self, thread: usize, owner: u32, index: u32) {
        let past = &self.pasts[thread];
        let notify = self.notifies.entry((owner, index)).or_default();
        let rival = match (&notify.set_by, notify.taken) {
            (Some(earlier), _) => Some((earlier.now, None)),
            (None, Some((earlier, position))) => Some((earlier, Some(At { thread: owner, position })))
                .filter(|_| !past.includes(At { thread: owner, position })),
            (None, None) => None,
        };
        notify.set_by.get_or_insert_with(|| past.clone());
        if std::mem::take(&mut notify.parked) {
            self.ready.push_back(owner);
        }

        let (model, at) = (self.model, past.now);
        let Some((earlier, wait)) = rival.filter(|&(earlier, _)| self.is_new(at, earlier)) else { return };
        self.findings.extend(lost_operation(&model.declarations, at.indices(), model.operation(at), false).map(
            |finding| {
                let same_line = model.operation(earlier).origin == model.operation(at).origin;
                let text = format!(
                    "{} recorded it {}",
                    model.actor(earlier),
                    if same_line { "on this line too" } else { "here" }
                );
                let finding = finding.at(model.site(earlier), text);
                wait.into_iter().fold(finding, |finding, wait| {
                    finding.at(model.site(wait), "this wait may not have taken that one yet")
                })
            },
        ));
    }

    fn is_new(&mut self, a: At, b: At) -> bool {
        let (a, b) = (self.model.operation(a).origin, self.model.operation(b).origin);
        !self.reported.contains(&(b, a)) && self.reported.insert((a, b))
    }

    fn take(&mut self, thread: u32, index: u32) -> Option<At> {
        let notify = self.notifies.entry((thread, index)).or_default();
        notify.parked = notify.set_by.is_none();
        let (record, past) = (notify.set_by.take()?, &mut self.pasts[thread as usize]);
        let at = record.now;
        notify.taken = Some((at, past.now.position));
        past.take(record);
        self.accesses.after_wait(past);
        Some(at)
    }

    fn arrive(&mut self, group: u32) {
        let members = &self.model.declarations.groups[group as usize];
        self.arrivals[group as usize] += 1;
        if self.arrivals[group as usize] < members.len() {
            return;
        }
        self.arrivals[group as usize] = 0;
        let first = self.pasts[members[0] as usize].now;
        for &member in members.iter() {
            let at = self.pasts[member as usize].now;
            self.compare_barriers(first, at);
            self.accesses.hand_over(&self.model.operation(at).action, &self.pasts);
        }
        Past::meet(&mut self.pasts, members);
        members.iter().for_each(|&member| self.pasts[member as usize].now.position += 1);
        self.ready.extend(members.iter());
        (self.observe)(Event::Met { members });
    }

    fn compare_barriers(&mut self, a: At, b: At) {
        let model = self.model;
        let barriers = [a, b].map(|at| &model.operation(at).action);
        let [Action::Barrier { data, name, .. }, Action::Barrier { data: other_data, name: other_name, .. }] = barriers
        else {
            return;
        };
        if (data, name) == (other_data, other_name) || !self.is_new(a, b) {
            return;
        }
        let [here, there] = barriers.map(|barrier| model.declarations.describe_barrier(barrier));
        let difference = if data == other_data { "names" } else { "data" };
        let message =
            format!("{} at {here} meets {} at {there}: the {difference} must agree", model.actor(a), model.actor(b));
        let finding = Finding::new(FindingKind::BarrierMismatch, message)
            .at(model.site(a), format!("{} arrives here", model.actor(a)))
            .at(model.site(b), format!("{} arrives here", model.actor(b)))
            .with_help("barriers meet by count, not by name: make all members pass the same ones in the same order");
        self.findings.push(finding);
    }
}
