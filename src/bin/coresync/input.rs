//! Reads a file by its extension, and standard input by its first character.

use std::path::Path;

use coresync::formats::msccl::Schedule;
use coresync::formats::{read_text, sync};
use coresync::{Error, Program, Result};

use crate::arguments::Reading;
use crate::sweep::Values;

pub enum Input {
    Program(Program),
    Schedule(Box<Schedule>),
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

pub fn is_standard(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// What findings call the file.
pub fn name(path: &Path) -> String {
    if is_standard(path) { "<stdin>".to_owned() } else { path.display().to_string() }
}

/// A FILE of the command line.
pub struct File<'a> {
    pub path: &'a Path,
    pub is_schedule: bool,
    /// A pipe gives its text only once, and a sweep needs it again.
    piped: Option<String>,
}

impl<'a> File<'a> {
    /// `alone` where no other file is given that the flags could be meant for.
    pub fn open(path: &'a Path, reading: &Reading, alone: bool) -> Result<Self> {
        let refuse = |message: &str| Err(Error::invalid(format!("{}: {message}", name(path))));
        let unreadable = |source| Error::Read { path: path.to_owned(), source };
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        if extension == "wgsl" {
            return refuse("a kernel runs from a .sync file, with its buffers and a line `kernel PATH cores N`");
        }
        let piped = if is_standard(path) {
            Some(read_text(&name(path), std::io::stdin().lock())?)
        } else if path.metadata().map_err(unreadable)?.is_file() {
            None
        } else {
            Some(read_text(&name(path), std::fs::File::open(path).map_err(unreadable)?)?)
        };
        let is_schedule = matches!(&*extension, "xml" | "json")
            || piped.as_ref().is_some_and(|text| text.trim_start().starts_with(['<', '{']));
        if alone && is_schedule && !reading.constants.is_empty() {
            return refuse("--set is for .sync files, and this is a schedule");
        }
        if alone && !is_schedule && reading.has_schedule_flags() {
            return refuse(
                "--size, --dtype, --op, --runtime, --root and the placement are for .xml schedules and .json plans, and this is none",
            );
        }
        Ok(Self { path, is_schedule, piped })
    }

    /// A path that leads to the file, even if it was redirected to standard input.
    pub fn location(&self) -> &Path {
        if is_standard(self.path) { Path::new("/dev/stdin") } else { self.path }
    }

    pub fn read(&self, values: &Values) -> Result<Input> {
        let constants: Vec<_> = values.constants.iter().map(|(name, value)| (name.as_str(), value.clone())).collect();
        match (&self.piped, self.is_schedule) {
            (Some(text), true) => Schedule::parse(&name(self.path), text).map(Box::new).map(Input::Schedule),
            (None, true) => Schedule::load(self.path).map(Box::new).map(Input::Schedule),
            (Some(text), false) => sync::parse_with(&name(self.path), text, &constants).map(Input::Program),
            (None, false) => sync::load_with(self.path, &constants).map(Input::Program),
        }
    }
}
