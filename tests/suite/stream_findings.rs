//! What streams say of a fault: its first cause, its threads and its place, with the host as part of the program.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use coresync::hcomm::{Communicator, Stream, Thread};
use coresync::{Barrier, Error, FindingKind, Profile, Report, ThreadEngine};

use crate::streams::{communicator, fault};
use crate::support::{assert_says, device, only};

fn kinds(report: &Report) -> Vec<FindingKind> {
    report.findings().iter().map(|finding| finding.kind()).collect()
}

fn on_another_host_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join().unwrap())
}

#[test]
fn an_unnamed_thread_is_known_by_its_line_and_then_by_its_call_or_its_buffer() {
    let race = |threads: &dyn Fn(&Communicator) -> [Thread; 2]| {
        let communicator = Communicator::without_device(Profile::Generic).unwrap();
        communicator.keep_history().unwrap();
        let shared = communicator.buffer::<u8>("shared", 1).unwrap();
        for (thread, name) in threads(&communicator).iter().zip(["left", "right"]) {
            thread.fill(communicator.buffer::<u8>(name, 1).unwrap(), 0).unwrap();
            thread.fill(shared, 1).unwrap();
        }
        communicator.check().unwrap().report.to_string()
    };
    let name = format!("stream_findings.rs:{}", line!() + 1);
    let acquire = |communicator: &Communicator| communicator.acquire(ThreadEngine::CpuTs, 0).unwrap();
    let in_a_loop = race(&|communicator| [(); 2].map(|()| acquire(communicator)));
    assert_says(
        &in_a_loop,
        &[&format!("`{name}#0` writes and `{name}#1` writes"), &format!("operation 2 of `{name}#1`")],
    );
    let by_ranks = race(&|communicator| [(); 2].map(|()| on_another_host_thread(|| acquire(communicator))));
    assert_says(&by_ranks, &[&format!("`{name} (left)` writes and `{name} (right)` writes")]);
}

#[test]
fn a_hang_gives_the_position_in_the_queue_after_earlier_work_is_reclaimed() {
    let (communicator, [waiter, peer]) = communicator(Profile::Generic);
    for round in 0..40 {
        if round < 39 {
            peer.record(&waiter, 0).unwrap();
            waiter.wait(0, 0).unwrap();
            waiter.synchronize().unwrap();
        } else {
            waiter.wait(0, 0).unwrap();
        }
    }
    let notes = fault(communicator.destroy(), FindingKind::Deadlock).notes().concat();
    assert_says(&notes, &["operation 40 of `thread0`", "operation 39 of `thread1`"]);
}

#[test]
fn the_hosts_reads_and_writes_are_accesses() {
    for (reads, synchronized) in [(true, true), (true, false), (false, true), (false, false)] {
        let (communicator, [writer, other]) = communicator(Profile::AtlasA3);
        communicator.keep_history().unwrap();
        let data = communicator.buffer::<u8>("data", 1).unwrap();
        writer.fill(data, 1).unwrap();
        if synchronized { &writer } else { &other }.synchronize().unwrap();
        if reads { communicator.read(data).map(drop) } else { communicator.write(data, &[2]) }.unwrap();
        let report = communicator.check().unwrap().report;
        assert_eq!(kinds(&report), [FindingKind::Race][..usize::from(!synchronized)], "{report}");
    }
}

#[test]
fn order_between_host_threads_counts_only_if_it_is_declared_in_both() {
    for (before, after) in [(false, false), (true, false), (false, true), (true, true)] {
        let (communicator, [writer, reader]) = communicator(Profile::AtlasA3);
        communicator.keep_history().unwrap();
        let data = communicator.buffer::<u8>("data", 2).unwrap();
        let declare = |does: bool| does.then(|| communicator.host_sync());
        writer.fill(data.at(0), 1).unwrap();
        writer.synchronize().unwrap();
        declare(before);
        on_another_host_thread(|| (declare(after), reader.copy(data.at(1), data.at(0)).unwrap()));
        let report = communicator.check().unwrap().report;
        assert_eq!(kinds(&report), [FindingKind::HostOrder][..usize::from(!(before && after))], "{report}");
    }
}

#[test]
fn a_queue_that_another_host_thread_has_fed_gives_no_order_until_that_is_declared() {
    for (synchronizes, is_declared) in [(true, false), (true, true), (false, false), (false, true)] {
        let (communicator, [shared]) = communicator(Profile::AtlasA3);
        communicator.keep_history().unwrap();
        let data = communicator.buffer::<u8>("data", 2).unwrap();
        let declare = || is_declared.then(|| communicator.host_sync());
        shared.fill(data.at(0), 1).unwrap();
        declare();
        on_another_host_thread(|| {
            declare();
            match synchronizes {
                true => shared.synchronize().and_then(|()| communicator.read(data.at(0))).map(drop),
                false => shared.copy(data.at(1), data.at(0)),
            }
        })
        .unwrap();
        let report = communicator.check().unwrap().report;
        assert_eq!(kinds(&report), [FindingKind::HostOrder][..usize::from(!is_declared)], "{report}");
    }
}

