//! Reads a file by its extension.

use std::path::Path;

use coresync::formats::msccl::Schedule;
use coresync::formats::sync;
use coresync::{Error, Program, Result};

use crate::arguments::Reading;

pub enum Input {
    Program(Program),
    Schedule(Schedule),
}

impl Input {
    /// The file that it names, beside the one that it was read from.
    pub fn kernel_file(&self) -> Option<&Path> {
        match self {
            Self::Program(program) => program.kernel_file(),
            Self::Schedule(_) => None,
        }
    }
}

/// `alone` where no other file is given that the flags could be meant for.
pub fn read(path: &Path, reading: &Reading, alone: bool) -> Result<Input> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let refuse = |message: &str| Err(Error::invalid(format!("{}: {message}", path.display())));
    match &*extension {
        "xml" if alone && !reading.constants.is_empty() => refuse("--set is for .sync files, and this is a schedule"),
        "xml" => Schedule::load(path).map(Input::Schedule),
        "wgsl" => refuse("a kernel runs from a .sync file, with its buffers and a line `kernel PATH cores N`"),
        _ if alone && reading.has_schedule_flags() => {
            refuse("--size, --dtype, --op and the placement are for .xml schedules, and this is none")
        }
        _ => {
            let constants: Vec<_> =
                reading.constants.iter().map(|(name, value)| (name.as_str(), value.clone())).collect();
            sync::load_with(path, &constants).map(Input::Program)
        }
    }
}
