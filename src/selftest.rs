//! Stresses, on the user's own GPU, what no other GPU can vouch for: above all its memory ordering.

use std::time::{Duration, Instant};

use half::{bf16, f16};

use crate::api::Device;
use crate::exec::{BoundKernel, Kernel, KernelOptions, Options, Outcome};
use crate::front::nki::Trace;
use crate::front::sync;
use crate::gpu::{Handoff, Launch};
use crate::ir::{Element, Operator, Profile, Program, ProgramBuilder};
use crate::report::{Error, FindingKind, Result};

/// A trial repeats, with other start orders, for this long.
const STRESS_FOR: Duration = Duration::from_millis(500);
const DEADLINE: Duration = Duration::from_secs(20);

/// One part of a [`selftest`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trial {
    /// What was tried.
    pub name: &'static str,
    /// The mode that it was tried in.
    pub handoff: Handoff,
    /// How often it was launched.
    pub launches: u32,
    /// How long that took, with compiling.
    pub duration: Duration,
    /// What went wrong, if anything.
    pub failure: Option<String>,
}

/// Launches once, and says what went wrong.
type Attempt = Box<dyn FnMut(Launch) -> Result<Option<String>>>;
type Setup = fn(&Device, Handoff) -> Result<Attempt>;

const TRIALS: [(&str, Setup); 17] = [
    ("messages between 2 workgroups", |device, handoff| attempt(device, handoff, 2, &messages(6, 100)?)),
    ("messages between 16 workgroups", |device, handoff| attempt(device, handoff, 16, &messages(64, 40)?)),
    ("messages between 128 workgroups", |device, handoff| attempt(device, handoff, 128, &messages(128, 40)?)),
    ("barriers across 2 workgroups", |device, handoff| attempt(device, handoff, 2, &barriers(2, 300)?)),
    ("barriers of 100 across 4 workgroups", |device, handoff| attempt(device, handoff, 4, &barriers(100, 40)?)),
    ("barriers across 8,192 workgroups", |device, handoff| attempt(device, handoff, 8192, &barriers(8192, 4)?)),
    ("counters between 2 workgroups", |device, handoff| attempt(device, handoff, 2, &counters(2, 200)?)),
    ("counters between 16 workgroups", |device, handoff| attempt(device, handoff, 16, &counters(40, 10)?)),
    ("asynchronous copies between 4 workgroups", |device, handoff| attempt(device, handoff, 4, &async_copies(8, 40)?)),
    ("large transfers between 2 workgroups", |device, handoff| attempt(device, handoff, 2, &large_transfers(device)?)),
    ("strided tiles between 2 NeuronCores", interleaved_columns),
    ("a kernel on 2 cores", |device, handoff| kernel(device, handoff, 2, [64, 1, 1], 300)),
    ("a kernel that suspends, on 8,192 cores", |device, handoff| kernel(device, handoff, 8192, [64, 1, 1], 2)),
    ("a kernel with 11 x 3 x 2 lanes", |device, handoff| kernel(device, handoff, 64, [11, 3, 2], 6)),
    ("a kernel in a frame, on 2,048 cores", kernel_in_a_frame),
    ("the race detector, on 256 cores", race_detector),
    ("every element type and operator", |device, handoff| attempt(device, handoff, 16, &elements()?)),
];

/// Tries messages with payloads, barriers, counters, asynchronous copies, large transfers, strided tiles, kernels, the
/// race detector and every element type, in each hand-off mode that the adapter allows.
///
/// Each trial runs when it is asked for; all take well under a minute.
pub fn selftest(device: &Device) -> impl Iterator<Item = Trial> + '_ {
    let all =
        device.adapter().handoffs().iter().flat_map(|&handoff| TRIALS.map(|(name, setup)| (name, handoff, setup)));
    all.map(|(name, handoff, setup)| {
        let (started, mut launches) = (Instant::now(), 0);
        let mut stress = || {
            let (mut attempt, began) = (setup(device, handoff)?, Instant::now());
            loop {
                launches += 1;
                let failure = attempt(Launch::new().seed(launches.into()).deadline(DEADLINE))?;
                if failure.is_some() || (launches > 1 && began.elapsed() > STRESS_FOR) {
                    return Result::<_>::Ok(failure);
                }
            }
        };
        let failure = stress().unwrap_or_else(|error| Some(error.to_string()));
        Trial { name, handoff, launches, duration: started.elapsed(), failure }
    })
}

fn failure(outcome: &Outcome) -> Option<String> {
    outcome.report.findings().first().map(|finding| format!("{}: {}", finding.kind(), finding.message()))
}

fn attempt(device: &Device, handoff: Handoff, workgroups: u32, program: &Program) -> Result<Attempt> {
    let mut prepared = device.prepare_with(program, Options::new().handoff(handoff).workgroups(workgroups))?;
    Ok(Box::new(move |launch| Ok(failure(&prepared.launch_with(launch)?))))
}

