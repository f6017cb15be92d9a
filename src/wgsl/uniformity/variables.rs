//! The taint of every variable at one point of the kernel.
//!
//! Each branch takes a copy and merges it back. So this is a persistent tree: copies share the nodes that they have
//! not changed, and a merge skips those.

use std::rc::Rc;

use super::taint::Taint;

/// The index of a private variable among the globals. The locals of the calls in progress follow, like a stack.
pub(super) type Variable = usize;

#[derive(Clone, Default)]
pub(super) struct Variables {
    tree: Tree,
    /// What was last merged into `tree`, unless a store has come since. The many `break`s of one loop differ
    /// little from each other, though much from their sum.
    last_merged: Tree,
}

impl Variables {
    pub(super) fn get(&self, variable: Variable) -> Taint {
        self.tree.get(variable)
    }

    pub(super) fn set(&mut self, variable: Variable, taint: Taint) {
        if self.get(variable) != taint {
            self.last_merged = Tree::default();
            self.tree.set(variable, taint);
        }
    }

    pub(super) fn for_each_tainted(&self, visit: &mut impl FnMut(Variable)) {
        self.tree.for_each_tainted(0, 1, visit);
    }

    /// Returns whether that has added anything.
    pub(super) fn merge(&mut self, other: Self) -> bool {
        let surplus = self.tree.join(&other.tree, &self.last_merged);
        self.last_merged = other.tree;
        surplus.other
    }
}

/// `None` if no variable has a taint.
#[derive(Clone, Default)]
struct Tree(Option<Rc<Node>>);

#[derive(Clone, Default)]
struct Node {
    /// That of variable 0.
    taint: Taint,
    /// The odd variables and the even ones, each numbered from 0 again.
    children: [Tree; 2],
}

/// Which sides of a merge had a taint that the other lacked. `own` is also set where that is not known.
#[derive(Clone, Copy)]
struct Surplus {
    own: bool,
    other: bool,
}

impl Tree {
    fn get(&self, variable: Variable) -> Taint {
        match (&self.0, variable.checked_sub(1)) {
            (None, _) => Taint::default(),
            (Some(node), None) => node.taint.clone(),
            (Some(node), Some(rest)) => node.children[rest % 2].get(rest / 2),
        }
    }

    /// Its own variable `v` is `first + v * step` of the whole tree.
    fn for_each_tainted(&self, first: Variable, step: usize, visit: &mut impl FnMut(Variable)) {
        let Some(node) = &self.0 else { return };
        if node.taint.cause().is_some() {
            visit(first);
        }
        for (side, child) in node.children.iter().enumerate() {
            child.for_each_tainted(first + (1 + side) * step, 2 * step, visit);
        }
    }

    fn set(&mut self, variable: Variable, taint: Taint) {
        let node = Rc::make_mut(self.0.get_or_insert_default());
        match variable.checked_sub(1) {
            None => node.taint = taint,
            Some(rest) => node.children[rest % 2].set(rest / 2, taint),
        }
        if node.taint.cause().is_none() && node.children.iter().all(|child| child.0.is_none()) {
            self.0 = None;
        }
    }

    /// `contained` is a tree that has nothing to add.
    fn join(&mut self, other: &Self, contained: &Self) -> Surplus {
        let surplus = match (&mut self.0, &other.0, &contained.0) {
            (Some(own), Some(other), _) if Rc::ptr_eq(own, other) => Surplus { own: false, other: false },
            (_, Some(other), Some(contained)) if Rc::ptr_eq(other, contained) => Surplus { own: true, other: false },
            (Some(own), Some(other), contained) => {
                Rc::make_mut(own).join(other, contained.as_deref().unwrap_or(&Node::default()))
            }
            (own, other, _) => Surplus { own: own.is_some(), other: other.is_some() },
        };
        if !surplus.own {
            // Shares the nodes again, so that the next merge skips them.
            self.clone_from(other);
        }
        surplus
    }
}

impl Node {
    fn join(&mut self, other: &Self, contained: &Self) -> Surplus {
        let before = self.taint.count();
        self.taint.add(0, &other.taint);
        let mut surplus = Surplus { own: self.taint.count() > other.taint.count(), other: self.taint.count() > before };
        for side in 0..2 {
            let below = self.children[side].join(&other.children[side], &contained.children[side]);
            surplus = Surplus { own: surplus.own || below.own, other: surplus.other || below.other };
        }
        surplus
    }
}
