//! Lanes that return before their core's last call. `src/tests/kernels` has random kernels with such lanes.

use coresync::FindingKind;

use crate::kernels::{assert_passes, outcomes, wgsl};
use crate::support::{assert_says, only};

#[test]
fn the_lanes_that_remain_carry_the_core_in_every_shape() {
    for [x, y, z] in [[2, 1, 1], [1, 5, 1], [7, 2, 2], [12, 1, 1], [16, 1, 1], [8, 8, 1], [100, 1, 1]] {
        let lanes = x * y * z;
        // Lane 0 goes before the first call, and the others in four rounds. The last lane stays to the end.
        let source = format!(
            "@group(0) @binding(0) var<storage, read_write> data: array<u32>;
            var<workgroup> tile: array<u32, {lanes}>;
            @compute @workgroup_size({x}, {y}, {z}) fn main(@builtin(local_invocation_index) lane: u32) {{
                let mine = core_id() * {lanes} + lane;
                tile[lane] = 1000;
                if lane == 0 {{ return; }}
                let one = data[60000] + 1;
                var total = 0u;
                for (var round = 0u; round < 5; round += one) {{
                    core_barrier();
                    total += tile[0] + one;
                    data[mine] = total;
                    for (var trip = 0u; trip < lane % 4 + 1; trip++) {{
                        if trip == lane % 4 && trip == round && lane != {lanes} - 1 {{ return; }}
                    }}
                }}
                notify_record((core_id() + 1) % 3, one);
                notify_wait(one, 0);
                data[mine] += 7;
            }}"
        );
        let of_lane = |lane| match lane {
            0 => 0,
            _ if lane == lanes - 1 => 5012,
            _ => (lane % 4 + 1) * 1001,
        };
        let expected: String = (0..lanes).map(|lane| format!(" {}", of_lane(lane))).collect();
        assert_passes(&source, &format!("cores 3 notifies 2\nexpect data[0..{}] ={}", 3 * lanes, expected.repeat(3)));
    }
}

/// The lanes that have returned fill whole vectors of Mesa 22, which must pass as many barriers as the others.
#[test]
fn a_barrier_before_the_return_does_not_count_in_the_loops_after_it() {
    let body = "for (var round = 0u; round < 3; round++) {
            if round == data[9000] + 2 { core_barrier(); }
            data[id.x] += 1;
            storageBarrier();
        }
        if lane > 2 { return; }
        for (var round = 0u; round < 9; round++) {
            if round % 4 == data[9000] + 3 { core_barrier(); }
            data[id.x] += 1;
        }
        core_barrier();
        data[id.x] += 100;";
    assert_passes(&wgsl("", body), "cores 3\nexpect data[16..19] = 112\nexpect data[19..32] = 3");
}

#[test]
fn the_other_arm_of_a_guard_may_call() {
    let work = "let next = data[(id.x + 1) % 40]; core_barrier(); data[id.x] = next + 1;";
    for body in [
        format!("if id.x >= 40 {{ return; }} else {{ {work} }}"),
        format!("if id.x < 40 {{ {work} }} else {{ return; }}"),
    ] {
        assert_passes(&wgsl("", &body), "cores 3\nexpect data[0..40] = 1\nexpect data[40..48] = 0");
    }
}

#[test]
fn a_call_acts_once_whichever_lanes_make_it() {
    let body = "if lane < core_id() * 5 { return; }
        if core_id() > 0 { notify_wait(0, 0); }
        if lane == 15 { data[0] = data[0] * 10 + core_id() + 1; }
        if core_id() < 3 { notify_record(core_id() + 1, 0); }";
    for outcome in outcomes(&wgsl("", body), "cores 4 notifies 1\nexpect data[0] = 1234") {
        assert_eq!((outcome.is_ok(), outcome.stats.operations), (true, 6), "{}", outcome.report);
    }
}

#[test]
fn a_core_has_returned_where_its_last_lanes_did() {
    let body = "for (var round = 0; round < 3; round++) {
        if round == 1 && core_id() == 2 { return; }
        if lane < 9 { return; }
        core_barrier();
        }";
    for outcome in outcomes(&wgsl("", body), "cores 3") {
        let finding = only(&outcome.report);
        assert_eq!((finding.kind(), finding.lines()), (FindingKind::Deadlock, vec![5, 7]), "{finding}");
    }
    for outcome in outcomes(&wgsl("", "if id.x >= 20 { return; }\ncore_barrier();"), "cores 3") {
        assert_eq!(only(&outcome.report).lines(), [4, 5]);
        assert_says(&outcome.report.to_string(), &["deadlock", "core 2 returned without arriving"]);
    }
}

#[test]
fn a_core_that_runs_out_of_fuel_keeps_its_returned_lanes_out() {
    let body = "data[id.x] += 1;
        if lane % 3 == 0 { return; }
        for (var round = 0; round < 3000; round++) { notify_record(core_id(), 0); notify_wait(0, 0); data[id.x] += 1; }";
    assert_passes(&wgsl("", body), "cores 1 notifies 1\nexpect data[0..4] = 1 3001 3001 1");
}