/// Each payload goes two threads on, but its signal goes by way of the thread between: order must be
/// transitive. Every round's payload differs, so a stale one shows in the total.
fn messages(threads: i64, rounds: i64) -> Result<Program> {
    let text = "const N = 0\nconst R = 0
        for t in 0..{N}
          buffer inbox{t} u32 300
          buffer total{t} u32 300 = 0
          thread t{t} notifies 4
            for r in 0..{R}
              fill inbox{(t + 2) % N} {r * N + t}
              for hop in 0..2
                record t{(t + 1) % N} {hop}
                wait {hop}
              end
              reduce sum total{t} inbox{t}
              record t{(t - 1) % N} 2
              record t{(t - 2) % N} 3
              wait 2
              wait 3
            end
          expect total{t} = {N * R * (R - 1) / 2 + R * ((t - 2) % N)}
        end";
    sync::parse("messages", text, &[("N", threads), ("R", rounds)])
}

fn barriers(threads: i64, rounds: i64) -> Result<Program> {
    let text = "const N = 0\nconst R = 0
        buffer board u32 {N * 8}
        buffer totals u32 {N * 8} = 0
        for t in 0..{N}
          thread t{t}
            for r in 0..{R}
              fill board[{t * 8}..{t * 8 + 8}] {r * N + t}
              barrier board
              reduce sum totals[{t * 8}..{t * 8 + 8}] board[{(N - 1 - t) * 8}..{(N - t) * 8}]
              barrier board
            end
          expect totals[{t * 8}..{t * 8 + 8}] = {N * R * (R - 1) / 2 + R * (N - 1 - t)}
        end";
    sync::parse("barriers", text, &[("N", threads), ("R", rounds)])
}

/// In each round all threads add to one total under a lock, and then meet at a counter. The last is a countdown.
fn counters(threads: i64, rounds: i64) -> Result<Program> {
    let text = "const N = 0\nconst R = 0
        buffer total u32 300 = 0
        buffer seen u32 300
        counter lock = 1
        counter arrived
        counter busy = {N}
        for t in 0..{N}
          buffer term{t} u32 300
          thread t{t}
            for r in 0..{R}
              fill term{t} {r * N + t}
              take lock 1
              reduce sum total term{t}
              set lock 1
              add arrived 1
              await arrived {(r + 1) * N}
            end
            take busy 1
        end
        await busy 0 exactly
        copy seen total
        expect seen = {N * R * (N * R - 1) / 2}";
    sync::parse("counters", text, &[("N", threads), ("R", rounds)])
}

/// Each thread sends to its neighbour through two slots, and refills one when the neighbour gives it back.
fn async_copies(threads: i64, rounds: i64) -> Result<Program> {
    let text = "const N = 0\nconst R = 0
        for t in 0..{N}
          buffer total{t} u32 300 = 0
          for s in 0..2
            buffer outbox{t}.{s} u32 300
            buffer inbox{t}.{s} u32 300
            counter free{t}.{s} = 1
            counter landed{t}.{s}
          end
          thread t{t}
            for r in 0..{R}
              take free{t}.{r % 2} 1
              fill outbox{t}.{r % 2} {r * N + t}
              copy inbox{(t + 1) % N}.{r % 2} outbox{t}.{r % 2} async landed{(t + 1) % N}.{r % 2}
              take landed{t}.{r % 2} 1
              reduce sum total{t} inbox{t}.{r % 2}
              add free{(t - 1) % N}.{r % 2} 1
            end
          expect total{t} = {N * R * (R - 1) / 2 + R * ((t - 1) % N)}
        end";
    sync::parse("asynchronous copies", text, &[("N", threads), ("R", rounds)])
}

/// A message goes through the copy engine and the shader for buffers that lie apart, and is then used in a wide transfer.
fn large_transfers(device: &Device) -> Result<Program> {
    let text = "const N = 0
        buffer made u32 {N} = 0
        buffer sent u32 {N}
        buffer totals u32 {N + 1} = 0
        thread sender notifies 1
          for r in 0..3
            fill made {r + 1}
            copy sent made
            record receiver 0
            wait 0
          end
        thread receiver notifies 1
          repeat 3
            wait 0
            reduce sum totals[1..{N + 1}] sent
            record sender 0
          end
          reduce sum totals totals
        expect totals[0] = 0
        expect totals[1..{N + 1}] = 12";
    sync::parse("large transfers", text, &[("N", device.0.tuning.bulk_copy_bytes as i64 / 4)])
}

