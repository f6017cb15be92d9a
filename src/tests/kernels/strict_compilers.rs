//! Kernels that FXC takes as they are written, but would refuse or get wrong once rewritten, without the cures.
//!
//! On DX12 these tests show that the cures work, and anywhere else that they change no result.

use super::generator::LANES;
use super::watched::translate_watched;
use super::{CORES, kernel_files, launched_for, lean, output, plain_output, translated};
use crate::exec::{Kernel, KernelOptions};
use crate::gpu::{Handoff, Launch};
use crate::report::{FindingKind, Report};
use crate::tests::support::device;
use crate::wgsl::{Form, Reader, Settings, Waves};

/// `body` leaves its result in `sum`. Each `WAIT` in it is a wait of some kind.
fn kernel(helpers: &str, body: &str) -> String {
    format!(
        "@group(0) @binding(0) var<storage, read_write> out: array<u32>;
        var<workgroup> tile: array<u32, {LANES}>;
        var<private> core: u32;
        var<private> lane: u32;
        fn turn(value: u32) -> u32 {{
            tile[lane] = value;
            workgroupBarrier();
            let other = tile[(lane + 5u) % {LANES}u];
            workgroupBarrier();
            return other * 3u + 1u;
        }}
        {helpers}
        @compute @workgroup_size({LANES})
        fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {{
            core = group.x;
            lane = index;
            var sum = lane;
            {body}
            out[core * {LANES}u + lane] = sum;
        }}"
    )
}

fn for_hlsl() -> KernelOptions {
    KernelOptions { settings: Settings { reader: Reader::Hlsl, ..Settings::default() }, ..KernelOptions::new() }
}

/// In the general, the lean, the worklist and the checked form.
fn assert_same_in_every_form(helpers: &str, body: &str) {
    let with = |wait| kernel(helpers, body).replace("WAIT", wait);
    let (barriers, notifies) = (with("core_barrier()"), with("notify_record(core_id(), 0u); notify_wait(0u, 0u)"));
    let expected = plain_output(&barriers);
    let checked = output(|out| {
        let kernel = Kernel::compile(device(), "test.wgsl", &barriers, &for_hlsl()).unwrap();
        let checked = kernel.bind(CORES, &[(0, 0, out)]).unwrap().check().unwrap();
        assert!(checked.explored && checked.is_ok(), "{}", checked.report);
    });
    for found in [barriers, notifies].iter().flat_map(|wgsl| launched_for(wgsl, Reader::Hlsl)).chain([checked]) {
        assert_eq!(found, expected);
    }
}

#[test]
fn barriers_may_depend_on_what_was_saved() {
    let helper = "fn turns(count: u32, value: u32) -> u32 {
        var moving = value;
        for (var trip = 0u; ; trip++) {
            if trip == count { return moving; }
            moving = turn(moving);
        }
        return 0u;
    }";
    let body = "var count = 0u;
        for (var round = 0; round < 3; round++) {
            count += core + 1u;
            WAIT;
            sum = turns(count, sum);
            switch round { case 1: { sum = turn(sum); } default: { sum += 7u; } }
            var left = count;
            loop { left /= 2u; if left == 2u { continue; } sum = turn(sum); continuing { break if left == 0u; } }
        }";
    assert_same_in_every_form(helper, body);
}

#[test]
fn barriers_may_follow_branches_that_only_some_lanes_take() {
    let helper = "fn odd_ones(value: u32) -> u32 { WAIT; if lane % 2u == 0u { return value; } return value + 100u; }";
    let body = "for (var round = 0u; round < 4u; round++) {
            sum = turn(sum);
            if round % 2u == 1u { sum = turn(odd_ones(sum)); }
            if lane % 3u == 0u { sum += round; }
        }
        if lane > 20u { return; }";
    assert_same_in_every_form(helper, body);
}

#[test]
fn a_loop_that_waits_may_index_vectors_matrices_and_members() {
    let helpers = "struct Rows { count: u32, rows: array<vec2u, 3> }
        var<private> kept: Rows;
        fn put(into: ptr<function, vec3u>, at: i32, value: u32) { (*into)[at] = value; }";
    let body = "var vector: vec3u;
        var matrix: mat3x3f;
        for (var at = 0; at < 3; at++) {
            WAIT;
            put(&vector, at, lane + u32(at));
            matrix[at][2 - at] = f32(at + 1);
            kept.rows[at][at & 1] = lane * u32(at + 2);
        }
        sum = dot(vector, vec3(1u, 3u, 5u)) + u32(dot(matrix * vec3(1.0, 2.0, 3.0), vec3(100.0, 1e3, 1e4)))
            + kept.rows[0].x + 7u * kept.rows[1].y + 11u * kept.rows[2].x + kept.rows[2].y;";
    assert_same_in_every_form(helpers, body);
}

#[test]
fn barriers_may_depend_on_a_uniform_load_of_an_atomic() {
    let body = "WAIT;
        if lane <= core { atomicAdd(&count, 1u); }
        let trips = workgroupUniformLoad(&count);
        for (var trip = 0u; trip < trips; trip++) { sum = turn(sum); }";
    assert_same_in_every_form("var<workgroup> count: atomic<u32>;", body);
}