#[test]
fn in_strict_mode_a_timeout_ends_the_run_with_its_first_cause() {
    let (communicator, [recorder, owner]) = communicator(Profile::Generic);
    // Only a run that has ended could pass its second hang.
    communicator.make_strict(Duration::from_secs(3600)).unwrap();
    owner.delay(1).unwrap();
    for _ in 0..2 {
        recorder.record(&owner, 0).unwrap();
        owner.wait(0, 5).unwrap();
    }
    let first = fault(owner.synchronize(), FindingKind::LostRecord).to_string();
    recorder.wait(1, 0).unwrap();
    assert_eq!(
        fault(recorder.synchronize_within(Duration::from_secs(120)), FindingKind::LostRecord).to_string(),
        first
    );
    assert_eq!(fault(communicator.destroy(), FindingKind::LostRecord).to_string(), first);
}

#[test]
fn declaring_order_does_not_finish_enqueued_work() {
    let (communicator, [first, second]) = communicator(Profile::AtlasA3);
    communicator.keep_history().unwrap();
    let data = communicator.buffer::<u8>("data", 1).unwrap();
    first.fill(data, 1).unwrap();
    communicator.host_sync();
    on_another_host_thread(|| (communicator.host_sync(), second.fill(data, 2).unwrap()));
    assert_eq!(kinds(&communicator.check().unwrap().report), [FindingKind::Race]);
}

#[test]
fn strict_mode_ends_a_hang_and_a_long_timeout_and_fails_on_a_warning() {
    for (profile, kind) in [(Profile::AtlasA3, FindingKind::Deadlock), (Profile::Atlas350, FindingKind::Timeout)] {
        let (communicator, [waiter]) = communicator(profile);
        communicator.make_strict(Duration::from_millis(20)).unwrap();
        waiter.wait(0, 0).unwrap();
        fault(waiter.synchronize(), kind);
        fault(communicator.destroy(), kind);
    }
    let (communicator, [reader]) = communicator(Profile::Generic);
    communicator.make_strict(Duration::from_millis(20)).unwrap();
    let data = communicator.buffer::<u8>("data", 2).unwrap();
    reader.delay(3_600_000).unwrap();
    reader.copy(data.at(0), data.at(1)).unwrap();
    reader.synchronize().unwrap();
    fault(communicator.destroy(), FindingKind::UninitialisedRead);
}

#[test]
fn what_follows_from_a_timeout_is_not_reported_as_well() {
    let (communicator, [failing, peer, next]) = communicator(Profile::Generic);
    failing.wait(0, 1).unwrap();
    failing.wait(1, 0).unwrap();
    peer.record(&failing, 1).unwrap();
    failing.record(&peer, 0).unwrap();
    peer.wait(0, 0).unwrap();
    peer.record(&next, 0).unwrap();
    next.wait(0, 0).unwrap();
    fault(failing.synchronize(), FindingKind::Timeout);
    communicator.destroy().unwrap();
    let finding = fault(next.synchronize(), FindingKind::Timeout);
    assert_says(&format!("{finding} {:?}", finding.notes()), &["`thread0` timed out", "`thread1` dropped its record"]);
}

#[test]
fn a_wait_for_a_lost_record_names_it() {
    let (communicator, [recorder, owner]) = communicator(Profile::Generic);
    owner.delay(1).unwrap();
    for _ in 0..2 {
        recorder.record(&owner, 0).unwrap();
        owner.wait(0, 5).unwrap();
    }
    let report = owner.synchronize().unwrap_err().into_report();
    assert_eq!(kinds(&report), [FindingKind::LostRecord, FindingKind::Timeout], "{report}");
    communicator.destroy().unwrap();
}

#[test]
fn a_barrier_with_a_destroyed_member_is_a_deadlock_at_once() {
    for is_waiting_already in [false, true] {
        let (communicator, [waiter]) = communicator(Profile::Generic);
        let stream = Stream::new();
        communicator.acquire_with_stream(ThreadEngine::CpuTs, &stream, 0).unwrap().set_name("gone").unwrap();
        if !is_waiting_already {
            waiter.delay(1).unwrap();
        }
        waiter.barrier(communicator.buffer::<u8>("data", 1).unwrap()).unwrap();
        stream.destroy().unwrap();
        assert_says(
            fault(waiter.synchronize(), FindingKind::Deadlock).message(),
            &["the stream of `gone` was destroyed"],
        );
    }
}

