//! Programs that are larger than one binding, and copies by the copy engine.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use coresync::formats::msccl::{Call, Schedule};
use coresync::hcomm::Communicator;
use coresync::{Error, FindingKind, Launch, Operator, Options, Profile, Program, ThreadEngine, nki};

use crate::support::{assert_says, cramped_device, device, launch, mappings, only, parse, project};

#[test]
fn buffers_beyond_a_real_binding_are_filled_copied_and_reduced() {
    let len = device().adapter().memory_limit().min(128 << 20) / 4 + 1001;
    let program = parse(&format!(
        "buffer a u32 {len} = iota\nbuffer b u32 {len}\nbuffer ends u32 2 = 0
         thread first\n copy b a\n fill a 5\n record second 0
         thread second notifies 1\n wait 0\n reduce sum a b\n copy ends[0] a[0]\n copy ends[1] a[{}]
         expect b = iota\nexpect ends = 5 {}",
        len - 1,
        len + 4
    ));
    let outcome = launch(&program, Options::new().workgroups(2));
    assert!(outcome.is_ok(), "{}", outcome.report);
}

#[test]
fn bulk_transfers_between_buffers_keep_the_bytes_around_them_at_any_alignment() {
    const LEN: usize = 200_000;
    let source: Vec<u8> = (0..LEN).map(|index| (index * 7 + index / 256) as u8).collect();
    let mut builder = Program::builder();
    let (src, thread) = (builder.buffer_with("src", &source), builder.thread("t", 0));
    let ranges = [(0, 0, 1), (5, 0, 3), (15, 2, 2), (3, 19, 13), (1, 5, 99_999), (2, 7, 70_001), (256, 0, 65_536)];
    for (to, from, len) in ranges.into_iter().chain([(LEN - 9, LEN - 9, 9), (7, LEN - 70_000, 70_000)]) {
        let [copied, summed, filled] =
            ["copied", "summed", "filled"].map(|name| builder.buffer_with(&format!("{name}{to}"), &vec![9u8; LEN]));
        let (dst, src) = (to..to + len, src.slice(from..from + len));
        let mut on = builder.on(thread);
        on.copy(copied.slice(dst.clone()), src).reduce(Operator::Sum, summed.slice(dst.clone()), src);
        on.fill(filled.slice(dst.clone()), 200);
        let expected = |value: fn(u8) -> u8| -> Vec<_> {
            (0..LEN).map(|at| if dst.contains(&at) { value(source[at - to + from]) } else { 9 }).collect()
        };
        builder.expect(copied, &expected(|byte| byte));
        builder.expect(summed, &expected(|byte| byte.wrapping_add(9)));
        builder.expect(filled, &expected(|_| 200));
    }
    let outcome = cramped_device().run(&builder.build().unwrap()).unwrap();
    assert!(outcome.is_ok(), "{}", outcome.report);
}

#[test]
fn a_copy_within_one_buffer_takes_several_pieces() {
    let program = parse(
        "buffer x u8 21000000 = iota\nthread t\ncopy x[10500097..20500090] x[257..10000250]
         expect x[0..10500097] = iota\nexpect x[10500352..20500090] = iota\nexpect x[20500090] = 122",
    );
    let outcome = launch(&program, Options::new());
    assert!(outcome.is_ok(), "{}", outcome.report);
}

/// Each thread adds its neighbour's buffer after that one has had its turn, so any other order changes the sums.
const CHAIN: &str = "
    for t in 0..40
      buffer part{t} u32 3000 = 1
      thread t{t} notifies 1
        reduce sum part{t} part{t}
        barrier part0
        if {t > 0}
          wait 0
          reduce sum part{t} part{t - 1}
        end
        delay {t % 2}
        if {t < 39}
          record t{t + 1} 0
        end
      expect part{t} = {2 * t + 2}
    end";

#[test]
fn the_device_orders_the_transfers_of_many_small_buffers_that_overflow_a_binding() {
    let program = parse(CHAIN);
    for options in mappings(&[1, 3, 40]) {
        let mut prepared = cramped_device().prepare_with(&program, options).unwrap();
        for seed in 0..2 {
            let outcome = prepared.launch_with(Launch::new().seed(seed)).unwrap();
            assert!(outcome.is_ok(), "{options:?}\n{}", outcome.report);
            assert_eq!((outcome.stats.operations, outcome.stats.device_clock_ms), (program.operation_count(), 20));
        }
    }
}

