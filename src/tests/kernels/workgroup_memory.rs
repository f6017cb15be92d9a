//! Which workgroup variables are saved.

use super::rewritten;
use crate::exec::KernelOptions;

/// A kernel of 8 x 8 lanes that runs `start`, and then `step` in a time loop.
fn kernel(declarations: &str, start: &str, step: &str) -> String {
    format!(
        "@group(0) @binding(0) var<storage, read_write> out: array<u32>;
        @group(0) @binding(1) var<storage> data: array<u32>;
        {declarations}
        @compute @workgroup_size(8, 8)
        fn main(@builtin(local_invocation_index) lane: u32, @builtin(local_invocation_id) lid: vec3u) {{
            {start}
            while out[99] != 0u {{
                {step}
                core_barrier();
            }}
        }}"
    )
}

/// Of workgroup memory: how many more words are saved than with the same variables in buffers.
fn saved_words(wgsl: &str) -> u64 {
    let all = |wgsl: &str| rewritten(wgsl, &KernelOptions::new().notifies(1)).2.saved_words;
    let mut in_buffers = wgsl.replace("override", "const").replace("workgroupUniformLoad(&", "(");
    for binding in 0..wgsl.matches("var<workgroup>").count() {
        let buffer = format!("@group(1) @binding({binding}) var<storage, read_write>");
        in_buffers = in_buffers.replacen("var<workgroup>", &buffer, 1);
    }
    all(wgsl) - all(&in_buffers)
}

/// Nothing is saved for `dead`, but something is after any one of the `near_misses`, which replace a piece of it.
#[track_caller]
fn assert_dead(dead: &str, near_misses: &[(&str, &str)]) {
    assert_eq!(saved_words(dead), 0, "{dead}");
    for (right, wrong) in near_misses {
        assert!(dead.contains(right), "{right}");
        assert_ne!(saved_words(&dead.replacen(right, wrong, 1)), 0, "with `{wrong}` for `{right}` in {dead}");
    }
}

const ROW: &str = "var<workgroup> tile: array<u32, 64>;";
const BARRIER: &str = "workgroupBarrier();";
const FILL: &str = "tile[lane] = data[lane];";

#[test]
fn a_tile_that_each_step_fills_is_dead() {
    let step = format!("{FILL} {BARRIER} out[lane] = tile[63u - lane] + tile[data[lane]];");
    let near_misses = [
        (BARRIER, ""),
        (BARRIER, "storageBarrier();"),
        (BARRIER, "subgroupBarrier();"),
        (BARRIER, "core_barrier();"),
        (BARRIER, "workgroupBarrier(); notify_record(0u, 0u);"),
        (BARRIER, "workgroupBarrier(); if data[0] > 0u { notify_wait(0u, 0u); }"),
        (BARRIER, "if data[0] > 0u { workgroupBarrier(); }"),
        (BARRIER, "if lane < 63u { workgroupBarrier(); }"),
        (BARRIER, "if data[lane] > 0u { workgroupBarrier(); } else { workgroupBarrier(); }"),
        (FILL, "if lane != 17u { tile[lane] = 1u; } else if data[0] > 0u { tile[lane] = 2u; }"),
        (FILL, "if data[lane] > 0u { tile[lane] = 1u; }"),
        (FILL, "if core_id() == 0u { tile[lane] = 1u; }"),
        (FILL, "tile[lane] += 1u;"),
        (FILL, "tile[data[lane]] = 1u;"),
        (FILL, "tile[lane + 1u] = 1u;"),
        (FILL, "tile[(lane + core_id()) % 32u] = 1u;"),
        (FILL, "for (var i = 0u; out[0] > i; i++) { tile[lane] = 1u; }"),
    ];
    assert_dead(&kernel(ROW, "", &step), &near_misses);
}

#[test]
fn a_tile_that_is_used_on_one_side_of_the_calls_is_dead() {
    let once = format!("{FILL} {BARRIER} out[lane] = tile[data[lane]];");
    assert_dead(&kernel(ROW, &once, "out[lane]++;"), &[("out[lane]++;", "out[lane] += tile[7];")]);
    // It is still zero at the call.
    let late =
        format!("core_barrier(); tile[lane] += 1u; {BARRIER} out[lane] = tile[0]; if data[0] < 9u {{ return; }}");
    assert_dead(&kernel(ROW, "", &late.replace("if data[0] < 9u", "if true")), &[("if true", "if data[0] < 9u")]);
}

#[test]
fn a_lane_may_read_its_own_store_at_once() {
    let step = "tile[lane ^ 5u] = data[lane]; out[lane] = tile[lane ^ 5u];";
    assert_dead(
        &kernel(ROW, "", step),
        &[("= tile[lane ^ 5u]", "= tile[lane]"), ("= tile[lane ^ 5u]", "= tile[data[0]]")],
    );
}

