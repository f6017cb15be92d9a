//! Which calls and barriers count as reached by all lanes, and what is said of the others.

use coresync::{Finding, FindingKind, Report};

use crate::kernels::{check, outcomes, wgsl};
use crate::support::assert_says;

const DECLARATIONS: &str = "var<workgroup> counter: atomic<u32>; var<workgroup> tile: array<u32, 16>; var<private> own: u32; \
    struct Pair { mine: u32, ours: u32 } struct Nest { pairs: array<Pair, 2>, pair: Pair, at: vec2u } var<private> kept: Nest; \
    fn put(p: ptr<function, u32>, v: u32) { *p = v; } fn sign_of(v: u32) -> u32 { if v > 0 { return 1; } return 0; } \
    fn pair_of(v: u32) -> Pair { return Pair(v, 3); } fn swap(p: ptr<function, Pair>) { *p = Pair((*p).ours, (*p).mine); } \
    fn sync() { core_barrier(); } fn guarded(v: u32) { if v > 7 { return; } core_barrier(); } fn fence() { workgroupBarrier(); }";

fn findings(source: &str) -> Vec<Finding> {
    check(source).into_iter().filter(|finding| finding.kind() != FindingKind::NotExplored).collect()
}

#[track_caller]
fn assert_clean(body: &str) {
    let found = findings(&wgsl(DECLARATIONS, body));
    assert!(found.is_empty(), "{body}\n{}", found[0]);
}

/// The only finding.
#[track_caller]
fn assert_finds(body: &str, kind: FindingKind, line: u32, says: &str) -> Finding {
    let [finding] = &findings(&wgsl(DECLARATIONS, body))[..] else { panic!("one finding is expected in:\n{body}") };
    assert_eq!((finding.kind(), finding.labels()[0].line()), (kind, line), "{finding}");
    assert_says(&Report::from_iter([finding.clone()]).to_string(), &[says]);
    finding.clone()
}

#[test]
fn a_call_that_depends_on_the_lane_is_refused_with_its_line() {
    let refused = [
        ("if lane == 0 {\ncore_barrier(); }", 5, "depends on the lane"),
        ("if atomicAdd(&counter, 1) == 0 {\nnotify_record(0, 0); }", 5, "atomic update"),
        ("for (var i = lane; i < 40; i += 16) {\ncore_barrier(); }", 5, "depends on the lane"),
        ("loop {\ncore_barrier();\nif data[lane] == 0 { break; } }", 5, "some lanes break"),
        ("for (var i = 0; i < 2; i++) { if lane == 0 { continue; }\ncore_barrier(); }", 5, "some lanes continue"),
        ("loop {\ncore_barrier(); continuing { break if lane > 0; } }", 5, "depends on the lane"),
        ("var n = 0u; if lane == 0 { n = 1; } if n == 1 {\ncore_barrier(); }", 5, "depends on the lane"),
        (
            "var n = 0u; for (var i = 0; i < 3; i++) { if n == 1 {\ncore_barrier(); } put(&n, lane); }",
            5,
            "depends on the lane",
        ),
        ("own = lane; switch own { case 1: {\ncore_barrier(); } default: {} }", 5, "depends on the lane"),
        ("var a = array(0, 0); a[lane % 2] = 1; if a[0] == 1 {\ncore_barrier(); }", 5, "depends on the lane"),
        ("if sign_of(lane) == 1 { sync(); }", 2, "depends on the lane"),
        ("let both = vec3(vec2(0, lane), 1); notify_record(both.y, 0);", 4, "an argument"),
        ("notify_record(lane, 0);", 4, "an argument of `notify_record`"),
        ("guarded(lane);", 2, "only from the entry point"),
        ("if lane > 7 { data[0] = 1; } else {\ncore_barrier(); }", 5, "depends on the lane"),
        ("if lane > 7 { return; } if lane > 3 {\ncore_barrier(); }", 5, "depends on the lane"),
        ("if subgroupAdd(1u) == 8 {\ncore_barrier(); }", 5, "may differ between lanes"),
        ("if data[0] == 0 && lane == 0 {\ncore_barrier(); }", 5, "depends on the lane"),
        ("var a = 0u; var b = 0u; loop { if b == 1 {\ncore_barrier(); } b = a; a = lane; }", 5, "depends on the lane"),
        (
            "var n = 0u; loop { n++; if data[lane] == n { break; } } if n == 1 {\ncore_barrier(); }",
            5,
            "depends on the lane",
        ),
        (
            "var n = 0u; for (var i = 0; i < 2; i++) { for (var j = 0u; j < n; j++) {\ncore_barrier(); } n = lane; }",
            5,
            "depends on the lane",
        ),
    ];
    for (body, line, says) in refused {
        assert_finds(body, FindingKind::Invalid, line, says);
    }
}

