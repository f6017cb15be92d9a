//! Cuts a large program down to the threads and steps that matter.

use std::collections::BTreeSet;

use super::steps::{State, Steps};
use super::waits::{Unmet, Waits};
use crate::ir::{OpId, ThreadIdx};
use crate::report::{FindingKind, Report};

const MOST_LANES: usize = 12;
const FEWEST_LANES: usize = 4;
const MOST_COLUMNS: usize = 14;
const MOST_FINDINGS: usize = 4;
/// Operations shown on either side of a marked one.
const CONTEXT: u32 = 2;

pub(super) struct Selection {
    /// Ascending. Each has an operation at one of the steps.
    pub threads: Vec<ThreadIdx>,
    pub steps: Vec<usize>,
    pub total_steps: usize,
    /// For the first findings, their operations, which need not all be in the picture.
    pub marks: Vec<Vec<OpId>>,
    /// The cycles of waits that those findings lie on.
    pub cycles: Vec<Vec<Unmet>>,
}

fn add_within<T: Ord>(set: &mut BTreeSet<T>, most: usize, items: impl IntoIterator<Item = T>) {
    let mut items = items.into_iter();
    while let Some(item) = items.next().filter(|_| set.len() < most) {
        set.insert(item);
    }
}

pub(super) fn select(all: &Steps, report: &Report) -> Selection {
    let marks: Vec<_> = report.findings().iter().take(MOST_FINDINGS).map(|finding| all.marked_by(finding)).collect();
    let cycles = cycles(all, report, &marks);
    let on_cycles: Vec<_> = cycles.iter().flatten().flat_map(|link| [link.wait, link.provider]).collect();
    // Cycles and marked operations first, then ever more distant neighbours, then the signals that those took.
    let mut wanted = on_cycles.clone();
    for distance in 0..=CONTEXT {
        for &at in marks.iter().flatten() {
            let near = [at.position.saturating_sub(distance), at.position + distance];
            wanted.extend(near.map(|position| OpId { position, ..at }).into_iter().filter(|&at| all.exists(at)));
        }
    }
    wanted.extend(wanted.iter().filter_map(|&at| all.signal(at)).collect::<Vec<_>>());

    let mut threads = select_threads(all, &wanted);
    let steps = select_steps(all, &on_cycles, &wanted, &threads);
    threads.retain(|&thread| steps.iter().any(|&step| all.operation_at(thread, step).is_some()));
    let last_step = |(thread, own): (_, &Vec<_>)| Some(all.step(OpId::new(thread, own.len().checked_sub(1)?)));
    Selection {
        threads: threads.into_iter().collect(),
        steps: steps.into_iter().collect(),
        total_steps: all.model.operations.iter_enumerated().filter_map(last_step).max().map_or(0, |last| last + 1),
        marks,
        cycles,
    }
}

fn cycles(all: &Steps, report: &Report, marks: &[Vec<OpId>]) -> Vec<Vec<Unmet>> {
    let waits = Waits::of(all);
    let (mut cycles, mut seen) = (Vec::new(), BTreeSet::new());
    for (finding, marked) in report.findings().iter().zip(marks) {
        let is_a_hang = matches!(finding.kind(), FindingKind::Deadlock | FindingKind::Timeout);
        if let Some(&start) = marked.iter().find(|&&at| is_a_hang && all.state(at) == State::Blocked) {
            let cycle: Vec<_> = waits.cycle_through(start).into_iter().filter(|link| seen.insert(link.wait)).collect();
            cycles.extend((!cycle.is_empty()).then_some(cycle));
        }
    }
    cycles
}

fn select_threads(all: &Steps, wanted: &[OpId]) -> BTreeSet<ThreadIdx> {
    let operations = &all.model.operations;
    let busy = || operations.keys().filter(|&thread| !operations[thread].is_empty());
    if busy().count() <= MOST_LANES {
        return busy().collect();
    }
    let mut threads = BTreeSet::new();
    add_within(&mut threads, MOST_LANES, wanted.iter().map(|at| at.thread));
    // With too little to go by, follow the signals from the first thread.
    let fewest = if wanted.is_empty() { MOST_LANES * 2 / 3 } else { FEWEST_LANES };
    let mut next = threads.first().copied().or(busy().next());
    while let Some(thread) = next.filter(|_| threads.len() < fewest) {
        threads.insert(thread);
        let signals = (0..operations[thread].len()).filter_map(|position| all.signal(OpId::new(thread, position)));
        next = signals.map(|signal| signal.thread).chain(busy()).find(|thread| !threads.contains(thread));
    }
    threads
}

fn select_steps(all: &Steps, on_cycles: &[OpId], wanted: &[OpId], threads: &BTreeSet<ThreadIdx>) -> BTreeSet<usize> {
    let mut steps = BTreeSet::new();
    // A cycle has two operations on each of its lanes, and is no use with some left out.
    for (operations, most) in [(on_cycles, 2 * MOST_LANES), (wanted, MOST_COLUMNS)] {
        let on_lanes = operations.iter().filter(|at| threads.contains(&at.thread));
        add_within(&mut steps, most, on_lanes.map(|&at| all.step(at)));
    }
    let mut early = BTreeSet::new();
    for &thread in threads {
        let positions = 0..all.model.operations[thread].len().min(MOST_COLUMNS + 1);
        early.extend(positions.map(|position| all.step(OpId::new(thread, position))));
    }
    if steps.is_empty() || early.len() <= MOST_COLUMNS {
        add_within(&mut steps, MOST_COLUMNS, early);
    }
    steps
}
