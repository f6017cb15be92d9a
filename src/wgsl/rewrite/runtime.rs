//! The parts of the runtime in `shaders/kernel` that the new entry point uses.

use naga::{Function, GlobalVariable, Handle};

use crate::report::{Error, Result};
use crate::wgsl::link::{Form, Linked};

pub(super) struct Runtime {
    pub core_count: Handle<Function>,
    pub enter: Handle<Function>,
    pub call: Handle<Function>,
    pub leave: Handle<Function>,
    pub saved_values: Handle<Function>,
    pub state: Handle<GlobalVariable>,
    pub core: Handle<GlobalVariable>,
    pub own: OfForm,
}

/// What only one of the two runtimes has.
#[derive(Clone, Copy)]
pub(super) enum OfForm {
    General { grid: Handle<Function>, position: Handle<Function>, trips: Handle<GlobalVariable> },
    Lean { index_in: Handle<Function>, share: Handle<Function>, vote: Handle<Function>, slot: Handle<GlobalVariable> },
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
                share: function("coresync_share")?,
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
            state: global("coresync_state")?,
            core: global("coresync_core")?,
            own,
        })
    }
}
