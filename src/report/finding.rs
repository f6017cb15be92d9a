//! One finding.

use std::fmt;
use std::sync::Arc;

use super::{FindingKind, Severity};
use crate::source::{Loops, Place, Trip};

/// A box of the timeline: its lane, and its place along that.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mark {
    pub lane: usize,
    pub position: usize,
}

/// What a finding points at: a place in the source and a box of the timeline, where either is known.
#[derive(Clone, Debug, Default)]
pub(crate) struct Site {
    pub place: Option<Place>,
    pub mark: Option<Mark>,
    /// The trip of the loops around the place, if there are any.
    pub trip: Option<(Arc<Loops>, Trip)>,
}

impl Site {
    /// `with t = 37`.
    pub(crate) fn loop_values(&self) -> Option<String> {
        self.trip.as_ref().and_then(|(loops, trip)| loops.describe(*trip))
    }
}

impl From<Option<Place>> for Site {
    fn from(place: Option<Place>) -> Self {
        Self { place, mark: None, trip: None }
    }
}

/// A source line that a finding points at.
#[derive(Clone, Debug)]
pub struct Label {
    pub(crate) place: Place,
    pub(crate) text: String,
}

impl Label {
    /// The `.sync`, XML, JSON or WGSL file, or the caller's source file.
    pub fn file(&self) -> &str {
        self.place.file()
    }

    /// The line, counted from 1.
    pub fn line(&self) -> u32 {
        self.place.line()
    }

    /// The column, in characters from 1. It is 1 where only the line is known, as for a call in C.
    pub fn column(&self) -> u32 {
        match &self.place {
            Place::Call { column, .. } => u32::from(*column).max(1),
            Place::Text(source, span) => source.column_of(span.start),
        }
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
    pub(crate) marks: Vec<Mark>,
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
            marks: Vec::new(),
        }
    }

    /// Points at a site. The first is the primary one. In a loop, its values follow `text`.
    pub(crate) fn at(mut self, site: impl Into<Site>, text: impl Into<String>) -> Self {
        const MOST_LABELS: usize = 16;
        const MOST_ON_A_LINE: usize = 2;
        let site = site.into();
        let text = text.into() + &site.loop_values().map_or(String::new(), |values| format!(", {values}"));
        self.marks.extend(site.mark);
        if let Some(place) = site.place.filter(|_| self.labels.len() < MOST_LABELS) {
            let on_line = |label: &&Label| label.line() == place.line() && label.file() == place.file();
            if self.labels.iter().filter(on_line).count() < MOST_ON_A_LINE {
                self.notes.extend(callers_of(&place).filter(|note| !self.notes.contains(note)));
                self.labels.push(Label { place, text });
            }
        }
        self
    }

    pub(crate) fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    pub(crate) fn of_kind(self, kind: FindingKind) -> Self {
        Self { kind, ..self }
    }

    pub(crate) fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// What it is about.
    pub fn kind(&self) -> FindingKind {
        self.kind
    }

    /// Whether it fails the program.
    pub fn severity(&self) -> Severity {
        self.kind.severity()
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

fn callers_of(place: &Place) -> Option<String> {
    let callers = std::iter::successors(Some(place.caller()?), |frame| frame.caller);
    let callers: Vec<_> = callers.map(|frame| format!("{}:{}", frame.file, frame.line)).collect();
    Some(format!("line {} is reached from {}", place.line(), callers.join(", from ")))
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(label) = self.labels.first() {
            write!(formatter, "{}:{}: ", label.file(), label.line())?;
        }
        formatter.write_str(&self.message)
    }
}
