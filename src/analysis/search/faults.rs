//! What the search looks for in each state, and the interleaving that it shows for each finding.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::FixedState;

use super::accesses::Exposed;
use super::interleaving::tell;
use crate::analysis::barriers::mismatch;
use crate::analysis::counters::{Survey, overflow, unawaited_copy};
use crate::analysis::races::{Conflicts, Use, gaps};
use crate::analysis::state::{Budget, State};
use crate::analysis::{Clock, Ending, Progress, Stall, Standstill, Walked, lost_operation};
use crate::ir::{Action, CounterIdx, Model, NotifyId, OpId, ThreadIdx};
use crate::limits;
use crate::report::{Finding, FindingKind, Identity, Merged, Severity};
use crate::wording::counted;

/// Of wording the hang of one thread.
const STEPS_FOR_A_THREAD_AT_REST: usize = 64;

pub(super) struct Faults<'a> {
    model: &'a Model,
    survey: &'a Survey,
    conflicts: Conflicts<'a>,
    findings: Merged<Finding>,
    /// The notes that tell how each finding comes about.
    stories: Merged<Vec<String>>,
    /// The lines at which threads have stood at rest.
    endings: Merged<()>,
    /// The interleaving of the worst finding.
    witness: Option<(FindingKind, Vec<ThreadIdx>)>,
    /// For each segment, a digest of the conflicting accesses that had run before it.
    predecessors: HashMap<OpId, u64>,
    has_varying_order: bool,
}

impl<'a> Faults<'a> {
    pub(super) fn new(model: &'a Model, survey: &'a Survey) -> Self {
        Self {
            model,
            survey,
            conflicts: Conflicts::new(model),
            findings: Merged::new(),
            stories: Merged::new(),
            endings: Merged::new(),
            witness: None,
            predecessors: HashMap::default(),
            has_varying_order: false,
        }
    }

    /// There is a `caveat` if the search did not get to its end.
    pub(super) fn into_result(mut self, caveat: Option<Finding>) -> Walked {
        let mut findings = self.findings.into_entries();
        findings.extend(self.conflicts.into_findings(false));
        for finding in &mut findings {
            finding.notes.extend(self.stories.get_mut(&Identity::of(finding)).into_iter().flat_map(std::mem::take));
        }
        let is_complete = caveat.is_none();
        findings.extend(caveat);
        let witness = self.witness.map(|(_, path)| path);
        Walked { findings, is_complete, witness, has_varying_order: self.has_varying_order }
    }

    fn identity(&self, kind: FindingKind, operations: &[OpId]) -> Identity {
        Identity::new(kind, operations.iter().filter_map(|&at| self.model.place(at)))
    }

    /// Returns whether the finding is new, and then keeps its interleaving.
    fn note(&mut self, identity: Identity, kind: FindingKind, path: &[ThreadIdx], budget: &mut Budget) -> Option<bool> {
        if self.stories.get_mut(&identity).is_some() {
            return budget.spend(16).map(|()| false);
        }
        self.stories.entry(identity, || tell(self.model, path, |counter| self.survey.may_be_contested(counter)));
        if kind.severity() == Severity::Error
            && self.witness.as_ref().is_none_or(|(worst, _)| kind.rank() < worst.rank())
        {
            self.witness = Some((kind, path.to_vec()));
        }
        // The finding stands even if this was the last of the budget.
        let _ = budget.spend(4 * path.len() + self.model.operation_count as usize);
        Some(true)
    }

    fn report(&mut self, finding: Finding, path: &[ThreadIdx], budget: &mut Budget) -> Option<()> {
        if self.note(Identity::of(&finding), finding.kind(), path, budget)? {
            self.findings.entry(Identity::of(&finding), || finding);
        }
        budget.spend(64)
    }

    /// The thread has entered the segment whose accesses these are.
    pub(super) fn on_entering(
        &mut self,
        state: &State,
        thread: ThreadIdx,
        segment: &[Exposed],
        path: &[ThreadIdx],
        budget: &mut Budget,
    ) -> Option<()> {
        let mut digest = 0u64;
        for exposed @ Exposed { at, access, habits } in segment {
            let (this, region) = (Use { operation: *at, writes: access.writes }, access.region);
            for habit in habits.iter().filter(|habit| habit.thread != thread) {
                let theirs = state.span(habit.thread);
                let done = habit.positions.partition_point(|&position| position < theirs.start);
                digest = FixedState::default().hash_one((digest, done));
                if let Some(&position) = habit.positions.get(done).filter(|position| theirs.contains(position)) {
                    let other = Use { operation: OpId { thread: habit.thread, position }, writes: habit.writes };
                    if self.note(
                        self.identity(FindingKind::Race, &[*at, other.operation]),
                        FindingKind::Race,
                        path,
                        budget,
                    )? {
                        let elements =
                            habit.elements.start.max(region.start)..habit.elements.end.min(region.range().end);
                        self.conflicts.add(FindingKind::Race, [other, this], region.buffer, elements);
                    }
                }
            }
            if access.reads {
                self.look_for_gaps(state, exposed, path, budget)?;
            }
        }
        if let Some(first) = segment.first() {
            self.has_varying_order |= *self.predecessors.entry(first.at).or_insert(digest) != digest;
        }
        self.look_for_an_early_end(state, thread, path, budget)
    }

