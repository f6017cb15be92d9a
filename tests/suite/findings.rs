//! Findings lead to the fix: loop values, counts, ranges and help.

use coresync::formats::msccl::{Call, Schedule};
use coresync::hcomm::Communicator;
use coresync::{Finding, FindingKind, Options, Profile, Program, Report, ThreadEngine, check};

use crate::schedules::{without_runtime, xml};
use crate::streams::fault;
use crate::support::{assert_says, device, launch, only, parse};

fn report(text: &str) -> Report {
    check(&parse(text)).report
}

fn labels(finding: &Finding) -> Vec<(u32, &str)> {
    finding.labels().iter().map(|label| (label.line(), label.text())).collect()
}

fn of_kind(text: &str, kind: FindingKind) -> Finding {
    let report = report(text);
    report.findings().iter().find(|finding| finding.kind() == kind).unwrap_or_else(|| panic!("{report}")).clone()
}

fn help(text: &str, kind: FindingKind) -> String {
    of_kind(text, kind).help().unwrap().to_owned()
}

#[test]
fn a_credit_skipped_once_is_found_by_its_counts_and_its_trip() {
    let text = "buffer slot f32 4
        buffer out f32 4
        thread prod notifies 1
        for t in 0..100
          fill slot {t}
          record cons 0
          wait 0
        end
        thread cons notifies 1
        for t in 0..100
          wait 0
          copy out slot
          repeat {1 - 1/(1+(t-37)*(t-37))}
            record prod 0
          end
        end";
    for found in [report(text), launch(&parse(text), Options::new()).report] {
        let finding = only(&found);
        assert_says(finding.message(), &["notify 0 of `prod` has 100 waits but 99 records"]);
        assert!(!finding.message().contains("cycle") && finding.notes()[0].contains("also form a cycle"));
        let expected = [
            (7, "`prod` waits here, with t = 37"),
            (14, "`cons` last recorded it here, with t = 36"),
            (14, "`cons` would next record here, with t = 38"),
            (11, "`cons` waits here, with t = 38"),
        ];
        assert_eq!(labels(finding), expected);
        assert_says(finding.help().unwrap(), &["add the missing record"]);
    }
    assert!(report(&text.replace("{1 - 1/(1+(t-37)*(t-37))}", "1")).findings().is_empty());
}

#[test]
fn a_missing_trailing_barrier_is_a_race_across_iterations() {
    let text = "profile neuroncore-v3 lnc 2
        buffer scratch f32 8
        for p in 0..2
        buffer tile{p} f32 4 private core{p}
        thread core{p}
        for i in 0..2
          fill scratch[{p*4}..{p*4+4}] {i}
          barrier scratch
          copy tile{p} scratch[{(1-p)*4}..{(1-p)*4+4}]
          # end of the iteration
        end
        end";
    let found = report(text);
    let finding = only(&found);
    assert_says(finding.message(), &["`core1` reads and `core0` writes `scratch[0..4]`,", "across iterations"]);
    let expected = [(7, "`core0` writes here, with p = 0, i = 1"), (9, "`core1` reads here, with p = 1, i = 0")];
    assert_eq!(labels(finding), expected);
    assert_says(finding.help().unwrap(), &["barrier on `scratch` at the end of each iteration"]);
    assert!(report(&text.replace("# end of the iteration", "barrier scratch")).findings().is_empty());
}

#[test]
fn help_keeps_to_the_profile() {
    let race = |profile: &str, a: &str, b: &str| {
        let text = format!("profile {profile}\nbuffer x f32 4\nthread a {a}\nfill x 1\nthread b {b}\nfill x 2");
        help(&text, FindingKind::Race)
    };
    for (profile, notifies, barriers) in [
        ("generic", true, true),
        ("atlas-a3", true, false),
        ("atlas-350", true, false),
        ("atlas-training", false, false),
        ("neuroncore-v3", false, true),
    ] {
        let help = race(profile, "", "");
        assert_eq!((help.contains("record"), help.contains("barrier")), (notifies, barriers), "{profile}: {help}");
    }
    assert_says(&race("atlas-350", "", "engine cpu-ts"), &["only `a` may wait"]);
    assert_says(&race("atlas-350", "engine cpu-ts", "engine cpu-ts"), &["only an `aicpu-ts` thread may wait"]);

    let late = "profile atlas-350\nthread a notifies 1\nwait 0\nthread b\ndelay 2000000\nrecord a 0";
    assert!(!help(late, FindingKind::Timeout).contains("raise"));
    let twice = "profile atlas-350\nthread a notifies 1\nwait 0\nthread b engine cpu-ts\nrecord a 0\nrecord a 0";
    assert_says(&help(twice, FindingKind::LostRecord), &["may not wait"]);
}

#[test]
fn help_does_not_advise_what_the_code_does() {
    let early = "buffer x u8 1\nthread a\nrecord b 0\nfill x 1\nrecord b 0\nthread b notifies 1\nwait 0\nfill x 2";
    assert_says(&help(early, FindingKind::Race), &["on line 7 takes an earlier record than the one on line 5"]);
    let apart = "buffer x u8 1\nthread a\nfill x 1\nbarrier x cores a\nthread b\nbarrier x cores b\nfill x 2";
    assert_says(&help(apart, FindingKind::Race), &["only its members"]);
    let unordered = "buffer x u8 2\nthread a\nfill x[0] 1\nthread b\ncopy x[1] x[0]";
    assert_says(&help(unordered, FindingKind::UninitialisedRead), &["the write that it races with"]);
    let early_credit =
        "thread a notifies 1\nrecord b 0\nwait 0\nrecord b 0\nthread b notifies 1\nrecord a 0\nwait 0\nwait 0";
    assert_says(&help(early_credit, FindingKind::LostRecord), &["after its own wait"]);
}

