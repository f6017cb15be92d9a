//! The rules of MSCCL and RCCL: step numbers, fusion, slots, loaders and roots.

use coresync::formats::msccl::{Call, Placement, Runtime, Schedule};
use coresync::{Error, FindingKind, Operator, Options, Report};

use crate::schedules::xml;
use crate::support::{Scratch, assert_says, coresync, finish, launch, only, project};

const BOTH: [Runtime; 2] = [Runtime::Msccl, Runtime::Rccl];

/// As `xml`, out of place and with all that both loaders need. Line k of `lines` is line k + 2.
fn loadable(coll: &str, chunks: u32, lines: &[impl AsRef<str>]) -> String {
    let algo = format!(
        "name='t' nchannels='1' proto='Simple' coll='{coll}' nchunksperloop='{chunks}' inplace='0' outofplace='1' \
         minBytes='0' maxBytes='524288'"
    );
    let ranks = lines.iter().filter(|line| line.as_ref() == "gpu").count() as u32;
    let input = if coll == "allgather" { chunks / ranks } else { chunks };
    let complete = |line: &str| {
        let defaults = [" s='0'", " depid='-1'", " deps='-1'", " hasdep='0'"];
        let missing = defaults.into_iter().filter(|default| !line.contains(default.split('\'').next().unwrap()));
        line.replace("<step", &format!("<step{}", missing.collect::<String>())) + "\n"
    };
    let text: String = xml(&algo, lines).lines().map(complete).collect();
    text.replace("s_chunks", &format!("i_chunks='{input}' o_chunks='{chunks}' s_chunks")).replace('\'', "\"")
}

/// One rank, whose output must become its input.
fn alone(chunks: u32, lines: &[&str]) -> String {
    loadable("allreduce", chunks, &[&["gpu", "tb -1 -1"], lines].concat())
}

fn run(text: &str, call: Call) -> Report {
    let program = Schedule::parse("test.xml", text).and_then(|schedule| schedule.lower(call));
    program.map_or_else(Error::into_report, |program| launch(&program, Options::new()).report)
}

fn check(text: &str, call: Call) -> Report {
    let checked = Schedule::parse("test.xml", text).and_then(|schedule| schedule.check(call));
    checked.map_or_else(Error::into_report, |checked| checked.report)
}

fn both(text: &str, call: Call) -> [Report; 2] {
    [run(text, call), check(text, call)]
}

#[track_caller]
fn assert_clean(text: &str, call: Call) {
    both(text, call).iter().for_each(|report| assert!(report.findings().is_empty(), "{call:?}\n{report}"));
}

#[track_caller]
fn assert_first(report: &Report, kind: FindingKind, lines: &[u32], says: &[&str]) {
    let first = report.findings().first().unwrap_or_else(|| panic!("no {kind} that says {says:?}"));
    assert!(first.kind() == kind && lines.iter().all(|line| first.lines().contains(line)), "{report}");
    assert_says(&report.to_string(), says);
}

#[test]
fn the_hasdep_of_a_nop_is_dropped() {
    let text = alone(1, &["cpy i0 s0", "nop i0 o0 hasdep='1'", "tb -1 -1", "cpy s0 o0 depid='0' deps='1'"]);
    for report in both(&text, Call::new()) {
        assert_first(&report, FindingKind::Deadlock, &[5, 7], &["the `hasdep` of this `nop` is dropped"]);
    }
}

#[test]
fn a_nop_takes_a_number_only_if_it_waits() {
    let with = |nop: &str, deps: u32| {
        let last = format!("cpy s1 o0 depid='1' deps='{deps}'");
        let middle = "cpy s0 s1 depid='0' deps='0' hasdep='1'";
        alone(1, &["cpy i0 s0 hasdep='1'", "tb -1 -1", nop, middle, "tb -1 -1", &last])
    };
    assert_clean(&with("nop i0 o0 depid='0' deps='0'", 1), Call::new());
    assert_clean(&with("nop i0 o0", 0), Call::new());
    for report in both(&with("nop i0 o0", 1), Call::new()) {
        assert_first(&report, FindingKind::Deadlock, &[6, 9], &["takes a step number only if it has a dependency"]);
    }
}

