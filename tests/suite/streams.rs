//! `coresync::hcomm`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use coresync::hcomm::{Communicator, Stream, Thread};
use coresync::{Barrier, Error, Finding, FindingKind, Operator, Profile, ThreadEngine};

use crate::support::{assert_says, device, mappings, only};

pub fn communicator<const N: usize>(profile: Profile) -> (Communicator, [Thread; N]) {
    let communicator = Communicator::new(device(), profile).unwrap();
    let threads = std::array::from_fn(|index| {
        let thread = communicator.acquire(ThreadEngine::AicpuTs, 2).unwrap();
        thread.set_name(&format!("thread{index}")).unwrap();
        thread
    });
    (communicator, threads)
}

#[track_caller]
pub fn fault(result: coresync::Result<()>, kind: FindingKind) -> Finding {
    let error = result.unwrap_err();
    match kind {
        FindingKind::Invalid => assert!(matches!(error, Error::Invalid(_)), "{error:?}"),
        _ => assert!(matches!(error, Error::Stream(_)), "{error:?}"),
    }
    let report = error.into_report();
    assert_eq!(only(&report).kind(), kind, "{report}");
    only(&report).clone()
}

/// The diagnosis of a synchronize that must give up at `limit`.
#[track_caller]
fn still_running(thread: &Thread, limit: Duration) -> String {
    match thread.synchronize_within(limit) {
        Err(Error::StillRunning { limit: passed, diagnosis }) if passed == limit => diagnosis,
        other => panic!("`StillRunning` after {limit:?} is expected, not {other:?}"),
    }
}

#[test]
fn a_wait_blocks_until_another_host_thread_records() {
    let (communicator, [waiter, recorder]) = communicator(Profile::AtlasA3);
    let recorded = AtomicBool::new(false);
    waiter.wait(0, 0).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(Duration::from_millis(300));
            recorded.store(true, Ordering::SeqCst);
            recorder.record(&waiter, 0).unwrap();
        });
        waiter.synchronize().unwrap();
        assert!(recorded.load(Ordering::SeqCst));
    });
    communicator.destroy().unwrap();
}

#[test]
fn a_timeout_takes_its_time_names_the_peer_and_leaves_the_thread_usable() {
    let (communicator, [waiter, peer, _idle]) = communicator(Profile::Generic);
    let flag = communicator.buffer::<u32>("flag", 1).unwrap();
    peer.record(&waiter, 0).unwrap();
    waiter.wait(0, 100).unwrap();
    let line = line!() + 1;
    waiter.wait(0, 100).unwrap();
    waiter.fill(flag, 1).unwrap();
    let started = Instant::now();
    let finding = fault(waiter.synchronize(), FindingKind::Timeout);
    assert!(started.elapsed() >= Duration::from_millis(100));
    assert_says(
        finding.message(),
        &["`thread0` timed out after 100 ms", "`thread1` ran out of work without recording it again"],
    );
    assert_eq!((finding.labels()[0].file(), finding.labels()[0].line()), (file!(), line));
    assert_eq!(communicator.read(flag).unwrap(), [0]);

    // A record that comes too late stays set.
    peer.record(&waiter, 0).unwrap();
    peer.synchronize().unwrap();
    waiter.wait(0, 1).unwrap();
    waiter.fill(flag, 2).unwrap();
    waiter.synchronize().unwrap();
    assert_eq!(communicator.read(flag).unwrap(), [2]);
    communicator.destroy().unwrap();
}

#[test]
fn the_clock_stands_still_while_nobody_synchronizes() {
    let (_communicator, [waiter, peer]) = communicator(Profile::Generic);
    waiter.wait(0, 1).unwrap();
    peer.delay(0).unwrap();
    peer.synchronize().unwrap();
    std::thread::sleep(Duration::from_millis(50));
    peer.record(&waiter, 0).unwrap();
    waiter.synchronize().unwrap();
}

#[test]
fn a_delay_that_ends_with_a_timeout_comes_first() {
    let (_communicator, [waiter, peer]) = communicator(Profile::Generic);
    for (delay, passes) in [(20, true), (21, false)] {
        waiter.wait(0, 20).unwrap();
        peer.delay(delay).unwrap();
        peer.record(&waiter, 0).unwrap();
        if passes {
            waiter.synchronize().unwrap();
        } else {
            fault(waiter.synchronize(), FindingKind::Timeout);
        }
    }
}

