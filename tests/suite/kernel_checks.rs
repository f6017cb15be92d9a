//! Checking a kernel: what a finding says, and what is not explored. `kernel_races` tests the verdicts at large.

use std::time::Duration;

use coresync::{Checked, Device, FindingKind, Kernel, KernelOptions, Launch, wgpu};

use crate::support::{Scratch, assert_says, coresync, device, finish, only, storage_texture};

const DATA: &str = "@group(0) @binding(0) var<storage, read_write> data: array<u32>;";

/// `body` starts on line 4, after `declarations` on line 2. A core has 8 lanes.
fn wgsl(declarations: &str, body: &str) -> String {
    format!(
        "{DATA}\n{declarations}\n@compute @workgroup_size(8) \
         fn main(@builtin(local_invocation_index) lane: u32, @builtin(global_invocation_id) id: vec3u) {{\n{body}\n}}"
    )
}

fn buffer(device: &Device, words: u64) -> wgpu::Buffer {
    let usage = wgpu::BufferUsages::STORAGE;
    let descriptor = wgpu::BufferDescriptor { label: None, size: words * 4, usage, mapped_at_creation: false };
    device.wgpu_device().create_buffer(&descriptor)
}

fn compile(device: &Device, source: &str) -> Kernel {
    Kernel::compile(device, "k.wgsl", source, &KernelOptions::new().notifies(2))
        .unwrap_or_else(|error| panic!("{}", error.into_report()))
}

/// Bindings 0 and 1 get a buffer of so many words each.
fn check_source(source: &str, grid: [u32; 3], words: u64) -> Checked {
    let buffers = [buffer(device(), words), buffer(device(), words)];
    let resources: Vec<_> = (0..).zip(&buffers).map(|(at, buffer)| (0, at, buffer.as_entire_binding())).collect();
    let checked = compile(device(), source).bind_grid(grid, &resources).and_then(|mut bound| bound.check());
    checked.unwrap_or_else(|error| panic!("{}", error.into_report()))
}

fn check(cores: u32, declarations: &str, body: &str) -> Checked {
    check_source(&wgsl(declarations, body), [cores, 1, 1], u64::from(cores) * 8)
}

#[track_caller]
fn assert_clean(checked: &Checked) {
    assert!(checked.explored && checked.report.findings().is_empty(), "{}", checked.report);
}

#[track_caller]
fn assert_only(checked: &Checked, kind: FindingKind, lines: &[u32], says: &[&str]) {
    let finding = only(&checked.report);
    assert_eq!((finding.kind(), &finding.lines()[..]), (kind, lines), "{}", checked.report);
    assert_eq!(checked.explored, kind != FindingKind::NotExplored);
    assert_says(&checked.report.to_string(), says);
}

#[test]
fn a_race_names_the_element_both_invocations_and_the_fix_that_fits() {
    let between = |writer: u32, reader: u32, variable: &str, barrier: &str| {
        let body = format!(
            "if id.x == {writer} {{ {variable}[5] = 1; }}\n{barrier}\nif id.x == {reader} {{ data[id.x] = {variable}[5]; }}"
        );
        check(3, "var<workgroup> tile: array<u32, 8>;", &body)
    };
    let race = |checked: Checked, says: &[&str]| assert_only(&checked, FindingKind::Race, &[4, 6], says);

    let parties = "lane 2 of core 0 writes and lane 1 of core 2 reads `data[5]`";
    race(between(2, 17, "data", ""), &[parties, "put `core_barrier()`"]);
    race(
        between(2, 17, "data", "storageBarrier();"),
        &[parties, "the `storageBarrier()` on line 5 orders only the lanes"],
    );
    assert_clean(&between(2, 17, "data", "core_barrier();"));

    let parties = "lane 2 of core 1 writes and lane 4 of core 1 reads `data[5]`";
    race(between(10, 12, "data", "workgroupBarrier();"), &[parties, "put `storageBarrier()`", "on line 5"]);
    assert_clean(&between(10, 12, "data", "storageBarrier();"));

    race(between(10, 12, "tile", "storageBarrier();"), &["`tile[5]`", "put `workgroupBarrier()`", "on line 5"]);
    assert_clean(&between(10, 12, "tile", "workgroupBarrier();"));
    assert_clean(&between(10, 12, "tile", "core_barrier();"));
    assert_clean(&between(2, 17, "tile", ""));
}

