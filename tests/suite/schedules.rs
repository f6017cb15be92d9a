//! MSCCL schedules, on small ones written here.

use coresync::formats::msccl::{Call, Placement, Schedule};
use coresync::{Error, FindingKind, Options, Report};

use crate::support::{assert_says, launch, only};

/// Writes a schedule from lines such as `gpu`, `tb SEND RECV` and `rrc i0 o1 [ATTRIBUTES]`, one for each
/// line of the XML after the first.
pub fn xml(algo: &str, lines: &[impl AsRef<str>]) -> String {
    let (mut ranks, mut blocks) = (0, 0);
    let mut body = String::new();
    for line in lines {
        let words: Vec<_> = line.as_ref().split(' ').collect();
        let close_block = if blocks > 0 { "</tb>" } else { "" };
        body += &match words[..] {
            ["gpu"] => {
                let close_rank = if ranks > 0 { "</gpu>" } else { "" };
                (ranks, blocks) = (ranks + 1, 0);
                format!("{close_block}{close_rank}<gpu id='{}' s_chunks='4'>\n", ranks - 1)
            }
            ["tb", send, recv] => {
                blocks += 1;
                format!("{close_block}<tb id='{}' send='{send}' recv='{recv}' chan='0'>\n", blocks - 1)
            }
            [kind, src, dst, ref more @ ..] => {
                let ((srcbuf, srcoff), (dstbuf, dstoff), more) = (src.split_at(1), dst.split_at(1), more.join(" "));
                let count = if more.contains("cnt=") { "" } else { "cnt='1'" };
                format!(
                    "<step type='{kind}' srcbuf='{srcbuf}' srcoff='{srcoff}' dstbuf='{dstbuf}' dstoff='{dstoff}' {count} {more}/>\n"
                )
            }
            _ => unreachable!(),
        };
    }
    format!("<algo ngpus='{ranks}' {algo}>\n{body}</tb></gpu></algo>\n")
}

/// A ring all-reduce, in either placement.
pub fn ring(ranks: usize) -> String {
    let mut lines = Vec::new();
    for rank in 0..ranks {
        lines.extend(["gpu".to_owned(), format!("tb {} {}", (rank + 1) % ranks, (rank + ranks - 1) % ranks)]);
        let kinds = [vec!["s"], vec!["rrs"; ranks - 2], vec!["rrcs"], vec!["rcs"; ranks - 2], vec!["r"]].concat();
        lines.extend(
            kinds.iter().enumerate().map(|(step, kind)| format!("{kind} i{0} o{0}", (rank + 2 * ranks - step) % ranks)),
        );
    }
    xml(&format!("coll='allreduce' nchunksperloop='{ranks}' inplace='1' outofplace='1'"), &lines)
}

/// `xml` leaves out attributes that the runtimes' loaders need.
pub fn without_runtime(report: Report) -> Report {
    report.into_iter().filter(|finding| finding.kind() != FindingKind::Runtime).collect()
}

fn run(text: &str, call: Call) -> Report {
    let program = Schedule::parse("test.xml", text).and_then(|schedule| schedule.lower(call));
    program.map_or_else(Error::into_report, |program| without_runtime(launch(&program, Options::new()).report))
}

fn check(text: &str) -> Report {
    Schedule::parse("test.xml", text)
        .and_then(|schedule| schedule.check(Call::new()))
        .map_or_else(Error::into_report, |checked| without_runtime(checked.report))
}

#[track_caller]
fn assert_right(text: &str) {
    for report in [run(text, Call::new()), check(text)] {
        assert!(report.findings().is_empty(), "{report}");
    }
}

#[test]
fn a_ring_is_right_for_every_type_operator_and_placement() {
    let (right, wrong) = (ring(5), ring(5).replacen("'rrs'", "'rcs'", 1));
    assert_right(&right);
    for element_type in ["f32", "f16", "bf16", "i32", "u32", "i8", "u8"] {
        for operator in ["sum", "prod", "max", "min"] {
            for placement in [Placement::InPlace, Placement::OutOfPlace] {
                let call = Call::new()
                    .size(4020)
                    .element_type(element_type.parse().unwrap())
                    .operator(operator.parse().unwrap())
                    .placement(placement);
                assert!(run(&right, call).is_ok(), "{call:?}");
                assert!(run(&wrong, call).has(FindingKind::WrongResult), "{call:?}");
            }
        }
    }
}

