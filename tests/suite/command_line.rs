//! The `coresync` program: output, flags and exit status.

use serde_json::json;

#[cfg_attr(not(unix), allow(unused_imports))]
use crate::support::{Finished, Scratch, assert_says, coresync, device, finish, finish_with, project};

fn case(name: &str) -> String {
    project(&format!("tests/cases/{name}.sync")).to_str().unwrap().to_owned()
}

const ENDLESS: &str = "buffer x u32 4000000\nthread worker\nrepeat 1000000\nfill x 1\nend";

#[test]
fn run_names_the_adapter_and_shows_a_hang_on_its_lines() {
    let finished = finish(&mut coresync(["run", &case("deadlock-cycle")]));
    let finished = finished
        .expect(1, &["error[deadlock]", "deadlock-cycle.sync:5:3", "5 |   wait 0", &device().adapter().info().name]);
    assert_eq!(finished.stdout.contains("software"), device().adapter().is_software());
    assert!(!finished.stdout.contains('\x1b'));
    finish(coresync(["run", &case("deadlock-cycle")]).env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR"))
        .expect(1, &["\x1b["]);
}

#[test]
fn json_has_the_documented_keys() {
    let file = case("timeout-late-peer");
    let arguments = ["run", &file, "--json", "--workgroups", "9", "--handoff", "next-dispatch"];
    let json = finish(&mut coresync(arguments)).expect(1, &[]).json();
    assert_eq!((&json["file"], &json["ok"]), (&json!(file), &json!(false)));
    let (finding, stats) = (&json["findings"][0], &json["stats"]);
    assert_eq!(
        [&finding["kind"], &finding["severity"], &finding["lines"]],
        [&json!("timeout"), &json!("error"), &json!([5, 7])]
    );
    assert_eq!(
        [&stats["handoff"], &stats["workgroups"], &stats["device_clock_ms"]],
        [&json!("next-dispatch"), &json!(2), &json!(10)]
    );
    assert!(
        stats["adapter"].is_string()
            && stats["dispatches"].is_u64()
            && stats["operations"] == 0
            && stats["run_ms"].is_f64()
    );
    assert_eq!(json["threads"][1], json!({"name": "late", "state": "asleep", "position": 0, "line": 7}));
}

#[test]
fn each_repeat_starts_from_the_initial_values() {
    let arguments = ["run", &case("ring-all-reduce"), "--repeat", "5", "--seed", "1", "--set", "N=3"];
    finish(&mut coresync(arguments)).expect(0, &["3 threads", "median of 5"]);
}

#[test]
fn a_schedule_takes_its_flags() {
    let ring = project("tests/schedules/ring.xml");
    let with = |flags: &[&str]| finish(coresync(["run"]).arg(&ring).args(flags));
    with(&["--size", "3K", "--dtype", "bf16", "--op", "max", "--in-place"]).expect(0, &["3 KiB of bf16, in place"]);
    with(&["--out-of-place"]).expect(2, &["only in place"]);
    with(&["--size", "4"]).expect(2, &["the least is 12 bytes"]);
    with(&["--size", "12G"]).expect(3, &["the adapter holds at most"]);
    with(&["--size", "999999G"]).expect(3, &["the adapter holds at most", "that fits is", "`--size "]);
    finish(&mut coresync(["run", &case("wrong-result"), "--size", "4K"])).expect(2, &["for .xml schedules"]);
}

#[test]
fn check_reports_every_file_and_exits_with_the_highest_status() {
    let files = [case("notify-payload"), "missing.sync".to_owned(), case("deadlock-cycle")];
    let finished = finish(coresync(["check", "--json"]).args(&files)).expect(2, &["cannot read missing.sync"]);
    let oks: Vec<_> = finished
        .stdout
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["ok"].clone())
        .collect();
    assert_eq!(oks, [true, false, false]);
}

#[test]
fn check_says_that_it_does_not_judge_expectations() {
    let with = |name: &str, flags: &[&str]| finish(coresync(["check", &case(name), "--deny-warnings"]).args(flags));
    with("wrong-result", &[]).expect(0, &["`expect` lines were not judged"]);
    assert_eq!(with("wrong-result", &["--json"]).json()["expect_judged"], false);
    assert!(!with("deadlock-cycle", &[]).stdout.contains("not judged"));
    let proved = finish(coresync(["check"]).arg(project("tests/schedules/ring.xml"))).expect(0, &[]);
    assert!(!proved.stdout.contains("not judged"));
}

