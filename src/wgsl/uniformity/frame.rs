//! One call of a function: where its jumps lead, and which lanes are still together.

use std::ops::Range;

use naga::Function;

use super::flow::{Control, Exit, go_on_without};
use super::taint::Taint;
use super::values::Values;
use super::variables::Variable;

/// The position of the entry point.
pub(super) const ENTRY: usize = 0;

pub(super) struct Frame<'a> {
    pub function: &'a Function,
    /// The same for every visit of this call. See `Walk::position`.
    pub position: usize,
    pub locals: Range<Variable>,
    pub values: Values<'a>,
    pub result: Taint,
    /// The control under which the function was called, and the conditions since.
    pub condition: Control,
    pub returns: Exit,
    pub breaks: Vec<Exit>,
    pub continues: Vec<Exit>,
    /// A return from the entry point by only some lanes, within the innermost branch so far.
    pub early_return: Control,
}

impl<'a> Frame<'a> {
    pub(super) fn new(
        function: &'a Function,
        position: usize,
        first_local: Variable,
        values: Values<'a>,
        condition: Control,
    ) -> Self {
        Self {
            function,
            position,
            locals: first_local..first_local + function.local_variables.len(),
            values,
            result: Taint::default(),
            condition,
            returns: Exit::default(),
            breaks: Vec::new(),
            continues: Vec::new(),
            early_return: None,
        }
    }

    /// Why only some of the lanes that have not returned are here.
    pub(super) fn control(&self) -> Control {
        let mut exits = self.breaks.iter().chain(&self.continues).chain([&self.returns]);
        self.condition.or_else(|| exits.find_map(|exit| exit.partial))
    }

    fn exits(&mut self) -> impl Iterator<Item = &mut Exit> {
        self.breaks.iter_mut().chain(&mut self.continues).chain([&mut self.returns])
    }

    /// For each exit, whether only some lanes have taken it.
    pub(super) fn partial_exits(&mut self) -> Vec<Control> {
        self.exits().map(|exit| exit.partial).collect()
    }

    pub(super) fn set_partial_exits(&mut self, partial: &[Control]) {
        self.exits().zip(partial).for_each(|(exit, partial)| exit.partial = *partial);
    }

    /// Lanes that have jumped ahead of the others go on without those that return.
    pub(super) fn tell_lanes_ahead(&mut self, returned: Control) {
        self.exits().filter(|exit| exit.partial.is_some()).for_each(|exit| go_on_without(&mut exit.flow, returned));
    }
}
