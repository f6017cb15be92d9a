//! The trace for Perfetto, read as a viewer reads it.

use coresync::{Program, check};
use serde_json::{Value, json};

use crate::support::{Scratch, coresync, finish, parse, project};

struct Trace(Vec<Value>);

impl Trace {
    fn read(text: &str) -> Self {
        Self(serde_json::from_str::<Value>(text).unwrap()["traceEvents"].as_array().unwrap().clone())
    }

    fn of(program: &Program) -> Self {
        Self::read(&check(program).trace().unwrap().to_string())
    }

    fn events(&self, phase: &str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |event| event["ph"] == phase)
    }

    /// The one slice that an event lies within, as `thread: operation`.
    fn around(&self, event: &Value) -> String {
        let number = |event: &Value, key: &str| event[key].as_u64().unwrap();
        let holds = |slice: &&Value| {
            let start = number(slice, "ts");
            slice["tid"] == event["tid"] && (start..start + number(slice, "dur")).contains(&number(event, "ts"))
        };
        let [slice] = self.events("X").filter(holds).collect::<Vec<_>>()[..] else {
            panic!("not in one slice: {event}")
        };
        let track = self.events("M").find(|track| track["name"] == "thread_name" && track["tid"] == event["tid"]);
        format!("{}: {}", track.unwrap()["args"]["name"].as_str().unwrap(), slice["name"].as_str().unwrap())
    }

    fn flows(&self) -> Vec<String> {
        let flow = |start: &Value| {
            let finish = self.events("f").find(|finish| finish["id"] == start["id"]).unwrap();
            assert!(start["ts"].as_u64() < finish["ts"].as_u64() && finish["bp"] == "e");
            format!("{} -> {}", self.around(start), self.around(finish))
        };
        self.events("s").map(flow).collect()
    }
}

#[test]
fn signals_and_barriers_are_flows_and_findings_lie_on_their_operations() {
    let trace = Trace::of(&parse(
        "buffer x u8 1\nthread a\nrecord b 0\nfill x 1\nbarrier x\nthread b notifies 1\nwait 0\nfill x 2\nbarrier x",
    ));
    assert_eq!(trace.flows(), ["b: barrier x -> a: barrier x", "a: record 0 b -> b: wait 0"]);
    let mut marked: Vec<_> = trace.events("i").map(|mark| (trace.around(mark), mark["name"].clone())).collect();
    marked.sort_by(|a, b| a.0.cmp(&b.0));
    assert_eq!(marked, ["a: fill x", "b: fill x"].map(|slice| (slice.to_owned(), json!("race"))));
    assert_eq!(trace.events("X").map(|slice| slice["args"]["line"].clone()).collect::<Vec<_>>(), [3, 4, 5, 7, 8, 9]);
}

#[test]
fn a_hang_shows_what_each_thread_waits_for() {
    let trace = Trace::of(&parse(
        "thread a notifies 1\nrepeat 5\ndelay 1\nend\nwait 0\nrecord b 0\nthread b notifies 1\nwait 0\nrecord a 0",
    ));
    assert_eq!(
        trace.flows(),
        ["a: wait 0 (stuck) -> b: record 0 a (not run)", "b: wait 0 (stuck) -> a: record 0 b (not run)"]
    );
}

#[test]
fn a_large_program_is_whole_and_its_barriers_cost_a_flow_for_each_member() {
    let trace = Trace::of(&parse("buffer x u8 1\nfor t in 0..500\nthread t{t}\nrepeat 20\nbarrier x\nend\nend"));
    assert_eq!([trace.events("X").count(), trace.events("s").count()], [500 * 20, 499 * 20]);
}

#[test]
fn a_built_program_names_its_callers_file() {
    let mut builder = Program::builder();
    let thread = builder.thread("t", 0);
    builder.on(thread).delay(1);
    assert_eq!(Trace::of(&builder.build().unwrap()).events("X").next().unwrap()["args"]["file"], file!());
}

#[test]
fn the_command_traces_a_schedule_but_not_a_kernel() {
    let scratch = Scratch::new();
    let trace = |file: &str| finish(coresync(["check", "--trace", &scratch.path("t.json")]).arg(project(file)));
    trace("tests/cases/kernel-scan.sync").expect(2, &["a kernel has no trace"]);
    assert!(!std::fs::exists(scratch.path("t.json")).unwrap());
    trace("tests/schedules/ring.xml").expect(0, &[]);
    let flows = Trace::read(&std::fs::read_to_string(scratch.path("t.json")).unwrap()).flows();
    assert!(flows.iter().any(|flow| flow.starts_with("rank 0 tb 0") && flow.contains("for a message from rank 0")));
}