/// The cores take alternate bytes, so they share every word. In each round they swap tiles, and add them to the
/// columns that the other wrote last.
fn interleaved_columns(device: &Device, handoff: Handoff) -> Result<Attempt> {
    const ROUNDS: u8 = 40;
    let mut trace = Trace::new(Profile::NeuronCoreV3 { lnc: 2 });
    let board = trace.shared_hbm_with("board", [33, 70], &[0u8]);
    let program = trace.build(|core| {
        let (own, tile) = (core.program_id(), core.sbuf("tile", [35, 33]));
        for round in 0..ROUNDS {
            core.memset(tile, round * own as u8);
            core.sendrecv(tile, tile, 1 - own, 0);
            let columns = board.columns((own + usize::from(round)) % 2..).step_by([1, 2]);
            core.reduce(Operator::Sum, columns, tile.transposed());
            core.core_barrier(board, &[0, 1]);
        }
    })?;
    let total = |parity| (parity..ROUNDS).step_by(2).fold(0, u8::wrapping_add);
    let expected = [total(0), total(1)].repeat(board.buffer().count() / 2);
    let mut prepared = device.prepare_with(&program, Options::new().handoff(handoff).workgroups(2))?;
    Ok(Box::new(move |launch| {
        let outcome = prepared.launch_with(launch)?;
        let is_wrong = prepared.read(board.buffer())? != expected;
        Ok(failure(&outcome).or(is_wrong.then(|| "wrong-result: the sums are wrong".to_owned())))
    }))
}

const KERNEL: &str = include_str!("../shaders/selftest.wgsl");

fn kernel(device: &Device, handoff: Handoff, cores: u32, shape: [u32; 3], rounds: u32) -> Result<Attempt> {
    kernel_with(device, KERNEL, handoff, (cores, shape, rounds), |bound, launch| bound.launch_with(launch))
}

/// With barriers alone it gets the lean form, and its surplus rounds are indirect.
fn kernel_in_a_frame(device: &Device, handoff: Handoff) -> Result<Attempt> {
    let (wgsl, gpu) = (KERNEL.replace("pass_a_notify();", "core_barrier();"), device.0.clone());
    kernel_with(device, &wgsl, handoff, (2048, [11, 3, 2], 2), move |bound, _| {
        let (mut encoder, began) = (gpu.encoder(), Instant::now());
        let mut pending = bound.encode(&mut encoder, 12)?;
        gpu.guard(|| gpu.submit(encoder))?;
        while began.elapsed() < DEADLINE {
            match pending.poll()? {
                Some(outcome) => return Ok(outcome),
                None => std::thread::sleep(Duration::from_millis(1)),
            }
        }
        Err(Error::Backend(format!("the frame did not end in {} s", DEADLINE.as_secs())))
    })
}

fn kernel_with(
    device: &Device,
    wgsl: &str,
    handoff: Handoff,
    (cores, shape, rounds): (u32, [u32; 3], u32),
    run: impl Fn(&mut BoundKernel, Launch) -> Result<Outcome> + 'static,
) -> Result<Attempt> {
    let mut options = KernelOptions::new().notifies(1).handoff(handoff);
    for (name, value) in [("ROUNDS", rounds), ("WIDTH", shape[0]), ("HEIGHT", shape[1]), ("DEPTH", shape[2])] {
        options = options.constant(name, value.into());
    }
    let lanes: u32 = shape.iter().product();
    let kernel = Kernel::compile(device, "selftest.wgsl", wgsl, &options)?;
    let (gpu, count) = (device.0.clone(), cores * lanes);
    let cells = gpu.guard(|| Ok(gpu.storage_buffer("cells", u64::from(count) * 4)))?;
    let mut bound = kernel.bind(cores, &[(0, 0, cells.as_entire_binding())])?;
    Ok(Box::new(move |launch| {
        let outcome = run(&mut bound, launch)?;
        let found: Vec<u32> = bytemuck::pod_collect_to_vec(&gpu.read_whole(&cells)?);
        let wrong = (0..).zip(found).filter(|&(cell, value)| value != (cell + rounds * lanes) % count + rounds).count();
        Ok(failure(&outcome).or((wrong > 0).then(|| format!("wrong-result: {wrong} of {count} cells are wrong"))))
    }))
}