#[test]
fn after_a_guard_the_advice_names_the_barrier_that_is_allowed_there() {
    let with = |barrier| {
        check(1, "", &format!("if lane > 5 {{ return; }}\nlet next = data[lane + 1];\n{barrier}\ndata[lane] = next;"))
    };
    assert_only(&with(""), FindingKind::Race, &[5, 7], &["`storageBarrier()` is not allowed, but `core_barrier()` is"]);
    assert_clean(&with("core_barrier();"));
}

#[test]
fn a_struct_can_be_copied_in_a_long_loop() {
    let declarations = "struct Body { mass: u32, pose: mat4x4f, rest: array<u32, 11> } \
                        @group(0) @binding(1) var<storage, read_write> bodies: array<Body, 8>;";
    let body = "var sum = 0u;
        for (var trip = data[0]; trip < 5000; trip++) { let other = bodies[trip % 8]; sum += other.mass; }
        bodies[lane].rest[10] = sum;";
    assert_only(&check_source(&wgsl(declarations, body), [1, 1, 1], 256), FindingKind::Race, &[5, 6], &["].rest[10]`"]);
}

#[test]
fn an_array_is_watched_to_its_last_element_when_it_is_copied_whole() {
    let body = "if lane == 0 { let all = tile; data[0] = all[lane]; }\nif lane == 1 { tile[199] = 1; }";
    assert_only(&check(1, "var<workgroup> tile: array<u32, 200>;", body), FindingKind::Race, &[4, 5], &["`tile[199]`"]);
}

#[test]
fn members_are_apart_but_the_components_of_a_vector_are_not() {
    let declarations = "struct Bird { speed: vec2f, age: u32, mass: f32 } \
                        @group(0) @binding(1) var<storage, read_write> birds: array<Bird>;";
    let two = |a: &str, b: &str| {
        check(2, declarations, &format!("if id.x == 0 {{ birds[3]{a} = 1; }}\nif id.x == 9 {{ birds[3]{b} = 1; }}"))
    };
    assert_clean(&two(".age", ".mass"));
    assert_only(&two(".speed.x", ".speed.y"), FindingKind::Race, &[4, 5], &["`birds[3].speed`", "the whole vector"]);
}

#[test]
fn neighbouring_halves_are_different_bytes() {
    let source = |index: &str| {
        let halves = "@group(0) @binding(1) var<storage, read_write> halves: array<f16>;";
        format!("enable f16; {}", wgsl(halves, &format!("halves[{index}] = 1h;")))
    };
    if device().wgpu_device().features().contains(wgpu::Features::SHADER_F16) {
        assert_clean(&check_source(&source("id.x"), [2, 1, 1], 8));
        assert_only(&check_source(&source("id.x / 2"), [2, 1, 1], 8), FindingKind::Race, &[4], &["`halves["]);
    } else {
        let refusal = Kernel::compile(device(), "k.wgsl", &source("0"), &KernelOptions::new()).unwrap_err();
        assert_says(&refusal.to_string(), &["SHADER_F16"]);
    }
}

#[test]
fn a_counter_that_is_cleared_too_early_loses_updates() {
    let counter = "@group(0) @binding(1) var<storage, read_write> total: atomic<u32>;";
    let with = |barrier| {
        check(4, counter, &format!("if id.x == 0 {{ atomicStore(&total, 0u); }}\n{barrier}\natomicAdd(&total, 1u);"))
    };
    assert_only(&with("storageBarrier();"), FindingKind::LostUpdate, &[4, 6], &["`total`", "put `core_barrier()`"]);
    assert_clean(&with("core_barrier();"));
}

/// A core is wider than any adapter runs in lockstep, so some lanes load the count before the last has added to it.
#[test]
fn lanes_that_part_at_an_atomic_load_are_found() {
    let with = |barrier: &str, meeting: &str| {
        let source = format!(
            "var<workgroup> count: atomic<u32>;\n@compute @workgroup_size(256) fn main() {{
            let ticket = atomicAdd(&count, 1u); {barrier} let is_early = atomicLoad(&count) < 256;\n{meeting} }}"
        );
        check_source(&source, [1, 1, 1], 1)
    };
    let meetings = [
        ("if is_early { storageBarrier(); }", "passes this barrier"),
        ("notify_record(0, 0); notify_wait(0, u32(is_early));", "gives this call the argument"),
    ];
    for (meeting, says) in meetings {
        assert_only(&with("", meeting), FindingKind::NonUniformBarrier, &[4], &[says]);
        assert_clean(&with("workgroupBarrier();", meeting));
    }
}

