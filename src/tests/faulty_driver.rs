//! A device that does not do its work must give an error: not a pass, and not a finding that blames the user.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::api::Device;
use crate::exec::{BoundKernel, Kernel, KernelOptions, Options, Outcome, Rounds};
use crate::front::hcomm::Communicator;
use crate::front::sync;
use crate::gpu::{Handoff, Launch};
use crate::ir::{Profile, ThreadEngine};
use crate::report::{Error, Result};
use crate::tests::support::{altered_device, broken_device, device};

#[track_caller]
fn assert_cut_short<T: std::fmt::Debug>(result: Result<T>, says: &str) {
    match result {
        Err(Error::CutShort(cause)) => assert!(cause.contains(says), "{cause}"),
        other => panic!("{other:?}"),
    }
}

fn launch(device: &Device, text: &str) -> Result<Outcome> {
    device.prepare_with(&sync::parse("test.sync", text, &[])?, Options::new().workgroups(1))?.launch()
}

fn bind(device: &Device, body: &str, cores: u32) -> Result<(BoundKernel, wgpu::Buffer)> {
    let wgsl = format!(
        "@group(0) @binding(0) var<storage, read_write> cells: array<u32>;
         @compute @workgroup_size(1) fn main() {{ {body} cells[core_id()] += 1u; }}"
    );
    let kernel = Kernel::compile(device, "test.wgsl", &wgsl, &KernelOptions::new().handoff(Handoff::NextDispatch))?;
    let cells = device.0.storage_buffer("cells", u64::from(cores) * 4);
    Ok((kernel.bind(cores, &[(0, 0, cells.as_entire_binding())])?, cells))
}

#[test]
fn a_workgroup_that_ends_early_or_is_never_woken_is_noticed() {
    let pair = "thread a notifies 1\nwait 0\nthread b\nrecord a 0";
    let faults = [
        ("if lane == 0u || !intact {", "if !intact {", "no completion mark"),
        ("if trips >= wanted {", "if trips >= 1u || wanted == 0u {", "ended a loop early"),
        (
            "return select(before, CORESYNC_NOTIFY_SET, before > CORESYNC_NOTIFY_SET);",
            "return 0u;",
            "although `a` can run",
        ),
    ];
    for (right, wrong, says) in faults {
        assert_cut_short(launch(&broken_device(right, wrong), pair), says);
    }
    assert!(launch(device(), pair).unwrap().is_ok());
}

#[test]
fn a_waiter_or_a_copy_that_the_device_forgets_is_not_the_programs_deadlock() {
    let faults = [
        ("thread a\nawait c 1\nthread b\nadd c 1", "wake(count.c, workgroup_of(count));", "`a` can run"),
        (
            "thread a\nawait c 1\nthread b\nadd c 1\nawait c 1",
            "wake(thread, select(0u, load(step + WAITER_WORKGROUP), PEERS));",
            "`a` can run",
        ),
        ("thread a\ncopy x[0] x[1] async c", "make_ready(start.a);", "an async copy of `a` can run"),
    ];
    for (threads, dropped, says) in faults {
        let text = format!("buffer x u8 2\ncounter c\n{threads}");
        assert_cut_short(launch(&broken_device(dropped, ""), &text), says);
        assert!(launch(device(), &text).unwrap().is_ok());
    }
}

#[test]
fn a_weak_exchange_that_often_fails_loses_nothing() {
    let weak = broken_device(
        "if !(is_blocked & (waiting == CORESYNC_POLLS)) {",
        "if fuel % 3 != 0 { answer = CORESYNC_CONTENDED; } else if !(is_blocked & (waiting == CORESYNC_POLLS)) {",
    );
    let text = "counter c\nthread a\nrepeat 50\ntake c 2\nend\nawait c 1 exactly\nthread b\nrepeat 101\nadd c 1\nend";
    assert!(launch(&weak, text).unwrap().is_ok());
}

#[test]
fn a_barrier_that_the_device_fails_is_not_the_programs_deadlock() {
    let meeting = "buffer x u8 1\nfor t in 0..3\nthread t{t}\nbarrier x\nend";
    let lost_wake_up = broken_device("if member != running && member != NO_THREAD {", "if false {");
    assert_cut_short(launch(&lost_wake_up, meeting), "although `t0` can run");
    // Nor must a wait that times out behind it get the blame.
    let with_a_timeout = meeting.replace("barrier x", "barrier x cores t0 t1 t2")
        + "\nthread late notifies 1\ndelay 5\nwait 0 timeout 5";
    assert_cut_short(launch(&lost_wake_up, &with_a_timeout), "although `t0` can run");

    let opening_unseen = broken_device(
        "return select(open, CORESYNC_STILL_BLOCKED,",
        "return select(CORESYNC_STILL_BLOCKED, CORESYNC_STILL_BLOCKED,",
    );
    // With a seed a kernel has the general form, and so a semaphore.
    let meet = |device: &Device| bind(device, "core_barrier();", 3).unwrap().0.launch_with(Launch::new().seed(0));
    assert_cut_short(meet(&opening_unseen), "although a core can run");

    let arrival = "let before = atomicAdd(&coresync_state[at], 1u);";
    let faults = [
        (broken_device(arrival, "let before = atomicMax(&coresync_state[at], 1u);"), "it counts 1"),
        (broken_device("+ 1u == members;", "+ 1u == 0u;"), "it counts 3"),
    ];
    for (device, says) in faults {
        assert_cut_short(launch(&device, meeting), says);
        assert_cut_short(meet(&device), says);
    }
}