#[test]
fn a_last_nop_waits_for_nothing() {
    assert_clean(&alone(1, &["cpy i0 o0", "nop i0 o0 depid='0' deps='9'"]), Call::new());
}

/// Rank 0 gathers the two chunks of ranks 1 and 2 into its scratch, then takes `steps` from line 9 on.
fn gathered(steps: &[&str]) -> String {
    let first = ["gpu", "tb -1 1", "r i0 s0 cnt='2' hasdep='1'", "tb -1 2", "r i0 s2 cnt='2'"];
    let ready = ["cpy i0 o0 depid='0' deps='0'", "cpy i1 o1"];
    let sender = ["gpu", "tb 0 -1", "s i0 o0 cnt='2'"];
    loadable("reduce", 2, &[&first[..], &ready, steps, &sender, &sender].concat())
}

#[test]
fn fused_reductions_all_take_the_last_count() {
    for between in [&[][..], &["nop i0 o0"]] {
        let text = gathered(&[&["re s0 o0 cnt='2'"], between, &["re s2 o0", "re s3 o1"]].concat());
        for report in both(&text, Call::new()) {
            let lines = [9, 10 + between.len() as u32];
            assert_first(&report, FindingKind::WrongResult, &lines, &["all take the last `cnt`"]);
        }
    }
    assert_clean(&gathered(&["re s0 o0", "re s2 o0 cnt='2'"]), Call::new());
    let too_far = check(&gathered(&["re s3 o0", "re s0 o0 cnt='2'"]), Call::new());
    assert_first(&too_far, FindingKind::Invalid, &[9, 10], &["out of range", "all take the last `cnt`"]);
}

#[test]
fn a_fusion_ends_where_the_runtimes_end_it() {
    let unfused: [&[&str]; 4] = [
        &["re s0 o0 cnt='2' hasdep='1'", "re s2 o0"],
        &["re s0 o0 cnt='2'", "re s2 o0 depid='0' deps='0'"],
        &["re s0 o0 cnt='2'", "cpy s0 s0", "re s2 o0"],
        &["cpy s2 i0", "re s0 o0 cnt='2'", "re i0 o0"],
    ];
    for steps in unfused {
        assert_clean(&gathered(&[steps, &["re s3 o1"]].concat()), Call::new());
    }
    let after = |others: usize| {
        gathered(&[&vec!["re s0 i0"; others][..], &["re s0 o0 cnt='2'", "re s2 o0", "re s3 o1"]].concat())
    };
    assert_eq!([14, 15, 16].map(|others| check(&after(others), Call::new()).is_ok()), [false, true, false]);
}

#[test]
fn fused_reductions_keep_their_numbers() {
    let with = |wait: &str| gathered(&["re s0 o0 cnt='2'", "re s2 o0 cnt='2' hasdep='1'", "tb -1 -1", wait]);
    assert_clean(&with("cpy o0 s0 depid='1' deps='4'"), Call::new());
    assert!(check(&with("cpy o0 s0 depid='1' deps='5'"), Call::new()).has(FindingKind::Deadlock));
}

#[test]
fn a_fused_reduction_does_not_wait_for_the_nop_before_it() {
    let lines = [
        "cpy i0 s1 hasdep='1'",
        "tb -1 -1",
        "cpy i0 s0",
        "cpy i0 o0",
        "re s0 o0",
        "nop i0 o0 depid='0' deps='0'",
        "re s1 o0",
    ];
    assert_first(&check(&alone(1, &lines), Call::new()), FindingKind::Race, &[9, 10], &["even across a `nop`"]);
}

#[test]
fn ranges_that_partly_overlap_are_refused() {
    for step in ["cpy s0 s1 cnt='2'", "cpy s1 s0 cnt='2'", "re s0 s1 cnt='3'"] {
        for report in both(&alone(4, &["cpy i0 s0 cnt='4'", step]), Call::new()) {
            assert_first(&report, FindingKind::Invalid, &[5], &["partly overlap", "upwards or all at once"]);
        }
    }
    let shifted = alone(3, &["cpy i0 o1 cnt='2'", "cpy i0 o0 cnt='3'"]).replace("inplace=\"0\"", "inplace=\"1\"");
    assert_clean(&shifted, Call::new().placement(Placement::OutOfPlace));
    assert_first(&check(&shifted, Call::new()), FindingKind::Invalid, &[4], &["in place", "partly overlap"]);
}