#[test]
fn atomics_order_nothing() {
    let flag = "@group(0) @binding(1) var<storage, read_write> flag: atomic<u32>;";
    let body = "if id.x == 0 { data[0] = 7; atomicAdd(&flag, 1u); }
        if id.x == 8 { atomicAdd(&flag, 1u); data[1] = data[0]; }";
    assert_only(&check(2, flag, body), FindingKind::Race, &[4, 5], &["`data[0]`"]);
}

#[test]
fn an_index_past_the_end_is_named_and_is_no_race() {
    let out = |body, says: &[&str]| assert_only(&check(2, "", body), FindingKind::OutOfBounds, &[4], says);
    out("data[id.x + 1] = 1;", &["lane 7 of core 1 uses index 16 of `data`, which has 16 elements"]);
    out("data[i32(id.x) - 1] = 1;", &["lane 0 of core 0 uses index -1 of `data`"]);
    out("var own: array<u32, 7>; own[lane] = 1; data[id.x] = own[0];", &["index 7 of `own`, which has 7 elements"]);
    let wild = check(2, "var<workgroup> tile: array<u32, 8>;", "tile[lane * 1000] = 1;");
    assert_only(&wild, FindingKind::OutOfBounds, &[4], &["of `tile`"]);
    assert_clean(&check(2, "", "if id.x + 1 < arrayLength(&data) { data[id.x + 1] = 1; }"));
}

#[test]
fn notifies_order_accesses_along_a_chain() {
    let chain = |early: &str, late: &str| {
        let body = format!(
            "if core_id() == 0 && lane == 3 {{ data[0] = 1; }}
            if core_id() == 19 && lane == 5 {{ {early} }}
            if core_id() > 0 {{ notify_wait(0, 0); }}
            if core_id() == 19 && lane == 5 {{ {late} }}
            if core_id() < 19 {{ notify_record(core_id() + 1, 0); }}"
        );
        check(20, "", &body)
    };
    assert_clean(&chain("", "data[1] = data[0];"));
    assert_only(&chain("data[1] = data[0];", ""), FindingKind::Race, &[4, 5], &["record a notify after the first"]);
}

/// The reader is in an earlier round than the writer, so only the vector clocks can see this.
#[test]
fn a_write_must_wait_for_every_reader() {
    let with = |readers_heard: u32| {
        let body = format!(
            "if core_id() > 0 {{ data[id.x] = data[0]; }}
            if core_id() > 1 && core_id() <= {readers_heard} {{ notify_wait(0, 0); }}
            if core_id() > 0 && core_id() <= {readers_heard} {{ notify_record((core_id() + 1) % {}, 0); }}
            if core_id() == 0 {{ notify_wait(0, 0); if lane == 0 {{ data[0] = 1; }} }}",
            readers_heard + 1
        );
        check(41, "", &body)
    };
    assert_clean(&with(40));
    assert_only(&with(39), FindingKind::Race, &[4, 7], &["of core 40 reads and lane 0 of core 0 writes"]);
}

#[test]
fn a_record_that_can_be_lost_is_found_even_if_this_run_kept_it() {
    let body = "if core_id() == 0 {
            notify_record(1, 0);
            for (var pause = 0; pause < 4; pause++) { notify_record(0, 1); notify_wait(1, 0); }
            notify_record(1, 0);
        } else { notify_wait(0, 0); notify_wait(0, 0); }";
    assert_only(&check(2, "", body), FindingKind::LostRecord, &[7], &["notify 0"]);
}

#[test]
fn the_earliest_race_comes_first_whatever_its_line() {
    let body = "for (var round = 0; round < 2; round++) {
            if round == 1 { data[0] = 1; }
            if round == 0 { data[1] = 1; }
            core_barrier();
        }";
    let report = check(2, "", body).report;
    let found: Vec<_> = report.findings().iter().map(|finding| (finding.lines(), finding.notes().concat())).collect();
    let note = "this came after the first race, and may follow from it";
    assert_eq!(found, [(vec![6], String::new()), (vec![5], note.to_owned())]);
}

