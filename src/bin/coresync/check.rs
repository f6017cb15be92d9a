//! `coresync check`.

use std::path::Path;

use coresync::formats::{npy, write_whole};
use coresync::{Checked, Device, Error, Launch, Program, Result};

use crate::arguments::Check;
use crate::destination;
use crate::input::{self, Input};
use crate::output::{Printer, Status, Verdict, counted};

pub fn check(arguments: &Check, printer: &mut Printer) -> Status {
    let (mut highest, mut device) = (Status::Success, None);
    for file in &arguments.files {
        let verdict =
            check_file(arguments, file, &mut device).unwrap_or_else(|error| Verdict::new(file, error.into_report()));
        highest = highest.max(printer.verdict(verdict, arguments.json));
    }
    highest
}

fn check_file<'a>(arguments: &Check, file: &'a Path, device: &mut Option<Device>) -> Result<Verdict<'a>> {
    let alone = arguments.files.len() == 1;
    if arguments.timeline.is_some() && !alone {
        return Err(Error::invalid("--timeline draws one file, but several are given"));
    }
    let input = input::read(file, &arguments.reading, alone)?;
    let takes_inputs = alone && input.kernel_file().is_some();
    if !takes_inputs && !arguments.inputs.is_empty() {
        return Err(Error::invalid("--input is for one kernel: no other verdict depends on the buffers' values"));
    }
    let sources: Vec<_> = [file].into_iter().chain(input.kernel_file()).collect();
    destination::allow("--timeline", arguments.timeline.as_deref().as_slice(), &sources)?;
    let (checked, summary) = match input {
        Input::Program(program) if program.is_kernel() => {
            let checked = match check_kernel(arguments, &program, device) {
                Ok(checked) => checked,
                Err(error) => {
                    let mut verdict = Verdict::new(file, error.into_report());
                    verdict.keys.insert("explored".to_owned(), false.into());
                    return Ok(verdict);
                }
            };
            let extent = match checked.explored {
                true => "these inputs, in every order of cores and lanes that makes the same accesses",
                false => "not all was explored",
            };
            (checked, format!("{}, {extent}", counted(program.thread_count() as u64, "core")))
        }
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

/// `device` is opened for the first kernel, and kept for the rest.
fn check_kernel(arguments: &Check, program: &Program, device: &mut Option<Device>) -> Result<Checked> {
    for (name, _) in &arguments.inputs {
        program.element_type(name)?;
    }
    let opened = device.take().map_or_else(Device::open, Ok);
    let mut prepared = match opened.and_then(|opened| device.insert(opened).prepare(program)) {
        Ok(prepared) => prepared,
        Err(error) => return coresync::check(program).not_run_because(error),
    };
    for (name, path) in &arguments.inputs {
        npy::read_input(&mut prepared, name, path)?;
    }
    let checked = prepared.check_with(Launch::new().deadline(arguments.deadline));
    if checked.is_err() {
        // Dropping them would wait for a dispatch that may never end.
        std::mem::forget((prepared, device.take()));
    }
    checked
}
