//! Says, from the cores' records at the end of a launch, what went wrong on which line.

use std::collections::BTreeMap;

use super::records::{Records, Stop};
use crate::analysis::{Clock, Need, Snapshot, Stall, Standing, ThreadView, lost_record, unpaired_record};
use crate::exec::{ThreadState, ThreadStatus, stopped, whereabouts};
use crate::gpu::Halt;
use crate::ir::{Action, Blocker, NotifyId, PerThread, Phrases, Profile, ThreadEngine, ThreadIdx, WaitPhrases};
use crate::report::{Error, Finding, FindingKind, Report, Result, Severity, Site};
use crate::source::Place;
use crate::wording::{counted, listed};

pub(super) struct Conclusion {
    pub report: Report,
    pub cores: Vec<ThreadStatus>,
    pub device_clock_ms: u64,
}

pub(super) fn conclude(records: &Records, profile: Profile, halt: Halt) -> Result<Conclusion> {
    let cores: PerThread<_> = records.cores().map(|core| status(records, core)).collect();
    let own_fault = |core| bad_call(records, core).or_else(|| divergence(records, core));
    let mut findings: Vec<_> = records.cores().filter_map(own_fault).collect();
    let mut clock = Clock::default();
    match halt {
        Halt::Stopped(reason) => findings.push(stopped(&reason, &cores.raw)),
        // Whatever else has happened follows from these.
        Halt::Quiet if findings.iter().any(|finding| finding.severity() == Severity::Error) => {}
        Halt::Quiet if cores.iter().all(|core| core.state == ThreadState::Finished) => {
            findings.extend(unpaired_records(records));
        }
        Halt::Quiet if cores.iter().any(|core| core.state == ThreadState::Running) => {
            return Err(Error::CutShort("the device went quiet although a core can run".to_owned()));
        }
        Halt::Quiet => {
            let at_barrier = cores.iter().filter(|core| core.state == ThreadState::AtBarrier);
            records.semaphore().verify(at_barrier.count(), cores.len())?;
            records.cores().for_each(|core| clock.observe(core, 0, timed_wait(records, profile, core)));
            let Stall::End(ending) = clock.resolve_stall() else { unreachable!("a kernel has no delays") };
            findings.extend(snapshot(records, &cores).findings(&ending));
        }
    }
    findings.extend(records.cores().filter_map(|core| lost(records, core)));
    findings.extend(records.interface.warnings.iter().cloned());
    Ok(Conclusion { report: findings.into_iter().collect(), cores: cores.into(), device_clock_ms: clock.now_ms() })
}

fn name(core: ThreadIdx) -> String {
    format!("core {}", usize::from(core))
}

fn status(records: &Records, core: ThreadIdx) -> ThreadStatus {
    let state = match records.stop(core) {
        Stop::Returned => ThreadState::Finished,
        Stop::Barrier { ticket } if records.semaphore().holds(ticket) => ThreadState::AtBarrier,
        Stop::Wait { index, .. } if !records.is_set(NotifyId { owner: core, index }) => ThreadState::Waiting,
        Stop::Ready | Stop::Barrier { .. } | Stop::Wait { .. } | Stop::BadWait { .. } | Stop::BadRecord { .. } => {
            ThreadState::Running
        }
    };
    let place = records.place_of(records.site(core)).filter(|_| state != ThreadState::Finished);
    ThreadStatus { name: name(core), state, position: records.calls(core).into(), place }
}

fn timed_wait(records: &Records, profile: Profile, core: ThreadIdx) -> Option<Blocker> {
    let Stop::Wait { index, timeout_ms } = records.stop(core) else { return None };
    let timeout_ms = profile.allow_wait(ThreadEngine::AicpuTs, timeout_ms).ok()?;
    Action::Wait { notify: NotifyId { owner: core, index }, timeout_ms }.blocks_on()
}