#[test]
fn the_short_format_has_one_line_for_each_finding_and_nothing_else() {
    let text = "thread a notifies 1\n   wait 0\nthread b notifies 1\n\twait 0";
    for command in ["check", "run"] {
        let finished = finish_with(&mut coresync([command, "-", "--format", "short"]), text).expect(1, &["2 errors"]);
        let starts: Vec<_> = finished.stdout.lines().map(|line| line.split('`').next().unwrap()).collect();
        assert_eq!(starts, ["<stdin>:2:4: deadlock: ", "<stdin>:4:2: deadlock: "]);
    }
    assert_eq!(finish_with(&mut coresync(["check", "-", "--format", "short"]), "thread a").expect(0, &[]).stdout, "");
    let missing = finish(&mut coresync(["check", "new\nline.sync", "--format", "short"]));
    assert_eq!(missing.expect(2, &["new\\nline.sync:1:1: invalid: cannot read"]).stdout.lines().count(), 1);
    finish(&mut coresync(["check", "-", "--format", "short", "--json"])).expect(2, &["cannot be used with"]);
}

#[test]
fn a_column_counts_characters() {
    let json = finish_with(&mut coresync(["check", "-", "--format", "json"]), "\n<!-- \u{e9}\u{e9} --><algo/>").json();
    let label = &json["findings"][0]["labels"][0];
    assert_eq!([&label["file"], &label["line"], &label["column"]], [&json!("<stdin>"), &json!(2), &json!(12)]);
    assert_eq!(json["file"], "-");
}

#[test]
fn standard_input_is_read_as_a_file_is() {
    let check = |input: &[u8]| finish_with(&mut coresync(["check", "-"]), input);
    check(&std::fs::read(project("tests/schedules/ring.xml")).unwrap()).expect(0, &["<stdin>", "ranks"]);
    check(&"\u{feff}thread t\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())
        .expect(0, &["1 thread"]);
    check(b"").expect(2, &["no thread"]);
    check(b"\0\0\xff").expect(2, &["<stdin> is not text"]);
    finish_with(&mut coresync(["check", "-", "-"]), "thread t").expect(2, &["only once"]);
    let kernel = std::fs::read(case("kernel-scan")).unwrap();
    finish_with(coresync(["run", "-"]).current_dir(project("tests/cases")), kernel).expect(0, &["cores"]);
}

#[test]
fn warnings_fail_only_when_denied() {
    finish(&mut coresync(["check", &case("uninitialised-read")]))
        .expect(0, &["warning[uninitialised-read]", "`scratch[3]`"]);
    let denied =
        finish(&mut coresync(["check", &case("uninitialised-read"), "--deny-warnings", "--json"])).expect(1, &[]);
    assert_eq!(denied.json()["ok"], false);
}

#[test]
fn without_an_adapter_run_says_what_to_install_and_check_works() {
    let without = |arguments: &[&str]| {
        finish(
            coresync(arguments)
                .env("WGPU_BACKEND", "vulkan")
                .env("VK_DRIVER_FILES", "/none")
                .env("VK_ICD_FILENAMES", "/none"),
        )
    };
    without(&["run", &case("notify-payload")]).expect(3, &["error[device]", "mesa-vulkan-drivers"]);
    without(&["devices"]).expect(3, &["mesa-vulkan-drivers"]);
    without(&["run", &case("notify-index-out-of-range")]).expect(2, &["error[invalid]"]);
    let scratch = Scratch::new();
    without(&["check", &case("notify-payload"), "--timeline", &scratch.path("t.svg")]).expect(0, &[]);
    assert_says(&std::fs::read_to_string(scratch.path("t.svg")).unwrap(), &["<svg", "consumer"]);
}

#[test]
fn devices_lists_the_adapters_and_a_wrong_name_is_an_error() {
    finish(&mut coresync(["devices"])).expect(0, &[&device().adapter().info().name, "next-dispatch"]);
    finish(coresync(["devices"]).env("WGPU_ADAPTER_NAME", "no such thing")).expect(3, &["no adapter matches"]);
}

#[test]
fn wrong_usage_exits_with_2() {
    for flags in
        [["--workgroups", "0"], ["--handoff", "soon"], ["--deadline", "nan"], ["--set", "N"], ["--repeat", "0"]]
    {
        finish(coresync(["run", &case("notify-payload")]).args(flags)).expect(2, &[flags[0]]);
    }
}

#[test]
fn an_output_never_replaces_an_input_a_program_or_another_output() {
    let scratch = Scratch::new();
    let text = "buffer x u32 1\nbuffer y u32 1\nthread t";
    let kernel = "@compute @workgroup_size(1) fn main() {}";
    let files = [
        ("q.sync", text),
        ("q.txt", text),
        ("k.sync", "buffer x u32 1\nkernel k.txt cores 1"),
        ("k.txt", kernel),
        ("other.XML", ""),
        ("plan.json", include_str!("../schedules/all-gather.json")),
    ];
    files.iter().for_each(|(name, text)| drop(scratch.file(name, text)));
    std::fs::create_dir(scratch.path("folder")).unwrap();
    let with = |line: &str| finish(coresync(line.split(' ')).current_dir(scratch.path("")));
    with("run q.sync --output x=x.npy").expect(0, &[]);
    (0..2).for_each(|_| _ = with("check plan.json --trace trace.json").expect(0, &[]));
    #[cfg_attr(not(unix), allow(unused_mut))]
    let mut refused = vec![
        ("check q.sync --timeline q.sync", "overwrite an input"),
        ("check q.txt --timeline folder/../q.txt", "overwrite an input"),
        ("check q.sync --timeline other.XML", "a .xml file"),
        ("check q.sync --timeline new.wgsl", "a .wgsl file"),
        ("check q.txt --trace q.txt", "--trace q.txt would overwrite an input"),
        ("check q.sync --trace new.wgsl", "a .wgsl file"),
        ("check --trace plan.json q.sync", "would overwrite a plan"),
        ("check q.sync --timeline new.npy --trace ./new.npy", "given twice"),
        ("check q.sync q.txt --trace new.npy", "several are given"),
        ("check q.sync --trace -", "standard input"),
        ("run q.sync --output x=-", "standard input"),
        ("run q.txt --output x=./q.txt", "overwrite an input"),
        ("run k.sync --output x=k.txt", "overwrite an input"),
        ("run q.sync --input x=x.npy --output y=x.npy", "overwrite an input"),
        ("run q.sync --output x=new.npy --output y=./new.npy", "given twice"),
    ];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("q.txt", scratch.path("link.svg")).unwrap();
        std::os::unix::fs::symlink("q.sync", scratch.path("link.npy")).unwrap();
        refused.extend([
            ("check q.txt --timeline link.svg", "overwrite an input"),
            ("run q.txt --output x=link.npy", "a .sync file"),
        ]);
        with("run q.sync --output x=/dev/null --output y=/dev/null").expect(0, &[]);
    }
    #[cfg(target_os = "linux")]
    finish(
        coresync(["check", "-", "--trace", &scratch.path("q.txt")])
            .stdin(std::fs::File::open(scratch.path("q.txt")).unwrap()),
    )
    .expect(2, &["overwrite an input"]);
    for (line, says) in refused {
        with(line).expect(2, &[says]);
    }
    for (name, text) in files {
        assert_eq!(std::fs::read_to_string(scratch.path(name)).unwrap(), text);
    }
    assert!(["new.wgsl", "new.npy"].iter().all(|name| !std::fs::exists(scratch.path(name)).unwrap()));
}

