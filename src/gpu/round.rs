//! The dispatches that a launch repeats, and what the status must say after so many of them.

use std::ops::Range;
use std::time::Duration;

use crate::report::{Error, Result};
use crate::wgsl::layout::*;

/// Dispatch numbers share a word with a notify's state, so they must not wrap.
const MOST_ROUNDS: u32 = u32::MAX - (1 << 16);

#[derive(Clone)]
pub(crate) struct Dispatch {
    pub pipeline: wgpu::ComputePipeline,
    pub groups: Vec<Group>,
    pub immediates: Vec<u8>,
    pub workgroups: Workgroups,
}

#[derive(Clone)]
pub(crate) struct Group {
    pub index: u32,
    pub group: wgpu::BindGroup,
    /// What takes its place in odd rounds.
    pub odd: Option<wgpu::BindGroup>,
    pub offsets: Vec<u32>,
}

impl Group {
    pub(crate) fn new(index: u32, group: wgpu::BindGroup) -> Self {
        Self { index, group, odd: None, offsets: Vec::new() }
    }
}

#[derive(Clone)]
pub(crate) enum Workgroups {
    Direct([u32; 3]),
    /// The device decides, and leaves the three numbers at this offset.
    Indirect(wgpu::Buffer, u64),
    /// Likewise, at one offset in even rounds and at another in odd ones.
    Alternating(wgpu::Buffer, [u64; 2]),
}

impl Dispatch {
    pub(crate) fn new(pipeline: wgpu::ComputePipeline, groups: Vec<Group>, workgroups: Workgroups) -> Self {
        Self { pipeline, groups, immediates: Vec::new(), workgroups }
    }

    /// `is_set_up` if the last dispatch of the pass was this one too.
    pub(crate) fn record(&self, pass: &mut wgpu::ComputePass, is_set_up: bool, tally: &mut Tally) {
        if !is_set_up {
            pass.set_pipeline(&self.pipeline);
            if !self.immediates.is_empty() {
                pass.set_immediates(0, &self.immediates);
            }
        }
        for Group { index, group, odd, offsets } in self.groups.iter().filter(|group| !is_set_up || group.odd.is_some())
        {
            pass.set_bind_group(*index, odd.as_ref().filter(|_| tally.rounds % 2 == 1).unwrap_or(group), offsets);
        }
        match &self.workgroups {
            &Workgroups::Direct([x, y, z]) => {
                pass.dispatch_workgroups(x, y, z);
                tally.marks = tally.marks.wrapping_add(x * y * z);
            }
            Workgroups::Indirect(sizes, offset) => pass.dispatch_workgroups_indirect(sizes, *offset),
            Workgroups::Alternating(sizes, offsets) => {
                pass.dispatch_workgroups_indirect(sizes, offsets[tally.rounds as usize % 2])
            }
        }
        tally.dispatches += 1;
    }
}

pub(crate) struct Round {
    pub dispatches: Vec<Dispatch>,
    pub weight: Weight,
    pub wipes: Vec<Wipe>,
}

/// Words of the state that are set to zero before a launch, and again at an interval.
pub(crate) struct Wipe {
    pub words: Range<u32>,
    pub every: Interval,
}

#[derive(Clone, Copy)]
pub(crate) enum Interval {
    Dispatch,
    Rounds(u32),
    Launch,
}

/// What is known of how long rounds take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Weight {
    /// All of them together do only as much as a few that use up their fuel.
    Light,
    /// Fuel bounds each.
    Bounded,
    /// A user's code between two waits may take any time, or never end.
    Unknown,
}

impl Weight {
    /// A watchdog times a whole submit, and the next rounds may be far heavier than the last. So a batch goes
    /// to the queue in several submits, and the host waits once for all of them.
    pub(crate) fn rounds_in_a_submit(self) -> u32 {
        match self {
            Self::Light => u32::MAX,
            Self::Bounded => 8,
            Self::Unknown => 4,
        }
    }
}

/// What the host has recorded for one launch.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    pub threads: u32,
    /// The state is that of `lean.wgsl`.
    pub is_lean: bool,
    pub rounds: u32,
    /// The completion marks that the direct dispatches must leave.
    marks: u32,
    pub dispatches: u64,
    pub device_time: Option<Duration>,
}

/// How far a launch has come.
pub(crate) struct Status {
    /// Modulo 2^32.
    pub operations: u32,
    /// In the lean form this is not known before the end, and is zero.
    pub finished: u32,
    /// Once every thread has finished or none can run: the rounds that had work.
    pub needed: Option<u32>,
}

impl Tally {
    pub(crate) fn new(threads: u32, is_lean: bool) -> Self {
        Self { threads, is_lean, ..Self::default() }
    }

    /// Reads the status `words` that all the rounds have left. Success is proved, not assumed: a watchdog or a loop
    /// limit ends work with no error.
    pub(crate) fn status(&self, words: &[u32]) -> Result<Status> {
        let word = |at: u32| words[at as usize];
        if word(CUT_SHORT) != 0 {
            return Err(Error::CutShort(
                "the driver ended a loop early, as Mesa 22's lavapipe does after 65,535 trips in one dispatch; \
                 do less between two waits, or use a newer driver"
                    .to_owned(),
            ));
        }
        if self.rounds > MOST_ROUNDS {
            return Err(Error::CutShort(format!("the launch passes the limit of {MOST_ROUNDS} dispatches")));
        }
        if self.is_lean {
            // The other cores' records are looked at when the launch is over.
            if !Self::is_after(self.rounds, word(LEAN_RECORDS + self.rounds % 2)) {
                return Err(Self::killed(1));
            }
            let ended = Some(word(LEAN_ENDED + self.rounds % 2)).filter(|&ended| ended != LEAN_GOING);
            let needed =
                ended.map(|ended| self.rounds - (self.rounds.wrapping_sub(ended) & u32::MAX >> LEAN_ROUND_SHIFT));
            let barriers = needed.map_or(self.rounds, |needed| needed.saturating_sub(1));
            return Ok(Status { operations: barriers.wrapping_mul(self.threads), finished: 0, needed });
        }
        let missing = self.marks.wrapping_add(word(SCHEDULED)).wrapping_sub(word(MARKS));
        if missing != 0 {
            return Err(Self::killed((missing as i32).unsigned_abs() as usize));
        }
        let (finished, busy_after) = (word(FINISHED), word(BUSY_AFTER));
        let needed = (finished == self.threads || busy_after < self.rounds).then(|| (busy_after + 1).min(self.rounds));
        Ok(Status { operations: word(OPERATIONS), finished, needed })
    }

    /// Whether a slot of a lean core's record was written by the round of this number, counted from 1.
    pub(crate) fn is_after(round: u32, slot: u32) -> bool {
        slot & !LEAN_SITE_MASK == round << LEAN_ROUND_SHIFT
    }

    pub(crate) fn killed(workgroups: usize) -> Error {
        let workgroups = crate::wording::counted(workgroups, "workgroup");
        Error::CutShort(format!("{workgroups} left no completion mark; a watchdog may have killed some"))
    }
}
