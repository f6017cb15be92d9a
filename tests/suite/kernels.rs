//! Users' kernels: status, root causes, refusals and resources. `src/tests/kernels` has the rewrite itself.

use coresync::formats::sync;
use coresync::{
    Error, FindingKind, Handoff, Kernel, KernelOptions, Launch, Outcome, Program, Report, ThreadState, wgpu,
};

use crate::support::{Scratch, assert_says, coresync, device, finish, launch, mappings, only, storage_texture};

/// `body` starts on line 4, after `declarations` on line 2.
pub fn wgsl(declarations: &str, body: &str) -> String {
    format!(
        "@group(0) @binding(0) var<storage, read_write> data: array<u32>;\n{declarations}\n\
         @compute @workgroup_size(16) fn main(@builtin(local_invocation_index) lane: u32, @builtin(global_invocation_id) id: vec3u) {{\n{body}\n}}"
    )
}

/// `rest` follows `kernel k.wgsl`.
pub fn program(wgsl: &str, rest: &str) -> Program {
    let scratch = Scratch::new();
    scratch.file("k.wgsl", wgsl);
    let text = format!("buffer data u32 65536\nkernel k.wgsl {rest}");
    sync::load(scratch.file("k.sync", text), &[]).unwrap_or_else(|error| panic!("{}", error.into_report()))
}

/// The outcome in each hand-off mode.
pub fn outcomes(wgsl: &str, rest: &str) -> Vec<Outcome> {
    mappings(&[1]).into_iter().map(|options| launch(&program(wgsl, rest), options)).collect()
}

#[track_caller]
pub fn assert_passes(wgsl: &str, rest: &str) {
    outcomes(wgsl, rest).iter().for_each(|outcome| assert!(outcome.is_ok(), "{:?}\n{}", outcome.stats, outcome.report));
}

#[track_caller]
fn assert_finds(body: &str, rest: &str, kind: FindingKind, lines: &[u32], says: &[&str]) -> Vec<Outcome> {
    let outcomes = outcomes(&wgsl("", body), rest);
    for Outcome { report, .. } in &outcomes {
        let finding = &report.findings()[0];
        assert_eq!((finding.kind(), &finding.lines()[..]), (kind, lines), "{report}");
        assert!(finding.labels()[0].file().ends_with("k.wgsl"));
        assert_says(&report.to_string(), says);
    }
    outcomes
}

pub fn check(wgsl: &str) -> Report {
    coresync::check(&program(wgsl, "cores 2 notifies 1")).report
}

#[test]
fn four_thousand_cores_pass_a_hundred_barriers() {
    let body = "data[id.x] = id.x;
        for (var round = 0; round < 50; round++) {
            core_barrier();
            let next = data[(id.x + 16) % 65536];
            core_barrier();
            data[id.x] = next;
        }";
    assert_passes(&wgsl("", body), "cores 4096\nexpect data[64736..65536] = iota\nexpect data[0] = 800");
}

#[test]
fn a_million_waits_keep_each_dispatch_short() {
    // Where every wait takes a dispatch, fewer show as much.
    let waits = if device().adapter().handoffs().contains(&Handoff::SameDispatch) { 1_000_000 } else { 5_000 };
    let body =
        format!("for (var round = 0; round < {waits}; round++) {{ core_barrier(); if lane == 3 {{ data[0] += 1; }} }}");
    let outcome =
        launch(&program(&wgsl("", &body), &format!("cores 1\nexpect data[0] = {waits}")), coresync::Options::new());
    assert!(outcome.is_ok(), "{}", outcome.report);
    assert!((200..10_000).contains(&outcome.stats.dispatches), "{:?}", outcome.stats);
}

#[test]
fn loops_between_waits_are_charged_in_every_lane() {
    let body = "var total = 0u;
        for (var round = 0u; round < 40; round++) {
            if lane == round % 16 { for (var trip = data[9000]; trip < 20000; trip++) { total += data[trip + 100] + 1; } }
            core_barrier();
        }
        data[id.x] = total;";
    assert_passes(&wgsl("", body), "cores 2\nexpect data[0..8] = 60000\nexpect data[8..16] = 40000");
}