    fn look_for_gaps(&mut self, state: &State, read: &Exposed, path: &[ThreadIdx], budget: &mut Budget) -> Option<()> {
        let (at, region, kind) = (read.at, read.access.region, FindingKind::UninitialisedRead);
        let buffer = &self.model.declarations.buffers[region.buffer];
        if buffer.initialised().len() == buffer.len as usize {
            return Some(());
        }
        let done = |thread| if thread == at.thread { at.position } else { state.span(thread).start };
        let written = read.habits.iter().filter(|habit| habit.writes && habit.positions[0] < done(habit.thread));
        let gaps =
            gaps(region.range(), written.map(|habit| habit.elements.clone()).chain([buffer.initialised()]).collect());
        if !gaps.is_empty() && self.note(self.identity(kind, &[at]), kind, path, budget)? {
            let this = Use { operation: at, writes: read.access.writes };
            gaps.into_iter().for_each(|gap| self.conflicts.add(kind, [this; 2], region.buffer, gap));
        }
        Some(())
    }

    /// A thread in its last segment can end with no further step.
    fn look_for_an_early_end(
        &mut self,
        state: &State,
        thread: ThreadIdx,
        path: &[ThreadIdx],
        budget: &mut Budget,
    ) -> Option<()> {
        let (model, has_steps) = (self.model, |&thread: &ThreadIdx| state.next(thread).is_some());
        if model.user_threads() == model.operations.len() || model.start_of(thread).is_some() || has_steps(&thread) {
            return Some(());
        }
        budget.spend(model.operations.len())?;
        let mut unfinished = model.operations.keys().filter(has_steps).peekable();
        if unfinished.peek().is_some_and(|&first| model.start_of(first).is_some()) {
            unfinished.try_for_each(|copy| self.report(unawaited_copy(model, copy), path, budget))?;
        }
        Some(())
    }

    /// Returns false for a step that is a fault after which nothing more can be said.
    pub(super) fn allow_step(
        &mut self,
        state: &State,
        thread: ThreadIdx,
        path: &[ThreadIdx],
        budget: &mut Budget,
    ) -> Option<bool> {
        let (model, (at, action)) = (self.model, state.next(thread).expect("the thread can step"));
        for &member in state.group(thread).unwrap_or_default() {
            let other = state.next(member).expect("all members have arrived").0;
            mismatch(model, at, other).map_or(Some(()), |word| self.report(word(), path, budget))?;
        }
        let after = action.counter_op().and_then(|op| op.apply(state.value(op.counter)));
        let fault = if matches!(*action, Action::Record(notify) if state.is_set(notify)) {
            lost_operation(&model.declarations, at, &model[at], false)
        } else if after.is_some_and(|value| value > limits::COUNTER_VALUE) {
            overflow(model, at)
        } else {
            return Some(true);
        };
        self.report(fault, path, budget).map(|()| false)
    }

    /// No thread can step.
    pub(super) fn at_rest(&mut self, state: &State, path: &[ThreadIdx], budget: &mut Budget) -> Option<()> {
        let (model, declarations) = (self.model, &self.model.declarations);
        let threads = || model.operations.keys().take(model.user_threads());
        budget.spend(state.size() + 8 * model.user_threads())?;
        let blocked: Vec<_> = threads().filter_map(|thread| state.next(thread)).map(|(at, _)| at).collect();
        // Threads that hang on the same lines as before have nothing new to tell.
        let lines = self.identity(FindingKind::Deadlock, &blocked);
        if !blocked.is_empty() && self.endings.get_mut(&lines).is_some() {
            return Some(());
        }
        self.endings.entry(lines, || ());

        let mut clock = Clock::default();
        blocked.iter().for_each(|&at| clock.observe(at.thread, 0, model[at].action().blocks_on()));
        let ending = if let Stall::End(ending) = clock.resolve_stall() { ending } else { Ending::AtRest };
        let notifies = threads()
            .flat_map(|owner| (0..declarations.threads[owner].notifies).map(move |index| NotifyId { owner, index }));
        let standstill = Standstill {
            declarations,
            threads: threads()
                .map(|thread| Progress::at(&model.operations[thread], state.span(thread).end as usize))
                .collect(),
            set_notifies: notifies.filter(|&notify| state.is_set(notify)).collect(),
            counters: state.values(),
            clock: &clock,
            ended: "finished",
        };
        let findings = standstill.findings(&ending);
        let cost = STEPS_FOR_A_THREAD_AT_REST * model.user_threads() + 4 * model.operation_count as usize;
        let cost = if findings.findings().is_empty() { 0 } else { cost };
        findings.into_iter().try_for_each(|finding| self.report(finding, path, budget))?;
        budget.spend(cost)
    }
}

pub(super) fn given_up(model: &Model, contested: CounterIdx, states: u64) -> Finding {
    let message = format!(
        "not every interleaving was searched: the search met its bound after {}, so a hang or a race may be missing",
        counted(states, "state")
    );
    let uses = model.actions().filter_map(|(at, action)| Some((at, action.counter_op()?)));
    // A wait tells more than a signal.
    let first = uses.filter(|(_, op)| op.counter == contested).min_by_key(|(_, op)| !op.may_block());
    Finding::new(FindingKind::NotExplored, message)
        .at(first.map(|(at, _)| model.site(at)).unwrap_or_default(), "what happens here depends on the interleaving")
        .note("a search is needed where threads compete for a counter: with rival takers, a `set`, or an `exactly`")
        .with_help("check the same pattern with fewer threads or rounds, or give each waiter a counter of its own that only rises")
}
