//! Standard output and the exit status.

use std::io::{ErrorKind, Write};
use std::path::Path;

use coresync::{Error, FindingKind, Report, Severity};
use serde_json::{Map, Value, json};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Success = 0,
    ProgramAtFault = 1,
    Invalid = 2,
    Device = 3,
}

impl Status {
    pub fn of(report: &Report) -> Self {
        if report.has(FindingKind::Device) {
            Self::Device
        } else if report.has(FindingKind::Invalid) {
            Self::Invalid
        } else if report.is_ok() {
            Self::Success
        } else {
            Self::ProgramAtFault
        }
    }
}

/// All that is said of one file.
pub struct Verdict<'a> {
    pub file: &'a Path,
    pub report: Report,
    pub status: Status,
    /// Follows the file's name on the closing line.
    pub summary: String,
    /// Lines after the closing one.
    pub details: Vec<String>,
    /// JSON keys beside `file`, `ok` and `findings`.
    pub keys: Map<String, Value>,
}

impl<'a> Verdict<'a> {
    pub fn new(file: &'a Path, report: Report) -> Self {
        Self {
            file,
            status: Status::of(&report),
            report,
            summary: String::new(),
            details: Vec::new(),
            keys: Map::new(),
        }
    }

    pub fn add_error(&mut self, error: Error) {
        self.report = std::mem::take(&mut self.report).into_iter().chain(error.into_report()).collect();
        self.status = self.status.max(Status::of(&self.report));
    }
}

/// Writes to standard output without panicking when that is closed or full.
pub struct Printer {
    out: anstream::Stdout,
    failure: Option<std::io::Error>,
}

impl Printer {
    pub fn new() -> Self {
        Self { out: anstream::stdout(), failure: None }
    }

    pub fn line(&mut self, text: &str) {
        if self.failure.is_none() {
            self.failure = writeln!(self.out, "{text}").and_then(|()| self.out.flush()).err();
        }
    }

    /// Reports an error that belongs to no file.
    pub fn failure(&mut self, error: Error) -> Status {
        let report = error.into_report();
        self.line(&report.render(true));
        Status::of(&report)
    }

    pub fn verdict(&mut self, verdict: Verdict, as_json: bool) -> Status {
        let Verdict { file, report, status, summary, details, mut keys } = verdict;
        let (file, ok) = (file.to_string_lossy(), status == Status::Success);
        if as_json {
            keys.extend(
                [("file", json!(file)), ("ok", json!(ok)), ("findings", json!(report.findings()))]
                    .map(|(key, value)| (key.to_owned(), value)),
            );
            self.line(&escape_controls(&Value::Object(keys).to_string(), |c| format!("\\u{:04x}", u32::from(c))));
            return status;
        }
        if !report.findings().is_empty() {
            self.line(&format!("{}\n", report.render(true)));
        }
        let count = |severity| report.findings().iter().filter(|finding| finding.severity() == severity).count();
        let counts = [(count(Severity::Error), "error"), (count(Severity::Warning), "warning")];
        let mut parts: Vec<_> = counts
            .into_iter()
            .filter(|&(count, _)| count > 0)
            .map(|(count, noun)| counted(count as u64, noun))
            .collect();
        parts.extend(Some(summary).filter(|summary| !summary.is_empty()));
        let badge = if ok && report.has(FindingKind::NotExplored) { "\x1b[1;33mincomplete\x1b[0m" } else { badge(ok) };
        self.line(&format!("{badge}  {}: {}", plain(&file), parts.join("; ")));
        details.iter().for_each(|detail| self.line(&format!("    {}", plain(detail))));
        status
    }

    /// A reader that has gone away is no fault of anybody; any other lost output is.
    pub fn finish(self, status: Status) -> Status {
        match self.failure.filter(|error| error.kind() != ErrorKind::BrokenPipe) {
            Some(error) => {
                let _ = writeln!(std::io::stderr(), "error[invalid]: cannot write to standard output: {error}");
                status.max(Status::Invalid)
            }
            None => status,
        }
    }
}

/// The stream drops the colours when it is no terminal.
pub fn badge(ok: bool) -> &'static str {
    if ok { "\x1b[1;32mok\x1b[0m" } else { "\x1b[1;31mfailed\x1b[0m" }
}

pub fn counted(count: u64, noun: &str) -> String {
    let plural = if noun.ends_with("ch") { "es" } else { "s" };
    format!("{count} {noun}{}", if count == 1 { "" } else { plural })
}

fn plain(text: &str) -> String {
    escape_controls(text, |c| c.escape_default().to_string())
}

fn escape_controls(text: &str, escape: impl Fn(char) -> String) -> String {
    text.chars().fold(String::new(), |mut out, c| {
        if c.is_control() {
            out += &escape(c)
        } else {
            out.push(c)
        }
        out
    })
}
