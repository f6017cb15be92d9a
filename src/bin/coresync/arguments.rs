//! The flags. Their doc comments are the help text.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};
use coresync::formats::msccl::{Call, Placement, Runtime};
use coresync::{Adapter, Device, DeviceOptions, ElementType, Handoff, Operator};

use crate::sweep::Setting;

/// Runs and checks notify and barrier programs on any GPU.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 no error; 1 the program is at fault; 2 invalid input or usage; 3 the device."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

/// How the device is opened.
#[derive(Args)]
pub struct Opening {
    /// Use this adapter: its number in `coresync devices`, or a part of its description
    #[arg(long, value_name = "NAME", help_heading = "Device")]
    adapter: Option<String>,
    /// Take so many workgroups to run at once, instead of measuring it
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..), help_heading = "Device")]
    pub resident: Option<u32>,
    /// Let no workgroup wait for another within a dispatch
    #[arg(long, help_heading = "Device")]
    no_polling: bool,
}

impl Opening {
    pub fn open(&self) -> coresync::Result<Device> {
        let options = DeviceOptions::new();
        let options = match &self.adapter {
            Some(choice) => options.adapter(&Adapter::find(choice)?),
            None => options,
        };
        let options = self.resident.map_or(options.clone(), |count| options.resident(count));
        Device::open_with(&if self.no_polling { options.polling(false) } else { options })
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a .sync program, an MSCCL .xml schedule or an MSCCL++ .json plan on the GPU
    Run(Run),
    /// Find every hang, lost record and race that any interleaving has; only a kernel needs a GPU
    Check(Check),
    /// Print the WGSL that a kernel is rewritten into; it needs no GPU
    Expand(Expand),
    /// List the adapters, which --adapter chooses among
    Devices,
    /// Stress messages, barriers and kernels on this GPU, and print a report for a bug
    Selftest(Opening),
}

#[derive(Args)]
pub struct Run {
    /// A .sync program, an MSCCL .xml schedule or an MSCCL++ .json plan; - is standard input
    pub file: PathBuf,
    #[command(flatten)]
    pub printing: Printing,
    /// Use at most this many workgroups for a program's threads
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub workgroups: Option<u32>,
    /// When a signal from another workgroup counts: auto, same-dispatch or next-dispatch
    #[arg(long, value_name = "MODE", default_value = "auto")]
    pub handoff: Handoff,
    /// Take a buffer's initial values from a NumPy file
    #[arg(long = "input", value_name = "NAME=F.npy", value_parser = named_file)]
    pub inputs: Vec<(String, PathBuf)>,
    /// Write a buffer to a NumPy file at the end
    #[arg(long = "output", value_name = "NAME=F.npy", value_parser = named_file)]
    pub outputs: Vec<(String, PathBuf)>,
    /// Launch N times from the initial values, until one fails, and report the median time
    #[arg(long, value_name = "N", default_value = "1", value_parser = value_parser!(u32).range(1..))]
    pub repeat: u32,
    /// Shuffle the order in which threads or cores start, anew for each repeat
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Stop after this much real time, with each thread's position
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub deadline: Option<Duration>,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub opening: Opening,
}

#[derive(Args)]
pub struct Check {
    /// .sync programs, MSCCL .xml schedules and MSCCL++ .json plans; - is standard input
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub printing: Printing,
    /// Fail on warnings too
    #[arg(long)]
    pub deny_warnings: bool,
    /// Draw a close-up of the findings, with the threads and signals around them
    #[arg(long, value_name = "F.svg")]
    pub timeline: Option<PathBuf>,
    /// Write the whole program as a trace, to open in ui.perfetto.dev
    #[arg(long, value_name = "F.json")]
    pub trace: Option<PathBuf>,
    /// Take a buffer's initial values from a NumPy file
    #[arg(long = "input", value_name = "NAME=F.npy", value_parser = named_file, help_heading = "Kernels")]
    pub inputs: Vec<(String, PathBuf)>,
    /// Stop a kernel after this much real time, with what was found so far
    #[arg(long, value_name = "SECONDS", default_value = "120", value_parser = seconds, help_heading = "Kernels")]
    pub deadline: Duration,
    #[command(flatten)]
    pub reading: Reading,
    #[command(flatten)]
    pub opening: Opening,
}

#[derive(Args)]
pub struct Expand {
    /// A .wgsl kernel, or a .sync file that names one; - is WGSL on standard input
    pub file: PathBuf,
    /// same-dispatch gives the general form; otherwise a kernel with no notifies gets the lean one
    #[arg(long, value_name = "MODE", default_value = "next-dispatch")]
    pub handoff: Handoff,
    /// Set an override of the kernel, or a `const` of the .sync file
    #[arg(long = "set", value_name = "NAME=N", value_parser = Setting::parse)]
    pub constants: Vec<Setting>,
    /// Choose among several compute entry points
    #[arg(long, value_name = "NAME")]
    pub entry: Option<String>,
    /// Give each core this many notifies
    #[arg(long, value_name = "N")]
    pub notifies: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// Findings with their source lines
    Text,
    /// A line for each finding: file:line:column: kind: message
    Short,
    /// One JSON object on a line for each result, and nothing else
    Json,
}

/// How results are printed.
#[derive(Args)]
pub struct Printing {
    /// How to print the results
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

impl Printing {
    pub fn format(&self) -> Format {
        if self.json { Format::Json } else { self.format }
    }
}

/// How a file becomes a program.
#[derive(Args)]
pub struct Reading {
    /// Override a `const` of a .sync file with an integer or a float, or sweep it: N=2..17 (17 excluded) or N=2,4,8
    #[arg(long = "set", value_name = "NAME=N", value_parser = Setting::parse)]
    pub constants: Vec<Setting>,
    /// The size of the larger buffer, such as 4K or 16M
    #[arg(long, value_name = "BYTES", value_parser = bytes, help_heading = "Schedules")]
    size: Option<u64>,
    /// The element type: f32 (default), f16, bf16, i32, u32, i8 or u8
    #[arg(long, value_name = "TYPE", help_heading = "Schedules")]
    dtype: Option<ElementType>,
    /// The operator: sum (default), prod, max or min
    #[arg(long, value_name = "OPERATOR", help_heading = "Schedules")]
    op: Option<Operator>,
    /// The input and the output share memory
    #[arg(long, conflicts_with = "out_of_place", help_heading = "Schedules")]
    in_place: bool,
    /// The input and the output are separate
    #[arg(long, help_heading = "Schedules")]
    out_of_place: bool,
    /// Take this runtime's slot sizes, and refuse what it would not load: msccl or rccl
    #[arg(long, value_name = "NAME", help_heading = "Schedules")]
    runtime: Option<Runtime>,
    /// The root of a reduce or a broadcast; by default, any rank for which it is right
    #[arg(long, value_name = "RANK", help_heading = "Schedules")]
    root: Option<u32>,
}

impl Reading {
    pub fn has_schedule_flags(&self) -> bool {
        self.size.is_some()
            || self.dtype.is_some()
            || self.op.is_some()
            || self.in_place
            || self.out_of_place
            || self.runtime.is_some()
            || self.root.is_some()
    }

