//! Which values and variables may differ between the lanes that make a call. The rest are saved once for a core.

use std::collections::HashMap;

use naga::{Expression, Function, GlobalVariable, Handle, LocalVariable};

/// Whatever the analysis has not seen counts as varying, such as what the race detector adds later.
#[derive(Default)]
pub(in crate::wgsl) struct Varying {
    /// By name, since the race detector moves functions. All calls of one count together.
    functions: HashMap<Option<String>, OfFunction>,
    pub(super) globals: Vec<bool>,
}

pub(super) struct OfFunction {
    pub values: Vec<bool>,
    pub locals: Vec<bool>,
}

impl Varying {
    pub(super) fn of(&mut self, function: &Function) -> &mut OfFunction {
        self.functions.entry(function.name.clone()).or_insert_with(|| OfFunction {
            values: vec![false; function.expressions.len()],
            locals: vec![false; function.local_variables.len()],
        })
    }

    pub(in crate::wgsl) fn has_value(&self, function: &Function, value: Handle<Expression>) -> bool {
        self.functions.get(&function.name).and_then(|known| known.values.get(value.index())) != Some(&false)
    }

    pub(in crate::wgsl) fn has_local(&self, function: &Function, local: Handle<LocalVariable>) -> bool {
        self.functions.get(&function.name).and_then(|known| known.locals.get(local.index())) != Some(&false)
    }

    pub(in crate::wgsl) fn has_private(&self, global: Handle<GlobalVariable>) -> bool {
        self.globals.get(global.index()) != Some(&false)
    }
}
