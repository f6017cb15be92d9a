//! The library's device: status, relaunching, scale, and root causes.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use coresync::{
    Device, DeviceOptions, Error, FindingKind, Handoff, Launch, Operator, Options, Program, ThreadState, wgpu,
};

use crate::support::{assert_says, device, launch, mappings, only, parse};

pub const RING_AND_BARRIER: &str = "
    const N = 16384
    buffer token u32 1 = 0
    buffer one u32 1 = 1
    buffer seen u32 {N}
    for t in 0..{N}
      thread t{t} notifies 1
        repeat {(t + N - 1) / N}
          wait 0
        end
        reduce sum token one
        record t{(t + 1) % N} 0
        repeat {1 - (t + N - 1) / N}
          wait 0
        end
        barrier token
        copy seen[{t}] token
    end
    expect seen = {N}";

const PING_PONG: &str = "
    thread ping notifies 1
      repeat 500000
        record pong 0
        wait 0
      end
    thread pong notifies 1
      repeat 500000
        wait 0
        record ping 0
      end";

/// A device that the application opened, with none of the optional features.
pub fn plain_wgpu_device() -> (wgpu::Device, wgpu::Queue) {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapter = pollster::block_on(wgpu::util::initialize_adapter_from_env_or_default(&instance, None)).unwrap();
    pollster::block_on(adapter.request_device(&wgpu::DeviceDescriptor::default())).unwrap()
}

#[test]
fn sixteen_thousand_threads_pass_a_token_and_meet() {
    let program = parse(RING_AND_BARRIER);
    for options in mappings(&[1, 2, 64]) {
        let outcome = launch(&program, options);
        assert!(outcome.is_ok(), "{options:?}\n{}", outcome.report);
        assert_eq!(outcome.stats.operations, 5 * 16384);
    }
}

#[test]
fn two_million_operations_finish_with_no_dispatch_for_each() {
    let outcome = launch(&parse(PING_PONG), Options::new().workgroups(1));
    assert!(outcome.is_ok(), "{}", outcome.report);
    assert_eq!(outcome.stats.operations, 2_000_000);
    assert!(outcome.stats.dispatches < 2_000, "{:?}", outcome.stats);
}

#[test]
fn next_dispatch_defers_every_signal_between_workgroups() {
    let options = Options::new().handoff(Handoff::NextDispatch).workgroups(2);
    let hops = launch(&parse(&PING_PONG.replace("500000", "50")), options);
    assert!(hops.is_ok() && hops.stats.dispatches > 100, "{:?}", hops.stats);
    let barriers =
        launch(&parse("buffer x u8 1\nfor t in 0..4\nthread t{t}\nrepeat 100\nbarrier x\nend\nend"), options);
    assert!(barriers.is_ok() && barriers.stats.dispatches > 100, "{:?}", barriers.stats);
}

#[test]
fn a_prepared_program_takes_new_inputs() {
    let mut builder = Program::builder();
    let total = builder.buffer_with("total", &[10i32, 20]);
    let step = builder.buffer_with("step", &[1, 2]);
    let thread = builder.thread("t", 0);
    builder.on(thread).reduce(Operator::Sum, total, step);
    let mut prepared = device().prepare(&builder.build().unwrap()).unwrap();
    assert_eq!(prepared.read(total).unwrap(), [10, 20]);

    let after = |prepared: &mut coresync::Prepared, launch| {
        assert!(prepared.launch_with(launch).unwrap().is_ok());
        prepared.read(total).unwrap()
    };
    assert_eq!(after(&mut prepared, Launch::new()), [11, 22]);
    assert_eq!(after(&mut prepared, Launch::new()), [11, 22]);
    prepared.set_input(step, &[-5, 5]).unwrap();
    assert_eq!(after(&mut prepared, Launch::new()), [5, 25]);
    assert_eq!(after(&mut prepared, Launch::new().keep_data()), [0, 30]);
    assert_says(&prepared.set_input(step, &[1]).unwrap_err().to_string(), &["2 elements", "has 1"]);
}

