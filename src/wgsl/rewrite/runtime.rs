//! The parts of the runtime in `shaders/kernel` that the new entry point uses.

use naga::{Arena, Block, Expression, Function, GlobalVariable, Handle, Module, Statement};

use crate::report::{Error, Result};
use crate::wgsl::link::{Form, Linked, is_ours};
use crate::wgsl::operands::{blocks_of_mut, functions_mut};

pub(super) struct Runtime {
    pub core_count: Handle<Function>,
    pub enter: Handle<Function>,
    pub call: Handle<Function>,
    pub leave: Handle<Function>,
    pub saved_values: Handle<Function>,
    pub prepare: Handle<Function>,
    pub agree: Handle<Function>,
    pub any: Handle<Function>,
    pub report_parting: Handle<Function>,
    pub pin: Handle<Function>,
    pub state: Handle<GlobalVariable>,
    pub core: Handle<GlobalVariable>,
    pub own: OfForm,
}

/// What only one of the two runtimes has.
#[derive(Clone, Copy)]
pub(super) enum OfForm {
    General { grid: Handle<Function>, position: Handle<Function>, trips: Handle<GlobalVariable> },
    Lean { index_in: Handle<Function>, vote: Handle<Function>, slot: Handle<GlobalVariable> },
}

fn missing(linked: &Linked) -> Error {
    Error::invalid(format!("{} redefines a name that starts with `coresync_`", linked.source.name))
}

pub(super) fn function_named(linked: &Linked, name: &str) -> Result<Handle<Function>> {
    linked.function(name).ok_or_else(|| missing(linked))
}

impl Runtime {
    pub(super) fn find(linked: &Linked, form: Form) -> Result<Self> {
        let function = |name| function_named(linked, name);
        let global = |name| linked.global(name).ok_or_else(|| missing(linked));
        let own = match form {
            Form::General | Form::Worklist => OfForm::General {
                grid: function("coresync_grid")?,
                position: function("coresync_position")?,
                trips: global("coresync_trips")?,
            },
            Form::Lean => OfForm::Lean {
                index_in: function("coresync_index_in")?,
                vote: function("coresync_vote")?,
                slot: global("coresync_slot")?,
            },
        };
        Ok(Self {
            core_count: function("coresync_core_count")?,
            enter: function("coresync_enter")?,
            call: function("coresync_call")?,
            leave: function("coresync_leave")?,
            saved_values: function("coresync_saved_values")?,
            prepare: function("coresync_prepare")?,
            agree: function("coresync_agree")?,
            any: function("coresync_any")?,
            report_parting: function("coresync_report_parting")?,
            pin: function("coresync_pin")?,
            state: global("coresync_state")?,
            core: global("coresync_core")?,
            own,
        })
    }
}

/// naga wants a function before its callers, and the runtime's came after the user's.
pub(super) fn put_the_runtime_first(module: &mut Module) {
    let mut functions: Vec<_> = module.functions.drain().collect();
    functions.sort_by_key(|(_, function, _)| !is_ours(function.name.as_deref()));
    let mut sorted = Arena::new();
    let mut moved: Vec<_> =
        functions.into_iter().map(|(old, function, span)| (old, sorted.append(function, span))).collect();
    moved.sort_unstable();
    module.functions = sorted;

    fn renumber(block: &mut Block, new: &impl Fn(Handle<Function>) -> Handle<Function>) {
        for statement in block.iter_mut() {
            if let Statement::Call { function, .. } = statement {
                *function = new(*function);
            }
            blocks_of_mut(statement).into_iter().for_each(|inner| renumber(inner, new));
        }
    }
    let new = |old: Handle<Function>| moved[old.index()].1;
    for function in functions_mut(module) {
        renumber(&mut function.body, &new);
        for (_, expression) in function.expressions.iter_mut() {
            if let Expression::CallResult(callee) = expression {
                *callee = new(*callee);
            }
        }
    }
}