#[test]
fn buffers_that_just_fill_a_binding_take_no_round_trips() {
    let text = "buffer a u32 4\nbuffer b u32 8188 = 1\nbuffer c u32 8192\nthread t\nrepeat 50\ncopy a b[0..4]\ncopy c[0..4] a\nend";
    let outcome = cramped_device().run(&parse(text)).unwrap();
    assert!(outcome.is_ok() && outcome.stats.dispatches == 1, "{outcome:?}");
}

#[test]
fn a_bulk_transfer_behind_a_hang_is_never_done() {
    let program = parse("buffer x u32 100000 = 1\nthread t notifies 1\nfill x 2\nwait 0\nfill x 3");
    let mut prepared = cramped_device().prepare(&program).unwrap();
    let report = prepared.launch().unwrap().report;
    assert_eq!((only(&report).kind(), only(&report).lines()), (FindingKind::Deadlock, vec![4]));
    assert_eq!(prepared.read(program.buffer::<u32>("x").unwrap()).unwrap(), [2; 100_000]);
}

#[test]
fn a_launch_stops_between_bulk_transfers_and_the_next_starts_afresh() {
    let program = parse("buffer x u32 100000 = 1\nthread t\nrepeat 9\nreduce sum x x\nend\nexpect x = 512");
    let mut prepared = cramped_device().prepare(&program).unwrap();
    assert!(prepared.launch_with(Launch::new().stop_on(&AtomicBool::new(true))).unwrap().is_suspended());
    assert!(prepared.launch().unwrap().is_ok());
}

#[test]
fn a_stream_outgrows_a_binding_and_gets_on_with_no_time_to_spare() {
    let communicator = Communicator::new(cramped_device(), Profile::Generic).unwrap();
    let thread = communicator.acquire(ThreadEngine::AicpuTs, 0).unwrap();
    let buffers: Vec<_> = (0..9).map(|index| communicator.buffer::<u32>(&format!("b{index}"), 4000).unwrap()).collect();
    thread.fill(buffers[0], 1).unwrap();
    for pair in buffers.windows(2) {
        thread.copy(pair[1], pair[0]).and(thread.reduce(Operator::Sum, pair[1], pair[0])).unwrap();
    }
    assert!((0..200).any(|_| thread.synchronize_within(Duration::ZERO).is_ok()));
    assert_eq!(communicator.read(buffers[8]).unwrap(), [256; 4000]);
    communicator.destroy().unwrap();
}

#[test]
fn only_tensors_with_strided_views_must_fit_a_binding() {
    let run = |columns| {
        let mut trace = nki::Trace::new(Profile::NeuronCoreV3 { lnc: 1 });
        let tensor = trace.shared_hbm::<u32>("tensor", [128, 256]);
        cramped_device().run(&trace.build(|core| core.memset(tensor.columns(0..columns), 7)).unwrap())
    };
    assert!(run(256).unwrap().is_ok());
    assert_says(&run(100).unwrap_err().to_string(), &["strided views need 128 KiB", "at most 64 KiB"]);
}

#[test]
fn too_large_a_buffer_or_too_many_are_refused_with_both_sizes() {
    let error = cramped_device().run(&parse("buffer x f32 2000000\nthread t")).unwrap_err();
    let Error::TooLarge { needed, limit, .. } = error else { panic!("{error}") };
    assert_eq!((needed, limit), (8_000_000, cramped_device().adapter().buffer_limit()));
    assert_says(&error.to_string(), &["`x`", "at most 4 MiB"]);

    let error = device().run(&parse("for b in 0..100000\nbuffer b{b} f32 50000000\nend\nthread t")).unwrap_err();
    match (error, device().adapter().total_limit()) {
        (Error::TooLarge { needed, limit, .. }, Some(total)) => {
            assert_eq!((needed, limit), (20_000_000_000_000, total))
        }
        (Error::OutOfMemory(message), None) => assert_says(&message, &["20000000000000 bytes", "could be allocated"]),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_schedule_that_is_too_large_names_the_largest_size_and_that_runs() {
    let (schedule, device) = (Schedule::load(project("tests/schedules/ring.xml")).unwrap(), cramped_device());
    let run = |size| {
        let call = Call::new().size(size);
        let outcome = schedule.lower(call).and_then(|program| device.run(&program));
        outcome.map_err(|error| schedule.with_size_advice(error, device, call).to_string())
    };
    for size in [5 << 20, 1 << 50] {
        let advice = run(size).unwrap_err();
        assert_says(&advice, &["the largest size that fits"]);
        let largest: u64 = advice.rsplit(' ').next().unwrap().trim_end_matches('`').parse().unwrap();
        assert!(run(largest).unwrap().is_ok());
        // One more element in each of the 3 chunks.
        assert!(run(largest + 12).is_err());
    }
}