/// The ring with one rank's term left out of one chunk.
fn ring_without_a_term(ranks: usize, which: usize) -> String {
    let right = ring(ranks);
    let (at, _) = right.match_indices("'rrs'").nth(which).unwrap();
    format!("{}'rcs'{}", &right[..at], &right[at + 5..])
}

#[test]
fn the_default_inputs_show_any_missing_term_under_every_operator() {
    for element_type in ["f32", "f16", "bf16", "i32", "u32", "i8", "u8"] {
        for operator in ["sum", "prod", "max", "min"] {
            let call = Call::new().element_type(element_type.parse().unwrap()).operator(operator.parse().unwrap());
            // Forty ranks are more than a chunk has elements by default.
            for (ranks, every) in [(8, 1), (40, 307)] {
                assert!(run(&ring(ranks), call).findings().is_empty(), "{call:?}");
                for which in (0..ranks * (ranks - 2)).step_by(every) {
                    let report = run(&ring_without_a_term(ranks, which), call);
                    assert!(report.has(FindingKind::WrongResult), "{ranks} ranks, step {which}, {call:?}");
                }
            }
        }
    }
}

#[test]
fn the_default_inputs_show_a_term_from_the_wrong_chunk_or_from_nowhere() {
    let right = ring(16);
    for element_type in ["f32", "f16", "bf16", "i32", "u32", "i8", "u8"] {
        for operator in ["sum", "prod", "max", "min"] {
            let call = Call::new().element_type(element_type.parse().unwrap()).operator(operator.parse().unwrap());
            // The last step of each rank in turn adds something more to its output.
            for (rank, (at, _)) in right.match_indices("</tb>").enumerate() {
                let (buffer, offset) = if rank == 0 { ("s", 0) } else { ("i", rank) };
                let extra =
                    format!("<step type='re' srcbuf='{buffer}' srcoff='{offset}' dstbuf='o' dstoff='0' cnt='1'/>");
                let report = run(&[&right[..at], &extra, &right[at..]].concat(), call.placement(Placement::OutOfPlace));
                assert!(report.has(FindingKind::WrongResult), "rank {rank}, {call:?}");
            }
        }
    }
}

#[test]
fn a_size_too_small_to_show_every_term_is_not_a_bare_pass() {
    let call = Call::new().operator(coresync::Operator::Max);
    let report = run(&ring(8), call.size(8 * 7 * 4));
    assert_eq!(only(&report).kind(), FindingKind::NotExplored);
    assert_says(&report.to_string(), &["warning[not-explored]", "needs 8 elements a chunk", "`--size 256`"]);
    assert!(run(&ring(8), call.size(256)).findings().is_empty());
}

#[test]
fn the_proof_follows_ranges_that_steps_cut_and_shift() {
    let algo = "coll='allreduce' nchunksperloop='4' inplace='0'";
    let with = |last: &str| {
        let steps =
            ["s i0 i0 cnt='4'", "r i0 s0 cnt='4'", "cpy s0 o0 cnt='3'", "re i1 o1 cnt='2'", "re i0 o0", "cpy i3 o3"];
        xml(algo, &[&["gpu", "tb 1 1"], &steps[..], &["re s3 o3", "gpu", "tb 0 0"], &steps, &[last]].concat())
            .replace("inplace", "proto='LL' inplace")
    };
    assert_right(&with("re s3 o3"));
    let shifted = check(&with("re s2 o3"));
    assert_says(
        only(&shifted).message(),
        &["chunk 3 of rank 1 is missing input chunk 3 of rank 0", "holds input chunk 2 of rank 0"],
    );
    assert_says(
        check(&with("re s1 o1 cnt='3'")).findings()[0].message(),
        &["chunk 1 of rank 1 holds input chunk 1 of rank 0 twice"],
    );
}

