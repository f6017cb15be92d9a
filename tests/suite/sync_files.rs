//! The `.sync` reader.

use coresync::formats::sync::{self, Number};
use coresync::{FindingKind, Options};

use crate::support::{Scratch, assert_says, coresync, device, finish, launch, only, parse};

#[test]
fn a_mistake_gets_its_line_and_its_cause() {
    let mistakes: &[(&str, u32, &[&str])] = &[
        ("thread a\n  recrod a 0", 2, &["unknown statement", "did you mean `record`?"]),
        ("thread a notifys 1", 1, &["did you mean `notifies`?"]),
        ("thread producer\nrecord prodcuer 0", 2, &["unknown thread", "`producer`"]),
        ("thread t\nfill dta 1\nbuffer data u8 1", 2, &["unknown buffer", "`data`"]),
        ("buffer x f23 1", 1, &["did you mean `f32`?"]),
        ("profile atlas-35", 1, &["`atlas-350`"]),
        ("buffer x u8 2 = itoa", 1, &["`iota`"]),
        ("wait 0", 1, &["`thread` line"]),
        ("thread a\nthread a", 2, &["already a thread named `a`"]),
        ("thread 9a", 1, &["starts with a letter"]),
        ("thread a notifies 1 notifies 2", 1, &["twice"]),
        ("thread a notifies 2\nwait 2", 2, &["0 to 1"]),
        ("thread a notifies 1\nwait 0 timeout 4294967296", 2, &["4294967295"]),
        ("thread a\ndelay 1 2", 2, &["unexpected `2`"]),
        ("buffer x u8 0", 1, &["empty"]),
        ("buffer x u8 1 = 256", 1, &["does not fit u8"]),
        ("buffer x i32 1 = 1.5", 1, &["does not fit i32"]),
        ("buffer x f16 1 = 65520", 1, &["does not fit f16"]),
        ("buffer x f32 1 = nan", 1, &["finite"]),
        ("buffer x f32 1 = 1e39", 1, &["does not fit f32"]),
        ("buffer x f32 2 = 1,5 2", 1, &["`.` before decimals"]),
        ("buffer x u8 3 = 1 2", 1, &["2 values", "3 elements"]),
        ("buffer x u8 4\nthread t\nfill x[2..5] 1", 3, &["out of range", "4 elements"]),
        ("buffer x u8 4\nthread t\nfill x[3..2] 1", 3, &["ends before it starts"]),
        ("buffer x u8 4\nthread t\nfill x[18446744073709551615] 1", 3, &["out of range"]),
        ("buffer x u8 4\nthread t\nfill x[2..2] 256", 3, &["does not fit u8"]),
        ("buffer x u8 4\nthread t\ncopy x[2..2] x[0]", 3, &["lengths differ", "0 elements"]),
        ("buffer x u8 4\nthread t\nreduce sum x[0] x[2..2]", 3, &["lengths differ"]),
        ("buffer x u8 1\nbuffer y i8 1\nthread t\ncopy x[0..0] y[0..0]", 4, &["types differ"]),
        ("buffer x u8 1 private a\nthread a\nthread b\nfill x[0..0] 1", 4, &["private to `a`"]),
        ("if {1}\nthread t", 1, &["this `if` has no `end`"]),
        ("if\nend", 1, &["condition is missing"]),
        ("const N = 1\nif N > 0\nend", 2, &["one pair of braces"]),
        ("if {1} == {1}\nend", 1, &["one pair of braces"]),
        ("const X = 0.5\nif {X}\nend", 2, &["whole number", "`0.5`"]),
        ("thread t\nelse", 2, &["belongs to no `if`"]),
        ("if {1}\nrepeat 2\nelse\nend\nend", 3, &["loop that has no `end`"]),
        ("if {1}\nelse\nelse\nend", 3, &["already has an `else`"]),
        ("if {1}\nelse if {2}\nend", 2, &["no `else if`"]),
        ("if {1}\nelse 2\nend", 2, &["unexpected `2`"]),
        ("if {0}\nfil x 1\nend", 2, &["did you mean `fill`?"]),
        ("if {1 = 1}\nend", 1, &["unexpected `= 1`", "=="]),
        ("if {(1 & 1)}\nend", 1, &["unexpected `& 1)`", "&&"]),
        ("if {4 >> 1}\nend", 1, &["unexpected `>> 1`"]),
        ("if {1 < 2 < 3}\nend", 1, &["do not chain"]),
        ("if {1 &&}\nend", 1, &["value is missing"]),
        ("if {0 && N}\nend", 1, &["unknown constant"]),
        ("if {1 && 1 / 0}\nend", 1, &["division by zero"]),
        ("if {min(1)}\nend", 1, &["takes two values"]),
        ("if {max(1, 2, 3)}\nend", 1, &["takes two values"]),
        ("if {mix(1, 2)}\nend", 1, &["unknown function `mix`"]),
        ("buffer x u8 4\nthread t\nfill x[0:2] 1", 3, &["x[2..6]"]),
        ("buffer x u8 4\nthread t\ncopy x[0..2] x[1..3]", 3, &["overlap"]),
        ("buffer x u8 4\nthread t\ncopy x[0..2] x[3]", 3, &["lengths differ"]),
        ("buffer x u8 1\nbuffer y i8 1\nthread t\ncopy x y", 4, &["types differ"]),
        ("buffer x u8 1 private a\nthread a\nthread b\nfill x 1", 4, &["private to `a`", "`b`"]),
        ("buffer x u8 1\nthread a\nbarrier x cores b\nthread b", 3, &["must include"]),
        ("thread t\nrepeat 2\ndelay 1", 2, &["no `end`"]),
        ("thread t\nend", 2, &["closes no"]),
        ("thread t\ndelay {1 / 0}", 2, &["division by zero"]),
        ("thread t\ndelay {1 << 63}", 2, &["overflows"]),
        ("thread t\ndelay {(1}", 2, &["not closed"]),
        ("const N = 1\nthread t\ndelay N", 3, &["braces"]),
        ("const SIZE = 1\nthread t\ndelay {SIZ}", 3, &["`SIZE`"]),
        ("const N = 1\nconst N = 2", 2, &["already"]),
        ("kernel k.wgsl cores 0", 1, &["at least 1 core", "0 along x"]),
        ("kernel k.wgsl cores 2 2 0", 1, &["0 along z"]),
        ("kernel k.wgsl cores 2 -1", 1, &["cores along y must be a whole number", "`-1`"]),
        ("kernel k.wgsl cores 1024 1024 2", 1, &["2097152 cores pass the limit of 1048576"]),
        ("kernel k.wgsl cores 4294967295 4294967295 4294967295", 1, &["limit of 1048576"]),
        ("kernel k.wgsl cores 1 1 1 1", 1, &["at most three sides"]),
        ("kernel k.wgsl cores 1 entry", 1, &["entry point's name is missing"]),
        ("kernel k.wgsl entry main", 1, &["`cores X` is missing"]),
        ("buffer x f32 1\nexpect x = 1 within -0.1", 2, &["0 or more, not `-0.1`"]),
        ("buffer x f32 1\nexpect x = iota within nan", 2, &["finite", "`nan`"]),
        ("buffer x f32 1\nexpect x = 1 within 1e999", 2, &["finite", "`1e999`"]),
        ("buffer x f32 1\nexpect x = 1 within", 2, &["tolerance is missing"]),
        ("buffer x f32 1\nexpect x = within 1", 2, &["value after `=` is missing"]),
        ("buffer x f32 1\nexpect x = 1 within 1 2", 2, &["unexpected `2`"]),
        ("buffer x f32 1\nexpect x = 1 withn 1", 2, &["did you mean `within`?"]),
        ("buffer x f32 1 = 1 within 1", 1, &["unexpected `within`"]),
        ("buffer x f32 1 = iota private t", 1, &["unexpected `private`"]),
        ("const X = 0.5\nconst Y = {X * 2}", 2, &["`X` is the float 0.5", "on integers"]),
        ("const Y = {0.5 * 2}", 1, &["on integers"]),
        ("const X = 2.0\nbuffer x u8 {X}", 2, &["whole number", "`2.0`"]),
        ("const X = 1e999", 1, &["not a finite decimal number"]),
        ("const X = 9223372036854775808", 1, &["does not fit 64 bits"]),
        ("const X = 1\nconst Y = X", 2, &["braces"]),
        ("buffer x u32 1 = 0.5", 1, &["does not fit u32", "suffix: `0.5f`"]),
        ("buffer x u32 1\nthread t\nfill x -3", 3, &["does not fit u32", "suffix: `-3i`"]),
        ("buffer x f32 1 = 0.5f", 1, &["only in a u32 buffer", "write `0.5`"]),
        ("buffer x i32 1\nthread t\nfill x 1i", 3, &["only in a u32 buffer"]),
        ("buffer x u8 1\nexpect x = 1u", 2, &["only in a u32 buffer"]),
        ("buffer x u32 1 = 1.5i", 1, &["does not fit i32"]),
        ("buffer x u32 1 = -1u", 1, &["does not fit u32"]),
        ("buffer x u32 1 = 1e39f", 1, &["does not fit f32"]),
        ("buffer x u32 1 = 1h", 1, &["half of a u32"]),
        ("profile generic\nprofile atlas-a3", 2, &["already has a profile"]),
        ("profile atlas-a2 server 300t", 1, &["800t-a2"]),
        ("profile neuroncore-v3 lnc 3", 1, &["1 or 2"]),
        ("profile neuroncore-v4 lnc 1\nthread a\nthread b", 3, &["1 core"]),
        ("profile atlas-a3\nbuffer x u8 1\nthread a\nbarrier x", 4, &["no barrier"]),
    ];
    for (text, line, says) in mistakes {
        let report = sync::parse("bad.sync", text, &[]).expect_err(text).into_report();
        assert_eq!((only(&report).kind(), only(&report).lines()), (FindingKind::Invalid, vec![*line]), "{text}");
        assert_says(only(&report).message(), says);
    }
}