#[test]
fn the_applications_own_device_falls_back_to_next_dispatch() {
    let (wgpu_device, queue) = plain_wgpu_device();
    let own = Device::from_wgpu(wgpu_device, queue);
    let program = parse(&PING_PONG.replace("500000", "3"));
    let outcome = own.prepare_with(&program, Options::new().workgroups(2)).unwrap().launch().unwrap();
    assert!(outcome.is_ok());
    assert_eq!((outcome.stats.handoff, outcome.stats.workgroups), (Handoff::NextDispatch, 2));
    let refused = own.prepare_with(&program, Options::new().handoff(Handoff::SameDispatch));
    assert!(matches!(refused, Err(Error::Unsupported(_))), "{refused:?}");
}

#[test]
fn a_hang_gives_every_threads_state_and_leaves_buffers_readable() {
    let program = parse(
        "buffer x u8 3
         thread waiter notifies 1
           fill x[1] 7
           wait 0 timeout 5
         thread member
           barrier x cores member sleeper
         thread sleeper
           delay 9
           barrier x cores member sleeper
         thread idle",
    );
    let mut prepared = device().prepare(&program).unwrap();
    let outcome = prepared.launch().unwrap();
    let states: Vec<_> = outcome.threads.iter().map(|thread| (thread.state, thread.position, thread.line())).collect();
    use ThreadState::{Asleep, AtBarrier, Finished, Waiting};
    assert_eq!(states, [(Waiting, 1, Some(4)), (AtBarrier, 0, Some(6)), (Asleep, 0, Some(8)), (Finished, 0, None)]);
    assert_eq!(only(&outcome.report).kind(), FindingKind::Timeout);
    assert_eq!(prepared.read(program.buffer::<u8>("x").unwrap()).unwrap(), [0, 7, 0]);
}

#[test]
fn a_launch_stops_on_request_and_can_be_launched_again() {
    let mut prepared = device().prepare_with(&parse(PING_PONG), Options::new().workgroups(1)).unwrap();
    let stop = AtomicBool::new(false);
    let on_progress = |progress: coresync::LaunchProgress| stop.store(progress.operations > 0, Ordering::Relaxed);
    let stopped = [
        (Launch::new().stop_on(&stop).on_progress(&on_progress), "interrupted"),
        (Launch::new().deadline(Duration::ZERO), "deadline"),
    ];
    for (launch, reason) in stopped {
        let outcome = prepared.launch_with(launch).unwrap();
        assert_eq!(only(&outcome.report).kind(), FindingKind::Device);
        assert_says(&outcome.report.to_string(), &[reason, "ping", "pong", "at operation"]);
        assert!(outcome.threads.iter().all(|thread| (1..1_000_000).contains(&thread.position)));
    }
    assert!(prepared.launch().unwrap().is_ok());
}

#[test]
fn a_seed_changes_the_order_in_which_threads_start() {
    let program = parse("buffer last u32 1\nfor t in 0..8\nthread t{t}\nfill last {t}\nend");
    let mut prepared = device().prepare_with(&program, Options::new().workgroups(1)).unwrap();
    let mut last_writer = |seed| {
        assert!(prepared.launch_with(Launch::new().seed(seed)).unwrap().is_ok());
        prepared.read(program.buffer::<u32>("last").unwrap()).unwrap()[0]
    };
    let writers: Vec<_> = (0..16).map(&mut last_writer).collect();
    assert!(writers.iter().any(|&writer| writer != writers[0]));
    assert_eq!(last_writer(5), writers[5]);
}

#[test]
fn a_seed_can_put_any_thread_last_in_every_mapping_and_after_a_delay() {
    for first in ["", "delay 1"] {
        let program = parse(&format!("buffer last u32 1\nfor t in 0..8\nthread t{{t}}\n{first}\nfill last {{t}}\nend"));
        // Threads that wake together in different workgroups go on in the order in which those start.
        for options in mappings(&[1, 4, 8]) {
            let mut prepared = device().prepare_with(&program, options).unwrap();
            let last_writer = |seed| {
                assert!(prepared.launch_with(Launch::new().seed(seed)).unwrap().is_ok());
                prepared.read(program.buffer::<u32>("last").unwrap()).unwrap()[0]
            };
            let writers: BTreeSet<_> = (0..200).map(last_writer).collect();
            assert_eq!(writers.len(), 8, "{options:?} {first}");
        }
    }
}

