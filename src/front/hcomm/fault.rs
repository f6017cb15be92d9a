//! What has gone wrong on a stream, shared by all the threads that it has failed.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::report::{Finding, Identity, Merged, Report};

#[derive(Clone)]
pub(super) struct Fault {
    /// What the thread's synchronize says.
    report: Arc<Report>,
    /// The same, without what it did to this thread.
    cause: Arc<Report>,
    /// Some call has returned it, or another fault with the same first cause.
    was_returned: Arc<AtomicBool>,
}

impl Fault {
    pub(super) fn new(findings: impl IntoIterator<Item = Finding>) -> Self {
        let report = Arc::new(findings.into_iter().collect());
        Self { cause: Arc::clone(&report), report, was_returned: Arc::default() }
    }

    /// Other findings that have the same first cause. If that has been returned already, they are news.
    pub(super) fn sibling(&self, findings: impl IntoIterator<Item = Finding>) -> Self {
        let was_returned = if self.was_returned.load(Relaxed) { Arc::default() } else { self.was_returned.clone() };
        Self { was_returned, ..Self::new(findings) }
    }

    /// The fault as it reaches another thread. However far it spreads, only the last step is told.
    pub(super) fn spread(&self, effect: impl Fn(Finding) -> Finding) -> Self {
        Self { report: Arc::new(self.findings().iter().cloned().map(effect).collect()), ..self.clone() }
    }

    pub(super) fn findings(&self) -> &[Finding] {
        self.cause.findings()
    }

    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.findings().iter().map(Identity::of).eq(other.findings().iter().map(Identity::of))
    }
}

/// For a synchronize: all that one thread's faults say.
pub(super) fn in_full(faults: &[Fault]) -> Report {
    faults.iter().for_each(|fault| fault.was_returned.store(true, Relaxed));
    distinct(faults.iter().map(|fault| &fault.report))
}

/// For a destroy: the first causes that no call has returned.
pub(super) fn new_causes<'a>(faults: impl Iterator<Item = &'a Fault>) -> Report {
    let mut seen = HashSet::new();
    let is_new = |fault: &&Fault| !fault.was_returned.load(Relaxed) && seen.insert(Arc::as_ptr(&fault.cause));
    let new: Vec<_> = faults.filter(is_new).collect();
    new.iter().for_each(|fault| fault.was_returned.store(true, Relaxed));
    distinct(new.iter().map(|fault| &fault.cause))
}

fn distinct<'a>(reports: impl Iterator<Item = &'a Arc<Report>>) -> Report {
    let mut merged = Merged::new();
    for finding in reports.flat_map(|report| report.findings()) {
        merged.entry(Identity::of(finding), || finding.clone());
    }
    merged.into_entries().into_iter().collect()
}