/// FXC would drop the barriers between two uses of `coresync_answer`.
#[test]
fn barriers_stay_where_the_accesses_beside_them_do_not_conflict() {
    let body = "for (var round = 0u; round < 3u; round++) {
            tile[lane] = sum;
            workgroupBarrier();
            if (core + round) % 2u == 0u { sum += tile[31u - lane]; workgroupBarrier(); }
            sum += tile[(lane + 9u) % 32u];
            workgroupBarrier();
            WAIT;
        }";
    assert_same_in_every_form("", body);
}

#[test]
fn both_arms_of_a_branch_may_update_one_word_twice() {
    let helpers = "fn note(value: u32) { out[core * 32u + lane] = out[core * 32u + lane] * 31u + value; }
        fn either(value: u32) -> u32 {
            if core == 1u { note(value); note(5u); return 1u; } else { note(6u); note(value * value); return 2u; }
        }";
    let body = "WAIT;
        if core == 2u { note(1u); note(2u); } else { note(lane); note(lane * lane); }
        sum = either(lane);
        sum += out[core * 32u + lane];";
    assert_same_in_every_form(helpers, body);
}

/// A software driver runs a workgroup's lanes a few at a time, so the first of them read `out[0]` before it is set.
/// Where all run at once they agree, and the kernel ends.
#[test]
fn lanes_that_part_before_a_barrier_neither_hang_nor_pass() {
    for (leaves, wait) in [("==", "if i % 2u == 0u { core_barrier(); }"), ("!=", "core_barrier();")] {
        let wgsl = format!(
            "@group(0) @binding(0) var<storage, read_write> out: array<atomic<u32>>;
            @compute @workgroup_size(64) fn main() {{
                for (var i = 0u; i < 4u; i++) {{
                    workgroupBarrier();
                    {wait}
                    let seen = atomicLoad(&out[0]);
                    atomicStore(&out[0], 1u);
                    if i == 0u {{ atomicOr(&out[1], 1u << seen); }}
                    if seen {leaves} 0u {{ break; }}
                }}
            }}"
        );
        let kernel = Kernel::compile(device(), "part.wgsl", &wgsl, &for_hlsl().handoff(Handoff::NextDispatch)).unwrap();
        for launch in [Launch::new(), Launch::new().seed(1)] {
            let mut report = Report::default();
            let seen =
                output(|out| report = kernel.bind(1, &[(0, 0, out)]).unwrap().launch_with(launch).unwrap().report)[1];
            assert_eq!(report.has(FindingKind::Race), seen == 3, "{report}");
            assert!(report.findings().iter().all(|finding| matches!(finding.lines()[..], [4] | [5])), "{report}");
        }
    }
}

/// How often the kernel's own code has its lanes agree.
fn agreements(body: &str) -> usize {
    translated(&kernel("", body), &lean()).0.hlsl.matches("= coresync_agree(").count()
}

#[test]
fn lanes_agree_only_on_what_decides_a_barrier_and_is_not_evident() {
    assert_eq!(agreements("core_barrier(); if lane < core { sum += 1u; }"), 0);
    // Whether to run the block.
    assert_eq!(agreements("core_barrier(); sum = turn(sum);"), 1);
    assert_eq!(agreements("core_barrier(); for (var step = 16u; step > 0u; step /= 2u) { sum = turn(sum); }"), 1);
    assert_eq!(agreements("core_barrier(); for (var step = core; step > 0u; step /= 2u) { sum = turn(sum); }"), 2);
    // Lane 0 must not decide for the others.
    assert_eq!(agreements("core_barrier(); if lane < 3u { if core == 99u { sum = turn(sum); } }"), 0);
}

#[test]
fn one_lane_keeps_its_fences_and_waits_for_nobody() {
    let wgsl = "@group(0) @binding(0) var<storage, read_write> out: u32;
        @compute @workgroup_size(1) fn main() { out += 1u; core_barrier(); out += 1u; }";
    let hlsl = translated(wgsl, &for_hlsl().handoff(Handoff::SameDispatch)).0.hlsl;
    assert_eq!(hlsl.matches("DeviceMemoryBarrier()").count(), 3);
    // naga's own, after it has zeroed the workgroup's memory.
    assert_eq!(hlsl.matches("GroupSync").count(), 1);
}

#[test]
fn the_kernels_of_the_cases_the_examples_and_the_selftest_translate_in_the_other_forms() {
    for path in kernel_files() {
        let wgsl = std::fs::read_to_string(&path).unwrap();
        let mut options = for_hlsl().notifies(2).constant("DEGREE", 2.0).constant("ROUNDS", 2.0);
        options.settings.ignore_unknown_constants = true;
        let in_form = |form, waves| KernelOptions {
            settings: Settings { form, waves, ..options.settings.clone() },
            ..options.clone()
        };
        let waves = Some(Waves { grid: [5, 4, 3], size: 7 });
        translated(&wgsl, &in_form(Form::Worklist, waves));
        if translated(&wgsl, &in_form(Form::General, waves)).1.allows_the_lean_form() {
            translated(&wgsl, &in_form(Form::Lean, None));
        }
        translate_watched(&wgsl, &options.settings);
    }
}
