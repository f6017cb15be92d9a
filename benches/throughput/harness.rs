//! Timing, and the closing table.

use std::cell::Cell;
use std::time::{Duration, Instant};

use coresync::formats::sync;
use coresync::{Device, Launch, Options, Outcome, Prepared, Program};

const TIME_FOR_A_SIDE: Duration = Duration::from_millis(700);
const FEWEST_SAMPLES: usize = 7;
/// Timestamps cost time of their own, so they are taken in further samples.
const STAMPED_SAMPLES: usize = 3;

thread_local! {
    static WANTS_TIMESTAMPS: Cell<bool> = const { Cell::new(false) };
    /// The device's seconds within the work that is being timed, and its share of the last that was.
    static DEVICE_SECONDS: Cell<Option<f64>> = const { Cell::new(None) };
    static DEVICE_SHARE: Cell<Option<f64>> = const { Cell::new(None) };
}

pub fn wants_timestamps() -> bool {
    WANTS_TIMESTAMPS.get()
}

pub fn add_device_time(time: Duration) {
    DEVICE_SECONDS.set(Some(DEVICE_SECONDS.get().unwrap_or(0.0) + time.as_secs_f64()));
}

/// Calls `start` with `launch`, and with timestamps if this sample takes them. It must succeed.
pub fn launched(launch: Launch, start: impl FnOnce(Launch) -> coresync::Result<Outcome>) -> Outcome {
    let outcome = start(if wants_timestamps() { launch.timestamps() } else { launch }).unwrap();
    assert!(outcome.is_ok(), "{}", outcome.report);
    outcome.stats.device_time.into_iter().for_each(add_device_time);
    outcome
}

pub fn timed(work: impl FnOnce()) -> f64 {
    DEVICE_SECONDS.set(None);
    let started = Instant::now();
    work();
    let seconds = started.elapsed().as_secs_f64();
    DEVICE_SHARE.set(DEVICE_SECONDS.get().map(|device| device / seconds));
    seconds
}

/// The seconds that one side takes.
#[derive(Clone, Copy)]
pub struct Figure {
    pub median: f64,
    /// Half the distance between the quartiles, as a part of the median.
    spread: f64,
    on_the_device: Option<f64>,
}

impl std::fmt::Display for Figure {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} ± {:.0}%", duration(self.median), self.spread * 100.0)
    }
}

fn quartiles(mut samples: Vec<f64>) -> Option<[f64; 3]> {
    samples.sort_by(f64::total_cmp);
    (!samples.is_empty()).then(|| [1, 2, 3].map(|quarters| samples[samples.len() * quarters / 4]))
}

/// The sides take turns, so that a noisy moment hits all of them. Each returns its own seconds, and so can prepare
/// and verify outside them.
pub fn race<const N: usize>(mut sides: [&mut dyn FnMut() -> f64; N]) -> [Figure; N] {
    for side in &mut sides {
        side();
    }
    let (started, mut samples) = (Instant::now(), [(); N].map(|()| Vec::new()));
    while samples[0].len() < FEWEST_SAMPLES || started.elapsed() < TIME_FOR_A_SIDE * N as u32 {
        sides.iter_mut().zip(&mut samples).for_each(|(side, samples)| samples.push(side()));
    }
    WANTS_TIMESTAMPS.set(true);
    let figures = std::array::from_fn(|index| {
        let [low, median, high] = quartiles(std::mem::take(&mut samples[index])).unwrap();
        let stamped = (0..STAMPED_SAMPLES).map_while(|_| Some(sides[index]() * DEVICE_SHARE.take()?));
        let on_the_device = quartiles(stamped.collect()).map(|[_, median, _]| median);
        Figure { median, spread: (high - low) / 2.0 / median, on_the_device }
    });
    WANTS_TIMESTAMPS.set(false);
    figures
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
        let operations = self.prepared.program().operation_count();
        timed(|| {
            let stats = launched(launch, |launch| self.prepared.launch_with(launch)).stats;
            assert_eq!(stats.operations, operations);
            self.workgroups = stats.workgroups;
        })
    }
}

fn duration(seconds: f64) -> String {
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
    pub fn row(&mut self, work: &str, workgroups: u32, own: Figure, against: &str, theirs: Figure, ratio: Ratio) {
        let ratio = match ratio {
            Ratio::Speed => format!("{:.2}x speed", theirs.median / own.median),
            Ratio::Cost => format!("{:.2}x cost", own.median / theirs.median),
        };
        eprintln!("measured: {work}");
        let [ours, its] = [own, theirs].map(|figure| figure.on_the_device.map_or("-".to_owned(), duration));
        self.rows.push(format!("| {work} | {workgroups} | {own} | {against} | {theirs} | {ratio} | {ours} | {its} |"));
    }

    pub fn print(&self, device: &Device) {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        println!("\nOn {}, with {cores} CPU cores.", device.adapter());
        if !self.rows.is_empty() {
            println!("\n| Work | Workgroups | coresync | Against | Its time | Ratio | Ours on the device | Its |");
            println!("| --- | --: | --: | --- | --: | --: | --: | --: |\n{}", self.rows.join("\n"));
        }
    }
}
