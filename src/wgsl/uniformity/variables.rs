//! The taint of every variable at one point of the kernel.
//!
//! Each branch takes a copy and merges it back. So this is a persistent tree: copies share the nodes that they have
//! not changed, and a merge skips those.

use std::rc::Rc;

use super::taint::Taint;

/// The index of a private variable among the globals. The locals of the calls in progress follow, like a stack.
pub(super) type Variable = usize;

/// `None` if no variable has a taint.
#[derive(Clone, Default)]
pub(super) struct Variables(Option<Rc<Node>>);

#[derive(Clone, Default)]
struct Node {
    /// That of variable 0.
    taint: Taint,
    /// The odd variables and the even ones, each numbered from 0 again.
    children: [Variables; 2],
}

/// Which of the two sides of a merge had a taint that the other lacked.
#[derive(Clone, Copy, Default)]
struct Surplus {
    own: bool,
    other: bool,
}

impl Variables {
    pub(super) fn get(&self, variable: Variable) -> Taint {
        match (&self.0, variable.checked_sub(1)) {
            (None, _) => Taint::default(),
            (Some(node), None) => node.taint.clone(),
            (Some(node), Some(rest)) => node.children[rest % 2].get(rest / 2),
        }
    }

    pub(super) fn set(&mut self, variable: Variable, taint: Taint) {
        if self.get(variable) != taint {
            self.replace(variable, taint);
        }
    }

    fn replace(&mut self, variable: Variable, taint: Taint) {
        let node = Rc::make_mut(self.0.get_or_insert_default());
        match variable.checked_sub(1) {
            None => node.taint = taint,
            Some(rest) => node.children[rest % 2].replace(rest / 2, taint),
        }
        if node.taint.cause().is_none() && node.children.iter().all(|child| child.0.is_none()) {
            self.0 = None;
        }
    }

    /// Returns whether that has added anything.
    pub(super) fn merge(&mut self, other: &Self) -> bool {
        self.join(other).other
    }

    fn join(&mut self, other: &Self) -> Surplus {
        let surplus = match (&mut self.0, &other.0) {
            (Some(own), Some(other)) if Rc::ptr_eq(own, other) => return Surplus::default(),
            (Some(own), Some(other)) => Rc::make_mut(own).join(other),
            (own, other) => Surplus { own: own.is_some(), other: other.is_some() },
        };
        if !surplus.own {
            // Shares the nodes again, so that the next merge skips them.
            self.clone_from(other);
        }
        surplus
    }
}

impl Node {
    fn join(&mut self, other: &Self) -> Surplus {
        let before = self.taint.count();
        self.taint.add(0, &other.taint);
        let mut surplus = Surplus { own: self.taint.count() > other.taint.count(), other: self.taint.count() > before };
        for (own, other) in self.children.iter_mut().zip(&other.children) {
            let below = own.join(other);
            surplus = Surplus { own: surplus.own || below.own, other: surplus.other || below.other };
        }
        surplus
    }
}
