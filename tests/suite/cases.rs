//! The programs in `tests/cases`, whose first lines give the expected findings.

use std::collections::BTreeSet;
use std::path::PathBuf;

use coresync::formats::sync;
use coresync::{Error, Report, Severity};

use crate::support::{coresync, finish, kinds, launch, mappings, project};

struct Case {
    path: PathBuf,
    text: String,
}

impl Case {
    fn all() -> Vec<Self> {
        let paths = std::fs::read_dir(project("tests/cases")).unwrap().map(|entry| entry.unwrap().path());
        let paths = paths.filter(|path| path.extension().is_some_and(|extension| extension == "sync"));
        let cases: Vec<_> = paths.map(|path| Self { text: std::fs::read_to_string(&path).unwrap(), path }).collect();
        assert!(cases.len() > 30);
        cases
    }

    fn header(&self, key: &str) -> Option<&str> {
        self.text.lines().find_map(|line| line.strip_prefix(&format!("# {key}: ")))
    }

    fn words(&self, key: &str) -> BTreeSet<&str> {
        self.header(key).unwrap_or_default().split(' ').filter(|word| !matches!(*word, "" | "ok")).collect()
    }

    #[track_caller]
    fn assert_errors(&self, key: &str, found: &BTreeSet<&str>, context: &str) {
        let expected = self.words(key);
        let holds = expected.contains("any")
            || *found == expected
            || (expected.contains("lost-record") && expected.is_subset(found));
        assert!(holds, "{}: expected {expected:?}, found {found:?}\n{context}", self.path.display());
    }

    fn assert_report(&self, key: &str, report: &Report, context: &str) {
        self.assert_errors(key, &kinds(report, Severity::Error), &format!("{context}\n{report}"));
    }
}

#[test]
fn run_gives_each_case_its_findings_in_every_mapping() {
    for case in Case::all() {
        let program = match sync::load(&case.path, &[]) {
            Ok(program) => program,
            Err(error) => {
                case.assert_report("run", &error.into_report(), "");
                continue;
            }
        };
        for options in mappings(&[1, 2, 64]) {
            let outcome = launch(&program, options);
            case.assert_report("run", &outcome.report, &format!("{options:?}"));
            if let Some(clock) = case.header("clock") {
                assert_eq!(outcome.stats.device_clock_ms.to_string(), clock, "{}", case.path.display());
            }
        }
    }
}

#[test]
fn run_needs_no_two_workgroups_at_once() {
    for case in Case::all() {
        let mut command = coresync(["run", "--json", "--workgroups", "64"]);
        let json = finish(command.arg(&case.path).env("LP_NUM_THREADS", "1")).json();
        let found = json["findings"].as_array().unwrap().iter().map(|finding| finding["kind"].as_str().unwrap());
        case.assert_errors("run", &found.collect(), &json.to_string());
    }
}

#[test]
fn check_gives_each_case_its_findings_and_warnings() {
    for case in Case::all() {
        let report =
            sync::load(&case.path, &[]).map_or_else(Error::into_report, |program| coresync::check(&program).report);
        case.assert_report("check", &report, "");
        assert_eq!(kinds(&report, Severity::Warning), case.words("warns"), "{}", case.path.display());
    }
}
