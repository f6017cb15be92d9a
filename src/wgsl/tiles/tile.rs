//! What is known of each element of a workgroup variable.

use std::ops::Range;
use std::rc::Rc;

/// Whether a read may find a value from before the last call.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Age {
    /// No lane's can: the element was overwritten before a barrier, or was still zero at the call.
    Fresh,
    /// This lane's cannot, since it has overwritten the element.
    FreshFor(u16),
    Stale,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Element {
    age: Age,
    /// By any lane, at any time so far.
    may_be_written: bool,
}

/// Branches share the elements until one of them changes something.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Tile(Rc<Vec<Element>>);

impl Tile {
    pub(super) fn new(elements: usize, may_be_written: bool) -> Self {
        Self(Rc::new(vec![Element { age: Age::Fresh, may_be_written }; elements]))
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn is_shared_with(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    pub(super) fn is_fresh_for(&self, lane: usize, elements: Range<usize>) -> bool {
        self.0[elements].iter().all(|element| element.age == Age::Fresh || element.age == Age::FreshFor(lane as u16))
    }

    pub(super) fn is_all_fresh(&self) -> bool {
        self.0.iter().all(|element| element.age == Age::Fresh)
    }

    pub(super) fn overwrite(&mut self, lane: usize, elements: Range<usize>) {
        self.update(elements, |element| {
            let age = if element.age == Age::Stale { Age::FreshFor(lane as u16) } else { element.age };
            Element { age, may_be_written: true }
        });
    }

    pub(super) fn write_anywhere(&mut self) {
        self.update(0..self.len(), |element| Element { may_be_written: true, ..element });
    }

    /// All lanes pass a `workgroupBarrier`.
    pub(super) fn pass_barrier(&mut self) {
        self.update(0..self.len(), |element| match element.age {
            Age::FreshFor(_) => Element { age: Age::Fresh, ..element },
            Age::Fresh | Age::Stale => element,
        });
    }

    pub(super) fn pass_call(&mut self) {
        self.update(0..self.len(), |element| match element.may_be_written {
            true => Element { age: Age::Stale, ..element },
            false => element,
        });
    }

    /// Two ways meet. Each comes with the lanes that may take it.
    pub(super) fn join(&mut self, our_lanes: &[bool], other: &Self, their_lanes: &[bool]) {
        for (ours, theirs) in Rc::make_mut(&mut self.0).iter_mut().zip(other.0.iter()) {
            ours.may_be_written |= theirs.may_be_written;
            ours.age = match (ours.age, theirs.age) {
                (Age::Fresh, age) | (age, Age::Fresh) => age,
                (age, same) if age == same => age,
                // The other way does not matter to a lane that cannot take it.
                (age @ Age::FreshFor(lane), _) if !their_lanes[usize::from(lane)] => age,
                (_, age @ Age::FreshFor(lane)) if !our_lanes[usize::from(lane)] => age,
                _ => Age::Stale,
            };
        }
    }

    fn update(&mut self, elements: Range<usize>, change: impl Fn(Element) -> Element) {
        if self.0[elements.clone()].iter().any(|&element| change(element) != element) {
            Rc::make_mut(&mut self.0)[elements].iter_mut().for_each(|element| *element = change(*element));
        }
    }
}