    pub fn call(&self) -> Call {
        let placement = [(self.in_place, Placement::InPlace), (self.out_of_place, Placement::OutOfPlace)];
        let placement = placement.into_iter().find_map(|(asked, placement)| asked.then_some(placement));
        let call = Call::new();
        let call = self.size.map_or(call, |size| call.size(size));
        let call = self.dtype.map_or(call, |dtype| call.element_type(dtype));
        let call = self.op.map_or(call, |op| call.operator(op));
        let call = self.runtime.map_or(call, |runtime| call.runtime(runtime));
        let call = self.root.map_or(call, |root| call.root(root));
        placement.map_or(call, |placement| call.placement(placement))
    }
}

fn named_file(text: &str) -> Result<(String, PathBuf), String> {
    let (name, path) = text.split_once('=').filter(|(_, path)| !path.is_empty()).ok_or("expected NAME=F.npy")?;
    if path == "-" {
        return Err(
            "`-` is standard input, which only a program is read from; for a file of that name write ./-".into()
        );
    }
    Ok((name.to_owned(), path.into()))
}

fn seconds(text: &str) -> Result<Duration, String> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or_else(|| "expected a positive number of seconds".to_owned())
}

fn bytes(text: &str) -> Result<u64, String> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let shift = match &*unit.trim().to_ascii_uppercase() {
        "" | "B" => Some(0),
        "K" | "KB" | "KIB" => Some(10),
        "M" | "MB" | "MIB" => Some(20),
        "G" | "GB" | "GIB" => Some(30),
        _ => None,
    };
    let bytes = digits.parse::<u64>().ok().zip(shift).and_then(|(count, shift)| count.checked_mul(1 << shift));
    bytes.ok_or_else(|| "expected a whole number of bytes below 2^64, with K, M or G for powers of 1024".to_owned())
}
