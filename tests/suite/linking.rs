//! Shaders as they are written for other tools: their directives, their names, their overrides and entry points.

use std::collections::BTreeSet;

use coresync::{Finding, FindingKind, Kernel, KernelOptions};

use crate::kernels::{assert_passes, check, program, wgsl};
use crate::support::{assert_says, device, project};

#[track_caller]
fn assert_accepted(source: &str) {
    let report = check(source);
    assert!(report.is_ok(), "{report}");
}

#[track_caller]
fn assert_refused(source: &str, line: u32, says: &[&str]) {
    let report = check(source);
    let finding = report.findings().first().unwrap_or_else(|| panic!("it is accepted:\n{source}"));
    assert_eq!((finding.kind(), finding.labels()[0].line()), (FindingKind::Invalid, line), "{report}");
    assert_says(&report.to_string(), says);
}

#[test]
fn subgroups_may_be_enabled_in_any_list() {
    let directives = [
        "enable subgroups;",
        "enable f16, subgroups;",
        "enable subgroups, f16,;",
        "enable /* größe */ subgroups // enable nothing;\n;",
        "diagnostic(off, subgroup_uniformity); enable f16; enable subgroups;",
    ];
    for directive in directives {
        let value = if directive.contains("f16") { "u32(f16(lane))" } else { "lane" };
        assert_accepted(&(directive.to_owned() + &wgsl("", &format!("data[lane] = subgroupMax({value});"))));
    }
    assert_refused(&format!("enable\nsubgroups;\n{}", wgsl("", "data[0] = nothing;")), 6, &["`nothing`"]);
    assert_refused(&format!("enable subgroups f16;\n{}", wgsl("", "")), 1, &["expected `;` or `,`"]);
    assert_refused(&format!("enable subgroups, wings;\n{}", wgsl("", "")), 1, &["`wings`"]);
}

#[test]
fn a_shaders_own_built_ins_give_way_to_the_real_ones() {
    let stubs = "alias Word = u32; var<private> group: vec2u; fn core_id() -> u32 { return group.x + 4 * group.y; } \
                 @must_use fn core_count() -> Word { return 1; } fn core_barrier() { storageBarrier(); /* } */ } \
                 fn notify_record(to: u32, which: u32) { _ = to; } fn notify_wait(which: u32, ms: u32) {}";
    let body = "data[id.x] = id.x;
        core_barrier();
        let next = data[(id.x + 16) % (16 * core_count())];
        notify_record((core_id() + 1) % core_count(), 0);
        notify_wait(0, 0);
        data[id.x] = next;";
    assert_passes(&wgsl(stubs, body), "cores 3 notifies 1\nexpect data[32..48] = iota\nexpect data[0] = 16");
}

#[test]
fn a_declaration_that_is_not_the_built_in_is_refused() {
    let signature = "`fn notify_wait(index: u32, timeout_ms: u32)`";
    assert_refused(&wgsl("fn notify_wait(index: u32) {}", "notify_wait(0);"), 2, &[signature]);
    assert_refused(&wgsl("const core_count = 4u;", ""), 2, &["`fn core_count() -> u32`", "another name"]);
    assert_refused(&wgsl("fn core_barrier() { data[0] = 1; }", ""), 2, &["would never be done"]);
    assert_refused(&wgsl("fn core_barrier() {} fn core_barrier() {}", ""), 2, &["redefinition of `core_barrier`"]);
    assert_accepted(&wgsl("struct Own { core_id: u32 }", "let core_count = Own(1).core_id; data[0] = core_count;"));
}

#[test]
fn a_shader_may_declare_every_name_that_the_runtime_uses() {
    let folders = ["shaders/protocol", "shaders/kernel"].map(|folder| project(folder).read_dir().unwrap());
    let text: String =
        folders.into_iter().flatten().map(|it| std::fs::read_to_string(it.unwrap().path()).unwrap()).collect();
    let code = text.lines().filter_map(|line| line.split("//").next());
    let words: BTreeSet<_> = code.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_')).collect();
    let is_free = |word: &&str| {
        let is_ours = ["coresync_", "core_", "notify_"].iter().any(|start| word.to_lowercase().starts_with(start));
        let is_needed_below = ["data", "main", "storage", "read_write", "array", "i32"].contains(word);
        let is_keyword = naga::keywords::wgsl::RESERVED.contains(word);
        word.starts_with(char::is_alphabetic) && !is_ours && !is_needed_below && !is_keyword
    };
    let names: Vec<_> = words.into_iter().filter(is_free).collect();
    assert!(["select", "atomicAdd", "workgroupBarrier", "u32", "vec3u"].iter().all(|name| names.contains(name)));

    let functions: String = names.iter().map(|name| format!("fn {name}() {{ data[core_id()] += 1; }}\n")).collect();
    let calls: String = names.iter().map(|name| format!("{name}();\n")).collect();
    let source = format!(
        "@group(0) @binding(0) var<storage, read_write> data: array<i32>;\n{functions}\
         @compute @workgroup_size(1) fn main() {{ {calls} core_barrier(); {calls} }}"
    );
    assert_passes(&source, &format!("cores 3\nexpect data[0..3] = {}", 2 * names.len()));
}

