//! The root causes of a hang, from a snapshot that knows nothing of programs, streams or kernels.
//!
//! Each blocked thread has a need, which other threads would meet. A root cause is a need that nobody
//! will meet, one whose provider sleeps, or a cycle of needs. All other threads are only stuck behind one.

use std::collections::VecDeque;

use crate::report::{Finding, FindingKind, Site};
use crate::wording::{counted, listed};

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

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NeedKind {
    Record,
    Arrival,
    /// A message, a free slot or a dependency in a schedule.
    Step,
}

pub(crate) struct Need {
    pub kind: NeedKind,
    /// What is waited for: `notify 0`.
    pub what: String,
    pub waiters: Vec<usize>,
    /// Threads that have the operation still ahead of them, and where.
    pub providers: Vec<(usize, Site)>,
    /// Threads that should provide it and never will, each with the last time it did.
    pub defaulters: Vec<(usize, Option<Site>)>,
    /// Why it is not met, where no thread can be named.
    pub otherwise: String,
    pub notes: Vec<String>,
}

pub(crate) struct Snapshot {
    pub threads: Vec<ThreadView>,
    pub needs: Vec<Need>,
    /// What a thread without further operations has done: `finished`, `returned`.
    pub ended: &'static str,
    /// `thread`, `core`.
    pub noun: &'static str,
}

enum Root {
    Unmet(usize),
    Asleep {
        need: usize,
        sleeper: usize,
        until_ms: u64,
    },
    /// Each need with the provider, an index into its list, that is blocked on the next.
    Cycle(Vec<(usize, usize)>),
}

/// The most members of a cycle, or defaulters, that get a label.
const SHOWN: usize = 8;

impl Snapshot {
    /// A `deadlock` for every root cause.
    pub(crate) fn deadlocks(&self) -> Vec<Finding> {
        let (roots, root_of) = self.roots();
        let stuck = self.stuck_counts(&roots, &root_of);
        let explain = |(root, stuck)| self.explain(FindingKind::Deadlock, root, stuck);
        roots.iter().zip(stuck).map(explain).collect()
    }

    /// A `timeout` for these threads, each given with its timeout. With `once_for_each_cause`, only for
    /// one thread of each root cause: one that is part of it, if any is.
    pub(crate) fn timeouts(&self, timed_out: &[(usize, u32)], once_for_each_cause: bool) -> Vec<Finding> {
        let (roots, root_of) = self.roots();
        let stuck = self.stuck_counts(&roots, &root_of);
        let direct = Self::direct_needs(&roots, self.needs.len());
        let mut waits: Vec<_> =
            timed_out.iter().filter_map(|&(thread, ms)| Some((thread, ms, self.need_of(thread)?))).collect();
        if once_for_each_cause {
            waits.sort_by_key(|&(.., need)| (root_of[need], !direct[need]));
            waits.dedup_by_key(|&mut (.., need)| root_of[need]);
        }
        let finding = |(thread, ms, need): (usize, u32, usize)| {
            let (view, root) = (&self.threads[thread], root_of[need]);
            let mut finding =
                self.explain(FindingKind::Timeout, &roots[root], stuck[root] - usize::from(!direct[need]));
            if direct[need] {
                finding.message = format!("{} timed out after {ms} ms: {}", view.name, finding.message);
                return finding;
            }
            finding.message +=
                &format!("; so {} timed out after {ms} ms waiting for {}", view.name, self.needs[need].what);
            finding.at(view.site.clone(), format!("{} timed out here", view.name))
        };
        waits.into_iter().map(finding).collect()
    }

    fn need_of(&self, thread: usize) -> Option<usize> {
        match self.threads[thread].standing {
            Standing::Blocked { need } => Some(need),
            _ => None,
        }
    }

