//! Compares `check` with plain vector clocks and a test of every pair of accesses.
//!
//! The programs are too large for a search of all interleavings, but reach what the checker does only at size:
//! clocks of several nodes, ranges with many readers, and ranges in many pieces.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ops::Range;

use coresync::FindingKind;
use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;

use crate::property::for_all;
use crate::support::parse;

const THREADS: usize = 70;
const ELEMENTS: usize = 140;

/// Threads from `first` on each make one access, of `len` elements at a place that `stride` moves.
#[derive(Clone, Debug)]
struct Accesses {
    writes: bool,
    first: usize,
    count: usize,
    start: usize,
    stride: usize,
    len: usize,
}

#[derive(Clone, Copy, Debug)]
enum Order {
    Barrier,
    /// Through one thread.
    Star,
    /// Up a binary tree and down again.
    Tree,
}

/// Some accesses, then order among all threads but perhaps one.
type Phase = (Accesses, Order, Option<usize>);

fn phases() -> impl Strategy<Value = Vec<Phase>> {
    let count = prop_oneof![1..3usize, 20..=THREADS];
    let accesses = (any::<bool>(), 0..THREADS, count, 0..ELEMENTS, 0..3usize, 1..=ELEMENTS).prop_map(
        |(writes, first, count, start, stride, len)| match writes && count > 1 {
            true => Accesses { writes, first, count, start, stride: stride.max(1), len: stride.max(1) },
            false => Accesses { writes, first, count, start: start / 4, stride, len },
        },
    );
    let order = prop_oneof![Just(Order::Barrier), Just(Order::Star), Just(Order::Tree)];
    vec((accesses, order, weighted(0.6, 0..THREADS)), 1..8)
}

struct Access {
    thread: usize,
    position: usize,
    writes: bool,
    elements: Range<usize>,
    /// For each thread, how many of its operations happen before this.
    clock: Vec<usize>,
}

impl Access {
    fn follows(&self, earlier: &Self) -> bool {
        earlier.position < self.clock[earlier.thread]
    }
}

struct Model {
    lines: Vec<Vec<String>>,
    clocks: Vec<Vec<usize>>,
    notifies: Vec<usize>,
    accesses: Vec<Access>,
}

impl Model {
    fn new(phases: &[Phase]) -> Self {
        let (lines, clocks) = (vec![Vec::new(); THREADS], vec![vec![0; THREADS]; THREADS]);
        let mut model = Self { lines, clocks, notifies: vec![0; THREADS], accesses: Vec::new() };
        for (accesses, order, left_out) in phases {
            (0..accesses.count).for_each(|index| model.access(accesses, index));
            model.order(*order, &(0..THREADS).filter(|&thread| Some(thread) != *left_out).collect::<Vec<_>>());
        }
        model
    }

    fn push(&mut self, thread: usize, line: String) {
        self.lines[thread].push(line);
        self.clocks[thread][thread] += 1;
    }

    fn access(&mut self, accesses: &Accesses, index: usize) {
        let (thread, writes) = ((accesses.first + index) % THREADS, accesses.writes);
        let start = (accesses.start + index * accesses.stride) % ELEMENTS;
        let elements = start..(start + accesses.len).min(ELEMENTS);
        let line = match writes {
            true => format!("fill x[{elements:?}] 1"),
            false => format!("copy own{thread}[{elements:?}] x[{elements:?}]"),
        };
        let (position, clock) = (self.lines[thread].len(), self.clocks[thread].clone());
        self.accesses.push(Access { thread, position, writes, elements, clock });
        self.push(thread, line);
    }

    fn join(&mut self, to: usize, from: usize) {
        self.clocks[to] = self.clocks[to].iter().zip(&self.clocks[from]).map(|(a, b)| *a.max(b)).collect();
    }

    fn signal(&mut self, from: usize, to: usize) {
        self.push(from, format!("record t{to} {}", self.notifies[to]));
        self.push(to, format!("wait {}", self.notifies[to]));
        self.notifies[to] += 1;
        self.join(to, from);
    }

    fn order(&mut self, order: Order, members: &[usize]) {
        let parent = |index: usize| members[if matches!(order, Order::Tree) { (index - 1) / 2 } else { 0 }];
        if matches!(order, Order::Barrier) {
            let cores: String = members.iter().map(|member| format!(" t{member}")).collect();
            members.iter().for_each(|&member| self.push(member, format!("barrier x cores{cores}")));
            members.iter().for_each(|&member| self.join(members[0], member));
            members.iter().for_each(|&member| self.join(member, members[0]));
        } else {
            (1..members.len()).rev().for_each(|index| self.signal(members[index], parent(index)));
            (1..members.len()).for_each(|index| self.signal(parent(index), members[index]));
        }
    }

    fn text(&self) -> String {
        let thread = |(thread, lines): (usize, &Vec<String>)| {
            let lines: String = lines.iter().map(|line| format!("{line}\n")).collect();
            format!("buffer own{thread} u8 {ELEMENTS}\nthread t{thread} notifies {}\n{lines}", self.notifies[thread])
        };
        format!("buffer x u8 {ELEMENTS}\n") + &self.lines.iter().enumerate().map(thread).collect::<String>()
    }

    fn line(&self, access: &Access) -> u32 {
        (self.lines[..access.thread].iter().map(|lines| lines.len() + 2).sum::<usize>() + access.position + 4) as u32
    }

    fn races(&self) -> BTreeSet<Vec<u32>> {
        let mut races = BTreeSet::new();
        for (index, later) in self.accesses.iter().enumerate() {
            for earlier in self.accesses[..index].iter().filter(|earlier| !later.follows(earlier)) {
                let overlap =
                    earlier.elements.start < later.elements.end && later.elements.start < earlier.elements.end;
                if overlap && (earlier.writes || later.writes) {
                    let (a, b) = (self.line(earlier), self.line(later));
                    races.insert(vec![a.min(b), a.max(b)]);
                }
            }
        }
        races
    }

    fn uninitialised_reads(&self) -> BTreeSet<Vec<u32>> {
        let is_uninitialised = |read: &&Access| {
            let writes: Vec<_> = self.accesses.iter().filter(|write| write.writes && read.follows(write)).collect();
            !read.writes && read.elements.clone().any(|at| !writes.iter().any(|write| write.elements.contains(&at)))
        };
        self.accesses.iter().filter(is_uninitialised).map(|read| vec![self.line(read)]).collect()
    }
}

#[test]
fn check_agrees_with_a_test_of_every_pair() {
    const CASES: u32 = 1500;
    let racy = Cell::new(0);
    for_all(CASES, phases(), |phases| {
        let model = Model::new(&phases);
        let report = coresync::check(&parse(&model.text())).report;
        let found = |kind| -> BTreeSet<_> {
            report.findings().iter().filter(|finding| finding.kind() == kind).map(|finding| finding.lines()).collect()
        };
        let (races, reported) = (model.races(), found(FindingKind::Race));
        // Only the latest conflicting accesses are reported, so the rest may be missing.
        prop_assert!(reported.is_subset(&races) && reported.is_empty() == races.is_empty(), "{races:?}\n{report}");
        prop_assert_eq!(found(FindingKind::UninitialisedRead), model.uninitialised_reads());
        racy.set(racy.get() + u32::from(!races.is_empty()));
        Ok(())
    });
    assert!((CASES / 5..CASES * 4 / 5).contains(&racy.get()), "the samples are one-sided: {racy:?} have a race");
}
