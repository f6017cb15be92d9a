//! Finds the faults of every interleaving without running any.

use crate::analysis::{Walked, draw_timeline, trace_events, walk};
use crate::exec::validate_kernel;
use crate::ir::Program;
use crate::report::{Error, Finding, FindingKind, Report, Result};

/// What [`check`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use = "the faults are in the report"]
pub struct Checked {
    /// The faults of all interleavings. No finding means that none has one. For a kernel that holds for these
    /// inputs, and for every order of cores and lanes that makes the same accesses.
    pub report: Report,
    /// False where something was not looked at. A `not-explored` or an `invalid` finding then says what.
    pub explored: bool,
    /// The program that the picture shows, and its own findings. A kernel has none.
    pictured: Option<(Program, Report)>,
}

/// Finds every hang, lost record and race that any interleaving of the program has. Needs no GPU.
///
/// It computes no values, so a program's `expect` lines are not judged.
///
/// A kernel is only validated, with a `not-explored` warning: [`Device::check`](crate::Device::check) runs it.
///
/// ```
/// use coresync::{FindingKind, Program};
///
/// let mut builder = Program::builder();
/// let mailbox = builder.buffer_with("mailbox", &[0u32; 8]);
/// let result = builder.buffer::<u32>("result", 8);
/// let (producer, consumer) = (builder.thread("producer", 0), builder.thread("consumer", 1));
/// builder.on(producer).record(consumer, 0).fill(mailbox, 7); // the wrong way round
/// builder.on(consumer).wait(0, 0).copy(result, mailbox);
/// assert!(coresync::check(&builder.build()?).report.has(FindingKind::Race));
/// # Ok::<(), coresync::Error>(())
/// ```
pub fn check(program: &Program) -> Checked {
    if let Some(kernel) = &program.0.kernel {
        let validated = validate_kernel(&program.0.declarations, kernel);
        let cause = "it was only validated, with no device; `Device::check` runs it";
        return validated.map_or_else(
            |error| Checked::of_a_kernel(error.into_report()),
            |warnings| Checked::not_run(warnings, cause),
        );
    }
    let Walked { findings, is_complete, .. } = walk(&program.0, &mut |_| {});
    let report = Report::from_iter(findings);
    Checked { report: report.clone(), explored: is_complete, pictured: Some((program.clone(), report)) }
}

impl Checked {
    /// The result of exploring several programs, of which the picture shows one.
    pub(crate) fn of_several(report: Report, pictured: (Program, Report)) -> Self {
        Self { explored: !report.has(FindingKind::NotExplored), report, pictured: Some(pictured) }
    }

    pub(super) fn of_a_kernel(report: Report) -> Self {
        let explored = !report.has(FindingKind::NotExplored) && !report.has(FindingKind::Invalid);
        Self { report, explored, pictured: None }
    }

    fn not_run(warnings: impl IntoIterator<Item = Finding>, cause: &str) -> Self {
        let message = format!("the kernel's races and hangs were not looked for: {cause}");
        Self::of_a_kernel(warnings.into_iter().chain([Finding::new(FindingKind::NotExplored, message)]).collect())
    }

    /// Takes the check of a kernel that did not run, and gives `error` as the cause in its `not-explored` warning.
    ///
    /// That is for an adapter that is missing, too small or lacks a feature. Any other error is returned.
    pub fn not_run_because(self, error: Error) -> Result<Self> {
        match error {
            _ if !self.is_ok() => Ok(self),
            Error::NoAdapter(_) | Error::Unsupported(_) | Error::TooLarge { .. } | Error::OutOfMemory(_) => {
                let warnings = self.report.into_iter().filter(|finding| finding.kind() != FindingKind::NotExplored);
                Ok(Self::not_run(warnings, &error.to_string()))
            }
            error => Err(error),
        }
    }

    /// Whether there is no error. There may be warnings.
    pub fn is_ok(&self) -> bool {
        self.report.is_ok()
    }

    /// Draws an SVG picture: a lane for each thread, arrows from records to waits, barriers, and the
    /// findings. A large program is cut down to the threads and steps that matter.
    pub fn timeline(&self) -> Result<String> {
        let (program, findings) = self.pictured("timeline")?;
        Ok(draw_timeline(&program.0, findings))
    }

    /// The whole program as JSON in Chrome's trace event format, for [Perfetto](https://ui.perfetto.dev): a track
    /// for each thread, flows from signals to waits, barriers, and the findings.
    ///
    /// The text is made as it is displayed, so `write!` sends a large trace to a file without holding it.
    ///
    /// ```
    /// let program = coresync::formats::sync::parse("hang.sync", "thread a notifies 1\nwait 0", &[])?;
    /// let json = coresync::check(&program).trace()?.to_string();
    /// assert!(json.contains("traceEvents") && json.contains("deadlock"));
    /// # Ok::<(), coresync::Error>(())
    /// ```
    pub fn trace(&self) -> Result<impl std::fmt::Display + '_> {
        let (program, findings) = self.pictured("trace")?;
        Ok(trace_events(&program.0, findings))
    }

    fn pictured(&self, what: &str) -> Result<&(Program, Report)> {
        let Some(pictured) = &self.pictured else {
            return Err(Error::invalid(format!("a kernel has no {what}, since its waits depend on its data")));
        };
        if !self.explored && self.report.has(FindingKind::Invalid) {
            return Err(Error::invalid(format!("there is no {what}, since the check did not get to the end")));
        }
        Ok(pictured)
    }
}