#[test]
fn a_mistake_in_a_loop_says_in_which_trip() {
    let error = sync::parse("bad.sync", "buffer x u8 3\nthread t\nfor i in 0..9\nfill x[{i}] 1\nend", &[]).unwrap_err();
    assert_says(&error.into_report().to_string(), &["with i = 3"]);
}

#[test]
fn expressions_numbers_and_forms_mean_what_the_manual_says() {
    let program = parse(
        "Const N=3
         EXPECT e = 14 20 2 -2 6 16 7   # before its declaration
         buffer e I32 7 = {2+3*4} {(2+3)*4} {-1%N} {-4/N} {5^N} {1<<1+N} { - -7 }
         buffer wrapped i8 130 = IOTA
         expect wrapped[127 .. 130] = 127 -128 -127
         buffer rounded f16 3 = 2049 2049.0000001 -0
         expect rounded = 2048 2050 0
         buffer a.b-c u32 {N}
         thread name engine CPU-TS notifies 1
           for i in 0..{N}
             const SQUARE = {i * i}
             fill a.b-c[{i}] {SQUARE}
           end
           for never in 5..2
             wait 0
           end
           barrier e cores name name done engine sync
         expect a.b-c = 0 1 4",
    );
    let outcome = launch(&program, Options::new());
    assert!(outcome.is_ok(), "{}", outcome.report);
}

