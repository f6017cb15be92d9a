//! Counters and asynchronous copies: what `interleavings` and the cases do not show.

use std::collections::BTreeSet;

use coresync::formats::sync;
use coresync::{FindingKind, Launch, Options, Report, Severity, ThreadState};

use crate::support::{assert_says, device, kinds, launch, mappings, only, parse};

fn check(text: &str) -> Report {
    coresync::check(&parse(text)).report
}

#[test]
fn a_mistake_is_refused_with_its_cause() {
    let mistakes = [
        ("counter c = 16777216", "passes the limit of 16777215"),
        ("counter c = -1", "from 0 to 16777215"),
        ("counter c\ncounter c", "already a counter named `c`"),
        ("counter space\nadd spaec 1", "did you mean `space`?"),
        ("counter c\nadd c", "the number is missing"),
        ("counter c\nadd c 1 timeout 5", "unexpected `timeout`"),
        ("counter c\ntake c 1 exactly", "unknown option `exactly`"),
        ("counter c\nawait c 16777216", "passes the limit"),
        ("buffer x u8 2\ncopy x[0] x[1] async", "the counter is missing"),
        ("counter c\nbuffer x u8 3\ncopy x[0..2] x[1..3] async c", "overlap"),
        ("counter c\nthread b\nbuffer x u8 2 private a\ncopy x[0] x[1] async c", "private to `a`"),
        ("counter c\nawait c exactly 1", "the number comes before `exactly`"),
        ("counter c\nwait c 1", "`await` or `take`"),
        ("counter c\nfill c 1", "is a counter, not a buffer"),
        ("buffer x u8 1\nadd x 1", "is a buffer, not a counter"),
        ("profile atlas-a3\ncounter c", "has no counters"),
    ];
    for (text, says) in mistakes {
        let report = sync::parse("a.sync", &format!("thread a\n{text}"), &[]).unwrap_err().into_report();
        assert_says(only(&report).message(), &[says]);
        assert_eq!(only(&report).lines(), [1 + text.lines().count() as u32], "{text}");
    }
}

#[test]
fn a_copy_is_no_thread_of_the_users() {
    let program = parse(
        "buffer x u8 2 private a = 1 2\nbuffer y u8 1\ncounter c\nthread a\ncopy x[0] x[1] async c\ncopy x[0..0] x[1..1] async c
         barrier y\nthread b\nbarrier y\nawait c 2\nexpect x = 2",
    );
    assert_eq!((program.thread_count(), program.operation_count()), (2, 5));
    assert!(coresync::check(&program).report.findings().is_empty());
    for options in mappings(&[1, 64]) {
        let outcome = launch(&program, options);
        assert!(outcome.is_ok(), "{}", outcome.report);
        assert_eq!((outcome.threads.len(), outcome.stats.operations), (2, 5));
    }
}

#[test]
fn a_copy_lands_late_and_a_seed_varies_when() {
    let program = parse(
        "buffer source u32 1 = 1\nbuffer other u32 1 = 7\nbuffer out u32 2 = 0\ncounter c\nthread a
         copy out[0] source async c\nfill source 2\ncopy out[1] source async c\ncopy out[1] other async c",
    );
    let mut prepared = device().prepare(&program).unwrap();
    let mut result = |launch| {
        assert!(prepared.launch_with(launch).unwrap().is_ok());
        prepared.read(program.buffer::<u32>("out").unwrap()).unwrap()
    };
    assert_eq!(result(Launch::new())[0], 2);
    let seeded: Vec<_> = (0..64).map(|seed| result(Launch::new().seed(seed))).collect();
    assert_eq!(seeded.iter().collect::<BTreeSet<_>>().len(), 4, "{seeded:?}");
    assert!((0..8).all(|seed| result(Launch::new().seed(seed)) == seeded[seed as usize]));
}

