//! Compares `check` with a search of all interleavings, on small random programs without delays.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;

use proptest::array::uniform4;
use proptest::bool::weighted;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::property::for_all;
use crate::support::parse;

const ELEMENTS: usize = 4;

#[derive(Clone, Copy)]
enum Op {
    Transfer { verb: &'static str, dst: usize, src: usize, len: usize },
    Record { thread: usize, index: usize },
    Wait { index: usize, timeout: u32 },
    Barrier { members: u8, name: u8 },
}

impl Op {
    /// The elements read and written, as bits.
    fn accesses(self) -> (u8, u8) {
        let Self::Transfer { verb, dst, src, len } = self else { return (0, 0) };
        let [dst, src] = [dst, src].map(|start| ((1u8 << len) - 1) << start);
        match verb {
            "fill" => (0, dst),
            "copy" if dst == src => (0, 0),
            "copy" => (src, dst),
            _ => (src | dst, dst),
        }
    }
}

/// What is added to a program at one time. Signals come in pairs, so that many programs are right.
#[derive(Clone, Debug)]
enum Step {
    Transfer { verb: &'static str, dst: Index, src: Index, len: usize },
    Signal { target: Index, index: usize, timeout: u32 },
    Barrier { others: u8, renamed: [bool; 4] },
}

#[derive(Clone, Debug)]
enum Damage {
    None,
    Remove(Index),
    Swap(Index),
}

fn samples() -> impl Strategy<Value = Sample> {
    let verbs = select(&["fill", "fill", "copy", "reduce sum"][..]);
    let step = prop_oneof![
        4 => (verbs, any::<[Index; 2]>(), 1..=2usize)
            .prop_map(|(verb, [dst, src], len)| Step::Transfer { verb, dst, src, len }),
        4 => (any::<Index>(), 0..2usize, weighted(0.25))
            .prop_map(|(target, index, timed)| Step::Signal { target, index, timeout: timed.into() }),
        2 => (0..16u8, uniform4(weighted(0.05))).prop_map(|(others, renamed)| Step::Barrier { others, renamed }),
    ];
    let damage = prop_oneof![
        7 => Just(Damage::None),
        1 => any::<Index>().prop_map(Damage::Remove),
        2 => any::<Index>().prop_map(Damage::Swap),
    ];
    (vec(damage, 2..=4), vec((any::<Index>(), step), 1..=10), any::<bool>()).prop_map(
        |(damages, steps, initialised)| {
            let mut sample = Sample { threads: vec![Vec::new(); damages.len()], initialised };
            for (thread, step) in steps {
                sample.add(thread.index(damages.len()), step);
            }
            for (thread, damage) in damages.into_iter().enumerate() {
                sample.damage(thread, damage);
            }
            sample
        },
    )
}

struct Sample {
    threads: Vec<Vec<Op>>,
    initialised: bool,
}

impl fmt::Debug for Sample {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "\n{}", self.text())
    }
}

impl Sample {
    fn add(&mut self, thread: usize, step: Step) {
        let count = self.threads.len();
        match step {
            Step::Transfer { verb, dst, src, len } => {
                let [dst, src] = [dst, src].map(|start| start.index(ELEMENTS - len + 1));
                // Ranges must be disjoint or identical.
                let src = if dst.abs_diff(src) < len { dst } else { src };
                self.threads[thread].push(Op::Transfer { verb, dst, src, len });
            }
            Step::Signal { target, index, timeout } => {
                let target = target.index(count);
                self.threads[thread].push(Op::Record { thread: target, index });
                self.threads[target].push(Op::Wait { index, timeout });
            }
            Step::Barrier { others, renamed } => {
                let members = (others % (1 << count)) | 1 << thread;
                for member in (0..count).filter(|member| members & 1 << member != 0) {
                    self.threads[member].push(Op::Barrier { members, name: renamed[member].into() });
                }
            }
        }
    }

    fn damage(&mut self, thread: usize, damage: Damage) {
        let own = &mut self.threads[thread];
        if own.len() < 2 {
            return;
        }
        let pairs = own.len() - 1;
        match damage {
            Damage::None => {}
            Damage::Remove(at) => drop(own.remove(at.index(pairs) + 1)),
            Damage::Swap(at) => own.swap(at.index(pairs), at.index(pairs) + 1),
        }
    }

