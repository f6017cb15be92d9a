//! What was written against the release keeps working. `tests/released` has it.

#[path = "../released/rust/mod.rs"]
#[rustfmt::skip]
#[allow(warnings, reason = "a new lint or a deprecation must not force an edit")]
mod released;

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{coresync, finish, project};

#[cfg(target_os = "linux")]
#[test]
fn c_runs_with_the_released_header_and_with_the_current_one() {
    use crate::c_compiler::{C99, CXX, compile_and_run};

    for headers in ["tests/released/c/include", "include"] {
        for language in [C99, CXX] {
            let scratch = crate::support::Scratch::new();
            let timeline = scratch.path("timeline.svg");
            compile_and_run(language, headers, "tests/released/c/every_function.c", &[&timeline]).expect(0, &[]);
        }
    }
}

/// The released Rust is built with the crate's own dependencies, so it would follow them to a new major version.
#[test]
fn crates_in_the_public_interface_keep_their_major_versions() {
    let lock = std::fs::read_to_string(project("Cargo.lock")).unwrap();
    for (name, major) in [("wgpu", "31"), ("half", "2"), ("bytemuck", "1"), ("serde", "1")] {
        let name_line = format!("name = \"{name}\"");
        let versions = lock.lines().zip(lock.lines().skip(1)).filter(|(line, _)| *line == name_line);
        let majors: Vec<_> = versions.map(|(_, version)| version.split(['"', '.']).nth(1).unwrap()).collect();
        assert_eq!(majors, [major], "{name}");
    }
}

#[test]
fn stored_files_keep_their_verdicts() {
    let table = std::fs::read_to_string(project("tests/released/files/verdicts.tsv")).unwrap();
    assert!(table.lines().count() > 1);
    let mut changed = Vec::new();
    for row in table.lines().skip(1) {
        let [file, run, check, warns] = row.split('\t').collect::<Vec<_>>()[..] else { panic!("{row}") };
        changed.extend(changed_verdict("run", file, run, "-"));
        changed.extend(changed_verdict("check", file, check, warns));
    }
    assert!(changed.is_empty(), "{}", changed.join("\n"));
}

/// The errors must be the same. Warnings may be added.
fn changed_verdict(command: &str, file: &str, errors: &str, warnings: &str) -> Option<String> {
    let finished = finish(coresync([command, "--json", file]).current_dir(project("tests/released/files")));
    let json = finished.json();
    let status = match errors {
        "ok" => 0,
        "invalid" => 2,
        _ => 1,
    };
    let holds = finished.status == status
        && kinds(&json, "error") == listed(errors)
        && kinds(&json, "warning").is_superset(&listed(warnings));
    (!holds).then(|| format!("{command} {file}: expected {errors} and {warnings}, got {} and {json}", finished.status))
}

fn listed(column: &str) -> BTreeSet<&str> {
    column.split(' ').filter(|word| !matches!(*word, "ok" | "-")).collect()
}

fn kinds<'a>(json: &'a Value, severity: &str) -> BTreeSet<&'a str> {
    let findings = json["findings"].as_array().unwrap().iter().filter(|finding| finding["severity"] == severity);
    findings.map(|finding| finding["kind"].as_str().unwrap()).collect()
}