#[test]
fn a_call_that_all_remaining_lanes_reach_is_accepted() {
    let accepted = [
        "for (var i = 0u; i < core_id() + data[core_id()] + atomicLoad(&counter); i++) { sync(); }",
        "if lane == 0 { data[0] = 1; } core_barrier(); if lane > 0 { return; } data[1] = 2;",
        "for (var i = lane; i < 99; i += 16) { if data[i] == 0 { break; } } core_barrier();",
        "let both = vec2(lane, core_id()); data[both.x] = 1; notify_record(both.y, 0);",
        "var n = lane; data[n] = 1; n = 2; if n == 2 { core_barrier(); }",
        "var n = 0u; put(&n, 3); if sign_of(n) == 1 && sign_of(4) == 1 { core_barrier(); } data[0] = sign_of(lane);",
        "for (var i = 0; i < 2; i++) { core_barrier(); if lane > 0 { continue; } data[0] += 1; }",
        "if core_id() == 0 { if lane > 0 { return; } } else { notify_wait(0, 0); }",
        "switch lane { case 0: { break; } default: { data[lane] = 1; } } core_barrier();",
        "if id.x >= 7 { return; } core_barrier();",
        "if lane < 7 { data[lane] = 1; } else { return; } sync();",
        "loop { if data[lane] == 0 { return; } core_barrier(); }",
        "var n = 2; if lane == 0 { n = 3; return; } for (var i = 0; i < n; i++) { core_barrier(); }",
        "data[0] = sign_of(lane); guarded(core_id());",
        // The workgroup has one lane along y and z.
        "for (var i = 0u; i < id.y + id.z; i++) { core_barrier(); }",
    ];
    accepted.into_iter().for_each(assert_clean);
}

#[test]
fn members_and_components_are_followed_one_by_one() {
    // How it is set up, a part that is the same in all lanes, and one that is not.
    let cases = [
        ("var p: Pair; p.mine = lane;", "p.ours", "p.mine"),
        ("let p = pair_of(lane);", "p.ours", "p.mine"),
        ("var p = pair_of(lane); swap(&p);", "p.mine", "p.ours"),
        ("var p = Pair(lane, lane); put(&p.ours, 1);", "p.ours", "p.mine"),
        ("var p: Pair; if lane == 0 { p.mine = 1; }", "p.ours", "p.mine"),
        ("kept.pair.mine = lane; let copy = kept;", "copy.pair.ours + copy.at.x", "copy.pair.mine"),
        ("kept.pairs[1].mine = lane; kept.pairs[0].mine = 0;", "kept.pairs[data[0]].ours", "kept.pairs[1].mine"),
        ("kept.pairs[lane % 2].mine = 1;", "kept.pairs[0].ours", "kept.pairs[lane % 2].ours"),
        ("kept.at.y = lane;", "kept.at.x", "kept.at[data[0]]"),
        ("let v = min(vec3(vec2(1, lane), 2).zxy * 2, vec3u(9));", "v.x + v.y", "v.z"),
        ("let v = vec2(lane, 1);", "v.y", "dot(v, v)"),
        ("let v = mat2x2f(1, 1, 1, 1) * vec2(f32(lane), 1);", "0u", "u32(v.y)"),
    ];
    for (setup, same, differs) in cases {
        assert_clean(&format!("{setup} notify_record({same}, 0);"));
        assert_finds(&format!("{setup}\nnotify_record({differs}, 0);"), FindingKind::Invalid, 5, "an argument");
    }
}

