//! What ten times the streams or threads of one communicator cost.

use coresync::hcomm::{Communicator, Stream, Thread};
use coresync::{Device, Profile, ThreadEngine};

use crate::harness::{Table, race, timed};
use crate::heap::peak_mebibytes;

fn acquire(communicator: &Communicator, count: usize) -> Vec<Thread> {
    (0..count).map(|_| communicator.acquire(ThreadEngine::AicpuTs, 1).unwrap()).collect()
}

fn stuck(communicator: Communicator, count: usize) {
    acquire(&communicator, count).iter().for_each(|thread| thread.wait(0, 0).unwrap());
    communicator.destroy().unwrap_err();
}

fn churn(communicator: Communicator, count: usize) {
    for _ in 0..count {
        let streams = [Stream::new(), Stream::new()];
        let acquire = |stream| communicator.acquire_with_stream(ThreadEngine::AicpuTs, stream, 8).unwrap();
        let [sender, receiver] = streams.each_ref().map(acquire);
        sender
            .record(&receiver, 0)
            .and_then(|()| receiver.wait(0, 1000))
            .and_then(|()| receiver.synchronize())
            .unwrap();
        streams.into_iter().for_each(|stream| stream.destroy().unwrap());
    }
    communicator.destroy().unwrap();
}

fn idle(communicator: Communicator, count: usize) {
    let data = communicator.buffer::<u32>("data", count).unwrap();
    for (index, thread) in acquire(&communicator, count).iter().enumerate() {
        thread.fill(data.at(index), 1).and_then(|()| thread.synchronize()).unwrap();
    }
    assert_eq!(communicator.read(data).unwrap(), vec![1; count]);
}

fn timeouts(communicator: Communicator, count: usize) {
    let threads = acquire(&communicator, count);
    let hub = communicator.acquire(ThreadEngine::AicpuTs, 1).unwrap();
    (1..).zip(&threads).for_each(|(ms, thread)| thread.wait(0, ms).and_then(|()| thread.record(&hub, 0)).unwrap());
    threads.iter().for_each(|thread| drop(thread.synchronize().unwrap_err()));
}

pub fn measure(device: &Device, _: &mut Table) {
    type Work = fn(Communicator, usize);
    let rows: [(&str, Work, usize); 4] = [
        ("N threads wait forever, and are destroyed", stuck, 5000),
        ("N pairs of streams are created, pass a notify and are destroyed", churn, 500),
        ("N threads are synchronized one by one", idle, 500),
        ("N threads time out, a millisecond apart", timeouts, 200),
    ];
    println!("\n| One communicator | N | Time | Against N/10 | Peak heap | Against N/10 |");
    println!("| --- | --: | --: | --: | --: | --: |");
    for (name, work, count) in rows {
        let run = |count| work(Communicator::new(device, Profile::Generic).unwrap(), count);
        let [short, long] = race([&mut || timed(|| run(count)), &mut || timed(|| run(10 * count))]);
        let [less, more] = [count, 10 * count].map(|count| peak_mebibytes(|| run(count)));
        let (count, time) = (10 * count, long);
        println!(
            "| {name} | {count} | {time} | {:.1}x | {more:.1} MiB | {:.1}x |",
            long.median / short.median,
            more / less
        );
    }
}
