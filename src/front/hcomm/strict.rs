//! Strict mode, for CI: a hang ends, every finding is printed once, and a warning fails too.

use std::collections::HashSet;
use std::io::Write;
use std::time::Duration;

use super::fault::Fault;
use super::state::State;
use crate::report::{Error, Finding, FindingKind, Identity, Report, Result};
use crate::wording::quoted;

const PATIENCE: Duration = Duration::from_secs(1);
const PATIENCE_VARIABLE: &str = "CORESYNC_STRICT_PATIENCE_MS";

pub(super) struct Strict {
    /// How long a synchronize waits for more work before the clock jumps.
    pub patience: Duration,
    printed: HashSet<Identity>,
    /// The hang that has ended the run. All later work fails with it at once.
    pub fatal: Option<Fault>,
}

impl Strict {
    pub(super) fn new(patience: Duration) -> Self {
        Self { patience, printed: HashSet::new(), fatal: None }
    }

    pub(super) fn from_environment() -> Result<Option<Self>> {
        if std::env::var_os("CORESYNC_STRICT").is_none_or(|value| value.is_empty() || value == "0") {
            return Ok(None);
        }
        let Some(text) = std::env::var_os(PATIENCE_VARIABLE) else { return Ok(Some(Self::new(PATIENCE))) };
        let text = text.to_string_lossy();
        let ms = text.trim().parse::<u32>().map_err(|_| {
            Error::invalid(format!("{PATIENCE_VARIABLE} must be a whole number of milliseconds, not {}", quoted(&text)))
        })?;
        Ok(Some(Self::new(Duration::from_millis(ms.into()))))
    }
}

/// Leaves out the hangs on the lines of a lost record, which follow from it.
pub(super) fn first_causes(report: Report) -> Report {
    let hangs = [FindingKind::Deadlock, FindingKind::Timeout, FindingKind::UnpairedRecord];
    report.without_effects(FindingKind::LostRecord, &hangs)
}

impl State {
    /// In strict mode, what `check` finds. That is the same on every run, which what the device met is not.
    pub(super) fn strict_verdict(&self) -> Option<Report> {
        self.strict.as_ref()?;
        let checked = self.history.as_ref()?.programs(&self.declarations, &self.names).map(|programs| programs.check());
        Some(checked.map_or_else(Error::into_report, |checked| first_causes(checked.report)))
    }

    /// In strict mode, ends the run if the check explains why threads stand still. Returns whether it has.
    pub(super) fn end_by_the_check(&mut self) -> bool {
        let hangs = [FindingKind::LostRecord, FindingKind::Deadlock, FindingKind::Timeout];
        let verdict = self.strict_verdict().filter(|report| hangs.iter().any(|&kind| report.has(kind)));
        let Some((verdict, strict)) = verdict.zip(self.strict.as_mut()) else { return false };
        let note = format!(
            "nothing was enqueued for {} ms; if a host thread is only late, raise {PATIENCE_VARIABLE}",
            strict.patience.as_millis()
        );
        let has_lost_patience = self.hosts_are_idle && !self.closed;
        let explain = |finding: Finding| match has_lost_patience && hangs[1..].contains(&finding.kind()) {
            true => finding.note(note.clone()),
            false => finding,
        };
        let fatal = strict.fatal.insert(Fault::new(verdict.into_iter().map(explain))).clone();
        self.history.iter_mut().for_each(|history| history.is_over = true);
        self.fail_for_good(&fatal);
        true
    }

    /// In strict mode, prints the findings that are new.
    pub(super) fn announce(&mut self, mut report: Report) -> Report {
        if let Some(Strict { printed, .. }) = &mut self.strict {
            let findings = report.findings().iter().filter(|finding| printed.insert(Identity::of(finding)));
            let new: Report = findings.cloned().collect();
            if !new.findings().is_empty() {
                // With no standard error the return code must do.
                drop(std::io::stderr().write_all(format!("{new}\n\n").as_bytes()));
            }
            report.was_printed = true;
        }
        report
    }
}