#[test]
fn a_missing_wait_on_a_copy_shows_some_signals_away() {
    let relay = |wait: &str| {
        parse(&format!(
            "buffer source u32 1 = 1\nbuffer inbox u32 1 = 0\nbuffer out u32 1\ncounter landed
             thread t0\ncopy inbox source async landed\n{wait}\nrecord t1 0
             for t in 1..3\nthread t{{t}} notifies 1\nwait 0\nrecord t{{t + 1}} 0\nend
             thread t3 notifies 1\nwait 0\ncopy out inbox\nexpect out = 1"
        ))
    };
    for options in mappings(&[1, 2, 4]) {
        assert_eq!(only(&launch(&relay(""), options).report).kind(), FindingKind::WrongResult, "{options:?}");
        assert!(launch(&relay("await landed 1"), options).is_ok(), "{options:?}");
    }
}

#[test]
fn a_wait_for_the_wrong_copy_shows() {
    for (awaited, read) in [(0, 1), (1, 0), (0, 0)] {
        let program = parse(&format!(
            "buffer source u32 1 = 1\nbuffer tiles u32 2 = 0\nbuffer out u32 1\ncounter c0\ncounter c1
             thread loader\ncopy tiles[0] source async c0\ncopy tiles[1] source async c1
             thread user\ntake c{awaited} 1\ncopy out tiles[{read}]\ntake c{} 1\nexpect out = 1",
            1 - awaited
        ));
        for options in mappings(&[1, 2]) {
            assert_eq!(launch(&program, options).is_ok(), awaited == read, "{awaited}, {read}, {options:?}");
        }
    }
}

#[test]
fn more_copies_in_flight_than_a_dispatch_has_fuel_for_all_land() {
    let program = parse(
        "const N = 40000\nbuffer source u32 1 = 1\nbuffer out u32 {N} = 0\ncounter c
         thread a\nfor i in 0..{N}\ncopy out[{i}] source async c\nend\nthread b\nawait c {N}\nexpect out = 1",
    );
    assert!(mappings(&[1, 2]).into_iter().all(|options| launch(&program, options).is_ok()));
}

#[test]
fn a_hang_gives_the_value_what_is_awaited_and_who_could_add() {
    let hangs = [
        (
            "thread a\nadd c 2\nthread b\nawait c 4",
            &["to reach 4 (it is 3)", "no thread can add to it any more", "`a` last added"][..],
        ),
        ("thread a\ntake c 5\nadd c 2", &["to reach 5 (it is 1)", "it can come to 3 at most", "`a` could add 2"]),
        ("thread a\nadd c 2\nawait c 2 exactly", &["to be exactly 2 (it is 3)", "past that value"]),
        ("thread a\nadd c 2\nawait c 2 exactly\nset c 0", &["past that value", "`a` last added"]),
        (
            "counter d\nthread a\ntake c 1\nadd d 1\nthread b\nawait d 1\ntake c 1\nadd c 1",
            &["only threads that wait for it could still add", "`a` last took from it", "give back"],
        ),
        ("thread a\ntake c 1\ntake c 1\ncopy x[0] x[1] async c", &["must add ahead of the wait"]),
        (
            "counter d\nthread a\nset d 1\ntake d 1\nadd c 1\nthread b\nawait c 2\ntake d 1\nadd d 1",
            &["`a` last took from it", "give back"],
        ),
        ("thread a\nadd c 1\nset c 0\nawait c 2", &["if the `set` has wiped out an early `add`"]),
        ("thread a\nset c 2\nthread b\nawait c 3", &["`a` last set it", "add what is missing"]),
        ("thread a\nawait c 2\ncopy x[0] x[1] async c", &["a cycle of waits", "held up by `a`", "`a` could add 1"]),
        (
            "thread a\ndelay 9\nadd c 1\nthread b\ntake c 2 timeout 5",
            &["`b` timed out after 5 ms", "`a` is still asleep"],
        ),
        (
            "for t in 0..50\nthread t{t}\nawait c {t + 2}\nadd c 1\nend",
            &["`t0` waits for counter `c` to reach 2", "stuck behind"],
        ),
    ];
    for (threads, says) in hangs {
        let program = parse(&format!("buffer x u8 2 = 0\ncounter c = 1\n{threads}"));
        let checked = coresync::check(&program).report;
        only(&checked);
        assert_says(&checked.to_string(), says);
        for options in mappings(&[1, 64]) {
            let outcome = launch(&program, options);
            assert_eq!(outcome.report.to_string(), checked.to_string(), "{options:?}");
            assert!(outcome.threads.iter().any(|thread| thread.state == ThreadState::Waiting));
        }
    }
}

