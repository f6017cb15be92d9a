//! MSCCL++ plans.

mod notation;
mod sizes;

use coresync::formats::msccl::{Call, Placement, Runtime, Schedule};
use coresync::{ElementType, Error, FindingKind, Operator, Report, Severity};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

use self::notation::plan;
use crate::property::for_all;
use crate::support::{assert_says, coresync, finish_with, kinds, launch, mappings, only};

fn text(plan: &Value) -> String {
    serde_json::to_string_pretty(plan).unwrap()
}

fn check_with(plan: &Value, call: Call) -> Report {
    Schedule::parse("plan.json", &text(plan))
        .and_then(|schedule| schedule.check(call))
        .map_or_else(Error::into_report, |checked| checked.report)
}

fn check(plan: &Value) -> Report {
    check_with(plan, Call::new())
}

/// The lines of a finding's labels, trimmed.
fn lines(plan: &Value, report: &Report) -> Vec<String> {
    let text = text(plan);
    let all: Vec<_> = text.lines().collect();
    report.findings()[0]
        .labels()
        .iter()
        .map(|label| all[label.line() as usize - 1].trim().trim_end_matches(',').to_owned())
        .collect()
}

/// Between them they have every operation.
const RIGHT: [(&str, &[&str]); 17] = [
    ("allgather", &["rlxsignal; rlxwait; put i0 > Or; nop; copy i0 > or; signal; wait"]),
    ("allgather", &["get I0 > op; copy i0 > or"]),
    ("allgather", &["copy i0 > s0; pwsf s0 > Or port; copy i0 > s0; copy s0 > or; wait port"]),
    ("allgather", &["copy i0 > s0; put s0 > S1 port; flush port; copy s0 > or; signal; wait; copy s1 > op"]),
    ("allgather", &["copy i0 > or; ppkt i0 > S0", "upkt s0 > op"]),
    ("allgather", &["cpkt i0 > s0; rppkt s0 > S1 port; upkt s0 > or; upkt s1 > op"]),
    ("allgather", &["cpkt i0 > s0; ppkt s0 > S1 port", "upkt s0 > or; upkt s1 > op"]),
    ("allgather", &["cpkt i0 > sr; gstorepkt sr > wr; upkt s0 > o0 size=2"]),
    ("allgather", &["gstore i0 > wr; signal; wait; copy s0 > o0 size=2"]),
    (
        "allgather",
        &[
            "put i0 > S0 port run=0/2; barrier",
            "put i0 > S0 port run=1/2; barrier; signal port; wait port; copy s0 > op; copy i0 > or",
        ],
    ),
    ("allreduce", &["rres ir Ir > or Or"]),
    ("allreduce", &["put ip > S0; signal; wait; res ir s0 > or Or"]),
    (
        "allreduce",
        &[
            "pipeline 64: copy i0 > s0, copy i1 > s1, signal, wait, glres wr > wr, signal id=1, sem_release",
            "pipeline 64: sem_acquire, wait id=1, copy s0 > o0, copy s1 > o1",
        ],
    ),
    ("allreduce", &["ppkt ip > S0; respkt ir s0 > or S1; upkt s1 > op"]),
    ("allreduce", &["ppkt ip > S0; recspkt ir s0 > s6 s2 S1; upkt s2 > or; upkt s1 > op"]),
    (
        "reducescatter",
        &[
            "ppkt ip > S0 run=0/3; ppkt ip > S0 run=1/3",
            "ppkt ip > S0 run=2/3; repkt ir s0 > s4; recpkt ir s0 > s5 s1; upkt s1 > o0",
        ],
    ),
    ("reducescatter", &["pws ip > S0 port; wait port; re s0 ir > s1; rre ir Ir > s2; copy s1 > o0"]),
];