#[test]
fn a_team_whose_arrival_is_lost_is_not_the_programs_deadlock() {
    let meeting = sync::parse("test.sync", "buffer x u8 1\nfor t in 0..6\nthread t{t}\nbarrier x\nend", &[]).unwrap();
    let arrival = "let before = atomicAdd(&coresync_state[at], 1u);";
    let lost_for = |members| format!("let before = atomicAdd(&coresync_state[at], u32(members != {members}u));");
    for (members, says) in
        [(2, "in 2 of its workgroups, and it counts 0"), (3, "6 members have arrived, and it counts 0")]
    {
        let device = broken_device(arrival, &lost_for(members));
        assert_cut_short(device.prepare_with(&meeting, Options::new().workgroups(2)).unwrap().launch(), says);
    }
}

#[test]
fn a_wide_or_bulk_dispatch_that_is_cut_short_is_noticed() {
    let elements = device().0.tuning.bulk_copy_bytes / 4;
    let wide = "buffer x u32 50000\nthread t\nfill x 1".to_owned();
    let bulk = format!("buffer x u32 {elements}\nbuffer y u32 {elements}\nthread t\nfill x 1\ncopy y x");
    for (text, entry) in [(wide, "fn wide_transfer"), (bulk, "fn bulk_transfer")] {
        let start = format!("{entry}(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {{");
        let killed = broken_device(&start, &format!("{start} if id.x == 1u {{ return; }}"));
        assert_cut_short(launch(&killed, &text), "no completion mark");
    }
    let lost = broken_device("        queue_bulk_transfer(pc);", "");
    let copy = format!("buffer x u32 {elements}\nbuffer y u32 {elements}\nthread t\ncopy y x");
    assert_cut_short(launch(&lost, &copy), "although `t` can run");
}

#[test]
fn a_lean_core_that_misses_a_round_is_noticed_whenever_that_happens() {
    let body = "for (var i = 0; i < 6; i++) { core_barrier(); }";
    let counts = "let counts = ran | (coresync_core == 0u);";
    // The fault marks a word of the status, so that it strikes once and not whenever the core comes back to that round.
    for (core, round) in [(0, 1), (0, 4), (2, 1), (2, 4), (39, 7)] {
        let killed = format!(
            "let is_killed = coresync_core == {core}u && round == {round}u && lane == 0u && coresync_state[15] == 0u;
            if is_killed {{ coresync_state[15] = 1u; }}
            let counts = (ran | (coresync_core == 0u)) & !is_killed;"
        );
        let device = broken_device(counts, &killed);
        let (mut kernel, _cells) = bind(&device, body, 40).unwrap();
        assert_cut_short(kernel.launch(), "no completion mark");
        assert_cut_short(encoded(&device, &mut kernel, 20), "no completion mark");
    }
}

#[test]
fn a_lean_kernel_has_the_canary_if_any_loop_is_left_in_it() {
    let cut = broken_device("if trips >= wanted {", "if trips >= 1u || wanted == 0u {");
    let launch = |body: &str| {
        let wgsl = format!(
            "@group(0) @binding(0) var<storage, read_write> cells: array<u32>;
            fn count_up() {{ while cells[core_id()] < 9u {{ cells[core_id()]++; }} }}
            @compute @workgroup_size(1) fn main() {{ {body} }}"
        );
        let cells = cut.0.storage_buffer("cells", 16);
        let kernel = Kernel::compile(&cut, "test.wgsl", &wgsl, &KernelOptions::new().handoff(Handoff::NextDispatch));
        kernel.unwrap().bind(4, &[(0, 0, cells.as_entire_binding())]).unwrap().launch()
    };
    let with_loops = [
        "for (var i = 0u; i < cells[core_id()]; i++) {} core_barrier();",
        "core_barrier(); count_up();",
        // A trip without a barrier does not end the round.
        "for (var i = 0; i < 9; i++) { if i == 4 { core_barrier(); } }",
        // It is saved in a loop.
        "var list: array<u32, 99>; list[cells[core_id()]] = 1u; core_barrier(); cells[core_id()] = list[0];",
    ];
    with_loops.into_iter().for_each(|body| assert_cut_short(launch(body), "ended a loop early"));
    assert!(launch("for (var i = 0; i < 9; i++) { core_barrier(); }").unwrap().is_ok());
}