#[test]
fn comparisons_logic_min_and_max_have_their_values() {
    let values = [
        ("(1 < 2) + (2 < 2) + (2 <= 2) + (3 <= 2)", 2),
        ("(2 > 1) + (2 > 2) + (2 >= 2) + (2 >= 3)", 2),
        ("2 * (1 == 1) + (1 != 1)", 2),
        ("1 << 2 < 5", 1),
        ("3 ^ 1 == 2", 1),
        ("1 || 0 && 0", 1),
        ("1 < 2 && 3 < 2", 0),
        ("(5 && -7) + (0 || 9)", 2),
        ("!0 + !5 + !!5", 2),
        ("0 && 1 / 0", 0),
        ("(1 || 1 << 63) + 8 / 2 / 2", 3),
        ("9 - 3 - 2", 4),
        ("min(3, max(-1, 2)) * 2", 4),
        ("MAX (min, 1) + min", 14),
    ];
    for (expression, value) in values {
        let program = parse(&format!("const min = 7\nthread t\nrepeat {{{expression}}}\ndelay 1\nend"));
        assert_eq!(program.operation_count(), value, "{expression}");
    }
}

#[test]
fn a_condition_chooses_declarations_constants_and_operations() {
    let text = "const WIDE = 0
        if {WIDE}
          const N = 6
          thread spare
        ELSE
          const N = 3
        end
        buffer x u32 {N} = 0
        thread t
        for i in 0..{N}
          if{i % 2 == 0}
            if {i > 0}
              fill x[{i}] 2
            end
          else
            fill x[{i}] 1
          end
        end
        if {0}
          fill nowhere {1 / 0}
        end";
    for (wide, threads, expected) in [(0, 1, &[0, 1, 2][..]), (1, 2, &[0, 1, 2, 1, 2, 1])] {
        let program = sync::parse("a.sync", text, &[("WIDE", wide)]).unwrap();
        let mut prepared = device().prepare(&program).unwrap();
        assert!(prepared.launch().unwrap().is_ok());
        assert_eq!(program.thread_count(), threads);
        assert_eq!(prepared.read(program.buffer::<u32>("x").unwrap()).unwrap(), expected);
    }
}