#[test]
fn a_right_plan_is_proved_and_runs() {
    for (collective, blocks) in RIGHT {
        let plan = plan(collective, blocks);
        assert!(check(&plan).findings().is_empty(), "{blocks:?}\n{}", check(&plan));
        let schedule = Schedule::parse("plan.json", &text(&plan)).unwrap();
        let calls = [Call::new(), Call::new().size(500).element_type(ElementType::U8).operator(Operator::Max)];
        for (call, options) in calls.into_iter().cycle().zip(mappings(&[1, 3, 64])) {
            let report = launch(&schedule.lower(call).unwrap(), options).report;
            assert!(report.findings().is_empty(), "{blocks:?}, {options:?}\n{report}");
        }
    }
}

#[test]
fn a_fault_is_found_on_its_lines() {
    let faults: [(&[&str], &str, &[&str], &str); 17] = [
        (&["put i0 > S0; copy s0 > o0"], "race", &["put", "copy"], "chunk 0 of rank"),
        // A port reads its source until a flush, and two ports have no order.
        (&["put i0 > S0 port; copy i1 > i0"], "race", &["put", "copy"], "port 0 for rank"),
        (
            &["put i0 > S0 port; signal port id=1; wait port id=1; copy s0 > o0"],
            "race",
            &["put", "copy"],
            "operation 3",
        ),
        (&["put i0 > S0 port", "signal port; wait port; copy s0 > o0"], "race", &["put", "copy"], "block 1"),
        (&["put i0 > S0; rlxsignal; wait; copy s0 > o0"], "race", &["put", "copy"], "relaxed"),
        (&["put i0 > S0; signal; rlxwait; rlxsignal; wait; copy s0 > o0"], "race", &["put", "copy"], "relaxed"),
        (&["ppkt i0 > S1; upkt s1 > o0", "copy i0 > s3"], "race", &["ppkt", "copy"], "chunk 3"),
        (&["copy i0 > o0 run=0/2", "re i0 i1 > o0 run=1/3"], "race", &["copy", "re"], "at `--size"),
        (
            &["pipeline 64: copy i0 > s0, sem_release", "sem_acquire; re s0 i0 > o0"],
            "race",
            &["copy", "re"],
            "round = 1",
        ),
        (&["wait; signal"], "deadlock", &["wait", "signal"], "a signal on memory channel 0 from rank 1"),
        (&["signal; wait id=1"], "deadlock", &["wait"], "no operation provides it"),
        (&["pipeline 64: sem_acquire id=1"], "deadlock", &["sem_acquire"], "it needs 2 in all, and only 1 can come"),
        (&["barrier of=3", "barrier of=3"], "deadlock", &["barrier"], "it needs 3 in all, and only 2 can come"),
        (&["ppkt i0 > S0; upkt s0 > o0 size=2"], "deadlock", &["upkt"], "packet chunk 1"),
        (&["signal; signal; wait"], "unpaired-record", &["signal"], "leaves a signal on memory channel 0 of rank"),
        (&["copy i0 > i1", "barrier of=1", "barrier of=1"], "invalid", &["barrier"], "more use it"),
        (&["copy s0 > s1 size=2"], "invalid", &["copy"], "overlap in part"),
    ];
    for (blocks, kind, names, says) in faults {
        let plan = plan("test", blocks);
        let report = check(&plan);
        assert_eq!(kinds(&report, Severity::Error), [kind].into(), "{blocks:?}\n{report}");
        assert_says(&report.to_string(), &[says]);
        let lines = lines(&plan, &report);
        assert!(names.iter().all(|name| lines.contains(&format!("\"name\": \"{name}\""))), "{blocks:?}\n{report}");
    }
}

#[test]
fn a_relaxed_signal_orders_reads() {
    assert!(check(&plan("test", &["copy i0 > o0; rlxsignal; rlxwait; put i1 > I0"])).findings().is_empty());
}

