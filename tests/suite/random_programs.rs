//! Random programs that `check` passes give a plain CPU interpreter's results on the GPU, bit for bit.

use std::cell::Cell;
use std::collections::HashMap;
use std::ops::Range;

use coresync::{Barrier, Buffer, Counter, Element, Launch, Operator, Options, Program, bf16, f16};
use fastrand::Rng;
use proptest::array::uniform;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::property::for_all;
use crate::support::{cramped_device, device, mappings};

const OPERATORS: [Operator; 4] = [Operator::Sum, Operator::Prod, Operator::Max, Operator::Min];
const NOTIFIES: u32 = 200;
const MOST_THREADS: usize = 6;

trait Number: Element + PartialEq + std::fmt::Debug {
    fn random(rng: &mut Rng) -> Self;
    /// `None` where the model leaves the result to the adapter.
    fn combine(self, operator: Operator, other: Self) -> Option<Self>;
}

macro_rules! integers {
    ($($type:ty),+) => {$(
        impl Number for $type {
            fn random(rng: &mut Rng) -> Self {
                rng.u32(..) as Self
            }

            fn combine(self, operator: Operator, other: Self) -> Option<Self> {
                Some(match operator {
                    Operator::Sum => self.wrapping_add(other),
                    Operator::Prod => self.wrapping_mul(other),
                    Operator::Max => self.max(other),
                    _ => self.min(other),
                })
            }
        }
    )+};
}
integers!(i32, u32, i8, u8);

macro_rules! floats {
    ($($type:ty: $round:expr),+) => {$(
        impl Number for $type {
            fn random(rng: &mut Rng) -> Self {
                $round((0.5 + rng.f32()) * if rng.bool() { 1.0 } else { -1.0 })
            }

            fn combine(self, operator: Operator, other: Self) -> Option<Self> {
                let (a, b) = (f32::from(self), f32::from(other));
                let result = match operator {
                    Operator::Sum => a + b,
                    Operator::Prod => a * b,
                    _ if a == b && a.to_bits() != b.to_bits() => return None,
                    Operator::Max => a.max(b),
                    _ => a.min(b),
                };
                (!result.is_nan() && !result.is_subnormal()).then(|| $round(result))
            }
        }
    )+};
}
floats!(f32: std::convert::identity, f16: f16::from_f32, bf16: bf16::from_f32);

#[derive(Clone, Copy, Debug)]
enum Action {
    Fill,
    Copy,
    /// The thread waits for it only before its next access to those elements, or before it signals.
    AsyncCopy,
    Delay(u32),
    Reduce(Operator),
}

#[derive(Clone, Copy, Debug)]
enum Verb {
    Await,
    Take,
    /// On a counter of its own.
    SetAndAwaitExactly,
}

/// How a step is ordered after another thread that has touched its elements.
#[derive(Clone, Copy, Debug)]
enum Order {
    Notify,
    /// Through the one counter between these two threads, with this verb.
    Counter(Verb),
    Barrier {
        bystanders: [bool; MOST_THREADS],
    },
    None,
}

/// An action whose places fit a program of any size, so that the size can shrink alone.
#[derive(Debug)]
struct Step {
    thread: Index,
    action: Action,
    longest: usize,
    count: Index,
    /// The destination's and the source's start, and whether it is aligned.
    starts: [(Index, bool); 2],
    orders: [Order; MOST_THREADS],
}

#[derive(Debug)]
enum Op {
    Act { thread: usize, action: Action, dst: Range<usize>, src: Range<usize> },
    Notify { from: usize, to: usize },
    Count { verb: Verb, from: usize, to: usize },
    Barrier(Vec<usize>),
}

/// A program on one buffer of `len` elements.
#[derive(Debug)]
struct Sample {
    len: usize,
    threads: usize,
    /// Every range is a multiple of so many elements. With 16 all transfers are of whole quads.
    grain: usize,
    ops: Vec<Op>,
    /// Gives the elements' values and the order in which threads start.
    seed: u64,
}

fn steps() -> impl Strategy<Value = Step> {
    let action = prop_oneof![
        1 => Just(Action::Fill),
        2 => Just(Action::Copy),
        2 => Just(Action::AsyncCopy),
        1 => (0..3u32).prop_map(Action::Delay),
        4 => select(&OPERATORS[..]).prop_map(Action::Reduce),
    ];
    // Most clashes get an order; `check` weeds out the rest.
    let order = prop_oneof![
        12 => Just(Order::Notify),
        15 => select(&[Verb::Await, Verb::Take, Verb::SetAndAwaitExactly][..]).prop_map(Order::Counter),
        12 => any::<[bool; MOST_THREADS]>().prop_map(|bystanders| Order::Barrier { bystanders }),
        1 => Just(Order::None),
    ];
    let longest = select(&[3, 20, usize::MAX, usize::MAX][..]);
    (any::<[Index; 2]>(), action, longest, any::<[(Index, bool); 2]>(), uniform(order)).prop_map(
        |([thread, count], action, longest, starts, orders)| Step { thread, action, longest, count, starts, orders },
    )
}

