//! The whole program in Chrome's trace event format, which Perfetto opens.
//!
//! An operation is a slice (`X`) on its thread's track. A flow is a start (`s`) and a finish (`f`), each of which
//! belongs to the slice around its time. A finding is an instant (`i`) within each operation that it points at.

use std::fmt::{self, Display, Formatter, Write};

use super::caption::Caption;
use super::steps::{State, Steps};
use super::title;
use super::waits::Waits;
use crate::ir::{OpId, ThreadIdx};
use crate::report::{Finding, Report};

/// Microseconds in a step, and the times of things within it. They differ, so that no viewer has a tie to break.
const STEP: usize = 1000;
const FLOW_START: usize = 200;
const FLOW_FINISH: usize = 400;
const FINDING: usize = 600;
const SLICE_END: usize = 900;

pub(super) struct TraceEvents<'a> {
    pub steps: Steps<'a>,
    pub report: &'a Report,
}

impl Display for TraceEvents<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let (steps, threads) = (&self.steps, &self.steps.model.declarations.threads);
        // Perfetto takes a thread with the number of its process for the main one.
        let pid = threads.len() + 1;
        let last_step = threads.keys().map(|thread| steps.next_step(thread)).max().unwrap_or(0);
        let name = Text(title(steps.model));
        writeln!(out, r#"{{"displayTimeUnit":"ms","otherData":{{"axis":"1 ms is one logical step"}},"traceEvents":["#)?;
        write!(out, r#"{{"ph":"M","pid":{pid},"name":"process_name","args":{{"name":{name}}}}}"#)?;

        let (mut writer, waits) = (Writer { out, steps, pid, last_step, flows: 0 }, Waits::of(steps));
        for (thread, operations) in steps.model.operations.iter_enumerated() {
            writer.track(thread)?;
            for at in (0..operations.len()).map(|position| OpId::new(thread, position)) {
                writer.slice(at)?;
                if let Some(from) = steps.released_by(at).filter(|&from| from != at) {
                    writer.flow(if steps.signal(at).is_some() { "signal" } else { "barrier" }, from, at)?;
                }
                // A flow cannot go back in time, so this one starts at the wait.
                if let Some(&provider) = waits.providers(at).first() {
                    writer.flow("waits for", at, provider)?;
                }
            }
        }
        (1..).zip(self.report.findings()).try_for_each(|(number, finding)| writer.finding(number, finding))?;
        out.write_str("\n]}\n")
    }
}

struct Writer<'a, 'f> {
    out: &'a mut Formatter<'f>,
    steps: &'a Steps<'a>,
    pid: usize,
    /// The step after all that completed. Blocked operations last until then, and those not run come later.
    last_step: usize,
    flows: u64,
}

impl Writer<'_, '_> {
    fn event(&mut self, phase: char, thread: ThreadIdx, rest: fmt::Arguments) -> fmt::Result {
        let (pid, tid) = (self.pid, usize::from(thread) + 1);
        write!(self.out, ",\n{{\"ph\":\"{phase}\",\"pid\":{pid},\"tid\":{tid},{rest}}}")
    }

    /// The start of an operation's last step.
    fn time(&self, at: OpId) -> usize {
        STEP * match at.position.checked_sub(self.steps.stop(at.thread).position) {
            Some(beyond) => self.last_step + beyond as usize,
            None => self.steps.step(at),
        }
    }

    fn track(&mut self, thread: ThreadIdx) -> fmt::Result {
        let (name, index) = (Text(&self.steps.model.declarations.threads[thread].name), usize::from(thread));
        self.event('M', thread, format_args!(r#""name":"thread_name","args":{{"name":{name}}}"#))?;
        self.event('M', thread, format_args!(r#""name":"thread_sort_index","args":{{"sort_index":{index}}}"#))
    }

    /// It starts when its thread reaches it, so a long wait is a long slice.
    fn slice(&mut self, at: OpId) -> fmt::Result {
        let caption = Caption::of(self.steps, at);
        let start = at.position.checked_sub(1).map_or(0, |position| self.time(OpId { position, ..at }) + STEP);
        let length = self.time(at) + SLICE_END - start;
        let name = caption.remark.map_or_else(|| caption.phrase(), |remark| format!("{} ({remark})", caption.phrase()));
        let class = match self.steps.state(at) {
            State::Done => caption.class,
            State::Blocked => "blocked",
            State::NotRun => "not-run",
        };
        let mut args = format!(r#""position":{}"#, at.position);
        if let Some(place) = &caption.place {
            write!(args, r#","line":{}"#, place.line())?;
            // A program that was read from a file has its name once, on the process.
            if self.steps.model.declarations.source.is_none() {
                write!(args, r#","file":{}"#, Text(place.file()))?;
            }
        }
        let name = Text(&name);
        let rest = format!(r#""ts":{start},"dur":{length},"cat":"{class}","name":{name},"args":{{{args}}}"#);
        self.event('X', at.thread, format_args!("{rest}"))
    }

    fn flow(&mut self, name: &str, from: OpId, to: OpId) -> fmt::Result {
        self.flows += 1;
        let (id, start, finish) = (self.flows, self.time(from) + FLOW_START, self.time(to) + FLOW_FINISH);
        self.event('s', from.thread, format_args!(r#""ts":{start},"cat":"flow","name":"{name}","id":{id}"#))?;
        self.event('f', to.thread, format_args!(r#""ts":{finish},"cat":"flow","name":"{name}","id":{id},"bp":"e""#))
    }

    fn finding(&mut self, number: usize, finding: &Finding) -> fmt::Result {
        let (kind, severity, message) = (finding.kind(), finding.severity().name(), Text(finding.message()));
        let mut about = format!(r#""cat":"finding","name":"{kind}","args":{{"finding":{number},"#);
        write!(about, r#""severity":"{severity}","message":{message},"lines":{:?}"#, finding.lines())?;
        if let Some(help) = finding.help() {
            write!(about, r#","help":{}"#, Text(help))?;
        }
        about.push('}');
        let marked = self.steps.marked_by(finding);
        if marked.is_empty() {
            // It is about the program as a whole, so it goes on the process.
            return self.event('i', 0.into(), format_args!(r#""ts":{},"s":"p",{about}"#, self.last_step * STEP));
        }
        marked.into_iter().try_for_each(|at| {
            self.event('i', at.thread, format_args!(r#""ts":{},"s":"t",{about}"#, self.time(at) + FINDING))
        })
    }
}

/// A JSON string.
struct Text<'a>(&'a str);

impl Display for Text<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_char('"')?;
        for c in self.0.chars() {
            match c {
                '"' | '\\' => write!(out, "\\{c}")?,
                _ if c.is_control() => write!(out, "\\u{:04x}", u32::from(c))?,
                _ => out.write_char(c)?,
            }
        }
        out.write_char('"')
    }
}
