//! The sizes that `check` chooses stand for all.

use coresync::FindingKind;
use coresync::formats::msccl::Call;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use super::notation::plan;
use super::{check, check_with};
use crate::property::for_all;
use crate::support::assert_says;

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
