//! Cuts a large program down to the threads and steps that matter.

use std::collections::BTreeSet;

use super::{Event, Trace};
use crate::report::{Finding, Report};

const MOST_LANES: usize = 12;
const FEWEST_LANES: usize = 4;
const MOST_COLUMNS: usize = 14;
const MOST_FINDINGS: usize = 4;
/// Operations shown on either side of a marked one.
const CONTEXT: usize = 2;

pub(super) struct Selection {
    /// Ascending.
    pub threads: Vec<usize>,
    pub steps: Vec<usize>,
    pub total_steps: usize,
    /// For the first findings, their operations that are in the picture.
    pub marks: Vec<Vec<Event>>,
}

fn add_within(set: &mut BTreeSet<usize>, most: usize, items: impl IntoIterator<Item = usize>) {
    let mut items = items.into_iter();
    while let Some(item) = items.next().filter(|_| set.len() < most) {
        set.insert(item);
    }
}

pub(super) fn select(trace: &Trace, report: &Report) -> Selection {
    let lengths: Vec<_> = trace.model.operations.iter().map(Vec::len).collect();
    let events_of = |finding: &Finding| finding.events.iter().copied().filter(|&event| trace.exists(event)).collect();
    let mut marks: Vec<Vec<Event>> = report.findings().iter().take(MOST_FINDINGS).map(events_of).collect();
    let marked = || marks.iter().flatten().copied();
    // The marked operations first, then ever more distant neighbours.
    let around = (0..=CONTEXT).flat_map(|distance| {
        marked().flat_map(move |(thread, position)| {
            [position.saturating_sub(distance), position + distance].map(|near| (thread, near))
        })
    });
    let around: Vec<_> = around.filter(|&event| trace.exists(event)).collect();
    let causes = || around.iter().filter_map(|event| trace.records.get(event)).copied();

    let mut threads = BTreeSet::new();
    if lengths.len() <= MOST_LANES {
        threads.extend(0..lengths.len());
    }
    add_within(&mut threads, MOST_LANES, around.iter().copied().chain(causes()).map(|(thread, _)| thread));
    // With nothing to go by, follow the signals from the first thread.
    let wanted = if around.is_empty() { MOST_LANES * 2 / 3 } else { FEWEST_LANES };
    let mut from = threads.first().copied().unwrap_or(0);
    while threads.len() < wanted.min(lengths.len()) {
        threads.insert(from);
        let mut peers =
            (0..lengths[from]).filter_map(|position| trace.records.get(&(from, position))).map(|&(peer, _)| peer);
        let unseen = |thread: &usize| !threads.contains(thread);
        from = peers.find(unseen).or_else(|| (0..lengths.len()).find(unseen)).unwrap_or(0);
    }

    let early = threads
        .iter()
        .flat_map(|&thread| (0..lengths[thread].min(MOST_COLUMNS + 1)).map(move |position| (thread, position)));
    let early: BTreeSet<_> = early.map(|event| trace.step(event)).collect();
    let mut steps = BTreeSet::new();
    let shown = around.iter().copied().chain(causes()).filter(|(thread, _)| threads.contains(thread));
    add_within(&mut steps, MOST_COLUMNS, shown.map(|event| trace.step(event)));
    if steps.is_empty() || early.len() <= MOST_COLUMNS {
        add_within(&mut steps, MOST_COLUMNS, early);
    }

    for events in &mut marks {
        events.retain(|&event| threads.contains(&event.0) && steps.contains(&trace.step(event)));
    }
    let last_steps =
        lengths.iter().enumerate().filter_map(|(thread, length)| Some(trace.step((thread, length.checked_sub(1)?))));
    Selection {
        threads: threads.into_iter().collect(),
        steps: steps.into_iter().collect(),
        total_steps: last_steps.max().map_or(0, |last| last + 1),
        marks,
    }
}