#[test]
fn a_signal_that_is_not_enough_does_not_restart_a_timeout() {
    let program = parse("counter c\nthread a\nrepeat 3\ndelay 4\nadd c 1\nend\nthread b\nawait c 3 timeout 10");
    assert_eq!(only(&coresync::check(&program).report).kind(), FindingKind::Timeout);
    for options in mappings(&[1, 2]) {
        let outcome = launch(&program, options);
        assert_eq!((only(&outcome.report).kind(), outcome.stats.device_clock_ms), (FindingKind::Timeout, 10));
    }
}

#[test]
fn passing_the_largest_value_is_invalid() {
    let text = |extra| format!("buffer x u8 2 = 0\ncounter c = 16777213\nthread a\nadd c 2\n{extra}\nawait c 16777215");
    assert!(check(&text("")).findings().is_empty() && launch(&parse(&text("")), Options::new()).is_ok());
    for extra in ["add c 1", "copy x[0] x[1] async c"] {
        for report in [check(&text(extra)), launch(&parse(&text(extra)), Options::new()).report] {
            assert_eq!((only(&report).kind(), only(&report).lines()), (FindingKind::Invalid, vec![5]));
            assert_says(only(&report).message(), &["past its largest value, 16777215"]);
        }
    }
}

#[test]
fn a_wait_is_ordered_only_after_what_it_cannot_pass_without() {
    let text = |wait: &str, read: &str| {
        format!(
            "buffer x u8 3 = 0\nbuffer out u8 1\ncounter go\ncounter c\nthread first\nfill x[2] 1\nadd go 1
             for t in 0..2\nthread t{{t}}\nawait go 1\nfill x[{{t}}] 1\nadd c 1\nend\nthread reader\n{wait}\ncopy out {read}"
        )
    };
    for (wait, read, races) in [
        ("take c 1", "x[0]", true),
        ("take c 1", "x[1]", true),
        ("take c 1", "x[2]", false),
        ("take c 2", "x[0]", false),
    ] {
        assert_eq!(check(&text(wait, read)).has(FindingKind::Race), races, "{wait}, {read}");
    }
}

fn under_a_lock(threads: u32, rounds: u32, permits: u32) -> String {
    format!(
        "buffer x u8 1 = 0\ncounter lock = {permits}\nfor t in 0..{threads}\nthread t{{t}}\nrepeat {rounds}
         take lock 1\nreduce sum x x\nadd lock 1\nend\nend"
    )
}

#[test]
fn a_search_shows_its_interleaving_or_says_that_it_met_its_bound() {
    let locked = coresync::check(&parse(&under_a_lock(4, 6, 1)));
    assert!(locked.explored && locked.report.findings().is_empty(), "{}", locked.report);
    assert_says(
        &check(&under_a_lock(3, 2, 2)).to_string(),
        &["error[race]", "in this interleaving", "takes 1 from counter `lock`, leaving 0"],
    );

    let bounded = coresync::check(&parse(&under_a_lock(40, 4, 1)));
    assert_eq!((bounded.explored, only(&bounded.report).kind()), (false, FindingKind::NotExplored));
}

#[test]
fn unrelated_locks_are_searched_one_after_another() {
    // Neither a group's threads nor its two locks need be declared side by side.
    for group_of_thread in ["t / 3", "t % 50"] {
        let text = |open: i32| {
            format!(
                "for lock in 0..100\ncounter lock{{lock}} = {{1 + (lock == {open})}}\nend\nbuffer x u8 100 = 0\ncounter done
                 for t in 0..150\nthread t{{t}}\nfor turn in 0..4\nconst lock = {{{group_of_thread} + turn % 2 * 50}}
                 take lock{{lock}} 1\nfill x[{{lock}}] 1\nadd lock{{lock}} 1\nend\nadd done 1\nend
                 thread last\nawait done 150\nfill x 2"
            )
        };
        let report = check(&text(-1));
        assert!(report.findings().is_empty(), "{report}");
        assert_says(only(&check(&text(87))).message(), &["`x[87]`"]);
    }
}

