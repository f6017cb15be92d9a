//! The schedules in `tests/schedules`, and published ones in the folders that `CORESYNC_SCHEDULES` and `CORESYNC_PLANS` name.

use std::collections::BTreeSet;
use std::path::Path;

use coresync::formats::msccl::{Call, Schedule};
use coresync::{Error, FindingKind, Report, Severity};
use libtest_mimic::Trial;

use crate::support::{kinds, launch, mappings, project};
use crate::{may_depend_on_order, trial};

pub fn trials() -> Vec<Trial> {
    let mut trials = listed("schedules", &project("tests/schedules"));
    for folder in ["CORESYNC_SCHEDULES", "CORESYNC_PLANS"].into_iter().filter_map(std::env::var_os) {
        trials.extend(listed("published", Path::new(&folder)));
    }
    trials
}

/// The folder has an `expected.tsv` with the columns file, run, check, and warns or some other.
fn listed(group: &str, folder: &Path) -> Vec<Trial> {
    let table = std::fs::read_to_string(folder.join("expected.tsv")).unwrap();
    assert!(table.lines().count() > 1, "{} lists nothing", folder.display());
    let mut trials = Vec::new();
    for row in table.lines().skip(1) {
        let columns: Vec<_> = row.split('\t').map(str::to_owned).collect();
        let [file, run_errors, check_errors, warnings] = <[String; 4]>::try_from(columns).expect("four columns");
        let warnings = table.lines().next().unwrap().ends_with("warns").then_some(warnings);
        let path = folder.join(&file);
        trials.push(trial(format!("{group}::{file}::run"), move || run(&path, &run_errors)));
        let path = folder.join(&file);
        trials.push(trial(format!("{group}::{file}::check"), move || check(&path, &check_errors, warnings.as_deref())));
    }
    trials
}

fn run(path: &Path, errors: &str) {
    match Schedule::load(path).and_then(|schedule| schedule.lower(Call::new())) {
        Ok(program) => {
            for options in mappings(&[1, 64]) {
                assert_kinds(&launch(&program, options).report, Severity::Error, errors);
            }
        }
        Err(error) => assert_kinds(&error.into_report(), Severity::Error, errors),
    }
}

fn check(path: &Path, errors: &str, warnings: Option<&str>) {
    let checked = Schedule::load(path).and_then(|schedule| schedule.check(Call::new()));
    let report = checked.map_or_else(Error::into_report, |checked| checked.report);
    assert_kinds(&report, Severity::Error, errors);
    match warnings {
        Some(warnings) => assert_kinds(&report, Severity::Warning, warnings),
        None => assert!(!report.has(FindingKind::NotExplored), "{report}"),
    }
}

#[track_caller]
fn assert_kinds(report: &Report, severity: Severity, expected: &str) {
    let mut found = kinds(report, severity);
    // The tables leave this warning out.
    found.remove("runtime");
    let wanted: BTreeSet<_> = expected.split(' ').filter(|word| !matches!(*word, "ok" | "-")).collect();
    assert!(found == wanted || (expected == "any" && may_depend_on_order(&found)), "expected {expected}\n{report}");
}
