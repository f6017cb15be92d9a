//! The programs in `tests/cases`, whose first lines give the expected findings.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use coresync::formats::sync;
use coresync::{Error, Finding, Report, Severity};
use libtest_mimic::Trial;

use crate::support::{Scratch, coresync, device, finish, kinds, launch, mappings, project};
use crate::{may_depend_on_order, trial};

pub fn trials() -> Vec<Trial> {
    let mut paths: Vec<_> =
        std::fs::read_dir(project("tests/cases")).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "sync"));
    paths.sort();
    assert!(paths.len() > 30, "cases are missing");

    let mut trials = Vec::new();
    for path in paths {
        let stem = path.file_stem().unwrap().display();
        let mut add = |name: &str, test: fn(&Case)| {
            let path = path.clone();
            trials.push(trial(format!("cases::{stem}::{name}"), move || test(&Case::read(&path))));
        };
        add("run", run_in_every_mapping);
        add("run_one_workgroup_at_a_time", run_one_workgroup_at_a_time);
        add("check", check);
        let text = Case::read(&path).text;
        let headers = text.lines().filter_map(|line| line.strip_prefix("# "));
        for header in headers.filter(|header| header.starts_with("without ") || header.starts_with("weakened ")) {
            let (path, header) = (path.clone(), header.to_owned());
            let name = header.split(':').next().unwrap().replace(' ', "_");
            trials
                .push(trial(format!("cases::{stem}::{name}"), move || check_with_a_fault(&Case::read(&path), &header)));
        }
    }
    trials
}

struct Case {
    path: PathBuf,
    text: String,
}

impl Case {
    fn read(path: &Path) -> Self {
        Self { path: path.to_owned(), text: std::fs::read_to_string(path).unwrap() }
    }

    fn header(&self, key: &str) -> Option<&str> {
        self.text.lines().find_map(|line| line.strip_prefix(&format!("# {key}: ")))
    }

    fn words(&self, key: &str) -> BTreeSet<&str> {
        self.header(key).unwrap_or_default().split(' ').filter(|word| !matches!(*word, "" | "ok")).collect()
    }

    #[track_caller]
    fn assert_errors(&self, key: &str, found: &BTreeSet<&str>, context: &str) {
        assert!(self.header(key).is_some(), "the case has no `# {key}:` line");
        let expected = self.words(key);
        let holds = *found == expected
            || (expected.contains("any") && may_depend_on_order(found))
            || (expected.contains("lost-record") && expected.is_subset(found) && may_depend_on_order(found));
        assert!(holds, "expected {expected:?}, found {found:?}\n{context}");
    }

    #[track_caller]
    fn assert_report(&self, key: &str, report: &Report, context: &str) {
        self.assert_errors(key, &kinds(report, Severity::Error), &format!("{context}\n{report}"));
    }
}

fn run_in_every_mapping(case: &Case) {
    let program = match sync::load(&case.path, &[]) {
        Ok(program) => program,
        Err(error) => return case.assert_report("run", &error.into_report(), ""),
    };
    for options in mappings(&[1, 2, 64]) {
        let outcome = launch(&program, options);
        case.assert_report("run", &outcome.report, &format!("{options:?}"));
        if let Some(clock) = case.header("clock") {
            assert_eq!(outcome.stats.device_clock_ms.to_string(), clock, "{options:?}");
        }
    }
}

fn run_one_workgroup_at_a_time(case: &Case) {
    let mut command = coresync(["run", "--json", "--workgroups", "64"]);
    let json = finish(command.arg(&case.path).env("LP_NUM_THREADS", "1")).json();
    let found = json["findings"].as_array().unwrap().iter().map(|finding| finding["kind"].as_str().unwrap());
    case.assert_errors("run", &found.collect(), &json.to_string());
}

fn check(case: &Case) {
    let report = checked(&case.path);
    case.assert_report("check", &report, "");
    assert_eq!(kinds(&report, Severity::Warning), case.words("warns"), "{report}");
}

fn checked(path: &Path) -> Report {
    let checked = sync::load(path, &[]).and_then(|program| device().check(&program));
    checked.map_or_else(Error::into_report, |checked| checked.report)
}

/// `header` is such as `without B1: race 37 42`, for the barrier that the kernel marks with `// B1`.
fn check_with_a_fault(case: &Case, header: &str) {
    let (fault, expected) = header.split_once(": ").unwrap();
    let (replacement, mark) = match fault.split_once(' ').unwrap() {
        ("without", mark) => ("", mark),
        (_, mark) => ("storageBarrier();", mark),
    };
    let kernel = case.path.with_extension("wgsl");
    let right = std::fs::read_to_string(&kernel).unwrap();
    let barrier = right.lines().find(|line| line.ends_with(&format!("// {mark}"))).unwrap();
    let scratch = Scratch::new();
    scratch.file(kernel.file_name().unwrap().to_str().unwrap(), right.replace(barrier, replacement));
    let report = checked(scratch.file("faulty.sync", &case.text).as_ref());

    let describe = |finding: &Finding| {
        finding.lines().iter().fold(finding.kind().to_string(), |words, line| format!("{words} {line}"))
    };
    assert!(report.findings().iter().any(|finding| describe(finding) == expected), "{report}");
    assert!(replacement.is_empty() || report.to_string().contains("the `storageBarrier()` on line"), "{report}");
}
