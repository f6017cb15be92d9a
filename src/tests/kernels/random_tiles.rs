//! Random kernels without races that overwrite parts of a tile, against a plain dispatch.

use std::cell::Cell;

use proptest::prelude::{Just, Strategy, prop_oneof};
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::{assert_same_as_plain, half_of_the_kernels, rewritten};
use crate::exec::KernelOptions;

/// More than the other saved values together.
const TILE_WORDS: u64 = 64 * 4;

/// `hash` differs between lanes, and depends on all that the lane has read.
const PRELUDE: &str = "
    @group(0) @binding(0) var<storage, read_write> out: array<u32>;
    var<private> core: u32;
    var<private> hash: u32;
    var<workgroup> tile: array<vec4u, 64>;
    fn next() -> u32 { hash = hash * 747796405u + 2891336453u; return hash >> 9u; }
    fn put(index: u32) { tile[index] = vec4(next(), next(), 1u, 2u); }
    fn take(index: u32) { hash += dot(tile[index], vec4(1u, 3u, 5u, 7u)); next(); }";

/// Differs in any two lanes.
fn own_index() -> impl Strategy<Value = String> {
    let shift = select(vec!["0u", "0u", "5u", "31u", "step", "core"]);
    (select(vec![1, 3, 31]), shift, select(vec![0, 16, 32]))
        .prop_map(|(stride, shift, first)| format!("(lane * {stride}u + {shift}) % 32u + {first}u"))
}

/// A store to element `i`, on all ways through some control flow or only on some.
fn guarded_store() -> impl Strategy<Value = String> {
    let complete = select(vec![
        "ST",
        "if next() % 2u == 0u { ST } else { tile[i] = vec4(7u); }",
        "if lane < 9u { ST } if lane >= 9u || next() == 0u { ST }",
        "switch lane % 3u { case 0u, 2u { ST } default { ST } }",
        "loop { ST if next() % 2u == 0u { break; } }",
    ]);
    let partial = select(vec![
        "if i != 40u || step == 0u { ST }",
        "if lane < 31u { ST }",
        "if next() % 4u != 0u { ST }",
        "if lane > 2u || next() % 2u == 0u { ST }",
        "switch (lane + step) % 5u { case 1u {} default { ST } }",
        "for (var n = next() % 2u; n > 0u; n--) { ST }",
        "tile[i].x = next();",
        "tile[i].z += next();",
    ]);
    prop_oneof![3 => complete, 1 => partial].prop_map(|guard| guard.replace("ST", "put(i);"))
}

fn fill() -> impl Strategy<Value = String> {
    let end = select(vec!["64u", "64u", "64u", "64u", "63u", "64u - step"]);
    (end, guarded_store())
        .prop_map(|(end, store)| format!("for (var i = lane; i < {end}; i += 32u) {{ {store} }} workgroupBarrier();\n"))
}

fn read() -> impl Strategy<Value = String> {
    let index = prop_oneof![own_index(), Just("next() % 64u".to_owned()), Just("63u - lane".to_owned())];
    index.prop_map(|index| format!("take({index}); workgroupBarrier();\n"))
}

/// Statements that end in a barrier or a call, so that any may follow any other.
fn phase() -> impl Strategy<Value = String> {
    let own = (own_index(), guarded_store(), select(vec!["", "take(i);"]))
        .prop_map(|(index, store, read)| format!("{{ let i = {index}; {store} {read} }} workgroupBarrier();\n"));
    let reduction =
        "for (var s = 16u; s > 0u; s >>= 2u) { if lane < s { tile[lane] += tile[lane + s]; } workgroupBarrier(); }\n";
    let single = prop_oneof![
        3 => own,
        2 => fill(),
        3 => read(),
        1 => Just(reduction.to_owned()),
        1 => Just("core_barrier();\n".to_owned()),
    ];
    let around = select(vec![
        "BODY",
        "BODY",
        "BODY",
        "if (core_count() + step) % 2u == 0u { BODY }",
        "if step == 0u { BODY }",
        "for (var trip = 0u; trip < 2u; trip++) { BODY }",
        "for (var trip = step; trip + 1u < core_count(); trip++) { BODY }",
    ]);
    (around, proptest::collection::vec(single, 1..3)).prop_map(|(around, body)| around.replace("BODY", &body.concat()))
}

fn kernel() -> impl Strategy<Value = String> {
    let parts = (proptest::option::of(fill()), proptest::option::weighted(0.7, fill()), phase(), phase(), read());
    parts.prop_map(|(before, first, second, third, last)| {
        let (before, first) = (before.unwrap_or_default(), first.unwrap_or_default());
        format!(
            "{PRELUDE}
            @compute @workgroup_size(32)
            fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {{
                core = group.x;
                hash = core * 32u + lane + 1u;
                var step = 0u;
                {before}
                for (; step < 3u; step++) {{ {first} {second} {third} {last} core_barrier(); }}
                out[core * 32u + lane] = hash;
            }}"
        )
    })
}

#[test]
fn random_kernels_with_partly_overwritten_workgroup_memory_give_the_results_of_a_plain_dispatch() {
    let (cases, saved) = (half_of_the_kernels() * 3, Cell::new(0));
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        max_shrink_iters: if cfg!(windows) { 0 } else { 50 },
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&kernel(), |wgsl| {
        saved.set(saved.get() + u32::from(rewritten(&wgsl, &KernelOptions::new()).2.saved_words >= TILE_WORDS));
        assert_same_as_plain(&wgsl, &wgsl);
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
    assert!((cases / 5..=cases * 4 / 5).contains(&saved.get()), "{} of {cases} tiles are saved", saved.get());
}