#[test]
fn a_wrong_result_is_proved_and_shows_in_a_run() {
    let faults: [(&str, &[&str], &str); 6] = [
        ("allreduce", &["rres ir > or Or"], "is missing input chunk 0 of rank 1"),
        ("allreduce", &["rres ir Ir Ir > or Or"], "of rank 1 twice"),
        ("allgather", &["copy i0 > or; put i0 > Or run=0/2"], "part of output chunk 1 of rank 0"),
        ("allgather", &["ppkt i0 > S0; upkt s0 > or; copy s0 > op"], "wrongly holds"),
        ("allgather", &["cpkt i0 > s0; copy i0 > s0; upkt s0 > or; put i0 > Or"], "wrongly holds another part"),
        ("allreduce", &["ppkt ip > S0; upkt s0 > or; copy ip > op"], "]: output chunk 0 of rank 0 is missing"),
    ];
    for (collective, blocks, says) in faults {
        let plan = plan(collective, blocks);
        assert_says(&check(&plan).to_string(), &["error[wrong-result]", says]);
        let program = Schedule::parse("plan.json", &text(&plan)).unwrap().lower(Call::new()).unwrap();
        assert!(launch(&program, coresync::Options::new()).report.has(FindingKind::WrongResult));
    }
}

#[test]
fn blocks_that_take_turns_in_any_order_are_not_called_proved() {
    let turn = |source| format!("sem_acquire id=1; copy {source} > or; sem_release id=1");
    let report = check(&plan("allgather", &[&format!("{}; put i0 > Or", turn("i0")), &turn("i0")]));
    assert_says(only(&report).message(), &["one interleaving only"]);
}

#[test]
fn a_misspelt_collective_is_not_called_proved() {
    for (name, meant) in [("all_reduce", "`allreduce`"), ("AllGahter", "`allgather`"), ("all2all", "`alltoall`")] {
        let plan = plan(name, &["copy i0 > o0"]);
        let program = Schedule::parse("plan.json", &text(&plan)).unwrap().lower(Call::new()).unwrap();
        for report in [check(&plan), launch(&program, coresync::Options::new()).report] {
            assert_eq!(only(&report).kind(), FindingKind::NotExplored);
            assert_says(only(&report).message(), &[name, meant]);
            assert!(lines(&plan, &report)[0].starts_with("\"collective\""));
        }
    }
    for name in ["sendrecv", "test", "reduce", "broadcast", "gather", "alltoallv", "all_to_all_v", "alltoallw"] {
        assert!(check(&plan(name, &["copy i0 > o0"])).findings().is_empty(), "{name}");
    }
}

#[test]
fn the_pictures_name_the_rank_of_a_peers_buffer_only() {
    let text = text(&plan("allgather", &["copy i0 > or; put i0 > Or"]));
    let svg = Schedule::parse("plan.json", &text).unwrap().check(Call::new()).unwrap().timeline().unwrap();
    assert_says(&svg, &["0: copy output[0] \u{2190} input", "1: copy rank 1 output[0] \u{2190} input"]);
}

#[test]
fn a_lost_term_points_at_the_sum() {
    let plan = plan("allreduce", &["re ir ir > s0; put s0 > Or; copy s0 > or"]);
    assert_eq!(lines(&plan, &check(&plan)).iter().filter(|line| line.ends_with("\"re\"")).count(), 1);
}

#[test]
fn a_run_gives_every_block_of_a_group_some_elements() {
    let runs = (0..8).map(|run| format!("rres ir {} > or Or run={run}/8", if run == 7 { "" } else { "Ir" }));
    let text = text(&plan("allreduce", &[&runs.collect::<Vec<_>>().join(";")]));
    let run =
        |call| launch(&Schedule::parse("plan.json", &text).unwrap().lower(call).unwrap(), coresync::Options::new());
    for element_type in [ElementType::F32, ElementType::U8] {
        for operator in [Operator::Sum, Operator::Max] {
            assert!(
                run(Call::new().element_type(element_type).operator(operator)).report.has(FindingKind::WrongResult)
            );
        }
    }
    assert_says(&run(Call::new().size(128)).report.to_string(), &["warning[not-explored]", "`--size 256`"]);
}

