//! Files as people save them, files as nobody should, and names that try to be more than text.

use std::cell::Cell;

use coresync::formats::msccl::{Call, Schedule};
use coresync::formats::sync;
use coresync::{Checked, Error, Finding, FindingKind, Program};
use proptest::bool::weighted;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::checker::svg_elements;
use crate::property::for_all;
use crate::schedules::ring;
use crate::support::{Scratch, assert_says, coresync, device, finish, project};

fn read(path: &str) -> String {
    std::fs::read_to_string(project(path)).unwrap()
}

fn savings(text: &str) -> Vec<Vec<u8>> {
    let windows = text.replace('\n', "\r\n");
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    vec![
        // A tab for each space, so that the columns stay.
        text.trim_end().replace("  ", "\t\t").into(),
        text.replace('\n', "\r").into(),
        format!("\u{feff}{windows}").into(),
        utf16(&format!("\u{feff}{windows}"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{text}"), u16::to_be_bytes),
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
        (
            "A.JSON",
            read("tests/schedules/all-gather.json").replace("over-a-port", "caf\u{e9}").replace("flush", "wait"),
            "check",
            scratch.path("A.JSON"),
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
fn an_encoding_that_cannot_be_read_is_named_as_the_cause() {
    let scratch = Scratch::new();
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let file = scratch.file("a.sync", "thread t".encode_utf16().flat_map(bytes).collect::<Vec<_>>());
        finish(&mut coresync(["check", &file])).expect(2, &["UTF-16 with no byte-order mark; save it as UTF-8"]);
    }
    scratch.file("k.wgsl", b"const caf\xe9 = 1;");
    for latin1 in [&b"thread\xa0t"[..], b"kernel caf\xe9.wgsl cores 1", b"kernel k.wgsl cores 1"] {
        finish(&mut coresync(["check", &scratch.file("a.sync", latin1)])).expect(2, &["bytes that are not UTF-8"]);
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
    let trace = checked.trace().unwrap().to_string();
    assert_eq!(serde_json::from_str::<serde_json::Value>(&trace).unwrap()["traceEvents"][1]["args"]["name"], name);
    assert!(is_plain(&trace) && is_plain(&svg) && is_plain(&checked.report.to_string()));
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

const NUMBERS: [&str; 11] =
    ["0", "1", "2", "3", "-1", "71", "255", "4294967295", "4294967296", "9223372036854775807", "1e40"];
const SYNTAX: [&str; 13] = ["", "{", "}", "[", "..", "=", "\"", "<", "\n", "\u{e9}", "\u{0}", "end\n", "repeat 2\n"];

/// A change at one token or line.
#[derive(Clone, Debug)]
enum Edit {
    Drop,
    Replace(&'static str),
    ReplaceNextNumber(&'static str),
    SwapWith(Index),
    InsertCopyOf(Index),
}

fn mutate(sample: &str, by_lines: bool, edits: Vec<(Index, Edit)>) -> String {
    let mut parts = Vec::new();
    if by_lines {
        parts.extend(sample.split_inclusive('\n'));
    } else {
        for part in sample.split_inclusive(|c: char| !c.is_alphanumeric()) {
            let (word, separator) = part.split_at(part.char_indices().last().map_or(0, |(at, _)| at));
            parts.extend([word, separator]);
        }
    }
    for (at, edit) in edits {
        let len = parts.len();
        let at = at.index(len);
        match edit {
            Edit::Drop => parts[at] = "",
            Edit::Replace(text) => parts[at] = text,
            Edit::ReplaceNextNumber(text) => {
                let number = (at..len).find(|&at| parts[at].parse::<u32>().is_ok()).unwrap_or(at);
                parts[number] = text;
            }
            Edit::SwapWith(other) => parts.swap(at, other.index(len)),
            Edit::InsertCopyOf(other) => parts.insert(at, parts[other.index(len)]),
        }
    }
    parts.concat()
}

fn mutations(samples: &[String]) -> impl Strategy<Value = String> {
    let edit = prop_oneof![
        1 => Just(Edit::Drop),
        1 => select([&NUMBERS[..], &SYNTAX].concat()).prop_map(Edit::Replace),
        3 => select(&NUMBERS[..]).prop_map(Edit::ReplaceNextNumber),
        1 => any::<Index>().prop_map(Edit::SwapWith),
        1 => any::<Index>().prop_map(Edit::InsertCopyOf),
    ];
    // Every line is kept at first. Shrinking then drops those that a failure does not need.
    let kept = vec(weighted(1.0), samples.iter().map(|sample| sample.lines().count()).max().unwrap());
    (select(samples.to_vec()), weighted(0.25), vec((any::<Index>(), edit), 1..4), kept).prop_map(
        |(sample, by_lines, edits, kept)| {
            let mut kept = kept.into_iter();
            mutate(&sample, by_lines, edits).split_inclusive('\n').filter(|_| kept.next().unwrap_or(true)).collect()
        },
    )
}

/// No mutation panics, and where `check` passes one, a launch finds nothing but what only a launch can, and
/// that no runtime would load the file. `CORESYNC_FUZZ_SEEDS` asks for another number of them.
fn fuzz(samples: &[String], build: impl Fn(&str) -> coresync::Result<(Program, Checked)>, may_be_wrong: bool) {
    let cases = std::env::var("CORESYNC_FUZZ_SEEDS").map_or(10_000, |count| count.parse().unwrap());
    let is_excused = |finding: &Finding| {
        finding.kind() == FindingKind::Runtime || (may_be_wrong && finding.kind() == FindingKind::WrongResult)
    };
    let (refused, passed) = (Cell::new(0), Cell::new(0));
    for_all(cases, (mutations(samples), weighted(1.0 / 16.0)), |(text, launches)| {
        let report = match build(&text) {
            Ok((program, checked)) => {
                prop_assert!(checked.timeline()?.ends_with("</svg>\n"));
                prop_assert!(serde_json::from_str::<serde_json::Value>(&checked.trace()?.to_string()).is_ok());
                if launches && checked.is_ok() {
                    match device().run(&program) {
                        Ok(outcome) => {
                            prop_assert!(outcome.report.findings().iter().all(is_excused), "{}", outcome.report)
                        }
                        Err(error) => prop_assert!(matches!(error, Error::TooLarge { .. }), "{error}"),
                    }
                }
                checked.report
            }
            Err(error) => error.into_report(),
        };
        prop_assert_eq!(report.to_string().contains("error["), !report.is_ok());
        refused.set(refused.get() + u32::from(report.has(FindingKind::Invalid)));
        passed.set(passed.get() + u32::from(report.is_ok()));
        Ok(())
    });
    let (refused, passed) = (refused.get(), passed.get());
    assert!(refused > cases / 20 && passed > cases / 50, "{refused} refused, {passed} passed");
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
        "pop-before-flush-fixed",
        "two-meanings-fixed",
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
