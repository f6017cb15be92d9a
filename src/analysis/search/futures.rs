//! What each thread may yet do to a counter or a notify, summed up for every point of its code.

use foldhash::HashMap;

use crate::ir::{Action, CounterOp, Model, Signal, ThreadIdx, Verb};
use crate::limits;

/// The least and the most of some numbers.
#[derive(Clone, Copy)]
struct Bounds {
    least: u32,
    most: u32,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { least: u32::MAX, most: 0 }
    }
}

impl Bounds {
    fn with(self, other: Self) -> Self {
        Self { least: self.least.min(other.least), most: self.most.max(other.most) }
    }

    fn is_empty(self) -> bool {
        self.least > self.most
    }

    fn meets(self, other: Self) -> bool {
        self.least.max(other.least) <= self.most.min(other.most)
    }
}

/// Some operations on one counter, in any order.
#[derive(Clone, Copy, Default)]
pub(super) struct Future {
    added: u32,
    taken: u32,
    sets: Bounds,
    takes: Bounds,
    awaited: Bounds,
    exact: Bounds,
}

impl Future {
    fn of(CounterOp { verb, amount, .. }: CounterOp) -> Self {
        let (none, one) = (Self::default(), Bounds { least: amount, most: amount });
        match verb {
            Verb::Add => Self { added: amount, ..none },
            Verb::Take => Self { taken: amount, takes: one, ..none },
            Verb::Set => Self { sets: one, ..none },
            Verb::AwaitAtLeast => Self { awaited: one, ..none },
            Verb::AwaitExactly => Self { exact: one, ..none },
        }
    }

    pub(super) fn with(self, other: Self) -> Self {
        Self {
            added: self.added.saturating_add(other.added),
            taken: self.taken.saturating_add(other.taken),
            sets: self.sets.with(other.sets),
            takes: self.takes.with(other.takes),
            awaited: self.awaited.with(other.awaited),
            exact: self.exact.with(other.exact),
        }
    }

    /// Whether `op` can be left until after these operations, or done before them, with no difference. One that is
    /// blocked at `value` must stay blocked; one that is not must neither block any of them nor be blocked.
    pub(super) fn is_independent_of(self, op: CounterOp, value: u32) -> bool {
        let most = value.max(self.sets.most).saturating_add(self.added);
        let taken = if self.takes.least > most { 0 } else { self.taken };
        let values = Bounds { least: value.min(self.sets.least).saturating_sub(taken), most };
        let (amount, sees_exactly) = (op.amount, self.exact.meets(values));
        let (has_sets, sees_at_least) = (!self.sets.is_empty(), self.awaited.least <= most);
        match (op.verb, op.apply(value)) {
            (Verb::AwaitExactly, None) => amount < values.least || most < amount,
            (_, None) => most < amount,
            (Verb::AwaitAtLeast, _) => values.least >= amount,
            (Verb::AwaitExactly, _) => values.least == most,
            (Verb::Add, _) => !has_sets && !sees_exactly,
            (Verb::Take, _) => {
                let kept = if sees_at_least { self.awaited.most } else { 0 };
                !has_sets && !sees_exactly && values.least >= amount + kept && most <= limits::COUNTER_VALUE
            }
            (Verb::Set, _) => {
                let sets_alike = !has_sets || (self.sets.least, self.sets.most) == (amount, amount);
                sets_alike && self.added == 0 && taken == 0 && !sees_exactly && (!sees_at_least || amount >= value)
            }
        }
    }
}

/// One thread's operations on a counter, or its records of a notify: the position of each, and the sum from there on.
pub(super) struct User {
    pub thread: ThreadIdx,
    ahead: Vec<(u32, Future)>,
}

impl User {
    /// `None` if it has nothing at or after `position`.
    pub(super) fn from(&self, position: u32) -> Option<Future> {
        self.ahead.get(self.ahead.partition_point(|&(at, _)| at < position)).map(|&(_, future)| future)
    }
}

pub(super) fn users(model: &Model) -> HashMap<Signal, Vec<User>> {
    let mut all: HashMap<_, Vec<User>> = HashMap::default();
    for (at, action) in model.actions() {
        let (signal, future) = match (action, action.counter_op()) {
            (&Action::Record(notify), _) => (Signal::Notify(notify), Future::default()),
            (_, Some(op)) if !op.is_void() => (Signal::Counter(op.counter), Future::of(op)),
            _ => continue,
        };
        let users = all.entry(signal).or_default();
        match users.last_mut().filter(|user| user.thread == at.thread) {
            Some(user) => user.ahead.push((at.position, future)),
            None => users.push(User { thread: at.thread, ahead: vec![(at.position, future)] }),
        }
    }
    for user in all.values_mut().flatten() {
        let mut sum = Future::default();
        for (_, future) in user.ahead.iter_mut().rev() {
            sum = sum.with(*future);
            *future = sum;
        }
    }
    all
}
