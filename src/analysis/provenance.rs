//! Runs transfers on symbols instead of numbers, to tell which inputs an element is made of.

use std::collections::{BTreeMap, HashMap};

use crate::ir::{Action, Model, Operation};
use crate::source::Origin;

/// An expression. Two are equal exactly if they combine the same inputs in the same association.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Value(usize);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Term {
    /// What an element held at the start.
    Initial {
        buffer: u32,
        index: u32,
    },
    Filled,
}

pub(crate) struct Provenance<'a> {
    model: &'a Model,
    /// Where each buffer starts among the elements of all. The first values are the initial elements.
    starts: Vec<usize>,
    held: Vec<Value>,
    /// The thread and position of each element's last write.
    writers: Vec<Option<(u32, u32)>>,
    sums: Vec<(Value, Value)>,
    known_sums: HashMap<(Value, Value), Value>,
    positions: Vec<u32>,
}

impl<'a> Provenance<'a> {
    pub(crate) fn new(model: &'a Model) -> Self {
        let mut starts = Vec::new();
        let total = model.declarations.buffers.iter().fold(0, |start, buffer| {
            starts.push(start);
            start + buffer.len as usize
        });
        Self {
            model,
            starts,
            held: (0..total).map(Value).collect(),
            writers: vec![None; total],
            sums: Vec::new(),
            known_sums: HashMap::new(),
            positions: vec![0; model.operations.len()],
        }
    }

    fn filled(&self) -> Value {
        Value(self.held.len())
    }

    /// Runs the thread's next operation.
    pub(crate) fn run(&mut self, thread: usize) {
        let position = self.positions[thread];
        self.positions[thread] += 1;
        let Operation { action, .. } = &self.model.operations[thread][position as usize];
        let Some((dst, src)) = action.transfer() else { return };
        for offset in 0..dst.len {
            let to = self.element(dst.buffer, dst.start + offset);
            let value = src.map_or(self.filled(), |src| self.held[self.element(src.buffer, src.start + offset)]);
            self.held[to] =
                if matches!(action, Action::Reduce { .. }) { self.sum(self.held[to], value) } else { value };
            self.writers[to] = Some((thread as u32, position));
        }
    }

    fn element(&self, buffer: u32, index: u32) -> usize {
        self.starts[buffer as usize] + index as usize
    }

    /// Floats commute, though they do not associate.
    fn sum(&mut self, a: Value, b: Value) -> Value {
        let (operands, fresh) = ((a.min(b), a.max(b)), Value(self.filled().0 + 1 + self.sums.len()));
        let sum = *self.known_sums.entry(operands).or_insert(fresh);
        if sum == fresh {
            self.sums.push(operands);
        }
        sum
    }

    pub(crate) fn value(&self, buffer: u32, index: u32) -> Value {
        self.held[self.element(buffer, index)]
    }

    /// The operation that last wrote an element: its thread, position and origin.
    pub(crate) fn writer(&self, buffer: u32, index: u32) -> Option<(usize, usize, Origin)> {
        let (thread, position) = self.writers[self.element(buffer, index)]?;
        let (thread, position) = (thread as usize, position as usize);
        Some((thread, position, self.model.operations[thread][position].origin))
    }

    /// How often each term occurs in a value.
    pub(crate) fn terms(&self, value: Value) -> BTreeMap<Term, u64> {
        // A sum is numbered above its operands, so each is opened once, with its full count.
        let mut open = BTreeMap::from([(value, 1u64)]);
        let mut terms = BTreeMap::new();
        while let Some((value, count)) = open.pop_last() {
            if let Some(sum) = value.0.checked_sub(self.filled().0 + 1) {
                for operand in <[Value; 2]>::from(self.sums[sum]) {
                    let total = open.entry(operand).or_default();
                    *total = total.saturating_add(count);
                }
            } else if value == self.filled() {
                terms.insert(Term::Filled, count);
            } else {
                let buffer = self.starts.partition_point(|&start| start <= value.0) - 1;
                terms.insert(
                    Term::Initial { buffer: buffer as u32, index: (value.0 - self.starts[buffer]) as u32 },
                    count,
                );
            }
        }
        terms
    }
}
