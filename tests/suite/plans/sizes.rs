//! The sizes that `check` chooses stand for all.

use coresync::formats::msccl::{Call, Schedule};
use coresync::{FindingKind, Options};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::notation::plan;
use super::{check, check_with, lines, text};
use crate::property::for_all;
use crate::support::{assert_says, launch};

#[test]
fn a_fault_that_needs_some_size_is_found() {
    let faults: [(&[&str], FindingKind); 6] = [
        // The consumer awaits only the first round.
        (&["pipeline 1024: copy i0 > s0 run=0/4, sem_release", "sem_acquire; copy s0 > o0"], FindingKind::Race),
        (&["pipeline 1024x8: copy i0 > s0, sem_release", "sem_acquire; copy s0 > o0"], FindingKind::Race),
        // Half of a chunk is not always its first two quarters.
        (&["copy i0 > s0 run=1/2", "copy s0 > o0 run=1/4"], FindingKind::Race),
        (&["pipeline 1048576: sem_release", "pipeline 1000000: sem_acquire"], FindingKind::Deadlock),
        (&["pipeline 1048576: sem_release id=1", "pipeline 1000000: sem_acquire id=1"], FindingKind::Deadlock),
        (&[&format!("{} pipeline 64: sem_acquire", "sem_release;".repeat(9))], FindingKind::Deadlock),
    ];
    for (blocks, kind) in faults {
        let report = check(&plan("test", blocks));
        assert!(report.has(kind), "{blocks:?}\n{report}");
    }
}

/// An allgather of `chunks` for each rank, whose puts a group of `runs` blocks does in pipelines.
fn piped_allgather(chunks: u32, runs: u32, pipeline: &str) -> Value {
    let put = |run| {
        format!(
            "copy i0 > or size={chunks} run={run}/{runs}; pipeline {pipeline}: put i0 > Or size={chunks} run={run}/{runs}"
        )
    };
    let blocks: Vec<_> = (0..runs).map(put).collect();
    let mut plan = plan("allgather", &blocks.iter().map(String::as_str).collect::<Vec<_>>());
    for (rank, gpu) in (0..).zip(plan["gpus"].as_array_mut().unwrap()) {
        (gpu["input_chunks"], gpu["output_chunks"]) = (json!(chunks), json!(2 * chunks));
        for block in gpu["threadblocks"].as_array_mut().unwrap() {
            for operand in ["/ops/0/dst_buff/0/index", "/ops/1/ops/0/dst_buff/0/index"] {
                *block.pointer_mut(operand).unwrap() = json!(rank * chunks);
            }
        }
    }
    plan
}

#[test]
fn a_pipeline_with_too_few_chunks_is_named() {
    assert!(check(&piped_allgather(16, 1, "65536x16")).findings().is_empty());
    for (chunks, runs, pipeline) in [(16, 1, "65536x15"), (8, 7, "65536x1"), (1, 1, "64x0")] {
        let report = check(&piped_allgather(chunks, runs, pipeline)).to_string();
        assert_says(&report, &["error[wrong-result]", "this ends before its operands do: raise `num_chunks`"]);
    }

    // Rank 1's put is cut short, and so is its own copy, for which no pipeline is to blame.
    let mut plan = piped_allgather(16, 1, "65536x16");
    let own = &mut plan["gpus"][1]["threadblocks"][0]["ops"];
    own[1]["iter_context"]["num_chunks"] = json!(15);
    (own[0]["src_buff"][0]["size"], own[0]["dst_buff"][0]["size"]) = (json!(15), json!(15));
    let (report, text) = (check(&plan), text(&plan));
    let [local, remote] = report.findings() else { panic!("{report}") };
    let pipeline = text.lines().enumerate().filter(|(_, line)| line.contains("\"pipeline\"")).last().unwrap().0;
    assert_eq!((local.labels().len(), remote.labels()[1].line() as usize), (1, pipeline + 1), "{report}");
}

#[test]
fn a_short_pipeline_that_writes_scratch_is_only_suspected() {
    let staged = |chunks| {
        let block = format!("copy i0 > or; pipeline 64x{chunks}: put i0 > S0; signal; wait; copy s0 > op");
        check(&plan("allgather", &[&block]))
    };
    assert!(staged(1).findings().is_empty());
    assert_says(&staged(0).to_string(), &["error[wrong-result]", "this may be the cause"]);
}

