//! Inputs that take the square of their size if handled naively. Each runs under caps on memory and processor
//! time that only such growth would reach; the benchmark has the figures.

use crate::faults::capped;
use crate::schedules::xml;
use crate::support::{Finished, Scratch};

fn check(name: &str, text: &str) -> Finished {
    capped(1 << 20, &["check", &Scratch::new().file(name, text)])
}

/// `body` is the work of each of 60,000 threads, which share `table`.
fn threads(table: &str, body: &str) -> String {
    format!(
        "const N = 60000\nbuffer table u8 {{N}} {table}\nfor t in 0..{{N}}\nbuffer seen{{t}} u8 {{N}} private t{{t}}\n\
         thread t{{t}} notifies 1\n{body}\nend"
    )
}

#[test]
fn many_readers_and_many_writers_of_one_table_are_checked() {
    let (read, write) = ("copy seen{t} table", "fill table[{t * 7919 % N}] 1");
    let (after_the_last, before_the_next) =
        ("repeat {(t + N - 1) / N}\nwait 0\nend", "repeat {1 - (t + 1) / N}\nrecord t{t + 1} 0\nend");
    let ordered = [
        threads("= 0", &format!("{read}\nbarrier table\n{write}")),
        threads("", &format!("{write}\nbarrier table\n{read}")),
        threads("", &format!("{write}\nbarrier table\ncopy seen{{t}}[0..{{t + 1}}] table[0..{{t + 1}}]")),
        threads("= 0", &format!("{after_the_last}\n{read}\n{write}\n{before_the_next}")),
    ];
    for text in ordered {
        assert!(!check("a.sync", &text).expect(0, &["every interleaving"]).stdout.contains("warning"));
    }
    check("a.sync", &threads("", &format!("{read}\n{write}"))).expect(1, &["error[race]", "not every pair"]);
}

#[test]
fn a_table_written_in_pieces_can_be_read_again_and_again() {
    let text = |step: u32, reader: &str| {
        format!(
            "const N = 100000\nbuffer table u8 {{N * {step}}}\nbuffer out u8 {{N * {step}}}\nthread a\n\
             for i in 0..{{N}}\nfill table[{{i * {step}}}] 1\nend\n{reader}\nrepeat {{N}}\ncopy out table\nend"
        )
    };
    check("a.sync", &text(1, "")).expect(0, &["every interleaving"]);
    check("a.sync", &text(1, "record b 0\nthread b notifies 1\nwait 0")).expect(0, &["every interleaving"]);
    check("a.sync", &text(2, "")).expect(0, &["warning[uninitialised-read]", "`table[1]`"]);
    check("a.sync", &text(1, "thread b")).expect(1, &["error[race]"]);
}

#[test]
fn threads_that_each_learn_a_little_between_two_meetings_are_checked() {
    let halo = "repeat 3\nrecord t{(t + 1) % N} 0\nwait 0\nbarrier x\nend";
    let text = format!("const N = 200000\nbuffer x u8 1\nfor t in 0..{{N}}\nthread t{{t}} notifies 1\n{halo}\nend");
    check("a.sync", &text).expect(0, &["every interleaving"]);
}

#[test]
fn a_million_records_left_over_are_one_finding() {
    let text = "for t in 0..20\nthread t{t} notifies 65536\nfor k in 0..65536\nrecord t{t} {k}\nend\nend";
    check("a.sync", text).expect(1, &["error[unpaired-record]", "1310719 more times"]);
}

#[test]
fn clocks_that_share_nothing_meet_their_limit_before_memory_runs_out() {
    let text = "const N = 30011\nfor t in 0..{N}\nthread t{t} notifies 16\nfor k in 0..16
        record t{(t * (7919 + k * 104) + k + 1) % N} {k}\nwait {k}\nend\nend";
    capped(3 << 19, &["check", &Scratch::new().file("a.sync", text)])
        .expect(2, &["limit of 768 MiB for vector clocks", "not checked to the end"]);
}