#[test]
fn only_the_branches_that_are_taken_count_towards_the_limits() {
    let text = |last| format!("thread t\nfor i in 0..{last}\nif {{i == 5}}\nrepeat 4000000000\ndelay 1\nend\nend\nend");
    assert_eq!(parse(&text(5)).operation_count(), 0);
    let refusal = |text: &str| sync::parse("a.sync", text, &[]).unwrap_err().to_string();
    assert_says(&refusal(&text(6)), &["7000000 operations"]);
    assert_says(&refusal("for i in 0..4000000000\nif {0}\nend\nend"), &["10000000 statements"]);
    assert_says(&refusal(&"if {1}\n".repeat(1000)), &["nesting limit of 64"]);
    assert_says(&refusal(&format!("if {{{}1}}\nend", "!min(1, ".repeat(1000))), &["nesting limit of 64"]);
}

#[test]
fn an_operation_on_an_empty_range_does_nothing() {
    let program = parse(
        "buffer x u8 4\nthread a\nfill x[4..4] 1\ncopy x[0..0] x[2..2]\nreduce sum x[1..1] x[9..9]
         thread b\nfill x 2\nexpect x[2..2] = 5",
    );
    assert_eq!(program.operation_count(), 1);
    assert!(coresync::check(&program).report.findings().is_empty());
    assert!(launch(&program, Options::new()).is_ok());
}

#[test]
fn a_constant_can_be_set_from_outside() {
    let text = "const N = 1\nconst TWICE = {2 * N}\nfor t in 0..{TWICE}\nthread t{t}\nend";
    assert_eq!(sync::parse("a.sync", text, &[("N", 4)]).unwrap().thread_count(), 8);
    assert_says(&sync::parse("a.sync", text, &[("TWISE", 4)]).unwrap_err().to_string(), &["did you mean `TWICE`?"]);
}

/// The messages of a launch of `text`, with an idle thread added.
fn complaints(text: &str) -> Vec<String> {
    let report = launch(&parse(&format!("{text}\nthread idle")), Options::new()).report;
    report.findings().iter().map(|finding| finding.message().to_owned()).collect()
}

#[test]
fn a_kernel_takes_a_grid_and_an_entry_point() {
    let scratch = Scratch::new();
    let shader = "@group(0) @binding(0) var<storage, read_write> out: array<u32>;
        @compute @workgroup_size(1) fn other() { out[0] = 9; }
        @compute @workgroup_size(1) fn place(@builtin(workgroup_id) id: vec3u) {
            out[core_id()] = 100 * id.z + 10 * id.y + id.x;
        }";
    scratch.file("k.wgsl", shader);
    let load = |options: &str| {
        sync::load(scratch.file("k.sync", format!("buffer out u32 12\nkernel k.wgsl {options}")), &[]).unwrap()
    };
    let grids: [(&str, &[u32]); 3] = [
        ("cores 3 entry place", &[0, 1, 2]),
        ("cores 2 2 notifies 1 ENTRY place", &[0, 1, 10, 11]),
        ("entry place cores 2 3 2", &[0, 1, 10, 11, 20, 21, 100, 101, 110, 111, 120, 121]),
    ];
    for (options, expected) in grids {
        let program = load(options);
        let mut prepared = device().prepare(&program).unwrap();
        assert!(prepared.launch().unwrap().is_ok());
        assert_eq!(program.thread_count(), expected.len());
        assert_eq!(prepared.read(program.buffer::<u32>("out").unwrap()).unwrap()[..expected.len()], *expected);
    }
    assert_eq!(load("cores 1024 1024 entry place").thread_count(), 1 << 20);
    assert_says(&device().run(&load("cores 1 entry plase")).unwrap_err().to_string(), &["did you mean `place`?"]);
}