fn bad_call(records: &Records, core: ThreadIdx) -> Option<Finding> {
    let notifies = || match records.interface.notifies {
        0 => "the cores have no notifies".to_owned(),
        count => format!("a core has {}, numbered 0 to {}", counted(count, "notify"), count - 1),
    };
    let (call, valid) = match records.stop(core) {
        Stop::BadWait { index } => (format!("waits for notify {index}"), notifies()),
        Stop::BadRecord { core, .. } if core >= records.count => {
            (format!("records on core {core}"), format!("the cores are 0 to {}", records.count - 1))
        }
        Stop::BadRecord { index, .. } => (format!("records notify {index}"), notifies()),
        Stop::Ready | Stop::Barrier { .. } | Stop::Wait { .. } | Stop::Returned => return None,
    };
    let finding = Finding::new(FindingKind::Invalid, format!("{} {call}, which is out of range: {valid}", name(core)));
    Some(finding.at(records.place_of(records.site(core)), "the core stopped here"))
}

fn divergence(records: &Records, core: ThreadIdx) -> Option<Finding> {
    let site = records.divergence(core)?;
    let message =
        format!("only some lanes of {} came to this call: they read different values from one address", name(core));
    // The detector reports any race behind this itself. Where it has none, the load was atomic.
    let kind = if records.interface.is_watched { FindingKind::NonUniformBarrier } else { FindingKind::Race };
    let finding = Finding::new(kind, message).at(records.place_of(site), "called here");
    Some(finding.with_help(
        "something writes that value while the lanes read it; put a barrier between, or use `workgroupUniformLoad`",
    ))
}

fn lost(records: &Records, core: ThreadIdx) -> Option<Finding> {
    let (site, NotifyId { owner, index }) = records.lost_record(core)?;
    Some(lost_record(&name(core), &format!("notify {index}"), &name(owner), records.place_of(site).into(), true))
}

fn unpaired_records(records: &Records) -> Report {
    let indices = 0..records.interface.notifies;
    let notifies = records.cores().flat_map(move |owner| indices.clone().map(move |index| NotifyId { owner, index }));
    let finding = |notify: NotifyId| {
        let (recorder, site) = records.last_record(notify);
        let (index, site) = (format!("notify {}", notify.index), records.place_of(site).into());
        unpaired_record(&Phrases::THREADS, &name(recorder), &index, &name(notify.owner), site)
    };
    notifies.filter(|&notify| records.is_set(notify)).map(finding).collect()
}

/// Which core would record a notify depends on the kernel's data, so every wait for one is a root cause.
fn snapshot(records: &Records, cores: &PerThread<ThreadStatus>) -> Snapshot {
    let in_state = |state| cores.keys().filter(move |&core| cores[core].state == state);
    let mut needs = Vec::new();
    let at_barrier: Vec<_> = in_state(ThreadState::AtBarrier).collect();
    if !at_barrier.is_empty() {
        needs.push(Need {
            providers: in_state(ThreadState::Waiting).map(|core| (core, Site::default())).collect(),
            defaulters: in_state(ThreadState::Finished).map(|core| (core, None)).collect(),
            ..Need::new(&WaitPhrases::BARRIER, "`core_barrier`".to_owned(), at_barrier)
        });
    }

    // Waits for a notify are one need for each site and index.
    let mut waiters: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for core in cores.keys() {
        if let Stop::Wait { index, .. } = records.stop(core) {
            waiters.entry((records.site(core), index)).or_default().push(core);
        }
    }
    let otherwise = match listed(in_state(ThreadState::Finished).map(|core| &cores[core].name)) {
        returned if returned.is_empty() => "no core records it: all are waiting".to_owned(),
        returned => format!("no core records it: {returned} returned without doing so"),
    };
    let line = |place: Option<Place>| place.map_or(String::new(), |place| format!(" on line {}", place.line()));
    let everyone: Vec<_> =
        whereabouts(&cores.raw).into_iter().take(8).map(|(place, text)| text + &line(place)).collect();
    needs.extend(waiters.into_iter().map(|((_, index), waiters)| Need {
        otherwise: otherwise.clone(),
        notes: everyone.clone(),
        ..Need::new(&Phrases::THREADS.wait, format!("notify {index}"), waiters)
    }));

    let view = |core| ThreadView {
        name: name(core),
        standing: Standing::Finished,
        site: records.place_of(records.site(core)).into(),
    };
    let mut threads: PerThread<_> = cores.keys().map(view).collect();
    for (index, need) in needs.iter().enumerate() {
        need.waiters.iter().for_each(|&core| threads[core].standing = Standing::Blocked { need: index });
    }
    Snapshot { threads, needs, ended: "returned", noun: "core" }
}
