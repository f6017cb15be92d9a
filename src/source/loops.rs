//! The loops of a file that has been written out, so that a finding can give their values.
//!
//! An operation's origin holds a [`Trip`], from which the values of all the loops around it follow. A nest of
//! loops with fixed bounds takes one entry for each loop, however many trips it makes.

use foldhash::HashMap;

/// One trip of a loop, within one trip of each loop around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

/// What a loop's statement says, apart from its bounds.
#[derive(Debug, PartialEq)]
struct Header {
    variable: Option<String>,
    /// Its trips are different threads, not one thread's iterations.
    makes_threads: bool,
}

/// A loop that is about to start.
pub(crate) struct LoopStart<'a> {
    /// Where its statement is in the file.
    pub offset: usize,
    pub variable: Option<&'a str>,
    pub makes_threads: bool,
    pub first: i64,
    /// At least 1.
    pub count: u32,
}

/// The passes of one loop with the same bounds, in the trips from `outer` on. Its trips are numbered through
/// them all, so a division by `count` gives the outer trip.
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
    headers: Vec<Header>,
    /// The latest run of the loop at each offset.
    latest: HashMap<usize, u32>,
}

/// Where one loop stands.
struct Level<'a> {
    header: &'a Header,
    index: u32,
    count: u32,
    value: i64,
}

impl Loops {
    /// Returns the first trip of a loop that starts in the trip `outer`.
    pub(crate) fn start(&mut self, outer: Trip, start: LoopStart) -> Trip {
        let LoopStart { offset, variable, makes_threads, first, count } = start;
        let latest = self.latest.get(&offset).map(|&index| (index, &self.runs[index as usize]));
        let header = match latest.filter(|(_, run)| self.headers[run.header as usize].variable.as_deref() == variable) {
            Some((index, run)) => {
                if (run.outer.run, run.first, run.count) == (outer.run, first, count)
                    && let Some(end) = (outer.index - run.outer.index + 1).checked_mul(count)
                {
                    return Trip { run: index, index: end - count };
                }
                run.header
            }
            None => {
                self.headers.push(Header { variable: variable.map(str::to_owned), makes_threads });
                self.headers.len() as u32 - 1
            }
        };
        let run = self.runs.len() as u32;
        self.runs.push(Run { outer, header, count, first });
        self.latest.insert(offset, run);
        Trip { run, index: 0 }
    }

    /// The outermost first.
    fn levels(&self, mut trip: Trip) -> Vec<Level<'_>> {
        let mut levels = Vec::new();
        while let Some(run) = self.runs.get(trip.run as usize) {
            let (header, index) = (&self.headers[run.header as usize], trip.index % run.count);
            levels.push(Level { header, index, count: run.count, value: run.first + i64::from(index) });
            trip = Trip { index: run.outer.index + trip.index / run.count, ..run.outer };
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
