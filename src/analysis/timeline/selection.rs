//! Cuts a large program down to the threads and steps that matter.

use std::collections::BTreeSet;

use super::Trace;
use crate::ir::{OpId, ThreadIdx};
use crate::report::{Finding, Report};

const MOST_LANES: usize = 12;
const FEWEST_LANES: usize = 4;
const MOST_COLUMNS: usize = 14;
const MOST_FINDINGS: usize = 4;
/// Operations shown on either side of a marked one.
const CONTEXT: u32 = 2;

pub(super) struct Selection {
    /// Ascending.
    pub threads: Vec<ThreadIdx>,
    pub steps: Vec<usize>,
    pub total_steps: usize,
    /// For the first findings, their operations that are in the picture.
    pub marks: Vec<Vec<OpId>>,
}

fn add_within<T: Ord>(set: &mut BTreeSet<T>, most: usize, items: impl IntoIterator<Item = T>) {
    let mut items = items.into_iter();
    while let Some(item) = items.next().filter(|_| set.len() < most) {
        set.insert(item);
    }
}

pub(super) fn select(trace: &Trace, report: &Report) -> Selection {
    let marked_by =
        |finding: &Finding| finding.marks.iter().map(|&mark| mark.into()).filter(|&at| trace.exists(at)).collect();
    let mut marks: Vec<Vec<OpId>> = report.findings().iter().take(MOST_FINDINGS).map(marked_by).collect();
    // The marked operations first, then ever more distant neighbours, then the signals that those took.
    let mut wanted = Vec::new();
    for distance in 0..=CONTEXT {
        for &at in marks.iter().flatten() {
            let near = [at.position.saturating_sub(distance), at.position + distance];
            wanted.extend(near.map(|position| OpId { position, ..at }).into_iter().filter(|&at| trace.exists(at)));
        }
    }
    wanted.extend(wanted.iter().filter_map(|at| trace.signals.get(at)).copied().collect::<Vec<_>>());

    let threads = select_threads(trace, &wanted);
    let steps = select_steps(trace, &wanted, &threads);
    for operations in &mut marks {
        operations.retain(|&at| threads.contains(&at.thread) && steps.contains(&trace.step(at)));
    }
    let last_step = |(thread, own): (_, &Vec<_>)| Some(trace.step(OpId::new(thread, own.len().checked_sub(1)?)));
    Selection {
        threads: threads.into_iter().collect(),
        steps: steps.into_iter().collect(),
        total_steps: trace.model.operations.iter_enumerated().filter_map(last_step).max().map_or(0, |last| last + 1),
        marks,
    }
}

fn select_threads(trace: &Trace, wanted: &[OpId]) -> BTreeSet<ThreadIdx> {
    let all = &trace.model.operations;
    if all.len() <= MOST_LANES {
        return all.keys().collect();
    }
    let mut threads = BTreeSet::new();
    add_within(&mut threads, MOST_LANES, wanted.iter().map(|at| at.thread));
    // With too little to go by, follow the signals from the first thread.
    let fewest = if wanted.is_empty() { MOST_LANES * 2 / 3 } else { FEWEST_LANES };
    let mut next = threads.first().copied().or(all.first_key());
    while let Some(thread) = next.filter(|_| threads.len() < fewest) {
        threads.insert(thread);
        let signals = (0..all[thread].len()).filter_map(|position| trace.signals.get(&OpId::new(thread, position)));
        next = signals.map(|signal| signal.thread).chain(all.keys()).find(|thread| !threads.contains(thread));
    }
    threads
}

fn select_steps(trace: &Trace, wanted: &[OpId], threads: &BTreeSet<ThreadIdx>) -> BTreeSet<usize> {
    let mut steps = BTreeSet::new();
    add_within(
        &mut steps,
        MOST_COLUMNS,
        wanted.iter().filter(|at| threads.contains(&at.thread)).map(|&at| trace.step(at)),
    );
    let mut early = BTreeSet::new();
    for &thread in threads {
        let positions = 0..trace.model.operations[thread].len().min(MOST_COLUMNS + 1);
        early.extend(positions.map(|position| trace.step(OpId::new(thread, position))));
    }
    if steps.is_empty() || early.len() <= MOST_COLUMNS {
        add_within(&mut steps, MOST_COLUMNS, early);
    }
    steps
}