#[test]
fn a_hang_with_the_slots_of_rccl_is_a_warning_unless_a_runtime_is_named() {
    let rank = |peer: u32| {
        let (receive, copy) = (format!("r i0 o{} cnt='16'", 16 * peer), format!("cpy i0 o{} cnt='16'", 16 - 16 * peer));
        ["gpu".to_owned(), format!("tb {peer} {peer}"), "s i0 o0 cnt='16'".to_owned(), receive, copy]
    };
    let simple = loadable("allgather", 32, &[rank(1), rank(0)].concat());
    assert_clean(&simple, Call::new());
    for (protocol, largest) in [("LL", 256 << 10), ("LL128", 16 * 50_176)] {
        let text = simple.replace("Simple", protocol).replace("524288", &(2 * largest).to_string());
        let (fits, hangs) = (Call::new().size(largest), Call::new().size(largest + 128));
        for report in [check(&text, Call::new()), run(&text, hangs)] {
            assert_eq!(only(&report).kind(), FindingKind::Runtime);
            assert_first(&report, FindingKind::Runtime, &[4], &[&format!("--runtime rccl --size {}", largest + 128)]);
        }
        assert_clean(&text, fits);
        assert_clean(&text, hangs.runtime(Runtime::Msccl));
        assert_clean(&text, fits.runtime(Runtime::Rccl));
        for report in [check(&text, Call::new().runtime(Runtime::Rccl)), run(&text, hangs.runtime(Runtime::Rccl))] {
            assert_eq!(only(&report).kind(), FindingKind::Deadlock);
        }
    }
}

/// The text is refused on `line` by these runtimes, and loads in the others.
#[track_caller]
fn assert_refused(text: &str, by: &[Runtime], line: u32, says: &str) {
    for runtime in BOTH {
        let call = Call::new().runtime(runtime);
        match by.contains(&runtime) {
            true => {
                both(text, call).iter().for_each(|report| assert_first(report, FindingKind::Invalid, &[line], &[says]))
            }
            false => assert_clean(text, call),
        }
    }
    match by == BOTH {
        true => both(text, Call::new())
            .iter()
            .for_each(|report| assert_first(report, FindingKind::Runtime, &[line], &[says])),
        false => assert_clean(text, Call::new()),
    }
}

#[test]
fn the_loaders_refuse_what_their_parser_or_their_rules_do_not_know() {
    let (msccl, rccl) = (&BOTH[..1], &BOTH[1..]);
    let text = alone(1, &["cpy i0 o0"]);
    let edits = [
        ("allreduce", "all_reduce", &BOTH[..], 1, "did you mean `allreduce`?"),
        ("allreduce", "AllReduce", &BOTH, 1, "unknown `coll`"),
        ("allreduce", "reducescatter", msccl, 1, "did you mean `reduce_scatter`?"),
        ("allreduce", "reduce_scatter", rccl, 1, "did you mean `reducescatter`?"),
        ("allreduce", "custom", rccl, 1, "unknown `coll`"),
        ("Simple", "simple", &BOTH, 1, "unknown `proto`"),
        ("minBytes", "x", rccl, 1, "`minBytes` is missing"),
        ("maxBytes", "x", rccl, 1, "`maxBytes` is missing"),
        ("outofplace", "x", rccl, 1, "`outofplace` is missing"),
        ("name", "x", msccl, 1, "`name` is missing"),
        ("minBytes=\"0\" maxBytes=\"524288\"", "minBytes=\"4\" maxBytes=\"0\"", msccl, 1, "is above `maxBytes`"),
        ("<algo", "<?xml version=\"1.0\"?><algo", &BOTH, 1, "`<?xml`"),
        ("<tb", "\t<tb", &BOTH, 3, "tabs"),
        (" chan=", "\tchan=", &BOTH, 3, "tabs"),
        (" chan=", "\nchan=", &BOTH, 3, "line break"),
        ("chan=\"0\"", "chan='0'", &BOTH, 3, "double quotes"),
        ("<tb", "<!--\t'-->\r\n<tb note=\"\t'\"", &[], 0, ""),
        ("i_chunks=\"1\"", "i_chunks=\"0\"", &BOTH, 4, "`srcoff` is 0, but `i_chunks` is 0"),
        ("o_chunks=\"1\"", "o_chunks=\"0\"", &BOTH, 4, "`dstoff` is 0, but `o_chunks` is 0"),
        ("o_chunks=\"1\"", "o_chunks=\"2\"", msccl, 2, "`nchunksperloop` makes it 1"),
        ("<tb id=\"0\"", "<tb id=\"1\"", &BOTH, 3, "there is no tb 0"),
        ("send=\"-1\"", "send=\"0\"", &BOTH, 3, "its own peer"),
        ("recv=\"-1\"", "recv=\"0\"", &BOTH, 3, "its own peer"),
        ("hasdep=\"0\"", "hasdep=\"2\"", &BOTH, 4, "0 or 1"),
        (" deps=", " x=", &BOTH, 4, "`deps` is missing"),
    ];
    for (old, new, by, line, says) in edits {
        assert_refused(&text.replace(old, new), by, line, says);
    }
    let chain = alone(1, &["cpy i0 s0 hasdep='1'", "tb -1 -1", "nop i0 o0 depid='0' deps='0'", "cpy s0 o0"]);
    assert_refused(&chain, &BOTH, 7, "a `nop` that waits");
}