#[test]
fn a_worklist_that_loses_a_core_is_not_the_programs_deadlock() {
    let chain = "@compute @workgroup_size(1) fn main() {
        if core_id() > 0u { notify_wait(0u, 0u); }
        if core_id() + 1u < core_count() { notify_record(core_id() + 1u, 0u); }
    }";
    let faults = [
        (
            "if before == CORESYNC_NOTIFY_PARKED {\n        coresync_wake",
            "if false {\n        coresync_wake",
            "a core can run",
        ),
        ("sizes[at] = min(left, state[CORESYNC_WORKLIST_WAVE]);", "sizes[at] = left / 2u;", "no completion mark"),
    ];
    for (right, wrong, says) in faults {
        let (device, options) =
            (broken_device(right, wrong), KernelOptions::new().notifies(1).handoff(Handoff::NextDispatch));
        let kernel = Kernel::compile(&device, "chain.wgsl", chain, &options).unwrap();
        assert_cut_short(kernel.bind(device.0.tuning.idle_workgroups + 1, &[]).unwrap().launch(), says);
    }
}

fn encoded<'a>(device: &Device, kernel: &mut BoundKernel, rounds: impl Into<Rounds<'a>>) -> Result<Outcome> {
    let mut encoder = device.0.encoder();
    let mut pending = kernel.encode(&mut encoder, rounds)?;
    device.0.queue.submit([encoder.finish()]);
    device.0.device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
    std::iter::repeat_with(|| pending.poll()).find_map(Result::transpose).unwrap()
}

/// The earlier launch has left the very state that the lost commands would have.
#[test]
fn rounds_that_go_on_with_a_launch_whose_start_was_lost_are_noticed() {
    let (mut kernel, _cells) = bind(device(), "core_barrier(); core_barrier();", 3).unwrap();
    assert!(encoded(device(), &mut kernel, 1).unwrap().is_suspended());
    drop(kernel.encode(&mut device().0.encoder(), 1).unwrap());
    assert_cut_short(encoded(device(), &mut kernel, Rounds::more(2)), "in their order");
}

#[test]
fn a_polled_launch_notices_any_dropped_submit() {
    let (device, counters) = counting_device();
    let (mut kernel, _cells) = bind(&device, "for (var i = 0; i < 30; i++) { core_barrier(); }", 2).unwrap();
    let mut launch =
        || kernel.start().and_then(|()| std::iter::repeat_with(|| kernel.poll()).find_map(Result::transpose).unwrap());
    assert!(launch().unwrap().is_ok());
    for doomed in 0..6 {
        counters[1].store(counters[0].load(Ordering::Relaxed) + doomed, Ordering::Relaxed);
        assert!(launch().is_err(), "{doomed}");
    }
}

/// A device that counts its submits, and drops the one whose number the second counter holds.
fn counting_device() -> (Device, Arc<[AtomicU64; 2]>) {
    let counters = Arc::new([0, u64::MAX].map(AtomicU64::new));
    let shared = counters.clone();
    let runs = move || shared[0].fetch_add(1, Ordering::Relaxed) != shared[1].load(Ordering::Relaxed);
    (altered_device(|gpu| (gpu.runs_the_next_submit, gpu.tuning.submits_block) = (Box::new(runs), false)), counters)
}

/// Runs `work` once for each of its submits, with that one dropped. It must fail before it can see a wrong result.
fn drop_each_submit(work: impl Fn(&Device) -> Result<()>) {
    let (device, counters) = counting_device();
    let [submits, doomed] = &*counters;
    let mut tried = 0;
    loop {
        submits.store(0, Ordering::Relaxed);
        doomed.store(tried, Ordering::Relaxed);
        let result = work(&device);
        if submits.load(Ordering::Relaxed) <= tried {
            return assert!(result.is_ok() && tried > 3, "{result:?} after {tried} submits");
        }
        assert_cut_short(result, "dropped a submit");
        tried += 1;
    }
}

