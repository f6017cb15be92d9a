//! Every flag and JSON key, as a script uses them.

use std::process::{Command, Output};

use serde_json::{Value, json};

use super::stored;

/// Runs in the folder of the stored files. `more` is for arguments that may have spaces.
#[track_caller]
fn coresync(line: &str, more: &[&str], status: i32) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_coresync"));
    let Output { status: found, stdout, stderr } =
        command.args(line.split(' ')).args(more).current_dir(stored("")).output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(found.code(), Some(status), "{line}\n{stdout}{stderr}");
    stdout
}

#[track_caller]
fn object(line: &str, status: i32) -> Value {
    serde_json::from_str(&coresync(line, &["--json"], status)).unwrap()
}

#[track_caller]
fn assert_keys(object: &Value, keys: &[(&str, fn(&Value) -> bool)]) {
    for (key, has_type) in keys {
        assert!(object.get(key).is_some_and(has_type), "`{key}` in {object}");
    }
}

#[test]
fn commands_without_a_file() {
    for line in ["--help", "-h", "help", "help run", "run --help", "check -h", "selftest --help", "--version", "-V"] {
        assert!(coresync(line, &[], 0).contains("coresync"), "{line}");
    }
    assert!(coresync("devices", &[], 0).contains(&coresync::Device::open().unwrap().adapter().info().name));
    coresync("run", &[], 2);
}

#[test]
fn flags_of_run() {
    let stats =
        &object("run statements.sync --workgroups 2 --handoff next-dispatch --repeat 3 --seed 7 --deadline 3600.5", 0)
            ["stats"];
    assert_eq!(
        [&stats["workgroups"], &stats["handoff"], &stats["launches"]],
        [&json!(2), &json!("next-dispatch"), &json!(3)]
    );
    coresync("run findings/wrong-result.sync --handoff auto --set VALUE=2", &[], 0);
    coresync("run findings/wrong-result.sync --set=VALUE=3", &[], 1);

    let device = coresync::Device::open().unwrap();
    if device.adapter().handoffs().contains(&coresync::Handoff::SameDispatch) {
        assert_eq!(object("run statements.sync --handoff same-dispatch", 0)["stats"]["handoff"], "same-dispatch");
    } else {
        assert_eq!(object("run statements.sync --handoff same-dispatch", 3)["findings"][0]["kind"], "device");
    }
}

#[test]
fn stored_arrays_are_read_and_results_written() {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("out.npy");
    let inputs =
        ["f32", "f16", "bf16", "i32", "u32", "i8", "u8"].map(|name| format!("--input {name}=arrays/{name}.npy"));
    coresync(
        &format!("run arrays/double.sync {} --output", inputs.join(" ")),
        &[&format!("u8={}", output.display())],
        0,
    );
    let written = std::fs::read(output).unwrap();
    assert!(written.starts_with(b"\x93NUMPY") && written.ends_with(&[b'\n', 2, 4, 6, 8]));
}

#[test]
fn flags_of_check() {
    let folder = tempfile::tempdir().unwrap();
    let picture = folder.path().join("race.svg");
    coresync("check findings/race.sync --timeline", &[picture.to_str().unwrap()], 1);
    assert!(std::fs::read_to_string(picture).unwrap().contains("<svg"));

    coresync("check findings/uninitialised-read.sync", &[], 0);
    coresync("check findings/uninitialised-read.sync --deny-warnings", &[], 1);
    coresync("check findings/wrong-result.sync --set VALUE=255", &[], 0);
    coresync("check findings/wrong-result.sync --set VALUE=256", &[], 2);

    let lines = coresync("check --json findings/race.sync missing.sync values.sync", &[], 2);
    let oks: Vec<_> = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["ok"].clone()).collect();
    assert_eq!(oks, [false, false, true]);
}

#[test]
fn flags_of_schedules() {
    for command in ["run", "check"] {
        coresync(&format!("{command} schedules/all-reduce.xml --size 3K --dtype bf16 --op max --in-place"), &[], 0);
        coresync(
            &format!("{command} schedules/all-reduce.xml --size 3072 --dtype u8 --op prod --out-of-place"),
            &[],
            0,
        );
        coresync(&format!("{command} schedules/all-to-all.xml --in-place"), &[], 2);
        coresync(&format!("{command} schedules/all-gather.xml --out-of-place"), &[], 2);
    }
    for size in ["64B", "4k", "4KB", "4KiB", "1M", "1MB", "1MiB"] {
        coresync("check schedules/custom.xml --dtype i32 --op min --size", &[size], 0);
    }
    for size in ["16M", "1G", "1GB", "1GiB"] {
        coresync("check schedules/custom.xml --dtype f16 --op sum --size", &[size], 1);
    }

    let folder = tempfile::tempdir().unwrap();
    let output = format!("rank0.data={}", folder.path().join("out.npy").display());
    coresync("run schedules/all-reduce.xml --output", &[&output], 0);
    assert!(folder.path().join("out.npy").is_file());
}

#[test]
fn json_of_run() {
    let json = object("run findings/deadlock.sync", 1);
    assert_eq!((&json["file"], &json["ok"]), (&json!("findings/deadlock.sync"), &json!(false)));
    assert_keys(
        &json["stats"],
        &[
            ("adapter", Value::is_string),
            ("software", Value::is_boolean),
            ("handoff", Value::is_string),
            ("workgroups", Value::is_u64),
            ("dispatches", Value::is_u64),
            ("operations", Value::is_u64),
            ("device_clock_ms", Value::is_u64),
            ("launches", Value::is_u64),
            ("run_ms", Value::is_number),
        ],
    );
    let threads = json["threads"].as_array().unwrap().iter();
    let threads: Value = threads
        .map(|thread| json!(["name", "state", "position", "line"].map(|key| thread.get(key).unwrap())))
        .collect();
    assert_eq!(threads, json!([["a", "waiting", 0, 3], ["b", "at-barrier", 0, 5], ["c", "finished", 0, null]]));

    let json = object("run statements.sync", 0);
    assert_eq!((&json["ok"], &json["stats"]["device_clock_ms"]), (&json!(true), &json!(5)));
    assert!(json["findings"].is_array());
}

#[test]
fn json_of_check() {
    let json = object("check findings/race.sync", 1);
    assert_eq!(
        [&json["file"], &json["ok"], &json["explored"]],
        [&json!("findings/race.sync"), &json!(false), &json!(true)]
    );
    assert_eq!(object("check kernels/plain.sync", 0)["explored"], true);

    let finding = json["findings"].as_array().unwrap().iter().find(|finding| finding["kind"] == "race").unwrap();
    assert_eq!((&finding["severity"], &finding["lines"]), (&json!("error"), &json!([3, 5])));
    assert_keys(
        finding,
        &[
            ("message", Value::is_string),
            ("notes", |notes| notes.as_array().is_some_and(|notes| notes.iter().all(Value::is_string))),
            ("help", |help| help.is_string() || help.is_null()),
        ],
    );
    assert_eq!(finding["labels"][0]["file"], "findings/race.sync");
    assert_keys(&finding["labels"][0], &[("line", Value::is_u64), ("text", Value::is_string)]);
}
