//! `coresync run`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use coresync::formats::npy;
use coresync::{
    Comparison, Device, Error, FindingKind, Launch, LaunchProgress, Options, Outcome, Prepared, Program, Result,
    ThreadState,
};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use crate::arguments::Run;
use crate::destination;
use crate::differences;
use crate::input::{File, Input};
use crate::output::{Printer, Status, Verdict, counted};
use crate::sweep::{Sweep, Values};

/// A run shorter than this shows no progress.
const PATIENCE: Duration = Duration::from_millis(700);

const SHORT_OPERATIONS: u64 = 2_000;
const SPREAD_WORKGROUPS: u32 = 8;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn run(arguments: &Run, printer: &mut Printer) -> Status {
    let format = arguments.printing.format();
    let refusal = |error: Error| Verdict::new(&arguments.file, error.into_report());
    let (file, sweep) = match open(arguments) {
        Ok(opened) => opened,
        Err(error) => return printer.verdict(refusal(error), &Values::default(), format),
    };
    let (mut results, mut device) = (Vec::new(), None);
    for values in sweep.combinations() {
        if INTERRUPTED.load(Ordering::Relaxed) {
            let reason = format!("the sweep was interrupted after {} of {} results", results.len(), sweep.count());
            return printer.verdict(refusal(Error::CutShort(reason)), &values, format);
        }
        let verdict = execute(arguments, &file, &values, &mut device).unwrap_or_else(refusal);
        let status = printer.verdict(verdict, &values, format);
        results.push((values, status));
    }
    printer.tally(&arguments.file, &results, format);
    results.into_iter().map(|(_, status)| status).fold(Status::Success, Status::max)
}

/// Refuses, once, what is wrong whatever the values are.
fn open(arguments: &Run) -> Result<(File<'_>, Sweep)> {
    let sweep = Sweep::new(&arguments.reading.constants)?;
    if !arguments.outputs.is_empty() {
        sweep.allow_output("--output")?;
    }
    Ok((File::open(&arguments.file, &arguments.reading, true)?, sweep))
}

/// `kept` is opened for the first run of a sweep, and serves the rest.
fn execute<'a>(arguments: &'a Run, file: &File, values: &Values, kept: &mut Option<Device>) -> Result<Verdict<'a>> {
    let input = file.read(values)?;
    let arrays = arguments.inputs.iter().map(|(_, path)| path.as_path());
    let sources: Vec<_> = arrays.chain([file.location()]).chain(input.kernel_file()).collect();
    let outputs: Vec<_> = arguments.outputs.iter().map(|(_, path)| ("--output", path.as_path())).collect();
    destination::allow(&outputs, &sources)?;
    let mut open =
        || kept.take().map_or_else(|| arguments.opening.open(), Ok).inspect(|device| *kept = Some(device.clone()));
    let call = arguments.reading.call();
    let (program, schedule) = match input {
        Input::Program(program) => (program, None),
        Input::Schedule(_) if !arguments.inputs.is_empty() => {
            return Err(Error::invalid(
                "--input is for .sync files: a schedule is judged on inputs whose result is exact",
            ));
        }
        Input::Schedule(schedule) => match schedule.lower(call) {
            Err(error @ Error::TooLarge { .. }) => return Err(schedule.with_size_advice(error, &open()?, call)),
            lowered => (lowered?, Some(schedule)),
        },
    };
    let subject = schedule.as_ref().map(|schedule| schedule.describe(call)).transpose()?;
    let root = schedule.as_ref().map_or(Ok(None), |schedule| schedule.root(call))?;
    for (name, _) in arguments.inputs.iter().chain(&arguments.outputs) {
        program.element_type(name)?;
    }
    let device = open()?;
    let prepared = device.prepare_with(&program, options(arguments, &device, &program));
    let mut prepared = match &schedule {
        Some(schedule) => prepared.map_err(|error| schedule.with_size_advice(error, &device, call))?,
        None => prepared?,
    };
    for (name, path) in &arguments.inputs {
        npy::read_input(&mut prepared, name, path)?;
    }

    // A kernel's atomics may land in any order even with no seed.
    let compares = arguments.repeat > 1 && (program.is_kernel() || arguments.seed.is_some());
    let mut comparison = compares.then(|| Comparison::new(&prepared));
    let (outcome, times) = match launch_repeatedly(arguments, &mut prepared, comparison.as_mut()) {
        Ok(launched) => launched,
        Err(error) => {
            // Dropping them would wait for a dispatch that may never end.
            std::mem::forget((prepared, device, kept.take()));
            let mut verdict = Verdict::new(&arguments.file, error.into_report());
            differences::report(&mut verdict, comparison, arguments.seed);
            return Ok(verdict);
        }
    };
    let mut verdict = describe(arguments, &device, &program, outcome, times);
    verdict.details.splice(0..0, subject);
    verdict.keys.extend(root.map(|root| ("root".to_owned(), root.into())));
    differences::report(&mut verdict, comparison, arguments.seed);
    // After a hang the buffers are evidence; after a stop they are nothing in particular.
    if verdict.status <= Status::ProgramAtFault {
        for (name, path) in &arguments.outputs {
            match npy::write_output(&mut prepared, name, path) {
                Ok(()) => verdict.details.push(format!("wrote `{name}` to {}", path.display())),
                Err(error) => verdict.add_error(error),
            }
        }
    }
    Ok(verdict)
}