#[test]
fn a_hang_is_reported_beside_the_races_before_it() {
    let checked = check(2, "", "data[lane] = 1;\nif core_id() == 0 { core_barrier(); }");
    assert!(checked.report.has(FindingKind::Deadlock) && checked.report.has(FindingKind::Race), "{}", checked.report);
}

#[test]
fn a_race_in_the_last_of_many_rounds_is_found_and_old_rounds_are_forgotten() {
    let with = |faulty_round: u32| {
        let body = format!(
            "for (var round = 0u; round < 700; round++) {{
                if round % 256 == 0 {{ data[(id.x + round / 32) % 32] = 1; }}
                if round == {faulty_round} {{ data[lane] = 2; }}
                core_barrier();
            }}"
        );
        check(4, "", &body)
    };
    assert_clean(&with(700));
    assert_only(&with(699), FindingKind::Race, &[6], &["`data["]);
}

#[test]
fn a_million_cores_are_told_apart() {
    let source = |index: &str| {
        format!(
            "{DATA}\nvar<workgroup> own: array<u32, 4>;\n@compute @workgroup_size(1) fn main() {{\n\
             own[1] = 1; data[{index}] = own[1]; }}"
        )
    };
    let check = |index| check_source(&source(index), [128, 128, 64], 1 << 20);
    let says = ["lane 0 of core 0 writes and lane 0 of core 1048575 writes `data[0]`"];
    assert_only(&check("core_id() % 1048575"), FindingKind::Race, &[4], &says);
}

#[test]
fn a_bound_kernel_is_checked_and_launched_any_number_of_times_on_what_its_buffers_hold() {
    let source = wgsl("", "let step = data[0];\ncore_barrier();\nif id.x == 0 || step == 2 { data[0] = step + 1; }");
    let data = buffer(device(), 1);
    let mut bound = compile(device(), &source).bind(2, &[(0, 0, data.as_entire_binding())]).unwrap();
    assert_clean(&bound.check().unwrap());
    assert!(bound.launch().unwrap().is_ok());
    assert_only(&bound.check().unwrap(), FindingKind::Race, &[6], &["`data[0]`"]);
    assert_clean(&bound.check().unwrap());
    assert_clean(&compile(device(), &source).bind(0, &[(0, 0, data.as_entire_binding())]).unwrap().check().unwrap());
}

#[test]
fn two_variables_in_one_buffer_are_followed_or_named() {
    let check = |element: &str, load: &str| {
        let other = format!("@group(0) @binding(1) var<storage, read_write> other: array<{element}>;");
        let data = buffer(device(), 16);
        let kernel = compile(device(), &wgsl(&other, &format!("let seen = {load};\ndata[id.x] = seen;")));
        let resources = [0, 1].map(|at| (0, at, data.as_entire_binding()));
        kernel.bind(2, &resources).unwrap().check().unwrap()
    };
    assert_clean(&check("u32", "other[id.x]"));
    assert_only(&check("u32", "other[0]"), FindingKind::Race, &[4, 5], &["bound to the same bytes"]);
    assert_only(&check("vec2u", "other[0].x"), FindingKind::NotExplored, &[2], &["`other` and `data`"]);
}

#[test]
fn a_texture_that_is_written_is_not_explored() {
    let view = storage_texture(8).create_view(&Default::default());
    let image = "@group(0) @binding(1) var image: texture_storage_2d<r32uint, write>;";
    let kernel = compile(device(), &wgsl(image, "textureStore(image, vec2(lane, 0), vec4(id.x));"));
    let checked = kernel.bind(2, &[(0, 1, wgpu::BindingResource::TextureView(&view))]).unwrap().check().unwrap();
    assert_only(&checked, FindingKind::NotExplored, &[2], &["`image`", "textures are not followed"]);
}