#[test]
fn a_host_limit_drops_nothing() {
    let (communicator, [waiter, peer]) = communicator(Profile::Generic);
    waiter.wait(1, 0).unwrap();
    assert_says(&still_running(&waiter, Duration::from_millis(20)), &["`thread0` waits for notify 1"]);

    // This time the limit passes in the middle of a batch, and the buffers move before it goes on.
    let ones = communicator.buffer::<u32>("ones", 20_000).unwrap();
    let total = communicator.buffer::<u32>("total", 20_000).unwrap();
    peer.fill(ones, 1).unwrap();
    (0..200).for_each(|_| peer.reduce(Operator::Sum, total, ones).unwrap());
    peer.record(&waiter, 1).unwrap();
    assert_says(&still_running(&waiter, Duration::ZERO), &["still at work"]);
    communicator.buffer::<u32>("more", 1_000_000).unwrap();
    waiter.synchronize().unwrap();
    assert_eq!(communicator.read(total).unwrap(), [200; 20_000]);
}

#[test]
fn peers_of_a_dropped_barrier_fail_even_if_they_come_later() {
    let (communicator, [failing, waiting, late]) = communicator(Profile::Generic);
    let data = communicator.buffer::<u8>("data", 1).unwrap();
    failing.wait(0, 1).unwrap();
    failing.barrier(data).unwrap();
    waiting.barrier(data).unwrap();
    assert_says(
        &fault(waiting.synchronize(), FindingKind::Timeout).notes().concat(),
        &["`thread0` dropped the barrier"],
    );

    // What is enqueued before the failure has been seen must not run either.
    failing.fill(data, 9).unwrap();
    fault(failing.synchronize(), FindingKind::Timeout);
    assert_eq!(communicator.read(data).unwrap(), [0]);

    failing.barrier(data).unwrap();
    waiting.barrier(data).unwrap();
    late.barrier(data).unwrap();
    fault(late.synchronize(), FindingKind::Timeout);
    late.barrier(data).unwrap();
    failing.synchronize().unwrap();
    communicator.destroy().unwrap();
}

#[test]
fn a_lost_record_shows_at_the_recorders_synchronize() {
    let (communicator, [recorder, owner]) = communicator(Profile::Generic);
    recorder.record(&owner, 0).unwrap();
    recorder.synchronize().unwrap();
    recorder.record(&owner, 0).unwrap();
    fault(recorder.synchronize(), FindingKind::LostRecord);
    recorder.synchronize().unwrap();
    fault(communicator.destroy(), FindingKind::UnpairedRecord);
    fault(recorder.delay(1), FindingKind::Invalid);
}

#[test]
fn destroying_a_communicator_ends_a_wait_in_another_host_thread() {
    let (communicator, [waiter]) = communicator(Profile::Generic);
    waiter.wait(0, 0).unwrap();
    std::thread::scope(|scope| {
        let synchronizing = scope.spawn(|| waiter.synchronize());
        std::thread::sleep(Duration::from_millis(50));
        // The destroy is told too, unless the synchronize has been already.
        if let result @ Err(_) = communicator.destroy() {
            fault(result, FindingKind::Deadlock);
        }
        fault(synchronizing.join().unwrap(), FindingKind::Deadlock);
    });
}

#[test]
fn destroying_a_stream_runs_its_work_and_ends_its_thread() {
    let (communicator, [other]) = communicator(Profile::Generic);
    let data = communicator.buffer::<i8>("data", 6).unwrap();
    communicator.write(data, &[1; 6]).unwrap();
    communicator.write(data.slice(1..3), &[2, 3]).unwrap();
    let stream = Stream::new();
    let bound = communicator.acquire_with_stream(ThreadEngine::CpuTs, &stream, 1).unwrap();
    bound.set_name("bound").unwrap();
    bound.fill(data.at(5), -1).unwrap();
    stream.destroy().unwrap();
    assert_eq!(communicator.read(data).unwrap(), [1, 2, 3, 1, 1, -1]);
    assert_says(fault(other.record(&bound, 0), FindingKind::Invalid).message(), &["stream of `bound` was destroyed"]);
    other.barrier(data).unwrap();
    communicator.destroy().unwrap();
}

#[test]
fn eight_host_threads_run_a_ring() {
    const RANKS: usize = 8;
    const ROUNDS: u32 = 1000;
    for options in mappings(&[1, 8]) {
        let communicator = Communicator::with_options(device(), Profile::AtlasA3, options).unwrap();
        let threads = [(); RANKS].map(|()| communicator.acquire(ThreadEngine::AicpuTs, 2).unwrap());
        let [inboxes, totals] = ["inboxes", "totals"].map(|name| communicator.buffer::<u32>(name, RANKS).unwrap());
        let rank = |rank: usize| {
            let (own, left, right) = (&threads[rank], (rank + RANKS - 1) % RANKS, (rank + 1) % RANKS);
            let mut expected = 0;
            for round in 0..ROUNDS {
                own.fill(inboxes.at(right), round * 8 + rank as u32)?;
                own.record(&threads[right], 0)?;
                own.wait(0, 0)?;
                own.reduce(Operator::Sum, totals.at(rank), inboxes.at(rank))?;
                own.record(&threads[left], 1)?;
                own.wait(1, 0)?;
                expected += round * 8 + left as u32;
                // Some ranks run ahead of the others.
                if (ROUNDS - 1 - round).is_multiple_of(rank as u32 + 1) {
                    own.synchronize()?;
                    assert_eq!(communicator.read(totals.at(rank))?, [expected]);
                }
            }
            Ok::<_, Error>(())
        };
        std::thread::scope(|scope| (0..RANKS).for_each(|index| drop(scope.spawn(move || rank(index).unwrap()))));
        communicator.destroy().unwrap();
    }
}