/// A software driver is fastest with one workgroup. A short program loses only milliseconds in more, and then signals
/// between them as it would on a GPU.
fn options(arguments: &Run, device: &Device, program: &Program) -> Options {
    let is_chosen = arguments.opening.resident.is_some()
        || std::env::var("CORESYNC_RESIDENT").is_ok_and(|count| !count.trim().is_empty());
    let is_spread = !is_chosen && device.adapter().is_software() && program.operation_count() <= SHORT_OPERATIONS;
    let options = Options::new().handoff(arguments.handoff);
    arguments.workgroups.or(is_spread.then_some(SPREAD_WORKGROUPS)).map_or(options, |most| options.workgroups(most))
}

/// The last outcome, which is the first to fail if any does, and the time of every launch.
fn launch_repeatedly(
    arguments: &Run,
    prepared: &mut Prepared,
    mut comparison: Option<&mut Comparison>,
) -> Result<(Outcome, Vec<Duration>)> {
    // Without a handler Ctrl-C still ends the process, only without the positions.
    let _ = ctrlc::set_handler(|| {
        if INTERRUPTED.swap(true, Ordering::Relaxed) {
            std::process::exit(130);
        }
    });
    let started = Instant::now();
    let (threads, operations) = (prepared.program().thread_count(), prepared.program().operation_count());
    let bar = ProgressBar::new(operations).with_finish(indicatif::ProgressFinish::AndClear);
    let template = if operations > 0 { "{bar:30} {human_pos}/{human_len}" } else { "{spinner} {human_pos}" };
    if let Ok(style) = ProgressStyle::with_template(&format!("{template} operations, {{msg}} [{{elapsed}}]")) {
        bar.set_style(style);
    }

    let mut times = Vec::new();
    loop {
        let repeat = times.len() as u64;
        let show = |progress: LaunchProgress| {
            if started.elapsed() > PATIENCE {
                bar.set_position(progress.operations);
                bar.set_message(format!(
                    "{}/{threads} finished, launch {}/{}",
                    progress.finished,
                    repeat + 1,
                    arguments.repeat
                ));
            }
        };
        let mut launch = Launch::new().stop_on(&INTERRUPTED).on_progress(&show);
        if let Some(seed) = arguments.seed {
            launch = launch.seed(seed.wrapping_add(repeat));
        }
        if let Some(deadline) = arguments.deadline {
            launch = launch.deadline(deadline.saturating_sub(started.elapsed()));
        }
        log::info!("launch {} of {}", repeat + 1, arguments.repeat);
        let mut outcome = prepared.launch_with(launch)?;
        times.push(outcome.stats.run_time);
        // A wrong result is worth comparing; the buffers of a launch that did not get to its end are not.
        if let Some(comparison) = &mut comparison
            && outcome.threads.iter().all(|thread| thread.state == ThreadState::Finished)
        {
            comparison.add(prepared)?;
        }
        if !outcome.is_ok() || times.len() == arguments.repeat as usize {
            return Ok((outcome, times));
        }
        // A short launch finishes before it looks at these.
        let late = arguments.deadline.is_some_and(|deadline| started.elapsed() >= deadline);
        if late || INTERRUPTED.load(Ordering::Relaxed) {
            let reason = if late { "the deadline passed" } else { "the run was interrupted" };
            let stopped = Error::CutShort(format!("{reason} after {} of {} launches", times.len(), arguments.repeat));
            outcome.report = stopped.into_report();
            return Ok((outcome, times));
        }
    }
}

fn describe<'a>(
    arguments: &'a Run,
    device: &Device,
    program: &Program,
    outcome: Outcome,
    mut times: Vec<Duration>,
) -> Verdict<'a> {
    let Outcome { report, threads, stats, .. } = outcome;
    let launches = times.len();
    times.sort_unstable();
    let run_ms = (times[(launches - 1) / 2] + times[launches / 2]).as_secs_f64() * 500.0;

    let mut verdict = Verdict::new(&arguments.file, report);
    let actors = counted(threads.len() as u64, if program.is_kernel() { "core" } else { "thread" });
    verdict.summary = format!("{actors}, {} in {run_ms:.2} ms", counted(stats.operations, "operation"));
    if launches > 1 {
        verdict.summary += &format!(" (median of {launches})");
    }
    if stats.device_clock_ms > 0 {
        verdict.summary += &format!(", device clock {} ms", stats.device_clock_ms);
    }
    let (workgroups, dispatches) =
        (counted(stats.workgroups.into(), "workgroup"), counted(stats.dispatches, "dispatch"));
    verdict.details.push(format!("on {}: {workgroups}, {}, {dispatches}", device.adapter(), stats.handoff));
    let seed = arguments.seed.map(|seed| seed.wrapping_add(launches as u64 - 1));
    if let Some(seed) = seed.filter(|_| !verdict.report.is_ok()) {
        verdict.details.push(format!("`--seed {seed}` starts in the same order"));
    }

    let stats = json!({
        "adapter": device.adapter().to_string(),
        "software": device.adapter().is_software(),
        "handoff": stats.handoff.name(),
        "workgroups": stats.workgroups,
        "dispatches": stats.dispatches,
        "operations": stats.operations,
        "device_clock_ms": stats.device_clock_ms,
        "run_ms": run_ms,
        "launches": launches,
    });
    verdict.keys.insert("stats".to_owned(), stats);
    if verdict.report.has(FindingKind::NotExplored) {
        verdict.keys.insert("explored".to_owned(), false.into());
    }
    if !verdict.report.is_ok() {
        let positions = threads.iter().map(|thread| {
            json!({"name": thread.name, "state": thread.state.name(), "position": thread.position, "line": thread.line()})
        });
        verdict.keys.insert("threads".to_owned(), positions.collect());
    }
    verdict
}