#[test]
fn a_program_notices_any_dropped_submit() {
    // Small buffers and states travel with the status, and large ones by themselves.
    for (len, threads) in [(4, 1), (400_000, 5000)] {
        let text = format!(
            "buffer step u32 {len}\nbuffer total u32 {len} = 1\nfor t in 0..{threads}\nthread t{{t}}\ndelay {{t % 2}}\nend
             repeat 12\nreduce sum total step\nend"
        );
        let program = sync::parse("test.sync", &text, &[]).unwrap();
        drop_each_submit(|device| {
            let mut prepared = device.prepare(&program)?;
            for step in [1u32, 2, 3] {
                prepared.set_input(program.buffer("step")?, &vec![step; len])?;
                assert!(prepared.launch()?.is_ok());
                assert!(prepared.read(program.buffer::<u32>("total")?)?.iter().all(|&total| total == 1 + 12 * step));
            }
            Ok(())
        });
    }
}

#[test]
fn bulk_transfers_notice_any_dropped_submit() {
    let len = device().0.tuning.bulk_copy_bytes / 4;
    let text =
        format!("buffer x u32 {len}\nbuffer y u32 {len}\nthread t\nfill x 1\ncopy y x\nreduce sum y x\nexpect y = 2");
    let program = sync::parse("test.sync", &text, &[]).unwrap();
    drop_each_submit(|device| device.run(&program).map(|outcome| assert!(outcome.is_ok(), "{}", outcome.report)));
}

/// Each launch is one submit, and has the very status that the one before it had.
#[test]
fn the_shortest_launch_notices_a_dropped_submit() {
    let program = sync::parse("test.sync", "thread t", &[]).unwrap();
    drop_each_submit(|device| {
        let mut prepared = device.prepare(&program)?;
        (0..5).try_for_each(|_| prepared.launch().map(|outcome| assert!(outcome.is_ok())))
    });
}

#[test]
fn a_kernel_notices_any_dropped_submit() {
    drop_each_submit(|device| {
        let (mut kernel, cells) = bind(device, "for (var i = 0; i < 10; i++) { core_barrier(); }", 2)?;
        for launches in 1..4u32 {
            assert!(kernel.launch()?.is_ok());
            assert_eq!(device.0.read_whole(&cells)?, bytemuck::cast_slice(&[launches; 2]));
        }
        Ok(())
    });
}

#[test]
fn a_stream_notices_any_dropped_submit() {
    drop_each_submit(|device| {
        let communicator = Communicator::new(device, Profile::Generic)?;
        let (thread, data) = (communicator.acquire(ThreadEngine::AicpuTs, 0)?, communicator.buffer::<u8>("data", 6)?);
        for value in 1..4 {
            communicator.write(data.slice(1..3), &[value; 2])?;
            // The buffers move to a larger block.
            communicator.buffer::<u32>(&format!("more{value}"), 1000 << (2 * value))?;
            thread.copy(data.slice(3..5), data.slice(1..3))?;
            thread.synchronize()?;
            assert_eq!(communicator.read(data)?, [0, value, value, value, value, 0]);
        }
        communicator.destroy()
    });
}

#[test]
fn after_a_dropped_submit_a_program_stays_failed_and_a_kernel_starts_afresh() {
    let (device, counters) = counting_device();
    let drop_the_next = || counters[1].store(counters[0].load(Ordering::Relaxed), Ordering::Relaxed);
    let program = sync::parse("test.sync", "buffer x u32 1 = 7\nthread t", &[]).unwrap();
    let mut prepared = device.prepare(&program).unwrap();
    drop_the_next();
    assert_cut_short(prepared.launch(), "dropped a submit");
    assert_cut_short(prepared.launch(), "dropped a submit");
    assert_cut_short(prepared.read(program.buffer::<u32>("x").unwrap()), "dropped a submit");

    let (mut kernel, _cells) = bind(&device, "core_barrier();", 2).unwrap();
    drop_the_next();
    assert_cut_short(kernel.launch(), "dropped a submit");
    assert!(kernel.launch().unwrap().is_ok());
}

/// The rounds might as well turn heavy after the cheap ones, and a watchdog times a whole submit.
#[test]
fn no_submit_holds_more_than_a_few_rounds() {
    let (device, counters) = counting_device();
    let (mut kernel, _cells) = bind(&device, "for (var i = 0; i < 300; i++) { core_barrier(); }", 2).unwrap();
    let dispatches = kernel.launch().unwrap().stats.dispatches;
    assert!(dispatches > 300 && counters[0].swap(0, Ordering::Relaxed) >= dispatches / 4);

    let text =
        "buffer x u32 1000000\nfor t in 0..2\nthread t{t}\nrepeat 300\nbarrier x\nend\nend\nrepeat 16\nfill x 1\nend";
    let program = sync::parse("test.sync", text, &[]);
    let options = Options::new().handoff(Handoff::NextDispatch).workgroups(2);
    let dispatches = device.prepare_with(&program.unwrap(), options).unwrap().launch().unwrap().stats.dispatches;
    // A round is two dispatches here.
    assert!(dispatches > 600 && counters[0].load(Ordering::Relaxed) >= dispatches / 16);
}
