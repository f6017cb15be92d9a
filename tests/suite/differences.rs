//! Buffers that differ between launches.

use coresync::Comparison;
use serde_json::{Value, json};

use crate::support::{Scratch, coresync, device, finish, parse};

/// On one workgroup the threads run in the order of the seed, and the last to run wins.
const LAST_WINS: &str = "buffer steady u8 2\nbuffer x i8 4
    thread a\nfill steady 1\nfill x[1..3] -1
    thread b\nfill x[1..3] 2";

/// What `x[1]` holds after a launch of `LAST_WINS` with each of these seeds.
fn winners(seeds: std::ops::Range<u64>) -> Vec<i8> {
    let program = parse(LAST_WINS);
    let mut prepared = device().prepare_with(&program, coresync::Options::new().workgroups(1)).unwrap();
    let winner = |seed| {
        assert!(prepared.launch_with(coresync::Launch::new().seed(seed)).unwrap().is_ok());
        prepared.read(program.buffer::<i8>("x").unwrap()).unwrap()[1]
    };
    seeds.map(winner).collect()
}

#[test]
fn a_buffer_that_differs_is_named_with_its_element_and_seeds() {
    let winners = winners(5..25);
    let launch = winners.iter().position(|&winner| winner != winners[0]).unwrap();
    let (first, later, seed) = (winners[0], winners[launch], 5 + launch);
    let line = format!("`x` differed in 2 elements: `x[1]` was {first} with seed 5, and {later} with seed {seed}\n");
    let differed = json!([{
        "buffer": "x",
        "element": 1,
        "count": 2,
        "values": [first.to_string(), later.to_string()],
        "launches": [1, launch + 1],
        "seeds": [5, seed],
    }]);

    // The second file fails in the launch that differs.
    let scratch = Scratch::new();
    for (text, status) in [(LAST_WINS.to_owned(), 0), (format!("{LAST_WINS}\nexpect x[1] = {first}"), 1)] {
        let arguments = ["run", &scratch.file("a.sync", text), "--workgroups", "1", "--seed", "5", "--repeat", "20"];
        finish(&mut coresync(arguments)).expect(status, &[&line]);
        assert_eq!(finish(coresync(arguments).arg("--json")).expect(status, &[]).json()["differed"], differed);
    }
}

#[test]
fn tickets_from_an_atomic_differ_and_their_count_does_not() {
    let scratch = Scratch::new();
    let shader = "@group(0) @binding(0) var<storage, read_write> next: atomic<u32>;
        @group(0) @binding(1) var<storage, read_write> order: array<u32>;
        @compute @workgroup_size(1) fn main() { order[atomicAdd(&next, 1)] = core_id(); }";
    scratch.file("k.wgsl", shader);
    let file = scratch.file("k.sync", "buffer next u32 1\nbuffer order u32 64\nkernel k.wgsl cores 8 8");
    let json = finish(&mut coresync(["run", &file, "--seed", "1", "--repeat", "4", "--json"])).expect(0, &[]).json();
    let buffers: Vec<_> = json["differed"].as_array().unwrap().iter().map(|found| &found["buffer"]).collect();
    assert_eq!(buffers, ["order"]);
}

#[test]
fn the_text_shows_ten_buffers_and_json_all() {
    let scratch = Scratch::new();
    let text = "for i in 0..12\nbuffer x{i} u8 1\nend
        for t in 0..8\nthread t{t}\nfor i in 0..12\nfill x{i} {t}\nend\nend";
    let arguments = ["run", &scratch.file("a.sync", text), "--workgroups", "1", "--seed", "1", "--repeat", "20"];
    finish(&mut coresync(arguments)).expect(0, &["`x9` differed", "2 more buffers differed; `--json` lists all"]);
    let json = finish(coresync(arguments).arg("--json")).expect(0, &[]).json();
    assert_eq!(json["differed"].as_array().unwrap().len(), 12);
}

#[test]
fn a_kernel_is_compared_with_no_seed_and_other_programs_only_with_one() {
    let scratch = Scratch::new();
    let shader = "@group(0) @binding(0) var<storage, read_write> sum: atomic<u32>;
        @compute @workgroup_size(1) fn main() { atomicAdd(&sum, core_id()); }";
    scratch.file("k.wgsl", shader);
    let kernel = scratch.file("k.sync", "buffer sum u32 1\nkernel k.wgsl cores 8");
    let threads = scratch.file("t.sync", "buffer x u8 1\nthread t\nfill x 1");
    let differed = |file: &str, flags: &[&str]| {
        finish(coresync(["run", file, "--json"]).args(flags)).expect(0, &[]).json().get("differed").cloned()
    };
    assert_eq!(differed(&kernel, &["--repeat", "3"]), Some(json!([])));
    assert_eq!(differed(&kernel, &["--seed", "1"]), None::<Value>);
    assert_eq!(differed(&threads, &["--repeat", "3"]), None);
    assert_eq!(differed(&threads, &["--repeat", "3", "--seed", "1"]), Some(json!([])));
    finish(&mut coresync(["run", &kernel, "--repeat", "3"])).expect(0, &["no buffer differed between 3 launches"]);
}

#[test]
fn only_written_buffers_are_compared_and_by_their_bits() {
    let program = parse("buffer input f32 3\nbuffer output f32 3\nthread t\ncopy output input");
    let mut prepared = device().prepare(&program).unwrap();
    let mut comparison = Comparison::new(&prepared);
    for input in [[1.0, 0.0, 2.0], [1.0, 0.0, 2.0], [1.0, -0.0, 2.0], [9.0f32; 3]] {
        prepared.set_input(program.buffer("input").unwrap(), &input).unwrap();
        assert!(prepared.launch().unwrap().is_ok());
        comparison.add(&mut prepared).unwrap();
    }
    let [found] = comparison.differences().collect::<Vec<_>>()[..] else { panic!("one difference is expected") };
    assert_eq!((&*found.buffer, found.launch, found.element, found.count), ("output", 2, 1, 1));
    assert_eq!(found.values, ["0", "-0"]);
    assert!(comparison.add(&mut device().prepare(&parse("thread t")).unwrap()).is_err());
}
