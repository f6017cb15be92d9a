//! The `.sync` reader.

use coresync::formats::sync;
use coresync::{FindingKind, Options};

use crate::support::{assert_says, launch, only, parse};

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
        ("buffer x u8 4\nthread t\nfill x[2..2] 1", 3, &["empty"]),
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
fn a_constant_can_be_set_from_outside() {
    let text = "const N = 1\nconst TWICE = {2 * N}\nfor t in 0..{TWICE}\nthread t{t}\nend";
    assert_eq!(sync::parse("a.sync", text, &[("N", 4)]).unwrap().thread_count(), 8);
    assert_says(&sync::parse("a.sync", text, &[("TWISE", 4)]).unwrap_err().to_string(), &["did you mean `TWICE`?"]);
}