/// Many lanes read a cell. In every other attempt the last of them also writes it.
fn race_detector(device: &Device, handoff: Handoff) -> Result<Attempt> {
    const SOURCE: &str = "
        @group(0) @binding(0) var<storage, read_write> cells: array<u32>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
            let is_faulty = cells[0] == 1u;
            cells[2u + id.x] = cells[1];
            if is_faulty && id.x == 16383u { cells[1] = 1u; }
            core_barrier();
            if id.x == 0u { cells[0] ^= 1u; }
        }";
    let kernel = Kernel::compile(device, "detector.wgsl", SOURCE, &KernelOptions::new().handoff(handoff))?;
    let cells = device.0.guard(|| Ok(device.0.storage_buffer("cells", (2 + 256 * 64) * 4)))?;
    let (mut bound, mut is_faulty) = (kernel.bind(256, &[(0, 0, cells.as_entire_binding())])?, true);
    Ok(Box::new(move |launch| {
        is_faulty = !is_faulty;
        let report = bound.check_with(launch)?.report;
        Ok(match report.findings() {
            [] => is_faulty.then(|| "a race was missed".to_owned()),
            [race] if is_faulty && race.kind() == FindingKind::Race => None,
            [.., other] => Some(format!("{}: {}", other.kind(), other.message())),
        })
    }))
}

fn elements() -> Result<Program> {
    let mut builder = Program::builder();
    for add in
        [of_type::<f32>, of_type::<i32>, of_type::<u32>, of_type::<f16>, of_type::<bf16>, of_type::<i8>, of_type::<u8>]
    {
        add(&mut builder);
    }
    builder.build()
}

/// For each operator, neighbouring threads take a short range, a long one whose source lines up and a
/// long one whose source does not. Narrow floats must round; `f32` results are exact.
fn of_type<T: Element>(builder: &mut ProgramBuilder) {
    const LEN: usize = 70_100;
    let values = |bits: &[u32]| -> Vec<T> {
        bits.iter().map(|bits| bytemuck::pod_read_unaligned(&bits.to_le_bytes()[..size_of::<T>()])).collect()
    };
    let mut rng = fastrand::Rng::with_seed(T::TYPE as u64);
    let mut random = || {
        (0..LEN).map(|_| T::TYPE.encode_integer(rng.i64(1..180) * if rng.bool() { 1 } else { -1 })).collect::<Vec<_>>()
    };
    let source = random();
    let src = builder.buffer_with(&format!("source.{}", T::TYPE), &values(&source));
    for &operator in Operator::ALL {
        let (name, mut expected) = (format!("{operator}.{}", T::TYPE), random());
        let dst = builder.buffer_with(&name, &values(&expected));
        for (start, end, from) in [(1, 42, 3), (42, 35_001, 42), (35_001, LEN - 1, 2)] {
            let thread = builder.thread(&format!("{name}.{start}"), 0);
            builder.on(thread).reduce(operator, dst.slice(start..end), src.slice(from..from + end - start));
            expected[start..end]
                .iter_mut()
                .zip(&source[from..])
                .for_each(|(old, &new)| *old = T::TYPE.combine(operator, *old, new));
        }
        builder.expect(dst, &values(&expected));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::support::broken_device;

    #[test]
    fn its_programs_are_free_of_faults() {
        for program in [messages(6, 5), barriers(5, 3), elements()] {
            let report = crate::api::check(&program.unwrap()).report;
            assert!(report.findings().is_empty(), "{report}");
        }
    }

    /// The trials, in the first hand-off mode, whose names have one of `parts`, must fail.
    fn assert_caught(right: &str, wrong: &str, parts: &[&str]) {
        let device = broken_device(right, wrong);
        let trials: Vec<_> = selftest(&device).take(TRIALS.len()).collect();
        for part in parts {
            assert!(
                trials.iter().any(|trial| trial.name.contains(part) && trial.failure.is_some()),
                "{part}: {trials:#?}"
            );
        }
        assert!(trials.last().unwrap().failure.is_none(), "the trial that does not synchronise must still pass");
    }

    #[test]
    fn a_wait_that_does_not_wait_is_caught() {
        assert_caught(
            "CORESYNC_STILL_BLOCKED, CORESYNC_BLOCKED, seen",
            "CORESYNC_PASSED, CORESYNC_PASSED, seen",
            &["messages", "kernel"],
        );
    }

    #[test]
    fn a_lean_kernel_that_loses_its_saved_values_is_caught() {
        let device = broken_device("vec2(address, word), ran);", "vec2(address, word + 1u), ran);");
        assert!(kernel_in_a_frame(&device, Handoff::NextDispatch).unwrap()(Launch::new()).unwrap().is_some());
    }

    #[test]
    fn a_detector_that_sees_no_conflict_is_caught() {
        let device = broken_device("select(none, tokens, clashes &", "select(none, none, clashes &");
        let mut attempt = race_detector(&device, Handoff::NextDispatch).unwrap();
        let failures = [(); 2].map(|()| attempt(Launch::new()).unwrap());
        assert_eq!(failures, [None, Some("a race was missed".to_owned())]);
    }

    #[test]
    fn a_barrier_that_lets_members_through_early_is_caught() {
        assert_caught(
            "select(open, CORESYNC_STILL_BLOCKED,",
            "select(open, CORESYNC_PASSED,",
            &["barriers", "strided", "kernel"],
        );
    }
}