/// So many threads that the host learns of them from the journal, some by themselves and some in crowds.
#[test]
fn delays_of_many_threads_end_in_order() {
    let text = "const N = 6000\nbuffer last u32 2
        for t in 0..{N}
          thread t{t} notifies 1
            repeat {1 - (t + N - 200) / N}
              delay {200 - t}
              fill last[0] {t}
              record t{t + 200} 0
            end
            repeat {(t + N - 200) / N - (t + N - 400) / N}
              wait 0 timeout 200
              delay 1000
              fill last[1] {t}
            end
            repeat {(t + N - 400) / N}
              delay {t % 3 * 500}
            end
        end
        expect last = 0 200";
    for options in mappings(&[1, 5]) {
        let outcome = launch(&parse(text), options);
        assert!(outcome.is_ok() && outcome.stats.device_clock_ms == 1200, "{:?}\n{}", outcome.stats, outcome.report);
        let late = launch(&parse(&text.replace("timeout 200", "timeout 199")), options);
        assert_says(only(&late.report).message(), &["`t200` timed out after 199 ms", "`t0` is still asleep"]);
    }
}

#[test]
fn wide_transfers_take_every_alignment_and_leave_their_neighbours_alone() {
    const LEN: usize = 20_000;
    let source: Vec<_> = (0..LEN + 64).map(|index| (index * 7 + index / 256) as u8).collect();
    let mut builder = Program::builder();
    let (src, thread) = (builder.buffer_with("src", &source), builder.thread("t", 0));
    for (from, to, len) in (0..256).map(|pair| (pair % 16, pair / 16, LEN + pair % 17)) {
        let mut expected = vec![9u8; LEN + 64];
        let dst = builder.buffer_with(&format!("dst{from}.{to}"), &expected);
        let (dst_range, src_range) = (dst.slice(to..to + len), src.slice(from..from + len));
        builder.on(thread).copy(dst_range, src_range).reduce(Operator::Sum, dst_range, src_range);
        expected[to..to + len].iter_mut().zip(&source[from..]).for_each(|(old, new)| *old = new.wrapping_mul(2));
        builder.expect(dst, &expected);
    }
    let outcome = launch(&builder.build().unwrap(), Options::new());
    assert!(outcome.is_ok(), "{}", outcome.report);
}

#[test]
fn many_wide_transfers_of_unequal_size_run_at_once() {
    let program = parse(
        "buffer source u8 4000000 = iota
         buffer big u8 4000000 = 1
         thread large
           reduce sum big[3..3999999] source[0..3999996]
         for t in 0..100
           buffer part{t} u8 40001
           thread t{t}
             copy part{t} source[{256 * t}..{256 * t + 40001}]
           expect part{t} = iota
         end
         expect big[0..4] = 1
         expect big[258..3999999] = iota",
    );
    for options in mappings(&[1, 7]) {
        let outcome = launch(&program, options);
        assert!(outcome.is_ok(), "{}", outcome.report);
    }
}

#[test]
fn a_root_cause_is_named_once_and_the_rest_counted() {
    let chain =
        "for t in 0..100\n thread t{t} notifies 1\n  wait 0\n  record t{t + 1} 0\nend\nthread t100 notifies 1\n wait 0";
    let outcome = launch(&parse(chain), Options::new());
    let finding = only(&outcome.report);
    assert_says(finding.message(), &["`t0` waits for notify 0", "no thread records it", "100 more threads"]);
    assert_eq!(finding.lines(), [3]);

    let ring = launch(
        &parse("for t in 0..500\n thread t{t} notifies 1\n  wait 0 timeout 3\n  record t{(t + 1) % 500} 0\nend"),
        Options::new(),
    );
    assert_eq!(only(&ring.report).kind(), FindingKind::Timeout);
    assert_says(only(&ring.report).message(), &["cycle", "500 waits"]);
}

#[test]
fn a_timeout_is_traced_to_the_thread_that_sleeps() {
    let text = "thread a notifies 1\n wait 0 timeout 5\nthread b notifies 1\n wait 0\n record a 0\nthread c\n delay 9\n record b 0";
    let outcome = launch(&parse(text), Options::new());
    assert_says(only(&outcome.report).message(), &["`c` is still asleep", "`a` timed out after 5 ms"]);
    assert_eq!(only(&outcome.report).lines(), [2, 4, 7]);
}