    /// The root causes, and for each need the nearest one.
    fn roots(&self) -> (Vec<Root>, Vec<usize>) {
        const NONE: usize = usize::MAX;
        let mut dependants = vec![Vec::new(); self.needs.len()];
        let mut roots = Vec::new();
        let mut root_of = vec![NONE; self.needs.len()];
        let mut queue = VecDeque::new();
        for (index, need) in self.needs.iter().enumerate() {
            let mut root = None;
            for &(provider, _) in &need.providers {
                match self.threads[provider].standing {
                    Standing::Blocked { need } => dependants[need].push(index),
                    Standing::Asleep { until_ms } => {
                        root.get_or_insert(Root::Asleep { need: index, sleeper: provider, until_ms });
                    }
                    Standing::Finished => root = Some(Root::Unmet(index)),
                }
            }
            if need.providers.is_empty() || !need.defaulters.is_empty() {
                root = Some(Root::Unmet(index));
            }
            if let Some(root) = root {
                root_of[index] = roots.len();
                roots.push(root);
                queue.push_back(index);
            }
        }

        let mut visited_at = vec![NONE; self.needs.len()];
        for start in 0..=self.needs.len() {
            while let Some(need) = queue.pop_front() {
                for &dependant in &dependants[need] {
                    if root_of[dependant] == NONE {
                        root_of[dependant] = root_of[need];
                        queue.push_back(dependant);
                    }
                }
            }
            if root_of.get(start) != Some(&NONE) {
                continue;
            }
            // Every provider of an unexplained need is blocked on another, so a walk must close.
            let mut path = Vec::new();
            let mut need = start;
            while visited_at[need] == NONE {
                visited_at[need] = path.len();
                let providers = &self.needs[need].providers;
                let other = providers.iter().position(|&(thread, _)| self.need_of(thread) != Some(need));
                let provider = other.unwrap_or(0);
                path.push((need, provider));
                need = self.need_of(providers[provider].0).unwrap_or(need);
            }
            let cycle = path.split_off(visited_at[need]);
            for &(need, _) in &cycle {
                root_of[need] = roots.len();
                queue.push_back(need);
            }
            roots.push(Root::Cycle(cycle));
        }
        (roots, root_of)
    }

    /// For each need, whether it is part of a root cause.
    fn direct_needs(roots: &[Root], needs: usize) -> Vec<bool> {
        let mut direct = vec![false; needs];
        for root in roots {
            match root {
                Root::Unmet(need) | Root::Asleep { need, .. } => direct[*need] = true,
                Root::Cycle(cycle) => cycle.iter().for_each(|&(need, _)| direct[need] = true),
            }
        }
        direct
    }

    fn stuck_counts(&self, roots: &[Root], root_of: &[usize]) -> Vec<usize> {
        let direct = Self::direct_needs(roots, self.needs.len());
        let mut stuck = vec![0; roots.len()];
        for (index, need) in self.needs.iter().enumerate().filter(|&(index, _)| !direct[index]) {
            stuck[root_of[index]] += need.waiters.len();
        }
        stuck
    }

    fn names(&self, threads: impl IntoIterator<Item = usize>) -> String {
        listed(threads.into_iter().map(|thread| &self.threads[thread].name))
    }

    /// `a and b wait at the barrier`.
    fn waiting(&self, need: &Need) -> String {
        let verb = if need.waiters.len() == 1 { "waits" } else { "wait" };
        let preposition = if need.kind == NeedKind::Arrival { "at" } else { "for" };
        format!("{} {verb} {preposition} {}", self.names(need.waiters.iter().copied()), need.what)
    }

    /// Labels each distinct line on which threads wait for the need.
    fn label_waiters(&self, mut finding: Finding, need: &Need) -> Finding {
        let mut lines: Vec<(Option<u32>, Vec<usize>)> = Vec::new();
        for &waiter in &need.waiters {
            let line = self.threads[waiter].site.place.as_ref().map(|place| place.line());
            match lines.iter().position(|(known, _)| *known == line) {
                Some(index) => lines[index].1.push(waiter),
                None if lines.len() < SHOWN => lines.push((line, vec![waiter])),
                None => {}
            }
        }
        for (_, waiters) in lines {
            let verb = if waiters.len() == 1 { "waits" } else { "wait" };
            let text = format!("{} {verb} here", self.names(waiters.iter().copied()));
            finding = finding.at(self.threads[waiters[0]].site.clone(), text);
        }
        finding.notes.extend(need.notes.iter().cloned());
        finding
    }

    fn explain(&self, kind: FindingKind, root: &Root, stuck: usize) -> Finding {
        let mut finding = match root {
            Root::Unmet(need) => self.explain_unmet(kind, &self.needs[*need]),
            &Root::Asleep { need, sleeper, until_ms } => {
                let (need, sleeper) = (&self.needs[need], &self.threads[sleeper]);
                let message =
                    format!("{}, but {} is still asleep, until {until_ms} ms", self.waiting(need), sleeper.name);
                self.label_waiters(Finding::new(kind, message), need)
                    .at(sleeper.site.clone(), format!("{} sleeps here", sleeper.name))
                    .with_help("raise the timeout, or make the peer earlier")
            }
            Root::Cycle(cycle) => self.explain_cycle(kind, cycle),
        };
        if stuck > 0 {
            let verb = if stuck == 1 { "is" } else { "are" };
            finding.message +=
                &format!(" ({} {verb} stuck behind this)", counted(stuck, &format!("more {}", self.noun)));
        }
        finding
    }