    fn text(&self) -> String {
        let mut text = format!("buffer x u32 {ELEMENTS}{}\n", if self.initialised { " = 1" } else { "" });
        for (thread, own) in self.threads.iter().enumerate() {
            text += &format!("thread t{thread} notifies 2\n");
            for op in own {
                text += &match *op {
                    Op::Transfer { verb: "fill", dst, len, .. } => format!("fill x[{dst}..{}] 1\n", dst + len),
                    Op::Transfer { verb, dst, src, len } => {
                        format!("{verb} x[{dst}..{}] x[{src}..{}]\n", dst + len, src + len)
                    }
                    Op::Record { thread, index } => format!("record t{thread} {index}\n"),
                    Op::Wait { index, timeout } => format!("wait {index} timeout {timeout}\n"),
                    Op::Barrier { members, name } => {
                        let cores: String =
                            (0..4).filter(|core| members & 1 << core != 0).map(|core| format!(" t{core}")).collect();
                        format!("barrier x name n{name} cores{cores}\n")
                    }
                };
            }
        }
        text
    }

    /// The kinds of fault that some interleaving has.
    fn search(&self) -> BTreeSet<&'static str> {
        let mut faults = BTreeSet::new();
        let start = State { positions: [0; 4], set: 0, written: if self.initialised { 0xff } else { 0 } };
        let (mut open, mut seen) = (vec![start], HashSet::from([start]));
        while let Some(state) = open.pop() {
            let next: Vec<_> =
                self.threads.iter().zip(state.positions).map(|(own, position)| own.get(position).copied()).collect();
            let moves: Vec<_> = (0..next.len()).filter_map(|thread| state.step(thread, &next, &mut faults)).collect();
            if moves.is_empty() {
                faults.extend(if next.iter().any(|op| matches!(op, Some(Op::Wait { timeout: 1.., .. }))) {
                    Some("timeout")
                } else if next.iter().any(Option::is_some) {
                    Some("deadlock")
                } else {
                    (state.set != 0).then_some("unpaired-record")
                });
            }
            open.extend(moves.into_iter().filter(|&state| seen.insert(state)));
        }
        faults
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct State {
    positions: [usize; 4],
    set: u8,
    written: u8,
}

impl State {
    fn step(mut self, thread: usize, next: &[Option<Op>], faults: &mut BTreeSet<&'static str>) -> Option<Self> {
        let op = next[thread]?;
        let mut movers = 1 << thread;
        let mut fault_if = |condition: bool, kind| faults.extend(condition.then_some(kind));
        match op {
            Op::Transfer { .. } => {
                let (reads, writes) = op.accesses();
                // Two accesses have no order exactly if both can be next.
                let others = next.iter().enumerate().filter(|&(other, _)| other != thread).filter_map(|(_, op)| *op);
                fault_if(others.map(Op::accesses).any(|(_, written)| written & (reads | writes) != 0), "race");
                fault_if(reads & !self.written != 0, "uninitialised-read");
                self.written |= writes;
            }
            Op::Record { thread, index } => {
                fault_if(self.set & 1 << (thread * 2 + index) != 0, "lost-record");
                self.set |= 1 << (thread * 2 + index);
            }
            Op::Wait { index, .. } if self.set & 1 << (thread * 2 + index) == 0 => return None,
            Op::Wait { index, .. } => self.set ^= 1 << (thread * 2 + index),
            Op::Barrier { members, name } => {
                let names =
                    (0..next.len()).filter(|member| members & 1 << member != 0).map(|member| match next[member] {
                        Some(Op::Barrier { members: group, name }) if group == members => Some(name),
                        _ => None,
                    });
                fault_if(names.collect::<Option<Vec<_>>>()?.iter().any(|&other| other != name), "barrier-mismatch");
                movers = members;
            }
        }
        (0..4).filter(|mover| movers & 1 << mover != 0).for_each(|mover| self.positions[mover] += 1);
        Some(self)
    }
}

#[test]
fn check_agrees_with_a_search_of_all_interleavings() {
    let tally = RefCell::new(BTreeMap::new());
    for_all(40_000, samples(), |sample| {
        let possible = sample.search();
        let report = coresync::check(&parse(&sample.text())).report;
        let found: BTreeSet<_> = report.findings().iter().map(|finding| finding.kind().name()).collect();
        if possible.contains("lost-record") {
            // Beside a lost record other findings may be missing, but that one never.
            prop_assert!(found.contains("lost-record"), "no lost record in:\n{report}");
        } else {
            prop_assert_eq!(&found, &possible, "\n{}", report);
        }
        for kind in possible.iter().copied().chain(possible.is_empty().then_some("none")) {
            *tally.borrow_mut().entry(kind).or_insert(0) += 1;
        }
        Ok(())
    });
    let tally = tally.into_inner();
    assert!(tally.len() == 8 && tally.values().all(|&count| count > 500), "the samples are one-sided: {tally:?}");
}