#[test]
fn a_tolerance_is_absolute_and_inclusive_in_every_type() {
    for element_type in ["f32", "f16", "bf16", "i32", "u32", "i8", "u8"] {
        let with = |expected: &str| complaints(&format!("buffer x {element_type} 3 = 2 1 4\nexpect x = {expected}"));
        for right in ["3 within 2", "4 0 4 within 2", "iota WITHIN 2", "2 1 4 within 0"] {
            assert_eq!(with(right), [""; 0], "{element_type}: {right}");
        }
        assert_eq!(with("3 within 1.5"), ["`x[1]` holds 1, but 3 is expected within 1.5 (1 of 3 elements wrong)"]);
        assert_eq!(with("iota within 1"), ["`x[0]` holds 2, but 0 is expected within 1 (2 of 3 elements wrong)"]);
    }
    // A difference does not wrap.
    assert_eq!(complaints("buffer x u32 1 = 4294967295\nexpect x = 0 within 1").len(), 1);
    assert_eq!(complaints("buffer x i8 1 = -128\nexpect x = 127 within 254").len(), 1);
}

#[test]
fn a_nan_is_within_no_tolerance() {
    let program = parse("buffer x f32 1\nthread t\nexpect x = 0 within 1e300");
    let mut prepared = device().prepare(&program).unwrap();
    prepared.set_input(program.buffer("x").unwrap(), &[f32::NAN]).unwrap();
    assert_says(
        only(&prepared.launch().unwrap().report).message(),
        &["`x[0]` holds NaN, but 0 is expected within 1e300 ("],
    );
}

#[test]
fn a_suffix_stands_for_bits_in_a_u32_buffer() {
    let program = parse("const X = 1.5\nbuffer x u32 6 = 0.5f -3i 7u 8 -0f 0\nthread t\nfill x[5] {X}f");
    let mut prepared = device().prepare(&program).unwrap();
    assert!(prepared.launch().unwrap().is_ok());
    let bits = [0x3f00_0000, 0xffff_fffd, 7, 8, 0x8000_0000, 0x3fc0_0000];
    assert_eq!(prepared.read(program.buffer::<u32>("x").unwrap()).unwrap(), bits);

    let with = |expected: &str| complaints(&format!("buffer x u32 3 = 0.5f -1i 7\nexpect x = {expected}"));
    assert_eq!(with("0.5f -1i 7u"), [""; 0]);
    assert_eq!(with("1.25f 0i 8 within 1"), [""; 0]);
    assert_eq!(with("0.5f 2i 7"), ["`x[1]` holds -1i, but 2i is expected (1 of 3 elements wrong)"]);
    assert_eq!(with("2f -1i 7 within 1"), ["`x[0]` holds 0.5f, but 2f is expected within 1 (1 of 3 elements wrong)"]);
}

#[test]
fn a_float_constant_sets_an_override_and_stands_for_its_text() {
    let scratch = Scratch::new();
    let shader = "@group(0) @binding(0) var<storage, read_write> out: array<f32>;
        override SCALE: f32;
        @compute @workgroup_size(1) fn main() { out[0] = SCALE; }";
    scratch.file("k.wgsl", shader);
    let text =
        "const SCALE = -2.5e-1\nconst SAME = { SCALE }\nbuffer out f32 1\nkernel k.wgsl cores 1\nexpect out = {SAME}";
    let file = scratch.file("k.sync", text);
    let result = |program: coresync::Program| {
        let mut prepared = device().prepare(&program).unwrap();
        assert!(prepared.launch().unwrap().is_ok());
        prepared.read(program.buffer::<f32>("out").unwrap()).unwrap()
    };
    assert_eq!(result(sync::load(&file, &[]).unwrap()), [-0.25]);
    assert_eq!(result(sync::load(&file, &[("SCALE", 3)]).unwrap()), [3.0]);
    assert_eq!(result(sync::load_with(&file, &[("SCALE", Number::try_from(1e-9).unwrap())]).unwrap()), [1e-9]);
    assert!(Number::try_from(f64::NAN).is_err() && Number::try_from(f64::INFINITY).is_err());

    let file = scratch.file("half.sync", format!("{text}\nexpect out = 0.5"));
    finish(&mut coresync(["run", &file, "--set", "SCALE=0.5"])).expect(0, &[]);
    finish(&mut coresync(["run", &file, "--set", "SCALE=0.75"])).expect(1, &["holds 0.75, but 0.5 is expected"]);
    finish(&mut coresync(["run", &file, "--set", "SCALE=inf"])).expect(2, &["`inf` is not a finite decimal number"]);
}
