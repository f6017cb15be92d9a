//! The root causes of a hang, from a snapshot that knows nothing of programs, streams or kernels.
//!
//! Each blocked thread has a need, which other threads would meet. A root cause is a need that nobody
//! will meet, one whose provider sleeps, or a cycle of needs. All other threads are only stuck behind one.

mod causes;
mod counters;
mod explain;
mod tally;

use self::causes::Causes;
pub(super) use self::counters::{CounterNeeds, need_key};
pub(super) use self::tally::{Counted, Tally};
use crate::analysis::Ending;
use crate::ir::{PerThread, ThreadIdx, WaitPhrases};
use crate::report::{Finding, FindingKind, Report, Site};

pub(crate) enum Standing {
    Finished,
    Asleep { until_ms: u64 },
    Blocked { need: usize },
}

pub(crate) struct ThreadView {
    /// As a message names it.
    pub name: String,
    pub standing: Standing,
    /// Where it is blocked or asleep, or where it ended.
    pub site: Site,
}

pub(crate) struct Need {
    pub phrases: &'static WaitPhrases,
    /// What is waited for: `notify 0`.
    pub what: String,
    pub waiters: Vec<ThreadIdx>,
    /// Threads that have the operation still ahead of them, and where.
    pub providers: Vec<(ThreadIdx, Site)>,
    /// The last time that each thread provided it, for a notify.
    pub provided: Vec<(ThreadIdx, Site)>,
    /// Threads that should provide it and never will, each with the last time it did.
    pub defaulters: Vec<(ThreadIdx, Option<Site>)>,
    /// Why it is not met, where no thread can be named.
    pub otherwise: String,
    pub notes: Vec<String>,
    /// More lines to point at, and better help than that of `phrases`, where it is not met.
    pub labels: Vec<(Site, String)>,
    pub help: Option<&'static str>,
    /// The records and waits of a notify, where they are known.
    pub tally: Option<Tally>,
    pub has_fixed_timeout: bool,
}

impl Need {
    pub(crate) fn new(phrases: &'static WaitPhrases, what: String, waiters: Vec<ThreadIdx>) -> Self {
        let (providers, provided, defaulters, otherwise, notes, labels, help, tally, has_fixed_timeout) =
            Default::default();
        Self {
            phrases,
            what,
            waiters,
            providers,
            provided,
            defaulters,
            otherwise,
            notes,
            labels,
            help,
            tally,
            has_fixed_timeout,
        }
    }
}

/// The machine at rest.
pub(crate) struct Snapshot {
    pub threads: PerThread<ThreadView>,
    pub needs: Vec<Need>,
    /// What a thread without further operations has done: `finished`, `returned`.
    pub ended: &'static str,
    /// `thread`, `core`.
    pub noun: &'static str,
}

impl Snapshot {
    /// One finding for each root cause of the ending.
    pub(crate) fn findings(&self, ending: &Ending) -> Report {
        let causes = Causes::of(self);
        match ending {
            Ending::AtRest => {
                let deadlock = |(root, &stuck)| self.explain(FindingKind::Deadlock, root, stuck);
                causes.roots.iter().zip(&causes.stuck).map(deadlock).collect()
            }
            Ending::TimedOut(waits) => {
                // Of each root cause's threads, one that is part of it speaks, if any is.
                let mut waits = waits.clone();
                let root_of = |thread| causes.root_of[self.need_of(thread)];
                waits.sort_by_key(|&(thread, _)| (root_of(thread), !causes.is_direct[self.need_of(thread)]));
                waits.dedup_by_key(|&mut (thread, _)| root_of(thread));
                waits.into_iter().map(|wait| self.timeout(&causes, wait)).collect()
            }
        }
    }

    /// A finding for every one of the waits, however many share a cause.
    pub(crate) fn timeout_of_each(&self, waits: &[(ThreadIdx, u32)]) -> Vec<Finding> {
        let causes = Causes::of(self);
        waits.iter().map(|&wait| self.timeout(&causes, wait)).collect()
    }

    fn timeout(&self, causes: &Causes, (thread, ms): (ThreadIdx, u32)) -> Finding {
        let (view, need) = (&self.threads[thread], self.need_of(thread));
        let (root, is_direct) = (causes.root_of[need], causes.is_direct[need]);
        let mut finding =
            self.explain(FindingKind::Timeout, &causes.roots[root], causes.stuck[root] - usize::from(!is_direct));
        if is_direct {
            finding.message = format!("{} timed out after {ms} ms: {}", view.name, finding.message);
            return finding;
        }
        finding.message += &format!("; so {} timed out after {ms} ms waiting for {}", view.name, self.needs[need].what);
        finding.at(view.site.clone(), format!("{} timed out here", view.name))
    }

    fn need_of(&self, blocked: ThreadIdx) -> usize {
        match self.threads[blocked].standing {
            Standing::Blocked { need } => need,
            Standing::Finished | Standing::Asleep { .. } => {
                unreachable!("only a blocked thread times out or is in a cycle")
            }
        }
    }
}