#[test]
fn steps_of_a_million_chunks_get_an_answer_or_a_limit() {
    let one_rank = |chunks: u32, steps: Vec<String>| {
        let algo = format!("coll='allreduce' nchunksperloop='{chunks}' inplace='0'");
        xml(
            &algo,
            &[vec!["gpu".to_owned(), "tb -1 -1".to_owned(), format!("cpy i0 o0 cnt='{chunks}'")], steps].concat(),
        )
    };
    let sums = one_rank(1_000_000, vec!["re i0 o0 cnt='1000000'".to_owned(); 100]);
    check("a.xml", &sums).expect(1, &["holds input chunk 0 of rank 0 101 times"]);

    // Each step doubles the number of pieces.
    let doubling = (0..23).map(|power| format!("cpy o0 o{0} cnt='{0}'", 1 << power));
    check("a.xml", &one_rank(1 << 23, doubling.collect())).expect(2, &["the proof passes the limit of", "pieces"]);

    let exchange = |rank: u32| {
        [
            "gpu".to_owned(),
            format!("tb {0} {0}", 1 - rank),
            "s i0 i0 cnt='600000'".to_owned(),
            "r i0 o0 cnt='600000'".to_owned(),
        ]
    };
    let messages =
        xml("coll='allgather' nchunksperloop='1200000' inplace='1' maxBytes='0'", &[exchange(0), exchange(1)].concat());
    check("a.xml", &messages).expect(2, &["messages", "passes the limit of", "`--size`"]);
}

#[test]
fn the_usual_patterns_of_counters_need_no_search() {
    let right = [
        // Each waits for its turn.
        "for t in 0..{N}\nthread t{t}\nawait c {N - 1 - t} exactly\nfill x[0] 1\nadd c 1\nend",
        // One gathers, a signal at a time.
        "thread all\nrepeat {N}\ntake c 1\nend\nfill x 2\nfor t in 0..{N}\nthread t{t}\nfill x[{t}] 1\nadd c 1\nend",
        // All meet, twice.
        "for t in 0..{N}\nthread t{t}\nfill x[{t}] 1\nadd c 1\nawait c {N}\nfill x[{N - 1 - t}] 2\nadd c 1\nawait c {2 * N}\nend",
        // Copies in batches, on a counter that is reset.
        "thread a\nrepeat {N / 2}\ncopy x[0] x[2] async c\ncopy x[1] x[2] async c\nawait c 2\nfill x[0..3] 1\nset c 0\nend",
        // Any one of the copies shows that the first has been started.
        "thread a\nfill x[{N}] 1\nfor i in 0..{N}\ncopy x[{i}] x[{N}] async c\nend\nthread b\nfor i in 0..{N}\nawait c {i + 1}\ncopy y x[{N}]\nend",
        // Each waits for its turn, and sets the next, twice round.
        "for t in 0..{N}\nthread t{t}\nrepeat 2\nawait c {t} exactly\nfill x[0] 1\nset c {(t + 1) % N}\nend\nend",
        // A phase bit, with 50 readers.
        "counter read\nthread a\nfor i in 1..{N / 50}\nfill y 1\nset c {i % 2}\ntake read 50\nend
         for t in 0..50\nthread t{t}\nfor i in 1..{N / 50}\nawait c {i % 2} exactly\ncopy x[{t}] y\nadd read 1\nend\nend",
        // Either reader's signal shows that the copy has landed.
        "counter read\nthread a\nrepeat {N}\ncopy y x[2] async c\ntake read 1\nfill x[2] 1\ntake read 1\nend
         for t in 0..2\nthread t{t}\nfor i in 0..{N}\nawait c {i + 1}\ncopy x[{t}] y\nadd read 1\nend\nend",
    ];
    let text = |body| format!("const N = 50000\nbuffer x u8 {{N + 1}} = 0\nbuffer y u8 1\ncounter c\n{body}");
    for body in right {
        assert!(!check("a.sync", &text(body)).expect(0, &["every interleaving"]).stdout.contains("warning"), "{body}");
    }
    let wrong = right[4].replace("copy y x[{N}]", "copy y x[{i}]");
    assert!(!check("a.sync", &text(&wrong)).expect(1, &["error[race]"]).stdout.contains("not-explored"));
}
