//! The picture of a program. Its axis is logical steps: an operation comes one step after the latest
//! one that it depends on.

mod selection;
mod svg;

use std::collections::HashMap;

use crate::ir::Model;
use crate::report::Report;

/// A thread and a position in it.
type Event = (usize, usize);

/// The operations that a walk has completed.
pub(crate) struct Trace<'a> {
    model: &'a Model,
    /// For each thread, the step of each operation.
    steps: Vec<Vec<usize>>,
    /// The record that each wait took.
    records: HashMap<Event, Event>,
}

impl<'a> Trace<'a> {
    pub(crate) fn new(model: &'a Model) -> Self {
        Self { model, steps: vec![Vec::new(); model.operations.len()], records: HashMap::new() }
    }

    fn next_step(&self, thread: usize) -> usize {
        self.steps[thread].last().map_or(0, |last| last + 1)
    }

    /// Completes the thread's next operation; for a wait, with the record that it takes.
    pub(crate) fn run(&mut self, thread: usize, record: Option<Event>) {
        let step = self.next_step(thread).max(record.map_or(0, |record| self.step(record) + 1));
        self.records.extend(record.map(|record| ((thread, self.steps[thread].len()), record)));
        self.steps[thread].push(step);
    }

    pub(crate) fn meet(&mut self, members: &[u32]) {
        let step = members.iter().map(|&member| self.next_step(member as usize)).max().unwrap_or(0);
        members.iter().for_each(|&member| self.steps[member as usize].push(step));
    }

    /// Operations that never completed simply follow one another.
    fn step(&self, (thread, position): Event) -> usize {
        let steps = &self.steps[thread];
        steps.get(position).copied().unwrap_or_else(|| self.next_step(thread) + position - steps.len())
    }

    fn exists(&self, (thread, position): Event) -> bool {
        position < self.model.operations[thread].len()
    }

    /// The thread's operation at a step, if it has one.
    fn event_at(&self, thread: usize, step: usize) -> Option<Event> {
        let steps = &self.steps[thread];
        let position = match step.checked_sub(self.next_step(thread)) {
            Some(beyond) => steps.len() + beyond,
            None => steps.binary_search(&step).ok()?,
        };
        Some((thread, position)).filter(|&event| self.exists(event))
    }

    pub(crate) fn draw(&self, report: &Report) -> String {
        svg::draw(self, &selection::select(self, report), report)
    }
}