    fn explain_unmet(&self, kind: FindingKind, need: &Need) -> Finding {
        let recorded_before = need.defaulters.iter().any(|(_, last)| last.is_some());
        let (without, never, help) = match need.kind {
            NeedKind::Record => (
                if recorded_before { "without recording it again" } else { "without recording it" },
                "will not record it again",
                "every wait needs a record of its own: compare the counts, the thread and the index",
            ),
            NeedKind::Arrival => (
                "without arriving",
                "will never arrive",
                "every member must reach the same number of barriers with this group",
            ),
            NeedKind::Step => (
                "without providing it",
                "will never provide it",
                "pair every send with a receive on the same peers and channel, and every dependency with a `hasdep` step",
            ),
        };
        let has_ended = |thread: &usize| matches!(self.threads[*thread].standing, Standing::Finished);
        let (ended, others): (Vec<_>, Vec<_>) = need.defaulters.iter().map(|&(thread, _)| thread).partition(has_ended);
        let mut reasons = Vec::new();
        if !ended.is_empty() {
            reasons.push(format!("{} {} {without}", self.names(ended), self.ended));
        }
        if !others.is_empty() {
            reasons.push(format!("{} {never}", self.names(others)));
        }
        let reason = if reasons.is_empty() { need.otherwise.clone() } else { reasons.join(", and ") };

        let finding = Finding::new(kind, format!("{}, but {reason}", self.waiting(need))).with_help(help);
        need.defaulters.iter().take(SHOWN).fold(self.label_waiters(finding, need), |finding, (thread, last)| {
            let view = &self.threads[*thread];
            let (site, text) = match (last, &view.standing, need.kind) {
                (Some(last), _, NeedKind::Arrival) => (last, "last arrived here".to_owned()),
                (Some(last), _, NeedKind::Record) => (last, "last recorded it here".to_owned()),
                (_, Standing::Finished, _) => (&view.site, format!("{} here", self.ended)),
                (_, Standing::Asleep { .. }, _) => (&view.site, "sleeps here".to_owned()),
                (_, Standing::Blocked { .. }, _) => (&view.site, "waits here instead".to_owned()),
            };
            finding.at(site.clone(), format!("{} {text}", view.name))
        })
    }

    fn explain_cycle(&self, kind: FindingKind, cycle: &[(usize, usize)]) -> Finding {
        let provider_name =
            |&(need, provider): &(usize, usize)| &self.threads[self.needs[need].providers[provider].0].name;
        let link = |link: &(usize, usize)| {
            let need = &self.needs[link.0];
            let preposition = if need.kind == NeedKind::Arrival { "for" } else { "from" };
            let joint = if need.kind == NeedKind::Step { ", held up by" } else { &format!(" {preposition}") };
            format!("{}{joint} {}", self.waiting(need), provider_name(link))
        };
        let mut links: Vec<_> = cycle.iter().take(4).map(link).collect();
        if cycle.len() > links.len() {
            links.push(format!("and so on through {} waits", cycle.len()));
        }
        let mut finding = Finding::new(kind, format!("a cycle of waits: {}", links.join("; ")));
        for link in cycle.iter().take(SHOWN) {
            finding = self.label_waiters(finding, &self.needs[link.0]);
        }
        for link @ &(need, provider) in cycle.iter().take(SHOWN) {
            let need = &self.needs[need];
            let (verb, (thread, site)) = match need.kind {
                NeedKind::Record => ("record", &need.providers[provider]),
                NeedKind::Arrival => ("arrive", &need.providers[provider]),
                NeedKind::Step => continue,
            };
            let waiter = self.names(need.waiters.iter().copied());
            if self.need_of(*thread).is_some() {
                finding = finding.at(site.clone(), format!("{} would {verb} here, for {waiter}", provider_name(link)));
            }
        }
        finding.with_help(match self.needs[cycle[0].0].kind {
            NeedKind::Record => "break the cycle: one of them must record before it waits",
            NeedKind::Arrival => "make the threads reach their barriers and waits in the same order",
            NeedKind::Step => "reorder the steps or split the thread block, so that one side receives before it sends",
        })
    }
}
