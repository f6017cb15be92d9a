//! Tries every interleaving of a sample, one operation at a time.

use std::collections::{BTreeSet, HashSet};

use super::samples::{COUNTERS, Op, Sample};

const LARGEST_VALUE: u32 = (1 << 24) - 1;

/// What some interleaving has.
#[derive(Default)]
pub struct Faults {
    pub kinds: BTreeSet<&'static str>,
    /// The lines of two accesses that can both be next.
    pub races: BTreeSet<BTreeSet<u32>>,
    pub unawaited: BTreeSet<u32>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct State {
    positions: [usize; 4],
    set: u8,
    written: u8,
    values: [u32; COUNTERS],
    /// The copies that are under way, by the thread and the position that started them.
    in_flight: BTreeSet<(usize, usize)>,
}

pub fn search(sample: &Sample) -> Faults {
    let mut faults = Faults::default();
    let written = if sample.initialised { 0xff } else { 0 };
    let start = State { positions: [0; 4], set: 0, written, values: sample.initial, in_flight: BTreeSet::new() };
    let (mut open, mut seen) = (vec![start.clone()], HashSet::from([start]));
    while let Some(state) = open.pop() {
        let next: Vec<_> =
            sample.threads.iter().zip(state.positions).map(|(own, position)| own.get(position).copied()).collect();
        state.look_at_accesses(sample, &next, &mut faults);
        let mut moves: Vec<_> =
            (0..next.len()).filter_map(|thread| state.clone().step(thread, &next, &mut faults.kinds)).collect();
        moves.extend(state.in_flight.iter().filter_map(|&copy| state.clone().land(sample, copy, &mut faults.kinds)));
        if next.iter().all(Option::is_none) {
            faults.unawaited.extend(state.in_flight.iter().map(|&(thread, position)| sample.line(thread, position)));
        }
        if moves.is_empty() {
            let is_timed =
                |op: &Option<Op>| matches!(op, Some(Op::Wait { timeout: 1.., .. } | Op::Count { timeout: 1.., .. }));
            faults.kinds.extend(if next.iter().any(is_timed) {
                Some("timeout")
            } else if next.iter().any(Option::is_some) {
                Some("deadlock")
            } else {
                (state.set != 0).then_some("unpaired-record")
            });
        }
        open.extend(moves.into_iter().filter(|state| seen.insert(state.clone())));
    }
    faults.kinds.extend((!faults.races.is_empty()).then_some("race"));
    faults.kinds.extend((!faults.unawaited.is_empty()).then_some("unawaited-copy"));
    faults
}

/// What an asynchronous copy does when it lands, and its counter.
fn landing(sample: &Sample, (thread, position): (usize, usize)) -> (Op, usize) {
    let Op::Async { dst, src, counter } = sample.threads[thread][position] else { unreachable!() };
    (Op::Transfer { verb: "copy", dst, src, len: 1 }, counter)
}

impl State {
    /// Two accesses have no order exactly if both can be next.
    fn look_at_accesses(&self, sample: &Sample, next: &[Option<Op>], faults: &mut Faults) {
        let own = next
            .iter()
            .enumerate()
            .filter_map(|(thread, op)| Some((sample.line(thread, self.positions[thread]), (*op)?)));
        let copies = self.in_flight.iter().map(|&copy| (sample.line(copy.0, copy.1), landing(sample, copy).0));
        let all: Vec<_> = own.chain(copies).map(|(line, op)| (line, op.accesses())).collect();
        for &(line, (reads, writes)) in &all {
            let rivals = all.iter().filter(|&&(other, (_, written))| other != line && written & (reads | writes) != 0);
            faults.races.extend(rivals.map(|&(other, _)| BTreeSet::from([line, other])));
            faults.kinds.extend((reads & !self.written != 0).then_some("uninitialised-read"));
        }
    }

    fn land(mut self, sample: &Sample, copy: (usize, usize), faults: &mut BTreeSet<&'static str>) -> Option<Self> {
        let (transfer, counter) = landing(sample, copy);
        self.in_flight.remove(&copy);
        self.written |= transfer.accesses().1;
        self.count("add", counter, 1, faults).map(|()| self)
    }

    fn count(&mut self, verb: &str, counter: usize, amount: u32, faults: &mut BTreeSet<&'static str>) -> Option<()> {
        let value = &mut self.values[counter];
        *value = match verb {
            "add" => *value + amount,
            "set" => amount,
            "take" if *value >= amount => *value - amount,
            "await" if *value >= amount => *value,
            "exactly" if *value == amount => *value,
            _ => return None,
        };
        faults.extend((*value > LARGEST_VALUE).then_some("invalid"));
        (*value <= LARGEST_VALUE).then_some(())
    }

    fn step(mut self, thread: usize, next: &[Option<Op>], faults: &mut BTreeSet<&'static str>) -> Option<Self> {
        let op = next[thread]?;
        let mut movers = 1 << thread;
        let mut fault_if = |condition: bool, kind| faults.extend(condition.then_some(kind));
        match op {
            Op::Transfer { .. } => self.written |= op.accesses().1,
            Op::Async { .. } => _ = self.in_flight.insert((thread, self.positions[thread])),
            Op::Count { verb, counter, amount, .. } => self.count(verb, counter, amount, faults)?,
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
