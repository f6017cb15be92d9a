//! The exact order, for the pairs that vector clocks leave in doubt.
//!
//! Where no operation can block another that could have run, `a` happens before `b` exactly if `b` cannot be reached
//! while `a` is held back. One run answers that for all of a thread's operations: it releases them one by one, and lets
//! the other threads go as far as they can in between. That costs the whole program, so it is done only on demand.

use foldhash::HashMap;

use crate::analysis::counters::Waiters;
use crate::analysis::state::{Budget, State};
use crate::ir::{CounterIdx, Model, OpId, PerThread, ThreadIdx};

/// The entries that all tables may have together.
const MOST_ENTRIES: usize = 1 << 24;

/// For each thread, how far it gets: pairs of its segment and the held thread's, both ascending.
type Table = PerThread<Vec<(u32, u32)>>;

pub(crate) struct HoldBack<'a> {
    model: &'a Model,
    state: Option<State<'a>>,
    tables: HashMap<ThreadIdx, Table>,
    entries: usize,
    budget: Budget,
    /// The first pair that there were no steps left for.
    pub undecided: Option<[OpId; 2]>,
}

impl<'a> HoldBack<'a> {
    pub(crate) fn new(model: &'a Model) -> Self {
        Self { model, state: None, tables: HashMap::default(), entries: 0, budget: Budget::of(model), undecided: None }
    }

    /// Whether asking about this thread's operations is cheap.
    pub(crate) fn knows(&self, thread: ThreadIdx) -> bool {
        self.tables.contains_key(&thread)
    }

    /// Whether `later` can be next, or its thread can have ended there, while `earlier` has not run.
    /// Past the budget the answer is no, so that no finding is ever false.
    pub(crate) fn can_overtake(&mut self, later: OpId, earlier: OpId) -> bool {
        if !self.knows(earlier.thread) {
            let Some(table) = self.run_holding(earlier.thread) else {
                self.undecided.get_or_insert([later, earlier]);
                return false;
            };
            self.entries += table.iter().map(|reached| 3 + reached.len()).sum::<usize>();
            if self.entries > MOST_ENTRIES {
                (self.entries, self.tables) = Default::default();
            }
            self.tables.insert(earlier.thread, table);
        }
        let state = self.state.as_ref().expect("a table comes from a run");
        let (reached, wanted) = (&self.tables[&earlier.thread][later.thread], state.segment_of(later));
        let first = reached.get(reached.partition_point(|&(segment, _)| segment < wanted));
        first.is_some_and(|&(_, held)| held <= state.segment_of(earlier))
    }

    fn run_holding(&mut self, held: ThreadIdx) -> Option<Table> {
        let model = self.model;
        let state = self.state.get_or_insert_with(|| State::new(model));
        self.budget.spend(state.size() + 4 * model.operations.len())?;
        state.restart();
        let mut table: Table = vec![Vec::new(); model.operations.len()].into();
        let mut parked: HashMap<CounterIdx, Waiters> = HashMap::default();
        let mut moved: Vec<_> = model.operations.keys().take(model.user_threads()).collect();
        let (mut ready, mut released) = (Vec::new(), 0);
        loop {
            for thread in moved.drain(..) {
                let reached = &mut table[thread];
                reached.pop_if(|last| last.1 == released);
                reached.extend(state.segment(thread).map(|segment| (segment, released)));
                ready.push(thread);
            }
            let thread = match ready.pop() {
                Some(thread) if state.moves(thread, held) => continue,
                Some(thread) => thread,
                None if state.can_step(held) => {
                    released += 1;
                    held
                }
                None => return Some(table),
            };
            self.budget.spend(2)?;
            let Some((_, action)) = state.next(thread) else { continue };
            let (op, can_step) = (action.counter_op(), state.can_step(thread));
            if can_step {
                ready.extend(state.recipient(thread));
                state.step(thread, &mut moved);
                state.commit();
            }
            if let Some(op) = op {
                let waiters = parked.entry(op.counter).or_default();
                if !can_step {
                    waiters.park(op, thread);
                }
                ready.extend(waiters.wake(state.value(op.counter)));
            }
        }
    }
}