#[test]
fn threads_can_be_acquired_while_others_wait_and_a_backlog_can_outgrow_a_batch() {
    let (communicator, [first, second]) = communicator(Profile::Generic);
    let counter = communicator.buffer::<u32>("counter", 2).unwrap();
    let pair = Barrier::new(counter).cores([first.id(), second.id()]);
    first.fill(counter.at(1), 1).unwrap();
    second.wait(0, 0).unwrap();
    for _ in 0..20_000 {
        first.barrier(pair.clone()).unwrap();
        second.barrier(pair.clone()).unwrap();
        second.reduce(Operator::Sum, counter.at(0), counter.at(1)).unwrap();
    }
    still_running(&second, Duration::from_millis(10));
    communicator.acquire(ThreadEngine::AicpuTs, 0).unwrap().record(&second, 0).unwrap();
    second.synchronize().unwrap();
    assert_eq!(communicator.read(counter).unwrap(), [20_000, 1]);
}

#[test]
fn check_sees_the_order_that_a_synchronize_gives() {
    for synchronized in [true, false] {
        let (communicator, [writer, reader]) = communicator(Profile::AtlasA3);
        communicator.keep_history().unwrap();
        let [input, middle, output] =
            ["input", "middle", "output"].map(|name| communicator.buffer::<f32>(name, 2).unwrap());
        communicator.write(input, &[1.0, 2.0]).unwrap();
        writer.copy(middle, input).unwrap();
        if synchronized {
            writer.synchronize().unwrap();
        }
        reader.copy(output, middle).unwrap();
        let checked = communicator.check().unwrap();
        assert_eq!(
            (checked.report.findings().is_empty(), checked.report.has(FindingKind::Race)),
            (synchronized, !synchronized)
        );
        assert_says(&checked.timeline().unwrap(), &["thread1", "host"]);
    }
}

#[test]
fn check_sees_the_order_that_destroying_a_stream_gives() {
    let (communicator, [reader]) = communicator(Profile::Generic);
    communicator.keep_history().unwrap();
    let (stream, data) = (Stream::new(), communicator.buffer::<u8>("data", 2).unwrap());
    communicator.acquire_with_stream(ThreadEngine::CpuTs, &stream, 0).unwrap().fill(data.at(0), 1).unwrap();
    stream.destroy().unwrap();
    reader.copy(data.at(1), data.at(0)).unwrap();
    assert!(communicator.check().unwrap().report.findings().is_empty());
}

#[test]
fn check_warns_of_a_barriers_scope_unless_the_host_gives_the_order() {
    for synchronized in [true, false] {
        let communicator = Communicator::new(device(), Profile::NeuronCoreV3 { lnc: 2 }).unwrap();
        communicator.keep_history().unwrap();
        let cores = [(); 2].map(|()| communicator.acquire(ThreadEngine::AicpuTs, 0).unwrap());
        let [data, other] = ["data", "other"].map(|name| communicator.buffer::<u8>(name, 1).unwrap());
        communicator.write(data, &[1]).unwrap();
        cores[0].reduce(Operator::Sum, data, data).unwrap();
        if synchronized {
            cores[0].synchronize().unwrap();
        }
        cores.iter().for_each(|core| core.barrier(other).unwrap());
        cores[1].copy(other, data).unwrap();
        let report = communicator.check().unwrap().report;
        assert_eq!(
            (report.findings().is_empty(), report.has(FindingKind::BarrierScope)),
            (synchronized, !synchronized)
        );
    }
}

#[test]
fn a_synchronize_does_not_wait_for_the_long_work_of_others() {
    let (communicator, [slow, quick]) = communicator(Profile::Generic);
    let (large, flag) =
        (communicator.buffer::<u32>("large", 1 << 20).unwrap(), communicator.buffer::<u32>("flag", 1).unwrap());
    (1..=30).for_each(|value| slow.fill(large, value).unwrap());
    quick.fill(flag, 1).unwrap();
    quick.synchronize().unwrap();
    assert!(communicator.read(large.at(0)).unwrap()[0] < 30);
    slow.synchronize().unwrap();
    assert_eq!(communicator.read(large.at(0)).unwrap(), [30]);
}
