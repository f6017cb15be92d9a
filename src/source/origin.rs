//! Where a declaration or an operation came from.

use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;

use super::Source;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Origin {
    Unknown,
    Caller(&'static Location<'static>),
    /// Bytes of the program's source.
    Text {
        start: u32,
        end: u32,
    },
    /// Bytes of a schedule, and the step's position in its thread block.
    Step {
        start: u32,
        end: u32,
        step: u32,
    },
}

impl Origin {
    #[track_caller]
    pub(crate) fn caller() -> Self {
        Self::Caller(Location::caller())
    }

    pub(crate) fn text(span: Range<usize>) -> Self {
        Self::Text { start: span.start as u32, end: span.end as u32 }
    }

    pub(crate) fn place(self, source: Option<&Arc<Source>>) -> Option<Place> {
        match self {
            Self::Unknown => None,
            Self::Caller(location) => Some(Place::Caller(location)),
            Self::Text { start, end } | Self::Step { start, end, .. } => {
                Some(Place::Text(source?.clone(), start as usize..end as usize))
            }
        }
    }
}

/// An origin together with its file, so that it outlives the program.
#[derive(Clone)]
pub(crate) enum Place {
    Caller(&'static Location<'static>),
    Text(Arc<Source>, Range<usize>),
}

impl Place {
    pub(crate) fn file(&self) -> &str {
        match self {
            Self::Caller(location) => location.file(),
            Self::Text(source, _) => &source.name,
        }
    }

    pub(crate) fn line(&self) -> u32 {
        match self {
            Self::Caller(location) => location.line(),
            Self::Text(source, span) => source.line_of(span.start),
        }
    }
}

impl std::fmt::Debug for Place {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}:{}", self.file(), self.line())
    }
}