#[test]
fn a_record_of_the_wrong_index_is_pointed_out() {
    let outcome = launch(&parse("thread a notifies 2\n wait 0\nthread b\n record a 1"), Options::new());
    assert_says(&only(&outcome.report).notes()[0], &["notify 1 of `a` is set"]);
}

#[test]
fn the_clock_outgrows_32_bits() {
    let outcome = launch(&parse("thread t\nrepeat 3\ndelay 4294967295\nend"), Options::new());
    assert_eq!(outcome.stats.device_clock_ms, 3 * u64::from(u32::MAX));
}

#[test]
fn the_builder_reports_its_first_mistake_at_the_callers_line() {
    let mut other = Program::builder();
    let foreign = other.buffer::<u32>("foreign", 1);
    let mut builder = Program::builder();
    let thread = builder.thread("t", 0);
    let line = line!() + 1;
    builder.on(thread).fill(foreign, 1);
    builder.on(thread).wait(5, 0);
    let report = builder.build().unwrap_err().into_report();
    assert_says(only(&report).message(), &["belongs to another program"]);
    assert_eq!((only(&report).labels()[0].file(), only(&report).lines()), (file!(), vec![line]));
}

#[test]
fn each_listed_adapter_can_be_opened_and_a_residency_must_be_possible() {
    for adapter in coresync::Adapter::list().unwrap() {
        let opened = Device::open_with(&DeviceOptions::new().adapter(&adapter)).unwrap();
        assert_eq!(opened.adapter().info(), adapter.info());
    }
    for wrong in [0, 65_536] {
        let error = Device::open_with(&DeviceOptions::new().resident(wrong)).unwrap_err();
        assert!(error.to_string().contains("1 to 65535"), "{error}");
    }
}

#[test]
fn under_next_dispatch_threads_share_a_workgroup_unless_they_work_side_by_side() {
    let (gpu, queue) = (device().wgpu_device().clone(), device().wgpu_queue().clone());
    let device = Device::from_wgpu_with(gpu, queue, &DeviceOptions::new().resident(8)).unwrap();
    let workgroups = |body: &str, options: Options| {
        let text =
            format!("for t in 0..16\nbuffer x{{t}} u32 2048\nthread t{{t}} notifies 1\nrepeat 50\n{body}\nend\nend");
        let program = coresync::formats::sync::parse("test.sync", &text, &[]).unwrap();
        let outcome = device.prepare_with(&program, options.handoff(Handoff::NextDispatch)).unwrap().launch().unwrap();
        assert!(outcome.is_ok(), "{}", outcome.report);
        outcome.stats.workgroups
    };
    let ring = "if {t == 0}\nrecord t1 0\nwait 0\nelse\nwait 0\nrecord t{(t + 1) % 16} 0\nend";
    assert_eq!(workgroups(ring, Options::new()), 1);
    assert_eq!(workgroups(ring, Options::new().workgroups(4)), 4);
    let pairs = "if {t % 2 == 0}\nrecord t{t + 1} 0\nwait 0\nelse\nwait 0\nrecord t{t - 1} 0\nend";
    assert_eq!(workgroups(pairs, Options::new()), 8);
    assert_eq!(workgroups("fill x{t} 1\nbarrier x0", Options::new()), 8);
}

#[test]
fn the_devices_own_time_is_measured_only_on_request() {
    let program =
        parse("buffer x u32 1000000 = 1\nbuffer y u32 1000000\nthread t\ncopy y x\nreduce sum y x\nexpect y = 2");
    let mut prepared = device().prepare(&program).unwrap();
    let has_timestamps = device().wgpu_device().features().contains(wgpu::Features::TIMESTAMP_QUERY);
    for (launch, is_timed) in [(Launch::new().timestamps(), has_timestamps), (Launch::new(), false)] {
        let outcome = prepared.launch_with(launch).unwrap();
        assert!(outcome.is_ok(), "{}", outcome.report);
        assert_eq!(outcome.stats.device_time.is_some_and(|time| !time.is_zero()), is_timed);
    }
}
