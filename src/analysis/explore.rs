//! Decides how a program's interleavings are covered: by one walk, by several, or by a search.

use super::counters::Survey;
use super::order::Edges;
use super::search::search;
use super::walk::{Event, Pass, walk_once};
use crate::ir::{Action, Blocker, Model, ThreadIdx};
use crate::report::{Finding, FindingKind};

/// The walks that may rely on a cut in vain, before the next relies on none.
const MOST_RETRIES: usize = 4;

pub(crate) struct Walked {
    pub findings: Vec<Finding>,
    /// False if something was given up at a limit. One of the findings says so.
    pub is_complete: bool,
    /// The steps of an interleaving that fails, where that need not be the one that was observed.
    pub witness: Option<Vec<ThreadIdx>>,
    /// Two conflicting accesses never meet, but either can be first, as under a lock.
    pub has_varying_order: bool,
}

/// Finds the faults of every interleaving, and lets `observe` see one.
pub(crate) fn walk(model: &Model, observe: &mut dyn FnMut(Event)) -> Walked {
    let (survey, pass) = settle(model, observe);
    let (contested, mut walked) = (pass.contested, pass.walked);
    if let Some(counter) = contested {
        let single = std::mem::replace(&mut walked, search(model, &survey, counter));
        add_missed_findings(single, &mut walked);
        add_timeout_caveat(model, &mut walked);
    }
    let has_raced = walked.findings.iter().any(|finding| finding.kind() == FindingKind::Race);
    if survey.has_relaxed && walked.is_complete && !has_raced {
        add_unpublished_writes(model, &survey, contested.is_some(), &mut walked);
    }
    walked
}

/// Lets `observe` see one interleaving with order that all have. Returns false if there may be more, or less.
pub(crate) fn walk_in_order(model: &Model, observe: &mut dyn FnMut(Event)) -> bool {
    let (survey, pass) = settle(model, &mut |_| {});
    walk_once(model, &survey, Edges::All, observe);
    pass.contested.is_none()
}

/// Walks until no wait has relied on a signal that it can do without.
fn settle(model: &Model, observe: &mut dyn FnMut(Event)) -> (Survey, Pass) {
    let mut survey = Survey::of(model);
    let mut pass = walk_once(model, &survey, Edges::All, observe);
    for retry in 0.. {
        survey.keep_only(std::mem::take(&mut pass.tight_cuts));
        if pass.contested.is_some() || !pass.is_too_tight {
            break;
        }
        if retry == MOST_RETRIES {
            survey.keep_no_cuts();
        }
        pass = walk_once(model, &survey, Edges::All, &mut |_| {});
    }
    (survey, pass)
}

/// The single walk is a true interleaving, so how it ends holds although its order may not. A search can miss that at
/// its bound, and a timeout that a delay causes, since it has no clock.
fn add_missed_findings(single: Walked, searched: &mut Walked) {
    use FindingKind::{BarrierMismatch, Deadlock, Invalid, Timeout};
    let kinds = if searched.is_complete { &[Timeout][..] } else { &[Timeout, Deadlock, Invalid, BarrierMismatch] };
    let is_missing = |kind| kinds.contains(&kind) && searched.findings.iter().all(|found| found.kind() != kind);
    let missed: Vec<_> = single.findings.into_iter().filter(|finding| is_missing(finding.kind())).collect();
    if !missed.is_empty() {
        searched.witness = None;
    }
    searched.findings.extend(missed);
}

fn add_timeout_caveat(model: &Model, searched: &mut Walked) {
    let is_timeout = |finding: &Finding| finding.kind() == FindingKind::Timeout;
    let slept: u64 =
        model.actions().map(|(_, action)| if let Action::Delay { ms } = *action { ms.into() } else { 0 }).sum();
    let may_run_out = |action: &Action| matches!(action.blocks_on(), Some(Blocker::Signal { timeout_ms: Some(ms), .. }) if u64::from(ms) < slept);
    let wait = model.actions().find(|(_, action)| may_run_out(action));
    if let Some((at, _)) = wait.filter(|_| !searched.findings.iter().any(is_timeout)) {
        let message = "timeouts that delays cause were looked for in one interleaving only";
        let finding = Finding::new(FindingKind::NotExplored, message)
            .at(model.site(at), format!("this may run out, since the delays add up to {slept} ms"))
            .with_help("threads compete for a counter, so the times depend on who wins; make the timeouts that long");
        searched.findings.push(finding);
        searched.is_complete = false;
    }
}

/// A relaxed signal orders reads, but a write before it has no order with anything after its wait.
fn add_unpublished_writes(model: &Model, survey: &Survey, is_contested: bool, walked: &mut Walked) {
    let pass = walk_once(model, survey, Edges::Publishing, &mut |_| {});
    let mut races = pass.walked.findings.into_iter().filter(|finding| finding.kind() == FindingKind::Race).peekable();
    if is_contested || pass.is_loose && races.peek().is_some() {
        let relaxed = model.actions().find(|(_, action)| action.counter_op().is_some_and(|op| op.is_relaxed));
        let message =
            "it is not known whether a write leans on a relaxed signal, since several threads share a counter";
        let site = relaxed.map(|(at, _)| model.site(at)).unwrap_or_default();
        walked.findings.push(Finding::new(FindingKind::NotExplored, message).at(site, "this one is relaxed"));
        walked.is_complete = false;
        return;
    }
    let help =
        "only a relaxed signal or wait lies between them, and that makes no write visible: use `signal` and `wait`";
    walked.findings.extend(races.map(|race| race.with_help(help)));
}