#[test]
fn a_race_gives_the_range_and_the_trips_of_its_first_instance() {
    let text = "buffer x u8 8\nfor p in 0..2\nthread t{p}\nfor i in 3..8\nfill x[{i}] 1\nend\nend";
    let finding = of_kind(text, FindingKind::Race);
    assert_eq!(finding.message(), "`t0` writes and `t1` writes `x[3]`, with no order between them");
    assert_eq!(
        labels(&finding),
        [(5, "`t1` writes here, with p = 1, i = 3"), (5, "`t0` writes here, with p = 0, i = 3")]
    );
}

#[test]
fn loops_of_every_form_give_their_values() {
    let text = "thread a notifies 1
        for skipped in 0..3
          if {0}
            delay 1
          end
        end
        for i in -2..0
          repeat 3
            for j in 5..7
              if {i == -1 && j == 6}
                wait 0
              end
            end
          end
        end";
    assert_eq!(labels(only(&report(text))), [(11, "`a` waits here, with i = -1, j = 6, in repeat 1 of 3")]);
    let after = "thread a notifies 1\nfor i in 0..2\ndelay 1\nend\nwait 0";
    assert_eq!(labels(only(&report(after))), [(5, "`a` waits here")]);
    let wrong = parse("buffer x u8 3 = 0 0 1\nthread t\nfor i in 0..3\nexpect x[{i}] = 0\nend");
    assert_eq!(labels(only(&launch(&wrong, Options::new()).report)), [(4, "this does not hold, with i = 2")]);
}

#[test]
fn every_trip_of_a_nest_has_its_own_values() {
    // The middle loop's bounds change now and then, and the inner loop is skipped in some trips.
    let trips = (0..5).flat_map(|i| (i / 2..3).filter(move |j| i + j != 3).flat_map(move |j| [(i, j, 0), (i, j, 1)]));
    for (i, j, k) in trips {
        let text = format!(
            "thread a notifies 1\nfor i in 0..5\nfor j in {{i / 2}}..3\nif {{i + j != 3}}\nfor k in 0..2
             if {{i == {i} && j == {j} && k == {k}}}\nwait 0\nend\nend\nend\nend\nend"
        );
        assert_eq!(only(&report(&text)).labels()[0].text(), format!("`a` waits here, with i = {i}, j = {j}, k = {k}"));
    }
}

#[test]
fn a_true_cycle_says_that_its_counts_agree() {
    let text = "thread a notifies 1\nwait 0\nrecord b 0\nthread b notifies 1\nwait 0\nrecord a 0";
    let finding = of_kind(text, FindingKind::Deadlock);
    assert_says(finding.message(), &["a cycle of waits"]);
    assert_says(&finding.notes()[0], &["the counts agree", "notify 0 of `b` has 1 wait and 1 record"]);
    let spare = of_kind(&format!("{text}\nrecord a 0"), FindingKind::Deadlock);
    assert_says(spare.message(), &["notify 0 of `a` has 1 wait but 2 records"]);
}

#[test]
fn the_builder_and_streams_give_counts() {
    let mut builder = Program::builder();
    let (a, b) = (builder.thread("a", 1), builder.thread("b", 0));
    builder.on(a).wait(0, 0).wait(0, 0).wait(0, 0);
    builder.on(b).record(a, 0);
    assert_says(only(&check(&builder.build().unwrap()).report).message(), &["has 3 waits but 1 record"]);

    let communicator = Communicator::new(device(), Profile::Generic).unwrap();
    let thread = communicator.acquire(ThreadEngine::AicpuTs, 1).unwrap();
    thread.wait(0, 1).unwrap();
    assert_says(fault(thread.synchronize(), FindingKind::Timeout).message(), &["has 1 wait but 0 records"]);
}

#[test]
fn a_schedule_counts_the_messages_of_all_slots() {
    let (send, receive) = ("s i0 i0", "r i0 s0");
    let lines = ["gpu", "tb 1 1", send, receive, receive, send, receive, "gpu", "tb 0 0", send, receive, receive, send];
    let text = xml("coll='custom' nchunksperloop='1' inplace='1'", &lines);
    let found = without_runtime(Schedule::parse("test.xml", &text).unwrap().check(Call::new()).unwrap().report);
    let counts = "rank 0 tb 0 waits 3 times for a message from rank 1 on channel 0, but that is provided 2 times";
    assert_says(only(&found).message(), &[counts]);
    assert!(!found.to_string().contains("notif"), "{found}");
}

#[test]
fn a_race_within_an_iteration_is_not_said_to_be_across_them() {
    let text = "buffer x f32 4 = 0\nbuffer y f32 4\nthread a\nfor i in 0..4\nfill x 1\nend\nthread b\nfor i in 0..4\ncopy y x\nend";
    let report = report(text);
    assert!(report.has(FindingKind::Race) && !report.to_string().contains("iteration"), "{report}");
}

#[test]
fn a_wait_that_comes_after_the_access_is_pointed_out() {
    let text = "buffer x f32 4 = 0\nbuffer y f32 4\nthread a\nrecord b 0\nfill x 1\nrecord b 1\n\
                thread b notifies 2\nwait 0\ncopy y x\nwait 1";
    let report = report(text);
    assert_says(&report.to_string(), &["the wait of `b` on line 10: move that wait before"]);
}
