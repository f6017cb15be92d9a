//! Small random programs without delays.

use std::fmt;

use proptest::array::uniform4;
use proptest::bool::weighted;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

const ELEMENTS: usize = 4;
pub const COUNTERS: usize = 2;
/// A counter holds two of these, but not three.
const HUGE: u32 = 6_000_000;

#[derive(Clone, Copy)]
pub enum Op {
    Transfer { verb: &'static str, dst: usize, src: usize, len: usize },
    Record { thread: usize, index: usize },
    Wait { index: usize, timeout: u32 },
    Barrier { members: u8, name: u8 },
    Count { verb: &'static str, counter: usize, amount: u32, timeout: u32 },
    Async { dst: usize, src: usize, counter: usize },
}

impl Op {
    /// The elements read and written, as bits.
    pub fn accesses(self) -> (u8, u8) {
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
    Transfer {
        verb: &'static str,
        dst: Index,
        src: Index,
        len: usize,
    },
    Signal {
        target: Index,
        index: usize,
        timeout: u32,
    },
    Barrier {
        others: u8,
        renamed: [bool; 4],
    },
    /// An `add`, or with no amount an asynchronous copy.
    Raise {
        counter: usize,
        amount: Option<u32>,
        dst: Index,
        src: Index,
    },
    /// For what the counter holds by then, less `short`.
    Await {
        verb: &'static str,
        counter: usize,
        short: u32,
        timeout: u32,
    },
    Set {
        counter: usize,
        value: u32,
    },
}

#[derive(Clone, Debug)]
enum Damage {
    None,
    Remove(Index),
    Swap(Index),
}

/// The kinds of step that a program is made of.
#[derive(Clone, Copy, PartialEq)]
pub enum Mix {
    Notifies,
    /// Only `add`, `await` and asynchronous copies, which one walk must decide.
    RisingCounters,
    Everything,
    /// Counters that are only set, and mostly awaited exactly.
    Flags,
    HugeAmounts,
}

fn steps(mix: Mix) -> impl Strategy<Value = Step> {
    let verbs = select(&["fill", "fill", "copy", "reduce sum"][..]);
    let transfer = (verbs, any::<[Index; 2]>(), 1..=2usize).prop_map(|(verb, [dst, src], len)| Step::Transfer {
        verb,
        dst,
        src,
        len,
    });
    let signal = (any::<Index>(), 0..2usize, weighted(0.25)).prop_map(|(target, index, timed)| Step::Signal {
        target,
        index,
        timeout: timed.into(),
    });
    let barrier = (0..16u8, uniform4(weighted(0.05))).prop_map(|(others, renamed)| Step::Barrier { others, renamed });
    if mix == Mix::Notifies {
        return prop_oneof![4 => transfer, 4 => signal, 2 => barrier].boxed();
    }
    if mix == Mix::Flags {
        let set = (0..COUNTERS, 0..3u32).prop_map(|(counter, value)| Step::Set { counter, value });
        let wait = (select(&["exactly", "exactly", "exactly", "await"][..]), 0..COUNTERS)
            .prop_map(|(verb, counter)| Step::Await { verb, counter, short: 0, timeout: 0 });
        return prop_oneof![4 => transfer, 2 => signal, 2 => barrier, 4 => set, 6 => wait].boxed();
    }
    let (unit, is_rising) = (if mix == Mix::HugeAmounts { HUGE } else { 1 }, mix == Mix::RisingCounters);
    let counter = || select(&[0, 0, 1][..]);
    let amount = select(vec![None, None, Some(0), Some(unit), Some(unit), Some(unit), Some(unit), Some(2 * unit)]);
    let raise = (counter(), amount, any::<[Index; 2]>()).prop_map(|(counter, amount, [dst, src])| Step::Raise {
        counter,
        amount,
        dst,
        src,
    });
    let verbs =
        select(if is_rising { &["await"][..] } else { &["await", "await", "take", "take", "take", "exactly"][..] });
    let wait = (verbs, counter(), select(vec![0, 0, unit, 2 * unit]), weighted(0.05))
        .prop_map(|(verb, counter, short, timed)| Step::Await { verb, counter, short, timeout: timed.into() });
    let set = (counter(), 0..3u32).prop_map(move |(counter, value)| match is_rising {
        true => Step::Await { verb: "await", counter, short: value, timeout: 0 },
        false => Step::Set { counter, value: value * unit },
    });
    prop_oneof![6 => transfer, 1 => signal, 1 => barrier, 9 => raise, 7 => wait, 1 => set].boxed()
}

pub fn samples(mix: Mix) -> impl Strategy<Value = Sample> {
    let damage = prop_oneof![
        7 => Just(Damage::None),
        1 => any::<Index>().prop_map(Damage::Remove),
        2 => any::<Index>().prop_map(Damage::Swap),
    ];
    let steps = vec((any::<Index>(), steps(mix)), 1..=if mix == Mix::Notifies { 10 } else { 18 });
    (vec(damage, 2..=4), steps, any::<bool>(), weighted(0.3)).prop_map(|(damages, steps, initialised, has_credit)| {
        let initial = [has_credit.into(), 0];
        let mut sample = Sample { threads: vec![Vec::new(); damages.len()], initialised, initial };
        let mut values = initial;
        for (thread, step) in steps {
            sample.add(thread.index(damages.len()), step, &mut values);
        }
        for (thread, damage) in damages.into_iter().enumerate() {
            sample.damage(thread, damage);
        }
        sample
    })
}

pub struct Sample {
    pub threads: Vec<Vec<Op>>,
    pub initialised: bool,
    pub initial: [u32; COUNTERS],
}

impl fmt::Debug for Sample {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "\n{}", self.text())
    }
}

impl Sample {
    /// `values` are those of the counters if all steps run in the order in which they are added.
    fn add(&mut self, thread: usize, step: Step, values: &mut [u32; COUNTERS]) {
        let count = self.threads.len();
        match step {
            Step::Transfer { verb, dst, src, len } => {
                let [dst, src] = [dst, src].map(|start| start.index(ELEMENTS - len + 1));
                // Ranges must be disjoint or identical.
                let src = if dst.abs_diff(src) < len { dst } else { src };
                self.threads[thread].push(Op::Transfer { verb, dst, src, len });
            }
            Step::Raise { counter, amount, dst, src } => {
                values[counter] += amount.unwrap_or(1);
                self.threads[thread].push(match amount {
                    Some(amount) => Op::Count { verb: "add", counter, amount, timeout: 0 },
                    None => Op::Async { dst: dst.index(ELEMENTS), src: src.index(ELEMENTS), counter },
                });
            }
            Step::Await { verb, counter, short, timeout } => {
                let amount = values[counter].saturating_sub(if verb == "exactly" { 0 } else { short }).min(2 * HUGE);
                values[counter] -= if verb == "take" { amount } else { 0 };
                self.threads[thread].push(Op::Count { verb, counter, amount, timeout });
            }
            Step::Set { counter, value } => {
                values[counter] = value;
                self.threads[thread].push(Op::Count { verb: "set", counter, amount: value, timeout: 0 });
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

    /// The line of an operation in the text.
    pub fn line(&self, thread: usize, position: usize) -> u32 {
        (3 + COUNTERS + self.threads[..thread].iter().map(|own| own.len() + 1).sum::<usize>() + position) as u32
    }

    pub fn text(&self) -> String {
        let mut text = format!("buffer x u32 {ELEMENTS}{}\n", if self.initialised { " = 1" } else { "" });
        for (counter, initial) in self.initial.iter().enumerate() {
            text += &format!("counter c{counter} = {initial}\n");
        }
        for (thread, own) in self.threads.iter().enumerate() {
            text += &format!("thread t{thread} notifies 2\n");
            for op in own {
                text += &match *op {
                    Op::Transfer { verb: "fill", dst, len, .. } => format!("fill x[{dst}..{}] 1\n", dst + len),
                    Op::Transfer { verb, dst, src, len } => {
                        format!("{verb} x[{dst}..{}] x[{src}..{}]\n", dst + len, src + len)
                    }
                    Op::Async { dst, src, counter } => format!("copy x[{dst}] x[{src}] async c{counter}\n"),
                    Op::Count { verb: verb @ ("add" | "set"), counter, amount, .. } => {
                        format!("{verb} c{counter} {amount}\n")
                    }
                    Op::Count { verb: "exactly", counter, amount, timeout } => {
                        format!("await c{counter} {amount} exactly timeout {timeout}\n")
                    }
                    Op::Count { verb, counter, amount, timeout } => {
                        format!("{verb} c{counter} {amount} timeout {timeout}\n")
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
}
