//! Files as people save them, files as nobody should, and names that try to be more than text.

use coresync::formats::msccl::{Call, Schedule};
use coresync::formats::sync;
use coresync::{Error, Program, Report};
use fastrand::Rng;

use crate::checker::svg_elements;
use crate::schedules::ring;
use crate::support::{Scratch, assert_says, coresync, device, finish, project};

fn read(path: &str) -> String {
    std::fs::read_to_string(project(path)).unwrap()
}

fn savings(text: &str) -> Vec<Vec<u8>> {
    let windows = text.replace('\n', "\r\n");
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    vec![
        text.trim_end().replace("  ", "\t").into(),
        text.replace('\n', "\r").into(),
        format!("\u{feff}{windows}").into(),
        utf16(&format!("\u{feff}{windows}"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{text}"), u16::to_be_bytes),
        utf16(text, u16::to_le_bytes),
        windows.chars().map(|c| c as u8).collect(),
    ]
}

#[test]
fn every_way_of_saving_gives_the_same_findings() {
    let scratch = Scratch::new();
    let kernel = scratch.file("k.sync", "buffer passed u32 16\nkernel K.WGSL cores 16");
    let samples = [
        (
            "A.SYNC",
            format!("# caf\u{e9}\n{}", read("tests/cases/deadlock-cycle.sync")),
            "check",
            scratch.path("A.SYNC"),
        ),
        (
            "A.XML",
            format!(
                "<?xml version='1.0' encoding='utf-16'?><!-- caf\u{e9} -->\n{}",
                read("tests/schedules/exchange.xml")
            ),
            "check",
            scratch.path("A.XML"),
        ),
        ("K.WGSL", format!("// caf\u{e9}\n{}", read("tests/cases/kernel-early-return.wgsl")), "run", kernel),
    ];
    for (name, text, command, file) in samples {
        let findings = |bytes: &[u8]| {
            scratch.file(name, bytes);
            finish(&mut coresync([command, "--json", &file])).expect(1, &["deadlock"]).json()["findings"].clone()
        };
        let clean = findings(text.as_bytes());
        savings(&text).iter().for_each(|bytes| assert_eq!(findings(bytes), clean, "{name}"));
    }
}

#[test]
fn names_stay_plain_text() {
    let name = "\"><script>&\u{1b}[31m\u{9b}\n\u{0}";
    let mut builder = Program::builder();
    let (buffer, first, second) = (builder.buffer::<u8>(name, 1), builder.thread(name, 0), builder.thread("other", 0));
    builder.on(first).fill(buffer, 1);
    builder.on(second).fill(buffer, 2);
    let checked = coresync::check(&builder.build().unwrap());
    let svg = checked.timeline().unwrap();
    assert!(!svg_elements(&svg).contains(&"script".to_owned()));
    let is_plain = |text: &str| !text.contains(|c: char| c.is_control() && c != '\n');
    assert!(is_plain(&svg) && is_plain(&checked.report.to_string()));
    assert_says(serde_json::to_value(checked.report.findings()).unwrap()[0]["message"].as_str().unwrap(), &[name]);

    if cfg!(unix) {
        let scratch = Scratch::new();
        let file = scratch.file("\"<\u{1b}[2J\u{9b}.sync", "thread t\nwait\u{7}\u{9b} 0 # \u{1b}]0;title\u{7}\u{9b}");
        let json = finish(&mut coresync(["check", "--json", &file]));
        assert!(json.json()["file"] == file && is_plain(&json.stdout));
        let coloured = finish(coresync(["check", &file]).env("CLICOLOR_FORCE", "1")).stdout;
        assert!(
            !["\u{1b}[2J", "\u{1b}]", "\u{7}", "\u{9b}"].iter().any(|control| coloured.contains(control)),
            "{coloured:?}"
        );
    }
}

/// Swaps, drops and repeats the tokens and lines of a sample.
fn mutate(sample: &str, rng: &mut Rng) -> String {
    const ODD: [&str; 24] = [
        "0",
        "1",
        "2",
        "3",
        "-1",
        "71",
        "255",
        "4294967295",
        "4294967296",
        "9223372036854775807",
        "1e40",
        "",
        "{",
        "}",
        "[",
        "..",
        "=",
        "\"",
        "<",
        "\n",
        "\u{e9}",
        "\u{0}",
        "end\n",
        "repeat 2\n",
    ];
    let by_lines = rng.u8(..4) == 0;
    let mut parts: Vec<&str> =
        sample.split_inclusive(|c: char| c == '\n' || (!by_lines && !c.is_alphanumeric())).collect();
    if !by_lines {
        parts = parts
            .into_iter()
            .flat_map(|part| <[&str; 2]>::from(part.split_at(part.char_indices().last().map_or(0, |(at, _)| at))))
            .collect();
    }
    let is_number = |part: &str| part.parse::<u32>().is_ok();
    for _ in 0..rng.usize(1..4) {
        let [at, other] = [(); 2].map(|()| rng.usize(..parts.len()));
        let number = (at..parts.len()).find(|&at| is_number(parts[at])).unwrap_or(at);
        match rng.u8(..7) {
            0 => parts.swap(at, other),
            1 => parts.insert(at, parts[other]),
            2 => parts[at] = "",
            3 => parts[at] = ODD[rng.usize(..ODD.len())],
            _ => parts[number] = ODD[rng.usize(..11)],
        }
    }
    parts.concat()
}

/// No mutation panics, and where `check` passes one, a launch finds nothing but what only a launch can.
/// `CORESYNC_FUZZ_SEEDS` asks for another number of them.
fn fuzz(
    samples: &[String],
    build: impl Fn(&str) -> coresync::Result<(Program, coresync::Checked)>,
    may_be_wrong: bool,
) {
    let seeds = std::env::var("CORESYNC_FUZZ_SEEDS").map_or(10_000, |count| count.parse().unwrap());
    let (mut refused, mut passed) = (0, 0);
    for seed in 0..seeds {
        let rng = &mut Rng::with_seed(seed);
        let text = mutate(&samples[rng.usize(..samples.len())], rng);
        let try_it = || match build(&text) {
            Ok((program, checked)) => {
                assert!(checked.timeline().unwrap().ends_with("</svg>\n"));
                let ran = (checked.is_ok() && seed % 16 == 0).then(|| device().run(&program));
                match ran {
                    Some(Ok(outcome)) => {
                        let is_excused = |finding: &coresync::Finding| {
                            may_be_wrong && finding.kind() == coresync::FindingKind::WrongResult
                        };
                        assert!(outcome.report.findings().iter().all(is_excused), "{}", outcome.report);
                    }
                    Some(Err(error)) => assert!(matches!(error, Error::TooLarge { .. }), "{error}"),
                    None => {}
                }
                checked.report
            }
            Err(error) => error.into_report(),
        };
        let rendered = |report: Report| (report.to_string(), report);
        let (shown, report) = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| rendered(try_it())))
            .unwrap_or_else(|_| panic!("seed {seed}:\n{text}"));
        assert_eq!(shown.contains("error["), !report.is_ok());
        refused += u64::from(report.has(coresync::FindingKind::Invalid));
        passed += u64::from(report.is_ok());
    }
    assert!(refused > seeds / 20 && passed > seeds / 50, "{refused} refused, {passed} passed");
}

#[test]
fn mutated_programs_get_an_answer() {
    let names = [
        "barrier-two-halves",
        "barrier-overlapping-groups",
        "half-rounding",
        "lost-record-no-credit",
        "timeout-just-in-time",
        "deadlock-cycle",
    ];
    let mut samples = names.map(|name| read(&format!("tests/cases/{name}.sync"))).to_vec();
    samples.push(read("examples/ring-all-reduce.sync").replace("N = 8", "N = 2"));
    let build = |text: &str| {
        let program = sync::parse("fuzz.sync", text, &[])?;
        let checked = coresync::check(&program);
        Ok((program, checked))
    };
    fuzz(&samples, build, true);
}

#[test]
fn mutated_schedules_get_an_answer() {
    let dependent = read("tests/schedules/ring.xml").replace("hasdep=\"0\"", "hasdep=\"1\"");
    let build = |text: &str| {
        let schedule = Schedule::parse("fuzz.xml", text)?;
        Ok((schedule.lower(Call::new())?, schedule.check(Call::new())?))
    };
    fuzz(&[ring(3), dependent, read("tests/schedules/exchange.xml").replace("Simple", "LL")], build, false);
}
