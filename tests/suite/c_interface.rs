//! The shared library and its header, through a C compiler.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::c_compiler::{C99, CXX, compile, compile_and_run, library_folder};
use crate::support::{Finished, Scratch, assert_says, finish, project};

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
    assert_eq!(stderr.matches("[0]` waits for notify 0").count(), 1, "{stderr}");
}

#[test]
fn memory_stays_flat_over_a_million_operations() {
    interface("flat_memory");
}

#[test]
fn a_child_of_fork_gets_an_error() {
    interface("fork");
}

#[test]
fn work_that_never_ran_is_named_at_exit_unless_a_handler_runs_it() {
    assert_says(&interface("exit_with_work").stderr, &["2 operations never ran; `late` has the first", "interface.c:"]);
    // The handler is older than the driver, which would be gone by the time that it runs.
    let scratch = Scratch::new();
    let mut program = compile(&scratch, C99, "include", "tests/c/interface.c");
    let finished = finish(program.arg("destroy_at_exit").env("WGPU_ADAPTER_NAME", "no such adapter")).expect(0, &[]);
    assert!(!finished.stderr.contains("never ran"), "{}", finished.stderr);
}

#[test]
fn a_strict_communicator_that_is_never_destroyed_is_checked_at_exit() {
    assert_says(&interface("never_destroyed").stderr, &["error[unpaired-record]", "never destroyed"]);
}

#[test]
fn enqueueing_and_check_need_no_adapter() {
    let scratch = Scratch::new();
    let mut program = compile(&scratch, C99, "include", "tests/c/interface.c");
    finish(program.args(["no_adapter", &scratch.path("trace.json")]).env("WGPU_ADAPTER_NAME", "no such adapter"))
        .expect(0, &[]);
    assert_says(&std::fs::read_to_string(scratch.path("trace.json")).unwrap(), &["traceEvents", "race"]);
}

#[test]
fn the_library_has_a_soname() {
    finish(Command::new("readelf").arg("-d").arg(library_folder().join("libcoresync.so")))
        .expect(0, &["soname: [libcoresync.so]"]);
}

const RING: &str = "examples/c/ring_all_reduce.c";

#[test]
fn a_passing_run_in_strict_mode_prints_nothing_of_its_own() {
    let scratch = Scratch::new();
    let mut program = compile(&scratch, C99, "include", RING);
    for name in ["WAYLAND_DISPLAY", "XDG_RUNTIME_DIR", "DISPLAY"] {
        program.env_remove(name);
    }
    let finished = finish(program.env("CORESYNC_STRICT", "1")).expect(0, &["4 ranks agree"]);
    assert_eq!(finished.stderr, "");
    finish(program.env("CORESYNC_STRICT_PATIENCE_MS", "soon")).expect(1, &["whole number of milliseconds"]);
}

#[test]
fn strict_mode_ends_each_planted_bug_with_the_same_findings_on_its_lines() {
    let source = std::fs::read_to_string(project(RING)).unwrap();
    let line_of = |text: &str| source.lines().position(|line| line.contains(text)).unwrap() + 1;
    let bugs = [
        ("RecordOnThread(own->worker, left->worker, FREE)", "error[deadlock]", "WaitOnThread(own->worker, FREE"),
        ("WaitOnThread(own->worker, FULL", "error[lost-record]", "right->worker, FULL"),
        ("WaitOnThread(own->main, DONE", "error[race]", "coresync_buffer_read"),
        ("coresync_host_sync(comm)); /* the inputs", "warning[host-order]", "coresync_buffer_write"),
    ];
    for (removed, finding, guilty) in bugs {
        let lines =
            source.lines().map(|line| if line.contains(removed) { format!("if (0) {line}") } else { line.to_owned() });
        let scratch = Scratch::new();
        let mut program =
            compile(&scratch, C99, "include", &scratch.file("ring.c", lines.collect::<Vec<_>>().join("\n") + "\n"));
        let [first, second] = [(); 2].map(|()| {
            let stderr = finish(program.env("CORESYNC_STRICT", "1")).expect(1, &[finding]).stderr;
            // The program's own lines depend on which of its ranks came to hang.
            stderr.lines().filter(|line| !line.starts_with("line ")).collect::<Vec<_>>().join("\n")
        });
        assert_eq!(first, second);
        assert_says(&first, &[&format!("{} |", line_of(guilty))]);
        assert!(first.lines().count() < 50, "{first}");
    }
}

#[test]
fn the_readme_shows_what_its_c_example_prints() {
    let scratch = Scratch::new();
    let mut program = compile(&scratch, C99, "include", "examples/c/missing_wait.c");
    let printed = finish(program.env("CORESYNC_STRICT", "1")).expect(4, &["error[race]"]).stderr;
    let printed = printed.replace(&project("").display().to_string(), "");
    assert_says(&std::fs::read_to_string(project("README.md")).unwrap(), &[printed.trim_end()]);
}