#[test]
fn each_loader_has_its_limits() {
    assert_refused(&alone(71, &["cpy i0 o0 cnt='71'"]), &[], 0, "");
    assert_refused(&alone(72, &["cpy i0 o0 cnt='72'"]), &BOTH, 4, "`cnt` is 72");
    for (runtime, steps, blocks) in [(Runtime::Msccl, 256, 216), (Runtime::Rccl, 64, 64)] {
        for (line, most, says) in [("cpy i0 o0", steps, "steps"), ("tb -1 -1", blocks, "thread blocks")] {
            let with = |count: usize| alone(1, &[vec!["cpy i0 o0"], vec![line; count - 1]].concat());
            assert_clean(&with(most), Call::new().runtime(runtime));
            let report = check(&with(most + 1), Call::new().runtime(runtime));
            assert_first(&report, FindingKind::Invalid, &[4 + most as u32], &[&format!("at most {most} {says}")]);
        }
    }
    let report = check(&alone(1, &["cpy i0 o0"; 257]), Call::new());
    assert_first(
        &report,
        FindingKind::Runtime,
        &[68, 260],
        &["MSCCL: a `tb` has at most 256", "RCCL: a `tb` has at most 64"],
    );
}

#[test]
fn the_examples_load() {
    for name in ["ring", "exchange"] {
        let text = std::fs::read_to_string(project(&format!("tests/schedules/{name}.xml"))).unwrap();
        BOTH.into_iter().for_each(|runtime| assert_clean(&text, Call::new().size(4096).runtime(runtime)));
    }
}

/// A chain through all ranks from `first` on. `steps` gives those of each place in it.
fn chain(coll: &str, ranks: u32, first: u32, steps: impl Fn(u32) -> Vec<&'static str>) -> String {
    let mut lines = Vec::new();
    for rank in 0..ranks {
        lines.extend(["gpu".to_owned(), format!("tb {} {}", (rank + 1) % ranks, (rank + ranks - 1) % ranks)]);
        lines.extend(steps((rank + ranks - first) % ranks).into_iter().map(|step| format!("{step} cnt='2'")));
    }
    loadable(coll, 2, &lines).replace("inplace=\"0\"", "inplace=\"1\"")
}

