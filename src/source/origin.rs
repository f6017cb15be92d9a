//! Where a declaration or an operation came from.

use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;

use super::{Source, Trip};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Origin {
    Unknown,
    /// A call in a program of any language. The column counts characters from 1, and is 0 if unknown.
    Call {
        file: &'static str,
        line: u32,
        column: u16,
    },
    /// The same, where the calls that led there are known.
    Frame(&'static Frame),
    /// Bytes of the program's source.
    Text {
        start: u32,
        end: u32,
        trip: Trip,
    },
}

/// A line of a running program, and the line that called its function.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Frame {
    pub(crate) line: u32,
    pub(crate) file: &'static str,
    pub(crate) caller: Option<&'static Frame>,
}

impl Origin {
    /// The Rust code that called.
    #[track_caller]
    pub(crate) fn caller() -> Self {
        let location = Location::caller();
        Self::Call { file: location.file(), line: location.line(), column: location.column().try_into().unwrap_or(0) }
    }

    pub(crate) fn text(span: Range<usize>) -> Self {
        Self::text_in(span, Trip::OUTSIDE)
    }

    pub(crate) fn text_in(span: Range<usize>, trip: Trip) -> Self {
        Self::Text { start: span.start as u32, end: span.end as u32, trip }
    }

    pub(crate) fn trip(self) -> Trip {
        if let Self::Text { trip, .. } = self { trip } else { Trip::OUTSIDE }
    }

    pub(crate) fn place(self, source: Option<&Arc<Source>>) -> Option<Place> {
        match self {
            Self::Unknown => None,
            Self::Call { file, line, column } => Some(Place::Call { file, line, column, caller: None }),
            Self::Frame(&Frame { file, line, caller }) => Some(Place::Call { file, line, column: 0, caller }),
            Self::Text { start, end, .. } => Some(Place::Text(source?.clone(), start as usize..end as usize)),
        }
    }
}

/// An origin together with its file, so that it outlives the program.
#[derive(Clone)]
pub(crate) enum Place {
    Call { file: &'static str, line: u32, column: u16, caller: Option<&'static Frame> },
    Text(Arc<Source>, Range<usize>),
}

impl Place {
    pub(crate) fn file(&self) -> &str {
        match self {
            Self::Call { file, .. } => file,
            Self::Text(source, _) => &source.name,
        }
    }

    /// The call of the function in which it lies, where that is known.
    pub(crate) fn caller(&self) -> Option<&'static Frame> {
        if let Self::Call { caller, .. } = self { *caller } else { None }
    }

    /// Whether decoding left a stand-in there, for bytes that were not UTF-8.
    pub(crate) fn has_stray_bytes(&self) -> bool {
        match self {
            Self::Call { .. } => false,
            Self::Text(source, span) => source.text.get(span.clone()).is_some_and(|text| text.contains('\u{fffd}')),
        }
    }

    pub(crate) fn line(&self) -> u32 {
        match self {
            Self::Call { line, .. } => *line,
            Self::Text(source, span) => source.line_of(span.start),
        }
    }
}

impl std::fmt::Debug for Place {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}:{}", self.file(), self.line())
    }
}
