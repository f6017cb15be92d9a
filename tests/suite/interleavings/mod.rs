//! Compares `check` with a search of all interleavings, on small random programs.

mod brute_force;
mod samples;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use coresync::{FindingKind, Launch};
use proptest::prelude::*;

use self::samples::{Mix, samples};
use crate::property::for_all;
use crate::support::{device, mappings, parse};

/// After one of these, other findings may be missing.
const FATAL: [&str; 2] = ["invalid", "lost-record"];

/// Each of `kinds` must turn up in one sample of 200.
fn compare(mix: Mix, cases: u32, kinds: &[&str]) {
    let cases = cases * std::env::var("CORESYNC_CASES_FACTOR").map_or(1, |factor| factor.parse().unwrap());
    let tally = RefCell::new(BTreeMap::new());
    for_all(cases, samples(mix), |sample| {
        let faults = brute_force::search(&sample);
        let checked = coresync::check(&parse(&sample.text()));
        let (report, mut possible) = (&checked.report, faults.kinds);
        for kind in possible.iter().copied().chain(possible.is_empty().then_some("none")) {
            *tally.borrow_mut().entry(kind).or_insert(0) += 1;
        }
        let found: BTreeSet<_> = report.findings().iter().map(|finding| finding.kind().name()).collect();
        if FATAL.iter().any(|kind| possible.contains(kind)) {
            prop_assert!(
                FATAL.iter().any(|kind| possible.contains(kind) && found.contains(kind)),
                "{possible:?}\n{report}"
            );
            return Ok(());
        }
        // Where it comes of a race, the race may have to speak for it.
        if mix != Mix::Notifies && found.contains("race") && !found.contains("uninitialised-read") {
            possible.remove("uninitialised-read");
        }
        prop_assert_eq!(&found, &possible, "\n{}", report);

        let lines = |kind| {
            report.findings().iter().filter(move |finding| finding.kind() == kind).map(|finding| finding.lines())
        };
        let mut races = lines(FindingKind::Race).map(BTreeSet::from_iter);
        prop_assert!(races.all(|lines| faults.races.contains(&lines)), "a race is false:\n{report}");
        prop_assert_eq!(lines(FindingKind::UnawaitedCopy).flatten().collect::<BTreeSet<_>>(), faults.unawaited);
        Ok(())
    });
    let tally = tally.into_inner();
    assert!(kinds.iter().all(|kind| tally.get(kind) > Some(&(cases / 200))), "the samples are one-sided: {tally:?}");
}

const OF_ANY_MIX: [&str; 6] = ["none", "deadlock", "timeout", "race", "uninitialised-read", "lost-record"];

#[test]
fn check_agrees_on_notifies_and_barriers() {
    compare(Mix::Notifies, 40_000, &[&OF_ANY_MIX[..], &["unpaired-record", "barrier-mismatch"]].concat());
}

#[test]
fn check_agrees_on_rising_counters_and_asynchronous_copies() {
    compare(Mix::RisingCounters, 20_000, &[&OF_ANY_MIX[..], &["unawaited-copy"]].concat());
}

#[test]
fn check_agrees_on_contested_counters() {
    compare(Mix::Everything, 20_000, &[&OF_ANY_MIX[..], &["unawaited-copy"]].concat());
    compare(Mix::Flags, 20_000, &["none", "deadlock", "race"]);
    compare(Mix::HugeAmounts, 5_000, &["none", "invalid"]);
}

#[test]
fn every_interleaving_can_be_drawn() {
    for_all(1_000, samples(Mix::Everything), |sample| {
        let checked = coresync::check(&parse(&sample.text()));
        prop_assert!(checked.timeline()?.ends_with("</svg>\n"));
        prop_assert!(serde_json::from_str::<serde_json::Value>(&checked.trace()?.to_string()).is_ok());
        Ok(())
    });
}

#[test]
fn a_launch_ends_as_some_interleaving_does() {
    for_all(150, (samples(Mix::Everything), any::<u64>()), |(sample, seed)| {
        // An opening, so that the programs share a few shaders.
        let opening = "buffer y u8 2\ncounter o\nthread a notifies 1\ncopy y[0] y[1] async o\nawait o 1\nrecord a 0\nwait 0\n\
                       barrier y cores a\nthread b\nawait o 1\n";
        let (possible, program) = (brute_force::search(&sample).kinds, parse(&(sample.text() + opening)));
        for options in mappings(&[1, 3]) {
            let report = device().prepare_with(&program, options)?.launch_with(Launch::new().seed(seed))?.report;
            let is_possible = report.findings().iter().all(|finding| possible.contains(finding.kind().name()));
            prop_assert!(is_possible || possible.contains("lost-record"), "{options:?}, {possible:?}\n{report}");
        }
        Ok(())
    });
}
