//! `--set` with several values.

use serde_json::{Value, json};

use crate::support::{Finished, Scratch, coresync, finish, finish_with, project};

/// Hangs where N is more than M.
const TEXT: &str = "const N = 1\nconst M = 1\nconst RATE = 1.0\nbuffer x u8 1\nthread a notifies 8
                    for i in 0..{M}\nrecord a {i}\nend\nfor i in 0..{N}\nwait {i}\nend";

fn with(line: &str) -> Finished {
    finish_with(&mut coresync(line.split(' ')), TEXT)
}

fn each(finished: &Finished, key: &str) -> Value {
    finished.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()[key].clone()).collect()
}

#[test]
fn every_combination_has_a_result_that_names_its_values() {
    for command in ["check", "run"] {
        let finished = with(&format!("{command} - --json --set N=1..3 --set M=2,1")).expect(1, &[]);
        let sets = json!([{"N": 1, "M": 2}, {"N": 1, "M": 1}, {"N": 2, "M": 2}, {"N": 2, "M": 1}]);
        assert_eq!((each(&finished, "set"), each(&finished, "ok")), (sets, json!([false, true, true, false])));
    }
    with("check - --set N=1..4").expect(1, &["ok  <stdin> [N=1]: ", "2 of 3 failed, with N=2, N=3"]);
    with("check - --set N=2..3 --format short").expect(1, &["deadlock: ", " [N=2]\n"]);
}

#[test]
fn lists_take_floats_and_ranges_and_the_later_setting_holds() {
    let finished = with("check - --json --set RATE=0..99999 --set RATE=0.5,-2..0").expect(0, &[]);
    assert_eq!(each(&finished, "set"), json!([{"RATE": 0.5}, {"RATE": -2}, {"RATE": -1}]));
}

#[test]
fn a_schedule_among_other_files_is_checked_once() {
    let mut command = coresync(["check", "--json", "--set", "N=2,3"]);
    command.args(["tests/schedules/ring.xml", "tests/cases/ring-all-reduce.sync"]).current_dir(project(""));
    assert_eq!(each(&finish(&mut command).expect(0, &[]), "set"), json!([null, {"N": 2}, {"N": 3}]));
}

#[test]
fn a_bad_or_huge_sweep_is_refused_before_any_result() {
    let widest = format!("={}..{}", i64::MIN, i64::MAX);
    for (sets, says) in [
        ("N=3..3", "the range is empty"),
        ("N=5..2", "the range is empty"),
        ("N=1..", "FROM..TO"),
        ("N=0.5..2", "integers"),
        ("N=1..=4", "end is excluded"),
        ("N=1,,2", "a value is missing"),
        ("N=1,x", "`x` is not"),
        ("N=0..10001", "10001 combinations of values, above the limit of 10000"),
        ("N=0..101 --set M=0..100", "limit of 10000"),
        (&format!("N{widest} --set M{widest} --set RATE{widest}"), "limit of 10000"),
    ] {
        assert!(!with(&format!("check - --set {sets}")).expect(2, &[says]).stdout.contains("[N="));
    }
}

#[test]
fn a_sweep_writes_no_file_that_it_would_overwrite() {
    let scratch = Scratch::new();
    for line in ["check - --timeline out", "check - --trace out", "run - --output x=out"] {
        let with =
            |set| finish_with(coresync(line.split(' ')).args(["--set", set]).current_dir(scratch.path("")), TEXT);
        with("N=1,2").expect(2, &["2 results would overwrite"]);
        assert!(!std::fs::exists(scratch.path("out")).unwrap());
        with("N=1..2").expect(0, &[]);
        std::fs::remove_file(scratch.path("out")).unwrap();
    }
}