/// Polls `waiter` while another thread is kept busy.
fn beside_a_busy_thread(communicator: &Communicator, waiter: &Thread) -> coresync::Result<()> {
    let busy = communicator.acquire(ThreadEngine::AicpuTs, 0).unwrap();
    let (data, stop) = (communicator.buffer::<u32>("data", 100_000).unwrap(), AtomicBool::new(false));
    let refill = || (0..50).for_each(|_| busy.fill(data, 1).unwrap());
    refill();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !stop.load(Ordering::Relaxed) {
                refill();
                drop(busy.synchronize_within(Duration::from_millis(500)));
            }
        });
        // The number of polls is only the way to tell a hang from a slow machine.
        let mut polls = (0..600).map(|_| waiter.synchronize_within(Duration::from_millis(200)));
        let result = polls.find(|result| !matches!(result, Err(Error::StillRunning { .. })));
        stop.store(true, Ordering::Relaxed);
        result.expect("the timer never rang")
    })
}

#[test]
fn beside_an_unrelated_busy_thread_timers_ring_in_their_order() {
    for (record_at, passes) in [(290, true), (310, false)] {
        let (communicator, [waiter, recorder]) = communicator(Profile::Generic);
        recorder.delay(150).and_then(|()| recorder.delay(record_at - 150)).unwrap();
        recorder.record(&waiter, 0).unwrap();
        waiter.delay(200).and_then(|()| waiter.wait(0, 100)).unwrap();
        match beside_a_busy_thread(&communicator, &waiter) {
            result if passes => result.unwrap(),
            result => drop(fault(result, FindingKind::Timeout)),
        }
    }
}

#[test]
fn an_old_fault_does_not_explain_a_new_hang() {
    let (communicator, [first, second]) = communicator(Profile::Generic);
    first.wait(0, 10).and_then(|()| first.record(&second, 0)).and_then(|()| second.wait(0, 5)).unwrap();
    fault(second.synchronize(), FindingKind::Timeout);
    fault(first.synchronize(), FindingKind::Timeout);
    second.wait(0, 0).unwrap();
    fault(communicator.destroy(), FindingKind::Deadlock);
}

#[test]
fn each_stream_of_a_cycle_returns_its_failure_when_it_is_destroyed() {
    let (communicator, []) = communicator(Profile::Generic);
    let streams = [Stream::new(), Stream::new()];
    let [a, b] =
        streams.each_ref().map(|stream| communicator.acquire_with_stream(ThreadEngine::CpuTs, stream, 1).unwrap());
    a.wait(0, 10).and_then(|()| a.record(&b, 0)).and_then(|()| b.wait(0, 10)).and_then(|()| b.record(&a, 0)).unwrap();
    streams.into_iter().for_each(|stream| drop(fault(stream.destroy(), FindingKind::Timeout)));
}

#[test]
fn strict_patience_is_that_of_one_synchronize() {
    let (communicator, [waiter, recorder]) = communicator(Profile::Generic);
    communicator.make_strict(Duration::from_secs(2)).unwrap();
    waiter.wait(0, 0).unwrap();
    for _ in 0..50 {
        assert!(matches!(waiter.synchronize_within(Duration::from_millis(50)), Err(Error::StillRunning { .. })));
    }
    recorder.record(&waiter, 0).unwrap();
    communicator.destroy().unwrap();
}

#[test]
fn strict_mode_shows_a_hang_that_does_not_follow_from_a_lost_record() {
    let (communicator, [recorder, owner, other]) = communicator(Profile::Generic);
    communicator.make_strict(Duration::from_millis(20)).unwrap();
    (0..2).for_each(|_| recorder.record(&owner, 0).unwrap());
    other.wait(0, 0).unwrap();
    assert_eq!(
        kinds(&other.synchronize().unwrap_err().into_report()),
        [FindingKind::LostRecord, FindingKind::Deadlock]
    );
}

#[test]
fn the_work_of_a_recorder_never_causes_a_timeout() {
    let (communicator, [recorder, waiter]) = communicator(Profile::Generic);
    let data = communicator.buffer::<u32>("data", 1 << 22).unwrap();
    waiter.wait(0, 1).unwrap();
    (0..150).for_each(|value| recorder.fill(data, value).unwrap());
    recorder.record(&waiter, 0).unwrap();
    waiter.synchronize().unwrap();
}

#[test]
fn a_failure_of_thousands_of_threads_is_one_short_finding() {
    let communicator = Communicator::new(device(), Profile::Generic).unwrap();
    let threads: Vec<_> = (0..5000).map(|_| communicator.acquire(ThreadEngine::AicpuTs, 1).unwrap()).collect();
    let data = communicator.buffer::<u8>("data", 1).unwrap();
    threads[0].wait(0, 1).unwrap();
    for pair in threads.windows(2) {
        let barrier = Barrier::new(data).cores([pair[0].id(), pair[1].id()]);
        pair.iter().for_each(|thread| thread.barrier(barrier.clone()).unwrap());
    }
    let report = threads[4999].synchronize().unwrap_err().into_report();
    assert!(only(&report).kind() == FindingKind::Timeout && report.to_string().len() < 2000, "{report}");
    threads.iter().for_each(|thread| drop(thread.synchronize()));
    threads.iter().for_each(|thread| thread.wait(0, 0).unwrap());
    fault(communicator.destroy(), FindingKind::Deadlock);
}
