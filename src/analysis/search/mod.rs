//! Searches the interleavings of a program whose counters are contested, depth first, visiting each state once.

mod accesses;
mod faults;
mod futures;
mod interleaving;
mod persistent;

use foldhash::HashSet;

use self::accesses::Accesses;
use self::faults::{Faults, given_up};
pub(super) use self::interleaving::replay;
use self::persistent::Reduction;
use super::Walked;
use super::counters::Survey;
use super::state::{Budget, State};
use crate::ir::{CounterIdx, Model, ThreadIdx};

/// A state to come back to.
struct Branch {
    checkpoint: usize,
    depth: usize,
    contestant_count: usize,
    untried: Vec<ThreadIdx>,
}

struct Search<'a> {
    model: &'a Model,
    state: State<'a>,
    /// The threads whose steps led here.
    path: Vec<ThreadIdx>,
    accesses: Accesses<'a>,
    reduction: Reduction<'a>,
    faults: Faults<'a>,
    budget: Budget,
    states: u64,
}

/// `contested` is a counter that made the search necessary.
pub(super) fn search(model: &Model, survey: &Survey, contested: CounterIdx) -> Walked {
    let mut search = Search {
        model,
        state: State::new(model),
        path: Vec::new(),
        accesses: Accesses::new(model),
        reduction: Reduction::new(model),
        faults: Faults::new(model, survey),
        budget: Budget::of(model),
        states: 0,
    };
    let is_complete = search.run().is_some();
    if !is_complete {
        // With many threads the search may not have got to the end of even one interleaving.
        search.budget = Budget::of(model);
        let threads: Vec<_> = model.operations.keys().collect();
        let _ =
            search.take_turns(threads.iter().copied()).and_then(|()| search.take_turns(threads.iter().copied().rev()));
    }
    search.faults.into_result((!is_complete).then(|| given_up(model, contested, search.states)))
}

impl Search<'_> {
    /// Looks at the segments that threads have entered.
    fn enter(&mut self, moved: &mut Vec<ThreadIdx>) -> Option<()> {
        moved.drain(..).try_for_each(|thread| {
            let exposed = self.accesses.of_segment(&self.state, thread, &mut self.budget)?;
            self.faults.on_entering(&self.state, thread, &exposed, &self.path, &mut self.budget)
        })
    }

    /// Follows the one interleaving in which the threads take a step each, round and round.
    fn take_turns(&mut self, threads: impl Iterator<Item = ThreadIdx> + Clone) -> Option<()> {
        self.state.roll_back(0);
        self.path.clear();
        let mut moved = self.model.operations.keys().take(self.model.user_threads()).collect();
        self.enter(&mut moved)?;
        loop {
            let depth = self.path.len();
            for thread in threads.clone() {
                self.budget.spend(1)?;
                if !self.state.can_step(thread) {
                    continue;
                }
                if !self.faults.allow_step(&self.state, thread, &self.path, &mut self.budget)? {
                    return Some(());
                }
                self.state.step(thread, &mut moved);
                self.path.push(thread);
                self.enter(&mut moved)?;
            }
            if self.path.len() == depth {
                return self.faults.at_rest(&self.state, &self.path, &mut self.budget);
            }
        }
    }

    /// `None` if the budget runs out.
    fn run(&mut self) -> Option<()> {
        let (mut branches, mut contestants, mut visited) = (Vec::new(), Vec::new(), HashSet::default());
        let mut moved: Vec<_> = self.model.operations.keys().take(self.model.user_threads()).collect();
        loop {
            let hint = moved[0];
            self.enter(&mut moved)?;
            if visited.insert(self.state.fingerprint()) {
                self.states += 1;
                self.budget.spend(16)?;
                let mut untried =
                    self.reduction.choices(&self.state, hint, &contestants, &mut self.accesses, &mut self.budget)?;
                if untried.is_empty() {
                    self.faults.at_rest(&self.state, &self.path, &mut self.budget)?;
                } else if untried.len() > 1 {
                    contestants.extend(&untried);
                }
                untried.reverse();
                branches.push(Branch {
                    checkpoint: self.state.checkpoint(),
                    depth: self.path.len(),
                    contestant_count: contestants.len(),
                    untried,
                });
            }
            while moved.is_empty() {
                let Some(branch) = branches.last_mut() else { return Some(()) };
                let next = branch.untried.pop();
                self.state.roll_back(branch.checkpoint);
                self.path.truncate(branch.depth);
                contestants.truncate(branch.contestant_count);
                branches.pop_if(|branch| branch.untried.is_empty());
                if let Some(thread) = next
                    && self.faults.allow_step(&self.state, thread, &self.path, &mut self.budget)?
                {
                    self.state.step(thread, &mut moved);
                    self.path.push(thread);
                }
            }
        }
    }
}