/// Every rank keeps its partial sum. The one at place `odd` in the chain takes `instead`.
fn reduce_with(ranks: u32, root: u32, odd: u32, instead: &[&'static str]) -> String {
    chain("reduce", ranks, (root + 1) % ranks, |place| match place {
        0 => vec!["s i0 o0"],
        _ if place == odd => instead.to_vec(),
        _ if place == ranks - 1 => vec!["rrc i0 o0"],
        _ => vec!["rrcs i0 o0"],
    })
}

fn reduce(ranks: u32, root: u32) -> String {
    reduce_with(ranks, root, 0, &[])
}

fn broadcast(ranks: u32, root: u32) -> String {
    chain("broadcast", ranks, root, |place| match place {
        0 => vec!["s i0 o0", "cpy i0 o0"],
        _ if place == ranks - 1 => vec!["r i0 o0"],
        _ => vec!["rcs i0 o0"],
    })
}

#[test]
fn reduce_and_broadcast_hold_for_their_root_and_no_other() {
    for root in 0..4 {
        for text in [reduce(4, root), broadcast(4, root)] {
            assert_eq!(Schedule::parse("test.xml", &text).unwrap().root(Call::new()).unwrap(), Some(root));
            assert_clean(&text, Call::new());
            assert_clean(&text, Call::new().root(root).placement(Placement::OutOfPlace));
            for report in both(&text, Call::new().root((root + 1) % 4)) {
                assert!(report.has(FindingKind::WrongResult), "{report}");
            }
        }
    }
}

#[test]
fn a_schedule_that_is_wrong_for_every_root_says_so() {
    for text in [reduce_with(4, 2, 1, &["rcs i0 o0"]), broadcast(4, 2).replacen("\"rcs\"", "\"rrcs\"", 1)] {
        assert_first(&check(&text, Call::new()), FindingKind::WrongResult, &[], &["every root; rank 2 comes nearest"]);
        assert!(run(&text, Call::new()).has(FindingKind::WrongResult));
    }
}

#[test]
fn the_root_is_not_a_rank_whose_chunks_are_swapped() {
    let swapped = ["gpu", "tb 1 1", "s i0 o0 cnt='2'", "rrc i0 s0 cnt='2'", "cpy s0 o1", "cpy s1 o0"];
    let text =
        loadable("reduce", 2, &[&swapped[..], &["gpu", "tb 0 0", "s i0 o0 cnt='2'", "rrc i0 o0 cnt='2'"]].concat());
    assert_clean(&text, Call::new());
    assert!(!check(&text, Call::new().root(0)).is_ok());
}

#[test]
fn the_inputs_of_a_reduce_show_a_missing_or_a_doubled_term() {
    for element_type in ["f32", "f16", "bf16", "i32", "u32", "i8", "u8"] {
        for operator in [Operator::Sum, Operator::Prod, Operator::Max, Operator::Min] {
            let call = Call::new().element_type(element_type.parse().unwrap()).operator(operator);
            for odd in [1, 9, 18] {
                let missing = reduce_with(20, 7, odd, &["rcs i0 o0"]);
                assert!(run(&missing, call).has(FindingKind::WrongResult), "{odd}, {call:?}");
                let doubled = reduce_with(20, 7, odd, &["rrc i0 s0", "re i0 s0", "s s0 o0"]);
                for report in both(&doubled, call) {
                    assert_eq!(report.is_ok(), matches!(operator, Operator::Max | Operator::Min), "{odd}, {call:?}");
                }
            }
        }
    }
}

#[test]
fn the_root_of_many_ranks_is_found_within_the_limit_of_one_proof() {
    for text in [reduce(4000, 3999), broadcast(4000, 3999)] {
        for operator in [Operator::Sum, Operator::Max] {
            let report = check(&text, Call::new().operator(operator));
            assert!(report.findings().is_empty(), "{report}");
        }
    }
}

#[test]
fn the_command_line_takes_a_runtime_and_a_root() {
    let scratch = Scratch::new();
    let (rooted, custom) =
        (scratch.file("a.xml", reduce(3, 1)), alone(1, &["cpy i0 o0"]).replace("allreduce", "custom"));
    let custom = scratch.file("b.xml", custom);
    for command in ["run", "check"] {
        finish(&mut coresync([command, &rooted, "--runtime", "rccl"])).expect(0, &["with root 1 under RCCL"]);
        assert_eq!(finish(&mut coresync([command, &rooted, "--json"])).json()["root"], 1);
        finish(&mut coresync([command, &rooted, "--root", "2"])).expect(1, &["wrong-result"]);
        finish(&mut coresync([command, &rooted, "--root", "3"])).expect(2, &["the root is 3", "has 3 ranks"]);
        finish(&mut coresync([command, &custom, "--root", "0"])).expect(2, &["only reduce and broadcast have a root"]);
        finish(&mut coresync([command, &custom, "--runtime", "rccl"])).expect(2, &["RCCL would not load"]);
        finish(&mut coresync([command, &custom, "--runtime", "nccl"])).expect(2, &["unknown runtime"]);
    }
}
