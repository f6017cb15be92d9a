//! What ten times the work costs, on inputs that would take its square if handled naively.

use coresync::Device;

use crate::checker::exchange;
use crate::harness::{Table, parse, race, timed};
use crate::heap::peak_mebibytes;

/// N threads share a table of N bytes, and each does `body`.
fn sharing_a_table(body: &str) -> impl Fn(usize) -> String {
    move |count| {
        format!(
            "const N = {count}\nbuffer table u8 {{N}} = 0\nfor t in 0..{{N}}
             buffer seen{{t}} u8 {{N}} private t{{t}}\nthread t{{t}}\n{body}\nend"
        )
    }
}

/// `between` comes after the writes, and may hand the table to another thread.
fn pieces_read_again(between: &str) -> impl Fn(usize) -> String {
    move |count| {
        format!(
            "const N = {count}\nbuffer table u8 {{N}}\nbuffer out u8 {{N}}\nthread a
             for i in 0..{{N}}\nfill table[{{i}}] 1\nend\n{between}\nrepeat {{N}}\ncopy out table\nend"
        )
    }
}

fn halo_and_barrier(count: usize) -> String {
    format!(
        "buffer x u8 1\nfor t in 0..{count}\nthread t{{t}} notifies 1
         repeat 3\nrecord t{{(t + 1) % {count}}} 0\nwait 0\nbarrier x\nend\nend"
    )
}

/// 64 stages hand tiles on through rings of two slots, in about `count` operations on counters.
fn counter_pipeline(count: usize) -> String {
    format!(
        "for s in 0..64\nbuffer ring{{s}} u32 2 = 0\ncounter space{{s}} = 2\ncounter filled{{s}}\nthread s{{s}}\nfor t in 0..{}
         if {{s > 0}}\ntake filled{{s - 1}} 1\nend\nif {{s < 63}}\ntake space{{s}} 1\nend
         if {{s > 0}}\ncopy ring{{s}}[{{t % 2}}] ring{{s - 1}}[{{t % 2}}]\nadd space{{s - 1}} 1\nelse\nfill ring0[{{t % 2}}] 1\nend
         if {{s < 63}}\nadd filled{{s}} 1\nend\nend\nend",
        count.div_ceil(4 * 63)
    )
}

/// The same, with an asynchronous copy for each of `count` hand-overs.
fn copy_pipeline(count: usize) -> String {
    format!(
        "for s in 0..64\nbuffer ring{{s}} u32 2 = 0\ncounter space{{s}} = 2\ncounter filled{{s}}.0\ncounter filled{{s}}.1\nbuffer own{{s}} u32 2 = 0
         thread s{{s}}\nfor t in 0..{}
         if {{s > 0}}\ntake filled{{s}}.{{t % 2}} 1\ncopy own{{s}}[0] ring{{s}}[{{t % 2}}]\nadd space{{s}} 1\nend
         if {{s < 63}}\ntake space{{s + 1}} 1\ncopy ring{{s + 1}}[{{t % 2}}] own{{s}}[1] async filled{{s + 1}}.{{t % 2}}\nend\nend\nend",
        count.div_ceil(63)
    )
}

fn copies_in_batches(count: usize) -> String {
    format!(
        "buffer x u32 5 = 0\ncounter c\nthread t\nrepeat {}\nfor i in 0..4\ncopy x[{{i}}] x[4] async c\nend\ntake c 4\nfill x 1\nend",
        count / 4
    )
}

fn staggered_delays(count: usize) -> String {
    format!("for t in 0..{count}\nthread t{{t}}\ndelay {{t + 1}}\nend")
}

fn row(name: &str, count: usize, text: impl Fn(usize) -> String, work: impl Fn(&str)) {
    let [small, large] = [count, 10 * count].map(text);
    let [few, many] = race([&mut || timed(|| work(&small)), &mut || timed(|| work(&large))]);
    let [less, more] = [small, large].map(|text| peak_mebibytes(|| work(&text)));
    println!(
        "| {name} | {} | {many} | {:.1}x | {more:.1} MiB | {:.1}x |",
        10 * count,
        many.median / few.median,
        more / less
    );
}

pub fn measure(device: &Device, _: &mut Table) {
    let check = |text: &str| assert!(coresync::check(&parse(text)).report.findings().is_empty());
    let run = |text: &str| assert!(device.run(&parse(text)).unwrap().is_ok());
    let (read, write) = ("copy seen{t} table", "fill table[{t}] 1");
    println!("\n| Work | N | Time | Against N/10 | Peak heap | Against N/10 |\n| --- | --: | --: | --: | --: | --: |");
    row("`check`: 256 threads exchange with credits for N rounds", 100, |rounds| exchange(256, rounds), check);
    let (readers_first, writers_first) =
        (format!("{read}\nbarrier table\n{write}"), format!("{write}\nbarrier table\n{read}"));
    row(
        "`check`: N threads read a table, meet, and write an entry each",
        3_000,
        sharing_a_table(&readers_first),
        check,
    );
    row(
        "`check`: N threads write an entry each, meet, and read the table",
        3_000,
        sharing_a_table(&writers_first),
        check,
    );
    row("`check`: a thread writes N pieces and reads them all N times", 3_000, pieces_read_again(""), check);
    let handed_over = pieces_read_again("record b 0\nthread b notifies 1\nwait 0");
    row("`check`: the same, read by another thread", 3_000, handed_over, check);
    row("`check`: N threads notify a neighbour and meet, 3 times", 3_000, halo_and_barrier, check);
    row("`check`: a pipeline of 64 threads, with N operations on counters", 100_000, counter_pipeline, check);
    row("`check`: the same, with N asynchronous copies", 25_000, copy_pipeline, check);
    row("`check`: N asynchronous copies, four at a time", 10_000, copies_in_batches, check);
    row("`check`: N threads with a different delay each", 3_000, staggered_delays, check);
    row("`run`: the same", 2_000, staggered_delays, run);
}