#[test]
fn a_sum_over_more_ranks_than_bf16_can_count_is_still_exact() {
    let call = Call::new().size(600).element_type(coresync::ElementType::Bf16);
    assert!(run(&ring(300), call).is_ok());
}

#[test]
fn each_collective_has_its_definition() {
    let two_ranks = |algo: &str, first: &[&str], second: &[&str]| {
        xml(algo, &[&["gpu", "tb 1 1"], first, &["gpu", "tb 0 0"], second].concat())
    };
    for placement in ["inplace='1'", "inplace='0'"] {
        let algo = |name: &str| format!("coll='{name}' nchunksperloop='2' {placement}");
        assert_right(&two_ranks(
            &algo("allgather"),
            &["s i0 x9", "r x9 o1", "cpy i0 o0"],
            &["s i0 x9", "r x9 o0", "cpy i0 o1"],
        ));
        assert_right(&two_ranks(&algo("reduce_scatter"), &["s i1 x9", "rrc i0 o0"], &["s i0 x9", "rrc i1 o0"]));
        assert_right(&two_ranks(
            &algo("alltoall"),
            &["s i1 x9", "r x9 o1", "cpy i0 o0"],
            &["s i0 x9", "r x9 o0", "cpy i1 o1"],
        ));
    }
}

const PAIR: &str = "coll='allreduce' nchunksperloop='1' inplace='1'";

#[test]
fn the_proof_names_what_is_missing_or_doubled() {
    let with = |last: &[&str]| {
        xml(PAIR, &[&["gpu", "tb 1 1", "s i0 i0", "rrc i0 i0", "gpu", "tb 0 0", "s i0 i0"], last].concat())
    };
    assert_right(&with(&["r i0 s0", "re s0 i0"]));
    let faults: [(&[&str], &str); 3] = [
        (&["r i0 i0"], "output chunk 0 of rank 1 is missing input chunk 0 of rank 1"),
        (&["r i0 s0", "re s0 i0", "re s0 i0"], "holds input chunk 0 of rank 0 twice"),
        (&["rrc i0 i0", "re s3 i0"], "holds uninitialised data"),
    ];
    for (steps, says) in faults {
        let report = check(&with(steps));
        assert_eq!(report.findings()[0].kind(), FindingKind::WrongResult);
        assert_says(report.findings()[0].message(), &[says]);
        assert_eq!(report.findings()[0].lines(), [8 + steps.len() as u32]);
    }
}

#[test]
fn a_deadlock_that_depends_on_size_says_from_which() {
    let steps = ["s i0 i0 cnt='4'", "rrc i0 i0 cnt='4'"];
    let text = xml(
        "coll='allreduce' nchunksperloop='4' inplace='1'",
        &[&["gpu", "tb 1 1"], &steps[..], &["gpu", "tb 0 0"], &steps].concat(),
    );
    let report = check(&text);
    assert_says(only(&report).message(), &["above 4 MiB", "from 4194320 bytes", "rank 0 tb 0 step 0", "full FIFO"]);
    assert!(!report.to_string().contains("notif"), "{report}");
    assert!(run(&text, Call::new().size(4 << 20)).is_ok());
    assert_eq!(only(&run(&text, Call::new().size(4194320))).kind(), FindingKind::Deadlock);
    assert!(check(&text.replace("inplace", "maxBytes='4194304' inplace")).is_ok());
    assert!(check(&text.replace("inplace", "proto='LL' inplace")).is_ok());
}

#[test]
fn a_dependency_orders_thread_blocks() {
    let text = |dependency: &str, mark: &str| {
        let (receive, add) = (format!("r i0 s0 {mark}"), format!("re s0 i0 {dependency}"));
        xml(PAIR, &["gpu", "tb 1 1", "s i0 i0", "rrc i0 i0", "gpu", "tb 0 0", "s i0 i0", &receive, "tb -1 -1", &add])
    };
    assert_right(&text("depid='0' deps='0'", "hasdep='1'"));
    assert!(check(&text("", "")).has(FindingKind::Race));
    for report in [check(&text("depid='0' deps='0'", "")), run(&text("depid='0' deps='0'", ""), Call::new())] {
        assert_says(only(&report).message(), &["rank 1 tb 1 step 0 waits for tb 0 to finish a `hasdep` step"]);
    }
}

