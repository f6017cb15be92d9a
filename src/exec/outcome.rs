//! What a launch reports.

use std::time::Duration;

use crate::gpu::Handoff;
use crate::report::{Finding, FindingKind, Report, named_enum};
use crate::source::Place;
use crate::wording::listed;

named_enum! {
    /// What a thread was doing when its launch ended.
    ThreadState as "thread state" {
        /// It ran to its end.
        Finished = "finished",
        /// It could still run; the launch was stopped.
        Running = "running",
        /// It was waiting for a notify or a counter.
        Waiting = "waiting",
        /// It was waiting at a barrier.
        AtBarrier = "at-barrier",
        /// It was in a delay.
        Asleep = "asleep",
    }
}

/// One thread, or one core of a kernel, at the end of a launch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ThreadStatus {
    /// Its name.
    pub name: String,
    /// What it was doing.
    pub state: ThreadState,
    /// The operations that it completed; for a core, its barriers, records and waits.
    pub position: u64,
    pub(crate) place: Option<Place>,
}

impl ThreadStatus {
    /// The source line at which it stands, unless it has finished.
    pub fn line(&self) -> Option<u32> {
        self.place.as_ref().map(Place::line)
    }
}

/// The counters of a launch.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Stats {
    /// The mode that was used; never `Auto`. A kernel in the lean form always has `NextDispatch`.
    pub handoff: Handoff,
    /// The workgroups that took part.
    pub workgroups: u32,
    /// The dispatches submitted.
    pub dispatches: u64,
    /// The operations that all threads completed.
    pub operations: u64,
    /// The device clock at the end.
    pub device_clock_ms: u64,
    /// Real time from the first submit to the final status.
    pub run_time: Duration,
    /// The part of that in which the device had work, by its timestamps. Only [on request](crate::Launch::timestamps).
    pub device_time: Option<Duration>,
}

/// The result of a launch, whether or not the program was at fault.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use = "a hang or a wrong result shows only in the outcome's report"]
pub struct Outcome {
    /// What went wrong, if anything.
    pub report: Report,
    /// Every thread, in the order of declaration.
    pub threads: Vec<ThreadStatus>,
    /// The counters.
    pub stats: Stats,
}

impl Outcome {
    /// Whether every thread finished and nothing went wrong.
    pub fn is_ok(&self) -> bool {
        self.report.is_ok()
    }

    /// Whether it was stopped before it had finished or hung: its rounds ran out, its deadline passed, or it was
    /// interrupted. It then has a `device` finding.
    pub fn is_suspended(&self) -> bool {
        self.report.has(FindingKind::Device) && !self.is_finished()
    }

    /// Whether every thread ran to its end.
    pub fn is_finished(&self) -> bool {
        self.threads.iter().all(|thread| thread.state == ThreadState::Finished)
    }
}

/// Says where threads stand: for each line and state the first place, and a sentence.
pub(crate) fn whereabouts(threads: &[ThreadStatus]) -> Vec<(Option<Place>, String)> {
    let mut sorted: Vec<_> = threads.iter().collect();
    sorted.sort_by_cached_key(|thread| (thread.line(), thread.state));
    let alike = sorted.chunk_by(|a, b| (a.line(), a.state) == (b.line(), b.state));
    let describe = |group: &[&ThreadStatus]| {
        let names = listed(group.iter().map(|thread| &thread.name));
        let text = match group {
            [only] => format!("{names}: {}, at operation {}", only.state, only.position),
            _ => format!("{names}: {}", group[0].state),
        };
        (group[0].place.clone(), text)
    };
    alike.map(describe).collect()
}

/// The finding of a launch that was stopped for `reason`.
pub(crate) fn stopped(reason: &str, threads: &[ThreadStatus]) -> Finding {
    let unfinished = threads.iter().filter(|thread| thread.state != ThreadState::Finished).count();
    let message = format!("{reason} with {unfinished} of {} threads unfinished", threads.len());
    whereabouts(threads).into_iter().fold(Finding::new(FindingKind::Device, message), |finding, (place, text)| {
        match place {
            Some(_) => finding.at(place, text),
            None => finding.note(text),
        }
    })
}
