//! Notify hops, barriers, and the cost of a launch.

use std::sync::{Barrier, mpsc};

use coresync::{Device, Launch, Options, Program};

use crate::harness::{Ratio, Subject, Table, parse, race, timed};
use crate::plain::{Plain, dispatches};

pub const THREADS: usize = 64;
const HOPS: usize = 1 << 17;
const BARRIERS: usize = 1000;
/// For whatever takes a dispatch or a context switch each time.
pub const FEW: usize = 1024;

/// A token goes round the threads, in their order or in a shuffled one.
pub fn ring(threads: usize, hops: usize, shuffled: bool) -> Program {
    let mut builder = Program::builder();
    let mut ids: Vec<_> = (0..threads).map(|thread| builder.thread(&format!("t{thread}"), 1)).collect();
    if shuffled {
        fastrand::Rng::with_seed(1).shuffle(&mut ids);
    }
    for hop in 0..hops {
        let (from, to) = (ids[hop % threads], ids[(hop + 1) % threads]);
        builder.on(from).record(to, 0);
        builder.on(to).wait(0, 0);
    }
    builder.build().unwrap()
}

pub fn barriers(count: usize) -> Program {
    parse(&format!("buffer x u32 1\nfor t in 0..{THREADS}\nthread t{{t}}\nrepeat {count}\nbarrier x\nend\nend"))
}

/// Seconds for `count` dispatches of a kernel that only counts, in one pass, and a read-back.
pub fn counting_dispatches(device: &Device) -> impl FnMut(usize) -> f64 + use<> {
    let plain = Plain::new(device);
    let pipeline = plain.pipeline("@group(0) @binding(0) var<storage, read_write> token: u32; @compute @workgroup_size(1) fn main() { token += 1; }");
    let (token, readback, mut total) = (plain.buffer(&[0u32]), plain.readback(4), 0);
    let groups = [plain.bind(&pipeline, &[&token])];
    move |count| {
        total += count as u32;
        timed(|| {
            assert_eq!(
                plain.submit::<u32>(&token, &readback, |encoder| dispatches(
                    encoder,
                    &pipeline,
                    &groups,
                    count,
                    [1, 1]
                )),
                [total]
            )
        })
    }
}

/// Seconds for a hop between OS threads that already run.
fn channel_hop() -> f64 {
    const LAPS: usize = 64;
    let (first, mut receiver) = mpsc::channel::<usize>();
    std::thread::scope(|scope| {
        for _ in 1..THREADS {
            let (sender, next) = mpsc::channel();
            let own = std::mem::replace(&mut receiver, next);
            scope.spawn(move || own.iter().for_each(|token| sender.send(token + 1).unwrap()));
        }
        let lap = move |token| first.send(token + 1).map(|()| receiver.recv().unwrap()).unwrap();
        lap(0);
        timed(|| assert_eq!((0..LAPS).fold(0, |token, _| lap(token)), LAPS * THREADS)) / (LAPS * THREADS) as f64
    })
}

fn std_barrier() -> f64 {
    const ROUNDS: usize = 100;
    let barrier = Barrier::new(THREADS);
    let leaders = |rounds| (0..rounds).filter(|_| barrier.wait().is_leader()).count();
    std::thread::scope(|scope| {
        let others: Vec<_> = (1..THREADS).map(|_| scope.spawn(|| leaders(1 + ROUNDS))).collect();
        let mut led = leaders(1);
        let seconds = timed(|| led += leaders(ROUNDS));
        assert_eq!(others.into_iter().map(|thread| thread.join().unwrap()).sum::<usize>() + led, 1 + ROUNDS);
        seconds / ROUNDS as f64
    })
}

pub fn measure(device: &Device, table: &mut Table) {
    let mut dispatch = counting_dispatches(device);
    let each = |subject: &mut Subject, count: usize| subject.launch(Launch::new()) / count as f64;
    let [mut small, mut large] = [(THREADS, false), (4096, true)]
        .map(|(threads, shuffled)| Subject::new(device, &ring(threads, HOPS, shuffled), Options::new()));
    let [hop, shuffled, dispatched, channel] = race([
        &mut || each(&mut small, HOPS),
        &mut || each(&mut large, HOPS),
        &mut || dispatch(FEW) / FEW as f64,
        &mut channel_hop,
    ]);
    table.row(
        "Notify hop, ring of 64 threads",
        small.workgroups,
        hop,
        "one dispatch a hop, in one pass",
        dispatched,
        Ratio::Speed,
    );
    table.row("The same", small.workgroups, hop, "OS threads and channels", channel, Ratio::Speed);
    table.row("Notify hop, 4,096 threads shuffled", large.workgroups, shuffled, "the same with 64", hop, Ratio::Cost);

    let mut meeting = Subject::new(device, &barriers(BARRIERS), Options::new());
    let [barrier, standard] = race([&mut || each(&mut meeting, BARRIERS), &mut std_barrier]);
    table.row("Barrier of 64", meeting.workgroups, barrier, "`std::sync::Barrier`", standard, Ratio::Speed);

    let mut pair = Subject::new(device, &ring(2, 1, false), Options::new());
    let [launch, trivial] = race([&mut || each(&mut pair, 1), &mut || dispatch(1)]);
    table.row(
        "Launch of a prepared two-operation program",
        pair.workgroups,
        launch,
        "one trivial dispatch and a read-back",
        trivial,
        Ratio::Cost,
    );
}
