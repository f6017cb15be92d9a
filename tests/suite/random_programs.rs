//! Random programs that `check` passes give a plain CPU interpreter's results on the GPU, bit for bit.

use std::ops::Range;

use coresync::{Barrier, Buffer, Element, Launch, Operator, Program, bf16, f16};
use fastrand::Rng;

use crate::support::{device, mappings};

const OPERATORS: [Operator; 4] = [Operator::Sum, Operator::Prod, Operator::Max, Operator::Min];
const NOTIFIES: u32 = 200;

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

/// A program, its one buffer, and what the interpreter leaves in that.
fn random_program<T: Number>(rng: &mut Rng) -> Option<(Program, Buffer<T>, Vec<T>)> {
    // Long enough for wide transfers of every type.
    let len = [40, 600, 100_000][rng.usize(..3)];
    let mut memory: Vec<T> = (0..len).map(|_| T::random(rng)).collect();
    let mut builder = Program::builder();
    let data = builder.buffer_with("data", &memory);
    let threads: Vec<_> = (0..rng.usize(2..7)).map(|thread| builder.thread(&format!("t{thread}"), NOTIFIES)).collect();
    builder
        .on(threads[0])
        .fill(data.at(0), memory[0])
        .record(threads[0], 0)
        .wait(0, 0)
        .barrier(Barrier::new(data).cores([threads[0]]));

    let mut touched: Vec<(usize, Range<usize>)> = vec![(0, 0..1)];
    let mut next_notify = 1..NOTIFIES;
    for _ in 0..rng.usize(5..25) {
        let thread = rng.usize(..threads.len());
        let most = [3, 20, len / 2, len / 2][rng.usize(..4)];
        let count = rng.usize(1..=most);
        let mut start = || rng.usize(..=len - count) & if rng.bool() { !15 } else { !0 };
        let (dst, src) = (start(), start());
        let src = if dst.abs_diff(src) < count { dst } else { src };
        let (dst, src) = (dst..dst + count, src..src + count);

        // Most clashes with earlier operations get an order; `check` weeds out the rest.
        for other in (0..threads.len()).filter(|&other| other != thread) {
            let clashes =
                |range: &Range<usize>| [&dst, &src].iter().any(|own| own.start < range.end && range.start < own.end);
            if !touched.iter().any(|(by, range)| *by == other && clashes(range)) {
                continue;
            }
            match rng.u8(..40) {
                0 => {}
                1..28 => {
                    let index = next_notify.next()?;
                    builder.on(threads[other]).record(threads[thread], index);
                    builder.on(threads[thread]).wait(index, 0);
                }
                _ => {
                    let members: Vec<_> = (0..threads.len())
                        .filter(|&t| t == thread || t == other || rng.bool())
                        .map(|t| threads[t])
                        .collect();
                    members.iter().for_each(|&member| {
                        builder.on(member).barrier(Barrier::new(data).cores(members.clone()));
                    });
                }
            }
        }
        touched.extend([(thread, dst.clone()), (thread, src.clone())]);

        let mut on = builder.on(threads[thread]);
        match rng.usize(..8) {
            0 => {
                let value = T::random(rng);
                on.fill(data.slice(dst.clone()), value);
                memory[dst].fill(value);
            }
            1 | 2 => {
                on.copy(data.slice(dst.clone()), data.slice(src.clone()));
                memory.copy_within(src, dst.start);
            }
            3 => {
                on.delay(rng.u32(..3));
            }
            choice => {
                on.reduce(OPERATORS[choice - 4], data.slice(dst.clone()), data.slice(src.clone()));
                for (to, from) in dst.zip(src) {
                    memory[to] = memory[to].combine(OPERATORS[choice - 4], memory[from])?;
                }
            }
        }
    }
    Some((builder.build().unwrap(), data, memory))
}

fn compare<T: Number>() {
    let mut compared = 0;
    for seed in 0..60 {
        let Some((program, data, expected)) = random_program::<T>(&mut Rng::with_seed(seed)) else { continue };
        if !coresync::check(&program).is_ok() {
            continue;
        }
        compared += 1;
        for options in mappings(&[1, 2, 8]) {
            let mut prepared = device().prepare_with(&program, options).unwrap();
            let outcome = prepared.launch_with(Launch::new().seed(seed)).unwrap();
            assert!(outcome.is_ok(), "seed {seed}, {options:?}\n{}", outcome.report);
            let found = prepared.read(data).unwrap();
            let wrong =
                (0..found.len()).find(|&at| bytemuck::bytes_of(&found[at]) != bytemuck::bytes_of(&expected[at]));
            assert_eq!(wrong.map(|at| (at, found[at], expected[at])), None, "seed {seed}, {options:?}");
        }
    }
    assert!(compared >= 30, "only {compared} programs of {} were compared", T::TYPE);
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