#[test]
fn a_search_that_has_met_its_bound_points_at_the_contested_counter() {
    let ordered = "counter flag\nthread first\nset flag 1\nawait flag 1 exactly\nset flag 0\n".to_owned();
    let report = check(&(ordered + &under_a_lock(40, 4, 1)));
    assert_eq!((only(&report).kind(), only(&report).lines()), (FindingKind::NotExplored, vec![11]));
}

#[test]
fn a_race_tells_two_copies_of_one_thread_apart() {
    let report = check("buffer x u8 2 = 0\ncounter c\nthread a\nrepeat 2\ncopy x[0] x[1] async c\nend\nawait c 2");
    assert_says(only(&report).message(), &["an async copy of `a` writes and another writes `x[0]`", "the second is"]);
}

#[test]
fn a_fault_of_every_interleaving_is_found_although_the_search_has_met_its_bound() {
    let leak = under_a_lock(2_000, 4, 1) + "\nthread leaker\ntake lock 1";
    assert!(check(&leak).has(FindingKind::Deadlock));
    let beside = "\nbuffer z u8 1\ncounter done\nfor t in 0..2\nthread late{t}\nawait done 1\nfill z 1\nend";
    let report = check(&(under_a_lock(300, 4, 1) + "\nadd done 1" + beside));
    assert!(report.has(FindingKind::Race) && report.has(FindingKind::NotExplored), "{report}");
}

#[test]
fn the_help_for_a_race_is_nothing_that_the_program_does_already() {
    let hand_over = |credit: &str, write: &str, give_back: &str| {
        check(&format!(
            "buffer x u8 3 = 0\ncounter c\ncounter free = 2\nthread a\nfor i in 0..3\n{credit}\n{write}\nend
             thread b\nfor i in 0..3\nawait c {{i + 1}}\ncopy x[2] x[0]\n{give_back}\nend"
        ))
    };
    for write in ["copy x[0] x[1] async c\nawait c {i + 1}", "fill x[0] 1\nadd c 1"] {
        assert_says(&hand_over("", write, "").to_string(), &["hand `x` back", "and `a` waits for that"]);
        assert_says(&hand_over("take free 1", write, "add free 1").to_string(), &["start it lower than 2"]);
    }
}

#[test]
fn a_timeout_that_depends_on_who_wins_is_not_passed_over() {
    let text = |timeout| {
        format!(
            "counter lock = 1\nthread a\ntake lock 1 timeout {timeout}\nadd lock 1\nthread b\ntake lock 1\ndelay 9\nadd lock 1"
        )
    };
    assert_eq!(kinds(&check(&text(5)), Severity::Warning), ["not-explored"].into());
    assert!(check(&text(9)).findings().is_empty());
}

#[test]
fn the_pictures_show_counters_and_the_interleaving_that_fails() {
    let checked = coresync::check(&parse(
        "buffer x u8 2 = 0\ncounter c\nthread reader\nawait c 1\nset c 0\nawait c 1\nthread writer\nadd c 1\ncopy x[0] x[1] async c",
    ));
    for picture in [checked.timeline().unwrap(), checked.trace().unwrap().to_string()] {
        assert_says(
            &picture,
            &["add 1", "c \u{2265} 1", "c = 0", "start copy", "async copy 1 of writer", "stuck", "deadlock"],
        );
    }
}

#[test]
fn no_arrow_leads_to_an_add_that_would_not_help() {
    let waits_for = |wait: &str| {
        let text = format!("counter c = 2\ncounter d\nthread a\n{wait}\nadd d 1\nthread b\nawait d 1\nadd c 1");
        coresync::check(&parse(&text)).trace().unwrap().to_string().matches(r#""name":"waits for""#).count()
    };
    assert_eq!(waits_for("await c 3 exactly"), 2 * waits_for("await c 1 exactly"));
    assert!(waits_for("await c 1 exactly") > 0);
}