#[test]
fn a_launch_points_at_a_short_pipeline() {
    let plan = piped_allgather(2, 1, "16x1");
    let program = Schedule::parse("plan.json", &text(&plan)).unwrap().lower(Call::new()).unwrap();
    let report = launch(&program, Options::new()).report;
    assert!(report.has(FindingKind::WrongResult), "{report}");
    assert_eq!(lines(&plan, &report), [r#""name": "pipeline""#], "{report}");
}

#[test]
fn a_pipeline_fails_if_it_is_too_short_at_any_size_in_its_range() {
    let range = (1..30u32, 0..30u32);
    for_all(200, (1..12u32, 1..4u32, select(&[16, 48, 112, 256][..]), 1..10u32, range), |case| {
        let (chunks, runs, unit, pipeline_chunks, (least, more)) = case;
        let (mut plan, step) = (piped_allgather(chunks, runs, &format!("{unit}x{pipeline_chunks}")), 32 * chunks);
        (plan["min_message_size"], plan["max_message_size"]) = (json!(least * step), json!((least + more) * step));
        let passes_at = |units: u32| check_with(&plan, Call::new().size((units * step).into())).is_ok();
        prop_assert_eq!(check(&plan).is_ok(), (least..=least + more).all(passes_at));
        Ok(())
    });
}

#[test]
fn a_range_that_holds_no_whole_chunks_is_not_explored() {
    let mut plan = plan("test", &["copy i0 > o0 run=0/2"]);
    (plan["min_message_size"], plan["max_message_size"]) = (json!(40), json!(60));
    assert_says(&check(&plan).to_string(), &["warning[not-explored]", "64 bytes was checked instead"]);
}

#[test]
fn a_size_that_is_left_out_is_named() {
    let with_credit = |credit: u32| {
        let mut plan = plan("test", &["pipeline 64: sem_acquire id=1"]);
        (0..2).for_each(|rank| plan["gpus"][rank]["semaphores"][1]["init_value"] = json!(credit));
        check(&plan)
    };
    assert!(with_credit(1000).has(FindingKind::Deadlock));
    assert_says(&with_credit(10_000_000).to_string(), &["warning[not-explored]", "`--size 1280000192`"]);
}

#[test]
fn a_size_too_large_to_check_is_invalid_unless_it_makes_no_difference() {
    let mut grouped = plan("test", &["copy i0 > o0 run=0/2"]);
    grouped["min_message_size"] = json!(1u64 << 40);
    assert_says(&check(&grouped).to_string(), &["error[invalid]", "\"min_message_size\""]);
    assert!(check_with(&plan("test", &["copy i0 > o0"]), Call::new().size(1 << 40)).findings().is_empty());
}

#[test]
fn scratch_of_a_fixed_size_wraps_at_large_sizes() {
    let blocks = ["copy i0 > or; pipeline 1048576: put i0 > S0, signal", "pipeline 1048576: wait, copy s0 > op"];
    let mut plan = plan("allgather", &blocks);
    plan["reuse_resources"] = json!(true);
    assert!(check(&plan).findings().is_empty() && check_with(&plan, Call::new().size(32 << 20)).findings().is_empty());
    assert_says(&check_with(&plan, Call::new().size(34 << 20)).to_string(), &["error[race]", "round = 16"]);

    let covered = Schedule::parse("plan.json", &text(&plan)).unwrap().describe_check(Call::new()).unwrap();
    assert_says(&covered, &["above 16 MiB scratch wraps"]);
    plan["max_message_size"] = json!(34 << 20);
    assert_says(&check(&plan).to_string(), &["warning[not-explored]", "`--size 35651584`"]);
}

#[test]
fn an_operand_of_several_chunks_wraps_sooner() {
    let blocks = [
        "pipeline 1048576x2: copy i0 > s0 size=2, sem_release",
        "pipeline 1048576x2: sem_acquire, copy s0 > o0 size=2",
    ];
    let mut plan = plan("test", &blocks);
    (plan["protocol"], plan["reuse_resources"]) = (json!("Simple"), json!(true));
    for (mebibytes, wraps) in [(16u64, false), (17, true)] {
        plan["max_message_size"] = json!(mebibytes << 20);
        assert_eq!(check_with(&plan, Call::new().size(mebibytes << 20)).has(FindingKind::Race), wraps);
        assert_eq!(check(&plan).has(FindingKind::NotExplored), wraps);
    }
}

#[test]
fn packets_stay_within_scratch_of_a_fixed_size() {
    let mut plan = plan("test", &["cpkt i0 > s3"]);
    plan["reuse_resources"] = json!(true);
    assert!(check_with(&plan, Call::new().size(16 << 20)).findings().is_empty());
    assert_says(&check_with(&plan, Call::new().size(17 << 20)).to_string(), &["error[invalid]", "passes the end"]);
}

/// A producer and a consumer of scratch, each with a group, a pipeline, or both.
fn hand_over() -> impl Strategy<Value = [String; 2]> {
    let side = |(from, to): (&'static str, &'static str), forms: &'static [&'static str]| {
        let operand = (0..2u32, 1..3u32, 0..12u32, 1..5u32);
        (select(forms), operand, select(&[32, 48, 64][..]), 1..3u32).prop_map(
            move |(form, (index, size, run, runs), unit, chunks)| {
                let [from, to] = [from, to].map(|area| format!("{area}{}", if area == "s" { index } else { 0 }));
                let copy = format!("copy {from} > {to} size={size} run={}/{runs}", run % runs);
                form.replace("COPY", &copy).replace("LOOP", &format!("pipeline {unit}x{chunks}"))
            },
        )
    };
    let producers = &["COPY", "COPY; sem_release", "LOOP: COPY, sem_release", "sem_release; LOOP: COPY, sem_release"];
    let consumers = &["COPY", "sem_acquire; COPY", "LOOP: sem_acquire, COPY", "LOOP: sem_acquire; COPY"];
    (side(("i", "s"), producers), side(("s", "o"), consumers)).prop_map(Into::into)
}

#[test]
fn a_plan_that_passes_does_so_at_every_size() {
    for_all(300, hand_over(), |[producer, consumer]| {
        let plan = plan("test", &[&producer, &consumer]);
        let report = check(&plan);
        for units in (1..=60).filter(|_| report.is_ok()) {
            let report = check_with(&plan, Call::new().size(32 * units));
            prop_assert!(report.is_ok(), "at {}\n{report}", 32 * units);
        }
        Ok(())
    });
}
