//! Counter hops against notify hops, and what an asynchronous copy costs.

use coresync::{Device, Handoff, Launch, Options, Program};

use crate::harness::{Ratio, Subject, Table, parse, race};
use crate::signals::{FEW, THREADS, ring};

const HOPS: usize = 1 << 17;

/// As `ring`, with a counter for each thread. A waiter either takes its token or awaits a running total.
fn counter_ring(threads: usize, hops: usize, takes: bool) -> Program {
    let mut builder = Program::builder();
    let ids: Vec<_> =
        (0..threads).map(|at| (builder.thread(&format!("t{at}"), 0), builder.counter(&format!("c{at}"), 0))).collect();
    for hop in 0..hops {
        let ((from, _), (to, counter)) = (ids[hop % threads], ids[(hop + 1) % threads]);
        builder.on(from).add(counter, 1);
        match takes {
            true => builder.on(to).take(counter, 1, 0),
            false => builder.on(to).await_at_least(counter, (hop / threads + 1) as u32, 0),
        };
    }
    builder.build().unwrap()
}

pub fn measure(device: &Device, table: &mut Table) {
    let each = |subject: &mut Subject, count: usize| subject.launch(Launch::new()) / count as f64;
    let mut rows = vec![("ring of 64".to_owned(), THREADS, HOPS, Options::new().workgroups(1))];
    for &handoff in device.adapter().handoffs() {
        let hops = if handoff == Handoff::SameDispatch { HOPS / 8 } else { FEW };
        rows.push((format!("2 threads, `{handoff}`"), 2, hops, Options::new().workgroups(2).handoff(handoff)));
    }
    for (name, threads, hops, options) in rows {
        let programs =
            [counter_ring(threads, hops, true), counter_ring(threads, hops, false), ring(threads, hops, false)];
        let [mut take, mut wait, mut notify] = programs.map(|program| Subject::new(device, &program, options));
        let [taken, awaited, notified] =
            race([&mut || each(&mut take, hops), &mut || each(&mut wait, hops), &mut || each(&mut notify, hops)]);
        for (verb, figure) in [("take", taken), ("await", awaited)] {
            table.row(
                &format!("Hop by `add` and `{verb}`, {name}"),
                notify.workgroups,
                figure,
                "a notify hop",
                notified,
                Ratio::Cost,
            );
        }
    }

    let copies = |copy: &str| {
        let text = format!(
            "buffer x u32 8 = 0\ncounter c\nthread t\nrepeat {FEW}\ncopy x[0..4] x[4..8] {copy}\ntake c 1\nend"
        );
        Subject::new(device, &parse(&text), Options::new())
    };
    let [mut late, mut plain] = ["async c", "\nadd c 1"].map(copies);
    let [own, theirs] = race([&mut || each(&mut late, FEW), &mut || each(&mut plain, FEW)]);
    table.row("Asynchronous copy, awaited at once", late.workgroups, own, "a plain copy", theirs, Ratio::Cost);
}