#[test]
fn only_the_sides_of_a_workgroup_that_have_several_lanes_differ() {
    let refused = |size: &str, value: &str| {
        let source = format!(
            "override SIDE = 1; struct In {{ @builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) at: vec3u }}
            @compute @workgroup_size({size}) fn main(in: In, @builtin(local_invocation_index) lane: u32) {{
                if {value} == 0 {{ core_barrier(); }}
            }}"
        );
        findings(&source).iter().any(|finding| finding.message().contains("depends on the lane"))
    };
    assert_eq!(
        ["in.at.x", "in.at.y", "in.at.z", "in.group.y"].map(|it| refused("SIDE, 4", it)),
        [false, true, false, false]
    );
    assert_eq!(["1", "1, 1, 2"].map(|size| refused(size, "lane")), [false, true]);
}

#[test]
fn a_barrier_that_only_some_lanes_reach_gets_a_warning() {
    let warned = [
        ("if lane < 8 {\nworkgroupBarrier(); }", 5, "reaching `workgroupBarrier` depends on the lane"),
        ("if lane < 8 {\nstorageBarrier(); } core_barrier();", 5, "`storageBarrier`"),
        ("if lane < 8 {\ndata[lane] = workgroupUniformLoad(&tile[0]); }", 5, "`workgroupUniformLoad`"),
        ("\ndata[lane] = workgroupUniformLoad(&tile[lane]);", 5, "the pointer"),
        ("for (var i = lane; i < 40; i += 16) { fence(); }", 2, "same number of trips"),
        ("if lane > 7 { return; }\nworkgroupBarrier();", 5, "some lanes return early"),
        ("if lane > 7 { return; } core_barrier();\nworkgroupBarrier();", 5, "some lanes return early"),
        ("for (var i = 0; i < 2; i++) {\nworkgroupBarrier(); if lane > 7 { return; } }", 5, "some lanes return early"),
        ("loop { if lane < 8 { break; } return; }\nworkgroupBarrier();", 5, "some lanes return early"),
        ("switch lane { case 0: { break; } default: { return; } }\nworkgroupBarrier();", 5, "some lanes return early"),
    ];
    for (body, line, says) in warned {
        assert_finds(body, FindingKind::NonUniformBarrier, line, says);
    }
}

#[test]
fn a_launch_gives_the_warning_too() {
    for outcome in outcomes(&wgsl("", "if lane > 99 { return; }\nworkgroupBarrier();"), "cores 2") {
        let found: Vec<_> = outcome.report.findings().iter().map(|it| (it.kind(), it.labels()[0].line())).collect();
        assert_eq!((outcome.is_ok(), found), (true, vec![(FindingKind::NonUniformBarrier, 5)]));
    }
}

#[test]
fn the_barriers_of_ordinary_shaders_get_no_warning() {
    let ordinary = [
        "for (var s = 8u; s > 0; s >>= 1) { if lane < s { tile[lane] += tile[lane + s]; } workgroupBarrier(); }",
        "if core_id() >= arrayLength(&data) { return; } workgroupBarrier(); if lane > 0 { return; } data[0] = 1;",
        "loop { if lane == 0 { tile[0] = atomicAdd(&counter, 1); } if workgroupUniformLoad(&tile[0]) > 9 { return; } fence(); }",
        "var i = lane; while i < 99 { i += 16; } workgroupBarrier(); for (i = 0; i < 4; i++) { workgroupBarrier(); }",
        "for (var i = 0; i < 4; i++) { var n: u32; if n == 0 { workgroupBarrier(); } n = lane; }",
        "for (var i = 0; i < 4; i++) { for (var j = lane; j < 99; j++) { if data[j] == 0 { break; } } storageBarrier(); }",
        "data[lane] = sign_of(lane); workgroupBarrier();",
        "if lane < 8 { subgroupBarrier(); }",
    ];
    ordinary.into_iter().for_each(assert_clean);
}