#[test]
fn a_cycle_through_ports_names_only_blocks() {
    let report = check(&plan("test", &["wait port; signal port"]));
    assert!(!report.to_string().contains("port 0 for") && only(&report).notes().is_empty(), "{report}");
}

#[test]
fn plain_chunks_that_are_cut_over_packets_are_not_explored() {
    let with = |copy: &str| check(&plan("test", &["cpkt i0 > s1", copy]));
    assert!(with("copy i0 > s2 run=0/4").has(FindingKind::NotExplored));
    assert!(with("copy i0 > s0 size=2 run=0/4; copy i0 > s4 run=0/4").findings().is_empty());
    assert!(
        check_with(&plan("test", &["cpkt i0 > s1", "copy i0 > s3; copy i0 > o0 run=0/2"]), Call::new().size(32))
            .has(FindingKind::Race)
    );
}

#[test]
fn a_malformed_plan_is_refused_on_its_line() {
    let many = |count: usize, one: Value| json!(vec![one; count]);
    let block = "/gpus/1/threadblocks/0";
    let mistakes = [
        ("/protocol", json!("LL128"), "unknown protocol", "\"protocol\""),
        ("/inplace", json!(1), "expected `true` or `false` for `inplace`", "\"inplace\""),
        ("/gpus", json!([]), "no gpu", "\"gpus\""),
        ("/gpus/1/id", json!(0), "must be its position, 1", "\"id\": 0"),
        (
            "/gpus/1/output_chunks",
            json!(3),
            "`output_chunks` is 3, but allgather of 2 chunks needs 2",
            "\"output_chunks\"",
        ),
        ("/gpus/1/scratch_chunks", json!(1u64 << 40), "a whole number from 0 to", "\"scratch_chunks\""),
        ("/gpus/1", json!({"inputChunks": 1}), "v0.7 or earlier", "\"inputChunks\""),
        ("/gpus/1/channels/2", json!({"channel_type": "switch", "buff": "s"}), "`buff` for `buffer_type`", "\"buff\""),
        ("/gpus/1/channels/0/connected_to/1", json!(2), "the plan has 2 ranks", "2"),
        ("~/channels/0/channel_ids", many(17, json!(0)), "limit of 16 channels", "\"channel_ids\""),
        ("~/remote_buffer_refs/0/remote_buffer_ids/0", json!(3), "rank 1 has 3 remote buffers", "3"),
        ("~/ops", many(65, json!({"name": "nop"})), "limit of 64", "\"ops\""),
        ("~/ops/0/name", json!("glre"), "unknown operation `glre`", "\"name\""),
        ("~/ops/0/channel_ids", many(9, json!(0)), "limit of 8", "\"channel_ids\""),
        ("~/ops/0/channel_ids/0", json!(2), "the block has 2 memory channels", "2"),
        ("~/ops/0", json!({"name": "barrier", "barrier_id": 16}), "from 0 to 15", "\"barrier_id\""),
        ("~/ops/0", json!({"name": "wait"}), "`channel_type` is missing", "{"),
        ("~/ops/2/dst_buff/0/index", json!(2), "rank 0's output has 2 chunks", "\"index\""),
        ("~/ops/2/dst_buff/0/size", json!(0), "the sizes differ", "\"size\""),
        ("~/ops/2/dst_buff/0", json!({"type": "o"}), "must be remote", "{"),
    ];
    for (pointer, value, says, line) in mistakes {
        let mut plan = plan(RIGHT[0].0, RIGHT[0].1);
        *plan.pointer_mut(&pointer.replace('~', block)).unwrap() = value;
        let report = check(&plan);
        assert_eq!(only(&report).kind(), FindingKind::Invalid);
        assert_says(only(&report).message(), &[says]);
        assert!(lines(&plan, &report)[0].starts_with(line), "{report}");
    }

    let deep = "[".repeat(1_000_000);
    for (text, says, line) in
        [("", "malformed", 1), ("{\n\"name\": 1,\n}", "malformed", 3), ("[]", "not a list", 1), (&deep, "nesting", 1)]
    {
        let report = Schedule::parse("plan.json", text).unwrap_err().into_report();
        assert_says(only(&report).message(), &[says]);
        assert_eq!(only(&report).lines(), [line]);
    }
}

