//! Timing, and the closing table.

use std::time::{Duration, Instant};

use coresync::formats::sync;
use coresync::{Device, Launch, Options, Prepared, Program};

const TIME_FOR_A_SIDE: Duration = Duration::from_millis(700);
const FEWEST_SAMPLES: usize = 7;

pub fn timed(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

/// The median seconds of each side. The sides take turns, so that a noisy moment hits all of them. Each
/// returns its own time, and so can prepare and verify outside it.
pub fn race<const N: usize>(mut sides: [&mut dyn FnMut() -> f64; N]) -> [f64; N] {
    for side in &mut sides {
        side();
    }
    let (started, mut samples) = (Instant::now(), [(); N].map(|()| Vec::new()));
    while samples[0].len() < FEWEST_SAMPLES || started.elapsed() < TIME_FOR_A_SIDE * N as u32 {
        sides.iter_mut().zip(&mut samples).for_each(|(side, samples)| samples.push(side()));
    }
    samples.map(|mut samples| {
        samples.sort_by(f64::total_cmp);
        samples[samples.len() / 2]
    })
}

pub fn parse(text: &str) -> Program {
    sync::parse("bench.sync", text, &[]).unwrap_or_else(|error| panic!("{}", error.into_report()))
}

/// A prepared program, and the workgroups of its last launch.
pub struct Subject {
    pub prepared: Prepared,
    pub workgroups: u32,
}

impl Subject {
    pub fn new(device: &Device, program: &Program, options: Options) -> Self {
        Self { prepared: device.prepare_with(program, options).unwrap(), workgroups: 0 }
    }

    /// The whole call, diagnosis and all. Every operation must have run, and no record be left or lost.
    pub fn launch(&mut self, launch: Launch) -> f64 {
        let started = Instant::now();
        let outcome = self.prepared.launch_with(launch).unwrap();
        let seconds = started.elapsed().as_secs_f64();
        assert!(outcome.is_ok(), "{}", outcome.report);
        assert_eq!(outcome.stats.operations, self.prepared.program().operation_count());
        self.workgroups = outcome.stats.workgroups;
        seconds
    }
}

pub fn duration(seconds: f64) -> String {
    match seconds {
        ..1e-3 => format!("{:.2} us", seconds * 1e6),
        _ => format!("{:.2} ms", seconds * 1e3),
    }
}

/// How a row compares the two sides.
#[derive(Clone, Copy)]
pub enum Ratio {
    /// As a multiple of the other side's speed.
    Speed,
    /// As a multiple of its cost.
    Cost,
}

#[derive(Default)]
pub struct Table {
    rows: Vec<String>,
}

impl Table {
    pub fn row(&mut self, work: &str, workgroups: u32, seconds: f64, against: &str, theirs: f64, ratio: Ratio) {
        let ratio = match ratio {
            Ratio::Speed => format!("{:.2}x speed", theirs / seconds),
            Ratio::Cost => format!("{:.2}x cost", seconds / theirs),
        };
        eprintln!("measured: {work}");
        let (seconds, theirs) = (duration(seconds), duration(theirs));
        self.rows.push(format!("| {work} | {workgroups} | {seconds} | {against} | {theirs} | {ratio} |"));
    }

    pub fn print(&self, device: &Device) {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        println!("\nOn {}, with {cores} CPU cores.", device.adapter());
        if !self.rows.is_empty() {
            println!("\n| Work | Workgroups | coresync | Against | Its time | Ratio |");
            println!("| --- | --: | --: | --- | --: | --: |\n{}", self.rows.join("\n"));
        }
    }
}
