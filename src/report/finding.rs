//! One finding.

use std::fmt;

use super::named_enum;
use crate::source::Place;

named_enum! {
    /// What a finding is about. A report lists causes before their usual effects, in this order.
    FindingKind as "kind of finding" {
        /// The input breaks a rule or a limit; nothing runs.
        Invalid = "invalid",
        /// No adapter, too little memory, a lost device, work cut short, or a launch that was stopped.
        Device = "device",
        /// A record met a notify that was still set, or may do so in some schedule.
        LostRecord = "lost-record",
        /// Members of a barrier meet with different data or different names.
        BarrierMismatch = "barrier-mismatch",
        /// Threads are blocked and no timer is left.
        Deadlock = "deadlock",
        /// A wait's time ran out.
        Timeout = "timeout",
        /// All threads finished and a notify is still set.
        UnpairedRecord = "unpaired-record",
        /// Two threads touch the same element, one writing, with no order between them.
        Race = "race",
        /// An expectation, or a collective's definition, does not hold.
        WrongResult = "wrong-result",
        /// On a NeuronCore, two accesses are ordered only by barriers that name other buffers.
        BarrierScope = "barrier-scope",
        /// An element is read with no initial value and no write ordered before.
        UninitialisedRead = "uninitialised-read",
        /// Ranks of an all-reduce add in different orders, so floats may differ between them.
        ReductionOrder = "reduction-order",
    }
}

named_enum! {
    /// Whether a finding fails the program.
    Severity as "severity" {
        /// It does.
        Error = "error",
        /// It does not.
        Warning = "warning",
    }
}

/// An operation in the source and, where known, its thread and position.
#[derive(Clone, Debug, Default)]
pub(crate) struct Site {
    pub place: Option<Place>,
    pub event: Option<(usize, usize)>,
}

impl From<Option<Place>> for Site {
    fn from(place: Option<Place>) -> Self {
        Self { place, event: None }
    }
}

/// A source line that a finding points at.
#[derive(Clone, Debug)]
pub struct Label {
    pub(crate) place: Place,
    pub(crate) text: String,
}

impl Label {
    /// The `.sync`, XML, WGSL or Rust file.
    pub fn file(&self) -> &str {
        self.place.file()
    }

    /// The line, counted from 1.
    pub fn line(&self) -> u32 {
        self.place.line()
    }

    /// What happens there. It may be empty.
    pub fn text(&self) -> &str {
        &self.text
    }
}

/// A fault or a warning, with its cause and source lines.
#[derive(Clone, Debug)]
pub struct Finding {
    kind: FindingKind,
    pub(crate) message: String,
    labels: Vec<Label>,
    pub(crate) notes: Vec<String>,
    help: Option<String>,
    pub(crate) occurrences: u64,
    /// The operations to mark in a picture: thread and position.
    pub(crate) events: Vec<(usize, usize)>,
}

impl Finding {
    pub(crate) fn new(kind: FindingKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            labels: Vec::new(),
            notes: Vec::new(),
            help: None,
            occurrences: 1,
            events: Vec::new(),
        }
    }

    /// Points at a site. The first is the primary one.
    pub(crate) fn at(mut self, site: impl Into<Site>, text: impl Into<String>) -> Self {
        const MOST_LABELS: usize = 16;
        const MOST_ON_A_LINE: usize = 2;
        let site = site.into();
        self.events.extend(site.event);
        if let Some(place) = site.place.filter(|_| self.labels.len() < MOST_LABELS) {
            let on_line = |label: &&Label| label.line() == place.line() && label.file() == place.file();
            if self.labels.iter().filter(on_line).count() < MOST_ON_A_LINE {
                self.labels.push(Label { place, text: text.into() });
            }
        }
        self
    }

    pub(crate) fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    pub(crate) fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Findings with the same identity are one. Without lines, only the message tells them apart.
    pub(crate) fn identity(&self) -> (FindingKind, Vec<(String, u32)>) {
        let mut lines: Vec<_> = self.labels.iter().map(|label| (label.file().to_owned(), label.line())).collect();
        if lines.is_empty() {
            lines.push((self.message.clone(), 0));
        }
        lines.sort_unstable();
        lines.dedup();
        (self.kind, lines)
    }

    /// What it is about.
    pub fn kind(&self) -> FindingKind {
        self.kind
    }

    /// Whether it fails the program.
    pub fn severity(&self) -> Severity {
        match self.kind {
            FindingKind::BarrierScope | FindingKind::UninitialisedRead | FindingKind::ReductionOrder => {
                Severity::Warning
            }
            _ => Severity::Error,
        }
    }

    /// The cause, in one sentence. Its wording may change between releases.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The places it points at, the primary one first.
    pub fn labels(&self) -> &[Label] {
        &self.labels
    }

    /// The distinct lines of its labels, in ascending order.
    pub fn lines(&self) -> Vec<u32> {
        let mut lines: Vec<_> = self.labels.iter().map(Label::line).collect();
        lines.sort_unstable();
        lines.dedup();
        lines
    }

    /// Further facts.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The usual fix.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(label) = self.labels.first() {
            write!(formatter, "{}:{}: ", label.file(), label.line())?;
        }
        formatter.write_str(&self.message)
    }
}
