//! `coresync check`.

use std::path::Path;

use coresync::formats::write_whole;
use coresync::{Error, Result};

use crate::arguments::Check;
use crate::destination;
use crate::input::{self, Input};
use crate::output::{Printer, Status, Verdict, counted};

pub fn check(arguments: &Check, printer: &mut Printer) -> Status {
    let mut highest = Status::Success;
    for file in &arguments.files {
        let verdict = check_file(arguments, file).unwrap_or_else(|error| Verdict::new(file, error.into_report()));
        highest = highest.max(printer.verdict(verdict, arguments.json));
    }
    highest
}

fn check_file<'a>(arguments: &Check, file: &'a Path) -> Result<Verdict<'a>> {
    let alone = arguments.files.len() == 1;
    if arguments.timeline.is_some() && !alone {
        return Err(Error::invalid("--timeline draws one file, but several are given"));
    }
    let input = input::read(file, &arguments.reading, alone)?;
    let sources: Vec<_> = [file].into_iter().chain(input.kernel_file()).collect();
    destination::allow("--timeline", arguments.timeline.as_deref().as_slice(), &sources)?;
    let (checked, summary) = match input {
        Input::Program(program) if program.is_kernel() => (
            coresync::check(&program),
            "the kernel is only validated, not explored: use `run` to find its hangs".to_owned(),
        ),
        Input::Program(program) => {
            let (threads, operations) =
                (counted(program.thread_count() as u64, "thread"), counted(program.operation_count(), "operation"));
            let checked = coresync::check(&program);
            let extent = if checked.explored { "every interleaving" } else { "not checked to the end" };
            (checked, format!("{threads}, {operations}, {extent}"))
        }
        Input::Schedule(schedule) => {
            let call = arguments.reading.call();
            (schedule.check(call)?, schedule.describe_check(call)?)
        }
    };
    let mut verdict = Verdict::new(file, checked.report.clone());
    verdict.summary = summary;
    verdict.keys.insert("explored".to_owned(), checked.explored.into());
    if arguments.deny_warnings && !verdict.report.findings().is_empty() {
        verdict.status = verdict.status.max(Status::ProgramAtFault);
    }
    if let Some(Err(error)) = arguments.timeline.as_ref().map(|path| write_whole(path, checked.timeline()?.as_bytes()))
    {
        verdict.add_error(error);
    }
    Ok(verdict)
}
