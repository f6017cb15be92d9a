//! Checks a history. The library cannot see a mutex or a join, so it tells apart two kinds of order between host threads.

use super::diagnosis::with_positions;
use crate::api::{Checked, check};
use crate::ir::{Action, OpId, Operation, PerThread, Program};
use crate::report::{Finding, FindingKind, Identity, Merged, Report};

pub(super) struct Programs {
    /// Host threads are ordered only where `host_sync` says so.
    pub as_declared: Program,
    /// They are ordered as their calls happened to come. `None` if there is only one.
    pub as_timed: Option<Program>,
    /// In both, the threads after these are the host's.
    pub queues: usize,
    /// Accesses that two host threads have put in one queue. Its order hides them from both programs.
    pub clashes: Vec<Finding>,
}

impl Programs {
    pub(super) fn check(self) -> Checked {
        let Checked { report, mut explored, .. } = check(&self.as_declared);
        let mut report = self.reworded(&self.as_declared, report);
        // Where the declared order is enough, more order changes nothing but the timers.
        if let Some(program) = self.as_timed.as_ref().filter(|_| !report.findings().is_empty()) {
            let timed = check(program);
            explored &= timed.explored;
            report = compare(report, self.reworded(program, timed.report));
        }
        let clashes = self.clashes.into_iter().map(host_order);
        // A certain race also shows as others that timing happens to prevent, so it is to be fixed first.
        let has_race = report.has(FindingKind::Race);
        let is_shown = |finding: &Finding| !(has_race && finding.kind() == FindingKind::HostOrder);
        let report: Report = report.into_iter().chain(clashes).filter(is_shown).collect();
        let mut checked = Checked::of_several(report.clone(), (self.as_declared, report));
        checked.explored = explored;
        checked
    }

    fn reworded(&self, Program(model): &Program, report: Report) -> Report {
        let is_link = |operation: &Operation| matches!(operation.action(), Action::Release(_) | Action::Acquire(_));
        let links = |own: &Vec<Operation>| (0..).zip(own).filter(|(_, it)| is_link(it)).map(|(at, _)| at).collect();
        let links: PerThread<Vec<u32>> = model.operations.iter().take(self.queues).map(links).collect();
        let position = |at: OpId| {
            let before = links.get(at.thread)?.binary_search(&at.position).err()?;
            model.get(at).map(|_| u64::from(at.position) - before as u64)
        };
        // A read that can come before its write is one fault, and the race names both lines.
        let findings = report.without_effects(FindingKind::Race, &[FindingKind::UninitialisedRead]).into_iter();
        findings.map(|finding| with_positions(finding, &model.declarations, position)).collect()
    }
}

/// What only the timing of host threads has prevented becomes `host-order`.
fn compare(declared: Report, timed: Report) -> Report {
    let mut certain = Merged::new();
    timed.findings().iter().for_each(|finding| *certain.entry(Identity::of(finding), || ()));
    let judge = |finding: Finding| match finding.kind() {
        _ if certain.get_mut(&Identity::of(&finding)).is_some() => Some(finding),
        FindingKind::Race | FindingKind::BarrierScope => Some(host_order(finding)),
        kind if timed.has(kind) => Some(finding),
        FindingKind::LostRecord | FindingKind::Timeout => Some(host_order(finding)),
        FindingKind::Invalid | FindingKind::Device | FindingKind::BarrierMismatch => Some(finding),
        // These follow from a race or a lost record that is reported.
        FindingKind::Deadlock | FindingKind::UnpairedRecord | FindingKind::UninitialisedRead => None,
        FindingKind::WrongResult
        | FindingKind::ReductionOrder
        | FindingKind::NotExplored
        | FindingKind::OutOfBounds
        | FindingKind::NonUniformBarrier
        | FindingKind::LostUpdate
        | FindingKind::SameValueRace
        | FindingKind::Runtime
        | FindingKind::UnawaitedCopy
        | FindingKind::HostOrder => Some(finding),
    };
    let judged: Report = declared.into_iter().filter_map(judge).collect();
    // Their marks are in the other program, and so not in the picture.
    let missed = timed.findings().iter().filter(|finding| !judged.has(finding.kind())).cloned().map(|mut finding| {
        finding.marks.clear();
        finding
    });
    let missed: Vec<_> = missed.collect();
    judged.into_iter().chain(missed).collect()
}

fn host_order(finding: Finding) -> Finding {
    finding
        .of_kind(FindingKind::HostOrder)
        .note(
            "in this run one host thread's call came before another's, but nothing that the library can see ensures it",
        )
        .with_help(
            "order them on the device; or, if a mutex, a barrier or a join orders the host threads, call \
             `coresync_host_sync` in the first before it and in the second after it",
        )
}
