//! The crate's one error type.

use std::path::PathBuf;
use std::time::Duration;

use super::{Finding, FindingKind, Report};
use crate::source::Unreadable;
use crate::wording::byte_size;

/// `Result` with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call could not do its work.
///
/// A program that hangs or computes a wrong result is no error: its launch succeeds, with findings.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input breaks a rule or a limit. Nothing ran.
    #[error("{0}")]
    Invalid(Box<Finding>),
    /// A file could not be read.
    #[error("cannot read {}: {source}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// What the system said.
        source: std::io::Error,
    },
    /// A file could not be written. Any earlier file of that name is unchanged.
    #[error("cannot write {}: {source}", path.display())]
    Write {
        /// The file.
        path: PathBuf,
        /// What the system said.
        source: std::io::Error,
    },
    /// There is no adapter to run on. The text says what to install.
    #[error("{0}")]
    NoAdapter(String),
    /// The adapter lacks something that was asked for.
    #[error("{0}")]
    Unsupported(String),
    /// More memory is needed than the adapter can bind or allocate.
    #[error("{what} need {}, but the adapter holds at most {}", byte_size(*needed), byte_size(*limit))]
    TooLarge {
        /// What the memory is for.
        what: String,
        /// Bytes needed.
        needed: u64,
        /// Bytes available.
        limit: u64,
    },
    /// An allocation failed.
    #[error("out of memory: {0}")]
    OutOfMemory(String),
    /// The device was lost or destroyed. Open a new one.
    #[error("the device was lost: {0}")]
    DeviceLost(String),
    /// The device did not prove that its work completed, so its results are not to be trusted.
    #[error("work on the device was cut short: {0}")]
    CutShort(String),
    /// wgpu or the driver refused something.
    #[error("the GPU backend reported: {0}")]
    Backend(String),
    /// Work on a stream went wrong.
    #[error("{0}")]
    Stream(Report),
    /// A stream had not drained when the host's time limit passed. Its work stays enqueued.
    #[error("the thread had not drained after {limit:?}: {diagnosis}")]
    StillRunning {
        /// The limit that passed.
        limit: Duration,
        /// What the thread was doing.
        diagnosis: String,
    },
}

impl Error {
    /// An [`Error::Invalid`] with no source line, for a front end's own refusals.
    pub fn invalid(message: impl Into<String>) -> Self {
        Finding::new(FindingKind::Invalid, message).into()
    }

    /// The error as findings, for rendering with source lines or as JSON.
    pub fn into_report(self) -> Report {
        let finding = match self {
            Self::Stream(report) => return report,
            Self::Invalid(finding) => *finding,
            Self::Read { .. } | Self::Write { .. } => Finding::new(FindingKind::Invalid, self.to_string()),
            _ => Finding::new(FindingKind::Device, self.to_string()),
        };
        Report::from_iter([finding])
    }
}

impl From<Finding> for Error {
    fn from(mut finding: Finding) -> Self {
        if finding.labels().iter().any(|label| label.place.has_stray_bytes()) {
            finding = finding.note("\u{fffd} stands for bytes that are not UTF-8; save the file as UTF-8");
        }
        Self::Invalid(Box::new(finding))
    }
}

impl From<Unreadable> for Error {
    fn from(unreadable: Unreadable) -> Self {
        match unreadable {
            Unreadable::Io { path, cause } => Self::Read { path, source: cause },
            Unreadable::Refused(message) => Self::invalid(message),
        }
    }
}
