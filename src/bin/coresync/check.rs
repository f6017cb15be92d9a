//! `coresync check`.

use std::path::Path;

use coresync::formats::{npy, write_displayed, write_whole};
use coresync::{Checked, Device, Error, Launch, Program, Result};

use crate::arguments::Check;
use crate::destination;
use crate::input::{self, File, Input};
use crate::output::{Printer, Status, Verdict, counted};
use crate::sweep::{Sweep, Values};

pub fn check(arguments: &Check, printer: &mut Printer) -> Status {
    let format = arguments.printing.format();
    let (mut highest, mut device) = (Status::Success, None);
    for path in &arguments.files {
        let refusal = |error: Error| Verdict::new(path, error.into_report());
        let (file, sweep) = match open(arguments, path) {
            Ok(opened) => opened,
            Err(error) => {
                highest = highest.max(printer.verdict(refusal(error), &Values::default(), format));
                continue;
            }
        };
        let mut results = Vec::new();
        for values in sweep.combinations() {
            let verdict = check_file(arguments, &file, &values, &mut device).unwrap_or_else(refusal);
            let status = printer.verdict(verdict, &values, format);
            highest = highest.max(status);
            results.push((values, status));
        }
        printer.tally(path, &results, format);
    }
    highest
}

/// The files to write, each with its flag.
fn outputs(arguments: &Check) -> Vec<(&'static str, &Path)> {
    let flags = [("--timeline", &arguments.timeline), ("--trace", &arguments.trace)];
    flags.into_iter().filter_map(|(flag, path)| Some((flag, path.as_deref()?))).collect()
}

/// Refuses, once, what is wrong whatever the values are.
fn open<'a>(arguments: &Check, path: &'a Path) -> Result<(File<'a>, Sweep)> {
    let (alone, sweep) = (arguments.files.len() == 1, Sweep::new(&arguments.reading.constants)?);
    for (flag, _) in outputs(arguments) {
        if !alone {
            return Err(Error::invalid(format!("{flag} draws one file, but several are given")));
        }
        sweep.allow_output(flag)?;
    }
    if input::is_standard(path) && arguments.files.iter().filter(|path| input::is_standard(path)).count() > 1 {
        return Err(Error::invalid("`-` is given twice, but standard input can be read only once"));
    }
    let file = File::open(path, &arguments.reading, alone)?;
    // A schedule has no constants, so among other files it is checked once.
    let sweep = if file.is_schedule { Sweep::new(&[])? } else { sweep };
    Ok((file, sweep))
}

fn check_file<'a>(
    arguments: &Check,
    file: &File<'a>,
    values: &Values,
    device: &mut Option<Device>,
) -> Result<Verdict<'a>> {
    let input = file.read(values)?;
    let takes_inputs = arguments.files.len() == 1 && input.kernel_file().is_some();
    if !takes_inputs && !arguments.inputs.is_empty() {
        return Err(Error::invalid("--input is for one kernel: no other verdict depends on the buffers' values"));
    }
    let arrays = arguments.inputs.iter().map(|(_, path)| path.as_path());
    let sources: Vec<_> = arrays.chain([file.location()]).chain(input.kernel_file()).collect();
    destination::allow(&outputs(arguments), &sources)?;
    let has_expectations = matches!(&input, Input::Program(program) if program.has_expectations());
    let (mut root, mut covered) = (None, None);
    let (checked, summary) = match input {
        Input::Program(program) if program.is_kernel() => {
            let checked = match check_kernel(arguments, &program, device) {
                Ok(checked) => checked,
                Err(error) => {
                    let mut verdict = Verdict::new(file.path, error.into_report());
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
            let checked = schedule.check(call)?;
            root = schedule.root(call)?;
            (checked, covered.insert(schedule.describe_check(call)?).clone())
        }
    };
    let mut verdict = Verdict::new(file.path, checked.report.clone());
    verdict.summary = summary;
    verdict.keys.insert("explored".to_owned(), checked.explored.into());
    verdict.keys.extend(root.map(|root| ("root".to_owned(), root.into())));
    verdict.keys.extend(covered.map(|covered| ("covered".to_owned(), covered.into())));
    if has_expectations {
        verdict.summary += "; `expect` lines were not judged (`run` does that)";
        verdict.keys.insert("expect_judged".to_owned(), false.into());
    }
    if arguments.deny_warnings && !verdict.report.findings().is_empty() {
        verdict.status = verdict.status.max(Status::ProgramAtFault);
    }
    let timeline = arguments.timeline.as_ref().map(|path| write_whole(path, checked.timeline()?.as_bytes()));
    let trace = arguments.trace.as_ref().map(|path| write_displayed(path, checked.trace()?));
    [timeline, trace].into_iter().flatten().filter_map(Result::err).for_each(|error| verdict.add_error(error));
    Ok(verdict)
}

/// `device` is opened for the first kernel, and kept for the rest.
fn check_kernel(arguments: &Check, program: &Program, device: &mut Option<Device>) -> Result<Checked> {
    for (name, _) in &arguments.inputs {
        program.element_type(name)?;
    }
    let opened = device.take().map_or_else(|| arguments.opening.open(), Ok);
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
