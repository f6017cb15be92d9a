//! Findings and errors, and how they are shown. Nothing here knows an operation or a clock.

mod caveats;
mod error;
mod finding;
mod json;
mod kind;
mod merge;
mod named;
mod text;

use std::collections::HashSet;
use std::fmt;

pub use error::{Error, Result};
pub use finding::{Finding, Label};
pub(crate) use finding::{Mark, Site};
pub use kind::{FindingKind, Severity};
pub(crate) use merge::{Identity, Merged};
pub(crate) use named::named_enum;

/// The findings of a launch or a check, errors first. `Display` shows them as a compiler would.
#[derive(Clone, Debug, Default)]
pub struct Report {
    findings: Vec<Finding>,
    /// Strict mode has printed them, so a message need not repeat them.
    pub(crate) was_printed: bool,
}

impl Report {
    /// All findings. Those of one kind on the same lines count as one.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// Whether there is no error. There may be warnings.
    pub fn is_ok(&self) -> bool {
        self.findings.iter().all(|finding| finding.severity() == Severity::Warning)
    }

    /// Whether there is a finding of this kind.
    pub fn has(&self, kind: FindingKind) -> bool {
        self.findings.iter().any(|finding| finding.kind() == kind)
    }

    /// Leaves out the findings of the kinds `effects` that share a line with one of the kind `cause`.
    pub(crate) fn without_effects(self, cause: FindingKind, effects: &[FindingKind]) -> Self {
        let line = |label: &Label| (label.file().to_owned(), label.line());
        let causes = self.findings.iter().filter(|finding| finding.kind() == cause);
        let lines: HashSet<_> = causes.flat_map(Finding::labels).map(line).collect();
        let follows = |finding: &Finding| {
            effects.contains(&finding.kind()) && finding.labels().iter().any(|label| lines.contains(&line(label)))
        };
        self.into_iter().filter(|finding| !follows(finding)).collect()
    }

    /// The findings with their source lines, with terminal colours or without. Past the first few of
    /// a kind they are only counted.
    pub fn render(&self, coloured: bool) -> String {
        text::render(&self.findings, coloured)
    }
}

impl FromIterator<Finding> for Report {
    fn from_iter<I: IntoIterator<Item = Finding>>(all: I) -> Self {
        let mut merged = Merged::new();
        for mut finding in all {
            let occurrences = std::mem::take(&mut finding.occurrences);
            merged.entry(Identity::of(&finding), || finding).occurrences += occurrences;
        }
        let mut findings = merged.into_entries();
        findings.sort_by_key(|finding| finding.kind().rank());
        Self { findings, was_printed: false }
    }
}

impl IntoIterator for Report {
    type Item = Finding;
    type IntoIter = std::vec::IntoIter<Finding>;

    fn into_iter(self) -> Self::IntoIter {
        self.findings.into_iter()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.render(false))
    }
}
