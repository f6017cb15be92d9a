//! Findings of one kind on the same lines are one finding, so a bug in a loop or on every rank shows once.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};

use super::{Finding, FindingKind};
use crate::source::{Frame, Place};

/// What makes two findings the same.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    kind: FindingKind,
    /// Sorted and distinct.
    lines: Vec<Line>,
    /// Tells apart findings that have no line.
    message: Option<String>,
}

struct Line {
    number: u32,
    place: Place,
}

impl Line {
    fn key(&self) -> (u32, &str, Option<&Frame>) {
        // A helper's line has other faults for each of its callers.
        (self.number, self.place.file(), self.place.caller())
    }
}

impl PartialEq for Line {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Line {}

impl Hash for Line {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.number.hash(state);
    }
}

impl Identity {
    /// That of a finding which need not be worded yet.
    pub(crate) fn new(kind: FindingKind, places: impl IntoIterator<Item = Place>) -> Self {
        let mut lines: Vec<_> = places.into_iter().map(|place| Line { number: place.line(), place }).collect();
        lines.sort_unstable_by(|a, b| a.key().cmp(&b.key()));
        lines.dedup();
        Self { kind, lines, message: None }
    }

    pub(crate) fn of(finding: &Finding) -> Self {
        let places = finding.labels().iter().map(|label| label.place.clone());
        Self {
            message: finding.labels().is_empty().then(|| finding.message.clone()),
            ..Self::new(finding.kind(), places)
        }
    }
}

/// One entry for each identity, in the order in which they were first seen.
pub(crate) struct Merged<T> {
    entries: Vec<T>,
    by_identity: HashMap<Identity, usize>,
}

impl<T> Merged<T> {
    pub(crate) fn new() -> Self {
        Self { entries: Vec::new(), by_identity: HashMap::new() }
    }

    pub(crate) fn get_mut(&mut self, identity: &Identity) -> Option<&mut T> {
        self.by_identity.get(identity).map(|&index| &mut self.entries[index])
    }

    /// The entry of this identity, which `first` makes if there is none yet.
    pub(crate) fn entry(&mut self, identity: Identity, first: impl FnOnce() -> T) -> &mut T {
        let index = *self.by_identity.entry(identity).or_insert_with(|| {
            self.entries.push(first());
            self.entries.len() - 1
        });
        &mut self.entries[index]
    }

    pub(crate) fn into_entries(self) -> Vec<T> {
        self.entries
    }
}