#[test]
fn a_fault_of_one_placement_says_so() {
    let text = xml(
        &format!("{PAIR} outofplace='1'"),
        &["gpu", "tb 1 1", "s i0 i0", "rrc i0 i0", "gpu", "tb 0 0", "s i0 i0", "rrc i0 o0"],
    );
    assert_says(&only(&check(&text)).notes()[0], &["only out of place"]);
}

#[test]
fn ranks_that_add_in_different_orders_get_a_warning() {
    let mut lines = Vec::new();
    for rank in 0..3 {
        let (next, previous) = ((rank + 1) % 3, (rank + 2) % 3);
        lines.extend(["gpu".to_owned(), format!("tb {next} {previous}")]);
        lines.extend(["s i0 i0", "rcs i0 s0", "re s0 i0", "rrc i0 i0"].map(str::to_owned));
    }
    assert_eq!(only(&check(&xml(PAIR, &lines))).kind(), FindingKind::ReductionOrder);
}

#[test]
fn unmatched_messages_are_found() {
    let custom = "coll='custom' nchunksperloop='2' inplace='1'";
    let unreceived = xml(custom, &["gpu", "tb 1 -1", "s i0 i0", "gpu", "tb -1 -1"]);
    let unsent = xml(custom, &["gpu", "tb -1 1", "r i0 i0", "gpu", "tb -1 -1"]);
    for (text, says) in
        [(unreceived, "never received"), (unsent, "a message from rank 1 on channel 0, but no step provides it")]
    {
        assert_says(only(&check(&text)).message(), &[says]);
        assert_says(only(&run(&text, Call::new())).message(), &[says]);
    }
}

#[test]
fn a_bad_schedule_gets_its_line_and_its_cause() {
    let custom = "coll='custom' nchunksperloop='2' inplace='1'";
    let mistakes = [
        (
            xml(custom, &["gpu", "tb 1 -1", "s i0 i0", "tb 1 -1", "s i0 i0", "gpu", "tb -1 -1"]),
            5,
            "both send to rank 1",
        ),
        (xml(custom, &["gpu", "tb 1 -1", "s i0 i0 cnt='2'", "gpu", "tb -1 0", "r i0 i0"]), 4, "rank 1 expects 1"),
        (xml(custom, &["gpu", "tb -1 -1", "cpy i0 s4"]), 4, "scratch has 4 chunks"),
        (xml(custom, &["gpu", "tb -1 -1", "cpy i-1 i0"]), 4, "`srcoff` is -1"),
        (xml(custom, &["gpu", "tb -1 -1", "s i0 i0"]), 4, "needs a peer"),
        (xml(custom, &["gpu", "tb -1 -1", "copy i0 i0"]), 4, "did you mean `cpy`?"),
        (xml(custom, &["gpu", "tb 3 -1"]), 3, "1 rank"),
        (xml("coll='allgather' nchunksperloop='3'", &["gpu", "tb -1 -1", "gpu", "tb -1 -1"]), 1, "multiple of `ngpus`"),
        (xml("", &["gpu", "tb -1 -1"]), 1, "`nchunksperloop` is missing"),
        (xml(custom, &["gpu", "tb -1 -1"]).replace("</gpu>", ""), 4, "malformed"),
        (xml(custom, &["gpu", "tb -1 -1"]).replace("</algo>", ""), 1, "ends before"),
        ("<html/>".to_owned(), 1, "root element"),
    ];
    for (text, line, says) in mistakes {
        let report = check(&text);
        assert_eq!((only(&report).kind(), only(&report).labels()[0].line()), (FindingKind::Invalid, line), "{report}");
        assert_says(only(&report).message(), &[says]);
    }
}