#[test]
fn a_shadowing_name_stays_the_users_own() {
    let declarations = "override select: u32; @group(0) @binding(1) var<storage> atomicAdd: u32; \
                        struct vec2 { select: u32 } fn atomicMax(select: vec2) -> u32 { return select.select; }";
    let body = "core_barrier(); data[id.x] = atomicMax(vec2(select)) + atomicAdd;";
    let rest = "cores 2\nconst select = 3\nbuffer atomicAdd u32 1 = 40\nexpect data[0..32] = 43";
    assert_passes(&wgsl(declarations, body), rest);
    assert_refused(&wgsl("fn select() { select(); }", ""), 2, &["`select` is recursive"]);
}

#[test]
fn reserved_names_are_refused_as_such() {
    for declaration in ["fn coresync_enter() {}", "var<private> coresync_mine: u32;", "const CORESYNC_GO = 1;"] {
        assert_refused(&wgsl(declaration, ""), 2, &["is reserved", "another name"]);
    }
    assert_refused(&wgsl("", "atomicStore(&coresync_state[0], 1);"), 4, &["`coresync_state` is reserved"]);
    assert_accepted(&wgsl("const coresync = 1; // coresync_state", "/* coresync_enter */"));
}

#[test]
fn an_override_takes_only_a_value_that_it_can_hold() {
    let compile = |ty: &str, value| {
        let source = wgsl(&format!("override N: {ty};"), "data[0] = u32(N);");
        Kernel::compile(device(), "k.wgsl", &source, &KernelOptions::new().constant("N", value))
    };
    let misfits = [
        ("u32", -1.0, "from 0 to 4294967295"),
        ("i32", 2147483648.0, "to 2147483647"),
        ("i32", f64::NAN, "NaN"),
        ("f32", 1e300, "not a finite `f32`"),
    ];
    for (ty, value, says) in misfits {
        let report = compile(ty, value).unwrap_err().into_report();
        assert_eq!(report.findings().iter().map(Finding::lines).collect::<Vec<_>>(), [[2]]);
        assert_says(&report.to_string(), &[says]);
    }
    for (ty, value) in [("u32", 4294967295.0), ("u32", 2.5), ("f32", 2.5), ("bool", 2.0)] {
        assert!(compile(ty, value).is_ok(), "{ty}");
    }
    let in_a_file = program(&wgsl("override N: u32;", "data[0] = N;"), "cores 1\nconst N = 2.5");
    let says = "`N` is set to 2.5, but `u32` holds only whole numbers";
    assert_says(&coresync::check(&in_a_file).report.to_string(), &[says]);
}

#[test]
fn several_entry_points_are_listed_with_the_ways_to_choose() {
    let source = "@compute @workgroup_size(1) fn first() {} @compute @workgroup_size(1) fn select() {}";
    let compile = |options| Kernel::compile(device(), "k.wgsl", source, &options);
    let says = ["first and select", "`entry NAME`", "`KernelOptions::entry_point`"];
    assert_says(&compile(KernelOptions::new()).unwrap_err().to_string(), &says);
    assert_says(&compile(KernelOptions::new().entry_point("frist")).unwrap_err().to_string(), &["`first`"]);
    assert_eq!(format!("{:?}", compile(KernelOptions::new().entry_point("select")).unwrap()), r#"Kernel("select")"#);
}

#[test]
fn a_let_that_is_made_of_constants_is_a_value_like_any_other() {
    let declarations = "override N = 3u; struct Pair { a: u32, b: vec2u } fn same(v: u32) -> u32 { return v; }";
    let bodies = [
        "let size = vec2(8u, 5u); if lane < size.x { data[0] = size.y; }",
        "let size = vec2(N, N + 2); data[0] = same(lane / 99) + size.y;",
        "let pair = Pair(1, vec2(4u, 5u)); let own = same(0); core_barrier(); let b = pair.b; data[own] = b[own + 1];",
        "let turn = mat2x2f(1, 2, 3, 4); let own = same(0); let twice = turn * 2; data[own] = u32(twice[own].y) + 1;",
        "let turn = mat2x2f(1, 2, 3, 4); let own = same(0); data[0] = u32(turn[0][own] + turn[0][own] + turn[1][own]);",
        "let by = 31u; let high = 3u << by; core_barrier(); data[0] = (high >> 29u) + 1;",
    ];
    for body in bodies {
        assert_passes(&wgsl(declarations, body), "cores 1\nexpect data[0] = 5");
    }
}

#[test]
fn a_variable_whose_value_is_never_used_can_be_bound() {
    let declarations = "@group(0) @binding(1) var<storage> spare: array<u32>;";
    for unused in ["_ = &spare;", "let first = spare[lane];", "let count = arrayLength(&spare);"] {
        let program =
            program(&wgsl(declarations, &format!("{unused} data[id.x] = 1;")), "cores 1\nbuffer spare u32 16");
        assert!(device().run(&program).unwrap().is_ok());
        assert!(device().check(&program).unwrap().report.findings().is_empty());
    }
}
