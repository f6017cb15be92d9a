//! Reads the cores' records at the end of a launch, and says what went wrong on which line.

use std::collections::BTreeMap;

use crate::analysis::{Need, NeedKind, Snapshot, Standing, ThreadView, lost_record, unpaired_record};
use crate::exec::{ThreadState, ThreadStatus, stopped, whereabouts};
use crate::gpu::{Halt, Launcher};
use crate::ir::{Profile, ThreadEngine};
use crate::report::{Error, Finding, FindingKind, Report, Result};
use crate::source::Place;
use crate::wgsl::layout::*;
use crate::wgsl::{Interface, core_words};
use crate::wording::{counted, listed};

pub(super) struct Cores<'a> {
    pub launcher: &'a Launcher,
    pub interface: &'a Interface,
    pub profile: Profile,
    pub count: u32,
}

fn name(core: u32) -> String {
    format!("core {core}")
}

impl Cores<'_> {
    fn record(&self, core: u32) -> u32 {
        CORES + core * core_words(self.interface.notifies)
    }

    fn word(&self, core: u32, offset: u32) -> u32 {
        self.launcher.word(self.record(core) + offset)
    }

    fn kind(&self, core: u32) -> u32 {
        self.word(core, CORE_STATE) & KIND_MASK
    }

    fn site(&self, core: u32) -> u32 {
        self.word(core, CORE_STATE) >> SITE_SHIFT
    }

    fn place(&self, site: u32) -> Option<Place> {
        self.interface.sites.get(site as usize)?.place.clone()
    }

    /// Word 0 of a notify is its state; 1 and 2 are the site and the core of its last record.
    fn notify(&self, core: u32, index: u32, word: u32) -> u32 {
        self.word(core, CORE_NOTIFIES + index * NOTIFY_WORDS + word)
    }

    fn status(&self, core: u32) -> ThreadStatus {
        let state = match self.kind(core) {
            RETURN => ThreadState::Finished,
            BARRIER => ThreadState::AtBarrier,
            WAIT if self.notify(core, self.word(core, CORE_A), 0) < NOTIFY_SET => ThreadState::Waiting,
            _ => ThreadState::Running,
        };
        let place = self.place(self.site(core)).filter(|_| state != ThreadState::Finished);
        ThreadStatus { name: name(core), state, position: self.word(core, CORE_CALLS).into(), place }
    }

    /// The findings, every core's status, and the device clock.
    pub(super) fn conclude(&self, halt: Halt) -> Result<(Report, Vec<ThreadStatus>, u64)> {
        let cores: Vec<_> = (0..self.count).map(|core| self.status(core)).collect();
        let mut findings: Vec<_> =
            (0..self.count).filter_map(|core| self.bad_call(core).or_else(|| self.divergence(core))).collect();
        let mut clock = 0;
        match halt {
            Halt::Stopped(reason) => findings.push(stopped(&reason, &cores)),
            // Whatever else has happened follows from these.
            Halt::Quiet if !findings.is_empty() => {}
            Halt::Quiet if cores.iter().all(|core| core.state == ThreadState::Finished) => {
                findings.extend(self.unpaired_records())
            }
            Halt::Quiet if cores.iter().any(|core| core.state == ThreadState::Running) => {
                return Err(Error::CutShort("the device went quiet although a core can run".to_owned()));
            }
            Halt::Quiet => {
                // A kernel has no delays, so every wait has begun at 0 ms.
                let timeouts: Vec<_> =
                    (0..self.count).filter_map(|core| Some((core as usize, self.timeout(core)?))).collect();
                clock = timeouts.iter().map(|&(_, ms)| ms).min().unwrap_or(0);
                let first: Vec<_> = timeouts.into_iter().filter(|&(_, ms)| ms == clock).collect();
                let snapshot = self.snapshot(&cores);
                findings.extend(if first.is_empty() { snapshot.deadlocks() } else { snapshot.timeouts(&first, true) });
            }
        }
        findings.extend((0..self.count).filter_map(|core| self.lost_record(core)));
        Ok((findings.into_iter().collect(), cores, clock.into()))
    }

    fn timeout(&self, core: u32) -> Option<u32> {
        let timeout = self.profile.allow_wait(ThreadEngine::AicpuTs, self.word(core, CORE_B)).ok()?;
        (self.kind(core) == WAIT && timeout > 0).then_some(timeout)
    }

    fn bad_call(&self, core: u32) -> Option<Finding> {
        let (a, b) = (self.word(core, CORE_A), self.word(core, CORE_B));
        let notifies = match self.interface.notifies {
            0 => "the cores have no notifies".to_owned(),
            count => format!("a core has {}, numbered 0 to {}", counted(count, "notify"), count - 1),
        };
        let message = match self.kind(core) {
            BAD_WAIT => format!("core {core} waits for notify {a}, which is out of range: {notifies}"),
            RECORD if a >= self.count => {
                format!("core {core} records on core {a}, which is out of range: the cores are 0 to {}", self.count - 1)
            }
            RECORD => format!("core {core} records notify {b}, which is out of range: {notifies}"),
            _ => return None,
        };
        Some(Finding::new(FindingKind::Invalid, message).at(self.place(self.site(core)), "the core stopped here"))
    }

    fn divergence(&self, core: u32) -> Option<Finding> {
        let site = Some(self.word(core, CORE_DIVERGED)).filter(|&site| site != 0)?;
        let message =
            format!("only some lanes of core {core} came to this call: they read different values from one address");
        let finding = Finding::new(FindingKind::Race, message).at(self.place(site), "called here");
        Some(finding.with_help(
            "something writes that value while the lanes read it; put a barrier between, or use `workgroupUniformLoad`",
        ))
    }

    fn lost_record(&self, core: u32) -> Option<Finding> {
        let site = Some(self.word(core, CORE_LOST)).filter(|&site| site != 0)?;
        let address = self.word(core, CORE_LOST + 1);
        let owner = address.checked_sub(CORES)? / core_words(self.interface.notifies);
        let index = (address - self.record(owner)).checked_sub(CORE_NOTIFIES)? / NOTIFY_WORDS;
        Some(lost_record(&name(core), &format!("notify {index}"), &name(owner), self.place(site).into(), true))
    }

    fn unpaired_records(&self) -> impl Iterator<Item = Finding> {
        let notifies = (0..self.count).flat_map(|core| (0..self.interface.notifies).map(move |index| (core, index)));
        notifies.filter(|&(core, index)| self.notify(core, index, 0) >= NOTIFY_SET).map(|(core, index)| {
            let site = self.place(self.notify(core, index, 1)).into();
            unpaired_record(&name(self.notify(core, index, 2)), &format!("notify {index}"), &name(core), site)
        })
    }

    /// Which core would record a notify depends on the kernel's data, so every wait for one is a root cause.
    fn snapshot(&self, cores: &[ThreadStatus]) -> Snapshot {
        let in_state = |state| (0..cores.len()).filter(move |&core| cores[core].state == state);
        // The barrier is one need. Waits for a notify are one for each site and index.
        let mut waiters: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for core in in_state(ThreadState::AtBarrier).chain(in_state(ThreadState::Waiting)) {
            let wait =
                (self.kind(core as u32) == WAIT).then(|| (self.site(core as u32), self.word(core as u32, CORE_A)));
            waiters.entry(wait).or_default().push(core);
        }
        let view = |(core, status): (usize, &ThreadStatus)| ThreadView {
            name: status.name.clone(),
            standing: Standing::Finished,
            site: self.place(self.site(core as u32)).into(),
        };
        let mut threads: Vec<_> = cores.iter().enumerate().map(view).collect();

        let otherwise = match listed(in_state(ThreadState::Finished).map(|core| &cores[core].name)) {
            returned if returned.is_empty() => "no core records it: all are waiting".to_owned(),
            returned => format!("no core records it: {returned} returned without doing so"),
        };
        let line = |place: Option<Place>| place.map_or(String::new(), |place| format!(" on line {}", place.line()));
        let everyone: Vec<_> =
            whereabouts(cores).into_iter().take(8).map(|(place, text)| text + &line(place)).collect();
        let mut needs = Vec::new();
        for (wait, waiters) in waiters {
            waiters.iter().for_each(|&core| threads[core].standing = Standing::Blocked { need: needs.len() });
            let (providers, defaulters, notes) = (Vec::new(), Vec::new(), Vec::new());
            let need = Need {
                kind: NeedKind::Arrival,
                what: "`core_barrier`".to_owned(),
                waiters,
                providers,
                defaulters,
                otherwise: otherwise.clone(),
                notes,
            };
            needs.push(match wait {
                Some((_, index)) => {
                    Need { kind: NeedKind::Record, what: format!("notify {index}"), notes: everyone.clone(), ..need }
                }
                None => Need {
                    providers: in_state(ThreadState::Waiting).map(|core| (core, None.into())).collect(),
                    defaulters: in_state(ThreadState::Finished).map(|core| (core, None)).collect(),
                    ..need
                },
            });
        }
        Snapshot { threads, needs, ended: "returned", noun: "core" }
    }
}