#[test]
fn following_a_help_ends_the_matter() {
    // A fault, its help, and the kernel after that help.
    let cures = [
        ("if lane == 0 { data[0] = 1; MEET; }", "outside it", "if lane == 0 { data[0] = 1; } MEET;"),
        (
            "if data[lane] == 0 { MEET; }",
            "`workgroupUniformLoad`",
            "if lane == 0 { tile[0] = data[lane]; } if workgroupUniformLoad(&tile[0]) == 0 { MEET; }",
        ),
        (
            "for (var i = lane; i < 40; i += 16) { data[i] = 1; MEET; }",
            "same number of trips",
            "for (var i = 0u; i < 40; i += 16) { if i + lane < 40 { data[i + lane] = 1; } MEET; }",
        ),
        (
            "for (var i = 0; i < 2; i++) { if lane > 3 { continue; } data[lane] = 1; MEET; }",
            "take out the `continue`",
            "for (var i = 0; i < 2; i++) { if lane <= 3 { data[lane] = 1; } MEET; }",
        ),
    ];
    for (meet, kind) in [("core_barrier()", FindingKind::Invalid), ("storageBarrier()", FindingKind::NonUniformBarrier)]
    {
        for (fault, help, cured) in cures {
            assert_says(assert_finds(&fault.replace("MEET", meet), kind, 4, "").help().unwrap(), &[help]);
            assert_clean(&cured.replace("MEET", meet));
        }
    }
    // It needs the lanes that have returned, even if they do so only later in a loop.
    for body in [
        "if lane > 7 { return; } notify_record(lane, 0);",
        "loop { if lane > 3 { core_barrier(); } if lane > 7 { return; } }",
    ] {
        assert!(!assert_finds(body, FindingKind::Invalid, 4, "").help().unwrap().contains("workgroupUniformLoad"));
    }
}

#[test]
fn nested_loops_do_not_multiply_the_passes() {
    // Each level takes a second pass whenever it is entered afresh.
    let level = |inner, n| format!("var x{n} = 0u; for (var i = 0; i < 2; i++) {{ x{n} += lane; {inner} }}");
    assert_clean(&(0..30).fold("workgroupBarrier();".to_owned(), level));
}

#[test]
fn many_variables_are_kept_apart_through_many_exits() {
    // Each `a` differs at one `break`, each `b` up to one, and each `c` at none.
    let declared: String = (0..60).map(|n| format!("var a{n} = 0u; var b{n} = lane; var c{n} = lane; ")).collect();
    let cleared: String = (0..60).map(|n| format!("c{n} = 0; ")).collect();
    let exits: String =
        (0..60).map(|n| format!("a{n} = lane; if data[0] == {n} {{ break; }} a{n} = 0; b{n} = 0; ")).collect();
    let uses: String = (0..60)
        .flat_map(|n| ["a", "b", "c"].map(|name| format!("\nif {name}{n} == 0 {{ storageBarrier(); }}")))
        .collect();
    let found = findings(&wgsl("", &format!("{declared} loop {{ {cleared} {exits} }} {uses}")));
    let lines: Vec<_> = found.iter().map(|finding| finding.labels()[0].line()).collect();
    assert_eq!(lines, (0..60).flat_map(|n| [5 + 3 * n, 6 + 3 * n]).collect::<Vec<_>>());
}
