//! Vector clocks that share their unchanged parts, since dense ones for 16,384 threads take 1 GiB.

use std::rc::Rc;

const LEAF: usize = 64;
const FAN: usize = 32;

#[derive(Clone)]
enum Node {
    Leaf([u32; LEAF]),
    Inner([Tree; FAN]),
}

/// `None` is all zeros.
type Tree = Option<Rc<Node>>;

/// For each thread, how many of its operations are ordered before some point.
#[derive(Clone)]
struct Counts {
    root: Tree,
    /// The threads that the root spans.
    span: usize,
}

impl Counts {
    fn get(&self, thread: u32) -> u32 {
        let (mut tree, mut span) = (&self.root, self.span);
        loop {
            match tree.as_deref() {
                None => return 0,
                Some(Node::Leaf(counts)) => return counts[thread as usize % LEAF],
                Some(Node::Inner(children)) => {
                    span /= FAN;
                    tree = &children[thread as usize / span % FAN];
                }
            }
        }
    }

    fn set(&mut self, thread: u32, count: u32) {
        let (mut tree, mut span) = (&mut self.root, self.span);
        loop {
            let empty = || Rc::new(if span == LEAF { Node::Leaf([0; LEAF]) } else { Node::Inner(Default::default()) });
            match Rc::make_mut(tree.get_or_insert_with(empty)) {
                Node::Leaf(counts) => return counts[thread as usize % LEAF] = count,
                Node::Inner(children) => {
                    span /= FAN;
                    tree = &mut children[thread as usize / span % FAN];
                }
            }
        }
    }
}

fn identical(a: &Tree, b: &Tree) -> bool {
    a.as_ref().map(Rc::as_ptr) == b.as_ref().map(Rc::as_ptr)
}

/// The maximum of each entry. It is one of the arguments wherever it can be, which keeps them shared.
fn join(a: &Tree, b: &Tree) -> Tree {
    let (Some(left), Some(right)) = (a, b) else {
        return a.clone().or_else(|| b.clone());
    };
    if Rc::ptr_eq(left, right) {
        return a.clone();
    }
    let (is_left, is_right, joined) = match (&**left, &**right) {
        (Node::Leaf(left), Node::Leaf(right)) => {
            let joined = std::array::from_fn(|index| left[index].max(right[index]));
            (joined == *left, joined == *right, Node::Leaf(joined))
        }
        (Node::Inner(left), Node::Inner(right)) => {
            let joined: [Tree; FAN] = std::array::from_fn(|index| join(&left[index], &right[index]));
            let is = |side: &[Tree; FAN]| side.iter().zip(&joined).all(|(a, b)| identical(a, b));
            (is(left), is(right), Node::Inner(joined))
        }
        _ => unreachable!("all clocks of a program have the same depth"),
    };
    match (is_left, is_right) {
        (_, true) => b.clone(),
        (true, _) => a.clone(),
        _ => Some(Rc::new(joined)),
    }
}

/// An operation: its thread and its position there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct At {
    pub thread: u32,
    pub position: u32,
}

impl At {
    pub(crate) fn indices(self) -> (usize, usize) {
        (self.thread as usize, self.position as usize)
    }
}

/// All that is ordered before a thread's current operation. A copy taken at a record travels to the wait.
#[derive(Clone)]
pub(super) struct Past {
    pub now: At,
    /// The thread's own entry lags, so that a record need not copy anything.
    others: Counts,
    /// The thread's count just after `others` last grew.
    learnt_at: u32,
}

impl Past {
    pub(super) fn new(thread: u32, threads: usize) -> Self {
        let mut span = LEAF;
        while span < threads {
            span *= FAN;
        }
        Self { now: At { thread, position: 0 }, others: Counts { root: None, span }, learnt_at: 0 }
    }

    pub(super) fn includes(&self, earlier: At) -> bool {
        earlier.thread == self.now.thread || earlier.position < self.others.get(earlier.thread)
    }

    /// Whoever has heard from this thread since it last learnt anything knows all that it knows.
    fn joined_with(&self, counts: &Counts) -> Tree {
        if counts.get(self.now.thread) >= self.learnt_at {
            counts.root.clone()
        } else {
            join(&self.others.root, &counts.root)
        }
    }

    /// The current operation, a wait, takes the record at which `record` was copied.
    pub(super) fn take(&mut self, record: Self) {
        if !self.includes(record.now) {
            self.others.root = self.joined_with(&record.others);
            drop(record.others);
            self.others.set(record.now.thread, record.now.position + 1);
            self.learnt_at = self.now.position + 1;
        }
    }

    /// The current operations of `members` are one barrier.
    pub(super) fn meet(pasts: &mut [Self], members: &[u32]) {
        let mut all = pasts[members[0] as usize].others.clone();
        for &member in &members[1..] {
            all.root = pasts[member as usize].joined_with(&all);
        }
        for &member in members {
            all.set(member, pasts[member as usize].now.position + 1);
        }
        for &member in members {
            let past = &mut pasts[member as usize];
            (past.others, past.learnt_at) = (all.clone(), past.now.position + 1);
        }
    }
}
