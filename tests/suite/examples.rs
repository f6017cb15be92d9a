//! Every example checks its own result, so running it is the test.

#[path = "../../examples/breadth_first_search.rs"]
mod breadth_first_search;
#[path = "../../examples/forgotten_barrier.rs"]
mod forgotten_barrier;
#[path = "../../examples/frame_loop.rs"]
mod frame_loop;
#[path = "../../examples/hang.rs"]
mod hang;
#[path = "../../examples/heat_stencil.rs"]
mod heat_stencil;
#[path = "../../examples/nki_halves.rs"]
mod nki_halves;
#[path = "../../examples/pipeline.rs"]
mod pipeline;
#[path = "../../examples/ring_all_reduce.rs"]
mod ring_all_reduce;
#[path = "../../examples/two_halves.rs"]
mod two_halves;
#[path = "../../examples/two_streams.rs"]
mod two_streams;

use crate::support::{coresync, finish, project};

macro_rules! run_examples {
    ($($name:ident),+) => {$(
        #[test]
        fn $name() {
            $name::main().unwrap();
        }
    )+};
}

run_examples!(
    breadth_first_search,
    forgotten_barrier,
    heat_stencil,
    pipeline,
    frame_loop,
    hang,
    nki_halves,
    ring_all_reduce,
    two_halves,
    two_streams
);

#[test]
fn sync_files() {
    finish(coresync(["run"]).arg(project("examples/ring-all-reduce.sync"))).expect(0, &["8 threads", " workgroups, "]);
    finish(coresync(["check"]).arg(project("examples/mailbox-race.sync"))).expect(1, &["error[race]"]);
}
