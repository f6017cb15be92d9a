//! The exact order, for the pairs that vector clocks leave in doubt.
//!
//! Where no operation can block another that could have run, `a` happens before `b` exactly if `b` cannot be reached
//! while `a` is held back. One run answers that for all of a thread's operations: it releases them one by one, and lets
//! the other threads go as far as they can in between. That costs the whole program, so it is done only on demand.
//!
//! Once it has released an asynchronous copy, the same run holds back the starter's next one that has not been started.
//! So a pipeline needs as many runs as it has copies in flight.

use foldhash::HashMap;

use crate::analysis::counters::Waiters;
use crate::analysis::state::{Budget, State};
use crate::ir::{CounterIdx, Model, OpId, PerThread, ThreadIdx};

/// The entries that all tables may have together.
const MOST_ENTRIES: usize = 1 << 24;

/// For each thread, how far it gets: pairs of its segment and the steps released so far, both ascending.
type Table = PerThread<Vec<(u32, u32)>>;

pub(crate) struct HoldBack<'a> {
    model: &'a Model,
    state: Option<State<'a>>,
    tables: Vec<Table>,
    /// For each thread that has been held: its table, and the steps of others that were released before its first.
    held: HashMap<ThreadIdx, (usize, u32)>,
    entries: usize,
    budget: Budget,
    /// The first pair that there were no steps left for.
    pub undecided: Option<[OpId; 2]>,
}

impl<'a> HoldBack<'a> {
    pub(crate) fn new(model: &'a Model) -> Self {
        let (tables, held) = Default::default();
        Self { model, state: None, tables, held, entries: 0, budget: Budget::of(model), undecided: None }
    }

    /// Whether asking about this thread's operations is cheap.
    pub(crate) fn knows(&self, thread: ThreadIdx) -> bool {
        self.held.contains_key(&thread)
    }

    /// Whether `later` can be next, or its thread can have ended there, while `earlier` has not run.
    /// Past the budget the answer is no, so that no finding is ever false.
    pub(crate) fn can_overtake(&mut self, later: OpId, earlier: OpId) -> bool {
        if !self.knows(earlier.thread) {
            let Some((table, held)) = self.run_holding(earlier.thread) else {
                self.undecided.get_or_insert([later, earlier]);
                return false;
            };
            self.entries += table.iter().map(|reached| 3 + reached.len()).sum::<usize>();
            if self.entries > MOST_ENTRIES {
                (self.entries, self.tables, self.held) = Default::default();
            }
            self.held.extend(held.into_iter().map(|(thread, before)| (thread, (self.tables.len(), before))));
            self.tables.push(table);
        }
        let state = self.state.as_ref().expect("a table comes from a run");
        let (table, before) = self.held[&earlier.thread];
        let (reached, wanted) = (&self.tables[table][later.thread], state.segment_of(later));
        let first = reached.get(reached.partition_point(|&(segment, _)| segment < wanted));
        first.is_some_and(|&(_, released)| released <= before + state.segment_of(earlier))
    }

    /// Also returns the threads that it has held, each with the steps released before.
    fn run_holding(&mut self, mut held: ThreadIdx) -> Option<(Table, Vec<(ThreadIdx, u32)>)> {
        let model = self.model;
        let state = self.state.get_or_insert_with(|| State::new(model));
        self.budget.spend(state.size() + 4 * model.operations.len())?;
        state.restart();
        let mut table: Table = vec![Vec::new(); model.operations.len()].into();
        let mut parked: HashMap<CounterIdx, Waiters> = HashMap::default();
        let mut moved: Vec<_> = model.operations.keys().take(model.user_threads()).collect();
        let (mut ready, mut released) = (Vec::new(), 0);
        let mut all_held = vec![(held, 0)];
        let starter = model.declarations.threads[held].starter;
        let mut later_copies = (usize::from(held) + 1..model.operations.len()).map(ThreadIdx::from).filter(|copy| {
            starter.is_some() && model.declarations.threads[*copy].starter == starter && !self.held.contains_key(copy)
        });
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
                None => return Some((table, all_held)),
            };
            self.budget.spend(2)?;
            let Some((_, action)) = state.next(thread) else { continue };
            let (op, can_step) = (action.counter_op(), state.can_step(thread));
            if can_step {
                ready.extend(state.recipient(thread));
                state.step(thread, &mut moved);
                state.commit();
                // A copy has one step.
                if thread == held
                    && let Some(next) = later_copies.find(|&copy| state.segment(copy).is_none())
                {
                    held = next;
                    all_held.push((held, released));
                }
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