#[test]
fn a_call_that_the_plan_cannot_serve_is_refused() {
    let plan = plan("allgather", &["pipeline 16: copy i0 > or, put i0 > Or"]);
    let calls = [
        (Call::new().runtime(Runtime::Rccl), "only for XML"),
        (Call::new().root(0), "only for XML"),
        (Call::new().placement(Placement::InPlace), "runs only out of place"),
        (Call::new().size(31), "the least is 32 bytes"),
        (Call::new().size(1 << 30), "passes the limit of 7000000 operations"),
        (Call::new().size(u64::MAX), "passes the limit of 4294967295 pieces of 16 bytes"),
    ];
    for (call, says) in calls {
        assert_says(only(&check_with(&plan, call)).message(), &[says]);
    }
}

#[test]
fn a_plan_can_be_piped_in() {
    let text = text(&plan(RIGHT[12].0, RIGHT[12].1));
    finish_with(&mut coresync(["check", "-"]), &text)
        .expect(0, &["allreduce on 2 ranks, out of place, 32 bytes and 448 bytes"]);
    finish_with(&mut coresync(["run", "-", "--size", "1K", "--dtype", "bf16"]), &text).expect(0, &["1 KiB of bf16"]);
}

#[test]
fn the_json_gives_the_sizes_that_were_covered() {
    let text = text(&plan("test", &["copy i0 > o0 run=0/2", "copy i1 > o1 run=0/3"]));
    let printed: Value =
        serde_json::from_str(&finish_with(&mut coresync(["check", "-", "--json"]), &text).stdout).unwrap();
    assert_says(printed["covered"].as_str().unwrap(), &["on 2 ranks", "11 sizes from 32 bytes to 352 bytes"]);
}

fn pointers(value: &Value, at: &str) -> Vec<String> {
    let children: Vec<_> = match value {
        Value::Array(list) => list.iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect(),
        Value::Object(object) => object.iter().map(|(key, child)| (key.clone(), child)).collect(),
        _ => Vec::new(),
    };
    children
        .into_iter()
        .flat_map(|(key, child)| pointers(child, &format!("{at}/{key}")))
        .chain([at.to_owned()])
        .collect()
}

#[test]
fn mutated_plans_get_an_answer_and_those_that_pass_run() {
    let values = [json!(0), json!(1), json!(1), json!(2), json!(3), json!(u32::MAX), json!(-1), json!([]), json!(null)];
    let words = ["i", "o", "s", "port", "nop", "wait", "rlxsignal", "put", "ppkt", "re", "flush", "sem_acquire"]
        .map(Value::from);
    let changes = proptest::collection::vec((any::<Index>(), select(values.to_vec()), select(words.to_vec())), 1..3);
    for_all(1_500, (select(&RIGHT[..]), changes), |((collective, blocks), changes)| {
        let mut plan = plan(collective, blocks);
        for (place, number, word) in changes {
            let pointer = place.get(&pointers(&plan, "")).clone();
            let value = plan.pointer_mut(&pointer).unwrap();
            *value = if value.is_string() { word } else { number };
        }
        if check(&plan).is_ok() {
            let program = Schedule::parse("plan.json", &text(&plan))?.lower(Call::new())?;
            let report = launch(&program, coresync::Options::new()).report;
            prop_assert!(report.is_ok(), "{report}");
        }
        Ok(())
    });
}