#[test]
fn a_deadline_stops_a_long_run_with_positions() {
    let scratch = Scratch::new();
    finish(&mut coresync(["run", &scratch.file("long.sync", ENDLESS), "--deadline", "0.2"]))
        .expect(3, &["deadline", "worker: running, at operation"]);
}

#[cfg(unix)]
#[test]
fn ctrl_c_stops_a_long_run_with_positions() {
    use std::io::BufRead;
    use std::process::{Command, Stdio};
    let scratch = Scratch::new();
    let mut command = coresync(["run", &scratch.file("long.sync", ENDLESS)]);
    let mut child =
        command.env("RUST_LOG", "coresync=info").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = std::io::BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(log.any(|line| line.unwrap().contains("launch 1 of 1")));
    assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success());
    Finished::from_output(child.wait_with_output().unwrap())
        .expect(3, &["interrupted", "worker: running, at operation"]);
}

#[test]
fn flags_and_variables_choose_the_adapter_the_residency_and_polling() {
    // With no signals, it is spread in either hand-off mode.
    let scratch = Scratch::new();
    let fills = scratch.file("fills.sync", "buffer x u32 9\nfor t in 0..9\nthread t{t}\nfill x[{t}] 1\nend");
    let run = |flags: &[&str], variables: &[(&str, &str)]| {
        finish(coresync(["run"]).arg(&fills).args(flags).envs(variables.iter().copied()))
    };
    let listed = coresync::Adapter::list().unwrap();
    let (last, number) = (listed.last().unwrap().to_string(), (listed.len() - 1).to_string());
    finish(&mut coresync(["devices"])).expect(0, &[&format!("{number}: {last}")]);
    run(&["--adapter", &number], &[("CORESYNC_ADAPTER", "overruled")]).expect(0, &[&last]);
    run(&[], &[("CORESYNC_ADAPTER", &last.to_uppercase())]).expect(0, &[&last]);
    run(&["--adapter", "99"], &[]).expect(3, &["no adapter matches `99`", &format!("{number}: {last}")]);

    run(&["--resident", "3", "--no-polling"], &[("CORESYNC_RESIDENT", "x"), ("CORESYNC_POLLING", "x")])
        .expect(0, &["3 workgroups"]);
    run(&[], &[("CORESYNC_RESIDENT", "3"), ("CORESYNC_POLLING", "0")]).expect(0, &["3 workgroups"]);
    run(&["--resident", "70000"], &[]).expect(2, &["1 to 65535"]);
    run(&[], &[("CORESYNC_RESIDENT", "0")]).expect(2, &["CORESYNC_RESIDENT must be a number from 1 to 65535, not `0`"]);
    run(&[], &[("CORESYNC_POLLING", "off")]).expect(2, &["CORESYNC_POLLING must be 0 or 1, not `off`"]);
}
