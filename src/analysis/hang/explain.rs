//! Words a root cause.

use super::causes::Root;
use super::{Need, Snapshot, Standing, Tally};
use crate::ir::{ThreadIdx, WaitPhrases};
use crate::report::{Finding, FindingKind, Site};
use crate::wording::{counted, listed};

/// The most members of a cycle, or defaulters, that get a label.
const SHOWN: usize = 8;
/// The most members of a cycle that a sentence names.
const NAMED: usize = 4;

impl Snapshot {
    fn names(&self, threads: impl IntoIterator<Item = ThreadIdx>) -> String {
        listed(threads.into_iter().map(|thread| &self.threads[thread].name))
    }

    /// `a and b wait at the barrier`.
    fn waiting(&self, need: &Need) -> String {
        let verb = if need.waiters.len() == 1 { "waits" } else { "wait" };
        let preposition = need.phrases.preposition;
        format!("{} {verb} {preposition} {}", self.names(need.waiters.iter().copied()), need.what)
    }

    /// Labels each distinct line on which threads wait for the need.
    fn label_waiters(&self, mut finding: Finding, need: &Need) -> Finding {
        let mut lines: Vec<(Option<u32>, Vec<ThreadIdx>)> = Vec::new();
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
            let site = self.threads[waiters[0]].site.clone();
            finding = match site.loop_values().filter(|_| waiters.len() > 1) {
                Some(values) => finding.at(Site { trip: None, ..site }, format!("{text}, the first {values}")),
                None => finding.at(site, text),
            };
        }
        finding.notes.extend(need.notes.iter().cloned());
        finding
    }

    pub(super) fn explain(&self, kind: FindingKind, root: &Root, stuck: usize) -> Finding {
        let mut finding = match root {
            Root::Unmet(need) => self.explain_unmet(kind, &self.needs[*need]),
            &Root::Asleep { need, sleeper, until_ms } => {
                let (need, sleeper) = (&self.needs[need], &self.threads[sleeper]);
                let message =
                    format!("{}, but {} is still asleep, until {until_ms} ms", self.waiting(need), sleeper.name);
                let help = match need.has_fixed_timeout {
                    true => "make the peer earlier; this profile fixes the timeout",
                    false => "raise the timeout, or make the peer earlier",
                };
                let mut finding = Finding::new(kind, message);
                finding.notes.extend(need.tally.as_ref().map(|tally| tally.text.clone()));
                self.label_waiters(finding, need)
                    .at(sleeper.site.clone(), format!("{} sleeps here", sleeper.name))
                    .with_help(help)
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
        let provided_before = need.defaulters.iter().any(|(_, last)| last.is_some());
        let &WaitPhrases { without, without_again, never, unmet_help, did, .. } = need.phrases;
        let without = if provided_before { without_again } else { without };
        let has_ended = |thread: &ThreadIdx| matches!(self.threads[*thread].standing, Standing::Finished);
        let (ended, others): (Vec<_>, Vec<_>) = need.defaulters.iter().map(|&(thread, _)| thread).partition(has_ended);
        let mut reasons = Vec::new();
        if !ended.is_empty() {
            reasons.push(format!("{} {} {without}", self.names(ended), self.ended));
        }
        if !others.is_empty() {
            reasons.push(format!("{} {never}", self.names(others)));
        }
        let reason = if reasons.is_empty() { need.otherwise.clone() } else { reasons.join(", and ") };

        let mut finding = Finding::new(kind, format!("{}, but {reason}", self.waiting(need)))
            .with_help(need.help.unwrap_or(unmet_help));
        match &need.tally {
            Some(tally) if tally.waits > tally.records => finding.message += &format!("; {}", tally.text),
            // There were records enough, so only a lost one can be missing.
            Some(tally) => {
                finding = finding
                    .note(&tally.text)
                    .with_help("a record was lost while the notify was still set: fix that first");
            }
            None => {}
        }
        let labelled = |finding: Finding, (site, text): &(Site, String)| finding.at(site.clone(), text);
        let finding = need.labels.iter().fold(self.label_waiters(finding, need), labelled);
        need.defaulters.iter().take(SHOWN).fold(finding, |finding, (thread, last)| {
            let view = &self.threads[*thread];
            let (site, text) = match (last.as_ref().zip(did), &view.standing) {
                (Some((last, did)), _) => (last, format!("{did} here")),
                (None, Standing::Finished) => (&view.site, format!("{} here", self.ended)),
                (None, Standing::Asleep { .. }) => (&view.site, "sleeps here".to_owned()),
                (None, Standing::Blocked { .. }) => (&view.site, "waits here instead".to_owned()),
            };
            finding.at(site.clone(), format!("{} {text}", view.name))
        })
    }

    fn explain_cycle(&self, kind: FindingKind, cycle: &[(usize, usize)]) -> Finding {
        let provider_name =
            |&(need, provider): &(usize, usize)| &self.threads[self.needs[need].providers[provider].0].name;
        let link = |link: &(usize, usize)| {
            let need = &self.needs[link.0];
            format!("{}{} {}", self.waiting(need), need.phrases.joint, provider_name(link))
        };
        let mut links: Vec<_> = cycle.iter().take(NAMED).map(link).collect();
        if cycle.len() > links.len() {
            links.push(format!("and so on through {} waits", cycle.len()));
        }
        let links = links.join("; ");
        let tallies =
            || cycle.iter().enumerate().filter_map(|(at, link)| Some((at, self.needs[link.0].tally.as_ref()?)));
        // A missing record is a likelier cause than a spare one.
        let uneven =
            tallies().filter(|(_, tally)| tally.differs()).min_by_key(|(_, tally)| tally.waits < tally.records);
        if let Some((at, tally)) = uneven {
            return self.explain_counts(kind, cycle[at], tally).note(format!("the waits also form a cycle: {links}"));
        }
        let mut finding = Finding::new(kind, format!("a cycle of waits: {links}"));
        let counts: Vec<_> = tallies().take(NAMED).map(|(_, tally)| &*tally.text).collect();
        if !counts.is_empty() {
            finding = finding.note(format!("the counts agree: {}", counts.join("; ")));
        }
        for link in cycle.iter().take(SHOWN) {
            finding = self.label_waiters(finding, &self.needs[link.0]);
        }
        for link @ &(need, provider) in cycle.iter().take(SHOWN) {
            let need = &self.needs[need];
            if let Some(verb) = need.phrases.would {
                let waiter = self.names(need.waiters.iter().copied());
                let text = format!("{} would {verb} here, for {waiter}", provider_name(link));
                finding = finding.at(need.providers[provider].1.clone(), text);
            }
        }
        finding.with_help(self.needs[cycle[0].0].phrases.cycle_help)
    }

    /// For a link of a cycle whose counts differ. A record that was skipped belongs between the two that are shown.
    fn explain_counts(&self, kind: FindingKind, (need, provider): (usize, usize), tally: &Tally) -> Finding {
        let need = &self.needs[need];
        let (provider, next) = &need.providers[provider];
        let view = &self.threads[*provider];
        let message = format!("{}, and the counts differ: {}", self.waiting(need), tally.text);
        let mut finding = self.label_waiters(Finding::new(kind, message), need);
        let last = need.provided.iter().find(|(thread, _)| thread == provider);
        if let Some(((_, last), did)) = last.zip(need.phrases.did) {
            finding = finding.at(last.clone(), format!("{} {did} here", view.name));
        }
        if let Some(verb) = need.phrases.would {
            finding = finding.at(next.clone(), format!("{} would next {verb} here", view.name));
        }
        if !need.waiters.contains(provider) {
            finding = finding.at(view.site.clone(), format!("{} waits here", view.name));
        }
        finding.with_help(match tally.waits > tally.records || need.phrases.would.is_none() {
            true => need.phrases.unmet_help,
            false => {
                "every record needs a wait of its own: add the missing wait or remove a record, then check the order"
            }
        })
    }
}
