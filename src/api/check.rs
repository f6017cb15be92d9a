//! Finds the faults of every schedule without running any.
//!
//! Programs have no control flow that depends on data. If every record is ordered after the wait that
//! takes the record before it, the k-th record meets the k-th wait in every schedule, so one walk with
//! vector clocks decides hangs and races for all of them. Where that fails, the finding is `lost-record`.

use crate::analysis::{Event, Trace, walk};
use crate::exec::validate_kernel;
use crate::ir::Program;
use crate::report::{Error, Report, Result};

/// What [`check`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use = "the faults are in the report"]
pub struct Checked {
    /// The faults of all schedules. No finding means that none has one.
    pub report: Report,
    /// False for a kernel, which is only validated: its waits depend on its data.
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
    let report = match &program.0.kernel {
        Some(kernel) => {
            validate_kernel(&program.0.declarations, kernel).map_or_else(Error::into_report, |()| Report::default())
        }
        None => walk(&program.0, &mut |_| {}).into_iter().collect(),
    };
    Checked::new(report.clone(), program.clone(), report)
}

impl Checked {
    pub(crate) fn new(report: Report, pictured: Program, its_findings: Report) -> Self {
        Self { report, explored: !pictured.is_kernel(), pictured: (pictured, its_findings) }
    }

    /// Whether there is no error. There may be warnings.
    pub fn is_ok(&self) -> bool {
        self.report.is_ok()
    }

    /// Draws an SVG picture: a lane for each thread, arrows from records to waits, barriers, and the
    /// findings. A large program is cut down to the threads and steps that matter.
    pub fn timeline(&self) -> Result<String> {
        if !self.explored {
            return Err(Error::invalid("a kernel has no timeline, since its waits depend on its data"));
        }
        let (program, findings) = &self.pictured;
        let mut trace = Trace::new(&program.0);
        walk(&program.0, &mut |event| match event {
            Event::Ran { thread } => trace.run(thread, None),
            Event::Took { thread, record } => trace.run(thread, Some(record)),
            Event::Met { members } => trace.meet(members),
        });
        Ok(trace.draw(findings))
    }
}