#[test]
fn a_buffer_that_is_too_large_to_watch_is_named_and_the_others_are_still_watched() {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default())).unwrap();
    let required_limits = wgpu::Limits { max_storage_buffer_binding_size: 1 << 20, ..adapter.limits() };
    let descriptor = wgpu::DeviceDescriptor { required_limits, ..Default::default() };
    let (small, queue) = pollster::block_on(adapter.request_device(&descriptor)).unwrap();
    let small = Device::from_wgpu(small, queue);

    let large = "@group(0) @binding(1) var<storage, read_write> large: array<u32>;";
    let buffers = [buffer(&small, 8), buffer(&small, 1 << 18)];
    let resources = [0, 1].map(|at| (0, at, buffers[at as usize].as_entire_binding()));
    let kernel = compile(&small, &wgsl(large, "large[lane] = 1;\ndata[lane] = 1;"));
    let Checked { report, explored, .. } = kernel.bind(2, &resources).unwrap().check().unwrap();
    let found: Vec<_> = report.findings().iter().map(|finding| (finding.kind(), finding.lines())).collect();
    assert_eq!(found, [(FindingKind::Race, vec![5]), (FindingKind::NotExplored, vec![2])], "{report}");
    assert_says(&report.to_string(), &["races in `large` were not looked for", "takes 2 MiB"]);
    assert!(!explored);
}

#[test]
fn a_deadline_leaves_what_was_found_and_says_that_the_rest_was_not_explored() {
    let data = buffer(device(), 9);
    let body = "while data[8] == 1 { data[lane] = 1; core_barrier(); }\ncore_barrier();\nif id.x == 0 { data[8] = 1; }";
    let kernel = compile(device(), &wgsl("", body));
    let mut bound = kernel.bind(2, &[(0, 0, data.as_entire_binding())]).unwrap();
    // The first check ends, and has the driver compile the kernel.
    assert_clean(&bound.check().unwrap());
    let Checked { report, explored, .. } = bound.check_with(Launch::new().deadline(Duration::from_secs(1))).unwrap();
    assert!(!explored && report.has(FindingKind::NotExplored) && report.has(FindingKind::Race), "{report}");
}

#[test]
fn a_check_that_the_driver_cuts_short_keeps_what_it_found() {
    let body = "data[lane] = 1;\nfor (var trip = 0u; trip < 100000; trip++) { data[id.x + 16] += trip; }";
    let Checked { report, explored, .. } = check_source(&wgsl("", body), [2, 1, 1], 32);
    let has_the_limit = device().adapter().is_software() && device().adapter().to_string().contains("Mesa 22.");
    let found = [FindingKind::Race, FindingKind::Device, FindingKind::NotExplored].map(|kind| report.has(kind));
    assert_eq!((found, explored), ([true, has_the_limit, has_the_limit], !has_the_limit), "{report}");
}

/// A scatter, which races only if two indices are equal.
fn scatter(scratch: &Scratch) -> String {
    scratch.file("k.wgsl", wgsl("@group(0) @binding(1) var<storage> to: array<u32>;", "data[to[id.x]] = lane;"));
    scratch.file("k.sync", "buffer data u32 16\nbuffer to u32 16 = iota\nkernel k.wgsl cores 2\nexpect data = 99")
}

#[test]
fn the_verdict_of_the_command_is_for_its_inputs() {
    let scratch = Scratch::new();
    let (file, zeros) = (scatter(&scratch), scratch.path("zeros.npy"));
    finish(&mut coresync(["check", &file, "--deny-warnings"])).expect(0, &["ok  ", "2 cores, these inputs"]);
    assert_eq!(finish(&mut coresync(["check", &file, "--json"])).json()["explored"], true);

    let program = scratch.file("zeros.sync", "buffer to u32 16\nthread t\nfill to 0");
    finish(&mut coresync(["run", &program, "--output", &format!("to={zeros}")])).expect(0, &[]);
    finish(&mut coresync(["check", &file, "--input", &format!("to={zeros}")])).expect(1, &["error[race]", "`data[0]`"]);
    finish(&mut coresync(["check", &program, "--input", &format!("to={zeros}")])).expect(2, &["is for one kernel"]);
}

#[test]
fn with_no_adapter_a_kernel_is_never_a_bare_ok() {
    let scratch = Scratch::new();
    let file = scatter(&scratch);
    let check = |flag| finish(coresync(["check", &file, flag]).env("WGPU_ADAPTER_NAME", "no such adapter"));
    check("--deadline=9").expect(0, &["warning[not-explored]", "incomplete"]);
    check("--deny-warnings").expect(1, &["no such adapter"]);
    assert_eq!(check("--json").json()["explored"], false);
}