#[test]
fn a_loop_that_the_driver_cuts_short_is_never_a_wrong_answer() {
    let body = "var total = 0u;
        if lane == 11 { for (var trip = data[1]; trip < 200000; trip++) { total += data[trip % 7 + 2] + 1; } data[0] = total; }
        core_barrier();";
    let result = device().run(&program(&wgsl("", body), "cores 1\nexpect data[0] = 200000"));
    let has_the_limit = device().adapter().is_software() && device().adapter().to_string().contains("Mesa 22.");
    match result {
        Ok(outcome) => assert!(outcome.is_ok() && !has_the_limit, "{}", outcome.report),
        Err(error) => assert!(matches!(error, Error::CutShort(_)) && has_the_limit, "{error}"),
    }
}

#[test]
fn a_hang_says_which_cores_wait_where_and_which_returned() {
    let body =
        "if core_id() % 4 == 1 {\nreturn;\n}\nif core_id() == 0 {\ncore_barrier();\n} else {\ncore_barrier();\n}";
    let says = ["core 1 and core 5 returned without arriving", "core 0 waits here", "core 1 returned here"];
    let outcome = &assert_finds(body, "cores 8", FindingKind::Deadlock, &[5, 8, 10], &says)[0];
    let states: Vec<_> = outcome.threads[..3].iter().map(|core| (core.state, core.line())).collect();
    assert_eq!(
        states,
        [(ThreadState::AtBarrier, Some(8)), (ThreadState::Finished, None), (ThreadState::AtBarrier, Some(10))]
    );
}

#[test]
fn the_shortest_timeout_ends_the_launch() {
    let body = "if core_id() < 2 {\nnotify_wait(0, 70 - core_id());\n}\ncore_barrier();";
    let says = ["core 1 timed out after 69 ms", "3 more cores are stuck", "at-barrier on line 7"];
    assert_eq!(
        assert_finds(body, "cores 5 notifies 1", FindingKind::Timeout, &[5], &says)[0].stats.device_clock_ms,
        69
    );
    let fixed =
        assert_finds("notify_wait(0, 0);", "cores 1 notifies 1\nprofile atlas-350", FindingKind::Timeout, &[4], &[]);
    assert_eq!(fixed[0].stats.device_clock_ms, 1_080_000);
}

#[test]
fn records_must_pair_up() {
    let rest = "cores 3 notifies 2";
    assert_finds(
        "if core_id() == 2 { notify_record(1, 1); }",
        rest,
        FindingKind::UnpairedRecord,
        &[4],
        &["core 2 recorded notify 1 of core 1"],
    );
    assert_finds(
        "if core_id() == 2 { notify_record(0, 1);\nnotify_record(0, 1); }",
        rest,
        FindingKind::LostRecord,
        &[5],
        &["notify 1 of core 0"],
    );
}

#[test]
fn an_index_out_of_range_is_a_finding() {
    let faults = [
        ("notify_record(core_id() + 1, 0);", "cores 3 notifies 1", "core 2 records on core 3"),
        ("notify_record(0, 1 + core_id());", "cores 3 notifies 3", "numbered 0 to 2"),
        ("notify_wait(0, 0);", "cores 3", "no notifies"),
    ];
    for (body, rest, says) in faults {
        assert_finds(body, rest, FindingKind::Invalid, &[4], &[says]);
    }
}