#[test]
fn lanes_that_return_early_overwrite_nothing() {
    let step = format!("if data[lane] == 0u {{ return; }} {FILL} out[lane] = tile[lane];");
    assert_dead(
        &kernel(ROW, "", &step),
        &[("= tile[lane]", "= tile[0]"), ("out[lane] = tile[lane]", "workgroupBarrier(); out[lane] = tile[0]")],
    );
    let last_words = kernel(ROW, "if lane == 0u { tile[0] = 1u; return; } core_barrier(); out[lane] = tile[0];", "");
    assert_ne!(saved_words(&last_words), 0);
}

#[test]
fn all_ways_through_a_branch_may_overwrite() {
    let read = format!("{BARRIER} out[lane] = tile[63u - lane];");
    let either = format!("if data[lane] > 0u && lane < 70u {{ {FILL} }} else {{ tile[lane] = 0u; }} {read}");
    assert_dead(&kernel(ROW, "", &either), &[("tile[lane] = 0u;", ""), ("tile[lane] = 0u;", "tile[lane ^ 1u] = 0u;")]);
    let cases = format!("switch data[lane] {{ case 1u, 2u {{ {FILL} }} default {{ tile[lane] = 0u; }} }} {read}");
    assert_dead(&kernel(ROW, "", &cases), &[(FILL, ""), ("default {", "default { if data[0] > 0u { break; }")]);
}

#[test]
fn a_halo_may_leave_its_corners_out() {
    let step = "tile[at.y][at.x] = data[lane];
        if lid.x == 0u { tile[at.y][0] = 1u; } else if lid.x == 7u { tile[at.y][9] = 2u; }
        if lid.y == 0u { tile[0][at.x] = 3u; }
        if lid.y == 7u { tile[9][at.x] = 4u; }
        workgroupBarrier();
        out[lane] = tile[at.y][at.x - 1u] + tile[at.y][at.x + 1u] + tile[at.y - 1u][at.x] + tile[at.y + 1u][at.x];";
    let halo = kernel("var<workgroup> tile: array<array<u32, 10>, 10>;", "let at = lid.xy + vec2(1u);", step);
    assert_dead(
        &halo,
        &[("lid.y == 7u", "lid.y == 7u && data[0] > 0u"), ("lid.x == 7u", "lid.x == 7u && out[1] > 0u")],
    );
    // Nothing writes the corners, so they are zero in every dispatch.
    let corners = halo.replace("out[lane] =", "out[lane] = tile[data[0]][0] + tile[0][0] +");
    assert_dead(&corners, &[("let at", "tile[0][0] = 1u; let at")]);
}

#[test]
fn a_strided_loop_fills_a_flat_tile_through_helpers() {
    let declarations = "override SIDE = 8;
        override WIDE = SIDE + 2;
        const AROUND = array(vec2(-1, 0), vec2(1, 0), vec2(0, -1), vec2(1, 1));
        var<workgroup> tile: array<f32, WIDE * WIDE>;
        fn index(at: vec2i) -> u32 {
            if any(at < vec2(0)) { return 0u; }
            let inside = clamp(at, vec2(0), vec2(WIDE - 1));
            return u32(inside.y * WIDE + min(inside.x, 50));
        }
        fn put(at: vec2i, value: u32) { let cell = &tile[index(at)]; *cell = f32(value); }
        fn fill(lane: u32) {
            for (var i = i32(lane); i < WIDE * WIDE; i += 64) {
                var at: vec2i;
                at.x = i % WIDE;
                at.y = select(i / WIDE, 0, i < 0);
                put(at, data[i]);
            }
            workgroupBarrier();
        }";
    let step = "fill(lane);
        for (var k = 0; k < 4; k++) { out[lane] += u32(tile[index(vec2i(lid.xy) + 1 + AROUND[k])]); }";
    let dead = kernel(declarations, "if lane == 0u { tile[99] = 1.0; tile[10] = 1.0; }", step);
    let near_misses = [
        ("i < WIDE * WIDE", "i < WIDE * WIDE - 1"),
        ("i < WIDE * WIDE", "i < i32(data[0])"),
        ("i += 64", "i += 100"),
        ("var at: vec2i;", "var at: vec2i; if i == 10 { continue; }"),
        ("var at: vec2i;", "var at: vec2i; if data[i] == 0u { break; }"),
        ("*cell = ", "*cell += "),
    ];
    assert_dead(&dead, &near_misses);
}

#[test]
fn reductions_and_scans_are_dead() {
    let reduction = format!(
        "{FILL} {BARRIER}
        for (var s = 32u; s > 0u; s >>= 1u) {{ if lane < s {{ tile[lane] += tile[lane + s]; }} {BARRIER} }}
        if lane == 0u {{ out[0] = tile[0]; }}"
    );
    assert_dead(&kernel(ROW, "", &reduction), &[(FILL, "if lane > 0u { tile[lane] = 1u; }"), (BARRIER, "")]);
    // Each round writes the half that the next one reads.
    let scan = format!(
        "{FILL} var source = 0u; {BARRIER}
        for (var s = 1u; s < 64u; s *= 2u) {{
            var sum = tile[source + lane];
            if lane >= s {{ sum += tile[source + lane - s]; }}
            source = 64u - source;
            tile[source + lane] = sum;
            {BARRIER}
        }}
        out[lane] = tile[source + lane];"
    );
    assert_dead(
        &kernel("var<workgroup> tile: array<u32, 128>;", "", &scan),
        &[("var source = 0u", "var source = 64u")],
    );
}

