//! Vector clocks as persistent trees, since dense ones for 16,384 threads would take 1 GiB.
//!
//! A copy shares all its nodes, and a change copies one path. Two clocks that come from the same barrier
//! or the same sender therefore have most nodes in common, and comparing pointers skips those.
//!
//! That is not enough where one clock runs ahead of many that share an old node, as when a barrier gathers
//! its members: the old node would be compared again for each. So a node also remembers one that covered it,
//! which is to say was at least as large in every entry. Entries only grow, so that stays true.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::rc::Rc;

use crate::ir::{OpId, ThreadIdx};

const LEAF: usize = 64;
const FAN: usize = 32;

/// For each thread, how many of its operations happen before some point.
#[derive(Clone)]
pub(crate) struct VectorClock(Rc<Node>);

struct Node {
    entries: Entries,
    /// The threads that it spans.
    span: usize,
    /// Not zero, and never used again.
    id: u64,
    /// The id of a node that covers this one, or zero.
    covered_by: Cell<u64>,
    /// The last id given out. All nodes of one program hold this, so its count is their number.
    census: Rc<Cell<u64>>,
}

#[derive(Clone)]
enum Entries {
    Leaf([u32; LEAF]),
    /// `None` is all zeros.
    Inner([Option<Rc<Node>>; FAN]),
}

impl Node {
    fn new(entries: Entries, span: usize, census: &Rc<Cell<u64>>) -> Self {
        census.set(census.get() + 1);
        Self { entries, span, id: census.get(), covered_by: Cell::new(0), census: census.clone() }
    }

    fn zero(span: usize, census: &Rc<Cell<u64>>) -> Rc<Self> {
        let entries = if span == LEAF { Entries::Leaf([0; LEAF]) } else { Entries::Inner(Default::default()) };
        Rc::new(Self::new(entries, span, census))
    }

    fn is_known_within(&self, other: &Self) -> bool {
        self.id == other.id || self.covered_by.get() == other.id
    }

    /// The child that spans a thread. Spans are powers of two.
    fn slot(span: usize, thread: usize) -> usize {
        (thread >> (span / FAN).trailing_zeros()) % FAN
    }
}

impl Clone for Node {
    fn clone(&self) -> Self {
        Self::new(self.entries.clone(), self.span, &self.census)
    }
}

impl VectorClock {
    /// The clock from which all others of a program are made.
    pub(crate) fn zero(threads: usize) -> Self {
        let mut span = LEAF;
        while span < threads {
            span *= FAN;
        }
        Self(Node::zero(span, &Rc::default()))
    }

    /// The memory that all clocks of this program take.
    pub(crate) fn bytes_of_all(&self) -> u64 {
        (Rc::strong_count(&self.0.census) * size_of::<Node>()) as u64
    }

    /// Whether the operation is among those that it counts.
    pub(crate) fn includes(&self, operation: OpId) -> bool {
        operation.position < self.count(operation.thread)
    }

    pub(crate) fn count(&self, thread: ThreadIdx) -> u32 {
        let (mut node, thread) = (&self.0, usize::from(thread));
        loop {
            match &node.entries {
                Entries::Leaf(counts) => return counts[thread % LEAF],
                Entries::Inner(children) => match &children[Node::slot(node.span, thread)] {
                    Some(child) => node = child,
                    None => return 0,
                },
            }
        }
    }

    /// Makes it include the operation, and so all earlier ones of its thread.
    pub(crate) fn insert(&mut self, operation: OpId) {
        let (mut shared, thread) = (&mut self.0, usize::from(operation.thread));
        loop {
            let Node { entries, span, covered_by, census, .. } = Rc::make_mut(shared);
            covered_by.set(0);
            match entries {
                Entries::Leaf(counts) => {
                    return counts[thread % LEAF] = counts[thread % LEAF].max(operation.position + 1);
                }
                Entries::Inner(children) => {
                    shared = children[Node::slot(*span, thread)].get_or_insert_with(|| Node::zero(*span / FAN, census));
                }
            }
        }
    }

    /// The maximum of each entry.
    pub(crate) fn join(&self, other: &Self) -> Self {
        Self(join(&self.0, &other.0))
    }

    /// Visits the latest operation of each thread, bar `except`, that this clock includes and `other` does not.
    ///
    /// Asking again, with a clock that shares most nodes with `other`, costs only the paths on which they differ.
    pub(crate) fn each_beyond(&self, other: &Self, except: ThreadIdx, visit: &mut impl FnMut(OpId) -> ControlFlow<()>) {
        let mut others_only = |operation: OpId| {
            if operation.thread == except { ControlFlow::Continue(()) } else { visit(operation) }
        };
        let _ = each_beyond(&self.0, Some(&other.0), 0, &mut others_only);
    }
}

/// The result is one of the arguments wherever it can be, which keeps nodes shared.
fn join(a: &Rc<Node>, b: &Rc<Node>) -> Rc<Node> {
    if a.is_known_within(b) {
        return b.clone();
    }
    if b.is_known_within(a) {
        return a.clone();
    }
    let (is_a, is_b, joined) = match (&a.entries, &b.entries) {
        (Entries::Leaf(left), Entries::Leaf(right)) => {
            let joined = std::array::from_fn(|index| left[index].max(right[index]));
            (joined == *left, joined == *right, Entries::Leaf(joined))
        }
        (Entries::Inner(left), Entries::Inner(right)) => {
            let joined = std::array::from_fn(|index| match (&left[index], &right[index]) {
                (Some(left), Some(right)) => Some(join(left, right)),
                (left, right) => left.clone().or_else(|| right.clone()),
            });
            let address = |child: &Option<Rc<Node>>| child.as_ref().map(Rc::as_ptr);
            let is = |side: &[_; FAN]| side.iter().map(address).eq(joined.iter().map(address));
            (is(left), is(right), Entries::Inner(joined))
        }
        _ => unreachable!("all clocks of a program have the same depth"),
    };
    let joined = match (is_a, is_b) {
        (_, true) => b.clone(),
        (true, _) => a.clone(),
        _ => Rc::new(Node::new(joined, a.span, &a.census)),
    };
    for covered in [a, b].into_iter().filter(|node| node.id != joined.id) {
        covered.covered_by.set(joined.id);
    }
    joined
}

/// `first` is the first thread that the nodes span. Goes on with whether `other` covers all of `node`.
fn each_beyond(
    node: &Rc<Node>,
    other: Option<&Rc<Node>>,
    first: usize,
    visit: &mut impl FnMut(OpId) -> ControlFlow<()>,
) -> ControlFlow<(), bool> {
    if other.is_some_and(|other| node.is_known_within(other)) {
        return ControlFlow::Continue(true);
    }
    let mut covered = true;
    let theirs = other.map(|other| &other.entries);
    match &node.entries {
        Entries::Leaf(counts) => {
            let theirs = if let Some(Entries::Leaf(theirs)) = theirs { theirs } else { &[0; LEAF] };
            for index in (0..LEAF).filter(|&index| counts[index] > theirs[index]) {
                covered = false;
                visit(OpId { thread: (first + index).into(), position: counts[index] - 1 })?;
            }
        }
        Entries::Inner(children) => {
            for (index, child) in children.iter().enumerate() {
                let Some(child) = child else { continue };
                let theirs = if let Some(Entries::Inner(theirs)) = theirs { theirs[index].as_ref() } else { None };
                covered &= each_beyond(child, theirs, first + index * child.span, visit)?;
            }
        }
    }
    if let Some(other) = other.filter(|_| covered) {
        node.covered_by.set(other.id);
    }
    ControlFlow::Continue(covered)
}