#[test]
fn a_compile_error_points_at_the_users_line() {
    let mistakes = [
        (wgsl("", "let a = 1;\nlet b = c;"), 5, "`c`"),
        (wgsl("", "\nnotify_wait(1.5, 0);"), 5, "cannot convert `{AbstractFloat}` to `u32`"),
        (wgsl("", "\n\ndata[0] = core_barrier();"), 6, "core_barrier"),
        (wgsl("", "notify_wait(0u);"), 4, "timeout_ms: u32"),
        (wgsl("var<immediate> n: u32;", "data[0] = n;"), 2, "immediates"),
        (wgsl("", "if true {"), 5, "left open"),
        (wgsl("override SIZE: u32;", "data[0] = SIZE;"), 2, "`SIZE` has no default"),
        (wgsl("@group(1) @binding(0) var<storage> dta: u32;", "data[0] = dta;"), 2, "did you mean `data`?"),
        (
            wgsl("", "").replace("array<u32>", "array<u32, 70000>").replace("{\n", "{ data[0] = 1;"),
            1,
            "but its buffer has 256 KiB",
        ),
    ];
    for (source, line, says) in mistakes {
        let report = check(&source);
        assert_eq!((only(&report).kind(), only(&report).lines()), (FindingKind::Invalid, vec![line]), "{report}");
        assert_says(&report.to_string(), &[says]);
    }
    let barrier_on_atlas = coresync::check(&program(&wgsl("", "core_barrier();"), "cores 2\nprofile atlas-a3"));
    assert_says(only(&barrier_on_atlas.report).message(), &["no barrier"]);
}

#[test]
fn a_value_that_cannot_be_saved_is_refused_where_a_wait_could_follow() {
    let helpers = "alias Tile = coop_mat8x8<f32, C>; @group(0) @binding(1) var<storage, read_write> floats: array<f32>; \
                   fn load() -> Tile { return coopLoad<Tile>(&floats[0]); } fn store(tile: Tile) { coopStore(tile, &floats[0]); }";
    let refused = [
        ("", "let tile = load();\ncore_barrier();\nstore(tile);", 4),
        ("", "\nvar tile: Tile;\ncore_barrier();\nstore(tile);", 5),
        ("fn later() { let tile = load(); core_barrier(); store(tile); }", "later();", 2),
        ("var<private> kept: Tile; fn keep() { kept = load(); }", "keep();", 2),
    ];
    for (more, body, line) in refused {
        let report = check(&format!("enable wgpu_cooperative_matrix; {}", wgsl(&format!("{helpers} {more}"), body)));
        assert_eq!((only(&report).kind(), only(&report).lines()), (FindingKind::Invalid, vec![line]), "{report}");
        assert_says(only(&report).message(), &["cooperative matri"]);
    }
}

#[test]
fn variables_in_any_group_bind_by_name_and_constants_set_overrides() {
    let declarations = "@group(3) @binding(9) var<uniform> scale: vec2f; @group(0) @binding(1) var<storage> odd: array<i32>; \
                        @id(4) override BIAS: i32; override WIDTH = 1; var<workgroup> tile: array<u32, WIDTH + 2>;";
    let body = "tile[lane] = lane; core_barrier(); data[lane] = tile[15 - lane] + arrayLength(&odd) * u32(scale.y) + u32(odd[6] + BIAS);";
    let rest = "cores 1\nconst BIAS = -6\nconst WIDTH = 16\nconst OTHER = 1\nbuffer scale f32 2 = 0 100\nbuffer odd i32 7 = iota\nexpect data[0..2] = 715 714";
    assert_passes(&wgsl(declarations, body), rest);
}

#[test]
fn a_kernel_past_the_adapters_limits_is_refused_plainly() {
    let error = device().run(&program("@compute @workgroup_size(5000) fn main() {}", "cores 1")).unwrap_err();
    assert!(matches!(error, Error::Unsupported(_)) && !error.to_string().contains("ShaderStages"), "{error}");
    assert_says(&error.to_string(), &["k.wgsl", "5000"]);
}

