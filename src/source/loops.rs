//! The loops of a file that has been written out, so that a finding can give their values.
//!
//! There is one entry each time that a loop starts, and none for a trip or an operation. An operation's origin
//! holds a [`Trip`], from which the values of all the loops around it follow.

use std::collections::HashMap;

/// One trip of a loop, within one trip of each loop around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Trip {
    run: u32,
    index: u32,
}

impl Trip {
    /// In no loop.
    pub(crate) const OUTSIDE: Self = Self { run: u32::MAX, index: 0 };

    pub(crate) fn next(self) -> Self {
        Self { index: self.index + 1, ..self }
    }
}

/// What all the runs of a loop have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LoopHeader {
    pub variable: Option<String>,
    /// Its trips are different threads, not one thread's iterations.
    pub makes_threads: bool,
}

/// A loop from its start to its end.
#[derive(Debug)]
struct Run {
    outer: Trip,
    header: u32,
    count: u32,
    first: i64,
}

#[derive(Debug, Default)]
pub(crate) struct Loops {
    runs: Vec<Run>,
    headers: Vec<LoopHeader>,
    header_indices: HashMap<LoopHeader, u32>,
}

/// Where one loop stands.
struct Level<'a> {
    header: &'a LoopHeader,
    index: u32,
    count: u32,
    value: i64,
}

impl Loops {
    /// Starts a loop of `count` trips, whose variable counts from `first`. Returns its first trip.
    pub(crate) fn start(&mut self, outer: Trip, header: LoopHeader, first: i64, count: u32) -> Trip {
        let header = *self.header_indices.entry(header).or_insert_with_key(|header| {
            self.headers.push(header.clone());
            self.headers.len() as u32 - 1
        });
        self.runs.push(Run { outer, header, count, first });
        Trip { run: self.runs.len() as u32 - 1, index: 0 }
    }

    /// Forgets the run of `trip` and all later ones, which no origin names.
    pub(crate) fn forget_from(&mut self, trip: Trip) {
        self.runs.truncate(trip.run as usize);
    }

    /// The outermost first.
    fn levels(&self, mut trip: Trip) -> Vec<Level<'_>> {
        let mut levels = Vec::new();
        while let Some(run) = self.runs.get(trip.run as usize) {
            let (header, value) = (&self.headers[run.header as usize], run.first + i64::from(trip.index));
            levels.push(Level { header, index: trip.index, count: run.count, value });
            trip = run.outer;
        }
        levels.reverse();
        levels
    }

    /// `with t = 37, i = 2`, and `in repeat 3 of 9` for a loop with no variable.
    pub(crate) fn describe(&self, trip: Trip) -> Option<String> {
        let (mut values, mut repeats) = (Vec::new(), Vec::new());
        for Level { header, index, count, value } in self.levels(trip) {
            match &header.variable {
                Some(name) => values.push(format!("{name} = {value}")),
                None => repeats.push(format!("in repeat {} of {count}", index + 1)),
            }
        }
        let values = (!values.is_empty()).then(|| format!("with {}", values.join(", ")));
        let parts: Vec<_> = values.into_iter().chain(repeats).collect();
        (!parts.is_empty()).then(|| parts.join(", "))
    }

    /// Whether `a` is in an earlier iteration than `b`, or in a later one. `None` if they are in the same, or if
    /// their loops have nothing to do with each other.
    ///
    /// Two threads often have a loop each. Those count as one if they have the same variable or the same length.
    pub(crate) fn is_earlier(&self, a: Trip, b: Trip) -> Option<bool> {
        let [a, b] = [a, b].map(|trip| self.levels(trip).into_iter().filter(|level| !level.header.makes_threads));
        let mut pairs = a.zip(b).map_while(|(a, b)| match a.header.variable.is_some() && a.header == b.header {
            true => Some((a.value, b.value)),
            false => (a.count == b.count).then_some((a.index.into(), b.index.into())),
        });
        pairs.find(|(a, b)| a != b).map(|(a, b)| a < b)
    }
}