fn samples() -> impl Strategy<Value = Sample> {
    // The last is long enough for wide transfers of every type.
    let len = select(&[40, 600, 100_000][..]);
    let grain = select(&[1, 1, 1, 16][..]);
    (len, grain, vec(steps(), 1..29), 2..=MOST_THREADS, any::<u64>().no_shrink()).prop_map(
        |(len, grain, steps, threads, seed)| {
            let mut sample = Sample { len, threads, grain, ops: Vec::new(), seed };
            steps.into_iter().for_each(|step| sample.add(step));
            sample
        },
    )
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

impl Sample {
    fn add(&mut self, step: Step) {
        let thread = step.thread.index(self.threads);
        let count = (1 + step.count.index(step.longest.min(self.len / 2))).next_multiple_of(self.grain);
        let [dst, src] = step.starts.map(|(start, aligned)| {
            let start = start.index(self.len - count + 1);
            if aligned || self.grain > 1 { start & !15 } else { start }
        });
        // Ranges must be disjoint or identical.
        let src = if dst.abs_diff(src) < count { dst } else { src };
        let (dst, src) = (dst..dst + count, src..src + count);

        for other in 0..self.threads {
            if other == thread || !(self.has_touched(other, &dst) || self.has_touched(other, &src)) {
                continue;
            }
            match step.orders[other] {
                Order::Notify => self.ops.push(Op::Notify { from: other, to: thread }),
                Order::Counter(verb) => self.ops.push(Op::Count { verb, from: other, to: thread }),
                Order::Barrier { bystanders } => {
                    let members = (0..self.threads).filter(|&t| t == thread || t == other || bystanders[t]);
                    self.ops.push(Op::Barrier(members.collect()));
                }
                Order::None => {}
            }
        }
        self.ops.push(Op::Act { thread, action: step.action, dst, src });
    }

    fn has_touched(&self, by: usize, range: &Range<usize>) -> bool {
        let in_opening = by == 0 && range.start < self.grain;
        in_opening
            || self.ops.iter().any(|op| match op {
                Op::Act { thread, dst, src, .. } => *thread == by && (overlap(range, dst) || overlap(range, src)),
                _ => false,
            })
    }

    /// The program, its buffer, and what the interpreter leaves in that. `None` where the adapter decides.
    fn build<T: Number>(&self) -> Option<(Program, Buffer<T>, Vec<T>)> {
        let rng = &mut Rng::with_seed(self.seed);
        let mut memory: Vec<T> = (0..self.len).map(|_| T::random(rng)).collect();
        let mut builder = Program::builder();
        let data = builder.buffer_with("data", &memory);
        let threads: Vec<_> = (0..self.threads).map(|thread| builder.thread(&format!("t{thread}"), NOTIFIES)).collect();
        // An opening, so that the programs share a few shaders.
        let first = memory[0];
        memory[..self.grain].fill(first);
        builder
            .on(threads[0])
            .fill(data.slice(0..self.grain), first)
            .record(threads[0], 0)
            .wait(0, 0)
            .barrier(Barrier::new(data).cores([threads[0]]));

        let opened = builder.counter("opened", 0);
        builder.on(threads[0]).copy_async(data.at(0), data.at(0), opened).await_at_least(opened, 1, 0);
        builder.on(threads[1]).await_at_least(opened, 1, 0);

        let mut notifies = 1..NOTIFIES;
        // Each with its value; and the copies under way, with their threads and their elements.
        let (mut counters, mut in_flight) = (HashMap::new(), Vec::new());
        for (number, op) in self.ops.iter().enumerate() {
            in_flight.retain(|&(thread, landed, ref ranges): &(usize, Counter, [Range<usize>; 2])| {
                let is_needed = match op {
                    Op::Act { thread: own, dst, src, .. } => {
                        *own == thread && ranges.iter().any(|range| overlap(range, dst) || overlap(range, src))
                    }
                    Op::Notify { from, .. } | Op::Count { from, .. } => *from == thread,
                    Op::Barrier(members) => members.contains(&thread),
                };
                if is_needed {
                    builder.on(threads[thread]).take(landed, 1, 0);
                }
                !is_needed
            });
            let name = format!("c{number}");
            match op {
                &Op::Count { verb: Verb::SetAndAwaitExactly, from, to } => {
                    let flag = builder.counter(&name, 9);
                    builder.on(threads[from]).set(flag, 4);
                    builder.on(threads[to]).await_exactly(flag, 4, 0);
                }
                &Op::Count { verb, from, to } => {
                    let (counter, value) = counters.entry((from, to)).or_insert_with(|| (builder.counter(&name, 0), 0));
                    *value += 3;
                    builder.on(threads[from]).add(*counter, 3);
                    match verb {
                        Verb::Take => builder.on(threads[to]).take(*counter, std::mem::take(value), 0),
                        _ => builder.on(threads[to]).await_at_least(*counter, *value, 0),
                    };
                }
                Op::Notify { from, to } => {
                    let index = notifies.next().unwrap();
                    builder.on(threads[*from]).record(threads[*to], index);
                    builder.on(threads[*to]).wait(index, 0);
                }
                Op::Barrier(members) => {
                    let barrier = Barrier::new(data).cores(members.iter().map(|&member| threads[member]));
                    for &member in members {
                        builder.on(threads[member]).barrier(barrier.clone());
                    }
                }
                Op::Act { thread, action, dst, src } => {
                    let landed = builder.counter(&name, 0);
                    let mut on = builder.on(threads[*thread]);
                    let (dst, src) = (dst.clone(), src.clone());
                    match *action {
                        Action::Fill => {
                            let value = T::random(rng);
                            on.fill(data.slice(dst.clone()), value);
                            memory[dst].fill(value);
                        }
                        Action::Copy => {
                            on.copy(data.slice(dst.clone()), data.slice(src.clone()));
                            memory.copy_within(src, dst.start);
                        }
                        Action::AsyncCopy => {
                            on.copy_async(data.slice(dst.clone()), data.slice(src.clone()), landed);
                            memory.copy_within(src.clone(), dst.start);
                            in_flight.push((*thread, landed, [dst, src]));
                        }
                        Action::Delay(ms) => {
                            on.delay(ms);
                        }
                        Action::Reduce(operator) => {
                            on.reduce(operator, data.slice(dst.clone()), data.slice(src.clone()));
                            for (to, from) in dst.zip(src) {
                                memory[to] = memory[to].combine(operator, memory[from])?;
                            }
                        }
                    }
                }
            }
        }
        Some((builder.build().unwrap(), data, memory))
    }
}

fn compare<T: Number>() {
    let compared = Cell::new(0);
    for_all(60, samples(), |sample| {
        let Some((program, data, expected)) = sample.build::<T>() else { return Ok(()) };
        if !coresync::check(&program).is_ok() {
            return Ok(());
        }
        compared.set(compared.get() + 1);
        // There the longest buffer fits no binding.
        let apart = (sample.len > 65_536).then(|| (cramped_device(), Options::new().workgroups(2)));
        for (device, options) in mappings(&[1, 2, 8]).into_iter().map(|options| (device(), options)).chain(apart) {
            let mut prepared = device.prepare_with(&program, options)?;
            let outcome = prepared.launch_with(Launch::new().seed(sample.seed))?;
            prop_assert!(outcome.is_ok(), "{}, {options:?}\n{}", T::TYPE, outcome.report);
            let found = prepared.read(data)?;
            let wrong =
                (0..found.len()).find(|&at| bytemuck::bytes_of(&found[at]) != bytemuck::bytes_of(&expected[at]));
            prop_assert_eq!(wrong.map(|at| (at, found[at], expected[at])), None, "{}, {:?}", T::TYPE, options);
        }
        Ok(())
    });
    assert!(compared.get() >= 30, "only {} programs of {} were compared", compared.get(), T::TYPE);
}

#[test]
fn words_match_the_interpreter() {
    compare::<f32>();
    compare::<i32>();
    compare::<u32>();
}

#[test]
fn narrow_elements_match_the_interpreter() {
    compare::<f16>();
    compare::<bf16>();
    compare::<i8>();
    compare::<u8>();
}

#[test]
fn every_f16_rounds_as_the_reference_does() {
    let all: Vec<_> = (0..=u16::MAX).map(f16::from_bits).collect();
    let mut others = all.clone();
    Rng::with_seed(1).shuffle(&mut others);
    for operator in OPERATORS {
        let mut builder = Program::builder();
        let (dst, src, thread) =
            (builder.buffer_with("dst", &all), builder.buffer_with("src", &others), builder.thread("t", 0));
        builder.on(thread).reduce(operator, dst, src);
        let mut prepared = device().prepare(&builder.build().unwrap()).unwrap();
        assert!(prepared.launch().unwrap().is_ok());
        for ((found, a), b) in prepared.read(dst).unwrap().into_iter().zip(&all).zip(&others) {
            if let Some(expected) = a.combine(operator, *b).filter(|_| !a.is_nan() && !b.is_nan()) {
                assert_eq!(found.to_bits(), expected.to_bits(), "{a} {operator} {b}");
            }
        }
    }
}
