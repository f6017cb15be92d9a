//! Finds the faults of every interleaving without running any.

use crate::analysis::{Walked, draw_timeline, walk};
use crate::exec::validate_kernel;
use crate::ir::Program;
use crate::report::{Error, Report, Result};

/// What [`check`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use = "the faults are in the report"]
pub struct Checked {
    /// The faults of all interleavings. No finding means that none has one.
    pub report: Report,
    /// False for a kernel, which is only validated: its waits depend on its data. False too where the
    /// check stopped at a limit, which an `invalid` finding then names.
    pub explored: bool,
    /// The program that the picture shows, and its own findings.
    pictured: (Program, Report),
}

/// Finds every hang, lost record and race that any interleaving of the program has. Needs no GPU.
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
    let Walked { findings, is_complete } = match &program.0.kernel {
        Some(kernel) => {
            let validated = validate_kernel(&program.0.declarations, kernel);
            Walked {
                findings: validated.unwrap_or_else(|error| error.into_report().into_iter().collect()),
                is_complete: false,
            }
        }
        None => walk(&program.0, &mut |_| {}),
    };
    let report = Report::from_iter(findings);
    Checked { report: report.clone(), explored: is_complete, pictured: (program.clone(), report) }
}

impl Checked {
    /// The result of exploring several programs in full, of which the picture shows one.
    pub(crate) fn of_several(report: Report, pictured: (Program, Report)) -> Self {
        Self { report, explored: true, pictured }
    }

    /// Whether there is no error. There may be warnings.
    pub fn is_ok(&self) -> bool {
        self.report.is_ok()
    }

    /// Draws an SVG picture: a lane for each thread, arrows from records to waits, barriers, and the
    /// findings. A large program is cut down to the threads and steps that matter.
    pub fn timeline(&self) -> Result<String> {
        let (program, findings) = &self.pictured;
        if program.is_kernel() {
            return Err(Error::invalid("a kernel has no timeline, since its waits depend on its data"));
        }
        if !self.explored {
            return Err(Error::invalid("there is no timeline, since the check stopped at a limit"));
        }
        Ok(draw_timeline(&program.0, findings))
    }
}
