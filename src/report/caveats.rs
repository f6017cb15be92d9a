//! What a front end knows beforehand about the findings of its program.

use std::collections::HashMap;

use super::{Finding, FindingKind, Label, Report, Severity};
use crate::source::Place;

impl Report {
    /// Adds the caveats that apply.
    ///
    /// A warning always does, except that `not-explored` only qualifies a report with no findings. An error is a
    /// possible cause: a finding of its kind that points at its first label gains its other labels and its notes.
    pub(crate) fn with_caveats(self, caveats: &[Finding]) -> Self {
        if caveats.is_empty() {
            return self;
        }
        let (causes, mut warnings): (Vec<_>, Vec<_>) =
            caveats.iter().partition(|caveat| caveat.severity() == Severity::Error);
        warnings.retain(|warning| warning.kind() != FindingKind::NotExplored || self.findings.is_empty());
        let causes: HashMap<_, _> = causes
            .into_iter()
            .filter_map(|cause| Some(((cause.kind(), start(cause.labels().first()?)?), cause)))
            .collect();
        let explain = |finding: Finding| {
            let cause = finding.labels().iter().find_map(|label| causes.get(&(finding.kind(), start(label)?)));
            let Some(cause) = cause else { return finding };
            let labelled = cause.labels()[1..]
                .iter()
                .fold(finding, |finding, label| finding.at(Some(label.place.clone()), label.text()));
            cause.notes().iter().fold(labelled, Finding::note)
        };
        self.into_iter().map(explain).chain(warnings.into_iter().cloned()).collect()
    }
}

fn start(label: &Label) -> Option<usize> {
    if let Place::Text(_, span) = &label.place { Some(span.start) } else { None }
}
