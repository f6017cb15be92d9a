//! What `check` says, and its pictures.

use coresync::{FindingKind, Program, Report, check};

use crate::support::{assert_says, only, parse};

fn report(text: &str) -> Report {
    check(&parse(text)).report
}

/// The names of the elements, after checking that the picture is well-formed XML.
pub fn svg_elements(svg: &str) -> Vec<String> {
    use quick_xml::events::Event;
    let mut reader = quick_xml::Reader::from_str(svg);
    let mut names = Vec::new();
    loop {
        match reader.read_event().unwrap() {
            Event::Start(tag) | Event::Empty(tag) => names.push(tag.name().as_ref().to_owned()),
            Event::Eof => return names,
            _ => {}
        }
    }
}

#[test]
fn a_race_gives_both_lines_the_elements_and_a_fix() {
    let report = report("buffer x u32 8 = 0\nthread a\n fill x[0..5] 1\nthread b\n fill x[3..8] 2");
    assert_says(only(&report).message(), &["`a` writes", "`b` writes", "`x[3..5]`"]);
    assert_eq!(only(&report).lines(), [3, 5]);
    assert!(only(&report).help().is_some());
}

#[test]
fn a_bug_on_every_rank_and_in_every_trip_is_one_finding() {
    let report = report("buffer x u32 64 = 0\nfor t in 0..64\n thread t{t}\n repeat 9\n fill x[{t / 2}] 1\n end\nend");
    assert_eq!(only(&report).lines(), [5]);
}

#[test]
fn each_pair_of_lines_that_races_is_a_finding() {
    let report = report("buffer x u8 1 = 0\nbuffer y u8 2\nthread a\n copy y[0] x\n copy y[1] x\nthread b\n fill x 1");
    assert_eq!(report.findings().iter().map(|finding| finding.lines()).collect::<Vec<_>>(), [[4, 7], [5, 7]]);
}

#[test]
fn rust_programs_point_at_the_caller() {
    let mut builder = Program::builder();
    let x = builder.buffer::<u8>("x", 1);
    let (a, b) = (builder.thread("a", 0), builder.thread("b", 0));
    let line = line!();
    builder.on(a).fill(x, 1);
    builder.on(b).fill(x, 2);
    let report = check(&builder.build().unwrap()).report;
    assert_eq!(only(&report).lines(), [line + 1, line + 2]);
    assert_says(&report.to_string(), &[file!(), "builder.on(b).fill(x, 2);"]);
}

#[test]
fn a_copy_onto_itself_is_no_access() {
    assert!(report("buffer x u8 4\nthread a\n copy x x\nthread b\n fill x 1").findings().is_empty());
}

#[test]
fn nothing_after_the_first_timeout_is_judged() {
    let text =
        "buffer x u8 1\nthread a notifies 1\n fill x 1\n wait 0 timeout 5\nthread b\n delay 6\n fill x 2\n record a 0";
    assert_eq!(only(&report(text)).kind(), FindingKind::Timeout);
    assert_eq!(only(&report(&text.replace("delay 6", "delay 5"))).kind(), FindingKind::Race);
}

#[test]
fn a_barrier_on_the_right_buffer_must_lie_between_the_accesses() {
    let program = |first: &str, second: &str| {
        format!(
            "profile neuroncore-v3\nbuffer a u8 1 = 0\nbuffer b u8 1 = 0\nbuffer seen u8 1 private core1
             thread core0\n barrier {first}\n fill b 1\n barrier {second}
             thread core1\n barrier {first}\n barrier {second}\n copy seen b"
        )
    };
    assert!(report(&program("a", "b")).findings().is_empty());
    assert_eq!(only(&report(&program("b", "a"))).kind(), FindingKind::BarrierScope);
    assert!(report(&program("b", "a").replace("neuroncore-v3", "generic")).findings().is_empty());
}

#[test]
fn sixteen_thousand_threads_are_checked_exactly() {
    let text = crate::device::RING_AND_BARRIER;
    assert!(report(text).findings().is_empty());
    assert_eq!(only(&report(&text.replace("barrier token", ""))).kind(), FindingKind::Race);
}

#[test]
fn a_picture_has_lanes_arrows_barriers_and_marks() {
    let text = "buffer x u8 1\nthread left\n record right 0\n fill x 1\n barrier x engine dma name join
                thread right notifies 1\n wait 0\n fill x 2\n barrier x engine dma name join";
    let svg = check(&parse(text)).timeline().unwrap();
    assert_says(&svg, &["logical steps", ">left<", ">right<", "barrier dma", "join: x", "race: "]);
    let count = |part: &str| svg.matches(part).count();
    assert_eq!(
        [count("class=\"lane\""), count("class=\"arrow\""), count("class=\"bar\""), count("<circle")],
        [2, 1, 1, 3]
    );
    assert_eq!(svg_elements(&svg)[0], "svg");
}

#[test]
fn a_large_picture_is_cut_down_to_its_finding() {
    let text =
        "buffer x u8 2\nfor t in 0..300\nthread t{t}\nrepeat 200\nbarrier x\nend\nrepeat {t / 298}\nfill x 1\nend\nend";
    let svg = check(&parse(text)).timeline().unwrap();
    assert_says(&svg, &[">t298<", ">t299<", ">200<", "of 300 threads", "of 201 steps"]);
    assert!(svg.len() < 50_000);
}