#[test]
fn helpers_take_pointers_to_elements() {
    let helpers = "var<private> own: array<vec2u, 16>; fn add(p: ptr<function, u32>) -> u32 { *p += 1; return *p; } \
                   fn add_own(p: ptr<private, vec2u>) { (*p).y += 100; } fn add_later(p: ptr<function, u32>) { core_barrier(); add(p); }";
    let body = "var a: array<u32, 16>; add(&a[lane]); add_own(&own[lane]); add_later(&a[1]); data[lane] = add(&a[lane]) + own[lane].y;";
    assert_passes(&wgsl(helpers, body), "cores 1\nexpect data[0..3] = 102 103 102");
}

#[test]
fn built_in_values_are_those_of_a_plain_dispatch_whatever_the_seed() {
    let source = "@group(0) @binding(0) var<storage, read_write> data: array<u32>;
        struct In { @builtin(workgroup_id) group: vec3u, @builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) counts: vec3u }
        @compute @workgroup_size(2, 3, 2) fn main(in: In, @builtin(local_invocation_id) local: vec3u, @builtin(local_invocation_index) lane: u32) {
            if in.group.x < in.counts.x { core_barrier(); }
            let is_right = all(in.id == vec3(in.group.x * 2, 0, 0) + local) && all(in.counts == vec3(core_count(), 1, 1)) && all(in.group == vec3(core_id(), 0, 0));
            data[in.group.x * 12 + lane] = select(0u, in.group.x * 12 + local.x + 2 * local.y + 6 * local.z, is_right);
        }";
    let mut prepared = device().prepare(&program(source, "cores 50\nexpect data[0..600] = iota")).unwrap();
    for seed in 0..4 {
        let outcome = prepared.launch_with(Launch::new().seed(seed)).unwrap();
        assert!(outcome.is_ok(), "{}", outcome.report);
    }
}

#[test]
fn a_kernel_that_writes_a_texture_hands_over_between_dispatches() {
    let source = "@group(1) @binding(0) var image: texture_storage_2d<r32uint, read_write>;
        fn paint() { textureStore(image, vec2(core_id(), 0), vec4(core_id() + 1)); core_barrier(); }
        @compute @workgroup_size(1) fn main() {
            paint();
            if textureLoad(image, vec2(3 - core_id(), 0)).x != 4 - core_id() { return; }
            core_barrier();
        }
        @compute @workgroup_size(1) fn other() {}";
    let compile = |options: KernelOptions| Kernel::compile(device(), "paint.wgsl", source, &options);
    assert_says(&compile(KernelOptions::new()).unwrap_err().to_string(), &["main and other"]);
    assert_says(
        &compile(KernelOptions::new().entry_point("main").constant("N", 1.0)).unwrap_err().to_string(),
        &["unknown override `N`"],
    );
    let kernel = compile(KernelOptions::new().entry_point("main")).unwrap();
    assert_says(&kernel.bind(4, &[]).unwrap_err().to_string(), &["paint.wgsl:1", "nothing is bound to `image`"]);
    let sampler = device().wgpu_device().create_sampler(&Default::default());
    assert!(matches!(kernel.bind(4, &[(1, 0, wgpu::BindingResource::Sampler(&sampler))]), Err(Error::Invalid(_))));

    let view = storage_texture(4).create_view(&Default::default());
    let mut bound = kernel.bind(4, &[(1, 0, wgpu::BindingResource::TextureView(&view))]).unwrap();
    for _ in 0..2 {
        let outcome = bound.launch().unwrap();
        assert_eq!(
            (outcome.is_ok(), outcome.stats.handoff, outcome.stats.operations),
            (true, Handoff::NextDispatch, 8)
        );
    }
}

#[test]
fn a_deadline_stops_an_endless_kernel() {
    let scratch = Scratch::new();
    scratch.file("k.wgsl", wgsl("", "loop {\ncore_barrier(); }"));
    let file = scratch.file("k.sync", "kernel k.wgsl cores 3");
    finish(&mut coresync(["check", &file, "--deadline", "0.3"])).expect(3, &["not-explored", "k.wgsl:5"]);
    finish(&mut coresync(["run", &file, "--deadline", "0.3"])).expect(3, &["3 of 3 threads unfinished", "k.wgsl:5"]);
}