#[test]
fn the_tiles_of_a_matrix_product_are_dead() {
    let step = "var sum = 0u;
        for (var t = 0u; t < data[0]; t++) {
            a[lid.y][lid.x] = data[t + lane];
            b[lid.y][lid.x] = data[t * lane];
            workgroupBarrier();
            for (var k = 0u; k < data[1]; k++) { sum += a[lid.y][k] * b[k][lid.x]; }
            workgroupBarrier();
        }
        out[lane] = sum;";
    let product =
        kernel("var<workgroup> a: array<array<u32, 9>, 8>; var<workgroup> b: array<array<u32, 8>, 8>;", "", step);
    assert_dead(&product, &[("= sum;", "= sum + a[0][0];"), ("b[lid.y][lid.x] =", "b[lid.y][t] =")]);
    assert_dead(&product.replace("t < data[0]", "t < 100000u").replace("k < data[1]", "k < 8u"), &[]);
    // Only the variable that is live is saved.
    assert_eq!(saved_words(&product.replace("= sum;", "= sum + b[0][0];")), 64);
}

#[test]
fn what_is_reset_before_a_barrier_is_dead() {
    let declarations = "struct Totals { most: atomic<u32>, range: vec2u, turn: mat2x2f }
        var<workgroup> totals: Totals;
        var<workgroup> done: u32;
        var<workgroup> bins: array<atomic<u32>, 256>;";
    let step = "if all(lid == vec3(0u)) {
            atomicStore(&totals.most, 0u); totals.range = vec2(data[0]); totals.turn = mat2x2f(); done = data[0];
        }
        for (var i = 0u; i < 4u; i++) { atomicStore(&bins[lane * 4u + i], 0u); }
        if workgroupUniformLoad(&done) > 0u { break; }
        atomicMax(&totals.most, atomicAdd(&bins[data[lane]], 1u));
        workgroupBarrier();
        out[lane] = atomicLoad(&bins[lane]) + atomicLoad(&totals.most) + totals.range.y + u32(totals.turn[1].y);";
    let near_misses = [
        ("atomicStore(&totals.most, 0u);", ""),
        ("atomicStore(&totals.most, 0u);", "atomicAnd(&totals.most, 1u);"),
        ("totals.range = vec2(data[0]);", "totals.range.x = 1u; totals.range.y += 1u;"),
        ("totals.turn = mat2x2f();", "totals.turn[0] = vec2f(); if data[0] > 0u { totals.turn[1].y = 1.0; }"),
        ("done = data[0];", "if data[0] > 1u { done = 0u; }"),
        ("i < 4u", "i < 3u"),
        ("workgroupUniformLoad(&done)", "done"),
    ];
    assert_dead(&kernel(declarations, "", step), &near_misses);
}

#[test]
fn an_index_is_followed_through_variables() {
    let declarations = format!("{ROW} fn advance(index: ptr<function, u32>, by: u32) {{ *index += by; }}");
    let step = format!(
        "var at = array(lane, 0u); advance(&at[0], 64u); tile[at[0] - 64u] = 1u;
        {BARRIER} out[lane] = tile[data[lane]];"
    );
    let near_misses = [
        ("advance(&at[0], 64u);", "advance(&at[0], data[0]);"),
        ("advance(&at[0], 64u);", "if data[lane] > 0u { advance(&at[0], 64u); }"),
        ("advance(&at[0], 64u);", "advance(&at[0], 64u); at[data[0]] = 64u;"),
        ("advance(&at[0], 64u);", "advance(&at[0], 64u); at[lane % 2u] = 64u;"),
    ];
    assert_dead(&kernel(&declarations, "", &step), &near_misses);
}

#[test]
fn the_remainder_of_a_global_id_may_be_a_local_id() {
    let step =
        format!("let at = id.xy % 8u; tile[at.y * 8u + (id.x & 7u)] = 1u; {BARRIER} out[lane] = tile[data[lane]];");
    let dead = kernel(ROW, "", &step).replace("fn main(", "fn main(@builtin(global_invocation_id) id: vec3u, ");
    assert_dead(&dead, &[("% 8u", "% 16u"), ("% 8u", "% 9u"), ("% 8u", ""), ("& 7u", "& 15u"), ("id.x & 7u", "id.x")]);
}

#[test]
fn a_kernel_past_the_budget_saves_its_tile() {
    let nest = |depth: usize| {
        let loops = "for (var i = lane; i < data[0]; i++) {".repeat(depth) + &"}".repeat(depth);
        saved_words(&kernel(ROW, "", &format!("{FILL} {loops} out[lane] = tile[lane];")))
    };
    assert_eq!([nest(4), nest(30)], [0, 64]);
}
