//! Standard output and the exit status.

use std::io::{ErrorKind, Write};
use std::path::Path;

use coresync::{Error, Finding, FindingKind, Report, Severity};
use serde_json::{Map, Value, json};

use crate::arguments::Format;
use crate::input;
use crate::sweep::Values;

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

/// All that is said of one file, with one set of values.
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

    pub fn verdict(&mut self, verdict: Verdict, values: &Values, format: Format) -> Status {
        let status = verdict.status;
        match format {
            Format::Json => self.line(&json_line(verdict, values)),
            Format::Text => {
                if !verdict.report.findings().is_empty() {
                    self.line(&format!("{}\n", verdict.report.render(true)));
                }
                self.line(&closing_lines(&verdict, values));
            }
            Format::Short => {
                verdict.report.findings().iter().for_each(|finding| self.line(&short(finding, verdict.file, values)));
                // Standard output is for a tool that reads every line as a finding.
                let _ = writeln!(anstream::stderr(), "{}", closing_lines(&verdict, values));
            }
        }
        status
    }

    /// Ends the text of a sweep, whose failures may have scrolled away.
    pub fn tally(&mut self, file: &Path, results: &[(Values, Status)], format: Format) {
        const SHOWN: usize = 8;
        let failures = results.iter().filter(|(_, status)| *status != Status::Success);
        let failed: Vec<_> = failures.filter_map(|(values, _)| values.label.as_deref()).collect();
        if format == Format::Text && results.len() > 1 && !failed.is_empty() {
            let (shown, hidden) = failed.split_at(failed.len().min(SHOWN));
            let more = if hidden.is_empty() { String::new() } else { format!(" and {} more", hidden.len()) };
            let (file, count, all, shown) = (input::name(file), failed.len(), results.len(), shown.join(", "));
            self.line(&format!("\n{}", plain(&format!("{file}: {count} of {all} failed, with {shown}{more}"))));
        }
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

fn json_line(Verdict { file, report, status, mut keys, .. }: Verdict, values: &Values) -> String {
    keys.insert("file".to_owned(), file.to_string_lossy().into());
    keys.insert("ok".to_owned(), (status == Status::Success).into());
    keys.insert("findings".to_owned(), json!(report.findings()));
    if !values.constants.is_empty() {
        let set = values
            .constants
            .iter()
            .map(|(name, value)| (name.clone(), value.as_integer().map_or_else(|| value.to_f64().into(), Value::from)));
        keys.insert("set".to_owned(), Value::Object(set.collect()));
    }
    escape_controls(&Value::Object(keys).to_string(), |c| format!("\\u{:04x}", u32::from(c)))
}

/// A finding with no line of its own stands at the start of its file, so that every line has the same form.
fn short(finding: &Finding, file: &Path, values: &Values) -> String {
    let place = match finding.labels().first() {
        Some(label) => format!("{}:{}:{}", label.file(), label.line(), label.column()),
        None => format!("{}:1:1", input::name(file)),
    };
    plain(&format!("{place}: {}: {}{}", finding.kind(), finding.message(), swept(values)))
}

fn closing_lines(Verdict { file, report, status, summary, details, .. }: &Verdict, values: &Values) -> String {
    let count = |severity| report.findings().iter().filter(|finding| finding.severity() == severity).count();
    let counts = [(count(Severity::Error), "error"), (count(Severity::Warning), "warning")];
    let mut parts: Vec<_> =
        counts.into_iter().filter(|&(count, _)| count > 0).map(|(count, noun)| counted(count as u64, noun)).collect();
    parts.extend(Some(summary.clone()).filter(|summary| !summary.is_empty()));
    let ok = *status == Status::Success;
    let badge = if ok && report.has(FindingKind::NotExplored) { "\x1b[1;33mincomplete\x1b[0m" } else { badge(ok) };
    let first = format!("{badge}  {}: {}", plain(&(input::name(file) + &swept(values))), parts.join("; "));
    details.iter().fold(first, |lines, detail| format!("{lines}\n    {}", plain(detail)))
}

fn swept(values: &Values) -> String {
    values.label.as_ref().map_or(String::new(), |label| format!(" [{label}]"))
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
        // The others turn the direction of the text.
        if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            out += &escape(c)
        } else {
            out.push(c)
        }
        out
    })
}
