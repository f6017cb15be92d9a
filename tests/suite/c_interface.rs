//! The shared library and its header, through a C compiler.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::c_compiler::{C99, CXX, compile_and_run, library_folder};
use crate::support::{Finished, finish, project};

fn interface(test: &str) -> Finished {
    compile_and_run(C99, "include", "tests/c/interface.c", &[test]).expect(0, &[])
}

#[test]
fn the_examples_run_as_c99_and_as_cxx() {
    for language in [C99, CXX] {
        compile_and_run(language, "include", "examples/c/two_streams.c", &[]).expect(0, &["1 of 1"]);
        compile_and_run(language, "include", "examples/c/atlas_350.c", &[]).expect(0, &["received 42"]);
    }
}

#[test]
fn a_wait_of_one_millisecond_always_passes_on_a_loaded_machine() {
    struct StopOnDrop<'a>(&'a AtomicBool);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let stop = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _stop = StopOnDrop(&stop);
        for _ in 0..2 * std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| while !std::hint::black_box(&stop).load(Ordering::Relaxed) {});
        }
        compile_and_run(C99, "include", "examples/c/two_streams.c", &["1000"]).expect(0, &["1000 of 1000"]);
    });
}

#[test]
fn the_header_declares_exactly_what_the_library_exports() {
    let header = std::fs::read_to_string(project("include/coresync.h")).unwrap();
    let declarations = header.lines().filter(|line| line.starts_with(char::is_alphabetic));
    let declared: BTreeSet<_> =
        declarations.filter_map(|line| line.split_once('(')?.0.rsplit([' ', '*']).next()).collect();
    let symbols =
        finish(Command::new("nm").args(["-D", "--defined-only"]).arg(library_folder().join("libcoresync.so")))
            .expect(0, &[]);
    let exported: BTreeSet<_> = symbols.stdout.lines().filter_map(|line| line.rsplit(' ').next()).collect();
    assert_eq!(declared, exported);
}

#[test]
fn bad_arguments_get_a_code_and_a_message() {
    interface("bad_arguments");
}

#[test]
fn data_barriers_and_check_work_from_c() {
    interface("data");
}

#[test]
fn a_long_wait_is_logged_once_and_can_still_be_released() {
    let stderr = interface("long_wait").stderr;
    assert_eq!(stderr.matches("`thread0` waits for notify 0").count(), 1, "{stderr}");
}

#[test]
fn memory_stays_flat_over_a_million_operations() {
    interface("flat_memory");
}
